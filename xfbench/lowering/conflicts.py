"""Pairs of accesses to one element, at least one a write, from different work items."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import islpy as isl

from xfbench.ir.affine import is_affine
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Var, compare
from xfbench.ir.statement import Statement
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, Axis
from xfbench.lowering.hardware import Placement
from xfbench.poly.sets import IN, OUT, make_map, split_domain

#: An array with at most this many accesses is examined pair by pair.
_FEW = 8


def _is_atomic(statement: Statement, access: Access) -> bool:
    return statement.atomic and access == statement.target


def _united(maps: Iterable[isl.Map]) -> isl.Map:
    return reduce(lambda total, part: total.union(part).coalesce(), maps)


def _shared_arrays(a: Statement, b: Statement) -> list[str]:
    """The arrays that both statements touch and at least one writes."""
    names = [a.target.name] if any(x.name == a.target.name for x in (b.target, *b.reads)) else []
    if b.target.name not in names and any(x.name == b.target.name for x in a.reads):
        names.append(b.target.name)
    return names


@dataclass
class Conflicts:
    """Conflicts as relations between points `[ids on axes..., values of some outer loops...]`.

    An index or condition that depends on data is taken to allow anything.
    """

    placement: Placement
    axes: Sequence[Axis]
    _touches: dict[object, isl.Map] = field(default_factory=dict)

    def _touch(self, statement: Statement, access: Access, loops: tuple[str, ...]) -> isl.Map:
        """From points to the elements that `access` touches there."""
        key = statement.nest, statement.domain, access, loops, statement.target.name
        if key not in self._touches:
            kernel = self.placement.kernel
            inner = [loop for loop in statement.nest if loop not in loops]
            conditions, _ = split_domain((*kernel.assumptions, *statement.domain), kernel)
            ids = self.placement.ids(statement, self.axes)
            conditions += [compare(Var(axis), "==", value) for axis, value in ids.items()]
            cell = [
                index if is_affine(index, kernel.integers) else None for index in access.indices
            ]
            whole = make_map((*self.axes, *loops, *inner), cell, kernel.sizes, conditions)
            self._touches[key] = whole.project_out(IN, len(self.axes) + len(loops), len(inner))
        return self._touches[key]

    def between(
        self, a: Statement, b: Statement, array: str, loops: tuple[str, ...], equal: int
    ) -> Iterator[isl.Map]:
        """The conflicts on `array` from `a` to `b` that agree on the first `equal` of `loops`."""
        ours = [x for x in dict.fromkeys((a.target, *a.reads)) if x.name == array]
        theirs = [x for x in dict.fromkeys((b.target, *b.reads)) if x.name == array]
        for x in ours:
            for y in theirs:
                if (x != a.target and y != b.target) or (_is_atomic(a, x) and _is_atomic(b, y)):
                    continue
                pairs = self._touch(a, x, loops).apply_range(self._touch(b, y, loops).reverse())
                yield self._together(pairs, equal)

    def _together(self, pairs: isl.Map, equal: int) -> isl.Map:
        for position in range(len(self.axes), len(self.axes) + equal):
            pairs = pairs.equate(IN, position, OUT, position)
        return pairs

    def contested(
        self, statements: Iterable[Statement], crosses: Callable[[isl.Map], bool]
    ) -> set[str]:
        """The arrays on which `statements` may have a conflict that `crosses`, within a launch.

        All accesses are taken at once, which spares a long kernel the test of every pair.
        """
        uses: dict[str, list[tuple[Statement, Access]]] = {}
        for statement in statements:
            for access in dict.fromkeys((statement.target, *statement.reads)):
                uses.setdefault(access.name, []).append((statement, access))
        found, host = set(), self.placement.host
        for name, own in uses.items():
            writes = [(s, access) for s, access in own if access == s.target]
            private = self.placement.kernel.arrays[name].space == Space.PRIVATE
            if private or not writes or all(_is_atomic(*use) for use in own):
                continue
            if len(own) > _FEW:
                written, touched = (
                    _united(self._touch(*use, host) for use in part) for part in (writes, own)
                )
                if not crosses(self._together(written.apply_range(touched.reverse()), len(host))):
                    continue
            found.add(name)
        return found

    def agreeing(self, pairs: isl.Map, axes: Sequence[Axis]) -> isl.Map:
        """Those `pairs` whose ids are equal on `axes`."""
        for position, axis in enumerate(self.axes):
            if axis in axes:
                pairs = pairs.equate(IN, position, OUT, position)
        return pairs

    def differ(self, pairs: isl.Map, axes: Sequence[Axis]) -> bool:
        """Whether the ids of some pair differ on one of `axes`."""
        return not pairs.is_subset(self.agreeing(isl.Map.universe(pairs.get_space()), axes))

    @cached_property
    def between_groups(self) -> set[str]:
        """The arrays on which work-groups may conflict."""
        found = self.contested(self.placement.statements, lambda p: self.differ(p, GROUP_AXES))
        return {name for name in found if self.placement.kernel.arrays[name].space == Space.GLOBAL}

    def cross_groups(self, ours: Sequence[Statement], theirs: Sequence[Statement]) -> bool:
        """Whether two work-groups conflict, in one iteration of the host loops."""
        host = self.placement.host
        return bool(self.between_groups) and any(
            self.differ(pairs, GROUP_AXES)
            for a in ours
            for b in theirs
            for array in _shared_arrays(a, b)
            if array in self.between_groups
            for pairs in self.between(a, b, array, host, len(host))
        )

    def cross_items(self, pairs: isl.Map) -> bool:
        """Whether two work items of one group are among `pairs`."""
        return self.differ(self.agreeing(pairs, GROUP_AXES), LOCAL_AXES)
