"""Which conversions keep a value, and in which types a reduction may be regrouped."""

import numpy as np

from xfbench.caching import cached
from xfbench.ir.types import WEAK, is_complex, is_float, is_integer, stored

_WIDE = ("int", "int32", "int64")


def is_inexact(dtype: str) -> bool:
    """Whether arithmetic in this type rounds."""
    return is_float(dtype) or is_complex(dtype)


@cached()
def keeps(source: str, target: str) -> bool:
    """Whether every value of the type `source` is one of `target`."""
    if source == "int":
        return target in (*_WIDE, "float64", "complex128")
    if source in ("int64", "uint64") and is_inexact(target):
        return False
    return bool(np.can_cast(stored(source), stored(target)))


def same_arithmetic(new: str, old: str) -> bool:
    """Whether an operation in the type `new` gives what it gives in `old`.

    Signed integers of 32 bits or more are taken not to overflow.
    """
    return stored(new) == stored(old) or (old in _WIDE and new in _WIDE and keeps(old, new))


def more_precise(new: str, old: str) -> bool:
    """Whether `new` differs from `old` only in how it rounds, and is no coarser."""
    return is_inexact(new) and is_inexact(old) and (old in WEAK or keeps(old, new))


def joins(op: str, operation: str, result: str) -> bool:
    """Whether `op`, done in the type `operation` and stored as `result`, is associative."""
    if op in ("any", "all"):
        return result == "bool"
    if op in ("xor", "bitor", "bitand"):
        return is_integer(result) or operation == result == "bool"
    if op in ("min", "max"):
        return keeps(operation, result) or (is_float(operation) and is_float(result))
    if is_integer(result):
        return is_integer(operation)
    return is_inexact(result) and (is_complex(result) or not is_complex(operation))


def wraps_alike(part: str, whole: str) -> bool:
    """Whether integers that are stored as `whole` in the end may be added in the type `part`."""
    both = is_integer(part) and is_integer(whole)
    return both and np.dtype(stored(part)).itemsize >= np.dtype(whole).itemsize


def accumulates(op: str, part: str, whole: str, hoisted: bool) -> bool:
    """Whether part of a reduction of the type `whole` may be formed in the type `part`.

    With a factor `hoisted` out, what is left is rightly of the type of the other factors.
    """
    if op not in ("sum", "product"):
        return stored(part) == whole
    if same_arithmetic(part, whole) or more_precise(part, whole):
        return True
    return hoisted and (is_inexact(part) or part in _WIDE) and (is_inexact(whole) or whole in _WIDE)
