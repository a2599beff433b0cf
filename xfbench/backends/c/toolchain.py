"""The system's C compiler, and the libraries that it has built."""

import contextlib
import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from xfbench.caching import cache_folder, cached
from xfbench.errors import DeviceError

NO_COMPILER = (
    "No C compiler was found. Install one (`apt install gcc`, `dnf install gcc`, or on macOS "
    "`xcode-select --install`), or name it in the variable CC."
)
#: None of these lets the compiler reorder sums. A product and a sum may be rounded once.
OPTIONS = ("-std=c11", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math")
#: The macro alone changes no arithmetic. It has glibc declare its vector forms of exp and such.
_VECTOR_FUNCTIONS = ("-D__FAST_MATH__",) * (platform.libc_ver()[0] == "glibc")
_LIBRARIES_KEPT = 2000


@dataclass(frozen=True)
class Compiler:
    """A command with its options, and the macros that it then defines."""

    command: tuple[str, ...]
    macros: Mapping[str, str]

    @property
    def name(self) -> str:
        """Its family."""
        return "Clang" if "__clang__" in self.macros else "GCC"

    def load(self, source: str, options: Sequence[str] = ()) -> tuple[ctypes.CDLL, str]:
        """The library for `source`, and what the compiler said if it had to be built.

        The macros tell the version and the processor's instructions, so machines may share a cache.
        """
        key = _digest(repr((self.command, self.macros, source, tuple(options))).encode())
        folder = cache_folder() / "c"
        with contextlib.suppress(OSError):
            for path in folder.glob(f"{key}-*.so"):
                # To load a damaged library would crash the process.
                if path.stem == f"{key}-{_digest(path.read_bytes())}":
                    return ctypes.CDLL(str(path.absolute())), ""
        try:
            with tempfile.TemporaryDirectory(prefix="xfbench-") as scratch:
                log = self._build(source, options, built := Path(scratch, f"{key}.so"))
                with contextlib.suppress(OSError):
                    return ctypes.CDLL(str(_keep(built, folder).absolute())), log
                return ctypes.CDLL(str(built)), log
        except OSError as error:
            raise DeviceError(f"The kernel cannot be built and loaded: {error}") from None

    def _build(self, source: str, options: Sequence[str], target: Path) -> str:
        (target.parent / "kernel.c").write_text(source, encoding="utf-8")
        rest = [*options, "-shared", "-fPIC", "kernel.c", "-o", target.name, "-lm"]
        done = _run([*self.command, *rest], target.parent)
        if done.returncode:
            raise DeviceError(f"{self.command[0]} cannot build the kernel:\n{done.stderr[:4000]}")
        return done.stderr.strip()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _keep(built: Path, folder: Path) -> Path:
    """Put a library into the cache, whole or not at all, and drop the oldest if it is full."""
    folder.mkdir(parents=True, exist_ok=True)
    if len(kept := list(folder.iterdir())) > _LIBRARIES_KEPT:
        for path in sorted(kept, key=os.path.getmtime)[: _LIBRARIES_KEPT // 4]:
            path.unlink()
    partial = shutil.copy(built, folder / built.parent.name)
    return Path(partial).replace(folder / f"{built.stem}-{_digest(built.read_bytes())}.so")


def _run(command: Sequence[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, input="", capture_output=True, text=True, errors="replace", cwd=folder, check=False
    )


def compiler() -> Compiler:
    """`CC`, or else the system's compiler, for this processor and with OpenMP if it has that.

    `CFLAGS` come last, and so have the last word.
    """
    return _compiler(os.environ.get("CC", ""), os.environ.get("CFLAGS", ""))


@cached(4)
def _compiler(chosen: str, flags: str) -> Compiler:
    try:
        (name, *own), extra = shlex.split(chosen) or [""], shlex.split(flags)
    except ValueError as error:
        raise DeviceError(f"CC or CFLAGS cannot be read: {error}.") from None
    program = next(filter(None, map(shutil.which, [name] if name else ["cc", "gcc", "clang"])), "")
    if not program:
        raise DeviceError(f"CC is {chosen!r}, which is no program. " * bool(name) + NO_COMPILER)
    reason = ""
    for processor in (["-march=native"], ["-mcpu=native"], []):
        for threads in ("-fopenmp", "-fopenmp-simd"):
            options = (*OPTIONS, *_VECTOR_FUNCTIONS, *processor, threads)
            command = (os.path.abspath(program), *own, *options, *extra)
            try:
                return _tried(command)
            except (DeviceError, OSError) as error:
                reason = str(error)
    raise DeviceError(f"{program} does not work as a C compiler. {reason.strip()}\n{NO_COMPILER}")


def _tried(command: tuple[str, ...]) -> Compiler:
    """Clang takes `-fopenmp` even if it has no library for it, so a parallel loop is built."""
    done = _run([*command, "-dM", "-E", "-x", "c", "-"])
    lines = sorted(line.split(" ", 2) for line in done.stdout.splitlines())
    macros = {words[1]: words[-1] for words in lines if len(words) > 1}
    if done.returncode or "__GNUC__" not in macros:
        raise DeviceError(done.stderr[:1000] or "It is not like GCC or Clang.")
    found = Compiler(command, macros)
    found.load(PROBE)
    return found


PROBE = """#include <math.h>
void probe(int *a) {
  #pragma omp parallel for
  for (int i = 0; i < 4; ++i) a[i] = 2*i + 1;
}
"""
