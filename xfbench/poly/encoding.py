"""From affine conditions to isl's sets.

Names are mangled, since isl reserves words such as `mod` and reads only ASCII.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import islpy as isl

from xfbench.caching import cached
from xfbench.ir.affine import linear, slack
from xfbench.ir.expr import Binary, Call, Const, Expr, Select, Unary, Var, all_of, any_of, operands
from xfbench.ir.traverse import free_variables, rewrite, substitute, walk
from xfbench.poly.solver import CONTEXT, PARAM, SET, isl_value


@cached(4096)
def isl_name(name: str) -> str:
    """The name under which isl knows a variable, statement or array."""
    return "v" + re.sub(r"[^A-Ya-z0-9_]", lambda m: f"Z{ord(m[0]):x}Z", name)


def user_name(name: str) -> str:
    """The inverse of `isl_name`."""
    return re.sub(r"Z([0-9a-f]+)Z", lambda m: chr(int(m[1], 16)), name[1:])


def _affine_text(expr: Expr) -> str:
    form = linear(expr)
    terms = [f"{coefficient}*{_atom_text(atom)}" for atom, coefficient in form.terms.items()]
    return " + ".join([*terms, str(form.constant)]).replace("+ -", "- ")


def _atom_text(atom: Expr) -> str:
    match atom:
        case Var(name):
            return isl_name(name)
        case Binary("//", left, Const(divisor)):
            return f"floor(({_affine_text(left)})/{divisor})"
        case Binary("%", left, Const() as divisor):
            return f"({_affine_text(left - divisor * (left // divisor))})"
        case Call("min" | "max" as function, args):
            return f"({function}({', '.join(map(_affine_text, args))}))"
        case Call("abs", (arg,)):
            return f"(max({_affine_text(arg)}, {_affine_text(-arg)}))"
    raise ValueError(f"not affine: {atom}")


@cached()
def condition_text(expr: Expr) -> str:
    """An affine condition in isl's syntax."""
    match expr:
        case Const(value):
            return "true" if value else "false"
        case Unary("not", operand):
            return f"(not ({condition_text(operand)}))"
        case Binary("and" | "or" as op, left, right):
            return f"({condition_text(left)} {op} {condition_text(right)})"
        case Binary(op, left, right):
            choice = next((node for node in walk(expr) if isinstance(node, Select)), None)
            if choice is not None:
                return condition_text(_by_cases(expr, choice))
            return f"{_affine_text(left - right)} {'=' if op == '==' else op} 0"
    raise ValueError(f"not an affine condition: {expr}")


def _by_cases(comparison: Expr, choice: Select) -> Expr:
    def taking(branch: Expr) -> Expr:
        return rewrite(comparison, lambda node: branch if node == choice else node)

    yes = all_of([choice.condition, taking(choice.then)])
    no = all_of([Unary("not", choice.condition), taking(choice.otherwise)])
    return any_of([yes, no])


@cached()
def _as_row(condition: Expr) -> tuple[bool, int, dict[str, int]] | None:
    """For a comparison of plain linear sides: whether it is `== 0` or `>= 0`, and of what."""
    if not isinstance(condition, Binary):
        return None
    form = linear(condition.left - condition.right) if condition.op == "==" else slack(condition)
    if form is None:
        return None
    terms = {atom.name: factor for atom, factor in form.terms.items() if isinstance(atom, Var)}
    return (condition.op == "==", form.constant, terms) if len(terms) == len(form.terms) else None


class System(NamedTuple):
    """Conditions on `dims` numbered variables. Nests that differ only in names have equal ones.

    Each of `rows` says whether it is an equation, and has a constant and the coefficient of each
    column. The parameters are the first columns. The `others` have floors or cases.
    """

    params: tuple[str, ...]
    dims: int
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
        return System(params, len(dims), tuple(rows), tuple(others))

    def encode(self) -> isl.Set:
        """The set. Plain rows go in directly, as isl's parser is slow."""
        local, params = _space(self.params, self.dims), len(self.params)
        piece = isl.BasicSet.universe(local.get_space())
        for equation, constant, terms in self.rows:
            row = (isl.Constraint.alloc_equality if equation else isl.Constraint.alloc_inequality)(
                local
            )
            for column, factor in terms:
                place = (PARAM, column) if column < params else (SET, column - params)
                row = row.set_coefficient_val(*place, isl_value(factor))
            piece = piece.add_constraint(row.set_constant_val(isl_value(constant)))
        if not self.others:
            return piece.to_set()
        return piece.to_set().intersect(_parsed(self._replace(rows=())))


@cached(1024)
def _space(params: tuple[str, ...], dims: int) -> isl.LocalSpace:
    space = isl.Space.set_alloc(CONTEXT, len(params), dims)
    for number, name in enumerate(params):
        space = space.set_dim_name(PARAM, number, isl_name(name))
    return isl.LocalSpace.from_space(space)


@cached(4096)
def _parsed(system: System) -> isl.Set:
    params = ", ".join(map(isl_name, system.params))
    dims = ", ".join(isl_name(f"@{number}") for number in range(system.dims))
    text = " and ".join(map(condition_text, system.others))
    return isl.Set(f"[{params}] -> {{ [{dims}] : {text} }}", CONTEXT)
