"""Timing the Python function that a kernel was made from."""

import pickle
import time
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np

from xfbench import workers
from xfbench.backends.layout import logical_shape
from xfbench.ir.kernel import Kernel
from xfbench.runtime.calls.arguments import bind
from xfbench.runtime.checking.cases import valid_inputs
from xfbench.runtime.checking.oracle import definition

_POOL = "function"
_DURATION, _MOST_REPEATS = 0.5, 200
#: The inputs, in the worker.
_values: dict[str, Any] = {}


def time_function(
    kernel: Kernel, sizes: Mapping[str, int], inputs: Mapping[str, Any] | None, timeout: float
) -> list[float] | None:
    """The seconds of several calls, in a worker. None if one call outlasts `timeout`."""
    call = bind(kernel.states[0], inputs, sizes, partial=True)
    function = cloudpickle.dumps(definition(call.kernel))
    given = {**call.arrays, **call.scalars}
    try:
        workers.call(_prepare, call.kernel, call.sizes, given, pool=_POOL)
        (first,) = workers.call(_calls, function, 0, pool=_POOL, timeout=timeout)
        # The first call pays for page faults, and counts only if it is long.
        return (
            [first] if first > _DURATION else workers.call(_calls, function, _DURATION, pool=_POOL)
        )
    except workers.TimedOut:
        return None
    finally:
        workers.shutdown(_POOL)


def _prepare(kernel: Kernel, sizes: Mapping[str, int], given: Mapping[str, Any]) -> None:
    for name, array in kernel.arrays.items():
        if array.is_output:
            _values[name] = np.zeros(logical_shape(array.shape, sizes), array.dtype.numpy)
    _values.update(sizes, **valid_inputs(kernel, sizes, given))


def _calls(pickled: bytes, duration: float) -> list[float]:
    function, times = pickle.loads(pickled), list[float]()
    while not times or (sum(times) < duration and len(times) < _MOST_REPEATS):
        values = {n: v.copy() if isinstance(v, np.ndarray) else v for n, v in _values.items()}
        with np.errstate(all="ignore"):
            start = time.perf_counter()
            function.call(values)
            times.append(time.perf_counter() - start)
    return times
