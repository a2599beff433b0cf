"""A random kernel gives the same when it is called, and in each batch when it is batched."""

import random

import numpy as np
import pytest

import xfbench as xb
from tests.fuzz.kernels import Writer
from tests.fuzz.scripts import kernel_of
from tests.interpreting import outputs
from xfbench.runtime import make_inputs

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")


def originals(seeds):
    for seed in seeds:
        try:
            k = kernel_of([("make_kernel", Writer(random.Random(seed)).arguments())])
            sizes = dict.fromkeys(k.sizes, 4)
            data = make_inputs(k, sizes) | sizes
            yield seed, k, data, outputs(k, **data)
        except xb.Error:
            continue


def called(k, values):
    arrays = {name: array for name, array in k.arrays.items() if not array.temporary}
    results = ", ".join(name for name, array in arrays.items() if array.is_output)
    given = ", ".join([*k.sizes, *k.scalars, *(name for name in arrays if arrays[name].is_input)])
    call = f"{results} = whole({given})"
    shapes = {name: np.shape(values[name]) for name in arrays}
    return xb.make_kernel("{:}", call, shapes=shapes, functions={call: k})


def test_calls_and_batches_keep_the_result():
    count = 0
    for seed, k, data, expected in originals(range(20)):
        caller = called(k, data | expected)
        found = outputs(caller, **{n: v for n, v in data.items() if n in caller.names()})
        varying = [*expected, *k.scalars]
        stacked = {n: np.stack([v, v]) if n in varying else v for n, v in data.items()}
        batched = outputs(xb.to_batched(k, 2, varying), **stacked)
        for name, values in expected.items():
            np.testing.assert_array_equal(found[name], values, f"{name}, seed {seed}", strict=True)
            np.testing.assert_array_equal(batched[name][1], values, f"{name}, seed {seed}")
        count += 1
    assert count > 12
