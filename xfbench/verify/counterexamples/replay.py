"""Running both sides at a witness's sizes, to make sure that a mismatch shows in the outputs.

Nothing here takes part in a proof. It only keeps harmless differences from being called faults.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np

from xfbench.ir.arrays import Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Reduce,
    Select,
    Unary,
    Var,
    is_operation,
    neutral,
)
from xfbench.ir.operators import COMBINERS
from xfbench.ir.traverse import children
from xfbench.ir.types import BOOL, INDEX
from xfbench.verify.core.conditions import BOUND
from xfbench.verify.core.model import Scope, Use
from xfbench.verify.counterexamples.arithmetic import converted, function
from xfbench.verify.counterexamples.samples import Cell, Data, extremes, narrowed, samples
from xfbench.verify.counterexamples.traces import Point, Trace
from xfbench.verify.counterexamples.witness import Instance

#: The relative error of each operation in a noisy run: a thousand times that of rounding.
_NOISE = 1e-13
#: Every integer type holds the numbers from 0 up to this one.
_SMALL = 2**7


@dataclass(eq=False)
class Strayed(ValueError):
    """An instance of a `run` left an array, with this index on an axis of this length."""

    run: Run
    instance: Instance
    array: str
    index: int
    length: int


class Run:
    """One execution of `traces`, one after the other, on `data`.

    With `noise`, each floating-point result is a little off, which shows what rounding can do.
    `carried` are the cells that were read before they were written, and `writers` the instances
    that wrote each last. If `strict`, to leave an array or read unwritten memory is a ValueError.
    """

    def __init__(
        self, traces: Sequence[Trace], data: Data, noise: int = 0, strict: bool = False
    ) -> None:
        self._strict = strict
        self.traces, self.side, self.data = traces, traces[0].side, data
        self.memory: dict[Cell, Any] = {}
        self.writers: dict[Cell, tuple[Scope, Point]] = {}
        self.carried: set[Cell] = set()
        self.touched: set[tuple[Scope, Point, Access]] = set()
        self._terms: dict[tuple[Scope, Point], list[Any]] = {}
        self._noise = random.Random(noise) if noise else None
        with np.errstate(all="ignore"):
            for trace in traces:
                self._run(trace)

    def _run(self, trace: Trace) -> None:
        for _, number, self._point in trace.events:
            self._scope, outer, reduction = trace.steps[number]
            self._values = {**trace.sizes, **dict(zip(self._scope.dims, self._point, strict=True))}
            failed = next((g for g in self._scope.guards if not self._holds(g, trace)), None)
            if failed is None:
                self._step(outer, reduction)
            elif self._scope.scatters and is_operation(failed, "=="):
                self._check_pick(*children(failed))

    def _holds(self, guard: Expr, trace: Trace) -> bool:
        terms = trace.bounds[self._scope].get(guard, {})
        if abs(sum(c * int(self._value(term)) for term, c in terms.items())) > trace.sizes[BOUND]:
            raise ValueError("A loop may run beyond the instances that the trace holds.")
        return bool(self._value(guard))

    def _check_pick(self, *sides: Expr) -> None:
        """A scatter whose index is out of range picks no cell, which must not pass unseen."""
        target = self._scope.target
        for index, extent in zip(target.indices, self.side.arrays[target.name].shape, strict=True):
            if isinstance(index, Var) and index.name[0] == "#" and index in sides:
                for side in sides:
                    self._check_index(target.name, int(self._value(side)), extent)

    def _check_index(self, array: str, at: int, extent: Expr) -> None:
        """Small numbers serve as indices whatever the shape. Others may wrap round in a copy."""
        if self._strict and not 0 <= at < evaluate(extent, self._values):
            instance = Instance(self._scope, self.traces[0].sizes, self._point)
            raise Strayed(self, instance, array, at, evaluate(extent, self._values))
        is_fixed = self._scope.place.launch < 0 and isinstance(extent, Const)
        if is_fixed and not 0 <= at < max(evaluate(extent, {}), _SMALL):
            raise ValueError("The data takes the original out of range at any sizes.")

    def _step(self, outer: Scope, reduction: Reduce | None) -> None:
        scope = self._scope
        if reduction is None:
            value, cell = self._value(scope.value), self._cell(scope.target)
            self.memory[cell] = converted(value, scope.dtype)
            self.writers[cell] = scope, self._point
        else:
            key = scope, self._point[: len(outer.dims)]
            self._terms.setdefault(key, []).append(self._value(reduction.body))

    def _cell(self, access: Access) -> Cell:
        scope = self._scope
        self.touched.add((scope, self._point, access))
        array = self.side.arrays[access.name]
        space, element = array.space, tuple(int(self._value(i)) for i in access.indices)
        for at, extent in zip(element, array.shape, strict=True):
            self._check_index(access.name, at, extent)
        owner = tuple(evaluate(value, self._values) for value in scope.place.owner(space))
        launch = (scope.place.launch,) if space in (Space.PRIVATE, Space.LOCAL) else ()
        return access.name, (*launch, *owner), element

    def made(self, use: Use, point: Point) -> bool:
        """Whether this instance made the access."""
        return (use.scope, point, use.access) in self.touched

    def load(self, cell: Cell) -> Any:
        """What a cell holds. Before any write, that is a number drawn for it alone."""
        if cell in self.memory:
            return self.memory[cell]
        dtype = self.side.types[cell[0]]
        return converted(self.data.draw(cell, dtype), dtype)

    def _apply(self, name: str, *args: Any) -> Any:
        result = function(name, len(args))(*args)
        if self._noise and isinstance(result, np.inexact):
            return result * (1 + _NOISE * self._noise.uniform(-1, 1))
        return result

    def _value(self, expr: Expr) -> Any:
        match expr:
            case Const(value, dtype):
                return value if dtype is INDEX else converted(value, dtype)
            case Var(name):
                return self._values[name] if name in self._values else self.load((name, (), ()))
            case Access():
                if (cell := self._cell(expr)) not in self.memory:
                    if self._strict and self.side.arrays[expr.name].temporary:
                        raise ValueError("The original reads what nothing has written.")
                    self.carried.add(cell)
                return self.load(cell)
            case Select(condition, then, otherwise):
                return self._value(then if self._value(condition) else otherwise)
            case Binary("and" | "or" as op, left, right):
                return (all if op == "and" else any)(map(self._value, (left, right)))
            case Binary(name) | Unary(name) | Call(name):
                result = self._apply(name, *map(self._value, children(expr)))
                return np.bool_(result) if expr.dtype is BOOL else result
            case Cast(dtype, operand):
                return converted(self._value(operand), dtype)
            case Reduce(op):
                dtype = expr.dtype
                terms = self._terms.get((self._scope.inside(expr), self._point), [])
                start = converted(neutral(op, dtype).value, dtype)
                return reduce(partial(self._apply, COMBINERS[op]), terms, start)
        raise TypeError(f"cannot run {expr!r}")


def runs(programs: Sequence[Sequence[Trace]], trials: int) -> Iterator[list[Run]]:
    """An execution of each program, for each trial that meets no error of arithmetic."""
    scopes = [scope for traces in programs for trace in traces for scope, _, _ in trace.steps]
    for data in samples(scopes, trials):
        try:
            done = [Run(traces, data) for traces in programs]
        except (ArithmeticError, ValueError, TypeError):
            continue
        yield done


def defined_runs(ours: Trace, theirs: Trace, trials: int) -> Iterator[tuple[Run, Run]]:
    """As `runs`, on data on which `theirs` has a meaning at these very sizes."""
    shapes = (array.shape for array in theirs.side.arrays.values())
    longest = max((evaluate(n, theirs.sizes) for shape in shapes for n in shape), default=0)
    scopes = [scope for scope, _, _ in (*ours.steps, *theirs.steps)]
    for sample in chain(samples(scopes, trials), extremes(scopes) if trials > 1 else ()):
        for data in narrowed(sample, theirs.side, max(longest, 0)):
            try:
                expected = Run([theirs], data, strict=True)
                seen = Run([ours], data)
            except (ArithmeticError, ValueError, TypeError):
                continue
            yield seen, expected
            break


def differing_cell(new: Run, old: Run, more: Iterable[Cell] = ()) -> Cell | None:
    """A cell of an argument, or one of `more`, that ends further apart than rounding explains."""
    arguments = {name for name, array in old.side.arrays.items() if not array.temporary}
    close = []
    for cell in (*(c for c in {**old.memory, **new.memory} if c[0] in arguments), *more):
        ours, theirs = new.load(cell), old.load(cell)
        if not old.side.types[cell[0]].is_inexact:
            if ours != theirs:
                return cell
        elif np.isfinite(ours) and np.isfinite(theirs):
            if not np.isclose(ours, theirs, 1e-7, 1e-7):
                return cell
            close += [cell] * (not np.isclose(ours, theirs, 10 * _NOISE, 0))
        else:
            # Reassociation may turn an infinity into a NaN, so only NaN data tells those apart.
            test = np.isnan if old.data.has_nan else np.isfinite
            if test(ours) != test(theirs):
                return cell
    return _above_noise(new, old, close) if close else None


def _above_noise(new: Run, old: Run, cells: Sequence[Cell]) -> Cell | None:
    """A cell whose small difference is real, as where a time step of 1e-9 scales it down."""
    try:
        noisy = [(run, Run(run.traces, run.data, n)) for run in (new, old) for n in (1, 2)]
    except (ArithmeticError, ValueError, TypeError):
        return None
    with np.errstate(all="ignore"):
        for cell in cells:
            noise = sum(abs(run.load(cell) - again.load(cell)) for run, again in noisy)
            if abs(new.load(cell) - old.load(cell)) > 10 * noise:
                return cell
    return None
