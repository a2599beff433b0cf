"""Giving each iteration of a loop its own copy of a temporary."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress

from xfbench.errors import TransformError
from xfbench.ir.affine import linear, simplify
from xfbench.ir.arrays import Array, Layout, StorageAxis
from xfbench.ir.expr import Access, Const, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Assignment, Statement, assignments
from xfbench.ir.steps import transform
from xfbench.ir.traverse import free_variables, rewrite
from xfbench.poly.accesses import binding
from xfbench.poly.bounds import constant_range, symbolic_range
from xfbench.poly.sets import domain_set, united
from xfbench.transforms.arguments import LoopNames, TemporaryNames, known_loops, known_names
from xfbench.transforms.memory.storage import temporaries, with_arrays
from xfbench.transforms.rules.uses import find_uses


def loop_extent(kernel: Kernel, statements: Iterable[Statement], loop: str) -> tuple[Expr, Expr]:
    """The least value of `loop` in these statements, and how many values it spans.

    Both are constants where constants will do, and else expressions in the sizes.
    """
    found = (at for statement in statements for at in binding(statement, [loop]))
    parts = [domain_set(kernel, [loop], at.domain, at.loops) for at in found]
    if not parts or (values := united(parts)).empty:
        return Const(0), Const(1)
    low, high = constant_range(values)
    if low is not None and high is not None:
        return Const(low), Const(high - low + 1)
    ends = symbolic_range(values)
    if ends is None:
        raise TransformError(
            f"The bounds of {loop!r} are read from data, so no temporary can be sized by it."
        )
    start = ends[0] if low is None else Const(low)
    return start, simplify(ends[1] - start + 1)


def users_of(kernel: Kernel, name: str) -> list[Statement]:
    """The statements, with their rules written out, that read or write the array `name`."""
    return [s for s in without_rules(kernel).statements if any(a.name == name for a in s.accesses)]


def user_outside(kernel: Kernel, name: str, loop: str) -> str | None:
    """The id of a statement that uses `name` outside `loop`, or beside its reduction over that."""
    users = users_of(kernel, name)
    uses = find_uses(kernel, name, [user.id for user in users if loop not in user.loops])
    outside = [user.id for user in users if loop not in user.nest]
    return next(iter(outside or [use.statement for use in uses if loop not in use.loops]), None)


def _grown(array: Array, extent: Expr) -> Array:
    layout, rank = array.layout, len(array.shape)
    if layout is not None:
        layout = Layout((*layout.axes, StorageAxis(rank)), (*layout.order, len(layout.axes)))
    return replace(array, shape=(*array.shape, extent), layout=layout)


def widen(kernel: Kernel, name: str, loops: Sequence[str]) -> Kernel:
    """Give the temporary `name` a last axis for each of `loops`, which all its users must have."""
    users = users_of(kernel, name)
    array, extra = kernel.arrays[name], []
    for loop in loops:
        if outside := user_outside(kernel, name, loop):
            raise TransformError(
                f"{name!r} would need a copy for each {loop!r}, but statement {outside!r} uses it "
                "outside that loop."
            )
        start, extent = loop_extent(kernel, users, loop)
        array = _grown(array, extent)
        extra.append(simplify(Var(loop) - start))

    def index(node: Expr) -> Expr:
        if isinstance(node, Access) and node.name == name:
            return replace(node, indices=(*node.indices, *extra))
        return node

    return with_arrays(kernel.map_exprs(lambda expr: rewrite(expr, index)), array)


def _has_axis(writers: Sequence[Assignment], loop: str) -> bool:
    """Whether one axis of what these statements write is already just `loop`."""
    axes = zip(*(statement.target.indices for statement in writers), strict=True)
    return any(all(linear(i).terms.keys() == {Var(loop)} for i in axis) for axis in axes)


@transform
def privatize_temporaries_with_inames(
    kernel: Kernel, privatizing_inames: LoopNames, only_var_names: TemporaryNames | None = None
) -> Kernel:
    """Give each iteration of these loops its own copy of the temporaries written in them.

    A temporary that already has an axis for a loop is left as it is.

    Args:
        privatizing_inames: The loops. Each adds a last axis.
        only_var_names: The temporaries to widen. By default, all that are written in the loops.

    Before:
        for i:  s = a[i] + 1;  o[i] = s*s

    After `privatize_temporaries_with_inames(k, "i")`:
        for i:  s[i] = a[i] + 1;  o[i] = s[i]*s[i]
    """
    loops = known_loops(kernel, privatizing_inames)
    chosen = temporaries(kernel)
    if only_var_names is not None:
        chosen = known_names(only_var_names, "temporary", chosen)
    written_inside = False
    for name in chosen:
        users = users_of(kernel, name)
        writers = [statement for statement in assignments(users) if statement.target.name == name]
        inside = [loop for loop in loops if any(loop in writer.loops for writer in writers)]
        written_inside |= bool(inside)
        wanted = [loop for loop in inside if not _has_axis(writers, loop)]
        for loop in wanted:
            if outside := user_outside(kernel, name, loop):
                raise TransformError(
                    f"{name!r} cannot have a copy for each {loop!r}: statement {outside!r} "
                    "uses it outside that loop. Leave it out with only_var_names=."
                )
        if wanted:
            kernel = widen(kernel, name, wanted)
    if not written_inside:
        among = "" if only_var_names is None else f" among {', '.join(chosen)}"
        raise TransformError(f"No temporary{among} is written inside {', '.join(loops)}.")
    return kernel


@transform
def unprivatize_temporaries_with_inames(
    kernel: Kernel, privatizing_inames: LoopNames, only_var_names: TemporaryNames | None = None
) -> Kernel:
    """Let the iterations of these loops share one copy of the temporaries that they index.

    Args:
        privatizing_inames: The loops. An axis goes if its index is everywhere just one of them.
        only_var_names: The temporaries to narrow. By default, all.

    Before:
        for i:  s[i] = a[i] + 1;  o[i] = s[i]*s[i]

    After `unprivatize_temporaries_with_inames(k, "i")`:
        for i:  s = a[i] + 1;  o[i] = s*s
    """
    loops, chosen = set(known_loops(kernel, privatizing_inames)), temporaries(kernel)
    if only_var_names is not None:
        chosen = known_names(only_var_names, "temporary", chosen)
    kept: dict[str, list[bool]] = {}
    for name in chosen:
        found = (a.indices for s in users_of(kernel, name) for a in s.accesses if a.name == name)
        axes = [set(axis) for axis in zip(*found, strict=True)]
        own = [any(loops & free_variables(index) for index in axis) for axis in axes]
        for axis in compress(axes, own):
            if len(axis) > 1 or len(linear(next(iter(axis))).terms) > 1:
                shown = " and ".join(sorted(f"`{index}`" for index in axis))
                raise TransformError(f"An axis of {name!r} has the index {shown}, not one loop.")
        if any(own):
            kept[name] = [not is_own for is_own in own]
    if not kept:
        raise TransformError(f"No temporary has an axis for {', '.join(sorted(loops))}.")

    def narrowed(node: Expr) -> Expr:
        if isinstance(node, Access) and node.name in kept:
            return replace(node, indices=tuple(compress(node.indices, kept[node.name])))
        return node

    arrays = (kernel.arrays[name] for name in kept)
    return with_arrays(
        kernel.map_exprs(lambda expr: rewrite(expr, narrowed)),
        *(replace(a, shape=tuple(compress(a.shape, kept[a.name])), layout=None) for a in arrays),
    )
