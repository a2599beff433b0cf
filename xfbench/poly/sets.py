"""The bridge to isl: expressions to sets and maps, and back.

Kernels hold no isl objects. Names are mangled on the way in, since isl reserves words such as
`mod` and reads only ASCII. Only Set and Map methods are relied on, as islpy upcasts nothing.
"""

import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

import islpy as isl

from xfbench.caching import cached
from xfbench.ir.affine import Linear, interval, is_affine_condition, linear, simplify
from xfbench.ir.expr import (
    FALSE,
    TRUE,
    ZERO,
    Binary,
    Call,
    Const,
    Constraint,
    Expr,
    Select,
    Unary,
    Var,
    all_of,
    any_of,
    compare,
    extremum,
    operands,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import free_variables, rewrite, walk

Union = TypeVar("Union", isl.Set, isl.Map)

PARAM, SET, IN, OUT, DIV = (
    isl.dim_type.param,
    isl.dim_type.set,
    isl.dim_type.in_,
    isl.dim_type.out,
    isl.dim_type.div,
)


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


def _tuple_text(names: Iterable[str], name: str = "") -> str:
    return f"{isl_name(name) if name else ''}[{', '.join(map(isl_name, names))}]"


@cached()
def _as_row(condition: Expr) -> tuple[Linear, bool] | None:
    """A comparison of plain linear sides as a form that is >= 0, or == 0 if the flag is set."""
    if not (isinstance(condition, Binary) and condition.op in ("<", "<=", ">", ">=", "==")):
        return None
    form = linear(condition.left - condition.right).times(-1 if condition.op[0] == "<" else 1)
    form.constant -= len(condition.op) == 1
    small = all(abs(number) < 2**31 for number in (form.constant, *form.terms.values()))
    plain = small and all(isinstance(atom, Var) for atom in form.terms)
    return (form, condition.op == "==") if plain else None


@cached(4096)
def _read(tuples: str, conditions: tuple[Expr, ...]) -> isl.Set:
    return isl.Set(f"{tuples} : {' and '.join(map(condition_text, conditions)) or 'true'} }}")


@cached(4096)
def _build(
    tuples: str, dims: tuple[str, ...], params: tuple[str, ...], conditions: tuple[Expr, ...]
) -> isl.Set:
    """A set in the space `tuples`. Plain rows go in directly, as isl's parser is slow."""
    places = {name: (PARAM, number) for number, name in enumerate(params)}
    places |= {name: (SET, number) for number, name in enumerate(dims)}
    space = _read(tuples, ()).get_space()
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
    return points.intersect(_read(tuples, tuple(others))) if others else points


def make_set(
    dims: Sequence[str], conditions: Iterable[Expr], params: Sequence[str], name: str = ""
) -> isl.Set:
    """`[params] -> { name[dims] : conditions }`. The conditions must be affine."""
    tuples = f"{_tuple_text(params)} -> {{ {_tuple_text(dims, name)}"
    return _build(tuples, tuple(dims), tuple(params), tuple(conditions))


def make_relation(
    inputs: Sequence[str],
    outputs: Sequence[str],
    conditions: Iterable[Expr],
    params: Sequence[str],
    names: tuple[str, str] = ("", ""),
) -> isl.Map:
    """`[params] -> { [inputs] -> [outputs] : conditions }`. All variable names must differ."""
    space = f"{_tuple_text(inputs, names[0])} -> {_tuple_text(outputs, names[1])}"
    tuples = f"{_tuple_text(params)} -> {{ [{space}]"
    return _build(tuples, (*inputs, *outputs), tuple(params), tuple(conditions)).unwrap()


def make_map(
    dims: Sequence[str],
    values: Sequence[Expr | None],
    params: Sequence[str],
    conditions: Iterable[Expr] = (),
    names: tuple[str, str] = ("", ""),
) -> isl.Map:
    """`[params] -> { [dims] -> [values] : conditions }`. None leaves an output free."""
    outputs = [f"#{number}" for number in range(len(values))]
    pairs = zip(outputs, values, strict=True)
    equations = [compare(Var(output), "==", value) for output, value in pairs if value is not None]
    return make_relation(dims, outputs, [*equations, *conditions], params, names)


def split_domain(domain: Iterable[Constraint], kernel: Kernel) -> tuple[list[Expr], list[Expr]]:
    """The conditions of `domain` that isl can express, and those that depend on data."""
    affine: list[Expr] = []
    dynamic: list[Expr] = []
    for constraint in domain:
        for part in operands(constraint.expr, "and"):
            (affine if is_affine_condition(part, kernel.integers) else dynamic).append(part)
    return affine, dynamic


def domain_set(
    kernel: Kernel, dims: Sequence[str], domain: Iterable[Constraint], name: str = ""
) -> isl.Set:
    """The iterations of `dims` that the affine part of `domain` and the assumptions allow."""
    conditions, _ = split_domain([*kernel.assumptions, *domain], kernel)
    return make_set(dims, conditions, kernel.sizes, name)


def _names(space: isl.Space, kind: isl.dim_type) -> list[str]:
    return [user_name(space.get_dim_name(kind, n) or "") for n in range(space.dim(kind))]


def _scaled_form(aff: isl.Aff, dims: Sequence[str]) -> tuple[Linear, int]:
    """`aff` as an integer linear form and its denominator."""
    denominator = aff.get_denominator_val().to_python()
    if denominator != 1:
        aff = aff.scale_val(aff.get_denominator_val())
    form = Linear({}, aff.get_constant_val().to_python())
    for kind, names in ((PARAM, _names(aff.get_domain_space(), PARAM)), (IN, dims)):
        for number, name in enumerate(names):
            if coefficient := aff.get_coefficient_val(kind, number).to_python():
                form.terms[Var(name)] = coefficient
    for number in range(aff.dim(DIV)):
        if coefficient := aff.get_coefficient_val(DIV, number).to_python():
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


def from_set(points: isl.Set, dims: Sequence[str] | None = None) -> list[Expr]:
    """Conditions whose conjunction is `points`, in the parameters and `dims`."""
    names = _names(points.get_space(), SET) if dims is None else dims
    cases = [
        list(dict.fromkeys(as_comparison(*c) for c in linear_constraints(piece, names)))
        for piece in points.compute_divs().coalesce().compute_divs().get_basic_sets()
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
        result = Select(all_of(from_set(part.gist(where), dims)), value, result)
    return result


def image(points: isl.Set, dims: Sequence[str], value: Expr) -> isl.Set:
    """The one-dimensional set of the values that the affine `value` takes on `points`."""
    params = sorted(free_variables(value).difference(dims))
    return points.reset_tuple_id().apply(make_map(dims, [value], params))


def constant_range(values: isl.Set, position: int = 0) -> tuple[int | None, int | None]:
    """The least and greatest value of one dimension over all sizes; None where there is none."""
    values = values.coalesce()  # isl would count an empty piece as the value 0.
    ends = values.dim_min_val(position), values.dim_max_val(position)
    low, high = (end.to_python() if end.is_int() else None for end in ends)
    return low, high


def coalesced(union: Union) -> Union:
    """The same set or relation in fewer pieces, unless isl fails on it, as it does on a few."""
    try:
        return union.coalesce()
    except isl.Error:
        return union


def isl_value(number: int) -> isl.Val:
    """`number` for isl. islpy itself converts only what fits 64 bits."""
    return isl.Val(str(number))


def first_point(points: isl.Set) -> tuple[int, ...] | None:
    """The first point of a set without parameters. An open dimension gets any value."""
    if points.is_empty():
        return None
    found = []
    for number in range(points.dim(SET)):
        found.append(_least(points, number))
        points = points.fix_val(SET, number, isl_value(found[-1]))
    return tuple(found)


def _least(points: isl.Set, number: int) -> int:
    """By bisection, since isl's lexmin and dim_min_val go wrong on some sets with divisions."""

    def sample(at_most: int | None = None) -> int | None:
        part = (
            points if at_most is None else points.upper_bound_val(SET, number, isl_value(at_most))
        )
        point = part.sample_point()
        return None if point.is_void() else int(point.get_coordinate_val(SET, number).to_python())

    value = sample()
    assert value is not None
    step = int(sample(value - 2**80) is None)
    while step:
        lower = sample(value - step)
        value, step = (value, step // 2) if lower is None else (lower, 2 * step)
    return value


def extreme_partner(pairs: isl.Map, last: bool) -> isl.Map:
    """The function to each tuple's lexicographically last, or first, partner.

    isl's optimiser is quick, but gives up on some sound relations. Then the definition serves.

    Raises:
        isl.Error: Some tuple has no such partner.
    """
    try:
        return pairs.lexmax() if last else pairs.lexmin()
    except isl.Error:
        order = isl.Map.lex_gt if last else isl.Map.lex_lt
        best = pairs.subtract(pairs.apply_range(order(pairs.get_space().range())))
        if not pairs.domain().is_subset(best.domain()):
            raise
        return best


def symbolic_range(values: isl.Set, position: int = 0) -> tuple[Expr, Expr] | None:
    """Bounds on one dimension in terms of the parameters: exact, unless those have many cases.

    None if it is unbounded. Where the set is empty the expressions mean nothing.
    """
    values = values.project_out(SET, position + 1, values.dim(SET) - position - 1)
    values = values.project_out(SET, 0, position).coalesce()
    if not values.is_bounded():
        return None
    low, high = values.dim_min(0).coalesce(), values.dim_max(0).coalesce()
    # Strides make those cases, and comparing them with each other can take minutes.
    if max(low.n_piece(), high.n_piece()) > 4 and (wider := values.remove_divs()).is_bounded():
        low, high = wider.dim_min(0), wider.dim_max(0)
    return from_pw_aff(low), from_pw_aff(high)
