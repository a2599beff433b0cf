"""Work for the tests of the workers."""

import os
import signal
import sys
import warnings
from pathlib import Path

import xfbench as xb

hoard = []


def noisy(value):
    print("stray", flush=True)
    os.write(1, b"\x80\x05 more")
    print("stray", file=sys.stderr)
    warnings.warn("worth knowing", xb.Notice, stacklevel=1)
    return value


def spin(marker=None):
    """Holds the GIL and ignores interrupts, as isl does."""
    if marker:
        Path(marker).touch()
    return sum(range(10**15))


def refuse():
    raise xb.ParseError("no such thing")


def last_words():
    print("the driver gave up", file=sys.stderr, flush=True)
    os.abort()


def leak(nbytes):
    hoard.append(b"x" * nbytes)
    return os.getpid()


def home():
    return xb.__file__


def get_killed(*_, **options):
    os.kill(os.getpid(), signal.SIGKILL)
