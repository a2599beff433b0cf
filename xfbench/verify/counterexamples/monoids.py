"""Testing the assumption that a user's operator may combine its terms in any order."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from xfbench.ir.expr import ZERO, Access, Cast, Const, Expr, Var
from xfbench.ir.laws import Fold
from xfbench.ir.traverse import rewrite, walk
from xfbench.ir.types import BOOL, DType
from xfbench.verify.core.laws.folds import Monoid
from xfbench.verify.counterexamples.arithmetic import value_of

TRIALS = 60
Tuple = tuple[Any, ...]


class _Tester:
    """Draws what a fold can reach: its start, terms for random data, and folds of those."""

    def __init__(self, monoid: Monoid, fold: Fold) -> None:
        self.monoid, self.fold, self.random = monoid, fold, random.Random(0)
        self.start = tuple(value_of(value, self.draw) for value in monoid.start)
        self.given: dict[Expr, Any] = {}
        parts = (node for value in monoid.operator for node in walk(value))
        numbers = (node.value for node in parts if isinstance(node, Const))
        #: Ties, and the numbers that the operator itself names, show what random ones do not.
        self.edges = [
            0,
            1,
            2,
            -1,
            *(n for n in numbers if isinstance(n, int | float) and abs(n) < 1e9),
        ]
        self.scale = 1.0

    def draw(self, node: Expr) -> Any:
        if node not in self.given:
            wide = self.random.uniform(-self.scale, self.scale)
            number = self.random.choice(self.edges) if self.random.random() < 0.25 else wide
            is_loop = isinstance(node, Var) and node.dtype.is_integer
            whole = abs(round(number)) if is_loop else round(number)
            self.given[node] = (
                number > 0 if node.dtype is BOOL else number if node.dtype.is_float else whole
            )
        return self.given[node]

    def term(self) -> Tuple:
        # What the operator reads beside its operands is the same throughout.
        kept = {node for value in self.monoid.operator for node in walk(value)}
        self.given = {node: value for node, value in self.given.items() if node in kept}
        return tuple(value_of(value, self.draw) for value in self.random.choice(self.monoid.terms))

    def join(self, left: Tuple, right: Tuple) -> Tuple:
        def leaf(node: Expr) -> Any:
            if not isinstance(node, Access):
                return self.draw(node)
            return (left if node.indices == (ZERO,) else right)[self.fold.state.index(node.name)]

        return tuple(value_of(value, leaf) for value in self.monoid.operator)

    def laws(self) -> Iterator[tuple[str, Tuple, Tuple]]:
        """For random operands, each law in words with its two sides."""
        join, start = self.join, self.start
        yield f"two starts, each {_text(start)}, combine to", join(start, start), start
        for trial in range(TRIALS):
            self.scale, self.given = (4.0, 4.0, 50.0)[trial % 3], {}
            counts = (self.random.randint(1, 3) for _ in range(3))
            a, b, c = (reduce(join, [self.term() for _ in range(n)], start) for n in counts)
            # The sequential fold takes terms as they are, and a partial result takes them in first.
            term, both = self.term(), f"with a = {_text(a)} and b = {_text(b)}"
            yield f"{_text(a)} and the start combine to", join(a, start), a
            yield f"the start and {_text(a)} combine to", join(start, a), a
            yield f"{both}, combining b with a gives", join(b, a), join(a, b)
            for last in (c, term):
                sides = join(a, join(b, last)), join(join(a, b), last)
                yield f"{both}, combining b with {_text(last)} first gives", *sides
            yield (
                f"combining {_text(a)} with the fold of {_text(term)} alone gives",
                join(a, join(start, term)),
                join(a, term),
            )


def _text(values: Tuple) -> str:
    return f"({', '.join(f'{float(value):.6g}' for value in values)})"


def _in_double(values: tuple[Expr, ...]) -> tuple[Expr, ...]:
    def widened(node: Expr) -> Expr:
        if isinstance(node, Const | Var | Access | Cast) and node.dtype is DType.FLOAT32:
            return replace(node, dtype=DType.FLOAT64)
        return node

    return tuple(rewrite(value, widened) for value in values)


def _first_broken(monoid: Monoid, fold: Fold, tolerance: float, noise: float) -> str | None:
    """A component may be off by `tolerance` of its own size, and by `noise` of the others'."""

    def largest(values: Iterable[Any]) -> float:
        return max((abs(float(x)) for x in values if np.isfinite(x)), default=0)

    laws = list(_Tester(monoid, fold).laws())
    scales = [largest(own) for own in zip(*(expected for _, _, expected in laws), strict=True)]
    for number, (words, seen, expected) in enumerate(laws):
        size = 1 + largest(expected)
        for value, scale, ours, theirs in zip(monoid.start, scales, seen, expected, strict=True):
            # Data on which the sequential fold is no number shows nothing.
            if ours == theirs or (number and value.dtype.is_float and not np.isfinite(theirs)):
                continue
            allowed = max(tolerance * min(size, scale), noise * size)
            if not (value.dtype.is_float and abs(ours - theirs) <= allowed):
                return f"{words} {_text(seen)}, and not {_text(expected)}"
    return None


def broken_law(monoid: Monoid, fold: Fold) -> str | None:
    """An example in words of a law of commutative monoids that fails, if one is found."""
    with np.errstate(all="ignore"):
        if not any(value.dtype is DType.FLOAT32 for value in monoid.start):
            return _first_broken(monoid, fold, 1e-8, 1e-12)
        # Rounding in single precision hides a slight fault, which many terms would add up.
        terms = tuple(map(_in_double, monoid.terms))
        wide = Monoid(_in_double(monoid.start), _in_double(monoid.operator), terms)
        return _first_broken(monoid, fold, 2e-3, 2e-3) or _first_broken(wide, fold, 1e-6, 1e-12)
