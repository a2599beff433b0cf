"""What the system says of its processor."""

import os
import platform
import re
from pathlib import Path

from xfbench.caching import cached


def _text(path: str | Path) -> str:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


@cached(2)
def _field(name: str) -> str:
    found = re.search(rf"^{name}\s*:(.+)", _text("/proc/cpuinfo"), re.MULTILINE)
    return " ".join(found[1].split()) if found else ""


def model() -> str:
    """Its name."""
    return _field("model name") or f"{platform.machine()} processor"


def vector_bytes() -> int:
    """The length of its longest vector registers."""
    flags = _field("flags").split()
    return 64 if "avx512f" in flags else 32 if "avx" in flags else 16


def cache_bytes() -> int:
    """The size of its last cache, or a usual one."""
    sizes = map(_text, Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"))
    return 1024 * max(map(int, re.findall(r"(\d+)K", "".join(sizes))), default=2**14)


def threads() -> int:
    """How many threads OpenMP starts."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
