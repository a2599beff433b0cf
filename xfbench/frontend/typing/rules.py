"""Typing rules. A use of a rule means what the rule's text would mean in its place.

So a rule gets one instance for each way in which it is used, as a template does. Most have one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from xfbench.frontend.typing.conversions import Converter, Way
from xfbench.frontend.typing.promotion import Promotion
from xfbench.ir.expr import Expr, RuleCall, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Rule
from xfbench.ir.traverse import contains, free_variables, map_children, substitute
from xfbench.ir.types import INDEX, DType


class Instances:
    """The typed instances of the rules `written`, under names of their own until `named`."""

    def __init__(
        self, written: Mapping[str, Rule], types: Mapping[str, DType], naturals: Collection[str]
    ) -> None:
        self.naturals = naturals
        self.written, self.types, self.promotion = written, types, Promotion(types)
        self.made: dict[Rule, str] = {}
        self._plain: dict[Expr, Expr] = {}

    def plain(self, expr: Expr) -> Expr:
        """`expr` with its rules written out."""
        if contains(expr, RuleCall) and expr not in self._plain:
            found = map_children(expr, self.plain)
            if isinstance(found, RuleCall):
                rule = self.written[found.name]
                values = dict(zip(rule.parameters, found.args, strict=True))
                found = self.plain(substitute(rule.body, values))
            self._plain[expr] = found
        return self._plain.get(expr, expr)

    def named(self, used: Iterable[str], taken: set[str]) -> dict[str, Rule]:
        """Each instance that is `used`, with its final name. That of loops keeps the rule's."""
        used, found = set(used), {}
        rules = [(key, rule) for rule, key in self.made.items() if key in used]
        for name in self.written:
            own = [(key, rule) for key, rule in rules if rule.name == name]
            own.sort(key=lambda item: sum(t is not INDEX for t in item[1].parameter_types))
            for number, (key, rule) in enumerate(own):
                final = fresh_name(f"{name}_{rule.body.dtype}", taken) if number else name
                found[key] = replace(rule, name=final)
        return found


class RuleConverter(Converter):
    """Types what may use rules: a statement, or a rule's body with `arguments` from `caller`."""

    def __init__(
        self,
        instances: Instances,
        arguments: Mapping[str, Expr] | None = None,
        caller: RuleConverter | None = None,
        promotion: Promotion | None = None,
    ) -> None:
        super().__init__(instances.types, promotion or (caller or instances).promotion)
        self.naturals = instances.naturals
        self.instances, self.arguments, self.caller = instances, arguments or {}, caller
        self._plain = {n: caller.plain(arg) for n, arg in self.arguments.items() if caller}
        #: For each parameter, its argument in each way that the body needs it.
        self.passed: dict[str, list[Expr]] = {name: [] for name in self.arguments}
        self._callees: dict[RuleCall, RuleConverter] = {}
        self._uses: dict[tuple[RuleCall, Expr], Expr] = {}
        self._values: dict[tuple[Expr, DType | None], Expr] = {}

    def plain(self, expr: Expr) -> Expr:
        if not self.instances.written:
            return expr
        return self.instances.plain(substitute(expr, self._plain))

    def is_integer(self, name: str) -> bool:
        return name not in self.arguments and super().is_integer(name)

    def value(self, expr: Expr, dtype: DType | None = None) -> Expr:
        if (expr, dtype) not in self._values:
            self._values[expr, dtype] = super().value(expr, dtype)
        return self._values[expr, dtype]

    def through(self, expr: Expr, way: Way) -> Expr | None:
        if isinstance(expr, RuleCall):
            rule = self.instances.written[expr.name]
            if expr not in self._callees:
                arguments = dict(zip(rule.parameters, expr.args, strict=True))
                self._callees[expr] = RuleConverter(self.instances, arguments, self)
            return self._callees[expr].use(rule, way(self._callees[expr], rule.body))
        if not (self.caller and isinstance(expr, Var) and expr.name in self.arguments):
            return None
        typed, passed = way(self.caller, self.arguments[expr.name]), self.passed[expr.name]
        passed += [typed] * (typed not in passed)
        return Var(f"{expr.name}#{passed.index(typed)}", typed.dtype)

    def use(self, rule: Rule, body: Expr) -> Expr:
        """A use of the instance of `rule` that has this body."""
        assert self.caller is not None
        needed, arguments, names = free_variables(body), {}, {}
        taken = {*needed, *rule.parameters}
        for name, passed in self.passed.items():
            own = {f"{name}#{n}": arg for n, arg in enumerate(passed) if f"{name}#{n}" in needed}
            own = own or {name: self.caller.value(self.arguments[name])}
            for number, (key, argument) in enumerate(own.items()):
                final = fresh_name(name, taken) if number else name
                names[key], arguments[final] = Var(final, argument.dtype), argument
        instance = Rule(rule.name, tuple(arguments), substitute(body, names))
        made = self.instances.made
        key = made.setdefault(instance, f"{rule.name}#{len(made)}")
        return RuleCall(key, tuple(arguments.values()), body.dtype)


class FragmentConverter(Converter):
    """Types what a step is given as text, where the rules have their types already."""

    def __init__(self, kernel: Kernel, variables: Mapping[str, DType] | None = None) -> None:
        types = {**kernel.types, **{name: r.body.dtype for name, r in kernel.rules.items()}}
        weak = (n for n in kernel.scalars if kernel.typing and kernel.typing.types[n] is INDEX)
        variables = {**dict.fromkeys(weak, INDEX), **(variables or {})}
        super().__init__(types, Promotion(types | variables))
        self.rules, self.variables = kernel.rules, variables.keys() - kernel.scalars.keys()
        self.types = types | {name: variables[name] for name in self.variables}

    def through(self, expr: Expr, way: Way) -> Expr | None:
        if isinstance(expr, Var) and expr.name in self.variables:
            return Var(expr.name, self.types[expr.name])
        if not isinstance(expr, RuleCall):
            return None
        rule = self.rules[expr.name]
        pairs = zip(expr.args, rule.parameter_types, strict=True)
        return rule(*(self.subscript(a) if t is INDEX else self.value(a, t) for a, t in pairs))
