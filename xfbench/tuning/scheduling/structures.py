"""Changes to a kernel's stages, before any is mapped: distributing, inlining and fusing them.

Each function here proposes changes. The cost model says which of them stay.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from xfbench.analysis import dependences
from xfbench.analysis.updates import plain_update
from xfbench.errors import TransformError
from xfbench.ir.affine import linear
from xfbench.ir.expr import Access, Expr, Var, operation
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement, assignments
from xfbench.ir.steps import phase
from xfbench.ir.traverse import accesses, free_variables, reductions, substitute, walk
from xfbench.ir.tree import Nest, loop_tree, statements_in
from xfbench.transforms import placement
from xfbench.transforms.loops.fusion import distribute, fuse_loops
from xfbench.transforms.loops.nesting import prioritize_loops
from xfbench.transforms.loops.renaming import duplicate_inames
from xfbench.transforms.loops.splitting import join_inames, split_iname
from xfbench.transforms.memory.layout import tag_array_axes
from xfbench.transforms.memory.precomputing import precompute
from xfbench.transforms.memory.privatizing import privatize_temporaries_with_inames, users_of
from xfbench.transforms.memory.storage import make_atomic, temporaries
from xfbench.transforms.query import by_ids
from xfbench.transforms.reductions.reshaping import (
    reduction_arg_to_subst_rule,
    split_reduction_outward,
)
from xfbench.transforms.reductions.updates import update_to_reduction
from xfbench.transforms.rules.substitution import assignment_to_subst, expand_subst, extract_subst
from xfbench.transforms.stages.online import fuse_reductions
from xfbench.tuning.contraction.shape import constant_extent
from xfbench.tuning.scheduling.bands import Band, innermost
from xfbench.tuning.scheduling.forms import rounded_down
from xfbench.tuning.scheduling.model import Machine
from xfbench.tuning.scheduling.terms import price

#: Changes, each with a key by which it is tried only once.
Proposals = Iterator[tuple[Hashable, Callable[[], Kernel]]]
#: The bytes that a partial result of a long reduction reads: what a near cache holds.
_CHUNK = 2**15
#: An operation of this price costs more than storing and loading its value.
_DEAR = 10


@phase("Write updates as reductions")
def with_reductions(kernel: Kernel) -> Kernel:
    """The kernel with each `s += ...` that is alone in its loops written as a reduction."""
    statuses, result = dependences(kernel).loops, kernel
    for statement in kernel.assignments:
        others = {loop for s in kernel.statements if s is not statement for loop in s.nest}
        loops = [
            loop
            for loop in statement.loops
            if statuses[loop].status == "reduction" and loop not in others
            if loop not in free_variables(statement.target)
        ]
        if loops and plain_update(statement):
            with suppress(TransformError):
                result = update_to_reduction(result, loops, within=f"id:{statement.id}")
    return result


def _nests(body: Sequence[Nest | Statement]) -> Iterator[Nest]:
    for node in body:
        if isinstance(node, Nest):
            yield node
            yield from _nests(node.body)


def _can_part(kernel: Kernel, nest: Nest) -> bool:
    """Whether `nest` has several parts, not all of them plain, and none waits for a later one."""
    parts = [own for node in nest.body if (own := assignments(statements_in(node)))]
    places = {statement.id: number for number, part in enumerate(parts) for statement in part}
    statements = [statement for part in parts for statement in part]
    if len(parts) < 2:
        return False
    if nest.loop in statements[-1].reduction_loops:
        # What feeds a reduction can go ahead of it, if it keeps an element for each term.
        return all(nest.loop in free_variables(s.target) for s in statements[:-1])
    if all(s.nest[-1] == nest.loop and not plain_update(s) for s in statements):
        return False
    found = dependences(kernel)
    return not any(
        edge.carrier == nest.loop and places[edge.source] > places[edge.sink]
        for edge in found
        if {edge.source, edge.sink} <= places.keys()
        if edge.array not in found.loops[nest.loop].private
    )


def _parted(kernel: Kernel, nest: Nest) -> Kernel:
    """Distribute one loop. What its parts hand on gets an axis, in the place of the loop."""
    *feeders, last = assignments(statements_in(nest))
    if nest.loop in last.reduction_loops:
        return duplicate_inames(kernel, nest.loop, by_ids(s.id for s in feeders))
    parts = [{s.id for s in statements_in(node)} for node in nest.body]
    for name in dependences(kernel).loops[nest.loop].private:
        users = {statement.id for statement in users_of(kernel, name)}
        if sum(bool(users & part) for part in parts) > 1:
            kernel = privatize_temporaries_with_inames(kernel, nest.loop, name)
            writer = kernel.writers(name)[0]
            depths = [
                max((writer.nest.index(n) for n in free_variables(i) & {*writer.nest}), default=0)
                for i in writer.target.indices
            ]
            order = sorted(range(len(depths)), key=depths.__getitem__, reverse=True)
            if order != sorted(order, reverse=True):
                tags = ",".join(f"N{order.index(axis)}" for axis in range(len(order)))
                kernel = tag_array_axes(kernel, name, tags)
    return distribute(kernel, nest.loop)


def distributed(kernel: Kernel, most: int = 16) -> Kernel:
    """The kernel with each nest cut into as many as its dependences allow."""
    with phase("Distribute"):
        for _ in range(most):
            nests = _nests(loop_tree(kernel.statements))
            if (nest := next((n for n in nests if _can_part(kernel, n)), None)) is None:
                break
            kernel = _parted(kernel, nest)
    return with_reductions(kernel)


def lacks_parallel_loops(bands: Sequence[Band]) -> bool:
    """Whether a nest of a few statements has several loops, and none that could be shared out."""
    return sum(len(band.ids) for band in bands) <= 16 and any(
        not band.loops and not band.rows and len(term.loops) > 1
        for band in innermost(bands)
        for term in band.terms
    )


def inlinings(kernel: Kernel, bands: Sequence[Band]) -> Proposals:
    """Compute a temporary where it is read, if what it is made from is still the same there."""
    counts = {
        (t.statement, s.array): t.count
        for b in innermost(bands)
        for t, s in b.streams()
        if not s.writes
    }
    made = {t.statement: t.count for b in innermost(bands) for t in b.terms if not t.reduced}
    for name in temporaries(kernel):
        places = placement.writers(kernel, [name])
        readers = [s for s in users_of(kernel, name) if any(a.name == name for a in s.reads)]
        if len(places) != 1 or not readers:
            continue
        writer = expand_statement(kernel.writers(name)[0], kernel)
        first, last = (placement.index_of(kernel, s.id) for s in (readers[0], readers[-1]))
        overwritten = placement.writers(kernel, {access.name for access in writer.reads})
        uses = sum(counts.get((reader.id, name), 0) for reader in readers)
        is_repeated = writer.reduction_loops and uses > 1.5 * made.get(writer.id, 0)
        is_kept = not any(places[0] <= place <= last for place in overwritten)
        if places[0] < first and is_kept and not is_repeated:
            yield name, partial(_inlined, kernel, name)


def _inlined(kernel: Kernel, name: str) -> Kernel:
    with phase(f"Inline {name}"):
        return expand_subst(assignment_to_subst(kernel, name))


def _siblings(bands: Sequence[Band]) -> Iterator[tuple[Band, Band]]:
    bands = [part for band in bands for part in (band.loops and band.parts) or [band]]
    pairs = itertools.combinations(enumerate(bands), 2)
    for (_, first), (_, second) in sorted(pairs, key=lambda pair: pair[1][0] - pair[0][0]):
        yield first, second
    for band in bands:
        yield from _siblings(band.parts)


def _accesses(kernel: Kernel, band: Band) -> dict[str, set[Access]]:
    found: dict[str, set[Access]] = {}
    for key in band.ids:
        for access in expand_statement(kernel.assignment(key), kernel).accesses:
            found.setdefault(access.name, set()).add(access)
    return found


def _matched(kernel: Kernel, first: Band, second: Band) -> list[tuple[str, str]]:
    """Pairs of parallel loops, one of each band, that index all that the two share alike."""
    ours, theirs = _accesses(kernel, first), _accesses(kernel, second)
    shared = [name for name in ours if name in theirs]
    written = {kernel.assignment(key).target.name for key in (*first.ids, *second.ids)}
    elements = {stream.array: stream.elements for _, stream in first.streams()}
    largest = sorted(shared, key=lambda name: -elements.get(name, 0))[:1]
    deciding = [name for name in shared if name in written] or largest
    uses = [pair for name in deciding for pair in itertools.product(ours[name], theirs[name])]

    def agree(x: str, y: str, a: Access, b: Access) -> bool:
        """An input may be read at an offset. A result must be the same iteration's."""
        for i, j in zip(a.indices, b.indices, strict=True):
            same = a.name not in written or i == substitute(j, {y: Var(x)})
            if same and linear(i).terms.get(Var(x), 0) == linear(j).terms.get(Var(y)):
                return True
        return False

    nest = kernel.assignment(first.ids[0]).nest
    pairs = itertools.product(sorted(first.loops, key=nest.index), second.loops)
    return [(x, y) for x, y in pairs if uses and all(agree(x, y, *use) for use in uses)]


def fusions(kernel: Kernel, bands: Sequence[Band]) -> Proposals:
    """Run two nests in the same parallel loops, so that what they share stays near."""
    for first, second in _siblings(bands):
        if first.loops and second.loops and (pairs := _matched(kernel, first, second)):
            yield (first.ids, second.ids), partial(_fused, kernel, first, second, pairs)
    for band in innermost(bands):
        passes = [(t.statement, n) for t in band.terms for n in t.reduced if n in band.rows]
        shared = [(key, n) for key, n in passes if sum(n in t.loops for t in band.terms) > 1]
        if band.loops and shared and len(passes) > 1:
            yield band.ids, partial(_named_apart, kernel, shared)


@phase("Give each pass a loop of its own")
def _named_apart(kernel: Kernel, passes: Sequence[tuple[str, str]]) -> Kernel:
    """Then those reductions that wait for no other can share one."""
    for key, loop in passes:
        kernel = duplicate_inames(kernel, loop, by_ids([key]))
    return kernel


def _fused(kernel: Kernel, first: Band, second: Band, pairs: Sequence[tuple[str, str]]) -> Kernel:
    ours, theirs = (list(loops) for loops in zip(*pairs, strict=True))
    names = [kernel.assignment(band.ids[-1]).target.name for band in (first, second)]
    with phase(f"Fuse {' and '.join(names)}"):
        for band, loops in ((first, ours), (second, theirs)):
            nest = kernel.assignment(band.ids[0]).nest[len(band.around) :]
            if list(nest[: len(loops)]) != loops:
                kernel = prioritize_loops(kernel, [*loops, *(n for n in nest if n not in loops)])
        return fuse_loops(kernel, ours, theirs)


def storings(kernel: Kernel, bands: Sequence[Band]) -> Proposals:
    """Keep the values of a function that several passes over a row would each compute."""
    for band in (band for band in innermost(bands) if band.loops):
        uses: dict[Expr, dict[str, tuple[str, Expr]]] = {}
        for statement in map(kernel.assignment, band.ids):
            for node in (
                n for n in walk(statement.value) if price(n) >= _DEAR and not reductions(n)
            ):
                inner = free_variables(node).intersection(statement.nest).difference(band.loops)
                if len(inner) == 1 and (loop := inner.pop()) in band.rows:
                    uses.setdefault(substitute(node, {loop: Var("#")}), {})[statement.id] = (
                        loop,
                        node,
                    )
        for key, found in uses.items():
            if len(found) > 1:
                yield key, partial(_stored, kernel, band, list(found.values()))


def _stored(kernel: Kernel, band: Band, uses: Sequence[tuple[str, Expr]]) -> Kernel:
    (loop, node), taken = uses[0], kernel.names()
    rule, name = fresh_name("common", taken), fresh_name(f"{operation(node)}_row", taken)
    outer = [n for n in kernel.assignment(band.ids[0]).nest if n in (*band.around, *band.loops)]
    with phase(f"Keep {name}"):
        kernel = extract_subst(kernel, rule, str(node), [loop], within=band.query)
        sweep = list(dict.fromkeys(loop for loop, _ in uses))
        return precompute(kernel, rule, sweep, temporary_name=name, precompute_outer_inames=outer)


def atomics(kernel: Kernel, bands: Sequence[Band]) -> Proposals:
    """Update atomically where data says which element, so that the loop can be shared out."""
    for band in (band for band in innermost(bands) if not band.loops and len(band.ids) == 1):
        statement = kernel.assignment(band.ids[0])
        if plain_update(statement) and not statement.atomic and accesses(statement.target)[1:]:
            yield band.ids, partial(make_atomic, kernel, band.query)


def single_passes(kernel: Kernel, block: int = 32) -> Iterator[Kernel]:
    """The kernel with the reductions that wait for a maximum in one pass with it, if it has any."""
    maxima = (r for s in kernel.assignments for r in s.reductions if r.op in ("max", "nanmax"))
    for loop in list(dict.fromkeys(reduction.loops[-1] for reduction in maxima))[:2]:
        with suppress(TransformError):
            yield fuse_reductions(kernel, loop, block)


def joins(kernel: Kernel, bands: Sequence[Band]) -> Proposals:
    """Make one loop of a short contiguous one and the next, as for the colours of an image."""
    for band in innermost(bands):
        if len(band.loops) > 1 and 1 < band.extents[band.loops[0]] < 16 and not band.is_deep:
            yield band.ids, partial(_joined, kernel, band)


@phase("Join the shortest loop to the next")
def _joined(kernel: Kernel, band: Band) -> Kernel:
    if constant_extent(kernel, kernel.assignment(band.ids[0]), band.loops[0]) is None:
        raise TransformError("The inner loop has no constant length.")
    return join_inames(kernel, band.loops[1::-1], within=band.within(kernel, band.loops[0]))


def in_partials(kernel: Kernel, bands: Sequence[Band], machine: Machine) -> Kernel:
    """Cut the long reductions with few results into chunks, whose results are then combined.

    The loop over the chunks is parallel, and reductions over one array can be fused along it.
    """
    for band in innermost(bands):
        loop, results = band.reduction, band.volume(band.loops)
        if loop is None or len(band.ids) > 1 or results >= 256 * machine.cores:
            continue
        streams = [stream for _, stream in band.streams() if loop in stream.strides]
        across = min(results, 512) if any(stream.jumps(loop) for stream in streams) else 1
        chunk = rounded_down(max(_CHUNK / band.itemsize / across, 128))
        if band.extents[loop] >= 4 * chunk and band.extents[loop] > 16 * results:
            with suppress(TransformError):
                kernel = _in_chunks(kernel, band, loop, chunk)
    return kernel


def _in_chunks(kernel: Kernel, band: Band, loop: str, length: int) -> Kernel:
    name, taken = kernel.assignment(band.ids[0]).target.name, kernel.names()
    outer, inner = (fresh_name(f"{loop}_{part}", taken) for part in ("chunk", "within"))
    rule, within = fresh_name(f"{name}_share", taken), band.query
    with phase(f"Reduce {name} in chunks"):
        kernel = split_iname(
            kernel, loop, length, outer_iname=outer, inner_iname=inner, within=within
        )
        if len(next(t.reduced for t in band.terms if loop in t.reduced)) > 1:
            raise TransformError("Only a reduction over one loop is cut into chunks.")
        kernel = split_reduction_outward(kernel, outer, within=within)
        kernel = reduction_arg_to_subst_rule(kernel, outer, within, rule)
        return precompute(
            kernel,
            rule,
            [outer, *reversed(band.loops)],
            storage_axes=[outer, *reversed(band.loops)],
            temporary_name=fresh_name(f"{name}_partial", taken),
            precompute_outer_inames=list(band.around),
            temporary_address_space="global",
        )
