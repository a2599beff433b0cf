"""Contractions and attention on tensor cores. Where there are none, the same nests run as loops."""

import math
from dataclasses import replace

import pytest

import xfbench as xb
from tests.backends.instructions.test_gpu import gpu as gpu
from xfbench.backends import build
from xfbench.backends.fit import buffer_bytes
from xfbench.gallery.dg import dg_divergence
from xfbench.ir.evaluate import evaluate
from xfbench.lowering.emitted import matches_in
from xfbench.runtime.checking.trial_sizes import few_wishes
from xfbench.tuning.scheduling.choosing import TYPICAL_GPU
from xfbench.tuning.scheduling.planning import families
from xfbench.verify import prove_in_process

pytestmark = [pytest.mark.device, pytest.mark.filterwarnings("error::xfbench.Notice")]

H100 = replace(TYPICAL_GPU, compute_units=132, capability=90)
CUBE = "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}"
PRODUCT = "c[i,j] = sum(k, a[i,k]*b[k,j])"
SMALL = {"row_warps": 1, "column_warps": 1, "warp_rows": 16, "warp_columns": 16, "stages": 1}
ATTENTION = """
<> s[i,j] = sum(d, q[i,d] * key[j,d]) / 4
<> top[i] = max(k, s[i,k])
<> total[i] = sum(l, exp(s[i,l] - top[i]))
o[i,e] = sum(p, float16(exp(s[i,p] - top[i])) * v[p,e]) / total[i]
"""


def product(dtype, text=PRODUCT, domain=CUBE):
    return xb.make_kernel(domain, text, dtypes={"a,b": dtype})


def attention(width):
    domain = f"{{[i,j,d,k,l,p,e]: 0<=i<n and 0<=j,k,l,p<m and 0<=d,e<{width}}}"
    return xb.make_kernel(domain, ATTENTION, dtypes={"q,key,v": "float16"})


def issued(k, sizes=None):
    """The instructions in the code."""
    matches = list(matches_in(build(k, sizes).body))
    loads = {fill.load for match in matches for fill in match.fills if fill.load}
    return {match.instruction for match in matches} | loads


def marks(k):
    return {str(tag) for tag in k.tags.values() if tag.startswith("mma")}


def first_choice(k, sizes, device=H100, tf32=False, **changes):
    family = families(k, dict.fromkeys(k.sizes, sizes), device, tf32)[0]
    return family.schedule(k, **family.completed(changes))


def assert_right(k, sizes, device=None):
    """Without a device it runs as C, which compiles these nests faster than OpenCL's CPUs do."""
    check = xb.check(k, sizes, device=device, backend=None if device else "c")
    assert check.ok and check.verdict.status == "proved", str(check)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("sizes", [(1032, 264, 200), (131, 259, 77)])
def test_the_usual_matmul_on_a_gpu(dtype, sizes, gpu):
    k = xb.tile_contraction(product(dtype), {"n": 4096, "m": 4096, "l": 4096}, device=gpu)
    assert marks(k)
    assert_right(k, dict(zip("nml", sizes, strict=True)), gpu)


def test_the_usual_dg_on_a_gpu(gpu):
    assert_right(xb.tile_contraction(dg_divergence(), device=gpu), {"Nel": 333}, gpu)


def test_the_usual_attention_on_a_gpu(gpu):
    k = first_choice(attention(64), 32768, gpu)
    assert marks(k)
    assert_right(k, {"n": 300, "m": 333}, gpu)


def test_a_pipelined_matmul_with_ragged_edges():
    choices = SMALL | {"row_warps": 2, "column_warps": 2, "depth": 16, "stages": 2, "band": 2}
    k = xb.tile_contraction(product("float16"), **choices)
    assert issued(k) == {"mma.m16n8k16.f16", "ldmatrix.x4", "ldmatrix.x4.trans"}
    assert_right(k, {"n": 75, "m": 40, "l": 56})


def test_the_check_of_a_trial_goes_round_all_buffers():
    k = xb.tile_contraction(product("float16"), **SMALL | {"stages": 3, "band": 1})
    assert few_wishes(k, {"l": 8})[-1] == {"n": 18, "m": 18, "l": 3 * 32 + 8}


@pytest.mark.parametrize(
    ("dtype", "text", "instruction"),
    [
        ("bfloat16", "c[j,i] = max(sum(k, 3*a[k,i]*b[j,k]), 0) + a[0,i]", "mma.m16n8k16.bf16"),
        ("float16", "c[i,j] = sum(k, b[k,j]*float16(exp(a[i,k])))", "mma.m16n8k16.f16"),
        ("float64", "b[i,j] -= a[i,k]*a[j,k]", "mma.m16n8k8.f64"),
    ],
)
def test_other_ways_to_write_one(dtype, text, instruction):
    k = xb.tile_contraction(product(dtype, text), **SMALL)
    assert instruction in issued(k)
    assert prove_in_process(k).status == "proved"


def test_batch_axes_and_two_loops_on_a_side():
    k = xb.make_einsum("hqai,hqj->hija", ["x", "y"], dtypes={"x,y": "float16"})
    k = xb.tile_contraction(k, dict.fromkeys(k.sizes, 33), **SMALL)
    assert "mma.m16n8k16.f16" in issued(k)
    assert prove_in_process(k).status == "proved"


def test_dg_computes_one_operand_and_fills_up_its_short_loops():
    k = first_choice(dg_divergence(), 400_000)
    assert issued(k) == {"mma.m16n8k4.f64"}
    assert prove_in_process(k).status == "proved"


def test_attention_over_heads_of_any_width_keeps_no_scores():
    k = attention("w")
    family = families(k, {"n": 8192, "m": 8192, "w": 16}, H100)[0]
    k = family.schedule(k, warps=2, warp_rows=16, stages=1)
    assert "s" not in k.arrays and sum(tag.startswith("mma") for tag in k.tags.values()) == 2
    assert_right(k, {"n": 35, "m": 140, "w": 19})


def test_the_device_and_the_types_choose_the_instruction():
    def chosen(dtype, device=H100, **options):
        return marks(xb.tile_contraction(product(dtype), device=device, **options))

    assert chosen("float64", replace(H100, capability=80)) == {"mma.m8n8k4.f64"}
    assert chosen("float64", TYPICAL_GPU) == chosen("float64", rows=4) == set()
    assert chosen("float16", tensor_cores=False) == chosen("float32") == set()
    assert chosen("float32", tf32=True) == {"mma.m16n8k8.tf32"}


def test_a_search_has_tf32_only_when_asked_for_it():
    k, sizes = product("float32"), {"n": 4096, "m": 4096, "l": 4096}
    assert not any("tensor" in family.name for family in families(k, sizes, H100))
    assert marks(first_choice(k, 4096, tf32=True)) == {"mma.m16n8k8.tf32"}


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_the_usual_tiles_are_pipelined_within_the_local_memory_of_opencl(dtype):
    k = first_choice(product(dtype), 4096)
    assert any(statement.asynchronous for statement in k.assignments)
    tiles = [array for array in k.arrays.values() if array.space == "local"]
    assert sum(buffer_bytes(tile, {}) for tile in tiles) == H100.local_memory


@pytest.mark.parametrize(
    ("dtype", "text", "options", "message"),
    [
        ("float32", PRODUCT, {"tensor_cores": True}, "unless tf32=True"),
        ("int32", PRODUCT, {"stages": 2}, "no instruction sums products of int32"),
        ("float16", "c[i,j] = min(k, a[i,k]*b[k,j])", {"stages": 2}, "not one sum"),
        ("float16", PRODUCT, {"stages": 2, "sizes": {"l": 5}}, "shorter than"),
        ("float16", PRODUCT, {"stages": 5}, "from 1 to 4"),
        ("float16", PRODUCT, {"stages": 4, "depth": 256}, "bytes of local memory"),
        ("float16", PRODUCT, {"warp_rows": 256}, "registers"),
        ("float16", PRODUCT, {"tensor_cores": True, "rows": 4}, "Did you mean|no choice"),
        ("float16", PRODUCT, {"tensor_cores": True, "target": "cpu"}, 'target="gpu"'),
        ("float16", PRODUCT, {"tf32": "no"}, "True or False"),
    ],
)
def test_refusals(dtype, text, options, message):
    with pytest.raises(xb.Error, match=message):
        xb.tile_contraction(product(dtype, text), **options)


def test_only_full_tiles_run_in_the_steady_loop_and_no_group_is_idle():
    sizes = {"n": 2048, "m": 2048, "l": 256}
    k = xb.tile_contraction(product("float16"), sizes, device=H100, warp_rows=16, warp_columns=16)
    text = xb.generate_cuda(k, sizes)
    steady = text[text.index("xb_reached") : text.rindex("xb_reached")]
    assert "XB_MMA" in steady and "XB_COPY" in steady and " if (" not in steady
    (function,) = build(k).functions()
    assert math.prod(evaluate(n, sizes) for n in function.shape()[0]) == 64 * 64
