"""How long a proof takes, beside the time that loopy needs to transform and generate a matmul."""

import statistics
import time
import warnings
from collections.abc import Iterator

import xfbench as xb
import xfbench.loopy
from benchmarks import scripts
from benchmarks.peer import loopy_seconds
from benchmarks.rows import Options, Result, Row
from xfbench import caching
from xfbench.gallery.dg import dg_divergence, dg_schedule
from xfbench.verify import prove_in_process

_REPEATS = 5
_MATMUL = "register-tiled matmul"


def proof_seconds(kernel: xb.Kernel) -> float:
    """The median processor time to generate and prove `kernel`, in forks new to it."""

    def prove() -> None:
        verdict = prove_in_process(kernel)
        if verdict.status != "proved":
            raise RuntimeError(str(verdict))

    prove_in_process(_steps(1))  # Loads the modules.
    return statistics.median(scripts.in_a_fork(prove) for _ in range(_REPEATS))


def _steps(count: int) -> xb.Kernel:
    """A stencil after `count` steps."""
    kernel = xb.make_kernel("{[i,j]: 0<=i,j<n}", "o[i,j] = u[i,j+1] + u[i+1,j]")
    for number in range(count):
        kernel = xb.shift(kernel, "ij"[number % 2], 1)
    return kernel


def _whole_history(kernel: xb.Kernel) -> float:
    """The processor time to generate and prove every state, as the workbench does."""
    caching.reset()
    start = time.process_time()
    for state in kernel.states:
        prove_in_process(state)
    return time.process_time() - start


def measure(options: Options) -> Iterator[Result]:
    """The flagship and two matmuls, and then how the time grows."""
    warnings.simplefilter("ignore", xb.Notice)
    loopy = loopy_seconds(_MATMUL, options)
    matmul = xb.make_einsum("ik,kj->ij", ("a", "b"), dtypes={"a,b": "float32"})
    kernels = {
        "the final DG kernel": dg_schedule(dg_divergence(), E=10, W=12, TI=4, TJ=4),
        f"a {_MATMUL}": scripts.register_tiled_matmul(xfbench.loopy),
        "the GPU form of tile_contraction on a matmul": xb.tile_contraction(matmul, target="gpu"),
    }
    for name, kernel in kernels.items():
        yield Result(f"prove {name}", proof_seconds(kernel), f"loopy, {_MATMUL}", loopy, 0.5)
    few, many = (proof_seconds(scripts.chain(xfbench.loopy, n)) for n in (20, 200))
    yield Result("prove 200 statements", many, "10 times 20 statements", 10 * few)
    few, many = (_whole_history(_steps(count)) for count in (15, 150))
    yield Result("prove each state of 150 steps", many, "10 times 15 steps", 10 * few)


ROWS = [Row("proof", needs="", measure=measure)]
