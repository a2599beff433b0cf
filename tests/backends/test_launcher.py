"""What the launcher must see to on a caller's own queues and buffers."""

import importlib

import numpy as np
import pytest

import xfbench as xb
from xfbench import backends, runtime
from xfbench.backends.opencl.loader import load_opencl
from xfbench.ir.types import DTYPES
from xfbench.runtime.device.contexts import session

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]


@pytest.fixture
def queue(device):
    load_opencl()
    with session(device) as s:
        yield s.queue


def launcher(queue, text):
    k = xb.make_kernel("{[i]: 0<=i<n}", text, dtypes={"a": "float32"})
    return runtime.Launcher(backends.build(k), queue.context)


def on_device(queue, values):
    return importlib.import_module("pyopencl.array").to_device(queue, np.float32(values))


def test_an_input_that_is_also_the_output_is_read_as_it_was(queue):
    x = on_device(queue, range(5))
    launcher(queue, "o[i] = a[n - 1 - i]")(queue, {"a": x.data, "o": x.data}, {"n": 5})
    assert x.get().tolist() == [4, 3, 2, 1, 0]


def test_two_outputs_in_one_buffer_are_refused(queue):
    x, y = on_device(queue, [1]), on_device(queue, [2])
    both = launcher(queue, "o[i] = a[i]\np[i] = 2*a[i]")
    with pytest.raises(xb.ArgumentError, match="share their memory"):
        both(queue, {"a": x.data, "o": y.data, "p": y.data}, {"n": 1})


def test_calls_on_two_queues_share_no_temporary(queue):
    other = load_opencl().CommandQueue(queue.context)
    reverse = launcher(queue, "<> t[i] = a[i]\no[i] = t[n - 1 - i] {dup=i}")
    x, y = on_device(queue, [1, 2]), on_device(queue, [0, 0])
    used = []
    for each in (queue, queue, other):
        reverse(each, {"a": x.data, "o": y.data}, {"n": 2})[-1].wait()
        used.append(reverse._temporaries.get(each).buffers["t"])
    assert used[0] is used[1] is not used[2]
    assert y.get().tolist() == [2, 1]


def test_a_scalar_of_every_type():
    values = {f"s_{t}": np.dtype(t).type(3 + 2j if "complex" in t else 3) for t in DTYPES}
    k = xb.make_kernel("{[i]: 0<=i<1}", [f"o{name}[i] = {name}" for name in values])
    assert [o[0] for o in xb.run(k, values, unsafe=True).values()] == list(values.values())


@pytest.mark.parametrize("axis", ["g.1", "g.2"])
def test_more_groups_on_a_later_axis_than_a_cuda_grid_has(axis):
    k = xb.tag_inames(xb.make_kernel("{[i]: 0<=i<n}", "o[i] = i"), {"i": axis})
    assert (xb.run(k, {"n": 70000})["o"] == np.arange(70000)).all()
