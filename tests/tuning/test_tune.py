import os
import signal
import threading
from concurrent.futures import Executor, Future
from dataclasses import replace

import pytest

import xfbench as xb
from xfbench import runtime, workers
from xfbench.errors import notify
from xfbench.tuning import attempt, building, campaign, examining

pytestmark = pytest.mark.device
SIZES = {"n": 50_000}


def scale():
    return xb.make_kernel("{[i]: 0<=i<n}", "y[i] = 2*x[i]", dtypes={"x": "float32"})


def spread(kernel, width):
    return xb.split_iname(kernel, "i", width, outer_tag="g.0", inner_tag="l.0")


def tune(space, schedule=spread, kernel=None, **options):
    options = {"sizes": SIZES, "budget": 200, "cache": False} | options
    return xb.tune(kernel or scale(), schedule, {"width": space}, **options)


def outcomes(tuning):
    return {trial.parameters["width"]: trial.outcome for trial in tuning.trials}


def test_a_users_schedule_is_searched_and_what_fails_is_passed_over():
    def schedule(kernel, width):
        return None if width == 3 else spread(kernel, width + 0 // (width - 5))

    seen = []
    tuning = tune([0, 3, 5, 16, 64, 10**6], schedule, progress=seen.append)
    assert outcomes(tuning) == {
        **dict.fromkeys((0, 3, 10**6), "skipped"),
        **dict.fromkeys((16, 64), "timed"),
        5: "crashed",
    }
    assert (tuning.state, tuning.winner.trial.verified) == ("exhausted", True)
    assert tuning.best.history[1].arguments["inner_length"] == tuning.parameters["width"]
    assert [snapshot.state for snapshot in seen[-2:]] == ["running", "exhausted"]
    assert "proved and checked" in str(tuning) and "as the kernel given" in str(tuning)


def test_the_built_in_families_need_only_a_kernel_and_stop_at_the_budget():
    kernel = xb.make_kernel("{[i,j]: 0<=i,j<n}", "b[i,j] = a[j,i]", dtypes={"a": "float32"})
    reports = []
    tuning = xb.tune(kernel, sizes={"n": 300}, budget=4, cache=False, progress=reports.append)
    assert tuning.state == "budget"
    assert any(t.family.startswith("transpose") and t.outcome == "timed" for t in tuning.trials)
    assert xb.prove(tuning.best).status == "proved"
    # A trial that is timed again moves to the end, so only the first report shows what came first.
    assert reports[0].trials[0].family == "as_given"
    assert tuning.speedup == tuning.given.seconds / tuning.median >= 1


def test_the_given_kernel_wins_if_no_schedule_is_faster(monkeypatch):
    def rigged(job, device, duration):
        return 1e-3 if job.kernel.fingerprint == scale().fingerprint else 2e-3

    monkeypatch.setattr(attempt, "_time", rigged)
    tuning = xb.tune(scale(), sizes=SIZES, budget=1.5, cache=False)
    assert (len(tuning.best.history), tuning.speedup) == (1, 1)
    assert "as given" in str(tuning)


def test_a_further_worker_that_gets_no_device_hands_its_build_back(monkeypatch, device):
    def on_device(*args, **options):
        raise building.contexts.DeviceLost("busy")

    monkeypatch.setattr(building, "on_device", on_device)
    builders = building.Builders(device, SIZES, 2)
    for key in "ab":
        builders.submit(key, scale, (), 5)
    keys = [key for _ in "ab" for key, _ in builders.finished(30, None)]
    assert (keys, builders.returned(), builders.idle) == (["a"], "b", [0])
    builders.close()


def test_with_spare_cores_leaders_are_proved_beside_the_search_and_a_wrong_one_loses(monkeypatch):
    examined = []

    def objection(job, device):
        examined.append(threading.current_thread().name)
        if len(examined) == 1:
            return replace(job.trial, outcome="wrong", message="planted")
        return attempt.objection(job, device)

    monkeypatch.setattr(examining, "objection", objection)
    monkeypatch.setattr(campaign, "worker_count", lambda *_: 2)
    monkeypatch.setattr(building.Builders, "has_spare_cores", True)
    tuning = xb.tune(scale(), sizes=SIZES, budget=6, cache=False)
    assert len(examined) > 1 and all(name.startswith("xfbench-build") for name in examined)
    (wrong,) = (trial for trial in tuning.trials if trial.outcome == "wrong")
    assert wrong.seconds is None and tuning.winner.trial.verified
    assert xb.prove(tuning.best).status == "proved"


def test_a_search_hides_no_notice_of_another_thread(recwarn):
    def schedule(kernel, width):
        other = threading.Thread(target=notify, args=("from a cell",))
        other.start()
        other.join()
        notify("from the search")

    tune([1], schedule)
    assert [str(warning.message) for warning in recwarn] == ["from a cell"]


def test_a_refuted_schedule_never_wins_and_a_refuted_kernel_is_refused():
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "a[i+1] = a[i] + 1")
    tuning = tune([16], kernel=kernel)
    assert outcomes(tuning) == {16: "refuted"}
    with pytest.raises(xb.Error, match="no proved and checked"):
        _ = tuning.best
    with pytest.raises(xb.RefutedError):
        xb.tune(spread(kernel, 16), sizes=SIZES)


def test_a_schedule_that_fails_its_check_never_wins(monkeypatch):
    check = runtime.check
    monkeypatch.setattr(
        runtime, "check", lambda k, **o: check(k, reference=lambda x: {"y": x}, **o)
    )
    tuning = tune([16])
    assert (outcomes(tuning), dict(tuning.winners)) == ({16: "wrong"}, {})


def test_a_schedule_that_would_run_for_hours_is_passed_over():
    kernel = xb.make_kernel("{[i,j]: 0<=i,j<n}", "f(p) := sum(j, x[j])\ny[i] = f(0)*x[i]")

    def schedule(kernel, width):
        return xb.precompute(kernel, "f", precompute_outer_inames="") if width else kernel

    tuning = tune([0, 1], schedule, kernel, sizes={"n": 3 * 10**6}, budget=40)
    assert outcomes(tuning) == {0: "timed out", 1: "timed"}


def test_a_worker_that_dies_costs_one_trial(monkeypatch):
    benchmark = runtime.benchmark

    def dying(kernel, *args, **options):
        if kernel.step.arguments["inner_length"] == 16:
            workers.call(signal.raise_signal, signal.SIGKILL, pool="device")
        return benchmark(kernel, *args, **options)

    monkeypatch.setattr(runtime, "benchmark", dying)
    assert outcomes(tune([16, 64])) == {16: "crashed", 64: "timed"}


@pytest.mark.parametrize("how", ["keyboard", "token"])
def test_an_interrupt_gives_the_best_so_far(how):
    token = workers.Token()

    def progress(tuning):
        if tuning.winners and tuning.state == "running":
            token.cancel() if how == "token" else os.kill(os.getpid(), signal.SIGINT)

    with workers.cancellable(token):
        tuning = tune(range(16, 200), progress=progress)
    assert (tuning.state, len(tuning.trials)) == ("interrupt", 1)
    assert tuning.best.tags


def test_a_search_resumes_from_a_damaged_cache_but_not_for_a_changed_schedule(tmp_path):
    tune([16, 64], cache=tmp_path)
    (path,) = tmp_path.iterdir()
    path.write_bytes(b"\x00damage" + path.read_bytes() + b"1234")
    seen = []
    resumed = tune([16, 32, 64], cache=tmp_path, progress=seen.append)
    assert sorted(trial.cached for trial in seen[0].trials) == [False, True]
    assert (len(resumed.trials), resumed.winner.trial.verified) == (3, True)

    def changed(kernel, width):
        return spread(kernel, 2 * width)

    changed.__name__ = "spread"
    assert not any(trial.cached for trial in tune([16, 32], changed, cache=tmp_path).trials)


def test_a_dask_cluster_runs_the_trials():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        tuning = tune([16, 32, 64], executor=client)
    assert set(outcomes(tuning).values()) == {"timed"}
    assert tuning.winner.trial.verified


class TwoKinds(Executor):
    """Runs each trial at once, and reports every other one as from a far slower device."""

    count = 0

    def submit(self, function, /, *args):
        future, result = Future(), function(*args) if function is not attempt.attempt else None
        if result is None:
            self.count += 1
            result = function(replace(args[0], verify_below={}))
            if self.count % 2:
                result = replace(result, device="slow", seconds=result.seconds + 1)
        future.set_result(result)
        return future


def test_kinds_of_device_are_never_ranked_together(device):
    tuning = tune([16, 32, 64], executor=TwoKinds())
    assert set(tuning.winners) == {"slow", device.identity}
    assert tuning.winners["slow"].trial.seconds > 1
    with pytest.raises(xb.Error, match="cannot be ranked together"):
        _ = tuning.best


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget="),
        ({"sizes": None}, "no value"),
        ({"schedule": spread}, "Give both"),
        ({"schedule": spread, "space": {"width": []}}, "from 1 to"),
        ({"schedule": spread, "space": {"width": 16}}, "list of values"),
        ({"schedule": spread, "space": {"wdith": [1]}}, "must take a kernel"),
        ({"executor": 4}, "executor="),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(xb.Error, match=message):
        xb.tune(scale(), **{"sizes": SIZES} | options)


def test_a_schedule_function_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(campaign.Campaign, "_timeout", 0.3)
    release, ended = threading.Event(), threading.Event()

    def schedule(kernel, width):
        if width == 1:
            release.wait()
        try:
            while width == 2:
                pass
        finally:
            ended.set()

    assert outcomes(tune([1], schedule)) == {1: "timed out"}
    assert outcomes(tune([2], schedule)) == {2: "timed out"}
    assert ended.wait(30)
    release.set()
