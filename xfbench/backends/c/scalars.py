"""Where scalar expressions in plain C differ from those for a GPU."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xfbench.backends.cfamily.scalars import Scalars
from xfbench.backends.cfamily.syntax import ATOM, Text, common
from xfbench.ir.expr import Access, Binary, Unary
from xfbench.ir.tags import HARDWARE_AXES
from xfbench.ir.types import DType


@dataclass
class CScalars(Scalars):
    """`names` has the counter of each axis too.

    Attributes:
        nested: The arrays that take one subscript for each axis, and not one offset.
        types: The C type of those sizes that do not have the index type.
    """

    nested: frozenset[str] = frozenset()
    types: Mapping[str, DType] = field(default_factory=dict)

    def element(self, access: Access) -> Text:
        flat = super().element(access)
        return self._subscripted(access, access.indices) if access.name in self.nested else flat

    def _variable(self, name: str, dtype: DType) -> Text:
        if name in HARDWARE_AXES:
            return Text(self.names[name], ATOM, dtype)
        return super()._variable(name, self.types.get(name, dtype))

    def _operation(self, expr: Binary | Unary) -> Text:
        dtype = self._own(expr)
        if isinstance(expr, Binary) and expr.op == "<<" and dtype.is_signed:
            # To shift a negative number, or into the sign, is undefined.
            (low, high), count = self._span(expr.left), min(self._span(expr.right)[1], 64)
            if low < 0 or high * 2**count > common(dtype).range[1]:
                return self._helper("shift_left", dtype, (expr.left, expr.right))
        return super()._operation(expr)
