"""The front ends behind `%%kernel` and the command line, and the options that both give them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from xfbench.errors import ParseError, unknown_name
from xfbench.ir.kernel import Kernel

SUFFIXES = {".py": "python", ".c": "c", ".h": "c", ".cl": "opencl", ".cu": "opencl"}

#: Each option, with an example and its help.
OPTIONS = {
    "dtypes": ("a,b=float32", "types, for Python and for a pasted C nest"),
    "shapes": ("a=n,m", "the shape of an array"),
    "assumptions": ("'n >= 1'", "what is known of the sizes"),
    "name": ("NAME", "the kernel to read of several in OpenCL; else the name to give it"),
    "function": ("NAME", "the function to read, in Python or C"),
    "defines": ("N=8", "a macro"),
    "include": ("FOLDER", "where to look for headers"),
    "global_size": ("n,m", "the work items of an OpenCL launch"),
    "local_size": ("16,16", "the work items of one group"),
}
_COMMON = {"shapes", "assumptions"}
_TAKES = {
    "native": {*_COMMON, "dtypes", "name"},
    "python": {*_COMMON, "dtypes", "name", "function"},
    "c": {*_COMMON, "dtypes", "function", "defines", "include"},
    "opencl": {*_COMMON, "name", "defines", "include", "global_size", "local_size"},
}
_SIGNS = {
    "python": r"^[ \t]*def +\w+ *\(",
    "opencl": r"\b(__kernel|__global__)\b|\bkernel\s+void\b",
    "c": r"\bfor\s*\([^;\n]*;|^[ \t]*(#\s*include\s*[<\"]|\w[\w *]*+\([^=;]*\)\s*\{(?!\w+=))",
}


def language_of(text: str) -> str:
    """The language that a cell seems to be in."""
    if re.match(r"(\s|#[^\n]*\n)*+[{[]", text):
        return "native"
    found = (name for name, sign in _SIGNS.items() if re.search(sign, text[:20_000], re.MULTILINE))
    return next(found, "native")


def options_of(language: str) -> set[str]:
    """The `OPTIONS` that apply to a language."""
    if language not in _TAKES:
        raise ParseError(unknown_name("language", language, _TAKES))
    return _TAKES[language]


def arguments(options: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """The words that follow each option, as the argument of a front end."""
    found: dict[str, Any] = {}
    for name, words in options.items():
        if name in ("dtypes", "shapes"):
            if malformed := [word for word in words if "=" not in word]:
                raise ParseError(f"--{name} takes NAMES=VALUE, not {malformed[0]!r}.")
            found[name] = dict(word.split("=", 1) for word in words)
        elif name == "defines":
            found[name] = dict((w if "=" in w else f"{w}=1").split("=", 1) for w in words)
        else:
            found[name] = list(words) if name == "include" else " ".join(words)
    return found


def read(language: str, source: Path | str, arguments: Mapping[str, Any]) -> Kernel:
    """The kernel of a file or a text in Python, C or OpenCL."""
    from xfbench.frontend.c.entry import from_c
    from xfbench.frontend.c.opencl.entry import from_opencl
    from xfbench.frontend.python.functions import from_python

    readers: dict[str, Any] = {"python": from_python, "c": from_c, "opencl": from_opencl}
    made: Kernel = readers[language](source, **arguments)
    return made


def borrowed_shapes(path: Path, kernel: Kernel) -> dict[str, list[str]]:
    """The shapes of `kernel` for the parameters of a Python function that is its reference.

    One that says `a.shape[0]` has no names for its sizes, and may not show its ranks.
    """
    from xfbench.frontend.python.functions import source_text
    from xfbench.frontend.python.source import Module, parameter_names

    names = parameter_names(Module(source_text(path, None)[0], ()).function(None).args)
    arrays = (a for a in kernel.reference.arrays.values() if a.name in names and not a.temporary)
    return {array.name: list(map(str, array.shape)) for array in arrays if array.shape}
