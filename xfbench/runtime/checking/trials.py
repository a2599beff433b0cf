"""Running one case on a device or under Oclgrind, and judging what came back."""

import math
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xfbench import limits, workers
from xfbench.backends.base import launches
from xfbench.backends.device import Device
from xfbench.backends.layout import logical_shape
from xfbench.backends.opencl.backend import OPENCL
from xfbench.errors import DeviceError
from xfbench.ir.evaluate import evaluate
from xfbench.lowering.emitted import Code
from xfbench.runtime.checking.cases import Case
from xfbench.runtime.checking.expectation import Expectation
from xfbench.runtime.device import contexts
from xfbench.runtime.device.dispatch import carry_out, options_for
from xfbench.runtime.device.jobs import Job, Result, run_job
from xfbench.runtime.device.memory import poison, storage_type
from xfbench.runtime.results import EXTREME, Mismatch, Trial

_OCLGRIND_OPTIONS = (
    *("--data-races", "--uninitialized", "--max-errors", "100000"),
    *("--local-mem-size", str(2**24), "--constant-mem-size", str(2**24)),
    *("--max-wgsize", "8192", "--global-mem-size", str(2**30)),
)
#: Terms and work items together, which take Oclgrind a few seconds.
_OCLGRIND_TERMS, _OCLGRIND_CASES = 60_000, 6
_MOST_REPORTS = 5


def _job(code: Code, case: Case, fixed: Mapping[str, Any]) -> Job:
    """`fixed` serves earlier states, in which those were still arguments."""
    kernel = code.program.kernel
    arrays = {name: value for name, value in case.inputs.items() if name in kernel.arrays}
    scalars = {name: value for name, value in case.inputs.items() if name not in kernel.arrays}
    return Job(code, {**fixed, **case.sizes, **scalars}, arrays, poisoned=True)


def _judged(job: Job, case: Case, result: Result) -> Trial:
    found = []
    with np.errstate(all="ignore"):
        for name, got in result.arrays.items():
            start = job.arrays.get(name)
            before = np.full(got.shape, poison(got.dtype)) if start is None else start
            untouchable = Expectation(before, np.zeros(got.shape, bool), np.float64(0))
            before = before.astype(storage_type(before.dtype), copy=False)
            expectation = case.expected.get(name, untouchable)
            if mismatch := expectation.mismatch(name, got, before, result.overruns.get(name, 0)):
                found.append(replace(mismatch, poisoned=start is None))
    for name, overrun in result.overruns.items():
        if name not in result.arrays:
            shape = logical_shape(job.code.program.kernel.arrays[name].shape, job.values)
            nothing = np.zeros(shape, bool)
            found.append(Mismatch(name, nothing, nothing, nothing, nothing, overrun))
    return Trial(case.sizes, case.data, tuple(found))


def corroborated(trial: Trial, trials: Sequence[Trial]) -> Trial:
    """`trial`, with an input's element unwritten only if it is so for all data at these sizes."""
    found, trials = [], [other for other in trials if other.data != EXTREME]
    for m in trial.mismatches:
        unwritten = m.unwritten
        for other in (t for t in trials if t.sizes == trial.sizes and not m.poisoned):
            same = (o.unwritten for o in other.mismatches if o.array == m.array)
            unwritten = np.asarray(unwritten & next(same, False))
        wrong = np.asarray(m.wrong | (m.unwritten & ~unwritten))
        found.append(replace(m, wrong=wrong, unwritten=unwritten))
    return replace(trial, mismatches=tuple(found))


def on_hardware(
    code: Code, case: Case, fixed: Mapping[str, Any], device: Device, timeout: float
) -> Trial:
    """Run `case` with poisoned outputs and guarded buffers."""
    job = replace(_job(code, case, fixed), options=options_for(code, device))
    return _judged(job, case, carry_out(job, device, timeout))


def has_oclgrind() -> bool:
    """Whether Oclgrind is installed."""
    return shutil.which("oclgrind") is not None


def for_oclgrind(
    code: Code, cases: Sequence[Case], wanted: Sequence[Mapping[str, int]]
) -> list[Case]:
    """The cases at the sizes `wanted`, and the largest others that the simulator has time for."""

    def cost(case: Case) -> float:
        grids = (
            [max(0, evaluate(extent, values)) for extent in function.grid.values()]
            for function, values in launches(code.body, case.sizes)
        )
        return case.terms + sum(map(math.prod, grids))

    by_sizes = {tuple(case.sizes.items()): case for case in cases if case.data != EXTREME}.values()
    ranked = sorted(((cost(case), case) for case in by_sizes), key=lambda pair: -pair[0])
    chosen = [case for _, case in ranked if case.sizes in wanted]
    # However little the kernel does, a fixed grid may be large.
    left = max(_OCLGRIND_TERMS, 2.2 * min((c for c, case in ranked if case.terms), default=0))
    for amount, case in ranked:
        if amount <= left / 2 and case.sizes not in wanted and len(chosen) < _OCLGRIND_CASES:
            chosen.append(case)
            left -= amount
    return sorted(chosen, key=lambda case: case.terms)


def on_oclgrind(code: Code, case: Case, fixed: Mapping[str, Any], timeout: float) -> Trial:
    """Run `case` in the simulator, which sees races and accesses out of bounds."""
    prefix = (shutil.which("oclgrind") or "oclgrind", *_OCLGRIND_OPTIONS)
    setup = workers.Setup(1, prefix, {"PYOPENCL_NO_CACHE": "1"}, limits.DRIVER_GROWTH_BYTES)
    workers.configure("oclgrind", setup)
    # The optimiser can remove one of two racing accesses, and guard zones would hide an overrun.
    job = replace(_job(code, case, fixed), guarded=False, options=OPENCL.unoptimised)
    result, log = workers.call(_simulate, job, pool="oclgrind", timeout=timeout)
    if len(log) > 2**16:
        # It stops reporting after so many errors.
        workers.shutdown("oclgrind")
    return replace(_judged(job, case, result), reports=_reports(log))


def _simulate(job: Job) -> tuple[Result, str]:
    device = next((d for d in contexts.list_devices() if "oclgrind" in d.platform.lower()), None)
    if device is None:
        raise DeviceError("Oclgrind is installed, but pyopencl does not see its device.")
    contexts.compile_code(device, job.code, job.options)
    with tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            result = run_job(device, job)
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        log.seek(0)
        return result, log.read(2**20).decode(errors="replace")


def _reports(log: str) -> tuple[str, ...]:
    """One line for each kind of report and place in the source."""
    found = []
    for block in re.split(r"\n(?=\S)", log):
        head = re.sub(
            r" (at|to) (\w+ memory) address 0x\w+", r" \1 \2", block.strip().partition("\n")[0]
        )
        places = re.findall(r"At line (\d+)[^\n]*:\n\s*([^\n]*)", block)
        where = " and ".join(f"line {n} (`{text.strip()}`)" for n, text in dict.fromkeys(places))
        if head and "\n" in block.strip():
            found.append(f"Oclgrind: {head}{', ' * bool(where)}{where}")
    return tuple(dict.fromkeys(found))[:_MOST_REPORTS]
