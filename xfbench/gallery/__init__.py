"""The 30 problems of PolyBench, each with a NumPy reference and a schedule that is proved."""

from xfbench.errors import ArgumentError, unknown_name
from xfbench.gallery import blas, mining, products, sequences, solvers, stencils
from xfbench.gallery.entry import Entry

__all__ = ["Entry", "entries", "get", "names"]

_ENTRIES = {
    entry.name: entry
    for module in (mining, blas, products, solvers, sequences, stencils)
    for entry in vars(module).values()
    if isinstance(entry, Entry)
}


def names() -> list[str]:
    """The name of each entry, as PolyBench spells it."""
    return list(_ENTRIES)


def entries() -> list[Entry]:
    """Every entry."""
    return list(_ENTRIES.values())


def get(name: str) -> Entry:
    """The entry of this name, such as "gemm" or "jacobi-2d"."""
    key = str(name).lower().replace("_", "-")
    if key not in _ENTRIES:
        raise ArgumentError(unknown_name("gallery entry", name, _ENTRIES))
    return _ENTRIES[key]
