"""Keeping Intel's CPU runtime from moving reads of local memory across a barrier.

Release 2026.2 can overlook a write through an address that it carries past a barrier, and then
reads the array once, ahead of the loop. An address that was stored somewhere forbids that. A
`mem_fence` after each barrier works too, but makes a tiled matmul 15 times slower.
"""

import re

from xfbench.codegen.emitted import Code

PLATFORM = "Intel(R) OpenCL"
_LOCAL_ARRAY = re.compile(r"^ +__local \w+ (\w+).*;$", re.MULTILINE)


def source_for(code: Code) -> str:
    """The text to hand to Intel's compiler."""
    return _LOCAL_ARRAY.sub(r"\g<0> __local void *volatile xb_address_\1 = &\1;", code.source)
