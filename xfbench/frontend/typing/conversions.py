"""Writing out the conversions that an expression leaves unsaid.

This is the one place where the meaning of an expression depends on where it stands.
docs/language.md has the rules.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from xfbench.frontend.typing.literals import exact, outgrows, whole
from xfbench.frontend.typing.promotion import Kind, Promotion, computed, is_whole
from xfbench.ir.affine import interval, is_affine, is_affine_condition
from xfbench.ir.expr import (
    ZERO,
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Constraint,
    Expr,
    Reduce,
    RuleCall,
    Select,
    Unary,
    Var,
    compare,
    convert,
    is_operation,
    literal,
    operator_of,
    saturate,
)
from xfbench.ir.operators import RING, Family
from xfbench.ir.traverse import children, contains, free_variables, map_children
from xfbench.ir.types import BOOL, INDEX, DType

_ORDERS = ("//", "%", "min", "max")

#: One way to type an expression, such as `Converter.subscript`.
Way = Callable[["Converter", Expr], Expr]


class Converter:
    """Types expressions. `types` has those of arrays, scalars and rules, where `INDEX` is weak."""

    #: The loops and sizes that are known not to be negative.
    naturals: Collection[str] = ()

    def __init__(self, types: Mapping[str, DType], promotion: Promotion | None = None) -> None:
        self.types, self.promotion = types, promotion or Promotion(types)

    def plain(self, expr: Expr) -> Expr:
        """What `expr` stands for: it differs only where rules are still to be typed."""
        return expr

    def through(self, expr: Expr, way: Way) -> Expr | None:
        """If `expr` stands for another expression, what has the value that `way` gives that one."""
        return None

    def is_integer(self, name: str) -> bool:
        """Whether a variable is a loop or a size."""
        return name not in self.types

    def kind(self, expr: Expr) -> Kind:
        """The type of `expr` by itself."""
        return self.promotion(self.plain(expr))

    def value(self, expr: Expr, dtype: DType | None = None) -> Expr:
        """`expr` as a `dtype`, or in its own type."""
        own = computed(self.kind(expr), dtype)
        if (number := self._literal(expr)) is not None:
            return literal(number, dtype or own, expr)
        if own is INDEX and dtype and dtype.is_inexact and outgrows(self.plain(expr)):
            own = dtype.real.arithmetic
        if own.is_half and not isinstance(self.plain(expr), Access | Var | Cast):
            own = own.arithmetic
        return convert(self._natural(expr, own), dtype or own)

    def subscript(self, expr: Expr) -> Expr:
        """An index. Sums and products do not wrap, but a key or hash is reduced in its own type."""
        plain, kind = self.plain(expr), self.kind(expr)
        if not self.promotion.is_whole(plain):
            return self.value(expr)  # For whoever runs the kernel to refuse.
        if kind is INDEX or not is_operation(plain, *RING, *_ORDERS):
            return self.value(expr, INDEX)
        if found := self.through(expr, Converter.subscript):
            return convert(found, INDEX)
        if is_operation(plain, *RING):
            return map_children(expr, self.subscript)
        own = self.value(expr) if self._keeps_type(plain) else self.wide(expr, DType.INT64)
        return convert(own, INDEX)

    def bound(self, condition: Expr) -> Expr:
        """A condition of a domain, in which integer data does not wrap."""
        if self._is_affine(condition, is_affine_condition):
            return condition
        if isinstance(condition, Binary | Unary):
            family, sides = operator_of(condition).family, children(condition)
            if family is Family.LOGICAL:
                return map_children(condition, self.bound)
            is_count = all(self.promotion.is_whole(self.plain(side)) for side in sides)
            if family is Family.COMPARISON and is_count:
                return map_children(condition, lambda side: self.wide(side, INDEX))
        return self.value(condition, BOOL)

    def wide(self, expr: Expr, dtype: DType) -> Expr:
        """An integer with its data widened to `dtype` before any arithmetic."""
        if self.kind(expr) is INDEX or not is_operation(self.plain(expr), *RING, *_ORDERS):
            return self._by_value(expr) if dtype is INDEX else self.value(expr, dtype)
        found = self.through(expr, lambda converter, part: converter.wide(part, dtype))
        return found or map_children(expr, lambda part: self.wide(part, dtype))

    def _by_value(self, expr: Expr) -> Expr:
        """An integer as an `INDEX` that compares with any loop or size as it does itself."""
        return saturate(self.value(expr), INDEX)

    def _keeps_type(self, plain: Expr) -> bool:
        """Whether the type of a hash is neither narrow, nor unsigned with a negative term."""

        def never_negative(part: Expr) -> bool:
            if self.promotion(part) is INDEX:
                return (number := whole(part)) is not None and number >= 0
            if is_operation(part, "+", "*"):
                return all(map(never_negative, children(part)))
            return not is_operation(part, "-")

        dtype = computed(self.promotion(plain))
        data = [part for part in children(plain) if self.promotion(part) is not INDEX]
        return dtype.itemsize >= 4 and (dtype.is_signed or all(map(never_negative, data)))

    def _is_affine(self, expr: Expr, test: Callable[[Expr, set[str]], bool]) -> bool:
        return not contains(expr, Access) and test(
            expr, set(filter(self.is_integer, free_variables(expr)))
        )

    def _literal(self, expr: Expr) -> complex | None:
        """The value of arithmetic on literals. A rule's argument counts if it is past 32 bits."""
        number = None if isinstance(expr, Var | RuleCall) else exact(self.plain(expr))
        is_large = isinstance(number, int) and abs(number) >= 2**31
        return number if number is None or is_large or not free_variables(expr) else None

    def _natural(self, expr: Expr, dtype: DType) -> Expr:
        """`expr`, which is computed in `dtype`."""
        if self._is_affine(expr, is_affine if dtype is INDEX else is_affine_condition):
            return expr
        if found := self.through(expr, lambda converter, part: converter.value(part, dtype)):
            return found
        match expr:
            case Var(name):
                return convert(Var(name, self.types[name].stored), dtype)
            case Access(name, indices):
                return Access(name, tuple(map(self.subscript, indices)), dtype)
            case Cast(_, operand):
                typed = self.value(operand, dtype)
                if isinstance(typed, Const):
                    return replace(typed, written=expr)
                is_added = (
                    isinstance(typed, Cast) and typed.implicit and self.kind(operand) != dtype
                )
                return Cast(dtype, children(typed)[0] if is_added else typed)
            case Select(condition, then, otherwise):
                branches = self.value(then, dtype), self.value(otherwise, dtype)
                return Select(self.value(condition, BOOL), *branches)
            case Reduce(_, _, domain, body):
                bounds = tuple(Constraint(self.bound(c.expr), c.step) for c in domain)
                return replace(expr, domain=bounds, body=self.value(body, dtype))
        assert isinstance(expr, Binary | Unary | Call)
        return self._operation(expr, dtype)

    def _operation(self, expr: Binary | Unary | Call, dtype: DType) -> Expr:
        family, operands = operator_of(expr).family, children(expr)
        if family is Family.COMPARISON:
            assert isinstance(expr, Binary)
            return self._comparison(expr)
        if family in (Family.PART, Family.TEST):
            own = computed(self.kind(operands[0]), dtype).arithmetic
            dtype = dtype if own is INDEX and family is Family.PART else own
        elif is_operation(expr, *_ORDERS, "<<", ">>", "**") and dtype.is_integer:
            for side, weak in enumerate(operands):
                if self.kind(weak) is INDEX and not self._fits(weak, dtype):
                    return self._out_of_range(expr, side, dtype)
        return map_children(expr, lambda operand: self.value(operand, dtype))

    def _fits(self, weak: Expr, dtype: DType) -> bool:
        number, (low, high) = self._literal(weak), dtype.range
        return low <= number <= high if isinstance(number, int) else dtype.holds(INDEX)

    def _out_of_range(self, expr: Expr, side: int, dtype: DType) -> Expr:
        """An operation in which a weak operand counts by its value, though `dtype` may not hold it.

        In a sum or product it may wrap round, as the result does. In `a % 256` on bytes it may not.
        """
        weak, other = children(expr)[side], children(expr)[1 - side]
        number, (low, high) = self._literal(weak), dtype.range
        if isinstance(expr, Call) and dtype is not INDEX:
            # Saturating keeps `min` and `max` associative.
            end = saturate(self.value(weak), dtype)
            if isinstance(number, int):
                end = literal(min(max(number, low), high), dtype, weak)
            parts = end, self.value(other, dtype)
            return Call(expr.function, parts[::-1] if side else parts)
        is_modulus = is_operation(expr, "%") and side and dtype is not INDEX
        if is_modulus and isinstance(number, int) and number > 0 and number.bit_count() == 1:
            return Binary("&", self.value(other, dtype), literal(number - 1, dtype, weak - 1))
        wide = INDEX if is_operation(expr, *_ORDERS) else DType.INT64
        if isinstance(number, int) and not self._fits(weak, INDEX):
            wide = INDEX  # For whoever runs the kernel to refuse.
        elif dtype is DType.UINT64:
            wide = dtype  # No type is wider.
            by_sign = is_operation(expr, "//", "%", "**") or (is_operation(expr, ">>") and not side)
            if by_sign and self._may_be_negative(weak):
                return self._by_sign(expr, side)
        if is_operation(expr, "<<", "**") and not side:
            wide = dtype
        return convert(map_children(expr, lambda operand: self.value(operand, wide)), dtype)

    def _may_be_negative(self, weak: Expr) -> bool:
        return interval(self.plain(weak), dict.fromkeys(self.naturals, (0, math.inf)))[0] < 0

    def _by_sign(self, expr: Expr, side: int) -> Expr:
        """An operation on a uint64 and the weak operand at `side`, which may be negative."""
        plain, weak = map_children(expr, self._unsigned), self.value(children(expr)[side])
        data, size = children(plain)[1 - side], -children(plain)[side]
        zero, one = (literal(number, DType.UINT64) for number in (0, 1))
        if is_operation(expr, "**"):
            other = convert(compare(data, "==", one), DType.UINT64) if side else plain
        elif is_operation(expr, ">>"):
            other = Unary("~", Binary(">>", size - one, data))
        elif is_operation(expr, "%"):
            other = -((size - data % size) % size) if side else (data - size % data) % data
        else:
            top, bottom = (data, size) if side else (size, data)
            other = -(top // bottom) - convert(compare(top % bottom, "!=", zero), DType.UINT64)
        return Select(compare(weak, "<", 0), other, plain)

    def _comparison(self, expr: Binary) -> Expr:
        """NumPy compares integers by value, even where neither type holds the other's."""
        sides = children(expr)
        kinds = [self.kind(side) for side in sides]
        common = computed(self.promotion.common(*map(self.plain, sides))).arithmetic
        if all(map(is_whole, kinds)) and common.is_inexact:
            return self._unlike_signs(expr, kinds.index(DType.UINT64))
        weak = [side for side, kind in zip(sides, kinds, strict=True) if kind is INDEX]
        if not common.is_integer or all(self._fits(side, common) for side in weak):
            return map_children(expr, lambda side: self.value(side, common))
        numbers = [self._literal(side) for side in sides]
        if any(isinstance(n, int) and not -(2**63) <= n < 2**63 for n in numbers):
            compute = operator_of(expr).exact
            assert compute is not None
            return Const(compute(*(number or 0 for number in numbers)))
        return map_children(expr, self._by_value)

    def _unlike_signs(self, expr: Binary, unsigned: int) -> Expr:
        """A comparison of signed data with the uint64 on the side `unsigned`."""
        signed = self.value(children(expr)[1 - unsigned])
        zero, test = convert(ZERO, signed.dtype), map_children(expr, self._unsigned)
        if expr.op in ("!=", *(("<", "<=") if unsigned else (">", ">="))):
            return Binary("or", compare(signed, "<", zero), test)
        return Binary("and", compare(signed, ">=", zero), test)

    def _unsigned(self, expr: Expr) -> Expr:
        return self.value(expr, DType.UINT64)
