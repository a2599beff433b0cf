"""Run many trials: `python -m tests.fuzz --count 500 --jobs 4`."""

import argparse
import math
import sys
from collections import Counter
from dataclasses import fields

from tests.fuzz.pool import outcomes
from tests.fuzz.scripts import script_text
from tests.fuzz.trial import Options, script_of


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    every = {"type": int, "nargs": "?", "const": 1, "default": 0, "metavar": "N"}
    add("--start", type=int, default=0, help="the first seed")
    add("--count", type=int, default=100, help="how many seeds")
    add("--seeds", type=int, nargs="+", help="just these seeds")
    add("--jobs", type=int, default=1, help="how many processes")
    add("--seconds", type=float, default=math.inf, help="then stop, and count what is done")
    add("--limit", type=float, default=120, help="the seconds for one script")
    add("--device", **every, help="compare every Nth script with the oracle on each back end")
    add("--backend", nargs="+", default=(), help="with --device: these, not all that work")
    add("--check", **every, help="give every Nth script to xb.check")
    add(
        "--sanitize",
        action="store_true",
        help="run C under the sanitizers, and --check under Oclgrind",
    )
    add("--public", action="store_true", help="use only the public interface, as of a release")
    add("--products", action="store_true", help="draw only matrix products, for tensor cores")
    add("--plant", action="store_true", help="plant a fault in the code of each proved kernel")
    add("--corrupt", type=int, default=0, help="make this many slips in each proved kernel")
    add("--erase", action="store_true", help="prove each kernel again without its history")
    add("--fixes", action="store_true", help="apply and judge each fix that is offered")
    add("--shrink", action="store_true", help="make each failing script as small as possible; slow")
    add("--reports", type=int, default=2, help="how many scripts to print for each kind of bug")
    add("--show", action="store_true", help="only print the scripts")
    add("--reasons", action="store_true", help="print why each kernel is unknown or refused")
    return parser.parse_args()


def print_summary(done, seeds):
    print(f"{len(done):8}  scripts")
    counts = Counter()
    for outcome in done:
        counts.update(outcome.events)
    for event, count in sorted(counts.items()):
        print(f"{count:8}  {event}")
    steps = Counter(step for outcome in done for step in outcome.steps)
    print(f"{steps.total():8}  steps, of {len(steps)} kinds")
    slowest = sorted(done, key=lambda outcome: -outcome.seconds)[:5]
    print(f"{sum(o.seconds for o in done):8.0f}  seconds in all processes")
    print("slowest:", ", ".join(f"seed {o.seed} ({o.seconds:.0f} s)" for o in slowest))
    ended = {outcome.seed for outcome in done}
    if left := [seed for seed in seeds if seed not in ended]:
        print(f"{len(left):8}  unfinished: seeds", *left[:8], "...")
    for kind in dict.fromkeys(outcome.bug for outcome in done if outcome.bug):
        failed = sorted(outcome.seed for outcome in done if outcome.bug == kind)
        print(f"{len(failed):8}  BUG {kind}: seeds", *failed[:30])


def main():
    arguments = parse_arguments()
    seeds = arguments.seeds or range(arguments.start, arguments.start + arguments.count)
    options = Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
    if arguments.show:
        for seed in seeds:
            script_of(seed, options, script := [])
            print(f"# seed {seed}\n{script_text(script)}\n")
        return 0
    done, reported = [], Counter()
    for outcome in outcomes(seeds, options, arguments.jobs, arguments.seconds, arguments.limit):
        done.append(outcome)
        if arguments.reasons and outcome.reason:
            print(f"seed {outcome.seed}: {outcome.reason}", flush=True)
        if outcome.bug:
            reported[outcome.bug] += 1
            if reported[outcome.bug] <= arguments.reports or arguments.seeds:
                print(outcome.report, end="\n\n", flush=True)
    print_summary(done, seeds)
    return 1 if reported else 0


if __name__ == "__main__":
    sys.exit(main())
