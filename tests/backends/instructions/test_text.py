"""The text of instructions, for compilers that need no GPU."""

import shutil
import subprocess
from dataclasses import replace

import pytest

import xfbench as xb
from tests.backends.instructions.kernels import direct, staged
from xfbench.backends import build
from xfbench.backends.opencl import launcher
from xfbench.backends.opencl.drivers import for_all_drivers
from xfbench.runtime import load_opencl

CLANG = shutil.which("clang") or shutil.which("clang-15")


@pytest.mark.skipif(not CLANG, reason="clang is not installed")
@pytest.mark.parametrize("capability", [75, 80])
def test_exported_opencl_has_the_instruction_where_the_device_does(capability):
    text = for_all_drivers(build(staged("mma.m16n8k16.bf16", extents=(32, 16, 32)))).source
    target = "-x cl -cl-std=CL1.2 -target nvptx64-nvidia-nvcl -Xclang -finclude-default-header"
    # NVIDIA's compiler knows `asm`, and clang only its other spelling.
    macros = f"-D__NV_CL_C_VERSION=120 -DXB_CAPABILITY={capability} -Dasm=__asm__"
    command = [CLANG, *target.split(), *macros.split(), "-S", "-o", "-", "-"]
    ptx = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert ("ldmatrix" in ptx) == ("mma.sync" in ptx) == (capability == 80)


def test_cuda_compiles_for_a_gpu_that_lacks_the_instruction():
    pytest.importorskip("cuda.bindings")
    from xfbench.backends.cuda.nvrtc import compile_cuda

    text = xb.generate_cuda(direct("mma.m16n8k4.f64", extents=(16, 8, 4)))
    assert compile_cuda(text, 80).image


@pytest.mark.device
def test_opencl_is_built_with_the_capability_of_its_device(monkeypatch):
    def refuse(context, handle, source, options):
        raise LookupError(*options)

    describe, cl = launcher.describe, load_opencl()
    monkeypatch.setattr(launcher, "describe", lambda h: replace(describe(h), capability=86))
    monkeypatch.setattr(launcher, "build_program", refuse)
    code = build(direct("mma.m16n8k16.f16", extents=(16, 8, 16)))
    with pytest.raises(LookupError, match="-DXB_CAPABILITY=86"):
        launcher.Launcher(code, cl.create_some_context(interactive=False))
