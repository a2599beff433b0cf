"""Tiles with accumulators, against sums that stand alone or among factors and summands."""

import pytest

import xfbench as xb
from tests.verify.claims.pairs import IJ, IJK, LINE
from xfbench import backends
from xfbench.verify.claims.arguments import aligned
from xfbench.verify.claims.matching import guessed_claims
from xfbench.verify.core.proof import Proof
from xfbench.verify.reordering import compare_outputs

SUM = "sum(j, a[i,j]*x[j])"
GEMV = f"y[i] = alpha*{SUM} + beta*y[i]"
SHORT, LONG = ("J+4", "J+3"), ("J+4", "J+5")


def tiled(before, load, store, step="s += a[i,j]*x[j]"):
    start = f"for i in range(n):\n {before}\n" if before else ""
    tile = f"<> s = {load}\n  for j in range(J, min(J+4, m)):\n   {step}\n  {store}"
    return f"{start}for J in range(0, m, 4):\n for i in range(n):\n  {tile}\n"


def is_accepted(kernel, reference):
    """Whether the core accepts any guess. `prove` may stop before the last, if a run differs."""
    kernel, reference = aligned(kernel, reference)
    proof = Proof(reference, backends.lower(kernel), None)
    guesses = guessed_claims(proof.new, proof.old)
    return any(not compare_outputs(proof.claiming(claims), False) for claims in guesses)


def judge(build, text, reference, slips):
    assert xb.prove(build(text), against=reference).status == "proved"
    for right, wrong in slips:
        assert right in text
        kernel = build(text.replace(right, wrong))
        assert not is_accepted(kernel, reference), wrong
        assert xb.prove(kernel, against=reference).status == "refuted", wrong


#: The kernel, the reference, and changes that make the kernel wrong.
TILED = {
    "loaded and stored": (
        tiled("y[i] = 0", "y[i]", "y[i] = s"),
        f"y[i] = {SUM}",
        [SHORT, LONG, ("y[i] = s", "y[i] += s"), ("y[i] = s", "y[i] = s + s")],
    ),
    "a maximum": (
        tiled("y[i] = -inf", "y[i]", "y[i] = s", "s = max(s, a[i,j])"),
        "y[i] = max(j, a[i,j])",
        [SHORT],
    ),
    "zero in the first tile": (
        tiled("y[i] = 0", "0.0 if J == 0 else y[i]", "y[i] = s"),
        f"y[i] = {SUM}",
        [("J == 0", "J <= 4")],
    ),
    "loaded late": (
        tiled("y[i] = 0", "0.0", "<> t = y[i]\n  y[i] = t + s"),
        f"y[i] = {SUM}",
        [("t + s", "t + t + s")],
    ),
    "gemv": (
        tiled("y[i] *= beta", "0.0", "y[i] += alpha*s"),
        GEMV,
        [LONG, ("alpha*s", "alpha*beta*s"), ("+= alpha*s", "= alpha*(y[i] + s)"), ("*=", "+=")],
    ),
    "gemv, loaded and stored": (
        tiled("y[i] *= beta", "y[i]", "y[i] = s", "s += alpha*a[i,j]*x[j]"),
        GEMV,
        [("*= beta", "*= alpha*beta")],
    ),
    "a residual": (
        tiled("y[i] = b[i]", "0.0", "y[i] -= s"),
        f"<> t[i] = {SUM}\ny[i] = b[i] - t[i]",
        [("-= s", "+= s"), ("= b[i]", "= -b[i]")],
    ),
    "a bias under a function": (
        tiled("<> t[i] = b[i]", "0.0", "t[i] += s") + "for i in range(n):\n y[i] = tanh(t[i])",
        f"y[i] = tanh({SUM} + b[i])",
        [("= 0.0", "= b[i]"), ("= b[i]", "= 0.0\n if b[i] > 0: t[i] += b[i]")],
    ),
    "one total": (
        tiled("", "0.0", "o[0] += s"),
        f"o[0] += sum(i, {SUM})",
        [SHORT, ("= 0.0", "= o[0]"), ("o[0] +=", "o[0] =")],
    ),
}


@pytest.mark.parametrize("name", TILED)
def test_a_tiled_accumulator_is_judged(name):
    text, reference, slips = TILED[name]
    judge(xb.make_kernel, text, xb.make_kernel(IJ, reference), slips)


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (tiled("y[i] = 0", "0.0", "y[i] += s/m"), f"y[i] = {SUM}/m"),
        (tiled("y[i] = 0", "b[i] if J == 0 else 0.0", "y[i] += s"), f"y[i] = b[i] + {SUM}"),
    ],
    ids=["a divisor", "a bias"],
)
def test_what_is_wrong_without_a_tile_needs_an_assumption(kernel, reference):
    assert not is_accepted(xb.make_kernel(kernel), xb.make_kernel(IJ, reference))
    verdict = xb.prove(
        xb.make_kernel(kernel), against=xb.make_kernel(IJ, reference, assumptions="m >= 1")
    )
    assert verdict.status == "proved" and verdict.reassociated


@pytest.mark.parametrize(
    ("part", "whole", "accepted"),
    [("float64", "float32", True), ("float32", "float64", False), ("int8", "int32", False)],
)
def test_a_partial_sum_may_be_wider_but_not_narrower(part, whole, accepted):
    text = tiled("", "0", "y[i] += s").replace("<>", f"<{part}>")
    reference = xb.make_kernel(IJ, f"y[i] += {SUM}", dtypes={"a,x,y": whole})
    assert is_accepted(xb.make_kernel(text), reference) == accepted


def test_the_blocked_matmul_in_c():
    text = """void mm(int n, int m, int l, double a[n][l], double b[l][m], double c[n][m]) {
      for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) c[i][j] = 0;
      for (int J = 0; J < m; J += 8) for (int K = 0; K < l; K += 8)
        for (int i = 0; i < n; i++) for (int j = J; j < J + 8 && j < m; j++) {
          double s = c[i][j];
          for (int k = K; k < K + 8 && k < l; k++) s += a[i][k]*b[k][j];
          c[i][j] = s;
        }
    }"""
    reference = xb.make_kernel(IJK, "c[i,j] = sum(k, a[i,k]*b[k,j])")
    judge(xb.from_c, text, reference, [("c[i][j] = s", "c[i][j] += s")])


def test_a_padded_tree_that_ends_in_an_atomic_update():
    text = """__kernel void total(__global const int *a, __global int *o, int n) {
      __local int s[64];
      int l = get_local_id(0), g = get_global_id(0);
      s[l] = g < n ? a[g] : 0;
      barrier(CLK_LOCAL_MEM_FENCE);
      for (int d = 32; d > 0; d >>= 1) {
        if (l < d) s[l] += s[l + d];
        barrier(CLK_LOCAL_MEM_FENCE);
      }
      if (l == 0) atomic_add(&o[0], 3*s[0]);
    }"""

    def build(text):
        sizes = {"global_size": ["(n + 63)//64*64"], "local_size": [64]}
        return xb.from_opencl(text, shapes={"a": "n", "o": "1"}, **sizes)

    reference = xb.make_kernel(LINE, "o[0] += 3*sum(i, a[i])")
    judge(build, text, reference, [("d > 0", "d > 1"), ("l == 0", "l < 2"), (": 0", ": 1")])


def test_a_kahan_sum_is_given_up_in_time():
    steps = "<> y = a[i] - c\n <> t = s + y\n c = (t - s) - y\n s = t"
    kahan = xb.make_kernel(f"<> s = 0.0\n<> c = 0.0\nfor i in range(n):\n {steps}\no[0] = s")
    verdict = xb.prove(kahan, timeout=20, against=xb.make_kernel(LINE, "o[0] = sum(i, a[i])"))
    assert verdict.status == "unknown" and "no proof was found" in verdict.reason


def test_a_difference_is_regrouped_like_a_sum():
    reference = xb.make_kernel(LINE, "o[i] = a[i] - 2*a[i+1] + a[i+2]")
    text = "for i in range(n):\n o[i] = a[i] + a[i+2] - 2*a[i+1]"
    judge(xb.make_kernel, text, reference, [("+ a[i+2] -", "- a[i+2] +")])


@pytest.mark.parametrize(
    ("dtype", "test", "status"),
    [("int32", ">", "proved"), ("int32", "<", "refuted"), ("float64", ">", "refuted")],
)
def test_a_tree_of_tests_is_a_maximum_of_integers(dtype, test, status):
    level = f"for l in range(2):\n if t[l+2] {test} t[l]: t[l] = t[l+2]"
    tree = xb.make_kernel(f"for l in range(4):\n <> t[l] = a[l]\n{level}\no[0] = max(t[0], t[1])")
    reference = xb.make_kernel("{[i]: 0<=i<4}", "o[0] = max(i, a[i])", dtypes={"a": dtype})
    assert xb.prove(tree, against=reference).status == status
