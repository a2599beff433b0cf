"""Facts about devices, kept in the cache folder."""

import contextlib
import hashlib
import os
from pathlib import Path

from xfbench.caching import cache_folder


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
