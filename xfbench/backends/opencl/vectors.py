"""A statement for all lanes of a loop at once, with OpenCL's vector types."""

from dataclasses import dataclass

from xfbench.backends.cfamily.helpers import PRODUCTS
from xfbench.backends.cfamily.literals import cast
from xfbench.backends.cfamily.scalars import UNSIGNED, Scalars, small_power, written_out
from xfbench.backends.cfamily.syntax import UNARY, Text, call, infix, prefix
from xfbench.backends.opencl.halves import CONVERSIONS, conversion
from xfbench.ir.affine import linear, tidy
from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Select,
    Unary,
    Var,
    is_operation,
)
from xfbench.ir.operators import FLOAT_FUNCTIONS, RING
from xfbench.ir.traverse import children, free_variables, substitute
from xfbench.ir.types import INDEX, DType
from xfbench.lowering.emitted import Assign, For
from xfbench.lowering.memory import known_factor

#: Unlike scalars, narrow vectors are not promoted, and so can overflow too.
_TWINS = {**UNSIGNED, DType.INT8: DType.UINT8, DType.INT16: DType.UINT16}


def _has_vectors(dtype: DType) -> bool:
    return dtype.is_float or (dtype.is_integer and dtype is not INDEX)


def vector_statement(scalars: Scalars, loop: For) -> str:
    """The line for a vector loop."""
    (statement,) = loop.body
    assert isinstance(statement, Assign)
    return _Vectors(scalars, loop.loop, loop.values()).assign(statement.target, statement.value)


@dataclass
class _Vectors:
    """Prints for the `lanes` of `loop`."""

    scalars: Scalars
    loop: str
    lanes: range

    def _type(self, dtype: DType) -> str:
        return f"{self.scalars.helpers.c_type(dtype)}{len(self.lanes)}"

    def _at(self, expr: Expr, lane: int) -> Expr:
        return tidy(substitute(expr, {self.loop: Const(lane)}), self.scalars.kernel.integers)

    def _first(self, access: Access) -> Text:
        first = self._at(access, self.lanes[0])
        assert isinstance(first, Access)
        return self.scalars.element(first)

    def _is_contiguous(self, access: Access) -> bool:
        array = self.scalars.kernel.arrays[access.name]
        terms = linear(array.offset(access.indices), self.scalars.ranges).terms
        mentions = [atom for atom in terms if self.loop in free_variables(atom)]
        return mentions == [Var(self.loop)] and terms[Var(self.loop)] == 1

    def _whole(self, access: Access, writable: bool) -> Text | None:
        """Contiguous elements as one vector variable, if they are sure to be aligned for that."""
        array, width = self.scalars.kernel.arrays[access.name], len(self.lanes)
        if access.name in self.scalars.packed:
            return self.scalars.row(access)
        offset = linear(array.offset(access.indices), self.scalars.ranges).expr()
        if (
            width == 3
            or known_factor(self._at(offset, self.lanes[0]), self.scalars.factors) % width
        ):
            return None
        space = self.scalars.helpers.dialect.spaces[array.space]
        const = "" if writable else " const"
        pointer = f"{space}{self._type(access.dtype)}{const} *"
        return Text(f"*({pointer}) &{self._first(access).code}", UNARY)

    def assign(self, target: Access, value: Expr) -> str:
        """The statement `target = value`."""
        dtype = target.dtype
        contiguous = self._is_contiguous(target)
        if contiguous and (whole := self._whole(target, writable=True)):
            op = "="
            if isinstance(value, Binary) and value.op in RING and value.left == target:
                op, value = (op, value) if dtype in _TWINS else (f"{value.op}=", value.right)
            return f"{whole.code} {op} {self._convert(value, broadcast=True).code};"
        text = self._convert(value, broadcast=True).code
        if contiguous:
            return f"vstore{len(self.lanes)}({text}, 0, &{self._first(target).code});"
        stores = (
            f"{self.scalars.value(self._at(target, lane)).code} = xb_lanes.s{number:x};"
            for number, lane in enumerate(self.lanes)
        )
        return f"{{ {self._type(dtype)} xb_lanes = {text}; {' '.join(stores)} }}"

    def _convert(self, expr: Expr, broadcast: bool = False) -> Text:
        """`expr` as a vector; or as a scalar if all lanes agree and that will do."""
        expr, dtype = written_out(expr, costly=expr.dtype.is_integer), expr.dtype
        if self.loop not in free_variables(expr):
            scalar = self.scalars.exact(expr)
            return (
                Text(call(f"({self._type(dtype)}) ", scalar).code, UNARY) if broadcast else scalar
            )
        text = self._natural(expr, dtype) if _has_vectors(dtype) else None
        if text is None:
            lanes = (self.scalars.exact(self._at(expr, lane)) for lane in self.lanes)
            return Text(call(f"({self._type(dtype)}) ", *lanes).code, UNARY)
        return text

    def _unsigned(self, expr: Expr) -> Text:
        """`expr` in the unsigned twin of its type, where overflow is defined."""
        dtype = expr.dtype
        varies = self.loop in free_variables(expr)
        if not (is_operation(expr, *RING) and (varies or dtype in UNSIGNED)):
            if varies:
                return call(f"as_{self._type(_TWINS[dtype])}", self._convert(expr))
            return cast(self.scalars.value(expr), _TWINS[dtype], self.scalars.helpers)
        assert isinstance(expr, Binary | Unary)
        texts = [self._unsigned(operand) for operand in children(expr)]
        return infix(expr.op, *texts) if isinstance(expr, Binary) else prefix("-", texts[0])

    def _natural(self, expr: Expr, dtype: DType) -> Text | None:
        """`expr` through vector operations, or None if it must be put together lane by lane."""
        if dtype in _TWINS and is_operation(expr, *RING):
            return call(f"as_{self._type(dtype)}", self._unsigned(expr))
        match expr:
            case Access() if self._is_contiguous(expr):
                load = Text(f"vload{len(self.lanes)}(0, &{self._first(expr).code})")
                return self._whole(expr, writable=False) or load
            case Cast(_, operand) if (operand.dtype, dtype) in CONVERSIONS:
                name = conversion(operand.dtype, dtype, len(self.lanes), self.scalars.helpers)
                return call(name, self._convert(operand))
            case Cast(_, operand) if dtype.is_half or operand.dtype.is_half:
                return None
            case Cast(_, operand) if _has_vectors(operand.dtype):
                text = self._convert(operand)
                return (
                    text if operand.dtype is dtype else call(f"convert_{self._type(dtype)}", text)
                )
            case Select(condition) if self.loop not in free_variables(condition):
                branches = (self._convert(part, broadcast=True) for part in children(expr)[1:])
                parts = (text.within(1) for text in (self.scalars.value(condition), *branches))
                return Text("{} ? {} : {}".format(*parts), 0)
            case Unary("~") | Binary("&" | "|" | "^") if dtype.is_float:
                return None  # For a lane to be refused.
            case Unary("-" | "~" as op, operand):
                return prefix(op, self._convert(operand))
            case Binary("+" | "-" | "*" | "/" | "&" | "|" | "^" as op, left, right):
                return infix(op, self._convert(left), self._convert(right))
            case Binary("**", base) if count := small_power(expr):
                helper = self.scalars.helpers.function(PRODUCTS[count], dtype, str(len(self.lanes)))
                return call(helper, self._convert(base))
            case Call("sin" | "cos" | "tan") if dtype is DType.FLOAT32:
                return None  # In PoCL 3.1 one large lane spoils the results of the small ones.
            case Call(function, args) if function in (*FLOAT_FUNCTIONS, "min", "max") or (
                function == "abs" and args[0].dtype.is_float
            ):
                name = "f" * (dtype.is_float and function not in FLOAT_FUNCTIONS) + function
                texts = (self._convert(arg, broadcast=True) for arg in args)
                integer = name in ("min", "max")
                return self.scalars.extrema.call(name, texts) if integer else call(name, *texts)
        return None
