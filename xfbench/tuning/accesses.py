"""How neighbouring work items meet memory: coalescing, bank conflicts and vector loads."""

import collections
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from xfbench import limits
from xfbench.analysis.arguments import a_kernel, some_sizes
from xfbench.analysis.results import MemoryAccess, MemoryAccesses, Pattern, Touch
from xfbench.analysis.sites import Site, sites
from xfbench.analysis.strides import site_stride
from xfbench.backends import lower
from xfbench.ir.affine import is_affine, tidy
from xfbench.ir.arrays import Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import ZERO, Const, Expr, Var, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LOCAL_AXES, Mode, is_hardware
from xfbench.ir.traverse import substitute
from xfbench.lowering.program import Launch
from xfbench.poly.bounds import constant_range
from xfbench.poly.counting import first_points
from xfbench.poly.relations import Points
from xfbench.poly.sets import make_map, make_set

#: The model of a GPU: work items that issue together, and the units of global and local memory.
_WARP, _SECTOR_BYTES, _BANKS, _BANK_BYTES = 32, 32, 32, 4
_MOST_TOUCHES = 1024


@limits.timed("memory_accesses")
def memory_accesses(kernel: Kernel, sizes: Mapping[str, int] | None = None) -> MemoryAccesses:
    """For each access to global or local memory, how the work items along `l.0` spread over it.

    Strides hold for all sizes. Sectors, banks and the elements that each work item touches are
    those of one full work-group at `sizes`, which by default are about 1024.
    """
    values = some_sizes(a_kernel(kernel, "memory_accesses"), sizes, 1024)
    program = lower(kernel)
    launches = {key: launch for launch in program.launches() for key in launch.ids}
    found = (
        _describe(_Place(program.kernel, site, launches[site.statement.id], values))
        for site in sites(program.kernel)
        if program.kernel.arrays[site.array].space != Space.PRIVATE
    )
    return MemoryAccesses(tuple(found), values)


@dataclass(frozen=True)
class _Place:
    kernel: Kernel
    site: Site
    launch: Launch
    sizes: Mapping[str, int]

    def loop_tagged(self, tag: str) -> str | None:
        return next((n for n in self.site.loops if self.kernel.tags.get(n) == tag), None)

    def _fixed(self, expr: Expr) -> Expr:
        literals = {name: Const(value) for name, value in self.sizes.items()}
        return tidy(substitute(expr, literals), self.site.loops)

    def touches(self) -> tuple[tuple[Touch, ...], tuple[Touch, ...], int]:
        """Those of the first iteration in which the last work item is busy, those that follow
        in the same group, and the number of vector lanes."""
        site, loops, tags = self.site, self.site.loops, self.kernel.tags
        ids = self.launch.ids[site.statement.id]
        axes = [axis for axis in reversed(LOCAL_AXES) if axis in self.launch.grid]
        outputs = [*(ids.get(axis, ZERO) for axis in axes), *site.access.indices]
        outputs = [self._fixed(output) for output in outputs]
        points = make_set(loops, map(self._fixed, site.conditions), ())
        if points.empty or not all(is_affine(output, loops) for output in outputs):
            return (), (), 1
        if (first := self._busiest(points)) is None:
            return (), (), 1

        def at(pinned: Sequence[str]) -> Points:
            return points & make_set(loops, [compare(Var(n), "==", first[n]) for n in pinned], ())

        def listed(part: Points) -> tuple[Touch, ...]:
            rows = first_points(part.apply(make_map(loops, outputs, ())), _MOST_TOUCHES)
            return tuple(self._touch(row[: len(axes)][::-1], row[len(axes) :]) for row in rows)

        apart = [n for n in loops if tags.get(n) not in LOCAL_AXES]
        now = at([n for n in apart if tags.get(n) != Mode.VECTOR])
        lanes = 1
        if lane := self.loop_tagged("vec"):
            low, high = constant_range(now, loops.index(lane))
            lanes = 1 if low is None or high is None else high - low + 1
        # The loops of a tile are those that are as short at any size.
        general = make_set(loops, site.conditions, self.kernel.sizes)
        short = [n for k, n in enumerate(loops) if None not in constant_range(general, k)]
        tile = [n for n in short if not is_hardware(tags.get(n))][-3:]
        later = at([n for n in apart if n not in tile]) - now
        if not now.bounded:
            return (), (), lanes
        return listed(now), listed(later) if later.bounded else (), lanes

    def _busiest(self, points: Points) -> dict[str, int] | None:
        loops, tags = self.site.loops, self.kernel.tags
        wide = [n for n in loops if tags.get(n) in LOCAL_AXES or tags.get(n) == Mode.VECTOR]
        point = {}
        for loop in (*wide, *(n for n in loops if n not in wide)):
            low, high = constant_range(points, loops.index(loop))
            value = high if loop in wide else low
            point[loop] = value if value is not None else low or high or 0
            points &= make_set(loops, [compare(Var(loop), "==", point[loop])], ())
            if points.empty:
                return None
        return point

    @cached_property
    def _offset(self) -> Expr:
        """That of the element whose indices are the variables "#0", "#1" and so on."""
        array = self.kernel.arrays[self.site.array]
        return self._fixed(array.offset(tuple(Var(f"#{n}") for n in range(len(array.shape)))))

    def _touch(self, item: tuple[int, ...], element: tuple[int, ...]) -> Touch:
        array = self.kernel.arrays[self.site.array]
        offset = evaluate(self._offset, {f"#{n}": index for n, index in enumerate(element)})
        bank = offset * array.dtype.itemsize // _BANK_BYTES % _BANKS
        return Touch(item, element, offset, bank if array.space == Space.LOCAL else None)


def _fullest_warp(touches: Sequence[Touch]) -> list[Touch]:
    shape = [max(ids) + 1 for ids in zip(*(touch.item for touch in touches), strict=True)]
    warps: dict[int, list[Touch]] = {}
    for touch in touches:
        number = sum(id_ * math.prod(shape[:axis]) for axis, id_ in enumerate(touch.item))
        warps.setdefault(number // _WARP, []).append(touch)
    return max(warps.values(), key=len, default=[])


def _describe(place: _Place) -> MemoryAccess:
    site, array = place.site, place.kernel.arrays[place.site.array]
    loop, lane = place.loop_tagged("l.0"), place.loop_tagged("vec")
    stride = site_stride(place.kernel, site, loop) if loop else None
    touches, later, lanes = place.touches()
    vector: Literal["whole", "broadcast", "gather"] | None = None
    if lane is not None:
        step = site_stride(place.kernel, site, lane)
        vector = "whole" if step == 1 else "broadcast" if step == 0 else "gather"
    together = _fullest_warp(touches)
    if vector == "gather":  # Each lane is then a load of its own.
        together = list({touch.item: touch for touch in reversed(together)}.values())
    size = array.dtype.itemsize
    used = {touch.offset * size + byte for touch in together for byte in range(size)}
    efficiency = conflicts = None
    if used and loop and array.space == Space.LOCAL:
        words = {byte // _BANK_BYTES for byte in used}
        deepest = max(collections.Counter(word % _BANKS for word in words).values())
        conflicts = math.ceil(deepest / math.ceil(len(words) / _BANKS))
    elif used and loop:
        efficiency = len(used) / (_SECTOR_BYTES * len({byte // _SECTOR_BYTES for byte in used}))
    pattern: Pattern = "strided"
    if loop is None or stride == 0:
        pattern = "serial" if loop is None else "broadcast"
    elif stride is None:
        pattern = "coalesced" if (efficiency or 0) >= 0.75 else "irregular"
    elif stride in (1, -1) or (vector == "whole" and stride == lanes):
        pattern = "coalesced"
    return MemoryAccess(
        statement=site.statement.id,
        array=site.array,
        access=str(site.access),
        writes=site.writes,
        space=array.space,
        loop=loop,
        stride=stride,
        pattern=pattern,
        efficiency=efficiency,
        bank_conflicts=conflicts,
        vector=vector,
        touches=touches,
        later=later,
    )
