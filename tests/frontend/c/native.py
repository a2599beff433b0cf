"""Running a C function with the system's compiler, and comparing a kernel with it."""

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from xfbench.runtime import interpret

COMPILER = shutil.which("gcc") or shutil.which("cc")
HEADERS = "".join(
    f"#include <{name}.h>\n" for name in ("math", "stdint", "stdlib", "stdbool", "string")
)


def compiled(text):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "made.so"
        flags = ["-w", "-shared", "-fPIC", "-fwrapv", "-fsigned-char", "-ffp-contract=off"]
        command = [COMPILER, *flags, "-x", "c", "-", "-o", library, "-lm"]
        subprocess.run(command, input=HEADERS + text, text=True, check=True)
        return ctypes.CDLL(str(library))


def call(function, arguments):
    """The arrays after a call. `arguments` are arrays and NumPy's scalars, in order."""
    arrays = {name: value.copy() for name, value in arguments.items() if value.ndim}
    function(
        *(
            ctypes.c_void_p(arrays[name].ctypes.data)
            if value.ndim
            else np.ctypeslib.as_ctypes_type(value.dtype)(value.item())
            for name, value in arguments.items()
        )
    )
    return arrays


def assert_agrees(kernel, function, arguments, rtol=0.0, run=interpret):
    expected, found = call(function, arguments), run(kernel, arguments)
    for name, values in expected.items():
        ours = found.get(name, arguments[name])
        assert ours.dtype == values.dtype
        if rtol:
            np.testing.assert_allclose(ours, values, rtol=rtol, atol=rtol, err_msg=name)
        else:
            np.testing.assert_array_equal(ours, values, err_msg=name)
