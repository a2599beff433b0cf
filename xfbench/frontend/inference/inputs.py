"""Whether a kernel may read an element of an array before it has written it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from xfbench.frontend.inference.shapes import Extents
from xfbench.ir.affine import is_affine
from xfbench.ir.arrays import Array
from xfbench.ir.expr import Expr, Var, all_of, negated, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import accesses, free_variables
from xfbench.ir.tree import positions
from xfbench.poly.accesses import ArrayReference, Iterations, access_relation, references
from xfbench.poly.dependences import common_loops, conflicts, ordered
from xfbench.poly.relations import Points

#: How many pairs of a write and a read isl compares for one array, before it counts as an input.
_PAIRS = 400
#: The operators that the condition of an `else` can have.
_NEGATIONS = ("not", "==", "!=")


def with_flow(kernel: Kernel) -> Kernel:
    """The kernel with `is_input` and `is_output` found anew from its statements."""
    statements = without_rules(kernel).statements
    uses: dict[str, list[ArrayReference]] = {name: [] for name in kernel.arrays}
    for use in (use for statement in statements for use in references(statement)):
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
        self.writes = {name: [use for use in uses[name] if use.writes] for name in uses}

    def with_roles(self, array: Array) -> Array:
        """The array with `is_input` and `is_output` set."""
        reads = not array.temporary and self._is_input(array.name)
        return replace(
            array, is_input=reads, is_output=not array.temporary and bool(self.writes[array.name])
        )

    def _is_input(self, name: str) -> bool:
        reads = [use for use in self.uses[name] if not use.writes]
        if not reads or not self.writes[name]:
            return bool(reads)
        writes, budget = self._with_joined_branches(self.writes[name]), _PAIRS
        for read in reads:
            if any(self._plainly_covers(write, read) for write in writes):
                continue
            unwritten = self.extents.points(self.extents.region(read.iterations))
            for write in writes:
                budget -= 1
                if budget < 0 or unwritten.empty:
                    break
                for written in self._written_before(write, read):
                    unwritten -= written
            if not unwritten.empty:
                return True
        return False

    def _with_joined_branches(self, writes: Sequence[ArrayReference]) -> list[ArrayReference]:
        """`writes`, and a sure write wherever an `if` and its `else` write the same element."""
        found: list[ArrayReference] = []
        for write in writes:
            found.append(write)
            if (
                not write.iterations.conditions
                or getattr(write.iterations.conditions[-1], "op", "") not in _NEGATIONS
            ):
                continue
            while then := next((w for w in found[-_PAIRS:] if self._pair(w, found[-1])), None):
                at = Iterations(then.loops, found[-1].iterations.constraints[:-1])
                found.append(replace(then, statement=write.statement, iterations=at))
        return found

    def _pair(self, then: ArrayReference, otherwise: ArrayReference) -> bool:
        common, last = otherwise.iterations.conditions[:-1], otherwise.iterations.conditions[-1:]
        return (
            (then.access, then.loops) == (otherwise.access, otherwise.loops)
            and then.iterations.conditions[: len(common)] == common
            and last == (negated(all_of(then.iterations.conditions[len(common) :])),)
            and self._steady((*then.access.indices, *then.iterations.conditions), then)
        )

    def _plainly_covers(self, write: ArrayReference, read: ArrayReference) -> bool:
        """Whether an earlier statement writes the same element, wherever the read happens."""
        return (
            write.access == read.access
            and self.places[write.statement.id] < self.places[read.statement.id]
            and set(write.loops) <= set(read.loops)
            and set(write.iterations.conditions) <= set(read.iterations.conditions)
            and self._steady((*write.access.indices, *write.iterations.conditions), write)
        )

    def _steady(self, exprs: Iterable[Expr], since: ArrayReference) -> bool:
        """Whether `exprs` read only what is never written, and scalars that are set by then."""
        return all(
            not access.indices and self.places[write.statement.id] < self.places[since.statement.id]
            for expr in exprs
            for access in accesses(expr)
            for write in self.writes[access.name]
        )

    def _written_before(self, write: ArrayReference, read: ArrayReference) -> Iterator[Points]:
        """Iterations of `read` whose element `write` is sure to have written."""
        extents, region = self.extents, self.extents.region(write.iterations)
        if len(region.conditions) < sum(
            len(operands(c, "and")) for c in write.iterations.conditions
        ):
            return
        equal: list[tuple[Expr, Expr]] = []
        for ours, theirs in zip(write.access.indices, read.access.indices, strict=True):
            ours, theirs = extents.known(ours), extents.known(theirs)
            if is_affine(ours - theirs, {*write.loops, *read.loops, *extents.sizes}):
                equal.append((ours, theirs))
            elif ours == theirs and not accesses(ours):
                equal += [(Var(n), Var(n)) for n in write.loops if n in free_variables(ours)]
            else:
                return
        given = access_relation(
            write.loops, [a for a, _ in equal], region.conditions, extents.sizes
        )
        needed = access_relation(read.loops, [b for _, b in equal], (), extents.sizes)
        common = common_loops(write, read, self.places)
        first = self.places[write.statement.id] < self.places[read.statement.id]
        for level in range(len(common) + first):
            yield ordered(conflicts(given, needed), common, level).range
