"""The accesses of the emitted code at small sizes, and what a cache makes of them."""

from xfbench.runtime.tracing.locality import ArrayLocality, Locality, simulate_cache
from xfbench.runtime.tracing.trace import Trace, trace

__all__ = ["ArrayLocality", "Locality", "Trace", "simulate_cache", "trace"]
