"""NumPy's reductions and contractions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import mul

from xfbench.frontend.python.arithmetic import call, rounded
from xfbench.frontend.python.indexing import Indexing
from xfbench.frontend.python.values import Refusal, Thing, Value, derived, numeric, scalar, storage
from xfbench.frontend.typing.promotion import promote
from xfbench.ir.expr import ONE, ZERO, Call, Cast, Const, Expr, Select, Var, compare
from xfbench.ir.types import BOOL, DType

Term = Callable[[Sequence[Expr]], Expr]


class Reductions:
    """Builds values that hold reductions. Each use of an element gets loops of its own."""

    def __init__(self, indexing: Indexing) -> None:
        self.arithmetic, self.parameters = indexing.arithmetic, indexing.parameters
        self.program, self.sizes = indexing.program, indexing.sizes

    def axis(self, value: Value, thing: Thing) -> int:
        """The number of an axis, which may count from the end."""
        number = self.parameters.known(thing, "An axis")
        self.parameters.need_axes(value, number + 1 if number >= 0 else -number)
        return number % value.rank

    def axes(self, value: Value, thing: Thing) -> list[int]:
        """The axes that `axis=` names."""
        if thing is None:
            self.parameters.need_axes(value, 1)
            return list(range(value.rank))
        if value.mask:
            numeric(value)
        found = [self.axis(value, one) for one in (thing if isinstance(thing, tuple) else [thing])]
        if len(set(found)) < len(found):
            raise Refusal("An axis is named twice.")
        return sorted(found)

    def _over(self, op: str, names: Sequence[str], lengths: Sequence[Expr], term: Term) -> Expr:
        self.sizes.measure(*lengths)
        ranges = {name: (ZERO, length) for name, length in zip(names, lengths, strict=True)}
        body = term([Var(name) for name in names])
        return self.program.built.reduce(op, ranges, body) if ranges else body

    def _along(self, op: str, value: Value, axes: Sequence[int], keep: bool) -> Value:
        """`op` in the type of `value`. The least and the greatest are NaN if a term is."""
        lengths = [value.shape[axis] for axis in axes]
        spreads = op in ("min", "max") and value.dtype.is_inexact
        if op in ("min", "max"):
            value = self.program.cheap(numeric(value))
            if not all(self.sizes.require(1, length) for length in lengths):
                raise Refusal(f"NumPy has no `{op}` of nothing, and this axis may be empty.")
            if value.kind is BOOL:
                op = "all" if op == "min" else "any"

        def at(indices: Sequence[Expr]) -> Expr:
            def term(loops: Sequence[Expr]) -> Expr:
                full = [index for n, index in enumerate(indices) if not (keep and n in axes)]
                for axis, loop in zip(axes, loops, strict=True):
                    full.insert(axis, loop)
                if not value.mask:
                    return value.at(full)
                idle = value.dtype.number(op in ("product", "all"))
                return Select(value.mask.at(full), value.at(full), Const(idle))

            names = [self.program.invent("k") for _ in axes]
            found = self._over(op, names, lengths, term)
            if not spreads:
                return rounded(found, value.dtype)
            names = [self.program.invent(f"{name}_nan") for name in names]
            test = self._over("any", names, lengths, lambda at: Call("isnan", (term(at),)))
            return Select(test, Const(math.nan), found)

        lengths_left = (ONE if n in axes else length for n, length in enumerate(value.shape))
        shape = tuple(length for n, length in enumerate(lengths_left) if keep or n not in axes)
        return replace(derived(shape, value.kind, at, value), costly=True)

    def reduced(self, op: str, value: Value, axis: Thing, keep: bool, dtype: DType | None) -> Value:
        """One of the kernel's reductions. Sums and products of small integers are widened."""
        axes = self.axes(value, axis)
        if op in ("any", "all"):
            value = self.arithmetic.truth(value)
        elif op in ("sum", "product"):
            if dtype is BOOL:
                raise Refusal(f"A {op} in truth values is not read. Use `any` or `all`.")
            value = self.arithmetic.cast(value, dtype or summed_type(value.dtype))
        return self._along(op, value, axes, keep)

    def _count(self, value: Value, axis: Thing) -> Value:
        if value.mask:
            return self.arithmetic.cast(
                self.reduced("sum", value.mask, None, False, None), _inexact(value).real.arithmetic
            )
        lengths = (self.sizes.clamped(value.shape[n]) for n in self.axes(value, axis))
        return scalar(reduce(mul, lengths, ONE) if axis == () else reduce(mul, lengths))

    def mean(self, value: Value, axis: Thing, keep: bool, dtype: DType | None) -> Value:
        """`numpy.mean`."""
        if dtype and not dtype.is_inexact:
            raise Refusal("A mean in whole numbers is not read.")
        dtype = dtype or _inexact(value)
        total = self.reduced("sum", value, axis, keep, dtype.arithmetic)
        return self._share(total, self._count(value, axis), dtype)

    def _share(self, total: Value, count: Value, dtype: DType) -> Value:
        """`total / count` as a `dtype`, which need not hold the count."""
        cast, divided = self.arithmetic.cast, partial(self.arithmetic.operator, "/")
        if not dtype.is_half:
            return divided(total, count)
        return cast(divided(cast(total, dtype.arithmetic), count), dtype)

    def variance(self, value: Value, axis: Thing, keep: bool, ddof: Value) -> Value:
        """`numpy.var`."""
        arithmetic, value = self.arithmetic, self.program.cheap(numeric(value))
        gap = arithmetic.operator("-", value, self.mean(value, axis, True, None))
        total = self.reduced("sum", self.squared(gap), axis, keep, None)
        count = self._count(value, axis)
        if ddof.number != 0:
            count = arithmetic.operator("-", count, ddof)
            count = arithmetic.mapped(lambda n: Call("max", (n, ZERO)), count.kind, count)
        return self._share(total, count, total.dtype)

    def squared(self, value: Value) -> Value:
        """The square of the magnitude."""
        value = self.arithmetic.cast(self.program.cheap(value), _inexact(value))
        if value.dtype.is_complex:
            value = self.arithmetic.ufunc("absolute", call("abs"), [value])
        return self.arithmetic.operator("*", value, value)

    def position(self, op: str, value: Value, axis: Thing, keep: bool) -> Value:
        """`argmin` or `argmax`: the first index of the extreme, or of a NaN."""
        value = self.program.cheap(numeric(value))
        axes = self.axes(value, axis)
        if len(axes) != 1:
            raise Refusal(f"`arg{op}` is read along one axis. Give `axis=`.")
        top = self.program.stored(self._along(op, value, axes, True))

        def at(indices: Sequence[Expr]) -> Expr:
            own = value.at(indices)
            found = compare(own, "==", top.at([*indices[:n], ZERO, *indices[n + 1 :]]))
            if value.dtype.is_inexact:
                found = compare(found, "or", Call("isnan", (own,)))
            return Cast(DType.INT64, Select(found, indices[n], value.shape[n] - 1))

        (n,) = axes
        return self._along("min", Value(value.shape, DType.INT64, at), axes, keep)

    def contract(
        self, values: Sequence[Value], terms: Sequence[Sequence[str]], output: Sequence[str]
    ) -> Value:
        """A sum of products, as `einsum`. A label that starts with a dot broadcasts."""
        lengths: dict[str, Expr] = {}
        for value, term in zip(values, terms, strict=True):
            for label, length in zip(term, value.shape, strict=True):
                if label.startswith("."):
                    both = (lengths.get(label, ONE),), (length,)
                    (lengths[label],) = self.arithmetic.common_shape(*both)
                else:
                    self.sizes.agree(lengths.setdefault(label, length), length)
        dtype = storage(reduce(promote, (value.kind for value in values)))
        if dtype is BOOL:
            raise Refusal("A product of matrices of truth values is not read.")
        summed = [label for label in lengths if label not in output]
        factors = [self.program.cheap(value) for value in values]

        def at(indices: Sequence[Expr]) -> Expr:
            def term(loops: Sequence[Expr]) -> Expr:
                known = dict(zip((*output, *summed), (*indices, *loops), strict=True))
                parts = [_element(v, own, known) for v, own in zip(factors, terms, strict=True)]
                first = self.arithmetic.in_type(dtype, parts[:2])
                return reduce(mul, [*first, *parts[2:]])

            names = [self.program.invent(label) for label in summed]
            total = self._over("sum", names, [lengths[label] for label in summed], term)
            return rounded(total, dtype)

        made = derived(tuple(lengths[label] for label in output), dtype, at, *factors)
        return replace(made, costly=bool(summed))

    def matmul(self, a: Value, b: Value, stacks: bool = True) -> Value:
        """`a @ b`, or without `stacks` `numpy.dot`."""
        self.parameters.need_rank(a)
        self.parameters.need_rank(b)
        outer = [[f".{n}" for n in range(v.rank - 2, 0, -1)] for v in (a, b)]
        if not stacks:
            outer[1] = [f"{label}'" for label in outer[1]]
        rows, columns = ["i"] * (a.rank > 1), ["j"] * (b.rank > 1)
        terms = [*outer[0], *rows, "k"], [*outer[1], "k", *columns]
        output = [*max(outer, key=len), *rows] if stacks else [*outer[0], *rows, *outer[1]]
        return self.contract([a, b], terms, [*output, *columns])

    def einsum(self, spec: str, values: Sequence[Value]) -> Value:
        """`numpy.einsum`."""
        left, arrow, right = spec.replace(" ", "").replace("...", ".").partition("->")
        texts, letters = left.split(","), left.replace(",", "").replace(".", "")
        is_plain = all(t.count(".") < 2 for t in (*texts, right)) and (letters + "a").isalpha()
        if len(texts) != len(values) or not is_plain:
            raise Refusal(f"{spec!r} is no einsum of {len(values)} operands.")
        for value, text in zip(values, texts, strict=True):
            self.parameters.need_axes(value, len(text.replace(".", "")))
            if "." not in text and value.rank > len(text):
                raise Refusal(f"{text!r} names {len(text)} axes of an array with {value.rank}.")
        extra = [v.rank - len(t.replace(".", "")) for v, t in zip(values, texts, strict=True)]
        if not arrow:
            right = "." + "".join(sorted(c for c in set(letters) if letters.count(c) == 1))
        is_whole = "." in right or not any(extra)
        if len(set(right)) < len(right) or not set(right) <= {*letters, "."} or not is_whole:
            raise Refusal(f"The output of {spec!r} does not fit its operands.")
        terms = [_labels(text, count) for text, count in zip(texts, extra, strict=True)]
        return self.contract(values, terms, _labels(right, max(extra)))


def summed_type(dtype: DType) -> DType:
    """The type in which NumPy adds up an array."""
    if dtype.is_inexact:
        return dtype
    return DType.UINT64 if dtype.is_integer and not dtype.is_signed else DType.INT64


def _labels(text: str, dotted: int) -> list[str]:
    dots = [f".{n}" for n in range(dotted, 0, -1)]
    return [label for letter in text for label in (dots if letter == "." else [letter])]


def _element(value: Value, labels: Sequence[str], known: Mapping[str, Expr]) -> Expr:
    pairs = zip(labels, value.shape, strict=True)
    return value.at([ZERO if length == ONE else known[label] for label, length in pairs])


def _inexact(value: Value) -> DType:
    return value.dtype if value.dtype.is_inexact else DType.FLOAT64
