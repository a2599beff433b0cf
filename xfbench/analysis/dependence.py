"""Dependences: which accesses must keep their order, and what that means for each loop."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral

from xfbench import limits
from xfbench.analysis import conflicts
from xfbench.analysis.arguments import a_kernel, some_sizes
from xfbench.analysis.conflicts import Original, Piece, Shape
from xfbench.analysis.graph import Dependence, Dependences, Kind, LoopStatus, Pair, Parallelism
from xfbench.analysis.private import Privacy, owning_axes
from xfbench.analysis.sites import Site, by_array, sites
from xfbench.caching import cached
from xfbench.errors import ArgumentError
from xfbench.ir.affine import is_affine
from xfbench.ir.arrays import Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Expr, Var, in_range
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.tags import GROUP_AXES, JAMMED, Mode, is_hardware
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import positions
from xfbench.poly.bounds import with_open_ends_cut
from xfbench.poly.counting import first_points
from xfbench.poly.dependences import Common, common_loops, shared_nest
from xfbench.poly.sets import make_set

#: How many iterations are shown of a loop whose bounds are read from data.
_SHOWN = 17


@limits.timed("Finding the dependences")
def dependences(kernel: Kernel) -> Dependences:
    """The flow, anti and output dependences of `kernel`, and which of its loops are parallel.

    A dependence points the way the original ran, so that one which a step has turned round has
    a negative distance and is marked as violated. Where data decides an index or a condition,
    the accesses are taken to meet.
    """
    return _dependences(a_kernel(kernel, "dependences"))


@cached(16)
def _dependences(kernel: Kernel) -> Dependences:
    finder = _finder(kernel)
    edges = sorted(finder.edges(), key=lambda edge: edge._key)
    carried: dict[str | None, list[Dependence]] = {}
    for edge in edges:
        carried.setdefault(edge.carrier, []).append(edge)
    reduced: dict[str, list[str]] = {}
    plain = without_rules(kernel)
    for statement in plain.assignments:
        for loop in statement.reduction_loops:
            reduced.setdefault(loop, []).append(statement.target.name)
    loops = {n: finder.status(n, carried.get(n, []), reduced.get(n, [])) for n in plain.loops}
    return Dependences(kernel, tuple(dict.fromkeys(edges)), loops)


@cached(4)
def _finder(kernel: Kernel) -> "_Finder":
    return _Finder(kernel)


class _Finder:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.sites = sites(kernel)
        self.index = {site: number for number, site in enumerate(self.sites)}
        self.arrays = {n: s for n, s in by_array(self.sites).items() if any(x.writes for x in s)}
        self.places = positions(kernel.statements)
        # Whether the loops that run each access to the array are the outermost of its nest.
        self.plainly_nested = {
            name: all(s.loops == s.statement.nest[: len(s.loops)] for s in uses)
            for name, uses in self.arrays.items()
        }
        self.shapes: dict[Site, Shape] = {}
        for uses in self.arrays.values():
            self.shapes |= conflicts.shapes(kernel, uses, owning_axes(kernel, uses, self.places))
        self.originals = {s.id: s for s in kernel.basis.statements} if kernel.earlier else {}
        self.original_places = positions(list(self.originals.values()))
        self.privatizable = Privacy(kernel, self.arrays, self.shapes, self.places).privatizable

    def common(self, first: Site, second: Site) -> Common:
        return common_loops(first, second, self.places)

    def edges(self) -> Iterator[Dependence]:
        for uses in self.arrays.values():
            alike: dict[Shape, list[Site]] = {}
            for site in uses:
                alike.setdefault(self.shapes[site], []).append(site)
            written = {shape: g for shape, g in alike.items() if any(s.writes for s in g)}
            for shape, sinks in alike.items():
                for other, sources in (alike if shape in written else written).items():
                    if conflicts.may_meet(*conflicts.relative(other, shape)):
                        yield from self._between(sources, sinks)

    def _between(self, sources: list[Site], sinks: list[Site]) -> Iterator[Dependence]:
        """The dependences from sites of one shape to sites of another, or of the same.

        A write of the source's shape that runs between the two passes the dependence on, and so
        does one of the sink's shape. Such dependences are left out.
        """
        certain = self.shapes[sinks[0]].certain
        writes = [index for index, source in enumerate(sources) if source.writes]
        cover: Site | None = None
        for number, sink in enumerate(sinks):
            if number and certain and sinks[number - 1].writes:
                cover = sinks[number - 1]
            for source, level in self._nearest(sources, writes, sink, cover):
                if source.writes or sink.writes:
                    yield from (
                        self._edge(source, sink, p) for p in self.pieces(source, sink, level)
                    )

    def _is_covered(self, source: Site, sink: Site, level: int, cover: Site | None) -> bool:
        """Whether `cover`, a write of the sink's shape, runs between the two at this level."""
        if cover is None or cover.number == source.number:
            return False
        if level < len(self.common(source, sink)):
            return level < len(self.common(cover, sink))
        return source.place < cover.place and len(self.common(source, cover)) == level

    def _nearest(
        self, sources: list[Site], writes: list[int], sink: Site, cover: Site | None
    ) -> Iterator[tuple[Site, int]]:
        """Each source with each level at which no write, `cover` or one like it, hides it."""
        hides = self.shapes[sources[0]].certain
        carried: dict[int, int] = {}
        within: dict[int, int] = {}
        index = len(sources)
        while index:
            index -= 1
            source = sources[index]
            number, earlier = source.number, source.place < sink.place
            depth = len(self.common(source, sink))
            levels = [(carried, level) for level in range(depth)] + [(within, depth)] * earlier
            levels = [pair for pair in levels if pair[0].get(pair[1], number) == number]
            shown = [n for _, n in levels if not self._is_covered(source, sink, n, cover)]
            yield from ((source, level) for level in shown)
            for hidden, level in (
                levels if hides and source.writes and number != sink.number else ()
            ):
                hidden[level] = number
            if not shown:
                # Those like it are not shown either, but a write among them may yet hide others.
                count = bisect_left(writes, index) if levels and hides else 0
                index = max(
                    self._first_alike(sources, index, sink), writes[count - 1] + 1 if count else 0
                )

    def _first_alike(self, sources: list[Site], index: int, sink: Site) -> int:
        """Where the sources start that lie on the same side of `sink`, in as many of its loops."""
        ours, theirs = self.places[sink.statement.id], self.places[sources[index].statement.id]
        depth = next(
            (d for d, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), None
        )
        if depth is None or (depth and not self.plainly_nested[sink.array]):
            return index
        start = ours[:depth] if theirs < ours else (*ours[:depth], ours[depth] + 1)
        return bisect_left(sources, start, key=lambda site: self.places[site.statement.id])

    def pieces(self, first: Site, second: Site, level: int) -> tuple[Piece, ...]:
        shapes = conflicts.relative(self.shapes[first], self.shapes[second])
        common = self.common(first, second)
        if not conflicts.pieces(*shapes, common, level, None):
            return ()
        found = conflicts.pieces(*shapes, common, level, self._original(first, second))
        carried = found[-1].turned and level < len(common)
        # The order of iterations that hand no value to each other does not matter.
        if carried and self.privatizable(first, first.loops[common[level][0]]):
            return conflicts.pieces(*shapes, common, level, None)
        return found

    def _original(self, first: Site, second: Site) -> Original | None:
        """How the original ordered the two accesses, if it had both and their order matters."""
        ours, theirs = first.statement.origin, second.statement.origin
        if not (ours and theirs and {ours.statement, theirs.statement} <= self.originals.keys()):
            return None
        now, before = self.kernel.arrays[first.array], self.kernel.basis.arrays.get(first.array)
        # In a temporary that was shrunk, accesses meet that did not in the original.
        if before is None or (now.shape != before.shape and len(now.shape) <= len(before.shape)):
            return None
        if first.update and first.update == second.update:
            return None
        here, there = self.original_places[ours.statement], self.original_places[theirs.statement]
        shared = []
        for loop, a, b in zip(self.originals[ours.statement].nest, here, there, strict=False):
            if a != b or loop not in dict(ours.loops) or loop not in dict(theirs.loops):
                break
            shared.append(loop)
        values = []
        for site, origin in ((first, ours), (second, theirs)):
            exprs = [dict(origin.loops)[loop] for loop in shared]
            if not all(is_affine(e, {*site.loops, *self.kernel.sizes}) for e in exprs):
                return None
            values.append(conflicts.by_position(site, exprs))
        return Original(values[0], values[1], (here, first.writes) <= (there, second.writes))

    def _edge(self, first: Site, second: Site, piece: Piece) -> Dependence:
        loops = shared_nest(first, second, self.places)
        carrier = loops[piece.level] if piece.level < len(loops) else None
        source, sink, extents = first, second, piece.extents
        if piece.turned:
            source, sink = second, first
            extents = tuple((high and -high, low and -low) for low, high in extents)
            violation = "the sink now runs before the source."
        else:
            violation = self._race(first, second, piece, loops) if carrier else ""
        kind: Kind = "anti" if not source.writes else "output" if sink.writes else "flow"
        return Dependence(
            kind=kind,
            array=source.array,
            source=source.statement.id,
            sink=sink.statement.id,
            source_access=source.text,
            sink_access=sink.text,
            loops=loops,
            distance=tuple(low if low == high else None for low, high in extents),
            direction=tuple(_direction(*ends) for ends in extents),
            carrier=carrier,
            certain=self.shapes[first].certain and self.shapes[second].certain,
            reduction=bool(carrier and first.update and first.update == second.update),
            violation=violation,
            extents=tuple(extents),
            _key=(self.index[first], self.index[second], piece.level, piece.turned),
        )

    def _race(self, first: Site, second: Site, piece: Piece, loops: Sequence[str]) -> str:
        """Why the tag of the carrying loop breaks the dependence, or ""."""
        tags = [
            t if is_hardware(t) or t in JAMMED else None for t in map(self.kernel.tags.get, loops)
        ]
        loop, tag = loops[piece.level], tags[piece.level]
        if tag is None or all(s.statement.atomic and s.update for s in (first, second)):
            return ""
        array = self.kernel.arrays[first.array]
        own_copy = array.space in (Space.AUTO, Space.PRIVATE) or (
            array.space == Space.LOCAL and tag in GROUP_AXES
        )
        if own_copy and self.privatizable(first, loop):
            return ""
        in_order = all(t in (None, Mode.ILP, Mode.ILP_SEQ) for t in tags[piece.level :])
        in_one_item = not any(map(is_hardware, tags[piece.level :]))
        if in_one_item and first.update and first.update == second.update:
            return ""
        tie_is_safe = first.place < second.place or (in_order and first.number == second.number)
        if conflicts.may_run_backwards(piece.distances, tags, tie_is_safe):
            return f"{loop} is tagged {tag}, so its iterations do not run in order."
        return ""

    def status(self, loop: str, carried: list[Dependence], reduced: list[str]) -> LoopStatus:
        blocking: dict[Parallelism, dict[str, None]] = {key: {} for key in _REASONS}
        blocking["reduction"] = dict.fromkeys(reduced)
        for edge in carried:
            if self.privatizable(self.sites[edge._key[0]], loop):
                blocking["privatizable"][edge.array] = None
            elif edge.reduction:
                blocking["reduction"][edge.array] = None
            else:
                blocking["sequential" if edge.certain else "unknown"][edge.array] = None
        for status, arrays in blocking.items():
            if arrays:
                reason = _REASONS[status].format(", ".join(arrays))
                if status == "reduction" and (private := blocking["privatizable"]):
                    reason += f" and a private copy of {', '.join(private)}"
                return LoopStatus(loop, status, tuple(arrays), reason, (*blocking["privatizable"],))
        return LoopStatus(loop, "parallel", (), "parallel")


#: What may stand in a loop's way, the gravest first.
_REASONS: dict[Parallelism, str] = {
    "sequential": "sequential: it carries a dependence on {}",
    "unknown": "not known to be parallel: data, or an index that is not affine, decides on {}",
    "reduction": "parallel but for the reduction into {}",
    "privatizable": "parallel once each iteration has its own {}",
}


def _direction(low: int | None, high: int | None) -> str:
    if low is not None and low >= 0:
        return "=" if high == 0 else "<" if low else "<="
    if high is not None and high <= 0:
        return ">" if high else ">="
    return "*"


def concrete_pairs(
    kernel: Kernel,
    dependence: Dependence,
    sizes: Mapping[str, int] | None,
    limit: int,
    window: Mapping[str, tuple[int, int]],
) -> list[Pair]:
    """See `Dependences.pairs`."""
    values = some_sizes(kernel, sizes, 8)
    for name, ends in window.items():
        if not (
            isinstance(ends, Sequence) and [isinstance(e, Integral) for e in ends] == [True] * 2
        ):
            raise ArgumentError(
                f"The window of {name!r} is a first and a last value, not {ends!r}."
            )
    finder = _finder(kernel)
    first, second, level, turned = dependence._key
    source, sink = finder.sites[first], finder.sites[second]
    relation = next(p for p in finder.pieces(source, sink, level) if p.turned == turned).relation
    if turned:
        source, sink, relation = sink, source, relation.reverse
    names = {**_labels(source, kernel), **{loop: Var(loop) for loop in source.loops}}
    shown = [
        c
        for n, (a, b) in window.items()
        if n in names
        for c in in_range(names[n], int(a), int(b) + 1)
    ]
    points = relation.on(make_set(source.loops, shown, kernel.sizes)).flat.at(values)
    relation = with_open_ends_cut(points, _SHOWN)[0].as_pairs(relation.inputs)
    nearest = relation.last if turned else relation.first
    pairs = []
    for point in first_points(nearest.flat, limit):
        ours = dict(zip(source.loops, point, strict=False))
        theirs = dict(zip(sink.loops, point[len(ours) :], strict=True))
        originals = (
            {name: evaluate(e, values | at) for name, e in _labels(site, kernel).items()}
            for site, at in ((source, ours), (sink, theirs))
        )
        pairs.append(Pair(ours, theirs, *originals))
    return pairs


def _labels(site: Site, kernel: Kernel) -> dict[str, Expr]:
    known = {*site.loops, *kernel.sizes}
    return {name: expr for name, expr in site.iterations.labels if free_variables(expr) <= known}
