"""The GCD test, which spares isl most pairs of statements in unrolled code."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations_with_replacement

from xfbench.caching import cached
from xfbench.ir.affine import linear
from xfbench.ir.expr import Access

#: For each index, a constant and a step: the index is the one plus a multiple of the other.
Lattice = tuple[tuple[int, int], ...]


@cached(8192)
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


def _alike(lattices: Sequence[Lattice]) -> list[list[int]]:
    """The numbers of the lattices, in groups such that those of two groups never meet."""
    # Modulo what all steps on an axis have in common, each lattice keeps to one residue.
    steps = [math.gcd(*(step for _, step in axis)) for axis in zip(*lattices, strict=True)]
    groups: dict[tuple[int, ...], list[int]] = {}
    for number, lattice in enumerate(lattices):
        residues = (c % step if step else c for (c, _), step in zip(lattice, steps, strict=True))
        groups.setdefault(tuple(residues), []).append(number)
    return list(groups.values())


def meeting_pairs(accesses: Sequence[Access]) -> Iterator[tuple[int, int]]:
    """The numbers of each two accesses to one array that are not surely apart, the lower first."""
    for group in _alike(list(map(lattice_of, accesses))):
        pairs = combinations_with_replacement(group, 2)
        yield from ((a, b) for a, b in pairs if not surely_apart(accesses[a], accesses[b]))


def _contains(outer: Lattice, inner: Lattice) -> bool:
    pairs = zip(outer, inner, strict=True)
    return all(_divides(step, math.gcd(other, a - b)) for (a, step), (b, other) in pairs)


def covering(accesses: Iterable[Access]) -> list[Lattice]:
    """Lattices that together hold all that `accesses` touch, none of them within another."""
    found = list(dict.fromkeys(map(lattice_of, accesses)))
    groups = ([found[number] for number in group] for group in _alike(found))
    return [one for g in groups for one in g if not any(o != one and _contains(o, one) for o in g)]
