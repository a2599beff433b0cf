"""Where a loop's variable is known, and which values it takes there."""

from collections.abc import Collection, Iterable, Sequence

from xfbench.errors import TransformError
from xfbench.ir.expr import FALSE, Const, Constraint, Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import free_variables
from xfbench.poly.accesses import binding
from xfbench.poly.bounds import constant_bounds, greatest, has_bounds, least
from xfbench.poly.relations import Points
from xfbench.poly.sets import (
    coalesced,
    from_set,
    hull,
    make_set,
    relaxed,
    split_domain,
    united,
)
from xfbench.transforms.query import select


def runs_over(kernel: Kernel, statement: Statement, loops: Collection[str]) -> bool:
    """Whether some part of the statement, or of a rule that it uses, lies inside all of `loops`."""
    return bool(binding(expand_statement(statement, kernel), loops))


def statements_over(kernel: Kernel, loops: Sequence[str], within: object) -> list[Statement]:
    """The statements that `within` matches and that run over all of `loops`: at least one."""
    found = [s for s in select(kernel, within) if runs_over(kernel, s, loops)]
    if not found:
        which = f"statement that {within!r} matches" if within else "statement"
        raise TransformError(f"No {which} runs over {' and '.join(map(repr, loops))}.")
    return found


def checked_scopes(kernel: Kernel) -> Kernel:
    """`kernel`, unless a statement mentions a loop that is not around it."""
    for statement in kernel.statements:
        statement = expand_statement(statement, kernel)
        mentioned = set[str]().union(*map(free_variables, statement.expressions))
        for loop in kernel.loops:
            if loop in mentioned and loop not in statement.loops:
                raise TransformError(
                    f"Statement {statement.id!r} would need {loop!r} outside that loop."
                )
    return kernel


def values_of(kernel: Kernel, loops: Sequence[str], statements: Iterable[Statement]) -> Points:
    """The values that `loops` take together in any of the statements, whatever is assumed."""
    found = (at for s in statements for at in binding(expand_statement(s, kernel), loops))
    parts = [
        make_set(loops, split_domain(domain, kernel)[0], kernel.sizes, nest)
        for nest, domain in dict.fromkeys((at.loops, at.domain) for at in found)
    ]
    return coalesced(united([make_set(loops, [FALSE], kernel.sizes), *parts]))


def loop_ends(
    kernel: Kernel, loop: str, statements: Iterable[Statement]
) -> tuple[Expr | None, Expr | None]:
    """Bounds on a loop in terms of the sizes alone: numbers, where numbers will do."""
    values = values_of(kernel, [loop], statements)
    if values.empty:
        return Const(0), Const(0)
    if ends := constant_bounds(values):
        return Const(ends[0]), Const(ends[1])
    # Strides would only put floors into the bounds.
    return least(relaxed(values)), greatest(relaxed(values))


def borrowed_domain(
    kernel: Kernel, loops: Sequence[str], new: Collection[str], donors: Iterable[Statement]
) -> tuple[Constraint, ...]:
    """Constraints that give the `new` ones among `loops` the values they have in the donors."""
    values = hull(values_of(kernel, loops, donors))
    for position, loop in enumerate(loops):
        if loop in new and not all(has_bounds(values, position)):
            raise TransformError(f"The bounds of {loop!r} are read from data, so cannot be lent.")
    conditions = from_set(values, loops)
    return kernel.new_constraints(c for c in conditions if free_variables(c) & {*new} or c == FALSE)
