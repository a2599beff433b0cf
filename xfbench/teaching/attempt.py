"""A student's kernel at the exercise's sizes, seen by what its loops do and not by their names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from xfbench import backends, verify
from xfbench.analysis.arguments import nearest_allowed
from xfbench.backends.device import Device
from xfbench.backends.fit import require_fit
from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.expr import Expr, Var, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.traverse import free_variables, substitute
from xfbench.poly.counting import count_points
from xfbench.poly.sets import make_map, make_set, split_domain

#: Marks must not depend on who marks, so the limits are those that GPUs commonly have.
_GPU = Device(
    "a typical GPU",
    "",
    max_work_group_size=1024,
    max_work_item_sizes=(1024, 1024, 64),
    local_memory=48 * 1024,
    constant_memory=64 * 1024,
    global_memory=2**62,
    max_buffer=2**62,
)
_SIZE = 1024
_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Attempt:
    """`original` is the teacher's kernel, in whose loops a goal is stated."""

    kernel: Kernel
    original: Kernel
    wished: Mapping[str, int]

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The exercise's sizes, and 1024 or so for any that it leaves open."""
        wish = dict.fromkeys(self.kernel.sizes, _SIZE)
        if (sizes := nearest_allowed(self.kernel, wish, self.wished)) is None:
            raise ArgumentError("its assumptions exclude the sizes of the exercise")
        return sizes

    @cached_property
    def written(self) -> Kernel:
        """The kernel as it is written, at those sizes."""
        return without_rules(self.kernel).with_fixed(self.sizes)

    @cached_property
    def lowered(self) -> Kernel:
        """The kernel that runs, at those sizes."""
        return backends.lower(self.kernel).kernel.with_fixed(self.sizes)

    @cached_property
    def is_derived(self) -> bool:
        """Whether it was made from the teacher's original by steps."""
        return self.kernel.states[0].fingerprint == self.original.states[0].fingerprint

    def require_runs(self) -> None:
        """Raise unless the schedule is right, and fits a device."""
        if verify.prove_state(self.kernel).status != "proved":
            raise ArgumentError("that is not proved right")
        code = backends.build(self.kernel, self.sizes)
        require_fit(code, replace(_GPU, extensions=code.extensions), self.sizes)

    def parts(self, loop: str) -> dict[Assignment, list[str]]:
        """For each statement in it, the loops that `loop` has become, outermost first.

        A name of the original means that loop, whatever bears the name now.
        """
        statements = self.written.assignments
        if loop in without_rules(self.original.states[0]).loops:
            found = {s: _owned(s, loop, dict(self._labels(s))) for s in statements}
        else:
            found = {s: [loop] * (loop in s.nest) for s in statements}
        if not any(found.values()):
            known = self.original.states[0].loops
            lost = f"no loop of it can be told to stand for `{loop}`"
            raise ArgumentError(lost if loop in known else unknown_name("loop", loop, known))
        return {statement: loops for statement, loops in found.items() if loops}

    def _labels(self, statement: Statement) -> Iterator[tuple[str, Expr]]:
        """The original's loops in terms of the statement's."""
        if self.is_derived:
            yield from statement.claims
            yield from (label for reduction in statement.reductions for label in reduction.labels)
            return
        for access in statement.accesses:
            for axis, index in enumerate(access.indices):
                if loop := self._subscripts.get((access.name, axis)):
                    yield loop, index

    @cached_property
    def _subscripts(self) -> dict[tuple[str, int], str]:
        """The axes that show a loop of the original in a kernel that was written by hand: those
        along which it writes, or if it writes along none, those along which it alone reads."""
        original = without_rules(self.original.states[0])
        used: dict[tuple[str, int], set[Expr]] = {}
        for access in (a for s in original.assignments for a in (s.writes + s.reads)):
            if not original.arrays[access.name].temporary:
                for axis, index in enumerate(access.indices):
                    used.setdefault((access.name, axis), set()).add(index)
        alone = {axis: next(iter(indices)) for axis, indices in used.items() if len(indices) == 1}
        read = {axis: index.name for axis, index in alone.items() if isinstance(index, Var)}
        written = {
            (target.name, axis): index.name
            for target in (s.target for s in original.assignments)
            for axis, index in enumerate(target.indices)
            if isinstance(index, Var) and (target.name, axis) in used
        }
        return {a: loop for a, loop in read.items() if loop not in written.values()} | written


def _owned(statement: Statement, loop: str, labels: Mapping[str, Expr]) -> list[str]:
    """A skewed loop is written in terms of its neighbour too, which is no part of it."""
    mentioned = {name: free_variables(expr) & set(statement.nest) for name, expr in labels.items()}
    own = mentioned.get(loop, set())
    borrowed = {name for other in mentioned.values() if other < own for name in other}
    return [name for name in statement.nest if name in own - borrowed]


def _conditions(kernel: Kernel, statement: Statement) -> list[Expr]:
    return split_domain(statement.constraints, kernel)[0]


def repeats(kernel: Kernel, statement: Statement, loop: str) -> bool:
    """Whether the loop ever has a second iteration, in a kernel whose sizes are fixed."""
    conditions = _conditions(kernel, statement)
    later = {name: Var(f"{name}'") for name in statement.nest[statement.nest.index(loop) :]}
    again = [substitute(condition, later) for condition in conditions]
    names = [*statement.nest, *(variable.name for variable in later.values())]
    return not make_set(
        names, [*conditions, *again, compare(Var(loop), "<", later[loop])], ()
    ).empty


def instances(kernel: Kernel, statement: Statement) -> int:
    """How many instances and terms it has. With bounds from data, more than any can count."""
    points = make_set(statement.nest, _conditions(kernel, statement), ())
    return count_points(points) if points.bounded else 2**62


def lopsided(kernel: Kernel, statement: Statement, loops: Sequence[str]) -> bool:
    """Whether the first or the last iteration of `loops` has nearly all of the statement's work."""
    conditions = _conditions(kernel, statement)
    if not (every := make_set(statement.nest, conditions, ())).bounded:
        return False
    for signed in ([Var(loop) for loop in loops], [-Var(loop) for loop in loops]):
        end = every.apply(make_map(statement.nest, signed, ())).first() or ()
        there = (compare(loop, "==", value) for loop, value in zip(signed, end, strict=False))
        share = count_points(make_set(statement.nest, [*conditions, *there], ()))
        if share > _NEARLY_ALL * count_points(every):
            return True
    return False
