"""Inside a device worker: the open devices, and the programs that were built for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xfbench.backends import BACKENDS
from xfbench.backends.base import DeviceLost, Launcher, Session
from xfbench.backends.device import Device
from xfbench.caching import Cache
from xfbench.lowering.emitted import Code

__all__ = ["DeviceLost", "compile_code", "launcher", "list_devices", "probe", "session"]

_sessions: dict[Device, Session] = {}
_launchers = Cache[Launcher](16)


def list_devices(backend: str = "opencl") -> list[Device]:
    """Every device of a back end, whether it works or not."""
    return BACKENDS[backend].devices()


@contextmanager
def session(device: Device) -> Iterator[Session]:
    """The session of `device`. Errors of its driver in the block become ours."""
    if device not in _sessions:
        _sessions[device] = BACKENDS[device.backend].open(device)
    with _sessions[device].guard():
        yield _sessions[device]


def launcher(opened: Session, code: Code, options: Sequence[str] = ()) -> Launcher:
    """The built `code`. The last few are kept."""
    key = id(opened), code.source, code.program.kernel.fingerprint, repr(code.body), tuple(options)
    return _launchers.fetch(key, lambda: opened.build(code, options))


def probe(device: Device) -> None:
    """Build and run a small kernel: some drivers list a device for which they compile nothing."""
    with session(device) as s:
        s.probe()


def compile_code(device: Device, code: Code, options: Sequence[str] = ()) -> str:
    """Build `code`, and give the compiler's log."""
    with session(device) as s:
        return launcher(s, code, options).build_log
