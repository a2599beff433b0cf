"""In which types an operation, or part of a reduction, may be done in place of the original's."""

from xfbench.ir.types import INDEX, DType


def same_arithmetic(new: DType, old: DType) -> bool:
    """Whether an operation in the type `new` gives what it gives in `old`."""
    return new is old or (old is INDEX and new is DType.INT64)


def more_precise(new: DType, old: DType) -> bool:
    """Whether `new` differs from `old` only in how it rounds, and is no coarser."""
    return new.is_inexact and old.is_inexact and new.holds(old)


def wraps_alike(part: DType, whole: DType) -> bool:
    """Whether integers that are stored as `whole` in the end may be added in the type `part`."""
    return part.is_integer and whole.is_integer and part.itemsize >= whole.itemsize


def accumulates(op: str, part: DType, whole: DType, hoisted: bool) -> bool:
    """Whether part of a reduction of the type `whole` may be formed in the type `part`.

    With a factor `hoisted` out, what is left is rightly of the type of the other factors, if that
    does not wrap round.
    """
    if op not in ("sum", "product"):
        return part is whole
    if same_arithmetic(part, whole) or more_precise(part, whole):
        return True
    return hoisted and (part is INDEX or (part.is_inexact and whole.is_inexact))
