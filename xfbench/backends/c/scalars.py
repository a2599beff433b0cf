"""Where scalar expressions in plain C differ from those for a GPU."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from xfbench.backends.cfamily.scalars import UNSIGNED, Scalars, is_huge
from xfbench.backends.cfamily.syntax import ATOM, Text, common, infix, prefix
from xfbench.ir.expr import Access, Binary, Expr, Unary
from xfbench.ir.operators import RING
from xfbench.ir.tags import HARDWARE_AXES
from xfbench.ir.traverse import children
from xfbench.ir.types import DType


@dataclass
class CScalars(Scalars):
    """`names` has the counter of each axis too.

    Attributes:
        nested: The arrays that take one subscript for each axis, and not one offset.
        types: The C type of those sizes that do not have the index type.
        in_subscript: Whether a subscript is being printed, which the proof keeps in range.
    """

    nested: frozenset[str] = frozenset()
    types: Mapping[str, DType] = field(default_factory=dict)
    in_subscript: bool = False

    def element(self, access: Access) -> Text:
        flat = super().element(access)
        return self._subscripted(access, access.indices) if access.name in self.nested else flat

    def _subscripted(self, access: Access, indices: Iterable[Expr]) -> Text:
        inside = self if self.in_subscript else replace(self, in_subscript=True)
        return Scalars._subscripted(inside, access, indices)

    def _variable(self, name: str, dtype: DType) -> Text:
        if name in HARDWARE_AXES:
            return Text(self.names[name], ATOM, dtype)
        return super()._variable(name, self.types.get(name, dtype))

    def _operation(self, expr: Binary | Unary) -> Text:
        dtype = self._own(expr)
        saturates = self.in_bound and expr.op != "*"
        if expr.op in RING and is_huge(expr) and not (self.in_subscript or saturates):
            # A step may compute an index that is never used, from data that may be anything.
            parts = [self._cast(self.value(part), UNSIGNED[dtype]) for part in children(expr)]
            text = infix(expr.op, *parts) if isinstance(expr, Binary) else prefix("-", parts[0])
            return self._cast(text, dtype)
        if isinstance(expr, Binary) and expr.op == "<<" and dtype.is_signed:
            # To shift a negative number, or into the sign, is undefined.
            (low, high), count = self._span(expr.left), min(self._span(expr.right)[1], 64)
            if low < 0 or high * 2**count > common(dtype).range[1]:
                return self._helper("shift_left", dtype, (expr.left, expr.right))
        return super()._operation(expr)
