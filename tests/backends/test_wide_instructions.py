"""`wgmma`: where it is used, that no wrong panel is proved, and on a Hopper GPU what it gives."""

import os
import random
from dataclasses import replace
from functools import cache, partial

import pytest

import xfbench as xb
from tests.backends.instructions.kernels import product
from tests.backends.instructions.test_gpu import assert_exact
from tests.fuzz.planting import wrong_matches
from tests.fuzz.warps import wrong_instruction
from xfbench.backends import build
from xfbench.backends.cuda.nvrtc import compile_cuda
from xfbench.ir.expr import Var, compare
from xfbench.lowering.emitted import For, If, map_bodies, matches_in, walk
from xfbench.verify.core.emitted.audit import Unaudited
from xfbench.verify.core.emitted.instructions import check_instructions

WIDE = {"row_warps": 4, "column_warps": 1, "warp_rows": 16, "warp_columns": 128, "depth": 64}


@cache
def tiled(dtype="float16", b="kj", **choices):
    k = product(dtype, f"c[i,j] = sum(k, a[i,k]*b[{b[0]},{b[1]}])", ("n", 128, 64))
    return xb.tile_contraction(k, **{**WIDE, "stages": 1, **choices})


def panels(kernel, backend="cuda"):
    return [match.panel for match in matches_in(build(kernel, None, backend).body) if match.panel]


def objections(kernel, change):
    """What the audit says when `change` is applied to each loop that has a panel."""

    def visit(node):
        node = map_bodies(node, lambda body: map(visit, body))
        return change(node) if isinstance(node, For) and node.match and node.match.panel else node

    code = build(kernel, None, "cuda")
    body = tuple(map(visit, code.body))
    code = replace(code, body=body, spans=((1, 1),) * sum(1 for _ in walk(body)))
    return " ".join(n.where[1] for n in check_instructions(code) if isinstance(n, Unaudited))


def with_panel(loop, **changes):
    return replace(loop, match=replace(loop.match, panel=replace(loop.match.panel, **changes)))


def shifted(axis, amount):
    def change(loop):
        origin = loop.match.panel.origin
        indices = [x + amount if n == axis else x for n, x in enumerate(origin.indices)]
        return with_panel(loop, origin=replace(origin, indices=tuple(indices)))

    return change


def test_an_export_says_how_to_get_the_instruction(tmp_path):
    xb.export(tiled(), tmp_path / "k.cu")
    assert "code=sm_90a" in (tmp_path / "k.cu").read_text()


@pytest.mark.parametrize(("dtype", "b"), [("float16", "kj"), ("bfloat16", "jk")])
def test_four_warps_take_a_panel_in_either_layout(dtype, b):
    k = tiled(dtype, b)
    assert {panel.transposed for panel in panels(k)} == {b == "kj"}
    assert xb.prove(k, backend="cuda").status == "proved"
    text = xb.generate_cuda(k)
    assert text.count("fence.proxy.async") == text.count("__syncthreads") > 0
    assert "__align__(1024)" in text and not panels(k, "opencl")
    assert "serialized" not in compile_cuda(text, 90).log


@pytest.mark.parametrize("choice", [{"swizzled": False}, {"row_warps": 2}, {"warp_columns": 32}])
def test_other_tiles_keep_to_one_warp(choice):
    assert matches_in(build(tiled(**choice), None, "cuda").body) and not panels(tiled(**choice))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (shifted(0, 1), "not aligned"),
        (shifted(1, 16), "not aligned"),
        (shifted(0, 8), "another element"),
        (shifted(1, 64), "another element"),
        (shifted(0, 8 * Var("l.2")), "different panels"),
        (lambda loop: with_panel(loop, transposed=False), "another"),
        (lambda loop: with_panel(loop, across=1, along=0), "another layout"),
        (lambda loop: If(compare(Var("l.2"), "<", 2), (loop,)), "four warps"),
        (
            lambda loop: replace(loop, match=replace(loop.match, issues=loop.match.issues[::-1])),
            "another element",
        ),
    ],
)
def test_a_wrong_panel_is_not_proved(change, reason):
    assert not objections(tiled(), lambda loop: loop)
    assert reason in objections(tiled(), change)


def test_a_panel_in_a_tile_with_another_layout_is_not_proved():
    (panel, *_), padded = panels(tiled()), tiled(swizzled=False)
    code = build(padded, None, "cuda")

    def visit(node):
        if isinstance(node, For) and node.match:
            return replace(node, match=replace(node.match, panel=panel))
        return map_bodies(node, lambda body: map(visit, body))

    notes = check_instructions(replace(code, body=tuple(map(visit, code.body))))
    assert any("another layout" in n.where[1] for n in notes if isinstance(n, Unaudited))


@pytest.mark.parametrize("seed", range(int(os.environ.get("XFBENCH_PANELS", 3))))
def test_random_panels_agree_with_the_judge_and_planted_ones_are_not_proved(seed):
    choice = random.Random(seed).choice
    columns, b = choice([(128, "kj"), (256, "kj"), (64, "kj"), (64, "jk"), (96, "jk")])
    k = product(choice(["float16", "bfloat16"]), f"c[i,j] = sum(k, a[i,k]*b[{b[0]},{b[1]}])")
    k = xb.fix_parameters(k, n=64, m=columns, l=choice([64, 128]))
    k = xb.tile_contraction(
        k, **WIDE | {"warp_columns": columns, "stages": choice([1, 2][: 512 // columns - 1])}
    )
    match = next(m for m in matches_in(build(k, None, "cuda").body) if m.panel)
    assert wrong_instruction(build(k, None, "cuda"), judged := []) is None
    assert any(loop.match.panel for loop in judged)
    planted = [m for kind, m in wrong_matches(match) if kind == "wrong panel"]
    assert planted and all(objections(k, partial(replace, match=m)) for m in planted)


@pytest.mark.device
@pytest.mark.parametrize(
    ("dtype", "b", "choices"),
    [
        ("float16", "kj", {"warp_rows": 32, "stages": 3}),
        ("bfloat16", "kj", {"row_warps": 8, "warp_columns": 256, "stages": 2}),
        ("bfloat16", "jk", {"warp_rows": 32, "stages": 3}),
        ("float16", "jk", {"stages": 1}),
    ],
)
def test_on_a_gpu(dtype, b, choices):
    gpu = next((d for d in xb.devices() if (d.backend, d.capability) == ("cuda", 90)), None)
    if gpu is None:
        pytest.skip("there is no Hopper GPU")
    k = product(dtype, f"c[i,j] = sum(k, a[i,k]*b[{b[0]},{b[1]}])")
    k = xb.tile_contraction(k, device=gpu, **WIDE | choices)
    assert panels(k)
    assert_exact(k, gpu, f"ik,{b}", (300, 520, 456))
