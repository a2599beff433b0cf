"""The parts of the C back end, put together."""

from xfbench.backends.base import Backend
from xfbench.backends.c.cutting import cut_at_barriers
from xfbench.backends.c.printer import print_code
from xfbench.backends.c.session import Session, list_devices
from xfbench.backends.c.workarounds import keep_stores_in_order

C = Backend(
    name="c",
    title="C",
    vector_widths=(2, 4, 8, 16),
    passes=(cut_at_barriers, keep_stores_in_order),
    printer=print_code,
    devices=list_devices,
    open=Session,
    unoptimised=("-O0",),
)
