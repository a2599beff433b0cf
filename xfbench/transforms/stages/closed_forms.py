"""What a run of statements leaves in each array, as one expression."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from xfbench import limits
from xfbench.analysis.updates import Update
from xfbench.errors import TransformError
from xfbench.ir.affine import tidy
from xfbench.ir.expr import (
    Access,
    Const,
    Constraint,
    Expr,
    Reduce,
    Select,
    Var,
    all_of,
    combine,
    convert,
    neutral,
)
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment
from xfbench.ir.traverse import (
    free_variables,
    map_children,
    node_count,
    rename_reduction_loops,
    rewrite,
    substitute,
)
from xfbench.transforms.stages.columns import as_reduction_step


def unshadowed(expr: Expr, scope: Collection[str], taken: set[str]) -> Expr:
    """`expr` with new names for the loops of reductions that `scope` or an outer one has."""
    if isinstance(expr, Reduce):
        names = {loop: fresh_name(loop, taken) for loop in expr.loops if loop in scope}
        expr = rename_reduction_loops(expr, names)
        scope = (*scope, *expr.loops)
    return map_children(expr, lambda child: unshadowed(child, scope, taken))


@dataclass(frozen=True)
class Form:
    """What `source` leaves in its target, for each iteration of `loops` in `domain`.

    A reduction in `value` may hide one of those loops, which no statement allows.
    """

    source: Assignment
    loops: tuple[str, ...]
    domain: tuple[Constraint, ...]
    value: Expr

    @property
    def target(self) -> Access:
        """The element."""
        return self.source.target

    def statement(self, value: Expr, taken: set[str]) -> Assignment:
        """A statement that stores `value` there, and claims nothing."""
        bare = replace(self.source, nest=self.loops, domain=self.domain, value=self.target)
        return replace(bare, origin=None, labels=()).with_value(
            unshadowed(value, self.loops, taken)
        )


class ClosedForms:
    """Substitutes forwards. Updates in a loop become reductions, and branches become choices.

    Attributes:
        forms: For each array, a form that reads only what was there before the run.
    """

    def __init__(self, kernel: Kernel, statements: Sequence[Assignment]) -> None:
        self.kernel, self.taken = kernel, kernel.names()
        self.forms: dict[str, Form] = {}
        for statement in statements:
            form = self._form(statement)
            nodes = node_count(form.value)
            limits.enforce("The size of an expression", nodes, limits.EXPRESSION_NODES)
            parts = (form.value, *(c.expr for c in form.domain))
            left = set[str]().union(*map(free_variables, parts)) - {*form.loops}
            if ended := sorted(left - {*kernel.sizes, *kernel.scalars}):
                raise TransformError(
                    f"{statement.id!r} reads what the last iteration of {ended[0]!r} has left, "
                    "so it is no stage. Take this step before you distribute that loop."
                )
            self.forms.pop(form.target.name, None)
            self.forms[form.target.name] = form

    def _arguments(self, access: Access) -> dict[str, Expr]:
        """The loops of the array's form, in terms of the indices of `access`."""
        values = {}
        for own, index in zip(self.forms[access.name].target.indices, access.indices, strict=True):
            if isinstance(own, Var) and own.name not in values:
                values[own.name] = index
            elif own != index:
                raise TransformError(
                    f"`{access}` is written as `{self.forms[access.name].target}`. Each index of a "
                    "stage must be one of its loops, so fuse the reductions before you split loops."
                )
        return values

    def _read(self, node: Expr) -> Expr:
        if not (isinstance(node, Access) and node.name in self.forms):
            return node
        values = self._arguments(node)
        moved = {old: new for old, new in values.items() if new != Var(old)}
        brought = set[str]().union(*map(free_variables, moved.values()))

        def uncaptured(inner: Expr) -> Expr:
            if not (isinstance(inner, Reduce) and free_variables(inner).intersection(moved)):
                return inner
            names = {loop: fresh_name(loop, self.taken) for loop in inner.loops if loop in brought}
            return rename_reduction_loops(inner, names)

        value = rewrite(self.forms[node.name].value, uncaptured)
        return tidy(substitute(value, values), self.kernel.integers)

    def _value(self, expr: Expr) -> Expr:
        return rewrite(expr, self._read)

    def _reduced(self, statement: Assignment, update: Update, loops: tuple[str, ...]) -> Form:
        """An update in `loops` as a reduction over them."""
        cell, op = statement.target, update.op
        inner = tuple(c for c in statement.domain if free_variables(c.expr).intersection(loops))
        labels = tuple(own for own in statement.claims if free_variables(own[1]) & {*loops})
        start = convert(self._read(cell), update.term.dtype)
        # An infinite start would replace a cell that is NaN, where no term does.
        skips_nan = op in ("min", "max") and start.dtype.is_inexact and not isinstance(start, Const)
        value = self._value(
            Reduce(f"nan{op}" if skips_nan else op, loops, inner, update.term, labels)
        )
        if not (isinstance(start, Const) and start.value == neutral(op, start.dtype).value):
            value = combine(op, start, value)
        outer = tuple(loop for loop in statement.loops if loop not in loops)
        domain = tuple(c for c in statement.domain if c not in inner)
        return Form(statement, outer, domain, convert(value, cell.dtype))

    def _form(self, statement: Assignment) -> Form:
        cell, before = statement.target, self.forms.get(statement.target.name)
        values = self._arguments(cell) if before else {}
        outside = free_variables(cell).union({*before.loops} - {*values} if before else ())
        reduced = tuple(loop for loop in statement.loops if loop not in outside)
        if reduced and (found := as_reduction_step(self.kernel, statement)):
            return self._reduced(found[1], found[0], reduced)
        if reduced and cell in statement.reads:
            raise TransformError(
                f"{statement.id!r} hands `{cell}` on from one {reduced[-1]!r} to the next, and is "
                "no step of a reduction."
            )
        value = self._value(statement.value)
        domain = tuple(replace(c, expr=self._value(c.expr)) for c in statement.domain)
        if before and not reduced and len(before.loops) == len(statement.loops):
            known = [substitute(c.expr, values) for c in before.domain]
            if tests := [c.expr for c in domain if c.expr not in known]:
                value = Select(all_of(tests), value, self._read(cell))
                domain = tuple(c for c in domain if c.expr in known)
        return Form(statement, statement.loops, domain, value)
