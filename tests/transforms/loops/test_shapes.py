"""What each loop transformation makes: names, nests, tags and the order of statements."""

import inspect

import pytest

import xfbench as xb
from tests.judging import kernel, nests
from xfbench.ir.steps import replay

CUBE = kernel("{[i,j,k]: 0<=i<n and 0<=j<6 and 0<=k<m}", "o[i,j,k] = a[i,j,k]")
MATVEC = kernel("{[i,k]: 0<=i<n and 0<=k<m}", "o[i] = sum(k, a[i,k]*x[k])")
THREE = kernel("{[i]: 0<=i<n}", "<> t = a[i] {id=one}\np[i] = b[i] {id=two}\no[i] = t {id=three}")


def ids(k):
    return [statement.id for statement in k.statements]


def test_generated_names_are_those_of_loopy():
    assert nests(xb.split_iname(MATVEC, "k", 4)) == ["i,k_outer,k_inner"]
    assert nests(xb.chunk_iname(CUBE, "j", 2)) == ["i,j_outer,j_inner,k"]
    assert nests(xb.join_inames(CUBE, ["i", "j"])) == ["i_and_j,k"]
    assert nests(xb.duplicate_inames(CUBE, "i,k", None)) == ["i_0,j,k_0"]
    assert nests(xb.duplicate_inames(CUBE, "j", None, suffix="_x")) == ["i,j_x,k"]


def test_a_second_split_of_one_name_gets_fresh_names():
    k = xb.split_iname(xb.split_iname(THREE, "i", 2, within="id:two"), "i", 3)
    assert sorted(set(nests(k))) == ["i_outer,i_inner", "i_outer_0,i_inner_0"]


def test_split_options():
    k = xb.split_iname(
        MATVEC, "i", 4, outer_iname="g", inner_iname="l", outer_tag="g.0", slabs=(0, 1)
    )
    assert (nests(k), k.tags, k.slabs) == (["g,l,k"], {"g": "g.0"}, {"g": (0, 1)})


@pytest.mark.parametrize(
    "tags",
    ["i:g.0, j:l.0", {"i": "g.0", "j": "l.0"}, [("i", "g.0"), ("j", "l.0")], ["i:g.0", "j:l.0"]],
)
def test_ways_to_write_tags(tags):
    assert xb.tag_inames(CUBE, tags).tags == {"i": "g.0", "j": "l.0"}


def test_tags_come_and_go():
    k = xb.tag_inames(CUBE, "*:unr")
    assert xb.tag_inames(k, "j:for").tags == {"i": "unr", "k": "unr"}
    assert xb.untag_inames(k, "i,j").tags == {"k": "unr"}
    assert xb.untag_inames(k, "i", "g").tags == k.tags
    assert xb.tag_inames(k, "q:unr", ignore_nonexistent=True).tags == k.tags
    with pytest.warns(xb.Notice, match="was tagged unr"):
        assert xb.tag_inames(k, "i:g.0").tags["i"] == "g.0"


def test_reductions_side_by_side_may_share_an_axis():
    k = kernel("{[p,r]: 0<=p,r<4}", "o[0] = sum(p, a[p]) + sum(r, b[r])")
    assert len(xb.tag_inames(k, "p:l.0, r:l.0").tags) == 2


def test_priorities_leave_earlier_ones_intact():
    assert nests(xb.prioritize_loops(CUBE, "k,i")) == ["k,i,j"]
    earlier = xb.prioritize_loops(CUBE, "j,k")
    assert nests(xb.prioritize_loops(earlier, "k,i")) == ["j,k,i"]
    assert nests(xb.prioritize_loops(earlier, "k,j")) == ["i,k,j"]
    split = xb.split_iname(earlier, "j", 2)
    assert nests(xb.prioritize_loops(split, "k,i")) == ["j_outer,j_inner,k,i"]


def test_priorities_do_not_tear_shared_loops():
    k = kernel("{[t,i,j,q]: 0<=t,i,j,q<n}", "p[t,i,j] = 1\no[t,i,j,q] = p[t,i,j]")
    assert nests(xb.prioritize_loops(k, "j,t")) == ["j,t,i", "j,t,i,q"]


@pytest.mark.parametrize(
    "arguments", [("i,j", (4, 3)), (["i", "j"], 4), ({"j": 3, "i": 4},), ("i,j", "4, 3")]
)
def test_ways_to_tile(arguments):
    assert nests(xb.tile(CUBE, *arguments)) == ["i_outer,j_outer,i_inner,j_inner,k"]


def test_other_spellings():
    for one, other in [
        (xb.skew(CUBE, "j", "2*i"), xb.skew(CUBE, "j", "i", 2)),
        (xb.distribute(THREE, "i", ["two"]), xb.distribute(THREE, "i", "id:two")),
    ]:
        assert one.fingerprint == other.fingerprint


def test_interchange_swaps_either_way_round():
    for arguments in (("i", "k"), ("k", "i"), ("i,k",)):
        assert nests(xb.interchange(CUBE, *arguments)) == ["k,j,i"]


def test_statements_left_behind_go_on_sharing_their_loop():
    k = xb.duplicate_inames(THREE, "i", "id:two", tags={"i": "g.0"})
    assert (ids(k), nests(k), k.tags) == (
        ["one", "three", "two"],
        ["i", "i", "i_0"],
        {"i_0": "g.0"},
    )


def test_distribute_cuts_where_the_body_branches_and_keeps_the_tag():
    k = kernel("{[i,j]: 0<=i,j<n}", "p[i,j] = 1\nq[i,j] = 2")
    apart = xb.distribute(xb.tag_inames(k, "i:g.0"), "i")
    assert (nests(apart), apart.tags) == (["i,j", "i_0,j"], {"i": "g.0", "i_0": "g.0"})
    assert nests(xb.distribute(xb.interchange(k, "i", "j", within="writes:q"), "i"))[1] == "j,i_0"


def test_fusion_moves_what_stands_between():
    text = "t[i] = a[i] {id=one}\ns[0] = b[0] {id=needed}\no[j] = t[j] + s[0] {id=two}"
    k = xb.fuse_loops(kernel("{[i,j]: 0<=i,j<n}", text), "i", "j")
    assert (ids(k), nests(k)) == (["needed", "one", "two"], ["", "i", "i"])


def test_peel_makes_statements():
    assert nests(xb.peel(MATVEC, "i")) == ["i_first,k", "i,k"]
    assert nests(xb.peel(MATVEC, "i", last=2)) == ["i,k", "i_last,k"]


def test_unused_loops_go():
    k = kernel("{[i]: 0<=i<4}", "<> s = x[0]\no[i] = s")
    assert nests(xb.remove_unused_inames(k)) == nests(k)
    helper = xb.add_inames_to_insn(k, "i", "writes:s")
    assert nests(xb.remove_unused_inames(helper)) == ["i", "i"]
    assert nests(xb.remove_unused_inames(xb.duplicate_inames(helper, "i", "writes:s"))) == ["", "i"]


def test_reduction_loops_become_unique():
    k = kernel("{[j]: 0<=j<n}", "s[0] = sum(j, a[j])\np[0] = sum(j, b[j]) + product(j, a[j])")
    assert len(xb.make_reduction_inames_unique(k).loops) == 3


def test_a_rule_that_names_a_reductions_loop_follows_it_to_its_new_name():
    k = kernel("{[j]: 0<=j<n}", "f(p) := p*a[j]\ns[0] = sum(j, f(2))\nt[0] = sum(j, f(3))")
    k = xb.make_reduction_inames_unique(k)
    assert (nests(k), xb.prove(k).status) == (["j", "j_0"], "proved")


def test_barrier_and_dependency():
    k = xb.add_barrier(THREE, "id:one", "id:two", synchronization_kind="local")
    assert (ids(k)[1], nests(k)[1], k.statements[1].kind) == ("l_barrier", "i", "lbarrier")
    assert ids(xb.add_dependency(THREE, "id:one", "id:two")) == ["two", "one", "three"]
    assert ids(xb.add_dependency(THREE, "id:three", "one")) == ids(THREE)


def test_parameters_and_types():
    k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = alpha*a[i]")
    fixed = xb.fix_parameters(k, n=4, alpha=0.5)
    assert (fixed.sizes, dict(fixed.scalars), str(fixed.statements[0])) == (
        (),
        {},
        "o[i] = 0.5*a[i]",
    )
    typed = xb.add_dtypes(k, {"a,alpha": "float32"})
    assert typed.arrays["a"].dtype == typed.scalars["alpha"] == "float32"


def test_fused_kernels_share_arguments_and_replay():
    first = kernel("{[i]: 0<=i<n}", "<> s = a[i]\nt[i] = s")
    second = kernel("{[i]: 0<=i<n}", "<> s = t[i]\no[i] = 2*s")
    k = xb.fuse_kernels([second, first], suffixes=["_b", "_a"], data_flow=[("t", 1, 0)])
    assert [s.target.name for s in k.statements] == ["s_a", "t", "s_b", "o"]
    assert [name for name, array in k.arrays.items() if array.is_input] == ["a"]
    assert replay((step.name, step.arguments) for step in k.history).fingerprint == k.fingerprint


TWO_NESTS = kernel("{[i,j,p,q]: 0<=i,j,p,q<n}", "t[i,j] = 1\no[p,q] = t[p,q]")
COUNTED = kernel(["{[r]: 0<=r<n}", "{[e]: 0<=e<c}"], "<> c = cnt[r]\no[r] = sum(e, e)")
REFUSALS = {
    "at least 1": lambda: xb.split_iname(CUBE, "i", 0),
    "whole number": lambda: xb.split_iname(CUBE, "i", 2.5),
    "Did you mean 'i_outer'": lambda: xb.tag_inames(xb.split_iname(CUBE, "i", 2), "i_outr:g.0"),
    "already in use": lambda: xb.split_iname(CUBE, "i", 2, inner_iname="a"),
    "not a valid name": lambda: xb.rename_iname(CUBE, "i", "x; y"),
    "already tagged": lambda: xb.split_iname(xb.tag_inames(CUBE, "i:g.0"), "i", 2),
    "slabs must be": lambda: xb.split_iname(CUBE, "i", 2, slabs=1),
    "matches no statement": lambda: xb.split_iname(CUBE, "i", 2, within="id:nothing"),
    "no tag named 'l.7'": lambda: xb.tag_inames(CUBE, "i:l.7"),
    "on the axis l.0": lambda: xb.tag_inames(MATVEC, "i:l.0, k:l.0"),
    "a loop and its tag": lambda: xb.tag_inames(CUBE, "i"),
    "named twice": lambda: xb.prioritize_loops(CUBE, "i,i"),
    "one size for each": lambda: xb.tile(CUBE, "i,j", (4, 4, 4)),
    "No statement lies in both": lambda: xb.interchange(TWO_NESTS, "i", "p"),
    "but not over": lambda: xb.join_inames(xb.fix_parameters(MATVEC, m=3), "i,k"),
    "outside that loop": lambda: xb.skew(MATVEC, "i", "k"),
    "not affine in the sizes": lambda: xb.shift(CUBE, "i", "n*m"),
    "two iterations to one": lambda: xb.map_domain(CUBE, "{[i,j] -> [s]: s = i + j}"),
    "an iteration to several": lambda: xb.map_domain(CUBE, "{[i] -> [s, t]: s = i}"),
    "existing_ok": lambda: xb.rename_iname(TWO_NESTS, "p", "i"),
    "runs over both": lambda: xb.fuse_loops(CUBE, "i", "j"),
    "Fuse the outer loops": lambda: xb.fuse_loops(TWO_NESTS, "j", "q"),
    "at least 0": lambda: xb.peel(CUBE, "i", first=-1),
    "read from data": lambda: xb.chunk_iname(COUNTED, "e", 2),
    "the limit is": lambda: xb.chunk_iname(CUBE, "i", 10**6),
    "a new name for each": lambda: xb.duplicate_inames(CUBE, "i,j", None, new_inames="p"),
    "cannot enter": lambda: xb.add_inames_to_insn(MATVEC, "k", "writes:o"),
    "after itself": lambda: xb.add_dependency(THREE, "id:one", "id:one"),
    "kind of barrier": lambda: xb.add_barrier(THREE, "id:one", synchronization_kind="warp"),
    "needs a place": lambda: xb.add_barrier(THREE),
    "no loop named": lambda: xb.remove_unused_inames(CUBE, "q"),
    "n = -1 contradicts": lambda: xb.fix_parameters(CUBE, n=-1),
    "n = 6 contradicts": lambda: xb.fix_parameters(xb.assume(CUBE, "n mod 4 = 0"), n=6),
    "'n > 9' contradicts": lambda: xb.assume(xb.fix_parameters(CUBE, n=4), "n > 9"),
    "no size or scalar": lambda: xb.fix_parameters(CUBE, i=4),
    "already has the type": lambda: xb.add_dtypes(CUBE, {"a": "float32"}),
    "two meanings": lambda: xb.fuse_kernels([CUBE, MATVEC]),
    "Expected a kernel": lambda: xb.fuse_kernels([CUBE, 3]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_malformed_request_is_refused(message):
    with pytest.raises(xb.Error, match=message):
        REFUSALS[message]()


CALLS = [
    (xb.split_iname, {"split_iname": "i", "inner_length": 2}),
    (xb.chunk_iname, {"split_iname": "i", "num_chunks": 2}),
    (xb.tile, {"inames": "i,j", "sizes": 2}),
    (xb.unroll_and_jam, {"iname": "i", "factor": 2}),
    (xb.join_inames, {"inames": "i,j"}),
    (xb.tag_inames, {"iname_to_tag": "i:g.0"}),
    (xb.untag_inames, {"iname_to_untag": "i"}),
    (xb.prioritize_loops, {"loop_priority": "j,i"}),
    (xb.interchange, {"outer": "i", "inner": "j"}),
    (xb.duplicate_inames, {"inames": "i", "within": None}),
    (xb.rename_iname, {"old_iname": "i", "new_iname": "q"}),
    (xb.make_reduction_inames_unique, {}),
    (xb.fuse_loops, {"first": "i"}),
    (xb.distribute, {"iname": "i"}),
    (xb.peel, {"iname": "i"}),
    (xb.shift, {"iname": "i", "offset": 1}),
    (xb.reverse, {"iname": "i"}),
    (xb.skew, {"iname": "i", "by": "j"}),
    (xb.map_domain, {"transform_map": "{[i] -> [q]: q = i}"}),
    (xb.add_inames_to_insn, {"inames": "i", "insn_match": None}),
    (xb.add_inames_for_unused_hw_axes, {}),
    (xb.remove_unused_inames, {}),
    (xb.add_barrier, {"insn_before": "writes:o"}),
    (xb.add_dependency, {"insn_match": "writes:o", "depends_on": "writes:o"}),
    (xb.assume, {"assumptions": "n > 0"}),
    (xb.fix_parameters, {"n": 3}),
    (xb.add_dtypes, {"dtype_dict": {}}),
]
JUNK = [
    None,
    True,
    -1,
    2**70,
    1.5,
    "",
    "?",
    "i",
    "i,",
    "²",
    [],
    [[]],
    [1, 2],
    ["i", 3],
    {},
    {"i": []},
]


@pytest.mark.filterwarnings("ignore::xfbench.Notice")
@pytest.mark.parametrize(("function", "good"), CALLS, ids=[f.__name__ for f, _ in CALLS])
def test_any_argument_gives_a_kernel_or_an_error_of_ours(function, good):
    for name in {**dict.fromkeys(list(inspect.signature(function).parameters)[1:]), **good}:
        for junk in JUNK:
            try:
                assert function(CUBE, **{**good, name: junk}).statements
            except xb.Error as error:
                assert str(error)


@pytest.mark.parametrize(
    "step",
    [
        lambda k: xb.make_atomic(k, "id:wait"),
        lambda k: xb.update_to_reduction(k, "i", "id:wait"),
        lambda k: xb.realize_reduction(k, "wait"),
        lambda k: xb.parallelize_reduction(k, "j", within="id:wait"),
        lambda k: xb.add_prefetch(k, "a", "j", within="id:wait"),
        lambda k: xb.extract_subst(k, "f", "a[i,j]", within="id:wait"),
        lambda k: xb.extract_multiplicative_terms_in_sum_reduction_as_subst(k, "id:wait", "f", "j"),
    ],
)
def test_a_barrier_is_refused_where_an_assignment_is_needed(step):
    text = "for i\n... lbarrier {id=wait}\no[i] += sum(j, a[i,j])\nend"
    with pytest.raises(xb.TransformError):
        step(xb.make_kernel("{[i,j]: 0<=i,j<8}", text))
