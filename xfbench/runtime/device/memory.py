"""Device buffers between guard zones, and the poison that fills what must not be relied on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.base import Session
from xfbench.ir.types import kind_of

GUARD_BYTES = 16384

# Signalling NaNs: any arithmetic on one changes its bits, so it cannot pass for untouched.
# The one of 16 bits is a NaN in both formats.
_POISON_BITS = {2: np.uint16(0x7FA5), 4: np.uint32(0x7FA5A5A5), 8: np.uint64(0x7FF5A5A5A5A5A5A5)}


def storage_type(dtype: Any) -> np.dtype[Any]:
    """The type in a buffer, where a truth value is a byte that may hold anything."""
    return np.dtype(np.uint8 if np.dtype(dtype) == bool else dtype)


def poison(dtype: Any) -> Any:
    """A value that no sane kernel computes."""
    dtype = storage_type(dtype)
    if kind_of(dtype) not in "fc":
        return np.full(dtype.itemsize, 0xA5, np.uint8).view(dtype)[0]
    parts = 2 if dtype.kind == "c" else 1
    return np.full(parts, _POISON_BITS[dtype.itemsize // parts]).view(dtype)[0]


def same_bits(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    """Which elements of two arrays of one shape and type are the same bit for bit."""
    if a.dtype.kind == "c":
        return np.asarray(same_bits(a.real, b.real) & same_bits(a.imag, b.imag))
    bits = np.dtype(f"u{a.dtype.itemsize}")
    return np.asarray(a.view(bits) == b.view(bits))


class Guarded:
    """A buffer that holds `flat`, between two zones of poison if all that fits in `room` bytes."""

    def __init__(self, session: Session, flat: NDArray[Any], room: int = 0) -> None:
        self.session, self.dtype, self.length = session, flat.dtype, flat.size
        margin = -(-GUARD_BYTES // session.alignment) * session.alignment
        guard = flat.nbytes + 2 * margin <= room
        self.margin = margin if guard else 0
        self.zone = np.full(self.margin // flat.itemsize, poison(flat.dtype))
        self.zone_offsets = (0, self.margin + flat.nbytes) if guard else ()
        self.nbytes = size = max(flat.nbytes, flat.itemsize)
        self.whole = session.allocate(size + 2 * self.margin)
        self.buffer = session.part(self.whole, self.margin, size) if guard else self.whole
        for offset in self.zone_offsets:
            session.write(self.whole, self.zone, offset)
        if flat.size:
            session.write(self.whole, flat, self.margin)

    def _read(self, offset: int, length: int) -> NDArray[Any]:
        data = np.empty(length, self.dtype)
        if length:
            self.session.read(self.whole, data, offset)
        return data

    def read(self) -> NDArray[Any]:
        """What the buffer holds now."""
        return self._read(self.margin, self.length)

    def overrun(self) -> tuple[int, bool]:
        """How many elements of the guard zones were written, and whether any far from the array."""
        if not self.margin:
            return 0, False
        zones = (self._read(offset, self.zone.size) for offset in self.zone_offsets)
        before, after = (~same_bits(zone, self.zone) for zone in zones)
        half = self.zone.size // 2
        return int(before.sum() + after.sum()), bool(before[:half].any() or after[half:].any())
