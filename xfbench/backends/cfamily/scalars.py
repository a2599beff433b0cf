"""Scalar expressions in C, with the values that their types give them.

Each text knows its C type, so a cast is printed only where C's own conversions would give another
value, or where a signed overflow would be undefined.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from xfbench.backends.cfamily.helpers import PRODUCTS, Helpers
from xfbench.backends.cfamily.literals import cast, literal, part_of
from xfbench.backends.cfamily.syntax import ATOM, Extrema, Text, call, common, infix, prefix
from xfbench.caching import cached
from xfbench.errors import CodegenError
from xfbench.ir.affine import Interval, integer_value, simplify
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
    is_operation,
    operation,
    operator_of,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import COMPARISONS, FLOAT_FUNCTIONS, LOGICAL, RING, Family
from xfbench.ir.tags import GROUP_AXES, HARDWARE_AXES, LOCAL_AXES, Axis
from xfbench.ir.traverse import children, contains
from xfbench.ir.types import BOOL, INDEX, DType
from xfbench.lowering.memory import subscripts
from xfbench.lowering.ranges import fits, span, unwrapped

#: Overflow is undefined in these types, so what may overflow is computed in their unsigned twins.
UNSIGNED = {DType.INT32: DType.UINT32, DType.INT64: DType.UINT64}


def _is_whole(expr: Expr) -> bool:
    """Whether a float is a literal, loop or size that is a whole number."""
    written = as_written(expr)
    return written.dtype is INDEX and (not isinstance(written, Const) or type(written.value) is int)


def _is_plain_cast(expr: Expr) -> bool:
    """Whether `expr` is a conversion that an assignment in C makes too."""
    if not isinstance(expr, Cast) or expr.dtype is BOOL or isinstance(expr.operand, Const):
        return False
    return not any(t.is_complex or t.is_half for t in (expr.dtype, expr.operand.dtype))


@cached()
def is_huge(index: Expr) -> bool:
    """Whether an index is computed from data that may take all of its 64 bits."""
    if isinstance(index, Cast):
        return index.operand.dtype.itemsize == 8 or index.operand.dtype.is_inexact
    return index.dtype is INDEX and any(map(is_huge, children(index)))


def small_power(expr: Expr) -> int | None:
    """The exponent, if `expr` is a power that is better as a product."""
    match expr:
        case Binary("**", _, Const(count)) if count in ([2] if expr.dtype.is_complex else PRODUCTS):
            return int(count.real)
    return None


def written_out(expr: Expr, costly: bool = False) -> Expr:
    """A small power as a product. Unless `costly`, only if the base is a name or an element."""
    count = small_power(expr)
    if count and (costly or isinstance(as_written(children(expr)[0]), Var | Access)):
        expr = base = children(expr)[0]
        for _ in range(count - 1):
            expr *= base
    return expr


@dataclass
class Scalars:
    """Prints expressions for one kernel.

    Attributes:
        index: The type of loops, sizes and offsets.
        factors: A known divisor of some sizes.
        ranges: What is known of the variables in scope, to spare casts and rounding fix-ups.
        used: The variables that the present function has printed.
        packed: The arrays that the present function declares with a vector type.
        volatile_ids: Whether a work item's id is loaded anew at each use.
        counters: For some arrays, other names for the loops in their subscripts.
        subscripted: The array whose subscript is being printed.
        in_bound: Whether a loop's bound is being printed.
    """

    kernel: Kernel
    names: Mapping[str, str]
    index: DType
    helpers: Helpers
    factors: Mapping[str, int]
    ranges: dict[str, Interval]
    used: set[str] = field(default_factory=set)
    packed: set[str] = field(default_factory=set)
    extrema: Extrema = field(default_factory=Extrema)
    local_axes: tuple[Axis, ...] = LOCAL_AXES
    volatile_ids: bool = False
    counters: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    subscripted: str = ""
    in_bound: bool = False

    def value(self, expr: Expr) -> Text:
        """Text with the value of `expr`. An integer may have any C type that holds the value."""
        text = self.loose(expr)
        return text if self._is_value(expr, text) else self._cast(text, self._own(expr))

    def exact(self, expr: Expr) -> Text:
        """As `value`, and of just the type of `expr`, as overloading needs."""
        return self._cast(self.loose(expr), self._own(expr))

    def loose(self, expr: Expr) -> Text:
        """Text that has the value of `expr` once it is converted to its type, as by a store."""
        expr, dtype = self._reduced(expr), self._own(expr)
        match expr:
            case Const(value) | Cast(_, Const(value)):
                if expr.dtype is INDEX and isinstance(value, int) and dtype.number(value) != value:
                    raise CodegenError(f"`{expr!s:.80}` does not fit in 64 bits.")
                return literal(value, dtype, self.helpers)
            case Var(name) if dtype.is_half and name in self.kernel.scalars:
                return self._cast(self._variable(name, dtype.arithmetic), dtype)
            case Cast(_, Var(name, given)) if given.is_half and name in self.kernel.scalars:
                # A scalar of 16 bits is passed as a float32.
                return self._cast(self._variable(name, given.arithmetic), dtype)
            case Var(name):
                return self._variable(name, dtype)
            case Access():
                return self.element(expr)
            case Cast(_, operand) if _is_plain_cast(expr):
                whole = dtype.is_integer and operand.dtype.is_integer
                cuts = whole and operand.dtype.itemsize >= expr.dtype.itemsize
                return self._whole(operand) if cuts else self.value(operand)
            case Cast(_, operand):
                return self._cast(self.value(operand), dtype)
            case Select(condition):
                branches = self._operands(expr, children(expr)[1:])
                parts = (text.within(1) for text in (self.value(condition), *branches))
                own = dtype if dtype.is_half else common(*(b.dtype for b in branches))
                return Text("{} ? {} : {}".format(*parts), 0, own)
            case Binary() | Unary() | Call():
                _require_meaning(expr)
                return self._call(expr) if isinstance(expr, Call) else self._operation(expr)
        raise CodegenError(f"No code can be generated for `{expr}`.")

    def assignment(self, target: Access, value: Expr) -> str:
        """The statement `target = value`, with an operator such as `+=` where that is the same."""
        cell = self.element(target).code
        inner = children(value)[0] if _is_plain_cast(value) else value
        is_real = isinstance(inner, Binary) and not inner.dtype.is_complex
        if is_real and is_operation(inner, *RING) and as_written(children(inner)[0]) == target:
            left, right = self._operands(inner, children(inner), cast_last=True)
            if left.code == cell:
                return f"{cell} {operation(inner)}= {right.code};"
        return f"{cell} = {self.loose(value).code};"

    def bound(self, expr: Expr, positive: bool = False) -> Text:
        """A loop's start or stop. If `positive`, any value below 1 is as good as 0."""
        if not self.in_bound:
            return replace(self, in_bound=True).bound(expr, positive)
        if positive and is_operation(expr, "min") and contains(expr, "//"):
            args = (self._cast(self.bound(arg, True), self.index) for arg in children(expr))
            return self.extrema.call(self.helpers.builtin("min", self.index), args)
        if positive and is_operation(expr, "//") and self._span(children(expr)[1])[0] > 0:
            return infix("/", *self._operands(expr, children(expr)))
        return self.value(expr)

    def element(self, access: Access) -> Text:
        """The element as something that can be assigned."""
        array = self.kernel.arrays[access.name]
        for index in (index for index in access.indices if index.dtype is not INDEX):
            raise CodegenError(f"`{index}` is used as an index, but its type is {index.dtype}.")
        if access.name not in self.packed:
            return self._subscripted(access, subscripts(array, access.indices))
        vector, lane = self.row(access).code, simplify(access.indices[-1], self.ranges)
        number = integer_value(lane)
        if number is not None and 0 <= number < (integer_value(array.shape[-1]) or 0):
            return Text(self.helpers.dialect.lane(vector, number), ATOM, access.dtype)
        lanes = f"(({self.helpers.c_type(access.dtype)} *) &{vector})"
        return Text(f"{lanes}[{self.loose(lane).code}]", ATOM, access.dtype)

    def row(self, access: Access) -> Text:
        """The vector that holds an element of a `packed` array."""
        return self._subscripted(access, access.indices[:-1])

    def _subscripted(self, access: Access, indices: Iterable[Expr]) -> Text:
        inside = self
        if self.counters or self.in_bound:
            inside = replace(self, subscripted=access.name, in_bound=False)
        texts = (f"[{inside.loose(simplify(index, self.ranges)).code}]" for index in indices)
        return Text(self.names[access.name] + "".join(texts), ATOM, access.dtype)

    def _variable(self, name: str, dtype: DType) -> Text:
        if name in HARDWARE_AXES:
            axis, dialect = Axis(name), self.helpers.dialect
            template = dialect.group_id if axis.is_group else dialect.local_id
            number = (GROUP_AXES if axis.is_group else self.local_axes).index(axis)
            if self.volatile_ids and not axis.is_group:
                template = f"(size_t volatile){{{{{template}}}}}"
            return Text(template.format(number), ATOM, DType.UINT64)
        self.used.add(name)
        own = self.counters.get(self.subscripted, {}).get(name, self.names[name])
        return Text(own, ATOM, dtype)

    def _own(self, expr: Expr) -> DType:
        """The C type that stands for the type of `expr`."""
        return self.index if expr.dtype is INDEX else expr.dtype

    def _cast(self, text: Text, dtype: DType) -> Text:
        return cast(text, dtype, self.helpers)

    def _span(self, expr: Expr) -> Interval:
        low, high = span(expr, self.ranges)
        least, most = (expr.dtype if isinstance(expr, Cast) else self._own(expr)).range
        return max(low, least), min(high, most)

    def _reduced(self, expr: Expr) -> Expr:
        """`expr` without what does nothing at its top, and with a small power written out."""
        if isinstance(expr, Cast) and expr.operand.dtype is expr.dtype:
            return self._reduced(expr.operand)
        if isinstance(expr, Call) and expr.function in ("min", "max") and expr.dtype is INDEX:
            (low, high), (least, most) = map(self._span, expr.args)
            if high <= least or most <= low:
                return self._reduced(expr.args[(high <= least) == (expr.function == "max")])
        return written_out(expr) if isinstance(expr, Binary) and expr.op == "**" else expr

    def _is_value(self, expr: Expr, text: Text) -> bool:
        """Whether the `loose` text of `expr` has its value as it stands."""
        if text.dtype is self._own(expr):
            return True
        expr = self._reduced(expr)
        if expr.dtype.is_inexact or text.dtype.is_inexact:
            return False
        if _is_plain_cast(expr) or (
            is_operation(expr, *RING, "~", "<<") and expr.dtype is not INDEX
        ):
            whole = unwrapped(expr, self.ranges)
            return fits(whole, expr.dtype) and fits(whole, text.dtype)
        return True

    def _whole(self, expr: Expr) -> Text:
        """As `loose`, but an integer has the right low bits: it is not left as a float."""
        text = self.loose(expr)
        is_float = text.dtype.is_inexact and not expr.dtype.is_inexact
        return self._cast(text, self._own(expr)) if is_float else text

    def _operands(self, expr: Expr, parts: Sequence[Expr], cast_last: bool = False) -> list[Text]:
        """The `parts` of `expr`, with as few casts as make C compute it in a type that is right."""
        own = self._own(parts[0])
        if own.is_complex or own.is_half:
            return [self.value(part) for part in parts]
        wanted = common(own)
        wraps = own.is_integer and expr.dtype is not INDEX and is_operation(expr, *RING)
        chained = [wraps and is_operation(self._reduced(part), *RING) for part in parts]
        # C computes narrow integers as `int`. A chain of + - * need wrap round only at its end.
        texts = [
            self._whole(part) if wanted is own or in_chain else self.value(part)
            for part, in_chain in zip(parts, chained, strict=True)
        ]
        if wraps and wanted in UNSIGNED:
            twin = UNSIGNED[wanted]
            overflowed = any(c and t.dtype is twin for c, t in zip(chained, texts, strict=True))
            if overflowed or not fits(unwrapped(expr, self.ranges), wanted):
                wanted = twin
        found = common(*(text.dtype for text in texts))
        if found is wanted or self._will_do(found, expr, parts, texts):
            return texts
        numbers = reversed(range(len(texts))) if cast_last else range(len(texts))
        for number in sorted(numbers, key=lambda n: not texts[n].code.isdigit()):
            if common(wanted, *(t.dtype for n, t in enumerate(texts) if n != number)) is wanted:
                return [self._cast(t, wanted) if n == number else t for n, t in enumerate(texts)]
        return [self._cast(text, wanted) for text in texts]

    def _will_do(self, dtype: DType, expr: Expr, parts: Sequence[Expr], texts: list[Text]) -> bool:
        """Whether an operation on integers gives the same in the C type `dtype`."""
        allowed = dtype.is_integer if is_operation(expr, *COMPARISONS) else dtype.is_signed
        if not allowed or parts[0].dtype.is_inexact or not all(map(self._is_value, parts, texts)):
            return False
        spans = [self._span(part) for part in parts]
        if is_operation(expr, *RING):
            spans.append(self._span(expr) if expr.dtype is INDEX else unwrapped(expr, self.ranges))
        return all(fits(each, dtype) for each in spans)

    def _promoted(self, expr: Expr) -> Text:
        """`expr` as the operand of an operator that takes its type from it alone."""
        return self.value(expr) if self._own(expr).itemsize < 4 else self.exact(expr)

    def _helper(self, purpose: str, dtype: DType, args: Iterable[Expr]) -> Text:
        convert = self.value if dtype.is_complex else self.loose
        return call(self.helpers.function(purpose, dtype), *map(convert, args), dtype=dtype)

    def _operation(self, expr: Binary | Unary) -> Text:
        op, parts, dtype = expr.op, children(expr), self._own(expr)
        if op in ("+", "-") and self.in_bound and is_huge(expr):
            # Lowering moved these terms here. Past 64 bits, a bound is as good as the last value.
            function = self.helpers.builtin(self.helpers.dialect.saturating[op], dtype)
            return call(function, *map(self.exact, (ZERO, *parts)[-2:]), dtype=dtype)
        if isinstance(expr, Unary):
            if op == "-":
                return prefix(op, *self._operands(expr, parts))
            return prefix("!" if dtype is BOOL else op, self._promoted(expr.operand))
        if op in LOGICAL:
            return infix(op, *map(self.value, parts))
        if op == "**":
            return self._power(expr, dtype)
        if op in ("<<", ">>"):
            low, high = self._span(expr.right)
            if low >= 0 and high < 8 * dtype.itemsize:
                return infix(op, self._promoted(expr.left), self.value(expr.right))
            # C leaves such a count to the device, where NumPy shifts everything out.
            return self._helper("shift_left" if op == "<<" else "shift_right", dtype, parts)
        if dtype.is_complex and op in ("*", "/"):
            return self._helper("multiply" if op == "*" else "divide", dtype, parts)
        if op in ("//", "%") and not (
            dtype.is_integer and self._span(expr.left)[0] >= 0 < self._span(expr.right)[0]
        ):
            return self._helper("floor_div" if op == "//" else "floor_mod", dtype, parts)
        text = infix("/" if op == "//" else op, *self._operands(expr, parts))
        if op in COMPARISONS and expr.left.dtype.is_complex:
            return call(self.helpers.builtin("all" if op == "==" else "any", expr.left.dtype), text)
        return text

    def _power(self, power: Binary, dtype: DType) -> Text:
        parts = children(power)
        if count := small_power(power):
            return self._helper(PRODUCTS[count], dtype, parts[:1])
        if not dtype.is_float:
            return self._helper("power", dtype, parts)
        if all(map(_is_whole, parts)):
            # Unlike `pow`, this is exact while the type holds the result.
            return self._helper("repeated", dtype, parts)
        return call(self.helpers.builtin("pow", dtype), *map(self.exact, parts), dtype=dtype)

    def _call(self, expr: Call) -> Text:
        function, args, own = expr.function, expr.args, self._own(expr.args[0])
        if operator_of(expr).family in (Family.PART, Family.TEST) or function == "conj":
            return self._inspect(function, args[0], own)
        if own is BOOL and function in ("min", "max"):
            return infix("and" if function == "min" else "or", *map(self.value, args))
        if own.is_complex or function == "sign":
            return self._helper(function, own, args)
        if own.is_integer:
            return self.extrema.call(self.helpers.builtin(function, own), map(self.exact, args))
        name = function if function in FLOAT_FUNCTIONS else f"f{function}"
        return call(self.helpers.builtin(name, own), *map(self.exact, args), dtype=own)

    def _inspect(self, function: str, arg: Expr, dtype: DType) -> Text:
        """A function of one value's parts or class."""
        builtin = self.helpers.builtin
        if function in ("isnan", "isinf"):
            if not dtype.is_inexact:
                return Text("0")
            test = call(builtin(function, dtype), self.exact(arg))
            return call(builtin("any", dtype), test) if dtype.is_complex else test
        if dtype.is_complex and function != "conj":
            x, y = (part_of(self.value(arg), part, self.helpers) for part in "xy")
            if function == "abs":
                return call(builtin("hypot", dtype.real), x, y, dtype=dtype.real)
            return x if function == "real" else y
        if dtype.is_complex or (function == "abs" and dtype.is_signed):
            # Some drivers' `abs` takes for granted that it never sees the least value.
            return self._helper(function, dtype, [arg])
        if function == "abs" and dtype.is_float:
            return call(builtin("fabs", dtype), self.exact(arg), dtype=dtype)
        return literal(0, dtype, self.helpers) if function == "imag" else self.value(arg)


def _require_meaning(expr: Binary | Unary | Call) -> None:
    """Refuse what was only found to be a mistake once the types were known."""
    entry, (first, *others) = operator_of(expr), children(expr)
    if entry.family is Family.BITWISE and first.dtype.is_inexact:
        hint = " A power is written `**`." * is_operation(expr, "^")
        raise CodegenError(f"`{expr}` needs integers, not {first.dtype}.{hint}")
    if entry.ordered and first.dtype.is_complex:
        raise CodegenError(f"Complex values have no order, as `{expr}` asks.")
    grows = is_operation(expr, "**", "<<") and abs(integer_value(first) or 0) > 1
    if grows and (integer_value(others[0]) or 0) > 63:
        raise CodegenError(f"The whole number `{expr!s:.80}` is too large for any type.")
