"""The parts of a kernel that a new schedule moves whole, and the dependences among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from xfbench import limits
from xfbench.analysis.conflicts import shapes
from xfbench.analysis.private import Privacy
from xfbench.analysis.sites import Site, by_array, sites
from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value, is_affine
from xfbench.ir.expr import Const, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Assignment
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import positions
from xfbench.poly.accesses import access_relation
from xfbench.poly.bounds import has_bounds
from xfbench.poly.scheduling import Edge, Task, Touch, nearest_dependences
from xfbench.poly.sets import coalesced, domain_set, make_map, united

#: A temporary of at most so many elements is a loop body's own, and is no reason to keep an order.
_SMALL = 64


@dataclass(frozen=True)
class Unit:
    """Neighbours that run together in each iteration of `loops`, with their inner loops.

    `place` is its position among its siblings at every depth of the loop tree.
    """

    statements: tuple[Assignment, ...]
    loops: tuple[str, ...]
    place: tuple[int, ...]


class Units:
    """The statements of a kernel, or of one of its loops, in the smallest units that can move.

    Statements belong together if they pass values through a small temporary, or if one stands in
    another's reduction. Loops of reductions and loops with bounds from data stay inside a unit.
    """

    def __init__(self, kernel: Kernel, statements: Sequence[str] | None = None) -> None:
        self.kernel = kernel = without_rules(kernel)
        self._places = positions(kernel.statements)
        chosen = [s for s in kernel.statements if statements is None or s.id in statements]
        for statement in chosen:
            if statement.is_barrier:
                raise TransformError(f"Statements cannot move past the barrier {statement.id!r}.")
            for loop in set(statement.nest).intersection(kernel.tags):
                raise TransformError(
                    f"The loop {loop!r} is already tagged {kernel.tags[loop]}. Untag it first."
                )
        self._chosen = [s for s in chosen if s.kind == "assign"]
        limits.enforce("The number of statements", len(self._chosen), limits.SCHEDULED_STATEMENTS)
        self.sites = sites(kernel)
        #: The temporaries that hand no value from one instance of a unit to another.
        self.private: set[str] = set()
        wholes = {self._whole(s, self._free_depth(s)) for s in self._chosen}
        wholes.update(self._around_temporaries())
        self.units = list(self._grouped(wholes))

    def _whole(self, statement: Assignment, depth: int) -> tuple[int, ...]:
        """The start that all places have in the subtree of a statement inside `depth` loops."""
        return self._places[statement.id][: depth + 1]

    def _free_depth(self, statement: Assignment) -> int:
        """How many outer loops of the statement are its own, and have affine bounds."""
        points = domain_set(self.kernel, statement.loops, statement.domain)
        for depth, loop in enumerate(statement.nest):
            if loop in statement.reduction_loops:
                return depth
            if not (points.empty or all(has_bounds(points.prefix(depth + 1), depth))):
                return depth
        return len(statement.nest)

    def _around_temporaries(self) -> Iterator[tuple[int, ...]]:
        """The bodies of the loops in whose iterations a small temporary lives."""
        kernel, arrays = self.kernel, by_array(self.sites)
        for name, uses in arrays.items():
            array = kernel.arrays[name]
            elements = integer_value(array.strides()[1])
            if not array.temporary or elements is None or elements > _SMALL:
                continue
            privacy = Privacy(kernel, arrays, shapes(kernel, uses, ()), self._places)
            depths = [_private_depth(site, privacy) for site in uses]
            if all(depths):
                self.private.add(name)
                for site, depth in zip(uses, depths, strict=True):
                    yield *self._places[site.statement.id][:depth], -1

    def _grouped(self, wholes: set[tuple[int, ...]]) -> Iterator[Unit]:
        """A subtree is named by the start of its places. A last -1 stands for a whole body."""
        units: dict[tuple[int, ...], list[Assignment]] = {}
        for statement in self._chosen:
            place = self._places[statement.id]
            starts = (key for n in range(len(place)) for key in ((*place[:n], -1), place[: n + 1]))
            units.setdefault(next(key for key in starts if key in wholes), []).append(statement)
        for place, statements in units.items():
            yield Unit(tuple(statements), statements[0].nest[: len(place) - 1], place)

    def sites_of(self, unit: Unit) -> list[Site]:
        """The unit's accesses to arrays that are not private."""
        ids = {statement.id for statement in unit.statements}
        return [s for s in self.sites if s.statement.id in ids and s.array not in self.private]

    @cached_property
    def tasks(self) -> list[Task]:
        """For each unit, its instances and what they touch."""
        length = 2 * max((len(unit.loops) for unit in self.units), default=0) + 1
        return [self._task(unit, length) for unit in self.units]

    def _task(self, unit: Unit, length: int) -> Task:
        kernel, loops = self.kernel, unit.loops
        points = united(domain_set(kernel, loops, s.domain, s.loops) for s in unit.statements)
        time: list[Expr] = [Const(0)] * length
        time[: 2 * len(loops) + 1 : 2] = map(Const, unit.place)
        time[1 : 2 * len(loops) : 2] = map(Var, loops)
        touches = []
        for site in self.sites_of(unit):
            indices = site.access.indices
            elements = access_relation(loops, indices, site.conditions, kernel.sizes, site.loops)
            certain = not site.dynamic and all(is_affine(i, kernel.integers) for i in indices)
            touches.append(Touch(site.array, elements, site.writes, certain))
        return Task(loops, coalesced(points), make_map(loops, time, kernel.sizes), tuple(touches))

    @cached_property
    def edges(self) -> list[Edge]:
        """The dependences between instances of units."""
        return nearest_dependences(self.tasks)


def _private_depth(site: Site, privacy: Privacy) -> int:
    """How many loops lie around the innermost body that has the site's temporary to itself.

    0 if there is none, or if that loop indexes the temporary, whose elements then tell all.
    """
    nest = site.statement.nest
    for depth in range(len(nest), 0, -1):
        if nest[depth - 1] in site.loops and privacy.privatizable(site, nest[depth - 1]):
            return 0 if nest[depth - 1] in free_variables(site.access) else depth
    return 0
