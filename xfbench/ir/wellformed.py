"""What holds of every kernel, legal or not. A step that breaks it has a bug."""

from collections.abc import Iterator, Mapping

from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Const,
    Expr,
    Reduce,
    RuleCall,
    Select,
    Unary,
    Var,
    operator_of,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import Family
from xfbench.ir.rules import expand_statement, rules_used
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import children, free_variables
from xfbench.ir.types import BOOL, INDEX, DType


def check_well_formed(kernel: Kernel) -> None:
    """Raise `AssertionError` at the first fault."""
    for fault in faults(kernel):
        raise AssertionError(f"The kernel is ill-formed after {kernel.step}: {fault}.")


def faults(kernel: Kernel) -> Iterator[str]:
    """What is wrong with `kernel`, in words."""
    names = [*kernel.loops, *kernel.sizes, *kernel.scalars, *kernel.arrays, *kernel.rules]
    for listed in (names, [statement.id for statement in kernel.statements]):
        if len(set(listed)) < len(listed):
            yield f"{next(name for name in listed if listed.count(name) > 1)!r} names two things"
    for name, array in kernel.arrays.items():
        if array.name != name or array.dtype is INDEX or not isinstance(array.dtype, DType):
            yield f"{name!r} is declared as {array}"
        if not all(free_variables(extent) <= {*kernel.sizes} for extent in array.shape):
            yield f"the shape of {name!r} is not in terms of the sizes"
    checker = _Types(kernel, kernel.scalars)
    exprs = (e for s in kernel.statements for e in s.expressions if kernel.rules)
    # A rule that nothing uses may name what does not exist.
    for rule in {kernel.rules[name] for e in exprs for name in rules_used(e, kernel.rules)}:
        types = dict(zip(rule.parameters, rule.parameter_types, strict=True))
        yield from _Types(kernel, {**kernel.scalars, **types}).faults(rule.body)
    for statement in kernel.statements:
        for fault in _statement_faults(statement, checker):
            yield f"in {statement.id!r}, {fault}"


def _statement_faults(statement: Statement, checker: "_Types") -> Iterator[str]:
    kernel = checker.kernel
    if len(set(statement.nest)) < len(statement.nest):
        yield "a loop stands in the nest twice"
    if not set(statement.reduction_loops) <= set(statement.nest):
        yield "a reduction's loop is not in the nest"
    for expr in statement.expressions:
        yield from checker.faults(expr)
    if any(condition.dtype is not BOOL for condition in statement.conditions):
        yield "a constraint is no truth value"
    if statement.kind == "assign" and statement.target.dtype is not statement.value.dtype:
        yield f"`{statement.value}` does not have the type of its target"
    used = set[str]().union(*map(free_variables, expand_statement(statement, kernel).expressions))
    for name in used.difference(statement.loops, kernel.sizes, kernel.scalars):
        yield f"{name!r} has no value"


class _Types:
    def __init__(self, kernel: Kernel, variables: Mapping[str, DType]) -> None:
        self.kernel, self.variables, self.seen = kernel, variables, set[Expr]()

    def faults(self, expr: Expr) -> Iterator[str]:
        if expr not in self.seen:
            self.seen.add(expr)
            if not self._agrees(expr):
                types = ", ".join(child.dtype for child in children(expr))
                yield f"`{expr}`, a {expr.dtype} of ({types}), is wrongly typed"
            for child in children(expr):
                yield from self.faults(child)

    def _agrees(self, expr: Expr) -> bool:
        types = [child.dtype for child in children(expr)]
        if isinstance(expr, Binary | Unary | Call | Reduce) and any(t.is_half for t in types):
            return False
        match expr:
            case Const(value, dtype):
                return repr(dtype.number(value)) == repr(value)
            case Var(name, dtype):
                return dtype is self.variables.get(name, INDEX)
            case Access(name, _, dtype):
                array = self.kernel.arrays.get(name)
                # An index that is no whole number is the user's mistake, and is refused later.
                whole = all(index is INDEX or index.is_inexact for index in types)
                return whole and bool(
                    array and (array.dtype, len(array.shape)) == (dtype, len(types))
                )
            case RuleCall(name, args, dtype):
                rule = self.kernel.rules.get(name)
                if rule is None or (rule.body.dtype, len(rule.parameters)) != (dtype, len(args)):
                    return False
                used = free_variables(rule.body)
                wanted = zip(rule.parameters, rule.parameter_types, types, strict=True)
                return all(own is given for name, own, given in wanted if name in used)
            case Select():
                return types[0] is BOOL and types[1] is types[2]
            case Reduce(op, _, domain):
                truths = (op in ("any", "all")) == (expr.dtype is BOOL)
                return truths and all(constraint.expr.dtype is BOOL for constraint in domain)
            case Binary() | Unary() | Call():
                family = operator_of(expr).family
                if family in (Family.LOGICAL, Family.ARITHMETIC):
                    return len(set(types)) == 1 and (types[0] is BOOL) == (family is Family.LOGICAL)
                return len(set(types)) == 1 and (family is not Family.FLOAT or types[0].is_inexact)
        return True
