"""Conversions from and to the 16-bit floats, bit for bit, in each dialect."""

import numpy as np
import pytest

import xfbench as xb

HALVES = ("float16", "bfloat16")
SOURCES = ("float32", "float64", "int16", "int32", "uint32", "int64", "uint64")


def every(dtype):
    return np.arange(2**16, dtype=np.uint16).view(dtype)


def hard_to_round(source, dtype):
    """The numbers halfway between neighbours of `dtype`, and the nearest on either side."""
    with np.errstate(all="ignore"):
        exact = every(dtype).astype(np.float64)
        ties = (exact + np.roll(exact, 1)) / 2
        if source.startswith("float"):
            ties = np.append(ties, [65520, 2.0**128 - 2.0**119, 1e300, 1e-300]).astype(source)
            near = [ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)]
            return np.resize(np.concatenate([*near, exact.astype(source)]), 2**18 + 16)
        info = np.iinfo(source)
        ties = ties[(info.min < ties) & (ties < info.max - 1)].astype(source)
        ends = np.array([info.min, info.max], source)
        return np.resize(np.concatenate([ends, ties, ties + 1, ties - 1]), 2**18 + 16)


def assert_same(got, wanted):
    assert got.dtype == wanted.dtype
    with np.errstate(invalid="ignore"):
        nan, bits = np.isnan(wanted), f"u{got.itemsize}"
        assert (np.isnan(got) == nan).all()
    np.testing.assert_array_equal(got[~nan].view(bits), wanted[~nan].view(bits))


def check_conversions(backend, width):
    """One kernel holds them all, since it is the build that takes time."""
    lines, data = [], {}
    for half, other in zip(HALVES, HALVES[::-1], strict=True):
        data[f"x_{half}"] = np.resize(every(half), 2**18 + 16)
        lines += [(f"{t}_of_{half}", t, f"x_{half}") for t in ("float32", "float64", other)]
        for source in SOURCES if width == 1 else SOURCES[:2]:
            data[f"{source}_for_{half}"] = hard_to_round(source, half)
            lines.append((f"{half}_of_{source}", half, f"{source}_for_{half}"))
    k = xb.make_kernel("{[i]: 0<=i<262160}", [f"{o}[i] = {t}({x}[i])" for o, t, x in lines])
    if width > 1:
        k = xb.split_iname(k, "i", width, inner_tag="vec")
    found = xb.run(k, data, backend=backend, unsafe=True)
    for output, dtype, source in lines:
        with np.errstate(all="ignore"):
            assert_same(found[output], data[source].astype(dtype))


@pytest.mark.device
@pytest.mark.both_drivers
@pytest.mark.parametrize("width", [1, 8])
def test_conversions_in_opencl(width):
    check_conversions("opencl", width)


@pytest.mark.parametrize("width", [1, 4, 16])
def test_conversions_in_c(width):
    check_conversions("c", width)
