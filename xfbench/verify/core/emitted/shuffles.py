"""Whether a function does with its `SubGroups` what it does in local memory.

The rest of the audit reads it with local memory and all barriers. It finds no race, so nobody
writes an element between the two barriers around another work item's read of it. An `Exchange`
holds no barrier, and so the element has at its start the value that is read. What is left to show
is that only its owner writes an element, that each read gets it from there, and that the whole
group comes to each exchange. The other arrays are checked for races without the spared barriers.
"""

from collections.abc import Iterator, Sequence

from xfbench.ir.affine import integer_value, is_affine, is_affine_condition
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, Access, Expr, Var, compare, in_range
from xfbench.ir.tags import LOCAL_AXES, Axis
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.emitted import (
    Assign,
    Code,
    Exchange,
    For,
    Function,
    SubGroups,
    expressions_in,
    expressions_of,
    has_barrier,
    walk,
)
from xfbench.verify.core.emitted.audit import Unaudited
from xfbench.verify.core.emitted.sites import ProgramPoint, sites
from xfbench.verify.core.model import Side

_ITEM = Var(Axis.L0)


def check_shuffles(code: Code, side: Side) -> Iterator[Unaudited]:
    """The places at which the form with shuffles may differ from the one without."""
    leaves = sites(code, side) if any(f.sub_groups for f in code.functions()) else []
    for function, (line, _) in zip(walk(code.body), code.spans, strict=True):
        if not (isinstance(function, Function) and (held := function.sub_groups)):
            continue
        if not _may_hold(function, held, side):
            yield Unaudited("shuffle", (line,))
            continue
        own = [site for site in leaves if site.function is function]
        exchanges = [site for site in own if isinstance(site.node, Exchange)]
        for site in own:
            if not (_is_exchange(site, held) and _gets_its_elements(site, exchanges, held)):
                yield Unaudited("shuffle", (site.line,))


def _may_hold(function: Function, held: SubGroups, side: Side) -> bool:
    """Whether sub-groups are whole, and only plain assignments touch their arrays."""
    width = integer_value(function.grid.get(Axis.L0, ONE))
    for node in walk(function.body):
        is_plain = isinstance(node, Assign) and not (node.atomic or node.asynchronous)
        matched = expressions_in(node.body) if isinstance(node, For) and node.match else ()
        touched = () if is_plain else (*expressions_of(node), *matched)
        if any(access.name in held.owners for expr in touched for access in accesses(expr)):
            return False
    return (
        held.size in SubGroups.SIZES
        and bool(width and width % held.size == 0)
        and all(side.kernel.arrays[name].space == Space.LOCAL for name in held.owners)
        and all({*axes} == {*function.item_axes()} for axes in held.owners.values())
        and all(len({*axes.values()}) == len(axes) for axes in held.owners.values())
    )


def _holds(site: ProgramPoint, *claims: Expr) -> bool:
    parts = [site.in_ids(claim) for claim in claims]
    affine = all(is_affine_condition(part, site.names) for part in parts)
    return affine and site.points <= site.where(parts)


def _is_exchange(site: ProgramPoint, held: SubGroups) -> bool:
    """If it is one: whether a whole group comes to it, and all ask each other for the same."""
    if not isinstance(node := site.node, Exchange):
        return True
    nested = any(isinstance(inner, Exchange) for inner in walk(node.body))
    if nested or has_barrier(node.body) or site.on_data or site.vectors or not site.absent.empty:
        return False
    for shuffle in node.shuffles:
        if shuffle.array not in held.owners:
            return False
        axes, shape = held.owners[shuffle.array], site.side.kernel.arrays[shuffle.array].shape
        for number, (index, extent) in enumerate(zip(shuffle.indices, shape, strict=True)):
            if number == axes[Axis.L0]:
                if index is None or not is_affine(site.in_ids(index), site.names):
                    return False
            elif index is not None and not (
                free_variables(site.in_ids(index)).isdisjoint(LOCAL_AXES)
                and _holds(site, *in_range(index, 0, extent))
            ):
                return False
    return True


def _gets_its_elements(
    site: ProgramPoint, exchanges: Sequence[ProgramPoint], held: SubGroups
) -> bool:
    """If it is an assignment: whether each element is its own, or one that has been fetched."""
    if not isinstance(node := site.node, Assign):
        return True
    place = site.time.positions
    around = next(
        (e for e in exchanges if place[: len(e.time.positions)] == e.time.positions), None
    )
    reads = (access for e in (*node.target.indices, node.value) for access in accesses(e))
    uses = [(node.target, None), *((read, around) for read in reads)]
    return all(_gets(site, access, e, held) for access, e in uses if access.name in held.owners)


def _gets(site: ProgramPoint, access: Access, around: ProgramPoint | None, held: SubGroups) -> bool:
    owner = {axis: access.indices[number] for axis, number in held.owners[access.name].items()}
    claims = {axis: compare(index, "==", Var(axis)) for axis, index in owner.items()}
    if around and isinstance(node := around.node, Exchange) and (shuffle := node.serving(access)):
        source, inner = owner[Axis.L0], site.loops[len(around.loops) :]
        if any(free_variables(index).intersection(inner) for index in shuffle.indices if index):
            return False
        claims[Axis.L0] = compare(source // held.size, "==", _ITEM // held.size)
        # No barrier parts a work item's read of its own element from its own write.
        changes = (isinstance(n, Assign) and n.target.name == access.name for n in walk(node.body))
        if any(changes) and not _holds(site, compare(source, "!=", _ITEM)):
            return False
    return _holds(site, *claims.values())
