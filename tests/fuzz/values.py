"""The simulator's values, and expressions compiled to Python over them.

A value that depends on no input is a plain number. One that does is a `Symbol`: a number, which
decides conditions and indices, and a mark, which stands for the whole formula. Marks add and
multiply modulo a large prime, so two formulas get the same mark if they are equal up to
reassociation and distribution, and otherwise almost never.
"""

import math
import operator
import zlib
from functools import lru_cache, partial

from xfbench.ir.expr import Access, Binary, Call, Cast, Const, Reduce, Select, Unary, Var
from xfbench.ir.types import DType

PRIME = 2**61 - 1
NEUTRAL = {"sum": 0, "product": 1, "min": math.inf, "max": -math.inf, "any": False, "all": True}


def digest(*parts):
    data = repr(parts).encode()
    return (zlib.crc32(data) << 32 | zlib.crc32(data[::-1])) * 0x9E3779B97F4A7C15 % PRIME


def number_of(value):
    return value.number if type(value) is Symbol else value


def mark_of(value):
    if type(value) is Symbol:
        return value.mark
    if isinstance(value, int):
        return value % PRIME
    if isinstance(value, complex):
        return (mark_of(value.real) + digest(1j) * mark_of(value.imag)) % PRIME
    if not math.isfinite(value):
        return digest(value)
    numerator, denominator = value.as_integer_ratio()
    return numerator * pow(denominator, -1, PRIME) % PRIME


def same(a, b):
    """Whether two values are the same formula. Plain floats may differ by rounding."""
    if type(a) is Symbol or type(b) is Symbol:
        return mark_of(a) == mark_of(b)
    return a == b or (a != a and b != b) or (isinstance(a, float) and math.isclose(a, b))


def _bounded(number):
    return (number + 2**63) % 2**64 - 2**63 if type(number) is int else number


def _ring(function, flipped=False):
    def method(a, b):
        a, b = (b, a) if flipped else (a, b)
        number = _bounded(function(number_of(a), number_of(b)))
        mark = function(mark_of(a), mark_of(b)) % PRIME
        # A factor times an empty sum depends on no input.
        return Symbol(number, mark) if mark or number else number

    return method


def _by_number(function):
    return lambda a, b: function(a.number, number_of(b))


class Symbol:
    """`pool` holds the operands of a chain of `min`, `max`, `&` or `|`, in no order."""

    __slots__ = ("mark", "number", "pool")

    def __init__(self, number, mark, pool=None):
        self.number, self.mark, self.pool = number, mark, pool

    __add__, __radd__ = _ring(operator.add), _ring(operator.add, True)
    __sub__, __rsub__ = _ring(operator.sub), _ring(operator.sub, True)
    __mul__, __rmul__ = _ring(operator.mul), _ring(operator.mul, True)
    __lt__, __le__, __eq__ = map(_by_number, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_by_number, (operator.gt, operator.ge, operator.ne))
    __hash__ = None

    def __neg__(self):
        return 0 - self

    def __bool__(self):
        return bool(self.number)

    def __repr__(self):
        return f"{self.number}#{self.mark % 10000:04}"


_FUNCTIONS = {
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": lambda a, b: a ** min(b, 8),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a << (b % 32),
    ">>": operator.rshift,
    "~": operator.invert,
    "abs": abs,
    "int": int,
    "sign": lambda a: (a > 0) - (a < 0),
    "real": lambda a: a.real,
    "imag": lambda a: a.imag,
    "conj": lambda a: a.conjugate(),
}


def apply(name, *args):
    """A function about which nothing is known but that equal arguments give equal results."""
    try:
        number = (_FUNCTIONS.get(name) or getattr(math, name))(*map(number_of, args))
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        number = 0
    if Symbol not in map(type, args) and name in _FUNCTIONS:
        return number
    return Symbol(_bounded(number), digest(name, *map(mark_of, args)))


#: The operations for which neither order nor repetition matters, with their neutral elements.
_IDEMPOTENT = {
    "min": (min, math.inf),
    "max": (max, -math.inf),
    "&": (partial(apply, "&"), -1),
    "|": (partial(apply, "|"), 0),
}


def pooled(name, a, b):
    join, neutral = _IDEMPOTENT[name]
    if type(a) is not Symbol and type(b) is not Symbol:
        return join(a, b)
    marks, constant = frozenset(), neutral
    for value in (a, b):
        if type(value) is not Symbol:
            constant = join(constant, value)
        elif value.pool and value.pool[0] == name:
            marks, constant = marks | value.pool[1], join(constant, value.pool[2])
        else:
            marks |= {value.mark}
    if len(marks) == 1 and constant == neutral:
        return a if type(a) is Symbol else b
    mark = digest(name, sorted(marks), mark_of(constant))
    return Symbol(join(number_of(a), number_of(b)), mark, (name, marks, constant))


def exclusive_or(a, b):
    number = apply("^", number_of(a), number_of(b))
    return Symbol(number, mark_of(a) ^ mark_of(b)) if Symbol in (type(a), type(b)) else number


def converted(dtype, value):
    """`value` as it is stored in a place of this type. Only the loss of a fraction is modelled."""
    number = number_of(value)
    if dtype == "bool":
        return bool(number)
    if "int" in dtype and type(number) is float and math.isfinite(number) and number % 1:
        # Whether a sum comes out whole must not depend on its order.
        if type(value) is Symbol and math.isclose(
            number, round(number), rel_tol=1e-13, abs_tol=1e-9
        ):
            return Symbol(float(round(number)), value.mark, value.pool)
        return apply("int", value)
    return value


def extremum(name, dtype, a, b):
    """The far end of an integer type is neutral, as NaN is among floats."""
    for one, other in ((a, b), (b, a)):
        if type(one) is float and math.isnan(one):
            return other
    if dtype.is_integer:
        for one, other in ((a, b), (b, a)):
            if type(one) is int and one == dtype.range[name == "min"] and type(other) is Symbol:
                return Symbol(pooled(name, one, other.number), other.mark, other.pool)
    return pooled(name, a, b)


def unrounded(op, a, b):
    """`+`, `-` or `*` of floats. A plain result that rounds keeps the mark of the exact one."""
    function = {"+": operator.add, "-": operator.sub, "*": operator.mul}[op]
    result = function(a, b)
    if type(result) is not float or not math.isfinite(result):
        return result
    mark = function(mark_of(a), mark_of(b)) % PRIME
    return result if mark == mark_of(result) else Symbol(result, mark)


def combined(op, dtype, a, b):
    if op in ("min", "max"):
        return extremum(op, dtype, a, b)
    if op in ("any", "all"):
        return bool(a or b) if op == "any" else bool(a and b)
    return unrounded("+" if op == "sum" else "*", a, b)


def _source(expr, reductions):
    def of(part):
        return _source(part, reductions)

    match expr:
        case Const(int(value), _, Const(int(written))) if value != written:
            return f"Symbol({value}, {written % PRIME})"  # Marks do not wrap round.
        case Const(value):
            return f"({value!r})"
        case Var(name):
            return f"env[{name!r}]"
        case Access(name, indices):
            return f"machine.read({name!r}, ({''.join(f'number_of({of(i)}), ' for i in indices)}))"
        case Binary("and" | "or" as op, left, right):
            return f"bool({of(left)} {op} {of(right)})"
        case Binary("&" | "|" as op, left, right):
            return f"pooled({op!r}, {of(left)}, {of(right)})"
        case Binary("^", left, right):
            return f"exclusive_or({of(left)}, {of(right)})"
        case Binary("//" | "%" as op, left, Const(int(divisor))) if divisor:
            # The common case, in bounds and indices, skips `apply`.
            general = f"apply({op!r}, x, {divisor})"
            return f"(x {op} {divisor} if type(x := {of(left)}) is int else {general})"
        case Binary("+" | "-" | "*" as op, left, right) if expr.dtype.is_float:
            return f"unrounded({op!r}, {of(left)}, {of(right)})"
        case Binary(op, left, right):
            if op in _FUNCTIONS:
                return f"apply({op!r}, {of(left)}, {of(right)})"
            return f"({of(left)} {op} {of(right)})"
        case Unary(op, operand):
            return f"apply('~', {of(operand)})" if op == "~" else f"({op} {of(operand)})"
        case Call("fma", (a, b, c)):
            return of(a * b + c)
        case Call("min" | "max" as name, (a, b)):
            return f"extremum({name!r}, {expr.dtype.name}, {of(a)}, {of(b)})"
        case Call(name, args):
            return f"apply({name!r}, {', '.join(map(of, args))})"
        case Cast("bool", operand) if operand.dtype.is_integer:
            # What has wrapped round to 0 is false, however it is factored.
            return f"(number_of({of(operand)}) % {256**operand.dtype.itemsize} != 0)"
        case Cast(dtype, operand):
            return f"converted({dtype!r}, {of(operand)})"
        case Select(condition, then, otherwise):
            return f"({of(then)} if {of(condition)} else {of(otherwise)})"
        case Reduce():
            reductions.append(expr)
            return f"machine.reduce(reductions[{len(reductions) - 1}], env)"
    raise TypeError(f"cannot simulate {expr!r}")


@lru_cache(maxsize=20_000)
def _compiled(expr):
    reductions = []
    names = {**globals(), "reductions": reductions, "inf": math.inf, "nan": math.nan}
    names |= DType.__members__
    return eval(f"lambda env, machine: {_source(expr, reductions)}", names)


class Evaluator:
    """Evaluates expressions. A subclass gives `read(name, index)` and `reduce(reduction, env)`."""

    def __init__(self):
        self._functions = {}

    def value(self, expr, env):
        # By identity, since hashing a tree costs as much as evaluating it.
        entry = self._functions.get(id(expr))
        if entry is None:
            entry = self._functions[id(expr)] = (_compiled(expr), expr)
        return entry[0](env, self)

    def number(self, expr, env):
        return number_of(self.value(expr, env))
