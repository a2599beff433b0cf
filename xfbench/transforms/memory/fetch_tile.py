"""What one fetch holds: its storage axes, its statement, and what replaces a use."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import cast

from xfbench.ir.affine import is_affine, tidy
from xfbench.ir.arrays import Space
from xfbench.ir.expr import (
    ONE,
    ZERO,
    Access,
    Const,
    Expr,
    Reduce,
    Select,
    Var,
    convert,
    in_range,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import LOGICAL
from xfbench.ir.rules import expand, rules_used
from xfbench.ir.statement import Assignment
from xfbench.ir.steps import notice
from xfbench.ir.tags import is_hardware, is_local
from xfbench.ir.traverse import accesses, contains, free_variables, reductions, substitute
from xfbench.ir.types import DType
from xfbench.transforms import placement
from xfbench.transforms.memory.footprint import (
    Axis,
    DataBounds,
    Footprint,
    Piece,
    bounds_of,
    by_coordinate,
    coordinate_variables,
)
from xfbench.transforms.memory.privatizing import loop_extent
from xfbench.transforms.rules.uses import Occurrence, argument, mentions

#: Arguments that stand for a footprint. None is a whole axis of an array.
Pattern = tuple[Expr | None, ...]
#: What a storage axis runs over: the argument of this number, or a loop.
Coordinate = int | str


@dataclass(frozen=True)
class Request:
    """What to fetch, checked. `source` is an array or a rule."""

    source: str
    parameters: tuple[str, ...]
    statements: Collection[str]
    sweep: Sequence[str]
    temporary: str
    statement_id: str
    outer: Sequence[str] | None = None
    patterns: Sequence[Pattern] = ()
    coordinates: Sequence[Coordinate] | None = None
    loop_names: Sequence[str] = ()
    tags: Mapping[str, str | None] = field(default_factory=dict)
    default_tag: str | None = None
    dtype: DType | None = None
    space: Space = Space.AUTO
    box: bool = False
    #: The axes of the array that are held whole, since data picks the elements.
    whole: Collection[int] = ()

    def call(self, kernel: Kernel) -> Expr:
        """A use of the source, with `argument`s for its arguments."""
        args = tuple(map(argument, range(len(self.parameters))))
        array = kernel.arrays.get(self.source)
        return array.at(*args) if array else kernel.rules[self.source](*args)


def variables_of(exprs: Sequence[Expr]) -> set[str]:
    """The free variables of all of `exprs`."""
    return {name for expr in exprs for name in free_variables(expr)}


class Tile:
    """The storage for some uses, during one iteration of the outer loops."""

    def __init__(
        self, kernel: Kernel, request: Request, uses: Sequence[Occurrence], outer: Sequence[str]
    ) -> None:
        self.kernel, self.request, self.outer = kernel, request, outer
        self.call, self.data = request.call(kernel), DataBounds(kernel)
        self.dtype = request.dtype or self.call.dtype.stored
        # An argument that is no storage axis is written into the fetch, so uses must agree on it.
        listed = self.request.coordinates
        self.fixed = {
            number: arg
            for number, arg in enumerate(uses[0].args)
            if number not in request.whole
            if not self._is_affine(arg, uses[0]) or (listed is not None and number not in listed)
        }
        self.uses = [use for use in uses if self._fits(use)]
        body = expand(self.call, kernel)
        self.body = substitute(body, {argument(n).name: e for n, e in self.fixed.items()})
        self.coordinates = self._coordinates()
        self.solved: dict[str, Expr] = {}
        self.footprint = self._footprint()
        for loop in self._loops_in_body():
            if (value := self.footprint.solve(loop)) is not None:
                self.solved[loop] = value
            else:
                self.coordinates.append(loop)
                self.footprint = self._footprint()
        self.guards = self._guards()
        parts = self.body, *self.guards, *self.data.reads
        self.read = {access.name for part in parts for access in accesses(part)}
        self.axes = [self.footprint.axis(number) for number in range(len(self.coordinates))]
        self.runs = [self._runs(number) for number in range(len(self.axes))]
        symbolic = not all(isinstance(axis.extent, Const) for axis in self.axes)
        self.is_global = self.request.space == Space.GLOBAL or (
            symbolic and self.request.space == Space.AUTO
        )
        # The ids that share the memory need parts of their own.
        sharing = is_hardware if self.is_global else is_local if self._is_local() else None
        parallel = [n for n in outer if sharing and sharing(self.kernel.tags.get(n))]
        self.parallel = {loop: self._outer_axis(loop) for loop in parallel}
        stored = [*self.parallel.values(), *(axis for axis in self.axes if axis.extent != ONE)]
        self.shape = tuple(axis.extent for axis in stored)

    def _is_local(self) -> bool:
        """Whether the work items of a group fill the tile together."""
        request, tags = self.request, self.kernel.tags
        written = variables_of([arg for use in self.uses if use.is_write for arg in use.args])
        filling = [request.default_tag, *request.tags.values()]
        filling += (tags.get(loop) for loop in written.difference(self.outer))
        together = any(axis.extent != ONE for axis in self.axes) and any(map(is_local, filling))
        return together and request.space != Space.PRIVATE

    def _outer_axis(self, loop: str) -> Axis:
        if self.is_global:
            return self.footprint.outer_axis(loop)
        statements = [self.kernel.statement(use.statement) for use in self.uses]
        start, extent = loop_extent(self.kernel, statements, loop)
        return Axis(start, 1, extent)

    def _is_affine(self, expr: Expr, use: Occurrence) -> bool:
        return is_affine(expr, self.kernel.integers.union(use.loops))

    def _fits(self, use: Occurrence) -> bool:
        return all(
            arg == self.fixed[number] if number in self.fixed else self._is_affine(arg, use)
            for number, arg in enumerate(use.args)
            if number not in self.request.whole
        )

    def _coordinates(self) -> list[Coordinate]:
        """As in loopy: the swept loops that no argument mentions, then the arguments."""
        common = set.intersection(*(set(use.loops) for use in self.uses))
        if self.request.coordinates is not None:
            listed = self.request.coordinates
            return [
                c for c in listed if c in common or (isinstance(c, int) and c not in self.fixed)
            ]
        numbers = [n for n in range(len(self.request.parameters)) if n not in self.fixed]
        mentioned = variables_of([use.args[number] for use in self.uses for number in numbers])
        return [*(n for n in self.request.sweep if n in common and n not in mentioned), *numbers]

    def _loops_in_body(self) -> list[str]:
        free = free_variables(self.body).difference(self.outer, self.coordinates)
        return [loop for loop in self.uses[0].loops if loop in free]

    def piece(self, use: Occurrence) -> Piece:
        """The coordinates that `use` takes."""
        inner = [loop for loop in use.loops if loop not in self.outer]
        args, loops, conditions = list(use.args), use.loops, self.data.affine(use.conditions, inner)
        for number in self.request.whole:
            args[number], loops = Var(f"#any{number}"), (*loops, f"#any{number}")
            length = self.kernel.arrays[self.request.source].shape[number]
            conditions += in_range(args[number], 0, length)
        values = (args[c] if isinstance(c, int) else Var(c) for c in self.coordinates)
        return Piece(tuple(values), loops, tuple(conditions))

    def _footprint(self) -> Footprint:
        pieces = [self.piece(use) for use in self.uses]
        counts = zip(pieces, self.uses, strict=True)
        found = Footprint(self.data, self.outer, pieces)
        guessed = any(len(piece.conditions) < len(use.conditions) for piece, use in counts)
        numbers = range(len(self.coordinates))
        if not guessed and (not self.data.reads or all(map(found.constant_axis, numbers))):
            return found
        # What only data keeps in bounds is clipped to the arrays that are read.
        within = self._in_bounds(coordinate_variables(len(self.coordinates)))
        return Footprint(self.data, self.outer, pieces, within or ())

    def _guards(self) -> list[Expr]:
        """The tests of data under which a gather is used: elsewhere its index may be wild."""
        known = self.kernel.integers | free_variables(self.call)
        if all(is_affine(index, known) for read in accesses(self.body) for index in read.indices):
            return []
        cases = [self._tests_of(use) for use in self.uses]
        # A test may be what keeps the reads of the next one in range.
        shared = (tests[0] if len(set(tests)) == 1 else None for tests in zip(*cases, strict=False))
        guards = cast(list[Expr], list(takewhile(lambda test: test is not None, shared)))
        if len(guards) < max(map(len, cases)):
            notice("The fetch cannot make the tests of its uses, so every index must be in range.")
        return guards

    def _tests_of(self, use: Occurrence) -> list[Expr | None]:
        """The use's tests of data, in the coordinates. None for one that the fetch cannot make."""
        kernel, inner = self.kernel, [loop for loop in use.loops if loop not in self.outer]
        alone = Footprint(self.data, self.outer, [self.piece(use)])
        place = placement.index_of(kernel, self.uses[0].statement)

        def at_the_fetch(test: Expr) -> Expr | None:
            read, loops = {a.name for a in accesses(test)}, free_variables(test).intersection(inner)
            values = {loop: value for loop in loops if (value := alone.solve(loop)) is not None}
            changing = placement.loops_that_change(kernel, place, read).difference(self.outer)
            late = any(number >= place for number in placement.writers(kernel, read))
            if changing or late or len(values) < len(loops) or reductions(test):
                return None
            return substitute(test, values)

        return [at_the_fetch(c) for c in use.conditions if not self.data.affine([c], inner)]

    def tests(self, loops: Sequence[str | None]) -> list[Expr]:
        """The guards, for a statement with these loops along the axes."""
        values = [
            a.coordinate(Var(n) if n else ZERO) for a, n in zip(self.axes, loops, strict=True)
        ]
        integers = self.kernel.integers.union(filter(None, loops))
        return [tidy(substitute(guard, by_coordinate(values)), integers) for guard in self.guards]

    def _values(self, coordinates: Sequence[Expr]) -> dict[str, Expr]:
        """The arguments and swept loops, given the value of each coordinate."""
        pairs = zip(self.coordinates, coordinates, strict=True)
        values = {argument(c).name if isinstance(c, int) else c: value for c, value in pairs}
        known = by_coordinate(coordinates)
        return values | {loop: substitute(value, known) for loop, value in self.solved.items()}

    def _in_bounds(self, coordinates: Sequence[Expr]) -> list[Expr] | None:
        """Where the body reads within its arrays; None if that is hard to say."""
        if contains(self.body, Select, Reduce, *LOGICAL):
            return None
        names = {*self.kernel.sizes, *self.outer, *variables_of(coordinates)}
        reads = accesses(substitute(self.body, self._values(coordinates)))
        bounds = [bounds_of(access, self.kernel, names) for access in reads]
        return None if None in bounds else [c for conditions in bounds for c in conditions or ()]

    def _runs(self, number: int) -> bool:
        """Whether an axis gets a loop. A swept one does at any length, for later steps to name."""
        used = variables_of([piece.coordinates[number] for piece in self.footprint.pieces])
        return self.axes[number].extent != ONE or bool(used.intersection(self.request.sweep))

    def serves(self, use: Occurrence) -> bool:
        """Whether the tile holds what `use` needs."""
        if use in self.uses:
            return True
        loops = [*self.outer, *(c for c in self.coordinates if isinstance(c, str)), *self.solved]
        if not (self._fits(use) and set(loops) <= set(use.loops)) or self.solved or self.guards:
            return False
        reads = dict(self.data.reads)
        piece = self.piece(use)
        known, self.data.reads = self.data.reads == reads, reads
        return known and self.footprint.covers(piece)

    def _access(self, name: str, positions: Sequence[Expr]) -> Access:
        indices = [axis.position(Var(loop)) for loop, axis in self.parallel.items()]
        indices += [p for p, axis in zip(positions, self.axes, strict=True) if axis.extent != ONE]
        return Access(name, tuple(indices), self.dtype)

    def element(self, name: str) -> Expr:
        """What replaces a use."""
        values = (argument(c) if isinstance(c, int) else Var(c) for c in self.coordinates)
        positions = [axis.position(v) for axis, v in zip(self.axes, values, strict=True)]
        return convert(self._access(name, positions), self.call.dtype)

    def following(self, number: int, loops: Collection[str]) -> str | None:
        """The one of `loops` that every use has for its position along an axis."""
        values = (self.piece(use).coordinates[number] for use in self.uses)
        positions = {tidy(self.axes[number].position(v), self.kernel.integers) for v in values}
        return next((loop for loop in loops if positions == {Var(loop)}), None)

    def statement(self, name: str, loops: Sequence[str | None]) -> Assignment:
        """The fetch, with these loops along the axes."""
        kernel, nest = self.kernel, (*self.outer, *(loop for loop in loops if loop))
        positions = [Var(loop) if loop else Const(0) for loop in loops]
        coordinates = [a.coordinate(p) for a, p in zip(self.axes, positions, strict=True)]
        values = self._values(coordinates)
        mentioning = [
            rule
            for rule in rules_used(self.call, kernel.rules)
            if rule == self.request.source or mentions(kernel, rule, values)
        ]
        value = expand(self.call, kernel, nest, mentioning)
        value = substitute(value, {argument(n).name: arg for n, arg in self.fixed.items()})
        value = tidy(substitute(value, values), kernel.integers.union(nest))
        # Rounding up would touch elements that others may be writing, or have not yet written.
        box = self.request.box and not any(kernel.arrays[name].temporary for name in self.read)
        harmless = box or kernel.written.isdisjoint(self.read)
        safe = self._in_bounds(coordinates) if harmless and not self.data.reads else None
        conditions = self.footprint.domain(self.axes, loops, safe, box, self.is_global)
        domain = kernel.new_constraints([*conditions, *self.tests(loops)])
        identifier = placement.fresh_id(kernel, self.request.statement_id)
        target = self._access(name, positions)
        place = kernel.statement(self.uses[0].statement).place
        fetch = Assignment(identifier, nest, domain, target, ONE, role="fetch", place=place)
        return fetch.with_value(convert(value, self.dtype))
