"""The GCD test, which spares isl most pairs of statements in unrolled code."""

import math
from collections.abc import Iterable
from functools import lru_cache

from xfbench.ir.affine import linear
from xfbench.ir.expr import Access

#: For each index, a constant and a step: the index is the one plus a multiple of the other.
Lattice = tuple[tuple[int, int], ...]


@lru_cache(maxsize=8192)
def lattice_of(access: Access) -> Lattice:
    """The elements that an access could touch if its loops had no bounds, or more."""
    forms = (
        (form.constant, math.gcd(*form.terms.values())) for form in map(linear, access.indices)
    )
    return tuple((constant % step if step else constant, step) for constant, step in forms)


def _divides(step: int, number: int) -> bool:
    return number % step == 0 if step else number == 0


def surely_apart(first: Access, second: Access) -> bool:
    """Whether two accesses to one array never touch the same element."""
    for (ours, step), (theirs, other) in zip(lattice_of(first), lattice_of(second), strict=True):
        if not _divides(math.gcd(step, other), ours - theirs):
            return True
    return False


def _contains(outer: Lattice, inner: Lattice) -> bool:
    pairs = zip(outer, inner, strict=True)
    return all(_divides(step, math.gcd(other, a - b)) for (a, step), (b, other) in pairs)


def covering(accesses: Iterable[Access]) -> list[Lattice]:
    """Lattices that together hold all that `accesses` touch, none of them within another."""
    found = list(dict.fromkeys(map(lattice_of, accesses)))
    return [one for one in found if not any(o != one and _contains(o, one) for o in found)]
