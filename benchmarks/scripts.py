"""Scripts from kernel text to a transformed kernel, which loopy and xfbench both run.

`python scripts.py LIBRARY NAME` prints the seconds from text to OpenCL. This file imports
nothing of the project, so that it runs in loopy's own environment.
"""

import gc
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

_REPEATS = 7


def _kernel(lp: Any, domain: str, text: str, inputs: str) -> Any:
    kernel = lp.make_kernel(domain, text, lang_version=(2018, 2))
    return lp.add_and_infer_dtypes(kernel, {inputs: "float32"})


def _matmul(lp: Any) -> Any:
    domain = "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}"
    return _kernel(lp, domain, "c[i,j] = sum(k, a[i,k]*b[k,j])", "a,b")


def tiled_matmul(lp: Any) -> Any:
    """Tiles of 16 by 16 in local memory."""
    k = lp.split_iname(_matmul(lp), "i", 16, outer_tag="g.1", inner_tag="l.1")
    k = lp.split_iname(k, "j", 16, outer_tag="g.0", inner_tag="l.0")
    k = lp.split_iname(k, "k", 16)
    options = {"fetch_outer_inames": "i_outer,j_outer,k_outer", "default_tag": "l.auto"}
    k = lp.add_prefetch(k, "a", "i_inner,k_inner", **options)
    return lp.add_prefetch(k, "b", "k_inner,j_inner", **options)


def register_tiled_matmul(lp: Any) -> Any:
    """Tiles of 128 by 128 by 16 in local memory, and 8 by 8 results for each work item."""
    k = lp.split_iname(_matmul(lp), "i", 128, outer_tag="g.1")
    k = lp.split_iname(k, "j", 128, outer_tag="g.0")
    k = lp.split_iname(k, "i_inner", 16, outer_tag="ilp", inner_tag="l.1")
    k = lp.split_iname(k, "j_inner", 16, outer_tag="ilp", inner_tag="l.0")
    k = lp.split_iname(k, "k", 16)
    options = {"fetch_outer_inames": "i_outer,j_outer,k_outer", "default_tag": "l.auto"}
    k = lp.add_prefetch(k, "a", "i_inner_outer,i_inner_inner,k_inner", **options)
    return lp.add_prefetch(k, "b", "k_inner,j_inner_outer,j_inner_inner", **options)


def stencil(lp: Any) -> Any:
    """Five points, through a local tile with its halo."""
    text = "o[i,j] = u[i,j+1] + u[i+2,j+1] + u[i+1,j] + u[i+1,j+2] - 4*u[i+1,j+1]"
    k = _kernel(lp, "{[i,j]: 0<=i,j<n}", text, "u")
    k = lp.split_iname(k, "i", 16, outer_tag="g.1", inner_tag="l.1")
    k = lp.split_iname(k, "j", 16, outer_tag="g.0", inner_tag="l.0")
    return lp.add_prefetch(k, "u", "i_inner,j_inner", fetch_bounding_box=True, default_tag="l.auto")


def chain_text(length: int) -> str:
    """Statements of which each reads the one before."""
    middle = (f"<> t{n} = t{n - 1}*a[i] + {n}" for n in range(1, length - 1))
    return "\n".join(["for i", "<> t0 = a[i]", *middle, f"o[i] = t{length - 2}", "end"])


def chain(lp: Any, length: int = 200) -> Any:
    """A chain of statements in one parallel loop."""
    k = _kernel(lp, "{[i]: 0<=i<n}", chain_text(length), "a")
    return lp.split_iname(k, "i", 128, outer_tag="g.0", inner_tag="l.0")


SCRIPTS: dict[str, Callable[[Any], Any]] = {
    "tiled matmul": tiled_matmul,
    "register-tiled matmul": register_tiled_matmul,
    "stencil": stencil,
    "chain of 200 statements": chain,
}


def _library(name: str) -> tuple[Any, Callable[[Any], str]]:
    if name == "loopy":
        os.environ["LOOPY_NO_CACHE"] = "1"
        import loopy

        loopy.set_caching_enabled(False)
        return loopy, lambda kernel: loopy.generate_code_v2(kernel).device_code()
    import xfbench
    import xfbench.loopy

    return xfbench.loopy, xfbench.generate_opencl


def in_a_fork(work: Callable[[], object]) -> float:
    """The processor time of `work`. A fork forgets what either library keeps in memory."""
    gc.collect()  # Else every fork may pay for the full collection that the imports made due.
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            start = time.process_time()
            work()
            os.write(writing, repr(time.process_time() - start).encode())
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as answer:
        text = answer.read()
    os.waitpid(child, 0)
    return float(text)


def main(library: str, name: str) -> None:
    """Print the median time, after a small kernel has loaded what is imported on first use."""
    warnings.simplefilter("ignore")
    lp, generate = _library(library)
    small = _kernel(lp, "{[p,q]: 0<=p,q<r}", "y[p] = sum(q, x[q])", "x")
    small = lp.split_iname(lp.split_iname(small, "p", 4, outer_tag="g.0", inner_tag="l.0"), "q", 4)
    options = {"fetch_outer_inames": "p_outer,q_outer", "default_tag": "l.auto"}
    generate(lp.add_prefetch(small, "x", "q_inner", **options))
    times = [in_a_fork(lambda: generate(SCRIPTS[name](lp))) for _ in range(_REPEATS)]
    print(statistics.median(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
