"""What two kernels must have in common, and what each takes from the other."""

import pytest

import xfbench as xb
from tests.verify.claims.pairs import IJ, LINE


def scaling(domain=LINE, text="o[i] = c*a[i]", **options):
    return xb.make_kernel(domain, text, **options)


SINGLE = {"a,c": "float32"}


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (scaling(text="o[i] = c*b[i]"), "Only the reference has `a`.*Only the kernel has `b`"),
        (scaling(text="o[i] = c*a[i,0]"), "`a` is an input of float32 with rank 2, and.* rank 1"),
        (scaling(dtypes={"a": "int32"}), "`a` is an input of int32 .* of float32"),
        (scaling(text="o[i] = c[0]*a[i]"), "`c` is an input .* a scalar"),
        (scaling("{[i]: 0<=i<m}"), "Only the reference has `n`, a size.*`m`"),
        (scaling(text="a[i] = c*a[i]\n o[i] = a[i]"), "`a` is an output .* an input"),
        (scaling(shapes={"a": "n - 1"}), r"`a` has the shape \(n - 1\) in the kernel, and \(n\)"),
        (scaling(shapes={"a": "min(n, 5000)"}), r"`a` has the shape \(min\(n, 5000\)\)"),
        (scaling(assumptions="n mod 4 = 0"), "Only the kernel assumes `n % 4 == 0`"),
    ],
)
def test_arguments_that_do_not_match_are_an_error(kernel, words):
    with pytest.raises(xb.ArgumentError, match=words):
        xb.prove(kernel, against=scaling(dtypes=SINGLE))


ROW_SUMS = """
void f(int n, int m, double a[n][%s], double o[n]) {
  for (int i = 0; i < n; i++) { o[i] = 0; for (int j = 0; j < m; j++) o[i] += a[i][j]; }
}"""


def test_a_length_that_only_the_kernel_declares_holds_for_both():
    inferred = xb.make_kernel(IJ, "o[i] = sum(j, a[i,j])")
    assert xb.prove(xb.from_c(ROW_SUMS % "m + 1"), against=inferred).status == "proved"
    with pytest.raises(xb.ArgumentError, match=r"`a` has the shape \(n, m - 1\)"):
        xb.prove(xb.from_c(ROW_SUMS % "m - 1"), against=inferred)
    spare = scaling(text="<> t = a[i+1]\no[i] = c*a[i]", shapes={"a": "n + 1"})
    assert xb.prove(spare, against=scaling()).status == "proved"


def test_a_table_that_is_declared_must_hold_every_index_of_the_reference():
    def lookup(**options):
        return scaling(text="o[i] = x[ix[i] % 10]", dtypes={"ix": "int32"}, **options)

    assert xb.prove(lookup(shapes={"x": "16"}), against=lookup()).status == "proved"
    with pytest.raises(xb.ArgumentError, match=r"`x` has the shape \(9\)"):
        xb.prove(lookup(shapes={"x": "9"}), against=lookup())


def test_lengths_that_both_declare_must_be_equal():
    declared = xb.make_kernel(IJ, "o[i] = sum(j, a[i,j])", shapes={"a": "n, m"})
    with pytest.raises(xb.ArgumentError, match=r"`a` has the shape \(n, m \+ 1\)"):
        xb.prove(xb.from_c(ROW_SUMS % "m + 1"), against=declared)
    flat = (
        xb.make_kernel(IJ, "o[i] = sum(j, a[i*m + j])", shapes={"a": s}) for s in ("n*m", "m*n")
    )
    assert xb.prove(next(flat), against=next(flat)).status == "proved"


def test_the_reference_must_be_a_kernel():
    with pytest.raises(xb.ArgumentError, match="against= takes a kernel, not str"):
        xb.prove(scaling(), against="o = c*a")


def test_a_reference_in_the_place_of_the_timeout_is_told_where_to_go():
    with pytest.raises(xb.ArgumentError, match=r"write prove\(kernel, against=reference\)"):
        xb.prove(scaling(), scaling())


def test_the_timeout_is_still_the_second_argument():
    assert xb.prove(scaling(), 30).status == "proved"


@pytest.mark.parametrize("typed", [0, 1])
def test_open_types_are_those_of_the_other_kernel(typed):
    kernel, reference = (scaling(dtypes=SINGLE if n == typed else None) for n in (0, 1))
    assert xb.prove(kernel, against=reference).status == "proved"


@pytest.mark.parametrize("narrow", [0, 1])
def test_what_a_step_of_either_narrows_is_in_the_verdict(narrow):
    whole_tiles = scaling("{[x,p]: 0<=x<n//4 and 0<=p<4}", "o[4*x+p] = c*a[4*x+p]")
    assert xb.prove(whole_tiles, against=scaling()).status == "refuted"
    for step, words in (
        (lambda k: xb.assume(k, "n mod 4 = 0"), "n % 4 == 0"),
        (lambda k: xb.fix_parameters(k, n=8), "n = 8"),
    ):
        both = [whole_tiles, scaling()]
        both[narrow] = step(both[narrow])
        verdict = xb.prove(both[0], against=both[1])
        assert (verdict.status, verdict.narrowed) == ("proved", (words,))


def test_kernels_with_no_sizes_in_common_are_an_error():
    small, large = xb.assume(scaling(), "n < 4"), xb.assume(scaling(), "n > 4")
    with pytest.raises(xb.ArgumentError, match="No sizes meet the assumptions of both"):
        xb.prove(small, against=large)
    with pytest.raises(xb.ArgumentError, match=r"`n` is fixed to 3, .* fixed to 5"):
        xb.prove(xb.fix_parameters(small, n=3), against=xb.fix_parameters(large, n=5))


def test_a_kernel_with_no_steps_is_not_said_to_equal_anything():
    assert "equal to" not in str(xb.prove(scaling()))
