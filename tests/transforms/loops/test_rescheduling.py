"""`reschedule`, and the schedules that isl's scheduler writes for it."""

import pytest

import xfbench as xb
from tests.transforms.verdicts import kernel
from xfbench.sharing import recipe
from xfbench.tuning import pluto
from xfbench.verify.judge import judge


def chain():
    text = "<> t[i] = a[i] {id=first}\no[j] = t[j + 1] {id=second}"
    return kernel(["{[i]: 0<=i<n}", "{[j]: 0<=j<n-1}"], text)


def schedule_of(k):
    return k.history[1].arguments["schedule"]


def test_a_schedule_fuses_with_a_shift_and_the_proof_judges_it():
    k = xb.reschedule(chain(), "first: i; second: i = j + 1")
    assert [str(s) for s in k.statements] == ["t[i] = a[i]", "o[i - 1] = t[i]"]
    assert xb.prove(k).status == "proved"
    for schedule in (["first: i", "second: i = j"], ["second: j", "first: i"]):
        assert judge(xb.reschedule(chain(), schedule)).status == "refuted"


@pytest.mark.parametrize(
    "loops", ["x = i // 4, y = i % 4", "x = 2*i + 1", "x = n - i", "x = i // 3"]
)
def test_any_value_that_tells_iterations_apart_will_do(loops):
    assert xb.prove(xb.reschedule(chain(), f"first: {loops}")).status == "proved"


def test_loops_that_are_not_listed_are_shared_as_before():
    first, second = "b[i,j] = a[i,j] {id=p}", "o[i,j] = b[i,3-j] {id=q}"
    text = f"for i\nfor j\n{first}\nend\n... nop\nfor j\n{second}\nend\nend"
    k = xb.reschedule(kernel("{[i,j]: 0<=i<n and 0<=j<4}", text), "p, q: x = i // 2")
    assert [s.nest for s in k.statements] == [("x", "i", "j"), ("x", "i"), ("x", "i", "j")]
    assert xb.prove(k).status == "proved"


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ({"first": "i"}, "a line for each statement"),
        ("frist: i", "first"),
        ("first: j", "loop of 'first'"),
        ("first: x = i*i", "not affine"),
        ("first: n = i", "already in use"),
        ("first: i = i // 4", "still needs its present loop"),
        ("first: i; first: i", "twice"),
    ],
)
def test_a_malformed_schedule_is_refused(schedule, words):
    with pytest.raises(xb.TransformError, match=words):
        xb.reschedule(chain(), schedule)


def test_isl_fuses_or_not_as_asked():
    assert schedule_of(xb.isl_schedule(chain(), fuse="max")) == ["first: i", "second: i = j + 1"]
    assert schedule_of(xb.isl_schedule(chain(), fuse="min")) == ["first: i", "second: j"]


def test_isl_skews_a_stencil_and_a_recipe_replays_without_it(monkeypatch):
    seidel = xb.gallery.get("seidel-2d").kernel
    assert schedule_of(xb.isl_schedule(seidel)) == ["insn: t, i = t + i, j = 2*t + i + j"]
    k = xb.isl_schedule(seidel, tile=[2, 4], wavefront=True, parallel=True)
    assert k.tags == {"t_outer": "g.1", "i_outer": "g.0"}
    assert xb.prove(k).status == "proved"
    monkeypatch.delattr(pluto, "compute_schedule")
    assert recipe.loads(recipe.dumps(k)).kernel.fingerprint == k.fingerprint


def test_tiles_that_lean_too_little_are_refuted():
    k = xb.gallery.get("jacobi-1d").kernel
    loops = "a = t // 2, b = (t + {}) // 4"
    schedule = [f"insn: {loops.format('i')}", f"insn_0: {loops.format('j')}"]
    assert judge(xb.reschedule(k, schedule)).status == "refuted"


def test_scalars_reductions_and_bounds_from_data_stay_inside_what_moves():
    text = """
    for i
        <> s = 0 {id=start}
        for j
            s = s + v[j] {id=add}
        end
        <> y[i] = s {id=row}
    end
    o[p] = sum(k, y[p]*w[k]) {id=scale}
    """
    domains = ["{[i,p]: 0<=i,p<n}", "{[j]: ptr[i]<=j<ptr[i+1]}", "{[k]: 0<=k<m}"]
    k = xb.isl_schedule(kernel(domains, text, shapes={"v": "z"}), fuse="max", parallel=True)
    assert schedule_of(k) == ["start, add, row: i", "scale: i = p"]
    assert k.tags == {"i": "g.0"} and xb.prove(k).status == "proved"


@pytest.mark.parametrize("name", ["lu", "nussinov", "gramschmidt"])
def test_tiled_wavefronts_of_solvers_are_proved(name):
    k = xb.isl_schedule(xb.gallery.get(name).kernel, tile=8, wavefront=True, parallel=True)
    assert "wave" in k.loops and k.tags and xb.prove(k).status == "proved"
