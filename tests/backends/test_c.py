"""The C back end: its arithmetic, its loops over work items, its compiler and its cache."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from tests.backends import test_expressions as formulas
from tests.fuzz import sanitized
from xfbench import backends, runtime, verify
from xfbench.backends.c import processor, toolchain
from xfbench.backends.c.printer import print_code
from xfbench.ir.operators import FLOAT_FUNCTIONS
from xfbench.lowering.emitted import For, Items, map_bodies
from xfbench.lowering.program import Barrier
from xfbench.runtime.device import discovery
from xfbench.tuning.scheduling.choosing import target_device

pytestmark = pytest.mark.device

HALF = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[i] if i < n/2 else 0", dtypes={"a": "float32"})


def tiled():
    k = xb.make_einsum("ik,kj->ij", ("a", "b"), dtypes={"a,b": "float32"})
    k = xb.split_iname(k, "i", 4, outer_tag="g.1", inner_tag="l.1")
    k = xb.split_iname(xb.split_iname(k, "j", 4, outer_tag="g.0", inner_tag="l.0"), "k", 4)
    return xb.add_prefetch(k, "a", ["i_inner", "k_inner"], default_tag="l.auto")


@pytest.mark.parametrize(
    ("types", "own"),
    [
        ("int8 int8", formulas.ORDERED + formulas.INTEGER),
        ("float32 int32", formulas.ORDERED + formulas.REAL),
        ("complex64 complex64", formulas.COMPLEX),
    ],
)
def test_arithmetic_is_numpys_and_defined(types, own, monkeypatch, sanitizers):
    monkeypatch.setattr(xb, "run", sanitized.run)
    formulas.compare(formulas.COMMON + own, *formulas.operands(*types.split()), "vec")


def test_every_function_and_kind_of_scalar():
    lines = [
        f"o{name}[i] = {name}({', '.join(['a[i]', 'x', 'a[i]'][:count])})"
        for name, count in FLOAT_FUNCTIONS.items()
    ]
    lines += ["I[i] = z*a[i] + w", "sqrtf[i] = isinf(-1/(a[i] - a[i])) + b"]
    types = {"a,x": "float32", "z": "complex64", "w": "complex128", "b": "int8"}
    k = xb.make_kernel("{[i]: 0<=i<n}", "\n".join(lines), dtypes=types, name="div")
    data = {"a": np.float32([0.25, 0.5]), "x": 0.3, "z": 1 + 2j, "w": 3 - 4j, "b": 5}
    wanted = runtime.interpret(k, data)
    for name, got in xb.run(k, data, backend="c").items():
        np.testing.assert_allclose(got, wanted[name], rtol=1e-5, err_msg=name)


def test_atomic_updates_from_all_threads(rng):
    text = """
        count[ix[i]] += 1 {atomic}
        total[ix[i]] += a[i] {atomic}
        top[ix[i]] = max(top[ix[i]], a[i]) {atomic}
    """
    types = {"ix,count": "int32", "a,total,top": "float64"}
    k = xb.make_kernel("{[i]: 0<=i<n}", text, dtypes=types, shapes={"count,total,top": "3"})
    k = xb.split_iname(k, "i", 8, outer_tag="g.0", inner_tag="l.0")
    ix, a = rng.integers(0, 3, 200_000, np.int32), np.arange(200_000.0)
    zeros = {"count": np.zeros(3, np.int32), "total": np.zeros(3), "top": np.zeros(3)}
    out = xb.run(k, {"ix": ix, "a": a, **zeros}, backend="c")
    assert out["count"].tolist() == np.bincount(ix).tolist()
    assert out["total"].tolist() == np.bincount(ix, a).tolist()
    assert out["top"].tolist() == [a[ix == n].max() for n in range(3)]


def test_work_items_are_loops_cut_at_the_barriers(rng, sanitizers):
    k = tiled()
    text = xb.generate_c(k)
    assert "omp parallel for collapse(2)" in text and "[4][4];" in text and "barrier(" not in text
    a, b = rng.random((7, 9), np.float32), rng.random((9, 6), np.float32)
    (got,) = sanitized.run(k, {"a": a, "b": b}).values()
    np.testing.assert_allclose(got, a @ b, rtol=1e-5)
    timing = xb.benchmark(k, dict.fromkeys(k.sizes, 8), backend="c", repeats=2)
    assert timing.device.backend == "c" and timing.median > 0 and "in C" in str(timing)


def test_a_vector_that_is_longer_than_the_registers_is_several(monkeypatch, sanitizers):
    monkeypatch.setattr(processor, "vector_bytes", lambda: 16)
    text = "o[i] = 2*a[i] + sqrt(a[i])\np[2*i] = min(a[i], 9)"
    k = xb.make_kernel("{[i]: 0<=i<n}", text, dtypes={"a": "float64"})
    k, a = xb.split_iname(k, "i", 8, inner_tag="vec"), np.arange(19.0)
    assert "float64x2" in xb.generate_c(k) and "float64x8" not in xb.generate_c(k)
    out = sanitized.run(k, {"a": a})
    assert out["o"] == pytest.approx(2 * a + a**0.5) and (out["p"][::2] == np.minimum(a, 9)).all()


def loses_the_sum(node, private):
    return [replace(node, temporaries=private) if isinstance(node, Items) else node]


def hides_a_barrier(node, private):
    return [Items((node,)) if isinstance(node, Barrier) else node]


def is_not_cut(node, private):
    if isinstance(node, For) and any(isinstance(inner, Items) for inner in node.body):
        body = [part for inner in node.body for part in getattr(inner, "body", [inner])]
        return [Items((replace(node, body=tuple(body)),))]
    return [node]


@pytest.mark.parametrize("fault", [loses_the_sum, hides_a_barrier, is_not_cut])
def test_the_audit_sees_a_wrong_cut(fault):
    code = backends.build(k := tiled(), None, "c")
    private = tuple(n for n, a in code.program.kernel.arrays.items() if a.space == "private")

    def visit(body):
        return [new for node in body for new in fault(map_bodies(node, visit), private)]

    verdict = verify.prove_code(k, print_code(code.program, tuple(visit(code.body))))
    assert verdict.status == "unknown" and "loops over work items" in verdict.reason


def test_c_is_the_default_where_opencl_has_no_float64(device, monkeypatch):
    listed, narrow = discovery._candidates, runtime.Device("narrow", "none", "gpu")
    monkeypatch.delenv("XFBENCH_DEVICE", raising=False)
    monkeypatch.setattr(
        discovery, "_candidates", lambda b: [narrow] if b == "opencl" else listed(b)
    )
    monkeypatch.setitem(discovery._probed, narrow, "")
    with pytest.warns(xb.Notice, match=r"comes from `n/2`, as a quotient.*runs on"):
        assert xb.run(HALF, {"a": np.float32([1, 2, 3])})["o"].tolist() == [1, 2, 0]
    with pytest.warns(xb.Notice):
        assert target_device(HALF, None).backend == "c"
    plain = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 0.5*a[i]", dtypes={"a": "float32"})
    assert runtime.device_for(plain) == narrow
    with pytest.raises(xb.DeviceError, match="cl_khr_fp64"):
        xb.run(HALF, {"a": np.float32([1])}, backend="opencl")


def test_an_unused_index_may_overflow(sanitizers):
    text = "at(j) := 64*ix[j] + 1\nif d[i] > 0\no[i] = g[at(i)]\nend"
    types = {"ix": "int64", "d,g": "float32"}
    k = xb.make_kernel("{[i]: 0<=i<2}", text, dtypes=types, shapes={"g": "2"})
    k = xb.precompute(k, "at", "i", default_tag=None)
    data = {"ix": np.array([0, 2**62]), "d": np.float32([1, 0]), "g": np.float32([5, 7])}
    assert sanitized.run(k, data)["o"].tolist() == [7, 0]


def test_a_kernel_with_nothing_to_run():
    k = xb.make_kernel("{[i]: 0<=i<0}", "o[i] = 1")
    assert xb.run(k, backend="c")["o"].size == 0


def test_choosing_the_back_end(device):
    own = runtime.find_device(backend="c")
    assert own == runtime.find_device("c") == xb.devices()[-1] and own.fp64
    with pytest.raises(xb.ArgumentError, match=r"backend= takes 'opencl'.*not 'rust'"):
        xb.run(HALF, {"a": np.float32([1])}, backend="rust")
    with pytest.raises(xb.ArgumentError, match="of the back end 'c'"):
        xb.check(HALF, device=own, backend="opencl")


def test_a_group_that_would_overflow_the_stack_is_refused():
    text = "<> t[j] = a[j] + i\no[i] = t[i]"
    k = xb.make_kernel("{[i,j]: 0<=i<2 and 0<=j<500000}", text, dtypes={"a": "float64"})
    k = xb.set_temporary_address_space(k, "t", "private")
    with pytest.raises(xb.DeviceError, match="4,000,000 bytes of local and private memory"):
        xb.run(k, {"a": np.zeros(500000)}, backend="c", unsafe=True)


def test_a_library_is_built_once_and_again_if_it_is_damaged(cache, monkeypatch):
    found, builds = toolchain.compiler(), []
    build = toolchain.Compiler._build
    monkeypatch.setattr(toolchain.Compiler, "_build", lambda *a: builds.append(a) or build(*a))
    shutil.rmtree(cache, ignore_errors=True)
    assert [found.load("int f(void) { return 7; }")[0].f() for _ in range(2)] == [7, 7]
    (library,) = (cache / "c").iterdir()
    start = library.read_bytes()[:3000]
    library.unlink()
    library.write_bytes(start)
    assert found.load("int f(void) { return 7; }")[0].f() == 7 and len(builds) == 2


def test_a_compiler_without_openmp_gives_one_thread(tmp_path, monkeypatch):
    script = f'#!/bin/sh\ncase " $* " in *" -fopenmp "*) exit 1;; esac\nexec {sanitized.CC} "$@"\n'
    (program := tmp_path / "serial").write_text(script)
    program.chmod(0o755)
    monkeypatch.setenv("CC", str(program))
    (found,) = backends.BACKENDS["c"].devices()
    assert found.compute_units == 1 and "one thread" in found.platform
    monkeypatch.setenv("CC", "false")
    with pytest.raises(xb.DeviceError, match=r"does not work as a C compiler(.|\n)*apt install"):
        backends.BACKENDS["c"].devices()
