"""Pairs of iterations that touch one element, for the accesses of a kernel.

Accesses that differ only in the names of their loops have one `Shape`, and the relations are
cached by shapes. That keeps a kernel of many similar statements quick.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import sub

from xfbench.analysis.sites import Site
from xfbench.caching import cached
from xfbench.ir.affine import is_affine, linear, simplify
from xfbench.ir.expr import Expr, Var, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import GROUP_AXES
from xfbench.ir.traverse import substitute
from xfbench.poly.accesses import access_relation
from xfbench.poly.bounds import constant_range
from xfbench.poly.dependences import Common, conflicts, distances, ordered, runs_later
from xfbench.poly.relations import Points, Relation
from xfbench.poly.sets import make_map, make_set, split_domain

#: The least and the greatest distance in each shared loop.
Extents = tuple[tuple[int | None, int | None], ...]


def dims(count: int) -> list[str]:
    """The names that stand for loops, by position."""
    return [f"@{number}" for number in range(count)]


def by_position(site: Site, exprs: Sequence[Expr]) -> tuple[Expr, ...]:
    """`exprs` with the site's loops named by position."""
    names = dict(zip(site.loops, map(Var, dims(len(site.loops))), strict=True))
    return tuple(substitute(expr, names) for expr in exprs)


@dataclass(frozen=True, eq=False)
class Shape:
    """An access without its names. An index that data decides is None.

    `_shape` makes equal shapes one object, so that they compare and hash quickly.
    """

    depth: int
    indices: tuple[Expr | None, ...]
    conditions: tuple[Expr, ...]
    sizes: tuple[str, ...]
    certain: bool

    @cached_property
    def elements(self) -> Relation:
        """From iterations to the elements that they may touch."""
        return access_relation(dims(self.depth), self.indices, self.conditions, self.sizes)

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        """The constant term of each index."""
        return tuple(0 if index is None else linear(index).constant for index in self.indices)

    @cached_property
    def base(self) -> Shape:
        """The shape without those terms."""
        return _moved(self, tuple(-offset for offset in self.offsets))


_shape = cached()(Shape)


@cached(4096)
def _moved(shape: Shape, offsets: tuple[int, ...]) -> Shape:
    pairs = zip(shape.indices, offsets, strict=True)
    indices = tuple(None if index is None else simplify(index + by) for index, by in pairs)
    return _shape(shape.depth, indices, shape.conditions, shape.sizes, shape.certain)


def relative(first: Shape, second: Shape) -> tuple[Shape, Shape]:
    """Two shapes with the same conflicts, which all pairs that lie equally far apart share."""
    return first.base, _moved(second.base, tuple(map(sub, second.offsets, first.offsets)))


def shapes(kernel: Kernel, uses: Sequence[Site], owners: Sequence[str]) -> dict[Site, Shape]:
    """The shapes of one array's sites. Each id on the axes `owners` has a copy of its own."""
    assumed = tuple(split_domain(kernel.assumptions, kernel)[0])
    result = {}
    for site in uses:
        named = zip(site.access.indices, by_position(site, site.access.indices), strict=True)
        indices = tuple(new if is_affine(old, kernel.integers) else None for old, new in named)
        certain = not site.dynamic and None not in indices
        on_axis: dict[str | None, Expr] = {
            kernel.tags.get(loop): Var(f"@{n}") for n, loop in enumerate(site.loops)
        }
        indices = (*map(on_axis.get, owners), *indices)
        conditions = assumed + by_position(site, site.conditions)
        result[site] = _shape(len(site.loops), indices, conditions, kernel.sizes, certain)
    return result


@dataclass(frozen=True)
class Original:
    """The original loops that two accesses shared, for each of them by `by_position`.

    `first_was_first` decides their order within one iteration of those loops.
    """

    first: tuple[Expr, ...]
    second: tuple[Expr, ...]
    first_was_first: bool


def may_meet(first: Shape, second: Shape) -> bool:
    """Whether there is any conflict."""
    return not conflicts(first.elements, second.elements).empty


def swapped(relation: Relation, first: Shape, second: Shape, original: Original) -> Relation:
    """The part of `relation` that the original ran in the opposite order."""
    if not original.first:
        return relation - relation if original.first_was_first else relation
    ours = make_map(dims(first.depth), original.first, first.sizes)
    theirs = make_map(dims(second.depth), original.second, second.sizes)
    return relation & runs_later(ours, theirs, not original.first_was_first)


@dataclass(frozen=True)
class Piece:
    """The conflicts at one `level`: those that keep the original order, or the `turned` ones."""

    level: int
    turned: bool
    relation: Relation
    distances: Points
    extents: Extents


@cached(4096)
def pieces(
    first: Shape, second: Shape, common: Common, level: int, original: Original | None
) -> tuple[Piece, ...]:
    """The conflicts at `level` with their distances, parted by the order that they once had."""
    relation = ordered(conflicts(first.elements, second.elements), common, level)
    if relation.empty:
        return ()
    parts = [(False, relation)]
    if original and not (turned := swapped(relation, first, second, original)).empty:
        parts = [(True, turned)]
        if not (kept := relation - turned).empty:
            parts.insert(0, (False, kept))
    result = []
    for is_turned, part in parts:
        gaps = distances(part, common)
        extents = ((0, 0) if n < level else constant_range(gaps, n) for n in range(len(common)))
        result.append(Piece(level, is_turned, part, gaps, tuple(extents)))
    return tuple(result)


def may_run_backwards(gaps: Points, tags: Sequence[str | None], tie_is_safe: bool) -> bool:
    """Whether a conflict is left without an order once the loops with `tags` run at once.

    Work items and lanes go through the sequential loops in step, so those order a conflict.
    Nothing orders work-groups.
    """
    names = dims(len(tags))
    earlier: list[Expr] = []
    for name, tag in zip(names, tags, strict=True):
        if tag is None or tag in GROUP_AXES:
            bad = compare(Var(name), "<" if tag is None else "!=", 0)
            if not (gaps & make_set(names, [*earlier, bad], ())).empty:
                return True
            earlier.append(compare(Var(name), "==", 0))
    return not tie_is_safe and not (gaps & make_set(names, earlier, ())).empty
