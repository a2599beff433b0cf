"""The CUDA text, and NVRTC on it. No GPU is needed."""

import re
import subprocess
import sys

import pytest

import xfbench as xb
from tests.fuzz.trial import Options, script_of
from xfbench.backends import build
from xfbench.backends.cuda.nvrtc import compile_cuda
from xfbench.ir.operators import FLOAT_FUNCTIONS

pytest.importorskip("cuda.bindings")


def compiled_together(texts):
    """Starting NVRTC costs more than a small kernel does. Each text gets a namespace."""
    parts = (f"namespace n{n} {{\n{text}\n}}" for n, text in enumerate(texts))
    return compile_cuda("\n".join(parts).replace('extern "C" ', ""), 90, ["--Ofast-compile=max"])


def test_nvrtc_compiles_the_gallery():
    texts = [xb.generate_cuda(entry.scheduled) for entry in xb.gallery.entries()]
    assert compiled_together(texts).image.count(b".text.") >= len(texts)


@pytest.mark.filterwarnings("ignore::xfbench.Notice")
def test_nvrtc_compiles_the_fuzzers_kernels():
    texts = []
    for seed in range(300, 325):
        try:
            texts.append(xb.generate_cuda(script_of(seed, Options(), [])[0]))
        except xb.CodegenError:
            continue
    assert compiled_together(texts).image.count(b".text.") >= len(texts) > 20


def test_names_that_cuda_or_its_library_has():
    names = ["threadIdx", "class", "EOF", "cudaStreamDefault", "y1", "xb_shared", "float2", "new"]
    text = "\n".join(f"{name}[blockIdx] = sqrt(this[blockIdx]) + INT_MAX" for name in names[2:])
    k = xb.make_kernel("{[blockIdx]: 0<=blockIdx<threadIdx}", text, name="gamma")
    text = xb.generate_cuda(xb.tag_inames(k, "blockIdx:g.0"))
    assert b"gamma_kernel" in compile_cuda(text, 90).image


def test_aligned_vectors_are_loaded_and_stored_whole():
    k = xb.make_kernel("{[i]: 0<=i<8*n}", "o[i] = a[i] + b[i + 1]", dtypes={"a,b": "float32"})
    k = xb.split_iname(k, "i", 8, outer_tag="g.0", inner_tag="vec")
    # For an architecture that it does not know, NVRTC gives PTX.
    ptx = compile_cuda(xb.generate_cuda(k), 99).image.decode()
    assert [len(re.findall(rf"{op}\.global\S*\.v4\.", ptx)) for op in ("ld", "st")] == [2, 2]
    code = build(k, None, "cuda")
    (line,) = code.lines_of(k.statements[0].id)
    assert "xb_in0" in code.source.split("\n")[line]


def test_the_faults_of_nvidias_compiler_are_worked_round():
    text = "o[p] = max(j, -a[p+1,j] - a[p,j])"
    k = xb.make_kernel("{[p,j]: 0<=p<m and 0<=j<n}", text, dtypes={"a": "int32"})
    ptx = compile_cuda(xb.generate_cuda(k), 99).image.decode()
    assert "xb_opaque_p" in xb.generate_cuda(k)
    assert "ld.const" in ptx and "xor.b32" in ptx


def test_a_missing_driver_or_extra_says_what_to_install():
    program = """
import sys, ctypes, xfbench as xb
from xfbench.backends.cuda import driver
sys.modules["cuda.bindings.driver"] = None
def absent(name): raise OSError(name)
for ctypes.CDLL in (absent, str):
    try: driver.list_devices()
    except xb.DeviceError as error: print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    no_driver, no_extra = done.stdout.splitlines()
    assert "NVIDIA GPU, its driver" in no_driver
    assert no_extra.endswith('pip install "xfbench[cuda]"')


def test_no_function_of_float32_is_computed_in_double_precision():
    # CUDA's own sines reduce a huge angle with one product of doubles.
    names = FLOAT_FUNCTIONS.keys() - {"sin", "cos", "tan"}
    calls = [f"{name}({', '.join(['a[i]'] * FLOAT_FUNCTIONS[name])})" for name in sorted(names)]
    calls += ["a[i] ** a[i]", "a[i] % 3", "a[i] // 3", "min(abs(a[i]), 2)", "sign(a[i])"]
    lines = [f"o{n}[i] = {call}" for n, call in enumerate(calls)]
    k = xb.make_kernel("{[i]: 0<=i<1}", lines, dtypes={"a": "float32"})
    assert b".f64" not in compile_cuda(xb.generate_cuda(k), 99).image
