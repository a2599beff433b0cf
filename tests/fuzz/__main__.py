"""Run many trials: `python -m tests.fuzz --count 500 --jobs 4`."""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields
from functools import partial

from tests.fuzz.scripts import grow, script_text
from tests.fuzz.trial import Options, trial


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    add("--start", type=int, default=0, help="the first seed")
    add("--count", type=int, default=100, help="how many seeds")
    add("--seeds", type=int, nargs="+", help="just these seeds")
    add("--jobs", type=int, default=1, help="how many processes")
    add("--seconds", type=float, help="stop after this long, and count what is done")
    add("--plant", action="store_true", help="plant a fault in the code of each proved kernel")
    add("--corrupt", type=int, default=0, help="make this many slips in each proved kernel")
    add("--device", action="store_true", help="check each proved kernel on the device")
    add("--sanitize", action="store_true", help="check each proved kernel under Oclgrind too")
    add("--shrink", action="store_true", help="make each failing script as small as possible")
    add("--show", action="store_true", help="only print the scripts")
    add("--reasons", action="store_true", help="print why each kernel is unknown or refused")
    return parser.parse_args()


def outcomes(seeds, options, jobs):
    if jobs == 1:
        yield from (trial(seed, options) for seed in seeds)
        return
    # A process that has loaded an OpenCL driver must not be forked.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(partial(trial, options=options), seeds)
    finally:
        pool.shutdown(cancel_futures=True)


def main():
    arguments = parse_arguments()
    seeds = arguments.seeds or range(arguments.start, arguments.start + arguments.count)
    if arguments.show:
        for seed in seeds:
            grow(seed, script := [])
            print(f"# seed {seed}\n{script_text(script)}\n")
        return 0
    options = Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
    counts, steps, bugs, start = Counter(), Counter(), {}, time.monotonic()
    for outcome in outcomes(seeds, options, arguments.jobs):
        family = "affine" if outcome.affine else "data-dependent"
        counts.update(f"{family}: {event}" for event in ["scripts", *outcome.events])
        steps.update(outcome.steps)
        if arguments.reasons and outcome.reason:
            print(
                f"seed {outcome.seed}, {family}, {outcome.events[0]}: {outcome.reason}", flush=True
            )
        if outcome.bug and (outcome.bug not in bugs or arguments.seeds):
            print(outcome.report, end="\n\n", flush=True)
        if outcome.bug:
            bugs.setdefault(outcome.bug, []).append(outcome.seed)
        if arguments.seconds and time.monotonic() - start > arguments.seconds:
            break
    for event, count in sorted(counts.items()):
        print(f"{count:6}  {event}")
    print(f"{steps.total():6}  steps, of {len(steps)} kinds, in {time.monotonic() - start:.0f} s")
    for kind, failed in bugs.items():
        print(f"{len(failed):6}  BUG {kind}: seeds {' '.join(map(str, failed[:12]))}")
    return 1 if bugs else 0


if __name__ == "__main__":
    sys.exit(main())
