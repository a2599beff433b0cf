"""Finding the nests of a kernel that can run in parallel, and how they walk through memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from xfbench.analysis import dependences
from xfbench.analysis.sites import Site, by_array, sites
from xfbench.analysis.strides import site_stride
from xfbench.ir.affine import integer_value, is_affine
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment, Statement, assignments
from xfbench.ir.tags import is_hardware
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import Nest, loop_tree, statements_in
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.sets import make_set


@dataclass(frozen=True)
class Band:
    """Statements with the loops that all of them share and that may run in parallel.

    Attributes:
        loops: Those loops; first the one along which the statements write contiguously.
        extents: The length of these loops, and of `reduction`, at the sizes asked for.
        crosswise: The arrays that are read contiguously along the second loop, not the first.
        overlapping: The arrays of which neighbouring iterations read the same elements.
        scratch: The temporaries that need an element for each iteration of these loops, and do
            not get it by being private to a work item.
        reduction: The loop of a reduction that can be shared out, if the band has one.
        along_reduction: Whether that loop is the one along which arrays are read contiguously.
    """

    ids: tuple[str, ...]
    loops: tuple[str, ...]
    extents: Mapping[str, int]
    crosswise: tuple[str, ...]
    overlapping: tuple[str, ...]
    scratch: Mapping[str, tuple[str, ...]]
    reduction: str | None
    along_reduction: bool

    @property
    def kind(self) -> str:
        """What one would call such a nest."""
        if self.reduction:
            return "reduction"
        return "transpose" if self.crosswise else "stencil" if self.overlapping else "elementwise"

    def within(self, kernel: Kernel, loop: str) -> str | None:
        """The query for the band's statements, if others have `loop` too."""
        ours = set(self.ids)
        if all(s.id in ours for s in kernel.statements if loop in s.nest):
            return None
        return " or ".join(f"id:{key}" for key in self.ids)


def find_bands(kernel: Kernel, sizes: Mapping[str, int]) -> list[Band]:
    """The outermost bands, among the nests that have no loop on a hardware axis yet."""
    return list(_Finder(kernel, sizes).bands(loop_tree(kernel.statements), ()))


class _Finder:
    def __init__(self, kernel: Kernel, sizes: Mapping[str, int]) -> None:
        self.kernel = kernel
        self.found = dependences(kernel)
        self.sites = [s for s in sites(kernel) if kernel.arrays[s.array].shape]
        self.fixed = sites(kernel.with_fixed({name: sizes[name] for name in kernel.sizes}))

    def bands(self, body: Sequence[Nest | Statement], outer: tuple[str, ...]) -> Iterator[Band]:
        for node in body:
            statements = assignments(statements_in(node))
            if not isinstance(node, Nest) or not statements:
                continue
            if is_hardware(self.kernel.tags.get(node.loop)):
                continue
            tagged = any(is_hardware(self.kernel.tags.get(n)) for s in statements for n in s.nest)
            loops = [] if tagged else self._parallel(node, statements, outer)
            if loops or (not tagged and node.loop in statements[-1].reduction_loops):
                yield self._describe(statements, loops)
            else:
                yield from self.bands(node.body, (*outer, node.loop))

    def _parallel(
        self, node: Nest, statements: Sequence[Assignment], outer: tuple[str, ...]
    ) -> list[str]:
        """The loops around all of `node`, if that is one of them, that no dependence crosses."""
        ids = {statement.id for statement in statements}
        edges = [e for e in self.found if {e.source, e.sink} <= ids and e.carrier not in outer]
        loops: list[str] = []
        while True:
            status = self.found.loops[node.loop]
            private = status.arrays if status.status == "privatizable" else ()
            crossed = any(
                edge.distance[edge.loops.index(node.loop)] != 0
                for edge in edges
                if node.loop in edge.loops
                and edge.array not in private
                and edge.carrier not in loops
            )
            free = (
                status.status in ("parallel", "privatizable") and node.loop not in self.kernel.tags
            )
            if free and not crossed and self._extent(node.loop, ids) is not None:
                loops.append(node.loop)
            elif not loops:
                return []
            inner = [n for n in node.body if assignments(statements_in(n))]
            if len(inner) > 1 or not isinstance(inner[0], Nest):
                return loops
            node = inner[0]

    def _extent(self, loop: str, ids: set[str]) -> int | None:
        """The length of the loop, or None if data bounds it."""
        lengths = [1]
        users = (s for s in self.fixed if s.statement.id in ids and loop in s.loops)
        for loops, conditions in dict.fromkeys((site.loops, site.conditions) for site in users):
            points = make_set(loops, conditions, ())
            if not points.empty:
                if (ends := constant_bounds(points, loops.index(loop))) is None:
                    return None
                lengths.append(ends[1] - ends[0] + 1)
        return max(lengths)

    def _is_contiguous(self, site: Site, loop: str) -> bool:
        return loop in free_variables(site.access) and site_stride(self.kernel, site, loop) in (
            1,
            -1,
        )

    def _describe(self, statements: Sequence[Assignment], loops: list[str]) -> Band:
        ids = {statement.id for statement in statements}
        uses = list({(s.access, s.writes): s for s in self.sites if s.statement.id in ids}.values())
        reduced = [n for s in statements for n in s.reduction_loops if n not in self.kernel.tags]
        extents = {n: length for n in (*loops, *reduced) if (length := self._extent(n, ids))}
        reads = {
            n: [s for s in uses if not s.writes and self._is_contiguous(s, n)] for n in extents
        }
        writes = {n: sum(s.writes and self._is_contiguous(s, n) for s in uses) for n in loops}
        order = sorted(loops, key=lambda n: (writes[n], len(reads[n]), extents[n]))[::-1]
        order[1:] = sorted(order[1:], key=lambda n: (-len(reads[n]), -extents[n]))
        plain = {
            name: [site.access for site in group]
            for name, group in by_array(uses).items()
            if order and all(self._is_plain_read(site, order[0]) for site in group)
        }
        second = [site.array for site in reads[order[1]]] if len(order) > 1 else []
        shareable = [loop for loop in dict.fromkeys(reduced) if loop in extents]
        reduction = max(shareable, key=lambda n: (len(reads[n]), extents[n]), default=None)
        # What is read along the reduction is in a cache already, unless it changes with the band.
        along = [
            s for s in reads.get(reduction or "", []) if set(order[:1]) <= free_variables(s.access)
        ]
        return Band(
            ids=tuple(statement.id for statement in statements),
            loops=tuple(order),
            extents=extents,
            crosswise=tuple(name for name in plain if name in second),
            overlapping=tuple(name for name, found in plain.items() if _are_neighbours(found)),
            scratch=self._scratch(loops, {site.array for site in uses}),
            reduction=reduction,
            along_reduction=bool(along),
        )

    def _scratch(self, loops: list[str], used: set[str]) -> dict[str, tuple[str, ...]]:
        found: dict[str, tuple[str, ...]] = {}
        for loop in loops:
            for array in (self.kernel.arrays[name] for name in self.found.loops[loop].arrays):
                is_fixed = None not in map(integer_value, array.shape)
                if array.name in used and not (
                    is_fixed and array.space in (Space.AUTO, Space.PRIVATE)
                ):
                    found[array.name] = (*found.get(array.name, ()), loop)
        return found

    def _is_plain_read(self, site: Site, loop: str) -> bool:
        affine = all(is_affine(index, self.kernel.integers) for index in site.access.indices)
        return affine and not site.writes and loop in free_variables(site.access)


def _are_neighbours(accesses: Sequence[Access]) -> bool:
    def pattern(access: Access) -> list[set[str]]:
        return [free_variables(index) for index in access.indices]

    return len(accesses) > 1 and all(pattern(a) == pattern(accesses[0]) for a in accesses)
