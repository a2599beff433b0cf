"""Giving types to a kernel that left some open: step 0 is made anew, and the steps are replayed."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from xfbench.caching import Cache
from xfbench.errors import TransformError
from xfbench.ir.expr import Access, Expr, convert
from xfbench.ir.kernel import Kernel, Stated, Typing
from xfbench.ir.steps import repeat
from xfbench.ir.traverse import rewrite
from xfbench.ir.types import DType

_retyped = Cache[tuple[Kernel, Kernel]](64)


def with_types(kernel: Kernel, stated: Stated) -> Kernel:
    """`kernel`, which its history made, with types for what its original left open."""
    if (old := kernel.typing) is None or stated.keys() <= old.stated.keys():
        return kernel
    stated = {**stated, **old.stated}
    return _with_typing(kernel, Typing(old.source, stated, old.source.infer(stated, {})))


def for_data(kernel: Kernel, data: Stated) -> Kernel:
    """`kernel` for arguments of these types, or numbers of Python's, where it has no types yet."""
    if (old := kernel.typing) is None or data.keys() <= old.stated.keys():
        return kernel
    types = old.source.infer(old.stated, data)
    if types == old.types:
        return kernel
    stated = {name: types[name] for name in data if name in types}
    try:
        return _with_typing(kernel, Typing(old.source, {**stated, **old.stated}, types))
    except TransformError as error:
        changed = ", ".join(f"{types[n]} {n}" for n in stated if types[n] != old.types.get(n))
        raise TransformError(
            f"The steps were made for other types, and do not apply to {changed}. Convert the "
            f"data, or give the types before the first step. {error}"
        ) from None


def _with_typing(kernel: Kernel, typing: Typing) -> Kernel:
    if kernel.typing and typing.types == kernel.typing.types:
        return replace(kernel, typing=typing)
    # The entry holds on to the kernel, so no other can take its id.
    key = id(kernel), repr(typing)
    return _retyped.fetch(key, lambda: (kernel, _replayed(kernel, typing)))[1]


def _replayed(kernel: Kernel, typing: Typing) -> Kernel:
    states = kernel.states
    result = states[0].under(typing, states[0].fixed)
    for before, state in pairwise(states):
        planned = {name: array.dtype for name, array in before.arrays.items()}
        made = repeat(replace(result, typing=replace(typing, planned=planned)), state.step)
        result = replace(made, typing=typing, step=state.step, earlier=result.states)
    return result


def stored_as(kernel: Kernel, types: Mapping[str, DType]) -> Kernel:
    """`kernel` with these arrays kept in other types. What reads them keeps its type."""

    def retyped(node: Expr) -> Expr:
        if isinstance(node, Access) and node.name in types:
            return convert(replace(node, dtype=types[node.name]), node.dtype)
        return node

    def read(expr: Expr) -> Expr:
        return rewrite(expr, retyped)

    statements = []
    for statement in kernel.statements:
        if statement.kind == "assign":
            target = statement.target
            target = replace(target, indices=tuple(map(read, target.indices)))
            target = replace(target, dtype=types.get(target.name, target.dtype))
            value = convert(read(statement.value), target.dtype)
            statement = replace(statement, target=target, value=value)
        domain = tuple(replace(c, expr=read(c.expr)) for c in statement.domain)
        statements.append(replace(statement, domain=domain))
    return replace(
        kernel,
        statements=tuple(statements),
        rules={name: replace(rule, body=read(rule.body)) for name, rule in kernel.rules.items()},
        arrays={n: replace(a, dtype=types.get(n, a.dtype)) for n, a in kernel.arrays.items()},
    )
