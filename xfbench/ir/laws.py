"""The laws of algebra to which a step may appeal. They are claims, which the proof checks."""

from dataclasses import dataclass

from xfbench.ir.expr import Cast, Const, Expr, Labels, Unary
from xfbench.ir.traverse import walk


@dataclass(frozen=True)
class Repair:
    """A sum is formed against a running value, and rescaled whenever that changes.

    Attributes:
        statements: The ids of those that start, rescale and update the sum, advance the running
            value, and finish the sum.
        term: What the finished sum is a sum of, in terms of the update's loops.
        labels: Which term of the original that is.
    """

    statements: tuple[str, str, str, str, str]
    term: Expr
    labels: Labels


@dataclass(frozen=True)
class Fold:
    """Tuples are combined by a user's operator, in any order and grouping.

    Each entry has a name for each component.

    Attributes:
        state: The arrays whose elements 0 and 1 are the operands.
        result: The scalars that take the operator's result.
        stores: Further arrays that hold tuples.
    """

    state: tuple[str, ...]
    result: tuple[str, ...]
    stores: tuple[tuple[str, ...], ...] = ()


Law = Repair | Fold


def is_constant(start: Expr) -> bool:
    """Whether the start of a fold is a number, which may have a sign or a conversion before it."""
    return all(isinstance(node, Const | Unary | Cast) for node in walk(start))
