"""Exact dataflow: which write each read sees. A conditional write counts as a write."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain
from operator import sub

from xfbench.ir.expr import Access
from xfbench.ir.traverse import contains
from xfbench.poly.relations import Points, Relation, union, variables
from xfbench.verify.core.lattices import surely_apart
from xfbench.verify.core.model import Scope, Side
from xfbench.verify.core.reordered import Reordered
from xfbench.verify.core.timestamps import Level, earlier_at, levels
from xfbench.verify.core.writers import FEW, Writers

#: The most buffers that `_last` looks back through.
_TURNS = 4


@dataclass(frozen=True)
class Source:
    """From instances of a read to those of `writer` that they see, at one level."""

    writer: Scope
    pairs: Relation
    level: Level


@dataclass(frozen=True)
class Flow:
    """The last writes before a read, and the instances before which there is none."""

    sources: tuple[Source, ...]
    unwritten: Points

    @cached_property
    def claiming(self) -> dict[str, list[Source]]:
        """The sources, by the statement of the original that they claim."""
        found: dict[str, list[Source]] = {}
        for source in self.sources:
            if origin := source.writer.statement.origin:
                found.setdefault(origin.statement, []).append(source)
        return found


def _is_simultaneous(writer: Scope, reader: Scope) -> bool:
    """Atomic updates may run at once, as may scatters that do not race. Any order will do."""
    meets = writer.statement.atomic or writer.scatters
    return writer is reader and meets and bool(writer.place.ids)


def _levels(writer: Scope, reader: Scope) -> Iterator[Level]:
    if _is_simultaneous(writer, reader):
        yield Level(len(writer.time.loops), True)
    yield from levels(writer.time, reader.time)


def _same_cell(reader: Scope, access: Access, writer: Scope, level: Level) -> Relation:
    return reader.meeting(access, writer) & earlier_at(reader, writer, level)


def _only_write(reader: Scope, access: Access, writer: Scope) -> Flow | None:
    """Where each cell is written once, and before it is read, one test serves for many levels."""
    if len(writer.dims) <= FEW or not writer.uses[-1].cells.reverse.single_valued:
        return None
    pairs, ways = reader.meeting(access, writer), list(levels(writer.time, reader.time))
    loops = variables(filter(None, reader.time.loops[: reader.time.shared(writer.time)]))
    ours, theirs = reader.function(loops), writer.function(loops)
    if not ways or (ways[0].carried and not (pairs & ours.then(theirs.reverse)).empty):
        return None
    if loops and not ours.reverse.then(pairs).then(theirs).rising.empty:
        return None
    sources = () if pairs.empty else (Source(writer, pairs, ways[-1]),)
    return Flow(sources, reader.points - pairs.domain)


def last_writes(reader: Scope, access: Access, writers: Writers) -> Flow:
    """For each instance of a read with affine indices, the last write among `writers`."""
    sources: list[Source] = []
    left = reader.points
    at_once = _is_simultaneous(reader, reader) and reader in writers.scopes
    own = [(Level(len(reader.time.loops), True), [(reader, left)], None)] if at_once else []
    for level, group, served in chain(own, writers.before(reader, access, lambda: left)):  # noqa: B023
        best: list[Source] = []
        rest = left
        for writer, where in group:
            if where.empty or (pairs := _same_cell(reader, access, writer, level)).empty:
                continue
            if not (pairs := pairs if where is reader.points else pairs.on(where)).empty:
                source = Source(writer, _last(pairs, reader, writer, level), level)
                is_rival = best and not served and not (pairs.domain - rest).empty
                best = _latest(best, source) if is_rival else [*best, source]
                rest = rest if served else rest - pairs.domain
        left = left - served if served else rest
        sources += best
        if left.empty:
            break
    return Flow(tuple(sources), left)


def _last(pairs: Relation, reader: Scope, writer: Scope, level: Level) -> Relation:
    """`pairs.last`. Where buffers take turns, isl may need many seconds to find what is plain:
    that every read sees the write of a few iterations before."""
    loops = reader.time.loops[level.depth :][:1] + writer.time.loops[level.depth :][:1]
    if level.carried and loops and contains(writer.target, "%") and not pairs.single_valued:
        ours, theirs = variables(filter(None, loops))
        back = writer.function([theirs]).reverse
        nearer = (pairs & reader.function([ours - n]).then(back) for n in range(1, _TURNS + 1))
        nearest = next((found for found in nearer if not found.empty), pairs)
        if nearest.single_valued and pairs.domain <= nearest.domain:
            return nearest
    return pairs.last


def _latest(best: Iterable[Source], new: Source) -> list[Source]:
    """Where two writers compete for a read, the one that runs later wins."""
    kept = []
    pairs = new.pairs
    for old in best:
        if surely_apart(old.writer.target, new.writer.target):
            kept.append(old)
            continue
        wins = _reads_between(new, old)
        if loses := _reads_between(old, new):
            pairs = pairs.outside(loses)
        kept.append(replace(old, pairs=old.pairs.outside(wins)) if wins else old)
    return [source for source in (*kept, replace(new, pairs=pairs)) if not source.pairs.empty]


def _after(source: Source, other: Scope, pairs: Relation, later: bool) -> Relation | None:
    """Those `pairs`, from reads to `other`, that end `later` (or earlier) than the source."""
    first, second = (source.writer, other) if later else (other, source.writer)
    ways = (earlier_at(second, first, level) for level in levels(first.time, second.time))
    return union(pairs & source.pairs.then(way.reverse if later else way) for way in ways)


def _reads_between(later: Source, earlier: Source) -> Points | None:
    found = _after(later, earlier.writer, earlier.pairs, later=False)
    return found.domain if found else None


def updates_since(
    reader: Scope, access: Access, flow: Flow, updates: Iterable[Scope]
) -> list[tuple[Scope, Relation]]:
    """For each instance of a read, the `updates` of its cell since the write that `flow` gives."""
    found = []
    for update in updates:
        if surely_apart(access, update.target):
            continue
        parts: list[Relation | None] = []
        for level in _levels(update, reader):
            if flow.unwritten.empty and all(level < source.level for source in flow.sources):
                break
            pairs = _same_cell(reader, access, update, level)
            if pairs.empty:
                continue
            if all(level > source.level for source in flow.sources):
                parts.append(pairs)
                continue
            parts.append(pairs.on(flow.unwritten))
            for source in flow.sources:
                if level > source.level:
                    parts.append(pairs.on(source.pairs.domain))
                elif level == source.level:
                    parts.append(_after(source, update, pairs, later=True))
        if whole := union(part for part in parts if part):
            found.append((update, whole))
    return found


class Flows:
    """The flows of both sides, each computed once."""

    def __init__(self, original: Side | None = None) -> None:
        self._originals = {s.statement.id: s for s in original.scopes} if original else {}
        self._reordered: dict[Writers, Reordered] = {}
        self._flows: dict[tuple[Scope, Access, Writers], Flow] = {}
        self._writers: dict[tuple[object, ...], Writers] = {}

    def of(self, reader: Scope, access: Access, skipping: tuple[Scope, ...] = ()) -> Flow:
        """The flow to a read with affine indices, as if the writers `skipping` were not there."""
        scopes = reader.side.writers_for(reader, access.name)
        # A writer belongs to one such list, so the first stands for it.
        which = (*scopes[:1], skipping)
        if which not in self._writers:
            skipped = set(skipping)
            self._writers[which] = Writers([w for w in scopes if w not in skipped])
        key = reader, access, self._writers[which]
        if key not in self._flows:
            # The updates that are skipped have to be placed level by level.
            only = len(scopes) == 1 and not skipping and _only_write(reader, access, scopes[0])
            quick = only or (None if skipping else self._as_original(*key))
            self._flows[key] = quick or last_writes(*key)
        return self._flows[key]

    def _as_original(self, reader: Scope, access: Access, writers: Writers) -> Flow | None:
        if len(writers.scopes) > FEW:
            return None
        own = self._reordered.setdefault(writers, Reordered(writers.scopes, self._originals))
        if (found := own.last_writes(reader, access)) is None:
            return None
        sources = tuple(Source(w, pairs, Level(0, False)) for w, pairs in found if not pairs.empty)
        return Flow(sources, reduce(sub, (s.pairs.domain for s in sources), reader.points))
