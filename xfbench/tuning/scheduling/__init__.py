"""Choosing a schedule with no timing: structures, forms for their bands, and a cost model."""

from xfbench.tuning.scheduling.choosing import schedule

__all__ = ["schedule"]
