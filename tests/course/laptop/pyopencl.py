"""First on the path, this gives the real pyopencl, with every device posing as a laptop's GPU.

It has no float64, which its compiler refuses too, and small work-groups. Workers inherit the path.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

spec = PathFinder.find_spec(__name__, [p for p in sys.path if Path(p) != Path(__file__).parent])
cl = sys.modules[__name__] = module_from_spec(spec)
spec.loader.exec_module(cl)

posed = {
    "name": "Laptop GPU",
    "type": cl.device_type.GPU,
    "extensions": "cl_khr_byte_addressable_store cl_khr_global_int32_base_atomics",
    "max_work_group_size": 256,
    "max_work_item_sizes": [256, 256, 256],
    "local_mem_size": 32 * 1024,
    # Or it would have a watchdog, whose limit a busy test machine exceeds.
    "host_unified_memory": 0,
}
for name, value in posed.items():
    setattr(cl.Device, name, value)

initialise = cl.Program.__init__


def without_double(self, context, source=None, *binaries):
    if isinstance(source, str):
        source = f"#define double this_device_has_no_double\n{source}"
    initialise(self, context, source, *binaries)


cl.Program.__init__ = without_double
