import errno
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import xfbench as xb
from tests.workers import jobs
from xfbench import limits, workers

ROOT = str(Path(xb.__file__).parents[1])


def call(function, *args, **kwargs):
    return workers.call(function, *args, pool="test", **kwargs)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def once_spinning(marker, action):
    threading.Thread(target=lambda: (until(marker.exists), action()), daemon=True).start()


@pytest.fixture(scope="module", autouse=True)
def _clean_up():
    yield
    workers.shutdown("test")


def test_a_worker_is_reused_and_prints_stay_off_the_channel():
    first = call(os.getpid)
    data = np.arange(3_000_000).reshape(3, -1)
    with pytest.warns(xb.Notice, match="worth knowing"):
        back = call(jobs.noisy, value=data)
    assert np.array_equal(back, data) and back.flags.writeable
    assert call(os.getpid) == first != os.getpid()


def test_errors_come_through_and_keep_the_worker():
    first = call(os.getpid)
    with pytest.raises(xb.ParseError, match="no such thing"):
        call(jobs.refuse)
    with pytest.raises(xb.WorkerError, match="ZeroDivisionError"):
        call(divmod, 1, 0)
    with pytest.raises(xb.WorkerError, match="cannot be sent"):
        call(lambda: 1)
    assert call(os.getpid) == first


def test_a_hang_is_stopped():
    first = call(os.getpid)
    with pytest.raises(workers.TimedOut, match=r"0\.1 s"):
        call(jobs.spin, timeout=0.1)
    assert gone(first)
    assert call(abs, -1) == 1


def test_a_crash_is_reported_with_its_output():
    with pytest.raises(workers.Crashed, match="the driver gave up") as crash:
        call(jobs.last_words)
    assert crash.value.signal == signal.SIGABRT
    assert call(abs, -1) == 1


def test_a_worker_killed_while_idle_is_replaced_quietly():
    os.kill(call(os.getpid), signal.SIGKILL)
    assert call(abs, -1) == 1


def test_a_worker_starts_though_the_current_folder_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert call(abs, -1) == 1


def test_running_out_of_file_descriptors_is_a_clear_error(monkeypatch):
    def refuse():
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    workers.shutdown("test")
    with monkeypatch.context() as patch:
        patch.setattr(socket, "socketpair", refuse)
        with pytest.raises(xb.WorkerError, match="Too many open files"):
            call(abs, -1)
    assert call(abs, -1) == 1


def test_another_thread_cancels(tmp_path):
    token = workers.Token()
    once_spinning(tmp_path / "on", token.cancel)
    with workers.cancellable(token):
        with pytest.raises(workers.Cancelled):
            call(jobs.spin, tmp_path / "on")
        with pytest.raises(workers.Cancelled):
            call(abs, -1)
    assert call(abs, -1) == 1


def test_an_interrupt_stops_the_work(tmp_path):
    first = call(os.getpid)
    once_spinning(tmp_path / "on", lambda: os.kill(os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        call(jobs.spin, tmp_path / "on")
    signal.signal(signal.SIGINT, previous)
    assert gone(first)
    assert call(abs, -1) == 1


def test_threads_share_a_bounded_pool_that_outlives_them():
    workers.shutdown("test")
    with ThreadPoolExecutor(6) as threads:
        seen = set(threads.map(lambda _: call(os.getpid), range(60)))
    assert len(seen) <= 2
    assert call(os.getpid) in seen


def test_warming_and_shutting_down(tmp_path):
    workers.shutdown("test")
    workers.warm("test", "json")
    workers.warm("test", "json")
    (pid,) = workers.pids("test")
    once_spinning(tmp_path / "on", lambda: workers.shutdown("test", force=True))
    with pytest.raises(workers.Cancelled):
        call(jobs.spin, tmp_path / "on")
    until(lambda: gone(pid) and not workers.pids("test"))


def test_a_worker_that_grows_is_replaced():
    first = call(jobs.leak, 1)
    assert call(jobs.leak, limits.WORKER_GROWTH_BYTES + 2**25) == first
    assert call(os.getpid) != first


@pytest.mark.parametrize("how", ["script", "stdin"])
def test_an_unguarded_parent_gives_its_own_copy_and_takes_the_worker_along(how, tmp_path):
    decoy = tmp_path / "decoy" / "xfbench"
    decoy.mkdir(parents=True)
    (decoy / "__init__.py").write_text("raise SystemExit('the wrong copy')")
    text = f"""
import os, sys
sys.path.insert(0, {ROOT!r})
from tests.workers import jobs
from xfbench import workers
sys.path.insert(0, {str(decoy.parent)!r})
print(workers.call(os.getpid), workers.call(jobs.home), flush=True)
workers.call(jobs.spin, "on")
"""
    script = tmp_path / "script.py"
    script.write_text(text)
    command = [sys.executable, str(script) if how == "script" else "-"]
    with (
        script.open() as source,
        subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, cwd=tmp_path) as parent,
    ):
        try:
            pid, home = parent.stdout.readline().decode().split(maxsplit=1)
            until((tmp_path / "on").exists)
        finally:
            parent.kill()
    assert home.strip() == xb.__file__
    until(lambda: gone(int(pid)))
