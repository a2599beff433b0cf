"""The CUDA back end on a GPU. Where there is none, test_emulated.py runs these on a stand-in."""

import numpy as np
import pytest

import xfbench as xb
from tests.backends.cuda import emulator
from tests.backends.test_halves import check_conversions
from tests.fuzz.comparing import compare
from tests.fuzz.trial import Options, script_of
from tests.runtime.compiled.kinds import ByInterface, need_gpu
from tests.runtime.compiled.test_arrays import floats, kernel
from xfbench.ir.types import DTYPES

pytestmark = pytest.mark.device


@pytest.fixture(autouse=True)
def _gpu(monkeypatch):
    need_gpu()
    monkeypatch.setenv("XFBENCH_DEVICE", "cuda")


def reversal(length):
    k = xb.make_kernel(
        f"{{[g,i,j]: 0<=g<n and 0<=i,j<{length}}}",
        f"<> t[i] = a[g,i]\n<> u[i] = int8(a[g,i])\no[g,j] = t[{length - 1} - j] + u[j]",
        dtypes={"a": "float64"},
    )
    for loop in "ij":
        k = xb.split_iname(k, loop, 32, inner_tag="l.0")
    return xb.set_temporary_address_space(xb.tag_inames(k, "g:g.0"), "t,u", "local")


def test_a_group_may_have_the_whole_shared_memory(device):
    length = device.local_memory // 9 - 16
    a = floats(2, length).astype("float64") % 100
    assert "extern __shared__" in xb.generate_cuda(reversal(length))
    assert (xb.run(reversal(length), {"a": a})["o"] == a[:, ::-1] + a).all()
    with pytest.raises(xb.DeviceError, match="bytes of local memory"):
        xb.run(reversal(length + 40), {"a": np.ones((1, length + 40))})


def test_opencl_gets_all_the_local_memory_that_is_listed(device):
    twin = next((d for d in xb.devices() if (d.name, d.backend) == (device.name, "opencl")), None)
    if twin is None:
        pytest.skip("the GPU has no OpenCL driver")
    length = twin.local_memory // 9
    a = floats(2, length).astype("float64") % 100
    assert (xb.run(reversal(length), {"a": a}, device=twin)["o"] == a[:, ::-1] + a).all()


def test_grids_past_the_limits_on_y_and_z():
    k = xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<m}", "o[i,j] = i*m + j")
    f = xb.compile(xb.tag_inames(k, "i:g.2, j:g.1"))
    for n, m in [(2, 70000), (131071, 1)]:
        assert (f(n=n, m=m)["o"].ravel() == np.arange(n * m)).all()


def test_a_scalar_of_every_type_and_constant_memory():
    values = {f"s_{t}": np.dtype(t).type(3 + 2j if "complex" in t else 3) for t in DTYPES}
    k = xb.make_kernel("{[i]: 0<=i<1}", [f"o{name}[i] = {name}*w[i]" for name in values])
    results = xb.run(xb.use_constant_memory(k, "w"), values | {"w": np.ones(1, bool)}, unsafe=True)
    assert [o[0] for o in results.values()] == list(values.values())


@pytest.mark.parametrize("width", [1, 8])
def test_conversions_of_16_bit_floats(width):
    check_conversions("cuda", width)


def test_atomic_updates_of_every_kind():
    forms = {
        "+": np.add,
        "-": np.subtract,
        "min": np.minimum,
        "*": np.multiply,
        "^": np.bitwise_xor,
    }
    cases = [(op, t) for op in forms for t in ("int32", "uint64", "int64", "float32", "float64")]
    cases = [(op, t) for op, t in cases if op != "^" or "int" in t] + [("+", "complex64")]
    lines, data = [], {"ix": np.arange(40, dtype="int32") % 3}
    for n, (op, dtype) in enumerate(cases):
        cell = f"h{n}[ix[i]]"
        value = f"min({cell}, a{n}[i])" if op == "min" else f"{cell} {op} a{n}[i]"
        lines.append(f"{cell} = {value} {{atomic}}")
        data[f"h{n}"], data[f"a{n}"] = np.full(3, 5, dtype), np.resize([2, -1], 40).astype(dtype)
    k = xb.make_kernel("{[i]: 0<=i<n}", lines, shapes={f"h{n}": "3" for n in range(len(cases))})
    k = xb.split_iname(k, "i", 8, outer_tag="g.0", inner_tag="l.0")
    results = xb.run(k, data, unsafe=True)
    for n, (op, _) in enumerate(cases):
        forms[op].at(data[f"h{n}"], data["ix"], data[f"a{n}"])
        assert results[f"h{n}"].tolist() == data[f"h{n}"].tolist(), cases[n]


def test_check_and_benchmark_a_host_loop():
    k = xb.make_kernel("{[t,v]: 1<=t<n and t<=v<n}", "u[t,v] = u[t-1,v-1]*u[t-1,v] + 1j")
    k = xb.add_dtypes(k, {"u": "complex64"})
    k = xb.split_iname(k, "v", 4, outer_tag="g.0", inner_tag="l.0")
    assert xb.check(k, sizes={"n": 6}).ok
    timing = xb.benchmark(k, {"n": 9}, repeats=3)
    assert (timing.launches, timing.device.backend) == (8, "cuda")
    assert 0 < timing.median < 1


@pytest.mark.filterwarnings("ignore::xfbench.Notice")
def test_fuzzed_scripts():
    events = []
    for seed in range(300, 306):
        k, _ = script_of(seed, Options(), script := [])
        if (verdict := xb.prove(k, timeout=5, backend="cuda")).status == "proved":
            events += compare(script, k, verdict, seed, xb.run, "on CUDA", [0.3, 1])
    assert "elements compared" in events


def test_what_a_call_asks_of_the_driver(device):
    if device.name != "Stand-in GPU":
        pytest.skip("only the stand-in keeps a log")
    f = xb.compile(kernel("sum"))
    a, total = ByInterface(np.ones(999, "int32")), ByInterface(np.zeros(1, "int32"))
    a.stream = total.stream = 7
    f(a=a, total=total)
    emulator.log.clear()
    f(a=a, total=total)
    assert emulator.log == [("launch", 7)] * 2
    total.stream = 1
    emulator.log.clear()
    f(a=a, total=total)
    assert emulator.log == [("order", 0, 7), ("launch", 7), ("launch", 7), ("order", 7, 0)]
    assert total.get().tolist() == [999]


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_call_runs_on_the_current_stream_and_does_not_wait(library):
    module, f = pytest.importorskip(library), xb.compile(kernel("vectors"))
    place = {"device": "cuda"} if library == "torch" else {}
    a, x = module.zeros(8, dtype=module.float32, **place), module.ones((4096, 4096), **place)
    stream = module.cuda.Stream(**({} if place else {"non_blocking": True}))
    with module.cuda.stream(stream) if place else stream:
        for _ in range(2):
            module.cuda.synchronize() if place else module.cuda.Device().synchronize()
            for _ in range(20):
                x @ x
            a += 1
            o = f(a=a)["o"]
            busy = not (stream.query() if place else stream.done)
        assert busy
        assert o.tolist() == [4] * 8


def test_pytorch_and_cupy_in_one_call_and_gradients():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    f, a = xb.compile(kernel("vectors")), torch.ones(8, device="cuda", requires_grad=True)
    with pytest.raises(xb.ArgumentError, match="requires a gradient"):
        f(a=a)
    with torch.no_grad(), cupy.cuda.Stream(non_blocking=True):
        assert f(a=a, o=cupy.zeros(8, "float32"))["o"].tolist() == [2] * 8
    with pytest.raises(xb.ArgumentError, match="no kernel takes float8_e5m2"):
        f(a=a.detach().to(torch.float8_e5m2))
