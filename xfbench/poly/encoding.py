"""From affine conditions to isl's sets, without its slow parser."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import islpy as isl

from xfbench.caching import cached
from xfbench.ir.affine import Linear, linear, slack
from xfbench.ir.expr import Binary, Call, Const, Expr, Select, Unary, Var, all_of, operands
from xfbench.ir.traverse import free_variables, substitute
from xfbench.poly.solver import CONTEXT, PARAM, SET, isl_value

#: isl simplifies a whole set for each row that it is given, so many rows go into several sets.
_BATCH = 12


class _Space(NamedTuple):
    """Named parameters, and `dims` variables that are called "@0", "@1" and so on."""

    params: tuple[str, ...]
    dims: int


@cached(1024)
def _local(space: _Space) -> isl.LocalSpace:
    made = isl.Space.set_alloc(CONTEXT, len(space.params), space.dims)
    for number, name in enumerate(space.params):
        made = made.set_dim_name(PARAM, number, name)
    return isl.LocalSpace.from_space(made)


def _sum(form: Linear, space: _Space) -> isl.PwAff:
    total = isl.PwAff.from_aff(isl.Aff.val_on_domain(_local(space), isl_value(form.constant)))
    for atom, factor in form.terms.items():
        total = total.add(_atom(atom, space).scale_val(isl_value(factor)))
    return total


@cached(4096)
def _atom(atom: Expr, space: _Space) -> isl.PwAff:
    def value(expr: Expr) -> isl.PwAff:
        return _sum(linear(expr), space)

    match atom:
        case Var(name) if name in space.params:
            return isl.PwAff.var_on_domain(_local(space), PARAM, space.params.index(name))
        case Var(name) if name[0] == "@":
            return isl.PwAff.var_on_domain(_local(space), SET, int(name[1:]))
        case Binary("//", left, Const(int(divisor))):
            return value(left).scale_down_val(isl_value(divisor)).floor()
        case Binary("%", left, Const() as divisor):
            return value(left - divisor * (left // divisor))
        case Call("min" | "max" as function, args):
            # In this order, ties are split as isl's parser splits them.
            return reduce(
                isl.PwAff.min if function == "min" else isl.PwAff.max, map(value, args[::-1])
            )
        case Call("abs", (arg,)):
            return value(arg).max(value(-arg))
        case Select(test, then, otherwise):
            chosen = _holding(test, space)
            rest = value(otherwise).subtract_domain(chosen)
            return value(then).intersect_domain(chosen).union_add(rest).coalesce()
    raise ValueError(f"not affine: {atom}")


@cached(4096)
def _holding(condition: Expr, space: _Space) -> isl.Set:
    everything = isl.Set.universe(_local(space).get_space())
    match condition:
        case Const(value):
            return everything if value else everything.complement()
        case Unary("not", operand):
            return _holding(operand, space).complement()
        case Binary("and", left, right):
            return _holding(left, space).intersect(_holding(right, space))
        case Binary("or", left, right):
            return _holding(left, space).union(_holding(right, space))
        case Binary("==", left, right):
            return _sum(linear(left - right), space).zero_set()
        case Binary("!=", left, right):
            return _sum(linear(left - right), space).non_zero_set()
    if (form := slack(condition)) is None:
        raise ValueError(f"not an affine condition: {condition}")
    return _sum(form, space).nonneg_set()


def _multiplied_out(form: Linear) -> Linear:
    """A form that is at least 0 where `form` is, without a lone quotient such as a loop bound's."""
    match [(atom, sign) for atom, sign in form.terms.items() if not isinstance(atom, Var)]:
        case [(Binary("//", left, Const(int(divisor))) as quotient, 1 | -1 as sign)] if divisor > 0:
            whole = form.plus(Linear({quotient: sign}), -1).times(divisor).plus(linear(left), sign)
            return whole if sign > 0 else whole.plus(Linear({}, divisor - 1))
    return form


@cached()
def _as_row(condition: Expr) -> tuple[bool, int, dict[str, int]] | None:
    """For a comparison of plain linear sides: whether it is `== 0` or `>= 0`, and of what."""
    if not isinstance(condition, Binary):
        return None
    form = linear(condition.left - condition.right) if condition.op == "==" else slack(condition)
    if form is None:
        return None
    form = form if condition.op == "==" else _multiplied_out(form)
    terms = {atom.name: factor for atom, factor in form.terms.items() if isinstance(atom, Var)}
    return (condition.op == "==", form.constant, terms) if len(terms) == len(form.terms) else None


class System(NamedTuple):
    """Conditions on numbered variables. Nests that differ only in names have equal ones.

    Each of `rows` says whether it is an equation, and has a constant and the coefficient of each
    column. The parameters are the first columns. The `others` have floors or cases.
    """

    space: _Space
    rows: tuple[tuple[bool, int, tuple[tuple[int, int], ...]], ...]
    others: tuple[Expr, ...]

    @staticmethod
    def of(dims: Sequence[str], conditions: Iterable[Expr], params: tuple[str, ...]) -> System:
        """`[params] -> { [dims] : conditions }`."""
        columns = {name: number for number, name in enumerate((*params, *dims))}
        rows, others = [], []
        for condition in dict.fromkeys(part for c in conditions for part in operands(c, "and")):
            if row := _as_row(condition):
                rows.append((*row[:2], tuple((columns[n], factor) for n, factor in row[2].items())))
            else:
                used = free_variables(condition).intersection(dims)
                numbered = {name: Var(f"@{columns[name] - len(params)}") for name in used}
                others.append(substitute(condition, numbered))
        return System(_Space(params, len(dims)), tuple(rows), tuple(others))

    def encode(self) -> isl.Set:
        """The set."""
        local, params = _local(self.space), len(self.space.params)
        pieces = [isl.BasicSet.universe(local.get_space())] * (len(self.rows) // _BATCH + 1)
        for number, (equation, constant, terms) in enumerate(self.rows):
            row = (isl.Constraint.alloc_equality if equation else isl.Constraint.alloc_inequality)(
                local
            )
            for column, factor in terms:
                place = (PARAM, column) if column < params else (SET, column - params)
                row = row.set_coefficient_val(*place, isl_value(factor))
            row = row.set_constant_val(isl_value(constant))
            pieces[number // _BATCH] = pieces[number // _BATCH].add_constraint(row)
        piece = reduce(isl.BasicSet.intersect, pieces)
        if not self.others:
            return piece.to_set()
        return piece.to_set().intersect(_holding(all_of(self.others), self.space))
