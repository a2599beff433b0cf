"""Loop bounds and guards, from sets of iterations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from xfbench.caching import cached
from xfbench.ir.affine import Linear, integer_value, linear, simplify
from xfbench.ir.expr import Binary, Call, Const, Expr, Var, compare, extremum, operands
from xfbench.poly.bounds import lattice, solved_for
from xfbench.poly.relations import Points
from xfbench.poly.sets import (
    convex_cover,
    freed,
    from_set,
    gist,
    inequalities,
    make_set,
    relaxed,
    united,
)


@dataclass(frozen=True)
class LoopContext:
    """A place in the code: the variables that exist there, and what is known of them."""

    sizes: tuple[str, ...]
    dims: tuple[str, ...]
    known: tuple[Expr, ...]

    @cached_property
    def points(self) -> Points:
        """The values of `dims` that can come here."""
        return make_set(self.dims, self.known, self.sizes)

    def inside(self, *dims: str) -> LoopContext:
        """The scope with more variables, of which nothing is known yet."""
        return LoopContext(self.sizes, (*self.dims, *dims), self.known)

    def given(self, conditions: Iterable[Expr]) -> LoopContext:
        """The scope in which `conditions` hold too."""
        return LoopContext(self.sizes, self.dims, (*self.known, *conditions))

    def implies(self, condition: Expr) -> bool:
        """Whether `condition` always holds here."""
        return self.points <= make_set(self.dims, [condition], self.sizes)

    def guards(self, points: Points) -> list[Expr]:
        """What must still be asked here to stay within `points`."""
        return from_set(points, self.dims, self.points)


def shifted(expr: Expr, amount: int) -> Expr:
    """`expr + amount`, with whatever is added moved into a lone `min`, `max` or `//`."""
    form = linear(expr + amount)
    compound = [atom for atom in form.terms if not isinstance(atom, Var)]
    if len(compound) == 1 and form.terms[atom := compound[0]] == 1:
        rest = form.plus(Linear({atom: 1}), -1)
        if isinstance(atom, Call) and atom.function in ("min", "max") and not rest.terms:
            return Call(atom.function, tuple(shifted(arg, rest.constant) for arg in atom.args))
        if isinstance(atom, Binary) and atom.op == "//" and (by := integer_value(atom.right)):
            return linear(atom.left).plus(rest, by).expr() // atom.right
    return form.expr()


def at_most(value: Expr, bound: Expr) -> list[Expr]:
    """Inequalities that follow from `value <= bound`, without its `min` and `//` where possible."""
    return _limited(value, bound, "min")


def at_least(value: Expr, bound: Expr) -> list[Expr]:
    """Inequalities that follow from `value >= bound`."""
    return _limited(value, bound, "max")


def _limited(value: Expr, bound: Expr, tightest: str) -> list[Expr]:
    conditions = []
    for part in operands(shifted(bound, 0), tightest):
        part = shifted(part, 0)
        if isinstance(part, Call):
            continue  # The loosest of several bounds says nothing convex.
        scaled = value
        if isinstance(part, Binary) and part.op == "//":
            slack = 0 if tightest == "min" else linear(part.right).constant - 1
            scaled, part = part.right * value + slack, part.left
        conditions.append(compare(scaled, "<=" if tightest == "min" else ">=", part))
    return conditions


@dataclass(frozen=True)
class Range:
    """The values of a loop. An end that nothing bounds is None."""

    lower: Expr | None
    upper: Expr | None


def _ends(piece: Points, context: Points, dims: Sequence[str]) -> tuple[list[Expr], list[Expr]]:
    """The lower and upper bounds that `piece` puts on the last of `dims`."""
    ends = solved_for(dims[-1], inequalities(relaxed(gist(piece, relaxed(context))), dims))
    lower, upper = ([shifted(end, 0) for end in side] for side in ends)
    return lower, upper


def _hull(
    ends: list[list[Expr]], pieces: list[Points], scope: LoopContext, tightest: str
) -> Expr | None:
    """One bound that holds for all the pieces, each of which has the bounds in `ends`."""
    if not all(ends):
        return None
    variable = Var(scope.dims[-1])

    def holds_for_all(end: Expr) -> bool:
        limit = make_set(scope.dims, _limited(variable, end, tightest), scope.sizes)
        return all(end in own or p <= limit for own, p in zip(ends, pieces, strict=True))

    def tight(bounds: Iterable[Expr]) -> Expr:
        ordered = sorted(bounds, key=lambda bound: not isinstance(bound, Const))
        return simplify(extremum(tightest, ordered))

    if len(pieces) == 1:
        return tight(ends[0])
    common = list(filter(holds_for_all, dict.fromkeys(end for own in ends for end in own)))
    if common:
        return tight(common)
    return simplify(extremum("max" if tightest == "min" else "min", map(tight, ends)))


@cached(1024)
def loop_range(
    sets: tuple[Points, ...], scope: LoopContext, hidden: range = range(0)
) -> Range | None:
    """Bounds on the last variable of `scope` that cover `sets`; None if nothing runs here.

    The sets may have more dimensions. The bounds do not mention the dimensions `hidden`.
    """
    context = freed(scope.points, hidden)
    pieces = (p for s in sets for p in convex_cover(freed(s.prefix(len(scope.dims)), hidden)))
    live = [piece for piece in pieces if not (piece & context).empty]
    if not live:
        return None
    lower, upper = zip(*(_ends(piece, context, scope.dims) for piece in live), strict=True)
    heres = [piece & context for piece in live]
    return Range(_hull(list(lower), heres, scope, "max"), _hull(list(upper), heres, scope, "min"))


def common_stride(sets: Iterable[Points], scope: LoopContext) -> tuple[int, Expr] | None:
    """A step and an offset, in the outer variables, on which the last variable always lies."""
    return lattice(united(points.prefix(len(scope.dims)) for points in sets), scope.dims)
