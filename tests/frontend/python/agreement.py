"""Comparing a kernel with the Python function that it was read from."""

import copy
import inspect
import math

import numpy as np

import xfbench as xb
from xfbench.runtime import interpret


def defined(text):
    """The last function of `text`, as CPython makes it."""
    names = {"np": np, "math": math, "prange": range}
    exec(text, names)
    return [value for value in names.values() if inspect.isfunction(value)][-1]


def assert_agrees(kernel, function, args, run=interpret, typed=True):
    """Its results and all its arguments end as they do in Python, and if `typed` in its types."""
    given = dict(zip(inspect.signature(function).parameters, args, strict=False))
    mine = copy.deepcopy(given)
    with np.errstate(all="ignore"):
        result = function(*mine.values())
    made = kernel.typing.source.translation(kernel.typing.types)
    found = run(kernel, {name: v for name, v in given.items() if name not in made.settings})
    results = () if result is None else result if isinstance(result, tuple) else (result,)
    expected = {name: value for name, value in mine.items() if isinstance(value, np.ndarray)}
    expected |= dict(zip(made.results, results, strict=True))
    for name, value in expected.items():
        got = np.asarray(found[name] if name in found else given[name])
        assert got.shape == np.shape(value), name
        if typed and isinstance(value, np.ndarray):
            assert got.dtype == value.dtype, name
        if got.dtype.kind in "fc":
            is_single = any(getattr(a, "dtype", None) == np.float32 for a in (*args, got))
            tolerance = 2e-4 if is_single else 1e-9
            np.testing.assert_allclose(got, value, tolerance, tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(got, value, err_msg=name)


def agrees(text, *args):
    """The kernel of `text`, which agrees with it on `args`."""
    kernel = xb.from_python(text, *args)
    assert_agrees(kernel, defined(text), args)
    return kernel
