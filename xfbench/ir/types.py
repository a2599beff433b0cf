"""Data types."""

from __future__ import annotations

import math
import warnings
from functools import cached_property
from typing import Any

import numpy as np

from xfbench.errors import ParseError
from xfbench.ir.word import Word

Number = bool | int | float | complex


class DType(Word):
    """NumPy's types, and `INDEX`. Integer data wraps round.

    `INDEX` is the type of loops, sizes and subscripts, and of no array. It has 64 bits and is
    taken not to overflow, so the laws of whole numbers hold in it, and a back end may compute it
    in fewer bits where those suffice.

    The 16-bit floats are for storage. No operator, function or reduction takes one: it is converted
    first, so each rounding to 16 bits is a `Cast` in the tree.
    """

    BOOL = "bool"
    INT8, INT16, INT32, INT64 = "int8", "int16", "int32", "int64"
    UINT8, UINT16, UINT32, UINT64 = "uint8", "uint16", "uint32", "uint64"
    FLOAT16, BFLOAT16 = "float16", "bfloat16"
    FLOAT32, FLOAT64 = "float32", "float64"
    COMPLEX64, COMPLEX128 = "complex64", "complex128"
    INDEX = "index"

    def loaded(self) -> DType:
        """The type, once NumPy knows its name.

        The package with bfloat16 takes longer to import than xfbench. So it waits until that type
        is named, declared, converted to or unpickled.
        """
        if self is DType.BFLOAT16:
            import ml_dtypes  # noqa: F401
        return self

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _unpickled, (self.value,)

    @cached_property
    def stored(self) -> DType:
        """The type of an array that holds such values."""
        return DType.INT64 if self is DType.INDEX else self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The type in which NumPy holds such values."""
        return np.dtype(self.stored.loaded().value)

    @cached_property
    def itemsize(self) -> int:
        """The bytes of one value."""
        return 2 if self.is_half else self.numpy.itemsize

    @property
    def _kind(self) -> str:
        return "f" if self.is_half else self.numpy.kind

    @cached_property
    def is_signed(self) -> bool:
        """Whether it is a signed integer type."""
        return self._kind == "i"

    @cached_property
    def is_integer(self) -> bool:
        """Whether it is a signed or unsigned integer type."""
        return self._kind in "iu"

    @cached_property
    def is_float(self) -> bool:
        """Whether it is a real floating-point type."""
        return self._kind == "f"

    @cached_property
    def is_half(self) -> bool:
        """Whether it is one of the 16-bit floats."""
        return self in (DType.FLOAT16, DType.BFLOAT16)

    @cached_property
    def arithmetic(self) -> DType:
        """The type in which such values are computed with."""
        return DType.FLOAT32 if self.is_half else self

    @cached_property
    def limits(self) -> np.finfo[Any]:
        """The precision and range of an inexact type."""
        if self is DType.BFLOAT16:
            import ml_dtypes

            return ml_dtypes.finfo(self.numpy)  # type: ignore[no-untyped-call]
        return np.finfo(self.numpy)

    @cached_property
    def is_complex(self) -> bool:
        """Whether it is a complex type."""
        return self._kind == "c"

    @cached_property
    def is_inexact(self) -> bool:
        """Whether its arithmetic rounds."""
        return self.is_float or self.is_complex

    @cached_property
    def real(self) -> DType:
        """The type of the real part."""
        return DType(np.finfo(self.numpy).dtype.name) if self.is_complex else self

    @cached_property
    def range(self) -> tuple[int, int]:
        """The least and greatest value of an integer type, or of truth values."""
        if self is DType.BOOL:
            return 0, 1
        return int(np.iinfo(self.numpy).min), int(np.iinfo(self.numpy).max)

    def holds(self, other: DType) -> bool:
        """Whether every value of `other` is one of this type."""
        rounds = other.is_integer and other.itemsize == 8 and self.is_inexact
        return not rounds and bool(np.can_cast(other.numpy, self.numpy))

    def passed(self, value: Any) -> Any:
        """A scalar argument of this type as code takes it, which is in no float under 32 bits."""
        return np.array(value, self.numpy).astype(self.arithmetic.numpy)[()]

    def number(self, value: Number) -> Number:
        """`value` in this type. An integer type takes only a finite one, which wraps round."""
        if self is DType.BOOL:
            return bool(value)
        if self.is_integer:
            (low, high), whole = self.range, int(value.real)
            return whole if self is DType.INDEX else (whole - low) % (high - low + 1) + low
        if isinstance(value, int) and abs(value) >= 2**1023:
            value = math.inf if value > 0 else -math.inf
        with np.errstate(over="ignore"):
            rounded = self.numpy.type(value if self.is_complex else float(value.real))
        return complex(rounded) if self.is_complex else float(rounded)


BOOL, INDEX = DType.BOOL, DType.INDEX
#: The types of arrays and scalars, by name.
DTYPES = {str(dtype): dtype for dtype in DType if dtype is not INDEX}


def _unpickled(name: str) -> DType:
    return DType(name).loaded()


def is_bfloat16(scalar_type: type) -> bool:
    """Whether it is NumPy's type for bfloat16. Asking does not load the package that has it."""
    return scalar_type.__name__ == "bfloat16" and scalar_type is DType.BFLOAT16.numpy.type


def kind_of(dtype: np.dtype[Any]) -> str:
    """NumPy's letter for the kind of a type, with "f" for bfloat16 too."""
    return "f" if is_bfloat16(dtype.type) else dtype.kind


def parse_dtype(dtype: object) -> DType:
    """The type of `DTYPES` for anything that NumPy takes for one."""
    if isinstance(dtype, str) and dtype in DTYPES:
        return DTYPES[dtype].loaded()
    try:
        plain = dtype is not None and (not isinstance(dtype, str) or dtype.isidentifier())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # For the alias "a".
            name = np.dtype(dtype).name if plain else None  # type: ignore[call-overload]
    except (TypeError, ValueError):
        name = None
    if name not in DTYPES:
        raise ParseError(f"{dtype!r} is not a supported type. Use one of: {', '.join(DTYPES)}.")
    return DTYPES[str(name)]
