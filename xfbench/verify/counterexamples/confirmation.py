"""Deciding whether what could not be proved is a fault.

A mismatch may be harmless, and a race under a condition may never happen. So both are run at
their witness's sizes, and refute the kernel only if they are seen.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from xfbench.poly.counting import first_points
from xfbench.poly.relations import Points, Sizes
from xfbench.verify.core.conditions import BOUND
from xfbench.verify.core.equivalence import LostArgument
from xfbench.verify.core.model import Side
from xfbench.verify.core.notes import Gap
from xfbench.verify.core.proof import Proof
from xfbench.verify.core.races import Conflict
from xfbench.verify.core.safety import Unwritten
from xfbench.verify.core.sides import Lowered
from xfbench.verify.core.values import Mismatch, Written
from xfbench.verify.counterexamples.diagnosis import Diagnosis
from xfbench.verify.counterexamples.replay import Run, differing_cell, runs
from xfbench.verify.counterexamples.traces import DATA_BOUND, Trace
from xfbench.verify.counterexamples.witness import (
    LARGER,
    Doubt,
    Instance,
    Witness,
    finding,
    growing_sizes,
)
from xfbench.verify.reordering import compare_outputs
from xfbench.verify.verdict import Finding

#: How many instances may be run for one verdict, and for one trial of a sure mismatch.
BUDGET, QUICK = 40_000, 10_000
#: How many mismatches are run, and on how many sets of data.
WITNESSES, TRIALS = 3, 6
#: How many pairs of a conflict are looked for in a run.
PAIRS = 200


class Trials:
    """Runs the two sides for as long as the budget lasts."""

    def __init__(self, new: Lowered, old: Side) -> None:
        self.new, self.old = new, old
        self._left: float = BUDGET
        self._differ: dict[tuple[int, ...], bool] = {}

    def _runs(
        self, programs: list[list[Trace]], trials: int, most: int
    ) -> Iterator[list[Run]] | None:
        volume = max(sum(trace.volume() for traces in programs for trace in traces), 1)
        if volume > min(most, self._left):
            return None
        trials = max(1, min(trials, int(self._left / 4 / volume)))
        self._left -= trials * volume
        return runs(programs, trials)

    def differ(self, sizes: Sizes, most: int) -> bool | None:
        """Whether the outputs are seen to differ. None if that takes more than `most` instances."""
        key = tuple(sizes.values())
        if key not in self._differ:
            pairs = self._runs([[Trace(self.new, sizes)], [Trace(self.old, sizes)]], TRIALS, most)
            if pairs is None:
                return None
            self._differ[key] = any(differing_cell(new, old) for new, old in pairs)
        return self._differ[key]

    def may_commute(self, instances: Sequence[Instance]) -> bool:
        """Whether these iterations of the original seem to be steps of a fold in any order.

        So they are if each reads and writes one cell, and in reverse they leave the same there.
        """
        by_iteration = {(each.scope.time.positions[:-1], each.point): each for each in instances}
        traces = [Trace(self.old, each.sizes, each) for each in by_iteration.values()]
        if len(traces) < 2:
            return False
        programs = [traces, traces[::-1], *([trace] for trace in traces)]
        folds = False
        for forwards, backwards, *alone in self._runs(programs, TRIALS, BUDGET) or ():
            cells = set.intersection(*(run.carried & run.memory.keys() for run in alone))
            if not cells or differing_cell(backwards, forwards, sorted(cells)):
                return False
            folds = True
        return folds

    @property
    def were_run(self) -> bool:
        """Whether outputs have been compared."""
        return bool(self._differ)

    def happening(self, conflict: Conflict, pairs: Points) -> tuple[Instance, Instance] | None:
        """Two instances among `pairs` that both make their access on some data."""
        later, earlier = conflict.later, conflict.earlier
        for sizes in growing_sizes(pairs, self.new.params):
            done = self._runs([[Trace(self.new, sizes)]], 4 * TRIALS, QUICK)
            points = first_points(pairs.at({**sizes, BOUND: DATA_BOUND}), PAIRS) if done else []
            both = [Witness(sizes, point).pair(later.scope, earlier.scope) for point in points]
            for (run,) in done or ():
                for first, second in both:
                    if run.made(later, first.point) and run.made(earlier, second.point):
                        return first, second
        return None


def judge_values(proof: Proof, trials: Trials) -> Iterator[Finding | Doubt]:
    """Compare the outputs: with all instances first, and then with only the live ones."""
    for only_live in (False, True):
        gaps = compare_outputs(proof, only_live)
        mismatches = [gap for gap in gaps if isinstance(gap, Mismatch)]
        if not mismatches:
            yield from map(_other_gap, gaps)
            return
        if found := _confirmed(mismatches, trials, only_live):
            yield found
            return
    first = _diagnoses(mismatches, trials.new)[0]
    what = "The proof found a difference that it could neither show harmless nor see in the outputs"
    what += ", and that may depend on the data" * first.mismatch.frame.on_data
    yield Doubt(f"{what}. {first.finding().event}")


def _other_gap(gap: Gap) -> Finding | Doubt:
    if isinstance(gap, LostArgument):
        what = f"`{gap.array}` is no longer an argument of its type"
        return finding("missing", {}, what, [], array=gap.array)
    assert isinstance(gap, Unwritten)
    name = gap.use.access.name
    return Doubt(f"It depends on the data whether `{name}` is written before it is read.")


def _diagnoses(
    mismatches: Iterable[Mismatch], new: Side, at_least: int = 0, each: int = 0
) -> list[Diagnosis]:
    """Each mismatch at its smallest sizes, the smallest and most telling first."""
    witnesses = ((m, Witness.among(m.frame.where, new.params, at_least, each)) for m in mismatches)
    found = [Diagnosis(mismatch, witness, new) for mismatch, witness in witnesses if witness]
    return sorted(found, key=lambda each: (each.witness.size, each.mismatch.kind == "form"))


def _is_sure(mismatch: Mismatch) -> bool:
    """Whether it is about which instances run and in which order, and not about expressions."""
    writes = any(isinstance(value.expr, Written) for value in (mismatch.seen, mismatch.expected))
    about_order = mismatch.whole is not None or (mismatch.kind == "source" and writes)
    return about_order and not mismatch.frame.on_data


def _candidates(mismatches: Sequence[Mismatch], new: Side, persist: bool) -> Iterator[Diagnosis]:
    """The smallest witnesses. With `persist`, larger ones too, in case those were degenerate."""
    smallest = _diagnoses(mismatches, new)[:WITNESSES]
    yield from smallest
    if persist:
        size, few = smallest[0].witness.size, [each.mismatch for each in smallest]
        for more, each in LARGER:
            yield from _diagnoses(few, new, size + more, each)


def _confirmed(mismatches: Sequence[Mismatch], trials: Trials, only_live: bool) -> Finding | None:
    for each in _candidates(mismatches, trials.new, only_live):
        sure = _is_sure(each.mismatch)
        seen = trials.differ(each.witness.sizes, QUICK if sure else BUDGET)
        # Too large to run, a broken dependence of a live value speaks for itself.
        speaks = seen is None and sure and only_live and not trials.were_run
        if seen or (speaks and not trials.may_commute(each.reordered())):
            return each.finding()
    return None
