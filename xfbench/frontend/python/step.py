"""Step 0 of a kernel from Python. The reader loads when it is first needed."""

from collections.abc import Mapping, Sequence
from typing import Any

from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import constructor


@constructor
def from_python(
    source: str,
    *,
    function: str | None = None,
    dtypes: Mapping[str, Any] | str | None = None,
    shapes: Mapping[str, Any] | None = None,
    assumptions: str | Sequence[str] | None = None,
    name: str | None = None,
    like: Mapping[str, Any] | None = None,
    lines: Sequence[Sequence[Any]] | None = None,
) -> Kernel:
    """Make a kernel from the text of a Python function, which is read and never run."""
    from xfbench.frontend.python.translation import original

    return original(source, function, dtypes, shapes, assumptions, name, like, lines)
