"""The functions of Python, `math` and NumPy that are read, by their full names.

Each takes an `Indexing`, through which it reaches the rest, and then the arguments of the call.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from xfbench.frontend.python.arithmetic import UFUNCS, Formula, call, operator_formula
from xfbench.frontend.python.indexing import Indexing, count
from xfbench.frontend.python.values import (
    Library,
    Refusal,
    Thing,
    Value,
    constant,
    describe,
    numeric,
    scalar,
    storage,
)
from xfbench.frontend.typing.promotion import Kind, Weak, promote
from xfbench.ir.affine import integer_value, simplify
from xfbench.ir.expr import ZERO, Binary, Call, Cast, Const, Expr, Select, Unary, compare
from xfbench.ir.operators import FLOAT_FUNCTIONS
from xfbench.ir.types import BOOL, DTYPES, INDEX, DType

F = TypeVar("F", bound=Callable[..., Thing])
FUNCTIONS: dict[str, Callable[..., Thing]] = {}
CONSTANTS: dict[str, Thing] = {
    **{f"{m}.{n}": constant(getattr(math, n)) for m in ("math", "numpy") for n in ("pi", "e")},
    **{f"{m}.{n}": constant(float(n)) for m in ("math", "cmath", "numpy") for n in ("inf", "nan")},
    **{"math.tau": constant(math.tau), "cmath.pi": constant(math.pi), "numpy.newaxis": None},
    **{f"{module}.{name}": t for module in ("numpy", "numba") for name, t in DTYPES.items()},
    "ml_dtypes.bfloat16": DType.BFLOAT16,
    **{
        f"numpy.{n}": DTYPES[np.dtype(n).name]
        for n in ("bool_", "double", "single", "half", "intp", "int_")
    },
}
PYTHON_TYPES: dict[str, Kind] = {
    "bool": BOOL,
    "int": INDEX,
    "float": Weak.FLOAT,
    "complex": Weak.COMPLEX,
}


def reads(*paths: str) -> Callable[[F], F]:
    """Register what reads the calls of these functions."""

    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(paths, function))
        return function

    return register


def dtype_of(thing: Thing) -> DType | None:
    """The type that `dtype=` names."""
    if thing is None or isinstance(thing, DType):
        return thing
    name = thing.path.removeprefix("builtins.") if isinstance(thing, Library) else thing
    if isinstance(name, str) and name in (*DTYPES, *PYTHON_TYPES):
        return DTYPES.get(name) or DTYPES[np.dtype(name).name]
    raise Refusal(f"This is no type that a kernel has: {describe(thing)}.")


def number(tools: Indexing, thing: Thing) -> Value:
    """`thing`, which must have no axes."""
    if numeric(thing).rank:
        raise Refusal("This takes a number, not an array. NumPy's functions take both.")
    return tools.program.cheap(thing)


@dataclass(frozen=True)
class Items:
    """What a loop runs over: `length` items, or else the integers of a `range`."""

    length: Expr
    item: Callable[[Expr], Thing]
    span: tuple[Expr, Expr, int] | None = None


def _span(start: Expr, stop: Expr, step: int) -> Items:
    def item(position: Expr) -> Value:
        return scalar(simplify(start + step * position))

    return Items(count(start, stop, step), item, (start, stop, step))


@reads("builtins.range", "numba.prange")
def _range(tools: Indexing, a: Thing, b: Thing = None, step: Thing = None, /) -> Items:
    stride = 1 if step is None else tools.parameters.known(step, "The step of a range")
    if not stride:
        raise Refusal("The step of a range cannot be zero.")
    ends = [tools.held(end, "The end of a range") for end in (a, b) if end is not None]
    return _span(ends[0] if ends[1:] else ZERO, ends[-1], stride)


def sequence(tools: Indexing, thing: Thing) -> Items:
    """`thing` as what a loop runs over."""
    if isinstance(thing, Items):
        return thing
    if not isinstance(thing, Value):
        raise Refusal(f"A loop runs over a range, an array or a tuple, not {describe(thing)}.")
    tools.parameters.need_axes(numeric(thing), 1)
    array = tools.program.settled(thing)
    tools.program.iterate_over(array)
    return Items(array.shape[0], lambda at: tools.subscript(array, scalar(at)))


@reads("builtins.reversed")
def _reversed(tools: Indexing, thing: Thing, /) -> Thing:
    if isinstance(thing, tuple):
        return thing[::-1]
    items = sequence(tools, thing)
    last = simplify(items.length - 1)
    if items.span:
        start, _, step = items.span
        return _span(simplify(start + step * last), simplify(start - step), -step)
    return Items(items.length, lambda at: items.item(simplify(last - at)))


@reads("builtins.enumerate")
def _enumerate(tools: Indexing, thing: Thing, /, start: Thing = None) -> Thing:
    first = ZERO if start is None else tools.held(start, "A start")
    if isinstance(thing, tuple):
        return tuple((scalar(simplify(first + n)), item) for n, item in enumerate(thing))
    items = sequence(tools, thing)
    return Items(items.length, lambda at: (scalar(simplify(first + at)), items.item(at)))


@reads("builtins.zip")
def _zip(tools: Indexing, first: Thing, /, *rest: Thing) -> Thing:
    if all(isinstance(thing, tuple) for thing in (first, *rest)):
        return tuple(zip(first, *rest, strict=False))
    parts = [sequence(tools, thing) for thing in (first, *rest)]
    length = simplify(reduce(call("min"), (part.length for part in parts)))
    return Items(length, lambda at: tuple(part.item(at) for part in parts))


@reads("builtins.len")
def _len(tools: Indexing, thing: Thing, /) -> Value:
    if isinstance(thing, tuple):
        return constant(len(thing))
    if isinstance(thing, Items):
        return scalar(tools.sizes.clamped(thing.length))
    tools.parameters.need_axes(numeric(thing), 1)
    return tools.length(thing, 0)


def _extreme(op: str, tools: Indexing, first: Thing, /, *rest: Thing) -> Value:
    """Python's `min` or `max`, which keeps what it has unless the next is strictly better."""
    things = (first, *rest) if rest else first
    if not isinstance(things, tuple) or not things:
        raise Refusal(f"Python's `{op}` is read of several numbers. Of an array, use `np.{op}`.")
    arithmetic = tools.arithmetic

    def better(a: Value, b: Value) -> Value:
        test = arithmetic.operator("<" if op == "min" else ">", b, a)
        if test.number is not None:
            return b if test.number else a
        chosen = arithmetic.choice(test, b, a)
        if a.dtype.is_inexact and not (a.number is not None and a.number == a.number):
            return chosen
        sides = chosen.expr
        assert isinstance(sides, Select)
        made = scalar(Call(op, (sides.otherwise, sides.then)), chosen.kind, sources=chosen.sources)
        return chosen if chosen.kind is BOOL else made

    return reduce(better, [number(tools, thing) for thing in things])


FUNCTIONS |= {f"builtins.{op}": partial(_extreme, op) for op in ("min", "max")}


def _whole(rounding: str, tools: Indexing, thing: Thing, /) -> Value:
    """A number rounded to one of Python's integers."""
    value = number(tools, thing)
    if value.dtype.is_complex:
        raise Refusal("A complex number cannot be rounded to an integer.")
    if (known := value.number) is not None and math.isfinite(known.real):
        return constant((round if rounding == "rint" else getattr(math, rounding))(known.real))
    if value.dtype.is_inexact:
        match value.expr:
            case Binary("/", top, bottom) if (divisor := integer_value(bottom) or 0) > 0:
                is_down = rounding == "floor" or (rounding == "trunc" and tools.sizes.holds(0, top))
                if tools.sizes.is_affine(top) and (is_down or rounding == "ceil"):
                    return scalar((top if is_down else top + (divisor - 1)) // divisor)
        if rounding != "trunc":
            value = tools.arithmetic.mapped(call(rounding), value.kind, value)
    return tools.arithmetic.cast(value, INDEX)


FUNCTIONS |= {f"math.{name}": partial(_whole, name) for name in ("floor", "ceil", "trunc")}
FUNCTIONS |= {"builtins.int": partial(_whole, "trunc"), "builtins.round": partial(_whole, "rint")}


@reads("builtins.float")
def _float(tools: Indexing, thing: Thing, /) -> Value:
    if isinstance(thing, str) and thing.lower().lstrip("+-") in ("inf", "infinity", "nan"):
        return constant(
            math.nan if "a" in thing.lower() else -math.inf if "-" in thing else math.inf
        )
    value = number(tools, thing)
    if value.dtype.is_complex:
        raise Refusal("A complex number is no float. Take its `.real`.")
    if isinstance(known := value.number, int) and abs(known) < 2**1023:
        return constant(float(known))
    return tools.arithmetic.cast(value, Weak.FLOAT)


@reads("builtins.complex")
def _complex(tools: Indexing, real: Thing, imag: Thing = None) -> Value:
    if imag is None:
        return tools.arithmetic.cast(number(tools, real), Weak.COMPLEX)
    turned = tools.arithmetic.operator("*", _float(tools, imag), constant(1j))
    return tools.arithmetic.operator("+", _float(tools, real), turned)


@reads("builtins.bool")
def _bool(tools: Indexing, thing: Thing, /) -> Value:
    return replace(tools.arithmetic.truth(number(tools, thing)), python_bool=True)


@reads("builtins.abs")
def _abs(tools: Indexing, thing: Thing, /) -> Value:
    if not numeric(thing, masked=True).weak:
        return tools.arithmetic.ufunc("absolute", call("abs"), [thing])
    if thing.number is not None:
        return constant(abs(thing.number))
    if thing.kind is BOOL:
        return tools.arithmetic.cast(thing, INDEX)
    return tools.arithmetic.mapped(call("abs"), INDEX if thing.kind is INDEX else Weak.FLOAT, thing)


@reads("builtins.pow")
def _pow(tools: Indexing, base: Thing, exp: Thing) -> Value:
    return tools.arithmetic.operator("**", base, exp)


@reads("builtins.divmod")
def _divmod(tools: Indexing, a: Thing, b: Thing, /) -> tuple[Value, ...]:
    a, b = (tools.program.cheap(numeric(thing)) for thing in (a, b))
    return tuple(tools.arithmetic.operator(op, a, b) for op in ("//", "%"))


def _math(formula: Formula, arity: int, kind: Kind, tools: Indexing, /, *things: Thing) -> Value:
    """A function of `math`, which takes its numbers as Python's floats."""
    if len(things) != arity:
        raise Refusal(f"This is read with {arity} argument{'s' * (arity > 1)}.")
    made = tools.arithmetic.mapped(formula, kind, *(_float(tools, thing) for thing in things))
    return replace(made, python_bool=kind is BOOL)


def _finite(x: Expr) -> Expr:
    return Unary("not", Binary("or", Call("isnan", (x,)), Call("isinf", (x,))))


#: Functions of real numbers that `math` and NumPy both have.
_REAL: dict[str, tuple[Formula, int]] = {
    **{name: (call(name), arity) for name, arity in FLOAT_FUNCTIONS.items()},
    **{"fabs": (call("abs"), 1), "gamma": (call("tgamma"), 1)},
    "pow": (operator_formula("**", 2), 2),
    "degrees": (lambda x: x * Const(180 / math.pi), 1),
    "radians": (lambda x: x * Const(math.pi / 180), 1),
}
_TESTS: dict[str, Formula] = {"isnan": call("isnan"), "isinf": call("isinf"), "isfinite": _finite}
for _name, (_formula, _arity) in _REAL.items():
    if _name not in ("rsqrt", "rint", "tgamma"):
        FUNCTIONS.setdefault(f"math.{_name}", partial(_math, _formula, _arity, Weak.FLOAT))
FUNCTIONS |= {f"math.{name}": partial(_math, test, 1, BOOL) for name, test in _TESTS.items()}


def _complex_math(name: str, tools: Indexing, thing: Thing, /) -> Value:
    return tools.arithmetic.mapped(call(name), Weak.COMPLEX, _complex(tools, thing))


FUNCTIONS |= {f"cmath.{n}": partial(_complex_math, n) for n in ("exp", "sqrt", "log", "sin", "cos")}


def written_to(tools: Indexing, value: Value, out: Thing) -> Value:
    """`value`, or the array `out` after it was assigned there."""
    if out is None:
        return value
    if not numeric(out).base:
        raise Refusal("`out=` takes an array that is in memory.")
    tools.program.change(out, tools.arithmetic.fitted(value, out), out.base)
    return numeric(out)


def _ufunc(
    name: str, formula: Formula, tools: Indexing, /, *things: Thing, out: Thing = None
) -> Value:
    arity = getattr(np, name).nin
    if len(things) == arity + 1 and out is None:
        things, out = things[:-1], things[-1]
    if len(things) != arity:
        raise Refusal(f"`np.{name}` takes {arity} argument{'s' * (arity > 1)}.")
    values = [numeric(thing, masked=True) for thing in things]
    arithmetic = tools.arithmetic
    if name.startswith("logical"):
        values = list(map(arithmetic.truth, values))
    elif name in _REPEATING:
        values = list(map(tools.program.cheap, values))
    elif name.startswith(("bitwise", "invert")) or name.endswith("shift"):
        for value in values:
            tools.parameters.need_integer(value, f"An argument of `np.{name}`")
    is_exact = not any(value.dtype.is_inexact for value in values)
    if is_exact and name in ("maximum", "minimum"):
        formula = call(name[:3])
    elif is_exact and name in ("floor", "ceil", "trunc", "fmod"):
        formula = _truncated_remainder if name == "fmod" else _same
    elif name == "reciprocal" and is_exact:
        raise Refusal("`np.reciprocal` of integers is not read.")
    return written_to(tools, arithmetic.ufunc(name, formula, values), out)


def _same(x: Expr) -> Expr:
    return x


def _truncated_remainder(a: Expr, b: Expr) -> Expr:
    rest = a % b
    differ = compare(compare(a, "<", 0), "!=", compare(b, "<", 0))
    return Select(Binary("and", compare(rest, "!=", 0), differ), rest - b, rest)


def _spreading(op: str, a: Expr, b: Expr) -> Expr:
    """`maximum` or `minimum`: a NaN on either side is the result."""
    for x, y in ((a, b), (b, a)):
        if isinstance(y, Const) and y.value == y.value:
            return Select(compare(y, op, x), y, x)
    return Select(Binary("or", compare(a, op, b), Call("isnan", (a,))), a, b)


_REPEATING = ("maximum", "minimum", "square", "isfinite", "fmod")
_UFUNCS: dict[str, Formula] = {
    **{name: operator_formula(op, n) for n, ops in UFUNCS.items() for op, name in ops.items()},
    **{n.replace("a", "arc", n[0] == "a"): f for n, (f, _) in _REAL.items()},
    **_TESTS,
    **{f"logical_{op}": operator_formula(op, 2 - (op == "not")) for op in ("and", "or", "not")},
    **{"logical_xor": operator_formula("!=", 2), "positive": _same},
    **{"absolute": call("abs"), "sign": call("sign"), "conjugate": call("conj")},
    **{"fmax": call("max"), "fmin": call("min")},
    **{"maximum": partial(_spreading, ">"), "minimum": partial(_spreading, "<")},
    **{"square": lambda x: x * x, "reciprocal": lambda x: Binary("/", Const(1), x)},
    **{"deg2rad": _REAL["radians"][0], "rad2deg": _REAL["degrees"][0]},
}
for _name in dir(np):
    if isinstance(_found := vars(np).get(_name), np.ufunc) and _found.__name__ in _UFUNCS:
        FUNCTIONS[f"numpy.{_name}"] = partial(_ufunc, _found.__name__, _UFUNCS[_found.__name__])


@reads("numpy.where")
def _where(tools: Indexing, condition: Thing, a: Thing, b: Thing, /) -> Value:
    test, a, b = map(numeric, (condition, a, b))
    kind = promote(a.kind, b.kind)
    return tools.arithmetic.choice(test, a, b, storage(kind))


@reads("numpy.clip")
def _clip(
    tools: Indexing,
    a: Thing,
    a_min: Thing = None,
    a_max: Thing = None,
    out: Thing = None,
    **ends: Thing,
) -> Value:
    a_min, a_max = ends.pop("min", a_min), ends.pop("max", a_max)
    if ends or a_min is a_max is None:
        raise Refusal("`np.clip` is read with one or two ends, and `out=`.")
    for name, end in (("maximum", a_min), ("minimum", a_max)):
        a = a if end is None else FUNCTIONS[f"numpy.{name}"](tools, a, end)
    return written_to(tools, a, out)


@reads("numpy.round", "numpy.around")
def _round(tools: Indexing, a: Thing) -> Value:
    if numeric(a).dtype.is_inexact:
        return tools.arithmetic.ufunc("rint", call("rint"), [a])
    return tools.arithmetic.cast(a, a.dtype)


def part(name: str, tools: Indexing, thing: Thing, /) -> Value:
    """The `real` or `imag` part. That of a complex array is a view that can only be read."""
    value = numeric(thing)
    if name == "real" and not value.dtype.is_complex:
        return value
    kind = value.dtype.real if not value.weak else Weak.FLOAT if value.dtype.is_inexact else INDEX
    made = tools.arithmetic.mapped(call(name), kind, value)
    return replace(made, base=value.base) if value.dtype.is_complex else made


FUNCTIONS |= {f"numpy.{name}": partial(part, name) for name in ("real", "imag")}


def converted(tools: Indexing, dtype: DType, thing: Thing) -> Value:
    """`np.float32(thing)` and its like."""
    value = numeric(thing)
    if value.base and value.kind is dtype:
        return value
    if value.weak and not value.costly:
        return scalar(Cast(dtype, value.expr), dtype)
    return tools.arithmetic.cast(value, dtype)


def flag(thing: Thing, what: str) -> bool:
    """A truth value that must be a constant."""
    known = thing.number if isinstance(thing, Value) and not thing.rank else thing
    if not isinstance(known, int):
        raise Refusal(f"{what} must be True or False.")
    return bool(known)
