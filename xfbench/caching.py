"""The caches of this process. Each is bounded, and `reset` empties them all. Others are on disk."""

import atexit
import functools
import os
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Generic, Protocol, TypeVar
from weakref import WeakSet

T = TypeVar("T")


class _Clearable(Protocol):
    def cache_clear(self) -> None: ...


_caches: WeakSet[_Clearable] = WeakSet()


def cache_folder() -> Path:
    """`XFBENCH_CACHE`, or else `xfbench` in the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("XFBENCH_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "xfbench"


def cached(size: int = 16_384) -> Callable[[Callable[..., T]], "functools._lru_cache_wrapper[T]"]:
    """Keep the `size` results of a pure function that were used last."""

    def decorate(function: Callable[..., T]) -> "functools._lru_cache_wrapper[T]":
        wrapper = functools.lru_cache(size)(function)
        _caches.add(wrapper)
        return wrapper

    return decorate


class Cache(Generic[T]):
    """The values that were used last, for results whose key is not their arguments.

    Together they weigh at most `size`. Each weighs 1, or what `weigh` says, such as its bytes.
    """

    def __init__(self, size: int, weigh: Callable[[T], int] | None = None) -> None:
        self._size, self._weigh, self._lock = size, weigh, threading.Lock()
        self._values: OrderedDict[Hashable, T] = OrderedDict()
        _caches.add(self)

    def _weight(self) -> int:
        return sum(map(self._weigh, self._values.values())) if self._weigh else len(self._values)

    def get(self, key: Hashable) -> T | None:
        """The value under `key`, if there is one."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def put(self, key: Hashable, value: T) -> T:
        """Keep `value`, and give it back."""
        if self._weigh and self._weigh(value) > self._size:
            return value
        with self._lock:
            self._values[key] = value
            while self._weight() > self._size:
                self._values.popitem(last=False)
        return value

    def fetch(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The value under `key`, which is computed if it is missing."""
        value = self.get(key)
        return self.put(key, compute()) if value is None else value

    def cache_clear(self) -> None:
        """Drop every value."""
        with self._lock:
            self._values.clear()


def reset() -> None:
    """Empty every cache."""
    for cache in list(_caches):
        cache.cache_clear()


@functools.cache
def scratch_folder() -> str:
    """A folder that lasts as long as this process."""
    folder, owner = tempfile.mkdtemp(prefix="xfbench-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder
