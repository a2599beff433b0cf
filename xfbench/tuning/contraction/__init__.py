"""Block and register tiling of contractions, as ordinary steps."""

from xfbench.tuning.contraction.choices import contraction_families, tile_contraction

__all__ = ["contraction_families", "tile_contraction"]
