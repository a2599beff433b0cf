"""Arithmetic on `half`, which in OpenCL and CUDA, unlike C's on `_Float16`, rounds each result."""

from collections.abc import Sequence

from xfbench.frontend.c.arithmetic import Arithmetic
from xfbench.frontend.c.values import FLOAT, Value
from xfbench.ir.expr import Expr
from xfbench.ir.types import DType

#: CUDA's conversions, with the types that they take and give.
CONVERSIONS = {
    name: types
    for word, dtype in (("half", DType.FLOAT16), ("bfloat16", DType.BFLOAT16))
    for name, types in (
        (f"__{word}2float", (dtype, FLOAT)),
        (f"__float2{word}", (FLOAT, dtype)),
        (f"__float2{word}_rn", (FLOAT, dtype)),
    )
}


def narrow_type(values: Sequence[Value]) -> DType | None:
    """The 16-bit type in which these meet, if they do."""
    floats = [*{value.dtype for value in values if value.dtype.is_float}]
    return floats[0] if len(floats) == 1 and floats[0].is_half else None


class Rounding(Arithmetic):
    """A float32 holds enough digits that rounding its result again is as good as rounding once."""

    def meeting(self, *values: Value) -> list[Value]:
        """`values`, with the integers among 16-bit floats converted to those."""
        dtype = narrow_type(values)
        return [self.convert(value, dtype) if dtype else value for value in values]

    def rounded(self, result: Value, *operands: Value) -> Value:
        """The `result` of an operation, in the type that it has on these operands."""
        dtype = narrow_type(operands)
        return self.convert(result, dtype) if dtype and result.dtype.is_float else result

    def unary(self, op: str, value: Value) -> Value:
        return self.rounded(super().unary(op, value), value)

    def binary(self, op: str, a: Value, b: Value) -> Value:
        return self.rounded(super().binary(op, *self.meeting(a, b)), a, b)

    def choice(self, condition: Expr, a: Value, b: Value) -> Value:
        return self.rounded(super().choice(condition, *self.meeting(a, b)), a, b)
