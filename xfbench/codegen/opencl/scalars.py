"""Scalar expressions in OpenCL C, with the types and rounding that NumPy gives them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from xfbench.codegen.opencl.helpers import Helpers
from xfbench.codegen.opencl.memory import c_dimensions
from xfbench.errors import CodegenError
from xfbench.ir.affine import Interval, integer_value, interval, simplify
from xfbench.ir.expr import (
    BITWISE,
    COMPARISONS,
    FLOAT_FUNCTIONS,
    LOGICAL,
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Neutral,
    Number,
    Select,
    Unary,
    Var,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import HARDWARE_AXES
from xfbench.ir.traverse import contains, map_children
from xfbench.ir.types import (
    WEAK,
    is_complex,
    is_float,
    is_integer,
    promote,
    real_part,
    stored,
    type_of,
)

_LEVELS = ("?", "or", "and", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %", "unary")
PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
UNARY, ATOM = PRECEDENCE["unary"], len(_LEVELS)
_NARROW = ("int8", "uint8", "int16", "uint16")


def _bits(dtype: str) -> int:
    return 8 * np.dtype(dtype).itemsize


class Text(NamedTuple):
    """C text, and how tightly it binds."""

    code: str
    level: int = ATOM

    def within(self, level: int) -> str:
        """The text as an operand of something that binds at `level`."""
        return self.code if self.level >= level else f"({self.code})"


def infix(op: str, left: Text, right: Text) -> Text:
    """`left op right`, with the parentheses that it needs or that compilers ask for."""
    level = PRECEDENCE[op]
    least = UNARY if op in BITWISE else PRECEDENCE["<<"] if op in COMPARISONS else level
    if op == "or":
        left, right = (
            Text(f"({t.code})") if t.level == PRECEDENCE["and"] else t for t in (left, right)
        )
    symbol = {"and": "&&", "or": "||"}.get(op, op)
    tail = right.within(max(least, level + (op not in LOGICAL)))
    return Text(f"{left.within(least)} {symbol} {tail}", level)


def call(function: str, *args: Text) -> Text:
    """`function(args)`."""
    return Text(f"{function}({', '.join(arg.code for arg in args)})")


def prefix(op: str, operand: Text) -> Text:
    """A unary operator or a cast."""
    doubled = op == "-" and operand.code.startswith("-")
    return Text(op + operand.within(ATOM if doubled else UNARY), UNARY)


def as_compound(target: Access, value: Expr, types: Mapping[str, str]) -> tuple[str, Expr]:
    """The assignment operator for `target = value`, such as `+=`, and its right side."""
    dtype = types[target.name]
    if isinstance(value, Binary) and value.op in ("+", "-", "*") and value.left == target:
        exact = type_of(value, types) == dtype and not is_complex(dtype)
        return (f"{value.op}=", value.right) if exact else ("=", value)
    return "=", value


@dataclass
class Scalars:
    """Prints expressions for one kernel.

    Attributes:
        index: The type of loops, sizes and offsets.
        ranges: What is known of the variables in scope, to spare the rounding fix-ups.
        packed: The arrays that the present function declares with a vector type.
    """

    kernel: Kernel
    types: Mapping[str, str]
    names: Mapping[str, str]
    index: str
    helpers: Helpers = field(default_factory=Helpers)
    ranges: dict[str, Interval] = field(default_factory=dict)
    packed: set[str] = field(default_factory=set)

    def convert(self, expr: Expr, dtype: str) -> Text:
        """`expr` as a value whose C type is that of `dtype`."""
        if isinstance(expr, Neutral):
            return self._neutral(expr.op, dtype)
        if isinstance(expr, Const):
            return self.literal(expr.value, dtype)
        own = self.working_type(expr, dtype)
        return self._cast(self._natural(expr, own), own, dtype)

    def exact(self, expr: Expr, dtype: str) -> Text:
        """As `convert`, for where overloading needs even a literal to have just that type."""
        text = self.convert(expr, dtype)
        if not is_integer(dtype) or dtype == "int32" or self._is_typed(expr):
            return text
        if dtype == "int64" and text.code.isdigit():
            return Text(f"{text.code}L")
        return prefix(f"({self.helpers.c_type(dtype)}) ", text)

    def _is_typed(self, expr: Expr) -> bool:
        """Whether C gives the printed `expr` its type, rather than that of an `int` literal."""
        if isinstance(expr, Binary) and expr.op in ("+", "-", "*", "//", "%"):
            return self._is_typed(expr.left) or self._is_typed(expr.right)
        if isinstance(expr, Unary) and expr.op == "-":
            return self._is_typed(expr.operand)
        return isinstance(expr, Var | Access | Call | Cast)

    def working_type(self, expr: Expr, wanted: str) -> str:
        """The type in which to compute `expr`. A weak float takes the precision that is wanted."""
        dtype = type_of(expr, self.types)
        if dtype == "int":
            return self.index
        if dtype in WEAK and real_part(wanted) == "float32":
            return "complex64" if dtype == "complex" else "float32"
        return stored(dtype)

    def condition(self, expr: Expr) -> Text:
        """`expr` as a truth value."""
        return self.convert(expr, "bool")

    def integer(self, expr: Expr) -> Text:
        """An index or a bound, computed in the index type whatever the types of its data."""
        dtype = type_of(expr, self.types)
        if not is_integer(dtype) and dtype != "bool":
            raise CodegenError(f"`{expr}` is used as an index, but its type is {stored(dtype)}.")
        return self.convert(self._widened(expr), self.index)

    def _widened(self, expr: Expr) -> Expr:
        """An integer `expr` with its data cast to the index type, so that no step of it wraps."""
        if type_of(expr, self.types) == "int":
            return expr
        match expr:
            case Binary("+" | "-" | "*" | "//" | "%") | Unary("-") | Call("min" | "max"):
                return map_children(expr, self._widened)
        return Cast(self.index, expr)

    def limit(self, expr: Expr) -> Text:
        """A bound for a variable that is not negative, where any bound below 1 is as good as 0."""
        if isinstance(expr, Call) and expr.function == "min":
            divided = [contains(arg, "//") and self._is_typed(arg) for arg in expr.args]
            pairs = zip(expr.args, divided, strict=True)
            return call(
                "min",
                *(
                    self.limit(a) if d else self.exact(self._widened(a), self.index)
                    for a, d in pairs
                ),
            )
        if isinstance(expr, Binary) and expr.op == "//" and self._least(expr.right) > 0:
            return infix("/", self.integer(expr.left), self.integer(expr.right))
        return self.integer(expr)

    def literal(self, value: Number, dtype: str) -> Text:
        """A number of the type `dtype`."""
        if is_complex(dtype):
            parts = (self.literal(part, real_part(dtype)) for part in (value.real, value.imag))
            return Text(call(f"({self.helpers.c_type(dtype)}) ", *parts).code, UNARY)
        number = value.real
        if dtype == "bool":
            return Text(str(int(bool(value))))
        if is_float(dtype):
            return self._float(float(number), dtype)
        if not math.isfinite(number):
            raise CodegenError(f"{value} cannot be stored as {dtype}.")
        whole, info = int(number), np.iinfo(dtype)
        if dtype != self.index and not info.min <= whole <= info.max:
            whole = (whole - info.min) % (1 << info.bits) + info.min
        if whole == info.min and info.bits >= 32 and whole:
            return Text("INT_MIN" if info.bits == 32 else "LONG_MIN")
        suffix = "u" * dtype.startswith("uint") * (info.bits >= 32)
        suffix += "L" * (not -(2**31) < whole < 2**31 and info.bits == 64)
        return Text(f"{whole}{suffix}", UNARY if whole < 0 else ATOM)

    def _float(self, number: float, dtype: str) -> Text:
        c_type = self.helpers.c_type(dtype)
        with np.errstate(over="ignore"):
            rounded = np.dtype(dtype).type(number)
        if not np.isfinite(rounded):
            name = "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
            return Text(name if dtype == "float32" else f"({c_type}) {name}", UNARY)
        text = str(rounded) + "f" * (dtype == "float32")
        return Text(text, UNARY if text[0] == "-" else ATOM)

    def _neutral(self, op: str, dtype: str) -> Text:
        if op not in ("min", "max") or dtype == "bool":
            return self.literal(int(op in ("product", "all", "min")), dtype)
        if is_integer(dtype):
            return self.literal(
                int(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min), dtype
            )
        return self.literal(math.inf if op == "min" else -math.inf, dtype)

    def _cast(self, text: Text, have: str, want: str) -> Text:
        if have == want or (have == "bool" and want == "int32" and text.level < UNARY):
            return text
        if is_complex(have):
            if is_complex(want):
                return call(f"convert_{self.helpers.c_type(want)}", text)
            if want == "bool":
                return call("any", infix("!=", text, Text("0")))
            return self._cast(Text(f"{text.within(ATOM)}.x"), real_part(have), want)
        if want == "bool":
            return infix("!=", text, Text("0"))
        c_type = f"({self.helpers.c_type(want)}) "
        if is_complex(want):
            return Text(
                call(c_type, self._cast(text, have, real_part(want)), Text("0")).code, UNARY
            )
        return prefix(c_type, text)

    def element(self, access: Access) -> Text:
        """The element as something that can be assigned."""
        array = self.kernel.arrays[access.name]
        if access.name in self.packed:
            vector, lane = self.row(access).code, simplify(access.indices[-1], self.ranges)
            number = integer_value(lane)
            if number is not None and 0 <= number < (integer_value(array.shape[-1]) or 0):
                return Text(f"{vector}.s{number:x}")
            c_type = self.helpers.c_type(self.types[access.name])
            return Text(f"(({c_type} *) &{vector})[{self.integer(lane).code}]")
        if c_dimensions(array) is None:
            return self._subscripted(access.name, [array.offset(access.indices)])
        axes = (array.storage.axes[number] for number in array.storage.order)
        return self._subscripted(access.name, [axis.index(access.indices) for axis in axes])

    def row(self, access: Access) -> Text:
        """The vector that holds an element of a `packed` array."""
        return self._subscripted(access.name, access.indices[:-1])

    def _subscripted(self, name: str, indices: Iterable[Expr]) -> Text:
        texts = (self._subscript(simplify(index, self.ranges)).code for index in indices)
        return Text(self.names[name] + "".join(f"[{text}]" for text in texts))

    def _subscript(self, index: Expr) -> Text:
        alone = isinstance(index, Access) and is_integer(self.types[index.name])
        return self.element(index) if isinstance(index, Access) and alone else self.integer(index)

    def _natural(self, expr: Expr, dtype: str) -> Text:
        """`expr`, whose working type is `dtype`."""
        match expr:
            case Var(name) if name in HARDWARE_AXES:
                function = "get_group_id" if name[0] == "g" else "get_local_id"
                return prefix(f"({self.helpers.c_type(dtype)}) ", Text(f"{function}({name[-1]})"))
            case Var(name):
                return Text(self.names[name])
            case Access():
                return self.element(expr)
            case Cast(_, operand):
                return self.exact(operand, dtype)
            case Unary("not", operand):
                return prefix("!", self.condition(operand))
            case Unary(op, operand):
                return self._wrapped(prefix(op, self.convert(operand, dtype)), dtype)
            case Select(condition, then, otherwise):
                parts = (
                    self.condition(condition),
                    self.convert(then, dtype),
                    self.convert(otherwise, dtype),
                )
                return self._wrapped(
                    Text("{} ? {} : {}".format(*(p.within(1) for p in parts)), 0), dtype
                )
            case Binary(op, left, right) if op in LOGICAL:
                return infix(op, self.condition(left), self.condition(right))
            case Binary(op, left, right) if op in COMPARISONS:
                return self._comparison(op, left, right)
            case Binary(op, left, right):
                return self._wrapped(self._arithmetic(op, left, right, dtype), dtype)
            case Call(function, args):
                return self._call(function, args, dtype)
        raise CodegenError(f"`{expr}` cannot be written in OpenCL.")

    def _wrapped(self, text: Text, dtype: str) -> Text:
        """C computes narrow integers as `int`, where NumPy wraps them round."""
        return prefix(f"({self.helpers.c_type(dtype)}) ", text) if dtype in _NARROW else text

    def _comparison(self, op: str, left: Expr, right: Expr) -> Text:
        kinds = [type_of(side, self.types) for side in (left, right)]
        common = promote(*kinds)
        if common == "int" or (is_integer(common) and "int" in kinds and common != "uint64"):
            # NumPy compares with a Python integer by value, even one that the type cannot hold.
            common = promote(self.index, self.index if common == "int" else common)
        a, b = (self.convert(side, stored(common)) for side in (left, right))
        weak = left if kinds[0] == "int" else right
        if common == "uint64" and "int" in kinds and self._least(weak) < 0:
            # No type holds both sides; a negative one is simply the smaller.
            below = op in ("!=", *(("<", "<=") if weak is left else (">", ">=")))
            sign = infix("<" if below else ">=", self.convert(weak, self.index), Text("0"))
            return infix("or" if below else "and", sign, infix(op, a, b))
        if not is_complex(common):
            return infix(op, a, b)
        if op not in ("==", "!="):
            raise CodegenError(f"Complex values have no order, as `{left} {op} {right}` asks.")
        return call("all" if op == "==" else "any", infix(op, a, b))

    def _arithmetic(self, op: str, left: Expr, right: Expr, dtype: str) -> Text:
        if op in BITWISE and not (is_integer(dtype) or dtype == "bool"):
            raise CodegenError(f"`{left} {op} {right}` needs integers, not {dtype}.")
        a = self.exact(left, dtype) if op == "<<" else self.convert(left, dtype)
        if op == "**":
            return self._power(a, right, dtype)
        b = self.convert(right, dtype)
        if is_complex(dtype) and op in ("*", "/"):
            return call(self.helpers.function("multiply" if op == "*" else "divide", dtype), a, b)
        if op in ("<<", ">>") and not 0 <= self._least(right) <= self._most(right) < _bits(dtype):
            # OpenCL takes the count modulo the width, where NumPy shifts everything out.
            purpose = "shift_left" if op == "<<" else "shift_right"
            return call(self.helpers.function(purpose, dtype), a, b)
        if op == "*" and dtype == "uint16":
            return infix(op, prefix("(uint) ", a), b)  # As `int` the product could overflow.
        if op not in ("//", "%"):
            return infix(op, a, b)
        if is_integer(dtype) and self._least(left) >= 0 and self._least(right) > 0:
            return infix("/" if op == "//" else "%", a, b)
        return call(self.helpers.function("floor_div" if op == "//" else "floor_mod", dtype), a, b)

    def _least(self, expr: Expr) -> float:
        return interval(expr, self.ranges)[0] if type_of(expr, self.types) == "int" else -math.inf

    def _most(self, expr: Expr) -> float:
        return interval(expr, self.ranges)[1] if type_of(expr, self.types) == "int" else math.inf

    def _power(self, base: Text, exponent: Expr, dtype: str) -> Text:
        if integer_value(exponent) == 2:
            return call(self.helpers.function("square", dtype), base)
        if not is_float(dtype):
            return call(self.helpers.function("power", dtype), base, self.convert(exponent, dtype))
        return call("pow", base, self.convert(exponent, dtype))

    def _call(self, function: str, args: tuple[Expr, ...], dtype: str) -> Text:
        own = self.working_type(args[0], dtype)
        if function in ("abs", "real", "imag", "isnan", "isinf"):
            return self._cast(*self._inspect(function, self.exact(args[0], own), own), dtype)
        texts = [self.exact(arg, dtype) for arg in args]
        if function == "conj" and not is_complex(dtype):
            return texts[0]
        if is_complex(dtype) or function == "sign":
            return call(self.helpers.function(function, dtype), *texts)
        if dtype == "bool":
            return infix("and" if function == "min" else "or", *texts)
        if function not in FLOAT_FUNCTIONS and is_float(dtype):
            function = f"f{function}"
        return call(function, *texts)

    def _inspect(self, function: str, value: Text, dtype: str) -> tuple[Text, str]:
        """A function whose result has another type than its argument, and that type."""
        real = real_part(dtype)
        if function in ("isnan", "isinf"):
            test = call(function, value) if real.startswith("float") else Text("0")
            return (call("any", test) if is_complex(dtype) else test), "int32"
        if is_complex(dtype):
            x, y = (Text(f"{value.within(ATOM)}.{part}") for part in "xy")
            return {"real": x, "imag": y, "abs": call("hypot", x, y)}[function], real
        if function == "abs" and is_float(dtype):
            return call("fabs", value), dtype
        if function == "abs":
            return prefix(f"({self.helpers.c_type(dtype)}) ", call("abs", value)), dtype
        return (self.literal(0, dtype) if function == "imag" else value), dtype
