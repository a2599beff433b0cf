"""A worker that is killed in the middle of a proof or a build."""

import pytest

import xfbench as xb
from tests.workers.jobs import get_killed
from xfbench import runtime


@pytest.mark.parametrize(
    ("job", "work"),
    [
        ("verify.proving.judge", xb.prove),
        pytest.param(
            "runtime.device.contexts.compile_code", runtime.build_log, marks=pytest.mark.device
        ),
    ],
)
def test_the_error_is_clear_and_the_next_call_works(job, work, monkeypatch):
    k = xb.make_kernel("{[i]: 0<=i<n}", f"killed_in_{work.__name__}[i] = i")
    with monkeypatch.context() as patch:
        patch.setattr(f"xfbench.{job}", get_killed)
        with pytest.raises(xb.WorkerError, match=r"(?i)killed"):
            work(k)
    work(k)
    assert xb.prove(k).status == "proved"
