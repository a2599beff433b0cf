"""C's types, and what its expressions and names stand for."""

from collections.abc import Sequence
from dataclasses import dataclass

from xfbench.ir.expr import ZERO, Access, Expr
from xfbench.ir.types import BOOL, DType

INT, LONG, FLOAT, DOUBLE = DType.INT32, DType.INT64, DType.FLOAT32, DType.FLOAT64

#: The types that the standard headers name, and those that the parser lacks.
TYPE_NAMES = {
    **{f"{sign}int{n}_t": DType(f"{sign}int{n}") for sign in ("", "u") for n in (8, 16, 32, 64)},
    **dict.fromkeys(("size_t", "uintptr_t"), DType.UINT64),
    **dict.fromkeys(("ssize_t", "ptrdiff_t", "intptr_t"), LONG),
    "bool": BOOL,
    "_Float16": DType.FLOAT16,
    "__bf16": DType.BFLOAT16,
}
_KEYWORD_TYPES = {"_Bool": BOOL, "float": FLOAT, "double": DOUBLE}
_BITS = {"char": 8, "short": 16, "": 32, "long": 64, "long long": 64}


def basic_type(words: Sequence[str]) -> DType | None:
    """The type that such words as `unsigned long` name, as on 64-bit Linux."""
    size = " ".join(word for word in words if word not in ("signed", "unsigned", "int"))
    if size in _BITS:
        return DType(f"{'u' * ('unsigned' in words)}int{_BITS[size]}")
    return (_KEYWORD_TYPES | TYPE_NAMES).get(size)


@dataclass(frozen=True)
class CType:
    """A number, or an array of them. A pointer is an axis of no known length."""

    dtype: DType
    axes: tuple[Expr | None, ...] = ()


@dataclass(frozen=True)
class Value:
    """A number of the C type `dtype`.

    `expr` is untyped. Arithmetic on loops and sizes stays weak, and so affine; in an unsigned type
    it is then only congruent to the number, until `Arithmetic.exact` reduces it.
    """

    expr: Expr
    dtype: DType


@dataclass(frozen=True)
class Pointer:
    """A place in `array`: the outer `indices` are chosen, and `offset` is along the next axis."""

    array: str
    dtype: DType
    rank: int
    indices: tuple[Expr, ...] = ()
    offset: Expr = ZERO


Operand = Value | Pointer


@dataclass(eq=False)
class Variable:
    """A name in C.

    Attributes:
        known: What it holds at this point, if that can be said without reading `storage`.
        storage: The scalar in memory that holds it, if it is a number that may change.
        fixed: Why it cannot be assigned, if it cannot.
    """

    name: str
    ctype: CType
    known: Operand | None = None
    storage: Access | None = None
    fixed: str = ""
