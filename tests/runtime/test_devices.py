import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import xfbench as xb
from xfbench import workers
from xfbench.runtime import Device, contexts, discovery, drivers, find_device

pytestmark = [pytest.mark.device, pytest.mark.filterwarnings("ignore::xfbench.Notice")]

DOUBLE = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 2*a[i]")
#: Its length is read from data, so nothing can tell beforehand that it will not end.
ENDLESS = xb.make_kernel(
    ["{[r]: 0<=r<1}", "{[e]: 0<=e<m}"], "for r\n<> m = count[r]\no[r] = sum(e, sin(e))\nend"
)


def works():
    return xb.run(DOUBLE, {"a": [1.0]})["o"].tolist() == [2]


def test_choosing_a_device(device, monkeypatch):
    found = xb.devices()
    assert device.works and device.compute_units >= 1 and device.vector_width >= 1
    assert device.name in str(found)
    assert find_device(device.platform).platform == device.platform
    assert find_device(len(found) - 1) == found[-1]
    monkeypatch.setenv("XFBENCH_DEVICE", "abacus")
    with pytest.raises(xb.DeviceError, match=r"XFBENCH_DEVICE='abacus'(.|\n)*The devices are"):
        works()
    assert xb.run(DOUBLE, {"a": [1.0]}, device=device.kind)["o"].tolist() == [2]


def test_a_gpu_comes_first_and_a_platform_before_a_name():
    pocl = Device("pthread-Intel(R) Xeon", "Portable Computing Language")
    intel = Device("Xeon", "Intel(R) OpenCL")
    emulator = Device("FPGA Emulation Device", "Intel(R) FPGA Emulation Platform", "accelerator")
    gpu = Device("H100", "NVIDIA CUDA", "gpu")
    ranked = sorted([emulator, pocl, intel, gpu], key=discovery._rank)
    assert ranked == [gpu, intel, pocl, emulator]
    for word, wanted in {"intel": intel, "POCL": pocl, "h100": gpu, "cpu": intel}.items():
        assert next(discovery._matching(word, ranked)) == wanted


def test_a_device_that_builds_nothing_is_passed_over(cache, monkeypatch):
    broken, sound = Device("broken", "first", "gpu"), Device("sound", "second")
    tried = []

    def probe(function, device, timeout):
        tried.append(device.name)
        if device == broken:
            raise xb.DeviceError("unknown target CPU")
        if tried.count("sound") == 1:
            raise workers.Crashed("killed")

    monkeypatch.delenv("XFBENCH_DEVICE", raising=False)
    monkeypatch.setattr(discovery, "_candidates", lambda: [broken, sound])
    monkeypatch.setattr(discovery, "on_device", probe)
    assert find_device() == find_device() == sound
    assert tried == ["broken", "sound", "sound"]
    with pytest.raises(xb.DeviceError, match="does not work: unknown target CPU"):
        find_device("gpu")


def test_a_device_that_is_taken_away(device, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(drivers, "bundled_driver", lambda: None)
        patch.setenv("OCL_ICD_VENDORS", str(tmp_path))
        patch.delenv("OCL_ICD_FILENAMES", raising=False)
        with pytest.raises(contexts.DeviceLost, match="no longer there"):
            xb.run(DOUBLE, {"a": [1.0]}, device=device)
        with pytest.raises(xb.DeviceError, match=r"xfbench\[cpu\]"):
            works()
        assert not xb.devices() and "pocl-opencl-icd" in str(xb.devices())
        assert "kernel" in xb.generate_opencl(DOUBLE)
    assert works()


@pytest.mark.both_drivers
def test_a_hang_is_stopped_and_the_next_call_works():
    with pytest.raises(workers.TimedOut, match=r"did not end within 0\.5 s"):
        xb.run(ENDLESS, {"count": [2**31 - 1]}, timeout=0.5)
    assert works()


def test_a_worker_killed_in_a_run(monkeypatch):
    from xfbench.runtime import running

    def killed_soon(*args, carry_out=running.carry_out):
        threading.Timer(0.5, os.kill, (*workers.pids("device"), signal.SIGKILL)).start()
        return carry_out(*args)

    with monkeypatch.context() as patch:
        patch.setattr(running, "carry_out", killed_soon)
        with pytest.raises(workers.Crashed, match=r"The run on .* crashed"):
            xb.run(ENDLESS, {"count": [2**31 - 1]})
    assert works()


def test_two_processes_share_a_cache_that_is_then_corrupted(cache):
    script = (
        "import xfbench as xb; k = xb.make_kernel('{[i]: 0<=i<2}', 'o[i] = i');"
        "assert xb.run(k, unsafe=True)['o'].tolist() == [0, 1]"
    )

    def together(count):
        root = Path(xb.__file__).parents[1]
        started = [subprocess.Popen([sys.executable, "-c", script], cwd=root) for _ in range(count)]
        return [process.wait() for process in started]

    assert together(2) == [0, 0]
    (marker,) = (path for path in cache.rglob("*") if path.is_file())
    marker.unlink()
    marker.parent.rmdir()
    marker.parent.write_bytes(b"\xff" * 99)
    assert together(1) == [0]
