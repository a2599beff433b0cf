"""`from_c`. The parser and the preprocessor load when it is first called."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from xfbench import limits
from xfbench.frontend.c import step
from xfbench.ir.kernel import Kernel


def from_c(
    source: str | os.PathLike[str],
    include: Sequence[str | os.PathLike[str]] | str | os.PathLike[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    function: str | None = None,
    shapes: Mapping[str, Any] | None = None,
    *,
    dtypes: Mapping[str, Any] | None = None,
    assumptions: str | Sequence[str] | None = None,
    file: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Kernel:
    """Make a kernel from a C function, a `#pragma scop` region or a pasted loop nest.

    Args:
        source: A file's path, or C itself.
        include: The folders in which headers are looked for, besides that of the file.
        defines: Macros, such as `{"N": 100, "MINI_DATASET": None}`.
        function: The function to read. By default it is the `#pragma scop` region, or else the
            only function.
        shapes: Shapes by name, such as `{"a": "n, m"}`, for pointers.
        dtypes: The types of the names that a pasted nest does not declare.
        assumptions: What is known of the sizes.
        file: What messages call the source.
        headers: The text of headers by name, in place of files.
    """
    from xfbench.frontend.c.preprocessor import gather

    with limits.timed("from_c"):
        text, file, found = gather(source, include, defines, headers, file)
    return step.from_c(
        text,
        function=function,
        defines=defines or None,
        shapes=shapes,
        dtypes=dtypes,
        assumptions=assumptions,
        file=file,
        headers=found or None,
    )
