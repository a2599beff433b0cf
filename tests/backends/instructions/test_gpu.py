"""Each description against an NVIDIA GPU, through CUDA and through OpenCL.

Where there is none, ../cuda/test_emulated.py runs the CUDA half on a stand-in.
"""

import numpy as np
import pytest

import xfbench as xb
from tests.backends.instructions.kernels import direct, rounded, staged
from xfbench.backends import build
from xfbench.ir.instructions import INSTRUCTIONS, LOADS
from xfbench.lowering.emitted import matches_in

pytestmark = pytest.mark.device
HALF, BFLOAT, TF32 = (f"mma.m16n8k{x}" for x in ("16.f16", "16.bf16", "8.tf32"))
#: For each load: the warp's tiles and the product with which it brings `b`.
LOADING = {
    "ldmatrix.x4": (2, "a[k,i]*b[j,k]"),
    "ldmatrix.x4.trans": (2, "a[i,k]*b[k,j]"),
    "ldmatrix.x2": (1, "a[i,k]*b[j,k]"),
    "ldmatrix.x2.trans": (1, "a[i,k]*b[k,j]"),
}


@pytest.fixture(params=["cuda", "opencl"])
def gpu(request):
    found = [d for d in xb.devices() if d.backend == request.param and d.capability >= 80]
    return found[0] if found else pytest.skip("there is no GPU with tensor cores")


def assert_exact(kernel, gpu, spec="ik,kj", sizes=(32, 16, 32)):
    """Sums of small whole numbers are exact, and a lane with a wrong element changes them."""
    rng, lengths = np.random.default_rng(0), dict(zip("ijk", sizes, strict=True))
    a, b = (rng.integers(-99, 99, [lengths[x] for x in axes]) for axes in spec.split(","))
    data = {name: x.astype(kernel.types[name].numpy) for name, x in (("a", a), ("b", b))}
    assert (xb.run(kernel, data, device=gpu)["c"] == np.einsum(f"{spec}->ij", a, b)).all()


@pytest.mark.parametrize("name", INSTRUCTIONS)
def test_an_instruction(name, gpu):
    if gpu.capability < INSTRUCTIONS[name].capability:
        pytest.skip("the GPU lacks it")
    assert_exact(direct(name, extents=(16, 8, "l")), gpu, sizes=(16, 8, 37))


@pytest.mark.parametrize("load", LOADS)
def test_a_load(load, gpu):
    across, terms = LOADING[load]
    text = f"c[i,j] = sum(k, {terms})"
    k = staged(BFLOAT if across == 2 else HALF, text, (32, 16, 32), tiles=(1, across))
    k = xb.swizzle_array(k, "a_fetch") if across == 2 else xb.pad_array(k, "a_fetch", 8)
    assert matches_in(build(k).body)[0].fills[-1].load == load
    assert_exact(k, gpu, f"{terms[2]}{terms[4]},{terms[9]}{terms[11]}")


def test_ragged_edges(gpu):
    assert_exact(rounded(staged(HALF)), gpu, sizes=(35, 19, 37))


def test_tf32_does_run_and_check_allows_for_it(gpu):
    k, one = direct(TF32, extents=(16, 8, "l")), np.float32(1 + 2**-11)
    data = {"a": np.full((16, 1), one), "b": np.ones((1, 8), "float32")}
    assert (xb.run(k, data, device=gpu)["c"] == 1 + 2**-10).all()
    assert (result := xb.check(k, device=gpu, sizes={"l": 11})).ok, result
