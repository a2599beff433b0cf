"""Domains that are not boxes, and integers at their edges."""

import numpy as np
import pytest

import xfbench as xb
from tests.judging import assert_proved, computed, iota, kernel
from xfbench.backends import build

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]


def spread(k, loop, length, axis=0):
    return xb.split_iname(k, loop, length, outer_tag=f"g.{axis}", inner_tag=f"l.{axis}")


@pytest.mark.parametrize(
    ("bounds", "sizes", "parallel", "inside"),
    [
        ("0<=j<=i<6", (4, 4), False, lambda i, j: j <= i),
        ("0<=j<=i<6", (4, 4), True, lambda i, j: j <= i),
        ("0<=i<j<n", (3, 5), True, lambda i, j: i < j),
        ("0<=i,j<n and i-1<=j<=i+2", (2, 3), False, lambda i, j: (i - 1 <= j) & (j <= i + 2)),
    ],
)
def test_triangular_bounds(bounds, sizes, parallel, inside):
    size = "n" if "n" in bounds.replace("and", "") else "6"
    k = kernel(f"{{[i,j]: {bounds}}}", "o[i,j] += 1", shapes={"o": f"{size}, {size}"})
    k = xb.split_iname(xb.split_iname(k, "j", sizes[1]), "i", sizes[0])
    k = xb.prioritize_loops(k, "i_outer,j_outer,i_inner,j_inner")
    if parallel:
        k = xb.tag_inames(k, "i_outer:g.1, j_outer:g.0, i_inner:l.1, j_inner:l.0")
    assert (computed(k, o=np.zeros((6, 6), "int32"))["o"] == inside(*np.indices((6, 6)))).all()


@pytest.mark.parametrize(
    ("stride", "rest", "size", "length", "axis"),
    [(3, 0, "20", 4, 0), (3, 2, "n", 4, 1), (4, 1, "n", 4, 0), (7, 3, "n", 2, 2)],
)
def test_a_strided_domain(stride, rest, size, length, axis):
    k = kernel(f"{{[i]: 0<=i<{size} and i mod {stride} = {rest}}}", "o[i] += 1", shapes={"o": size})
    result = computed(spread(k, "i", length, axis), o=np.zeros(20, "int32"))
    assert (result["o"] == (iota(20) % stride == rest)).all()


@pytest.mark.parametrize(
    ("lanes", "test", "dtype"),
    [(4, "j > 1", "int32"), (8, "j % 3 == 0", "float32"), (3, "j != 1", "float64")],
)
def test_a_guard_on_a_vector_lane(lanes, test, dtype):
    text = f"for i, j\n<{dtype}> w[j] = 5\nif {test}\nw[j] = 9\nend\no[i,j] = w[j]\nend"
    k = xb.tag_inames(kernel(f"{{[i,j]: 0<=i<3 and 0<=j<{lanes}}}", text), "j:vec")
    row = [9 if eval(test, {"j": j}) else 5 for j in range(lanes)]
    assert computed(k)["o"].tolist() == [row] * 3


@pytest.mark.parametrize(
    ("low", "divisor", "length", "parallel"),
    [(-5, 3, 4, False), (-9, 4, 3, True), (-5, -3, 4, True)],
)
def test_negative_operands(low, divisor, length, parallel):
    at = f"[i + {-low}]"
    text = f"d{at} = i // {divisor}\nm{at} = i % {divisor}\nq{at} = a{at} // {divisor}"
    k = kernel(f"{{[i]: {low}<=i<3}}", text)
    k = spread(k, "i", length) if parallel else xb.split_iname(k, "i", length)
    i = np.arange(low, 3, dtype="int32")
    result = computed(k, a=i)
    assert result["d"].tolist() == result["q"].tolist() == (i // divisor).tolist()
    assert result["m"].tolist() == (i % divisor).tolist()


@pytest.mark.parametrize("text", ["b[i,j] = 1", "b[j,i] = 1", "b[50000*i + j] = 1"])
def test_indices_are_wide_where_32_bits_may_not_hold(text):
    k = spread(
        xb.make_kernel("{[i,j]: 0<=i,j<n and n<=50000}", text, dtypes={"b": "int8"}), "j", 64
    )
    assert build(k).index_type == build(k, {"n": 50000}).index_type == "int64"
    assert build(xb.fix_parameters(k, n=50000), {}).index_type == "int64"


def test_an_index_past_32_bits_is_computed_rightly():
    k = xb.make_kernel(
        "{[i,j]: n-2<=i,j<n}", "o[i-n+2, j-n+2] = int64(i)*n + j", assumptions="n >= 2"
    )
    k = spread(k, "j", 4)
    assert xb.run(k, {}, sizes={"n": 50000})["o"][1].tolist() == [50000**2 - 2, 50000**2 - 1]


@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0)])
def test_size_zero(shape):
    loops = "ij"[: len(shape)]
    index = ",".join(loops)
    bounds = " and ".join(f"0<={loop}<n{loop}" for loop in loops)
    k = kernel(f"{{[{index}]: {bounds}}}", f"o[{index}] = a[{index}] + 1")
    for axis, loop in enumerate(loops):
        k = spread(k, loop, 4, axis)
    sizes = dict(zip(k.sizes, shape, strict=True))
    assert computed(k, a=np.zeros(shape, "int32"))["o"].shape == shape
    assert xb.check(k, sizes=sizes).ok
    assert str(xb.benchmark(k, sizes=sizes))


@pytest.mark.parametrize(("length", "tag"), [(2, "ilp"), (3, "ilp.seq"), (2, "unr"), (3, "l.0")])
@pytest.mark.parametrize("bound", ["m", "cnt[r]"])
def test_a_bound_read_from_data(length, tag, bound):
    text = "<> m = cnt[r]\n" * (bound == "m") + "o[r] = sum(e, e + 1)"
    k = kernel(["{[r]: 0<=r<n}", f"{{[e]: 0<=e<{bound}}}"], text)
    k = xb.split_iname(k, "r", length, inner_tag=tag)
    assert xb.run(k, {"cnt": np.array([1, 3, 0, 2], "int32")})["o"].tolist() == [1, 6, 0, 3]
    assert_proved(k)
