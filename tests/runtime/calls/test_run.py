import numpy as np
import pytest

import xfbench as xb
from xfbench import backends, runtime

pytestmark = [pytest.mark.device, pytest.mark.filterwarnings("ignore::xfbench.Notice")]


def vector_kernel(text="o[i] = 2*a[i]", **options):
    return xb.make_kernel("{[i]: 0<=i<n}", text, **options)


def parallel(kernel, width=4):
    return xb.split_iname(kernel, "i", width, outer_tag="g.0", inner_tag="l.0")


MATRIX = xb.make_kernel(
    "{[i,j]: 0<=i<n and 0<=j<m}", "o[i,j] = a[i,j] + j", dtypes={"a": "float32"}
)


def test_arrays_as_people_pass_them():
    base = np.arange(12, dtype=np.float32).reshape(3, 4)
    frozen = base.copy()
    frozen.flags.writeable = False
    forms = [
        base.tolist(),
        np.asfortranarray(base),
        np.repeat(base, 2, axis=1)[:, ::2],
        base[::-1].copy()[::-1],
        frozen,
        base.astype(">f4"),
        base.astype(np.int16),
    ]
    for form in forms:
        result = xb.run(MATRIX, {"a": form})["o"]
        assert result.dtype == np.float32 and result.flags.writeable
        assert np.array_equal(result, base + np.arange(4))


def test_what_is_given_is_never_changed_and_unwritten_elements_are_kept():
    kernel = xb.make_kernel("{[i]: 0<=i<n and i mod 2 = 0}", "o[i] = 7", shapes={"o": "n"})
    mine = np.arange(5, dtype=np.int32)
    assert xb.run(kernel, {"o": mine})["o"].tolist() == [7, 1, 7, 3, 7]
    assert mine.tolist() == [0, 1, 2, 3, 4]
    assert xb.run(kernel, {"n": 3})["o"].tolist() == [7, 0, 7]


@pytest.mark.both_drivers
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float32", "complex64"])
def test_types_come_from_the_data(dtype):
    a = np.array([0, 1, 1]).astype(dtype)
    result = xb.run(parallel(vector_kernel("o[i] = a[n-1-i]")), {"a": a})["o"]
    assert result.dtype == dtype and np.array_equal(result, a[::-1])


def test_a_python_scalar_does_not_widen_the_arrays():
    kernel = vector_kernel("o[i] = alpha*a[i]")
    a = np.ones(2, np.float32)
    for alpha in (0.1, 3):
        result = xb.run(kernel, {"a": a, "alpha": alpha})["o"]
        assert result.dtype == np.float32 and np.array_equal(result, alpha * a)


def test_integers_for_an_array_that_gets_fractions_are_not_truncated():
    assert xb.run(vector_kernel("u[i] = u[i]/2"), {"u": [1, 3]})["u"].tolist() == [0.5, 1.5]


@pytest.mark.both_drivers
def test_size_zero():
    assert xb.run(parallel(vector_kernel()), {"a": []})["o"].shape == (0,)
    assert xb.run(MATRIX, {"a": np.zeros((0, 3), np.float32)})["o"].shape == (0, 3)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "reads 'a'"),
        ({"a": np.ones((2, 2)), "oo": 1}, "Did you mean 'o'"),
        ({"a": np.ones(3)}, r"'a' has the shape \(3,\)"),
        ({"a": np.ones((2, 2)), "o": np.ones((3, 2))}, "n = 2 from a"),
        ({"a": np.ones((2, 2)), "n": 3}, "n = 3 as given"),
        ({"a": np.full((2, 2), 0.1)}, "'a' is float64.*float32.*0.1"),
        ({"a": np.full((2, 2), 2**24 + 1)}, "'a' is int64"),
        ({"a": [[1j]]}, "'a' is complex128"),
        ({"a": [[1e300]]}, "to inf"),
        ({"a": [[1], [2, 3]]}, "not an array of numbers"),
        ({"a": [["x"]]}, "must hold numbers"),
        ({"a": [[1]], "n": 1.5}, "must be an integer"),
        ([1, 2], "must be a dict"),
    ],
)
def test_bad_arguments_are_refused_by_name(arrays, message):
    with pytest.raises(xb.ArgumentError, match=message):
        xb.run(MATRIX, arrays)


@pytest.mark.parametrize(
    ("shape", "length", "n"),
    [("n+1", 5, 4), ("2*n", 6, 3), ("max(n, 2*n-3)", 7, 5), ("n", 0, 0), ("n*m", 12, 4)],
)
def test_sizes_are_solved_from_shapes(shape, length, n):
    kernel = xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<m}", "o[i,j] = a[i]*b[j]", shapes={"a": shape})
    assert runtime.solve_sizes(kernel, {"a": (length,), "b": (3,)}) == {"n": n, "m": 3}


def test_sizes_that_cannot_be():
    with pytest.raises(xb.ArgumentError, match="equal to 5"):
        runtime.bind(vector_kernel(shapes={"a": "2*n"}), {"a": np.ones(5)})
    with pytest.raises(xb.ArgumentError, match="Give sizes="):
        runtime.bind(vector_kernel("o[i] = i"))
    with pytest.raises(xb.ArgumentError, match="assumes"):
        runtime.bind(xb.assume(vector_kernel(), "n mod 4 = 0"), {"a": np.ones(5)})
    with pytest.raises(xb.ArgumentError, match="fixed at 4"):
        runtime.bind(xb.fix_parameters(vector_kernel(), n=4), {"a": np.ones(4), "n": 5})


def test_layouts_take_and_give_logical_arrays():
    a = np.arange(21, dtype=np.float32).reshape(3, 7)
    kernel = xb.add_padding(xb.tag_array_axes(MATRIX, "o", "f,f"), "a", 0, 64)
    assert np.array_equal(xb.run(kernel, {"a": a})["o"], a + np.arange(7))
    kernel = xb.split_array_axis(MATRIX, "a,o", 1, 4)
    assert np.array_equal(xb.run(kernel, {"a": a})["o"], a + np.arange(7))
    split = np.arange(24, dtype=np.float32).reshape(3, 2, 4)
    assert np.array_equal(xb.run(kernel, {"a": split})["o"], split.reshape(3, 8) + np.arange(8))


@pytest.mark.parametrize("index", [-1, 3, 10**6])
@pytest.mark.parametrize("text", ["o[i] = x[a[i]]", "x[a[i]] += 1", "<> t = a[i]\no[i] = x[t]"])
def test_an_index_out_of_range_does_not_pass(text, index):
    with pytest.raises(xb.ArgumentError, match=rf"x\[{index}\] is out of range"):
        xb.run(vector_kernel(text), {"a": [0, index], "x": np.ones(3)})


def test_an_index_that_the_kernel_guards_may_be_anything():
    kernel = vector_kernel("o[i] = x[a[i]] if a[i] >= 0 else 0")
    assert xb.run(kernel, {"a": [1, -1], "x": [5.0, 6.0]})["o"].tolist() == [6, 0]


def test_a_refuted_kernel_runs_only_if_unsafe():
    kernel = xb.reverse(vector_kernel("o[0] = a[i]"), "i")
    with pytest.raises(xb.RefutedError, match="unsafe=True"):
        xb.run(kernel, {"a": [1.0, 2.0]})
    with pytest.raises(xb.RefutedError):
        xb.benchmark(kernel, {"n": 2})
    assert xb.run(kernel, {"a": [1.0, 2.0]}, unsafe=True)["o"].tolist() == [1]


def test_an_unknown_kernel_runs_with_a_warning():
    kernel = parallel(vector_kernel("h[a[i]] += 1"))
    with pytest.warns(xb.Notice, match="not proved"):
        assert xb.run(kernel, {"a": [1, 0], "h": [0, 0]})["h"].tolist() == [1, 1]


def test_limits_give_needed_and_available_amounts(device):
    most = device.max_work_group_size
    with pytest.raises(xb.DeviceError, match=f"needs {2 * most} work items.*has {most}"):
        xb.run(parallel(vector_kernel(), 2 * most), {"a": [1.0]})
    with pytest.raises(xb.DeviceError, match="bytes for the buffer 'o'"):
        xb.run(vector_kernel("o[i] = i"), sizes={"n": 10**13})
    wide = device.local_memory // 8 + 1
    kernel = xb.split_iname(vector_kernel(), "i", wide, outer_tag="g.0")
    kernel = xb.add_prefetch(kernel, "a", "i_inner", temporary_address_space="local")
    with pytest.raises(xb.DeviceError, match=f"{8 * wide} bytes of local.*{device.local_memory}"):
        xb.run(kernel, {"a": [1.0]})
    with pytest.raises(xb.DeviceError, match="cl_khr_fp64"):
        runtime.require_fit(backends.build(vector_kernel()), runtime.Device("small", "none"))


@pytest.mark.both_drivers
def test_the_launcher_works_on_a_queue_of_ones_own(device):
    cl = runtime.load_opencl()
    platform = next(p for p in cl.get_platforms() if p.name.strip() == device.platform)
    context = cl.Context(platform.get_devices()[:1])
    queue = cl.CommandQueue(context)
    data = np.arange(5.0)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = {name: cl.Buffer(context, flags, hostbuf=data) for name in "ao"}
    launcher = runtime.Launcher(backends.build(parallel(vector_kernel())), context)
    assert launcher(queue, {}, {"n": 0}) == []
    cl.wait_for_events(launcher(queue, buffers, {"n": 5}))
    cl.enqueue_copy(queue, data, buffers["o"])
    assert data.tolist() == [0, 2, 4, 6, 8]
    with pytest.raises(xb.ArgumentError, match="needs 48 bytes"):
        launcher(queue, buffers, {"n": 6})


def test_a_lossy_conversion_shows_the_digits_that_change():
    with pytest.raises(xb.ArgumentError, match=r"change 0\.1 to 0\.100000001"):
        xb.run(vector_kernel(dtypes={"a": "float32"}), {"a": np.array([0.1])})


def test_an_array_passed_as_a_keyword_is_pointed_to_the_dict():
    with pytest.raises(xb.ArgumentError, match=r"run\(k, \{'a': \.\.\.\}\)"):
        xb.run(xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[i]"), a=[1.0])


def test_outputs_go_by_the_names_as_they_were_typed():
    name = "\N{GREEK LUNATE EPSILON SYMBOL}"
    k = xb.make_kernel("{[i]: 0<=i<n}", f"{name}[i] = a[i]")
    assert xb.run(k, {"a": [1.0]})[name] == 1
    assert xb.check(k, sizes={"n": 2}, reference=lambda a: {name: a}).ok


def test_a_bound_from_data_is_not_read_where_its_loop_is_empty_anyway():
    k = xb.make_kernel("{[i,p,q]: 0<=i,q<m and 0<=p<2 and q < e[p]}", "o[i] = e[i + 1]\nt[p,q] = q")
    assert xb.run(k, {"e": np.int32([1]), "m": 0})["t"].shape == (2, 0)
