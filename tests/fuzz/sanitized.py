"""`xb.run` for the C code, as a program of its own under the sanitizers.

Each array is a block of just its length, so that the address sanitizer sees any step outside.
"""

import atexit
import os
import shutil
import subprocess
import tempfile
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

import xfbench as xb
from tests.fuzz.scripts import Bug
from xfbench import backends, runtime
from xfbench.backends.c.dialect import C11
from xfbench.backends.c.names import function_name
from xfbench.backends.c.printer import parameters_of
from xfbench.backends.fit import buffers_of
from xfbench.backends.layout import unpack
from xfbench.ir.types import DType
from xfbench.runtime.device.jobs import Job, initial_buffer

CC = os.environ.get("CC", "cc")
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
STRICT = ["-std=c11", "-pedantic-errors", "-Werror=implicit-function-declaration"]
_MAIN = """
#include <stdio.h>
#include <stdlib.h>
int main(void) {{
  void *p[{count} + 1];
  size_t n[{count} + 1];
  for (int i = 0; i < {count}; ++i)
    if (!fread(&n[i], 8, 1, stdin) || fread(p[i] = malloc(n[i]), 1, n[i], stdin) != n[i]) return 9;
  xb_tested({arguments});
  for (int i = 0; i < {count}; ++i) fwrite(p[i], 1, n[i], stdout), free(p[i]);
}}
"""
#: The leak checker needs a right to trace that containers may not give.
ENVIRONMENT = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0", "OMP_WAIT_POLICY": "passive"}


@cache
def _folder():
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="xfbench-tests-"))
    return Path(folder)


@lru_cache(1)
def _program(text):
    path = _folder() / "program"
    command = [CC, *STRICT, *SANITIZE, "-fopenmp", "-x", "c", "-", "-o", path, "-lm"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise Bug("the C does not compile", f"{done.stderr[:1500]}\n{text}")
    return path


def run(kernel, data):
    call = runtime.bind(kernel, data, None)
    runtime.require_sound(call.kernel, backend="c")
    runtime.require_valid_indices(call)
    code = backends.build(call.kernel, call.sizes, "c")
    lowered, arrays, names = code.program.kernel, buffers_of(code), parameters_of(code)
    types = dict.fromkeys(lowered.sizes, DType(code.index_type)) | {**lowered.scalars}
    job = Job(code, call.values, call.arrays)
    blocks = [
        initial_buffer(arrays[name], job)
        if name in arrays
        else np.array(job.values[name], types[name])
        for name in names
    ]
    arguments = (
        f"p[{n}]" if name in arrays else f"*({C11.types[types[name]]} *) p[{n}]"
        for n, name in enumerate(names)
    )
    text = code.source.replace(f"void {function_name(lowered.name)}(", "void xb_tested(")
    text += _MAIN.format(count=len(names), arguments=", ".join(arguments))
    given = b"".join(np.uint64(block.nbytes).tobytes() + block.tobytes() for block in blocks)
    done = subprocess.run([_program(text)], input=given, capture_output=True, env=ENVIRONMENT)
    if done.returncode or done.stderr:
        raise Bug("the sanitizers object", f"{done.stderr.decode()[:1500]}\n{code.source}")
    outputs, start = {}, 0
    for name, block in zip(names, blocks, strict=True):
        if name in arrays and arrays[name].is_output:
            flat = np.frombuffer(done.stdout, block.dtype, block.size, start)
            outputs[name] = unpack(arrays[name], flat, job.values).astype(arrays[name].dtype)
        start += block.nbytes
    return outputs


@cache
def available():
    """Whether the compiler has OpenMP and the sanitizers' libraries."""
    try:
        return run(xb.make_kernel("{[i]: 0<=i<2}", "o[i] = i"), {})["o"].tolist() == [0, 1]
    except (Bug, OSError):
        return False
