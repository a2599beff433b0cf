"""Block and register tiling of contractions, as ordinary steps."""

from xfbench.tuning.contraction.choices import tile_contraction

__all__ = ["tile_contraction"]
