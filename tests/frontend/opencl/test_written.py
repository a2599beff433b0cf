"""Hand-written kernels: their meaning, their proofs, and the slips that people make in them."""

import numpy as np
import pytest

import xfbench as xb
from tests.frontend.opencl import differential
from tests.frontend.opencl.kernels import BARRIER, KERNELS
from tests.frontend.opencl.round_trip import SCHEDULED, read_back
from xfbench.runtime import interpret

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")
HEAD = "__kernel void f(int n, __global float *a, __global float *o) {\nint i = get_global_id(0);\n"


def read(body: str, **options) -> xb.Kernel:
    return xb.from_opencl(f"{HEAD}{body}\n}}", ["(n + 7)//8*8"], [8], **options)


@pytest.mark.parametrize("name", KERNELS)
def test_a_right_kernel_is_proved(name):
    assert xb.prove(KERNELS[name].kernel(), against=KERNELS[name].reference).status == "proved"


@pytest.mark.parametrize(
    ("name", "kind", "old", "new"), [(n, *slip) for n in KERNELS for slip in KERNELS[n].slips]
)
def test_a_slip_is_found(name, kind, old, new):
    verdict = xb.prove(KERNELS[name].kernel(old, new), against=KERNELS[name].reference)
    assert (verdict.status, verdict.findings[0].kind) == ("refuted", kind)


@pytest.mark.parametrize("run", [interpret, xb.run])
def test_step_0_has_the_meaning_that_its_barriers_give_it(run, rng):
    a, b = rng.random((17, 19), np.float32), rng.random((19, 5), np.float32)
    assert np.allclose(run(KERNELS["matmul"].kernel(), {"A": a, "B": b})["C"], a @ b)


def test_ids_keep_their_names_and_an_accumulator_stays_a_scalar_on_the_device():
    kernel = KERNELS["matmul"].kernel()
    assert kernel.tags == {"row_outer": "g.1", "col_outer": "g.0", "ty": "l.1", "tx": "l.0"}
    code = str(xb.generate_opencl(kernel))
    assert "float acc;" in code
    assert code.count(BARRIER) == code.count("barrier(") == 2
    assert xb.prove(kernel).status == "proved"


def test_a_later_step_gets_its_barriers_and_the_kernel_does_not():
    body = "if (i < n) for (int k = 0; k < 8; k++) o[i] += a[k];"
    assert xb.prove(xb.add_prefetch(read(body), "a", "k", default_tag="l.0")).status == "proved"
    racy = KERNELS["matmul"].kernel(f"{BARRIER} // used")
    assert xb.prove(xb.split_iname(racy, "k", 4, inner_tag="unr")).findings[0].kind == "race"


def test_groups_that_depend_on_each_other_race_in_their_one_launch():
    kernel = read("o[i] = a[i]; barrier(CLK_GLOBAL_MEM_FENCE); a[i] = o[0];")
    assert "another work-group" in xb.prove(kernel).findings[0].message


def test_the_verdict_lists_what_the_launch_assumes():
    kernel = xb.from_opencl(HEAD + "o[i] = a[i]; }", "n", 8)
    verdict = xb.prove(kernel, against=xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[i]"))
    assert verdict.status == "proved"
    assert "n % 8 == 0" in str(verdict)


def test_a_guard_that_always_holds_may_stand_before_a_barrier():
    kernel = read(f"if (i >= n) return; {BARRIER} o[i] = a[i];", assumptions="n mod 8 = 0")
    assert xb.prove(kernel).status == "proved"


def test_a_recipe_holds_the_source_and_its_headers(tmp_path):
    (tmp_path / "two.h").write_text("#define TWO 2.0f\n")
    text = f'\ufeff#include "two.h"\n{HEAD}\to[i] = TWO*a[i];\n}}'.replace("\n", "\r\n")
    (tmp_path / "f.cl").write_bytes(text.encode())
    xb.save(xb.from_opencl(tmp_path / "f.cl", ["n"]), tmp_path / "f.xf.json")
    (tmp_path / "two.h").unlink()
    assert interpret(xb.load(tmp_path / "f.xf.json"), {"a": [1, 2]})["o"].tolist() == [2, 4]


@pytest.mark.parametrize("name", ["gemm", "seidel-2d", "lu", "nussinov", "atax", "gpu:i,i->"])
def test_generated_code_comes_back_and_is_proved(name):
    kernel = SCHEDULED[name]()
    assert xb.prove(read_back(kernel), against=kernel).status == "proved"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"if (i >= n) return; {BARRIER} o[i] = 1;", "Every work item"),
        (f"for (int k = 0; k < i; k++) {{ o[i] += 1; {BARRIER} }}", "Every work item"),
        (f"o[i] = 0; if (a[0] > 9) {BARRIER} o[i] = 1;", "move it out"),
        ("barrier(0); o[i] = 1;", "fences neither"),
        ("__local int c; o[atomic_inc(&c)] = 1;", "result of atomic_inc"),
        ("o[i] = sub_group_reduce_add(a[i]);", "sub_group_reduce_add"),
        ("event_t e; o[i] = a[i];", "`event_t`"),
        ("o[i] = as_float(i);", "as_float"),
        ("float4 v = vload4(i, a); o[i] = v;", "vector is used as a number"),
        ("float4 v = vload4(i, a); v = v < v ? v : v;", "on vectors"),
        ("float2 v = vload2(i, a); o[i] = v.z;", "no `.z`"),
        ("float2 v = 0; v.xx = vload2(i, a);", "cannot be assigned"),
        ("float2 v = 0; (v + v).x = 1;", "can be assigned"),
        ("o[i] = ((__global int4 *) a)[i].x;", "another type of pointer"),
        ("o[get_global_id(n)] = 1;", "must be a constant"),
        ("while (i < n) o[i++] = 1;", "`while`"),
    ],
)
def test_what_cannot_be_read_is_refused_at_its_place(body, cause):
    with pytest.raises(xb.ParseError, match=f"(?s){cause}.*line 3"):
        read(body)


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        ((), "Give global_size"),
        ((["n"],), "Give local_size"),
        ((["n*n"], [8]), "must be affine"),
        ((["n"], ["n"]), "positive number"),
        ((["n", "n"], [8]), "each of the 2 axes"),
        (([12], [8]), "does not divide"),
        ((["n"], [8], None, "g"), "no kernel"),
    ],
)
def test_a_wrong_launch_is_refused(launch, cause):
    with pytest.raises(xb.ParseError, match=cause):
        xb.from_opencl(HEAD + "o[i] = get_local_id(0); }", *launch)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_kernel_means_what_it_does_to_a_compiler(seed):
    differential.compare(seed, differential.any_queue())


@pytest.mark.parametrize(
    ("slip", "right"),
    [
        ("if (a[i] > 0 && i < n) o[i] = 1;", "if (i < n && a[i] > 0) o[i] = 1;"),
        (
            "if (a[i] <= 0) return; if (i >= n) return; o[i] = 1;",
            "if (i >= n) return; if (a[i] <= 0) return; o[i] = 1;",
        ),
        (
            "for (int j = 0; j < (int) a[i]; j++) if (i < n) o[i] += 1;",
            "if (i < n) for (int j = 0; j < (int) a[i]; j++) o[i] += 1;",
        ),
        (
            "if (i < n) o[i] = select(0.f, a[i+1], i + 1 < n);",
            "if (i < n) o[i] = i + 1 < n ? a[i+1] : 0.f;",
        ),
        ("float x = a[i]; if (i < n) o[i] = a[i];", "if (i < n) { float x = a[i]; o[i] = a[i]; }"),
    ],
)
def test_a_read_happens_where_it_is_written(slip, right):
    shapes = {"a": "n", "o": "n"}
    assert xb.prove(read(slip, shapes=shapes)).findings[0].kind == "out of bounds"
    kernel = read(right, shapes=shapes)
    assert (xb.prove(kernel).status, len(kernel.statements)) == ("proved", 1)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("if (a[i] > 0 && i < n) o[i] = 1;", "refuted"),
        ("if (!(a[i] > 0)) return; if (i >= n) return; o[i] = 1;", "refuted"),
        ("if (i < n && a[i] > 0 && i >= 0) o[i] = 1;", "proved"),
    ],
)
def test_a_read_before_its_test_meets_the_shape_of_the_reference(body, status):
    reference = xb.make_kernel("{[i]: 0<=i<n}", "if a[i] > 0: o[i] = 1")
    assert xb.prove(read(body), against=reference).status == status


def test_a_read_before_its_test_is_seen_under_a_test_of_data():
    kernel = read("if (i < n && a[i] > 0 && a[i+1] > 0 && i + 1 < n) o[i] = 1;", shapes={"a": "n"})
    assert xb.prove(kernel).assumptions == ("the indices into `a` are in range",)


def test_an_argument_is_computed_before_its_helper_writes_or_waits():
    def called(helper, body):
        head = "__kernel void f(__global int *o) { int l = get_local_id(0); __local int t[8];"
        return xb.from_opencl(f"{helper}\n{head} {body} }}", [8], [8], shapes={"o": "8"})

    twice = "void twice(__global int *p, int x) { atomic_add(p, x); atomic_add(p, x); }"
    numbers = np.arange(8, dtype="int32")
    result = interpret(called(twice, "twice(o + l, o[l]);"), {"o": numbers.copy()})
    assert (result["o"] == 3 * numbers).all()
    after = "int after(int x) { barrier(CLK_LOCAL_MEM_FENCE); return x; }"
    racy = called(after, "t[l] = o[l]; o[l] = after(t[7 - l]);")
    assert xb.prove(racy).findings[0].kind == "race"
