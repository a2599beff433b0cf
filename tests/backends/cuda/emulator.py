"""A stand-in for NVIDIA's driver, so that the CUDA back end is tested where there is no GPU.

The real bindings load it as `libcuda.so.1`, and the real NVRTC compiles each text. The text is then
built again by the host's compiler, against `emulator.h`, and that is what runs. The driver's rules
are kept: a current context, the limits of a launch, and memory that was allocated.

    LD_LIBRARY_PATH=$(python -m tests.backends.cuda.emulator FOLDER) python -m tests.fuzz ...
"""

import ctypes
import itertools
import math
import re
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, NOT_FOUND, UNKNOWN = 1, 2, 201, 500, 999
CONTEXT, MEMORY, STATIC_SHARED, MOST_SHARED = 0xC0, 2**33, 48 * 1024, 227 * 1024
#: Those of an H100, by their numbers in `CUdevice_attribute`.
ATTRIBUTES = {1: 1024, 2: 1024, 3: 1024, 4: 64, 16: 132, 38: 50 * 2**20, 75: 9, 76: 0}
ATTRIBUTES[97] = MOST_SHARED
_STUB = """
extern void *PyImport_ImportModule(), *PyObject_CallMethod(), *PyLong_AsVoidPtr();
extern int PyGILState_Ensure(void), PyRun_SimpleStringFlags();
extern void PyGILState_Release(int);
int cuGetProcAddress_v2(char const *name, void **found, int version, long flags, void *status) {
  static void *module;
  int state = PyGILState_Ensure();
  if (!module) {
    PyRun_SimpleStringFlags("import sys; sys.path.append('ROOT')", 0);
    module = PyImport_ImportModule("tests.backends.cuda.emulator");
  }
  *found = PyLong_AsVoidPtr(PyObject_CallMethod(module, "address_of", "s", name));
  PyGILState_Release(state);
  return 0;
}
"""

#: What was asked of the streams, for tests to read.
log = []
allocations, _calls, _objects, _numbers = {}, {}, {}, itertools.count(0x1000, 0x10)
_thread, _running = threading.local(), threading.Lock()


def install(folder):
    """Build `libcuda.so.1` in `folder`."""
    command = ["cc", "-std=gnu11", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-"]
    text = _STUB.replace("ROOT", str(HERE.parents[2]))
    subprocess.run([*command, "-o", Path(folder, "libcuda.so.1")], input=text.encode(), check=True)
    return folder


_ASM = re.compile(r'asm(?: volatile)?\("(\w+)\.?(\S*?)(?: ([^"]*))?;"((?:[^()]|\([^()]*\))*)\)')
_WAITS = re.compile(r"__sync|_sync\b|\.sync|\bsync\.")
_REGISTERS = {
    "h": "unsigned short",
    "r": "unsigned",
    "l": "unsigned long",
    "f": "float",
    "d": "double",
}


def _as_call(asm):
    """One instruction of inline PTX as a call into `ptx.h`, with its operands in order."""
    opcode, form, written, bound = asm.groups("")
    values = [
        name if output else f"({_REGISTERS[kind]}) ({name})"
        for output, kind, name in re.findall(r'"([=+]?)(\w)"\(([^()]*)\)', bound)
    ]
    operands = (values[int(x[1:])] if x[0] == "%" else x for x in re.findall(r"%?\d+", written))
    return f'ptx::{opcode}("{form}"' + "".join(f", {operand}" for operand in operands) + ")"


def built(source, extra=""):
    """CUDA text as a library for the host, with `run_NAME` for each kernel."""
    names = re.findall(r"__global__(?: __launch_bounds__\(\d+\))?\s+void (\w+)\(", source)
    source = re.sub(r"extern __shared__ .* xb_shared\[\];", "", source)
    source = re.sub(r'asm\("" : "\+l"', 'asm("" : "+r"', source)
    source = _ASM.sub(_as_call, source.replace("\\\n", ""))
    entries = "".join(f"EMULATED({name})\n" for name in names)
    flags = "-O0 -w -shared -fPIC -nostdlib -fsanitize=alignment -fsanitize-undefined-trap-on-error"
    flags += " -DBARRIERS" * bool(_WAITS.search(source))
    flags += " -D__CUDACC_RTC__" * (not extra)
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "c++",
            *flags.split(),
            "-include",
            HERE / "emulator.h",
            "-xc++",
            "-",
            "-lm",
            "-lc",
        ]
        text = f"{extra}\n{source}\n{entries}".encode()
        subprocess.run([*command, "-lgcc", "-o", f"{folder}/k.so"], input=text, check=True)
        return ctypes.CDLL(f"{folder}/k.so")


def address_of(name):
    return ctypes.cast(_calls[name], c_void_p).value if name in _calls else 0


def _contexts():
    return _thread.__dict__.setdefault("contexts", [])


def call(*types, context=True):
    def register(function):
        def guarded(*arguments):
            try:
                return INVALID_CONTEXT if context and not _contexts() else function(*arguments) or 0
            except Exception:
                traceback.print_exc()
                return UNKNOWN

        _calls[function.__name__] = CFUNCTYPE(c_int, *types)(guarded)

    return register


def _handle(out, value):
    out[0] = number = next(_numbers)
    _objects[number] = value


def _allocated(address, length):
    blocks = list(allocations.items())
    return any(start <= address <= start + block.size - length for start, block in blocks)


Out, Count = POINTER(c_void_p), POINTER(c_int)


@call(c_uint, context=False)
def cuInit(flags):
    from cuda.bindings import nvrtc

    create = nvrtc.nvrtcCreateProgram

    def noting(source, *rest):
        _thread.source = source.decode()
        return create(source, *rest)

    nvrtc.nvrtcCreateProgram = noting


@call(Count, context=False)
def cuDriverGetVersion(out):
    out[0] = 13000


@call(Count, context=False)
def cuDeviceGetCount(out):
    out[0] = 1


@call(Count, c_int, context=False)
def cuDeviceGet(out, number):
    out[0] = number
    return INVALID_VALUE if number else 0


@call(c_void_p, c_int, c_int, context=False)
def cuDeviceGetName(out, length, device):
    ctypes.memmove(out, b"Stand-in GPU\0", 13)


@call(POINTER(c_size_t), c_int, context=False)
def cuDeviceTotalMem(out, device):
    out[0] = MEMORY


@call(Count, c_int, c_int, context=False)
def cuDeviceGetAttribute(out, attribute, device):
    out[0] = ATTRIBUTES[attribute]


@call(Out, c_int, context=False)
def cuDevicePrimaryCtxRetain(out, device):
    out[0] = CONTEXT


@call(Out, context=False)
def cuCtxGetCurrent(out):
    out[0] = (_contexts() or [None])[-1]


@call(c_void_p, context=False)
def cuCtxPushCurrent(context):
    _contexts().append(context)


@call(Out)
def cuCtxPopCurrent(out):
    out[0] = _contexts().pop()


@call()
def cuCtxSynchronize():
    log.append(("wait",))


@call(Out, c_size_t)
def cuMemAlloc(out, length):
    if not 0 < length <= MEMORY:
        return OUT_OF_MEMORY if length else INVALID_VALUE
    block = np.full(length + 256, 0xAB, np.uint8)
    block = block[-block.ctypes.data % 256 :][:length]
    out[0] = block.ctypes.data
    allocations[block.ctypes.data] = block
    log.append(("allocate", length))


@call(c_void_p)
def cuMemFree(address):
    del allocations[address]


@call(Count, c_int, c_void_p, context=False)
def cuPointerGetAttribute(out, attribute, address):
    out[0] = 0
    return 0 if attribute == 9 and _allocated(address, 0) else INVALID_VALUE


def _copy(target, source, length, *on_device):
    if length and not all(_allocated(address, length) for address in on_device):
        return INVALID_VALUE
    ctypes.memmove(target, source, length)


@call(c_void_p, c_void_p, c_size_t)
def cuMemcpyHtoD(target, source, length):
    return _copy(target, source, length, target)


@call(c_void_p, c_void_p, c_size_t)
def cuMemcpyDtoH(target, source, length):
    log.append(("wait",))
    return _copy(target, source, length, source)


@call(c_void_p, c_void_p, c_size_t, c_void_p)
def cuMemcpyDtoDAsync(target, source, length, stream):
    return _copy(target, source, length, target, source)


@call(c_void_p, ctypes.c_ubyte, c_size_t, c_void_p)
def cuMemsetD8Async(target, value, length, stream):
    ctypes.memset(target, value, length)


@call(Out, c_void_p)
def cuModuleLoadData(out, image):
    assert ctypes.string_at(image, 4) == b"\x7fELF"
    _handle(out, (_thread.source, built(_thread.source)))
    log.append(("build",))


@call(c_void_p)
def cuModuleUnload(module):
    del _objects[module]


@call(Out, c_void_p, c_char_p)
def cuModuleGetFunction(out, module, name):
    source, library = _objects[module]
    if not hasattr(library, symbol := f"run_{name.decode()}"):
        return NOT_FOUND
    bound = re.search(rf"__launch_bounds__\((\d+)\)\s+void {name.decode()}\(", source)
    threads = int(bound[1]) if bound else 1024
    _handle(out, {"run": getattr(library, symbol), "threads": threads, "shared": STATIC_SHARED})


@call(c_void_p, c_int, c_int)
def cuFuncSetAttribute(function, attribute, value):
    if attribute != 8 or value > MOST_SHARED:
        return INVALID_VALUE
    _objects[function]["shared"] = value


@call(c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p)
def cuLaunchKernel(handle, *rest):
    function, shape, (shared, stream, parameters, _) = _objects[handle], rest[:6], rest[6:]
    limits = 2**31 - 1, 65535, 65535, 1024, 1024, 64
    fits = all(0 < n <= most for n, most in zip(shape, limits, strict=True))
    if not fits or math.prod(shape[3:]) > function["threads"] or shared > function["shared"]:
        return INVALID_VALUE
    log.append(("launch", stream or 0))
    with _running:
        return function["run"]((c_uint * 6)(*shape), c_uint(shared), c_void_p(parameters))


@call(Out, c_uint)
def cuEventCreate(out, flags):
    _handle(out, None)


@call(c_void_p)
def cuEventDestroy(event):
    del _objects[event]


@call(c_void_p, c_void_p)
def cuEventRecord(event, stream):
    _objects[event] = time.perf_counter(), stream or 0


@call(c_void_p)
def cuEventSynchronize(event):
    log.append(("wait",))


@call(c_void_p, c_void_p, c_uint)
def cuStreamWaitEvent(stream, event, flags):
    log.append(("order", _objects[event][1], stream or 0))


@call(POINTER(c_float), c_void_p, c_void_p)
def cuEventElapsedTime(out, start, end):
    out[0] = 1e3 * (_objects[end][0] - _objects[start][0])


if __name__ == "__main__":
    print(install(sys.argv[1]))
