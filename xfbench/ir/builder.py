"""Putting a program together, statement by statement. `frontend.complete` makes it a kernel."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from xfbench.ir.expr import Access, Constraint, Expr, Reduce, Var, in_range
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.places import Place
from xfbench.ir.statement import Assignment, Origin, Rule, Separator, Statement
from xfbench.ir.traverse import free_variables, map_children
from xfbench.ir.tree import shared_depth

End = Expr | int


class Builder:
    """The statements so far, as they are written: without types, shapes or conversions.

    Attributes:
        loops: The name of every loop that has been declared.
        bounds: The conditions on all of those.
        tests: By statement, how many of its last constraints are from `if`s, and not bounds.
        spans: By statement, others whose targets count for the shapes in place of its accesses.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.statements: list[Statement] = []
        self.rules: dict[str, Rule] = {}
        self.loops: set[str] = set()
        self.bounds: list[Expr] = []
        self.tests: dict[str, int] = {}
        self.spans: dict[str, list[Statement]] = {}
        self._ids: set[str] = set()
        self._open: dict[str, Sequence[Expr]] = {}
        self._conditions: list[Expr] = []
        #: How many of the open loops were open at the last statement too.
        self._unbroken = 0

    @property
    def program(self) -> Kernel:
        """The statements and rules."""
        return Kernel(self.name, tuple(self.statements), {}, rules=self.rules)

    @property
    def open_loops(self) -> tuple[str, ...]:
        """The loops that a new statement would be in, outermost first."""
        return tuple(self._open)

    def declare(self, loops: Sequence[str], bounds: Sequence[Expr]) -> None:
        """Say that these names are loops, under these conditions."""
        self.loops.update(loops)
        self.bounds += bounds

    @contextmanager
    def loop(self, name: str, start: End, stop: End, *strides: Expr) -> Iterator[Var]:
        """What is added inside runs for `start <= name < stop`, in a loop of its own."""
        assert name not in self._open, f"The loop {name!r} is open already."
        self._open[name] = *in_range(Var(name), start, stop), *strides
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
        self.put(Assignment("insn", (), (), target, value, place=place))

    def put(self, statement: Statement) -> None:
        """As `assign`, for any statement. Its id gets a suffix if it is taken."""
        loops, bounds = tuple(self._open), [c for own in self._open.values() for c in own]
        made = replace(statement, id=fresh_name(statement.id, self._ids), nest=loops)
        if self.statements and shared_depth(self.statements[-1], made) > self._unbroken:
            outer, name = loops[: self._unbroken], fresh_name("nop", self._ids)
            gap = Separator(name, outer, ())
            self.add(gap, [condition for loop in outer for condition in self._open[loop]], ())
        self.add(made, bounds, self._conditions)
        self._unbroken = len(loops)

    def add(
        self,
        statement: Statement,
        bounds: Sequence[Expr],
        tests: Sequence[Expr],
        ahead: Sequence[str] = (),
    ) -> None:
        """Add a statement whose nest has just its own loops, and that has no domain yet.

        The loops `ahead` go outermost, though they may be those of its reductions.
        """
        loops = statement.nest
        statement = replace(
            statement,
            nest=tuple(dict.fromkeys((*ahead, *loops, *statement.reduction_loops))),
            domain=tuple(map(Constraint, (*bounds, *tests))),
            origin=Origin(statement.id, tuple((loop, Var(loop)) for loop in loops)),
        )
        place = statement.place and replace(statement.place, accesses=statement.accesses)
        self.statements.append(replace(statement, place=place))
        self.tests[statement.id] = len(tests)
        self._ids.add(statement.id)

    def drop_unread(self, temporaries: Collection[str]) -> None:
        """Remove the assignments to those of these scalars that nothing reads. Ids start anew."""
        old, tests, live = self.statements, self.tests, list(self.statements)
        while True:
            read = {access.name for statement in live for access in statement.reads}
            dead = {Access(name) for name in temporaries if name not in read}
            if all(dead.isdisjoint(statement.writes) for statement in live):
                break
            live = [statement for statement in live if dead.isdisjoint(statement.writes)]
        kept = {s.id for s in live if s.kind != "nop"}
        self.statements, self.tests, self._ids = [], {}, set()
        # The fewest loops that neighbours have shared since the last statement that is kept.
        depth = 0
        for number, statement in enumerate(old):
            depth = min(depth, shared_depth(old[number - 1], statement))
            if statement.id not in kept:
                continue
            cut = len(statement.domain) - tests[statement.id]
            bounds, own = statement.conditions[:cut], statement.conditions[cut:]
            if self.statements and shared_depth(self.statements[-1], statement) > depth:
                inner = set(statement.nest[depth:])
                gap = Separator(fresh_name("nop", self._ids), statement.nest[:depth], ())
                self.add(gap, [c for c in bounds if inner.isdisjoint(free_variables(c))], ())
            name = fresh_name("insn", self._ids) if statement.writes else statement.id
            self.add(replace(statement, id=name, nest=statement.loops), bounds, own)
            depth = len(statement.nest)

    def reindex(self, array: str, indices: Callable[[str, Access], tuple[Expr, ...]]) -> None:
        """Give each access to `array` the `indices` for its statement's id and itself."""

        def changed(expr: Expr, id: str) -> Expr:
            if isinstance(expr, Access) and expr.name == array:
                expr = Access(array, indices(id, expr))
            return map_children(expr, lambda part: changed(part, id))

        self.statements = [s.map_exprs(partial(changed, id=s.id)) for s in self.statements]
