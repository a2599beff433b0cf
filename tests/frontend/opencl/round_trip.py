"""Generated OpenCL, read back in and proved against the kernel that it came from.

`python -m tests.frontend.opencl.round_trip [name ...]` does so for the gallery and more.
"""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial

import xfbench as xb
from xfbench import backends
from xfbench.backends.fit import buffers_of

CONTRACTIONS = ("ik,kj->ij", "ki,jk->ij", "bik,bkj->bij", "ij,j->i", "i,i->", "qai,bqj->ibja")


def _tiled(spec: str, target: str) -> xb.Kernel:
    kernel = xb.make_einsum(spec, ["x", "y"], dtypes="float32")
    return xb.tile_contraction(kernel, target=target)


SCHEDULED: dict[str, Callable[[], xb.Kernel]] = {
    **{entry.name: partial(getattr, entry, "scheduled") for entry in xb.gallery.entries()},
    **{f"{t}:{spec}": partial(_tiled, spec, t) for spec in CONTRACTIONS for t in ("gpu", "cpu")},
}


def read_back(kernel: xb.Kernel) -> xb.Kernel:
    """The kernel's OpenCL as a kernel. Only the shapes of buffers are not in the text."""
    code = backends.build(kernel)
    buffers = buffers_of(code).values()
    shapes = {
        array.name: [str(array.storage.axes[n].extent(array.shape)) for n in array.storage.order]
        for array in buffers
    }
    return xb.from_opencl(
        code.source,
        shapes=shapes,
        temporaries=[array.name for array in buffers if array.temporary],
        assumptions=[str(condition.expr) for condition in kernel.assumptions],
    )


def main(names: list[str]) -> None:
    """Print the verdict on each, and how many there are of each kind."""
    warnings.simplefilter("ignore", xb.Notice)
    counts = Counter[str]()
    for name in names or SCHEDULED:
        kernel, start = SCHEDULED[name](), time.monotonic()
        try:
            verdict = xb.prove(read_back(kernel), 300, against=kernel)
            status, words = str(verdict.status), str(verdict)
        except xb.Error as error:
            status, words = "refused", f"refused: {error}"
        counts[status] += 1
        print(f"{name:20} {time.monotonic() - start:5.1f} s  {words:.400}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(sys.argv[1:])
