"""What a compiled call does on the host and on a queue."""

import importlib

import numpy as np
import pytest

import xfbench as xb
from tests.runtime.compiled.kinds import queue
from tests.runtime.compiled.test_arrays import floats, kernel
from xfbench.backends.opencl import launcher
from xfbench.runtime import load_opencl

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]


def on_device(data, on=None, **options):
    on = on or queue()
    return importlib.import_module("pyopencl.array").to_device(on, data, **options)


def test_a_refuted_kernel_and_wrong_choices_are_refused_at_once():
    k = xb.make_kernel("{[i]: 1<=i<n}", "a[i] = a[i-1] + 1")
    with pytest.raises(xb.RefutedError):
        xb.compile(xb.tag_inames(k, "i:g.0"))
    assert (
        repr(xb.compile(xb.tag_inames(k, "i:g.0"), unsafe=True)) == "<compiled xf_kernel(a) -> a>"
    )
    for options, message in [
        ({"queue": 0}, "takes a pyopencl.CommandQueue"),
        ({"backend": "metal"}, "backend= takes"),
        ({"queue": queue(), "backend": "cuda"}, "compiled for backend='cuda'"),
    ]:
        with pytest.raises(xb.Error, match=message):
            xb.compile(k, **options)


def test_each_set_of_types_is_built_once(monkeypatch):
    built, build = [], launcher.build_program
    monkeypatch.setattr(launcher, "build_program", lambda *a: built.append(a) or build(*a))
    f = xb.compile(xb.make_kernel("{[i]: 0<=i<n}", "ϕ[i] = a[i] + s"), queue())
    for n, dtype in [(3, "uint8"), (5, "uint8"), (3, "complex64"), (4, "uint8")]:
        for a in (np.full(n, 250, dtype), on_device(np.full(n, 250, dtype))):
            result = f(a=a, s=10)["ϕ"]
            assert result.dtype == dtype
            assert getattr(result, "get", result.copy)()[n - 1] == (4 if dtype == "uint8" else 260)
    assert len(built) == 2
    with pytest.raises(xb.ArgumentError, match="'a' is an array of NumPy on the host and 'φ' is"):
        f(**{"a": floats(3), "s": 1, "ϕ": on_device(floats(3))})


def test_a_call_waits_for_the_arrays_events_but_the_caller_does_not():
    cl, f = load_opencl(), xb.compile(kernel("axpy"))
    gate, other = cl.UserEvent(queue().context), cl.CommandQueue(queue().context)
    a, y = on_device(floats(8)), on_device(floats(8))
    filled = cl.enqueue_fill_buffer(other, a.data, np.float32(1), 0, a.nbytes, wait_for=[gate])
    a.add_event(filled)
    other.flush()
    try:
        for _ in range(30):
            f(a=a, y=y, s=1)
        assert y.events[-1].command_execution_status != cl.command_execution_status.COMPLETE
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert y.get(other).tolist() == (floats(8) + 30).tolist()
    context = cl.Context([queue().device])
    with pytest.raises(xb.ArgumentError, match="another OpenCL context"):
        f(a=on_device(floats(8), cl.CommandQueue(context)), y=y, s=1)


def test_temporaries_are_allocated_once(monkeypatch):
    cl, f = load_opencl(), xb.compile(kernel("sum"), queue())
    a, total = on_device(np.ones(5000, "int32")), on_device(np.zeros(1, "int32"))
    f(a=a, total=total)
    monkeypatch.setattr(cl, "Buffer", None)
    assert f(a=a[:300], total=total)["total"] is total
    monkeypatch.undo()
    assert total.get().tolist() == [300]


def test_host_arrays_are_taken_as_run_takes_them():
    k = xb.make_kernel("{[i,j]: 1<=i<n-1 and 1<=j<n-1}", "b[i,j] = a[i-1,j+1] + a[i+1,j]")
    k = xb.split_array_axis(xb.add_dtypes(k, {"a": "float32"}), "a", 1, 4)
    f, a, b = xb.compile(k, queue()), floats(6, 6), np.full((6, 6), -1, "float32")
    wanted = xb.run(k, {"a": a, "b": b})["b"]
    assert f(a=a, b=b)["b"].tolist() == b.tolist() == wanted.tolist()
    assert f(a=a)["b"].tolist() == xb.run(k, {"a": a})["b"].tolist()
    b.flags.writeable = False
    with pytest.raises(xb.ArgumentError, match="writes 'b', which is read-only"):
        f(a=a, b=b)


def test_an_array_with_a_margin_is_filled_where_it_is():
    k = xb.make_kernel("{[i,j]: 1<=i<n-1 and 1<=j<n-1}", "b[i,j] = a[i-1,j+1] + a[i+1,j]")
    f, a = xb.compile(k), floats(6, 6)
    assert f(a=on_device(a), b=None)["b"].shape == (5, 5)
    wanted = xb.run(k, {"a": a, "b": -a})["b"]
    assert f(a=on_device(a), b=on_device(-a))["b"].get().tolist() == wanted.tolist()


def test_a_host_loop_whose_launches_change_shape():
    k = xb.make_kernel("{[t,v]: 1<=t<n and t<=v<n}", "u[t,v] = u[t-1,v-1] + u[t-1,v] + t")
    k = xb.split_iname(k, "v", 4, outer_tag="g.0", inner_tag="l.0")
    u = np.arange(121).reshape(11, 11)
    assert xb.compile(k)(u=on_device(u))["u"].get().tolist() == xb.run(k, {"u": u})["u"].tolist()
