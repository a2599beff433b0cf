"""`from_opencl`. The parser and the preprocessor load when it is first called."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from xfbench import limits
from xfbench.frontend.c.opencl import step
from xfbench.ir.kernel import Kernel


def from_opencl(
    source: str | os.PathLike[str],
    global_size: Sequence[int | str] | int | str | None = None,
    local_size: Sequence[int | str] | int | str | None = None,
    shapes: Mapping[str, Any] | None = None,
    name: str | None = None,
    *,
    include: Sequence[str | os.PathLike[str]] | str | os.PathLike[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    assumptions: str | Sequence[str] | None = None,
    temporaries: str | Sequence[str] | None = None,
    file: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Kernel:
    """Make a kernel from one that is written in OpenCL C or CUDA. No barrier is added to it.

    Args:
        source: A file's path, or the code itself.
        global_size: The work items on each axis, such as `["(n + 31)//32*32"]`. By default the
            launches are those that comments describe, as in generated code.
        local_size: The work items of a group on each axis, such as `[32]`.
        shapes: Shapes by name, such as `{"a": "n, m"}`, for pointers.
        name: The kernel to read, if there are several.
        include: The folders in which headers are looked for, besides that of the file.
        defines: Macros, such as `{"TILE": 16}`.
        assumptions: What is known of the sizes.
        temporaries: The global buffers that are only scratch space, and so no arguments.
        file: What messages call the source.
        headers: The text of headers by name, in place of files.
    """
    from xfbench.frontend.c.opencl.dialect import with_macros
    from xfbench.frontend.c.preprocessor import gather

    with limits.timed("from_opencl"):
        text, file, found = gather(source, include, with_macros(defines), headers, file)
    return step.from_opencl(
        text,
        global_size=global_size,
        local_size=local_size,
        shapes=shapes,
        name=name,
        defines=defines or None,
        assumptions=assumptions,
        temporaries=temporaries,
        file=file,
        headers=found or None,
    )
