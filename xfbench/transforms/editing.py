"""Changing what a kernel computes, or how it is called. Each result is a new original."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from xfbench.errors import TransformError
from xfbench.frontend import with_flow
from xfbench.ir.affine import integer_value
from xfbench.ir.arrays import Array, Layout, Space, StorageAxis
from xfbench.ir.expr import Access, Const, Constraint, Expr, Var, compare, in_range
from xfbench.ir.kernel import Kernel, Stated, Typing, fresh_name
from xfbench.ir.retyping import with_types
from xfbench.ir.rules import expand, without_rules
from xfbench.ir.steps import constructor
from xfbench.ir.traverse import accesses, free_variables, rewrite, substitute
from xfbench.ir.tree import shared_depth
from xfbench.ir.types import DType
from xfbench.transforms import placement
from xfbench.transforms.arguments import (
    identifier,
    known_name,
    known_names,
    new_name,
    whole_number,
)
from xfbench.transforms.combining import as_first_written, as_original, part_of


@dataclass(frozen=True, eq=False)
class _Edited:
    """The types are inferred as those of `member`, whose arguments now have `names`."""

    member: Kernel
    typing: Typing
    edit: Callable[[Kernel], Kernel]
    names: Mapping[str, str] = field(default_factory=dict)

    @property
    def like_loopy(self) -> bool:
        return getattr(self.typing.source, "like_loopy", False)

    @property
    def program(self) -> Kernel:
        """What the types are inferred from, for a kernel that this one is fused with."""
        written = as_first_written(self.member)
        for old, new in self.names.items():
            written = _renamed(written, old, new)
        return written

    def _before(self, given: Stated) -> dict[str, DType | complex]:
        pairs = ((old, self.names.get(old, old)) for old in self.typing.types)
        return {old: given[new] for old, new in pairs if new in given}

    def infer(self, stated: Stated, data: Stated) -> dict[str, DType]:
        known = {**self._before(stated), **self.typing.stated}
        types = self.typing.source.infer(known, self._before(data))
        return {self.names.get(name, name): dtype for name, dtype in types.items()}

    def typed(self, types: Mapping[str, DType]) -> Kernel:
        return as_original(self.edit(with_types(self.member, self._before(types))))


def _edited(
    kernel: Kernel, edit: Callable[[Kernel], Kernel], names: Mapping[str, str] | None = None
) -> Kernel:
    result, names = as_original(edit(kernel)), names or {}
    if (old := kernel.typing) is None:
        return result
    source = _Edited(kernel, old, edit, names)
    stated = {names.get(name, name): dtype for name, dtype in old.stated.items()}
    return replace(result, typing=Typing(source, stated, source.infer(stated, {})))


@constructor
def rename_argument(
    kernel: Kernel, old_name: str, new_name: str, existing_ok: bool = False
) -> Kernel:
    """Rename an array, a scalar or a size. With `existing_ok`, two sizes may become one."""
    kernel = part_of(kernel)
    arrays = (name for name, array in kernel.arrays.items() if not array.temporary)
    old = known_name(old_name, "argument", [*arrays, *kernel.scalars, *kernel.sizes])
    new = identifier(new_name)
    taken = kernel.names().union(*(rule.parameters for rule in kernel.rules.values()))
    if new in taken and not (existing_ok and (old == new or {old, new} <= {*kernel.sizes})):
        raise TransformError(f"The name {new!r} is already in use.")
    return _edited(kernel, partial(_renamed, old=old, new=new), {old: new})


def _renamed(kernel: Kernel, old: str, new: str) -> Kernel:
    def renamed(expr: Expr) -> Expr:
        return rewrite(expr, name)

    def name(node: Expr) -> Expr:
        if isinstance(node, Var | Access) and node.name == old:
            return replace(node, name=new)
        return node

    hiding = {n: rule for n, rule in kernel.rules.items() if old in rule.parameters}
    kernel, names = kernel.map_exprs(renamed), {old: new}
    arrays = (
        replace(a, name=names.get(a.name, a.name), shape=tuple(map(renamed, a.shape)))
        for a in kernel.arrays.values()
    )
    return replace(
        kernel,
        arrays={array.name: array for array in arrays},
        rules={**kernel.rules, **hiding},
        sizes=tuple(dict.fromkeys(names.get(size, size) for size in kernel.sizes)),
        scalars={names.get(n, n): dtype for n, dtype in kernel.scalars.items()},
        assumptions=tuple(Constraint(renamed(c.expr)) for c in kernel.assumptions),
        hand_fenced=tuple(names.get(n, n) for n in kernel.hand_fenced),
    )


@constructor
def remove_instructions(kernel: Kernel, insn_ids: str | Iterable[str]) -> Kernel:
    """Leave out statements, and the arrays that only they use."""
    kernel = part_of(kernel)
    ids = known_names(insn_ids, "statement", [statement.id for statement in kernel.statements])
    if all(statement.id in ids for statement in kernel.assignments):
        raise TransformError("A kernel needs at least one assignment.")
    return _edited(kernel, partial(_without, ids=ids))


def _without(kernel: Kernel, ids: Collection[str]) -> Kernel:
    for gone in ids:
        old = kernel.statements
        place = old.index(kernel.statement(gone))
        kernel = replace(kernel, statements=(*old[:place], *old[place + 1 :]))
        if 0 < place < len(old) - 1:
            depth = min(shared_depth(*old[n : n + 2]) for n in (place - 1, place))
            kernel = placement.keep_apart(kernel, place, old[place].nest[:depth])
    used = {access.name for s in without_rules(kernel).statements for access in s.accesses}
    rules = {
        name: rule
        for name, rule in kernel.rules.items()
        if used.issuperset(access.name for access in accesses(expand(rule.body, kernel)))
    }
    idle = (name for name, a in kernel.arrays.items() if name not in used and not a.temporary)
    return with_flow(
        replace(
            kernel,
            arrays={name: array for name, array in kernel.arrays.items() if name in used},
            rules=rules,
            tags={loop: tag for loop, tag in kernel.tags.items() if loop in kernel.loops},
            unused=(*kernel.unused, *idle),
        )
    )


@constructor
def to_batched(
    kernel: Kernel,
    nbatches: int | str,
    batch_varying_args: str | Iterable[str],
    batch_iname_prefix: str = "ibatch",
    sequential: bool = False,
) -> Kernel:
    """Repeat a kernel for each of a batch of arguments, in a new outermost loop.

    Args:
        nbatches: How many times: a number, or the name of a new size.
        batch_varying_args: The arrays and scalars that get a first axis for the batch.
        batch_iname_prefix: The name of the loop.
        sequential: Let all batches share the temporaries that are in global memory.
    """
    kernel = part_of(kernel)
    taken = kernel.names().union(*(rule.parameters for rule in kernel.rules.values()))
    count: Expr
    if isinstance(nbatches, str):
        count = Var(nbatches if nbatches in kernel.sizes else new_name(nbatches, taken))
    else:
        count = Const(whole_number(nbatches, "nbatches", 0))
    names = known_names(batch_varying_args, "array or scalar", kernel.types)
    for name, array in () if sequential else kernel.arrays.items():
        is_large = array.space == Space.AUTO and integer_value(array.strides()[1]) is None
        names += [name] * (array.temporary and (is_large or array.space == Space.GLOBAL))
    loop = fresh_name(identifier(batch_iname_prefix), taken)
    return _edited(kernel, partial(_batched, loop=Var(loop), count=count, names=names))


def _batched(kernel: Kernel, loop: Var, count: Expr, names: Collection[str]) -> Kernel:
    def indexed(node: Expr) -> Expr:
        if isinstance(node, Access) and node.name in names:
            return replace(node, indices=(loop, *node.indices))
        return node

    scalars = {n: Array(n, (), t, is_input=True) for n, t in kernel.scalars.items() if n in names}
    values = {name: array.at() for name, array in scalars.items()}
    if any(values.keys() & {*rule.parameters} for rule in kernel.rules.values()):
        kernel = without_rules(kernel)
    kernel = kernel.map_exprs(lambda expr: rewrite(substitute(expr, values), indexed))
    bounds = tuple(map(Constraint, in_range(loop, 0, count)))
    arrays = {**kernel.arrays, **scalars}
    sizes = [size for size in free_variables(count) if size not in kernel.sizes]
    return replace(
        kernel,
        statements=tuple(
            replace(s, nest=(loop.name, *s.nest), domain=(*bounds, *s.domain))
            for s in kernel.statements
        ),
        arrays={n: _stacked(a, count) if n in names else a for n, a in arrays.items()},
        sizes=(*sizes, *kernel.sizes),
        scalars={name: dtype for name, dtype in kernel.scalars.items() if name not in names},
        assumptions=(*kernel.assumptions, *(Constraint(compare(count, ">=", 0)) for _ in sizes)),
    )


def _stacked(array: Array, count: Expr) -> Array:
    layout = array.layout and Layout(
        (StorageAxis(0), *(replace(axis, axis=axis.axis + 1) for axis in array.layout.axes)),
        (0, *(number + 1 for number in array.layout.order)),
    )
    return replace(array, shape=(count, *array.shape), layout=layout)
