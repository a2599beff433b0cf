"""Choosing the address space of each temporary that the user left open."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress

from xfbench.errors import CodegenError
from xfbench.ir.affine import integer_value
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import Access, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import GROUP_AXES, HARDWARE_AXES, LOCAL_AXES
from xfbench.ir.traverse import accesses, free_variables, rewrite, substitute

#: A larger temporary goes to global memory if it can: a work item's stack is small.
_PRIVATE_ELEMENTS = 4096


def _is_shareable(kernel: Kernel, writer: Assignment) -> bool:
    """Whether all hardware loops index the target, so that one copy could serve everyone."""
    indexed = {kernel.tags.get(name) for name in free_variables(writer.target)}
    return {kernel.tags.get(loop) for loop in writer.nest}.intersection(HARDWARE_AXES) <= indexed


def _choose(kernel: Kernel, array: Array, writers: Sequence[Assignment]) -> Space:
    """The nearest memory that all the work items which write different elements share."""
    indexed = {kernel.tags.get(name) for s in writers for name in free_variables(s.target)}
    elements = integer_value(array.strides()[1])
    if elements is None or indexed.intersection(GROUP_AXES):
        return Space.GLOBAL
    if elements > _PRIVATE_ELEMENTS and all(_is_shareable(kernel, s) for s in writers):
        return Space.GLOBAL
    return Space.LOCAL if indexed.intersection(LOCAL_AXES) else Space.PRIVATE


def with_spaces(kernel: Kernel, promoted: Iterable[str] = ()) -> Kernel:
    """The kernel with no `auto` space. The temporaries `promoted` become global."""
    writers: dict[str, list[Assignment]] = {}
    for statement in kernel.assignments:
        writers.setdefault(statement.target.name, []).append(statement)
    arrays = dict(kernel.arrays)
    for name, array in kernel.arrays.items():
        if array.space == Space.AUTO:
            space = (
                Space.GLOBAL if name in promoted else _choose(kernel, array, writers.get(name, []))
            )
            arrays[name] = replace(array, space=space)
        elif array.space == Space.CONSTANT and name in writers:
            raise CodegenError(f"{name!r} is in constant memory, but the kernel writes it.")
        elif array.space.on_chip and integer_value(array.strides()[1]) is None:
            raise CodegenError(
                f"{name!r} is in {array.space} memory, whose size must be a constant, but its "
                f"shape is ({', '.join(map(str, array.shape))}). Split its loops, fix the sizes "
                "with fix_parameters, or make it global."
            )
    return replace(kernel, arrays=arrays)


def without_item_axes(kernel: Kernel) -> Kernel:
    """Drop the axes of private arrays along which each work item has just one element."""
    private = {
        name: array
        for name, array in kernel.arrays.items()
        if array.space == Space.PRIVATE and array.shape and array.layout is None
    }
    if not private:
        return kernel
    items = {loop: Var(tag) for loop, tag in kernel.tags.items() if tag in LOCAL_AXES}

    def is_own(axis: Iterable[Expr]) -> bool:
        index, *others = {substitute(index, items) for index in axis}
        names = free_variables(index)
        return not (others or accesses(index)) and bool(names) and names <= {*LOCAL_AXES}

    indices: dict[str, set[tuple[Expr, ...]]] = {}
    parts = (part for statement in kernel.statements for part in statement.expressions)
    for access in (access for part in parts for access in accesses(part) if access.name in private):
        indices.setdefault(access.name, set()).add(access.indices)
    kept = {
        name: [not is_own(axis) for axis in zip(*used, strict=True)]
        for name, used in indices.items()
    }

    def shrunk(node: Expr) -> Expr:
        if isinstance(node, Access) and node.name in kept:
            return replace(node, indices=tuple(compress(node.indices, kept[node.name])))
        return node

    arrays = {n: replace(private[n], shape=(*compress(private[n].shape, kept[n]),)) for n in kept}
    return replace(
        kernel.map_exprs(lambda e: rewrite(e, shrunk)), arrays={**kernel.arrays, **arrays}
    )


def outliving(kernel: Kernel, launches: Sequence[Sequence[Assignment]]) -> set[str]:
    """The arrays whose values may have to last from one launch to another, and could if global."""
    names: set[str] = set()
    earlier: set[str] = set()
    for statements in launches:
        written: set[str] = set()
        for statement in statements:
            read = {access.name for access in statement.reads}
            names |= read.difference(written) | read.intersection(earlier)
            written.add(statement.target.name)
        earlier |= written
    return names - {s.target.name for s in kernel.assignments if not _is_shareable(kernel, s)}
