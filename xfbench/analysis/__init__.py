"""What can be said of a kernel without lowering or running it."""

from xfbench.analysis.bounds import explain
from xfbench.analysis.dependence import dependences
from xfbench.analysis.strides import stride
from xfbench.analysis.variation import variance
from xfbench.analysis.work import counts

__all__ = ["counts", "dependences", "explain", "stride", "variance"]
