"""The printer writes what a person would. No device is needed."""

from dataclasses import replace

import pytest

import xfbench as xb
from xfbench.backends import build
from xfbench.backends.cfamily.printer import Printer
from xfbench.backends.opencl.dialect import OPENCL_C
from xfbench.ir.arrays import Space

TYPES = {"a": "int32", "b": "uint8", "u": "uint32", "w": "int64", "x": "float32"}


def source(text, sizes=None, **dtypes):
    used = {name: dtype for name, dtype in TYPES.items() if f"{name}[" in text}
    k = xb.make_kernel("{[i]: 0<=i<n}", text, dtypes=used | dtypes)
    return xb.generate_opencl(k, sizes)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("o[i] = 3*b[i] + b[i] - 1", "o[i] = 3 * b[i] + b[i] - 1;"),
        ("o[i] = (b[i] + 1) // 2", "o[i] = (uchar) (b[i] + 1) / 2;"),
        ("o[i] = int32(b[i])*b[i] + 1", "o[i] = b[i] * b[i] + 1;"),
        ("o[i] = a[i] + 1", "o[i] = a[i] + 1u;"),
        ("o[i] = (a[i] & 255)*3", "o[i] = (a[i] & 255) * 3;"),
        ("o[i] = a[i]*a[i] > 0", "o[i] = (int) ((uint) a[i] * a[i]) > 0;"),
        ("o[i] = u[i]*2654435761 % 7", "o[i] = u[i] * 2654435761u % 7;"),
        ("o[i] = a[i] < w[i]", "o[i] = a[i] < w[i];"),
        ("o[i] = a[i] < u[i]", "o[i] = (long) a[i] < u[i];"),
        ("o[i] = i*x[i]/n", "o[i] = i * x[i] / n;"),
        ("o[i] = a[i]/n", "o[i] = (double) a[i] / n;"),
        ("o[i] = i", "o[i] = i;"),
        ("o[i] = x[a[i] + i]", "o[i] = x[a[i] + i];"),
        ("o[i] = x[256*b[i] + 1]", "o[i] = x[256 * b[i] + 1];"),
        ("x[i] += b[i]", "x[i] += b[i];"),
        ("o[i] = x[i]**3", "o[i] = x[i] * x[i] * x[i];"),
        ("o[i] = 1/x[i]**2", "o[i] = 1.0f / (x[i] * x[i]);"),
        ("o[i] = rsqrt(x[i])**3", "o[i] = xb_cube_float32(rsqrt(x[i]));"),
    ],
)
@pytest.mark.parametrize("sizes", [None, {"n": 9}])
def test_no_cast_that_changes_nothing_and_no_call_for_a_small_power(text, line, sizes):
    assert f"  {line}\n" in source(text, sizes)


def test_a_costly_base_is_evaluated_once_for_all_lanes():
    k = xb.make_kernel("{[i]: 0<=i<4}", "o[i] = rsqrt(x[i])**3", dtypes={"x": "float32"})
    text = xb.generate_opencl(xb.tag_inames(k, "i:vec"))
    assert (text.count("rsqrt"), text.count("pow")) == (1, 0)


def test_only_the_ids_in_use_are_declared():
    k = xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<4}", "c[j] += 1 {inames=i:j, atomic}")
    text = xb.generate_opencl(xb.tag_inames(k, "i:g.0,j:l.0"))
    assert "j = get_local_id(0);" in text
    assert "get_group_id" not in text


@pytest.mark.parametrize(
    ("text", "sizes", "index_type"),
    [
        ("o[i,j] = x[w[i], j]", {"n": 9, "m": 9}, "int32"),
        ("o[i,j] = x[i,j]", {"n": 2**16, "m": 2**16}, "int64"),
        ("o[i,j] = x[w[i] - w[j], j]", {"n": 9, "m": 9}, "int64"),
        ("if j > int32(w[i])\no[i,j] = x[i,j]\nend", {"n": 9, "m": 9}, "int64"),
    ],
)
def test_indices_have_32_bits_only_if_all_that_is_computed_fits(text, sizes, index_type):
    domain = "{[i,j]: 0<=i<n and 0<=j<m}"
    k = xb.make_kernel(
        domain, text, dtypes={"w": "int64"} if "w" in text else {}, shapes={"x": "n,m"}
    )
    assert build(k, sizes).index_type == index_type


def test_another_dialect_needs_only_other_attributes():
    dialect = replace(
        OPENCL_C,
        spaces=dict.fromkeys(Space, "") | {Space.LOCAL: "__shared__ "},
        entry=lambda shape: "__global__",
        local_id="thread[{}]",
        barrier=lambda fences: "__syncthreads();",
    )
    k = xb.make_kernel(
        "{[i,j]: 0<=i,j<4}", "<> t[i] = x[i]\no[j] = t[3-j]", dtypes={"x": "float32"}
    )
    code = build(xb.tag_inames(k, "i:l.0,j:l.0"))
    text = Printer(dialect, code.program, code.body, "int32", {}).code().source
    assert all(word in text for word in ("__shared__ float t[4]", "thread[0]", "__syncthreads"))
    assert not any(word in text for word in ("__local", "__kernel", "get_", "CLK"))
