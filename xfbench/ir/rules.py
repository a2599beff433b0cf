"""Expanding substitution rules."""

from collections.abc import Collection, Container, Mapping
from dataclasses import replace

from xfbench import limits
from xfbench.ir.affine import tidy
from xfbench.ir.expr import Expr, Reduce, RuleCall, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Rule, Statement
from xfbench.ir.traverse import contains, free_variables, map_children, walk


def rules_used(expr: Expr, rules: Mapping[str, Rule]) -> list[str]:
    """The rules that `expr` uses, directly or through other rules."""
    found: dict[str, None] = {}
    pending = [expr]
    while pending:
        for node in walk(pending.pop()):
            if isinstance(node, RuleCall) and node.name not in found:
                found[node.name] = None
                pending.append(rules[node.name].body)
    return list(found)


def expand(
    expr: Expr, kernel: Kernel, scope: Collection[str] = (), only: Container[str] | None = None
) -> Expr:
    """`expr` with its rules (or `only` those) written out.

    A reduction that would bind a loop of `scope`, or of an enclosing reduction, gets a new name.
    """
    budget = 0

    def visit(node: Expr, values: Mapping[str, Expr], bound: frozenset[str]) -> Expr:
        nonlocal budget
        budget += 1
        limits.enforce("The size of an expanded expression", budget, limits.EXPRESSION_NODES)
        if isinstance(node, Var):
            value = values.get(node.name, node)
            budget += 0 if value is node else sum(1 for _ in walk(value))
            return value
        if isinstance(node, RuleCall) and (only is None or node.name in only):
            rule = kernel.rules[node.name]
            args = [visit(arg, values, bound) for arg in node.args]
            renamed = {name: value for name, value in values.items() if name in bound}
            inner = bound.union(*(free_variables(arg) for arg in args))
            return visit(rule.body, renamed | dict(zip(rule.parameters, args, strict=True)), inner)
        if isinstance(node, Reduce):
            taken = {*bound, *kernel.names()} if bound.intersection(node.loops) else set()
            loops = tuple(fresh_name(n, taken) if n in bound else n for n in node.loops)
            values = {**values, **{o: Var(n) for o, n in zip(node.loops, loops, strict=True)}}
            node, bound = replace(node, loops=loops), bound.union(loops)
        return map_children(node, lambda child: visit(child, values, bound))

    if not contains(expr, RuleCall):
        return expr
    return tidy(visit(expr, {}, frozenset(scope)), kernel.integers)


def expand_statement(
    statement: Statement, kernel: Kernel, only: Container[str] | None = None
) -> Statement:
    """`statement` with its rules (or `only` those) written out."""
    if not kernel.rules:
        return statement
    expanded = statement.map_exprs(lambda expr: expand(expr, kernel, statement.loops, only))
    return replace(expanded, nest=statement.with_value(expanded.value).nest)


def without_rules(kernel: Kernel) -> Kernel:
    """The same program with every rule written out."""
    if not kernel.rules:
        return kernel
    statements = tuple(expand_statement(statement, kernel) for statement in kernel.statements)
    return replace(kernel, statements=statements, rules={})
