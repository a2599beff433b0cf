"""Sub-groups: trees in two levels, arrays in registers, and the audit of shuffles."""

from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from tests.fuzz.simulator import simulate
from tests.judging import assert_proved, assert_refuted, kernel
from tests.transforms.reductions.sub_groups import row_sums, softmax, total, traded
from tests.verify.test_audit import planted
from xfbench.backends import build
from xfbench.ir.expr import Var, compare
from xfbench.lowering.emitted import Exchange, Function, If, Shuffle
from xfbench.lowering.program import Barrier

ROTATED = "t[4*(j//4) + (j + 1)%4] - t[j]"


def counts(k):
    text = xb.generate_cuda(k)
    return text.count("__shfl_sync"), text.count("__syncthreads")


@pytest.mark.parametrize(
    ("make", "shuffles", "barriers"),
    [
        (lambda: row_sums(8, 4), 2, 1),
        (lambda: row_sums(12, 4, op="max"), 2, 1),
        (lambda: row_sums(4, 32, rows=3), 2, 0),
        (lambda: row_sums(6, 4), 0, 2),
        (lambda: row_sums(4, 4, "complex64"), 0, 2),
        (lambda: total(4, 2), 1, 2),
        (lambda: traded(ROTATED), 1, 0),
        (lambda: traded("sum(q, (q + j)*t[4*(j//4) + q])"), 1, 0),
        (lambda: traded("t[7 - j]"), 0, 1),
    ],
)
def test_what_stays_in_a_sub_group_is_shuffled(make, shuffles, barriers):
    assert_proved(k := make())
    assert counts(k) == (shuffles, barriers)


def test_rows_in_registers():
    k = softmax(128, vector=4, max_length=1024)
    assert xb.prove(k, backend="cuda").status == "proved"
    assert counts(k) == (10, 2)


@pytest.mark.device
@pytest.mark.both_drivers
def test_on_the_device_with_or_without_sub_groups(rng):
    a = rng.integers(-(2**50), 2**50, (7, 100))
    for k in (row_sums(64, 32, "int64", 2), row_sums(4, 32, "int64", 3)):
        for backend in ("opencl", "c"):
            assert (xb.run(k, {"a": a}, backend=backend)["o"] == a.sum(1)).all()
    e = np.exp(x := rng.random((5, 70), "float32"))
    found = xb.run(softmax(16, rows_per_group=2), {"x": x})["y"]
    np.testing.assert_allclose(found, e / e.sum(1, keepdims=True), 1e-5)


def test_a_race_stays_a_race():
    k = kernel("{[i]: 0<=i<4}", "for i\n<> t[i] = a[i]\no[i] = t[i - 1] if i > 0 else 0\nend")
    assert_proved(xb.use_sub_groups(xb.tag_inames(k, "i:l.0"), 4))
    k = kernel(
        "{[i]: 0<=i<4}", "for i\n<> t[i] = a[i] + (t[i - 1] if i > 0 else 0)\no[i] = t[i]\nend"
    )
    assert_refuted(xb.use_sub_groups(xb.tag_inames(k, "i:l.0"), 4), "race")


def resized(function):
    return [replace(function, sub_groups=replace(function.sub_groups, size=2))]


def from_the_next(node):
    (shuffle,) = node.shuffles
    return [replace(node, shuffles=(Shuffle("t", (shuffle.indices[0] + 1,)),))]


def for_some_lanes(node):
    first = compare(Var("l.0"), "<", 2)
    return [If(first, (node,), (replace(node),))]


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (Exchange, lambda node: node.body),
        (Exchange, from_the_next),
        (Exchange, for_some_lanes),
        (Function, resized),
    ],
)
def test_a_wrong_shuffle_is_not_proved(kind, change):
    verdict, code = planted(k := traded(ROTATED), kind, change)
    assert verdict.status == "unknown" and "With shuffles" in verdict.reason
    assert simulate(k, code, {"n": 1})


def test_a_barrier_that_another_array_needs_is_not_spared():
    k = row_sums()
    (held,) = build(k).functions()[0].sub_groups.owners
    verdict, code = planted(k, Barrier, lambda node: [replace(node, arrays=(held,))], -1)
    assert verdict.findings[0].kind == "missing barrier"
    assert "race" in simulate(k, code, verdict.findings[0].sizes)


def test_the_tuner_tries_shuffles_where_a_device_has_them():
    from xfbench.tuning.scheduling.choosing import TYPICAL_GPU
    from xfbench.tuning.scheduling.planning import families

    k = kernel("{[i,j]: 0<=i<n and 0<=j<m}", "o[i] = sum(j, a[i,j])", "float32")
    sizes = {"n": 4096, "m": 4096}
    family = next(iter(families(k, sizes, replace(TYPICAL_GPU, capability=90))))
    (start,) = (s for s in map(family.completed, family.starts) if s["shuffles"])
    assert counts(family.schedule(k, **start)) == (5, 1)
    assert not xb.schedule(k, sizes, TYPICAL_GPU).sub_group


def test_a_size_is_a_small_power_of_two():
    for size in (0, 3, 64, "warp"):
        with pytest.raises(xb.TransformError, match="sub-group"):
            row_sums(size=size)
