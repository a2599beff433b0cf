import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import xfbench as xb
from xfbench import workers
from xfbench.backends.opencl import loader
from xfbench.runtime import Device, find_device
from xfbench.runtime.device import contexts, discovery, dispatch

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
    monkeypatch.setattr(discovery, "_candidates", lambda name: [broken, sound] * (name == "opencl"))
    monkeypatch.setattr(discovery, "on_device", probe)
    assert find_device() == find_device() == sound
    assert tried == ["broken", "sound", "sound"]
    with pytest.raises(xb.DeviceError, match="does not work: unknown target CPU"):
        find_device("gpu")


def test_a_device_that_is_taken_away(device, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(loader, "bundled_driver", lambda: None)
        patch.setenv("OCL_ICD_VENDORS", str(tmp_path))
        patch.delenv("OCL_ICD_FILENAMES", raising=False)
        with pytest.raises(contexts.DeviceLost, match="no longer there"):
            xb.run(DOUBLE, {"a": [1.0]}, device=device)
        with pytest.raises(xb.DeviceError, match=r"xfbench\[cpu\]"):
            find_device(backend="opencl")
        patch.delenv("XFBENCH_DEVICE", raising=False)
        assert works() and find_device().backend == "c" and "pocl-opencl-icd" in str(xb.devices())
        patch.setenv("CC", "abacus")
        with pytest.raises(xb.DeviceError, match=r"xfbench\[cpu\](.|\n)*apt install gcc"):
            works()
        assert "kernel" in xb.generate_opencl(DOUBLE)
    assert works()


@pytest.mark.both_drivers
def test_a_hang_is_stopped_and_the_next_call_works():
    with pytest.raises(workers.TimedOut, match=r"did not end within 0\.5 s"):
        xb.run(ENDLESS, {"count": [2**31 - 1]}, timeout=0.5)
    assert works()


def builds_end_with(monkeypatch, *call):
    """Makes each optimised build end the worker with this call. Gives the builds' options."""
    builds = []

    def on_device(function, device, *args, timeout):
        if function is contexts.compile_code:
            builds.append(args[1])
            if not args[1]:
                workers.call(*call, pool="device")
        return discovery.on_device(function, device, *args, timeout=timeout)

    monkeypatch.setattr(dispatch, "on_device", on_device)
    monkeypatch.setattr(dispatch, "_crashing", set())
    return builds


@pytest.mark.parametrize("ending", [(os.abort,), (signal.raise_signal, signal.SIGALRM)])
def test_code_that_crashes_the_optimiser_is_run_without_it_and_not_timed(monkeypatch, ending):
    builds = builds_end_with(monkeypatch, *ending)
    with pytest.warns(xb.Notice, match="runs unoptimised"):
        assert works()
    result = xb.check(DOUBLE, sizes={"n": 3})
    assert result.ok and "ran unoptimised" in str(result)
    with pytest.raises(xb.WorkerError, match="crashes when it optimises"):
        xb.benchmark(DOUBLE, {"n": 3})
    assert builds.count(()) == 1


def test_a_build_that_is_killed_is_not_blamed_on_the_optimiser(monkeypatch):
    builds = builds_end_with(monkeypatch, signal.raise_signal, signal.SIGKILL)
    with pytest.raises(workers.Crashed, match="could not build"):
        works()
    assert builds == [()] and not dispatch._crashing


def test_a_kernel_that_crashes_the_optimiser_of_intels_runtime():
    domains = [
        "{[i]: 2 <= i < m}",
        "{[p, k0]: 2 <= p < m and 0 <= k0 < 6}",
        "{[x, k1, k2]: 2 <= x < m and 0 <= k1 < n and 1 <= k2 < 2}",
    ]
    text = """
        <float32> total = B[1, 1]
        for i
            o0[0] += B[i - 1, 0]
            total += max(o0[i], B[i, 1])
        end
        o0[0] = total
        for p
            <> s = b[p - 1] + o0[p] + sum(k0, E[p, k0]*g[ix[p]])
            o1[p] = s*a[p - 1]
        end
        for x
            if d[x] > 0
                o1[x] = product([k1, k2], E[x + 1, k2 - 1]) + (o1[x] + B[x - 1, 0])
            end
        end
    """
    dtypes = {"B,o0,b,E,g,o1,a": "float32", "ix,d": "int32"}
    k = xb.make_kernel(domains, text, dtypes=dtypes, shapes={"g": "5"}, assumptions="n >= 1")
    k = xb.distribute(xb.split_iname(k, "p", 4, inner_tag="ilp.seq"), "k2")
    assert xb.check(k, sizes={"n": 2, "m": 9}).ok


def test_a_worker_killed_in_a_run(monkeypatch):
    from xfbench.runtime.calls import running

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
