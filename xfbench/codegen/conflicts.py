"""Pairs of accesses to one element, at least one a write, from different work items."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import islpy as isl

from xfbench.codegen.hardware import Placement
from xfbench.ir.affine import is_affine
from xfbench.ir.expr import Access, Var, compare
from xfbench.ir.polyhedra import IN, OUT, make_map, split_domain
from xfbench.ir.statement import Statement
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES


def _is_atomic(statement: Statement, access: Access) -> bool:
    return statement.atomic and access == statement.target


def shared_arrays(a: Statement, b: Statement) -> list[str]:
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
    axes: Sequence[str]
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
                for position in range(len(self.axes), len(self.axes) + equal):
                    pairs = pairs.equate(IN, position, OUT, position)
                yield pairs

    def agreeing(self, pairs: isl.Map, axes: Sequence[str]) -> isl.Map:
        """Those `pairs` whose ids are equal on `axes`."""
        for position, axis in enumerate(self.axes):
            if axis in axes:
                pairs = pairs.equate(IN, position, OUT, position)
        return pairs

    def differ(self, pairs: isl.Map, axes: Sequence[str]) -> bool:
        """Whether the ids of some pair differ on one of `axes`."""
        return not pairs.is_subset(self.agreeing(isl.Map.universe(pairs.get_space()), axes))

    def cross_groups(self, a: Statement, b: Statement, equal: int) -> bool:
        """Whether two work-groups conflict, in the same iteration of `equal` host loops."""
        arrays, host = self.placement.kernel.arrays, self.placement.host
        return any(
            self.differ(pairs, GROUP_AXES)
            for array in shared_arrays(a, b)
            if arrays[array].space == "global"
            for pairs in self.between(a, b, array, host, equal)
        )

    def cross_items(self, pairs: isl.Map) -> bool:
        """Whether two work items of one group are among `pairs`."""
        return self.differ(self.agreeing(pairs, GROUP_AXES), LOCAL_AXES)
