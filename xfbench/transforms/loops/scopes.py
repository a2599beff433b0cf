"""Where a loop's variable is known, and which values it takes there."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import islpy as isl

from xfbench.errors import TransformError
from xfbench.ir.expr import Const, Constraint, Expr, Reduce, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import children, free_variables
from xfbench.poly.sets import (
    SET,
    constant_range,
    from_pw_aff,
    from_set,
    make_map,
    make_set,
    split_domain,
)
from xfbench.transforms.query import select


@dataclass(frozen=True)
class Iterations:
    """The loops and constraints in force in a statement, or inside one of its reductions."""

    loops: tuple[str, ...]
    domain: tuple[Constraint, ...]


def scopes(kernel: Kernel, statement: Statement) -> Iterator[Iterations]:
    """The statement's own scope, then that of each reduction, those in rules too."""

    def inside(expr: Expr, scope: Iterations) -> Iterator[Iterations]:
        if isinstance(expr, Reduce):
            scope = Iterations(scope.loops + expr.loops, scope.domain + expr.domain)
            yield scope
        for child in children(expr):
            yield from inside(child, scope)

    statement = expand_statement(statement, kernel)
    own = Iterations(statement.loops, statement.domain)
    yield own
    yield from inside(statement.value, own)


def runs_over(kernel: Kernel, statement: Statement, loops: Collection[str]) -> bool:
    """Whether some part of the statement lies inside all of `loops`."""
    return any(set(loops) <= set(scope.loops) for scope in scopes(kernel, statement))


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
        parts = statement.target, statement.value, *(c.expr for c in statement.domain)
        mentioned = set().union(*map(free_variables, parts))
        for loop in kernel.loops:
            if loop in mentioned and loop not in statement.loops:
                raise TransformError(
                    f"Statement {statement.id!r} would need {loop!r} outside that loop."
                )
    return kernel


def values_of(kernel: Kernel, loops: Sequence[str], statements: Iterable[Statement]) -> isl.Set:
    """The values that `loops` take together in any of the statements, whatever is assumed."""
    parts = [make_set(loops, [Const(False)], kernel.sizes)]
    for statement in statements:
        binding: tuple[str, ...] = ()
        for scope in scopes(kernel, statement):
            # A deeper scope adds nothing to the one that binds the loops.
            deeper = binding and scope.loops[: len(binding)] == binding != scope.loops
            if not deeper and set(loops) <= set(scope.loops):
                binding = scope.loops
                points = make_set(scope.loops, split_domain(scope.domain, kernel)[0], kernel.sizes)
                parts.append(points.apply(make_map(scope.loops, [*map(Var, loops)], kernel.sizes)))
    return reduce(isl.Set.union, parts).coalesce()


def ends(values: isl.Set, outer: Sequence[str] = ()) -> tuple[Expr | None, Expr | None]:
    """The least and greatest last coordinate, in terms of sizes and the `outer` ones before it.

    An end that is read from data is None.
    """
    relation = isl.Map.from_range(values).move_dims(
        isl.dim_type.in_, 0, isl.dim_type.out, 0, len(outer)
    )

    def end(find: str) -> Expr | None:
        try:
            return from_pw_aff(getattr(relation, find)(0), outer)
        except isl.Error:
            return None

    return end("dim_min"), end("dim_max")


def loop_ends(
    kernel: Kernel, loop: str, statements: Iterable[Statement]
) -> tuple[Expr | None, Expr | None]:
    """Bounds on a loop in terms of the sizes alone: numbers, where numbers will do."""
    values = values_of(kernel, [loop], statements)
    if values.is_empty():
        return Const(0), Const(0)
    low, high = constant_range(values)
    if low is not None and high is not None:
        return Const(low), Const(high)
    # Strides would only put floors into the bounds.
    return ends(values.remove_divs())


def borrowed_domain(
    kernel: Kernel, loops: Sequence[str], new: Collection[str], donors: Iterable[Statement]
) -> tuple[Constraint, ...]:
    """Constraints that give the `new` ones among `loops` the values they have in the donors."""
    values = values_of(kernel, loops, donors)
    if values.n_basic_set() > 1:
        values = isl.Set.from_basic_set(values.simple_hull())
    plain = values.remove_divs()  # isl takes a stride for a bound.
    for position, loop in enumerate(loops):
        bounded = plain.dim_has_lower_bound(SET, position)
        if loop in new and not (bounded and plain.dim_has_upper_bound(SET, position)):
            raise TransformError(f"The bounds of {loop!r} are read from data, so cannot be lent.")
    conditions = from_set(values, loops)
    kept = (c for c in conditions if free_variables(c).intersection(new) or c == Const(False))
    return tuple(Constraint(condition, kernel.next_step) for condition in kept)
