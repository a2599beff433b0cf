"""Exported launchers on device arrays, and the host function of a `.cu` file."""

import ctypes
import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import xfbench as xb
from tests.backends.cuda import emulator
from tests.runtime.compiled.kinds import kind_named, need_gpu
from tests.runtime.compiled.test_arrays import floats, kernel

pytestmark = pytest.mark.device


def launcher(k, path):
    file = xb.export(k, path, launcher=True)[1]
    assert "import xfbench" not in (text := file.read_text()) and "from xfbench" not in text
    spec = importlib.util.spec_from_file_location("k_launcher", file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("name", ["pyopencl", "interface-cuda", "torch-cuda", "cupy-cuda"])
def test_a_launcher_builds_once_and_takes_device_arrays(tmp_path, name):
    kind, path = kind_named(name), tmp_path / ("k.cu" if "cuda" in name else "k.cl")
    f, y = launcher(kernel("axpy"), path).compile(), kind.put(floats(10))
    assert f(a=kind.put(floats(10)), y=y, s=2)["y"] is y
    path.unlink()
    f({"a": kind.put(floats(10)), "y": y}, s=1)
    for message, a in {
        "share memory": y,
        r"a is float64\(10,\), not float32": kind.put(np.ones(10)),
        "a has the strides": kind.put(floats(20))[::2],
        "a is not on the device": floats(10),
    }.items():
        with pytest.raises(ValueError, match=message):
            f(a=a, y=y, s=1)
    assert kind.get(y).tolist() == (4 * floats(10)).tolist()
    if kind.makes_results:
        data = np.asfortranarray(floats(5, 5).astype("int16"))
        a = kind.put(data)
        o = launcher(kernel("lower"), path).compile()(a=a)["o"]
        assert type(o) is type(a)
        assert [kind.get(o[i]).tolist() for i in range(5)] == np.tril(data + 1).tolist()


def demanding():
    """A host loop, a temporary, 64 KB of shared memory and a grid on y, in one kernel."""
    k = xb.make_kernel(
        ["{[t]: 0<=t<steps}", "{[g,i,j]: 0<=g<n and 0<=i,j<16000}", "{[p]: 0<=p<n}"],
        """
        for t
          <> row[i] = u[g] + i
          <> v[g] = row[15999] + row[3]
          u[p] = v[n - 1 - p] + s*t
        end
        """,
        dtypes={"u,s": "int32"},
        assumptions="n >= 2",
        name="sweep",
    )
    k = xb.tag_inames(xb.split_iname(k, "i", 32, inner_tag="l.0"), "g:g.1, p:g.0")
    return xb.set_temporary_address_space(k, "row", "local")


def swept(u, steps, s):
    for t in range(steps):
        u = (2 * u + 16002)[::-1] + s * t
    return u.tolist()


def test_the_launcher_of_cuda_on_host_arrays(tmp_path):
    need_gpu()
    module, u = launcher(demanding(), tmp_path / "k.cu"), np.arange(5, dtype="int32")
    assert module.run({"u": u, "steps": 3, "s": 7})["u"].tolist() == swept(np.arange(5), 3, 7)
    assert module.compile(0)(u=u, steps=1, s=0)["u"] is u
    assert u.tolist() == swept(np.arange(5), 1, 0)


#: The little of CUDA's runtime that a host function uses, on the stand-in's threads.
RUNTIME = """
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorInvalidConfiguration = 9 };
enum { cudaFuncAttributeMaxDynamicSharedMemorySize };
typedef void *cudaStream_t;
static unsigned allowed = 49152, failure;
cudaError_t cudaGetLastError() { return (cudaError_t) failure; }
template <class F> cudaError_t cudaFuncSetAttribute(F, int, int n) { allowed = n; return cudaSuccess; }
template <class T> cudaError_t cudaMallocAsync(T **p, long n, void *) { *p = (T *) malloc(n); return cudaSuccess; }
void cudaFreeAsync(void *p, void *) { free(p); }
template <class F> void chevrons(dim3 blocks, dim3 threads, unsigned shared, void *, F call) {
  static F *held;
  held = &call, body = [] { (*held)(); };
  failure = shared > allowed ? 1 : grid(blocks, threads, shared);
}
"""  # noqa: E501


def test_the_host_function_launches_what_run_does(tmp_path):
    text = xb.export(demanding(), tmp_path / "k.cu")[0].read_text()
    assert "// Verdict: proved" in text
    text = re.sub(r"(::\w+)<<<(.*)>>>(.*);", r"chevrons(\2, [&] { \1\3; });", text)
    launch, u = emulator.built(text, RUNTIME).launch_sweep, np.arange(5, dtype="int32")
    launch.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_int, *[ctypes.c_void_p] * 2]
    assert "launch_sweep(long steps, long n, int s, int *u, cudaStream_t xb_stream)" in text
    assert launch(3, 1, 7, u.ctypes.data, None) == 1
    assert launch(3, 5, 7, u.ctypes.data, None) == 0
    assert u.tolist() == swept(np.arange(5), 3, 7)


MAIN = """
#include <cstdio>
extern "C" cudaError_t launch_sweep(long steps, long n, int s, int *u, cudaStream_t stream);
int main() {
  int u[] = {0, 1, 2, 3, 4}, *on_device;
  cudaStream_t stream;
  if (cudaStreamCreate(&stream) || cudaMalloc(&on_device, sizeof u)) return 2;
  cudaMemcpy(on_device, u, sizeof u, cudaMemcpyHostToDevice);
  if (launch_sweep(3, 5, 7, on_device, stream) || cudaStreamSynchronize(stream)) return 1;
  cudaMemcpy(u, on_device, sizeof u, cudaMemcpyDeviceToHost);
  for (int each : u) printf("%d ", each);
}
"""


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_nvcc_builds_the_export(tmp_path):
    xb.export(demanding(), tmp_path / "k.cu")
    (tmp_path / "main.cu").write_text(f'#include "k.cu"\n{MAIN}')
    command = ["nvcc", "-arch=sm_75", "-Werror=all-warnings", "main.cu"]
    subprocess.run(command, cwd=tmp_path, check=True)
    if shutil.which("nvidia-smi"):
        done = subprocess.run(tmp_path / "a.out", check=True, capture_output=True, text=True)
        assert list(map(int, done.stdout.split())) == swept(np.arange(5), 3, 7)


@pytest.mark.parametrize("name", ["pyopencl", "interface-cuda", "torch-cuda"])
def test_a_launcher_takes_bfloat16(tmp_path, name):
    kind, path = kind_named(name), tmp_path / ("k.cu" if "cuda" in name else "k.cl")
    module, data = launcher(kernel("bfloat16"), path), floats(16).astype("bfloat16")
    o = module.compile()(a=kind.put(data), o=kind.put(np.zeros_like(data)), s=0.1, n=2)["o"]
    assert kind.get(o).tolist() == (data * data.dtype.type(0.1)).tolist()
    assert module.run({"a": floats(16), "s": 0.1, "n": 2})["o"].tolist() == kind.get(o).tolist()
    assert "import ml_dtypes" in Path(module.__file__).read_text()
