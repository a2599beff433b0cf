"""Scalar expressions in OpenCL C, with the types and rounding that NumPy gives them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from xfbench.backends.opencl.helpers import Helpers
from xfbench.backends.opencl.literals import literal
from xfbench.backends.opencl.syntax import ATOM, UNARY, Extrema, Text, call, infix, prefix
from xfbench.errors import CodegenError
from xfbench.ir.affine import UNBOUNDED, Interval, integer_value, interval, simplify
from xfbench.ir.expr import (
    ZERO,
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Select,
    Unary,
    Var,
    as_written,
    convert,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import BITWISE, COMPARISONS, FLOAT_FUNCTIONS, LOGICAL
from xfbench.ir.tags import GROUP_AXES, HARDWARE_AXES, LOCAL_AXES, Axis
from xfbench.ir.traverse import children, contains
from xfbench.ir.types import BOOL, INDEX, DType
from xfbench.lowering.memory import c_dimensions

#: Overflow is undefined in these types, so data is added and multiplied in their unsigned twins.
UNSIGNED = {DType.INT32: DType.UINT32, DType.INT64: DType.UINT64}


def _is_whole(expr: Expr) -> bool:
    """Whether a float is a literal, loop or size that is a whole number."""
    written = as_written(expr)
    return written.dtype is INDEX and (not isinstance(written, Const) or type(written.value) is int)


def is_ring(expr: Expr) -> bool:
    """Whether `expr` adds, subtracts, negates or multiplies, which gives the same bits unsigned."""
    return isinstance(expr, Binary | Unary) and expr.op in ("+", "-", "*")


def as_compound(target: Access, value: Expr) -> tuple[str, Expr]:
    """The assignment operator for `target = value`, such as `+=`, and its right side."""
    dtype = target.dtype
    if isinstance(value, Binary) and is_ring(value) and value.left == target:
        plain = not dtype.is_complex and (value.op, dtype) != ("*", DType.UINT16)
        if plain:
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
    names: Mapping[str, str]
    index: DType
    helpers: Helpers = field(default_factory=Helpers)
    ranges: dict[str, Interval] = field(default_factory=dict)
    packed: set[str] = field(default_factory=set)
    extrema: Extrema = field(default_factory=Extrema)
    counters: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    subscripted: str = ""
    local_axes: tuple[Axis, ...] = LOCAL_AXES

    def c_dtype(self, expr: Expr) -> DType:
        """The type in which `expr` is computed here."""
        return self.index if expr.dtype is INDEX else expr.dtype

    def value(self, expr: Expr) -> Text:
        """`expr` in its type, but that a small whole literal is an `int`."""
        expr, dtype = self._folded(expr), self.c_dtype(expr)
        if expr.dtype in UNSIGNED and is_ring(expr):
            return prefix(f"({self.helpers.c_type(dtype)}) ", self._unsigned(expr))
        match expr:
            case Const(value):
                if expr.dtype is INDEX and dtype.number(value) != value:
                    raise CodegenError(f"`{expr!s:.80}` does not fit in 64 bits.")
                return literal(value, dtype, self.helpers)
            case Var(name) if name in HARDWARE_AXES:
                axis = Axis(name)
                kind, axes = ("group", GROUP_AXES) if axis.is_group else ("local", self.local_axes)
                asked = Text(f"get_{kind}_id({axes.index(axis)})")
                return prefix(f"({self.helpers.c_type(dtype)}) ", asked)
            case Var(name):
                return Text(self.counters.get(self.subscripted, {}).get(name, self.names[name]))
            case Access():
                return self.element(expr)
            case Cast(_, Const(value)):
                return literal(value, dtype, self.helpers)
            case Cast(_, operand):
                return self._cast(self.value(operand), self.c_dtype(operand), dtype)
            case Unary(_, operand) if dtype is BOOL:
                return prefix("!", self.value(operand))
            case Unary("~") if not dtype.is_integer:
                raise CodegenError(f"`{expr}` needs an integer or a truth value, not {dtype}.")
            case Unary(op, operand):
                return self._wrapped(prefix(op, self.value(operand)), dtype)
            case Select():
                parts = (self.value(part).within(1) for part in children(expr))
                return self._wrapped(Text("{} ? {} : {}".format(*parts), 0), dtype)
            case Binary(op, left, right) if op in COMPARISONS and left.dtype.is_complex:
                if op not in ("==", "!="):
                    raise CodegenError(f"Complex values have no order, as `{expr}` asks.")
                lanes = infix(op, self.value(left), self.value(right))
                return call("all" if op == "==" else "any", lanes)
            case Binary(op, left, right) if op in LOGICAL or op in COMPARISONS:
                return infix(op, self.value(left), self.value(right))
            case Binary("**" | "<<", Const(base, DType.INDEX), Const(int(count))) if (
                count > 63 and abs(base) > 1
            ):
                raise CodegenError(f"The whole number `{expr!s:.80}` is too large for any type.")
            case Binary(op, left, right):
                return self._wrapped(self._arithmetic(op, left, right, dtype), dtype)
            case Call(function, args):
                return self._call(function, args, dtype)
        raise CodegenError(f"`{expr}` cannot be written in OpenCL.")

    def _folded(self, expr: Expr) -> Expr:
        """`expr` without a `min` or `max` at its top that the ranges decide."""
        while isinstance(expr, Call) and expr.function in ("min", "max") and expr.dtype is INDEX:
            (low, high), (least, most) = map(self._span, expr.args)
            if high > least and most > low:
                break
            expr = expr.args[(high <= least) == (expr.function == "max")]
        return expr

    def assignment(self, target: Access, value: Expr) -> str:
        """The statement `target = value`."""
        op, right = as_compound(target, value)
        wraps = target.dtype in UNSIGNED and (op != "=" or is_ring(right))
        text = self._unsigned(right) if wraps else self.value(right)
        return f"{self.element(target).code} {op} {text.code};"

    def _unsigned(self, expr: Expr) -> Text:
        """`expr` in the unsigned twin of its type. One such operand makes C convert the other."""
        if not is_ring(expr):
            twin = UNSIGNED[expr.dtype]
            if isinstance(expr, Const) and twin is DType.UINT32 and expr.value.real >= 0:
                return literal(expr.value, twin, self.helpers)
            is_index = isinstance(expr, Cast) and expr.operand.dtype is INDEX
            plain = (
                children(expr)[0] if is_index and not isinstance(children(expr)[0], Const) else expr
            )
            return prefix(f"({self.helpers.c_type(twin)}) ", self.value(plain))
        operands = children(expr)
        chosen = list(filter(is_ring, operands)) or [operands[0]]
        texts = [(self._unsigned if e in chosen else self.value)(e) for e in operands]
        assert isinstance(expr, Binary | Unary)
        return infix(expr.op, *texts) if isinstance(expr, Binary) else prefix("-", texts[0])

    def exact(self, expr: Expr) -> Text:
        """As `value`, for where overloading needs even a literal to have just its type."""
        text, dtype = self.value(expr), self.c_dtype(expr)
        if not dtype.is_integer or dtype is DType.INT32 or self._is_typed(expr):
            return text
        if dtype is DType.INT64 and text.code.isdigit():
            return Text(f"{text.code}L")
        return prefix(f"({self.helpers.c_type(dtype)}) ", text)

    def _is_typed(self, expr: Expr) -> bool:
        """Whether C gives the printed `expr` its type, rather than that of an `int` literal."""
        expr = self._folded(expr)
        if isinstance(expr, Unary) and expr.op != "not":
            return self._is_typed(expr.operand)
        if isinstance(expr, Cast):
            converts = self.c_dtype(expr) is not self.c_dtype(expr.operand)
            return self._is_typed(expr.operand) or (
                converts and not isinstance(expr.operand, Const)
            )
        return not isinstance(expr, Const | Select)

    def limit(self, expr: Expr) -> Text:
        """A bound for a variable that is not negative, where any bound below 1 is as good as 0."""
        if isinstance(expr, Call) and expr.function == "min":
            divided = [contains(arg, "//") and self._is_typed(arg) for arg in expr.args]
            pairs = zip(expr.args, divided, strict=True)
            return self.extrema.call(
                "min",
                (self.limit(a) if d else self.exact(a) for a, d in pairs),
            )
        if isinstance(expr, Binary) and expr.op == "//" and self._least(expr.right) > 0:
            return infix("/", self.value(expr.left), self.value(expr.right))
        return self.value(expr)

    def _cast(self, text: Text, have: DType, want: DType) -> Text:
        if have == want or (have == DType.BOOL and want == DType.INT32 and text.level < UNARY):
            return text
        if have.is_complex:
            if want.is_complex:
                return call(f"convert_{self.helpers.c_type(want)}", text)
            if want == DType.BOOL:
                return call("any", infix("!=", text, Text("0")))
            return self._cast(Text(f"{text.within(ATOM)}.x"), have.real, want)
        if want == DType.BOOL:
            return infix("!=", text, Text("0"))
        c_type = f"({self.helpers.c_type(want)}) "
        if want.is_complex:
            return Text(call(c_type, self._cast(text, have, want.real), Text("0")).code, UNARY)
        return prefix(c_type, text)

    def element(self, access: Access) -> Text:
        """The element as something that can be assigned."""
        array = self.kernel.arrays[access.name]
        for index in (index for index in access.indices if index.dtype is not INDEX):
            raise CodegenError(f"`{index}` is used as an index, but its type is {index.dtype}.")
        if access.name in self.packed:
            vector, lane = self.row(access).code, simplify(access.indices[-1], self.ranges)
            number = integer_value(lane)
            if number is not None and 0 <= number < (integer_value(array.shape[-1]) or 0):
                return Text(f"{vector}.s{number:x}")
            c_type = self.helpers.c_type(access.dtype)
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
        is_read = isinstance(index, Cast) and isinstance(index.operand, Access)
        return self.value(children(index)[0] if is_read else index)

    def _wrapped(self, text: Text, dtype: DType) -> Text:
        """C computes narrow integers as `int`, where NumPy wraps them round."""
        return (
            prefix(f"({self.helpers.c_type(dtype)}) ", text)
            if dtype.is_integer and dtype.itemsize < 4
            else text
        )

    def _arithmetic(self, op: str, left: Expr, right: Expr, dtype: DType) -> Text:
        if op in BITWISE and not (dtype.is_integer or dtype == DType.BOOL):
            hint = " A power is written `**`." * (op == "^")
            raise CodegenError(f"`{left} {op} {right}` needs integers, not {dtype}.{hint}")
        # Between two `int` operands C would compute in 32 bits.
        bare = op in ("<<", ">>") or not self._is_typed(right)
        wide = dtype in (DType.INT64, DType.UINT64)
        a = self.exact(left) if bare and wide else self.value(left)
        if op == "**" and dtype.is_float and _is_whole(left) and _is_whole(right):
            # Unlike `pow`, this is exact while the type holds the result.
            return call(self.helpers.function("repeated", dtype), a, self.value(right))
        if op == "**":
            return self._power(a, right, dtype)
        b = self.value(right)
        if dtype.is_complex and op in ("*", "/"):
            return call(self.helpers.function("multiply" if op == "*" else "divide", dtype), a, b)
        if (
            op in ("<<", ">>")
            and not 0 <= self._least(right) <= self._most(right) < 8 * dtype.itemsize
        ):
            # OpenCL takes the count modulo the width, where NumPy shifts everything out.
            purpose = "shift_left" if op == "<<" else "shift_right"
            return call(self.helpers.function(purpose, dtype), a, b)
        if op == "*" and dtype == DType.UINT16:
            return infix(op, prefix("(uint) ", a), b)  # As `int` the product could overflow.
        if op not in ("//", "%"):
            return infix(op, a, b)
        if dtype.is_integer and self._least(left) >= 0 and self._least(right) > 0:
            return infix("/" if op == "//" else "%", a, b)
        return call(self.helpers.function("floor_div" if op == "//" else "floor_mod", dtype), a, b)

    def _least(self, expr: Expr) -> float:
        return self._span(expr)[0]

    def _most(self, expr: Expr) -> float:
        return self._span(expr)[1]

    def _span(self, expr: Expr) -> Interval:
        """Bounds on an integer."""
        if isinstance(expr, Const):
            return expr.value.real, expr.value.real
        (low, high), ends = UNBOUNDED, self.c_dtype(expr).range
        if expr.dtype is INDEX:
            low, high = interval(expr, self.ranges)
        elif isinstance(expr, Cast) and expr.operand.dtype is INDEX:
            span = self._span(expr.operand)
            low, high = span if ends[0] <= span[0] and span[1] <= ends[1] else ends
        return max(low, ends[0]), min(high, ends[1])

    def _power(self, base: Text, exponent: Expr, dtype: DType) -> Text:
        if isinstance(exponent, Const) and exponent.value == 2:
            return call(self.helpers.function("square", dtype), base)
        if not dtype.is_float:
            return call(self.helpers.function("power", dtype), base, self.value(exponent))
        return call("pow", base, self.value(exponent))

    def _call(self, function: str, args: tuple[Expr, ...], dtype: DType) -> Text:
        own = self.c_dtype(args[0])
        if function in ("abs", "real", "imag", "isnan", "isinf"):
            return self._cast(*self._inspect(function, self.exact(args[0]), own), dtype)
        if function in ("min", "max") and dtype.is_integer:
            return self.extrema.call(function, (self.exact(arg) for arg in args))
        texts = [self.exact(arg) for arg in args]
        if function == "conj" and not dtype.is_complex:
            return texts[0]
        if dtype.is_complex or function == "sign":
            return call(self.helpers.function(function, dtype), *texts)
        if dtype == DType.BOOL:
            return infix("and" if function == "min" else "or", *texts)
        if function not in FLOAT_FUNCTIONS and dtype.is_float:
            function = f"f{function}"
        return call(function, *texts)

    def _inspect(self, function: str, value: Text, dtype: DType) -> tuple[Text, DType]:
        """A function whose result has another type than its argument, and that type."""
        real = dtype.real
        if function in ("isnan", "isinf"):
            test = call(function, value) if real.is_float else Text("0")
            return (call("any", test) if dtype.is_complex else test), DType.INT32
        if dtype.is_complex:
            x, y = (Text(f"{value.within(ATOM)}.{part}") for part in "xy")
            return {"real": x, "imag": y, "abs": call("hypot", x, y)}[function], real
        if function == "abs" and dtype.is_float:
            return call("fabs", value), dtype
        if function == "abs" and dtype.is_signed:
            # Some drivers' `abs` takes for granted that it never sees the least value.
            return call(self.helpers.function("abs", dtype), value), dtype
        return (self.exact(convert(ZERO, dtype)) if function == "imag" else value), dtype
