"""Finding and replacing the uses of an array or rule, through the rules that lead to them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from xfbench import limits
from xfbench.caching import cached
from xfbench.ir.affine import tidy
from xfbench.ir.expr import (
    ONE,
    Access,
    Expr,
    Labels,
    Reduce,
    RuleCall,
    Var,
    operands,
)
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand, expand_statement, rename_rules, rules_used
from xfbench.ir.statement import Rule, Statement
from xfbench.ir.traverse import (
    children,
    free_variables,
    map_guarded,
    substitute,
    walk,
)
from xfbench.transforms.loops.reindex import rules_of

#: Marks a loop that a replacement brought in, until it is clear that no parameter hides it.
_MARK = "@"


@dataclass(frozen=True)
class Occurrence:
    """One use, in terms of the loops around it.

    Attributes:
        args: The indices or arguments, with rules written out.
        loops: The loops of the statement and of the reductions around the use.
        conditions: What holds whenever the use is evaluated.
        labels: The original loops in terms of `loops`.
    """

    statement: str
    args: tuple[Expr, ...]
    loops: tuple[str, ...]
    conditions: tuple[Expr, ...]
    labels: Labels = ()
    is_write: bool = False


def argument(number: int) -> Var:
    """What stands for an argument of the use in a replacement."""
    return Var(f"#{number}")


def arguments_of(node: Expr) -> tuple[Expr, ...]:
    """The indices of an access, or the arguments of a use of a rule."""
    assert isinstance(node, Access | RuleCall)
    return node.indices if isinstance(node, Access) else node.args


def rules_leading_to(kernel: Kernel, name: str) -> list[str]:
    """The rules that use the array or rule `name`, directly or not."""
    direct = {
        rule.name
        for rule in kernel.rules.values()
        if any(isinstance(n, Access | RuleCall) and n.name == name for n in walk(rule.body))
    }
    return [
        rule.name
        for rule in kernel.rules.values()
        if rule.name in direct or direct.intersection(rules_used(rule.body, kernel.rules))
    ]


def mentions(kernel: Kernel, name: str, loops: Collection[str]) -> bool:
    """Whether a rule mentions one of `loops` other than through its parameters."""
    call = RuleCall(name, (ONE,) * len(kernel.rules[name].parameters))
    return bool(free_variables(expand(call, kernel)).intersection(loops))


@cached()
def _names_any(expr: Expr, names: frozenset[str]) -> bool:
    """Whether `expr` uses one of these arrays or rules itself."""
    own = isinstance(expr, Access | RuleCall) and expr.name in names
    return own or any(_names_any(child, names) for child in children(expr))


@dataclass
class _Visitor:
    """Walks statements, and copies each rule in which a use is replaced."""

    kernel: Kernel
    name: str
    decide: Callable[[Occurrence], Expr | None]
    copies: dict[Rule, str] = field(default_factory=dict)
    introduced: set[str] = field(default_factory=set)
    calls: int = 0

    def __post_init__(self) -> None:
        self.leading = set(rules_leading_to(self.kernel, self.name))
        self.sought = frozenset([self.name, *self.leading])

    def statement(self, statement: Statement) -> Statement:
        if statement.kind != "assign":
            return statement
        if not any(_names_any(part, self.sought) for part in (statement.target, statement.value)):
            return statement
        place = Occurrence(statement.id, (), statement.loops, (), statement.claims)
        place = self.assuming(place, {}, *statement.conditions)
        target = self.visit(statement.target, {}, replace(place, is_write=True))
        assert isinstance(target, Access)
        value = self.visit(statement.value, {}, place)
        if (target, value) == (statement.target, statement.value):
            return statement
        target = self.finish(target)
        assert isinstance(target, Access)
        return replace(statement, target=target).with_value(self.finish(value))

    def finish(self, expr: Expr) -> Expr:
        plain = substitute(expr, {_MARK + loop: Var(loop) for loop in self.introduced})
        return tidy(plain, self.kernel.integers)

    def resolve(self, expr: Expr, values: Mapping[str, Expr]) -> Expr:
        return tidy(expand(substitute(expr, values), self.kernel), self.kernel.integers)

    def assuming(
        self, place: Occurrence, values: Mapping[str, Expr], *conditions: Expr
    ) -> Occurrence:
        resolved = (self.resolve(condition, values) for condition in conditions)
        parts = (part for condition in resolved for part in operands(condition, "and"))
        return replace(place, conditions=(*place.conditions, *parts))

    def visit(self, node: Expr, values: Mapping[str, Expr], place: Occurrence) -> Expr:
        if not _names_any(node, self.sought):
            return node
        inside = replace(place, is_write=False) if place.is_write else place

        def given(child: Expr, conditions: tuple[Expr, ...]) -> Expr:
            where = self.assuming(inside, values, *conditions) if conditions else inside
            return self.visit(child, values, where)

        if isinstance(node, Reduce):
            values = {name: value for name, value in values.items() if name not in node.loops}
            labels = tuple((name, substitute(value, values)) for name, value in node.labels)
            place = replace(place, loops=place.loops + node.loops, labels=place.labels + labels)
            place = self.assuming(place, values, *(c.expr for c in node.domain))
            return replace(node, body=self.visit(node.body, values, place))
        visited = map_guarded(node, given)
        if isinstance(node, Access | RuleCall) and node.name == self.name:
            args = tuple(self.resolve(arg, values) for arg in arguments_of(node))
            return self.replaced(visited, replace(place, args=args))
        if isinstance(node, RuleCall) and node.name in self.leading:
            args = tuple(self.resolve(arg, values) for arg in node.args)
            return replace(
                node, name=self.through(node.name, args, place), args=arguments_of(visited)
            )
        return visited

    def replaced(self, node: Expr, use: Occurrence) -> Expr:
        replacement = self.decide(use)
        if replacement is None:
            return node
        loops = free_variables(replacement).intersection(use.loops)
        self.introduced |= loops
        values: dict[str, Expr] = {loop: Var(_MARK + loop) for loop in loops}
        values |= {argument(n).name: arg for n, arg in enumerate(arguments_of(node))}
        return substitute(replacement, values)

    def through(self, name: str, args: tuple[Expr, ...], place: Occurrence) -> str:
        """The rule to call in place of `name` with these arguments."""
        self.calls += 1
        limits.enforce("The number of uses of rules", self.calls, limits.EXPRESSION_NODES)
        rule = self.kernel.rules[name]
        values = dict(zip(rule.parameters, args, strict=True))
        body = self.visit(rule.body, values, place)
        if body == rule.body:
            return name
        taken = self.kernel.names().union(rule.parameters)
        hiding = [p for p in rule.parameters if p in self.introduced and values[p] != Var(p)]
        names = {parameter: fresh_name(parameter, taken) for parameter in hiding}
        body = self.finish(substitute(body, {old: Var(new) for old, new in names.items()}))
        copy = Rule(name, tuple(names.get(p, p) for p in rule.parameters), body)
        return self.copies.setdefault(copy, f"{name}#{len(self.copies)}")


def find_uses(kernel: Kernel, name: str, ids: Collection[str]) -> list[Occurrence]:
    """The uses of the array or rule `name` in the statements `ids`, in order."""
    found: list[Occurrence] = []
    visitor = _Visitor(kernel, name, found.append)
    for statement in kernel.statements:
        if statement.id in ids:
            visitor.statement(statement)
    return list(dict.fromkeys(found))


def replace_uses(kernel: Kernel, name: str, replacements: Mapping[Occurrence, Expr]) -> Kernel:
    """Replace these uses of `name`, each by an expression in its loops and in `argument`s.

    A rule on the way is rewritten in place, or copied if its uses are not all treated alike.
    """
    visitor = _Visitor(kernel, name, replacements.get)
    ids = {use.statement for use in replacements}
    changed = [visitor.statement(s) for s in kernel.statements if s.id in ids]
    copies = {key: replace(rule, name=key) for rule, key in visitor.copies.items()}
    result = replace(kernel.with_statements(changed), rules={**kernel.rules, **copies})
    result = drop_unused_rules(result, [*rules_of(kernel.statements, kernel), *copies])
    taken = result.names()
    names = {k: fresh_name(rule.name, taken) for rule, k in visitor.copies.items() if k in taken}
    return rename_rules(result, names)


def drop_unused_rules(kernel: Kernel, candidates: Collection[str]) -> Kernel:
    """The kernel without those of the rules `candidates` that nothing uses."""
    others = [rule for name, rule in kernel.rules.items() if name not in candidates]
    needed = {name for rule in others for name in rules_used(rule.body, kernel.rules)}
    needed.update(rules_of(kernel.statements, kernel))
    rules = {n: rule for n, rule in kernel.rules.items() if n in needed or n not in candidates}
    return replace(kernel, rules=rules)


def write_out(kernel: Kernel, ids: Collection[str], rules: Collection[str]) -> Kernel:
    """The kernel with these rules written out in the statements `ids`."""
    expanded = (expand_statement(s, kernel, rules) for s in kernel.statements if s.id in ids)
    return drop_unused_rules(kernel.with_statements(expanded), rules)
