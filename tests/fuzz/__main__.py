"""Run many trials: `python -m tests.fuzz --count 500 --jobs 4`."""

import argparse
import math
import multiprocessing
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import fields
from functools import partial

from tests.fuzz.scripts import grow, script_text
from tests.fuzz.trial import Options, trial

#: A run ends when no trial has ended for this many seconds.
PATIENCE = 600


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    add("--start", type=int, default=0, help="the first seed")
    add("--count", type=int, default=100, help="how many seeds")
    add("--seeds", type=int, nargs="+", help="just these seeds")
    add("--jobs", type=int, default=1, help="how many processes")
    add(
        "--seconds",
        type=float,
        default=math.inf,
        help="stop after this long, and count what is done",
    )
    add("--plant", action="store_true", help="plant a fault in the code of each proved kernel")
    add("--corrupt", type=int, default=0, help="make this many slips in each proved kernel")
    add("--device", action="store_true", help="check each proved kernel on the device")
    add("--sanitize", action="store_true", help="check each proved kernel under Oclgrind too")
    add("--shrink", action="store_true", help="make each failing script as small as possible")
    add("--show", action="store_true", help="only print the scripts")
    add("--reasons", action="store_true", help="print why each kernel is unknown or refused")
    return parser.parse_args()


def outcomes(seeds, options, jobs, seconds):
    """The trials as they end. They run in other processes, so that one that hangs can be left."""
    deadline = time.monotonic() + seconds
    # A process that has loaded an OpenCL driver must not be forked.
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        results = pool.imap_unordered(partial(trial, options=options), seeds)
        with suppress(StopIteration, multiprocessing.TimeoutError):
            while (left := deadline - time.monotonic()) > 0:
                yield results.next(min(left, PATIENCE))


def print_summary(done, seeds):
    families = {True: "affine", False: "data-dependent"}
    counts = Counter(f"{families[o.affine]}: {e}" for o in done for e in ["scripts", *o.events])
    for event, count in sorted(counts.items()):
        print(f"{count:6}  {event}")
    steps = Counter(step for outcome in done for step in outcome.steps)
    print(f"{steps.total():6}  steps, of {len(steps)} kinds")
    slowest = sorted(done, key=lambda outcome: -outcome.seconds)[:5]
    print("slowest:", ", ".join(f"seed {o.seed} ({o.seconds:.0f} s)" for o in slowest))
    ended = {outcome.seed for outcome in done}
    if left := [seed for seed in seeds if seed not in ended]:
        print("unfinished: seeds", *left[:8], "...")
    for kind in dict.fromkeys(outcome.bug for outcome in done if outcome.bug):
        failed = sorted(outcome.seed for outcome in done if outcome.bug == kind)
        print(f"{len(failed):6}  BUG {kind}: seeds", *failed[:20])


def main():
    arguments = parse_arguments()
    seeds = arguments.seeds or range(arguments.start, arguments.start + arguments.count)
    if arguments.show:
        for seed in seeds:
            grow(seed, script := [])
            print(f"# seed {seed}\n{script_text(script)}\n")
        return 0
    options = Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
    done, reported = [], Counter()
    for outcome in outcomes(seeds, options, arguments.jobs, arguments.seconds):
        done.append(outcome)
        if arguments.reasons and outcome.reason:
            print(f"seed {outcome.seed}, {outcome.events[0]}: {outcome.reason}", flush=True)
        if outcome.bug:
            reported[outcome.bug] += 1
            if reported[outcome.bug] <= 2 or arguments.seeds:
                print(outcome.report, end="\n\n", flush=True)
    print_summary(done, seeds)
    return 1 if reported else 0


if __name__ == "__main__":
    sys.exit(main())
