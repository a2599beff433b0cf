"""Kernels for tensor cores, tuned from their plain text on each back end that the GPU has."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import xfbench as xb
from benchmarks import contractions, everyday
from benchmarks.rows import Options, Result, Row

#: What DG with 400,000 elements may take on an H100, in seconds.
_DG_LIMIT = 0.24e-3


def _matmul(name: str, target: float, options: Options) -> Iterator[Result]:
    case = contractions.CASES[name]
    work = f"GPU, {case.dtype} matmul, {case.lengths['i']}"
    yield contractions.compare(name, work, "cuBLAS", target, options)


def _dg(options: Options) -> Iterator[Result]:
    result = contractions.compare("dg-400000", "GPU, DG, Nel = 400,000", "", 1, options)
    yield replace(result, peer="the limit on an H100", theirs=_DG_LIMIT)


def _on_each(measure: Callable[[Options], Iterator[Result]], options: Options) -> Iterator[Result]:
    devices = (d for d in xb.devices() if d.works and d.name == options.device.name)
    for backend, device in {device.backend: device for device in devices}.items():
        for result in measure(replace(options, device=device)):
            yield replace(result, work=f"{result.work}, {backend}")


_MEASURES = {
    "float16": partial(_matmul, "matmul-float16", 0.55),
    "bfloat16": partial(_matmul, "matmul-bfloat16", 0.55),
    "float64": partial(_matmul, "matmul-float64", 0.75),
    "attention": partial(everyday.compare, "attention-float16"),
    "dg": _dg,
}
ROWS = [Row(f"gpu-tensor-{name}", "gpu", partial(_on_each, f)) for name, f in _MEASURES.items()]
