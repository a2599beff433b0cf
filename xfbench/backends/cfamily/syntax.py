"""C text, with its type and the parentheses that it needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from xfbench.caching import cached
from xfbench.ir.operators import BITWISE, COMPARISONS, LOGICAL
from xfbench.ir.types import DType

_LEVELS = ("?", "or", "and", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %", "unary")
PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
UNARY, ATOM = PRECEDENCE["unary"], len(_LEVELS)

#: Of two operands, C converts the one whose type comes earlier. Narrower types count as `int`.
_RANKS = (
    *(DType.INT32, DType.UINT32, DType.INT64, DType.UINT64),
    *(DType.FLOAT32, DType.FLOAT64, DType.COMPLEX64, DType.COMPLEX128),
)


class Text(NamedTuple):
    """C text, how tightly it binds, and its C type if it is a scalar."""

    code: str
    level: int = ATOM
    dtype: DType = DType.INT32

    def within(self, level: int) -> str:
        """The text as an operand of something that binds at `level`."""
        return self.code if self.level >= level else f"({self.code})"


@cached()
def common(*dtypes: DType) -> DType:
    """The type in which C computes with operands of these types."""
    return max((t for t in dtypes if t in _RANKS), key=_RANKS.index, default=DType.INT32)


def infix(op: str, left: Text, right: Text) -> Text:
    """`left op right`, with the parentheses that it needs or that compilers ask for."""
    level = PRECEDENCE[op]
    least = UNARY if op in BITWISE else PRECEDENCE["<<"] if op in COMPARISONS else level
    typing = (
        () if op in (*LOGICAL, *COMPARISONS) else [left] if op in ("<<", ">>") else [left, right]
    )
    if op == "or":
        left, right = (
            Text(f"({t.code})") if t.level == PRECEDENCE["and"] else t for t in (left, right)
        )
    symbol = {"and": "&&", "or": "||"}.get(op, op)
    tail = right.within(max(least, level + (op not in LOGICAL)))
    return Text(f"{left.within(least)} {symbol} {tail}", level, common(*(t.dtype for t in typing)))


def call(function: str, *args: Text, dtype: DType = DType.INT32) -> Text:
    """`function(args)`, which gives a `dtype`."""
    return Text(f"{function}({', '.join(arg.code for arg in args)})", ATOM, dtype)


def prefix(op: str, operand: Text) -> Text:
    """A unary operator."""
    doubled = op == "-" and operand.code.startswith("-")
    return Text(op + operand.within(ATOM if doubled else UNARY), UNARY, common(operand.dtype))


@dataclass
class Extrema:
    """Prints the integer `min` and `max` of one function, as its `Hints.opaque_extrema` asks."""

    opaque: str = "none"
    needs_zero: bool = False
    _open: int = 0
    _printed: int = 0

    def call(self, function: str, args: Iterable[Text]) -> Text:
        """`function(args)`. The arguments must be printed as they are drawn, to be seen to nest."""
        before, self._open = self._printed, self._open + 1
        first, second = args
        text = call(function, first, second, dtype=first.dtype)
        self._open -= 1
        nests, self._printed = self._open or self._printed > before, self._printed + 1
        if self.opaque == "all" or (self.opaque == "nested" and nests):
            self.needs_zero = True
            return Text(f"({text.code} ^ xb_zero)", ATOM, common(text.dtype))
        return text
