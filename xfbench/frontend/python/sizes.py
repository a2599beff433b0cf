"""What is known of sizes and loops at the point that is being read.

Python wraps negative indices, clamps slices and compares shapes at run time. Here each is decided
once. Where the answer is the same for all sizes but the smallest, the kernel assumes them away.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import permutations

from xfbench.frontend.inference.effort import within_reach
from xfbench.frontend.python.facts import Facts, Learned
from xfbench.frontend.python.values import Refusal
from xfbench.ir.affine import (
    Linear,
    integer_value,
    interval,
    is_affine,
    is_affine_condition,
    linear,
    simplify,
)
from xfbench.ir.expr import ZERO, Call, Expr, Unary, Var, compare, operands
from xfbench.ir.traverse import free_variables, substitute, variable_names
from xfbench.poly import sets
from xfbench.poly.relations import Points

#: An assumption must leave room for sizes that are all at least this large.
_LARGE = 2**20


class Sizes:
    """Decides conditions on integers.

    Attributes:
        axes: The sizes that stand for axes of parameters, in the order of those.
        integers: Those, the loops, and the parameters that are Python's integers.
        natural: The sizes that are not negative.
        products: The stop of each loop, such as `n*m`, from which inference can tell no shape.
        assumed: What the kernel must assume for the answers so far to hold.
    """

    def __init__(self, facts: Facts, given: Sequence[Expr]) -> None:
        self.facts, self.given = facts, given
        self.axes: list[str] = []
        self.integers: set[str] = set(facts.named)
        self.natural: dict[str, None] = {}
        self.assumed: list[Expr] = []
        self.loops: set[str] = set()
        self.products: dict[Expr, Expr] = {}
        self._context: list[Expr] = []

    def axis(self, name: str) -> Expr:
        """The length of an axis of a parameter, for which `name` stands until more is known."""
        self.axes.append(name)
        self.integers.add(name)
        return self._resolved(Var(name))

    def _resolved(self, length: Expr) -> Expr:
        known = self.facts.lengths
        while found := free_variables(length) & known.keys():
            length = simplify(substitute(length, {name: known[name] for name in found}))
        return length

    def is_axis(self, name: str) -> bool:
        """Whether a size is read off an array, and is no parameter."""
        return name in self.axes or name in self.facts.named

    def is_open(self, length: Expr) -> bool:
        """Whether an axis is left to inference, which makes it as long as its indices need."""
        is_own = isinstance(length, Var) and length.name in self.axes
        return is_own and str(length) not in self.facts.measured

    def measure(self, *exprs: Expr) -> None:
        """Note that the function uses the lengths in `exprs`."""
        self.facts.measured.update(n for e in exprs for n in free_variables(e) if n in self.axes)

    def name(self, length: Expr, name: str) -> None:
        """Give the variable's `name` to a size that has none of the user's yet."""
        is_nameless = isinstance(length, Var) and length.name in self.axes
        if is_nameless and name not in self.facts.named and str(length) not in self.facts.lengths:
            self.facts.named.add(name)
            self.facts.lengths[str(length)] = Var(name)

    def count_with(self, expr: Expr) -> None:
        """Make sizes of the parameters in an index, a bound or a shape."""
        signed = variable_names(*self.given)
        for name in variable_names(expr):
            if name in self.integers and name not in self.loops and name not in signed:
                self.natural[name] = None

    @contextmanager
    def inside(self, conditions: Sequence[Expr], loops: Sequence[str] = ()) -> Iterator[None]:
        """Answer for the iterations of `loops` that satisfy `conditions`."""
        self.loops.update(loops)
        self.integers.update(loops)
        before = self._context
        parts = (part for condition in conditions for part in operands(condition, "and"))
        self._context = [*before, *(p for p in parts if is_affine_condition(p, self.integers))]
        within_reach(self._context)
        yield
        self._context = before

    def is_affine(self, expr: Expr) -> bool:
        """Whether `expr` is affine in loops and sizes."""
        return is_affine(expr, self.integers)

    def _points(self, *conditions: Expr) -> tuple[Points, list[str]]:
        """The sizes at which some iteration satisfies `conditions`, and their names."""
        every = [*self.given, *self.assumed, *self._context, *conditions]
        names = variable_names(*every)
        sizes = [name for name in names if name not in self.loops]
        every += [compare(Var(n), ">=", 0) for n in sizes if n in self.natural or self.is_axis(n)]
        return sets.make_set(sizes, every, (), names), sizes

    def possible(self, *conditions: Expr) -> bool:
        """Whether `conditions` may hold together. Those that are not affine may."""
        affine = [c for c in conditions if is_affine_condition(c, self.integers)]
        within_reach(affine)
        return not self._points(*affine)[0].empty

    def holds(self, low: Expr | int, high: Expr | int) -> bool:
        """Whether `low <= high` for sure."""
        gap = simplify(ZERO + high - low)
        if (number := integer_value(gap)) is not None:
            return number >= 0
        if self.is_affine(gap):
            return not self.possible(compare(gap, "<", 0))
        names = (name for name in free_variables(gap) if name in self.integers)
        ranges = {name: (0, float("inf")) for name in names if self.holds(0, Var(name))}
        return interval(gap, ranges)[0] >= 0

    def require(self, low: Expr | int, high: Expr | int) -> bool:
        """As `holds`, if need be under a new assumption that large sizes can satisfy."""
        if self.holds(low, high):
            return True
        gap, before = simplify(ZERO + high - low), list(self.assumed)
        if not self.is_affine(gap) or not free_variables(gap):
            return False
        failing, names = self._points(compare(gap, "<", 0))
        large = [compare(Var(name), ">=", _LARGE) for name in names]
        for piece in sets.convex_cover(failing):
            ways = map(_negative, sets.inequalities(sets.irredundant(piece), names))
            if way := next((way for way in ways if self.possible(way, *large)), None):
                self._assume(way)
        if self.holds(low, high):
            return True
        self.assumed = before
        return False

    def assert_(self, condition: Expr) -> bool:
        """Assume a condition, if it is one on sizes that some of them satisfy."""
        if not is_affine_condition(condition, self.integers) or not self.possible(condition):
            return False
        self._assume(condition)
        return True

    def _assume(self, condition: Expr) -> None:
        self.count_with(condition)
        self.measure(condition)

        def implied(old: Expr) -> bool:
            both = condition, Unary("not", old)
            return sets.make_set(variable_names(*both), both, ()).empty

        self.assumed = [*(old for old in self.assumed if not implied(old)), condition]

    def clamped(self, length: Expr) -> Expr:
        """A length as Python gives it, which is never negative."""
        self.measure(length)
        return length if self.holds(0, length) else Call("max", (length, ZERO))

    def _equal(self, a: Expr, b: Expr) -> bool:
        if a == b or simplify(a - b) == ZERO:
            return True
        differ = compare(Call("max", (a, ZERO)), "!=", Call("max", (b, ZERO)))
        return not self.possible(differ)

    def agree(self, a: Expr, b: Expr) -> None:
        """See to it that two lengths are equal, as NumPy demands."""
        self.measure(a, b)
        a, b = self._resolved(a), self._resolved(b)
        if self._equal(a, b):
            return
        names = [name for name in variable_names(a, b) if name not in self.loops]
        # The user's own names stay, and of the others that of the first parameter.
        names.sort(key=lambda name: -self.axes.index(name) if name in self.axes else 1)
        for old, new in permutations(names, 2):
            same = {old: Var(new)}
            if self.is_axis(old) and self._equal(substitute(a, same), substitute(b, same)):
                self.equate(old, Var(new))
        gap = linear(a - b)
        for name in filter(self.is_axis, names):
            factor = gap.terms.get(Var(name), 0)
            rest = gap.plus(Linear({Var(name): factor}), -1).times(-factor).expr()
            is_size = self.is_affine(rest) and free_variables(rest).isdisjoint({name, *self.loops})
            if abs(factor) == 1 and is_size and self.possible(compare(rest, ">", 0)):
                self.equate(name, rest)
        if not (self.require(a, b) and self.require(b, a)):
            raise Refusal(f"The shapes do not agree: an axis of {a} elements meets one of {b}.")

    def equate(self, name: str, length: Expr) -> None:
        """Start again, with `length` in place of the size `name`."""
        self.facts.lengths[name] = length
        raise Learned


def _negative(form: Linear) -> Expr:
    """The condition `form < 0`, as one would write it."""
    larger = Linear({atom: -factor for atom, factor in form.terms.items() if factor < 0})
    return compare(larger.expr(), ">=", form.plus(larger).plus(Linear({}, 1)).expr())
