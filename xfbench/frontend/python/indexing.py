"""Subscripts: integers, slices, new axes, masks and arrays of indices."""

from collections.abc import Sequence
from dataclasses import replace

from xfbench.frontend.python.arithmetic import Arithmetic, widened
from xfbench.frontend.python.values import Refusal, Thing, Value, numeric, scalar
from xfbench.ir.affine import simplify
from xfbench.ir.expr import ONE, ZERO, Call, Expr, Select, compare
from xfbench.ir.traverse import accesses
from xfbench.ir.types import BOOL, INDEX


def count(start: Expr, stop: Expr, step: int) -> Expr:
    """The length of a range, or something below zero for an empty one."""
    span = stop - start if step > 0 else start - stop
    return simplify(span if abs(step) == 1 else (span + (abs(step) - 1)) // abs(step))


def offset(start: Expr, step: int, position: Expr) -> Expr:
    """The element of a range at `position`."""
    if start == ZERO and step == 1:
        return position
    return simplify(start + step * position)


def permuted(value: Value, order: Sequence[int]) -> Value:
    """The view whose axes are those of `value` in this `order`."""

    def at(indices: Sequence[Expr]) -> Expr:
        return value.at([indices[order.index(axis)] for axis in range(value.rank)])

    return replace(value, shape=tuple(value.shape[axis] for axis in order), at=at, whole=False)


class Indexing:
    """Makes views. What an index reads is read when the view is made."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        self.arithmetic, self.parameters = arithmetic, arithmetic.parameters
        self.program, self.sizes = arithmetic.program, arithmetic.sizes

    def subscript(self, value: Value, key: Thing) -> Value:
        """`value[key]`. Its elements are accesses if those of `value` are."""
        items = list(key) if isinstance(key, tuple) else [key]
        if any(isinstance(item, Value) and item.kind is BOOL for item in items):
            return self._masked(value, items)
        used = sum(item is not None and item is not Ellipsis for item in items)
        self.parameters.need_axes(value, max(used, items != [Ellipsis]))
        if items.count(Ellipsis) > 1:
            raise Refusal("An index has at most one `...`.")
        advanced = [n for n, item in enumerate(items) if isinstance(item, Value)]
        is_split = bool(advanced) and advanced[-1] - advanced[0] >= len(advanced)
        at = items.index(Ellipsis) if Ellipsis in items else len(items)
        items[at : at + 1] = [slice(None)] * (value.rank - used)
        if any(isinstance(item, Value) and item.rank for item in items):
            return self._gathered(self.program.cheap(value), items, is_split)
        return self._view(value, items)

    def _view(self, value: Value, items: Sequence[Thing]) -> Value:
        is_view = any(item is None or isinstance(item, slice) for item in items)
        shape: list[Expr] = []
        #: For each axis of `value`: the first index, the step, and the axis of the result.
        axes: list[tuple[Expr, int, int]] = []
        for item in items:
            if item is None:
                shape.append(ONE)
            elif isinstance(item, slice):
                start, step, length = self._slice(item, value.shape[len(axes)])
                axes.append((start, step, len(shape)))
                shape.append(length)
            else:
                index = self.held(item) if is_view else self.arithmetic.integer(item, "An index")
                axes.append((self._position(index, value.shape[len(axes)], item), 0, 0))

        def at(indices: Sequence[Expr]) -> Expr:
            return value.at([offset(a, step, indices[n]) if step else a for a, step, n in axes])

        base = value.base if shape else None
        return replace(value, shape=tuple(shape), at=at, base=base, whole=False)

    def length(self, value: Value, axis: int) -> Value:
        """`value.shape[axis]`."""
        self.observe(value)
        return scalar(self.sizes.clamped(value.shape[axis]))

    def observe(self, value: Value) -> None:
        """Note that the shape of `value` is used, for which slices must be clamped."""
        for name in value.sources if not value.whole else ():
            if name in self.program.arrays:
                self.sizes.measure(*self.program.arrays[name].shape)

    def held(self, thing: Thing, what: str = "An index") -> Expr:
        """An integer that keeps its value, whatever is assigned later."""
        index = self.arithmetic.integer(thing, what)
        return index if self.program.is_steady(index) else self.program.stored(scalar(index)).expr

    def _position(self, index: Expr, length: Expr, item: Value) -> Expr:
        """An index that may count from the end, as one that does not."""
        sizes = self.sizes
        if accesses(index):
            sizes.measure(length)
        if item.dtype.is_signed and not sizes.holds(0, index):
            if sizes.holds(index, -1):
                index = simplify(length + index)
                sizes.require(0, index)
            elif not sizes.require(0, index):
                sizes.require(0, length + index)
                if not sizes.is_open(length):
                    sizes.require(index + 1, length)
                sizes.measure(length)
                return Select(compare(index, "<", 0), simplify(index + length), index)
        if not sizes.is_open(length):
            sizes.require(index + 1, length)
        elif index in sizes.products:
            sizes.equate(str(length), sizes.products[index])
        return index

    def _slice(self, item: slice, length: Expr) -> tuple[Expr, int, Expr]:
        """The first index, the step and the number of elements."""
        step = 1 if item.step is None else self.parameters.known(item.step, "The step of a slice")
        if not step:
            raise Refusal("The step of a slice cannot be zero.")
        last = simplify(length - 1)
        if step > 0 and item.start is not None:
            self._require_single(item, length)
        if step > 0:
            start = ZERO if item.start is None else self._end(item.start, length, low=ZERO)
            stop = length if item.stop is None else self._end(item.stop, length, high=length)
        else:
            start = last if item.start is None else self._end(item.start, length, high=last)
            stop = -ONE if item.stop is None else self._end(item.stop, length, low=-ONE)
        return start, step, count(start, stop, step)

    def _require_single(self, item: slice, length: Expr) -> None:
        """Assume that `a[i:i+1]` or `a[-1:]` has its element, so that it can broadcast."""
        ends = [item.start, scalar(ZERO) if item.stop is None else item.stop]
        if all(numeric(end).kind is INDEX and not end.costly for end in ends):
            start, stop = (simplify(end.expr) for end in ends)
            is_single = simplify(stop - start) == ONE and (stop != ZERO or item.stop is None)
            if is_single and not (self.sizes.is_open(length) and item.stop):
                self.sizes.require(stop if self.sizes.holds(0, start) else -start, length)

    def _end(
        self, thing: Thing, length: Expr, low: Expr | None = None, high: Expr | None = None
    ) -> Expr:
        """An end of a slice, clamped on the side where it would reach past the array."""
        sizes, end = self.sizes, self.held(thing)
        if accesses(end):
            sizes.measure(length)
        forward, backward = end, simplify(end + length)
        if high is not None and not sizes.is_open(length) and not sizes.holds(end, high):
            forward = Call("min", (end, high))
        if not thing.dtype.is_signed or sizes.holds(0, end):
            return forward
        if low is not None and not sizes.holds(low, backward):
            backward = Call("max", (backward, simplify(low)))
        if sizes.holds(end, -1):
            return backward
        if sizes.require(0, end):
            return forward
        sizes.measure(length)
        return Select(compare(end, "<", 0), backward, forward)

    def _masked(self, value: Value, items: Sequence[Thing]) -> Value:
        mask, *rest = items
        if not isinstance(mask, Value) or not mask.rank or any(r != slice(None) for r in rest):
            raise Refusal("A mask must be an array, and the only index.")
        self.parameters.need_axes(value, numeric(mask).rank + len(rest))
        for ours, theirs in zip(value.shape, mask.shape, strict=False):
            self.sizes.agree(ours, theirs)
        # A mask that reads what is assigned under it is safe only if it reads the same element.
        tests = self.program.cheap(mask)
        spread = replace(tests, shape=value.shape, at=lambda at: tests.at(at[: tests.rank]))
        return replace(value, mask=spread, base=None, whole=False)

    def _gathered(self, value: Value, items: Sequence[Thing], is_split: bool) -> Value:
        """With arrays as indices. Their axes come first if slices stand between them."""
        places = [n for n, item in enumerate(items) if isinstance(item, Value)]
        rest = self._view(value, [slice(None) if n in places else i for n, i in enumerate(items)])
        arrays = [self.program.cheap(numeric(items[n])) for n in places]
        for array in arrays:
            self.parameters.need_integer(array, "An index")
        common = self.arithmetic.common_shape(*(array.shape for array in arrays))
        arrays = [self.arithmetic.spread(array, common) for array in arrays]
        others = [length for n, length in enumerate(rest.shape) if n not in places]
        first = 0 if is_split else places[0]
        self.sizes.measure(*(rest.shape[n] for n in places))

        def at(indices: Sequence[Expr]) -> Expr:
            own = indices[first : first + len(common)]
            found = [*indices[:first], *indices[first + len(common) :]]
            for place, array in zip(places, arrays, strict=True):
                index = widened(array.at(own), array.kind)
                if array.dtype.is_signed:
                    index = Select(compare(index, "<", 0), index + rest.shape[place], index)
                found.insert(place, index)
            return rest.at(found)

        shape = (*others[:first], *common, *others[first:])
        return replace(value, shape=shape, at=at, base=None, whole=False, is_global=False)
