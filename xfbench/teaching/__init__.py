"""Goals for exercises that mark themselves."""

from xfbench.teaching.goal import Goal
from xfbench.teaching.marks import Marks, Part

__all__ = ["Goal", "Marks", "Part"]
