"""Making kernels fast: what a schedule costs, advice, schedule families and search."""

from xfbench.tuning.accesses import memory_accesses
from xfbench.tuning.advice import advise
from xfbench.tuning.ceilings import roofline
from xfbench.tuning.contraction import tile_contraction
from xfbench.tuning.costs import counts
from xfbench.tuning.pluto import isl_schedule
from xfbench.tuning.scheduling import schedule
from xfbench.tuning.tuner import tune

__all__ = [
    "advise",
    "counts",
    "isl_schedule",
    "memory_accesses",
    "roofline",
    "schedule",
    "tile_contraction",
    "tune",
]
