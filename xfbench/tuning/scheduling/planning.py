"""Choosing among structures and forms by their cost, and giving the best few as families."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from xfbench import limits
from xfbench.analysis import dependences
from xfbench.backends.device import Device
from xfbench.backends.fit import buffer_bytes
from xfbench.errors import TransformError, quietly
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.steps import apply_step, phase
from xfbench.tuning.family import Family
from xfbench.tuning.pluto import isl_schedule
from xfbench.tuning.scheduling import row_passes, structures
from xfbench.tuning.scheduling.bands import Band, find_bands
from xfbench.tuning.scheduling.blocks import block_forms
from xfbench.tuning.scheduling.forms import Form
from xfbench.tuning.scheduling.model import Machine, on_cores, on_work_items
from xfbench.tuning.scheduling.pipelines import chained, pipeline_forms
from xfbench.tuning.scheduling.sweeps import time_forms
from xfbench.tuning.scheduling.tiles import tile_forms
from xfbench.tuning.scheduling.work_items import each_result, work_item_forms

#: The steps that say what a kernel is for, and not how it runs.
_NARROWING = ("assume", "fix_parameters", "add_dtypes")
#: The steps that change how the caller's arrays lie in memory.
_LAYOUTS = ("tag_array_axes", "add_padding", "split_array_axis", "split_array_dim")
#: Structures are costed until they have had so many statements in all.
_EFFORT = 500
#: The plans that are searched, and how many times the best one's cost the others may have.
_MOST_PLANS, _WITHIN = 6, 4.0
#: A stage with less than this share of the cost keeps its usual parameters.
_LIGHT = 0.08


def unscheduled(kernel: Kernel) -> Kernel:
    """The latest state that has no tags and no tiles, with the later steps that narrow it."""
    states = kernel.states
    most = len(states[0].loops)
    last = max(n for n, s in enumerate(states) if not n or (not s.tags and len(s.loops) <= most))
    plain = states[last]
    for before, after in pairwise(states[last:]):
        changed = {name for name, array in after.arrays.items() if array != before.arrays.get(name)}
        if after.step.name in _NARROWING + _LAYOUTS and changed <= set(plain.arrays):
            plain = apply_step(plain, after.step.name, after.step.arguments)
    return plain


def _total(forms: Sequence[Form]) -> float:
    return sum(form.seconds for form in forms)


@dataclass(frozen=True)
class Plan:
    """A kernel with its stages arranged by `changes`, and a form for each of them.

    Called with parameters, it gives the scheduled kernel. `names` says for each form what its own
    parameters are called in the plan.
    """

    kernel: Kernel
    changes: tuple[str, ...]
    forms: tuple[Form, ...]
    names: tuple[Mapping[str, str], ...] = ()

    @property
    def seconds(self) -> float:
        """What the cost model gives it."""
        return _total(self.forms)

    def __call__(self, _given: Kernel, /, **parameters: Any) -> Kernel:
        kernel = self.kernel
        with quietly():
            for form, names in zip(self.forms, self.names, strict=True):
                own = {name: parameters[key] for name, key in names.items()}
                with phase(*filter(None, [form.title])):
                    kernel = form.apply(kernel, **{**form.starts[0], **own})
        return kernel

    def family(self, taken: set[str]) -> Family:
        """The plan as a space to search. Stages that are alike share their parameters."""
        heavy = sorted(self.forms, key=lambda form: -form.seconds)
        suffixes: dict[str, str] = {}
        space: dict[str, Sequence[Any]] = {}
        usual: dict[str, Any] = {}
        changes: list[tuple[int, dict[str, Any]]] = []

        def kind(form: Form) -> str:
            return repr((form.name, form.starts[0], form.space))

        for form in heavy:
            alike = _total([other for other in heavy if kind(other) == kind(form)])
            if form.space and kind(form) not in suffixes and alike >= _LIGHT * self.seconds:
                suffix = suffixes[kind(form)] = f"_{len(suffixes) + 1}" if suffixes else ""
                space |= {name + suffix: values for name, values in form.space.items()}
                starts = [{n + suffix: v for n, v in start.items()} for start in form.starts]
                usual |= starts[0]
                changes += enumerate(starts)
        names = tuple(
            {n: n + suffixes[kind(form)] for n in form.space} if kind(form) in suffixes else {}
            for form in self.forms
        )
        starts = [usual, *(change for n, change in sorted(changes, key=lambda c: c[0]) if n)]
        name = fresh_name("+".join([heavy[0].name if heavy else "serial", *self.changes]), taken)
        return Family(name, replace(self, names=names), space, starts)


@dataclass(frozen=True)
class Structure:
    """A kernel, its bands, and the forms that each can take, by the band's statements."""

    kernel: Kernel
    changes: tuple[str, ...]
    bands: Sequence[Band]
    forms: Mapping[Hashable, Sequence[Form]]

    def forms_of(self, band: Band) -> Sequence[Form]:
        """The forms that `band` can take as a whole."""
        return self.forms[band.ids, band.around]

    def _chosen(self, band: Band, wish: str) -> list[Form]:
        options = [[form] for form in self.forms_of(band)]
        if band.parts:
            options.append([form for part in band.parts for form in self._chosen(part, wish)])
        best = min(options, key=_total)
        wished = (o for o in options if any(form.name == wish for form in o))
        return next((o for o in wished if _total(o) < 2 * _WITHIN * _total(best)), best)

    def plan(self, wish: str = "") -> Plan:
        """The cheapest form for each band; or the one called `wish`, where it has a chance."""
        forms = (form for band in self.bands for form in self._chosen(band, wish))
        return Plan(self.kernel, self.changes, tuple(forms))

    def plans(self) -> Iterator[Plan]:
        """The cheapest plan, and one for each kind of form."""
        names = (form.name for forms in self.forms.values() for form in forms)
        return map(self.plan, dict.fromkeys(["", *names]))


def _as_it_stands(kernel: Kernel) -> Kernel:
    return kernel


class Planner:
    """Costs the structures of one kernel, each only once."""

    def __init__(
        self, kernel: Kernel, sizes: Mapping[str, int], device: Device, tf32: bool = False
    ) -> None:
        self.sizes = {name: sizes[name] for name in kernel.sizes}
        self.device, self.tf32 = device, tf32
        self.known: dict[str, Structure] = {}
        self.effort = 0

    def machine(self, kernel: Kernel) -> Machine:
        """The device, as it is for a kernel with these arrays."""
        footprint = sum(buffer_bytes(array, self.sizes) for array in kernel.arrays.values())
        return replace(Machine.of(self.device, footprint), tf32=self.tf32)

    def _forms(self, kernel: Kernel, band: Band, machine: Machine) -> Iterator[Form]:
        if band.loops and band.parts:
            yield from pipeline_forms(kernel, band, machine)
            return
        yield from tile_forms(kernel, band, self.sizes, machine)
        yield from row_passes.pass_forms(kernel, band, self.sizes, machine)
        yield from time_forms(kernel, band, machine)
        if machine.is_cpu:
            yield from block_forms(band, machine)
            serial = on_cores(band, machine, {}, 1)
            if band.loops and machine.most_items >= 64 and self.device.backend == "opencl":
                # A CPU's driver makes vectors of neighbouring work items, branches included.
                yield replace(each_result(band, machine), seconds=_by_driver(band, machine))
        else:
            yield from work_item_forms(kernel, band, machine)
            serial = on_work_items(band, machine, (), 1, 1) * band.volume(band.loops)
        yield Form("serial", "", _as_it_stands, serial)

    def structure(self, kernel: Kernel, changes: tuple[str, ...] = ()) -> Structure:
        """The kernel with its bands and their forms. One that breaks a dependence is refused."""
        if kernel.fingerprint not in self.known:
            self.effort += len(kernel.statements) + 2
            if changes and dependences(kernel).violated:
                raise TransformError("The change breaks a dependence.")
            bands, machine = chained(kernel, find_bands(kernel, self.sizes)), self.machine(kernel)
            forms: dict[Hashable, list[Form]] = {}
            stack = list(bands)
            while stack:
                band = stack.pop()
                forms[band.ids, band.around] = list(self._forms(kernel, band, machine))
                stack += band.parts
            self.known[kernel.fingerprint] = Structure(kernel, changes, bands, forms)
        return self.known[kernel.fingerprint]

    def improved(
        self,
        start: Structure,
        word: str,
        propose: Callable[[Kernel, Sequence[Band]], structures.Proposals],
        slack: float = 0.995,
    ) -> Structure:
        """The cheapest of `start` and what the proposed changes lead to.

        A change stays if the cost is then below `slack` times the least so far.
        """
        best, current, tried = start, start, set()
        while self.effort < _EFFORT:
            fresh = (
                pair for pair in propose(current.kernel, current.bands) if pair[0] not in tried
            )
            if (proposal := next(fresh, None)) is None:
                break
            tried.add(proposal[0])
            with suppress(TransformError):
                changed = self.structure(proposal[1](), (*dict.fromkeys([*current.changes, word]),))
                ratio = changed.plan().seconds / max(best.plan().seconds, 1e-9)
                current, best = (
                    changed if ratio < slack else current,
                    changed if ratio < 0.995 else best,
                )
        return best

    def _has_room(self, kernel: Kernel) -> bool:
        """Whether the device can hold all the arrays as they stand."""
        lengths = [buffer_bytes(array, self.sizes) for array in kernel.arrays.values()]
        return max(lengths) <= self.device.max_buffer and sum(lengths) <= self.device.global_memory

    def _seeds(self, written: Structure) -> list[Structure]:
        found = [written]
        with suppress(TransformError):
            found.append(self.structure(structures.distributed(written.kernel), ("distributed",)))
        apart = found[-1]
        with suppress(TransformError):
            cut = structures.in_partials(apart.kernel, apart.bands, self.machine(apart.kernel))
            found.append(self.structure(cut, (*apart.changes, "chunked")))
        if not self._has_room(written.kernel):
            with suppress(TransformError):
                found += [
                    self.structure(k, ("online",)) for k in structures.single_passes(written.kernel)
                ]
        if structures.lacks_parallel_loops(apart.bands):
            with suppress(TransformError), phase("Skew into wavefronts"):
                skewed = self.structure(isl_schedule(written.kernel, wavefront=True), ("skewed",))
                found.append(skewed)
        return found

    def _passes(self, kernel: Kernel) -> Iterator[Structure]:
        """Single passes whose products the tensor cores can take. They are left as they are."""
        if not self.device.capability or all(len(s.nest) < 3 for s in kernel.statements):
            return
        for block in (64, 128, 32):
            with suppress(TransformError):
                for online in structures.single_passes(kernel, block):
                    found = self.structure(online, ("online",))
                    if any(form.name == row_passes.NAME for form in found.plan().forms):
                        yield found

    def explored(self, kernel: Kernel) -> list[Structure]:
        """The structures at which a descent from each seed comes to rest, and the seeds."""
        inline, fuse = ("inlined", structures.inlinings), ("fused", structures.fusions)
        written = self.structure(structures.with_reductions(kernel))
        found = list(self._passes(written.kernel))
        for seed in self._seeds(written):
            if any(seed is other for other in found):
                continue
            # One stage may not repay its inlining until its neighbours are inlined too.
            descents = self.improved(seed, *inline), self.improved(seed, *inline, slack=1.3)
            inlined = min(descents, key=lambda structure: structure.plan().seconds)
            fused = self.improved(inlined, *fuse)
            stored = self.improved(fused, "stored", structures.storings)
            stored = self.improved(stored, "atomic", structures.atomics)
            found += [self.improved(stored, "joined", structures.joins), fused, inlined, seed]
            if inlined is not seed:
                found.append(self.improved(seed, *fuse))
        found = list({id(structure): structure for structure in found}.values())
        return [structure for structure in found if self._has_room(structure.kernel)] or found


def _by_driver(band: Band, machine: Machine) -> float:
    plain = replace(band, terms=tuple(replace(term, branching=frozenset()) for term in band.terms))
    groups = math.ceil(band.volume(band.loops) / 256)
    return 2 * on_cores(plain, machine, {band.loops[0]: machine.lanes(band.itemsize)}, groups)


@limits.timed("Finding schedules to try")
def plans(
    kernel: Kernel, sizes: Mapping[str, int], device: Device, tf32: bool = False
) -> list[Plan]:
    """The best few ways to schedule `kernel`, the cheapest first."""
    with quietly():
        plain = unscheduled(kernel)
        found = (p for s in Planner(plain, sizes, device, tf32).explored(plain) for p in s.plans())
        distinct = {(id(plan.kernel), *map(id, plan.forms)): plan for plan in found}
    ranked = sorted(distinct.values(), key=lambda plan: plan.seconds * (1 + len(plan.changes) / 50))
    # Plans that differ only in a light stage would take each other's turns.
    kept: dict[object, Plan] = {}
    for plan in ranked:
        heavy = (f for f in plan.forms if f.seconds >= _LIGHT * plan.seconds)
        kept.setdefault((*((f.name, f"{f.seconds:.2g}") for f in heavy),), plan)
    best = list(kept.values())[:_MOST_PLANS]
    return [p for n, p in enumerate(best) if n < 2 or p.seconds < _WITHIN * best[0].seconds]


def families(
    kernel: Kernel, sizes: Mapping[str, int], device: Device, tf32: bool = False
) -> list[Family]:
    """The `plans` as spaces to search."""
    taken: set[str] = set()
    found = plans(kernel, sizes, device, tf32)
    best = max(found[0].seconds, 1e-9)
    return [replace(plan.family(taken), handicap=max(plan.seconds / best, 1)) for plan in found]
