"""Scalar expressions in OpenCL C, with the types and rounding that NumPy gives them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from xfbench.backends.opencl.helpers import Helpers
from xfbench.backends.opencl.literals import folded, literal, neutral
from xfbench.backends.opencl.syntax import ATOM, UNARY, Extrema, Text, call, infix, prefix
from xfbench.errors import CodegenError
from xfbench.ir.affine import Interval, integer_value, interval, simplify
from xfbench.ir.expr import (
    ZERO,
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Neutral,
    Select,
    Unary,
    Var,
)
from xfbench.ir.integers import as_bound, as_subscript, by_value, constant, outgrows, value_range
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import BITWISE, COMPARISONS, FLOAT_FUNCTIONS, LOGICAL
from xfbench.ir.tags import GROUP_AXES, HARDWARE_AXES, LOCAL_AXES, Axis
from xfbench.ir.traverse import children, contains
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
from xfbench.lowering.memory import c_dimensions

_NARROW = ("int8", "uint8", "int16", "uint16")
#: Overflow is undefined in these types, so data is added and multiplied in their unsigned twins.
UNSIGNED = {"int32": "uint32", "int64": "uint64"}


def _bits(dtype: str) -> int:
    return 8 * np.dtype(dtype).itemsize


def is_ring(expr: Expr) -> bool:
    """Whether `expr` adds, subtracts, negates or multiplies, which gives the same bits unsigned."""
    return isinstance(expr, Binary | Unary) and expr.op in ("+", "-", "*")


def as_compound(target: Access, value: Expr, types: Mapping[str, str]) -> tuple[str, Expr]:
    """The assignment operator for `target = value`, such as `+=`, and its right side."""
    dtype = types[target.name]
    if isinstance(value, Binary) and is_ring(value) and value.left == target:
        plain = not is_complex(dtype) and (value.op, dtype) != ("*", "uint16")
        if plain and type_of(value, types) == dtype:
            return f"{value.op}=", value.right
    return "=", value


@dataclass
class Scalars:
    """Prints expressions for one kernel.

    Attributes:
        index: The type of loops, sizes and offsets.
        ranges: What is known of the variables in scope, to spare the rounding fix-ups.
        packed: The arrays that the present function declares with a vector type.
        counters: For some arrays, other names for the loops in their subscripts.
    """

    kernel: Kernel
    types: Mapping[str, str]
    names: Mapping[str, str]
    index: str
    helpers: Helpers = field(default_factory=Helpers)
    ranges: dict[str, Interval] = field(default_factory=dict)
    packed: set[str] = field(default_factory=set)
    extrema: Extrema = field(default_factory=Extrema)
    counters: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    subscripted: str = ""
    local_axes: tuple[Axis, ...] = LOCAL_AXES

    def convert(self, expr: Expr, dtype: str) -> Text:
        """`expr` as a value whose C type is that of `dtype`."""
        expr = self.by_value(expr)
        if isinstance(expr, Neutral):
            return neutral(expr.op, dtype, self.helpers)
        if isinstance(expr, Const):
            return literal(expr.value, dtype, self.helpers)
        own = self.working_type(expr, dtype)
        if own in ("float32", "complex64") and (value := folded(expr)) is not None:
            return self._cast(literal(value, own, self.helpers), own, dtype)
        return self._cast(self._natural(expr, own), own, dtype)

    def by_value(self, expr: Expr) -> Expr:
        """`expr`, ready for its weak operands to take the type of the others."""
        return by_value(expr, self.types, self._span)

    def assignment(self, target: Access, value: Expr) -> str:
        """The statement `target = value`."""
        dtype = self.types[target.name]
        op, right = as_compound(target, value, self.types)
        if op == "=" and not self._may_overflow(value, dtype):
            text = self.convert(value, dtype)
        else:
            text = self._unsigned(right, dtype) if dtype in UNSIGNED else self.convert(right, dtype)
        return f"{self.element(target).code} {op} {text.code};"

    def _may_overflow(self, expr: Expr, dtype: str) -> bool:
        return dtype in UNSIGNED and is_ring(expr) and type_of(expr, self.types) == dtype

    def _unsigned(self, expr: Expr, dtype: str) -> Text:
        """`expr` in the unsigned twin of `dtype`. One such operand makes C convert the other."""
        if not self._may_overflow(expr, dtype):
            if (value := constant(expr)) is not None and value >= 0 and dtype == "int32":
                return self.convert(expr, "uint32")
            cast = f"({self.helpers.c_type(UNSIGNED[dtype])}) "
            weak = type_of(expr, self.types) == "int" and value is None
            return prefix(cast, self.convert(expr, self.index if weak else dtype))
        operands = children(expr)
        chosen = [e for e in operands if self._may_overflow(e, dtype)] or [operands[0]]
        texts = [(self._unsigned if e in chosen else self.convert)(e, dtype) for e in operands]
        assert isinstance(expr, Binary | Unary)
        return infix(expr.op, *texts) if isinstance(expr, Binary) else prefix("-", texts[0])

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
        expr = self.by_value(expr)
        if isinstance(expr, Unary) and expr.op != "not":
            return self._is_typed(expr.operand)
        return not isinstance(expr, Const | Neutral | Select)

    def working_type(self, expr: Expr, wanted: str) -> str:
        """The type in which to compute `expr`. A weak float takes the precision that is wanted."""
        dtype = type_of(expr, self.types)
        if dtype == "int":
            real = real_part(wanted)
            return real if is_float(real) and outgrows(expr) else self.index
        if dtype in WEAK and real_part(wanted) == "float32":
            return "complex64" if dtype == "complex" else "float32"
        return stored(dtype)

    def condition(self, expr: Expr) -> Text:
        """`expr` as a truth value."""
        return self.convert(expr, "bool")

    def integer(self, expr: Expr) -> Text:
        """A bound, computed in the index type whatever the types of its data."""
        return self.convert(as_bound(self._whole(expr), self.types), self.index)

    def _whole(self, expr: Expr) -> Expr:
        dtype = type_of(expr, self.types)
        if not is_integer(dtype) and dtype != "bool":
            raise CodegenError(f"`{expr}` is used as an index, but its type is {stored(dtype)}.")
        return expr

    def limit(self, expr: Expr) -> Text:
        """A bound for a variable that is not negative, where any bound below 1 is as good as 0."""
        if isinstance(expr, Call) and expr.function == "min":
            divided = [contains(arg, "//") and self._is_typed(arg) for arg in expr.args]
            pairs = zip(expr.args, divided, strict=True)
            return self.extrema.call(
                "min",
                (
                    self.limit(a) if d else self.exact(as_bound(a, self.types), self.index)
                    for a, d in pairs
                ),
            )
        if isinstance(expr, Binary) and expr.op == "//" and self._least(expr.right) > 0:
            return infix("/", self.integer(expr.left), self.integer(expr.right))
        return self.integer(expr)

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
        for index in access.indices:
            self._whole(index)
        if access.name in self.packed:
            vector, lane = self.row(access).code, simplify(access.indices[-1], self.ranges)
            number = integer_value(lane)
            if number is not None and 0 <= number < (integer_value(array.shape[-1]) or 0):
                return Text(f"{vector}.s{number:x}")
            c_type = self.helpers.c_type(self.types[access.name])
            return Text(f"(({c_type} *) &{vector})[{self._subscript(lane).code}]")
        if c_dimensions(array) is None:
            return self._subscripted(access.name, [array.offset(access.indices)])
        axes = (array.storage.axes[number] for number in array.storage.order)
        return self._subscripted(access.name, [axis.index(access.indices) for axis in axes])

    def row(self, access: Access) -> Text:
        """The vector that holds an element of a `packed` array."""
        return self._subscripted(access.name, access.indices[:-1])

    def _subscripted(self, name: str, indices: Iterable[Expr]) -> Text:
        inside = replace(self, subscripted=name) if self.counters else self
        texts = (inside._subscript(simplify(index, self.ranges)).code for index in indices)
        return Text(self.names[name] + "".join(f"[{text}]" for text in texts))

    def _subscript(self, index: Expr) -> Text:
        if isinstance(index, Access) and is_integer(self.types[index.name]):
            return self.element(index)
        return self.convert(as_subscript(index, self.types), self.index)

    def _natural(self, expr: Expr, dtype: str) -> Text:
        """`expr`, whose working type is `dtype`."""
        if self._may_overflow(expr, dtype):
            return prefix(f"({self.helpers.c_type(dtype)}) ", self._unsigned(expr, dtype))
        match expr:
            case Var(name) if name in HARDWARE_AXES:
                axis = Axis(name)
                kind, axes = ("group", GROUP_AXES) if axis.is_group else ("local", self.local_axes)
                asked = Text(f"get_{kind}_id({axes.index(axis)})")
                return prefix(f"({self.helpers.c_type(dtype)}) ", asked)
            case Var(name):
                return Text(self.counters.get(self.subscripted, {}).get(name, self.names[name]))
            case Access():
                return self.element(expr)
            case Cast(_, operand):
                return self.exact(operand, dtype)
            case Unary(_, operand) if dtype == "bool":
                return prefix("!", self.condition(operand))
            case Unary("~", operand) if not is_integer(dtype):
                raise CodegenError(f"`{expr}` needs an integer or a truth value, not {dtype}.")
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
        # NumPy compares integers by value, even where neither type holds the other's.
        if "uint64" in kinds and all(map(is_integer, kinds)):
            common = "uint64"
        elif is_integer(common) and "int" in kinds:
            common = promote(self.index, self.index if common == "int" else common)
        a, b = (self.convert(side, stored(common)) for side in (left, right))
        other, kind = (right, kinds[1]) if kinds[0] == "uint64" else (left, kinds[0])
        if common == "uint64" and kind.startswith("int") and self._least(other) < 0:
            below = op in ("!=", *(("<", "<=") if other is left else (">", ">=")))
            signed = self.convert(other, self.working_type(other, kind))
            sign = infix("<" if below else ">=", signed, Text("0"))
            return infix("or" if below else "and", sign, infix(op, a, b))
        if not is_complex(common):
            return infix(op, a, b)
        if op not in ("==", "!="):
            raise CodegenError(f"Complex values have no order, as `{left} {op} {right}` asks.")
        return call("all" if op == "==" else "any", infix(op, a, b))

    def _arithmetic(self, op: str, left: Expr, right: Expr, dtype: str) -> Text:
        if op in BITWISE and not (is_integer(dtype) or dtype == "bool"):
            hint = " A power is written `**`." * (op == "^")
            raise CodegenError(f"`{left} {op} {right}` needs integers, not {dtype}.{hint}")
        # Between two `int` operands C would compute in 32 bits.
        bare = op in ("<<", ">>") or not self._is_typed(right)
        wide = dtype in ("int64", "uint64")
        a = self.exact(left, dtype) if bare and wide else self.convert(left, dtype)
        if op == "**" and is_float(dtype) and type_of(Binary(op, left, right), self.types) == "int":
            # Unlike `pow`, this is exact while the type holds the result.
            return call(self.helpers.function("repeated", dtype), a, self.convert(right, dtype))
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
        return self._span(expr)[0] if type_of(expr, self.types) == "int" else -math.inf

    def _most(self, expr: Expr) -> float:
        return self._span(expr)[1] if type_of(expr, self.types) == "int" else math.inf

    def _span(self, weak: Expr) -> Interval:
        if (value := constant(weak)) is not None:
            return value, value
        (low, high), ends = interval(weak, self.ranges), value_range(self.index)
        return max(low, ends[0]), min(high, ends[1])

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
        if function in ("min", "max") and is_integer(dtype):
            return self.extrema.call(function, (self.exact(arg, dtype) for arg in args))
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
        if function == "abs" and dtype.startswith("int"):
            # Some drivers' `abs` takes for granted that it never sees the least value.
            return call(self.helpers.function("abs", dtype), value), dtype
        return (self.exact(ZERO, dtype) if function == "imag" else value), dtype
