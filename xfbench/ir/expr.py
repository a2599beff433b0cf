"""Expression nodes. They are plain data: hashable, picklable, and equal when alike."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

from xfbench.ir.operators import OPERATORS, UPDATES, Operator

Number = bool | int | float | complex


class _Interned(type):
    """Makes equal nodes one object, so that comparing and hashing take no time at any depth."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        fields: tuple[str, ...] = cls.__match_args__  # type: ignore[attr-defined]
        if len(args) != len(fields):
            made = super().__call__(*args, **kwargs)
            args = tuple(getattr(made, name) for name in fields)
        # A literal goes by its text: Python holds 1, 1.0 and True equal, and NaN unequal to itself.
        key = repr(args[0]) if fields == ("value",) else (cls, *args)
        node = _NODES.get(key)
        if node is None:
            with _LOCK:
                node = _NODES.setdefault(key, super().__call__(*args))
        return node


_NODES: WeakValueDictionary[object, Expr] = WeakValueDictionary()
_LOCK = threading.RLock()


class Expr(metaclass=_Interned):
    """Base of all nodes. The arithmetic operators build nodes and simplify nothing."""

    __slots__ = ("__weakref__",)

    def __reduce__(self) -> tuple[Any, ...]:
        fields: tuple[str, ...] = self.__match_args__  # type: ignore[attr-defined]
        return type(self), tuple(getattr(self, name) for name in fields)

    def __add__(self, other: Expr | int) -> Expr:
        return Binary("+", self, as_expr(other))

    def __radd__(self, other: int) -> Expr:
        return Binary("+", Const(other), self)

    def __sub__(self, other: Expr | int) -> Expr:
        return Binary("-", self, as_expr(other))

    def __rsub__(self, other: int) -> Expr:
        return Binary("-", Const(other), self)

    def __mul__(self, other: Expr | int) -> Expr:
        return Binary("*", self, as_expr(other))

    def __rmul__(self, other: int) -> Expr:
        return Binary("*", Const(other), self)

    def __floordiv__(self, other: Expr | int) -> Expr:
        return Binary("//", self, as_expr(other))

    def __mod__(self, other: Expr | int) -> Expr:
        return Binary("%", self, as_expr(other))

    def __neg__(self) -> Expr:
        return Unary("-", self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __str__(self) -> str:
        from xfbench.ir.text import expr_text

        return expr_text(self)


@dataclass(frozen=True, slots=True, eq=False)
class Const(Expr):
    """A literal. Like a Python number in NumPy 2, it takes the type of what it meets."""

    value: Number


@dataclass(frozen=True, slots=True, eq=False)
class Var(Expr):
    """A loop, a size, a scalar argument or a rule's parameter: never anything that is written."""

    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Access(Expr):
    """An element of an array or temporary. A scalar in memory has no indices."""

    name: str
    indices: tuple[Expr, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Binary(Expr):
    """An operator of `operators.INFIX`, as in Python."""

    op: str
    left: Expr
    right: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Unary(Expr):
    """`-`, `~` or `not`."""

    op: str
    operand: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Call(Expr):
    """One of `FUNCTIONS`."""

    function: str
    args: tuple[Expr, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Cast(Expr):
    """A conversion to the NumPy type of this name."""

    dtype: str
    operand: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Select(Expr):
    """`then if condition else otherwise`. Only the chosen branch is evaluated."""

    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, slots=True, eq=False)
class RuleCall(Expr):
    """A use of a substitution rule."""

    name: str
    args: tuple[Expr, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Neutral(Expr):
    """The neutral element of a reduction, in the type of the place it is stored to."""

    op: str


@dataclass(frozen=True, slots=True)
class Constraint:
    """A condition on iterations, and the number of the step that brought it in.

    It is usually quasi-affine in loops and sizes. One that is not (an `if` on data, a bound
    read from an array) is evaluated at run time, in the order listed.
    """

    expr: Expr
    step: int = 0


#: Original loop names, each with its value in terms of the present loops.
Labels = tuple[tuple[str, Expr], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Reduce(Expr):
    """`op` of `body` over the values of `loops` that satisfy `domain`.

    `labels` claims which term of the original reduction each iteration stands for. Where one
    reduction became several nested ones, each label sits on the outermost of them in whose
    scope all the loops it mentions are.
    """

    op: str
    loops: tuple[str, ...]
    domain: tuple[Constraint, ...]
    body: Expr
    labels: Labels = ()


ZERO, ONE, TRUE, FALSE = Const(0), Const(1), Const(True), Const(False)


def as_expr(value: Expr | Number) -> Expr:
    """`value`, with a Python number wrapped as a literal."""
    return value if isinstance(value, Expr) else Const(value)


def compare(left: Expr | int, op: str, right: Expr | int) -> Expr:
    """The comparison `left op right`."""
    return Binary(op, as_expr(left), as_expr(right))


def in_range(value: Expr, start: Expr | int, stop: Expr | int) -> tuple[Expr, Expr]:
    """The two conditions of `start <= value < stop`."""
    return compare(start, "<=", value), compare(value, "<", stop)


def all_of(conditions: Iterable[Expr]) -> Expr:
    """The conjunction of `conditions`."""
    parts = list(conditions)
    return reduce(lambda a, b: Binary("and", a, b), parts) if parts else TRUE


def any_of(conditions: Iterable[Expr]) -> Expr:
    """The disjunction of `conditions`."""
    parts = list(conditions)
    return reduce(lambda a, b: Binary("or", a, b), parts) if parts else FALSE


def extremum(function: str, values: Iterable[Expr]) -> Expr:
    """`min` or `max` of one or more values, without repeats."""
    return reduce(lambda a, b: Call(function, (a, b)), dict.fromkeys(values))


def operation(expr: Expr) -> str | None:
    """The operator or function at the top of `expr`, if it has one."""
    if isinstance(expr, Binary | Unary):
        return expr.op
    return expr.function if isinstance(expr, Call) else None


def is_operation(expr: Expr, *names: str) -> bool:
    """Whether one of these operators or functions is at the top of `expr`."""
    return operation(expr) in names


def operator_of(expr: Binary | Unary | Call) -> Operator:
    """The entry of `expr` in the table of operators."""
    if isinstance(expr, Call):
        return OPERATORS[expr.function, len(expr.args)]
    return OPERATORS[expr.op, 1 + isinstance(expr, Binary)]


def operands(expr: Expr, op: str) -> list[Expr]:
    """The operands of a chain of one operator or function: `a*(b*c)` gives a, b, c for `*`."""
    if isinstance(expr, Binary) and expr.op == op:
        return operands(expr.left, op) + operands(expr.right, op)
    if isinstance(expr, Call) and expr.function == op:
        return [part for arg in expr.args for part in operands(arg, op)]
    return [expr]


def combine(op: str, left: Expr, right: Expr) -> Expr:
    """One step of the reduction `op`."""
    if op in ("min", "max"):
        return Call(op, (left, right))
    return Binary(UPDATES[op], left, right)


def as_choice(cell: Access, value: Select) -> str | None:
    """ "greater" if `value` is `x if x > cell else cell` or its like, "less" for the opposite."""
    test, term = value.condition, value.then
    if not (isinstance(test, Binary) and test.op in ("<", "<=", ">", ">=")):
        return None
    if value.otherwise != cell or {test.left, test.right} != {term, cell}:
        return None
    return "greater" if (test.op[0] == ">") == (test.left == term) else "less"
