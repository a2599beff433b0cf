"""Strides: how far an access moves in memory from one iteration of a loop to the next."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import Literal, overload

from xfbench import limits
from xfbench.analysis.arguments import a_kernel, a_name
from xfbench.analysis.copies import Copies, is_solved
from xfbench.analysis.results import Move, Stride
from xfbench.analysis.sites import Site
from xfbench.errors import ArgumentError
from xfbench.ir.affine import Linear, integer_value, is_affine, linear, monomials, simplify
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import ONE, Access, Const, Expr, Var, compare, is_operation
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import is_hardware
from xfbench.ir.traverse import accesses, children, free_variables, substitute
from xfbench.poly.bounds import constant_range
from xfbench.poly.relations import Points
from xfbench.poly.sets import image, make_set, split_domain

#: A product of expressions in the sizes, or of whatever else a loop leaves unchanged.
_Monomial = tuple[Expr, ...]
_STEP = "@step"


@overload
def stride(
    kernel: Kernel,
    array: str,
    loop: str,
    *,
    statement: str | None = None,
    explain: Literal[False] = False,
) -> int | Expr | None: ...
@overload
def stride(
    kernel: Kernel, array: str, loop: str, *, statement: str | None = None, explain: Literal[True]
) -> Stride: ...
@limits.timed("stride")
def stride(
    kernel: Kernel, array: str, loop: str, *, statement: str | None = None, explain: bool = False
) -> int | Expr | Stride | None:
    """How many elements the accesses to `array` move in memory when `loop` goes up by one.

    The answer holds for all sizes. It is an int, an expression in the sizes, or None if the
    accesses are not linear in the loop or differ in their strides. An array that the loop reads
    only through a copy is judged by the elements that the copy holds.

    Args:
        statement: Look only at the accesses of the statement with this id.
        explain: Return a `Stride`, which also has two iterations that show why there is none.
    """
    array = a_name(array, "array", a_kernel(kernel, "stride").arrays)
    loop = a_name(loop, "loop", kernel.loops)
    flow = Copies(kernel)
    inside = [site for site in flow.sites if loop in site.loops]
    if statement is not None:
        statement = a_name(statement, "statement", [s.id for s in kernel.statements])
        inside = [site for site in inside if site.statement.id == statement]
    uses = [(site, site.access) for site in inside if site.array == array] or [
        (site, view.access)
        for site in inside
        if not site.writes
        for view in flow.views(site)
        if view.access.name == array
    ]
    if not uses:
        raise ArgumentError(f"Nothing inside the loop {loop!r} reads or writes {array!r}.")
    result = common_stride(kernel, uses, loop)
    return result if explain else result.value


def site_stride(kernel: Kernel, site: Site, loop: str) -> int | Expr | None:
    """The stride of one access, if it has one."""
    return common_stride(kernel, [(site, site.access)], loop).value


def common_stride(kernel: Kernel, uses: Sequence[tuple[Site, Access]], loop: str) -> Stride:
    """The stride of these accesses to one array, each made in the iterations of its site."""
    array = uses[0][1].name
    walks = []
    for site, access in {(s.loops, s.conditions, a): (s, a) for s, a in uses}.values():
        if not is_solved(access):
            reason = "it is read through a copy whose indices cannot be solved for its loops"
            return Stride(array, loop, None, reason)
        if _changes_in(kernel, access, loop):
            return Stride(array, loop, None, "data decides which element is touched")
        walks.append(_Walk.along(kernel, site, access, loop))
    walks = [walk for walk in walks if walk.moves] or walks[:1]
    values = [walk.stride() for walk in walks]
    if values[0] is not None and all(_equal(value, values[0]) for value in values):
        number = integer_value(values[0])
        return Stride(array, loop, values[0] if number is None else number)
    if any(accesses(index) for walk in walks for index in walk.access.indices):
        return Stride(array, loop, None, "data decides which element is touched")
    reason = "the distance varies" if None in values else "its accesses differ"
    return Stride(array, loop, None, reason, _witness(walks))


def _changes_in(kernel: Kernel, access: Access, loop: str) -> bool:
    """Whether an index reads something that the loop writes, or another on its hardware axis."""
    read = {part.name for index in access.indices for part in accesses(index)}
    tag = kernel.tags.get(loop)
    return bool(read) and any(
        name == loop or (is_hardware(tag) and kernel.tags.get(name) == tag)
        for statement in kernel.writers(*read)
        for name in statement.nest
    )


def _equal(value: Expr | None, other: Expr) -> bool:
    return value is not None and not monomials(value - other)


def _product(monomial: _Monomial) -> Expr:
    return reduce(mul, monomial) if monomial else ONE


@dataclass(frozen=True)
class _Walk:
    """An access, and the iterations that `loop` leaves by going up by `step`.

    The sizes are the first dimensions of `starts`, so that its least point has the least sizes.
    """

    kernel: Kernel
    access: Access
    loop: str
    names: tuple[str, ...]
    starts: Points
    step: int

    @staticmethod
    def along(kernel: Kernel, site: Site, access: Access, loop: str) -> _Walk:
        names = (*kernel.sizes, *site.loops)
        here = [*split_domain(kernel.assumptions, kernel)[0], *site.conditions]

        def starts(step: Expr, extra: tuple[str, ...] = ()) -> Points:
            there = [substitute(c, {loop: Var(loop) + step}) for c in site.conditions]
            return make_set((*names, *extra), [*here, *there, compare(step, ">", 0)], ())

        step = 1
        if starts(ONE).empty and not (apart := starts(Var(_STEP), (_STEP,))).empty:
            step = constant_range(apart, len(names))[0] or 1
        return _Walk(kernel, access, loop, names, starts(Const(step)), step)

    @property
    def moves(self) -> bool:
        return not self.starts.empty

    @property
    def offset(self) -> Expr:
        return self.kernel.arrays[self.access.name].offset(self.access.indices)

    def _change(self, expr: Expr) -> Expr:
        return simplify(substitute(expr, {self.loop: Var(self.loop) + self.step}) - expr)

    def _is_still(self, atom: Expr) -> bool:
        """Whether `atom` is an exclusive or of what stays the same, as within a swizzled chunk."""
        return is_operation(atom, "^") and all(
            is_affine(change, self.names)
            and constant_range(image(self.starts, self.names, change)) == (0, 0)
            for change in map(self._change, children(atom))
        )

    def parts(self) -> dict[_Monomial, Expr]:
        """The change of the offset, as a factor for each product of what does not change."""
        moving: dict[_Monomial, Linear] = {}
        for monomial, coefficient in monomials(self.offset).items():
            ours = tuple(a for a in monomial if self.loop in free_variables(a))
            if not all(map(self._is_still, ours)):
                rest = tuple(a for a in monomial if a not in ours)
                moving[rest] = moving.get(rest, Linear()).plus(linear(_product(ours)), coefficient)
        return {rest: self._change(form.expr()) for rest, form in moving.items()}

    def stride(self) -> Expr | None:
        total = Linear()
        starts = self.starts if self.moves else make_set(self.names, (), ())
        for monomial, change in self.parts().items():
            if not is_affine(change, self.names):
                return None
            low, high = constant_range(image(starts, self.names, change))
            if low is None or low != high or low % self.step:
                return None
            if low and not free_variables(_product(monomial)) <= set(self.kernel.sizes):
                return None
            total = total.plus(linear(_product(monomial)), low // self.step)
        return None if accesses(total.expr()) else self._as_written(total.expr())

    def _as_written(self, value: Expr) -> Expr:
        """`value`, in the form of one of the array's own strides if it is a multiple of one."""
        terms = monomials(value)
        divisor = math.gcd(*terms.values())
        for own in self.kernel.arrays[self.access.name].strides()[0] if len(terms) > 1 else ():
            for factor in (1, -1, divisor, -divisor):
                if _equal(value, factor * own):
                    return simplify(factor * own)
        return value

    def samples(self, sizes: Mapping[str, int] | None, least: int) -> Iterator[Move]:
        """Moves at `sizes`, or at the least from `least` on, that are likely to differ."""
        wanted = [compare(Var(name), ">=", least + n) for n, name in enumerate(self.kernel.sizes)]
        if sizes is not None:
            wanted = [compare(Var(name), "==", value) for name, value in sizes.items()]
        starts = self.starts & make_set(self.names, wanted, ())
        if (first := self._least(starts)) is None:
            return
        yield self._move(first)
        fixed = [compare(Var(name), "==", first[name]) for name in self.kernel.sizes]
        starts &= make_set(self.names, fixed, ())
        changes = [c for c in self.parts().values() if is_affine(c, self.names)]
        for expr in (*changes, *map(Var, self.names[len(fixed) :])):
            other = compare(expr, "!=", evaluate(expr, first))
            if point := self._least(starts & make_set(self.names, [other], ())):
                yield self._move(point)

    def _least(self, points: Points) -> dict[str, int] | None:
        point = points.first()
        return None if point is None else dict(zip(self.names, point, strict=True))

    def _move(self, point: Mapping[str, int]) -> Move:
        sizes = {name: point[name] for name in self.kernel.sizes}
        iteration = {name: value for name, value in point.items() if name not in sizes}
        return Move(str(self.access), iteration, sizes, evaluate(self._change(self.offset), point))


def _witness(walks: list[_Walk]) -> tuple[Move, Move] | None:
    """Two moves at the same sizes that differ."""
    for least in (0, 2, 4, 16, 64, 1024, 2**20):
        try:
            for first in walks[0].samples(None, least):
                for walk in walks:
                    for move in walk.samples(first.sizes, least):
                        if move.elements != first.elements:
                            return first, move
                break
        except ArgumentError:  # An index divides by a size that is 0 here.
            continue
    return None
