"""The built-in functions of OpenCL C and CUDA, but for those about ids and barriers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from pycparser import c_ast

from xfbench.frontend.c.arithmetic import common_type, constant, promoted
from xfbench.frontend.c.library import library_call
from xfbench.frontend.c.opencl.dialect import SCALARS, VECTORS
from xfbench.frontend.c.opencl.halves import CONVERSIONS, Rounding
from xfbench.frontend.c.opencl.vectors import Ready, Vector, VectorPointer, Vectors, VectorType
from xfbench.frontend.c.parsing import Node
from xfbench.frontend.c.values import FLOAT, INT, LONG, CType, Operand, Pointer, Value
from xfbench.ir.expr import ZERO, Access, Binary, Call, Cast, Const, Expr, compare
from xfbench.ir.types import BOOL, DType

_ATOMIC = re.compile(r"atom(?:ic_|_|ic)(add|sub|min|max|and|or|xor|inc|dec)", re.IGNORECASE)
_UPDATES = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^", "inc": "+", "dec": "-"}
_FAST = re.compile(r"^(?:native_|half_|__(?=(?:exp|log|log2|log10|sin|cos|tan|pow)f$))")
_ALIASES = {"powr": "pow", "pown": "pow", "__fdividef": "divide", "__mul24": "mul24"}
_OPERATORS = {"divide": "/", "mul24": "*", "min": "min", "max": "max"}
#: The bodies of functions that round a signed quotient down, without the names of types.
_FLOORED = {
    "{returnb==0?0:b==-1?()(0-(ulong)a):a/b-(a%b!=0&&(a<0)!=(b<0));}": "//",
    "{r=b==0||b==-1?0:a%b;returnr!=0&&(r<0)!=(b<0)?r+b:r;}": "%",
}


def arguments(node: Node) -> list[Node]:
    """Those of a call."""
    return list(node.args.exprs) if node.args else []


class Builtins(Vectors):
    """Reads calls of built-in functions, which take numbers and vectors of any type."""

    math: Rounding
    arithmetic = Rounding

    def counted(self, node: Node, count: int) -> list[Node]:
        """The arguments of a call that must have `count`."""
        if len(arguments(node)) != count:
            message = f"{node.name.name} takes {count} argument{'s' * (count != 1)}."
            raise self.unit.error(node, message)
        return arguments(node)

    def on_numbers(self, op: str, left: Operand, right: Ready, node: Node) -> Operand:
        """OpenCL takes the count of a shift modulo the width."""
        count = right.value
        if op in ("<<", ">>") and isinstance(count, Value) and not count.dtype.is_float:
            bits = 8 * promoted(left.dtype).itemsize
            fits = self.facts.never_negative(count.expr)
            if not (self.is_cuda or (fits and self.facts.hold(compare(count.expr, "<", bits)))):
                right = Ready(self.math.binary("&", count, constant(bits - 1, INT)), right)
        return super().on_numbers(op, left, right, node)

    def converted(self, value: Any, ctype: CType, node: Node) -> Any:
        """`(int) ((uint) a + b)` is how C spells a sum that wraps round, as the IR's does."""
        dtype = ctype.dtype
        is_twin = isinstance(value, Value) and value.dtype == f"u{dtype}" and dtype.itemsize >= 4
        if is_twin and ctype == CType(dtype) and (signed := self._as_signed(value.expr, dtype)):
            return Value(Cast(dtype, signed), dtype)
        return super().converted(value, ctype, node)

    def _as_signed(self, expr: Expr, dtype: DType) -> Expr | None:
        """Unsigned `+`, `-` and `*` of data of the signed `dtype`, without the conversions."""
        if isinstance(expr, Cast) and expr.dtype == f"u{dtype}":
            return expr.operand if self.math.kind(expr.operand) in (dtype, BOOL) else None
        if isinstance(expr, Binary) and expr.op in ("+", "-", "*"):
            left, right = (self._as_signed(part, dtype) for part in (expr.left, expr.right))
            if left and right and self.math.kind.common(left, right) is dtype:
                return Binary(expr.op, left, right)
        is_small = isinstance(expr, Const) and dtype.number(expr.value) == expr.value
        return expr if is_small or self.math.kind(expr) is BOOL else None

    def perform(self, node: Node) -> None:
        name = str(getattr(node.name, "name", "")) if isinstance(node, c_ast.FuncCall) else ""
        if name not in self.helpers and (atomic := _ATOMIC.fullmatch(name)):
            self._atomic(atomic[1], node)
        else:
            super().perform(node)

    def _atomic(self, word: str, node: Node) -> None:
        if word in ("Inc", "Dec"):
            raise self.unit.error(node, f"atomic{word}, which wraps round, is not read.")
        place, *rest = self.counted(node, 1 if word in ("inc", "dec") else 2)
        is_address = isinstance(place, c_ast.UnaryOp) and place.op == "&"
        cell = self.number(place.expr if is_address else c_ast.UnaryOp("*", place, place.coord))
        if not isinstance(cell.expr, Access):
            raise self.unit.error(place, "This is not the address of memory that is shared.")
        term = self.math.convert(self.number(rest[0]) if rest else constant(1, INT), cell.dtype)
        self.store(
            cell.expr, self.math.binary(_UPDATES.get(word.lower(), word.lower()), cell, term), node
        )
        last = self.built.statements[-1]
        assert last.kind == "assign"
        self.built.statements[-1] = replace(last, atomic=True)

    def call(self, name: str, node: Node) -> Any:
        if name in self.helpers:
            return self._floored(name, node) or super().call(name, node)
        if _ATOMIC.fullmatch(name):
            message = f"The result of {name} depends on the order of work items, and is not read."
            raise self.unit.error(node, message)
        if moved := re.fullmatch(r"v(load|store)(2|3|4|8|16)", name):
            return self._move(moved[1] == "store", int(moved[2]), node)
        if moved := re.fullmatch(r"v(load|store)(a?)_half(2|3|4|8|16|)(_rte)?", name):
            width = int(moved[3] or 1)
            room = self._room(width) if moved[2] else width
            return self._move(moved[1] == "store", width, node, room)
        if name in CONVERSIONS:
            value = self.number(*self.counted(node, 1))
            return reduce(self.math.convert, CONVERSIONS[name], value)
        if name.startswith("make_") and name[5:] in VECTORS:
            dtype, width = VECTORS[name[5:]]
            return self.literal(VectorType(dtype, (), width), arguments(node), node, spread=False)
        if name.startswith("convert_") and name[8:] in (*SCALARS, *VECTORS):
            return self._convert(name[8:], node)
        if name == "__ldg":
            return self.expression(c_ast.UnaryOp("*", *self.counted(node, 1), node.coord))
        if name in ("nan", "nanf"):
            return super().call(name, node)
        values: list[Any] = [self.expression(argument) for argument in arguments(node)]
        if name == "dot" and len(values) == 2 and isinstance(values[0], Vector):
            return self._dot(values, node)
        if name == "length" and len(values) == 1 and isinstance(values[0], Vector):
            return self._function("sqrt", [self._dot(values * 2, node)], node)
        if not any(isinstance(value, Vector) for value in values):
            return self._function(name, values, node)
        if name in ("select", "abs", "pown") or name.startswith("is"):
            raise self.unit.error(node, f"{name} of a vector is not read.")
        return self.lanewise(lambda *lanes: self._function(name, lanes, node), values, node)

    def floored_by(self, name: str) -> str | None:
        """`//` or `%`, for the functions of generated code, whose bodies would not be affine."""
        texts = [token.text for token in self.unit.functions[name]]
        own, start = texts[0], texts.index("{")
        if own not in ("int", "long") or "".join(texts[2:start]) != f"({own}a,{own}b)":
            return None
        return _FLOORED.get("".join(text for text in texts[start:] if text != own))

    def _floored(self, name: str, node: Node) -> Value | None:
        if not (op := self.floored_by(name)):
            return None
        ctype = CType(SCALARS[self.unit.functions[name][0].text])
        a, b = (self.converted(self.number(n), ctype, n) for n in self.counted(node, 2))
        return Value(Binary(op, a.expr, b.expr), ctype.dtype)

    def _dot(self, values: Sequence[object], node: Node) -> Value:
        products = self.lanewise(lambda a, b: self.math.binary("*", a, b), values, node)
        return reduce(lambda a, b: self.math.binary("+", a, b), products.lanes)

    def _move(self, stores: bool, width: int, node: Node, halves: int = 0) -> Vector | Value:
        """`vloadn(offset, p)` or `vstoren(value, offset, p)`.

        With `halves` it is `vload_halfn` or the like, whose offset counts so many numbers.
        """
        *stored, offset, place = self.counted(node, 2 + stores)
        value = self.expression(stored[0]) if stores else None
        step = (halves or width) * self.math.index(self.integer(offset))
        pointer = self.expression(place)
        is_plain = isinstance(pointer, Pointer) and not isinstance(pointer, VectorPointer)
        if not is_plain or len(pointer.indices) + 1 != pointer.rank:
            raise self.unit.error(place, "This must be a pointer to numbers.")
        lanes = self.lying_at(self._moved(pointer, "+", Value(step, LONG)), width)
        if halves and pointer.dtype is not DType.FLOAT16:
            raise self.unit.error(place, "This must be a pointer to `half`.")
        if not stores:
            loaded = self._as(lanes, FLOAT) if halves else lanes
            return loaded if width > 1 else loaded.at(ZERO)
        if width == 1:
            cell = lanes.at(ZERO).expr
            assert isinstance(cell, Access)
            self.store(cell, self.number(Ready(value, stored[0])), node)
        else:
            rounds = halves and isinstance(value, Vector)
            self.store_lanes(lanes, self._as(value, lanes.dtype) if rounds else value, node)
        return constant(0, INT)

    def _as(self, vector: Any, dtype: DType) -> Vector:
        def at(lane: Expr) -> Value:
            return self.math.convert(vector.at(lane), dtype)

        return Vector(dtype, vector.width, at, vector.regular)

    def _convert(self, target: str, node: Node) -> Vector | Value:
        (argument,) = self.counted(node, 1)
        if target in SCALARS:
            return self.math.convert(self.number(argument), SCALARS[target])
        (dtype, width), value = VECTORS[target], self.expression(argument)
        return self._as(self.vector(value, value.dtype, width, node), dtype)

    def _function(self, name: str, values: Sequence[Value], node: Node) -> Value:
        plain = _ALIASES.get(name) or _FAST.sub("", name)
        are_numbers = all(isinstance(value, Value) for value in values)
        if are_numbers and plain == "select":  # Unlike `?:`, it computes both.
            values = [
                self.kept(v, "value", node) if self.reads.stray(v.expr) else v for v in values
            ]
        if are_numbers and (found := self._of_numbers(plain, values)):
            return self.math.rounded(found, *values)
        raise self.unit.error(
            node,
            f"The call of {name!r} cannot be read: it is neither defined in the source, nor a "
            "built-in function that is known with such arguments.",
        )

    def _of_numbers(self, name: str, values: Sequence[Value]) -> Value | None:
        binary = self.math.binary
        match name, values:
            case _, (a, b) if name in _OPERATORS:
                return binary(_OPERATORS[name], a, b)
            case "mad" | "mad24", (a, b, c):
                return binary("+", binary("*", a, b), c)
            case "clamp", (x, low, high):
                return binary("min", binary("max", x, low), high)
            case "mix", (a, b, share):
                return binary("+", a, binary("*", binary("-", b, a), share))
            case "recip", (x,):
                return binary("/", constant(1, x.dtype), x)
            case "select", (a, b, test):
                return self.math.choice(self.math.truth(test), b, a)
            case "abs", (x,):
                x = self.math.convert(x, promoted(x.dtype))
                size = Value(Call("abs", (x.expr,)), x.dtype)
                is_same = self.is_cuda or not (x.dtype.is_integer and x.dtype.is_signed)
                return size if is_same else self.math.convert(size, DType(f"u{x.dtype}"))
        # Unlike in C, a function of floats computes in float.
        is_single = reduce(common_type, (value.dtype for value in values), INT) is FLOAT
        given = len(values), values.__getitem__
        single = library_call(self.math, f"{name}f", *given) if is_single else None
        return single or library_call(self.math, name, *given)
