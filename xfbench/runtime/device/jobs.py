"""Inside a device worker: one run of a kernel on given data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.device import Device
from xfbench.backends.fit import buffers_of
from xfbench.backends.layout import buffer_length, is_dense, logical_shape, pack, unpack
from xfbench.ir.arrays import Array
from xfbench.lowering.emitted import Code
from xfbench.runtime.device.contexts import launcher, session
from xfbench.runtime.device.memory import Guarded, poison, same_bits, storage_type


@dataclass(frozen=True)
class Job:
    """A run. With `poisoned`, arrays that are not given start as poison and all are read back."""

    code: Code
    values: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]
    poisoned: bool = False
    guarded: bool = True
    options: Sequence[str] = ()


@dataclass
class Result:
    """The logical arrays after a run, with bool as bytes, and the writes outside each buffer.

    If `wild`, some went so far that others may have gone past the guard zones.
    """

    arrays: dict[str, NDArray[Any]]
    overruns: dict[str, int]
    wild: bool = False


def initial_buffer(array: Array, job: Job) -> NDArray[Any]:
    """What the buffer of `array` holds before the run."""
    dtype = storage_type(array.dtype)
    filler = poison(dtype) if job.poisoned else dtype.type(0)
    if array.name not in job.arrays:
        length = buffer_length(array, job.values)
        # The pages of `zeros` take no memory while they are only read.
        return np.full(length, filler) if job.poisoned else np.zeros(length, dtype)
    return pack(array, job.arrays[array.name].astype(dtype, copy=False), job.values, filler)


def run_job(device: Device, job: Job) -> Result:
    """Carry out `job`."""
    arrays = buffers_of(job.code)
    result = Result({}, {})
    with session(device) as s:
        built = launcher(s, job.code, job.options)
        held = {
            name: Guarded(s, initial_buffer(array, job), device.max_buffer * job.guarded)
            for name, array in arrays.items()
        }
        s.run(built, {name: memory.buffer for name, memory in held.items()}, job.values)
        for name, array in arrays.items():
            overrun, far = held[name].overrun()
            result.wild |= far
            if array.is_output or (job.poisoned and not array.temporary):
                flat = held[name].read()
                result.arrays[name] = unpack(array, flat, job.values)
                overrun += _padding_written(array, flat, job.values) if job.poisoned else 0
            if overrun:
                result.overruns[name] = overrun
    return result


def _padding_written(array: Array, flat: NDArray[Any], sizes: Mapping[str, int]) -> int:
    if is_dense(array):
        return 0
    padding = flat[~pack(array, np.ones(logical_shape(array.shape, sizes), bool), sizes)]
    return int((~same_bits(padding, np.full(padding.shape, poison(flat.dtype)))).sum())
