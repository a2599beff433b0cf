"""The ends and strides of a set's dimensions."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import islpy as isl

from xfbench.ir.affine import Linear
from xfbench.ir.expr import Expr, Var
from xfbench.poly.decoding import from_aff, from_pw_aff
from xfbench.poly.relations import Points
from xfbench.poly.sets import coalesced, relaxed
from xfbench.poly.solver import IN, OUT, SET, isl_value, operation, solving


@operation
def constant_range(values: Points, position: int = 0) -> tuple[int | None, int | None]:
    """The least and greatest value of one dimension over all sizes; None where there is none."""
    pieces = coalesced(values).set  # isl would count an empty piece as the value 0.
    ends = pieces.dim_min_val(position), pieces.dim_max_val(position)
    low, high = (end.to_python() if end.is_int() else None for end in ends)
    return low, high


def constant_bounds(values: Points, position: int = 0) -> tuple[int, int] | None:
    """The `constant_range`, if it has both ends."""
    low, high = constant_range(values, position)
    return None if low is None or high is None else (low, high)


@solving
def has_bounds(values: Points, position: int) -> tuple[bool, bool]:
    """Whether something bounds a dimension from below, and from above. Other dimensions may."""
    plain = relaxed(values).set  # isl takes a stride, or what defines a quotient, for a bound.
    return plain.dim_has_lower_bound(SET, position), plain.dim_has_upper_bound(SET, position)


def least(values: Points, outer: Sequence[str] = ()) -> Expr | None:
    """The least last coordinate in terms of the parameters and the `outer` ones, if isl finds one.

    Where the set is empty the expression means nothing.
    """
    return _extreme(coalesced(values), tuple(outer), False)


def greatest(values: Points, outer: Sequence[str] = ()) -> Expr | None:
    """As `least`."""
    return _extreme(coalesced(values), tuple(outer), True)


@operation
def _extreme(values: Points, outer: tuple[str, ...], last: bool) -> Expr | None:
    if has_bounds(values, len(outer))[last]:
        pairs = isl.Map.from_range(values.set).move_dims(IN, 0, OUT, 0, len(outer))
        with suppress(isl.Error):
            return from_pw_aff(pairs.dim_max(0) if last else pairs.dim_min(0), outer)
    return None


@solving
def sole_value(values: Points) -> Expr | None:
    """The only point of a one-dimensional set, if it never has more."""
    return least(values) if values.bounded and values.set.is_singleton() else None


@solving
def lower_bounds(values: Points) -> list[Expr]:
    """The expressions of which one or another is where a one-dimensional set starts."""
    pieces = relaxed(values).set.dim_min(0).get_pieces() if has_bounds(values, 0)[0] else []
    return [from_aff(aff) for _, aff in pieces]


@solving
def symbolic_range(values: Points) -> tuple[Expr, Expr] | None:
    """Bounds on a one-dimensional set, if it has any: exact, unless those have many cases."""
    exact = coalesced(values).set
    if not exact.is_bounded():
        return None
    low, high = exact.dim_min(0).coalesce(), exact.dim_max(0).coalesce()
    # Strides make those cases, and comparing them with each other can take minutes.
    if max(low.n_piece(), high.n_piece()) > 4 and (wider := exact.remove_divs()).is_bounded():
        low, high = wider.dim_min(0), wider.dim_max(0)
    return from_pw_aff(low), from_pw_aff(high)


@solving
def stride(values: Points) -> int:
    """The step between the values of the last dimension, at the same values of the others."""
    return 1 if values.empty else max(1, values.set.get_stride(values.dims - 1).to_python())


@solving
def lattice(values: Points, dims: Sequence[str]) -> tuple[int, Expr] | None:
    """A step above 1 and an offset, in the other `dims`, on which the last always lies."""
    info = values.set.get_stride_info(len(dims) - 1)
    step = info.get_stride().to_python()
    if step == 1 or info.get_offset().get_denominator_val().to_python() != 1:
        return None
    return step, from_aff(info.get_offset(), dims)


def solved_for(loop: str, forms: Iterable[Linear]) -> tuple[list[Expr], list[Expr]]:
    """The lower and the upper bounds on `loop` that follow if each of `forms` is at least 0."""
    lower: list[Expr] = []
    upper: list[Expr] = []
    for form in forms:
        factor = form.terms.get(Var(loop), 0)
        rest = form.plus(Linear({Var(loop): factor}), -1)
        if factor:
            end = (Linear({}, factor - 1).plus(rest, -1) if factor > 0 else rest).expr()
            (lower if factor > 0 else upper).append(end if abs(factor) == 1 else end // abs(factor))
    return lower, upper


@solving
def with_open_ends_cut(points: Points, length: int) -> tuple[Points, list[int]]:
    """A set without parameters with `length` values of each open dimension, and which those are."""
    cut = []
    for number in range(0 if points.bounded or points.empty else points.dims):
        low, high = constant_range(points, number)
        if low is None or high is None:
            start = low if low is not None else 0 if high is None else high + 1 - length
            part = points.set.lower_bound_val(SET, number, isl_value(start))
            points = Points(part.upper_bound_val(SET, number, isl_value(start + length - 1)))
            cut.append(number)
    return points, cut
