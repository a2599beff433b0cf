"""What a schedule spends: operations, traffic at each level, and memory on the chip."""

import math
from collections.abc import Mapping
from itertools import takewhile

from xfbench import analysis, limits
from xfbench.analysis.results import Costs
from xfbench.analysis.sites import Site, sites
from xfbench.analysis.work import Counter
from xfbench.backends import lower
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LOCAL_AXES, UNROLLED, Mode, is_hardware
from xfbench.ir.traverse import free_variables
from xfbench.lowering.program import Launch, statements_of
from xfbench.poly.counting import count_points
from xfbench.poly.sets import make_set

_LEVELS = {"global": "global", "constant": "global", "local": "local", "private": "private"}
#: The values that host loops are given where a launch's size depends on them.
_HOST_VALUES = (0, 1)


@limits.timed("counts")
def counts(kernel: Kernel, sizes: Mapping[str, int] | None = None) -> Costs:
    """Operations, bytes moved at each level of memory, and local and private memory, at `sizes`.

    `.flops` and `.footprint_bytes` are those of the original, so rates made from them compare
    between the steps of a history. The counts are exact, and take no longer at large sizes.
    """
    base = analysis.counts(kernel, sizes)
    program = lower(kernel)
    counter = Counter(program.kernel, base.sizes)
    arrays, launches = counter.kernel.arrays, program.launches()
    copies: dict[str, int] = {}
    for launch in launches:
        for key, ids in launch.ids.items():
            repeated = (n for axis, n in launch.grid.items() if axis not in ids)
            copies[key] = math.prod(_extent(n, launch, base.sizes) for n in repeated)
    loaded, stored = (dict.fromkeys(_LEVELS.values(), 0) for _ in range(2))
    for site in sites(counter.kernel):
        times = _times_made(site, counter) * copies[site.statement.id]
        level = _LEVELS[arrays[site.array].space]
        (stored if site.writes else loaded)[level] += times * site.access.dtype.itemsize
    executed = sum(counter.operations(s) * copies[s.id] for s in counter.kernel.assignments)

    def on_chip(launch: Launch, space: str) -> int:
        used = {a.name for s in statements_of(launch.body) for a in s.accesses}
        return sum(
            max(evaluate(arrays[name].strides()[1], {}), 0) * arrays[name].dtype.itemsize
            for name in used
            if arrays[name].space == space
        )

    def group(launch: Launch) -> int:
        shape = (n for axis, n in launch.grid.items() if axis in LOCAL_AXES)
        return math.prod(_extent(n, launch, base.sizes) for n in shape)

    return Costs(
        sizes=base.sizes,
        flops=base.flops,
        footprint_bytes=base.footprint_bytes,
        exact=base.exact and counter.exact,
        executed_flops=executed,
        loaded_bytes=loaded,
        stored_bytes=stored,
        local_bytes=max((on_chip(launch, "local") for launch in launches), default=0),
        private_bytes=max((on_chip(launch, "private") for launch in launches), default=0),
        work_group_size=max(map(group, launches), default=0),
    )


def _times_made(site: Site, counter: Counter) -> int:
    """How often an access is made. Unrolled iterations that read one element share the load."""
    tags, statement = counter.kernel.tags, site.statement
    inside = (loop for loop in reversed(site.loops) if not is_hardware(tags.get(loop)))
    unrolled = takewhile(lambda loop: tags.get(loop) in (*UNROLLED, Mode.VECTOR), inside)
    sharing = set(unrolled) - free_variables(site.access)
    kept = [loop for loop in site.loops if loop not in sharing]
    points = make_set([*kept, *sorted(sharing)], site.conditions, ())
    if not sharing or site.array == statement.target.name or site.dynamic or not points.bounded:
        return counter.iterations(site.iterations, statement)
    return count_points(points.prefix(len(kept)))


def _extent(extent: Expr, launch: Launch, sizes: Mapping[str, int]) -> int:
    early = ({**sizes, **dict.fromkeys(launch.host_loops, value)} for value in _HOST_VALUES)
    return max(0, *(evaluate(extent, values) for values in early))
