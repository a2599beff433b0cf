"""Which search gets nearest to the fastest schedule in a given number of trials.

`record NAME` times every choice of a space into tables/NAME.json. `compare` replays the searches
on those tables, so that all of them see the same times. It uses Optuna if that is installed.
"""

import argparse
import importlib.util
import itertools
import json
import multiprocessing
import random
import statistics
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import xfbench as xb
from benchmarks.bandwidth import kernel_for
from xfbench.runtime import find_device
from xfbench.tuning.family import Family
from xfbench.tuning.scheduling.planning import families
from xfbench.tuning.search import Search

_TABLES = Path(__file__).parent / "tables"
_TRIALS, _SEEDS = (10, 20, 40), 30

#: A size, and a part of the first built-in family's space that is small enough to time in full.
_SPACES: dict[str, tuple[int, dict[str, list[Any]]]] = {
    "transpose": (
        8192,
        {"items": [64, 128, 256, 512, 1024], "each": [1, 2, 4], "width": [16, 32, 64]},
    ),
    "stencil": (
        8192,
        {
            "items": [128, 256, 512],
            "each": [1, 2, 4, 8, 16],
            "width": [32, 64, 128, 256],
            "lanes": [1, 4],
            "local": [False, True],
        },
    ),
    "matmul": (
        2048,
        {
            "column_items": [8, 16, 32],
            "row_items": [4, 8, 16],
            "columns": [2, 4, 8],
            "rows": [2, 4, 8],
            "depth": [8, 16, 32],
        },
    ),
}

#: The time of each choice, by the positions of its values; None for one that did not run.
Times = dict[tuple[int, ...], float | None]


@cache
def _family(name: str) -> tuple[xb.Kernel, Family]:
    if name == "matmul":
        text = "c[i,j] = sum(k, a[i,k]*b[k,j])"
        kernel = xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", text, dtypes={"a,b": "float32"})
    else:
        kernel = kernel_for(name)
    return kernel, families(kernel, {"n": _SPACES[name][0]}, find_device())[0]


def _microseconds(name: str, values: tuple[Any, ...]) -> float | None:
    (kernel, family), (size, space) = _family(name), _SPACES[name]
    parameters = family.completed({**family.starts[0], **dict(zip(space, values, strict=True))})
    warnings.simplefilter("ignore", xb.Notice)
    try:
        scheduled = family.schedule(kernel, **parameters)
        # The least time, since other processes share the device.
        timing = xb.benchmark(scheduled, {"n": size}, unsafe=True, repeats=5, timeout=None)
        return round(timing.minimum * 1e6, 1)
    except xb.Error:
        return None


def record(name: str, processes: int) -> None:
    """Time every choice on the default device."""
    size, space = _SPACES[name]
    choices = list(itertools.product(*space.values()))
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        times = list(pool.map(_microseconds, [name] * len(choices), choices))
    table = {"device": find_device().name, "n": size, "space": space, "microseconds": times}
    _TABLES.mkdir(exist_ok=True)
    (_TABLES / f"{name}.json").write_text(json.dumps(table) + "\n")


def _local(lengths: list[int], times: Times, seed: int) -> Iterator[float | None]:
    search = Search([Family("", print, {str(n): range(k) for n, k in enumerate(lengths)})], seed)
    while choice := search.ask():
        search.tell(choice, "", times[choice.positions])
        yield times[choice.positions]


def _random(_: list[int], times: Times, seed: int) -> Iterator[float | None]:
    yield from random.Random(seed).sample(list(times.values()), len(times))


def _optuna(lengths: list[int], times: Times, seed: int) -> Iterator[float | None]:
    """Its default sampler, TPE. A choice that it repeats costs it no trial."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    worst, seen = max(filter(None, times.values())), set()
    for _ in range(5 * max(_TRIALS)):
        trial = study.ask()
        choice = tuple(trial.suggest_int(str(n), 0, k - 1) for n, k in enumerate(lengths))
        study.tell(trial, times[choice] or worst)
        if choice not in seen:
            seen.add(choice)
            yield times[choice]


def compare() -> None:
    """Print the speed of the best choice found, as a share of the table's best: a mean of seeds."""
    searches: dict[str, Callable[..., Iterator[float | None]]] = {
        "local": _local,
        "random": _random,
    }
    if importlib.util.find_spec("optuna"):
        searches["Optuna"] = _optuna
    print(f"| space | search | {' | '.join(f'{n} trials' for n in _TRIALS)} |\n|{'---|' * 5}")
    for path in sorted(_TABLES.glob("*.json")):
        table = json.loads(path.read_text())
        lengths = [len(values) for values in table["space"].values()]
        times = dict(
            zip(itertools.product(*map(range, lengths)), table["microseconds"], strict=True)
        )
        best = min(filter(None, times.values()))
        for name, search in searches.items():
            runs = [
                [
                    best / t if t else 0
                    for t in itertools.islice(search(lengths, times, s), max(_TRIALS))
                ]
                for s in range(_SEEDS)
            ]
            shares = (f"{statistics.mean(max(run[:n]) for run in runs):.1%}" for n in _TRIALS)
            print(f"| {path.stem}, {len(times)} choices | {name} | {' | '.join(shares)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.searches", description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("names", nargs="*", help=f"to record, of: {', '.join(_SPACES)}")
    parser.add_argument("--processes", type=int, default=1)
    given = parser.parse_args()
    for space_name in given.names if given.action == "record" else ():
        record(space_name, given.processes)
    if given.action == "compare":
        compare()
