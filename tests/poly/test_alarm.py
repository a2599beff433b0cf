"""The time limit ends calls that would keep isl busy for minutes, and leaves no trace."""

import json
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import xfbench as xb
import xfbench.loopy as lp
from xfbench import caching, limits, workers
from xfbench.frontend import parse_conditions
from xfbench.poly.bounds import greatest
from xfbench.poly.sets import make_set
from xfbench.sharing import recipe

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the timer")

REMAINDERS = " and ".join(
    f"({p}*i + {p + 2}*j + {p + 5}*k + n) mod {q} < {q - 2}"
    for p, q in zip((3, 5, 7, 11, 13, 17, 19), (23, 29, 31, 37, 41, 43, 47), strict=True)
)
#: To infer the shape of `a` is one problem for isl, which takes minutes.
HARD = {
    "domains": f"{{[i,j,k]: 0<=i,j,k<n and {REMAINDERS}}}",
    "instructions": "a[i+j,k] = a[i,j+k] + a[k,i]",
}
SLOW = "took more than the time limit of 0.3 s"


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 0.3)


def rounds():
    k = xb.make_kernel("{[i,j]: 0<=i,j<1000}", "o[i,j] = a[i,j]")
    for number in range(25):
        k = xb.join_inames(xb.split_iname(k, "i", 3 + number % 3), ["i_inner", "i_outer"], "i")


def refusal():
    with pytest.raises(xb.LimitError, match=SLOW) as caught:
        xb.make_kernel(**HARD)
    return str(caught.value)


def test_making_a_kernel_is_stopped_each_time(short):
    assert refusal().startswith("make_kernel took")
    assert refusal().startswith("make_kernel took")
    with pytest.raises(xb.LimitError, match=SLOW):
        lp.make_kernel(*HARD.values())


def test_a_step_is_stopped(short):
    with pytest.raises(xb.LimitError, match=f"(join_inames|split_iname) {SLOW}"):
        rounds()


def test_a_load_is_stopped(short, tmp_path):
    steps = [{"call": "make_kernel", "arguments": HARD}]
    path = tmp_path / "hard.xf.json"
    path.write_text(json.dumps({"format": recipe.FORMAT, "version": 1, "steps": steps}))
    with pytest.raises(xb.LimitError, match=f"hard.xf.json: Loading it {SLOW}"):
        xb.load(path)


QUESTIONS = {
    "dependences": xb.dependences,
    "explain": lambda k: xb.explain(k, "i_inner"),
    "stride": lambda k: xb.stride(k, "a", "i_inner"),
    "counts": lambda k: xb.counts(k, {"n": 9}),
    "memory_accesses": xb.memory_accesses,
    "advise": xb.advise,
    "tile_contraction": lambda k: xb.tile_contraction(k, target="gpu"),
    "generate_opencl": xb.generate_opencl,
    "nest": xb.views.nest,
    "domain": lambda k: xb.views.domain(k, arrows=False).data,
}


@pytest.mark.parametrize("ask", QUESTIONS.values(), ids=QUESTIONS)
def test_a_call_that_was_stopped_gives_the_same_answer_later(ask, monkeypatch):
    def kernel():
        k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "o[i] = sum(j, a[i,j]*x[j])")
        return xb.split_iname(k, "i", 4)

    expected, fresh = str(ask(kernel())), kernel()
    caching.reset()
    with monkeypatch.context() as patch, pytest.raises(xb.LimitError, match="time limit"):
        patch.setattr(limits, "SECONDS", 0)
        ask(fresh)
    assert str(ask(fresh)) == expected


def test_code_that_falls_back_on_errors_does_not_swallow_the_limit(short):
    with pytest.raises(xb.LimitError, match=f"The search {SLOW}"), limits.timed("The search"):
        try:
            xb.make_kernel(**HARD)
        except Exception:
            pytest.fail("The limit was caught on its way.")


def test_a_problem_outside_any_timed_call_is_stopped_too(short):
    k = xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", "o[i,j,k] = 1")
    conditions = parse_conditions(f"0<=i,j,k<n and {REMAINDERS}", k.integers)
    with pytest.raises(xb.LimitError, match=f"One problem for isl {SLOW}"):
        greatest(make_set(["i"], conditions, k.sizes, k.loops))


def test_one_thread_is_stopped_and_the_others_go_on(short):
    def shape(number):
        k = xb.make_kernel(f"{{[i]: 0<=i<{number} and i mod 2 = 0}}", "o[i // 2] = 1")
        return str(k.arrays["o"].shape[0])

    with ThreadPoolExecutor(3) as pool:
        slow = pool.submit(refusal)
        assert list(pool.map(shape, range(2, 200, 2))) == [str(n) for n in range(1, 100)]
        assert SLOW in slow.result()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_has_the_limit_too(short):
    refusal()
    child = multiprocessing.get_context("fork").Process(target=refusal)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_worker_has_only_the_timeout_of_its_call():
    assert workers.call(limits.time_left) == float("inf")


def test_counting_is_stopped_though_it_runs_in_python(short):
    text, shapes = "o[i,j,k,l] = b[3*i + 5*j + 7*k, 11*k + 13*l + j]", {"b": "30*n, 30*n"}
    k = xb.make_kernel("{[i,j,k,l]: 0<=i,j,k,l<n}", text, shapes=shapes)
    with pytest.raises(xb.LimitError, match=SLOW):
        xb.counts(k, {"n": 1000})
