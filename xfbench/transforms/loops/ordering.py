"""The order of statements, and barriers between them."""

from collections.abc import Iterable
from dataclasses import replace

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Separator, SeparatorKind
from xfbench.ir.steps import transform
from xfbench.ir.tree import run_around, shared_depth
from xfbench.transforms.arguments import LoopNames, Query, identifier, known_loops, name_list
from xfbench.transforms.loops.moving import Conflicts
from xfbench.transforms.loops.scopes import borrowed_domain
from xfbench.transforms.placement import fresh_id, insert
from xfbench.transforms.query import by_ids, select

_BARRIERS: dict[str, SeparatorKind] = {"global": "gbarrier", "local": "lbarrier"}


def as_query(value: object) -> object:
    """`value` as a query. Plain statement ids will do for one."""
    if isinstance(value, list) or (isinstance(value, str) and value.strip() and ":" not in value):
        return by_ids(name_list(value, "statement ids"))
    return value


def _chosen(kernel: Kernel, query: object) -> set[str]:
    return {statement.id for statement in select(kernel, as_query(query))}


def _ordered(kernel: Kernel, early: set[str], late: set[str]) -> Kernel:
    """Move the statements `late`, and what depends on them, behind the statements `early`."""
    for statement in kernel.statements:
        if statement.id in early and statement.id in late:
            raise TransformError(f"Statement {statement.id!r} cannot come after itself.")
    statements = kernel.statements
    last = max(number for number, statement in enumerate(statements) if statement.id in early)
    moving = late | Conflicts(kernel).followers(statements[:last], late) - early
    moved = [statement for statement in statements[:last] if statement.id in moving]
    if not moved:
        return kernel
    # They leave whole the loops that they do not share.
    depth = shared_depth(statements[last], moved[0]) + 1
    stop = run_around(statements, last, depth).stop
    ahead = sorted(statements[:stop], key=lambda statement: statement.id in moving)
    return replace(kernel, statements=(*ahead, *statements[stop:]))


@transform
def add_dependency(kernel: Kernel, insn_match: Query, depends_on: Query) -> Kernel:
    """Make statements come after others, within the loops that they share.

    Args:
        insn_match: The statements that are to come later. What depends on them moves with them.
        depends_on: The statements that are to come first: a query, or ids.

    Example:
        `add_dependency(k, "writes:p", "writes:q")` turns

            for i
              p[i] = a[i]
              q[i] = b[i]

        into

            for i
              q[i] = b[i]
              p[i] = a[i]
    """
    early = _chosen(kernel, depends_on)
    late = _chosen(kernel, insn_match)
    return _ordered(kernel, early, late - early or late)


@transform
def add_barrier(
    kernel: Kernel,
    insn_before: Query = "",
    insn_after: Query = "",
    id_based_on: str | None = None,
    tags: str | Iterable[str] | None = None,
    synchronization_kind: str = "global",
    mem_kind: str | None = None,
    within_inames: LoopNames | None = None,
) -> Kernel:
    """Put a barrier between statements. Those that dependences call for are placed without this.

    Args:
        insn_before: The statements before the barrier.
        insn_after: The statements after it. One of the two may be left out.
        id_based_on: The barrier's id; by default `g_barrier` or `l_barrier`.
        tags: Statement tags for the barrier.
        synchronization_kind: `"local"` for the work items of a group, or `"global"` for all of
            them, which starts a new launch.
        mem_kind: `"local"` or `"global"`. Either way the barrier orders both kinds of memory.
        within_inames: The loops around the barrier; by default, those that its neighbours share.

    Example:
        `add_barrier(k, "writes:t", "reads:t")` turns

            for i
              t[i] = a[i]
            for j
              o[j] = t[j + 1]

        into

            for i
              t[i] = a[i]
            ... gbarrier
            for j
              o[j] = t[j + 1]
    """
    for kind in (synchronization_kind, mem_kind or "local"):
        if not isinstance(kind, str) or kind not in _BARRIERS:
            raise TransformError(unknown_name("kind of barrier", kind, _BARRIERS))
    kernel, place = _gap(kernel, insn_before, insn_after)
    statements = kernel.statements
    neighbours = statements[max(place - 1, 0) : place + 1]
    if within_inames is not None:
        loops = known_loops(kernel, within_inames)
        neighbours = tuple(s for s in statements if set(loops) <= set(s.nest))
        if not neighbours:
            raise TransformError(f"No statement lies in all of {', '.join(loops)}.")
        nearest = min(neighbours, key=lambda s: abs(statements.index(s) - place + 0.5))
        nest = tuple(loop for loop in nearest.nest if loop in loops)
    else:
        nest = neighbours[0].nest[: shared_depth(*neighbours)] if len(neighbours) == 2 else ()
        neighbours = tuple(
            statements[n] for n in run_around(statements, max(place - 1, 0), len(nest))
        )
    base = identifier(id_based_on or f"{synchronization_kind[0]}_barrier")
    domain = borrowed_domain(kernel, nest, nest, neighbours) if nest else ()
    names = tuple(map(identifier, name_list(tags, "tags")))
    barrier = Separator(
        fresh_id(kernel, base), nest, domain, _BARRIERS[synchronization_kind], tags=names
    )
    return insert(kernel, place, barrier)


def _gap(kernel: Kernel, before: object, after: object) -> tuple[Kernel, int]:
    """The kernel with the two sides in order, and the index of the place between them."""
    if not before and not after:
        raise TransformError("A barrier needs a place: give insn_before, insn_after or both.")
    if not before:
        late = _chosen(kernel, after)
        return kernel, min(n for n, s in enumerate(kernel.statements) if s.id in late)
    early = _chosen(kernel, before)
    if after:
        kernel = _ordered(kernel, early, _chosen(kernel, after))
    statements = kernel.statements
    start = max(n for n, s in enumerate(statements) if s.id in early) + 1
    if not after:
        return kernel, start
    late = _chosen(kernel, after)
    stop = min(n for n, s in enumerate(statements) if s.id in late)
    # The outermost place in between cuts no loop that it need not cut.
    places = range(start, stop + 1)
    return kernel, min(places, key=lambda n: shared_depth(statements[n - 1], statements[n]))
