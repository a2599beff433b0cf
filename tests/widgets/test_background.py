import contextvars
import gc
import json
import os
import re
import threading
import time

import nbclient
import nbconvert
import nbformat
import numpy as np
import psutil
import pytest

import xfbench as xb
from tests.views.kernels import matmul, stencil
from xfbench import runtime, tuning, verify, workers
from xfbench.runtime.device import discovery
from xfbench.tuning.results import Trial, Tuning, Winner
from xfbench.widgets import plans, runs, work
from xfbench.widgets.jobs import Failure, Job, Jobs

SMALL = {"n": 32, "m": 32, "l": 32}


def hang():
    workers.call(time.sleep, 600, pool="views")


def die():
    workers.call(os._exit, 1, pool="views")


def test_a_late_verdict_goes_to_its_own_state(use, monkeypatch):
    started, release, real = threading.Event(), threading.Event(), verify.prove_state

    def slow(kernel):
        if kernel.step.name == "interchange":
            started.set()
            release.wait(60)
        return real(kernel)

    monkeypatch.setattr(verify, "prove_state", slow)
    user = use(xb.interchange(stencil(), "t", "i"))
    started.wait(60)
    user.wb.apply(xb.skew, "i", "t")
    assert "skew" in user.pane("history").text and "proving…" in user.pane("status").text
    release.set()
    assert "refuted" not in user.text("status") and "refuted" in user.text("history")


def test_work_that_is_no_longer_wanted_is_stopped():
    jobs, started = Jobs(lambda: None), threading.Event()
    jobs.want([Job("old", "lane", "", lambda: started.set() or hang())])
    started.wait(60)
    jobs.want([Job("new", "lane", "", lambda: 1)])
    assert jobs.wait(60) and (jobs.result("old"), jobs.result("new")) == (None, 1)


def test_a_fault_in_a_job_is_its_result():
    jobs = Jobs(lambda: None)
    jobs.order(Job("key", "lane", "", lambda: 1 / 0))
    assert jobs.wait(60) and jobs.result("key") == Failure("ZeroDivisionError: division by zero")


def test_a_fault_in_showing_a_result_does_not_end_the_lane():
    jobs = Jobs(lambda: 1 / 0)
    for key in (1, 2):
        jobs.order(Job(key, "lane", "", lambda: "done"))
        assert jobs.wait(60) and jobs.result(key) == "done"


def test_updates_are_sent_in_the_context_of_the_cell(use, monkeypatch):
    """ipykernel 7.0.0 looks its parent message up in a variable that a new thread lacks."""
    parent, sent = contextvars.ContextVar("parent"), []
    parent.set("the cell")
    monkeypatch.setattr(
        xb.Workbench, "_send", lambda wb, *_, **__: sent.append((wb, parent.get(None)))
    )
    monkeypatch.setattr(xb.Workbench, "_should_send_property", lambda *_: False)
    monkeypatch.setattr(xb.Workbench, "send_state", lambda self, *_: self._send())
    user = use(matmul())
    assert "proved" in user.text("status")
    assert {cell for wb, cell in sent if wb is user.wb} == {"the cell"}


def test_a_proof_is_cancelled_and_tried_again(use, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(verify, "prove_state", lambda _: hang())
        user = use(xb.reverse(matmul(), "i"))
        user.wb._state.jobs.wait(60, user.wb._state.drawing_job(user.wb.kernel).key)
        user.press("Cancel")
        assert user.text("history").count("no verdict") == 2
    user.press("Try again")
    assert user.text("history").count("proved") == 2


def test_an_earlier_step_whose_worker_died_can_be_tried_again(use, monkeypatch):
    real = verify.prove_state
    with monkeypatch.context() as patch:
        patch.setattr(verify, "prove_state", lambda k: real(k) if k.earlier else die())
        user = use(xb.reverse(matmul(), "i"))
        assert "no verdict" in user.text("history") and "proved" in user.text("status")
    user.press("Try again")
    assert user.text("history").count("proved") == 2 and "Try again" not in user.text()


@pytest.mark.parametrize(
    "click",
    [
        {"action": "reorder", "loop": "k", "onto": "i"},
        {"action": "delete", "node": 1},
        {"action": "advise", "node": 2, "steps": [["reverse", {"iname": "k"}]]},
    ],
)
def test_a_clicked_step_that_hangs_is_cancelled_and_tried_again(use, monkeypatch, click):
    user = use(xb.reverse(xb.reverse(matmul(), "i"), "j"))
    before, user.patient = user.wb.kernel, False
    with monkeypatch.context() as patch:
        patch.setattr(plans, "outcome", lambda *_: hang())
        user.send(**click)
        user.press("Share", "Cancel")
        assert "The step was cancelled." in user.text("notices") and user.wb.kernel is before
    user.send(**click)
    assert "proved" in user.text("status") and user.wb.kernel is not before
    assert user.wb.kernel.states[0] is before.states[0]


@pytest.mark.parametrize(("then", "steps"), [("Domain", 2), ("Undo", 1), (None, 0)])
def test_a_late_step_lands_only_on_the_state_that_it_was_clicked_in(use, monkeypatch, then, steps):
    release, real = threading.Event(), plans.outcome
    monkeypatch.setattr(plans, "outcome", lambda *args: release.wait(60) and real(*args))
    user = use(xb.reverse(matmul(), "i"))
    user.patient = False
    user.press("loop j", "reverse")
    user.send(user.pane().select_one("form")["data-submit"], texts={"iname": "j"})
    user.press(then) if then else user.send(action="goto", node=0)
    release.set()
    assert user.wb.wait(60) and len(user.steps()) == steps


@pytest.mark.device
def test_checks_and_times_stay_with_their_state_and_sizes(use):
    user = use(matmul(), SMALL)
    user.send(action="hello")
    user.press("Check", "Time")
    user.wb.apply(xb.tag_inames, "i:g.0")
    assert "matches" not in user.text() and "GFLOP/s" not in user.text()
    user.press("Time")
    assert "×" in user.text("history")
    user.press("Undo")
    assert "matches" in user.text("outcomes")
    user.send(action="build_log", value="true")
    assert user.text("tabs") and user.pane("tabs").select_one(".xf-card pre").text
    user.change("size n", 33)
    assert not any(span.text for span in user.pane("history").select(".xf-time"))


@pytest.mark.device
def test_a_time_stands_beside_those_of_step_0_and_the_users_function(use, tmp_path, monkeypatch):
    def double(a):
        out = np.empty_like(a)
        for i in range(len(a)):
            out[i] = 2 * a[i]
        return out

    k = xb.from_python(double, np.zeros(4, np.float32))
    (size,) = k.sizes
    user = use(xb.split_iname(k, "i", 64), {size: 20_000})
    user.send(action="hello")
    user.change(f"size {size}", -5)
    user.press("Time")
    assert "assumptions" in user.error() and user.pane().find(value="-5")
    assert user.wb.wait(60) and not user.wb.session.current.measurements
    user.change(f"size {size}", 20_000)
    user.press("Time")
    assert re.search(r"× step 0.*× your function", user.text("history"))
    assert "as fast as your function" in user.text("outcomes")
    xb.save(user.wb, tmp_path / "a.xf.json")
    assert "× your function" in use(tmp_path / "a.xf.json").text("history")

    monkeypatch.setattr(runs, "_BASELINE_SECONDS", 0.3)
    user.change(f"size {size}", 2**24)
    assert user.text("history").count("other sizes") == 3
    user.press("Time")
    assert re.search(r"over 300 ms.*over [\d.,]+× your function", user.text("history"))


@pytest.mark.device
def test_a_group_that_is_too_large_is_refused_in_the_preview_and_then_once(use):
    user = use(matmul(), SMALL)
    user.send(action="hello")
    user.press("loop i", "tile")
    typed = {"sizes": "128", "outer_tags": "g.1,g.0", "inner_tags": "l.1,l.0"}
    user.fill(**typed)
    assert "This device cannot run it" in user.text("inspector")
    user.submit(**typed)
    user.press("Check", "Time")
    assert user.text("outcomes").count("16384 work items") == 1


@pytest.mark.device
def test_the_end_of_a_search_disturbs_nothing_and_its_result_grows_old(use, monkeypatch):
    release = threading.Event()

    def tune(kernel, sizes, **_):
        release.wait(60)
        trial = Trial("family", {}, "timed", 1e-3, device="cpu", verified=True)
        winner = Winner(xb.reverse(xb.reverse(kernel, "i"), "j"), trial)
        return Tuning(sizes, 1, 1, (trial,), {"cpu": winner}, "budget")

    def typed():
        return json.loads(user.pane("inspector").form["data-typed"])

    monkeypatch.setattr(tuning, "tune", tune)
    user = use(matmul(), SMALL)
    user.press("Tune", "Check", "loop i", "split_iname")
    user.send(user.pane().select_one("form")["data-typing"], texts={"inner_length": "37"})
    user.press("Timing")
    assert user.wb._state.jobs.wait(60, user.wb._state.key("check"))
    release.set()
    assert "matches" in user.text("outcomes") and typed() == {"inner_length": "37"}
    assert user.steps() == [] and user.pane("tabs").select(".xf-note.xf-good")
    user.press("Go to the winner")
    assert "Tune2 steps" in user.text("history") and typed() == {"inner_length": "37"}
    user.change("size n", 33)
    assert "old: other sizes" in user.text("tabs") and not user.pane().select(".xf-note.xf-good")
    user.wb.kernel = stencil()
    assert "old: another kernel" in user.text("tabs")


@pytest.mark.device
def test_a_refuted_kernel_is_checked_but_not_timed(use):
    user = use(xb.interchange(stencil(), "t", "i"))
    user.press("Check", "Time", "Findings")
    assert "fails" in user.text("outcomes") and "matches" not in user.text()
    assert "not timed" in user.text("outcomes") and "unsafe" not in user.text()
    assert user.pane("tabs").select("svg path") and not user.wb.session.current.measurements


@pytest.mark.device
def test_tuning_ends_at_a_proved_winner(use):
    user = use(
        xb.make_einsum("ij->ji", dtypes={"a": "float32"}, arg_names="a"), {"Ni": 64, "Nj": 64}
    )
    user.send(action="budget", value="4")
    user.press("Tune")
    assert "proved and checked" in user.text("tabs") and user.pane("tabs").select("circle")
    assert "proved" in user.text("status") and user.wb.session.current.measurements
    user.press("Undo")
    assert user.wb.kernel is user.wb.start


def test_all_but_running_works_without_a_device(use, monkeypatch):
    monkeypatch.setenv("XFBENCH_DEVICE", "no such device")
    user = use(matmul())
    user.send(action="hello")
    user.press("Check")
    assert "No working device" in user.text("outcomes") and "proved" in user.text("status")
    assert "no device" in user.text("toolbar")
    with pytest.raises(xb.DeviceError):
        runtime.find_device()


@pytest.mark.device
def test_a_device_is_found_when_it_comes_back_or_is_chosen(use, monkeypatch):
    real = runtime.devices
    monkeypatch.setattr(runtime, "devices", lambda refresh: real() if refresh else ())
    user = use(matmul(), device="no such device")
    user.send(action="hello")
    assert "no device" in user.text("toolbar")
    user.press("Look again")
    assert "choose one" in user.text("toolbar")
    user.change("Device", 0)
    user.press("Check")
    assert "matches" in user.text("outcomes")


@pytest.mark.device
def test_given_inputs_set_the_sizes_and_random_data_fills_the_rest(use):
    user = use(matmul(), {"m": 4}, inputs={"a": [[1.0] * 5] * 3})
    user.press("Time")
    assert user.wb.sizes == {"n": 3, "m": 4, "l": 5} and "µs" in user.text("history")


def test_code_that_takes_for_ever_is_not_generated_in_this_process(use, monkeypatch):
    monkeypatch.setattr(work, "call", lambda *_: hang())
    monkeypatch.setattr(runtime, "check", lambda *_, **__: 1 / 0)
    user = use(matmul())
    user.press("Cancel")
    user.wb.wait(60)
    user.press("Check", "Cancel")
    assert "The check was cancelled." in user.text("outcomes")


def test_memory_and_processes_are_flat_after_500_clicks(use):
    user, me = use(xb.split_iname(stencil(), "i", 4)), psutil.Process()

    def click(times):
        for number in range(times // 5):
            user.send(action="size", name="n", value=str(1000 + times + number))
            user.send(action="select", kind="loop", name="t")
            user.send(action="tab", name=("Domain", "OpenCL", "Dependences")[number % 3])
            user.send(action="undo")
            user.send(action="redo")
        user.wb.wait()
        gc.collect()
        return me.memory_info().rss, len(user.wb.session.nodes), threading.active_count()

    before, after = click(100), click(500)
    assert after[0] - before[0] < 20e6 and after[1] == before[1] and after[2] <= before[2] + 4
    assert len(workers.pids("views")) <= 2 and len(workers.pids("proof")) <= 2


def test_a_notebook_run_by_a_program_keeps_the_latest_picture_and_no_process(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", xb.__path__[0].rpartition("/")[0])
    cells = [
        "import psutil, xfbench as xb\nfrom tests.views.kernels import *",
        "wb = xb.Workbench(stencil())\nwb",
        "wb.apply(xb.interchange, 't', 'i');",
        "other = xb.Workbench(matmul()); other.wait(); other.close()",
        "assert psutil.Process().children()",
        "wb.close()\nassert not psutil.Process().children()",
    ]
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(book, store_widget_state=False)
    html, _ = nbconvert.HTMLExporter(template_name="basic").from_notebook_node(book)
    assert html.count("Workbench: ") == 1 and "refuted since step 1" in html


@pytest.mark.device
def test_the_device_shown_is_one_that_has_the_float64_which_the_kernel_needs(use, monkeypatch):
    listed, narrow = discovery._candidates, runtime.Device("narrow", "none", "gpu")
    monkeypatch.delenv("XFBENCH_DEVICE", raising=False)
    monkeypatch.setattr(discovery, "_candidates", lambda b: listed(b) if b == "c" else [narrow])
    monkeypatch.setitem(discovery._probed, narrow, "")
    user = use(xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 2*a[i]", dtypes={"a": "float64"}))
    user.send(action="hello")
    assert "narrow" in user.text("toolbar")
    assert "(C: " in user.pane("toolbar").select_one("option[selected]").text
