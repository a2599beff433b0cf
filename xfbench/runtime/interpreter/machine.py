"""Running a kernel's loop tree."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from xfbench.caching import Cache
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Expr, operands
from xfbench.ir.instructions import INSTRUCTIONS
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Assignment, Statement, assignments
from xfbench.ir.tree import shared_depth
from xfbench.runtime.interpreter.expressions import Translator, evaluate_indices
from xfbench.runtime.interpreter.independence import conflicting_arrays, starts_by_writing
from xfbench.runtime.interpreter.memory import Carried, OutOfRange, Store
from xfbench.runtime.interpreter.ranges import loop_bounds
from xfbench.runtime.interpreter.state import Budget, Lanes, OverBudget, Run, Timeline
from xfbench.runtime.interpreter.values import some

Step = Callable[[Lanes], None]


@dataclass(frozen=True)
class Outcome:
    """For each output: its values, which elements were written, and their error bounds."""

    values: dict[str, Any]
    written: dict[str, Any]
    errors: dict[str, Any]
    terms: float


def _conditions(statement: Statement) -> list[Expr]:
    return [part for c in statement.domain for part in operands(c.expr, "and")]


class _Assignment:
    """One statement. If its target is `unread`, the value is computed and dropped."""

    def __init__(self, statement: Assignment, translator: Translator, unread: bool) -> None:
        self.statement, self.unread = statement, unread
        self.guard = translator.guard(_conditions(statement))
        self.indices = [translator.index(index) for index in statement.target.indices]
        self.value = translator.value(statement.value)
        self.operations = 2 + translator.operations(statement.value)

    def __call__(self, lanes: Lanes) -> None:
        try:
            self._assign(lanes)
        except OutOfRange as error:
            raise OutOfRange(f"In statement {self.statement.id!r}, {error}") from None

    def _assign(self, lanes: Lanes) -> None:
        mask, doubtful = self.guard(lanes)
        store = lanes.run.memory[self.statement.target.name]
        if some(mask):
            lanes.spend(self.operations)
            value = self.value(live := lanes.where(mask))
            if self.unread:
                return
            positions, doubt = evaluate_indices(self.indices, live)
            astray = doubt is not None and some(mask & (doubt != 0))
            store.store(store.locate(positions, mask & (not astray)), value, mask)
            if astray:
                store.error[:] = np.nan
        if some(doubtful):
            positions, _ = evaluate_indices(self.indices, lanes.where(False))
            store.doubt(store.locate(positions, False), doubtful)


@dataclass(eq=False)
class _Loop:
    """One loop of the tree. `scratch` are the arrays of which each iteration needs a copy."""

    name: str
    span: Callable[[Lanes], tuple[Any, int]]
    body: list[Step]
    side_by_side: bool
    scratch: list[str]

    def __call__(self, lanes: Lanes) -> None:
        memory = lanes.run.memory
        shared = [memory[name] for name in self.scratch]
        weight = 1 + sum(store.size for store in shared) // 8
        width = lanes.capacity(weight) if self.side_by_side else 1
        for batch in lanes.batches(self.name, *self.span(lanes), width):
            copied = shared if batch.grid != lanes.grid else []
            for store in copied:
                memory[store.name] = store.copies(batch.grid, self)
            for step in self.body:
                step(batch)
            for store in copied:
                store.absorb(memory[store.name])
                memory[store.name] = store


class _SharedReduction:
    """A statement whose reduction shares `loops` with the statements before it.

    Those loops first run without it, and what they write is recorded after each iteration. Then
    the statement runs, and each of its terms reads what it would have seen in its iteration.
    """

    def __init__(self, loops: tuple[str, ...], arrays: list[str]) -> None:
        self.loops, self.arrays = loops, arrays

    def record(self, lanes: Lanes, end: float = math.inf) -> None:
        """Note the arrays at the end of an iteration, or ahead of its inner loops if `end` < 0."""
        run = lanes.run
        timeline = run.recording[self]
        run.spend(sum(run.memory[name].data.size for name in self.arrays))
        timeline.times.append(timeline.time(lanes.values, end))
        timeline.memories.append({name: run.memory[name].snapshot() for name in self.arrays})

    def around(self, others: Step, statement: Step) -> Step:
        """The step that runs the shared loops, and then the statement."""

        def step(lanes: Lanes) -> None:
            lanes.run.recording[self] = Timeline(self.loops)
            self.record(lanes, -math.inf)
            others(lanes)
            lanes.run.timeline = lanes.run.recording.pop(self)
            statement(lanes)
            lanes.run.timeline = None

        return step


class _Plan:
    """A kernel's loop tree as steps."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel = without_rules(kernel)
        statements = kernel.statements
        depths = [0, *(shared_depth(a, b) for a, b in pairwise(statements))]
        self.shares = dict(zip((s.id for s in statements), depths, strict=False))
        # Scalars that nothing reads need no copy for each iteration that runs side by side.
        scalars = {name for name, a in kernel.arrays.items() if a.temporary and not a.shape}
        self.unread = scalars - {read.name for s in statements for read in s.reads}
        self.steps = self._level(statements, 0, [])

    def _translator(self, statement: Statement, loops: Sequence[str]) -> Translator:
        asked = (INSTRUCTIONS.get(self.kernel.tags.get(loop, "")) for loop in statement.nest)
        lossy = next((each for each in asked if each and each.precision), None)
        return Translator(frozenset((*self.kernel.sizes, *loops)), statement.nest, lossy=lossy)

    def _shared_loops(self, statement: Statement) -> tuple[str, ...]:
        """The loops that it shares with what comes before, from the first of a reduction on."""
        shared = statement.nest[: self.shares[statement.id]]
        first = next((d for d, n in enumerate(shared) if n in statement.reduction_loops), None)
        return () if first is None else shared[first:]

    def _level(
        self, statements: Sequence[Statement], depth: int, recorders: list[_SharedReduction]
    ) -> list[Step]:
        """The steps for statements that share `depth` loops."""
        groups: list[list[Statement]] = []
        for statement in statements:
            if groups and self.shares[statement.id] > depth:
                groups[-1].append(statement)
            else:
                groups.append([statement])
        steps = [self._group(group, depth, []) for group in groups[:-1] if assignments(group)]
        # Only the last loop here is shared. It may be empty where the reduction has terms.
        steps += [partial(recorder.record, end=-math.inf) for recorder in recorders]
        if groups and assignments(groups[-1]):
            steps.append(self._group(groups[-1], depth, recorders))
        return steps

    def _group(self, group: list[Statement], depth: int, recorders: list[_SharedReduction]) -> Step:
        last = group[-1]
        if last.kind != "assign" or (
            len(last.nest) > depth and last.nest[depth] not in last.reduction_loops
        ):
            return self._loop(group, depth, recorders)
        if not (earlier := assignments(group[:-1])):
            return self._alone(last, depth, ())
        loops = self._shared_loops(last)
        arrays = list(dict.fromkeys(s.target.name for s in earlier))
        shared = _SharedReduction(loops, arrays)
        others = self._loop(group[:-1], depth, [*recorders, shared])
        return shared.around(others, self._alone(last, depth, loops))

    def _alone(self, statement: Assignment, depth: int, in_order: tuple[str, ...]) -> Step:
        """A statement from its first reduction loop on: its own loops, and then its value."""
        outer = statement.nest[:depth]
        own = [loop for loop in statement.nest[depth:] if loop in statement.loops]
        nest = (*outer, *own, *(n for n in statement.nest[depth:] if n not in own))
        statement = replace(statement, nest=nest)
        translator = replace(self._translator(statement, (*outer, *own)), in_order=in_order)
        step: Step = _Assignment(statement, translator, statement.target.name in self.unread)
        for level in reversed(range(depth, depth + len(own))):
            step = self._around([statement], level, [step], nest[level] in in_order)
        return step

    def _loop(self, group: list[Statement], depth: int, recorders: list[_SharedReduction]) -> Step:
        name = group[0].nest[depth]
        recorders = [r for r in recorders if name in r.loops]
        inner = [r for r in recorders if r.loops[-1] != name]
        body = self._level(group, depth + 1, inner)
        body += [recorder.record for recorder in recorders]
        return self._around(group, depth, body, bool(recorders))

    def _around(self, group: list[Statement], depth: int, body: list[Step], in_order: bool) -> Step:
        statements = assignments(group)
        loops = statements[0].nest[: depth + 1]
        translator = self._translator(statements[0], loops[:-1])
        written = {s.target.name for s in statements}
        bounds = []
        for statement in statements:
            conditions, rest = _conditions(statement), statement.nest[depth:]
            bounds += loop_bounds(conditions, rest, translator.integers, written)
        conflicting = conflicting_arrays(statements, loops, self.kernel.sizes)
        scratch = [name for name in conflicting if name not in self.unread]
        free = not in_order and all(starts_by_writing(statements, name) for name in scratch)
        return _Loop(loops[-1], translator.span(bounds, in_order), body, free, scratch)


_plans = Cache[_Plan](16)


def _plan(kernel: Kernel) -> _Plan:
    return _plans.fetch(kernel.fingerprint, lambda: _Plan(replace(kernel, earlier=())))


def _store(plan: _Plan, name: str, shape: tuple[int, ...], given: Any, run: Run) -> Store:
    array = plan.kernel.arrays[name]
    size = max(1, math.prod(shape))
    data = np.ravel(given) if given is not None and given.size else np.zeros(size, array.dtype)
    if not array.temporary and name not in plan.kernel.written:
        return Store(name, shape, data)
    error = np.full(size, np.nan if array.temporary else 0.0) if run.track else None
    return Store(name, shape, data.copy(), error, np.zeros(size, bool))


def shapes_within(
    kernel: Kernel, values: Mapping[str, Any], budget: Budget
) -> dict[str, tuple[int, ...]]:
    """The shape of each array, if the budget has room for all."""
    shapes = {
        name: tuple(max(0, evaluate(extent, values)) for extent in array.shape)
        for name, array in kernel.arrays.items()
    }
    if sum(map(math.prod, shapes.values())) > budget.elements:
        raise OverBudget("These sizes are too large for the reference interpreter.")
    return shapes


def execute(
    kernel: Kernel,
    arrays: Mapping[str, Any],
    values: Mapping[str, Any],
    budget: Budget | None = None,
    track: bool = False,
    jitter: int = 0,
) -> Outcome:
    """Run `kernel` on arrays of the right shapes and types, and its sizes and scalars `values`.

    The arrays are left as they are. Those that are not given start as zeros.
    """
    budget = budget or Budget()
    shapes = shapes_within(kernel, values, budget)
    with np.errstate(all="ignore"):
        plan = _plan(kernel)
        while True:
            run = Run({}, budget, track or bool(jitter), jitter)
            run.memory = {n: _store(plan, n, s, arrays.get(n), run) for n, s in shapes.items()}
            try:
                for step in plan.steps:
                    step(Lanes(run, dict(values)))
                return _outcome(kernel, run)
            except Carried as wrong_guess:
                wrong_guess.args[0].side_by_side = False


def _outcome(kernel: Kernel, run: Run) -> Outcome:
    stores = [run.memory[name] for name, array in kernel.arrays.items() if array.is_output]

    def shaped(store: Store, flat: Any, dtype: type) -> Any:
        flat = np.zeros(store.size, dtype) if flat is None else flat
        return flat[: math.prod(store.shape)].reshape(store.shape)

    return Outcome(
        {store.name: shaped(store, store.data, float) for store in stores},
        {store.name: shaped(store, store.written, bool) for store in stores},
        {store.name: shaped(store, store.error, float) for store in stores if run.track},
        run.terms,
    )
