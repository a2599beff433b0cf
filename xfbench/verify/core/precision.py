"""In which types an operation, or part of a reduction, may be done in place of the original's."""

from xfbench.ir.types import INDEX, DType


def same_arithmetic(new: DType, old: DType) -> bool:
    """Whether an operation in the type `new` gives what it gives in `old`."""
    return new is old or (old is INDEX and new is DType.INT64)


def regroups(part: DType, whole: DType) -> bool:
    """Whether a sum or product that is converted to `whole` may be taken for one of that type.

    Integers must wrap round no sooner than `whole`. Other numbers differ only in their rounding.
    """
    if whole.is_inexact and part.is_inexact:
        return whole.is_complex or not part.is_complex
    if whole.is_integer and part.is_integer:
        return part.itemsize >= whole.itemsize
    return part is INDEX and whole.is_inexact


def enters(factor: DType, part: DType, whole: DType) -> bool:
    """Whether a factor of a product of the type `whole` may move into a sum of the type `part`."""
    drops = (factor.is_complex and not part.is_complex) or (factor.is_inexact and part.is_integer)
    return part is whole or not drops


def accumulates(op: str, part: DType, whole: DType) -> bool:
    """Whether part of a reduction of the type `whole` may be formed in the type `part`."""
    if op not in ("sum", "product"):
        return part is whole
    return regroups(part, whole) and (not part.is_inexact or part.real.holds(whole.real))
