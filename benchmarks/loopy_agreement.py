"""Run the scripts of tests/loopy/scripts with real loopy and with xfbench, and compare.

    python -m venv /tmp/loopy && /tmp/loopy/bin/pip install loopy==2025.2 islpy==2025.2.5 pyopencl
    python benchmarks/loopy_agreement.py /tmp/loopy/bin/python [PART_OF_A_NAME ...]

Each library runs in a process of its own. Outputs must agree in value, shape and type.
"""

import pickle
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.loopy.collection import assert_close, outputs, scripts


def record(library: str, path: str, *parts: str) -> None:
    """Store each script's outputs, or else its error as text."""
    warnings.simplefilter("ignore")
    chosen = {n: s for n, s in scripts(library).items() if any(p in n for p in parts or [""])}
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    results: dict[str, Any] = {}
    for name, script in chosen.items():
        try:
            results[name] = outputs(script, queue)
        except Exception as error:
            results[name] = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    Path(path).write_bytes(pickle.dumps(results))


def recorded(python: str, library: str, parts: list[str]) -> dict[str, Any]:
    """What `record` stores when this Python runs it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "results"
        subprocess.run([python, __file__, "--record", library, path, *parts], check=True)
        return pickle.loads(path.read_bytes())


def judge(ours: Any, theirs: Any) -> tuple[str, str]:
    """A word for how two results compare, and the details."""
    if isinstance(ours, str):
        return "xfbench fails", ours
    if isinstance(theirs, str):
        return "loopy fails", theirs
    for found, expected in zip(ours, theirs, strict=True):
        try:
            assert_close(found, expected)
        except AssertionError as error:
            return "values differ", str(error)
        if found.dtype != expected.dtype:
            return "types differ", f"{found.dtype} here, {expected.dtype} in loopy"
    return "same", ""


def main(python: str, *parts: str) -> int:
    """Print a line for each script. Fail unless xfbench is right wherever loopy is."""
    ours = recorded(sys.executable, "xfbench.loopy", list(parts))
    theirs = recorded(python, "loopy", list(parts))
    counts: Counter[str] = Counter()
    for name in ours:
        word, details = judge(ours[name], theirs[name])
        counts[word] += 1
        print(f"{name:58}{word:15}{details}".rstrip())
    print(", ".join(f"{count} {word}" for word, count in counts.most_common()))
    return int(bool(counts.keys() - {"same", "loopy fails"}))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(record(*sys.argv[2:]) if sys.argv[1] == "--record" else main(*sys.argv[1:]))
