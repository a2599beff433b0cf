"""What a generated kernel must compute, in plain Python and NumPy. It imports nothing of xfbench.

Each expression becomes its type and a function of the loops' values. `arithmetic` has the values.
"""

import ast
import math
from functools import partial, reduce

import numpy as np

from tests.fuzz import arithmetic as numbers
from tests.fuzz.arithmetic import (
    HALVES,
    STORED,
    UNKNOWN,
    WEAK,
    IllTyped,
    Unspecified,
    converted,
    counted,
    floating,
    kind,
    limits,
    promoted,
)
from tests.fuzz.reading import For, If, names, read

OPERATORS = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.Invert: "~"},
    **{ast.LShift: "<<", ast.RShift: ">>", ast.USub: "negative", ast.Lt: "<", ast.LtE: "<="},
    **{ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=", ast.Not: "not"},
}
BITWISE = ("&", "|", "^", "~", "<<", ">>")
RING, ORDERS = ("+", "-", "*"), ("//", "%", "min", "max")
#: These keep an integer's type. Other functions give a float.
KEEPING = (*RING, *ORDERS, *BITWISE, "**", "negative", "abs", "sign", "real", "imag", "conj")
JOINS = {"sum": "+", "product": "*", "min": "min", "max": "max", "any": "|", "all": "&"}
#: No generated loop goes beyond these.
CANDIDATES = range(-4, 20)


class OutOfRange(Exception):
    """The kernel reads or writes outside an array."""


class _TooNarrow(Exception):
    """A Python integer, whose name is the argument, meets a type that cannot hold it."""


def _parts(node):
    """The operator or function of a node, and its operands."""
    match node:
        case ast.BinOp(left, op, right):
            return OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(op, operand):
            return OPERATORS[type(op)], [operand]
        case ast.Call(ast.Name(name), arguments):
            return name, arguments
    return "", []


def _name(target):
    return target.id if isinstance(target, ast.Name) else target.value.id


def _counted(loop, env):
    return ({**env, loop.loop: value} for value in eval(loop.values, {}, env))


def _sure(value):
    if value[1]:
        raise Unspecified("a branch or an index that the device may choose")
    return value[0]


def _untested(node):
    """The names in an expression, but for those that only its tests have."""
    if isinstance(node, ast.Name):
        return {node.id}
    parts = (node.body, node.orelse) if isinstance(node, ast.IfExp) else ast.iter_child_nodes(node)
    return set().union(
        *(_untested(p) for p in parts if not isinstance(p, ast.Compare | ast.BoolOp))
    )


class Oracle:
    """Kernels that run one after another on the same arguments.

    `types` has those of the arguments, but for outputs that are left to inference. `scalars` has
    the values of Python integers. If `regrouped`, only the laws of real numbers are relied on.
    """

    def __init__(self, parts, types, scalars=None, regrouped=False):
        self.sources = [read(tuple(part["domains"]), part["instructions"]) for part in parts]
        self.scalars, self.regrouped, self.declared = scalars or {}, regrouped, dict(types)
        self.widens = False
        self._compile()
        if set(HALVES) & {*self.types.values(), *self.named}:
            self._find_narrow_outputs()
            self.widens = True
            self._compile()
        for name in self.scalars:
            met = self._agreed_types(name) if types.get(name) in WEAK else ()
            if types.get(name) == "int" and any(kind(dtype) != "i" for dtype in met):
                self.declared[name] = "float"
                self._compile()
            elif types.get(name) == "float" and met and all(kind(dtype) == "i" for dtype in met):
                self.declared[name] = "float64"
                self._compile()

    def _compile(self, **weak):
        self.programs, self.named = None, set()
        while self.programs is None:
            try:
                self.types = self.declared | weak
                self.programs = [self._program(source) for source in self.sources]
            except _TooNarrow as error:
                self.declared[error.args[0]] = "int64"

    def _find_narrow_outputs(self):
        """They have 16 bits if NumPy would give them that, float32 scalars aside."""
        scalars = (name for name, x in self.scalars.items() if not isinstance(x, np.ndarray))
        self._compile(**{name: "float" for name in scalars if self.types.get(name) == "float32"})
        temporaries = {name for source in self.sources for name in source.temporaries}
        found = self.types.items()
        self.declared |= {n: t for n, t in found if t in HALVES and n not in temporaries}

    def _agreed_types(self, name):
        """The types that a Python number meets. It has one in a kernel, so they must agree."""
        parts = [part for source in self.sources for part in source.expressions()]
        parts = [part for part in parts if name in names(part)]
        met = {self.types.get(n, "bool") for part in parts for n in names(part) - {name}} - {"bool"}
        nodes = (node for part in parts for node in ast.walk(part))
        if any(_parts(node)[0] in BITWISE and name in names(node) for node in nodes):
            raise Unspecified("a Python number under a bitwise operator")
        met = {"float32" if dtype in HALVES else dtype for dtype in met}
        if all(kind(dtype) == "i" for dtype in met):
            ends = [limits(dtype) for dtype in met if self.types[name] == "int"]
            agree = all(low <= self.scalars[name] <= high for low, high in ends)
            # One that is too large for several types may fit their common type.
            agree &= self.types[name] in WEAK or len(met - {"int64"}) < 2
        else:
            # Where it meets no data it is stored as float64, which must agree with the rest.
            met_by = (each for part in parts for each in (names(part), _untested(part)))
            alone = any(name in own and not (own - {name}) & self.types.keys() for own in met_by)
            agree = len(met | {"float64"} if alone else met) == 1
        # It takes its precision from arrays, and not from a literal or a conversion.
        if any(names(part) & {"float32", *HALVES} for part in parts):
            agree &= met == {"float32"} or self.types[name] == "int"
        if not agree:
            raise Unspecified("a Python number among data of several types")
        return met

    def run(self, data, sizes, shapes, budget=4000):
        """The values written to each output, by index. `touched` then has all that was read."""
        self.data, self.shapes, self.budget = data, shapes, budget
        self.memory, self.touched = {}, set()
        with np.errstate(all="ignore"):
            for source, program in zip(self.sources, self.programs, strict=True):
                self.source = source
                program(dict(sizes))
                for name in source.temporaries:
                    self.memory.pop(name, None)
        return self.memory

    # Statements

    def _program(self, source):
        """What is written without a type gets the common type of all that is written to it."""
        self.source = source
        for name, dtype in source.temporaries.items():
            self.types.pop(name, None)
            self.types |= {name: dtype} if dtype else {}
        self.named.update(source.temporaries.values())
        self.inferred = {}
        while True:
            before = dict(self.types)
            program = self._block(source.body, ())
            if self.types == before:
                weak = next((name for name in self.inferred if self.types[name] in WEAK), None)
                if weak is None:
                    return program
                self.types[weak] = STORED[self.types[weak]]

    def _block(self, body, scope):
        actions = [self._statement(statement, scope) for statement in body]

        def run(env):
            for action in actions:
                action(env)

        return run

    def _statement(self, statement, scope):
        if isinstance(statement, For):
            counts = partial(_counted, statement)
            points = counts if statement.values else self._points([statement.loop], scope)
            body = self._block(statement.body, (*scope, statement.loop))
            return lambda env: [body(point) for point in points(env)]
        if isinstance(statement, If):
            test = self._as("bool", self._value(statement.test, scope))
            yes, no = (self._block(b, scope) for b in (statement.body, statement.otherwise))
            return lambda env: (yes if _sure(test(env)) else no)(env)
        results = self._results(statement.value, scope)[-len(statement.targets) :]
        stores = [
            self._store(*pair, scope) for pair in zip(statement.targets, results, strict=True)
        ]

        def assign(env):
            for (name, index), value in [(place(env), value(env)) for place, value in stores]:
                self.memory.setdefault(name, {})[index] = value

        return assign

    def _store(self, target, result, scope):
        name = _name(target)
        if name in self.inferred or name not in self.types:
            self.inferred[name] = True
            self.types[name] = promoted(self.types.get(name, "bool"), result[0])
        return self._place(target, scope), self._as(self.types[name], result)

    def _points(self, loops, scope):
        """A function that gives each iteration of `loops`, in order."""
        if not loops:
            return lambda env: [env]
        loop, known = loops[0], {*scope, loops[0]}
        own = [c for c in self.source.constraints if loop in names(c)]
        later = {
            n
            for order in self.source.tuples
            if loop in order
            for n in order[order.index(loop) + 1 :]
        }
        own = [c for c in own if not names(c) & later]
        if any(names(c) & self.source.loops - known for c in own):
            raise Unspecified("a bound that names a loop which does not run there")
        from_data = [c for c in own if names(c) & self.types.keys()]
        plain = ast.BoolOp(
            ast.And(), [*(c for c in own if c not in from_data), *[ast.Constant(1)] * 2]
        )
        code = compile(ast.fix_missing_locations(ast.Expression(plain)), "", "eval")
        tests = [self._bound(c, (*scope, loop)) for c in from_data]
        inner = self._points(loops[1:], (*scope, loop))

        def within_bounds(here):
            try:
                return all(test(here) for test in tests)
            except OutOfRange:
                # A bound is read only where the loops inside have an iteration.
                if any(inner(here)):
                    raise
                return False

        def points(env):
            for value in CANDIDATES:
                here = {**env, loop: value}
                if eval(code, {}, here) and within_bounds(here):
                    self.budget -= 1
                    if self.budget < 0 or value in (CANDIDATES[0], CANDIDATES[-1]):
                        raise Unspecified("too long a run")
                    yield from inner(here)

        return points

    def _bound(self, test, scope):
        left, right = (self._wide(side, scope) for side in (test.left, test.comparators[0]))
        holds = numbers.COMPARISONS[OPERATORS[type(test.ops[0])]]
        return lambda env: holds(_sure(left(env)), _sure(right(env)))

    # Indices

    def _place(self, node, scope):
        name, inside = _name(node), getattr(node, "slice", ast.Tuple([]))
        indices = [self._index(index, scope) for index in getattr(inside, "elts", [inside])]

        def place(env):
            index = tuple(_sure(function(env)) for function in indices)
            shape = () if name in self.source.temporaries else self.shapes.get(name, ())
            if not all(0 <= i < extent for i, extent in zip(index, shape, strict=False)):
                raise OutOfRange(f"{name}{list(index)} is outside the shape {shape}")
            return name, index

        return place

    def _in_64_bits(self, op, operands, dtype):
        return lambda env: numbers.whole(op, [operand(env) for operand in operands], dtype)

    def _whole(self, node, scope):
        result = self._value(node, scope)
        if kind(result[0]) not in "bi":
            raise IllTyped("an index or a bound that is no integer")
        return result

    def _wide(self, node, scope, dtype="int"):
        """In a bound, arithmetic on data has 64 bits. Past those only a hash is defined."""
        op, operands = _parts(node)
        if op in (*RING, *ORDERS):
            return self._in_64_bits(op, [self._wide(o, scope, dtype) for o in operands], dtype)
        return self._whole(node, scope)[1]

    def _index(self, node, scope):
        (dtype, function), (op, operands) = self._whole(node, scope), _parts(node)
        if dtype != "int" and op in RING:
            return self._in_64_bits(op, [self._index(o, scope) for o in operands], "int")
        if op not in ORDERS or dtype in ("int", "int32", "int64"):
            return function
        data = [operand for operand in operands if self._value(operand, scope)[0] != "int"]
        if dtype in ("uint32", "uint64") and not any(self._may_be_negative(d, scope) for d in data):
            return function
        return self._wide(node, scope, "int64")

    def _may_be_negative(self, node, scope):
        op, operands = _parts(node)
        if self._value(node, scope)[0] == "int":
            return bool(names(node)) or self._value(node, scope)[1]({})[0] < 0
        return op == "-" or (op in RING and any(self._may_be_negative(o, scope) for o in operands))

    # Expressions

    def _as(self, target, result):
        dtype, function = result
        if kind(dtype) == "c" and kind(target) != "c":
            raise IllTyped("a complex value where a real one is needed")
        return function if dtype == target else lambda env: converted(function(env), dtype, target)

    def _load(self, place, env):
        name, index = place(env)
        if index in self.memory.get(name, ()):
            return self.memory[name][index]
        if name in self.source.temporaries or name not in self.data:
            raise Unspecified("a read of what nothing has written")
        self.touched.add((name, index))
        is_float = self.types[name] == "float"
        return np.asarray(self.data[name], float if is_float else None)[index].item(), 0

    def _value(self, node, scope):
        """Once the types of the outputs are known, a 16-bit float counts as a float32."""
        dtype, function = self._plain_value(node, scope)
        return "float32" if self.widens and dtype in HALVES else dtype, function

    def _plain_value(self, node, scope):
        match node:
            case ast.Constant(number):
                return type(number).__name__, lambda env: (number, 0)
            case ast.Name("inf" | "nan" as name):
                return "float", lambda env: (float(name), 0)
            case ast.Name(name) if name in (*scope, "n", "m"):
                return "int", lambda env: (env[name], 0)
            case ast.Name() | ast.Subscript():
                if _name(node) not in self.types:
                    raise Unspecified(f"{_name(node)} has no type")
                return self.types[_name(node)], partial(self._load, self._place(node, scope))
            case ast.IfExp(test, yes, no):
                return self._choice(*(self._value(part, scope) for part in (test, yes, no)))
            case ast.BoolOp(op, values):
                tests = [("bool", self._as("bool", self._value(v, scope))) for v in values]
                return reduce(self._both if isinstance(op, ast.And) else self._either, tests)
            case ast.Compare(left, ops, rights):
                sides = [self._value(side, scope) for side in (left, *rights)]
                pairs = zip(ops, sides, sides[1:], strict=False)
                return reduce(self._both, (self._comparison(*pair) for pair in pairs))
        op, operands = _parts(node)
        if op == "reduce" or (op in JOINS and self._is_reduction(op, operands, scope)):
            op, operands = (operands[0].id, operands[1:]) if op == "reduce" else (op, operands)
            return self._reduction(op, *operands, scope)
        results = [self._value(operand, scope) for operand in operands]
        for operand, (dtype, _) in zip(operands, results[::-1], strict=True):
            self._require_fit(operand, dtype)
        return self._operation(op, results)

    def _require_fit(self, node, dtype):
        name = getattr(node, "id", None)
        weak = name in self.scalars and self.types.get(name) == "int"
        if (
            weak
            and kind(dtype) == "i"
            and numbers.wrapped(self.scalars[name], dtype)[0] != self.scalars[name]
        ):
            raise _TooNarrow(name)

    def _choice(self, test, yes, no):
        dtype = promoted(yes[0], no[0])
        test, yes, no = self._as("bool", test), self._as(dtype, yes), self._as(dtype, no)

        def choose(env):
            holds, doubt = test(env)
            number, error = (yes if holds else no)(env)
            return number, doubt or error

        return dtype, choose

    def _both(self, a, b):
        return self._choice(a, b, ("bool", lambda env: (False, 0)))

    def _either(self, a, b):
        return self._choice(a, ("bool", lambda env: (True, 0)), b)

    def _comparison(self, op, left, right):
        op, common = OPERATORS[type(op)], promoted(left[0], right[0])
        if kind(common) == "c":
            raise IllTyped("complex numbers have no order")
        by_value = kind(left[0]) in "bi" and kind(right[0]) in "bi"
        a, b = (side[1] if by_value else self._as(common, side) for side in (left, right))
        common = "int" if by_value else common
        return "bool", lambda env: numbers.compared(op, a(env), b(env), common)

    def _operation(self, op, operands):
        common = reduce(promoted, (dtype for dtype, _ in operands))
        if op == "not" or (op == "~" and common == "bool"):
            return self._choice(
                operands[0], *(("bool", lambda env, x=x: (x, 0)) for x in (False, True))
            )
        if op == "bool" or op.startswith(("int", "uint", "float", "bfloat", "complex")):
            self.named.add(op)
            return op, self._as(op, operands[0])
        if op in ("isnan", "isinf"):
            test, function = getattr(np, op), operands[0][1]
            return "bool", lambda env: (
                bool(test((x := function(env))[0])),
                UNKNOWN if x[1] == UNKNOWN else 0,
            )
        if op == "fma":
            a, b, c = ((floating(common), self._as(floating(common), o)) for o in operands)
            return self._operation("+", [self._operation("*", [a, b]), c])
        if kind(common) in "bi" and op in KEEPING:
            dtype = counted(common)
            result = dtype, lambda env: numbers.whole(op, [f(env) for _, f in operands], dtype)
            truth = common == "bool" and op in ("&", "|", "^", "min", "max", "abs", "sign")
            return ("bool", self._as("bool", result)) if truth else result
        if op in BITWISE or (kind(common) == "c" and op in (*ORDERS, "sign", "floor")):
            raise IllTyped(f"{op} does not take {common}")
        dtype = (
            "float64"
            if op == "/" and counted(common) != "int" and kind(common) == "i"
            else floating(common)
        )
        functions = [self._as(dtype, operand) for operand in operands]
        dtype = numbers.real(dtype) if op in ("abs", "real", "imag") else dtype
        return dtype, lambda env: numbers.fractional(
            op, [f(env) for f in functions], dtype, self.regrouped
        )

    # Reductions

    def _is_reduction(self, op, operands, scope):
        loop = getattr(operands[0], "id", None)
        fresh = isinstance(operands[0], ast.List) or (
            loop in self.source.loops and loop not in scope
        )
        return fresh or op not in ("min", "max")

    def _terms(self, over, bodies, scope):
        """The types of `bodies`, and a function that gives their values in each iteration."""
        loops = [name.id for name in getattr(over, "elts", [over])]
        points = self._points(loops, scope)
        results = [self._value(body, (*scope, *loops)) for body in bodies]
        types = [STORED.get(counted(dtype), counted(dtype)) for dtype, _ in results]
        functions = [self._as(*pair) for pair in zip(types, results, strict=True)]
        return types, lambda env: [[f(point) for f in functions] for point in points(env)]

    def _folded(self, op, dtype, values):
        if kind(dtype) == "i":
            start = {"sum": 0, "product": 1, "min": limits(dtype)[1], "max": limits(dtype)[0]}[op]
            return reduce(lambda a, b: numbers.whole(JOINS[op], [a, b], dtype), values, (start, 0))
        start = {"sum": 0.0, "product": 1.0, "min": math.inf, "max": -math.inf}[op]
        if op in ("min", "max") and values and all(x != x for x, _ in values):
            return math.nan, UNKNOWN  # Each is skipped, and the manual does not say what is left.
        if op not in ("min", "max") and numbers.may_leave_range(op, values, dtype):
            return math.nan, UNKNOWN  # A driver, or the interpreter, may pair the terms otherwise.
        join = partial(numbers.fractional, JOINS[op], dtype=dtype, regrouped=self.regrouped)
        return reduce(lambda a, b: join([a, b]), values, converted((start, 0), "float", dtype))

    def _reduction(self, op, over, body, scope):
        if op in ("any", "all"):
            _, terms = self._terms(over, [body], scope)

            def decide(env):
                truths, doubts = zip((op == "all", 0), *(t for (t,) in terms(env)), strict=True)
                return (any if op == "any" else all)(truths), max(doubts)

            return "bool", decide
        (dtype,), terms = self._terms(over, [body], scope)
        if kind(dtype) == "c" and op in ORDERS:
            raise IllTyped("complex numbers have no order")
        return dtype, lambda env: self._folded(op, dtype, [term for (term,) in terms(env)])

    def _results(self, node, scope):
        """The value of a statement, or the two of `argmin`, `argmax` or a segmented sum."""
        op, operands = _parts(node)
        if op in ("argmin", "argmax"):
            (dtype, _), terms = self._terms(operands[0], [operands[1], operands[0]], scope)

            def best(part, env):
                found = terms(env)
                if any(e or x != x or 0 < abs(x) < 1e-37 for (x, e), _ in found):
                    return 0, UNKNOWN
                value = (min if op == "argmin" else max)(found, key=lambda pair: pair[0][0])[part]
                return (
                    value
                    if value[0] or kind(dtype) == "i" or part
                    else (0.0, numbers.UNSIGNED_ZERO)
                )

            return [(dtype, partial(best, 0)), ("int32", partial(best, 1))]
        if op == "reduce" and isinstance(operands[0], ast.Call):
            (dtype, _), terms = self._terms(operands[1], operands[2:], scope)

            def since_head(env):
                found = terms(env)
                start = max((n for n, (_, head) in enumerate(found) if _sure(head)), default=0)
                number, error = self._folded("sum", dtype, [term for term, _ in found[start:]])
                return number, error or numbers.UNSIGNED_ZERO * (kind(dtype) != "i" and not number)

            heads = self._reduction("any", operands[1], operands[3], scope)
            return [(dtype, since_head), heads]
        return [self._value(node, scope)]
