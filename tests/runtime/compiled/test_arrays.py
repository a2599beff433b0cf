"""What a compiled call does with every kind of array."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import xfbench as xb
from tests.runtime.compiled.kinds import NAMES, kind_named

pytestmark = pytest.mark.device


@pytest.fixture(params=NAMES)
def kind(request):
    return kind_named(request.param)


@cache
def kernel(name):
    def spread(k, loop="i", length=4, inner="l.0"):
        return xb.split_iname(k, loop, length, outer_tag="g.0", inner_tag=inner)

    if name == "axpy":
        text, types = "y[i] = y[i] + s*a[i]", {"a,y,s": "float32"}
        k = xb.make_kernel("{[i]: 0<=i<n}", text, dtypes=types, assumptions="n <= 1000")
        return spread(k)
    if name == "lower":
        text, types = "o[i,j] = a[i,j] + 1\nd[i] = a[i,i]", {"a": "int16"}
        k = xb.make_kernel("{[i,j]: 0<=j<=i<n}", text, dtypes=types)
        return xb.add_padding(xb.tag_array_axes(k, "a", "f,f"), "o", 0, 16)
    if name.endswith("float16"):
        k = xb.make_kernel("{[i]: 0<=i<8*n}", "o[i] = s*a[i]", dtypes={"a,s": name})
        return spread(k, length=8, inner="vec")
    if name == "sum":
        k = xb.make_kernel("{[i]: 0<=i<n}", "total[0] = sum(i, a[i])", dtypes={"a": "int32"})
        return xb.parallelize_reduction(k, "i", group_size=8, groups=4)
    k = xb.make_kernel("{[i]: 0<=i<4*n}", "o[i] = 2*a[i]", dtypes={"a": "float32"})
    return spread(k, inner="vec")


_compiled = {}


def compiled(name, kind):
    key = name, *kind.options.values()
    return _compiled.get(key) or _compiled.setdefault(key, xb.compile(kernel(name), **kind.options))


def floats(*shape):
    return np.arange(np.prod(shape), dtype="float32").reshape(shape)


def test_an_output_that_is_given_is_the_result(kind):
    f = compiled("axpy", kind)
    for n in (10, 3, 0, 10):
        a, y = kind.put(floats(n)), kind.put(np.ones(n, "float32"))
        assert f(a=a, y=y, s=2)["y"] is y
        assert f({"y": y, "s": 0.5}, {"n": n}, a=a)["y"] is y
        assert kind.get(y).tolist() == (1 + 2.5 * floats(n)).tolist()


def test_new_results_are_of_the_kind_that_came_in_and_zero_where_unwritten(kind):
    f, data = compiled("lower", kind), np.asfortranarray(floats(5, 5).astype("int16"))
    a = kind.put(data)
    if not kind.makes_results:
        with pytest.raises(xb.ArgumentError, match="Pass an array for the result 'o'"):
            f(a=a)
        return
    for _ in range(2):
        results = f(a=a)
        assert [type(result) for result in results.values()] == [type(a)] * 2
        assert kind.get(results["d"]).tolist() == np.diag(data).tolist()
        rows = [kind.get(results["o"][i]).tolist() for i in range(5)]
        assert rows == np.tril(data + 1).tolist()


def test_mistakes_are_refused_before_anything_is_written(kind):
    f, whole = compiled("axpy", kind), kind.put(floats(512))
    a, y = kind.put(floats(8)), kind.put(floats(8))
    f(a=whole[:256], y=whole[256:], s=0)
    for message, wrong in {
        r"'y' has the shape \(9,\), but the kernel takes \(8,\)": {"y": kind.put(floats(9))},
        "'a' is float64, but the kernel takes float32": {"a": kind.put(np.ones(8))},
        r"'a' has the shape \(8,\) and the strides \(8,\)": {"a": kind.put(floats(16))[::2]},
        "assumes `n <= 1000`": {"a": kind.put(floats(1001)), "y": kind.put(floats(1001))},
        "'a' and 'y' share memory": {"a": y},
        "share memory": {"a": whole[:256], "y": whole[128:384]},
        "with n = 7 as given": {"n": 7},
        "no argument named 'z'": {"z": 1},
        "'s' is a scalar": {"s": a},
        "would change 1e\\+300 to inf": {"s": 1e300},
        "'a' cannot be used: it is of the type list": {"a": [0.0] * 8},
    }.items():
        with pytest.raises(xb.ArgumentError, match=message):
            f(**{"a": a, "y": y, "s": 1.0} | wrong)
    with pytest.raises(xb.ArgumentError, match="reads 'y', 's'"):
        f(a=a)
    assert kind.get(y).tolist() == floats(8).tolist()
    assert kind.get(whole).tolist() == floats(512).tolist()


def test_vectors_never_meet_an_array_that_is_not_aligned(kind):
    f, whole, o = compiled("vectors", kind), kind.put(floats(9)), kind.put(floats(8))
    assert kind.get(f(a=whole[:8], o=o)["o"]).tolist() == (2 * floats(8)).tolist()
    if kind.options or getattr(whole, "is_cpu", False):
        assert kind.get(f(a=whole[1:], o=o)["o"]).tolist() == (2 * floats(9)[1:]).tolist()
        return
    with pytest.raises(xb.ArgumentError, match=r"multiples? of \d+.*Pass a copy"):
        f(a=whole[1:], o=o)


def test_threads_do_not_see_each_others_temporaries(kind):
    f = compiled("sum", kind)

    def totals(number):
        a = kind.put(np.full(300 + number % 2, number, "int32"))
        results = [f(a=a, total=kind.put(np.zeros(1, "int32")))["total"] for _ in range(4)]
        return {int(kind.get(total)[0]) for total in results}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(totals, range(4))) == [{n * (300 + n % 2)} for n in range(4)]


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_sixteen_bit_floats(kind, half):
    f, data = compiled(half, kind), floats(16).astype(half)
    given = {} if kind.makes_results else {"o": kind.put(np.zeros(16, half))}
    found = kind.get(f(a=kind.put(data), s=0.1, **given)["o"])
    assert found.dtype == half
    assert found.tolist() == (data * data.dtype.type(0.1)).tolist()
