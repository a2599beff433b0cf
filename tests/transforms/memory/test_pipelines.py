"""Pipelines of several buffers, asynchronous copies, and the audit of their waits."""

import re
from dataclasses import replace

import pytest

import xfbench as xb
from tests.fuzz.simulator import simulate
from tests.judging import assert_proved, assert_right, kernel
from tests.transforms.memory.pipelines import matmul, matvec, padded, tiled_matmul
from tests.verify.test_audit import blamed, planted
from xfbench.backends import build
from xfbench.ir.expr import Var, compare
from xfbench.lowering.emitted import Assign, If, walk
from xfbench.lowering.program import Barrier, Commit, Wait


def marks(k):
    """The commits, waits and barriers, in the order written."""
    found = (node for node in walk(build(k).body) if isinstance(node, Barrier))
    return " ".join(type(node).__name__ + str(getattr(node, "pending", "")) for node in found)


@pytest.mark.parametrize("buffers", [2, 3, 4])
def test_a_tile_takes_one_barrier_and_the_others_stay_under_way(buffers):
    k = matvec(buffers=buffers)
    assert_proved(k)
    assert not simulate(k, build(k), {"n": 5, "m": 27})
    assert marks(k) == f"Commit Wait0 Barrier Commit Wait{buffers - 2} Barrier"
    assert marks(matvec(buffers=buffers, asynchronous=False)) == "Barrier Barrier"


@pytest.mark.device
@pytest.mark.both_drivers
def test_other_devices_make_ordinary_copies():
    assert_right(padded())
    assert xb.check(padded(), backend="c").ok


def test_spare_elements_are_cleared_in_every_buffer():
    k = xb.round_up_tiles(tiled_matmul(side=4, lanes=2), "i_inner,j_inner")
    k = xb.double_buffer(k, "a_fetch,b_fetch", buffers=3, asynchronous=True)
    assert xb.prove(k).status == "proved"
    assert not simulate(k, build(k), {"n": 3, "m": 2, "p": 17})


def own_elements():
    """Each work item reads just what it has copied."""
    text = "for s\n<> t[i] = a[s,i]\no[s,j] = 2*t[j]\nend"
    k = xb.tag_inames(kernel("{[s,i,j]: 0<=s<n and 0<=i,j<4}", text), "i:l.0, j:l.0")
    k = xb.set_temporary_address_space(k, "t", "local")
    return xb.double_buffer(k, "t", buffers=3, asynchronous=True)


def test_a_work_item_needs_no_barrier_for_its_own_copies():
    assert_proved(own_elements())
    assert marks(own_elements()) == "Commit Wait0 Wait2 Commit Wait2"


def weaker(wait):
    return [replace(wait, pending=wait.pending + 1)]


def every_other_tile(node):
    return [If(compare(Var("j_outer") % 2, "==", 0), (node,))]


@pytest.mark.parametrize(
    ("make", "kind", "change", "number"),
    [
        *((matvec, kind, lambda _: [], n) for kind in (Commit, Wait) for n in (0, 1)),
        *((make, Wait, weaker, n) for make in (matvec, own_elements) for n in (0, -1)),
        *((matvec, kind, every_other_tile, 1) for kind in (Commit, Wait)),
    ],
)
def test_a_missing_or_weak_wait_is_refuted(make, kind, change, number):
    k = make(buffers=3) if make is matvec else make()
    _, code = result = planted(k, kind, change, number)
    found = blamed(result, "missing wait")
    assert "race" in simulate(k, code, found.sizes)


def in_rounds():
    """The pipeline starts anew in each iteration of a sequential loop."""
    k = kernel("{[r,i,j]: 0<=r<q and 0<=i<4 and 0<=j<m}", "o[r,i] = sum(j, a[i,j]*x[r,j])")
    k = xb.split_iname(xb.tag_inames(k, "i:l.0"), "j", 4)
    k = xb.add_prefetch(k, "x", "j_inner", default_tag="l.0", temporary_address_space="local")
    return xb.double_buffer(k, "x_fetch", buffers=3, asynchronous=True)


@pytest.mark.parametrize("kind", [Commit, Wait, Barrier])
def test_each_mark_of_a_pipeline_in_a_loop_is_needed_or_harmless(kind):
    k, refuted = in_rounds(), 0
    assert_proved(k)
    for number in range(sum(type(node) is kind for node in walk(build(k).body))):
        verdict, code = planted(k, kind, lambda _: [], number)
        races = any("race" in simulate(k, code, {"q": 2, "m": m}) for m in (3, 7, 18))
        assert not (races and verdict.status == "proved")
        refuted += verdict.status == "refuted"
    assert refuted


def test_a_wait_comes_before_the_barrier():
    k = matvec()
    late = planted(k, Wait, lambda wait: [Barrier(("local",)), wait], 1)[1]
    assert xb.verify.prove_code(k, late).status == "proved"
    (function,) = late.body
    *start, loop, end = function.body
    body = (replace(function, body=(*start, replace(loop, body=loop.body[:-1]), end)),)
    code = xb.backends.print_code(late.program, body)
    found = blamed((xb.verify.prove_code(k, code), code), "missing wait")
    assert "race" in simulate(k, code, found.sizes)


def test_a_copy_from_memory_that_changes_is_an_ordinary_one():
    text = "for s\n<> t[i] = a[s,i] {id=fetch}\na[s,j] = t[3 - j]\nend"
    k = xb.tag_inames(kernel("{[s,i,j]: 0<=s<n and 0<=i,j<4}", text), "i:l.0, j:l.0")
    k = xb.double_buffer(k, "t", ahead=False, asynchronous=True)
    assert_proved(k)
    assert "Commit" not in marks(k)
    verdict, _ = planted(k, Assign, lambda node: [replace(node, asynchronous=True)])
    assert verdict.status == "unknown" and "unchanging memory" in verdict.reason


@pytest.mark.parametrize(
    ("k", "length", "wanted"),
    [
        (matmul, 64, {"COPY_16", "COPY_4"}),
        (matmul, 63, {"COPY_4"}),
        (lambda: matmul("float16", 16, 8), 63, set()),
        (lambda: padded("float16", 8), 64, {"FILL_16"}),
        (lambda: padded("float64", 1), 63, {"FILL_8"}),
    ],
)
def test_the_widest_copy_that_is_aligned(k, length, wanted):
    k = k()
    for generate in (xb.generate_opencl, xb.generate_cuda):
        text = generate(k, dict.fromkeys(k.sizes, length))
        assert set(re.findall(r"XB_((?:COPY|FILL)_\d+)", text)) == wanted


def test_bad_requests():
    for buffers in (1, 5, 2.5):
        with pytest.raises(xb.TransformError, match="buffers"):
            matvec(buffers=buffers)
    k = kernel("{[i]: 0<=i<n}", "for i\n<> t = 2*a[i]\no[i] = t\nend")
    with pytest.raises(xb.TransformError, match="Only a copy"):
        xb.double_buffer(k, "t", asynchronous=True)


def test_a_mask_is_not_read_past_the_last_element():
    text = "for s\n<> t[4*p + l] = x[8*s + 4*p + l] if 8*s + 4*p + l < m and w[2*s + p] > 0 else 0"
    domain = "{[s,p,l,i]: 0<=s and 8*s<m and 0<=p,i<2 and 0<=l<4}"
    k = kernel(domain, text + "\no[s,i] = t[7*i]\nend", shapes={"x": "m", "w": "(m + 3)//4"})
    k = xb.double_buffer(xb.tag_inames(k, "p:l.0, i:l.0, l:vec"), "t", asynchronous=True)
    counts = re.findall(r"xb_bytes = (.*);", xb.generate_opencl(k, {"m": 12}))
    assert counts and all(re.search(r"> 0 && w\[", count) for count in counts)
