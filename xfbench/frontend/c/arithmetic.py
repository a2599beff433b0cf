"""C's operators and conversions, as untyped trees whose promotion gives the same result.

A `Cast` is written only where NumPy's rules differ from C's. Signed overflow is undefined, so
signed arithmetic on loops and sizes stays weak.
"""

from xfbench.frontend.c.facts import Facts
from xfbench.frontend.c.values import DOUBLE, FLOAT, INT, Value
from xfbench.frontend.typing.promotion import Promotion, Weak, promote
from xfbench.ir.affine import monomials, simplify
from xfbench.ir.expr import (
    ZERO,
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Select,
    Unary,
    Var,
    compare,
)
from xfbench.ir.operators import COMPARISONS, OPERATORS
from xfbench.ir.traverse import contains, free_variables
from xfbench.ir.types import BOOL, INDEX, DType, Number


def promoted(dtype: DType) -> DType:
    """The integer promotions. A 16-bit float is evaluated as a `float`, as GCC and Clang do."""
    return INT if dtype.arithmetic.itemsize < 4 else dtype.arithmetic


def common_type(a: DType, b: DType) -> DType:
    """The usual arithmetic conversions."""
    return max(promoted(a), promoted(b), key=lambda t: (t.is_float, t.itemsize, not t.is_signed))


def is_unsigned(dtype: DType) -> bool:
    """Whether arithmetic in this type wraps round."""
    return dtype.is_integer and not dtype.is_signed


def constant(number: Number, dtype: DType) -> Value:
    """`number`, converted to `dtype`."""
    if dtype.arithmetic is FLOAT:
        return Value(Cast(dtype, Const(float(number.real))), dtype)
    made = Const(dtype.number(number))
    is_huge = dtype.is_integer and made.value.real >= 2**63
    return Value(Cast(dtype, made) if is_huge else made, dtype)


def whole(value: Value) -> int | None:
    """The number, if `value` is an integer constant."""
    is_whole = isinstance(value.expr, Const) and not value.dtype.is_float
    return int(value.expr.value.real) if isinstance(value.expr, Const) and is_whole else None


class Arithmetic:
    """`types` has the type of every array, and of every scalar that is not a size."""

    def __init__(self, types: dict[str, DType], facts: Facts) -> None:
        self.kind, self.facts = Promotion(types), facts
        #: Whether unsigned arithmetic on sizes may be assumed not to go below 0, as in a bound.
        self.assuming = False

    def is_weak(self, value: Value) -> bool:
        """Whether it is an integer that is computed from loops and sizes alone."""
        return self.kind(value.expr) is INDEX and not contains(value.expr, Access)

    def _is_modest(self, expr: Expr) -> bool:
        """Whether a weak integer is like an index, which keeps to 31 bits, and unlike a hash."""
        if contains(expr, "<<", "^", "|"):
            return False
        for factors, coefficient in monomials(expr).items():
            loops = sum(bool(free_variables(part) - self.facts.sizes) for part in factors)
            if loops > 1 or abs(coefficient) >= (2**16 if factors else 2**31):
                return False
        return True

    def exact(self, value: Value) -> Value:
        """`value`, with an expression that is the number itself, wherever it stands."""
        expr, dtype = value.expr, value.dtype
        if not is_unsigned(dtype) or isinstance(expr, Const | Access | Cast):
            return value
        if self.kind(expr) is INDEX and self._is_modest(expr):
            if self.facts.never_negative(expr):
                return value
            if self.assuming and self.facts.require(compare(expr, ">=", 0)):
                return value
        return Value(Cast(dtype, expr), dtype)

    def index(self, value: Value) -> Expr:
        """A subscript. One that is below 0 is out of bounds, whether or not it wraps round."""
        if self.is_weak(value) and self._is_modest(value.expr):
            return value.expr
        return self.exact(self.convert(value, promoted(value.dtype))).expr

    def truth(self, value: Value) -> Expr:
        """The condition that `value` is not 0."""
        if self.kind(value.expr) is BOOL:
            return value.expr
        return self.binary("!=", value, constant(0, INT)).expr

    def convert(self, value: Value, dtype: DType) -> Value:
        """`value` as a `dtype`."""
        expr, own = value.expr, value.dtype
        if own is dtype and (dtype is BOOL or self.kind(expr) is not BOOL):
            return value
        if dtype is BOOL:
            return Value(self.truth(value), BOOL)
        if isinstance(expr, Const) and (dtype.is_float or abs(expr.value) < 2**64):
            return constant(expr.value, dtype)
        kind = self.kind(expr)
        if kind is INDEX and dtype.is_integer and dtype.itemsize >= 4:
            if dtype.itemsize > own.itemsize:
                expr = self.exact(value).expr
            fits = dtype.holds(own) or is_unsigned(dtype) or self._is_modest(expr)
            if self.kind(expr) is INDEX and fits:
                return Value(expr, dtype)
        elif kind is INDEX and is_unsigned(own) and not isinstance(expr, Var):
            expr = Cast(own, expr)
        elif kind is INDEX:
            expr = self.exact(value).expr
        elif kind is Weak.FLOAT and dtype.arithmetic is FLOAT:
            expr = Cast(DOUBLE, expr)
        return Value(Cast(dtype, expr), dtype)

    def stored(self, value: Value, dtype: DType) -> Expr:
        """What to assign to a target of this type, which converts it by itself."""
        expr = self.convert(value, dtype).expr
        if isinstance(expr, Cast) and expr.dtype is dtype and expr != value.expr:
            return expr.operand
        return expr.operand if isinstance(expr, Cast) and _is_literal(expr, dtype) else expr

    def alike(self, a: Value, b: Value, dtype: DType) -> tuple[Expr, Expr]:
        """Both as a `dtype`, without the casts that promotion makes needless."""
        x, y = self.convert(a, dtype).expr, self.convert(b, dtype).expr
        if is_unsigned(dtype) and (self.kind(x) is INDEX) != (self.kind(y) is INDEX):
            x, y = (
                self.exact(Value(e, dtype)).expr if self.kind(e) is INDEX else e for e in (x, y)
            )
        if self.kind(x) is dtype:
            y = self._beside(y, b, dtype)
        if self.kind(y) is dtype:
            x = self._beside(x, a, dtype)
        return x, y

    def _beside(self, converted: Expr, value: Value, dtype: DType) -> Expr:
        """`converted` without its cast, if an operand of that type converts it just so."""
        if not isinstance(converted, Cast):
            return converted
        if _is_literal(converted, dtype):
            return converted.operand
        kind = self.kind(converted.operand)
        is_kept = dtype.is_float or (kind is not INDEX and dtype.holds(value.dtype))
        is_added = converted != value.expr and kind is not BOOL
        return (
            converted.operand
            if is_added and is_kept and promote(kind, dtype) is dtype
            else converted
        )

    def unary(self, op: str, value: Value) -> Value:
        """`+`, `-`, `~` or `!`."""
        if op == "!":
            test = self.truth(value)
            return Value(
                Const(not test.value) if isinstance(test, Const) else Unary("not", test), INT
            )
        value = self.convert(value, promoted(value.dtype))
        expr, dtype = value.expr, value.dtype
        if op == "+":
            return value
        if op == "~" and self.kind(expr) is INDEX:
            return self.binary("-", Value(Const(-1), dtype), value)
        number = expr.operand if isinstance(expr, Cast) and _is_literal(expr, dtype) else expr
        if isinstance(number, Const):
            return constant(-number.value, dtype)
        return Value(Unary(op, expr), dtype)

    def binary(self, op: str, a: Value, b: Value) -> Value:
        """Any operator with two operands but `&&` and `||`."""
        if op in ("<<", ">>"):
            return self._shift(op, a, b)
        dtype = common_type(a.dtype, b.dtype)
        x, y = self.alike(a, b, dtype)
        if op in (*COMPARISONS, "/", "%", "min", "max"):
            x, y = (
                self.exact(Value(e, dtype)).expr if self.kind(e) is INDEX else e for e in (x, y)
            )
            x, y = (Cast(dtype, e) if _wraps(e, dtype, self.kind(e)) else e for e in (x, y))
        if op in ("/", "%") and dtype.is_integer:
            return self._divide(op, x, y, dtype)
        made: Expr = Call(op, (x, y)) if op in ("min", "max") else Binary(op, x, y)
        if isinstance(x, Const) and isinstance(y, Const) and dtype.is_integer:
            compute = OPERATORS[op, 2].exact
            assert compute is not None
            number = compute(x.value, y.value)
            return Value(Const(number), INT) if op in COMPARISONS else constant(number, dtype)
        if op == "&" and self.kind(x) is INDEX and isinstance(y, Const):
            mask = int(y.value.real)
            made = (
                Binary("%", x, Const(mask + 1))
                if 0 < mask < 2**31 and not mask & mask + 1
                else made
            )
        if op in ("+", "-", "*") and self.is_weak(Value(made, dtype)):
            made = simplify(made)
            if is_unsigned(dtype) and not self._is_modest(made):
                made = Binary(op, Cast(dtype, x), Cast(dtype, y))
        return Value(made, INT if op in COMPARISONS else dtype)

    def _shift(self, op: str, a: Value, b: Value) -> Value:
        dtype, count = promoted(a.dtype), whole(b)
        a = self.convert(a, dtype)
        if self.kind(a.expr) is INDEX:
            a = self.exact(a) if op == ">>" else a
            if count is not None and 0 <= count < 8 * dtype.itemsize:
                if (number := whole(a)) is not None:
                    return constant(number << count if op == "<<" else number >> count, dtype)
                if self.kind(a.expr) is INDEX and count < 31:
                    return Value(a.expr * 2**count if op == "<<" else a.expr // 2**count, dtype)
        if self.kind(a.expr) is INDEX and dtype is not INT:
            a = Value(Cast(dtype, a.expr), dtype)
        return Value(Binary(op, a.expr, self.convert(b, dtype).expr), dtype)

    def _divide(self, op: str, x: Expr, y: Expr, dtype: DType) -> Value:
        """C rounds a quotient towards 0, and the IR rounds it down."""
        if isinstance(x, Const) and isinstance(y, Const) and y.value:
            a, b = int(x.value.real), int(y.value.real)
            number = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
            return constant(number if op == "/" else a - b * number, dtype)
        if is_unsigned(dtype) or (self._is_natural(x) and self._is_natural(y)):
            return Value(x // y if op == "/" else x % y, dtype)
        if isinstance(y, Const) and y.value.real > 0:
            up = x + (int(y.value.real) - 1)
            up = simplify(up) if self.is_weak(Value(x, dtype)) else up
            quotient = Select(compare(x, "<", 0), up // y, x // y)
        else:
            below = compare(x, "<", 0)
            unlike = below if self._is_natural(y) else compare(below, "!=", compare(y, "<", 0))
            quotient = Select(Binary("and", unlike, compare(x % y, "!=", ZERO)), x // y + 1, x // y)
        return Value(quotient if op == "/" else x - y * quotient, dtype)

    def _is_natural(self, expr: Expr) -> bool:
        inner = expr.operand if isinstance(expr, Cast) and expr.dtype.is_signed else expr
        kind = self.kind(inner)
        is_narrow = kind in (BOOL, DType.UINT8, DType.UINT16) and isinstance(inner, Access)
        is_wide = not isinstance(expr, Cast) or expr.dtype.itemsize >= 4
        return (is_narrow and is_wide) or self.facts.never_negative(expr)

    def choice(self, condition: Expr, a: Value, b: Value) -> Value:
        """`condition ? a : b`. For integers, the greater or the lesser of two is `max` or `min`."""
        dtype = common_type(a.dtype, b.dtype)
        if isinstance(condition, Const):
            return self.convert(a if condition.value else b, dtype)
        x, y = self.alike(a, b, dtype)
        if dtype.is_signed and isinstance(condition, Binary) and condition.op[0] in "<>":
            sides = condition.left, condition.right
            if sides in ((x, y), (y, x)):
                is_max = (condition.op[0] == ">") == (sides == (x, y))
                return Value(Call("max" if is_max else "min", (x, y)), dtype)
        return Value(Select(condition, x, y), dtype)


def _is_literal(cast: Cast, dtype: DType) -> bool:
    return cast.dtype is dtype is FLOAT and isinstance(cast.operand, Const)


def _wraps(expr: Expr, dtype: DType, kind: object) -> bool:
    """Whether this is unsigned arithmetic on data, which a bound would compute in 64 bits."""
    return is_unsigned(dtype) and kind is dtype and getattr(expr, "op", "") in ("+", "-", "*")
