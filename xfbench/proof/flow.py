"""Exact dataflow: which write each read sees. A conditional write counts as a write."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xfbench.ir.expr import Access
from xfbench.proof.lattices import surely_apart
from xfbench.proof.model import Scope
from xfbench.proof.relations import Points, Relation, union
from xfbench.proof.timing import Level, earlier_at, levels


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

    @property
    def is_uniform(self) -> bool:
        """Whether all instances of the read are alike in where they get their value."""
        return len(self.sources) + (not self.unwritten.empty) <= 1


def _levels(writer: Scope, reader: Scope) -> Iterator[Level]:
    """Atomic updates of one cell may run at once. Any order will do for them, so choose one."""
    if writer is reader and writer.statement.atomic and writer.place.ids:
        yield Level(len(writer.time.loops), True)
    yield from levels(writer.time, reader.time)


def _same_cell(reader: Scope, access: Access, writer: Scope, level: Level) -> Relation:
    written = writer.cells(writer.target).on(writer.points)
    pairs = reader.cells(access).on(reader.points).then(written.reverse)
    return pairs & earlier_at(reader, writer, level)


def last_writes(reader: Scope, access: Access, writers: Sequence[Scope]) -> Flow:
    """For each instance of a read with affine indices, the last write among `writers`."""
    if flow := _just_before(reader, access, writers):
        return flow
    candidates = [
        (level, writer)
        for writer in reversed(writers)
        if not surely_apart(access, writer.target)
        for level in _levels(writer, reader)
    ]
    candidates.sort(key=lambda candidate: candidate[0], reverse=True)
    sources: list[Source] = []
    left = reader.points
    for level, group in groupby(candidates, key=lambda candidate: candidate[0]):
        if left.empty:
            break
        best: list[Source] = []
        for _, writer in group:
            pairs = _same_cell(reader, access, writer, level)
            pairs = pairs.on(left) if sources and not pairs.empty else pairs
            if not pairs.empty:
                best = _latest(best, Source(writer, pairs.last, level))
        for source in best:
            left -= source.pairs.domain
        sources += best
    return Flow(tuple(sources), left)


def _just_before(reader: Scope, access: Access, writers: Sequence[Scope]) -> Flow | None:
    """The flow, if it all comes from the nearest writer in the reader's own loop body."""
    here = reader.time.positions
    count = bisect_left(writers, here, key=lambda writer: writer.time.positions)
    nearest = writers[count - 1].time.positions if count else ()
    if not count or nearest[:-1] != here[:-1] or reader.statement.atomic:
        return None
    writer, level = writers[count - 1], Level(len(here) - 1, False, nearest[-1])
    pairs = _same_cell(reader, access, writer, level)
    left = reader.points - pairs.domain
    return Flow((Source(writer, pairs.last, level),), left) if left.empty else None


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

    def __init__(self) -> None:
        self._flows: dict[tuple[Scope, Access, tuple[Scope, ...]], Flow] = {}

    def of(self, reader: Scope, access: Access, skipping: tuple[Scope, ...] = ()) -> Flow:
        """The flow to a read with affine indices, as if the writers `skipping` were not there."""
        key = reader, access, skipping
        if key not in self._flows:
            writers = reader.side.writers_for(reader, access.name)
            if skipped := set(skipping):
                writers = [writer for writer in writers if writer not in skipped]
            self._flows[key] = last_writes(reader, access, writers)
        return self._flows[key]
