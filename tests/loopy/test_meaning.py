"""Where loopy reads a text otherwise than xfbench does. The values are loopy 2025.2's."""

import numpy as np
import pytest

import xfbench as xb
import xfbench.loopy as lp
from tests.interpreting import computed, outputs

pytestmark = pytest.mark.filterwarnings("ignore:make_kernel. This is read as loopy")
LINE = "{[i]: 0<=i<n}"
TILE = [[1, 2], [4, 8], [16, 32]]
SCALARS = {
    **{"a": np.int32(5), "b": np.int32(2), "m": np.int32(-7), "u": np.uint8(200)},
    **{"w": np.uint32(2**31), "f": np.float32(1.5)},
}


@pytest.mark.parametrize(
    ("text", "declared", "value", "dtype"),
    [
        ("b*(a/b)", "int32", 4, "int32"),
        ("m/b", "int32", -3, "int32"),
        ("b*(a/b)", None, 5, "float64"),
        ("a*a/b", "int32", 10, "int32"),
        ("b*a % 3", None, 4, "int32"),
        ("a*a//b", None, 10, "int32"),
        ("1 if not a == 2 else 0", None, 0, "int32"),
        ("1 if a < 9 & b < 9 else 0", None, 1, "int32"),
        ("a | 1 ^ 4", None, 1, "int32"),
        ("(u + u)//2", None, 200, "int32"),
        ("u + u", None, 144, "uint8"),
        ("u*u", "int32", 40000, "int32"),
        ("(w*2 + 8) >> 1", None, 4, "int64"),
        ("a*f", None, 7.5, "float32"),
        ("0.1*f", None, 0.1 * 1.5, "float64"),
        ("1.5", None, 1.5, "float32"),
        ("5jf", None, 5j, "complex64"),
    ],
)
def test_arithmetic(text, declared, value, dtype):
    knl = lp.make_kernel("{:}", f"o = {text}", [lp.GlobalArg("o", declared, ()), ...])
    found = outputs(knl, **{name: SCALARS[name] for name in knl.scalars})["o"]
    assert (found.item(), found.dtype) == (value, dtype)


def test_a_shape_follows_through_a_whole_quotient():
    knl = lp.make_kernel("{[i]: 0<=i<6}", "<int32> half = i/2\no[i] = a[half]")
    assert knl.arg_dict["a"].shape == (3,)


def test_a_grouping_that_is_not_pythons_is_pointed_out():
    with pytest.warns(xb.Notice, match=r"Python would not: `2\*\(i % 3\)`"):
        lp.make_kernel(LINE, "o[i] = 2*i % 3")
    with pytest.warns(xb.Notice, match="comparisons chain"):
        lp.make_kernel(LINE, "o[i] = 1 < i < 3")


def test_inames_replaces_the_loops_of_a_block():
    text = "for t, s\n<> v = a[s,t]\no[t] = sum(s, v) {inames=t}\nend"
    assert computed(lp.make_kernel("{[t,s]: 0<=t<2 and 0<=s<3}", text), a=TILE)["o"] == [21, 42]


def test_a_reader_runs_in_the_loops_that_overwrite_an_argument():
    knl = lp.make_kernel("{[i]: 0<=i<4}", "y[0] = i\no[0] = o[0] + y[0]")
    assert computed(knl, o=[0])["o"] == [6]


def test_a_reduction_goes_outside_the_loops_that_fill_its_tile():
    text = "<> near[f] = a[l,f] {id=fill}\no[w] = sum(l, near[1-w]) {dep=fill}"
    knl = lp.tag_inames(lp.make_kernel("{[w,f,l]: 0<=l<3 and 0<=f,w<2}", text), "w:l.0, f:l.0")
    assert computed(knl, a=TILE)["o"] == [42, 21] and xb.prove(knl).status == "proved"


@pytest.mark.parametrize(("space", "read"), [("private", "j"), ("local", "3 - j")])
def test_a_temporary_outlives_a_launch_if_it_is_saved(space, read):
    text = f"for g, j\n<> t[j] = a[g,j]\n... gbarrier\no[g,j] = t[{read}]\nend"
    knl = lp.make_kernel("{[g,j]: 0<=g,j<4}", text, seq_dependencies=True)
    knl = lp.tag_inames(lp.set_temporary_address_space(knl, "t", space), "g:g.0, j:l.0")
    saved, a = lp.save_and_reload_temporaries(knl), np.arange(16).reshape(4, 4)
    assert [xb.prove(each).status for each in (knl, saved)] == ["refuted", "proved"]
    assert computed(saved, a=a)["o"] == a[:, :: 1 if read == "j" else -1].tolist()


def test_a_race_runs_only_if_all_store_the_same_value():
    def code(value):
        text = f"for i\n<> own = a[i]\no[i % 2] = {value}\nend"
        return lp.generate_code_v2(lp.tag_inames(lp.make_kernel("{[i]: 0<=i<8}", text), "i:l.0"))

    with pytest.warns(xb.Notice, match="store the same value in one element of `o`"):
        code("a[0]")
    for value in ("i", "own"):
        with pytest.raises(xb.RefutedError):
            code(value)


def test_what_loopy_does_by_accident_is_pointed_out():
    c = lp.ExecutableCTarget()
    knl = lp.make_kernel("{[i,j]: 0<=i<n and 0<=j<i}", "o[i] = 1 + sum(j, j)", target=c)
    with pytest.warns(xb.Notice, match=r"runs at \(i=0\), where loopy would skip it"):
        assert knl(n=3)[1][0].tolist() == [1, 1, 2]
    with pytest.warns(xb.Notice, match="loopy would read 0.5 as one"):
        lp.generate_code_v2(lp.make_kernel(LINE, "<int32> t = 0.5*i\no[i] = t"))
    with pytest.warns(xb.Notice, match=r"`sqrt\(2.0\)` is computed in float64"):
        lp.generate_code_v2(lp.make_kernel(LINE, "o[i] = sqrt(2.0)*a[i]"))
    shared = [lp.TemporaryVariable("s,t", base_storage="b"), ...]
    with pytest.warns(xb.Notice, match="share no memory"):
        lp.make_kernel("{:}", "s = 1\nt = 2\no = s", shared, seq_dependencies=True)


def test_linear_subscripts_tagged_names_and_negative_sizes():
    a = lp.GlobalArg("a", shape=(3, 2), order="F")
    knl = lp.make_kernel("{[i]: low<=i<2}", "o[i - low] = a[[i - low]] + b$mine[0]", [a, ...])
    assert computed(lp.fix_parameters(knl, low=-2), a=TILE, b=[0])["o"] == [1, 4, 16, 2]
