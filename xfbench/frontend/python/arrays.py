"""NumPy's functions that make, reshape, reduce and multiply arrays. They join `library`'s table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from xfbench import limits
from xfbench.frontend.python.arithmetic import stretched
from xfbench.frontend.python.indexing import Indexing, offset, permuted
from xfbench.frontend.python.library import FUNCTIONS, dtype_of, flag, number, reads, written_to
from xfbench.frontend.python.reductions import Reductions, summed_type
from xfbench.frontend.python.values import (
    Lengths,
    Refusal,
    Shape,
    Thing,
    Value,
    constant,
    derived,
    numeric,
    scalar,
    storage,
)
from xfbench.frontend.typing.promotion import Weak, promote
from xfbench.ir.affine import integer_value, simplify
from xfbench.ir.expr import ONE, ZERO, Cast, Const, Expr, Select, compare
from xfbench.ir.types import BOOL, DType

_ALL = slice(None)
#: The functions that are methods of an array too.
METHODS = (
    "sum", "prod", "min", "max", "any", "all", "mean", "var", "std", "argmin", "argmax", "dot",
    "copy", "astype", "transpose", "swapaxes", "reshape", "clip", "round", "conj", "conjugate",
    "trace", "cumsum", "fill",
)  # fmt: skip


def _shape(tools: Indexing, thing: Thing) -> Shape:
    parts = thing if isinstance(thing, tuple) else (thing,)
    limits.enforce("The number of axes", len(parts), limits.AXES)
    shape = tuple(tools.arithmetic.integer(part, "A length") for part in parts)
    if not shape or any((integer_value(length) or 0) < 0 for length in shape):
        raise Refusal("An array needs at least one axis, and no negative length.")
    for length in shape:
        tools.sizes.require(0, length)
    return shape


def _filled(tools: Indexing, shape: Shape, fill: Thing, dtype: DType) -> Value:
    """A new array. Without a value to `fill` it, nothing is stored in it."""
    value = constant(0) if fill is None else tools.arithmetic.cast(numeric(fill), dtype)
    made = tools.arithmetic.fitted(value, Value(shape, dtype, value.at))
    return replace(made, kind=dtype, blank=fill is None)


def _new(fill: Thing, tools: Indexing, /, shape: Thing, dtype: Thing = None) -> Value:
    made = _filled(tools, _shape(tools, shape), fill, dtype_of(dtype) or DType.FLOAT64)
    return replace(made, sources=shape.sources) if isinstance(shape, Lengths) else made


def _new_like(fill: Thing, tools: Indexing, a: Thing, /, dtype: Thing = None) -> Value:
    tools.parameters.need_axes(numeric(a), 1)
    tools.observe(a)
    made = _filled(tools, a.shape, fill, dtype_of(dtype) or a.dtype)
    return replace(made, sources=a.sources)


for _name, _fill in (("zeros", constant(0)), ("ones", constant(1)), ("empty", None)):
    FUNCTIONS[f"numpy.{_name}"] = partial(_new, _fill)
    FUNCTIONS[f"numpy.{_name}_like"] = partial(_new_like, _fill)
FUNCTIONS["numpy.ndarray"] = FUNCTIONS["numpy.empty"]


@reads("numpy.full")
def _full(tools: Indexing, shape: Thing, fill_value: Thing, dtype: Thing = None) -> Value:
    return _new(fill_value, tools, shape, dtype or numeric(fill_value).dtype)


@reads("numpy.full_like")
def _full_like(tools: Indexing, a: Thing, fill_value: Thing, dtype: Thing = None) -> Value:
    return _new_like(numeric(fill_value), tools, a, dtype)


@reads("numpy.fill")
def _fill_in_place(tools: Indexing, a: Thing, value: Thing, /) -> None:
    tools.parameters.need_axes(numeric(a), 1)
    written_to(tools, number(tools, value), a)


@reads("numpy.eye", "numpy.identity")
def _eye(tools: Indexing, n: Thing, /, *, dtype: Thing = None) -> Value:
    ones = Value(_shape(tools, (n, n)), BOOL, lambda at: compare(at[0], "==", at[1]))
    return tools.arithmetic.cast(ones, dtype_of(dtype) or DType.FLOAT64)


@reads("numpy.arange")
def _arange(tools: Indexing, /, *ends: Thing, dtype: Thing = None) -> Value:
    if not 1 <= len(ends) <= 3:
        raise Refusal("`np.arange` takes one to three integers.")
    items = FUNCTIONS["builtins.range"](tools, *ends)
    start, _, step = items.span
    own = dtype_of(dtype) or DType.INT64
    return Value((items.length,), own, lambda at: Cast(own, offset(start, step, at[0])))


@reads("numpy.linspace")
def _linspace(
    tools: Indexing, start: Thing, stop: Thing, num: Thing, *, dtype: Thing = None
) -> Value:
    arithmetic, (length,) = tools.arithmetic, _shape(tools, (num,))
    start, stop = number(tools, start), number(tools, stop)
    own = storage(promote(promote(start.kind, stop.kind), Weak.FLOAT))
    start, stop = (arithmetic.cast(end, own) for end in (start, stop))
    if not tools.sizes.require(2, length):
        raise Refusal("`np.linspace` is read for two or more points.")
    step = arithmetic.operator("/", arithmetic.operator("-", stop, start), scalar(length - 1))
    counts = Value((length,), own, lambda at: Cast(own, at[0]))
    points = arithmetic.operator("+", arithmetic.operator("*", counts, step), start)
    is_last = Value((length,), BOOL, lambda at: compare(at[0], "==", length - 1))
    if not (wanted := dtype_of(dtype) or own).is_inexact:
        raise Refusal("`np.linspace` in whole numbers is not read.")
    return arithmetic.cast(arithmetic.choice(is_last, stop, points, own), wanted)


def table(tools: Indexing, rows: Thing, dtype: DType | None = None) -> Value:
    """A nest of lists as an array. Without `dtype`, numbers of Python's stay so."""
    if not isinstance(rows, tuple):
        return tools.program.cheap(numeric(rows))
    if not rows:
        raise Refusal("An empty list is not read.")
    parts = [table(tools, row) for row in rows]
    for other in parts[1:]:
        if other.rank != parts[0].rank:
            raise Refusal("The rows of an array must have the same shape.")
        for ours, theirs in zip(parts[0].shape, other.shape, strict=True):
            tools.sizes.agree(ours, theirs)
    is_weak = all(part.weak for part in parts)
    kind = dtype or reduce(promote, (part.kind if is_weak else part.dtype for part in parts))

    def pick(index: Expr, at: Sequence[Expr], low: int, high: int) -> Expr:
        if high - low == 1:
            element = parts[low].at(at)
            is_plain = parts[low].kind is kind or (is_weak and not dtype)
            return element if is_plain else Cast(storage(kind), element)
        middle = (low + high) // 2
        if (known := integer_value(index)) is not None:
            return pick(index, at, *((low, middle) if known < middle else (middle, high)))
        sides = pick(index, at, low, middle), pick(index, at, middle, high)
        return Select(compare(index, "<", middle), *sides)

    shape = (Const(len(parts)), *parts[0].shape)
    return derived(shape, kind, lambda at: pick(at[0], at[1:], 0, len(parts)), *parts)


@reads("numpy.array", "numpy.copy", "numpy.astype")
def _array(tools: Indexing, a: Thing, /, dtype: Thing = None) -> Value:
    if isinstance(a, tuple):
        return table(tools, a, dtype_of(dtype) or table(tools, a).dtype)
    return tools.arithmetic.cast(numeric(a, masked=True), dtype_of(dtype) or a.dtype)


@reads("numpy.asarray")
def _asarray(tools: Indexing, a: Thing, /, dtype: Thing = None) -> Value:
    is_same = isinstance(a, Value) and a.rank and dtype_of(dtype) in (None, a.kind)
    return numeric(a) if is_same else _array(tools, a, dtype)


@reads("numpy.transpose")
def _transpose(tools: Indexing, a: Thing, /, *order: Thing, axes: Thing = None) -> Value:
    given = axes or (order[0] if len(order) == 1 and isinstance(order[0], tuple) else order)
    tools.parameters.need_axes(numeric(a), len(given) or 2 * tools.parameters.is_guessed(a))
    found = [Reductions(tools).axis(a, axis) for axis in given] or list(range(a.rank))[::-1]
    if sorted(found) != list(range(a.rank)):
        raise Refusal("A transposition must name each axis once.")
    return permuted(a, found)


@reads("numpy.swapaxes")
def _swapaxes(tools: Indexing, a: Thing, axis1: Thing, axis2: Thing) -> Value:
    one, other = (Reductions(tools).axis(numeric(a), axis) for axis in (axis1, axis2))
    return permuted(a, [{one: other, other: one}.get(axis, axis) for axis in range(a.rank)])


@reads("numpy.flip")
def _flip(tools: Indexing, m: Thing, axis: Thing = None) -> Value:
    axes = Reductions(tools).axes(numeric(m), axis)
    backwards = slice(None, None, constant(-1))
    return tools.subscript(m, tuple(backwards if n in axes else _ALL for n in range(m.rank)))


@reads("numpy.roll")
def _roll(tools: Indexing, a: Thing, shift: Thing, axis: Thing = None) -> Value:
    axes = Reductions(tools).axes(numeric(a), axis)
    if len(axes) != 1:
        raise Refusal("`np.roll` is read along one axis. Give `axis=`.")
    (n,), by = axes, tools.held(shift, "A shift")
    length, known = a.shape[n], integer_value(by)
    tools.sizes.measure(length)
    is_near = known is not None and tools.sizes.require(abs(known), length)

    def at(indices: Sequence[Expr]) -> Expr:
        index = simplify(indices[n] - by)
        if not is_near:
            index = index % length
        elif (known or 0) > 0:
            index = Select(compare(index, "<", 0), simplify(index + length), index)
        else:
            index = Select(compare(index, ">=", length), simplify(index - length), index)
        return a.at([*indices[:n], index, *indices[n + 1 :]])  # type: ignore[no-any-return]

    return derived(a.shape, a.kind, at, a)


def _along(tools: Indexing, a: Value, axis: int, item: Thing) -> Value:
    return tools.subscript(a, (*[_ALL] * axis, item))


@reads("numpy.diff")
def _diff(tools: Indexing, a: Thing, *, axis: Thing = None) -> Value:
    a = tools.program.cheap(numeric(a))
    n = Reductions(tools).axis(a, axis or constant(-1))
    ends = slice(constant(1), None), slice(None, constant(-1))
    later, earlier = (_along(tools, a, n, end) for end in ends)
    return tools.arithmetic.operator("!=" if a.kind is BOOL else "-", later, earlier)


@reads("numpy.cumsum")
def _cumsum(tools: Indexing, a: Thing, axis: Thing = None) -> Value:
    program, axes = tools.program, Reductions(tools).axes(numeric(a), axis)
    if len(axes) != 1:
        raise Refusal("`np.cumsum` is read along one axis. Give `axis=`.")
    sums = program.stored(tools.arithmetic.cast(a, summed_type(a.dtype)))
    with program.loop(program.invent("k"), ONE, sums.shape[axes[0]]) as k:
        own, before = (_along(tools, sums, axes[0], scalar(index)) for index in (k, k - 1))
        program.change(own, tools.arithmetic.operator("+", before, own), str(sums.base))
    return sums


@reads("numpy.expand_dims")
def _expand_dims(tools: Indexing, a: Thing, axis: Thing) -> Value:
    tools.parameters.need_rank(numeric(a))
    wider = stretched(a, (ONE, *a.shape))
    return tools.subscript(a, (*[_ALL] * Reductions(tools).axis(wider, axis), None))


@reads("numpy.reshape")
def _reshape(tools: Indexing, a: Thing, shape: Thing, /, *more: Thing) -> Value:
    tools.parameters.need_rank(numeric(a))
    parts = (shape, *more) if more or not isinstance(shape, tuple) else shape
    wanted = [tools.arithmetic.integer(part, "A length") for part in parts]
    long = [length for length in a.shape if length != ONE]
    asked = [length for length in wanted if length != ONE]
    if len(long) != len(asked) or [integer_value(length) for length in asked].count(-1) > 1:
        raise Refusal("`reshape` is read where it only adds or drops axes of one element.")
    for ours, theirs in zip(long, asked, strict=True):
        if integer_value(theirs) != -1:
            tools.sizes.agree(ours, theirs)
    if any(length == ONE for length in a.shape):
        a = tools.subscript(a, tuple(constant(0) if n == ONE else _ALL for n in a.shape))
    if not long:
        raise Refusal("`reshape` of one element is not read.")
    return tools.subscript(a, tuple(None if length == ONE else _ALL for length in wanted))


def _triangle(op: str, tools: Indexing, m: Thing, /, k: Thing = None) -> Value:
    tools.parameters.need_axes(numeric(m), 2)
    gap = ZERO if k is None else tools.held(k, "A diagonal")
    kept = Value(m.shape, BOOL, lambda at: compare(at[-1], op, simplify(at[-2] + gap)))
    return tools.arithmetic.choice(kept, m, constant(False), m.dtype)


FUNCTIONS |= {"numpy.triu": partial(_triangle, ">="), "numpy.tril": partial(_triangle, "<=")}


def _summed(
    op: str,
    tools: Indexing,
    /,
    a: Thing,
    axis: Thing = None,
    dtype: Thing = None,
    *,
    keepdims: Thing = False,
) -> Value:
    arguments = numeric(a, masked=True), axis, flag(keepdims, "keepdims="), dtype_of(dtype)
    reductions = Reductions(tools)
    return reductions.mean(*arguments) if op == "mean" else reductions.reduced(op, *arguments)


def _chosen(
    op: str, tools: Indexing, /, a: Thing, axis: Thing = None, *, keepdims: Thing = False
) -> Value:
    if op.startswith("arg"):
        return Reductions(tools).position(op[3:], a, axis, flag(keepdims, "keepdims="))
    return _summed(op, tools, a, axis, keepdims=keepdims)


FUNCTIONS |= {f"numpy.{n}": partial(_summed, n) for n in ("sum", "mean")}
FUNCTIONS |= {"numpy.prod": partial(_summed, "product")}
FUNCTIONS |= {
    f"numpy.{n}": partial(_chosen, n) for n in ["min", "max", "any", "all", "argmin", "argmax"]
}
FUNCTIONS |= {f"numpy.a{n}": partial(_chosen, n) for n in ("min", "max")}


@reads("numpy.count_nonzero")
def _count_nonzero(tools: Indexing, a: Thing, axis: Thing = None) -> Value:
    return _summed("sum", tools, tools.arithmetic.truth(numeric(a, masked=True)), axis)


@reads("builtins.sum")
def _python_sum(tools: Indexing, items: Thing, /) -> Value:
    """Python's own, which adds in the type of the terms."""
    if isinstance(items, tuple):
        return reduce(partial(tools.arithmetic.operator, "+"), items, constant(0))
    dtype = None if numeric(items).kind is BOOL else items.dtype
    return Reductions(tools).reduced("sum", items, constant(0), False, dtype)


@reads("numpy.var")
def _var(
    tools: Indexing, a: Thing, axis: Thing = None, *, ddof: Thing = None, keepdims: Thing = False
) -> Value:
    lost = scalar(ZERO if ddof is None else tools.held(ddof, "ddof="))
    return Reductions(tools).variance(a, axis, flag(keepdims, "keepdims="), lost)


@reads("numpy.std")
def _std(
    tools: Indexing, a: Thing, axis: Thing = None, *, ddof: Thing = None, keepdims: Thing = False
) -> Thing:
    return FUNCTIONS["numpy.sqrt"](tools, _var(tools, a, axis, ddof=ddof, keepdims=keepdims))


@reads("numpy.linalg.norm")
def _norm(tools: Indexing, x: Thing, *, axis: Thing = None, keepdims: Thing = False) -> Thing:
    total = _summed("sum", tools, Reductions(tools).squared(numeric(x)), axis, keepdims=keepdims)
    return FUNCTIONS["numpy.sqrt"](tools, total)


@reads("numpy.matmul")
def _matmul(tools: Indexing, a: Thing, b: Thing, /, out: Thing = None) -> Value:
    return written_to(tools, Reductions(tools).matmul(numeric(a), numeric(b)), out)


@reads("numpy.dot")
def _dot(tools: Indexing, a: Thing, b: Thing, out: Thing = None) -> Value:
    return written_to(tools, Reductions(tools).matmul(numeric(a), numeric(b), stacks=False), out)


def _outer(name: str, tools: Indexing, a: Thing, b: Thing, /) -> Thing:
    for value in (a, b):
        tools.parameters.need_axes(numeric(value), 1)
    return FUNCTIONS[f"numpy.{name}"](tools, tools.subscript(a, (..., *[None] * b.rank)), b)


for _name in ("add", "subtract", "multiply", "divide", "minimum", "maximum"):
    FUNCTIONS[f"numpy.{_name}.outer"] = partial(_outer, _name)


@reads("numpy.outer")
def _outer_product(tools: Indexing, a: Thing, b: Thing) -> Thing:
    if max(numeric(a).rank, numeric(b).rank) > 1:
        raise Refusal("`np.outer` is read of vectors.")
    return _outer("multiply", tools, a, b)


@reads("numpy.einsum")
def _einsum(
    tools: Indexing, spec: Thing, /, *operands: Thing, optimize: Thing = None, out: Thing = None
) -> Value:
    if not isinstance(spec, str):
        raise Refusal("`np.einsum` is read with its subscripts as a string.")
    made = Reductions(tools).einsum(spec, [numeric(operand) for operand in operands])
    # With one operand and no sum, NumPy gives a view.
    is_view = len(operands) == 1 and made.rank and not made.costly
    return written_to(tools, replace(made, base=operands[0].base) if is_view else made, out)


@reads("numpy.trace")
def _trace(tools: Indexing, a: Thing) -> Value:
    return _summed("sum", tools, Reductions(tools).einsum("ii->i", [numeric(a)]))
