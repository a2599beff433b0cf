"""The smallest sizes at which two kernels are seen to differ, in the names of both."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access
from xfbench.ir.kernel import Kernel
from xfbench.ir.types import INDEX
from xfbench.poly.relations import Points, Relation, Sizes, smallest_sizes
from xfbench.verify.claims.arguments import allowed_sizes
from xfbench.verify.claims.slices import Slice
from xfbench.verify.core.conditions import BOUND
from xfbench.verify.core.model import Scope, Side
from xfbench.verify.core.values import Initial, Mismatch, Value, Written
from xfbench.verify.counterexamples.replay import Run, defined_runs, differing_cell
from xfbench.verify.counterexamples.samples import Cell
from xfbench.verify.counterexamples.traces import Trace
from xfbench.verify.counterexamples.witness import (
    Instance,
    Witness,
    element_text,
    finding,
    growing_sizes,
    named,
)
from xfbench.verify.verdict import Finding

#: How many instances may be run in a search, and on how many sets of data at the same sizes.
QUICK, THOROUGH, TRIALS = 3_000, 100_000, 6
#: How many of the very smallest sizes are tried, and the lengths beyond those: just past a tile.
SMALLEST, LENGTHS = 35, (3, 5, 9, 17, 33, 65, 129, 257, 1025)

_Difference = tuple[Sizes, Cell, Run, Run]
_TERMS = {
    "missing": "The reference's {} seems to be left out.",
    "duplicate": "The reference's {} seems to be taken twice.",
    "extra": "The kernel seems to take a {}, which the reference lacks.",
}


class Search:
    """Runs a kernel and its reference at growing sizes, each of them once.

    `sides` are the two. The `mismatches` of a proof that failed for `reason` say where to look.
    """

    def __init__(self, kernel: Kernel) -> None:
        self._names, self._allowed = kernel.sizes, allowed_sizes(kernel)
        self._tried: set[tuple[int, ...]] = set()
        self._left = 0.0
        self.sides: tuple[Side, ...] = ()
        self.mismatches: list[Mismatch] = []
        self.reason = ""

    def difference(self, budget: int) -> Finding | None:
        """A difference in the outputs, if one is seen in about `budget` instances."""
        self._left = budget
        candidates = sorted(self._candidates(), key=_total) if self.sides else []
        found = next(filter(None, map(self._run, candidates)), None)
        self._left = THOROUGH / 5
        while found and (smaller := next(filter(None, map(self._run, _below(found[0]))), None)):
            found = smaller
        return found and _finding(found, self.mismatches)

    def _candidates(self) -> Iterator[Sizes]:
        names = self._names
        found = [smallest_sizes(self._allowed, names, 0, each) for each in (0, *LENGTHS)]
        for mismatch in self.mismatches[:6]:
            found += map(dict, growing_sizes(mismatch.frame.where, self.sides[0].params))
        yield from ({name: sizes[name] for name in names} for sizes in found if sizes is not None)
        lows = sorted(islice(product(range(6), repeat=len(names)), 8000), key=sum)[:SMALLEST]
        yield from (dict(zip(names, values, strict=True)) for values in lows)
        yield from ({**dict.fromkeys(names, 2), name: n} for name in names for n in LENGTHS)

    def _run(self, sizes: Sizes) -> _Difference | None:
        key = tuple(sizes.values())
        if key in self._tried or self._allowed.at(sizes).empty:
            return None
        whole = [Trace(side, sizes) for side in self.sides]
        for cell in self._suspects(sizes) if _volume(whole) > QUICK else ():
            if found := self._compare([Slice(side, sizes, cell) for side in self.sides], cell):
                return sizes, *found
        if _volume(whole) <= self._left / 2:
            self._tried.add(key)
        found = self._compare(whole, None)
        return found and (sizes, *found)

    def _suspects(self, sizes: Sizes) -> list[Cell]:
        """The elements at which the proof stops, and one for each of the last statements."""
        writes: list[tuple[Scope, Points, Relation | None]]
        writes = [(scope, scope.points, None) for scope in self.sides[1].scopes[-3:]]
        writes += [(m.expected.scope, m.frame.where, m.expected.at) for m in self.mismatches[:3]]
        cells = set[Cell]()
        for scope, where, at in writes:
            name, point = scope.target.name, where.at(sizes).first()
            if point is not None and not scope.side.arrays[name].temporary:
                values = Witness(sizes, point).instance(scope, at).values
                cells.add((name, (), tuple(evaluate(i, values) for i in scope.target.indices)))
        return sorted(cells)

    def _compare(self, traces: Sequence[Trace], only: Cell | None) -> tuple[Cell, Run, Run] | None:
        """Run both if the budget allows. Of slices, `only` one cell is right in the end."""
        if (volume := _volume(traces)) > self._left / 2:
            return None
        trials = max(1, min(TRIALS, int(QUICK / 10 / max(volume, 1))))
        self._left -= trials * volume
        for ours, theirs in defined_runs(traces[0], traces[1], trials):
            for run in (ours, theirs) if only else ():
                run.memory = {cell: value for cell, value in run.memory.items() if cell == only}
            if cell := differing_cell(ours, theirs):
                return cell, ours, theirs
        return None


def _volume(traces: Sequence[Trace]) -> float:
    return sum(trace.volume() for trace in traces)


def _total(sizes: Sizes) -> int:
    return sum(map(abs, sizes.values()))


def _below(sizes: Sizes) -> Iterator[Sizes]:
    """The sizes with one of them smaller, by much and then by little."""
    for name, value in sizes.items():
        steps = (value >> n for n in range(value.bit_length() if value > 0 else 0))
        yield from ({**sizes, name: value - step} for step in steps)


def _finding(difference: _Difference, mismatches: Sequence[Mismatch]) -> Finding:
    sizes, cell, *both = difference
    array, _, element = cell
    iterations, deeds = [], []
    for run, role in zip(both, ("writes", "should write"), strict=True):
        if cell in run.writers:
            scope, point = run.writers[cell]
            writer = Instance(scope, sizes, point)
            iterations.append(writer.iteration(role))
            element = writer.element(scope.target) or element
            value = run.load(cell).item()
            number = value if isinstance(value, int) else f"{value:.9g}"
            deeds.append(f"sets it to {number} in {named(iterations[-1])}")
        else:
            deeds.append("leaves it as it is")
    data = " with NaN" if both[0].data.has_nan else " with large integers" * both[0].data.is_wide
    what = f"{element_text(array, element)} differs on random data{data}"
    what += f": the kernel {deeds[0]}, and the reference {deeds[1]}"
    kind, why = "missing" if cell in both[1].writers else "extra", ""
    if len(iterations) == 2:
        ours, theirs = iterations
        iterations[0] = replace(ours, original=theirs.original, original_statement=theirs.statement)
        points = ((each, each.frame.where.at(sizes).first()) for each in mismatches)
        known = {**sizes, BOUND: 0}  # A guessed claim may mention it.
        causes = ((_kind(m), explained(m, Witness(known, p))) for m, p in points if p is not None)
        kind, why = next(causes, ("value", ""))
    found = finding(kind, sizes, what, iterations, array=array, element=element)
    event = f"{found.event} {why}".strip()
    return found.reworded(headline="differs from the reference", event=event)


def _kind(mismatch: Mismatch) -> str:
    if mismatch.kind in _TERMS:
        return mismatch.kind
    computed = any(isinstance(value.expr, Written) for value in (mismatch.seen, mismatch.expected))
    return "dependence" if mismatch.kind == "source" and computed else "value"


def explained(mismatch: Mismatch, witness: Witness) -> str:
    """A sentence on where the proof stops."""
    if mismatch.kind in _TERMS:
        term = witness.instance(mismatch.expected.scope, mismatch.expected.at).iteration("")
        return _TERMS[mismatch.kind].format(named(term, "term"))
    values = mismatch.seen, mismatch.expected
    has_types = values[0].dtype is not values[1].dtype
    ours, theirs = (
        _described(value, witness)
        + f", as {value.dtype}" * (has_types and value.dtype is not INDEX)
        for value in values
    )
    return f"The proof stops where the kernel has {ours}, and the reference {theirs}."


def _described(value: Value, witness: Witness) -> str:
    instance = witness.instance(value.scope, value.at)
    iteration = instance.iteration("")
    who = named(replace(iteration, original={}) if instance.scope.place.launch >= 0 else iteration)
    if isinstance(value.expr, Written):
        return f"what {who} writes"
    access = value.expr.access if isinstance(value.expr, Initial) else value.expr
    what = f"`{access}`"
    if isinstance(access, Access):
        what = element_text(access.name, instance.element(access))
    what = f"the initial value of {what}" if isinstance(value.expr, Initial) else what
    return f"{what} in {who}" if value.scope.statement.id else what
