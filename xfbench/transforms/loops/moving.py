"""Moving statements past each other, so that those of one loop stand together."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement


class Conflicts:
    """Which statements may depend on each other, judged by the names of their arrays alone."""

    def __init__(self, kernel: Kernel) -> None:
        expanded = [expand_statement(statement, kernel) for statement in kernel.statements]
        self.reads = {s.id: {access.name for access in s.reads} for s in expanded}
        self.writes = {s.id: {access.name for access in s.writes} for s in expanded}

    def between(self, a: Statement, b: Statement) -> bool:
        """Whether swapping `a` and `b` might change a result. Nothing passes a barrier."""
        if a.is_barrier or b.is_barrier:
            return True
        return bool(
            self.writes[a.id] & (self.reads[b.id] | self.writes[b.id])
            or self.writes[b.id] & self.reads[a.id]
        )

    def followers(self, statements: Sequence[Statement], ids: Collection[str]) -> set[str]:
        """The ids of the other statements that must come after one of `ids`, directly or not."""
        leading: list[Statement] = []
        for statement in statements:
            if statement.id in ids or any(self.between(statement, s) for s in leading):
                leading.append(statement)
        return {statement.id for statement in leading}.difference(ids)


def gathered(kernel: Kernel, ids: Collection[str], force: bool = False) -> Kernel:
    """Make the statements `ids` neighbours, by moving what stands between them out of the way.

    What they need goes before them, and the rest after. If a statement is bound to stay between
    them, nothing moves; with `force` it goes after them, and the proof has its say.
    """
    numbers = [number for number, s in enumerate(kernel.statements) if s.id in ids]
    if not numbers or numbers[-1] - numbers[0] < len(numbers):
        return kernel
    span = kernel.statements[numbers[0] : numbers[-1] + 1]
    conflicts = Conflicts(kernel)
    later, earlier = conflicts.followers(span, ids), conflicts.followers(span[::-1], ids)
    if later & earlier and not force:
        return kernel
    # Statements in one loop may hand values round its back edge, so they stay on one side.
    others = {s.id for s in span}.difference(ids)
    first = others if earlier and not later else earlier - later
    ordered = sorted(span, key=lambda s: 0 if s.id in first else 1 if s.id in ids else 2)
    before, after = kernel.statements[: numbers[0]], kernel.statements[numbers[-1] + 1 :]
    return replace(kernel, statements=(*before, *ordered, *after))
