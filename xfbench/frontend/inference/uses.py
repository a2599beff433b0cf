"""Every access of a kernel, with the iterations in which it happens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xfbench.caching import cached
from xfbench.ir.expr import Access, Binary, Const, Expr, Reduce, Select, Unary, Var, operands
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import accesses, children


@dataclass(frozen=True)
class ArrayReference:
    """An access in `loops`, under a `domain`, the `tests` of blocks and the `guards` of values."""

    statement: Statement
    access: Access
    loops: tuple[str, ...]
    domain: tuple[Expr, ...]
    tests: tuple[Expr, ...] = ()
    guards: tuple[Expr, ...] = ()
    is_write: bool = False

    @property
    def conditions(self) -> tuple[Expr, ...]:
        """All that holds when the access happens."""
        return (*self.domain, *self.tests, *self.guards)


def uses_of(statement: Statement, tests: int) -> Iterator[ArrayReference]:
    """The reads, then the write, of a statement whose last `tests` constraints come from `if`s."""
    conditions = tuple(constraint.expr for constraint in statement.domain)
    cut = len(conditions) - tests
    whole = ArrayReference(
        statement, statement.target, statement.loops, conditions[:cut], conditions[cut:]
    )
    yield from _in_bounds(
        whole.domain, ArrayReference(statement, statement.target, (), ()), whole.loops
    )
    for number, test in enumerate(whole.tests):
        yield from _reads(test, replace(whole, tests=whole.tests[:number]))
    if statement.kind == "assign":
        for expr in (*statement.target.indices, statement.value):
            yield from _reads(expr, whole)
        yield replace(whole, is_write=True)


def _in_bounds(
    domain: Sequence[Expr], outer: ArrayReference, loops: tuple[str, ...]
) -> Iterator[ArrayReference]:
    for condition in filter(_reads_memory, domain):
        inner = replace(outer, loops=(*outer.loops, *loops), domain=(*outer.domain, *domain))
        yield from _reads(condition, inner)


@cached(4096)
def _reads_memory(condition: Expr) -> bool:
    return bool(accesses(condition))


def _reads(expr: Expr, at: ArrayReference) -> Iterator[ArrayReference]:
    def given(condition: Expr) -> ArrayReference:
        return replace(at, guards=(*at.guards, *operands(condition, "and")))

    if isinstance(expr, Var | Const):
        return
    if isinstance(expr, Reduce):
        domain = tuple(constraint.expr for constraint in expr.domain)
        yield from _in_bounds(domain, at, expr.loops)
        inner = replace(at, loops=(*at.loops, *expr.loops), domain=(*at.domain, *domain))
        yield from _reads(expr.body, inner)
    elif isinstance(expr, Select):
        yield from _reads(expr.condition, at)
        yield from _reads(expr.then, given(expr.condition))
        yield from _reads(expr.otherwise, given(Unary("not", expr.condition)))
    elif isinstance(expr, Binary) and expr.op in ("and", "or"):
        yield from _reads(expr.left, at)
        yield from _reads(
            expr.right, given(expr.left if expr.op == "and" else Unary("not", expr.left))
        )
    else:
        if isinstance(expr, Access):
            yield ArrayReference(at.statement, expr, at.loops, at.domain, at.tests, at.guards)
        for child in children(expr):
            yield from _reads(child, at)
