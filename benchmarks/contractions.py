"""Contractions tuned from their plain text, against cuBLAS, `torch.einsum` and NumPy."""

import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import xfbench as xb
from benchmarks.peer import free_openblas, last_line, torch_on_gpu, torch_seconds, wall_seconds
from benchmarks.rows import Options, Result, Row
from xfbench.gallery.dg import dg_divergence

DG = "xre,rij,xej->ei"


@dataclass(frozen=True)
class Case:
    """An einsum, and the length of each of its axes."""

    subscripts: str
    lengths: dict[str, int]
    dtype: str = "float32"

    @property
    def shapes(self) -> list[list[int]]:
        """The shape of each operand."""
        terms = self.subscripts.partition("->")[0].split(",")
        return [[self.lengths[letter] for letter in term] for term in terms]

    def kernel(self) -> tuple[xb.Kernel, dict[str, int]]:
        """The untransformed kernel, and its sizes."""
        if self.subscripts == DG:
            return dg_divergence(), {"Nel": self.lengths["e"]}
        names = list("ABC"[: len(self.shapes)])
        kernel = xb.make_einsum(self.subscripts, names, dtypes=dict.fromkeys(names, self.dtype))
        return kernel, {f"N{letter}": length for letter, length in self.lengths.items()}


def _matmul(n: int, m: int | None = None, k: int | None = None, dtype: str = "float32") -> Case:
    return Case("ik,kj->ij", {"i": n, "j": m or n, "k": k or n}, dtype)


def _dg(elements: int) -> Case:
    return Case(DG, {"x": 3, "r": 3, "i": 35, "j": 35, "e": elements}, "float64")


#: The first has permuted axes throughout. The others are typical of quantum chemistry: two of
#: coupled cluster, an integral transformation, a tensor times a matrix, and a triples correction.
TENSORS = {
    "permuted": Case("qai,bqj->ibja", dict.fromkeys("ibja", 96) | {"q": 128}),
    "ring": Case("aebf,dfce->abcd", dict.fromkeys("abcdef", 64)),
    "ladder": Case("abef,efcd->abcd", dict.fromkeys("ab", 48) | dict.fromkeys("cdef", 72)),
    "transformation": Case("ec,abed->abcd", dict.fromkeys("abcde", 96)),
    "mode-product": Case("efbad,cf->abcde", dict.fromkeys("abd", 32) | dict.fromkeys("cef", 48)),
    "triples": Case("gdab,efgc->abcdef", dict.fromkeys("abc", 16) | dict.fromkeys("defg", 32)),
}
CASES = {
    "matmul-4096": _matmul(4096),
    "matmul-1024": _matmul(1024),
    "matmul-ragged": _matmul(1001, 1039, 1021),
    "matmul-large-ragged": _matmul(4001, 4039, 4021),
    "matmul-float16": _matmul(4096, dtype="float16"),
    "matmul-bfloat16": _matmul(4096, dtype="bfloat16"),
    "matmul-float64": _matmul(3072, dtype="float64"),
    "dg-400000": _dg(400_000),
    "dg-40000": _dg(40_000),
    "dg-ragged": _dg(39_989),
    **TENSORS,
}


def _contract(library: Any, case: Case, data: Sequence[Any], **options: bool) -> object:
    if case.subscripts == "ik,kj->ij":
        return data[0] @ data[1]
    # This may be a permuted view, which spares it work: ours is in the order asked for.
    return library.einsum(case.subscripts, *data, **options)


def _peer(name: str, kind: str) -> float | None:
    """The time of NumPy, in a process of its own; or of PyTorch, if it can run here."""
    if kind == "cpu":
        return float(last_line(sys.executable, "-m", "benchmarks.contractions", name))
    if not (torch := torch_on_gpu()):
        return None
    case = CASES[name]
    data = [torch.rand(s, dtype=getattr(torch, case.dtype), device="cuda") for s in case.shapes]
    return torch_seconds(partial(_contract, torch, case, data))


def compare(name: str, work: str, peer: str, target: float | None, options: Options) -> Result:
    """Tune a case, and time it beside its peer."""
    kernel, sizes = CASES[name].kernel()
    budget = options.budget or (90 if options.device.kind == "cpu" else 15)
    tuning = xb.tune(kernel, sizes=sizes, budget=budget, device=options.device, cache=False)
    timing = xb.benchmark(tuning.best, sizes, device=options.device, duration=1)
    theirs = _peer(name, options.device.kind)
    note = f"{dict(tuning.parameters)} of {len(tuning.trials)} trials in {budget:g} s"
    return Result(work, timing.median, peer, theirs, target, note=note)


def _tensors(options: Options) -> Iterator[Result]:
    results = []
    for name, case in TENSORS.items():
        results.append(compare(name, f"GPU, `{case.subscripts}`", "torch.einsum", 0.85, options))
        yield results[-1]
    theirs = [result.theirs for result in results if result.theirs]
    ours = statistics.geometric_mean(result.ours for result in results)
    mean = statistics.geometric_mean(theirs) if len(theirs) == len(results) else None
    yield Result("GPU, geometric mean of those six", ours, "torch.einsum", mean, 1.2)


def _row(row: str, name: str, work: str, peer: str, target: float) -> Row:
    needs = "gpu" if row.startswith("gpu") else "cpu"
    return Row(row, needs, lambda options: [compare(name, work, peer, target, options)])


ROWS = [
    _row("gpu-matmul", "matmul-4096", "GPU, float32 matmul, 4096", "cuBLAS, TF32 off", 0.93),
    _row("gpu-matmul-ragged", "matmul-large-ragged", "GPU, the same, ragged", "cuBLAS", 0.88),
    _row("gpu-dg", "dg-400000", "GPU, DG, Nel = 400,000", "torch.einsum", 10.1),
    Row("gpu-contractions", "gpu", _tensors),
    _row("cpu-matmul", "matmul-1024", "CPU, float32 matmul, 1024", "NumPy", 0.8),
    _row("cpu-matmul-ragged", "matmul-ragged", "CPU, the same, 1001 x 1039 x 1021", "NumPy", 0.68),
    _row("cpu-dg", "dg-40000", "CPU, DG, Nel = 40,000", "numpy.einsum", 3),
    _row("cpu-dg-ragged", "dg-ragged", "CPU, DG, Nel = 39,989", "numpy.einsum", 2.55),
]


def main(name: str) -> None:
    """Print NumPy's time for a case."""
    free_openblas()
    case = CASES[name]
    data = [np.random.default_rng(0).random(shape).astype(case.dtype) for shape in case.shapes]
    print(wall_seconds(partial(_contract, np, case, data, optimize=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
