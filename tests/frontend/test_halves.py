"""Where each language rounds to 16 bits."""

import ctypes
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16

import xfbench as xb
import xfbench.loopy as lp
from tests.runtime.compiled.kinds import queue

HALVES = ["float16", "bfloat16"]
LINE = "{[i]: 0<=i<n}"


def halves(rng, dtype, *shape):
    return rng.uniform(-4, 4, shape).astype(dtype)


def on_c(k, **data):
    return xb.run(k, data, backend="c", unsafe=True)


def assert_equal(got, wanted):
    assert got.dtype == wanted.dtype
    np.testing.assert_array_equal(got.astype(float), wanted.astype(float))


@pytest.mark.parametrize("half", HALVES)
def test_inferred_types(half):
    text = """
        <> copy = a[i]
        <> product = copy*a[i]
        <> rounded = HALF(product)
        <> late = a[i]
        late = late + 1
        o[i] = s*(rounded + late) + 0.1
        single[i] = a[i] + f[i]
        short[i] = a[i] + byte[i]
        both[i] = float16(a[i]) + bfloat16(a[i])
        test[i] = a[i] < 1
    """
    types = {"a": half, "s,f": "float32", "byte": "uint8"}
    found = xb.make_kernel(LINE, text.replace("HALF", half), dtypes=types).types
    assert {n for n, t in found.items() if t == half} == {"a", "copy", "rounded", "o", "short"}
    assert {found[name] for name in ("product", "late", "single", "both")} == {"float32"}


@pytest.mark.parametrize("half", HALVES)
def test_a_statement_rounds_at_its_store_and_at_conversions(half, rng):
    k = xb.make_kernel(
        "{[i,k]: 0<=i<n and 0<=k<3000}",
        f"""
        once[i] = (a[i]*b[i] + a[i])*s
        twice[i] = {half}(a[i]*b[i])*b[i]
        total[i] = sum(k, one[k])
        stuck[i] = stuck[i] + one[k]
        """,
    )
    a, b, one = halves(rng, half, 99), halves(rng, half, 99), np.ones(3000, half)
    x, y = a.astype("float32"), b.astype("float32")
    found = on_c(k, a=a, b=b, s=2.0**-3, one=one, stuck=np.zeros(99, half))
    assert_equal(found["once"], ((x * y + x) / 8).astype(half))
    assert_equal(found["twice"], a * b * b)
    assert_equal(found["total"], np.full(99, 3000, half))
    assert found["stuck"][0] == (2048 if half == "float16" else 256)


@pytest.mark.device
def test_einsum_and_vectors_and_loopy(rng):
    a, b = (rng.integers(-9, 9, (4, 500)).astype("float16") for _ in range(2))
    wanted = (a.astype(float) @ b.astype(float).T).astype("float16")
    assert_equal(on_c(xb.make_einsum("ik,jk->ij", "a,b"), a=a, b=b)["out"], wanted)
    k = xb.make_kernel(LINE, "o[i] = v[i]*v[i].x", dtypes={"v": "float16x4"})
    assert_equal(on_c(k, v=a.T.copy())["o"], a.T * a.T[:, :1])
    unit = lp.make_kernel("{[i,j,k]: 0<=i,j<n and 0<=k<m}", "c[i,j] = sum(k, a[i,k]*b[j,k])")
    assert_equal(unit(queue(), a=a, b=b)[1][0], wanted)


def elementwise(a, b, s):
    return np.where(a * b + a > 0.3, -a * 0.1 + s, np.maximum(a / b, b)) * a


def summed(a, b):
    return a @ b.T + a.sum(axis=1), np.mean(a, axis=1), a.astype(bfloat16)


@pytest.mark.parametrize("half", HALVES)
def test_python_rounds_each_operation_as_numpy_does(half, rng):
    a, b = halves(rng, half, 500), halves(rng, half, 500)
    (found,) = on_c(xb.from_python(elementwise, a, b, 0.7), a=a, b=b, s=0.7).values()
    assert_equal(found, elementwise(a, b, 0.7))


def test_python_sums_in_single_precision(rng):
    a, b = (rng.integers(-1, 3, (3, 70000)).astype("float16") for _ in range(2))
    found = on_c(xb.from_python(summed, a, b), a=a, b=b)
    for got, wanted in zip(found.values(), summed(a, b), strict=True):
        assert_equal(got, wanted)


C_SOURCE = """
void f(int n, _Float16 s, _Float16 const *a, _Float16 *o) {
  for (int i = 0; i < n; i++) {
    _Float16 t = a[i] * a[i] * s;
    o[i] = (_Float16) (t * 3) * a[i] / 4;
    o[i] += a[i] > 0 ? -t : (_Float16) 0.1 * 2.5f16;
  }
}
"""


def test_c_agrees_with_its_compiler_and_keeps_its_signature(tmp_path, rng):
    k, a = xb.from_c(C_SOURCE), halves(rng, "float16", 500)
    xb.export(k, tmp_path / "ours.c")
    caller = "void g(_Float16 *a, _Float16 *o) { f(500, 1.5, a, o); }"
    found = on_c(k, n=500, s=np.float16(1.5), a=a)["o"]
    for name, text in {"theirs": C_SOURCE, "ours": '#include "ours.c"\n'}.items():
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", f"{name}.so"]
        subprocess.run(command, input=(text + caller).encode(), cwd=tmp_path, check=True)
        o = np.zeros_like(a)
        ctypes.CDLL(tmp_path / f"{name}.so").g(a.ctypes, o.ctypes)
        assert_equal(found, o)


def test_opencl_moves_halves_and_rounds_their_arithmetic(rng):
    source = """
    __kernel void f(__global const half *a, __global half *o, __global half *p, __global half *q) {
      int i = get_global_id(0);
      vstore_half4_rte(vload_half4(i, a) * vload_half(4*i, a) * 3.0f, i, o);
      vstore_half(vloada_half3(i, a).z * 3.0f, i, p);
      half2 v = vload2(i, a);
      q[i] = fmax(v.x * v.y, 0.1h) * v.x + 2049;
    }"""
    a = halves(rng, "float16", 400)
    found, x = on_c(xb.from_opencl(source, [100], [4]), a=a), a.astype("float32").reshape(-1, 4)
    assert_equal(found["o"], (x * x[:, :1] * 3).astype("float16").ravel())
    assert_equal(found["p"], a[2::4] * 3)
    assert_equal(found["q"], np.fmax(a[:200:2] * a[1:200:2], 0.1) * a[:200:2] + 2049)
    with pytest.raises(xb.ParseError, match="pointer to `half`"):
        xb.from_opencl(source.replace("const half", "const float"), [100], [4])
    with pytest.raises(xb.ParseError, match="vstore_half4_rtz"):
        xb.from_opencl(source.replace("_rte", "_rtz"), [100], [4])


def test_cuda_converts_by_name(rng):
    source = """
    __global__ void f(const __half *a, __nv_bfloat16 *o) {
      o[threadIdx.x] = __float2bfloat16(__half2float(a[threadIdx.x]) * 3.0f);
    }"""
    a = halves(rng, "float16", 64)
    found = on_c(xb.from_opencl(source, [64], [64]), a=a)["o"]
    assert_equal(found, (a.astype("float32") * 3).astype("bfloat16"))
