"""The operators and functions of the IR, in one table."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any

#: How tightly things bind, as in Python.
Level = IntEnum(
    "Level", "CHOICE OR AND NOT COMPARE BIT_OR BIT_XOR BIT_AND SHIFT SUM TERM SIGN POWER ATOM"
)


class Family(Enum):
    """How the type of a result follows from that of the operands."""

    ARITHMETIC = auto()  # Numbers of one type give that type.
    BITWISE = auto()  # So do integers or truth values.
    FLOAT = auto()  # So do floating-point numbers.
    PART = auto()  # Any type gives that of its real part.
    SAME = auto()  # Any type gives that type.
    COMPARISON = auto()  # Two values of one type give a truth value.
    TEST = auto()  # One value gives a truth value.
    LOGICAL = auto()  # Truth values give one. The second is evaluated only if it matters.


@dataclass(frozen=True)
class Operator:
    """An operator or function.

    Attributes:
        level: `ATOM` for a function.
        exact: What it gives on Python's numbers, where that is its meaning.
        ordered: Whether it rests on an order, and so takes no complex numbers.
    """

    family: Family
    arity: int
    level: Level = Level.ATOM
    exact: Callable[..., Any] | None = None
    ordered: bool = False


_FLOAT_FUNCTIONS = {
    1: "sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh"
    " tanh asinh acosh atanh erf erfc tgamma lgamma trunc rint",
    2: "atan2 hypot copysign fmod",
    3: "fma",
}

#: By name and number of operands. `min` and `max` skip a NaN, as `numpy.fmin` does.
OPERATORS = {
    (name, entry.arity): entry
    for name, entry in {
        "or": Operator(Family.LOGICAL, 2, Level.OR, lambda a, b: a or b),
        "and": Operator(Family.LOGICAL, 2, Level.AND, lambda a, b: a and b),
        "not": Operator(Family.LOGICAL, 1, Level.NOT, operator.not_),
        "<": Operator(Family.COMPARISON, 2, Level.COMPARE, operator.lt, ordered=True),
        "<=": Operator(Family.COMPARISON, 2, Level.COMPARE, operator.le, ordered=True),
        ">": Operator(Family.COMPARISON, 2, Level.COMPARE, operator.gt, ordered=True),
        ">=": Operator(Family.COMPARISON, 2, Level.COMPARE, operator.ge, ordered=True),
        "==": Operator(Family.COMPARISON, 2, Level.COMPARE, operator.eq),
        "!=": Operator(Family.COMPARISON, 2, Level.COMPARE, operator.ne),
        "|": Operator(Family.BITWISE, 2, Level.BIT_OR, operator.or_),
        "^": Operator(Family.BITWISE, 2, Level.BIT_XOR, operator.xor),
        "&": Operator(Family.BITWISE, 2, Level.BIT_AND, operator.and_),
        "<<": Operator(Family.BITWISE, 2, Level.SHIFT, operator.lshift),
        ">>": Operator(Family.BITWISE, 2, Level.SHIFT, operator.rshift),
        "~": Operator(Family.BITWISE, 1, Level.SIGN, operator.invert),
        "+": Operator(Family.ARITHMETIC, 2, Level.SUM, operator.add),
        "-": Operator(Family.ARITHMETIC, 2, Level.SUM, operator.sub),
        "*": Operator(Family.ARITHMETIC, 2, Level.TERM, operator.mul),
        "/": Operator(Family.FLOAT, 2, Level.TERM, operator.truediv),
        "//": Operator(Family.ARITHMETIC, 2, Level.TERM, operator.floordiv, ordered=True),
        "%": Operator(Family.ARITHMETIC, 2, Level.TERM, operator.mod, ordered=True),
        "**": Operator(Family.ARITHMETIC, 2, Level.POWER, operator.pow),
        "min": Operator(Family.SAME, 2, exact=min, ordered=True),
        "max": Operator(Family.SAME, 2, exact=max, ordered=True),
        "abs": Operator(Family.PART, 1, exact=abs),
        **dict.fromkeys(("real", "imag"), Operator(Family.PART, 1)),
        **dict.fromkeys(("sign", "conj"), Operator(Family.SAME, 1)),
        **dict.fromkeys(("isnan", "isinf"), Operator(Family.TEST, 1)),
        **dict.fromkeys(("floor", "ceil"), Operator(Family.FLOAT, 1, ordered=True)),
        **{
            name: Operator(Family.FLOAT, arity)
            for arity, names in _FLOAT_FUNCTIONS.items()
            for name in names.split()
        },
    }.items()
} | {("-", 1): Operator(Family.ARITHMETIC, 1, Level.SIGN, operator.neg)}

#: The functions, and the operators that stand between two operands, by name.
FUNCTIONS = {name: o.arity for (name, _), o in OPERATORS.items() if o.level is Level.ATOM}
INFIX = {name: o for (name, n), o in OPERATORS.items() if n == 2 and name not in FUNCTIONS}

FLOAT_FUNCTIONS = {
    name: n for name, n in FUNCTIONS.items() if OPERATORS[name, n].family is Family.FLOAT
}
ARITHMETIC = tuple(name for name, entry in INFIX.items() if entry.level >= Level.SUM)
#: The operators whose low bits follow from those of their operands, signed or not.
RING = ("+", "-", "*")
BITWISE, COMPARISONS, LOGICAL = (
    tuple(name for name, entry in INFIX.items() if entry.family is family)
    for family in (Family.BITWISE, Family.COMPARISON, Family.LOGICAL)
)

#: The operator or function that joins two values of each reduction.
COMBINERS = {"sum": "+", "product": "*", "min": "min", "max": "max", "any": "or", "all": "and"}
REDUCTIONS = tuple(COMBINERS)
#: Those, and the other operators whose updates, such as `x ^= y`, may come in any order.
UPDATES = {**COMBINERS, "xor": "^", "bitor": "|", "bitand": "&"}
#: As in NumPy, these give NaN if no term is a number. Steps make them; no text does.
COMBINERS |= {"nanmin": "min", "nanmax": "max"}
