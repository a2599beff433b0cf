"""From affine conditions to isl's sets.

Names are mangled, since isl reserves words such as `mod` and reads only ASCII.
"""

import re
from collections.abc import Iterable

import islpy as isl

from xfbench.caching import cached
from xfbench.ir.affine import Linear, linear
from xfbench.ir.expr import Binary, Call, Const, Expr, Select, Unary, Var, all_of, any_of, operands
from xfbench.ir.traverse import rewrite, walk
from xfbench.poly.solver import CONTEXT, PARAM, SET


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


def _tuple_text(names: Iterable[str]) -> str:
    return f"[{', '.join(map(isl_name, names))}]"


def slack(condition: Expr) -> Linear | None:
    """The form that is at least 0 where an inequality of integers holds; None for other things."""
    if not (isinstance(condition, Binary) and condition.op in ("<", "<=", ">", ">=")):
        return None
    form = linear(condition.left - condition.right).times(-1 if condition.op[0] == "<" else 1)
    form.constant -= len(condition.op) == 1
    return form


@cached()
def _as_row(condition: Expr) -> tuple[Linear, bool] | None:
    """A comparison of plain linear sides as a form that is >= 0, or == 0 if the flag is set."""
    if not isinstance(condition, Binary):
        return None
    form = linear(condition.left - condition.right) if condition.op == "==" else slack(condition)
    if form is None:
        return None
    small = all(abs(number) < 2**31 for number in (form.constant, *form.terms.values()))
    plain = small and all(isinstance(atom, Var) for atom in form.terms)
    return (form, condition.op == "==") if plain else None


@cached(4096)
def _read(dims: tuple[str, ...], params: tuple[str, ...], conditions: tuple[Expr, ...]) -> isl.Set:
    text = " and ".join(map(condition_text, conditions)) or "true"
    return isl.Set(f"{_tuple_text(params)} -> {{ {_tuple_text(dims)} : {text} }}", CONTEXT)


def encode(dims: tuple[str, ...], conditions: Iterable[Expr], params: tuple[str, ...]) -> isl.Set:
    """`[params] -> { [dims] : conditions }`. Plain rows go in directly: isl's parser is slow."""
    places = {name: (PARAM, number) for number, name in enumerate(params)}
    places |= {name: (SET, number) for number, name in enumerate(dims)}
    space = _read(dims, params, ()).get_space()
    local, piece = isl.LocalSpace.from_space(space), isl.BasicSet.universe(space)
    others = []
    for condition in dict.fromkeys(part for c in conditions for part in operands(c, "and")):
        row = _as_row(condition)
        if row is None:
            others.append(condition)
            continue
        allocate = isl.Constraint.alloc_equality if row[1] else isl.Constraint.alloc_inequality
        constraint = allocate(local).set_constant_val(row[0].constant)
        for atom, coefficient in row[0].terms.items():
            assert isinstance(atom, Var)
            constraint = constraint.set_coefficient_val(*places[atom.name], coefficient)
        piece = piece.add_constraint(constraint)
    points = isl.Set.from_basic_set(piece)
    return points.intersect(_read(dims, params, tuple(others))) if others else points
