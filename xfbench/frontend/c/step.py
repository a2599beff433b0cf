"""Step 0 for C. It reads no file, and has the name of the public function that replays it."""

from collections.abc import Mapping, Sequence
from typing import Any

from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import constructor


@constructor
def from_c(
    source: str,
    *,
    function: str | None = None,
    defines: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Any] | None = None,
    dtypes: Mapping[str, Any] | None = None,
    assumptions: str | Sequence[str] | None = None,
    file: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Kernel:
    """Make a kernel from C."""
    from xfbench.frontend.c.parsing import Unit
    from xfbench.frontend.c.preprocessor import preprocess
    from xfbench.frontend.c.regions import read_unit
    from xfbench.frontend.c.translator import Options

    unit = Unit(preprocess(source, file, headers, defines))
    return read_unit(unit, function, Options.read(shapes, assumptions, dtypes))
