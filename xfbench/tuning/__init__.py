"""Making kernels fast: what a schedule costs, advice, schedule families and search."""

from xfbench.tuning.accesses import memory_accesses
from xfbench.tuning.contraction import tile_contraction
from xfbench.tuning.costs import counts

__all__ = ["counts", "memory_accesses", "tile_contraction"]
