"""Ways round the faults of particular drivers."""

import re

from xfbench.codegen.emitted import Code, For, walk
from xfbench.codegen.program import Barrier
from xfbench.runtime.device import Device

_LOCAL_ID = re.compile(r" const( \w+ = .*get_local_id\()")


def source_for(code: Code, device: Device) -> str:
    """The text to hand to this device's compiler. It has the lines of `code.source`.

    PoCL 3.1 gives wrong results for some loops that hold a barrier and repeat a work-item
    condition. Volatile ids keep its optimiser from linking those conditions, which mends that.
    """
    loops = (node for f in code.functions() for node in walk(f.body) if isinstance(node, For))
    at_risk = any(isinstance(node, Barrier) for loop in loops for node in walk(loop.body))
    if at_risk and device.platform == "Portable Computing Language":
        return _LOCAL_ID.sub(r" volatile\1", code.source)
    return code.source
