"""Giving raw names and calls their meaning: loops, arrays, functions, reductions and rules."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from xfbench.errors import unknown_name
from xfbench.frontend.text.functions import Function, UndefinedFunction
from xfbench.frontend.text.grammars import SLICE, SWEEP
from xfbench.frontend.text.syntax import LIST
from xfbench.ir.affine import integer_value
from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Reduce,
    RuleCall,
    Select,
    Var,
    extremum,
)
from xfbench.ir.operators import FUNCTIONS, REDUCTIONS
from xfbench.ir.places import Place
from xfbench.ir.traverse import map_children, walk
from xfbench.ir.types import DTYPES, DType

_ALIASES = {
    **{"fabs": "abs", "absolute": "abs", "fmin": "min", "fmax": "max", "minimum": "min"},
    **{"maximum": "max", "conjugate": "conj", "ln": "log", "gamma": "tgamma", "mad": "fma"},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "round": "rint",
}
_CASTS = {
    **DTYPES,
    "int": DType.INT64,
    "float": DType.FLOAT64,
    "double": DType.FLOAT64,
}
_POWERS = ("pow", "powf", "pown", "power")
_CONSTANTS = {
    **dict.fromkeys(("inf", "INFINITY", "HUGE_VAL"), math.inf),
    **{"nan": math.nan, "NAN": math.nan, "M_PI": math.pi, "M_E": math.e},
}
#: Reductions with two results. They are held as a `Reduce` of a pair until they are written out.
PAIRED = ("argmin", "argmax", "segmented_sum", "segmented_product")


def builtin(name: str) -> str:
    """The function that `name` is another name for, as `sinf` and `native_sin` are for `sin`."""
    plain = name.removeprefix("native_").removeprefix("half_")
    plain = plain[:-1] if plain.endswith("f") and plain[:-1] in (*FUNCTIONS, *_ALIASES) else plain
    return _ALIASES.get(plain, plain)


def _power(base: Expr, exponent: Expr) -> Expr:
    """`10**-3` and `2**-i` are fractions, as in Python, though their parts are whole numbers."""
    first = exponent
    while isinstance(first, Binary) and first.op in ("-", "*", "//"):
        first = first.left
    literal, whole_base = integer_value(first), integer_value(base)
    if first == exponent and literal is not None and literal < 0:
        exponent = Const(float(literal))
    elif whole_base is not None and ((literal or 0) < 0 or getattr(first, "op", "") == "-"):
        base = Const(float(whole_base))
    return Binary("**", base, exponent)


@dataclass(frozen=True)
class Resolver:
    """What names mean at one place in the text.

    Attributes:
        stored: Names that stand for memory even without an index.
        rules: The number of parameters of each rule.
        declared: Names that were given a meaning elsewhere, and so are no built-in constants.
        running: Loops known to run around this place. `min(i, x)` does not reduce over them.
    """

    place: Place
    loops: Collection[str]
    stored: Collection[str]
    rules: Mapping[str, int]
    declared: Collection[str] = ()
    parameters: tuple[str, ...] = ()
    running: frozenset[str] = frozenset()
    in_index: bool = False
    functions: Mapping[str, Function] = field(default_factory=dict)

    def __call__(self, expr: Expr) -> Expr:
        if isinstance(expr, Var):
            return self._name(expr)
        if isinstance(expr, Access):
            return self._access(expr)
        if isinstance(expr, RuleCall):
            return self._call(expr.name, expr.args)
        if isinstance(expr, Binary) and expr.op == "**":
            return _power(self(expr.left), self(expr.right))
        return map_children(expr, self)

    def _name(self, expr: Var) -> Expr:
        name = expr.name
        if name in self.parameters or name in self.loops:
            return expr
        if name in self.rules:
            return self._call(name, ())
        if name in self.stored:
            return Access(name)
        return Const(_CONSTANTS[name]) if name in _CONSTANTS and name not in self.declared else expr

    def _access(self, expr: Access) -> Expr:
        if expr.name in self.rules:
            return self._call(expr.name, expr.indices)
        if expr.name in self.loops or expr.name in self.parameters:
            kind = "a parameter of this rule" if expr.name in self.parameters else "a loop"
            raise self.place.error(f"{expr.name!r} is {kind}, not an array.", expr.name)
        if all(isinstance(index, Var) and index.name in self.loops for index in expr.indices):
            return expr
        return map_children(expr, replace(self, in_index=True))

    def _counted(self, name: str, args: tuple[Expr, ...], count: int) -> tuple[Expr, ...]:
        if len(args) != count:
            plural = "" if count == 1 else "s"
            raise self.place.error(f"{name} takes {count} argument{plural}, not {len(args)}.", name)
        return tuple(map(self, args))

    def _call(self, name: str, args: tuple[Expr, ...]) -> Expr:
        if name in self.rules:
            return RuleCall(name, self._counted(name, args, self.rules[name]))
        if called := self.functions.get(name):
            if not called.is_scalar:
                message = (
                    f"{name} has loops, arrays or several results: call it in a line of its own."
                )
                raise self.place.error(message, name)
            return called.value(self._counted(name, args, len(called.inputs)))
        if name in (SLICE, SWEEP):
            message = "There are no slices, but in the call of a kernel. Index with a loop."
            raise self.place.error(message, ":")
        if name in ("reduce", "simul_reduce") and args:
            return self._reduction(name, self._operation(name, args[0]), args[1:])
        if name in ("min", "max") and not self._reduces(args):
            return extremum(name, self._counted(name, args, max(len(args), 2)))
        if name in (*REDUCTIONS, *PAIRED, "prod"):
            return self._reduction(name, "product" if name == "prod" else name, args)
        if name in ("if", "where"):
            return Select(*self._counted(name, args, 3))
        if name in ("clamp", "clip"):
            value, low, high = self._counted(name, args, 3)
            return Call("min", (Call("max", (value, low)), high))
        if name in _POWERS:
            return _power(*self._counted(name, args, 2))
        if name in _CASTS:
            return Cast(_CASTS[name], self._counted(name, args, 1)[0])
        function = builtin(name)
        if function in FUNCTIONS:
            return Call(function, self._counted(name, args, FUNCTIONS[function]))
        if name.startswith("."):
            raise self.place.error(f"Only a vector has `{name}`. Declare its type.", ".")
        if name == LIST:
            raise self.place.error("A list can only name the loops of a reduction.", "[")
        known = (*FUNCTIONS, *REDUCTIONS, *PAIRED, *self.rules, "pow", "clamp", "round")
        message = unknown_name("function or rule", name, (*known, *self.functions), listed=False)
        error = self.place.error(f"{message} An array takes square brackets.", name)
        undefined = UndefinedFunction(str(error), name)
        undefined.place = error.place
        raise undefined

    def _operation(self, name: str, given: Expr) -> str:
        match given:
            case Var(op) if op in (*REDUCTIONS, *PAIRED):
                return op
            case RuleCall("segmented", (Var("sum" | "product" as op),)):
                return f"segmented_{op}"
        message = unknown_name("reduction", str(given), (*REDUCTIONS, *PAIRED))
        hint = "A fold with a rule as its operator must be the whole right-hand side."
        raise self.place.error(f"{message} {hint}", name)

    def _reduces(self, args: tuple[Expr, ...]) -> bool:
        """Whether `min(k, x)` is the least `x` over the loop `k`, not the lesser of two values."""
        if len(args) != 2 or not isinstance(first := args[0], Var):
            return bool(args) and isinstance(args[0], RuleCall) and args[0].name == LIST
        if first.name not in self.loops or first.name in (*self.running, *self.parameters):
            return False
        parts = list(walk(args[1]))
        if self.in_index and not any(isinstance(part, Access) for part in parts):
            return False
        names = {part.name for part in parts if isinstance(part, Var | Access | RuleCall)}
        return any(n == first.name or n in self.stored or n in self.rules for n in names)

    def _reduction(self, name: str, op: str, args: tuple[Expr, ...]) -> Expr:
        if len(args) not in ((2, 3) if op in PAIRED[:2] else (3,) if op in PAIRED else (2,)):
            form = f"{op}(k, value{', flag' * (op in PAIRED[2:])})"
            raise self.place.error(f"A reduction is written {form}, or with [j, k] for k.", name)
        listed = (
            args[0].args if isinstance(args[0], RuleCall) and args[0].name == LIST else args[:1]
        )
        loops = tuple(map(str, listed))
        for loop in loops:
            if loop not in self.loops:
                raise self.place.error(unknown_name("loop", loop, self.loops), loop)
        if not loops or len(set(loops)) < len(loops):
            raise self.place.error("A reduction names one or more loops, each once.", name)
        inner = replace(self, running=self.running.union(loops), in_index=False)
        values = tuple(map(inner, args[1:]))
        if op not in PAIRED:
            return Reduce(op, loops, (), values[0])
        if len(loops) > 1 and (len(values) == 1 or op in PAIRED[2:]):
            raise self.place.error(f"This {op} can run over one loop only.", name)
        return Reduce(op, loops, (), Call("pair", (*values, Var(loops[0]))[:2]))
