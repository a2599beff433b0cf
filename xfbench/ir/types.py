"""Types of expressions, promoted as NumPy 2 promotes them.

Literals, loops and sizes are weak, like Python numbers: they take the type of what they meet.
Stored alone, a weak integer is int32 and a weak float is float64.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from xfbench.caching import cached
from xfbench.errors import ParseError
from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Neutral,
    Reduce,
    Select,
    Unary,
    Var,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import BITWISE, COMPARISONS, FLOAT_FUNCTIONS, LOGICAL
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import accesses, free_variables, reductions

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float32", "float64", "complex64", "complex128"),
)
#: The weak types, each with a value of its kind and the type that stores it.
WEAK: dict[str, tuple[complex, str]] = {
    "int": (0, "int32"),
    "float": (0.0, "float64"),
    "complex": (0j, "complex128"),
}


def dtype_name(dtype: object) -> str:
    """The name in `DTYPES` of anything that NumPy takes for a type."""
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    try:
        plain = dtype is not None and (not isinstance(dtype, str) or dtype.isidentifier())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # For the alias "a".
            name = np.dtype(dtype).name if plain else None  # type: ignore[call-overload]
    except (TypeError, ValueError):
        name = None
    if name not in DTYPES:
        raise ParseError(f"{dtype!r} is not a supported type. Use one of: {', '.join(DTYPES)}.")
    return str(name)


def stored(dtype: str) -> str:
    """The type in which a value of the possibly weak type `dtype` is stored."""
    return WEAK[dtype][1] if dtype in WEAK else dtype


def is_float(dtype: str) -> bool:
    """Whether `dtype` is a real floating-point type."""
    return dtype.startswith("float")


def is_complex(dtype: str) -> bool:
    """Whether `dtype` is a complex type."""
    return dtype.startswith("complex")


def is_integer(dtype: str) -> bool:
    """Whether `dtype` is a signed or unsigned integer type."""
    return dtype.startswith(("int", "uint"))


def real_part(dtype: str) -> str:
    """The type of the real part of a `dtype`."""
    return {"complex": "float", "complex64": "float32", "complex128": "float64"}.get(dtype, dtype)


def as_float(number: float) -> float:
    """`number` as a float, which is infinite if it is a whole number past their range."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


@cached()
def promote(a: str, b: str) -> str:
    """The type of `a + b`."""
    if a in WEAK and b in WEAK:
        return max(a, b, key=list(WEAK).index)
    if "bool" in (a, b):
        return b if a == "bool" else a
    return np.result_type(*(WEAK[t][0] if t in WEAK else t for t in (a, b))).name


def floating(dtype: str) -> str:
    """The type of `sqrt(x)` for an `x` of this type."""
    if is_float(dtype) or is_complex(dtype):
        return dtype
    return "float" if dtype == "int" else promote(dtype, "float32")


def type_of(expr: Expr, types: Mapping[str, str]) -> str:
    """The type of `expr`, which holds no rules. `types` has those of arrays and scalars."""
    match expr:
        case Const(value):
            return type(value).__name__
        case Var(name):
            return types.get(name, "int")
        case Access(name):
            return types[name]
        case Cast(dtype):
            return dtype
        case Neutral(op):
            return "int" if op in ("sum", "product") else "bool"
        case Unary(op, operand):
            dtype = "bool" if op == "not" else type_of(operand, types)
            return _counted(dtype) if op == "-" else dtype
        case Select(_, then, otherwise):
            return promote(type_of(then, types), type_of(otherwise, types))
        case Reduce(op, body=body):
            return "bool" if op in ("any", "all") else stored(_counted(type_of(body, types)))
        case Binary(op, left, right):
            return binary_type(op, type_of(left, types), type_of(right, types))
        case Call(function, args):
            return call_type(function, [type_of(arg, types) for arg in args])
    raise TypeError(f"cannot type {expr!r}")


def _counted(dtype: str) -> str:
    """In arithmetic a truth value counts as the integer 0 or 1."""
    return "int" if dtype == "bool" else dtype


def binary_type(op: str, left: str, right: str) -> str:
    """The type of `left op right`."""
    if op in COMPARISONS or op in LOGICAL:
        return "bool"
    common = promote(left, right)
    if op in BITWISE[:3]:
        return common
    common = _counted(common)
    if op == "/" and is_integer(common):
        return "float" if common == "int" else "float64"
    return common


def call_type(function: str, args: list[str]) -> str:
    """The type of `function(*args)`."""
    common = args[0]
    for other in args[1:]:
        common = promote(common, other)
    if function in ("isnan", "isinf"):
        return "bool"
    if function in FLOAT_FUNCTIONS:
        return floating(_counted(common))
    return real_part(common) if function in ("abs", "real", "imag") else common


def variable_types(kernel: Kernel) -> dict[str, str]:
    """The type of every array and scalar argument, declared or inferred.

    An input that nobody typed is float64, or int32 if it serves as an index or loop bound.
    What is written gets the common type of the values written to it.
    """
    statements = [s for s in without_rules(kernel).statements if s.kind == "assign"]
    types = {name: dtype or "float64" for name, dtype in kernel.scalars.items()}
    types |= {name: array.dtype for name, array in kernel.arrays.items() if array.dtype}
    untyped = [array for array in kernel.arrays.values() if not array.dtype]
    if not untyped:
        return types
    written = {statement.target.name for statement in statements}
    indexing = _indexing_arrays(kernel)
    for array in untyped:
        unwritten = "int32" if array.name in indexing else "float64"
        types[array.name] = "bool" if array.name in written else unwritten
    # An input is a number, unless a truth value is written to it.
    numbers = types | {array.name: "int" for array in untyped}
    truths = {s.target.name for s in statements if type_of(s.value, numbers) == "bool"}
    updated = written - truths
    types |= {a.name: "int" for a in untyped if a.is_input and a.name in updated}
    # Types only widen, so this ends. They stay weak until the end: `s = 0` says nothing of `s`.
    open_ended = [s for s in statements if not kernel.arrays[s.target.name].dtype]
    inferred = dict.fromkeys(s.target.name for s in open_ended)
    while inferred:
        before = dict(types)
        for statement in open_ended:
            name = statement.target.name
            types[name] = promote(types[name], type_of(statement.value, types))
        if types == before:
            # Inputs settle first, so that a copy of one (a fetch) follows it and not the reverse.
            by_role = sorted(inferred, key=lambda name: not kernel.arrays[name].is_input)
            weak = next((name for name in by_role if types[name] in WEAK), None)
            if weak is None:
                break
            given = kernel.arrays[weak].is_input and weak not in indexing
            types[weak] = stored(promote(types[weak], "float") if given else types[weak])
    return types


def _indexing_arrays(kernel: Kernel) -> set[str]:
    """The arrays whose values end up in an index or a reduction's bounds."""
    statements = [s for s in without_rules(kernel).statements if s.kind == "assign"]
    places = [i for s in statements for access in (s.target, *s.reads) for i in access.indices]
    for statement in statements:
        domain = [*statement.domain, *(c for r in reductions(statement.value) for c in r.domain)]
        places += [
            c.expr
            for c in domain
            if isinstance(c.expr, Binary)
            and any(
                not accesses(side) and free_variables(side) & set(statement.nest)
                for side in (c.expr.left, c.expr.right)
            )
        ]
    names = {access.name for place in places for access in accesses(place)}
    for statement in reversed(statements):
        if statement.target.name in names and not isinstance(statement.value, Cast):
            names |= {access.name for access in accesses(statement.value)}
    return names


def with_types(kernel: Kernel) -> Kernel:
    """The kernel with every type filled in."""
    types = variable_types(kernel)
    arrays = {name: replace(array, dtype=types[name]) for name, array in kernel.arrays.items()}
    return replace(kernel, arrays=arrays, scalars={name: types[name] for name in kernel.scalars})
