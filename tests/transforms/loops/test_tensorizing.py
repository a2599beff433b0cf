"""`tensorize`, and which nests become instructions."""

import numpy as np
import pytest

import xfbench as xb
from tests.backends.instructions.kernels import MATMUL, direct, product, rounded, staged
from tests.fuzz.warps import wrong_instruction
from xfbench.backends import build
from xfbench.lowering.emitted import matches_in

BOX = "{[i,j,k]: 0 <= i < n and 0 <= j < m and 0 <= k < l}"
HALF = "mma.m16n8k16.f16"


def used(k):
    """The matches of a kernel that is proved, and that agree with their nests."""
    assert (verdict := xb.prove(k)).status == "proved", verdict
    code, ran = build(k), []
    assert wrong_instruction(code, ran) is None
    assert ran
    return matches_in(code.body)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (MATMUL, {}),
        (MATMUL, {"lanes": "l.0,l.1", "tiles": (2, 1), "outer_tags": "g.1,g.0"}),
        ("c[j,i] = sum(k, b[j,k]*a[k,i])", {"instruction": "mma.m16n8k4.f64"}),
        ("for i, k, j\nc[i,j] -= a[i,k]*b[k,j]\nend", {}),
        ("for i, j\nc[i,j] *= beta\nfor k\nc[i,j] += alpha*a[i,k]*b[k,j]\nend\nend", {}),
        ("for i, j\n<> s = w[j]\nfor k\ns += a[i,k]*b[k,j]\nend\nc[i,j] = tanh(s)\nend", {}),
    ],
)
def test_ways_to_write_a_product(text, options):
    assert used(xb.tensorize(xb.make_kernel(BOX, text), "i,j,k", **options))


def test_two_sums_over_one_loop_each_get_the_instruction():
    k = xb.make_kernel(BOX, "c[i,j] = sum(k, a[i,k]*b[k,j]) * sum(k, a[i,k]*e[k,j])")
    assert len({m.issues[0].sums[0].name for m in used(xb.tensorize(k, "i,j,k"))}) == 2


def test_another_summed_loop_moves_outside():
    domain = "{[x,f,c,r]: 0 <= x < n and 0 <= f,c < 16 and 0 <= r < 3}"
    k = xb.make_kernel(domain, "o[x,f] = sum([c,r], u[x + r,c]*w[r,c,f])")
    assert used(xb.tensorize(k, "x,f,c"))


def test_the_types_choose_the_instruction_also_when_they_come_later():
    k = xb.tensorize(xb.make_kernel(BOX, MATMUL), "i,j,k")
    assert k.tags["k_inner"] == "mma.m8n8k4.f64"
    assert xb.add_dtypes(k, {"a,b": "bfloat16"}).tags["k_inner"] == "mma.m16n8k16.bf16"


def test_each_fragment_is_loaded_once_and_edges_need_no_loops():
    k = xb.swizzle_array(staged(HALF, extents=("n", 32, 32), tiles=(2, 4)), "a_fetch,b_fetch")
    (match,) = used(k := rounded(k))
    assert [fill.load for fill in match.fills] == ["ldmatrix.x4"] * 2 + ["ldmatrix.x4.trans"] * 2
    assert len(match.issues) == 8
    assert xb.generate_cuda(k).count("long k_inner_inner = 0") == 1


def test_rows_that_are_not_aligned_are_loaded_by_element():
    (match,) = used(xb.pad_array(staged(HALF, extents=(32, 16, 32)), "a_fetch", 2))
    assert [fill.load for fill in match.fills] == [""] * 4 + ["ldmatrix.x4.trans"]


@pytest.mark.device
def test_the_nest_runs_where_there_is_no_instruction(rng):
    a, b = rng.integers(-9, 9, (19, 21)), rng.integers(-9, 9, (21, 10))
    data = {"a": a.astype(np.float16), "b": b.astype(np.float16)}
    assert (xb.run(direct(HALF), data)["c"] == a @ b).all()


def marked(tags):
    k = xb.tile(product(extents=(64, 64, 64)), "i,j,k", (8, 8, 4), "g.1,g.0,for")
    k = xb.split_iname(k, "j_inner", 2, outer_iname="pair", inner_tag="ilp")
    return xb.tag_inames(k, f"k_inner:mma.m8n8k4.f64, {tags}")


def test_a_mark_by_hand():
    assert used(marked("pair:l.0, i_inner:l.1"))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: marked("pair:l.1, i_inner:l.0"), "only through `lane // 4`"),
        (lambda: marked("pair:l.0"), "multiple of 32 work items, at most 1024, and it has 4 x 1"),
        (lambda: xb.tensorize(product("float32"), "i,j,k", HALF), "multiplies float32 by float32"),
        (lambda: direct(HALF, "c[i,j] = max(k, a[i,k]*b[k,j])"), "does not add one product"),
        (lambda: direct(HALF, extents=(9, 8, 16)), "round_up_tiles"),
    ],
)
def test_a_mark_that_does_not_fit_says_why(make, reason):
    verdict = xb.prove(make())
    assert verdict.status == "unknown"
    assert reason in verdict.reason


@pytest.mark.parametrize(
    ("dtype", "arguments", "message"),
    [
        ("float32", {}, "Ask for instruction='mma.m16n8k8.tf32'"),
        ("int32", {}, "must be of products"),
        ("float64", {"inames": "i,j"}, "rows, columns and the sum"),
        ("float64", {"instruction": "mma.m8n8k4"}, "mma.m8n8k4.f64"),
        ("float64", {"instruction": ["mma"]}, "instruction"),
        ("float64", {"tiles": (0, 1)}, "at least 1"),
        ("float64", {"lanes": "l.1"}, "lanes is"),
    ],
)
def test_bad_requests(dtype, arguments, message):
    with pytest.raises(xb.TransformError, match=message):
        xb.tensorize(product(dtype), **{"inames": "i,j,k", **arguments})
