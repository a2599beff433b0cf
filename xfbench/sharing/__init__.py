"""Recipes and exports."""

from xfbench.sharing.recipe import load, save

__all__ = ["load", "save"]
