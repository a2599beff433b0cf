"""Putting a program together, statement by statement. `frontend.complete` makes it a kernel."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from xfbench.ir.expr import Access, Constraint, Expr, Reduce, Var, in_range
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.places import Place
from xfbench.ir.statement import Assignment, Origin, Rule, Separator, Statement
from xfbench.ir.tree import shared_depth

End = Expr | int


class Builder:
    """The statements so far, as they are written: without types, shapes or conversions.

    Attributes:
        loops: The name of every loop that has been declared.
        bounds: The conditions on all of those.
        tests: By statement, how many of its last constraints are from `if`s, and not bounds.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.statements: list[Statement] = []
        self.rules: dict[str, Rule] = {}
        self.loops: set[str] = set()
        self.bounds: list[Expr] = []
        self.tests: dict[str, int] = {}
        self._ids: set[str] = set()
        self._open: dict[str, Sequence[Expr]] = {}
        self._conditions: list[Expr] = []
        #: How many of the open loops were open at the last statement too.
        self._unbroken = 0

    @property
    def program(self) -> Kernel:
        """The statements and rules."""
        return Kernel(self.name, tuple(self.statements), {}, rules=self.rules)

    def declare(self, loops: Sequence[str], bounds: Sequence[Expr]) -> None:
        """Say that these names are loops, under these conditions."""
        self.loops.update(loops)
        self.bounds += bounds

    @contextmanager
    def loop(self, name: str, start: End, stop: End) -> Iterator[Var]:
        """What is added inside runs for `start <= name < stop`, in a loop of its own."""
        assert name not in self._open, f"The loop {name!r} is open already."
        self._open[name] = in_range(Var(name), start, stop)
        self.declare([name], self._open[name])
        yield Var(name)
        del self._open[name]
        self._unbroken = min(self._unbroken, len(self._open))

    @contextmanager
    def where(self, condition: Expr) -> Iterator[None]:
        """Each statement that is added inside runs only where `condition` holds just before it."""
        self._conditions.append(condition)
        yield
        self._conditions.pop()

    def reduce(self, op: str, ranges: Mapping[str, tuple[End, End]], body: Expr) -> Reduce:
        """`op` of `body`, over loops that each have a start and a stop."""
        bounds = [c for loop, ends in ranges.items() for c in in_range(Var(loop), *ends)]
        self.declare(list(ranges), bounds)
        labels = tuple((loop, Var(loop)) for loop in ranges)
        return Reduce(op, tuple(ranges), tuple(map(Constraint, bounds)), body, labels)

    def assign(self, target: Access, value: Expr, place: Place | None = None) -> None:
        """Add `target = value`, in the loops and under the conditions that are open."""
        loops, bounds = tuple(self._open), [c for own in self._open.values() for c in own]
        made = Assignment(fresh_name("insn", self._ids), loops, (), target, value, place=place)
        if self.statements and shared_depth(self.statements[-1], made) > self._unbroken:
            outer, name = loops[: self._unbroken], fresh_name("nop", self._ids)
            gap = Separator(name, outer, ())
            self.add(gap, [condition for loop in outer for condition in self._open[loop]], ())
        self.add(made, bounds, self._conditions)
        self._unbroken = len(loops)

    def add(self, statement: Statement, bounds: Sequence[Expr], tests: Sequence[Expr]) -> None:
        """Add a statement whose nest has just its own loops, and that has no domain yet."""
        loops = statement.nest
        statement = replace(
            statement,
            nest=(*loops, *statement.reduction_loops),
            domain=tuple(map(Constraint, (*bounds, *tests))),
            origin=Origin(statement.id, tuple((loop, Var(loop)) for loop in loops)),
        )
        place = statement.place and replace(statement.place, accesses=statement.accesses)
        self.statements.append(replace(statement, place=place))
        self.tests[statement.id] = len(tests)
        self._ids.add(statement.id)
