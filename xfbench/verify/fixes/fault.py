"""A fault in its history: what the step that is blamed changed, and what stands in its way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from xfbench import backends
from xfbench.analysis.dependence import dependences
from xfbench.analysis.updates import plain_update
from xfbench.errors import CodegenError, TransformError
from xfbench.ir.kernel import Kernel, Step
from xfbench.ir.statement import Statement
from xfbench.ir.tree import shared_depth
from xfbench.transforms.memory.privatizing import users_of
from xfbench.transforms.memory.storage import make_atomic
from xfbench.verify.fixes.fix import Fix
from xfbench.verify.verdict import Finding

#: A step, and the words that tell a user to take it.
Move = tuple[Step, str]


@dataclass(frozen=True)
class Fault:
    """A finding on `kernel`, which step number `blamed` of its history brought in."""

    kernel: Kernel
    blamed: int
    finding: Finding

    @property
    def before(self) -> Kernel:
        """The last state without the fault."""
        return self.kernel.states[self.blamed - 1]

    @cached_property
    def array(self) -> str:
        """The array at fault. For a sum with the wrong terms, that is its accumulator."""
        updating = {i.statement for i in self.finding.iterations if i.role == "updates"}
        targets = (a.name for s in self.kernel.statements if s.id in updating for a in s.writes)
        return next(targets, self.finding.array or "")

    def loops_around(self, array: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The loops that hold every use of the array: before the step, and now."""
        return _loops_around(self.before, array), _loops_around(self.kernel, array)

    @cached_property
    def gained(self) -> int:
        """How many of those loops a fusion added. It is negative after a fission."""
        old, new = self.loops_around(self.array)
        was, now = (
            max((len(user.nest) for user in users_of(state, self.array)), default=0)
            for state in (self.before, self.kernel)
        )
        return len(new) - len(old) if was == now else 0

    @cached_property
    def kept(self) -> tuple[str, ...]:
        """The outer ones of those loops that are where they were, and still run in order."""
        old, new = self.loops_around(self.array)
        same = [a == b and a not in self.kernel.tags for a, b in zip(old, new, strict=False)]
        return old[: [*same, False].index(False)]

    def fix(self, moves: Sequence[Move], at: int | None = None, replaces: int = 0) -> Fix:
        """The moves as a fix: before step number `at`, or else after all steps."""
        if at is None:
            at, where = self.kernel.next_step, ""
        elif replaces:
            where = f" in place of `{self.kernel.states[at].step}`"
        else:
            where = " first" if at == self.blamed else f" before `{self.kernel.states[at].step}`"
        words = ", then ".join(words for _, words in moves)
        if where == " first" and len(moves) > 1:
            words, where = f"first {words}", ""
        advice = f"{words[0].upper()}{words[1:]}{where}."
        return Fix(tuple(step for step, _ in moves), at, replaces, advice)

    def _updates(self, user: Statement) -> bool:
        return user.kind == "assign" and user.target.name == self.array and bool(plain_update(user))

    def obstacle(self) -> str:
        """Why the step cannot be kept, as far as the dependences tell; else ""."""
        if (
            self.finding.kind in ("missing", "extra", "value")
            and self.kernel.tags == self.before.tags
        ):
            return "the step changes what is computed, and not only when or where"
        users = users_of(self.before, self.array)
        if self.finding.kind == "race" and users and all(map(self._updates, users)):
            try:
                backends.build(make_atomic(self.kernel, f"writes:{self.array}"))
            except (CodegenError, TransformError) as error:
                return f"the updates would have to be atomic. {str(error).rstrip('.')}"
        edges = [edge for edge in dependences(self.before) if edge.array == self.array]
        pairs = pairwise(each.original for each in self.finding.iterations)
        loop = next((n for a, b in pairs for n in a if a[n] != b.get(n, a[n])), None)
        if loop and self.gained <= 0 and any(edge.carrier for edge in edges):
            what = "statements must stay in one loop" if self.gained < 0 else "order matters"
            return f"`{loop}` carries a dependence on `{self.array}`, so its {what}"
        for edge in (edge for edge in edges if edge.source != edge.sink):
            distant = ", at no constant distance" * (self.gained > 0)
            return f"`{edge.sink}` depends on `{edge.source}` through `{self.array}`{distant}"
        return ""


def _loops_around(kernel: Kernel, array: str) -> tuple[str, ...]:
    ids = {user.id for user in users_of(kernel, array)}
    places = [number for number, s in enumerate(kernel.statements) if s.id in ids]
    if not places:
        return ()
    run = kernel.statements[places[0] : places[-1] + 1]
    return run[0].nest[: min(map(shared_depth, run, run[1:]), default=None)]
