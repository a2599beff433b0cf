"""Expanding substitution rules."""

from collections.abc import Collection, Container, Mapping
from dataclasses import replace

from xfbench import limits
from xfbench.ir.affine import tidy
from xfbench.ir.expr import Cast, Expr, Reduce, RuleCall, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import AnyStatement, Rule
from xfbench.ir.traverse import contains, free_variables, map_children, node_count, rewrite, walk


def rules_used(expr: Expr, rules: Mapping[str, Rule]) -> list[str]:
    """The rules that `expr` uses, directly or through other rules."""
    found: dict[str, None] = {}
    pending = [expr] if rules else []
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

    def visit(
        node: Expr, values: Mapping[str, Expr], loops: Mapping[str, Expr], bound: frozenset[str]
    ) -> Expr:
        """A rule sees the `loops` of the reductions around its use, but not its user's `values`."""
        nonlocal budget
        budget += not (isinstance(node, Cast) and node.implicit)
        limits.enforce("The size of an expanded expression", budget, limits.EXPRESSION_NODES)
        if isinstance(node, Var):
            value = values.get(node.name, node)
            budget += 0 if value is node else node_count(value)
            return value
        if isinstance(node, RuleCall) and (only is None or node.name in only):
            rule = kernel.rules[node.name]
            args = [visit(arg, values, loops, bound) for arg in node.args]
            inner = bound.union(*(free_variables(arg) for arg in args))
            passed = dict(zip(rule.parameters, args, strict=True))
            return visit(rule.body, {**loops, **passed}, loops, inner)
        if isinstance(node, Reduce):
            taken = {*bound, *kernel.names()} if bound.intersection(node.loops) else set()
            names = tuple(fresh_name(n, taken) if n in bound else n for n in node.loops)
            own = {old: Var(new) for old, new in zip(node.loops, names, strict=True)}
            values, loops = {**values, **own}, {**loops, **own}
            node, bound = replace(node, loops=names), bound.union(names)
        return map_children(node, lambda child: visit(child, values, loops, bound))

    if not contains(expr, RuleCall):
        return expr
    return tidy(visit(expr, {}, {}, frozenset(scope)), kernel.integers)


def expand_statement(
    statement: AnyStatement, kernel: Kernel, only: Container[str] | None = None
) -> AnyStatement:
    """`statement` with its rules (or `only` those) written out."""
    if not kernel.rules:
        return statement
    expanded = statement.map_exprs(lambda expr: expand(expr, kernel, statement.loops, only))
    return expanded.renested(statement.loops)


def without_rules(kernel: Kernel) -> Kernel:
    """The same program with every rule written out."""
    if not kernel.rules:
        return kernel
    statements = tuple(expand_statement(statement, kernel) for statement in kernel.statements)
    return replace(kernel, statements=statements, rules={})


def relinked(expr: Expr, names: Mapping[str, str]) -> Expr:
    """`expr` with its uses of these rules under new names."""

    def relink(node: Expr) -> Expr:
        if isinstance(node, RuleCall) and node.name in names:
            return replace(node, name=names[node.name])
        return node

    return rewrite(expr, relink) if names else expr


def rename_rules(kernel: Kernel, names: Mapping[str, str]) -> Kernel:
    """The kernel with these rules under new names."""

    if not names:
        return kernel
    kernel = kernel.map_exprs(lambda expr: relinked(expr, names))
    rules = (replace(rule, name=names.get(name, name)) for name, rule in kernel.rules.items())
    return replace(kernel, rules={rule.name: rule for rule in rules})
