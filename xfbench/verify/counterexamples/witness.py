"""From a set of bad points to one witness, in the names that the user knows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xfbench.errors import ArgumentError
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access
from xfbench.poly.relations import Names, Points, Relation, smallest_sizes
from xfbench.verify.core.model import Scope
from xfbench.verify.counterexamples.naming import original_loops
from xfbench.verify.verdict import Blame, Finding, Iteration

#: Who a message says is at fault, until the step is known.
SUBJECTS: Mapping[Blame, str] = {"script": "The kernel", "code generator": "The code generator"}

#: Steps up from a degenerate witness: by how much the sizes' sum grows, and the least of each.
LARGER = ((1, 0), (1, 1), (2, 2), (4, 3), (0, 5))

_REPORT = "The script is not at fault: please report this as a bug in xfbench."
_HEADLINES = {
    "dependence": "breaks a dependence",
    "last write": "changes which write comes last",
    "missing": "leaves out an iteration",
    "duplicate": "repeats an iteration",
    "extra": "adds an iteration",
    "value": "changes a value",
    "race": "lets parallel iterations race",
    "uninitialised": "reads uninitialised memory",
    "out of bounds": "goes out of bounds",
    "divergent barrier": "lets only part of a work-group reach a barrier",
    "missing barrier": "leaves out a barrier",
    "missing wait": "leaves out a wait",
    "order": "changes the order of iterations",
}


@dataclass(frozen=True)
class Doubt:
    """Why neither a proof nor a counterexample can be given."""

    reason: str


@dataclass(frozen=True)
class Instance:
    """One instance of a scope, at some sizes."""

    scope: Scope
    sizes: Mapping[str, int]
    point: tuple[int, ...]

    @property
    def values(self) -> dict[str, int]:
        """The value of each size and dimension."""
        return {**self.sizes, **dict(zip(self.scope.dims, self.point, strict=True))}

    @property
    def hardware(self) -> dict[str, int]:
        """The ids that run it."""
        return {axis: evaluate(value, self.values) for axis, value in self.scope.place.ids}

    def element(self, access: Access) -> tuple[int, ...] | None:
        """The element that `access` touches, unless that depends on data."""
        values, shape = self.values, self.scope.side.view.shapes.get(access.name, ())
        try:
            indices = tuple(evaluate(index, values) for index in access.indices)
        except ArgumentError:
            return None
        if len(shape) != len(indices) or not shape:
            return indices
        flat = indices[0]
        for index, extent in zip(indices[1:], shape[1:], strict=True):
            flat = flat * evaluate(extent, values) + index
        return (flat,)

    def differing_loop(self, other: Instance) -> str | None:
        """The outermost loop of both in which two instances differ."""
        ours, theirs = self.values, other.values
        shared = (loop for loop in self.scope.statement.nest if loop in other.scope.statement.nest)
        return next((loop for loop in shared if ours[loop] != theirs[loop]), None)

    def iteration(self, role: str) -> Iteration:
        """The instance as users see it."""
        statement, values = self.scope.statement, self.values
        loops = {n: values[n] for n in (*statement.nest, *self.scope.dims) if n in self.scope.dims}
        loops = {name: value for name, value in loops.items() if name[0] != "#" and "." not in name}
        if self.scope.place.launch < 0:
            return Iteration(statement.id, loops, {}, {}, role, statement.id)
        owner, claims = original_loops(self.scope)
        original = {name: evaluate(value, values) for name, value in claims.items()}
        return Iteration(statement.id, original, loops, self.hardware, role, owner)


@dataclass(frozen=True)
class Witness:
    """The first of some points, at the smallest sizes at which there are any."""

    sizes: Mapping[str, int]
    point: tuple[int, ...]

    @staticmethod
    def among(points: Points, params: Names, at_least: int = 0, each: int = 0) -> Witness | None:
        """None if there is no point at sizes that add up to `at_least` and are `each` or more."""
        sizes = smallest_sizes(points, params, at_least, each)
        point = None if sizes is None else points.at(sizes).first()
        return None if sizes is None or point is None else Witness(sizes, point)

    @staticmethod
    def of(points: Points, params: Names) -> Witness:
        """The witness for points that are known to exist."""
        found = Witness.among(points, params)
        assert found is not None
        return found

    @property
    def size(self) -> int:
        """The sum of the sizes' magnitudes."""
        return sum(abs(value) for name, value in self.sizes.items() if name[0] != "#")

    def instance(self, scope: Scope, at: Relation | None = None) -> Instance:
        """The instance that `at` gives for the point; by default, the point starts with it."""
        point = self.point[: len(scope.dims)] if at is None else at.value(self.sizes, self.point)
        assert point is not None
        return Instance(scope, self.sizes, point)

    def pair(self, first: Scope, second: Scope) -> tuple[Instance, Instance]:
        """The two instances that the point is made of."""
        return self.instance(first), Instance(second, self.sizes, self.point[len(first.dims) :])


def growing_sizes(points: Points, params: Names) -> Iterator[Mapping[str, int]]:
    """The smallest sizes at which there are `points`, and then a few larger ones."""
    smallest = Witness.of(points, params)
    yield (last := smallest.sizes)
    for more, each in LARGER:
        if (sizes := smallest_sizes(points, params, smallest.size + more, each)) and sizes != last:
            yield (last := sizes)


def element_text(array: str, element: Sequence[int] | None) -> str:
    """`` `u[1,1]` ``."""
    if element is None:
        return f"an element of `{array}`"
    return f"`{array}[{','.join(map(str, element))}]`" if element else f"`{array}`"


def named(iteration: Iteration, word: str = "iteration") -> str:
    """`iteration (t=2, i=0) of `S``, or the statement alone if it has no loops."""
    if not (iteration.original or iteration.current):
        return str(iteration)
    return f"{word} {iteration} of `{iteration.statement}`".strip()


def finding(
    kind: str,
    sizes: Mapping[str, int],
    what: str,
    iterations: Sequence[Iteration],
    *,
    blame: Blame = "script",
    **details: Any,
) -> Finding:
    """A finding whose message says `what` happens at these sizes."""
    sizes = {name: value for name, value in sizes.items() if name[0] != "#"}
    given = ", ".join(f"{name} = {value}" for name, value in sizes.items())
    sentence = f"With {given}, {what}." if given else f"{what[0].upper()}{what[1:]}."
    remedy = "" if blame == "script" else _REPORT
    details.setdefault("statement", iterations[0].statement if iterations else None)
    found = Finding(kind, "", blame, sizes, tuple(iterations), remedy=remedy, **details)
    return found.reworded(subject=SUBJECTS[blame], headline=_HEADLINES[kind], event=sentence)
