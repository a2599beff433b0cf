"""A statement's instances in the variables of the code: host loops, ids and sequential loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from xfbench.caching import cached
from xfbench.ir.affine import Interval, simplify
from xfbench.ir.expr import Const, Expr, Var, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import GROUP_AXES, Axis
from xfbench.ir.traverse import substitute
from xfbench.lowering.program import Launch, statements_of
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.relations import Points
from xfbench.poly.sets import make_set, split_domain


@cached()
def _from_id(loop: str, axis: Axis, own_id: Expr) -> Expr:
    return simplify(Var(axis) + Var(loop) - own_id)


def definitions(kernel: Kernel, launch: Launch, statement: Assignment) -> dict[str, Expr]:
    """Each of the statement's hardware loops in terms of its id."""
    ids = launch.ids[statement.id]
    return {
        loop: _from_id(loop, axis, ids[axis])
        for loop in statement.nest
        if isinstance(axis := kernel.tags.get(loop), Axis)
    }


def moving_origins(kernel: Kernel, launch: Launch) -> dict[str, Expr]:
    """The axes on which all statements have a loop with one first value that is no constant.

    Such a value, as a wavefront's, holds floors and maxima that would bloat every bound.
    """
    starts: dict[Axis, list[Expr]] = {axis: [] for axis in launch.grid if axis in GROUP_AXES}
    statements = list(statements_of(launch.body))
    for statement in statements:
        for loop, value in definitions(kernel, launch, statement).items():
            starts.get(Axis(kernel.tags[loop]), []).append(simplify(value - Var(kernel.tags[loop])))
    return {
        axis: found[0]
        for axis, found in starts.items()
        if found == found[:1] * len(statements) and found and not isinstance(found[0], Const)
    }


@dataclass(frozen=True)
class Instances:
    """Where `statement` runs: the `dims` that meet `conditions`, and then the `dynamic` ones."""

    statement: Assignment
    sizes: tuple[str, ...]
    dims: tuple[str, ...]
    conditions: tuple[Expr, ...]
    dynamic: tuple[Expr, ...]
    hardware: Mapping[str, Expr]
    assumptions: tuple[Expr, ...]

    @staticmethod
    def of(
        kernel: Kernel,
        launch: Launch,
        statement: Assignment,
        loops: Sequence[str],
        origins: Mapping[str, Expr],
    ) -> Instances:
        """The instances of `statement`, which stands inside the sequential `loops` of `launch`.

        The variable of an axis in `origins` stands for its loop's value instead of the id.
        """
        hardware = {
            loop: Var(kernel.tags[loop]) if kernel.tags[loop] in origins else value
            for loop, value in definitions(kernel, launch, statement).items()
        }
        affine, dynamic = split_domain(statement.domain, kernel)
        own = {kernel.tags[loop] for loop in hardware}
        pins = [compare(Var(a), "==", 0) for a in launch.ids[statement.id] if a not in own]
        conditions = (*(substitute(condition, hardware) for condition in affine), *pins)
        dims = (*launch.host_loops, *launch.grid, *loops)
        assumed = tuple(constraint.expr for constraint in kernel.assumptions)
        return Instances(
            statement, kernel.sizes, dims, conditions, tuple(dynamic), hardware, assumed
        )

    @cached_property
    def points(self) -> Points:
        """The instances, if all the dynamic conditions hold."""
        return make_set(self.dims, self.conditions, self.sizes)

    @cached_property
    def allowed(self) -> Points:
        """The `points` at sizes that meet the assumptions."""
        return self.points & make_set(self.dims, self.assumptions, self.sizes)

    def fixed_range(self, name: str) -> Interval | None:
        """The constants between which the variable stays at all allowed sizes, if there are any."""
        return constant_bounds(self.allowed, self.dims.index(name))
