import pytest

import xfbench as xb
from xfbench.runtime import Device
from xfbench.tuning.bands import find_bands
from xfbench.tuning.families import (
    built_in_families,
    streaming_families,
    unscheduled,
    with_reductions,
)

LINE, PLANE, INNER = "{[i]: 0<=i<n}", "{[i,j]: 0<=i<n and 0<=j<m}", "{[i,j]: 1<=i,j<n-1}"
LIMITS = {"max_work_group_size": 1024, "max_work_item_sizes": (1024,) * 3, "local_memory": 49152}
DEVICES = {
    "gpu": Device("gpu", "", "gpu", compute_units=4, **LIMITS),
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


def prepared(name):
    domain, text, _ = KERNELS[name]
    kernel = with_reductions(xb.make_kernel(domain, text, dtypes={"a": "float32"}))
    return kernel, find_bands(kernel, dict.fromkeys(kernel.sizes, 2000))


@pytest.mark.parametrize("name", KERNELS)
def test_bands_are_found_from_dependences_and_strides(name):
    assert [(band.kind, "".join(band.loops)) for band in prepared(name)[1]] == KERNELS[name][2]


@pytest.mark.parametrize("kind", DEVICES)
@pytest.mark.parametrize("name", KERNELS)
def test_the_first_guess_is_parallel_and_proved(name, kind):
    kernel, bands = prepared(name)
    family = streaming_families(bands, DEVICES[kind])[0]
    result = family.schedule(kernel, **family.completed(family.starts[0]))
    assert "g.0" in result.tags.values()
    assert xb.prove(result).status == "proved"
    if kind == "gpu" and name != "scratch row":
        assert all(
            a.pattern != "strided" for a in xb.memory_accesses(result) if a.space == "global"
        )


@pytest.mark.device
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("transpose", {}),
        ("stencil", {"local": True}),
        ("row sums", {"lanes": 4}),
        ("sum", {"each": 2}),
    ],
)
def test_schedules_match_the_reference_on_the_device(name, changes):
    kernel, bands = prepared(name)
    (family,) = streaming_families(bands, DEVICES["gpu"])
    result = family.schedule(kernel, **family.completed(family.starts[0] | changes))
    assert xb.check(result, sizes=dict.fromkeys(kernel.sizes, 150)).ok


def test_a_recurrence_has_no_family_but_itself():
    kernel = xb.make_kernel(LINE, "a[i+1] = a[i] + 1")
    assert [f.name for f in built_in_families(kernel, {"n": 99}, DEVICES["gpu"])] == ["as_given"]


def test_a_scheduled_kernel_is_tuned_from_before_its_tiles_and_keeps_what_narrows_it():
    kernel = xb.split_iname(prepared("transpose")[0], "i", 8, outer_tag="g.0")
    kernel = xb.tag_array_axes(xb.fix_parameters(kernel, m=40), "a", "f,f")
    steps = [step.name for step in unscheduled(kernel).history[1:]]
    assert steps == ["fix_parameters", "tag_array_axes"]
