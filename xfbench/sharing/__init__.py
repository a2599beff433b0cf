"""Recipes and exports."""

from xfbench.sharing.exports import export
from xfbench.sharing.recipe import load, save

__all__ = ["export", "load", "save"]
