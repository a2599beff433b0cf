"""From isl's sets and functions back to expressions, as one would write them."""

from collections.abc import Sequence

import islpy as isl

from xfbench.ir.affine import Linear, interval, linear, simplify
from xfbench.ir.expr import (
    FALSE,
    TRUE,
    ZERO,
    Binary,
    Const,
    Expr,
    Select,
    Var,
    all_of,
    any_of,
    compare,
    extremum,
)
from xfbench.poly.relations import coalesce
from xfbench.poly.solver import IN, PARAM


def _scaled_form(aff: isl.Aff, dims: Sequence[str]) -> tuple[Linear, int]:
    """`aff` as an integer linear form and its denominator."""
    denominator = aff.get_denominator_val().to_python()
    if denominator != 1:
        aff = aff.scale_val(aff.get_denominator_val())
    form = Linear({}, aff.get_constant_val().to_python())
    params = [aff.get_dim_name(PARAM, n) or "" for n in range(aff.dim(PARAM))]
    for kind, names in ((PARAM, params), (IN, dims)):
        for number, name in enumerate(names):
            if coefficient := aff.get_coefficient_val(kind, number).to_python():
                form.terms[Var(name)] = coefficient
    for number in range(aff.dim(isl.dim_type.div)):
        if coefficient := aff.get_coefficient_val(isl.dim_type.div, number).to_python():
            form = form.plus(linear(from_aff(aff.get_div(number), dims)), coefficient)
    return form, denominator


def from_aff(aff: isl.Aff, dims: Sequence[str] = ()) -> Expr:
    """`aff`, rounded down, as an expression in the parameters and `dims`."""
    form, denominator = _scaled_form(aff, dims)
    return simplify(form.expr() // denominator)


def linear_constraints(piece: isl.BasicSet, dims: Sequence[str]) -> list[tuple[Linear, bool]]:
    """Each constraint of `piece` as a form that is >= 0, or == 0 where the flag is set."""
    return [(_scaled_form(c.get_aff(), dims)[0], c.is_equality()) for c in piece.get_constraints()]


def as_comparison(form: Linear, equality: bool) -> Expr:
    """`form >= 0` or `form == 0` as one would write it."""
    for atom, coefficient in list(form.terms.items()):
        if isinstance(atom, Binary) and atom.op == "//" and isinstance(atom.right, Const):
            # d*(x // d) is x - x % d, which often cancels.
            times, left_over = divmod(coefficient, linear(atom.right).constant)
            other = form.plus(Linear({atom: coefficient}), -1)
            other = other.plus(linear(atom.left - atom.left % atom.right), times)
            if not left_over and len(other.terms) < len(form.terms):
                form = other
    if not equality and interval(form.expr(), {})[0] >= 0:
        return TRUE
    terms = sorted(form.terms.items(), key=lambda term: -abs(term[1]))
    larger = Linear({atom: c for atom, c in terms if c > 0})
    smaller = Linear({atom: -c for atom, c in terms if c < 0})
    if not smaller.terms:
        return compare(larger.expr(), "==" if equality else ">=", -form.constant)
    if not equality and not larger.terms:
        return compare(smaller.expr(), "<", form.constant + 1)
    if equality or form.constant >= 0:
        larger.constant = form.constant
        return compare(smaller.expr(), "==" if equality else "<=", larger.expr())
    smaller.constant = -form.constant - 1
    return compare(smaller.expr(), "<", larger.expr())


def conditions_of(points: isl.Set, dims: Sequence[str]) -> list[Expr]:
    """Conditions whose conjunction is `points`, in the parameters and `dims`."""
    cases = [
        list(dict.fromkeys(as_comparison(*c) for c in linear_constraints(piece, dims)))
        for piece in coalesce(points.compute_divs()).compute_divs().get_basic_sets()
    ]
    cases = [[condition for condition in case if condition != TRUE] for case in cases]
    if not cases:
        return [FALSE]
    common = [condition for condition in cases[0] if all(condition in case for case in cases)]
    rests = [[condition for condition in case if condition not in common] for case in cases]
    return [*common, any_of(map(all_of, rests))] if all(rests) else common


def from_pw_aff(function: isl.PwAff, dims: Sequence[str] = ()) -> Expr:
    """An expression that equals `function` wherever that is defined."""
    pieces = function.coalesce().get_pieces()
    if not pieces:
        return ZERO
    where = function.domain()
    whole = [isl.PwAff.from_aff(aff).intersect_domain(where) for _, aff in pieces]
    values = [from_aff(aff, dims) for _, aff in pieces]
    for value, candidate in zip(values, whole, strict=True):
        if len(pieces) == 1 or candidate.ne_set(function).is_empty():
            return value
    if all(candidate.lt_set(function).is_empty() for candidate in whole):
        return extremum("min", values)
    if all(candidate.gt_set(function).is_empty() for candidate in whole):
        return extremum("max", values)
    result = values[-1]
    for (part, _), value in zip(pieces[-2::-1], values[-2::-1], strict=True):
        result = Select(all_of(conditions_of(part.gist(where), dims)), value, result)
    return result
