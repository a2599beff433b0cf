import math
import re

import numpy as np
import pytest

import xfbench as xb
from tests.transforms.verdicts import assert_right, kernel
from xfbench.backends import build
from xfbench.gallery.dg import dg_divergence
from xfbench.ir.evaluate import evaluate
from xfbench.tuning.contraction.stages import cheapest_elimination
from xfbench.tuning.scheduling.planning import families

pytestmark = [pytest.mark.device, pytest.mark.filterwarnings("error::xfbench.Notice")]

CUBE = "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}"
SMALL = {
    "gpu": {"column_items": 4, "row_items": 2, "columns": 4, "rows": 2, "depth": 4},
    "cpu": {"lanes": 4, "vectors": 2, "rows": 3},
}
targets = pytest.mark.parametrize("target", ["gpu", "cpu"])


def einsum(subscripts):
    names = list("ABCD"[: subscripts.count(",") + 1])
    return xb.make_einsum(subscripts, names, dtypes=dict.fromkeys(names, "float32"))


def assert_matches_einsum(k, subscripts, lengths, rng):
    verdict = xb.prove(k)
    assert verdict.status == "proved", str(verdict)
    terms = subscripts.partition("->")[0].split(",")
    data = [rng.integers(-3, 4, [lengths[n] for n in term]).astype("float32") for term in terms]
    (result,) = xb.run(k, dict(zip("ABCD", data, strict=False))).values()
    np.testing.assert_array_equal(result, np.einsum(subscripts, *data, optimize=True))


@pytest.mark.both_drivers
@targets
def test_the_usual_tiles_of_a_matmul(target, rng):
    k = xb.tile_contraction(einsum("ik,kj->ij"), target=target)
    assert_matches_einsum(k, "ik,kj->ij", {"i": 131, "j": 141, "k": 37}, rng)
    code = xb.generate_opencl(k)
    assert "float4" in code or "float8" in code or "float16" in code
    assert ("__local" in code) == (target == "gpu")


@targets
@pytest.mark.parametrize(
    "subscripts",
    [
        "ki,jk->ij",
        "bik,bkj->bij",
        "ikb,kjb->ijb",
        "qai,bqj->ibja",
        "akl,lbk->ab",
        "gdab,efgc->abcdef",
        "ij,jk,kl->il",
        "ik,k,kj->ij",
        "ik,k->i",
        "i,j->ij",
        "i,i->",
    ],
)
def test_any_contraction(subscripts, target, rng):
    k = xb.tile_contraction(einsum(subscripts), target=target, **SMALL[target])
    letters = sorted(set(subscripts) - set(",->"))
    choices = [19, 11, 9, 5, 6] if len(letters) < 6 else [5, 3, 4, 2, 3, 9, 6]
    assert_matches_einsum(k, subscripts, dict(zip(letters, choices, strict=False)), rng)


@targets
@pytest.mark.parametrize(
    "text",
    [
        "c[i,j] += a[i,k]*b[k,j]",
        "c[i,j] = 0\n c[i,j] += a[i,k]*b[k,j]",
        "for i,j\n <>s = 0\n for k\n s += a[i,k]*b[k,j]\n end\n c[i,j] = s\n end",
        "c[i,j] = 2*sum(k, a[i,k]*a[j,k]) + 3*c[i,j]",
        "c[i,j] = min(k, a[i,k] + b[k,j])",
        "c[i,j] = sum(k, a[i,j+k]*w[k])",
    ],
)
def test_other_ways_to_write_one(text, target):
    k = xb.tile_contraction(kernel(CUBE, text), target=target, **SMALL[target])
    assert_right(k, {"n": 7, "m": 19, "l": 9})


@targets
def test_an_operand_is_read_through_a_copy_with_a_spurious_axis(target):
    k = kernel(
        "{[i,b,j,a,q,i2,b2,j2,q2]: 0<=i,a,i2<n and 0<=b,j,b2,j2<m and 0<=q,q2<l}",
        "<>t[i2,b2,j2,q2] = y[b2,q2,j2]\n z[i,b,j,a] = sum(q, x[q,a,i]*t[i,b,j,q])",
    )
    k = xb.tile_contraction(k, target=target, **SMALL[target])
    assert "t" not in k.arrays
    assert_right(k, {"n": 9, "m": 5, "l": 6})


@targets
def test_dg_sums_over_x_first(target):
    k = xb.tile_contraction(dg_divergence(), {"Nel": 40_000}, target=target)
    assert "hoist_invariant_multiplicative_terms_in_sum_reduction" in [s.name for s in k.history]
    assert_right(k, {"Nel": 23})


def test_the_order_of_products_follows_the_sizes():
    chain = [frozenset(part) for part in ("ij", "jk", "kl")]
    wide = dict.fromkeys("ijkl", 100)
    assert cheapest_elimination(chain, ["j", "k"], wide | {"i": 2}) == ["j"]
    assert cheapest_elimination(chain, ["j", "k"], wide | {"l": 2}) == ["k"]
    assert cheapest_elimination(chain[:2], ["j"], wide) == []


def test_the_steps_replay(tmp_path):
    k = xb.tile_contraction(einsum("ij,jk,kl->il"), target="gpu", **SMALL["gpu"])
    xb.save(k, tmp_path / "chain.xf.json")
    assert xb.load(tmp_path / "chain.xf.json").fingerprint == k.fingerprint


def test_it_needs_no_device(monkeypatch):
    def none(device=None):
        raise xb.DeviceError("none")

    monkeypatch.setattr("xfbench.runtime.find_device", none)
    assert "vec" in xb.tile_contraction(einsum("ik,kj->ij")).tags.values()


def test_the_search_space_starts_from_the_usual_tiles(device):
    k = einsum("ik,kj->ij")
    sizes = dict.fromkeys(k.sizes, 256)
    family = families(k, sizes, device)[0]
    first = family.schedule(k, **family.completed(family.starts[0]))
    assert first.fingerprint == xb.tile_contraction(k, sizes).fingerprint


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("o[i,j] = a[j,i]", {}, "neither a sum nor a product"),
        ("x[i] = b[i] - sum(k, a[i,k]*x[k])", {}, "another iteration may write"),
        ("o[i] = a[i,j]*b[j]", {}, "more than once"),
        ("o[i,j] = sum(k, a[i,k]*b[k,j])", {"target": "tpu"}, "no target"),
        ("o[i,j] = sum(k, a[i,k]*b[k,j])", {"target": "gpu", "dept": 4}, "Did you mean 'depth'"),
        ("o[i,j] = sum(k, a[i,k]*b[k,j])", {"target": "gpu", "rows": 0}, "whole number"),
        ("o[i,j] = sum(k, a[i,k]*b[k,j])", {"target": "gpu", "depth": 512}, "bytes of local"),
    ],
)
def test_refusals(text, options, message):
    with pytest.raises(xb.Error, match=message):
        xb.tile_contraction(kernel("{[i,j,k]: 0<=i,j,k<n}", text), **options)


@pytest.mark.parametrize(
    ("domain", "text"),
    [
        (CUBE, "c[i,j] -= a[i,k]*b[k,j]"),
        (CUBE, "v[i,j], w[i,j] = argmin(k, a[i,k]*b[k,j], k)"),
        (CUBE, "c[i,j] = sum(k, a[i//3,k]*b[k,j]) + a[i,j]"),
        ("{[i,j,k]: p<=i<n and 0<=j<m and 0<=k<l}", "c[i,j] = sum(k, a[i,k]*b[k,j])"),
        ("{[i,j,k]: 0<=i,j,k<n and j mod 3 = 1}", "c[i,j] = sum(k, a[i,k]*b[k,j])"),
    ],
)
def test_less_usual_contractions_are_packed(domain, text):
    k = xb.tile_contraction(kernel(domain, text), target="cpu", packed_rows=True, **SMALL["cpu"])
    assert xb.prove(k).status == "proved"


@targets
def test_the_update_of_a_blocked_factorization_is_tiled_in_its_panel_loop(target):
    k = kernel(
        "{[p,r,i,j,k]: 0<=p<2 and 4p+4<=r,i,j<n and 0<=k<4}",
        "for p\n a[r,4*p] = 2*a[r,4*p]\n"
        " a[i,j] = a[i,j] - sum(k, a[i,4*p+k]*a[4*p+k,j]) {id=update}\nend",
    )
    with pytest.raises(xb.TransformError, match="no contraction"):
        xb.tile_contraction(k, target=target)
    k = xb.tile_contraction(k, target=target, within="id:update", **SMALL[target])
    assert "g.0" in k.tags.values() and {"p", "r"} <= {*k.loops} - {*k.tags}
    assert_right(k, {"n": 21})


def test_several_sums_and_a_computed_operand():
    k = kernel(CUBE, "c[i,j] = sum(k, (a[i,k] - 1)*b[k,j])*sum(k, a[i,k]*w[k,j])")
    k = xb.tile_contraction(k, target="cpu", **SMALL["cpu"])
    assert_right(k, {"n": 7, "m": 19, "l": 9})


def test_a_realized_sum_is_tiled_and_a_tiled_one_is_refused_with_a_hint():
    k = xb.tile_contraction(xb.realize_reduction(einsum("ik,kj->ij")), target="gpu", **SMALL["gpu"])
    assert xb.prove(k).status == "proved"
    with pytest.raises(xb.TransformError, match=r"states\[0\]"):
        xb.tile_contraction(k)


@pytest.mark.parametrize("choices", [{"buffers": 2}, {"buffers": 3, "packed": True}])
def test_tiles_copied_in_the_background(choices, rng):
    sizes = {"Ni": 600, "Nj": 600, "Nk": 64}
    k = xb.tile_contraction(
        einsum("ik,kj->ij"), sizes, target="gpu", asynchronous=True, **SMALL["gpu"], **choices
    )
    assert "cp.async.wait_group" in xb.generate_cuda(k)
    assert ("A_copy" in k.arrays) == ("packed" in choices)
    assert_matches_einsum(k, "ik,kj->ij", {"i": 9, "j": 35, "k": 14}, rng)


def test_a_fourth_loop_of_tiles_gets_groups_too_where_three_make_few(rng):
    subscripts, lengths = "abk,kcd->abcd", {"a": 6, "b": 12, "c": 5, "d": 48, "k": 8}
    sizes = {f"N{letter}": length for letter, length in lengths.items()}
    k = xb.tile_contraction(einsum(subscripts), sizes, target="gpu", **SMALL["gpu"])
    (function,) = build(k).functions()
    groups, items = (math.prod(evaluate(n, sizes) for n in part) for part in function.shape())
    assert any(step.name == "skew" for step in k.history)
    assert groups * items * 4 * 2 >= 6 * 12 * 5 * 48
    assert_matches_einsum(k, subscripts, {"a": 7, "b": 29, "c": 11, "d": 100, "k": 5}, rng)


def test_a_convolution_copies_its_filters_and_a_whole_tile_counts_as_full():
    k = xb.make_kernel(
        "{[f,y,x,c,r,s]: 0<=f<nf and 0<=c<nc and 0<=y,x<n and 0<=r,s<3}",
        "o[f,y,x] = sum([c,r,s], a[c,y+r,x+s] * w[f,c,r,s])",
    )
    k = xb.add_dtypes(k, {"a,w": "float32"})
    sizes = {"nf": 32, "nc": 8, "n": 28}
    k = xb.tile_contraction(k, sizes, target="gpu", column_items=8, row_items=4, rows=4, depth=9)
    assert "w_copy" in k.arrays and xb.prove(k).status == "proved"
    # A group that overhangs its tile in a fetch must not make the last whole tile look partial.
    length = math.prod(s.arguments["inner_length"] for s in k.history if _splits(s, "f"))
    ends = re.findall(rf"{length} \* f_block \+ (\d+) < nf.*full tiles", xb.generate_opencl(k))
    assert set(ends) == {str(length - 1)}
    assert xb.check(k, {"nf": 19, "nc": 3, "n": 30}, backend="c").ok


def _splits(step, loop):
    return step.name == "split_iname" and step.arguments["inner_iname"].startswith(f"{loop}_")
