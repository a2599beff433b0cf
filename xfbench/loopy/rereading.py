"""Reading a kernel's text anew, where a later call changes what it means in loopy."""

from collections.abc import Iterable, Mapping
from typing import Any

from xfbench import limits
from xfbench.errors import Error, quietly
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import replay, retake
from xfbench.ir.tags import is_hardware, is_local
from xfbench.ir.traverse import free_variables
from xfbench.loopy.diagnostic import not_supported
from xfbench.loopy.notes import dialect_of, text_arguments

_LEAST_SIZE = -(2**31)


def _changed(arguments: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    if inner := arguments.get("kernel"):
        (name, own), *later = inner["steps"]
        return {**arguments, "kernel": {"steps": [[name, _changed(own, changes)], *later]}}
    if "domains" not in arguments:
        raise not_supported("Changing what a fused or imported kernel declares")
    merged = {
        key: {**(arguments.get(key) or {}), **value} if isinstance(value, dict) else value
        for key, value in changes.items()
    }
    return {**arguments, **merged}


@limits.timed("Replaying the steps")
def reread(kernel: Kernel, only_if_changed: bool = False, **changes: Any) -> Kernel:
    """`kernel` with these arguments of `make_kernel`, of which a dictionary is added to."""
    first, *later = kernel.history
    with quietly():
        result = replay([(first.name, _changed(first.arguments, changes))])
        if only_if_changed and result.statements == kernel.states[0].statements:
            return kernel
        for step in later:
            result = retake(result, step)
    return result


def with_dialect(kernel: Kernel, **changes: Any) -> Kernel:
    """`kernel` with these entries of `loopy=`, if its steps still apply."""
    try:
        return reread(kernel, True, loopy=changes)
    except Error:
        # The proof then judges the steps against the text as it was read before.
        return kernel


def with_parallel_loops(kernel: Kernel) -> Kernel:
    """In loopy, tags decide whether a barrier or a shared temporary cuts a loop in two."""
    original, dialect = kernel.states[0], dialect_of(kernel)
    barriers = any(s.is_barrier for s in original.statements)
    tiles = any(array.temporary and array.shape for array in original.arrays.values())
    if dialect is None or not (barriers or tiles or dialect.get("parallel")):
        return kernel
    parallel = dict(dialect.get("parallel", {}))
    for statement in kernel.statements:
        for loop, value in statement.origin.loops if statement.origin else ():
            tags = [kernel.tags.get(name) for name in free_variables(value)]
            if any(map(is_local, tags)):
                parallel[loop] = "l"
            elif any(map(is_hardware, tags)):
                parallel.setdefault(loop, "g")
    if parallel == dialect.get("parallel", {}):
        return kernel
    return with_dialect(kernel, parallel=parallel)


def with_signed_sizes(kernel: Kernel, names: Iterable[str]) -> Kernel:
    """`kernel` for negative values of these sizes too, which loopy allows of any."""
    old = text_arguments(kernel.history[0].arguments).get("assumptions") or []
    known = [old] if isinstance(old, str) else old
    new = [text for name in names if (text := f"{name} >= {_LEAST_SIZE}") not in known]
    return reread(kernel, assumptions=[*known, *new]) if new and dialect_of(kernel) else kernel
