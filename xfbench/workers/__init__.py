"""Processes that can be killed, for work that may crash or take long."""

from xfbench.workers.cancel import Token, cancellable, raise_if_cancelled
from xfbench.workers.child import keeping
from xfbench.workers.failures import Cancelled, Crashed, TimedOut
from xfbench.workers.pools import call, configure, pids, shutdown, warm
from xfbench.workers.process import Setup

__all__ = [
    "Cancelled",
    "Crashed",
    "Setup",
    "TimedOut",
    "Token",
    "call",
    "cancellable",
    "configure",
    "keeping",
    "pids",
    "raise_if_cancelled",
    "shutdown",
    "warm",
]
