"""Device buffers between guard zones, and the poison that fills what must not be relied on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.opencl.loader import opencl

GUARD_BYTES = 16384

# Signalling NaNs: any arithmetic on one changes its bits, so it cannot pass for untouched.
_POISON_BITS = {4: np.uint32(0x7FA5A5A5), 8: np.uint64(0x7FF5A5A5A5A5A5A5)}


def storage_type(dtype: Any) -> np.dtype[Any]:
    """The type in a buffer, where a truth value is a byte that may hold anything."""
    return np.dtype(np.uint8 if np.dtype(dtype) == bool else dtype)


def poison(dtype: Any) -> Any:
    """A value that no sane kernel computes."""
    dtype = storage_type(dtype)
    if dtype.kind not in "fc":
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
    """A buffer that holds `flat`, with a zone of poison before and after it if `guard`."""

    def __init__(self, queue: Any, flat: NDArray[Any], guard: bool = True) -> None:
        cl = opencl()
        self.queue, self.dtype, self.length = queue, flat.dtype, flat.size
        # A sub-buffer must start on a multiple of this, which is given in bits.
        align = queue.device.mem_base_addr_align // 8
        margin = -(-GUARD_BYTES // align) * align
        guard = guard and flat.nbytes + 2 * margin <= queue.device.max_mem_alloc_size
        self.margin = margin if guard else 0
        self.zone = np.full(self.margin // flat.itemsize, poison(flat.dtype))
        self.zone_offsets = (0, self.margin + flat.nbytes) if guard else ()
        size = max(flat.nbytes, flat.itemsize)
        self.whole = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size + 2 * self.margin)
        self.buffer = self.whole.get_sub_region(self.margin, size) if guard else self.whole
        for offset in self.zone_offsets:
            cl.enqueue_copy(queue, self.whole, self.zone, dst_offset=offset)
        if flat.size:
            cl.enqueue_copy(queue, self.whole, flat, dst_offset=self.margin)

    def _read(self, offset: int, length: int) -> NDArray[Any]:
        data = np.empty(length, self.dtype)
        if length:
            opencl().enqueue_copy(self.queue, data, self.whole, src_offset=offset)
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
