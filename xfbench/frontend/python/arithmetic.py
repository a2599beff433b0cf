"""Operations on each element, with NumPy's broadcasting and types, or Python's on its numbers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from xfbench.frontend.python.parameters import Parameters
from xfbench.frontend.python.values import (
    Refusal,
    Shape,
    Thing,
    Value,
    constant,
    derived,
    numeric,
    storage,
)
from xfbench.frontend.typing.promotion import WEAK, Kind, Promotion, Weak, promote
from xfbench.ir.affine import simplify
from xfbench.ir.expr import (
    ONE,
    ZERO,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Reduce,
    Select,
    Unary,
    Var,
    compare,
)
from xfbench.ir.operators import BITWISE, COMPARISONS, OPERATORS
from xfbench.ir.traverse import accesses
from xfbench.ir.types import BOOL, DTYPES, INDEX, DType

Formula = Callable[..., Expr]

#: NumPy's name for each of Python's operators, by the number of operands.
UFUNCS = {
    2: {
        "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "//": "floor_divide",
        "%": "remainder", "**": "power", "&": "bitwise_and", "|": "bitwise_or",
        "^": "bitwise_xor", "<<": "left_shift", ">>": "right_shift", "<": "less",
        "<=": "less_equal", ">": "greater", ">=": "greater_equal", "==": "equal",
        "!=": "not_equal",
    },
    1: {"-": "negative", "~": "invert"},
}  # fmt: skip


def operator_formula(op: str, count: int) -> Formula:
    """What builds the node of an operator."""
    return partial(Binary if count == 2 else Unary, op)


def call(function: str) -> Formula:
    """What builds a call of one of the kernel's functions."""
    return lambda *args: Call(function, args)


def rounded(expr: Expr, dtype: DType) -> Expr:
    """The result of an operation in `dtype`. NumPy rounds each to 16 bits, unlike a kernel."""
    computes = isinstance(expr, Binary | Call | Reduce)
    return Cast(dtype, expr) if dtype.is_half and computes else expr


def stretched(value: Value, shape: Shape) -> Value:
    """`value` broadcast to a `shape` that it agrees with."""

    def at(indices: Sequence[Expr]) -> Expr:
        own = zip(indices[len(shape) - value.rank :], value.shape, strict=True)
        return value.at([ZERO if length == ONE else index for index, length in own])

    return replace(value, shape=shape, at=at, base=None, whole=False)


class Arithmetic:
    """Builds values from values."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters, self.program = parameters, parameters.program
        self.sizes = self.program.sizes

    def common_shape(self, *shapes: Shape) -> Shape:
        """The shape that these broadcast to. Only an axis known to have one element stretches."""
        found = []
        for axis in range(-max(map(len, shapes), default=0), 0):
            lengths = [s[axis] for s in shapes if len(s) >= -axis and s[axis] != ONE] or [ONE]
            for other in lengths[1:]:
                self.parameters.broadcasts(other, lengths[0])
                self.parameters.broadcasts(lengths[0], other)
                self.sizes.agree(lengths[0], other)
            found.append(lengths[0])
        return tuple(found)

    def spread(self, value: Value, shape: Shape) -> Value:
        """As `stretched`, but what holds a reduction is computed once."""
        repeats = sum(n != ONE for n in shape) > sum(n != ONE for n in value.shape)
        return stretched(self.program.cheap(value) if repeats else value, shape)

    def fitted(self, value: Value, target: Value) -> Value:
        """`value` in the shape of the `target` that it is assigned to."""
        if target.mask or value.mask:
            self._common_mask([target, value])
        while value.rank > target.rank:
            if not target.rank:
                self.parameters.need_axes(target, value.rank)
            self.sizes.agree(value.shape[0], ONE)
            value = _without_first_axis(value)
        for ours, theirs in zip(value.shape[::-1], target.shape[::-1], strict=False):
            if ours != ONE:
                self.parameters.broadcasts(ours, theirs)
                self.sizes.agree(theirs, ours)
        return self.spread(value, target.shape)

    def _common_mask(self, values: Sequence[Value]) -> Value | None:
        if not any(value.mask for value in values):
            return None
        arrays = [value for value in values if value.rank]
        probes = {v.mask and v.mask.at([Var(f"{n}'") for n in range(v.rank)]) for v in arrays}
        if len(probes) > 1 or len({value.rank for value in arrays}) > 1 or not arrays:
            raise Refusal("`a[mask]` can meet only numbers, and arrays under the same mask.")
        return arrays[0].mask

    def mapped(self, formula: Formula, kind: Kind, *values: Value) -> Value:
        """`formula` of the elements of `values`."""
        mask = self._common_mask(values)
        if storage(kind).real.arithmetic is not DType.FLOAT32 and (
            kind is not BOOL or all(v.weak for v in values)
        ):
            for value in values:
                self.parameters.need_double(value)
        shape = self.common_shape(*(value.shape for value in values))
        parts = [self.spread(value, shape) for value in values]

        def at(indices: Sequence[Expr]) -> Expr:
            return rounded(formula(*(part.at(indices) for part in parts)), storage(kind))

        made = derived(shape, kind, at, *parts)
        if not shape and not made.costly:
            expr = at(())
            made = replace(made, at=lambda _: expr)
        return replace(made, mask=mask)

    def in_type(self, dtype: DType, exprs: Sequence[Expr]) -> list[Expr]:
        """`exprs`, converted if the kernel would not compute with them in `dtype` anyway."""
        kinds = list(map(self.program.kind, exprs))
        if dtype.is_half:
            # The kernel would leave a number of Python's in float32.
            return [e if k is dtype else Cast(dtype, e) for e, k in zip(exprs, kinds, strict=True)]
        if reduce(promote, kinds) is dtype:
            return list(exprs)
        follows = [kind in WEAK and promote(kind, dtype) is dtype for kind in kinds]
        follows[0] &= not all(follows)
        return [
            expr if kind is dtype or weak else Cast(dtype, expr)
            for expr, kind, weak in zip(exprs, kinds, follows, strict=True)
        ]

    def cast(self, value: Value, kind: Kind) -> Value:
        """`value` converted. A weak `kind` makes it a number of Python's."""

        def formula(expr: Expr) -> Expr:
            own = self.program.kind(expr)
            return expr if own in (kind, storage(kind)) else Cast(storage(kind), expr)

        made = self.mapped(formula, kind, value)
        return replace(made, sources=frozenset()) if not made.dtype.is_inexact else made

    def truth(self, value: Value) -> Value:
        """Whether each element counts as true."""
        if value.kind is BOOL:
            return value
        if value.number is not None:
            return constant(bool(value.number))
        return self.mapped(lambda expr: compare(expr, "!=", 0), BOOL, value)

    def operator(self, op: str, *things: Thing) -> Value:
        """One of Python's operators, other than `and`, `or`, `not` and `@`."""
        values = [numeric(thing, masked=True) for thing in things]
        formula = operator_formula(op, len(values))
        for value in values if op in (*BITWISE, "~") else ():
            self.parameters.need_integer(value, f"An operand of `{op}`")
        if not all(value.weak for value in values):
            return self.ufunc(UFUNCS[len(values)][op], formula, values)
        if op == "~" and values[0].kind is BOOL:
            raise Refusal("`~` of one of Python's truth values is -1 or -2. Write `not`.")
        if op == "**" and all(not value.dtype.is_inexact for value in values):
            exponent = values[1]
            if exponent.costly or not self.sizes.holds(0, exponent.expr):
                if exponent.costly or not self.sizes.holds(exponent.expr, 0):
                    self._require_natural(exponent)
                else:
                    values[0] = self.cast(values[0], Weak.FLOAT)
        numbers = [value.number for value in values]
        compute = OPERATORS[op, len(values)].exact
        if op in COMPARISONS and compute and all(isinstance(n, int | float) for n in numbers):
            return constant(compute(*numbers))
        kinds = {str(n): value.kind for n, value in enumerate(values)}
        made = self.mapped(formula, Promotion(kinds)(formula(*map(Var, kinds))), *values)
        if made.kind is INDEX and isinstance(made.number, int):
            return constant(made.number)
        return replace(made, python_bool=made.kind is BOOL)

    def _require_natural(self, exponent: Value) -> None:
        if not exponent.costly:
            self.sizes.count_with(exponent.expr)
        if exponent.costly or not self.sizes.require(0, exponent.expr):
            raise Refusal(
                "The type of this power depends on the sign of its exponent. Give the base as a "
                "float, or use `<<`."
            )

    def ufunc(self, name: str, formula: Formula, values: Sequence[Value]) -> Value:
        """`formula`, in the types that NumPy's function of that `name` computes in."""
        kinds = [
            type(WEAK[v.kind][0]) if v.kind in WEAK else v.dtype.numpy for v in values
        ]  # fmt: skip
        if all(value.weak for value in values):
            kinds = [value.dtype.numpy for value in values]
        try:
            found = getattr(np, name).resolve_dtypes((*kinds, None))
        except TypeError:
            given = " and ".join(str(value.dtype) for value in values)
            raise Refusal(f"NumPy's `{name}` does not take {given}.") from None
        inner, result = (DTYPES.get(found[n].name, DType.FLOAT32) for n in (0, -1))
        if inner is BOOL and name in ("add", "multiply"):
            formula = operator_formula("|" if name == "add" else "&", 2)
        if result is BOOL and not inner.is_inexact:
            return self.mapped(formula, BOOL, *values)  # Integers compare by value.
        return self.mapped(lambda *exprs: formula(*self.in_type(inner, exprs)), result, *values)

    def choice(self, test: Value, a: Value, b: Value, kind: Kind | None = None) -> Value:
        """`a` where `test` is true, and `b` elsewhere."""
        common = kind or promote(a.kind, b.kind)
        for one, other in ((a, b), (b, a)):
            meets = one.kind is INDEX and other.dtype.is_integer and not other.weak
            if meets and not kind and not fits(one, other.dtype):
                common = DType.INT64

        def formula(condition: Expr, *sides: Expr) -> Expr:
            return Select(condition, *(sides if common in WEAK else self.in_type(dtype, sides)))

        dtype = storage(common)
        made = self.mapped(formula, common, self.truth(test), a, b)
        sources = a.sources | b.sources
        return replace(made, sources=sources, python_bool=a.python_bool and b.python_bool)

    def integer(self, thing: Thing, what: str) -> Expr:
        """A scalar as an index, a bound or a length."""
        value = self.program.cheap(numeric(thing))
        if value.rank:
            raise Refusal(f"{what} must be a number, not an array.")
        self.parameters.need_integer(value, what)
        self.parameters.as_size(value)
        expr = widened(value.expr, value.kind)
        self.sizes.count_with(expr)
        return expr if accesses(expr) else simplify(expr)


def fits(weak: Value, dtype: DType) -> bool:
    """Whether an integer type holds one of Python's integers. A count is taken to fit 32 bits."""
    if (number := weak.number) is not None:
        return dtype.number(number) == number
    return dtype.is_signed and dtype.itemsize >= 4


def widened(expr: Expr, kind: Kind) -> Expr:
    """An integer in a type in which sums and differences of indices do not wrap round."""
    dtype = storage(kind)
    if isinstance(expr, Const):
        return Const(int(expr.value.real))
    if dtype.is_signed and dtype.itemsize >= 4:
        return expr
    return Cast(DType.INT64, expr)


def _without_first_axis(value: Value) -> Value:
    return replace(value, shape=value.shape[1:], at=lambda at: value.at([ZERO, *at]), base=None)
