"""The primitive under most loop transformations: a change of loop variables."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from xfbench.errors import TransformError
from xfbench.ir.affine import tidy
from xfbench.ir.expr import Expr, Reduce, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import relinked, rules_used
from xfbench.ir.statement import AnyStatement, Rule, Statement
from xfbench.ir.traverse import map_children, substitute


def rules_of(statements: Iterable[Statement], kernel: Kernel) -> list[str]:
    """The rules that these statements use, directly or not."""
    if not kernel.rules:
        return []
    used = (n for s in statements for expr in s.expressions for n in rules_used(expr, kernel.rules))
    return list(dict.fromkeys(used))


def rewrite_within(
    kernel: Kernel,
    ids: Collection[str],
    on_statement: Callable[[Statement], Statement],
    on_rule: Callable[[Rule], Rule],
) -> Kernel:
    """Rewrite the statements `ids` and the rules that they use.

    A rule that changes, and that other statements use too, is copied under a new name first.
    """
    mine = rules_of((s for s in kernel.statements if s.id in ids), kernel)
    theirs = set(rules_of((s for s in kernel.statements if s.id not in ids), kernel))
    rewritten = {name: on_rule(kernel.rules[name]) for name in mine}
    changed = {name for name in mine if rewritten[name] != kernel.rules[name]}
    taken = kernel.names()
    copies = {
        name: fresh_name(name, taken)
        for name in mine
        if name in theirs
        and changed.intersection([name, *rules_used(kernel.rules[name].body, kernel.rules)])
    }

    rules = dict(kernel.rules)
    for name, rule in rewritten.items():
        name = copies.get(name, name)
        rules[name] = Rule(name, rule.parameters, relinked(rule.body, copies))

    statements = (on_statement(s) for s in kernel.statements if s.id in ids)
    if copies:
        statements = (s.map_exprs(lambda expr: relinked(expr, copies)) for s in statements)
    return replace(kernel.with_statements(statements), rules=rules)


def _swap_loops(nest: Sequence[str], old: Collection[str], new: Sequence[str]) -> tuple[str, ...]:
    """`nest` with `new` where `old` stood: one for one if as many, else all at the first."""
    if len(old) == len(new):
        pending = iter(new)
        return tuple(next(pending) if loop in old else loop for loop in nest)
    first = next(number for number, loop in enumerate(nest) if loop in old)
    return (*nest[:first], *new, *(loop for loop in nest[first:] if loop not in old))


def reindex(
    kernel: Kernel,
    values: Mapping[str, Expr],
    new_loops: Sequence[str],
    conditions: Iterable[Expr] = (),
    ids: Collection[str] | None = None,
) -> Kernel:
    """Replace the loops in `values` by `new_loops`, in the statements `ids` (default: all).

    `values` gives each old loop in terms of the new ones (and of other loops and sizes), and
    `conditions` are added to the domain. Together they should be a bijection; the proof finds
    out. A new loop may have an old one's name. A statement or reduction must have all the old
    loops or none. Origins, labels and the bodies of rules follow. The tags of loops that vanish
    are dropped.
    """
    added = kernel.new_constraints(conditions)
    integers = kernel.integers.union(new_loops)
    chosen = {s.id for s in kernel.statements} if ids is None else set(ids)

    def owns(loops: Collection[str], owner: str) -> bool:
        present = [loop for loop in values if loop in loops]
        if present and len(present) < len(values):
            missing = next(loop for loop in values if loop not in loops)
            raise TransformError(f"{owner} runs over {present[0]!r} but not over {missing!r}.")
        return bool(present)

    def inside_reductions(expr: Expr) -> Expr:
        if not (isinstance(expr, Reduce) and owns(expr.loops, f"The reduction `{expr}`")):
            return map_children(expr, inside_reductions)
        moved = map_children(expr, lambda child: substitute(child, values))
        assert isinstance(moved, Reduce)
        loops = _swap_loops(expr.loops, values, new_loops)
        return replace(moved, loops=loops, domain=moved.domain + added)

    # Statements share most of their constraints.
    @cache
    def in_new_loops(expr: Expr) -> Expr:
        return tidy(substitute(expr, values), integers)

    def on_statement(statement: Statement) -> Statement:
        if owns(statement.loops, f"Statement {statement.id!r}"):
            moved = statement.map_exprs(in_new_loops)
            moved = replace(moved, domain=moved.domain + added)
        elif any(loop in statement.nest for loop in values):
            moved = statement.map_exprs(lambda expr: tidy(inside_reductions(expr), integers))
        else:
            return statement
        return replace(moved, nest=_swap_loops(statement.nest, values, new_loops))

    def on_rule(rule: Rule) -> Rule:
        # A parameter hides the loop of its name, and must not capture a new one.
        visible = {name: value for name, value in values.items() if name not in rule.parameters}
        taken = kernel.names().union(new_loops, rule.parameters)
        parameters = tuple(fresh_name(p, taken) if p in new_loops else p for p in rule.parameters)
        renamed = {p: Var(q) for p, q in zip(rule.parameters, parameters, strict=True) if p != q}
        before = substitute(rule.body, renamed)
        body = substitute(inside_reductions(before), visible)
        if body == before:
            return rule
        return Rule(rule.name, parameters, tidy(body, integers))

    return prune_tags(rewrite_within(kernel, chosen, on_statement, on_rule))


def prune_tags(kernel: Kernel) -> Kernel:
    """Forget the tags and slabs of loops that no longer exist."""
    tags = {loop: tag for loop, tag in kernel.tags.items() if loop in kernel.integers}
    slabs = {loop: slab for loop, slab in kernel.slabs.items() if loop in kernel.integers}
    return replace(kernel, tags=tags, slabs=slabs)


def reorder(statement: AnyStatement, order: Sequence[str]) -> AnyStatement:
    """Put those loops of `order` that the statement has into that order, in the same places."""
    pending = iter(loop for loop in order if loop in statement.nest)
    nest = tuple(next(pending) if loop in order else loop for loop in statement.nest)
    return replace(statement, nest=nest)
