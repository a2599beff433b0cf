"""What other people's drivers and systems do, as far as it can be staged here."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

import xfbench as xb
from xfbench import backends, workers
from xfbench.backends.opencl import loader
from xfbench.backends.opencl.session import tick_seconds
from xfbench.runtime.device import dispatch
from xfbench.runtime.timing.forecast import require_time


def drivers():
    folder = Path(loader.driver_environment()["OCL_ICD_VENDORS"])
    return {entry.read_text().strip() for entry in folder.glob("*.icd")}


def test_one_folder_lists_the_drivers_of_conda_and_of_the_extra(tmp_path, monkeypatch):
    vendors = tmp_path / "etc/OpenCL/vendors"
    vendors.mkdir(parents=True)
    (vendors / "pocl.icd").write_text("/conda/libpocl.so\r\n")
    monkeypatch.setattr(loader, "bundled_driver", lambda: "/extra/libintelocl.so")
    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path))
    both = {"/conda/libpocl.so", "/extra/libintelocl.so"}
    assert both <= drivers()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(vendors))
    assert both == drivers()
    monkeypatch.setenv("OCL_ICD_VENDORS", made := loader.driver_environment()["OCL_ICD_VENDORS"])
    assert loader.driver_environment()["OCL_ICD_VENDORS"] == made


@pytest.mark.parametrize("tick", [1e-9, 125e-9 / 3])
def test_the_unit_of_a_clock_is_found_by_the_hosts(tick, monkeypatch):
    now = [0.0]

    def wait(seconds):
        now[0] += seconds

    def stamp():
        wait(1e-4)
        return int(now[0] / tick)

    monkeypatch.setattr(time, "sleep", wait)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    assert tick_seconds(stamp) == pytest.approx(tick, rel=0.01)


def test_apple_silicon_has_no_float64_and_a_watchdog():
    handle = MagicMock(type=4, extensions="cl_APPLE_gl_sharing", host_unified_memory=1)
    handle.configure_mock(
        name="Apple M2", preferred_vector_width_double=1, native_vector_width_float=1
    )
    device = loader.describe(handle)
    assert (device.fp64, device.watchdog) == (False, 2)


def test_a_launch_that_a_watchdog_would_reset_is_not_started(device):
    k = xb.make_kernel("{[i]: 0<=i<400000000000}", "s[0] = sum(i, a[i % 8])")
    code, laptop = backends.build(k), replace(device, watchdog=2.0)
    with pytest.raises(workers.TimedOut, match="may reset this GPU"):
        require_time(k, code, {}, laptop, 90)


def test_on_windows_the_import_says_what_to_do():
    code = "import sys; sys.platform = 'win32'; import xfbench"
    environment = os.environ | {"PYTHONPATH": str(Path(xb.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"ImportError" in done.stderr and b"WSL2" in done.stderr


@pytest.mark.device
@pytest.mark.both_drivers
@pytest.mark.parametrize(("dtype", "twin"), [("int8", "uchar4"), ("int16", "ushort4")])
def test_narrow_vectors_wrap_as_unsigned(dtype, twin):
    k = xb.make_kernel("{[i]: 0<=i<8}", "o[i] += a[i]*a[i] - s[0]*s[1]", dtypes={"a,o,s": dtype})
    k = xb.split_iname(k, "i", 4, inner_tag="vec")
    assert f"as_{twin}(" in xb.generate_opencl(k)
    a = np.arange(8, dtype=dtype) + (np.iinfo(dtype).max - 7)
    found = xb.run(k, {"a": a, "o": a.copy(), "s": a[:2]})["o"]
    assert found.tolist() == (a + a * a - a[:1] * a[1:2]).tolist()


def test_a_notice_points_at_the_users_line(device, monkeypatch):
    laptop = replace(device, name="laptop", backend="opencl", extensions=())
    monkeypatch.setattr(dispatch, "working_devices", lambda *_: iter([laptop, device]))
    with pytest.warns(xb.Notice, match="instead") as notices:
        xb.check(xb.make_kernel("{[i]: 0<=i<2}", "b[i] = a[i]", dtypes={"a": "float64"}))
    assert {notice.filename for notice in notices} == {__file__}
