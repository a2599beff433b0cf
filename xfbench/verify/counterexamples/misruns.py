"""Finding data on which the emitted code runs other instances than the program does.

The audit takes the values of two accesses to be unrelated, though they may be of one element.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from xfbench.ir.expr import Access, Expr, Var
from xfbench.poly.counting import first_points
from xfbench.verify.core.emitted.audit import Copy, Misrun
from xfbench.verify.counterexamples.arithmetic import value_of
from xfbench.verify.counterexamples.samples import Data, samples
from xfbench.verify.counterexamples.witness import Instance, Witness, growing_sizes

#: How many instances are tried at each size, and on how many sets of data.
INSTANCES, TRIALS = 16, 32


def _hold(conditions: Iterable[Expr], values: Mapping[str, int], data: Data) -> bool:
    def leaf(expr: Expr) -> Any:
        assert isinstance(expr, Var | Access)
        if isinstance(expr, Var) and expr.name in values:
            return values[expr.name]
        indices = expr.indices if isinstance(expr, Access) else ()
        element = tuple(int(value_of(index, leaf)) for index in indices)
        return data.draw((expr.name, (), element), expr.dtype)

    return all(value_of(condition, leaf) for condition in conditions)


def _runs(copy: Copy, instance: Instance, data: Data) -> bool:
    point = copy.instances.reverse.value(instance.sizes, instance.point)
    if point is None:
        return False
    values = {**instance.sizes, **dict(zip(copy.site.dims, point, strict=True))}
    return _hold((limit.condition for limit in copy.site.on_data), values, data)


def _shows(gap: Misrun, instance: Instance, data: Data) -> bool:
    try:
        with np.errstate(all="ignore"):
            is_owed = _hold((*gap.scope.conditions, *gap.scope.guards), instance.values, data)
            is_run = any(_runs(copy, instance, data) for copy in gap.copies)
    except (ArithmeticError, ValueError):
        return False
    return is_owed != is_run and is_run == (gap.kind == "extra")


def borne_out(gap: Misrun) -> Witness | None:
    """An instance that is seen to be missing, or extra, on some data."""
    trials = list(samples([gap.scope], TRIALS))
    for sizes in growing_sizes(gap.points, gap.params):
        here = gap.points.at(sizes)
        for point in first_points(here, INSTANCES) if here.bounded else [here.first() or ()]:
            witness = Witness(sizes, point)
            if any(_shows(gap, witness.instance(gap.scope), data) for data in trials):
                return witness
    return None
