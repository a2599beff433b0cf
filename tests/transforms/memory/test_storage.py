import pytest

import xfbench as xb
from tests.transforms.verdicts import assert_refuted, assert_right, kernel, shape
from xfbench.ir.expr import Var
from xfbench.transforms.memory.layout import find_padding_multiple

pytestmark = pytest.mark.device

LINE = "{[i]: 0<=i<n}"
PLANE = "{[i,j]: 0<=i<n and 0<=j<m}"


def block():
    return kernel("{[i,j,k]: 0<=i<n and 0<=j<9 and 0<=k<4}", "o[i,j,k] = a[i,j,k] + j")


def address(k):
    return str(k.arrays["a"].offset(tuple(map(Var, "ijk"))))


def test_buffering_an_element():
    k = xb.buffer_array(kernel(PLANE, "o[i] += a[i,j]"), "o", None)
    assert [str(s) for s in k.statements] == [
        "o_buf = o[i]",
        "o_buf = o_buf + a[i, j]",
        "o[i] = o_buf",
    ]
    assert_right(k)


@pytest.mark.parametrize("expressions", [(None, None), ("0", "base + buffer")])
def test_buffering_a_tile(expressions):
    k = kernel("{[i,j,k]: 0<=i,j,k<n}", "c[i,j] += a[i,k]*b[k,j]")
    k = xb.tile(k, "i,j", [3, 4], outer_tags="g.1,g.0", inner_tags="l.1,l.0")
    k = xb.buffer_array(k, "c", "i_inner,j_inner", *expressions)
    assert shape(k, "c_buf") == ["3", "4"]
    assert {"c_init_0", "c_store_1"} <= set(k.loops)
    assert_right(k)


def test_only_what_was_written_is_stored():
    k = xb.split_iname(kernel(LINE, "a[i+1] = a[i] + a[i+2]"), "i", 4)
    assert_right(xb.buffer_array(k, "a", "i_inner", default_tag=None))


def test_a_buffer_that_starts_wrong_is_refuted():
    assert_refuted(xb.buffer_array(kernel(PLANE, "o[i] += a[i,j]"), "o", None, "0"))


@pytest.mark.parametrize(
    ("domain", "text", "expected"),
    [
        (LINE, "<>t[i] = 2*a[i]\n o[i] = t[i] + 1", []),
        (LINE, "<>t[i] = 2*a[i]\n if i >= 2\n o[i] = t[i] + t[i-2]\n end", ["3"]),
        (PLANE, "<>t[i,j] = 2*a[i,j]\n if i >= 1\n o[i,j] = t[i,j] + t[i-1,j]\n end", ["2", "m"]),
        (PLANE, "<>t[j] = a[i,j]\n if j >= 1\n o[i,j] = t[j] + t[j-1]\n end", ["2"]),
    ],
)
def test_shrinking(domain, text, expected):
    k = xb.shrink_temporary(kernel(domain, text), "t")
    assert shape(k, "t") == expected
    assert_right(k)


def test_shrinking_needs_fusion():
    k = kernel("{[i,j]: 0<=i,j<n}", "<>t[i] = 2*a[i]\n o[j] = t[j] + 1")
    with pytest.warns(xb.Notice, match="Fuse its loops first"):
        assert shape(xb.shrink_temporary(k, "t"), "t") == ["n"]
    assert_refuted(xb.shrink_temporary(k, "t", [4]))
    k = xb.split_iname(xb.fuse_loops(k, "i", "j"), "i", 4, outer_tag="g.0", inner_tag="l.0")
    k = xb.shrink_temporary(k, "t")
    assert shape(k, "t") == []
    assert_right(k)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (lambda k: xb.tag_array_axes(k, "a,o", "f,f,f"), "k*(9*n) + j*n + i"),
        (lambda k: xb.tag_array_axes(k, "a", "N2,N0,N1"), "36*i + 9*k + j"),
        (lambda k: xb.tag_array_axes(k, "a", "stride:50,stride:5,stride:1"), "50*i + 5*j + k"),
        (lambda k: xb.add_padding(k, "a", 0, 128), "64*i + 4*j + k"),
        (lambda k: xb.pad_array(k, "a,o"), "45*i + 5*j + k"),
        (
            lambda k: xb.add_padding(xb.split_array_axis(k, "a", 0, 2), "a", 0, 128),
            "96*(i // 2) + 36*(i % 2) + 4*j + k",
        ),
    ],
)
def test_layouts_change_addresses_and_not_results(step, expected):
    k = step(block())
    assert address(k) == expected
    assert_right(k)


def test_a_vector_axis():
    k = xb.split_array_dim(block(), [("a", 0), ("o", 0, "C")], 4, split_kwargs={"inner_tag": "vec"})
    k = xb.tag_array_axes(k, "a,o", "c,vec,c,c")
    assert "int4" in xb.generate_opencl(k)
    assert_right(k)


def test_find_padding_multiple():
    # Rows of 144 bytes: three make 432, which wastes 16 of 448; four make just 9 times 64.
    assert find_padding_multiple(block(), "a", 0, 64) == 3
    assert find_padding_multiple(block(), "a", 0, 64, allowed_waste=0) == 4


def test_constant_memory():
    k = xb.use_constant_memory(kernel("{[i,j]: 0<=i<n and 0<=j<3}", "o[i] += w[j]*a[i+j]"), "w")
    assert "__constant" in xb.generate_opencl(k)
    assert_right(k)


def test_an_atomic_update_mends_a_race():
    k = kernel(LINE, "o[0] += a[i]")
    k = xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0")
    assert_refuted(k)
    assert_right(xb.make_atomic(k))


def test_address_spaces():
    k = kernel("{[i,j]: 0<=i,j<4}", "<>t[i] = a[i]\n o[j] = t[3-j]")
    k = xb.tag_inames(k, "i:l.0,j:l.0")
    assert_right(xb.set_temporary_address_space(k, "t", "global"))
    assert_refuted(xb.set_temporary_address_space(k, "t", "private"))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda k: xb.tag_array_axes(k, "a", "c,c"), "has 3 axes"),
        (lambda k: xb.tag_array_axes(k, "a", "N0,N0,N1"), "once each"),
        (lambda k: xb.tag_array_axes(k, "a", "N0,c,c"), "mix"),
        (lambda k: xb.tag_array_axes(k, "a", "c,vec,c"), "has 9"),
        (lambda k: xb.tag_array_axes(k, "a", "sep,c,c"), "not supported"),
        (lambda k: xb.tag_array_axes(k, "a", "stride:9,stride:4,stride:1"), "stride of 36"),
        (lambda k: xb.add_padding(k, "a", 3, 64), "no axis 3"),
        (lambda k: xb.add_padding(k, "a", 0, 0), "at least 1"),
        (lambda k: xb.split_array_axis(k, "a", 0, 4, "Z"), "'C' or 'F'"),
        (lambda k: xb.split_array_dim(k, "a", 4), "Expected"),
        (lambda k: xb.use_constant_memory(k, "o"), "writes it"),
        (lambda k: xb.make_atomic(k), "is an update"),
        (lambda k: xb.set_temporary_address_space(k, "a", "local"), "no temporary"),
        (lambda k: xb.shrink_temporary(k, "o"), "no temporary"),
        (lambda k: xb.buffer_array(k, "o", "k", "bass"), "bass"),
        (
            lambda k: find_padding_multiple(xb.tag_array_axes(k, "a", "f,f,f"), "a", 1, 8),
            "stride n",
        ),
    ],
)
def test_refusals(step, message):
    with pytest.raises(xb.Error, match=message):
        step(block())


def test_a_buffer_that_is_written_before_it_is_read_is_not_loaded():
    k = xb.split_iname(kernel(LINE, "<>t[i] = a[i]\n o[i] = t[i]*a[i]"), "i", 2)
    assert_right(xb.buffer_array(k, "t", "i_inner", default_tag=None))


def test_unused_axes_leave_a_loop_whole_if_one_of_its_statements_stays_out():
    text = "y[i] = a[i]\n for p\n <>t = b[p]\n u[p] = 1\n <>s = 2*t\n v[p] = s\n end"
    k = xb.tag_inames(kernel(["{[i]: 0<=i<4}", "{[p]: 0<=p<n}"], text), "i:l.0")
    with pytest.warns(xb.Notice):
        k = xb.add_inames_for_unused_hw_axes(k)
    assert xb.prove(k).status == "proved"


def test_shrinking_needs_a_shape_where_a_writer_has_bounds_from_data():
    k = xb.make_kernel(
        "{[i,j]: 0<=i<n and p[i]<=j<p[i+1]}",
        "for i\n<> t[i] = 0\nfor j\nt[i] = t[i] + a[j]\nend\no[i] = t[i]\nend",
    )
    with pytest.raises(xb.TransformError, match="give the shape"):
        xb.shrink_temporary(k, "t")
    assert xb.prove(xb.shrink_temporary(k, "t", shape=[1])).status == "proved"
