"""Where a helper statement goes: the loops around it, and its place among the statements."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Separator, Statement
from xfbench.ir.tags import GROUP_AXES, JAMMED, is_hardware
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import shared_depth
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.sets import domain_set, from_set, relaxed
from xfbench.transforms.rules.uses import find_uses


def index_of(kernel: Kernel, statement_id: str) -> int:
    """The place of a statement in the kernel's list."""
    return next(n for n, statement in enumerate(kernel.statements) if statement.id == statement_id)


def fresh_id(kernel: Kernel, base: str) -> str:
    """A statement id that is not in use."""
    return fresh_name(base, {statement.id for statement in kernel.statements})


def sequential(kernel: Kernel, loops: Iterable[str]) -> list[str]:
    """Those of `loops` that keep their place in the loop tree at lowering."""
    tags = kernel.tags
    return [n for n in loops if not (is_hardware(tags.get(n)) or tags.get(n) in JAMMED)]


def shared_loops(kernel: Kernel, first: Statement, second: Statement) -> list[str]:
    """The loops that neighbours share, wherever their parallel loops stand."""
    bare = [replace(s, nest=tuple(sequential(kernel, s.nest))) for s in (first, second)]
    kept = [n for n in bare[0].nest if n in first.loops]
    shared = [n for n in bare[0].nest[: shared_depth(*bare)] if n in kept]
    return [
        loop
        for loop in second.nest
        if loop in shared or (loop in first.loops and loop not in bare[1].nest)
    ]


def shared_between(kernel: Kernel, one: int, other: int) -> list[str]:
    """The loops that hold both of the statements at these places."""
    start, stop = sorted((one, other))
    statements = kernel.statements
    shared = [n for n in statements[stop].nest if n in statements[start].nest]
    parallel = set(shared).difference(sequential(kernel, shared))
    for place in range(start, stop):
        if parallel.issuperset(shared):
            break
        here = shared_loops(kernel, statements[place], statements[place + 1])
        shared = [loop for loop in shared if loop in here or loop in parallel]
    return shared


def depth_between(kernel: Kernel, one: int, other: int) -> int:
    """How many loops of the tree, parallel ones too, hold the statements at these places."""
    start, stop = sorted((one, other))
    depths = (shared_depth(*pair) for pair in pairwise(kernel.statements[start : stop + 1]))
    return min(depths, default=len(kernel.statements[start].nest))


def _linked(kernel: Kernel, first: Statement, second: Statement, outer: Collection[str]) -> bool:
    """Whether neighbours share a loop other than `outer`."""
    shared = sequential(kernel, shared_loops(kernel, first, second))
    return any(loop not in outer for loop in (*shared, *first.nest[: shared_depth(first, second)]))


def run_inside(kernel: Kernel, place: int, outer: Collection[str]) -> range:
    """The statements that are linked to the one at `place` by loops other than `outer`."""
    statements = kernel.statements

    def linked(number: int) -> bool:
        return _linked(kernel, statements[number], statements[number + 1], outer)

    start, stop = place, place + 1
    while start > 0 and linked(start - 1):
        start -= 1
    while stop < len(statements) and linked(stop - 1):
        stop += 1
    return range(start, stop)


def writers(kernel: Kernel, arrays: Collection[str]) -> list[int]:
    """The places of the statements that write any of `arrays`."""
    return [n for n, s in enumerate(kernel.statements) if any(map(s.assigns, arrays))]


def loops_that_change(kernel: Kernel, place: int, arrays: Collection[str]) -> set[str]:
    """The loops of the statement at `place` from one iteration of which `arrays` may differ."""
    loops: set[str] = set()
    for writer in kernel.writers(*arrays):
        number = index_of(kernel, writer.id)
        shared = [n for n in shared_between(kernel, number, place) if n in writer.loops]
        loops.update(sequential(kernel, shared))
        if kernel.arrays[writer.target.name].temporary:
            # Each work item, group or lane has a copy of its own.
            loops.update(set(shared).difference(free_variables(writer.target)))
    return loops


def _may_sink(kernel: Kernel, place: int, loop: str) -> bool:
    """Whether moving `loop` inward keeps the meaning, and any accumulator of a fixed size."""
    statement = expand_statement(kernel.statements[place], kernel)
    if any(a.name == w.name and a != w for w in statement.writes for a in statement.reads):
        return False
    if loop in statement.loops and not any(loop in free_variables(w) for w in statement.writes):
        return False
    for other in (place - 1, place + 1):
        if 0 <= other < len(kernel.statements) and loop in shared_between(kernel, other, place):
            return False
    points = domain_set(kernel, [loop], statement.constraints, statement.nest)
    return constant_bounds(points) is not None


def outer_loops(
    kernel: Kernel, place: int, needed: Collection[str], swept: Collection[str], groups: bool
) -> list[str]:
    """The loops to put a helper in: `needed`, and those around them that had better stay there."""
    nest = kernel.statements[place].nest
    depth = max((n + 1 for n, loop in enumerate(nest) if loop in needed), default=0)
    around = [loop for loop in sequential(kernel, nest[:depth]) if loop not in swept]
    kept = [loop for loop in around if loop in needed or not _may_sink(kernel, place, loop)]
    outer = [loop for loop in nest if loop in needed or loop in kept]
    return with_groups(kernel, nest, outer, swept) if groups else outer


def with_groups(
    kernel: Kernel, nest: Sequence[str], outer: Collection[str], swept: Collection[str]
) -> list[str]:
    """`outer` with the `g.N` loops around it, since each group needs a copy of its own."""
    depth = max((n + 1 for n, loop in enumerate(nest) if loop in outer), default=0)
    while depth < len(nest) and (nest[depth] in swept or is_hardware(kernel.tags.get(nest[depth]))):
        depth += 1
    groups = [n for n in nest[:depth] if kernel.tags.get(n) in GROUP_AXES and n not in swept]
    return [loop for loop in nest if loop in outer or loop in groups]


def with_all_groups(
    kernel: Kernel, nest: Sequence[str], outer: Collection[str], swept: Collection[str]
) -> list[str]:
    """`outer` for a helper that writes global memory. In one `g.N` loop it must be in all.

    Else it would share a launch with its readers, and some groups would write for the others.
    """
    groups = [n for n in nest if kernel.tags.get(n) in GROUP_AXES and n not in swept]
    inside = any(loop in outer for loop in groups)
    return [loop for loop in nest if loop in outer or (inside and loop in groups)]


def held_inside(kernel: Kernel, place: int, outer: Collection[str]) -> list[str]:
    """The parallel loops of `outer` that stay inside a loop shared with a statement without them.

    Moving them out would cut that loop in two. They need not move: a work item keeps its values.
    """
    nest, held = kernel.statements[place].nest, set[str]()
    parallel = set(outer).difference(sequential(kernel, outer))
    for number in run_inside(kernel, place, outer) if parallel else ():
        shared = sequential(kernel, nest[: depth_between(kernel, number, place)])
        if kept := [loop for loop in shared if loop not in outer]:
            inside = parallel.intersection(nest[nest.index(kept[0]) :])
            held |= inside.difference(kernel.statements[number].nest)
    return [loop for loop in nest if loop in held]


def _following(
    kernel: Kernel, number: int, place: int, outer: Sequence[str], readers: Sequence[Statement]
) -> Statement:
    """A fetch, repeated in those of `outer` that move outside a loop in which it is refilled."""
    fetch, consumer = kernel.statements[number], kernel.statements[place]
    shared = sequential(kernel, shared_between(kernel, number, place))
    if fetch.kind != "assign" or not shared:
        return fetch
    last = len(outer) if set(shared).difference(outer) else outer.index(shared[-1])
    missing = [loop for loop in sequential(kernel, outer[:last]) if loop not in fetch.nest]
    if not missing:
        return fetch
    # What is read outside those loops too must be there even if they have no iteration.
    ids = [s.id for s in readers]
    uses = find_uses(replace(kernel, statements=tuple(readers)), fetch.target.name, ids)
    if any(not set(missing) <= set(use.loops) for use in uses):
        return fetch
    kept = [
        n for n in consumer.nest if n in missing or (n in fetch.loops and n in (*shared, *outer))
    ]
    dims = [*kept, *(loop for loop in consumer.nest if loop not in kept)]
    # The consumer's other reductions may be empty where this one is not.
    holders = [r for r in consumer.reductions if set(r.loops).intersection(kept)]
    points = domain_set(kernel, dims, [*consumer.domain, *(c for r in holders for c in r.domain)])
    points = relaxed(points.prefix(len(kept)))
    bounds = [c for c in from_set(points, kept) if free_variables(c).intersection(missing)]
    domain = fetch.domain + kernel.new_constraints(bounds)
    return replace(fetch, nest=(*missing, *fetch.nest), domain=domain)


def put_outermost(kernel: Kernel, place: int, outer: Sequence[str]) -> Kernel:
    """Make `outer` the outermost loops of a statement, and of those that share its loops."""
    nest = kernel.statements[place].nest
    depth = next((n for n, loop in enumerate(outer) if nest[n] != loop), None)
    if depth is None:
        return kernel
    statements = list(kernel.statements)
    run = run_inside(kernel, place, nest[:depth])
    for number in reversed(run):
        statement = statements[number]
        if statement.role == "fetch" and number < place:
            statement = _following(kernel, number, place, outer, statements[number + 1 : run.stop])
        first = [loop for loop in outer if loop in statement.nest]
        rest = [loop for loop in statement.nest if loop not in outer]
        statements[number] = replace(statement, nest=(*first, *rest))
    return replace(kernel, statements=tuple(statements))


def keep_apart(kernel: Kernel, place: int, outer: Collection[str]) -> Kernel:
    """See that the statements before and at `place` share no loop but those of `outer`."""
    if not 0 < place < len(kernel.statements):
        return kernel
    first, second = kernel.statements[place - 1 : place + 1]
    if not _linked(kernel, first, second, outer):
        return kernel
    loops = tuple(loop for loop in shared_loops(kernel, first, second) if loop in outer)
    visible = {*loops, *kernel.sizes}
    domain = tuple(c for c in second.constraints if free_variables(c.expr) <= visible)
    return insert(kernel, place, Separator(fresh_id(kernel, "nop"), loops, domain))


def insert(kernel: Kernel, place: int, statement: Statement) -> Kernel:
    """The kernel with `statement` at `place`."""
    statements = (*kernel.statements[:place], statement, *kernel.statements[place:])
    return replace(kernel, statements=statements)


def remove(kernel: Kernel, place: int) -> Kernel:
    """The kernel without the statement at `place`. Its neighbours' loops are not fused."""
    shared: list[str] = []
    if 0 < place < len(kernel.statements) - 1:
        shared = shared_between(kernel, place - 1, place + 1)
    statements = (*kernel.statements[:place], *kernel.statements[place + 1 :])
    return keep_apart(replace(kernel, statements=statements), place, shared)


def insert_apart(kernel: Kernel, place: int, helper: Statement, outer: Sequence[str]) -> Kernel:
    """Insert a helper that shares only `outer` with a neighbour that it depends on."""
    kernel = insert(kernel, place, helper)
    for boundary in (place + 1, place):
        pair = kernel.statements[max(boundary - 1, 0) : boundary + 1]
        if len(pair) == 2 and not _independent_fetches(kernel, *pair):
            kernel = keep_apart(kernel, boundary, outer)
    return kernel


def _independent_fetches(kernel: Kernel, first: Statement, second: Statement) -> bool:
    if not first.role == second.role == "fetch":
        return False
    reads = [a.name for s in (first, second) for a in expand_statement(s, kernel).reads]
    return not any(fetch.assigns(name) for fetch in (first, second) for name in reads)


def place_before(kernel: Kernel, place: int, outer: Sequence[str], reads: Collection[str]) -> int:
    """Where a fetch for the statement at `place` goes: before its run, after what it reads."""
    start = run_inside(kernel, place, outer).start
    return max([start, *(number + 1 for number in writers(kernel, reads) if number < place)])
