"""The reference interpreter. It shares nothing with the code generator or the transformations.

It walks the loop tree in order and ignores tags. A loop whose iterations are independent runs as
one axis of NumPy arrays. Beside each value it can carry a bound on its rounding error.
"""

from xfbench.runtime.interpreter.machine import Outcome, execute, shapes_within
from xfbench.runtime.interpreter.memory import OutOfRange
from xfbench.runtime.interpreter.state import Budget, OverBudget

__all__ = ["Budget", "OutOfRange", "Outcome", "OverBudget", "execute", "shapes_within"]
