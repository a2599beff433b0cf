"""How a new fetch gets along with the temporaries that are filled in its loops already."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, pairwise

from xfbench.ir.affine import integer_value
from xfbench.ir.arrays import Space
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement, without_rules
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.steps import notice
from xfbench.ir.tags import Mode, is_hardware, is_local
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import shared_depth
from xfbench.transforms import placement
from xfbench.transforms.loops.reindex import rules_of
from xfbench.transforms.memory.fetch_tile import Request, variables_of
from xfbench.transforms.memory.privatizing import loop_extent, widen
from xfbench.transforms.rules.uses import find_uses


def _standing_for(kernel: Kernel, fetch: Assignment, swept: Collection[str]) -> set[str]:
    """The loops of a fetch that fill the axes along which its tile is read in `swept` loops."""
    name = fetch.target.name
    ids = [s.id for s in kernel.statements[placement.index_of(kernel, fetch.id) + 1 :]]
    reads = [use for use in find_uses(kernel, name, ids) if not use.is_write]
    return {
        loop
        for axis, index in enumerate(fetch.target.indices)
        if not variables_of([use.args[axis] for use in reads]).isdisjoint(swept)
        for loop in free_variables(index)
    }


def _fetches_after(kernel: Kernel, source: str) -> list[Assignment]:
    """The fetches that use `source`, and those that use what these fill."""
    names, found = {source}, []
    for fetch in (statement for statement in kernel.assignments if statement.role == "fetch"):
        reads = (access.name for access in expand_statement(fetch, kernel).reads)
        if not names.isdisjoint([*reads, *rules_of([fetch], kernel)]):
            found.append(fetch)
            names.add(fetch.target.name)
    return found


def full_sweep(kernel: Kernel, request: Request) -> list[str]:
    """The swept loops, with those that take their place where the consumer is an earlier fetch.

    These fill an axis that a swept loop reads, or lie inside a swept loop: as outer loops they
    would move outside it, and part the fetch from its readers. A tile that work items fill
    together also serves all the work items of the earlier fetch.
    """
    sweep = list(request.sweep)
    shared = request.space == Space.LOCAL or is_local(request.default_tag)
    for fetch in reversed(_fetches_after(kernel, request.source)):
        found = _standing_for(kernel, fetch, sweep)
        if request.outer is None:
            ordered = placement.sequential(kernel, fetch.loops)
            inside = set(dropwhile(lambda n: n not in request.sweep, ordered))
            inside |= {n for n in fetch.loops if shared and kernel.tags.get(n) == Mode.AUTO}
            found |= inside & variables_of(fetch.target.indices)
        sweep += [
            n for n in fetch.loops if n in found and n not in (*sweep, *(request.outer or ()))
        ]
    return sweep


def _users(kernel: Kernel) -> dict[str, list[Assignment]]:
    """The statements, with their rules written out, that touch each temporary."""
    users: dict[str, list[Assignment]] = {n: [] for n, a in kernel.arrays.items() if a.temporary}
    for statement in without_rules(kernel).assignments:
        for name in {access.name for access in statement.accesses}:
            users.get(name, []).append(statement)
    return users


def _holding(kernel: Kernel) -> Callable[[Sequence[Statement]], set[str]]:
    """What gives the loops that hold all of some statements, which are in order."""
    places = {statement.id: place for place, statement in enumerate(kernel.statements)}
    depths = [shared_depth(*pair) for pair in pairwise(kernel.statements)]

    def around(users: Sequence[Statement]) -> set[str]:
        nest = users[0].nest
        depth = min(depths[places[users[0].id] : places[users[-1].id]], default=len(nest))
        common = set(nest).intersection(*(user.nest for user in users))
        return common.difference(placement.sequential(kernel, nest[depth:]))

    return around


def _lives(name: str, users: Sequence[Assignment]) -> list[list[Assignment]]:
    """The users of a temporary, in groups. Several fetches may take turns with one tile."""
    lives = [[users[0]]]
    for previous, user in pairwise(users):
        if user.role == "fetch" and user.target.name == name != previous.target.name:
            lives.append([])
        lives[-1].append(user)
    return lives


def _needed(before: Kernel, name: str, users: Sequence[Assignment], lost: set[str]) -> list[str]:
    """The loops for which a temporary needs an axis, once its users no longer share `lost`."""
    writers = [user for user in users if user.target.name == name]
    indexed = variables_of([writer.target for writer in writers])
    loops = [n for n in writers[0].loops if n not in indexed and all(n in u.nest for u in users)]
    parallel = {loop for loop in loops if is_hardware(before.tags.get(loop))}
    read = {access.name for writer in writers for access in writer.reads}
    varying = variables_of([writer.value for writer in writers])
    varying |= placement.loops_that_change(before, placement.index_of(before, writers[0].id), read)
    lost = lost.intersection(varying, loops)
    if any(integer_value(loop_extent(before, users, loop)[1]) is None for loop in lost):
        # It will live in global memory, where work items need elements of their own.
        lost |= parallel
    return [loop for loop in loops if loop in lost]


def _parted(
    before: Kernel, after: Kernel, private: Collection[str]
) -> Iterator[tuple[str, list[str]]]:
    """The temporaries that a step parted from their readers, each with the loops it then needs.

    What one iteration of such a loop leaves there is now overwritten before it is read. For
    those that stay `private`, a loop on the same hardware axis is as good as the loop itself.
    """
    now, held, still_held = _users(after), _holding(before), _holding(after)
    for name, users in _users(before).items():
        is_read = any(read.name == name for user in now[name] for read in user.reads)
        if not (is_read and any(user.target.name == name for user in users)):
            continue
        lost: set[str] = set()
        for old, new in zip(_lives(name, users), _lives(name, now[name]), strict=False):
            lost |= held(old) - still_held(new)
        if name in private or before.arrays[name].space == Space.PRIVATE:
            axes = set.intersection(*({after.tags.get(n) for n in s.nest} for s in now[name]))
            lost = {
                n for n in lost if not is_hardware(tag := before.tags.get(n)) or tag not in axes
            }
        if lost and (loops := _needed(before, name, users, lost)):
            yield name, loops


def _with_axes(request: Request, kernel: Kernel) -> Request:
    """The request with the axes that its source has gained."""
    source, rank = request.source, len(request.parameters)
    gained = kernel.writers(source)[0].target.indices[rank:]
    axes = range(rank, rank + len(gained))
    return replace(
        request,
        parameters=(*request.parameters, *(f"{source}_dim_{axis}" for axis in axes)),
        patterns=[(*pattern, *gained) for pattern in request.patterns],
        coordinates=None if request.coordinates is None else [*request.coordinates, *axes],
    )


def keeping_values(
    kernel: Kernel, request: Request, step: Callable[[Kernel, Request], Kernel]
) -> Kernel:
    """The result of `step`, taken after widening each temporary that it would part."""
    untagged = not (request.default_tag or request.tags)
    private = set(kernel.arrays).difference([request.source]) if untagged else set()
    result = step(kernel, request)
    while found := list(_parted(kernel, result, private)):
        for name, loops in found:
            kernel = _widened(kernel, name, loops)
            if name == request.source:
                request = _with_axes(request, kernel)
        result = step(kernel, request)
    return result


def keeping_results(before: Kernel, after: Kernel) -> Kernel:
    """`after`, whose loops nest anew, with room for each result of a reduction that is now open.

    Such a temporary grows as the reduction's accumulator does. `argmax` is written with one.
    """
    results = {s.target.name for s in before.assignments if s.reduction_loops}
    if any(before.arrays[name].temporary for name in results):
        for name, loops in list(_parted(before, after, ())):
            after = _widened(after, name, loops) if name in results else after
    return after


def _widened(kernel: Kernel, name: str, loops: Sequence[str]) -> Kernel:
    notice(
        f"{name!r} no longer shares {', '.join(map(repr, loops))} with all that read it, "
        "so it gets an element for each iteration."
    )
    return widen(kernel, name, loops)
