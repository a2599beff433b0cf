"""Generating the loops and guards of one launch, along its loop tree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xfbench import limits
from xfbench.caching import cached
from xfbench.errors import CodegenError
from xfbench.ir.affine import integer_value, is_affine_condition, simplify, tidy
from xfbench.ir.arrays import Space
from xfbench.ir.expr import (
    Access,
    Call,
    Const,
    Expr,
    Select,
    Unary,
    Var,
    all_of,
    compare,
    extremum,
    in_range,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import LOCAL_AXES, UNROLLED, Mark, Mode
from xfbench.ir.traverse import accesses, contains, free_variables, substitute
from xfbench.ir.types import BOOL
from xfbench.lowering.bounds import (
    LoopContext,
    Range,
    at_least,
    at_most,
    common_stride,
    loop_range,
    shifted,
)
from xfbench.lowering.dynamic import Ends, varying_in
from xfbench.lowering.emitted import Assign, For, If, Node
from xfbench.lowering.guards import Guarded, assemble, shared_conditions, without
from xfbench.lowering.instances import Instances, moving_origins
from xfbench.lowering.program import Barrier, Launch, Loop, statements_of
from xfbench.lowering.tiles import fullness
from xfbench.poly.relations import Points
from xfbench.poly.sets import freed, from_set, make_set, relaxed, united

Item = Loop | Assignment | Barrier
_MOST_LANES = 16


def has_barrier(item: Item) -> bool:
    """Whether `item` is or holds a barrier."""
    return any(map(has_barrier, item.body)) if isinstance(item, Loop) else isinstance(item, Barrier)


@dataclass(frozen=True)
class _Place:
    """A scope, whether it is the code for partial tiles, and how often it is unrolled."""

    scope: LoopContext
    partial: bool = False
    copies: int = 1

    def given(self, conditions: Iterable[Expr]) -> _Place:
        return replace(self, scope=self.scope.given(conditions))


class LoopGenerator:
    """Emits the body of `launch`."""

    def __init__(self, kernel: Kernel, launch: Launch, vector_widths: Sequence[int]) -> None:
        self.kernel, self.launch = kernel, launch
        self.vector_widths = vector_widths
        self.origins = moving_origins(kernel, launch)
        self.instances = {own.statement.id: own for own in self._collect(launch.body, ())}
        self.local_ids = [axis for axis in launch.grid if axis in LOCAL_AXES]

    def _collect(self, body: Iterable[Item], loops: tuple[str, ...]) -> Iterator[Instances]:
        for item in body:
            if isinstance(item, Loop):
                yield from self._collect(item.body, (*loops, item.name))
            elif isinstance(item, Assignment):
                yield Instances.of(self.kernel, self.launch, item, loops, self.origins)

    def emit(self, outside: LoopContext) -> tuple[Node, ...]:
        """The body, for a launch from a place on the host of which `outside` is known."""
        scope = outside.inside(*self.launch.grid)
        for axis, count in self.launch.grid.items():
            first = self.origins.get(axis, Const(0))
            ends = *at_least(Var(axis), first), *at_most(Var(axis), first + count - 1)
            scope = scope.given(
                c for c in ends if is_affine_condition(c, {*scope.sizes, *scope.dims})
            )
        return assemble(self._body(self.launch.body, _Place(scope)))

    def _under(self, items: Iterable[Item]) -> list[Instances]:
        return [self.instances[statement.id] for statement in statements_of(tuple(items))]

    def _body(self, body: Sequence[Item], place: _Place) -> list[Guarded]:
        pieces: list[Guarded] = []
        # A nest for an instruction stays whole wherever its own tile is, whatever its neighbours'.
        for (synchronizing, _), group in groupby(body, lambda x: (has_barrier(x), self._marks(x))):
            run = list(group)
            pieces += self._items(run, place) if synchronizing else self._versions(run, place)
        return pieces

    def _marks(self, item: Item) -> list[str]:
        """The loops in `item` that are tagged with an instruction."""
        if not isinstance(item, Loop):
            return []
        own = [item.name] * isinstance(self.kernel.tags.get(item.name), Mark)
        return own or [loop for inner in item.body for loop in self._marks(inner)]

    def _items(self, items: Iterable[Item], place: _Place) -> list[Guarded]:
        pieces: list[Guarded] = []
        for item in items:
            if isinstance(item, Barrier):
                reached = self._reached(item, place.scope.dims)
                guards = _guards(place.scope, reached) if reached else ()
                pieces += [] if guards is None else [Guarded((item,), guards)]
            elif isinstance(item, Loop):
                pieces += self._loop(item, place)
            else:
                pieces += self._statement(self.instances[item.id], place.scope)
        return pieces

    def _reached(self, barrier: Barrier, dims: Sequence[str]) -> tuple[Expr, ...]:
        """Where a hand-written barrier is passed, in the variables that its whole group shares."""
        if not barrier.reached:
            return ()
        ids = {loop: id for own in self.instances.values() for loop, id in own.hardware.items()}
        shared = {*dims, *self.kernel.sizes}.difference(LOCAL_AXES)
        conditions = (substitute(condition, ids) for condition in barrier.reached)
        return tuple(condition for condition in conditions if free_variables(condition) <= shared)

    def _waits(self, loop: Loop, dims: tuple[str, ...]) -> Iterator[Points]:
        """The iterations with a hand-written barrier. They count, even if they do nothing else."""
        for item in loop.body:
            if isinstance(item, Loop):
                yield from self._waits(item, (*dims, item.name))
            elif isinstance(item, Barrier) and (reached := self._reached(item, dims)):
                yield make_set(dims, reached, self.kernel.sizes)

    def _versions(self, run: list[Item], place: _Place) -> list[Guarded]:
        """Code without barriers; if it is unrolled and guarded, once more for full tiles.

        Keeping barriers out of these branches spares drivers their weakest case.
        """
        scope, tags = place.scope, self.kernel.tags
        wanted: list[Expr] = []
        for own in () if place.partial else self._under(run):
            inner = own.dims[len(scope.dims) :]
            across = [loop for loop in inner if tags.get(loop) in (*UNROLLED, Mode.VECTOR)]
            if any(loop in self.kernel.slabs for loop in own.hardware):
                across = [*inner, *self.local_ids]
            wanted += fullness(own, across, self.local_ids)
        visible = {*scope.sizes, *scope.dims}
        full: list[Expr] = []
        for condition in dict.fromkeys(wanted):
            if free_variables(condition) <= visible and not scope.given(full).implies(condition):
                full.append(condition)
        if not full or scope.given(full).points.empty:
            return self._items(run, place)
        full = [c for n, c in enumerate(full) if not scope.given(full[n + 1 :]).implies(c)]
        fast = assemble(self._items(run, place.given(full)))
        partial = replace(place, partial=True).given([Unary("not", full[0])] * (len(full) == 1))
        slow = assemble(self._items(run, partial))
        return [Guarded((If(all_of(full), fast, slow, "full tiles"),))] if fast or slow else []

    def _statement(self, own: Instances, scope: LoopContext) -> list[Guarded]:
        guards = _guards(scope, own.conditions)
        if guards is None:
            return []
        statement = own.statement
        target, value = statement.target, statement.value
        if any(contains(side, Call, "//", "%") for side in (target, value)):
            ranges = {loop: span for loop in statement.nest if (span := self._span(own, loop))}
            simpler = tidy(target, self.kernel.integers, ranges)
            assert isinstance(simpler, Access)
            target, value = simpler, tidy(value, self.kernel.integers, ranges)
        bindings = {loop: Var(loop) for loop in statement.nest}
        assign = Assign(
            statement.id, bindings, target, value, statement.atomic, statement.asynchronous
        )
        return [Guarded((assign,), guards, own.dynamic)]

    def _span(self, own: Instances, loop: str) -> tuple[float, float] | None:
        if loop not in own.hardware:
            return own.fixed_range(loop)
        axis = self.kernel.tags[loop]
        return own.fixed_range(axis) if own.hardware[loop] == Var(axis) else None

    def _loop(self, loop: Loop, place: _Place) -> list[Guarded]:
        under = self._under([loop])
        scope = place.scope.inside(loop.name)
        hidden = range(0)
        if (has_barrier(loop) or self._marks(loop)) and self.local_ids:
            # All work items must come to a barrier, or to an instruction, equally often. So the
            # bounds forget their ids.
            first = scope.dims.index(self.local_ids[0])
            hidden = range(first, first + len(self.local_ids))
        sets = list({(own.dims, own.conditions): own.points for own in under}.values())
        sets += (waits := list(self._waits(loop, scope.dims)))
        found = loop_range(tuple(sets), scope, hidden)
        if found is None:
            return []
        place, tag = replace(place, scope=scope), self.kernel.tags.get(loop.name)
        if tag == Mode.VECTOR and isinstance(loop.body[0], Assignment):
            return self._vector(loop, under[0], found, place)
        if tag in (*UNROLLED, Mode.VECTOR):
            return self._unrolled(loop, under, found, place)
        may_stride = all(contains(all_of(own.conditions), "%", "//", "==") for own in under)
        if may_stride and (waits or not hidden):
            stride = common_stride([freed(s, hidden) for s in sets] if hidden else sets, scope)
            if stride is not None and found.lower is not None:
                step, offset = stride
                first_value = simplify(found.lower + (offset - found.lower) % step)
                place = place.given([compare((Var(loop.name) - offset) % step, "==", 0)])
                return self._for(loop, found, place, step=step, start=first_value)
        return [
            piece for part in self._slabs(loop, found) for piece in self._for(loop, part, place)
        ]

    def _slabs(self, loop: Loop, whole: Range) -> list[Range]:
        head, tail = self.kernel.slabs.get(loop.name, (0, 0))
        lower, upper = whole.lower, whole.upper
        if lower is None or upper is None or not (head or tail):
            return [whole]
        start, stop = shifted(lower, head), shifted(upper, -tail)
        first = Range(lower, simplify(extremum("min", [shifted(start, -1), upper])))
        last = Range(simplify(extremum("max", [start, shifted(stop, 1)])), upper)
        return [*[first][: head > 0], Range(start, stop), *[last][: tail > 0]]

    def _box(self, loop: Loop, under: list[Instances]) -> Range | None:
        """Constant bounds that hold at all allowed sizes."""
        spans = [own.fixed_range(loop.name) for own in under if not own.allowed.empty]
        known = [span for span in spans if span is not None]
        if len(known) < len(spans):
            return None
        return Range(Const(int(min(s[0] for s in known))), Const(int(max(s[1] for s in known))))

    def _unrolled(
        self, loop: Loop, under: list[Instances], found: Range, place: _Place
    ) -> list[Guarded]:
        """Unroll if the bounds are constants, or if registers are indexed by the loop.

        Guards make unrolled code slow; but one index that varies would move an array of registers
        to memory, for the full tiles too.
        """
        if _count(found) is None:
            box = self._box(loop, under)
            if box is None:
                raise CodegenError(
                    f"{loop.name!r} is tagged {self.kernel.tags[loop.name]}, but its length is not "
                    "bounded by a constant. Split it first, and tag the inner part."
                )
            in_registers = (self._indexes_registers(own.statement, loop.name) for own in under)
            if not (any(in_registers) or self._marks(loop)):
                return self._for(loop, self._capped(found, box, under), place)
            found = box
        if isinstance(self.kernel.tags[loop.name], Mark):
            # Where the instruction does not run, its copies would only keep the compiler busy.
            return self._for(loop, found, place)
        copies = place.copies * (_count(found) or 1)
        what = f"The number of statements that unrolling {loop.name!r} makes"
        limits.enforce(what, copies * len(under), limits.UNROLLED_STATEMENTS)
        pieces = self._for(loop, found, replace(place, copies=copies))
        return [_in_mode(piece, "unrolled") for piece in pieces]

    def _capped(self, found: Range, box: Range, under: list[Instances]) -> Range:
        """Along a split axis of an array, the tile's length as a bound spares `//` and `%`."""
        arrays = (self.kernel.arrays[a.name] for own in under for a in own.statement.accesses)
        if not any(axis.modulus or axis.swizzle for array in arrays for axis in array.storage.axes):
            return found
        return Range(found.lower, extremum("min", filter(None, [box.upper, found.upper])))

    def _indexes_registers(self, statement: Assignment, loop: str) -> bool:
        return any(
            self.kernel.arrays[access.name].space == Space.PRIVATE
            and loop in free_variables(access)
            for access in statement.accesses
        )

    def _vector(self, loop: Loop, own: Instances, found: Range, place: _Place) -> list[Guarded]:
        """One vector operation where all lanes run, and else a lane at a time."""
        box = self._box(loop, [own])
        width = None if box is None else _count(box)
        if box is None or width is None or width > _MOST_LANES:
            raise CodegenError(
                f"{loop.name!r} is tagged vec, so its length must be a constant of at most "
                f"{_MOST_LANES}. Split it first, as in split_iname(k, {loop.name!r}, 4)."
            )
        dtype = own.statement.target.dtype
        possible = (
            width in self.vector_widths
            and not (own.statement.atomic or dtype.is_complex or dtype is BOOL)
            and loop.name in free_variables(own.statement.target)
        )
        full = [c for c in fullness(own, [loop.name]) if not place.scope.implies(c)]
        vector = self._for(loop, box, place.given(full)) if possible else []
        if not (vector and isinstance(vector[0].nodes[0], For) and _is_bare(vector[0].nodes[0])):
            return self._unrolled(loop, [own], found, place)
        fast = _in_mode(vector[0], "vector")
        if not full:
            return [fast]
        lanes = self._unrolled(loop, [own], found, place)
        shared = [c for c in fast.conditions if all(c in piece.conditions for piece in lanes)]
        branches = assemble([without(fast, shared)]), assemble([without(p, shared) for p in lanes])
        return [Guarded((If(all_of(full), *branches, "all lanes"),), tuple(shared))]

    def _for(
        self, loop: Loop, bounds: Range, place: _Place, step: int = 1, start: Expr | None = None
    ) -> list[Guarded]:
        """The loop over `bounds`, with the guards that do not depend on it moved outside."""
        name = loop.name
        known = [] if bounds.lower is None else at_least(Var(name), bounds.lower)
        known += [] if bounds.upper is None else at_most(Var(name), bounds.upper)
        pieces = self._body(loop.body, place.given(known))
        if not _working(pieces):
            return []
        outside = shared_conditions(pieces, {name})
        pieces = [without(piece, outside) for piece in pieces]
        ends = Ends(name, self.kernel.loops, fixed_start=step > 1)
        ends.lower += filter(None, [start or bounds.lower])
        ends.upper += filter(None, [bounds.upper])
        dynamic, pieces = ends.take_from(pieces)
        if not has_barrier(loop):
            ends.cover(self._under([loop]), pieces)
        elif not (ends.lower and ends.upper):
            # All work items read these bounds, so a group with nothing to do must stay away.
            varying = varying_in(self.kernel, self.launch)
            ends.cover(self._under([loop]), pieces, varying)
            outside += shared_conditions(_working(pieces), {name, *varying})
            pieces = [without(p, [*outside, *filter(ends.is_implied, p.dynamic)]) for p in pieces]
        lower, upper = ends.bounds()
        if not has_barrier(loop):
            early = lower, upper, *dynamic
            outside += tuple(self._readable(loop, early, place.given(outside).scope))
            outside += tuple(self._at_the_rim(loop, place.given(outside).scope))
        return [Guarded((For(name, lower, upper, assemble(pieces), step),), outside, dynamic)]

    def _at_the_rim(self, loop: Loop, scope: LoopContext) -> list[Expr]:
        """Where a fetch of several thin strips has work. Its bounds alone would say everywhere."""
        (own, *others), depth = self._under([loop]), len(scope.dims)
        if others or own.statement.role != "fetch" or own.points.pieces < 2:
            return []
        known = freed(scope.points, range(depth - 1, depth))
        working = freed(own.points.prefix(depth) & scope.points, range(depth - 1, depth))
        return from_set(relaxed(working), scope.dims, known)

    def _readable(self, loop: Loop, early: Sequence[Expr], scope: LoopContext) -> list[Expr]:
        """What makes the reads in `early` safe: they are made even if the loop is empty."""
        under, depth = self._under([loop]), len(scope.dims)
        if any(self.kernel.arrays[read.name].temporary for e in early for read in accesses(e)):
            # A temporary may have been written only where there is work.
            working = united(own.points.prefix(depth) for own in under)
            return scope.guards(freed(working, range(depth - 1, depth)))
        ids = {name: id for own in under for name, id in own.hardware.items()}
        exprs = (substitute(expr, ids) for expr in early)
        names = {*scope.sizes, *scope.dims}
        reads = (n for e in exprs if not contains(e, Select, "and", "or") for n in accesses(e))
        needed = (
            condition
            for read in reads
            for index, extent in zip(read.indices, self.kernel.arrays[read.name].shape, strict=True)
            for condition in in_range(index, 0, extent)
            if is_affine_condition(condition, names)
        )
        return [condition for condition in dict.fromkeys(needed) if not scope.implies(condition)]


@cached(256)
def _guards(scope: LoopContext, conditions: tuple[Expr, ...]) -> tuple[Expr, ...] | None:
    """What is left to ask of `conditions` in `scope`; None if they never hold there."""
    points = make_set(scope.dims, conditions, scope.sizes)
    return None if (points & scope.points).empty else tuple(scope.guards(points))


def _working(pieces: Iterable[Guarded]) -> list[Guarded]:
    """The pieces that are more than a barrier."""
    return [p for p in pieces if not all(isinstance(node, Barrier) for node in p.nodes)]


def _count(bounds: Range) -> int | None:
    if bounds.lower is None or bounds.upper is None:
        return None
    low, high = integer_value(bounds.lower), integer_value(bounds.upper)
    return None if low is None or high is None else high - low + 1


def _is_bare(loop: For) -> bool:
    """Whether the loop has constant bounds and holds one statement with no guard."""
    constant = _count(Range(loop.lower, loop.upper)) is not None
    return constant and len(loop.body) == 1 and isinstance(loop.body[0], Assign)


def _in_mode(piece: Guarded, mode: str) -> Guarded:
    (loop,) = piece.nodes
    assert isinstance(loop, For)
    if _count(Range(loop.lower, loop.upper)) is None:
        return piece
    return replace(piece, nodes=(replace(loop, mode="vector" if mode == "vector" else "unrolled"),))
