"""Loops whose bounds are data: of every type, at its ends, and around barriers."""

from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
import xfbench.loopy as lp
from xfbench.backends import build, print_code
from xfbench.ir.expr import Var
from xfbench.ir.traverse import substitute
from xfbench.lowering.emitted import Assign, map_bodies
from xfbench.verify import prove_code

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]


def ends(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([low, low + 1, 0, 1, 4, high // 2 + 1, high - 1, high], dtype)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_a_test_that_becomes_a_bound_holds_at_the_ends_of_its_type(dtype):
    tests = ["j < c[i]", "j <= c[i]", "j > c[i]", "j >= c[i]", "2*j + 1 > c[i]", "-j <= c[i]"]
    domains = ["{[i]: 0<=i<n}", *(f"{{[j{n}]: 0<=j{n}<m}}" for n in range(len(tests)))]
    text = [f"if {test}\no{n}[i,j] = 1\nend".replace("j", f"j{n}") for n, test in enumerate(tests)]
    k = xb.make_kernel(domains, "\n".join(text), dtypes={"c": dtype})
    for state in (k, xb.split_iname(xb.split_iname(k, "j0", 4), "j2", 4)):
        assert xb.prove(state).status == "proved"
        out = xb.run(state, {"c": ends(dtype), "m": 6})
        for n, test in enumerate(tests):
            code = compile(test.replace("c[i]", "c"), "", "eval")
            wanted = [
                [eval(code, {"j": j, "c": c}) for j in range(6)] for c in ends(dtype).tolist()
            ]
            assert out[f"o{n}"].tolist() == wanted, test


@pytest.mark.parametrize("split", [False, True])
def test_an_empty_range_at_the_end_of_64_bits(split):
    domains = ["{[i]: 0<=i<n}", "{[j]: p[i] < j <= q[i]}"]
    k = xb.make_kernel(domains, "o[i] = sum(j, j)", dtypes={"p,q": "int64"})
    low, high = -(2**63), 2**63 - 1
    data = {"p": np.array([high, high, 3, low, 1]), "q": np.array([0, high, low, low, 4])}
    assert xb.run(xb.split_iname(k, "j", 4) if split else k, data)["o"].tolist() == [0, 0, 0, 0, 9]


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize(
    ("bound", "expected"),
    [("2*e[i] <= j", [5, 0]), ("j < 2*e[i]", [1, 6]), ("j < e[i] + 2", [3, 6])],
)
def test_a_bound_that_overflows_is_refused_and_not_checked(bound, expected, dtype):
    domain = f"{{[i,j]: 0<=i<n and 0<=j<4 and {bound}}}"
    k = xb.make_kernel(domain, "o[i] = sum(j, j)", dtypes={"e": dtype})
    assert xb.run(k, {"e": np.array([1, 2**62 - 1], dtype)})["o"].tolist() == expected
    with pytest.raises(xb.ArgumentError, match="overflows 64 bits"):
        xb.run(k, {"e": np.array([1, 2**63 - 1], dtype)})
    assert xb.check(k).ok


def staged_rows(setting, bounds):
    """A sparse matrix times a dense one, with each row's values staged in local memory."""
    k = xb.make_kernel(
        ["{[i,j]: 0<=i<n and 0<=j<m}", f"{{[e]: {bounds}}}"],
        f"for i\n{setting}\no[i,j] = sum(e, v[e]*x[e,j])\nend",
        dtypes={"p,v,x": "int32"},
        shapes={"v": "nz", "x": "nz,m"},
    )
    k = xb.split_iname(xb.tag_inames(k, "i:g.0"), "j", 4, outer_tag="g.1", inner_tag="l.0")
    return xb.add_prefetch(xb.split_iname(k, "e", 4), "v", "e_inner", default_tag="l.auto")


@pytest.mark.parametrize(
    "way", [("", "p[i]<=e<p[i+1]"), ("<> lo = p[i]\n<> hi = p[i+1]", "lo<=e<hi")]
)
def test_a_bound_that_the_group_shares_may_hold_a_barrier(way, rng):
    k = staged_rows(*way)
    assert xb.prove(k).status == "proved"
    p, v, x = [0, 0, 3, 14], rng.integers(9, size=14), rng.integers(9, size=(14, 6))
    wanted = [v[p[i] : p[i + 1]] @ x[p[i] : p[i + 1]] for i in range(3)]
    assert (xb.run(k, {"p": p, "v": v, "x": x})["o"] == wanted).all()


def test_a_bound_that_differs_between_work_items_is_not_proved():
    k = staged_rows("<> hi = p[i]", "0<=e<hi")

    def planted(node):
        if isinstance(node, Assign) and node.target.name == "hi":
            return replace(node, value=substitute(node.value, {"i": Var("l.0")}))
        return map_bodies(node, lambda body: map(planted, body))

    code = build(k)
    assert (
        prove_code(k, print_code(code.program, tuple(map(planted, code.body)))).status != "proved"
    )


def mirrored(count):
    k = lp.make_kernel(
        ["{[w]: 0<=w<2}", "{[l]: 0<=l<hi}"],
        f"""
        for w
          <> hi = count[{count}]
          for l
            <> near[w] = a[l,w] {{id=fetch}}
            o[l,w] = near[1-w] {{dep=fetch}}
          end
        end
        """,
        [
            lp.GlobalArg("a,o", np.int32, shape=("n", 2)),
            lp.GlobalArg("count", np.int32, shape=2),
            ...,
        ],
    )
    return lp.tag_inames(k, "w:l.0")


def test_in_a_loopy_script_each_work_item_may_read_the_shared_bound():
    assert xb.prove(mirrored("0")).status == "proved"
    out = xb.run(mirrored("0"), {"a": [[1, 2], [3, 4], [5, 6]], "count": [2, 0]})["o"]
    assert out.tolist() == [[2, 1], [4, 3], [0, 0]]
    assert xb.prove(mirrored("w")).status != "proved"
