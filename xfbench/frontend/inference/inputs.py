"""Whether a kernel may read an element of an array before it has written it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import islpy as isl

from xfbench.frontend.inference.shapes import Extents, Region
from xfbench.frontend.inference.uses import ArrayReference, uses_of
from xfbench.frontend.text.drafts import negated
from xfbench.ir.affine import is_affine
from xfbench.ir.arrays import Array
from xfbench.ir.expr import FALSE, TRUE, Expr, Var, all_of, any_of, compare, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import accesses, free_variables, substitute
from xfbench.ir.tree import positions
from xfbench.poly import sets

#: How many pairs of a write and a read isl compares for one array, before it counts as an input.
_PAIRS = 400
#: The operators that the condition of an `else` can have.
_NEGATIONS = ("not", "==", "!=")

Places = dict[str, tuple[int, ...]]


def with_flow(kernel: Kernel) -> Kernel:
    """The kernel with `is_input` and `is_output` found anew from its statements."""
    statements = without_rules(kernel).statements
    uses: dict[str, list[ArrayReference]] = {name: [] for name in kernel.arrays}
    for use in (use for statement in statements for use in uses_of(statement, 0)):
        uses[use.access.name].append(use)
    flow = Roles(statements, uses, Extents(kernel.sizes, [c.expr for c in kernel.assumptions], {}))
    return replace(kernel, arrays={name: flow.with_roles(a) for name, a in kernel.arrays.items()})


class Roles:
    """`uses` has the accesses of each array in program order. In doubt, an array is an input."""

    def __init__(
        self,
        statements: Sequence[Statement],
        uses: Mapping[str, Sequence[ArrayReference]],
        extents: Extents,
    ) -> None:
        self.places, self.uses, self.extents = positions(statements), uses, extents
        self.writes = {name: [use for use in uses[name] if use.is_write] for name in uses}

    def with_roles(self, array: Array) -> Array:
        """The array with `is_input` and `is_output` set."""
        reads = not array.temporary and self._is_input(array.name)
        return replace(
            array, is_input=reads, is_output=not array.temporary and bool(self.writes[array.name])
        )

    def _is_input(self, name: str) -> bool:
        reads = [use for use in self.uses[name] if not use.is_write]
        if not reads or not self.writes[name]:
            return bool(reads)
        writes, budget = self._with_joined_branches(self.writes[name]), _PAIRS
        for read in reads:
            if any(self._plainly_covers(write, read) for write in writes):
                continue
            unwritten = self.extents.points(self.extents.region(read.loops, read.conditions))
            for write in writes:
                budget -= 1
                if budget < 0 or unwritten.is_empty():
                    break
                written = _written_before(write, read, self.places, self.extents)
                unwritten = unwritten if written is None else unwritten.subtract(written)
            if not unwritten.is_empty():
                return True
        return False

    def _with_joined_branches(self, writes: Sequence[ArrayReference]) -> list[ArrayReference]:
        """`writes`, and a sure write wherever an `if` and its `else` write the same element."""
        found: list[ArrayReference] = []
        for write in writes:
            found.append(write)
            if not write.conditions or getattr(write.conditions[-1], "op", "") not in _NEGATIONS:
                continue
            while then := next((w for w in found[-_PAIRS:] if self._pair(w, found[-1])), None):
                tests = found[-1].conditions[:-1]
                found.append(replace(then, statement=write.statement, domain=tests, tests=()))
        return found

    def _pair(self, then: ArrayReference, otherwise: ArrayReference) -> bool:
        common, last = otherwise.conditions[:-1], otherwise.conditions[-1:]
        return (
            (then.access, then.loops) == (otherwise.access, otherwise.loops)
            and then.conditions[: len(common)] == common
            and last == (negated(all_of(then.conditions[len(common) :])),)
            and self._steady((*then.access.indices, *then.conditions), then)
        )

    def _plainly_covers(self, write: ArrayReference, read: ArrayReference) -> bool:
        """Whether an earlier statement writes the same element, wherever the read happens."""
        return (
            write.access == read.access
            and self.places[write.statement.id] < self.places[read.statement.id]
            and set(write.loops) <= set(read.loops)
            and set(write.conditions) <= set(read.conditions)
            and self._steady((*write.access.indices, *write.conditions), write)
        )

    def _steady(self, exprs: Iterable[Expr], since: ArrayReference) -> bool:
        """Whether `exprs` read only what is never written, and scalars that are set by then."""
        return all(
            not access.indices and self.places[write.statement.id] < self.places[since.statement.id]
            for expr in exprs
            for access in accesses(expr)
            for write in self.writes[access.name]
        )


def _written_before(
    write: ArrayReference, read: ArrayReference, places: Places, extents: Extents
) -> isl.Set | None:
    """The iterations of `read` whose element `write` is sure to have written."""
    region = extents.region(write.loops, write.conditions)
    if len(region.conditions) < sum(len(operands(c, "and")) for c in write.conditions):
        return None
    primed = {loop: Var(f"{loop}'") for loop in write.loops}
    loops = (*(var.name for var in primed.values()), *read.loops)
    conditions = [substitute(condition, primed) for condition in region.conditions]
    for ours, theirs in zip(write.access.indices, read.access.indices, strict=True):
        ours, theirs = extents.known(ours), extents.known(theirs)
        if is_affine(ours - theirs, {*write.loops, *read.loops, *extents.sizes}):
            conditions.append(compare(substitute(ours, primed), "==", theirs))
        elif ours == theirs and not accesses(ours):
            same = [loop for loop in write.loops if loop in free_variables(ours)]
            conditions += [compare(primed[loop], "==", Var(loop)) for loop in same]
        else:
            return None
    points = extents.points(Region(loops, (*conditions, _earlier(write, read, places))))
    return points.project_out(sets.SET, 0, len(primed))


def _earlier(write: ArrayReference, read: ArrayReference, places: Places) -> Expr:
    """That the write, in primed loops, runs before the read."""
    ours, theirs = places[write.statement.id], places[read.statement.id]
    cases: list[Expr] = []
    equal: list[Expr] = []
    for depth, loop in enumerate(write.statement.nest):
        if ours[depth] != theirs[depth] or loop not in read.loops or loop not in write.loops:
            break
        cases.append(all_of([*equal, compare(Var(f"{loop}'"), "<", Var(loop))]))
        equal.append(compare(Var(f"{loop}'"), "==", Var(loop)))
    return any_of([*cases, all_of([*equal, TRUE if ours < theirs else FALSE])])
