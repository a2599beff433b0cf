"""The length of an array's axis: one more than the largest index that is used on it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from xfbench import limits
from xfbench.caching import cached
from xfbench.frontend.inference.effort import count_cases, has_many_digits, index_within_reach
from xfbench.ir.affine import (
    Linear,
    integer_value,
    interval,
    is_affine,
    is_affine_condition,
    linear,
    monomials,
    simplify,
    slack,
)
from xfbench.ir.expr import (
    ZERO,
    Access,
    Binary,
    Call,
    Cast,
    Expr,
    Select,
    Unary,
    Var,
    compare,
    extremum,
    operands,
)
from xfbench.ir.traverse import free_variables, rewrite, variable_names, walk
from xfbench.poly import sets
from xfbench.poly.accesses import ArrayReference, Iterations
from xfbench.poly.bounds import greatest
from xfbench.poly.relations import Points


class Region(NamedTuple):
    """The iterations of `loops` that satisfy affine `conditions`."""

    loops: tuple[str, ...]
    conditions: tuple[Expr, ...]


class Extents:
    """Finds extents. Boxes need no isl, and statements that are alike share the work."""

    def __init__(
        self,
        sizes: Sequence[str],
        assumptions: Sequence[Expr],
        aliases: Mapping[str, Expr],
        like_loopy: bool = False,
    ) -> None:
        self.like_loopy = like_loopy
        self.sizes, self.assumptions, self.aliases = tuple(sizes), tuple(assumptions), aliases
        self.region = cached()(self._region)
        self.largest = cached()(self._largest)

    def _region(self, at: Iterations) -> Region:
        names = {*at.loops, *self.sizes}
        parts = (part for c in at.conditions for part in operands(self.known(c), "and"))
        kept, cases = [], 1
        for part in parts:
            # Leaving a condition out only widens the region.
            if is_affine_condition(part, names) and cases * count_cases(part) <= limits.CASES:
                kept.append(part)
                cases *= count_cases(part)
        return Region(at.loops, tuple(kept))

    def known(self, expr: Expr) -> Expr:
        """`expr` with each scalar that only names an affine value replaced by that value."""
        if not self.aliases:
            return expr
        return rewrite(expr, lambda n: self.aliases.get(n.name, n) if isinstance(n, Access) else n)

    def points(self, region: Region, *more: Expr) -> Points:
        """The region as a set, under the assumptions."""
        conditions = [*self.assumptions, *region.conditions, *more]
        params = [name for name in variable_names(*conditions) if name not in region.loops]
        return sets.make_set(region.loops, conditions, params)

    def of_axis(self, uses: Iterable[ArrayReference], axis: int) -> Expr | None:
        """The extent, or None if it depends on data."""
        found: dict[Expr, dict[tuple[Expr, Region], None]] = {}
        from_data = looped = False
        reaches = ((self.known(use.access.indices[axis]), self._reach(use, axis)) for use in uses)
        for index, region in dict.fromkeys(reaches):
            top = self.largest(index, region)
            from_data |= top is None
            if top is not None:
                looped |= bool(free_variables(index))
                found.setdefault(_expanded(top + 1), {})[index, region] = None
        if from_data and not looped:
            return None
        for extent in list(found):
            others = (other for other in found if other != extent)
            wider = next((o for o in others if self._covers(o, extent, found[extent])), None)
            if wider is not None:
                found[wider] |= found.pop(extent)
        return extremum("max", found)

    def _reach(self, use: ArrayReference, axis: int) -> Region:
        """Where an access counts. Conditions matter for `a[i + 1]`, and mostly not for `a[i]`.

        `a[i]` under a mask is as long as the loop, unless the mask stops at a size of its own.
        """
        loose = self.region(Iterations(use.loops, use.iterations.domain))
        if self.like_loopy or not use.iterations.guards:
            return loose
        exact, index = (
            self.region(Iterations(use.loops, use.iterations.constraints)),
            use.access.indices[axis],
        )
        tight, wide = self.largest(index, exact), self.largest(index, loose)
        if tight is None or wide is None or not isinstance(index, Var):
            return exact
        if not free_variables(wide):
            return exact if free_variables(tight) else loose
        return exact if isinstance(simplify(tight + 1), Var) else loose

    def _covers(self, wide: Expr, narrow: Expr, indices: Iterable[tuple[Expr, Region]]) -> bool:
        if (gap := integer_value(simplify(wide - narrow))) is not None:
            return gap >= 0
        for index, region in indices:
            index = index if is_affine(index, {*region.loops, *self.sizes}) else narrow - 1
            outside = compare(index, ">=", wide)
            if not is_affine_condition(outside, {*region.loops, *self.sizes}):
                ranges = dict.fromkeys(self.sizes, (1.0, float("inf")))
                return interval(_expanded(wide - narrow), ranges)[0] >= 0
            if not self.points(region, outside).empty:
                return False
        return True

    def _largest(self, index: Expr, region: Region) -> Expr | None:
        """The largest value of `index`, or a bound on it; None if there is none."""
        if not is_affine(index, {*region.loops, *self.sizes}):
            return self._bound(index, region)
        form = linear(index)
        bits = max(number.bit_length() for number in (form.constant, *form.terms.values()))
        limits.enforce("The number of bits of a number in an index", bits, limits.INDEX_BITS)
        if free_variables(index).isdisjoint(region.loops):
            return index
        if (corner := _in_box(index, region)) is not None:
            return corner
        index_within_reach(index)
        bounding = (c for c in region.conditions if free_variables(c) & free_variables(index))
        sized = not set(variable_names(*bounding)) <= set(region.loops)
        if len(form.terms) > 1 and has_many_digits(index, sized):
            return self._by_terms(form, region)
        # Without its strides, a domain gives an extent from which the size can be read back.
        plain = region._replace(conditions=tuple(c for c in region.conditions if not _strides(c)))
        top = self._by_isl(index, region)
        if top is not None and plain != region and free_variables(top) and not self.like_loopy:
            return self._by_isl(index, plain) or top
        return top

    def _by_terms(self, form: Linear, region: Region) -> Expr | None:
        """The sum of each term's largest value, where a digit may be any."""
        total = ZERO + form.constant
        for atom, factor in form.terms.items():
            if isinstance(atom, Binary) and atom.op == "%" and (base := integer_value(atom.right)):
                total += max(factor * (base - (1 if base > 0 else -1)), 0)
            elif (top := self.largest(factor * atom, region)) is not None:
                total += top
            else:
                return None
        return simplify(total)

    def _by_isl(self, index: Expr, region: Region) -> Expr | None:
        values = sets.image(self.points(region), region.loops, index)
        return ZERO - 1 if values.empty else greatest(values)

    def _bound(self, index: Expr, region: Region) -> Expr | None:
        """Interval arithmetic, on the understanding that factors and divisors are not negative."""

        def top(expr: Expr) -> Expr | None:
            return self.largest(expr, region)

        match index:
            case Cast(_, operand):
                return top(operand)
            case Unary("-", operand):
                return self._least_negated(operand, region)
            case Binary("%", _, right):
                return (limit := top(right)) and limit - 1
            case Binary("&", left, right):
                sides = (left, right) if integer_value(left) is not None else (right, left)
                masks = (m for m in sides if is_affine(m, {*region.loops, *self.sizes}))
                return next(
                    (top(m) for m in masks if linear(m).terms or linear(m).constant >= 0), None
                )
            case Binary("-", left, right):
                return top(left + -right)
            case Binary("+" | "*" | "<<" | "**" as op, left, right):
                a, b = top(left), top(right)
                return None if a is None or b is None else _folded(op, a, b)
            case Binary("//" | ">>" as op, left, right):
                fixed = free_variables(right) <= set(self.sizes) and top(right) == right
                return (limit := top(left)) and (_folded(op, limit, right) if fixed else limit)
            case Call("min", args):
                tops = [limit for limit in map(top, args) if limit is not None]
                return extremum("min", tops) if tops else None
            case Call("max", (a, b)) | Select(_, a, b):
                x, y = top(a), top(b)
                return None if x is None or y is None else extremum("max", (x, y))
        return None

    def _least_negated(self, expr: Expr, region: Region) -> Expr | None:
        """A bound on `-expr`."""
        match expr:
            case Binary("+", left, right):
                return self.largest(-left + -right, region)
            case Binary("-", left, right):
                return self.largest(right + -left, region)
            case Binary("*", left, right):
                a, b = self.largest(-left, region), self.largest(-right, region)
                return None if a is None or b is None else -(a * b)
        return ZERO if isinstance(expr, Binary) and expr.op in ("%", "&") else None


def _folded(op: str, left: Expr, right: Expr) -> Expr | None:
    """`left op right` in the operators that a shape may hold."""
    if op in ("+", "*", "//"):
        return Binary(op, left, right)
    count = integer_value(simplify(right))
    if count is None or not 0 <= count < 63:
        return None
    if op == "**":
        return reduce(lambda a, _: a * left, range(count), ZERO + 1) if count <= 8 else None
    return left * (1 << count) if op == "<<" else left // (1 << count)


def _strides(condition: Expr) -> bool:
    modular = any(isinstance(node, Binary) and node.op == "%" for node in walk(condition))
    return modular or (
        isinstance(condition, Binary) and condition.op == "==" and "//" in str(condition)
    )


def _in_box(index: Expr, region: Region) -> Expr | None:
    """The largest value of a linear `index` whose loops have plain bounds of their own."""
    form = linear(index)
    result = Linear({}, form.constant)
    for atom, coefficient in form.terms.items():
        if free_variables(atom).isdisjoint(region.loops):
            result = result.plus(Linear({atom: coefficient}))
            continue
        ends = []
        for condition in region.conditions:
            names = free_variables(condition)
            if names.isdisjoint(free_variables(atom)):
                continue
            if (bound := slack(condition)) is None:
                return None
            step = bound.terms.pop(atom, 0)
            if abs(step) != 1 or not free_variables(bound.expr()).isdisjoint(region.loops):
                return None
            if (step < 0) == (coefficient > 0):
                ends.append(bound.times(-step))
        if len(ends) != 1:
            return None
        result = result.plus(ends[0], coefficient)
    return result.expr()


@cached(4096)
def _expanded(expr: Expr) -> Expr:
    """`expr` with products multiplied out, so that `(m - 1)*n + n` is `m*n`."""
    total = Linear()
    for factors, coefficient in monomials(expr).items():
        product = linear(reduce(lambda a, b: a * b, factors, ZERO + 1))
        total = total.plus(product, coefficient)
    return total.expr()
