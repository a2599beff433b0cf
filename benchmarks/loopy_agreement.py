"""Run programs with real loopy and with xfbench, and compare.

    python -m venv /tmp/loopy && /tmp/loopy/bin/pip install loopy==2025.2 islpy==2025.2.5 pyopencl
    python benchmarks/loopy_agreement.py /tmp/loopy/bin/python [PART_OF_A_NAME ...]
    python benchmarks/loopy_agreement.py /tmp/loopy/bin/python --random FIRST_SEED END_SEED

The programs are the scripts of tests/loopy/scripts, or random ones from tests/loopy/programs.py.
Each library runs in a process of its own. Outputs must agree in value, shape and type.
"""

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.loopy.collection import assert_close, outputs, scripts
from tests.loopy.programs import program

#: A program's outputs, or else its error as text; and its notices.
Outcome = tuple[Any, list[str]]


def chosen(library: str, parts: tuple[str, ...]) -> dict[str, Callable[[Any], Any]]:
    """By name, a function of a queue that gives a program's outputs."""
    lp = importlib.import_module(library)

    def run(seed: int, queue: Any) -> list[Any]:
        return [array for _, array in sorted(program(seed).run(lp, queue).items())]

    if parts[:1] == ("--random",):
        return {f"seed {seed}": partial(run, seed) for seed in range(*map(int, parts[1:]))}
    named = scripts(library).items()
    return {n: partial(outputs, s) for n, s in named if any(p in n for p in parts or [""])}


def record(library: str, path: str, *parts: str) -> None:
    """Store the outcome of each program."""
    os.environ["LOOPY_NO_CACHE"] = "1"
    programs, cl = chosen(library, parts), importlib.import_module("pyopencl")
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    results: dict[str, Outcome] = {}
    for name, run in programs.items():
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                found = run(queue)
            except Exception as error:
                found = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        results[name] = found, [str(w.message) for w in caught if w.category.__name__ == "Notice"]
    Path(path).write_bytes(pickle.dumps(results))


def recorded(python: str, library: str, parts: list[str]) -> dict[str, Outcome]:
    """What `record` stores when this Python runs it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "results"
        # When it fails, loopy prints the kernel and may ask a question.
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
        subprocess.run([python, __file__, "--record", library, path, *parts], check=True, **quiet)
        return pickle.loads(path.read_bytes())


def judge(ours: Any, theirs: Any) -> tuple[str, str]:
    """A word for how two results compare, and the details."""
    if isinstance(theirs, str):
        return "both fail" if isinstance(ours, str) else "loopy fails", theirs
    if isinstance(ours, str):
        return "xfbench fails", ours
    for number, (found, expected) in enumerate(zip(ours, theirs, strict=True)):
        try:
            assert_close(found, expected)
        except AssertionError:
            return (
                "values differ",
                f"output {number}: {found!s:.80} here, {expected!s:.80} in loopy",
            )
        if found.dtype != expected.dtype:
            return "types differ", f"output {number}: {found.dtype} here, {expected.dtype} in loopy"
    return "same", ""


def main(python: str, *parts: str) -> int:
    """Print a line for each program that is not the same.

    A script must give loopy's result. A random program may give a notice or an error instead.
    """
    ours = recorded(sys.executable, "xfbench.loopy", list(parts))
    theirs = recorded(python, "loopy", list(parts))
    counts: Counter[str] = Counter()
    for name, (found, notices) in ours.items():
        word, details = judge(found, theirs[name][0])
        named = [notice for notice in notices if "loopy would" in notice]
        if word.endswith("differ") and named:
            word, details = "with a notice", named[0]
        counts[word] += 1
        if word != "same":
            print(f"{name:58}{word:15}{details}")
    print(", ".join(f"{count} {word}" for word, count in counts.most_common()))
    told = {"both fail", "with a notice", "xfbench fails"} if "--random" in parts else set()
    return int(bool(counts.keys() - {"same", "loopy fails", *told}))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(record(*sys.argv[2:]) if sys.argv[1] == "--record" else main(*sys.argv[1:]))
