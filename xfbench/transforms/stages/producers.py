"""Computing a producer inside a loop of its readers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value, is_affine, linear, simplify
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, ZERO, Const, Expr, Var, in_range
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment
from xfbench.ir.steps import notice
from xfbench.ir.tags import LoopTag, Mode, is_hardware, is_local
from xfbench.ir.traverse import free_variables, substitute
from xfbench.poly.sets import filled, from_set, irredundant, make_set, relaxed
from xfbench.transforms import placement
from xfbench.transforms.loops.tagging import with_tags
from xfbench.transforms.memory.footprint import (
    Axis,
    DataBounds,
    Footprint,
    Piece,
)
from xfbench.transforms.memory.privatizing import widen
from xfbench.transforms.memory.storage import with_arrays
from xfbench.transforms.rules.uses import Occurrence, argument
from xfbench.transforms.stages.stage import (
    Stage,
    insert_stage,
    inside,
    loops_up_to,
    reads,
    shared,
    uses_of,
    with_cells,
    without,
)


def footprint_of(
    kernel: Kernel, name: str, uses: Sequence[Occurrence], outer: Sequence[str], axes: Sequence[int]
) -> Footprint:
    """The part of these axes of an array that `uses` touch in one iteration of `outer`."""
    data, pieces = DataBounds(kernel), []
    shape = kernel.arrays[name].shape
    for use in uses:
        loops, indices = list(use.loops), []
        conditions = data.affine(use.conditions, [n for n in loops if n not in outer])
        for axis in axes:
            index = use.args[axis]
            if not is_affine(index, kernel.integers):
                loops.append((index := Var(f"#any{axis}")).name)
                conditions += in_range(index, 0, shape[axis])
            indices.append(index)
        pieces.append(Piece(tuple(indices), tuple(loops), tuple(conditions)))
    return Footprint(data, outer, pieces)


def with_own_copies(kernel: Kernel, name: str, outer: Sequence[str]) -> Kernel:
    """What is in global memory needs a copy for each group or work item that fills it."""
    array = kernel.arrays[name]
    if array.space != Space.GLOBAL and None not in map(integer_value, array.shape):
        return kernel
    return widen(kernel, name, [loop for loop in outer if is_hardware(kernel.tags.get(loop))])


@dataclass(frozen=True)
class _Window:
    """Along one axis the box moves on by `step` of its `extent` places in each turn of `loop`."""

    axis: int
    loop: str
    step: int
    extent: int

    @property
    def warm_up(self) -> int:
        """How many turns before the first it takes to fill the window."""
        return (self.extent - 1) // abs(self.step)


def _window(axes: dict[int, Axis], loop: str) -> _Window | None:
    moving = [number for number, axis in axes.items() if loop in free_variables(axis.base)]
    if len(moving) != 1:
        return None
    axis = axes[moving[0]]
    shift = linear(axis.base).terms.get(Var(loop), 0)
    if loop in free_variables(simplify(axis.base - shift * Var(loop))) or shift % axis.stride:
        return None
    step, extent = shift // axis.stride, integer_value(axis.extent) or 0
    return _Window(moving[0], loop, step, extent) if abs(step) < extent else None


class _Move:
    """Moves the writers of `name` to its `readers`, which share one run of `loop`."""

    def __init__(self, kernel: Kernel, name: str, readers: Sequence[Assignment], loop: str) -> None:
        self.name, self.loop = name, loop
        first = readers[0]
        outer = loops_up_to(kernel, first, loop)
        self.outer = [n for n in outer if all(n in reader.nest for reader in readers)]
        start = placement.index_of(kernel, first.id)
        ids = [s.id for s in kernel.statements[:start] if s.assigns(name)]
        # What is set anew in each turn of a loop that it leaves needs a place for each turn.
        last = kernel.assignment(ids[-1])
        left = [n for n in shared(kernel, last, first) if n in last.loops and n not in self.outer]
        if left := [n for n in left if n not in free_variables(last.target)]:
            kernel = widen(kernel, name, left) if kernel.arrays[name].temporary else kernel
        self.kernel = kernel
        common = [n for n in shared(kernel, last, first) if n in self.outer]
        self.stage = Stage(kernel, [kernel.assignment(key) for key in ids], common)
        found = uses_of(kernel, name, (kernel.statement(reader.id) for reader in readers))
        unserved = {use.statement for use in found if not {*self.outer} <= {*use.loops}}
        self.uses = [use for use in found if use.statement not in unserved]
        if not self.uses:
            raise TransformError(
                f"{first.id!r} reads {name!r} outside its reduction over {loop!r}."
            )
        numbers = self.stage.separable_axes()
        self.footprint = footprint_of(kernel, name, self.uses, self.outer, numbers)
        self.axes = {axis: self.footprint.axis(number) for number, axis in enumerate(numbers)}
        self.taken = kernel.names()
        self.dims = {axis: fresh_name(f"{name}_dim_{axis}", self.taken) for axis in numbers}

    def window(self, slide: bool | None) -> _Window | None:
        """How the box slides, if it is to."""
        is_sequential = self.kernel.tags.get(self.loop) in (None, Mode.UNROLL)
        found = _window(self.axes, self.loop) if is_sequential else None
        if slide and not found:
            raise TransformError(
                f"No window of {self.name!r} slides along {self.loop!r}. That takes a sequential "
                "loop whose iterations read overlapping boxes, each a constant step from the last."
            )
        if slide is None and found and found.extent >= 2 * abs(found.step):
            notice(
                f"A window of {self.name!r} slides along {self.loop!r}, which must now stay "
                "sequential. With slide=False each iteration computes all that it reads."
            )
            return found
        return found if slide else None

    def conditions(self, axes: dict[int, Axis], window: _Window | None) -> list[Expr]:
        """The iterations of the outer loops, with those that fill the window, and the box."""
        footprint = self.footprint
        reached = footprint.points.prefix(0)
        found = from_set(irredundant(filled(relaxed(reached))), [], footprint.assumed([]))
        if window:
            later = {window.loop: Var(window.loop) + Var("#ahead")}
            ahead = [substitute(condition, later) for condition in found]
            ahead += in_range(Var("#ahead"), 0, window.warm_up + 1)
            reached = relaxed(make_set([], ahead, footprint.params, ["#ahead"]))
            found = from_set(irredundant(reached), [], footprint.assumed([]))
        box = (in_range(Var(self.dims[n]), 0, a.extent) for n, a in axes.items() if a.extent != ONE)
        return [*map(footprint.data.reveal, found), *(c for pair in box for c in pair)]

    def storage(self, window: _Window | None) -> tuple[list[Expr], list[Expr]]:
        """The place of an element, in terms of its indices as `argument`s, and the shape."""
        places, shape = [], []
        for number, extent in enumerate(self.kernel.arrays[self.name].shape):
            axis = self.axes.get(number, Axis(ZERO, 1, extent))
            place = axis.position(argument(number))
            if window and window.axis == number:
                place = (place + window.step * Var(window.loop)) % window.extent
            if axis.extent != ONE:
                places.append(place)
                shape.append(axis.extent)
        return places, shape

    def leaving(self) -> set[str]:
        """The arrays of the stage that nothing needs in their old place."""
        kernel, stage = self.kernel, self.stage
        others = [s for s in kernel.assignments if s.id not in stage.ids]
        left = set(uses_of(kernel, self.name, others)).difference(self.uses)
        names = {s.target.name for s in stage.statements if kernel.arrays[s.target.name].temporary}
        names -= {a.name for s in others for a in s.accesses if a.name != self.name or left}
        while needed := {
            read.name
            for statement in stage.statements
            for read in statement.reads
            if statement.target.name not in names and read.name in names
        }:
            names -= needed
        return names

    def carry_out(self, slide: bool | None, space: Space, tag: LoopTag | None) -> Kernel:
        """The kernel with the stage in the loop."""
        kernel, stage, outer = self.kernel, self.stage, self.outer
        window, axes = self.window(slide), dict(self.axes)
        if window:
            full, new = axes[window.axis], abs(window.step)
            base = full.coordinate(Const(window.extent - new if window.step > 0 else 0))
            axes[window.axis] = Axis(base, full.stride, Const(new))
        values = {
            self.dims[n]: axis.base if axis.extent == ONE else axis.coordinate(Var(self.dims[n]))
            for n, axis in axes.items()
        }
        conditions = kernel.new_constraints(self.conditions(axes, window))
        leaving = self.leaving()
        written = dict.fromkeys(s.target.name for s in stage.statements)
        names = {n: n if n in leaving else fresh_name(f"{n}_tile", self.taken) for n in written}
        if self.name not in leaving:
            notice(
                f"{self.name!r} is needed outside {self.loop!r} too, so it is still computed "
                f"where it was, and once more as {names[self.name]!r}."
            )
        places, shape = self.storage(window)
        arrays = {n: replace(kernel.arrays[n], name=new) for n, new in names.items()}
        tile = arrays[self.name] = replace(
            arrays[self.name],
            shape=tuple(shape),
            temporary=True,
            is_input=False,
            is_output=False,
            space=space,
            layout=None,
        )

        element = tile.at(*places)

        def stored(statement: Assignment) -> Assignment:
            for name, array in arrays.items():
                whole = array.at(*map(argument, range(len(array.shape))))
                statement = with_cells(statement, name, element if array is tile else whole)
            return statement

        statements, tags = stage.by_element(self.dims, outer, self.taken)
        ids = {s.id for s in kernel.statements}
        made = []
        for statement in statements:
            moved = inside(kernel, statement, outer, values, conditions)
            if statement.target.name not in leaving:
                moved = replace(moved, id=fresh_name(f"{moved.id}_tile", ids))
            made.append(stored(moved))

        readers = map(kernel.statement, {use.statement for use in self.uses})
        kernel = kernel.with_statements(with_cells(s, self.name, element) for s in readers)
        kernel = without(kernel, [s.id for s in stage.statements if s.target.name in leaving])
        kernel = with_arrays(kernel, *arrays.values())
        first = placement.index_of(kernel, self.uses[0].statement)
        held = placement.held_inside(kernel, first, outer)
        moved_out = [loop for loop in outer if loop not in held]
        kernel = placement.put_outermost(kernel, first, moved_out)
        order = (*moved_out, *held)
        made = [replace(s, nest=(*order, *s.nest[len(order) :])) for s in made]
        read = {access.name for s in made for access in s.reads}.difference(names.values())
        place = placement.place_before(kernel, first, outer, read)
        kernel = insert_stage(kernel, place, stage, made, outer)

        swept = {loop for use in self.uses for loop in use.loops}.difference(outer)
        if tag is None and shape and any(is_local(kernel.tags.get(loop)) for loop in swept):
            tag = Mode.AUTO
        new_tags = {dim: tag for dim in self.dims.values() if dim in kernel.loops}
        return with_own_copies(with_tags(kernel, {**tags, **new_tags}), tile.name, outer)


def readers_in(kernel: Kernel, name: str, loop: str) -> list[Assignment]:
    """The statements of the first run of `loop` that read what others have written to `name`."""
    found: list[Assignment] = []
    is_written = False
    for statement in kernel.assignments:
        if statement.assigns(name):
            if found:
                break
            is_written = True
        elif is_written and loop in statement.nest and reads(statement, name):
            # A reduction's accumulator reads the array for the writer that follows it.
            later = kernel.writers(name)
            serves = statement.id in Stage(kernel, later, ()).ids
            if not serves and (not found or loop in shared(kernel, found[0], statement)):
                found.append(statement)
    return found


def move_producer(
    kernel: Kernel, name: str, loop: str, slide: bool | None, space: Space, tag: LoopTag | None
) -> Kernel:
    """Compute in each iteration of `loop` the box of `name` that is read there."""
    return _Move(kernel, name, readers_in(kernel, name, loop), loop).carry_out(slide, space, tag)
