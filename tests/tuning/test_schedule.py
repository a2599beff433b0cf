import numpy as np
import pytest

import xfbench as xb
from xfbench import backends
from xfbench.runtime import Device
from xfbench.tuning.scheduling.bands import find_bands, innermost
from xfbench.tuning.scheduling.planning import families, unscheduled
from xfbench.tuning.scheduling.structures import with_reductions

LINE, PLANE, INNER = "{[i]: 0<=i<n}", "{[i,j]: 0<=i<n and 0<=j<m}", "{[i,j]: 1<=i,j<n-1}"
LIMITS = {
    "max_work_group_size": 1024,
    "max_work_item_sizes": (1024,) * 3,
    "local_memory": 49152,
    "global_memory": 2**36,
    "max_buffer": 2**34,
    "extensions": ("cl_khr_fp64",),
}
DEVICES = {
    "gpu": Device("gpu", "", "gpu", compute_units=132, **LIMITS),
    "cpu": Device("cpu", "", "cpu", compute_units=2, vector_width=8, **LIMITS),
}

#: A domain, a text, and the kind and loops of each band.
KERNELS = {
    "axpy": (LINE, "y[i] = 2*a[i] + y[i]", [("elementwise", "i")]),
    "scalars": (PLANE, "<> s = a[i,j]*w[i]\ny[i,j] = s*s", [("elementwise", "ji")]),
    "transpose": (PLANE, "y[i,j] = a[j,i]", [("transpose", "ji")]),
    "permute": ("{[i,j,k]: 0<=i,j,k<n}", "y[i,j,k] = a[k,j,i]", [("transpose", "kij")]),
    "blur": (LINE, "y[i] = a[i] + a[i+1] + a[i+2]", [("stencil", "i")]),
    "stencil": (INNER, "y[i,j] = a[i-1,j] + a[i+1,j] + a[i,j-1] + a[i,j+1]", [("stencil", "ji")]),
    "sum": (LINE, "y[0] = sum(i, a[i])", [("reduction", "")]),
    "largest": (PLANE, "y[0] = max([i,j], a[i,j])", [("reduction", "")]),
    "row sums": (PLANE, "y[i] = sum(j, a[i,j])", [("reduction", "i")]),
    "column sums": (PLANE, "y[j] = sum(i, a[i,j])", [("reduction", "j")]),
    "updates": (PLANE, "y[i] += a[i,j]*x[j]", [("reduction", "i")]),
    "total": (LINE, "y[0] += a[i]", [("reduction", "")]),
    "column scan": (PLANE, "y[i+1,j] = y[i,j] + a[i,j]", [("elementwise", "j")]),
    "scratch row": (
        "{[i,j,k]: 0<=i,j,k<n}",
        "for i\n<> r[j] = a[i,j]\ny[i,k] = r[n-1-k]\nend",
        [("elementwise", "i")],
    ),
    "time steps": (
        "{[t,i]: 0<=t<3 and 1<=i<n-1}",
        "for t\nfor i\nb[i] = a[i-1] + a[i+1]\nend\nfor i\na[i] = b[i]\nend\nend",
        [("stencil", "i"), ("elementwise", "i")],
    ),
}


def make(domain, text):
    return xb.make_kernel(domain, text, dtypes={"a": "float32"})


def large(kernel):
    rank = max(len(array.shape) for array in kernel.arrays.values())
    return dict.fromkeys(kernel.sizes, 2 ** (24 // rank))


def first_guess(kernel, kind, sizes=None, **changes):
    family = families(kernel, sizes or large(kernel), DEVICES[kind])[0]
    return family.schedule(kernel, **family.completed(changes))


def launches(kernel):
    return len(backends.lower(kernel).launches())


def global_temporaries(kernel):
    arrays = backends.lower(kernel).kernel.arrays
    return {name for name, array in arrays.items() if array.temporary and array.space == "global"}


@pytest.mark.parametrize("name", KERNELS)
def test_bands_are_found_from_dependences_and_strides(name):
    kernel = with_reductions(make(*KERNELS[name][:2]))
    bands = innermost(find_bands(kernel, large(kernel)))
    assert [(band.kind, "".join(band.loops)) for band in bands] == KERNELS[name][2]


@pytest.mark.parametrize("kind", DEVICES)
@pytest.mark.parametrize("name", KERNELS)
def test_the_first_guess_is_parallel_and_proved(name, kind):
    result = first_guess(make(*KERNELS[name][:2]), kind)
    assert "g.0" in result.tags.values()
    assert xb.prove(result).status == "proved"
    if kind == "gpu":
        found = [a for a in xb.memory_accesses(result) if a.array in ("a", "y")]
        assert all(a.pattern != "strided" for a in found if a.array == "a" or "sums" not in name)


@pytest.mark.device
@pytest.mark.parametrize(
    ("name", "changes"),
    [("transpose", {}), ("stencil", {"local": True}), ("row sums", {}), ("sum", {"each": 2})],
)
def test_schedules_match_the_reference_on_the_device(name, changes):
    result = first_guess(make(*KERNELS[name][:2]), "gpu", **changes)
    assert xb.check(result, sizes=dict.fromkeys(result.sizes, 150)).ok


def normalised(a):
    e = np.exp(a - a.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@pytest.mark.device
def test_array_statements_over_the_same_rows_become_one_launch(rng):
    a = rng.random((5, 37), np.float32)
    kernel = xb.from_python(normalised, a)
    result = xb.schedule(kernel, large(kernel))
    assert launches(result) == 1
    assert {step.phases[0] for step in result.history[1:]} == {"Schedule"}
    np.testing.assert_allclose(*xb.run(result, {"a": a}).values(), normalised(a), rtol=1e-5)


@pytest.mark.device
@pytest.mark.parametrize(("axis", "changes"), [(1, {"each": 2, "width": 32}), (0, {})])
def test_reductions_over_one_array_share_one_pass(axis, changes, rng):
    term = "a[i,j]" if axis else "a[j,i]"
    text = f"low[i] = min(j, {term})\ntotal[i] = sum(j, {term})\nover[i] = sum(j, {term} - low[i])"
    result = first_guess(make(PLANE, text), "gpu", **changes)
    turns = {n for s in result.statements for n in s.nest if n not in result.tags}
    assert launches(result) == 1 and len(turns) == 2
    a = rng.integers(-9, 9, (70, 45)).astype("float32")
    found = xb.run(result, {"a": a})
    assert (found["total"] == a.sum(axis)).all()
    assert (found["over"] == (a - a.min(axis, keepdims=True)).sum(axis)).all()


def test_a_core_runs_a_recurrence_in_wavefronts():
    entry = xb.gallery.get("seidel-2d")
    assert "skewed" in families(entry.kernel, entry.sizes, DEVICES["cpu"])[0].name


def test_a_cheap_stage_is_inlined_and_a_dear_one_kept():
    domain = "{[i,j,k]: 0<=i,j,k<n}"
    cheap = make(domain, "<> t[i] = 2*a[i]\ny[j] = t[j] + t[n-1-j]")
    dear = make(domain, "<> t[i] = exp(sin(a[i]))\ny[j] = sum(k, t[k]*b[j,k])")
    assert global_temporaries(first_guess(cheap, "gpu")) == set()
    assert global_temporaries(first_guess(dear, "gpu")) == {"t"}


def test_a_contraction_takes_its_prologue_and_epilogue_along():
    kernel = make(
        "{[i,j,k,p,q,r,s]: 0<=i,j,k,p,q,r,s<n}",
        "<> e[p,q] = a[p,q] - 1\n<> c[i,j] = sum(k, e[i,k]*b[k,j])\ny[r,s] = max(c[r,s], 0)",
    )
    result = first_guess(kernel, "gpu", {"n": 512})
    assert launches(result) == 1
    assert "local" in {array.space for array in result.arrays.values()}


def test_reductions_over_one_array_read_it_in_one_launch():
    kernel = make("{[i,j]: 0<=i,j<n}", "y[0] = sum(i, a[i])\nz[0] = max(j, a[j])")
    result = first_guess(kernel, "cpu")
    assert (launches(result), xb.prove(result).status) == (2, "proved")


def test_a_solver_runs_in_one_group_with_barriers():
    result = xb.schedule(xb.gallery.get("trisolv").kernel, {"n": 1600}, DEVICES["gpu"])
    assert launches(result) <= 2
    assert not any(launch.host_loops for launch in backends.lower(result).launches())
    assert "barrier" in xb.generate_opencl(result)


def test_a_short_loop_is_unrolled_and_gets_no_vector():
    kernel = make(
        "{[i,j,c]: 0<=i,j<n and 0<=c<3}",
        "<> w = rsqrt(1 + (a[j,0] - a[i,0])**2)\nf[i,c] = sum(j, w*(a[j,c] - a[i,c]))",
    )
    assert first_guess(kernel, "cpu").tags["c"] in ("unr", "ilp")


@pytest.mark.parametrize("kind", DEVICES)
def test_a_chain_of_dear_stencils_is_computed_tile_by_tile(kind):
    kernel = make(
        "{[i,j,p,q]: 0<=i,j<=n and 0<=p,q<n}",
        "<> t[i,j] = exp(sin(cos(tanh(erf(exp(a[i,j]))))))\n"
        "y[p,q] = t[p,q] + t[p+1,q] + t[p,q+1] + t[p+1,q+1]",
    )
    result = first_guess(kernel, kind)
    assert (launches(result), global_temporaries(result)) == (1, set())
    assert "compute_at" in [step.name for step in result.history]
    assert xb.prove(result).status == "proved"


@pytest.mark.parametrize(
    ("name", "kind", "step"),
    [
        ("jacobi-1d", "gpu", "tile_time"),
        ("jacobi-1d", "cpu", "tile_time"),
        ("seidel-2d", "gpu", "reschedule"),
    ],
)
def test_time_loops_are_tiled_or_skewed(name, kind, step):
    sizes = {"n": 2**22 if name == "jacobi-1d" else 2000, "steps": 32}
    result = xb.schedule(xb.gallery.get(name).kernel, sizes, DEVICES[kind])
    assert step in [step.name for step in result.history]
    assert "g.0" in result.tags.values()


def test_a_row_is_kept_in_registers_only_if_no_size_can_make_it_long():
    kernel = make(PLANE, "<> s[i] = sum(j, a[i,j])\ny[i,j] = a[i,j]/s[i]")
    free = first_guess(kernel, "gpu", {"n": 2**15, "m": 512})
    assert (launches(free), free.assumptions) == (1, kernel.assumptions)
    assert (
        first_guess(xb.fix_parameters(kernel, m=512), "gpu", {"n": 2**15}).step.name == "fuse_rows"
    )


def test_updates_that_data_scatters_become_atomic_on_a_gpu_alone():
    kernel = xb.make_kernel(
        LINE, "h[a[i]] += 1", dtypes={"a": "uint8", "h": "int32"}, shapes={"h": "256"}
    )
    found = {kind: xb.schedule(kernel, {"n": 10**7}, DEVICES[kind]) for kind in DEVICES}
    assert found["gpu"].assignments[0].atomic and "g.0" in found["gpu"].tags.values()
    assert not found["cpu"].assignments[0].atomic


def test_attention_is_two_contractions_or_without_room_for_its_scores_one_pass():
    kernel = make(
        "{[i,j,d,e]: 0<=i,j<n and 0<=d,e<16}",
        "<> s[i,j] = sum(d, a[i,d]*a[j,d])\n<> top[i] = max(j, s[i,j])\n"
        "<> p[i,j] = exp(s[i,j] - top[i])\n<> z[i] = sum(j, p[i,j])\n"
        "o[i,e] = sum(j, p[i,j]*a[j,e]/z[i])",
    )
    roomy, tight = (families(kernel, {"n": n}, DEVICES["cpu"])[0] for n in (2**12, 2**17))
    assert [form.name for form in roomy.schedule.forms].count("contraction") == 2
    assert "online" in tight.name


def test_a_recurrence_stays_as_it_is():
    kernel = xb.make_kernel(LINE, "a[i+1] = a[i] + 1")
    assert xb.schedule(kernel, device=DEVICES["gpu"]).fingerprint == kernel.fingerprint


@pytest.mark.parametrize(
    ("arguments", "message"), [(("k",), "takes a kernel"), ((None, {"q": 3}), "no size")]
)
def test_bad_requests(arguments, message):
    with pytest.raises(xb.Error, match=message):
        xb.schedule(arguments[0] or make(LINE, "y[i] = a[i]"), *arguments[1:])


def test_a_scheduled_kernel_is_tuned_from_before_its_tiles_and_keeps_what_narrows_it():
    kernel = xb.split_iname(make(*KERNELS["transpose"][:2]), "i", 8, outer_tag="g.0")
    kernel = xb.tag_array_axes(xb.fix_parameters(kernel, m=40), "a", "f,f")
    steps = [step.name for step in unscheduled(kernel).history[1:]]
    assert steps == ["fix_parameters", "tag_array_axes"]


NARROW = {
    "rows": ("{[i,j,k]: 0<=i,j,k<n}", "<> s[i] = sum(j, exp(a[i,j]))\ny[i,k] = exp(a[i,k])/s[i]"),
    "line": ("{[i]: 0<=i<n}", "y[i] = tanh(a[i])"),
    "sum": ("{[i]: 0<=i<n}", "y[0] = sum(i, a[i]**2)"),
}


@pytest.mark.parametrize("name", NARROW)
def test_16_bit_floats_move_16_bytes_at_a_time(name):
    result = first_guess(xb.make_kernel(*NARROW[name], dtypes={"a": "float16"}), "gpu")
    assert xb.prove(result).status == "proved"
    text = xb.generate_opencl(result, large(result))
    assert "*(__global ushort8 const *) &a[" in text
    assert name == "sum" or "*(__global ushort8 *) &y[" in text


@pytest.mark.device
def test_a_cpu_packs_16_bit_floats_as_float32(rng):
    k = xb.make_einsum("ik,kj->ij", "a,b", dtypes="bfloat16")
    result = first_guess(k, "cpu", dict.fromkeys(k.sizes, 512))
    assert {array.dtype for array in result.arrays.values() if array.temporary} == {"float32"}
    a, b = (rng.integers(-9, 9, shape).astype("bfloat16") for shape in ((7, 300), (300, 19)))
    wanted = (a.astype(float) @ b.astype(float)).astype("bfloat16")
    assert xb.prove(result).status == "proved"
    assert (xb.run(result, {"a": a, "b": b})["out"] == wanted).all()
