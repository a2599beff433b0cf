"""The types of expressions as they are written, promoted as NumPy 2 promotes them.

Literals, loops and sizes are weak, like Python's numbers: they take the type of what they meet.
"""

from collections.abc import Mapping
from enum import Enum
from functools import reduce

import numpy as np

from xfbench.caching import cached
from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Reduce,
    RuleCall,
    Select,
    Unary,
    Var,
    is_operation,
)
from xfbench.ir.operators import OPERATORS, Family
from xfbench.ir.traverse import children
from xfbench.ir.types import BOOL, INDEX, DType


class Weak(Enum):
    """A number of no particular precision. `INDEX` is the weak integer."""

    FLOAT = "float"
    COMPLEX = "complex"


Kind = DType | Weak

#: The weak types from least to greatest, each with a value of it and the type that stores it alone.
WEAK: dict[Kind, tuple[complex, DType]] = {
    INDEX: (0, DType.INT32),
    Weak.FLOAT: (0.0, DType.FLOAT64),
    Weak.COMPLEX: (0j, DType.COMPLEX128),
}
LITERALS: dict[type, Kind] = {bool: BOOL, int: INDEX, float: Weak.FLOAT, complex: Weak.COMPLEX}


@cached()
def stored(kind: Kind) -> DType:
    """The type in which a value is stored alone."""
    return WEAK[kind][1] if kind in WEAK else DType(kind.value)


def computed(kind: Kind, meeting: DType | None = None) -> DType:
    """The type in which a value is computed. A weak float has the precision of what it meets."""
    if isinstance(kind, DType):
        return kind
    if meeting is not None and meeting.real.arithmetic is DType.FLOAT32:
        return DType.COMPLEX64 if kind is Weak.COMPLEX else DType.FLOAT32
    return stored(kind)


def is_whole(kind: Kind) -> bool:
    """Whether the values are integers or truth values."""
    return not stored(kind).is_inexact


@cached()
def promote(a: Kind, b: Kind) -> Kind:
    """The type in which `a` and `b` meet."""
    if a in WEAK and b in WEAK:
        return max(a, b, key=list(WEAK).index)
    if BOOL in (a, b):
        return b if a is BOOL else a
    if (a in WEAK or b in WEAK) and DType.BFLOAT16 in (a, b):
        return DType.COMPLEX64 if Weak.COMPLEX in (a, b) else DType.BFLOAT16
    operands = (WEAK[t][0] if t in WEAK else stored(t).numpy for t in (a, b))
    return DType(np.result_type(*operands).name)


def _counted(kind: Kind) -> Kind:
    """In arithmetic a truth value counts as the integer 0 or 1."""
    return INDEX if kind is BOOL else kind


@cached()
def _result(name: str, arity: int, common: Kind) -> Kind:
    family = OPERATORS[name, arity].family
    if family in (Family.COMPARISON, Family.TEST, Family.LOGICAL):
        return BOOL
    if family is Family.PART:
        return Weak.FLOAT if isinstance(common, Weak) else common.real
    if family is Family.SAME or name in ("&", "|", "^", "~"):
        return common
    if family is not Family.FLOAT or not is_whole(common):
        return _counted(common)
    if _counted(common) is INDEX:
        return Weak.FLOAT
    return DType.FLOAT64 if name == "/" else promote(common, DType.FLOAT32)


class Promotion:
    """The type of each expression, given `types` for arrays and scalars. Rules are written out."""

    def __init__(self, types: Mapping[str, Kind]) -> None:
        self.types = types
        self._known: dict[Expr, Kind] = {}

    def __call__(self, expr: Expr) -> Kind:
        if expr not in self._known:
            self._known[expr] = self._find(expr)
        return self._known[expr]

    def common(self, *exprs: Expr) -> Kind:
        """The type in which `exprs` meet."""
        return reduce(self.join, map(self, exprs))

    def join(self, a: Kind, b: Kind) -> Kind:
        """The type in which `a` and `b` meet."""
        return promote(a, b)

    def is_whole(self, index: Expr) -> bool:
        """Whether an index or bound is whole. There, uint64 and signed data do not make a float."""
        if is_operation(index, "+", "-", "*"):
            return all(map(self.is_whole, children(index)))
        return is_whole(self(index))

    def _find(self, expr: Expr) -> Kind:
        match expr:
            case Const(value):
                return LITERALS[type(value)]
            case Var(name) | Access(name) | RuleCall(name):
                return self.types.get(name, INDEX)
            case Select(_, then, otherwise):
                return self.common(then, otherwise)
            case Reduce(op, body=body):
                return BOOL if op in ("any", "all") else stored(_counted(self(body)))
            case Binary(name) | Unary(name) | Call(name):
                return _result(name, len(children(expr)), self.common(*children(expr)))
        assert isinstance(expr, Cast)
        return expr.dtype
