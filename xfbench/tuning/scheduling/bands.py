"""The nests of a kernel as bands: which of their loops may run in parallel, and what they hold."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from xfbench.analysis import dependences
from xfbench.analysis.graph import Dependence
from xfbench.ir.affine import integer_value, is_affine
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment, Statement, assignments
from xfbench.ir.tags import is_hardware
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import Nest, loop_tree, statements_in
from xfbench.transforms.query import by_ids
from xfbench.tuning.contraction.shape import constant_extent
from xfbench.tuning.scheduling.terms import Stream, Survey, Term

#: A loop of so few iterations is unrolled, until a statement has `_COPIES`.
_SHORT, _COPIES = 5, 32


@dataclass(frozen=True)
class Band:
    """A nest, with the loops that all its statements share and that may run in parallel.

    Attributes:
        around: The sequential loops that it stands in.
        loops: The parallel loops; first the one along which the statements are contiguous.
        rows: Loops inside those that the work items of a group, or the lanes of a vector, can
            share: parallel ones and those of reductions. No term has two of them.
        short: Loops of a few iterations at any size, each with the tag that unrolls it.
        extents: The length of each loop that data does not bound, at the sizes asked for.
        crosswise: The arrays that are read contiguously along the second loop, not the first.
        overlapping: The arrays of which neighbouring iterations read the same elements.
        own: The temporaries that live within one iteration of `loops`, each with the axes that
            only tell iterations apart, and the number of elements on its other axes.
        scratch: The temporaries that iterations of these loops take turns to use.
        carriers: The loops that carry a dependence among its statements.
        alongside: For some of `rows`, an earlier one that could run in the same pass: the two
            reduce over the same array, and neither waits for the other.
        parts: If it has no parallel loop, the bands in its outermost loop. If it stands for a
            chain of stages, those.
    """

    ids: tuple[str, ...]
    around: tuple[str, ...]
    loops: tuple[str, ...]
    rows: tuple[str, ...]
    short: Mapping[str, str]
    extents: Mapping[str, int]
    terms: tuple[Term, ...]
    crosswise: tuple[str, ...]
    overlapping: tuple[str, ...]
    own: Mapping[str, tuple[tuple[bool, ...], int]]
    scratch: Mapping[str, tuple[str, ...]]
    carriers: frozenset[str | None]
    alongside: Mapping[str, str]
    parts: tuple[Band, ...] = ()

    def volume(self, loops: Sequence[str]) -> int:
        """The number of iterations of these loops together."""
        return math.prod(self.extents.get(loop, 16) for loop in loops)

    @cached_property
    def is_deep(self) -> bool:
        """Whether an iteration of the parallel loops runs further loops that are not short."""
        outer = {*self.around, *self.loops, *self.short}
        return any(not outer.issuperset(term.loops) for term in self.terms)

    @cached_property
    def reduction(self) -> str | None:
        """The loop of the heaviest reduction, if the band is one statement and can share it."""
        loops = [n for n in self.rows for term in self.terms if n in term.reduced]
        alone = len({term.statement for term in self.terms if term.reduced}) == 1
        return loops[0] if loops and alone and not self.parts else None

    @property
    def kind(self) -> str:
        """What one would call such a nest."""
        if any(term.reduced for term in self.terms):
            return "reduction"
        return "transpose" if self.crosswise else "stencil" if self.overlapping else "elementwise"

    @property
    def itemsize(self) -> int:
        """The bytes of the widest element in its heaviest term."""
        return max(self.terms, key=lambda term: term.work).itemsize

    def element(self, loop: str) -> int:
        """The bytes of the widest element among the accesses that move with `loop`."""
        return max((s.itemsize for _, s in self.streams() if loop in s.strides), default=4)

    def streams(self) -> Iterator[tuple[Term, Stream]]:
        """Every access, with its term."""
        return ((term, stream) for term in self.terms for stream in term.streams)

    @property
    def query(self) -> str:
        """The query for the band's statements."""
        return by_ids(self.ids)

    def within(self, kernel: Kernel, loop: str) -> str | None:
        """That query, if other statements have `loop` too."""
        alone = all(s.id in self.ids for s in kernel.statements if loop in s.nest)
        return None if alone else self.query


def find_bands(kernel: Kernel, sizes: Mapping[str, int]) -> list[Band]:
    """The outermost nests that have no loop on a hardware axis yet."""
    return list(_Finder(kernel, sizes).bands(loop_tree(kernel.statements), ()))


def innermost(bands: Sequence[Band]) -> list[Band]:
    """`bands`, with each that has parts replaced by its parts."""
    return [inner for band in bands for inner in innermost(band.parts) or [band]]


def contiguity(terms: Sequence[Term], loop: str) -> float:
    """How much is gained by running `loop` fastest. A write counts most: it cannot be staged."""
    streams = ((term, stream) for term in terms for stream in term.streams)
    return sum(t.count * (4 if s.writes else 1) for t, s in streams if s.is_contiguous(loop))


class _Finder:
    def __init__(self, kernel: Kernel, sizes: Mapping[str, int]) -> None:
        self.kernel = kernel
        self.found = dependences(kernel)
        self.survey = Survey(kernel, sizes)
        self.uses: dict[str, list[tuple[str, Access]]] = {}
        for statement in self.survey.kernel.assignments:
            for access in statement.accesses:
                self.uses.setdefault(access.name, []).append((statement.id, access))

    def bands(self, body: Sequence[Nest | Statement], around: tuple[str, ...]) -> Iterator[Band]:
        tags = self.kernel.tags
        for node in body:
            statements = assignments(statements_in(node))
            if not isinstance(node, Nest) or not statements or is_hardware(tags.get(node.loop)):
                continue
            if any(is_hardware(tags.get(n)) for s in statements for n in s.nest):
                yield from self.bands(node.body, (*around, node.loop))
            else:
                yield self._describe(node, statements, around)

    def _edges(self, ids: set[str], around: Sequence[str]) -> list[Dependence]:
        atomic = {statement.id for statement in self.kernel.assignments if statement.atomic}
        edges = (e for e in self.found if {e.source, e.sink} <= ids and e.carrier not in around)
        return [
            edge for edge in edges if not (edge.reduction and {edge.source, edge.sink} <= atomic)
        ]

    def _is_free(self, loop: str, edges: Sequence[Dependence]) -> bool:
        """Whether no dependence crosses the iterations of `loop`."""
        private = self.found.loops[loop].private
        return loop not in self.kernel.tags and not any(
            edge.distance[edge.loops.index(loop)] != 0
            for edge in edges
            if loop in edge.loops and edge.array not in private
        )

    def _parallel(self, node: Nest, around: Sequence[str], extents: Mapping[str, int]) -> list[str]:
        """The parallel loops among those around all of `node`."""
        statements = assignments(statements_in(node))
        edges = self._edges({s.id for s in statements}, around)
        reduced = {loop for statement in statements for loop in statement.reduction_loops}
        loops: list[str] = []
        while True:
            if node.loop in extents.keys() - reduced and self._is_free(node.loop, edges):
                loops.append(node.loop)
            inner = [n for n in node.body if assignments(statements_in(n))]
            if len(inner) > 1 or not isinstance(inner[0], Nest):
                return loops
            node = inner[0]

    def _rows(
        self, terms: Sequence[Term], outer: Sequence[str], extents: Mapping[str, int]
    ) -> list[str]:
        edges = self._edges({term.statement for term in terms}, ())
        rows: list[str] = []

        def may_share(loop: str) -> bool:
            private = self.found.loops[loop].private if loop in self.found.loops else ()
            return (
                loop in self.kernel.loops
                and loop not in (*outer, *self.kernel.tags)
                and extents.get(loop, 0) > 1
                and not any(e.carrier == loop and e.array not in private for e in edges)
                and not any(self.kernel.arrays[name].shape for name in private)
                and not any(loop in t.loops and set(rows) & set(t.loops) for t in terms)
            )

        def merit(loop: str) -> tuple[float, int]:
            return contiguity(terms, loop) * min(extents[loop], 32) ** 2, extents[loop]

        for term in sorted(terms, key=lambda term: -term.work):
            if loops := list(filter(may_share, term.loops)):
                rows.append(max(reversed(loops), key=merit))
        return rows

    def _alongside(
        self, terms: Sequence[Term], rows: Sequence[str], extents: Mapping[str, int]
    ) -> dict[str, str]:
        ids = [term.statement for term in terms if not term.reduced]
        edges = [e for e in self._edges(set(ids), ()) if e.source != e.sink and not e.carrier]
        passes = [t for t in terms if len(t.reduced) == 1 and t.reduced[0] in rows]
        found: dict[str, str] = {}
        for first, second in combinations(passes, 2):
            (ours,), (theirs,) = first.reduced, second.reduced
            span = ids[ids.index(first.statement) : ids.index(second.statement) + 1]
            arrays = [
                {s.array for s in t.streams if t.reduced[0] in s.strides} for t in (first, second)
            ]
            if (
                arrays[0] & arrays[1]
                and first.loops[:-1] == second.loops[:-1]
                and ours != theirs
                and extents[ours] == extents[theirs]
                and found.keys().isdisjoint([ours, theirs])
                and all(sum(loop in term.loops for term in terms) == 1 for loop in (ours, theirs))
                and not any(edge.source in span and edge.sink in span for edge in edges)
            ):
                found[theirs] = ours
        return found

    def _short(
        self,
        statements: Sequence[Assignment],
        around: Sequence[str],
        loops: Sequence[str],
        extents: Mapping[str, int],
    ) -> dict[str, str]:
        """A parallel one is jammed into the long loops inside, which then serve all of it."""
        found: dict[str, str] = {}
        for statement in statements:
            own = [n for n in statement.nest if n not in (*around, *self.kernel.tags)]
            long = [loop for loop in own if extents.get(loop, _SHORT + 1) > _SHORT]
            is_deep = not set(long) <= set(loops) and any(loop in loops for loop in long)
            for loop in reversed([n for n in own if n not in long and (is_deep or n not in loops)]):
                copies = math.prod(extents[n] for n in {loop, *found}.intersection(own))
                is_inside = all(own.index(n) < own.index(loop) for n in long)
                is_jammed = loop in loops or not is_inside
                is_free = loop not in statement.reduction_loops and self.found.loops[loop].parallel
                if copies > _COPIES or (is_jammed and not (is_free or loop in loops)):
                    break
                if constant_extent(self.kernel, statement, loop) == extents[loop]:
                    found[loop] = "ilp" if is_jammed else "unr"
        return found

    def _describe(
        self, node: Nest, statements: Sequence[Assignment], around: tuple[str, ...]
    ) -> Band:
        ids = tuple(statement.id for statement in statements)
        terms = tuple(term for key in ids for term in self.survey.terms[key])
        extents: dict[str, int] = {}
        for loop, length in (pair for key in ids for pair in self.survey.extents[key].items()):
            extents[loop] = max(length, extents.get(loop, 1))
        loops = self._parallel(node, around, extents)
        short = self._short(
            statements, (*around, node.loop) if not loops else around, loops, extents
        )
        loops = _in_order([loop for loop in loops if loop not in short], terms, extents)
        is_sequence = not loops and node.loop not in statements[-1].reduction_loops
        plain = self._plain_reads(ids, loops[0]) if loops else {}
        second = {s.array for t in terms for s in t.streams if s.is_contiguous((*loops, "", "")[1])}
        rows = self._rows(terms, (*around, *loops, *short), extents)
        return Band(
            ids=ids,
            around=around,
            loops=tuple(loops),
            rows=tuple(rows),
            short=short,
            extents=extents,
            terms=terms,
            crosswise=tuple(name for name in plain if name in second),
            overlapping=tuple(name for name, found in plain.items() if _are_neighbours(found)),
            own=dict(self._own(statements, loops)),
            scratch=self._scratch(statements, loops),
            carriers=frozenset(edge.carrier for edge in self._edges(set(ids), around)),
            alongside=self._alongside(terms, rows, extents) if loops else {},
            parts=tuple(self.bands(node.body, (*around, node.loop))) if is_sequence else (),
        )

    def _plain_reads(self, ids: Sequence[str], loop: str) -> dict[str, list[Access]]:
        """The accesses to each array that is only read, at affine indices that `loop` moves."""
        written = {self.kernel.assignment(key).target.name for key in ids}
        reads = {
            name: list(dict.fromkeys(access for key, access in uses if key in ids))
            for name, uses in self.uses.items()
            if name not in written
        }

        def is_plain(access: Access) -> bool:
            affine = all(is_affine(index, self.kernel.integers) for index in access.indices)
            return affine and loop in free_variables(access)

        return {name: found for name, found in reads.items() if found and all(map(is_plain, found))}

    def _own(
        self, statements: Sequence[Assignment], loops: Sequence[str]
    ) -> Iterator[tuple[str, tuple[tuple[bool, ...], int]]]:
        ids = {statement.id for statement in statements}
        for name in dict.fromkeys(statement.target.name for statement in statements):
            array, uses = self.survey.kernel.arrays[name], self.uses[name]
            if not (loops and array.temporary and array.space == Space.AUTO and len(uses) > 1):
                continue
            edges = (e for e in self.found if e.array == name and e.kind == "flow")
            if any(key not in ids for key, _ in uses) or any(
                edge.carrier and edge.loops.index(edge.carrier) <= edge.loops.index(loops[0])
                for edge in edges
                if edge.carrier not in loops
            ):
                continue
            axes = [set(axis) for axis in zip(*(a.indices for _, a in uses), strict=True)]
            dropped = tuple(any(axis == {Var(loop)} for loop in loops) for axis in axes)
            rest = [n for n, drop in zip(array.shape, dropped, strict=True) if not drop]
            left = {n for a, d in zip(axes, dropped, strict=True) if not d for n in a}
            if not any(free_variables(index).intersection(loops) for index in left):
                yield name, (dropped, math.prod(integer_value(n) or 1 for n in rest))

    def _scratch(
        self, statements: Sequence[Assignment], loops: Sequence[str]
    ) -> dict[str, tuple[str, ...]]:
        found: dict[str, tuple[str, ...]] = {}
        written = {statement.target.name for statement in statements}
        for loop in loops:
            for name in self.found.loops[loop].private:
                if name in written:
                    found[name] = (*found.get(name, ()), loop)
        return found


def _in_order(loops: Sequence[str], terms: Sequence[Term], extents: Mapping[str, int]) -> list[str]:
    """The contiguous loop, the one that is next in memory, and the others from long to short."""
    rest = sorted(loops, key=extents.__getitem__)[::-1]
    if len(rest) < 2:
        return rest
    first = max(rest, key=lambda loop: contiguity(terms, loop) * (extents[loop] > 1))
    rest.remove(first)
    heaviest = max(terms, key=lambda term: term.work).streams
    strides = max(heaviest, key=lambda s: s.elements).strides if heaviest else {}

    def distance(loop: str) -> tuple[bool, float, float]:
        return extents[loop] < 4, -contiguity(terms, loop), abs(strides.get(loop) or math.inf)

    second = min(rest, key=distance)
    return [first, second, *(loop for loop in rest if loop != second)]


def _are_neighbours(accesses: Sequence[Access]) -> bool:
    def pattern(access: Access) -> list[set[str]]:
        return [free_variables(index) for index in access.indices]

    return len(accesses) > 1 and all(pattern(a) == pattern(accesses[0]) for a in accesses)
