"""Taking sums and products apart and regrouping them, in the type that they are computed in."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from operator import mul

from xfbench.ir.affine import is_affine_condition
from xfbench.ir.expr import (
    TRUE,
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Reduce,
    Unary,
    convert,
    literal,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand
from xfbench.ir.traverse import children, free_variables, map_children, reductions, walk
from xfbench.ir.types import INDEX, DType
from xfbench.poly.sets import domain_set, from_set, make_set
from xfbench.transforms.memory.footprint import bounds_of


def chain_of(expr: Expr, op: str) -> list[Expr]:
    """The operands of a chain of `op`, each in the type of the whole.

    A part that wraps round in a narrower type stays whole. One that only rounds in it is opened.
    """
    inner = expr.operand if isinstance(expr, Cast) and expr.implicit else expr
    widens = inner.dtype is INDEX or (inner.dtype.is_inexact and expr.dtype.holds(inner.dtype))
    if not (isinstance(inner, Binary) and inner.op == op and (inner is expr or widens)):
        return [expr]
    parts = (*chain_of(inner.left, op), *chain_of(inner.right, op))
    return [convert(part, expr.dtype) for part in parts]


def fraction_of(expr: Expr, varies: Callable[[Expr], bool]) -> tuple[list[Expr], list[Expr]]:
    """The factors of a product above the line, and those below it.

    A quotient in which nothing `varies` stays whole.
    """
    above: list[Expr] = []
    below: list[Expr] = []
    for factor in chain_of(expr, "*"):
        opens = factor.dtype.is_float and varies(factor)
        if opens and isinstance(factor, Binary) and factor.op == "/":
            top, bottom = fraction_of(factor.left, varies)
            above += [part for part in top if not (isinstance(part, Const) and part.value == 1)]
            below += [*bottom, *chain_of(factor.right, "*")]
        else:
            above.append(factor)
    return above, below


def over(value: Expr, divisors: Sequence[Expr]) -> Expr:
    """`value`, divided by the product of `divisors`."""
    return Binary("/", value, product_of(divisors, value.dtype)) if divisors else value


def spelled_out(expr: Expr) -> Expr:
    """`expr` with those conversions shown that only its former neighbours implied."""

    def is_converted(node: Expr) -> bool:
        if isinstance(node, Binary | Unary):
            return all(map(is_converted, children(node)))
        return isinstance(node, Cast) and node.implicit

    if not is_converted(expr):
        return expr
    return (
        replace(expr, implicit=False) if isinstance(expr, Cast) else map_children(expr, spelled_out)
    )


def product_of(factors: Sequence[Expr], dtype: DType) -> Expr:
    """The product of `factors`, from left to right."""
    return spelled_out(reduce(mul, factors)) if factors else literal(1, dtype)


def nonempty(kernel: Kernel, reduction: Reduce) -> list[Expr] | None:
    """What must hold, where `reduction` stands, for it to have a term. None if data decides."""
    own = [constraint.expr for constraint in reduction.domain]
    outer = sorted({n for c in own for n in free_variables(c)} - {*reduction.loops, *kernel.sizes})
    if not all(is_affine_condition(c, kernel.integers.union(outer)) for c in own):
        return None
    dims, known = outer, []
    # In a rule, or in several places, nothing is known of the loops around it.
    holders = [s for s in kernel.assignments for node in walk(s.value) if node == reduction]
    if len(holders) == 1:
        around = [r for r in holders[0].reductions if reduction in reductions(r.body)]
        dims = [*holders[0].loops, *(loop for r in around for loop in r.loops)]
        known = [*holders[0].domain, *(c for r in around for c in r.domain)]
    points = make_set(dims, own, kernel.sizes, reduction.loops)
    tests = from_set(points, dims, domain_set(kernel, dims, known))
    return [test for test in tests if test != TRUE]


def is_harmless(kernel: Kernel, factor: Expr, tests: Sequence[Expr] = ()) -> bool:
    """Whether `factor` is finite on finite data, and in bounds even where `tests` fail."""
    tested = {name for test in tests for name in free_variables(test)}
    for node in walk(expand(factor, kernel)):
        if isinstance(node, Access):
            bounds = bounds_of(node, kernel, kernel.integers)
            if bounds is None or any(tested & free_variables(bound) for bound in bounds):
                return False
            if node.name in kernel.written:
                return False
        elif isinstance(node, Binary) and node.op in ("/", "//", "%", "**"):
            if node.op == "**" or not (isinstance(node.right, Const) and node.right.value):
                return False
        elif isinstance(node, Call | Reduce):
            return False
    return True
