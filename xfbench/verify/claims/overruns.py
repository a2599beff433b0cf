"""Data on which the reference stays in its arrays and the kernel does not.

A proof assumes that indices from data are in range, and those that only a test of data keeps so. Of
a kernel that shares no history with the reference, that may ask more than the reference does, as
with a table that is staged in part.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, filterfalse, islice

from xfbench.ir.evaluate import evaluate
from xfbench.poly.relations import smallest_sizes
from xfbench.verify.claims.arguments import allowed_sizes
from xfbench.verify.core.model import Scope, Side
from xfbench.verify.core.safety import out_of_bounds
from xfbench.verify.counterexamples.replay import Run, Strayed
from xfbench.verify.counterexamples.samples import Data, index_inputs, inputs_of, samples
from xfbench.verify.counterexamples.traces import Trace
from xfbench.verify.counterexamples.witness import finding, named
from xfbench.verify.verdict import Finding

#: The least of each size in successive trials, and the instances of the two kernels in one.
LENGTHS, VOLUME = (1, 2, 5, 17, 300), 5_000
#: How many sets of random data try the outcomes of tests.
TRIALS = 9


def overrun(ours: Side, theirs: Side) -> Finding | None:
    """An access out of bounds, on data for which the reference makes none."""
    names, allowed = index_inputs(ours) | index_inputs(theirs), allowed_sizes(ours.kernel)
    is_tested = any(not g.points.empty for name in ours.uses for g in out_of_bounds(ours, name))
    found = (smallest_sizes(allowed, ours.kernel.sizes, 0, each) for each in LENGTHS)
    for sizes in {str(each): each for each in found if each is not None}.values():
        mine, reference = Trace(ours, sizes), Trace(theirs, sizes)
        if mine.volume() + reference.volume() > VOLUME:
            break
        data = _samples([scope for scope, _, _ in (*mine.steps, *reference.steps)], names)
        ends = _at_the_ends(reference, data[0]) if data[0].indices else ()
        others = (_run(reference, each) for each in data if is_tested)
        for expected in chain(ends, (run for run in others if isinstance(run, Run))):
            if isinstance(stray := _run(mine, expected.data), Strayed):
                # An index that the reference does not read is covered by the verdict's assumption.
                unread = {name for name, _, _ in stray.run.carried - expected.carried}
                if names.isdisjoint(unread):
                    return _finding(stray)
    return None


def _samples(scopes: Sequence[Scope], names: frozenset[str]) -> list[Data]:
    """Data with those integers among `names` as its indices that bound no loop."""
    open_ended = (s for s in scopes if not s.where(*s.conditions).bounded)
    bounds = {n for s in open_ended for guard in s.guards for n in inputs_of(guard, s.side)}
    indices = frozenset(n for n in names - bounds if scopes[0].side.types[n].is_integer)
    return [replace(data, indices=indices) for data in samples(scopes, TRIALS)]


def _run(trace: Trace, data: Data) -> Run | Exception:
    try:
        return Run([trace], data, strict=True)
    except (ArithmeticError, ValueError, TypeError) as error:
        return error


def _at_the_ends(trace: Trace, data: Data) -> Iterator[Run]:
    """Runs in which all indices are one small number, and the greatest that stays in range."""
    side, runs = trace.side, partial(_run, trace)
    shapes = (side.arrays[name].shape for name in side.uses)
    longest = max((evaluate(n, trace.sizes) for shape in shapes for n in shape), default=0)
    stop = min(longest + 2, *(side.types[name].range[1] + 1 for name in data.indices))

    def fails(first: int) -> bool:
        return isinstance(runs(replace(data, first=first)), Exception)

    for least in islice(filterfalse(fails, range(min(stop, 3))), 1):
        greatest = bisect_left(range(stop), True, least, key=fails) - 1
        done = (runs(replace(data, first=first)) for first in sorted({least, greatest}))
        yield from (run for run in done if isinstance(run, Run))


def _finding(stray: Strayed) -> Finding:
    data, instance = stray.run.data, stray.instance
    iteration = instance.iteration("")
    inputs = " and ".join(f"`{name}`" for name in sorted(data.indices))
    given = f"if {inputs} hold{'s' * (len(data.indices) == 1)} only {data.first}"
    what = (
        f"{given if inputs else 'on random data'}, {named(iteration)} "
        f"has the index {stray.index} into `{stray.array}`, on an axis of length {stray.length}, "
        "while the reference stays in its arrays"
    )
    return finding("out of bounds", instance.sizes, what, [iteration], array=stray.array)
