"""Pairs of accesses to one element, at least one a write, from different work items."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_

from xfbench.analysis.updates import as_update
from xfbench.caching import Cache
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Var, compare
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, Axis
from xfbench.lowering.hardware import Placement
from xfbench.poly.accesses import access_relation
from xfbench.poly.dependences import Common, alike, apart, conflicts, together
from xfbench.poly.relations import Relation

#: An array that at most this many statements touch is examined pair by pair.
_FEW = 8


def _commute(uses: Sequence[tuple[Assignment, Access]]) -> bool:
    """Whether the accesses are the atomic steps of one reduction, or of one statement."""
    if not all(statement.atomic and access == statement.target for statement, access in uses):
        return False
    updates = {s.id: as_update(s.target, s.value) for s, _ in uses}
    return len({update.op if update else (name,) for name, update in updates.items()}) == 1


def _shared_arrays(a: Assignment, b: Assignment) -> list[str]:
    """The arrays that both statements touch and at least one writes."""
    names = [a.target.name] if any(x.name == a.target.name for x in b.accesses) else []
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
    _touches: Cache[Relation] = field(default_factory=lambda: Cache(16_384))

    def _touch(self, statement: Assignment, access: Access, loops: tuple[str, ...]) -> Relation:
        """From points to the elements that `access` touches there."""

        def touched() -> Relation:
            kernel, ids = self.placement.kernel, self.placement.ids(statement, self.axes)
            conditions = [c.expr for c in (*kernel.assumptions, *statement.domain)]
            conditions += [compare(Var(axis), "==", value) for axis, value in ids.items()]
            dims = (*self.axes, *loops)
            return access_relation(dims, access.indices, conditions, kernel.sizes, statement.nest)

        key = statement.nest, statement.domain, access, loops, statement.target.name
        return self._touches.fetch(key, touched)

    def between(
        self, a: Assignment, b: Assignment, array: str, loops: tuple[str, ...], equal: int
    ) -> Iterator[Relation]:
        """The conflicts on `array` from `a` to `b` that agree on the first `equal` of `loops`."""
        ours = [x for x in dict.fromkeys(a.accesses) if x.name == array]
        theirs = [x for x in dict.fromkeys(b.accesses) if x.name == array]
        for x in ours:
            for y in theirs:
                if (x != a.target and y != b.target) or _commute([(a, x), (b, y)]):
                    continue
                yield self._meeting(self._touch(a, x, loops), self._touch(b, y, loops), equal)

    def _meeting(self, ours: Relation, theirs: Relation, equal: int) -> Relation:
        outer = range(len(self.axes), len(self.axes) + equal)
        return together(conflicts(ours, theirs), alike(outer))

    def contested(
        self, statements: Iterable[Assignment], crosses: Callable[[Relation], bool]
    ) -> set[str]:
        """The arrays on which `statements` may have a conflict that `crosses`, within a launch.

        All accesses are taken at once, which spares a long kernel the test of every pair.
        """
        uses: dict[str, list[tuple[Assignment, Access]]] = {}
        for statement in statements:
            for access in dict.fromkeys(statement.accesses):
                uses.setdefault(access.name, []).append((statement, access))
        found, host = set(), self.placement.host
        for name, own in uses.items():
            writes = [(s, access) for s, access in own if access == s.target]
            private = self.placement.kernel.arrays[name].space == Space.PRIVATE
            if private or not writes or _commute(own):
                continue
            if len({statement.id for statement, _ in own}) > _FEW:
                written, touched = (
                    reduce(or_, (self._touch(*use, host) for use in part)) for part in (writes, own)
                )
                if not crosses(self._meeting(written, touched, len(host))):
                    continue
            found.add(name)
        return found

    def _on(self, axes: Sequence[str]) -> Common:
        return alike(position for position, axis in enumerate(self.axes) if axis in axes)

    def _cross_groups(self, pairs: Relation) -> bool:
        return apart(pairs, self._on(GROUP_AXES))

    @cached_property
    def between_groups(self) -> set[str]:
        """The arrays on which work-groups may conflict."""
        found = self.contested(self.placement.statements, self._cross_groups)
        return {name for name in found if self.placement.kernel.arrays[name].space == Space.GLOBAL}

    def cross_groups(self, ours: Sequence[Assignment], theirs: Sequence[Assignment]) -> bool:
        """Whether two work-groups conflict, in one iteration of the host loops."""
        host = self.placement.host
        return bool(self.between_groups) and any(
            self._cross_groups(pairs)
            for a in ours
            for b in theirs
            for array in _shared_arrays(a, b)
            if array in self.between_groups
            for pairs in self.between(a, b, array, host, len(host))
        )

    def cross_items(self, pairs: Relation) -> bool:
        """Whether two work items of one group are among `pairs`."""
        return apart(together(pairs, self._on(GROUP_AXES)), self._on(LOCAL_AXES))
