"""Counting and listing the integer points of a set.

Counting sums a polynomial over one variable at a time in closed form, so its cost does not grow
with the sizes. A variable with several bounds splits the set into chambers in each of which one
lower and one upper bound decide. One with a coefficient other than 1 is first given that
coefficient, by taking the other variables in residue classes.
"""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction

import islpy as isl

from xfbench import limits
from xfbench.caching import cached
from xfbench.ir.affine import Linear, linear
from xfbench.ir.expr import Binary, Expr, Var
from xfbench.poly.relations import Points, coalesce
from xfbench.poly.sets import inequalities
from xfbench.poly.solver import SET, isl_value, operation, solving

#: A coefficient for each variable, and then a constant. As a constraint, it is at least 0.
Row = tuple[int, ...]
#: The coefficient of each monomial, which is given by its exponents.
Polynomial = dict[tuple[int, ...], Fraction]
Box = dict[int, tuple[float, float]]


@solving
def first_points(points: Points, limit: int, dim: int = 0) -> list[tuple[int, ...]]:
    """The lexicographically first `limit` points of a bounded set without parameters.

    isl lists points in an order of its own, so the set is first cut down to size.
    """
    if limit <= 0:
        return []
    if (found := _at_most(points.set, limit)) is not None:
        return _coordinates(found)

    def up_to(end: int) -> list[isl.Point] | None:
        return _at_most(points.set.upper_bound_val(SET, dim, isl_value(end)), limit)

    fits, step = (points.first() or ())[dim] - 1, 1
    while up_to(fits + step) is not None:
        fits, step = fits + step, 2 * step
    while step := step // 2:
        fits += step * (up_to(fits + step) is not None)
    first = _coordinates(up_to(fits) or [])
    following = Points(points.set.fix_val(SET, dim, isl_value(fits + 1)))
    return first + first_points(following, limit - len(first), dim + 1)


def all_points(points: Points) -> list[tuple[int, ...]]:
    """The points of a bounded set without parameters, in lexicographic order."""
    return first_points(points, 2**63)


def _at_most(points: isl.Set, limit: int) -> list[isl.Point] | None:
    """All the points, or None if there are more than `limit`."""
    found: list[isl.Point] = []

    def keep(point: isl.Point) -> isl.stat:
        found.append(point)
        return isl.stat.error if len(found) > limit else isl.stat.ok

    try:
        points.foreach_point(keep)  # type: ignore[arg-type]
    except isl.Error:
        if len(found) <= limit:
            raise
        return None
    return found


def _coordinates(points: list[isl.Point]) -> list[tuple[int, ...]]:
    """Read from each point's text, which is quicker than asking for each coordinate."""
    return sorted(tuple(map(int, re.findall(r"(?<![\w-])-?\d+", str(point)))) for point in points)


@operation
def count_points(points: Points) -> int:
    """The exact number of points of a bounded set without parameters."""
    names = [f"x{number}" for number in range(points.dims)]
    pieces = coalesce(points.set).compute_divs().make_disjoint().get_basic_sets()
    systems = (inequalities(Points(p.to_set()), names) for p in pieces if not p.is_empty())
    return sum(math.prod(map(_count, _components(_rows(forms, names)))) for forms in systems)


def _rows(constraints: list[Linear], names: list[str]) -> list[Row]:
    """The constraints as rows. Each quotient becomes a variable, which the others determine."""
    columns: dict[Expr, None] = dict.fromkeys(map(Var, names))
    forms: list[Linear] = []

    def add(form: Linear) -> None:
        for atom, coefficient in list(form.terms.items()):
            if isinstance(atom, Binary) and atom.op == "%":
                quotient = Linear({Binary("//", atom.left, atom.right): 1})
                value = linear(atom.left).plus(quotient, -linear(atom.right).constant)
                return add(form.plus(Linear({atom: 1}), -coefficient).plus(value, coefficient))
        forms.append(form)
        for atom in form.terms:
            if atom not in columns and isinstance(atom, Binary):
                columns[atom] = None
                divisor = linear(atom.right).constant
                rest = linear(atom.left).plus(Linear({atom: divisor}), -1)
                add(rest)
                add(Linear({}, divisor - 1).plus(rest, -1))

    for form in constraints:
        add(form)
    return [(*(form.terms.get(atom, 0) for atom in columns), form.constant) for form in forms]


def _components(rows: list[Row]) -> Iterator[tuple[Row, ...]]:
    """The systems that share no variable, each with only its own columns."""
    groups: list[set[int]] = []
    for row in rows:
        used = {n for n, coefficient in enumerate(row[:-1]) if coefficient}
        joined = used.union(*(group for group in groups if group & used))
        groups = [group for group in groups if not group & used] + ([joined] if used else [])
    for group in map(sorted, groups):
        mine = (row for row in rows if any(row[n] for n in group))
        yield tuple((*(row[n] for n in group), row[-1]) for row in mine)


@cached(4096)
def _count(rows: tuple[Row, ...]) -> int:
    width = len(rows[0]) - 1
    return int(_sum(rows, {(0,) * width: Fraction(1)}, tuple(range(width))))


def _sum(
    given: Iterable[Row], weight: Polynomial, free: tuple[int, ...], first: int | None = None
) -> Fraction:
    """The sum of `weight` over the values of the variables `free` that satisfy the rows."""
    limits.check_time()
    if (simplified := _simplify(given, free)) is None:
        return Fraction(0)
    rows, box = simplified
    if not free:
        return sum(weight.values(), Fraction(0))
    if (pinned := next((n for n in free if _length(box, n) == 1), None)) is not None:
        value = (*[0] * (len(rows[0]) - 1), int(box[pinned][0]))
        rows = [_substitute(row, pinned, value) for row in rows]
        rest = tuple(n for n in free if n != pinned)
        return _sum(rows, _compose(weight, pinned, value), rest, None if first == pinned else first)
    x = min(free, key=lambda n: _cost(rows, box, n)) if first is None else first
    moduli = _moduli(rows, x)
    if not moduli:
        return _eliminate(rows, weight, free, x)
    if _length(box, x) <= math.prod(min(m, _length(box, y)) for y, m in moduli.items()):
        moduli = {x: int(_length(box, x))}
    total = Fraction(0)
    for residues in itertools.product(*(_residues(box, y, m) for y, m in moduli.items())):
        part, scaled = rows, weight
        for (y, modulus), residue in zip(moduli.items(), residues, strict=True):
            value = (*(modulus * (n == y) for n in range(len(rows[0]) - 1)), residue)
            part = [_substitute(row, y, value) for row in part]
            scaled = _compose(scaled, y, value)
        total += _sum(part, scaled, free, x)
    return total


def _simplify(given: Iterable[Row], free: tuple[int, ...]) -> tuple[list[Row], Box] | None:
    """The rows with a box around them and without those that it implies; None if it is empty."""
    tightest: dict[Row, int] = {}
    for *coefficients, constant in given:
        if divisor := math.gcd(*coefficients):
            key = tuple(c // divisor for c in coefficients)
            tightest[key] = min(constant // divisor, tightest.get(key, constant // divisor))
        elif constant < 0:
            return None
    rows = [(*key, constant) for key, constant in tightest.items()]
    box: Box = dict.fromkeys(free, (-math.inf, math.inf))
    for row in sorted(rows, key=lambda r: -r[:-1].count(0)) * 2:
        for n in (n for n in free if row[n]):
            rest = row[-1] + sum(row[k] * box[k][row[k] > 0] for k in free if row[k] and k != n)
            if rest != math.inf:
                low, high = box[n]
                end = rest // abs(row[n])
                box[n] = (max(low, -end), high) if row[n] > 0 else (low, min(high, end))
                if box[n][0] > box[n][1]:
                    return None
    kept = [r for r in rows if r[-1] + sum(r[k] * box[k][r[k] < 0] for k in free if r[k]) < 0]
    for n, ends in box.items():
        for sign, end in zip((1, -1), ends, strict=True):
            if abs(end) != math.inf:
                kept.append((*(sign * (k == n) for k in range(len(rows[0]) - 1)), -sign * int(end)))
    return kept, box


def _length(box: Box, n: int) -> float:
    return box[n][1] - box[n][0] + 1


def _residues(box: Box, n: int, modulus: int) -> range:
    if _length(box, n) <= modulus:
        return range(int(box[n][0]), int(box[n][1]) + 1)
    return range(modulus)


def _moduli(rows: list[Row], x: int) -> dict[int, int]:
    """The residue classes in which to take other variables so that `x` has coefficient 1."""
    moduli: dict[int, int] = {}
    for row in rows:
        for y, coefficient in enumerate(row[:-1] if row[x] else ()):
            if coefficient % row[x]:
                modulus = abs(row[x]) // math.gcd(row[x], coefficient)
                moduli[y] = math.lcm(moduli.get(y, 1), modulus)
    return moduli


def _cost(rows: list[Row], box: Box, x: int) -> float:
    classes = math.prod(min(m, _length(box, y)) for y, m in _moduli(rows, x).items())
    chambers = sum(row[x] > 0 for row in rows) * sum(row[x] < 0 for row in rows)
    return min(classes * chambers, _length(box, x))


def _eliminate(rows: list[Row], weight: Polynomial, free: tuple[int, ...], x: int) -> Fraction:
    zero = (0,) * len(rows[0])
    lowers = [_minus(zero, _substitute(row, x, zero)) for row in rows if row[x] > 0]
    uppers = [_substitute(row, x, zero) for row in rows if row[x] < 0]
    others = [row for row in rows if not row[x]]
    rest = tuple(n for n in free if n != x)
    running: Polynomial = {}
    for exponents, coefficient in weight.items():
        for power, factor in enumerate(_power_sum(exponents[x])):
            _add(running, (*exponents[:x], power, *exponents[x + 1 :]), coefficient * factor)
    total = Fraction(0)
    for (i, lower), (j, upper) in itertools.product(enumerate(lowers), enumerate(uppers)):
        # Ties go to the earlier bound, so that the chambers do not overlap.
        chamber = [_minus(lower, other, k < i) for k, other in enumerate(lowers)]
        chamber += [_minus(other, upper, k < j) for k, other in enumerate(uppers)]
        summed = _compose(running, x, upper)
        for exponents, coefficient in _compose(running, x, _minus(lower, zero, True)).items():
            _add(summed, exponents, -coefficient)
        total += _sum([*others, *chamber, _minus(upper, lower)], summed, rest)
    return total


def _minus(left: Row, right: Row, strictly: bool = False) -> Row:
    *coefficients, constant = (a - b for a, b in zip(left, right, strict=True))
    return (*coefficients, constant - strictly)


def _substitute(row: Row, x: int, value: Row) -> Row:
    return tuple(c * (n != x) + row[x] * value[n] for n, c in enumerate(row))


def _add(polynomial: Polynomial, exponents: tuple[int, ...], amount: Fraction) -> None:
    if amount:
        polynomial[exponents] = polynomial.get(exponents, 0) + amount


def _compose(polynomial: Polynomial, x: int, value: Row) -> Polynomial:
    """`polynomial` with `value` for the variable `x`, by Horner's rule."""
    result: Polynomial = {}
    for power in range(max((e[x] for e in polynomial), default=0), -1, -1):
        previous, result = result, {}
        for exponents, coefficient in previous.items():
            for n, factor in enumerate(value):
                if factor:
                    raised = tuple(e + (k == n) for k, e in enumerate(exponents))
                    _add(result, raised, coefficient * factor)
        for exponents, coefficient in polynomial.items():
            if exponents[x] == power:
                _add(result, (*exponents[:x], 0, *exponents[x + 1 :]), coefficient)
    return result


@cached()
def _power_sum(power: int) -> tuple[Fraction, ...]:
    """The coefficients, in n, of the sum of x**power for x from 0 to n."""
    result = [Fraction(math.comb(power + 1, k)) for k in range(power + 2)]
    for lower in range(power):
        for k, coefficient in enumerate(_power_sum(lower)):
            result[k] -= math.comb(power + 1, lower) * coefficient
    return tuple(coefficient / (power + 1) for coefficient in result)
