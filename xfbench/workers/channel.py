"""Messages over a socket. Arrays travel beside the pickle, so that they are not copied into it."""

import pickle
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any

_LENGTH = struct.Struct("<Q")


def encode(message: object) -> list[memoryview]:
    """The frames of `message`. Nothing has been sent if this fails."""
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    return [memoryview(data), *(buffer.raw() for buffer in buffers)]


def decode(frames: Sequence[bytearray]) -> Any:
    """The inverse of `encode`."""
    return pickle.loads(frames[0], buffers=frames[1:])


class Channel:
    """One end of a socket pair. If the socket has a timeout, `waiting` is called on each one."""

    def __init__(self, end: socket.socket, waiting: Callable[[], None] = lambda: None) -> None:
        self.end = end
        self.waiting = waiting

    def send(self, frames: Sequence[memoryview]) -> None:
        """Write one message."""
        lengths = [len(frames), *(frame.nbytes for frame in frames)]
        for view in (memoryview(b"".join(map(_LENGTH.pack, lengths))), *frames):
            self._move(self.end.send, view)

    def receive(self) -> list[bytearray]:
        """Read one message. Raises EOFError if the other end is gone."""
        (count,) = _LENGTH.unpack(self._read(_LENGTH.size))
        lengths = _LENGTH.iter_unpack(self._read(count * _LENGTH.size))
        return [self._read(length) for (length,) in lengths]

    def _read(self, length: int) -> bytearray:
        data = bytearray(length)
        self._move(self.end.recv_into, memoryview(data))
        return data

    def _move(self, transfer: Callable[[memoryview], int], view: memoryview) -> None:
        while view.nbytes:
            try:
                moved = transfer(view)
            except TimeoutError:
                self.waiting()
                continue
            except ConnectionError:
                moved = 0
            if not moved:
                raise EOFError
            view = view[moved:]
