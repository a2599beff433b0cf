"""Each loop transformation has a legal use that is proved and run, and an illegal one refuted."""

import pytest

import xfbench as xb
from tests.judging import assert_refuted, assert_right, kernel

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")

LINE, PLANE = "{[i]: 0<=i<n}", "{[t,i]: 1<=t<m and 1<=i<n}"
COPY = kernel(LINE, "o[i] = a[i] + i")
CHAIN = kernel(LINE, "u[i+1] = 2*u[i] + a[i]")
PIPE = kernel(LINE, "t[i] = a[i] + 1\no[i] = 2*t[i]")
SCALAR = kernel(LINE, "<> s = a[i] + 1\no[i] = 2*s")
CYCLE = kernel(LINE, "p[i] = q[i] + 1\nq[i+1] = 2*p[i]")
UPWIND = kernel(PLANE, "u[t,i] = u[t-1,i+1] + 1")
WAVE = kernel(PLANE, "u[t,i] = u[t-1,i] + u[t,i-1]")
SAME = kernel("{[i,j]: 0<=i,j<n}", "t[i] = a[i] + 1\no[j] = 2*t[j]")
AHEAD = kernel("{[i,j]: 0<=i,j<n}", "t[i] = a[i] + 1\no[j] = 2*t[j+1]")
MATVEC = kernel("{[i,k]: 0<=i<n and 0<=k<m}", "o[i] = sum(k, a[i,k]*x[k])")
SUMS = kernel("{[j,k]: 0<=j,k<n}", "s[0] = sum(j, a[j])\np[0] = sum(k, a[k]*a[k])")
ROWS = kernel(
    "{[i,j]: 0<=i<n and 1<=j<5}", "for i\n<> s = b[i]\nfor j\ns = 2*s + a[i,j]\nend\no[i] = s\nend"
)
TRIANGLE = kernel("{[i,j]: 0<=j<=i<n and j mod 2 = 0}", "o[i,j] = a[i,j]")
RULE = kernel("{[i,k]: 0<=i<n and 0<=k<5}", "f(v) := sum(k, a[v,k]*b[i])\no[i] = f(i) + f(i+1)")
SCALED = kernel("{[i]: 0<=i<6}", "<> s = 2*x[0]\no[i] = s*a[i]")
WIDE = kernel("{[i,j]: 0<=i<4 and 0<=j<n}", "<> t[i] = a[i,j]\no[i,j] = t[i]")
PAIR = kernel(LINE, "p[i] = a[i]\nq[i] = b[i]")
GRID = kernel("{[t,i]: 1<=t<m and 1<=i<5}", "u[t,i] = u[t-1,i+1] + 1")
DIAGONALS = "{[t,i] -> [w,p]: w = t + i and p = t}"

LEGAL = {
    "split": lambda: xb.split_iname(CHAIN, "i", 3),
    "split with slabs": lambda: xb.split_iname(COPY, "i", 4, inner_tag="unr", slabs=(1, 1)),
    "split in a rule": lambda: xb.split_iname(xb.split_iname(RULE, "k", 2), "i", 3),
    "chunk": lambda: xb.chunk_iname(COPY, "i", 3, outer_tag="g.0"),
    "chunk a constant loop": lambda: xb.chunk_iname(ROWS, "j", 3),
    "tag": lambda: xb.tag_inames(COPY, "i:g.0"),
    "untag": lambda: xb.untag_inames(xb.tag_inames(CHAIN, "i:g.0"), "i"),
    "prioritize": lambda: xb.prioritize_loops(WAVE, "i,t"),
    "interchange a reduction": lambda: xb.interchange(MATVEC, "i", "k"),
    "tile": lambda: xb.tile(WAVE, "t,i", (4, 3)),
    "tile onto the grid": lambda: xb.tile(TRIANGLE, "i,j", 4, "g.1,g.0", "l.1,l.0"),
    "unroll and jam": lambda: xb.unroll_and_jam(ROWS, "i", 3),
    "join": lambda: xb.join_inames(GRID, "t,i"),
    "join an imperfect nest": lambda: xb.join_inames(ROWS, "i,j"),
    "skew": lambda: xb.interchange(xb.skew(UPWIND, "i", "t"), "t", "i"),
    "skew a reduction": lambda: xb.skew(MATVEC, "k", "i", -2),
    "shift": lambda: xb.fuse_loops(xb.shift(AHEAD, "j", 1), "i", "j"),
    "shift by a size": lambda: xb.shift(xb.fuse_loops(AHEAD, "i", "j"), "i", "n", "writes:o"),
    "reverse": lambda: xb.reverse(xb.reverse(TRIANGLE, "j"), "i"),
    "map": lambda: xb.tag_inames(xb.map_domain(WAVE, DIAGONALS), "p:g.0"),
    "map to tiles": lambda: xb.map_domain(CHAIN, "{[i] -> [p,q]: i = 4p + q and 0 <= q < 4}"),
    "map to a lattice": lambda: xb.map_domain(WAVE, "{[t,i] -> [t + i, t - i]}"),
    "fuse": lambda: xb.fuse_loops(SAME, "i", "j"),
    "fuse reductions": lambda: xb.fuse_loops(SUMS, "j", "k"),
    "rename": lambda: xb.rename_iname(SAME, "j", "i", existing_ok=True),
    "distribute": lambda: xb.distribute(PIPE, "i"),
    "duplicate": lambda: xb.duplicate_inames(PIPE, "i", "writes:t"),
    "duplicate around a shared loop": lambda: xb.duplicate_inames(WIDE, "i", "writes:t"),
    "peel": lambda: xb.peel(ROWS, "i", first=2, last=1),
    "peel a strided triangle": lambda: xb.peel(TRIANGLE, "j", first=1, last=1),
    "peel a reduction": lambda: xb.peel(MATVEC, "k", last=1),
    "add loops": lambda: xb.add_inames_to_insn(SCALED, "i", "writes:s"),
    "add axes": lambda: xb.add_inames_for_unused_hw_axes(xb.tag_inames(SCALED, "i:l.0")),
    "remove loops": lambda: xb.remove_unused_inames(
        xb.duplicate_inames(xb.add_inames_to_insn(SCALED, "i", "writes:s"), "i", "writes:s")
    ),
    "barrier": lambda: xb.add_barrier(xb.tag_inames(AHEAD, "i:g.0, j:g.0"), "writes:t", "reads:t"),
    "dependency": lambda: xb.add_dependency(PAIR, "writes:p", "writes:q"),
    "unique reductions": lambda: xb.make_reduction_inames_unique(
        kernel("{[j]: 0<=j<n}", "s[0] = sum(j, a[j]) + sum(j, b[j])")
    ),
    "fix": lambda: xb.fix_parameters(xb.tag_inames(CHAIN, "i:g.0"), n=1),
    "assume": lambda: xb.assume(xb.interchange(UPWIND, "t", "i"), "m <= 2"),
    "types": lambda: xb.add_dtypes(xb.make_kernel(LINE, "o[i] = a[i]/3"), {"a": "float32"}),
    "fuse kernels": lambda: xb.tag_inames(
        xb.fuse_kernels([COPY, kernel(LINE, "p[i] = 2*o[i]")]), "i:g.0"
    ),
}

ILLEGAL = {
    "split": lambda: xb.split_iname(CHAIN, "i", 4, inner_tag="l.0"),
    "split one statement": lambda: xb.split_iname(SCALAR, "i", 4, within="writes:o"),
    "chunk": lambda: xb.chunk_iname(CHAIN, "i", 2, outer_tag="g.0"),
    "tag": lambda: xb.tag_inames(CHAIN, "i:g.0"),
    "prioritize": lambda: xb.prioritize_loops(UPWIND, "i,t"),
    "interchange": lambda: xb.interchange(UPWIND, "t", "i"),
    "interchange an imperfect nest": lambda: xb.interchange(ROWS, "i", "j"),
    "tile": lambda: xb.tile(UPWIND, "t,i", (4, 3)),
    "unroll and jam": lambda: xb.unroll_and_jam(UPWIND, "t", 2),
    "join": lambda: xb.join_inames(xb.fix_parameters(GRID, m=4), "i,t"),
    "skew": lambda: xb.skew(WAVE, "t", "i", -1),
    "shift": lambda: xb.shift(PIPE, "i", 1, within="writes:t"),
    "reverse": lambda: xb.reverse(CHAIN, "i"),
    "map": lambda: xb.map_domain(UPWIND, "{[t,i] -> [i,t]}"),
    "map only a part": lambda: xb.map_domain(COPY, "{[i] -> [p]: p = i and i > 0}"),
    "fuse": lambda: xb.fuse_loops(AHEAD, "i", "j"),
    "rename": lambda: xb.rename_iname(AHEAD, "j", "i", existing_ok=True),
    "distribute": lambda: xb.distribute(CYCLE, "i"),
    "duplicate": lambda: xb.duplicate_inames(SCALAR, "i", "writes:s"),
    "add loops": lambda: xb.add_inames_to_insn(
        kernel(LINE, "s[0] = 2*s[0]\no[i] = a[i]"), "i", "writes:s"
    ),
    "barrier": lambda: xb.add_barrier(SCALAR, "writes:s", "writes:o", within_inames=[]),
    "dependency": lambda: xb.add_dependency(PIPE, "writes:t", "writes:o"),
}


@pytest.mark.device
@pytest.mark.parametrize("name", LEGAL)
def test_a_legal_step_is_proved_and_runs(name):
    assert_right(LEGAL[name]())


@pytest.mark.parametrize("name", ILLEGAL)
def test_an_illegal_step_is_refuted(name):
    k = ILLEGAL[name]()
    assert assert_refuted(k).first_bad_step == len(k.history) - 1
