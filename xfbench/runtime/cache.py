"""The folder in which xfbench keeps what it can work out again."""

import contextlib
import hashlib
import os
from pathlib import Path


def cache_folder() -> Path:
    """`XFBENCH_CACHE`, or else `xfbench` in the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("XFBENCH_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "xfbench"


def _marker(fact: str) -> Path:
    return cache_folder() / "devices" / hashlib.sha256(fact.encode()).hexdigest()[:32]


def is_recorded(fact: str) -> bool:
    """Whether `record` was called with `fact`, by any process."""
    return os.path.isfile(_marker(fact))


def record(fact: str, holds: bool = True) -> None:
    """Keep or drop a fact. It is an empty file, which cannot be torn or need a lock."""
    with contextlib.suppress(OSError):
        if holds:
            _marker(fact).parent.mkdir(parents=True, exist_ok=True)
            _marker(fact).touch()
        else:
            _marker(fact).unlink()
