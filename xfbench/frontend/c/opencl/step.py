"""Step 0 for OpenCL. It reads no file, and has the name of the public function that replays it."""

from collections.abc import Mapping, Sequence
from typing import Any

from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import constructor


@constructor
def from_opencl(
    source: str,
    *,
    global_size: Sequence[int | str] | int | str | None = None,
    local_size: Sequence[int | str] | int | str | None = None,
    shapes: Mapping[str, Any] | None = None,
    name: str | None = None,
    defines: Mapping[str, Any] | None = None,
    assumptions: str | Sequence[str] | None = None,
    temporaries: str | Sequence[str] | None = None,
    file: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Kernel:
    """Make a kernel from OpenCL C or CUDA."""
    from xfbench.frontend.c.opencl.dialect import Dialect, with_macros
    from xfbench.frontend.c.opencl.program import read_program
    from xfbench.frontend.c.preprocessor import preprocess
    from xfbench.frontend.c.translator import Options

    dialect = Dialect(preprocess(source, file, headers, with_macros(defines)))
    options = Options.read(shapes, assumptions)
    return read_program(dialect, name, (global_size, local_size), temporaries, options)
