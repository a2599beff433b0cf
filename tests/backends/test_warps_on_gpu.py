"""Asynchronous copies and shuffles on an NVIDIA GPU, through CUDA and through OpenCL.

Where there is none, cuda/test_emulated.py runs the CUDA half on a stand-in.
"""

import numpy as np
import pytest

import xfbench as xb
from tests.backends.instructions.test_gpu import gpu as gpu
from tests.transforms.memory.pipelines import matmul, padded
from tests.transforms.reductions.sub_groups import row_sums, softmax, total

pytestmark = pytest.mark.device


def test_copies_of_whole_and_of_ragged_rows(gpu, rng):
    k = matmul("float64", side=4, lanes=2, buffers=4)
    for n, m, p in [(6, 10, 26), (5, 7, 23)]:
        a, b = (rng.integers(-9, 9, shape).astype(float) for shape in ((n, p), (p, m)))
        assert (xb.run(k, {"a": a, "b": b}, device=gpu)["c"] == a @ b).all()


def test_copies_fill_with_zeros(gpu, rng):
    k = padded(buffers=2)
    for length in (68, 70):
        x = rng.integers(1, 9, (2, length)).astype("float32")
        tiles = np.pad(x, [(0, 0), (0, 80 - length)]).reshape(2, 5, 16)
        weights = np.add.outer(np.arange(16), np.arange(4))
        assert (xb.run(k, {"x": x}, device=gpu)["o"] == tiles @ weights).all()


def test_shuffles_of_64_bits(gpu, rng):
    a = rng.integers(-(2**28), 2**28, 1000)
    assert xb.run(total(96), {"a": a}, device=gpu)["o"] == (a * a).sum()


def test_several_sub_groups_to_a_warp_that_is_not_full(gpu, rng):
    a = rng.integers(-99, 99, (7, 21), "int32")
    assert (xb.run(row_sums(8, 32, rows=5), {"a": a}, device=gpu)["o"] == a.sum(1)).all()


def test_every_lane_gets_a_result(gpu, rng):
    e = np.exp(x := rng.random((5, 70), "float32"))
    found = xb.run(softmax(32, rows_per_group=2), {"x": x}, device=gpu)["y"]
    np.testing.assert_allclose(found, e / e.sum(1, keepdims=True), 1e-5)
