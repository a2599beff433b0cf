"""Exit codes, and the options that several commands share."""

import argparse
import math
from pathlib import Path

from xfbench import limits, workers
from xfbench.backends import BACKENDS
from xfbench.errors import RecipeError
from xfbench.frontend import languages
from xfbench.ir.kernel import Kernel
from xfbench.ir.names import canonical
from xfbench.sharing import files, recipe
from xfbench.sharing.session import Session

#: BROKEN is 2 because that is also what argparse gives for a malformed command line.
OK, WRONG, BROKEN, UNKNOWN = 0, 1, 2, 3
FILE_HELP = "a .xf.json recipe, or a .py, .c, .cl or .cu file"
_SHORT = {"defines": ["-D"], "include": ["-I"]}


def _sizes(text: str) -> list[tuple[str, int]]:
    try:
        pairs = [part.split("=") for part in text.split(",")]
        return [(canonical(name.strip()), int(value)) for name, value in pairs]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected n=512 or n=512,m=64, not {text!r}") from None


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < 1e7:
        raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not {text!r}")
    return seconds


def add_device(parser: argparse.ArgumentParser) -> None:
    """Declare `--device` and `--backend`."""
    parser.add_argument(
        "--device",
        type=lambda text: int(text) if text.isdecimal() else text,
        help="a number from `xfbench devices`, or words such as pocl or gpu",
    )
    parser.add_argument("--backend", choices=BACKENDS, help="choose only among its devices")


def add_sizes(parser: argparse.ArgumentParser, default: str) -> None:
    """Declare `--sizes`, which gives a list of names and values."""
    parser.add_argument(
        "--sizes",
        type=_sizes,
        action="extend",
        default=[],
        metavar="n=N,...",
        help=f"values of the kernel's sizes (default: {default})",
    )


def add_timeout(parser: argparse.ArgumentParser) -> None:
    """Declare `--timeout`."""
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=60.0,
        metavar="SECONDS",
        help="the limit for each of loading, proving and running (default: 60)",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    """Declare `--json`."""
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def add_source(parser: argparse.ArgumentParser) -> None:
    """Declare the options for files of Python, C, OpenCL or CUDA."""
    group = parser.add_argument_group("for source files; each applies where its language has it")
    for name, (example, text) in languages.OPTIONS.items():
        flags = [f"--{name.replace('_', '-')}", *_SHORT.get(name, ())]
        group.add_argument(*flags, action="append", metavar=example, help=text)


def open_file(path: str, options: argparse.Namespace, like: Kernel | None = None) -> Session:
    """A recipe or a source file. A Python function takes its arrays from `like`."""
    if (language := languages.SUFFIXES.get(Path(path).suffix.lower())) is None:
        return _open_recipe(path, options.timeout)
    words = {name: own for name in languages.OPTIONS if (own := getattr(options, name))}
    if "assumptions" in words:
        words["assumptions"] = [" and ".join(f"({part})" for part in words["assumptions"])]
    allowed = languages.options_of(language)
    arguments = {n: value for n, value in languages.arguments(words).items() if n in allowed}
    if like is not None:
        # They choose among the functions of the file that is checked, not of its reference.
        arguments = {n: value for n, value in arguments.items() if n not in ("function", "name")}
    if like is not None and language == "python":
        shapes = arguments["shapes"] = languages.borrowed_shapes(Path(path), like)
        # An array that a function fills has its caller's type, whatever is stored in it.
        filled = {name: str(like.types[name]) for name in shapes if name in like.written}
        arguments.setdefault("dtypes", filled)
    return Session(languages.read(language, Path(path), arguments))


def _open_recipe(path: str, timeout: float) -> Session:
    """Replay a recipe in a worker, so that no file can hang somebody's CI."""
    content = files.read(path, limits.RECIPE_BYTES)
    try:
        return workers.call(recipe.loads, content, path, timeout=timeout)
    except workers.TimedOut:
        raise RecipeError(f"{path}: its steps were not replayed within {timeout:g} s.") from None
