"""Data on which the reference stays in its arrays and the kernel does not.

A proof assumes that indices from data are in range. Of a kernel that shares no history with the
reference, that may ask more than the reference does, as with a table that is staged in part.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import filterfalse, islice

from xfbench.ir.evaluate import evaluate
from xfbench.poly.relations import smallest_sizes
from xfbench.verify.claims.arguments import allowed_sizes
from xfbench.verify.core.model import Scope, Side
from xfbench.verify.counterexamples.replay import Run, Strayed
from xfbench.verify.counterexamples.samples import Data, index_inputs, inputs_of, samples
from xfbench.verify.counterexamples.traces import Trace
from xfbench.verify.counterexamples.witness import finding, named
from xfbench.verify.verdict import Finding

#: The least of each size in successive trials, and the instances of the two kernels in one.
LENGTHS, VOLUME = (1, 2, 5, 17, 300), 5_000


def overrun(ours: Side, theirs: Side) -> Finding | None:
    """An access out of bounds, with the indices at either end of what the reference allows."""
    names, allowed = index_inputs(ours) | index_inputs(theirs), allowed_sizes(ours.kernel)
    found = (smallest_sizes(allowed, ours.kernel.sizes, 0, each) for each in LENGTHS)
    for sizes in {str(each): each for each in found if each is not None}.values():
        mine, reference = Trace(ours, sizes), Trace(theirs, sizes)
        data = _sample([scope for scope, _, _ in (*mine.steps, *reference.steps)], names)
        if not data.indices or mine.volume() + reference.volume() > VOLUME:
            break
        for expected in _at_the_ends(reference, data):
            if isinstance(stray := _run(mine, expected.data), Strayed):
                # An index that the reference does not read is covered by the verdict's assumption.
                unread = {name for name, _, _ in stray.run.carried - expected.carried}
                if names.isdisjoint(unread):
                    return _finding(stray)
    return None


def _sample(scopes: Sequence[Scope], names: frozenset[str]) -> Data:
    """Data with those integers among `names` as its indices that bound no loop."""
    open_ended = (s for s in scopes if not s.where(*s.conditions).bounded)
    bounds = {n for s in open_ended for guard in s.guards for n in inputs_of(guard, s.side)}
    indices = frozenset(n for n in names - bounds if scopes[0].side.types[n].is_integer)
    return replace(next(samples(scopes, 1)), indices=indices)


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
    what = (
        f"if {inputs} hold{'s' * (len(data.indices) == 1)} only {data.first}, {named(iteration)} "
        f"has the index {stray.index} into `{stray.array}`, on an axis of length {stray.length}, "
        "while the reference stays in its arrays"
    )
    return finding("out of bounds", instance.sizes, what, [iteration], array=stray.array)
