"""loopy's types. It infers what is stored by rules of its own, and then computes as C does."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from xfbench.frontend.typing.promotion import Kind, Promotion, Weak, is_whole, promote, stored
from xfbench.ir.affine import interval
from xfbench.ir.expr import (
    Binary,
    Call,
    Const,
    Expr,
    Reduce,
    Select,
    Unary,
    Var,
    compare,
    is_operation,
    operator_of,
)
from xfbench.ir.operators import Family
from xfbench.ir.traverse import children, map_children
from xfbench.ir.types import BOOL, INDEX, DType

_WIDEST_FIRST = (DType.UINT64, DType.INT64, DType.UINT32)


class Inferred(Promotion):
    """Literals and loops have types of their own, and int32 does not widen float32."""

    def __init__(self, types: Mapping[str, Kind], wide: Collection[str] = ()) -> None:
        super().__init__(types)
        self.wide = wide

    def join(self, a: Kind, b: Kind) -> Kind:
        if a is b or BOOL in (a, b):
            return promote(a, b)
        a, b = (DType.INT32 if kind is INDEX else kind for kind in (a, b))
        return DType.FLOAT32 if {a, b} == {DType.INT32, DType.FLOAT32} else promote(a, b)

    def _find(self, expr: Expr) -> Kind:
        match expr:
            case Var(name) if name in self.wide:
                return DType.INT64
            case Const(float(value)):
                is_single = abs(value) < 2.0**127 and float(np.float32(value)) == value
                return DType.FLOAT32 if is_single or not math.isfinite(value) else DType.FLOAT64
            case Const(complex()):
                return DType.COMPLEX128
            case Const(int(value)) if 2**31 <= value < 2**63 or -(2**63) <= value < -(2**31):
                return DType.INT64
            case Binary() | Call() if operator_of(expr).family is Family.FLOAT:
                if is_whole(self.common(*children(expr))):
                    return DType.FLOAT64 if is_operation(expr, "/") else DType.FLOAT32
        return super()._find(expr)


class Computed(Inferred):
    """C's conversions. A literal or a quotient has the precision of the statement's `target`."""

    def __init__(self, types: Mapping[str, Kind], target: DType = BOOL) -> None:
        super().__init__(types)
        self.precision, self.inferred = target.real.arithmetic, Inferred(types)

    def join(self, a: Kind, b: Kind) -> Kind:
        if BOOL in (a, b) or not (is_whole(a) or is_whole(b)):
            return promote(a, b)
        if not (is_whole(a) and is_whole(b)):
            return b if is_whole(a) else a
        return next((t for t in _WIDEST_FIRST if t in (a, b)), a if a is b else DType.INT32)

    def _find(self, expr: Expr) -> Kind:
        if isinstance(expr, Reduce):
            return self.inferred(expr)
        kind = super()._find(expr)
        if is_operation(expr, "//", "%") and is_whole(self.inferred(expr)):
            kind = self.inferred(expr)
        if isinstance(expr, Binary | Unary) and stored(kind).is_integer:
            return DType.INT32 if stored(kind).itemsize < 4 else kind
        is_free = isinstance(expr, Const | Binary | Call) and all(
            is_whole(self(p)) for p in children(expr)
        )
        if not is_free or not stored(kind).is_float or not self.precision.is_float:
            return kind
        return Weak.FLOAT if self.precision is DType.FLOAT32 else DType.FLOAT64


def with_whole_quotients(value: Expr, kind: Promotion, naturals: Collection[str]) -> Expr:
    """The value of a statement that stores an integer: there, `/` on integers is C's."""

    def never_negative(part: Expr) -> bool:
        if kind(part) is not INDEX:
            return not stored(kind(part)).is_signed
        return interval(part, dict.fromkeys(naturals, (0, math.inf)))[0] >= 0

    def divided(expr: Expr) -> Expr:
        if isinstance(expr, Select):
            return Select(expr.condition, divided(expr.then), divided(expr.otherwise))
        if not isinstance(expr, Binary | Unary) or kind(expr) is BOOL:
            return expr
        expr = map_children(expr, divided)
        if not (is_operation(expr, "/") and is_whole(kind.common(*children(expr)))):
            return expr
        top, bottom = children(expr)
        if never_negative(top) and never_negative(bottom):
            return top // bottom
        alike = compare(compare(top, "<", 0), "==", compare(bottom, "<", 0))
        alike = compare(top, ">=", 0) if never_negative(bottom) else alike
        return Select(alike, top // bottom, -(-top // bottom))

    return divided(value)
