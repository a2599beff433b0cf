"""Exit codes, and the options that several commands share."""

import argparse
import math

from xfbench import limits, workers
from xfbench.errors import RecipeError
from xfbench.ir.names import canonical
from xfbench.sharing import files, recipe
from xfbench.sharing.session import Session

#: BROKEN is 2 because that is also what argparse gives for a malformed command line.
OK, WRONG, BROKEN, UNKNOWN = 0, 1, 2, 3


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
    """Declare `--device`."""
    parser.add_argument(
        "--device",
        type=lambda text: int(text) if text.isdecimal() else text,
        help="a number from `xfbench devices`, or words such as pocl or gpu",
    )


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


def open_recipe(path: str, timeout: float) -> Session:
    """Replay a recipe in a worker, so that no file can hang somebody's CI."""
    content = files.read(path, limits.RECIPE_BYTES)
    try:
        return workers.call(recipe.loads, content, path, timeout=timeout)
    except workers.TimedOut:
        raise RecipeError(f"{path}: its steps were not replayed within {timeout:g} s.") from None
