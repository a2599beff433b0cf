"""A way to map one band to the device, and the steps that all such ways are made of."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from xfbench.ir.affine import integer_value
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.tags import is_hardware
from xfbench.transforms.loops.nesting import prioritize_loops
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.loops.tagging import tag_inames
from xfbench.transforms.memory.layout import tag_array_axes
from xfbench.transforms.memory.privatizing import privatize_temporaries_with_inames
from xfbench.transforms.memory.shrinking import shrink_temporary
from xfbench.transforms.reductions.partials import parallelize_reduction
from xfbench.tuning.scheduling.bands import Band


@dataclass(frozen=True)
class Form:
    """`apply(kernel, **parameters)` maps some statements, which the model then gives `seconds`.

    Attributes:
        title: What it does, for the history.
        space: The values of each parameter that are worth a search.
        starts: Values for all of them: the usual ones, and then others that often pay.
    """

    name: str
    title: str
    apply: Callable[..., Kernel]
    seconds: float
    space: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    starts: Sequence[Mapping[str, Any]] = ({},)


def form_of(
    name: str,
    function: Callable[..., Kernel],
    band: Band,
    seconds: float,
    space: Mapping[str, Sequence[Any]],
    usual: Mapping[str, Any],
    *changes: Mapping[str, Any],
) -> Form:
    """The form that calls `function(band, kernel, ...)`. Changes outside `space` are dropped."""
    starts = [{n: usual[n] for n in space}]
    starts += [starts[0] | {n: v for n, v in c.items() if v in space.get(n, ())} for c in changes]
    space = {n: sorted({*values, usual[n]}) for n, values in space.items()}
    title = f"Map {', '.join(band.loops or band.rows[:3])} to the device"
    return Form(name, title, partial(function, band), seconds, space, starts)


def rounded_up(length: float) -> int:
    """The least power of two that is not below `length`."""
    return 1 << (max(int(length), 1) - 1).bit_length()


def rounded_down(length: float) -> int:
    """The greatest power of two that is not above `length`, or 1."""
    return 1 << (max(int(length), 1).bit_length() - 1)


def powers(least: int, most: int) -> list[int]:
    """The powers of two in a range, or else the one nearest below."""
    return [1 << n for n in range(most.bit_length()) if 1 << n >= least] or [rounded_down(most)]


class Steps:
    """Applies steps to the statements of one band.

    First each temporary of the band's own is cut down to what one iteration uses, if that is at
    most `room` elements.
    """

    def __init__(self, kernel: Kernel, band: Band, room: float = 64) -> None:
        self.kernel, self.band = kernel, band
        self.scratch = dict(band.scratch)
        #: The loops that each of the band's has become.
        self.parts = {loop: [loop] for loop in band.loops}
        for name, (dropped, length) in band.own.items():
            fixed = all(
                drop or integer_value(extent) is not None
                for drop, extent in zip(dropped, kernel.arrays[name].shape, strict=True)
            )
            if any(dropped) and length <= room and (fixed or room > 64):
                shape = [1 if drop else None for drop in dropped]
                self.kernel = shrink_temporary(self.kernel, name, shape)
                self.scratch[name] = band.loops

    def split(
        self, loop: str, length: int, outer: str | None = None, inner: str | None = None
    ) -> tuple[str, str]:
        """Split `loop`, tag the parts, and give their names."""
        taken = self.kernel.names()
        names = fresh_name(f"{loop}_outer", taken), fresh_name(f"{loop}_inner", taken)
        within = self.band.within(self.kernel, loop)
        self.kernel = split_iname(
            self.kernel, loop, length, outer_tag=outer, inner_tag=inner, within=within
        )
        for parts in self.parts.values():
            if loop in parts:
                parts[parts.index(loop) : parts.index(loop) + 1] = names
        return names

    def tag(self, loop: str, tag: str) -> str:
        """Tag `loop` for this band alone, and give its name."""
        if self.band.within(self.kernel, loop):
            return self.split(loop, 1, tag)[0]
        self.kernel = tag_inames(self.kernel, {loop: tag})
        return loop

    def lanes(self, loop: str, lanes: int) -> str:
        """Make vectors of `loop`, and give the loop over them."""
        return self.split(loop, lanes, inner="vec")[0] if lanes > 1 else loop

    def order(self, loops: Sequence[str]) -> None:
        """Nest `loops` in this order, unless they are."""
        nests = ([n for n in s.nest if n in loops] for s in self.kernel.statements)
        if any(nest != [loop for loop in loops if loop in nest] for nest in nests):
            self.kernel = prioritize_loops(self.kernel, ",".join(loops))

    def readers(self, array: str) -> str | None:
        """The query for the band's statements, if others read `array` too."""
        others = (s for s in self.kernel.statements if s.id not in self.band.ids)
        alone = all(access.name != array for s in others for access in s.reads)
        return None if alone and not self.kernel.rules else self.band.query

    def share(self, loop: str, items: int, groups: int, unrolled: int = 1) -> None:
        """Spread the reduction over `loop` across groups."""
        turn = fresh_name(f"{loop}_outer", self.kernel.names())
        within = self.band.within(self.kernel, loop)
        self.kernel = parallelize_reduction(self.kernel, loop, items, groups, within=within)
        if unrolled > 1:
            self.kernel = split_iname(self.kernel, turn, unrolled, inner_tag="unr")

    def finish(self, shares_rows: bool = False) -> Kernel:
        """The kernel, once each group or work item has its own copy of the scratch arrays.

        One of a fixed size gets that from its address space, unless several rows share a group.
        """
        for loop, tag in self.band.short.items():
            if self.band.within(self.kernel, loop):
                self.split(loop, self.band.extents[loop], inner=tag)
            else:
                self.tag(loop, tag)
        for name, loops in self.scratch.items():
            shape, tags = self.kernel.arrays[name].shape, self.kernel.tags
            parts = [part for loop in loops for part in self.parts[loop]]
            wanted = [part for part in parts if is_hardware(tags.get(part))]
            if None not in map(integer_value, shape):
                wanted = [n for n in wanted if shape and shares_rows and tags[n].startswith("l")]
            if not wanted:
                continue
            self.kernel = privatize_temporaries_with_inames(self.kernel, ",".join(wanted), name)
            # Neighbouring work items get neighbouring elements, and all others lie far apart.
            axes = [(0, -n) for n in range(len(shape))]
            axes += [(-1 if tags[part] == "l.0" else 1, -n) for n, part in enumerate(wanted)]
            order = ",".join(f"N{sorted(axes).index(axis)}" for axis in axes)
            self.kernel = tag_array_axes(self.kernel, name, order)
        return self.kernel
