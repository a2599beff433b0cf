"""Expression nodes. They are plain data: hashable, picklable, and equal when alike.

Every node has a type, and means the same wherever it stands. The operands of an operator have one
type, indices are of the type `INDEX`, and every conversion is a `Cast`. A front end may use the
nodes for a program as it is written, until `frontend.typing` makes that so.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any
from weakref import KeyedRef

from xfbench import limits
from xfbench.caching import cached
from xfbench.ir.operators import COMBINERS, COMPARISONS, OPERATORS, UPDATES, Family, Operator
from xfbench.ir.types import BOOL, INDEX, DType, Number


class _Interned(type):
    """Makes equal nodes one object, so that comparing and hashing take no time at any depth."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        fields: tuple[str, ...] = cls.__match_args__  # type: ignore[attr-defined]
        if kwargs or len(args) < len(fields):
            given = dict(zip(fields, args, strict=False), **kwargs) if kwargs else None
            args = _completed(cls, args, given)
        # A literal goes by its text: Python holds 1, 1.0 and True equal, and NaN unequal to itself.
        key = (repr(args[0]), *args[1:]) if cls is Const else (cls, *args)
        node = (known := _NODES.get(key)) and known()
        if node is None:
            limits.check_time()
            with _LOCK:
                node = (known := _NODES.get(key)) and known()
                if node is None:
                    node = super().__call__(*args)
                    _NODES[key] = KeyedRef(node, _forget, key)
        return node


def _completed(cls: Any, args: tuple[Any, ...], given: dict[str, Any] | None) -> tuple[Any, ...]:
    """All the fields of a node, from the first ones or else from those `given` by name."""
    if cls is Const and len(args) == 1 and not given:
        args = args[0], _PYTHON_TYPES[type(args[0])]
    if given:
        return tuple(given.get(name, f.default) for name, f in cls.__dataclass_fields__.items())
    return args + _defaults(cls)[len(args) :]


@cached()
def _defaults(cls: Any) -> tuple[Any, ...]:
    return tuple(field.default for field in cls.__dataclass_fields__.values())


def _forget(dead: KeyedRef[Any, Any]) -> None:
    with _LOCK:
        if _NODES.get(dead.key) is dead:
            del _NODES[dead.key]


#: A `WeakValueDictionary` would do, at twice the cost for each node.
_NODES: dict[object, KeyedRef[Any, Any]] = {}
_LOCK = threading.RLock()
_PYTHON_TYPES = {bool: BOOL, int: INDEX, float: DType.FLOAT64, complex: DType.COMPLEX128}


class Expr(metaclass=_Interned):
    """Base of all nodes. The arithmetic operators build nodes and simplify nothing."""

    __slots__ = ("__weakref__",)

    if TYPE_CHECKING:

        @property
        def dtype(self) -> DType:
            """The type of the value."""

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

    @cached()
    def __repr__(self) -> str:
        return f"{type(self).__name__}{self.__reduce__()[1]!r}"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __str__(self) -> str:
        from xfbench.ir.text import expr_text

        return expr_text(self)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Const(Expr):
    """A value of `dtype`. By default that is `INDEX`, or the type of Python's own number.

    `written` is how the text gave it, such as `1/3`, and has no meaning.
    """

    value: Number
    dtype: DType = INDEX
    written: Expr | None = None


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Var(Expr):
    """A loop, a size, a scalar argument or a rule's parameter: never anything that is written."""

    name: str
    dtype: DType = INDEX


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Access(Expr):
    """An element of an array or temporary. A scalar in memory has no indices."""

    name: str
    indices: tuple[Expr, ...] = ()
    dtype: DType = INDEX


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Binary(Expr):
    """An operator of `operators.INFIX`, as in Python."""

    op: str
    left: Expr
    right: Expr

    @property
    def dtype(self) -> DType:
        """That of the operands, unless they are compared."""
        return BOOL if self.op in COMPARISONS else self.right.dtype


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Unary(Expr):
    """`-`, `~` or `not`."""

    op: str
    operand: Expr

    @property
    def dtype(self) -> DType:
        """That of the operand."""
        return self.operand.dtype


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Call(Expr):
    """One of `FUNCTIONS`."""

    function: str
    args: tuple[Expr, ...]

    @property
    def dtype(self) -> DType:
        """That of the arguments, or of their real parts, unless they are tested."""
        family, dtype = operator_of(self).family, self.args[-1].dtype
        return BOOL if family is Family.TEST else dtype.real if family is Family.PART else dtype


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Cast(Expr):
    """A conversion, as NumPy's `astype`. An `implicit` one is left out of the kernel's text."""

    dtype: DType
    operand: Expr
    implicit: bool = False

    def __post_init__(self) -> None:
        self.dtype.loaded()


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Select(Expr):
    """`then if condition else otherwise`. Only the chosen branch is evaluated."""

    condition: Expr
    then: Expr
    otherwise: Expr

    @property
    def dtype(self) -> DType:
        """That of the branches."""
        return self.then.dtype


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class RuleCall(Expr):
    """A use of a substitution rule."""

    name: str
    args: tuple[Expr, ...]
    dtype: DType = INDEX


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


@dataclass(frozen=True, slots=True, eq=False, repr=False)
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

    @property
    def dtype(self) -> DType:
        """That of the terms."""
        return self.body.dtype


ZERO, ONE, TRUE, FALSE = Const(0), Const(1), Const(True), Const(False)
#: How the end of a type's range is written, where `saturate` clamps a value to it.
_LIMIT = Var("limit")


def as_expr(value: Expr | Number) -> Expr:
    """`value`, with a Python number wrapped as a literal."""
    return value if isinstance(value, Expr) else Const(value)


def literal(value: Number, dtype: DType, written: Expr | None = None) -> Expr:
    """The number `value` converted to `dtype`. `written` is the text that gave it."""
    plain, written = Const(value), written or Const(value)
    if dtype.is_integer and isinstance(value, float | complex) and not math.isfinite(value.real):
        return Cast(dtype, plain, True)
    made = Const(dtype.number(value), dtype)
    is_plain = made == plain and isinstance(written, Const | Unary)
    return made if is_plain else Const(made.value, dtype, written)


def convert(expr: Expr, dtype: DType) -> Expr:
    """`expr` as a `dtype`, through no more conversions than it takes."""
    if expr.dtype is dtype:
        return expr
    if isinstance(expr, Const):
        return literal(expr.value, dtype, expr.written)
    # A float outside the range of an integer type does not wrap round, as its operand would.
    truncates = expr.dtype.is_inexact and dtype.is_integer
    if (
        isinstance(expr, Cast)
        and expr.implicit
        and expr.dtype.holds(expr.operand.dtype)
        and not truncates
    ):
        return convert(expr.operand, dtype)
    return Cast(dtype, expr, True)


def saturate(expr: Expr, dtype: DType) -> Expr:
    """The integer `expr` as the nearest value of the integer type `dtype`."""
    own = expr.dtype
    for function, end, limit in zip(("max", "min"), own.range, dtype.range, strict=True):
        if abs(limit) < abs(end):
            expr = Call(function, (expr, Const(limit, own, _LIMIT)))
    return convert(expr, dtype)


def as_written(expr: Expr) -> Expr:
    """`expr` without the conversions at its top that its text leaves unsaid."""
    if isinstance(expr, Cast) and expr.implicit:
        return as_written(expr.operand)
    if isinstance(expr, Call) and getattr(expr.args[-1], "written", None) is _LIMIT:
        return as_written(expr.args[0])
    return (expr.written or expr) if isinstance(expr, Const) else expr


def neutral(op: str, dtype: DType) -> Const:
    """The value from which a reduction starts."""
    if op in ("nanmin", "nanmax"):
        return Const(math.nan, dtype)
    if op in ("min", "max", "less", "greater"):
        ends = (-math.inf, math.inf) if dtype.is_inexact else dtype.range
        is_least = op in ("min", "less")
        return Const(
            dtype.number(ends[is_least]), dtype, Var("largest" if is_least else "smallest")
        )
    value = {"product": 1, "all": 1, "bitand": -1}.get(op, 0)
    return Const(dtype.number(value), dtype, None if dtype is BOOL else Const(value))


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


def negated(condition: Expr) -> Expr:
    """The opposite. `not a < b` stays, since it differs from `a >= b` for a NaN."""
    if isinstance(condition, Binary) and condition.op in ("==", "!="):
        return replace(condition, op="!=" if condition.op == "==" else "==")
    return Unary("not", condition)


def extremum(function: str, values: Iterable[Expr]) -> Expr:
    """`min` or `max` of one or more values, without repeats."""
    return reduce(lambda a, b: Call(function, (a, b)), dict.fromkeys(values))


def operation(expr: Expr) -> str | None:
    """The operator or function at the top of `expr`, if it has one."""
    if isinstance(expr, (Binary, Unary)):
        return expr.op
    return expr.function if isinstance(expr, Call) else None


def is_operation(expr: Expr, *names: str) -> bool:
    """Whether one of these operators or functions is at the top of `expr`."""
    return operation(expr) in names


@cached()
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
    if COMBINERS.get(op) in ("min", "max"):
        return Call(COMBINERS[op], (left, right))
    return Binary(UPDATES[op], left, right)
