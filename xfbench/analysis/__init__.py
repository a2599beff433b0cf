"""What can be said of a kernel without lowering or running it."""

from xfbench.analysis.bounds import explain
from xfbench.analysis.ordering import dependences
from xfbench.analysis.reuse import variance
from xfbench.analysis.strides import stride
from xfbench.analysis.work import counts

__all__ = ["counts", "dependences", "explain", "stride", "variance"]
