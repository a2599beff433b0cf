"""Advice: what the analyses find slow in a kernel, each with the steps that mend it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from xfbench import analysis, limits, runtime, workers
from xfbench.analysis.arguments import a_kernel, some_sizes
from xfbench.analysis.results import MemoryAccess
from xfbench.analysis.sites import Site, sites
from xfbench.analysis.strides import site_stride
from xfbench.errors import Error, quietly
from xfbench.ir.expr import Reduce, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand
from xfbench.ir.tags import GROUP_AXES, JAMMED, is_hardware, is_local
from xfbench.ir.traverse import accesses, free_variables
from xfbench.poly.accesses import operations
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.sets import make_set
from xfbench.transforms.loops.nesting import interchange
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.loops.tagging import tag_inames
from xfbench.transforms.memory.layout import pad_array, swizzle_array
from xfbench.transforms.memory.precomputing import add_prefetch
from xfbench.transforms.reductions.reshaping import (
    hoist_invariant_multiplicative_terms_in_sum_reduction,
)
from xfbench.transforms.rules.substitution import assignment_to_subst
from xfbench.tuning.accesses import memory_accesses
from xfbench.tuning.contraction.shape import extents_of
from xfbench.tuning.costs import counts
from xfbench.tuning.results import Advice, Advices
from xfbench.tuning.scheduling.bands import Band, innermost
from xfbench.tuning.scheduling.choosing import is_sound, target_device
from xfbench.tuning.scheduling.planning import Plan, Planner
from xfbench.tuning.scheduling.structures import with_reductions

#: Each idea costs a proof, so a kernel of many statements gets only the first ones.
_MOST_IDEAS = 12
_PROOF_SECONDS = 10
_TILE = 16
_NOT_SPREAD = ("contraction", "serial", "one_core")
#: A nest with less than this share of the longest sequential run is not worth advice.
_NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class _Idea:
    """`ways` are tried in turn. One counts if `helps` says so of its kernel."""

    kind: str
    title: str
    message: str
    ways: tuple[Callable[[], Kernel | None], ...]
    helps: Callable[[Kernel], bool] = lambda _: True


def _first_guesses(plan: Plan) -> tuple[Callable[[], Kernel | None], ...]:
    family = plan.family(set())
    starts = map(family.completed, family.starts[:3])
    return tuple(partial(family.schedule, plan.kernel, **start) for start in starts)


@limits.timed("advise")
def advise(
    kernel: Kernel, sizes: Mapping[str, int] | None = None, *, device: Any = None
) -> Advices:
    """What slows the kernel, and for each finding the steps that mend it.

    The steps of each piece of advice are proved and fit the device. They are not timed: the
    advice comes from strides, reuse and counts at `sizes`, which by default are about 1024.
    """
    values = some_sizes(a_kernel(kernel, "advise"), sizes, 1024)
    advisor = _Advisor(kernel, values, target_device(kernel, device))
    found: dict[str, Advice] = {}
    with quietly():
        for idea, _ in zip(advisor.ideas(), range(_MOST_IDEAS), strict=False):
            if idea.title not in found and (advice := advisor.worked_out(idea)):
                found[idea.title] = advice
    return Advices(found.values())


@dataclass
class _Advisor:
    kernel: Kernel
    sizes: Mapping[str, int]
    device: runtime.Device

    @cached_property
    def sites(self) -> list[Site]:
        return sites(self.kernel)

    @cached_property
    def accesses(self) -> tuple[MemoryAccess, ...]:
        with suppress(Error):  # A state on the way to a schedule may have no code.
            return memory_accesses(self.kernel, self.sizes).accesses
        return ()

    def worked_out(self, idea: _Idea) -> Advice | None:
        for way in idea.ways:
            try:
                result = way()
                if result is None or not idea.helps(result):
                    continue
                if is_sound(result, self.device, _PROOF_SECONDS):
                    steps = tuple(result.history)[len(self.kernel.history) :]
                    return Advice(idea.kind, idea.title, idea.message, steps)
            except workers.Cancelled:
                raise
            except Error:
                continue
        return None

    def ideas(self) -> Iterator[_Idea]:
        yield from self._parallelism()
        yield from self._hoisting()
        yield from self._spurious_axes()
        yield from self._coalescing()
        yield from self._reuse()
        yield from self._bank_conflicts()
        yield from self._loop_order()

    def _weighty(self, bands: list[Band]) -> list[Band]:
        """The bands that are not done long before a work item of a parallel nest is."""
        tags, turns = self.kernel.tags, {}
        try:
            for statement in self.kernel.statements if tags and bands else ():
                extents = extents_of(self.kernel, statement, self.sizes).items()
                turns[statement.id] = math.prod(
                    n for k, n in extents if not is_hardware(tags.get(k))
                )
        except Error:  # Data bounds a loop.
            return bands
        least = _NEGLIGIBLE * max(turns.values(), default=0)
        return [band for band in bands if any(turns.get(key, least) >= least for key in band.ids)]

    def _parallelism(self) -> Iterator[_Idea]:
        planner = Planner(self.kernel, self.sizes, self.device)
        structure = planner.structure(with_reductions(self.kernel))
        bands = self._weighty([b for b in innermost(structure.bands) if b.loops or b.reduction])
        forms = [structure.forms_of(band) for band in bands]
        if not self.kernel.tags and any(f.name == "contraction" for own in forms for f in own):
            reuse = analysis.variance(self.kernel).reuse
            read = (name for name, array in self.kernel.arrays.items() if array.is_input)
            shared = "; ".join(f"{n} along {', '.join(reuse[n])}" for n in read if reuse[n])
            message = f"Values are reused ({shared}), so tiles let one load serve many terms."
            ways = _first_guesses(structure.plan("contraction"))
            yield _Idea("tile", "Tile the contraction", message, ways)
        spread = ([f for f in own if f.name not in _NOT_SPREAD] for own in forms)
        if chosen := [min(own, key=lambda form: form.seconds) for own in spread if own]:
            loops = dict.fromkeys(n for band in bands for n in band.loops or [band.reduction or ""])
            names = ", ".join(list(loops)[:6])
            message = f"One work item does all of {names}, though the work can be shared out."
            ways = _first_guesses(Plan(structure.kernel, (), tuple(chosen)))
            yield _Idea("parallelize", f"Run {names} in parallel", message, ways)

    def _hoisting(self) -> Iterator[_Idea]:
        kernel = self.kernel

        def saves(after: Kernel) -> bool:
            before = counts(kernel, self.sizes).executed_flops
            return counts(after, self.sizes).executed_flops < 0.95 * before

        for node, _ in (pair for s in kernel.assignments for pair in operations(s)):
            if isinstance(node, Reduce) and node.op == "sum":
                factors = [expand(factor, kernel) for factor in operands(node.body, "*")]
                for loop in node.loops:
                    still = [f for f in factors if loop not in free_variables(f)]
                    if still and len(still) < len(factors) and any(map(accesses, still)):
                        hoist = partial(
                            hoist_invariant_multiplicative_terms_in_sum_reduction, kernel, loop
                        )
                        names = " and ".join(map(str, still))
                        message = (
                            f"{names} is multiplied in for each {loop}, and never changes with it."
                        )
                        yield _Idea(
                            "hoist", f"Hoist out of the sum over {loop}", message, (hoist,), saves
                        )

    def _spurious_axes(self) -> Iterator[_Idea]:
        for axis in analysis.variance(self.kernel).spurious:
            if self.kernel.arrays[axis.array].temporary:
                way = partial(assignment_to_subst, self.kernel, axis.array)
                message = f"{axis} As a rule it takes no memory, and can be precomputed without it."
                yield _Idea("spurious axis", f"Turn {axis.array} into a rule", message, (way,))

    def _waste(self, kernel: Kernel) -> float:
        """Grows with the sectors that accesses to global memory fetch and do not use."""
        found = memory_accesses(kernel, self.sizes)
        return sum(1 / (a.efficiency or 1) - 1 for a in found if a.pattern != "broadcast")

    def _coalescing(self) -> Iterator[_Idea]:
        kernel, tags = self.kernel, self.kernel.tags

        def helps(after: Kernel) -> bool:
            return self._waste(after) < 0.75 * self._waste(kernel)

        for access in self.accesses:
            if access.pattern not in ("strided", "irregular") or (access.efficiency or 1) > 0.5:
                continue
            problem = f"{access.access} is not coalesced along {access.loop} ({access.summary})."
            for site in self._sites_of(access):
                contiguous = [n for n in site.loops if site_stride(self.kernel, site, n) in (1, -1)]
                for loop in (
                    n for n in contiguous if is_local(tags.get(n)) and access.loop in tags
                ):
                    swapped = {loop: "l.0", str(access.loop): tags[loop]}
                    swap = partial(tag_inames, kernel, swapped, True)
                    message = f"{problem} Along {loop} it is contiguous."
                    yield _Idea("coalesce", f"Put {loop} on l.0", message, (swap,), helps)
                    if site.writes:
                        title = f"Write {site.array} along {loop}, and read through local memory"
                        message += " What is then read across its rows can come from a tile."
                        way = partial(self._with_tiles, swap)
                        yield _Idea("coalesce", title, message, (way,), helps)
                if contiguous and not site.writes:
                    message = f"{problem} A group can fetch a tile in rows and read it in columns."
                    title = f"Read {site.array} through local memory"
                    yield _Idea("coalesce", title, message, self._prefetches(site), helps)

    def _with_tiles(self, change: Callable[[], Kernel]) -> Kernel | None:
        """The changed kernel with a local tile for each strided read; None if it has none."""
        advisor = first = replace(self, kernel=change())
        for access in first.accesses:
            if access.pattern == "strided" and access.space == "global" and not access.writes:
                for site in advisor._sites_of(access):
                    advisor = replace(self, kernel=advisor._prefetches(site)[0]())
        return None if advisor is first else advisor.kernel

    def _sites_of(self, access: MemoryAccess) -> list[Site]:
        alike = (s for s in self.sites if (s.array, s.writes) == (access.array, access.writes))
        return [site for site in alike if access.loop in site.loops][:1]

    def _is_short(self, site: Site, loop: str) -> bool:
        points = make_set(site.loops, site.conditions, self.kernel.sizes)
        ends = constant_bounds(points, site.loops.index(loop))
        return ends is not None and ends[1] - ends[0] < 4 * _TILE

    def _prefetches(self, site: Site) -> tuple[Callable[[], Kernel], ...]:
        """Ways to bring a group's share of what `site` reads into local memory."""
        reduced = [n for n in site.statement.reduction_loops if n in free_variables(site.access)]

        def prefetch(tile: int) -> Kernel:
            kernel, sweep = self.kernel, []
            for loop in site.loops:
                tag = kernel.tags.get(loop)
                if tag in GROUP_AXES or loop not in free_variables(site.access):
                    continue
                if is_local(tag) or tag in JAMMED or self._is_short(site, loop):
                    sweep.append(loop)
                elif loop in reduced and not any(self._is_short(site, n) for n in reduced):
                    before, kernel = kernel, split_iname(kernel, loop, tile)
                    sweep.append([n for n in kernel.loops if n not in before.loops][-1])
            options: dict[str, Any] = {"default_tag": "l.auto", "temporary_address_space": "local"}
            return add_prefetch(kernel, site.array, ",".join(sweep), **options)

        return partial(prefetch, _TILE), partial(prefetch, 4)

    def _reuse(self) -> Iterator[_Idea]:
        kernel = self.kernel

        def helps(after: Kernel) -> bool:
            before = counts(kernel, self.sizes).loaded_bytes["global"]
            return counts(after, self.sizes).loaded_bytes["global"] < 0.8 * before

        reads: dict[str, list[Site]] = {}
        for site in self.sites:
            if not site.writes and not kernel.arrays[site.array].temporary and site.access.indices:
                reads.setdefault(site.array, []).append(site)
        for name, (site, *others) in reads.items():
            items = [loop for loop in site.loops if is_local(kernel.tags.get(loop))]
            same = [loop for loop in items if loop not in free_variables(site.access)]
            if same:
                message = f"All work items along {', '.join(same)} read the same {site.access}."
            elif items and len(others) > 1:
                message = f"Neighbouring work items read the same elements of {name}."
            else:
                continue
            message += " A group can fetch each of them once."
            title = f"Read {name} through local memory"
            yield _Idea("reuse", title, message, self._prefetches(site), helps)

    def _bank_conflicts(self) -> Iterator[_Idea]:
        def worst(found: tuple[MemoryAccess, ...], name: str) -> int:
            return max(a.bank_conflicts or 1 for a in found if a.array == name)

        for access in self.accesses:
            name = access.array
            if (access.bank_conflicts or 1) > 1 and name in self.kernel.arrays:

                def helps(after: Kernel, name: str = name) -> bool:
                    padded = memory_accesses(after, self.sizes).accesses
                    return worst(padded, name) < worst(self.accesses, name)

                found = f"{access.access} has {access.bank_conflicts}-way bank conflicts."
                if any(a.vector == "whole" for a in self.accesses if a.array == name):
                    message = (
                        f"{found} A swizzle spreads a column over the banks, in whole vectors."
                    )
                    ways = tuple(partial(swizzle_array, self.kernel, name, n) for n in (16, 8))
                    idea = _Idea("bank conflict", f"Swizzle {name}", message, ways, helps)
                    if self.worked_out(idea):
                        yield idea
                        continue
                ways = tuple(partial(pad_array, self.kernel, name, gap) for gap in (1, 2, 4))
                message = f"{found} A gap after each row spreads a column over the banks."
                yield _Idea("bank conflict", f"Pad {name}", message, ways, helps)

    def _loop_order(self) -> Iterator[_Idea]:
        tags = self.kernel.tags
        groups: dict[str, list[Site]] = {}
        for site in self.sites:
            if not any(is_local(tags.get(loop)) for loop in site.statement.nest):
                groups.setdefault(site.statement.id, []).append(site)
        for group in groups.values():
            loops = [n for n in group[0].statement.nest if not is_hardware(tags.get(n))]
            if len(loops) < 2 or loops[-1] in tags:
                continue
            jumps = {
                n: [
                    s
                    for s in group
                    if n in s.loops and site_stride(self.kernel, s, n) not in (0, 1, -1)
                ]
                for n in loops
            }
            inner, best = loops[-1], min(reversed(loops), key=lambda loop: len(jumps[loop]))
            if best != inner:
                message = (
                    f"In the innermost loop, {inner}, {jumps[inner][0].access} jumps through "
                    f"memory. Along {best} fewer accesses do."
                )
                way = partial(interchange, self.kernel, best, inner)
                yield _Idea("loop order", f"Move {best} innermost", message, (way,))
