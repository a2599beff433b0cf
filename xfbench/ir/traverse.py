"""Walking and rewriting expressions."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from xfbench.caching import cached
from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Constraint,
    Expr,
    Reduce,
    RuleCall,
    Select,
    Unary,
    Var,
)

Rewriter = Callable[[Expr], Expr]
Node = TypeVar("Node", bound=Expr)


@cached()
def children(expr: Expr) -> tuple[Expr, ...]:
    """The direct parts of `expr`. Those of a reduction include its constraints and labels."""
    if isinstance(expr, Binary):
        return expr.left, expr.right
    if isinstance(expr, Access):
        return expr.indices
    if isinstance(expr, Call | RuleCall):
        return expr.args
    if isinstance(expr, Unary | Cast):
        return (expr.operand,)
    if isinstance(expr, Select):
        return expr.condition, expr.then, expr.otherwise
    if isinstance(expr, Reduce):
        return *(c.expr for c in expr.domain), expr.body, *(e for _, e in expr.labels)
    return ()


def map_children(expr: Expr, function: Rewriter) -> Expr:
    """`expr` with `function` applied to each of its `children`."""
    if not children(expr):
        return expr
    if isinstance(expr, Binary):
        return Binary(expr.op, function(expr.left), function(expr.right))
    if isinstance(expr, Access):
        return Access(expr.name, tuple(map(function, expr.indices)), expr.dtype)
    if isinstance(expr, Call):
        return Call(expr.function, tuple(map(function, expr.args)))
    if isinstance(expr, RuleCall):
        return RuleCall(expr.name, tuple(map(function, expr.args)), expr.dtype)
    if isinstance(expr, Unary):
        return Unary(expr.op, function(expr.operand))
    if isinstance(expr, Cast):
        return Cast(expr.dtype, function(expr.operand), expr.implicit)
    if isinstance(expr, Select):
        return Select(function(expr.condition), function(expr.then), function(expr.otherwise))
    if isinstance(expr, Reduce):
        domain = tuple(Constraint(function(c.expr), c.step) for c in expr.domain)
        labels = tuple((name, function(value)) for name, value in expr.labels)
        return Reduce(expr.op, expr.loops, domain, function(expr.body), labels)
    return expr


def map_guarded(expr: Expr, function: Callable[[Expr, tuple[Expr, ...]], Expr]) -> Expr:
    """As `map_children`. `function` also gets what must hold for that child to be evaluated."""
    match expr:
        case Select(test, then, otherwise):
            unless = Unary("not", test)
            return Select(
                function(test, ()), function(then, (test,)), function(otherwise, (unless,))
            )
        case Binary("and" | "or" as op, left, right):
            reached = left if op == "and" else Unary("not", left)
            return Binary(op, function(left, ()), function(right, (reached,)))
    return map_children(expr, lambda child: function(child, ()))


def walk(expr: Expr) -> Iterator[Expr]:
    """Every node of `expr`, parents first, left to right."""
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(children(node)))


def rewrite(expr: Expr, function: Rewriter) -> Expr:
    """Apply `function` to every node, children first."""
    return function(map_children(expr, lambda child: rewrite(child, function)))


def _find(expr: Expr, kind: type[Node], found: list[Node]) -> list[Node]:
    if kind in _kinds(expr):
        if isinstance(expr, kind):
            found.append(expr)
        for child in children(expr):
            _find(child, kind, found)
    return found


def accesses(expr: Expr) -> list[Access]:
    """Every access in `expr`, those inside indices too. Rules are not looked into."""
    return _find(expr, Access, [])


def reductions(expr: Expr) -> list[Reduce]:
    """Every reduction in `expr`, outer ones first. Rules are not looked into."""
    return _find(expr, Reduce, [])


def variable_names(*exprs: Expr) -> list[str]:
    """The names of the variables in `exprs`, in order of appearance."""
    return list(dict.fromkeys(n.name for e in exprs for n in walk(e) if isinstance(n, Var)))


def free_variables(expr: Expr) -> set[str]:
    """The names of the variables that no reduction in `expr` binds."""
    return set(_free_variables(expr))


@cached()
def _free_variables(expr: Expr) -> frozenset[str]:
    if isinstance(expr, Var):
        return frozenset([expr.name])
    names = frozenset[str]().union(*map(_free_variables, children(expr)))
    return names.difference(expr.loops) if isinstance(expr, Reduce) else names


@cached()
def _kinds(expr: Expr) -> frozenset[object]:
    own = {type(expr), expr.op} if isinstance(expr, Binary) else {type(expr)}
    return frozenset(own).union(*map(_kinds, children(expr)))


@cached()
def node_count(expr: Expr) -> int:
    """How many nodes `expr` has when it is written out. Shared parts are visited only once."""
    return (not getattr(expr, "implicit", False)) + sum(map(node_count, children(expr)))


@cached()
def integer_bits(expr: Expr) -> int:
    """The length of the longest whole number in `expr`."""
    if isinstance(expr, Const) and isinstance(expr.value, int):
        return expr.value.bit_length()
    return max(map(integer_bits, children(expr)), default=0)


def contains(expr: Expr, *kinds: type[Expr] | str) -> bool:
    """Whether `expr` holds a node of one of these classes, or one of these binary operators."""
    return not _kinds(expr).isdisjoint(kinds)


def substitute(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    """Replace free variables, all at once. The caller sees to it that nothing is captured."""
    if isinstance(expr, Var):
        return values.get(expr.name, expr)
    if _free_variables(expr).isdisjoint(values):
        return expr
    if isinstance(expr, Reduce):
        values = {name: value for name, value in values.items() if name not in expr.loops}
    return map_children(expr, lambda child: substitute(child, values))


def rename_reduction_loops(reduction: Reduce, names: Mapping[str, str]) -> Reduce:
    """`reduction` with some of its own loops renamed."""
    values = {old: Var(new) for old, new in names.items() if old in reduction.loops}
    renamed = map_children(reduction, lambda child: substitute(child, values))
    assert isinstance(renamed, Reduce)
    loops = tuple(names.get(loop, loop) for loop in reduction.loops)
    return Reduce(renamed.op, loops, renamed.domain, renamed.body, renamed.labels)
