"""Reading Python's expressions."""

import ast
import builtins
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce

from xfbench import limits
from xfbench.frontend.python import inlining
from xfbench.frontend.python.arithmetic import Arithmetic, operator_formula
from xfbench.frontend.python.arrays import METHODS, table
from xfbench.frontend.python.indexing import Indexing
from xfbench.frontend.python.inlining import Function, default_nodes
from xfbench.frontend.python.library import CONSTANTS, FUNCTIONS, Items, converted, sequence
from xfbench.frontend.python.parameters import Parameters
from xfbench.frontend.python.source import Module, bound_names
from xfbench.frontend.python.values import (
    Lengths,
    Library,
    Refusal,
    Thing,
    Value,
    constant,
    describe,
    numeric,
    scalar,
)
from xfbench.frontend.python.variables import Frame, Variables
from xfbench.ir.expr import ZERO, Cast, Expr, Select, Var, in_range, negated
from xfbench.ir.types import BOOL, INDEX, DType

OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<",
    ast.RShift: ">>", ast.MatMult: "@", ast.USub: "-", ast.Invert: "~", ast.Lt: "<", ast.LtE: "<=",
    ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip
_CONSTRUCTS = {
    ast.ListComp: "A list comprehension", ast.GeneratorExp: "A generator outside `sum`",
    ast.DictComp: "A dictionary", ast.Dict: "A dictionary", ast.Set: "A set", ast.SetComp: "A set",
    ast.NamedExpr: "`:=`", ast.Starred: "`*` before an argument", ast.JoinedStr: "An f-string",
    ast.Yield: "`yield`", ast.YieldFrom: "`yield`", ast.Await: "`await`",
}  # fmt: skip
#: The decorators that leave a function's meaning alone.
_PASSED_OVER = (
    "numba.jit",
    "numba.njit",
    "numba.extending.register_jitable",
    "xfbench.from_python",
)
_FOLDS = {
    "builtins.sum": "sum",
    "math.prod": "product",
    "builtins.any": "any",
    "builtins.all": "all",
}
#: Python's own stack sets this: each level of an expression takes several calls to read.
_DEPTH = limits.EXPRESSION_DEPTH // 2


@dataclass(frozen=True)
class Method:
    """One of NumPy's functions, with its first argument."""

    path: str
    owner: Value


@dataclass(frozen=True)
class _ShapeOf:
    """`array.shape`, before it is known which axes are asked for."""

    array: Value


class Expressions:
    """Gives the `Thing` that an expression stands for."""

    def __init__(self, module: Module, parameters: Parameters) -> None:
        self.module, self.parameters, self.program = module, parameters, parameters.program
        self.arithmetic = Arithmetic(parameters)
        self.tools, self.variables = Indexing(self.arithmetic), Variables(self.arithmetic)
        #: The expression that is a whole statement, or all its right side.
        self.outermost: ast.AST | None = None
        self._depth = 0
        self._globals: dict[str, Thing] = {}

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Give what is refused inside the place of `node`."""
        try:
            yield
        except Refusal as refusal:
            raise self.module.error(str(refusal), node) from None

    @contextmanager
    def frame(self, frame: Frame) -> Iterator[None]:
        """Read with the variables of `frame`."""
        limits.enforce("The depth of calls", len(self.variables.frames), inlining.DEPTH)
        self.variables.frames.append(frame)
        yield
        self.variables.frames.pop()

    def inline(self, function: Function, arguments: Mapping[str, Thing], call: ast.Call) -> Thing:
        """What a call of one of the user's functions gives."""
        raise NotImplementedError

    def unpack(self, target: ast.expr, thing: Thing) -> None:
        """Assign to a target."""
        raise NotImplementedError

    def value(self, node: ast.expr, axes: int | None = None) -> Thing:
        """What `node` stands for. If it is a shape, it is to have that many `axes`."""
        found = self._lazily(node)
        if not isinstance(found, _ShapeOf):
            return found
        with self.at(node):
            self.parameters.need_axes(found.array, axes or 1)
            shape = Lengths(self.tools.length(found.array, n) for n in range(found.array.rank))
        shape.sources = found.array.sources
        return shape

    def _lazily(self, node: ast.expr) -> Thing:
        limits.check_time()
        self._depth += 1
        limits.enforce("The depth of an expression", self._depth, _DEPTH)
        with self.at(node):
            found = self._value(node)
        self._depth -= 1
        return found

    def _value(self, node: ast.expr) -> Thing:
        match node:
            case ast.Constant(bool() | int() | float() | complex() as number):
                return constant(number)
            case ast.Constant(other) if not isinstance(other, bytes):
                return other
            case ast.Name(name):
                return self._name(name)
            case ast.Tuple(parts) | ast.List(parts):
                return tuple(self.value(part) for part in parts)
            case ast.Slice(lower, upper, step):
                return slice(*(part and self.value(part) for part in (lower, upper, step)))
            case ast.Attribute(owner, name):
                return self._attribute(self.value(owner), name)
            case ast.Subscript(owner, key):
                return self.item(self._lazily(owner), self.value(key))
            case ast.BinOp():
                return self._chain(node)
            case ast.UnaryOp(ast.Not(), operand):
                return self._not(self.test(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.arithmetic.operator("*", self.value(operand), constant(1))
            case ast.UnaryOp(op, operand):
                return self.arithmetic.operator(OPERATORS[type(op)], self.value(operand))
            case ast.Compare():
                return self._comparison(node)
            case ast.BoolOp(op, parts):
                return self._logic(isinstance(op, ast.And), parts, as_test=False)
            case ast.IfExp(test, then, otherwise):
                return self._conditional(self.test(test), then, otherwise)
            case ast.Call():
                return self._call(node)
            case ast.Lambda():
                return self.function(node, self.variables.frame)
        raise Refusal(f"{_CONSTRUCTS.get(type(node), 'This expression')} is not read.")

    def function(self, node: ast.FunctionDef | ast.Lambda, outer: Frame | None) -> Function:
        """A definition of a function."""
        self.check_decorators(node)
        with self.at(node):
            nodes = default_nodes(node.args)
        defaults = {n: self.variables.settled(self.value(part), n) for n, part in nodes.items()}
        return Function(node, defaults, outer)

    def check_decorators(self, node: ast.FunctionDef | ast.Lambda) -> None:
        """Refuse those that may change what a function means."""
        for decorator in getattr(node, "decorator_list", ()):
            found = self.value(decorator.func if isinstance(decorator, ast.Call) else decorator)
            if not (isinstance(found, Library) and found.path in _PASSED_OVER):
                message = (
                    "This decorator may change the function. Only Numba's `jit` is passed over."
                )
                raise self.module.error(message, decorator)

    def _name(self, name: str) -> Thing:
        frame: Frame | None = self.variables.frame
        while frame and name not in frame.own:
            frame = frame.outer
        if frame:
            return self.variables.read(name, frame)
        if name in self._globals:
            return self._globals[name]
        found = self.module.definition(name)
        if isinstance(found, Library):
            if found.path.startswith("builtins.") and not hasattr(builtins, name):
                raise Refusal(f"{name!r} is not defined.")
            return CONSTANTS.get(found.path, found)
        count = len(self.program.built.statements)
        with self.frame(Frame(name, name, ())):
            is_function = isinstance(found, ast.FunctionDef)
            thing = self.function(found, None) if is_function else self.value(found)  # type: ignore[arg-type]
        is_array = isinstance(thing, Value) and thing.rank
        if name in self.module.passed and (is_array or isinstance(found, ast.List)):
            raise Refusal(f"{name!r} may be no constant: the module passes it to a call.")
        if is_array:
            thing = replace(thing, base=None, whole=False, is_global=True)
        if count == len(self.program.built.statements):
            self._globals[name] = thing
        return thing

    def _attribute(self, owner: Thing, name: str) -> Thing:
        if isinstance(owner, Library):
            return CONSTANTS.get(f"{owner.path}.{name}", Library(f"{owner.path}.{name}"))
        if isinstance(owner, DType) and name == "type":
            return owner
        if isinstance(owner, Value) and name in METHODS:
            return Method(f"numpy.{name}", owner)
        if isinstance(owner, Value):
            numeric(owner)
            match name:
                case "shape":
                    return _ShapeOf(owner)
                case "size":
                    self.parameters.need_axes(owner, 1)
                    lengths = (self.tools.length(owner, axis) for axis in range(owner.rank))
                    return reduce(partial(self.arithmetic.operator, "*"), lengths)
                case "ndim":
                    self.parameters.need_rank(owner)
                    return constant(owner.rank)
                case "dtype":
                    return owner.dtype
                case "T" | "real" | "imag":
                    function = FUNCTIONS["numpy.transpose" if name == "T" else f"numpy.{name}"]
                    return function(self.tools, owner)
        raise Refusal(f"`.{name}` of {describe(owner)} is not read.")

    def item(self, owner: Thing, key: Thing) -> Thing:
        """`owner[key]`."""
        known = partial(self.parameters.known, what="An index of a tuple")
        if isinstance(owner, _ShapeOf):
            if not isinstance(key, slice):
                axis = known(key)
                self.parameters.need_axes(owner.array, axis + 1 if axis >= 0 else -axis)
                return self.tools.length(owner.array, axis)
            self.parameters.need_rank(owner.array)
            owner = tuple(self.tools.length(owner.array, n) for n in range(owner.array.rank))
        if not isinstance(owner, tuple):
            if isinstance(key, tuple) and any(isinstance(part, tuple) for part in key):
                raise Refusal("A list as an index is not read. Make it an `np.array`.")
            return self.tools.subscript(numeric(owner), key)
        if isinstance(key, slice):
            ends = [None if end is None else known(end) for end in (key.start, key.stop, key.step)]
            if ends[2] == 0:
                raise Refusal("The step of a slice cannot be zero.")
            return owner[slice(*ends)]
        if numeric(key).number is None:
            return self._looked_up(owner, key)
        if not -len(owner) <= known(key) < len(owner):
            raise Refusal(f"This index is past the end of a tuple of {len(owner)}.")
        return owner[known(key)]

    def _looked_up(self, rows: tuple[Thing, ...], key: Value) -> Thing:
        if rows and all(isinstance(row, tuple) and len(row) == len(rows[0]) for row in rows):
            return tuple(self._looked_up(column, key) for column in zip(*rows, strict=True))
        if key.rank or any(numeric(row).rank for row in rows):
            raise Refusal("An index of a tuple of arrays must be a constant.")
        return self.tools.subscript(table(self.tools, rows), scalar(self.tools.held(key)))

    def _chain(self, node: ast.BinOp) -> Thing:
        links: list[ast.BinOp] = []
        first: ast.expr = node
        while isinstance(first, ast.BinOp):
            links.append(first)
            first = first.left
        limits.enforce("The depth of an expression", len(links), limits.EXPRESSION_DEPTH)
        found = self.value(first)
        for link in reversed(links):
            found = self.binary(OPERATORS[type(link.op)], found, self.value(link.right))
        return found

    def binary(self, op: str, left: Thing, right: Thing) -> Thing:
        """`left op right`."""
        if op == "+" and isinstance(left, tuple) and isinstance(right, tuple):
            limits.enforce("The length of a tuple", len(left + right), limits.ARGUMENT_ITEMS)
            return left + right
        if op == "@":
            return FUNCTIONS["numpy.matmul"](self.tools, left, right)
        return self.arithmetic.operator(op, left, right)

    def test(self, node: ast.expr) -> Value:
        """Whether `node` counts as true."""
        with self.at(node):
            if isinstance(node, ast.BoolOp):
                return numeric(self._logic(isinstance(node.op, ast.And), node.values, as_test=True))
            return self._truth(self.value(node))

    def _truth(self, thing: Thing) -> Value:
        if thing is None or isinstance(thing, str | tuple):
            return constant(bool(thing))
        if numeric(thing).rank:
            raise Refusal("An array is neither true nor false. Use `&`, `|`, `any` or `np.where`.")
        return self.program.cheap(self.arithmetic.truth(thing))

    def _not(self, test: Value) -> Value:
        if test.number is not None:
            return constant(not test.number)
        return scalar(negated(test.expr), BOOL, python_bool=True)

    def _logic(self, is_and: bool, nodes: Sequence[ast.expr], as_test: bool) -> Thing:
        """`and` or `or`, which gives one of its operands, and reads no more than it must."""
        limits.enforce("The depth of an expression", len(nodes), _DEPTH)
        read = self.test if as_test else self.value
        found = read(nodes[0])
        for node in nodes[1:]:
            found = self.program.cheap(found) if isinstance(found, Value) else found
            test = self._truth(found)
            if test.number is not None:
                found = read(node) if test.number == is_and else found
                continue
            with self.program.where(test.expr if is_and else negated(test.expr)):
                other = numeric(read(node))
            found = self._joined(is_and, found, other)
        return found

    def _joined(self, is_and: bool, a: Value, b: Value) -> Value:
        if b.rank:
            self._truth(b)
        if a.kind is not BOOL or b.kind is not BOOL:
            return self.arithmetic.choice(a, *((b, a) if is_and else (a, b)))
        made = self.arithmetic.mapped(operator_formula("and" if is_and else "or", 2), BOOL, a, b)
        return replace(made, python_bool=a.python_bool and b.python_bool)

    def _comparison(self, node: ast.Compare) -> Value:
        left, found = self.value(node.left), None
        with ExitStack() as reached:
            for op, part in zip(node.ops, node.comparators, strict=True):
                if found:
                    reached.enter_context(self.program.where(self._truth(found).expr))
                right = self.value(part)
                if part is not node.comparators[-1]:
                    right = self.program.cheap(numeric(right))
                own = self._compared(op, left, right)
                found, left = self._joined(True, found, own) if found else own, right
        assert found
        return found

    def _compared(self, op: ast.cmpop, left: Thing, right: Thing) -> Value:
        sides = left, right
        if isinstance(op, ast.Is | ast.IsNot) and any(side is None for side in sides):
            return constant((left is right) == isinstance(op, ast.Is))
        if isinstance(op, ast.Eq | ast.NotEq) and {*map(type, sides)} in ({str}, {DType}):
            return constant((left == right) == isinstance(op, ast.Eq))
        if type(op) not in OPERATORS:
            raise Refusal("`in` is not read, and `is` only with None.")
        return self.arithmetic.operator(OPERATORS[type(op)], left, right)

    def _conditional(self, test: Value, then: ast.expr, otherwise: ast.expr) -> Thing:
        if test.number is not None:
            return self.value(then if test.number else otherwise)
        sides = []
        for condition, node in ((test.expr, then), (negated(test.expr), otherwise)):
            with self.program.where(condition):
                sides.append(self.program.cheap(numeric(self.value(node))))
        if any(side.rank for side in sides):
            raise Refusal("A choice between arrays is not read. Use `np.where`.")
        return self.arithmetic.choice(test, sides[0], sides[1])

    def _call(self, node: ast.Call) -> Thing:
        function = self.value(node.func)
        if isinstance(function, Library) and function.path not in (*FUNCTIONS, *_FOLDS):
            raise Refusal(f"A call of {describe(function)} is not read.")
        match node.args, node.keywords, getattr(function, "path", None):
            case [ast.GeneratorExp() | ast.ListComp() as terms], [], path if path in _FOLDS:
                return self._fold(_FOLDS[path], terms)
        if any(keyword.arg is None for keyword in node.keywords):
            raise Refusal("`**` before an argument is not read.")
        args = [self.value(part) for part in node.args]
        keywords = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        before, count = set(self.program.arrays), len(self.program.changed)
        found = self._apply(function, args, keywords, node)
        # What stands to its left in an expression has not been read yet.
        if node is not self.outermost and before.intersection(self.program.changed[count:]):
            raise Refusal("This call changes an array. Give it a statement of its own.")
        return found

    def _apply(
        self, function: Thing, args: list[Thing], keywords: dict[str, Thing], node: ast.Call
    ) -> Thing:
        if isinstance(function, Function):
            return self.inline(function, function.bind(args, keywords), node)
        if isinstance(function, DType) and len(args) == 1 and not keywords:
            return converted(self.tools, function, args[0])
        if not isinstance(function, Library | Method) or function.path not in FUNCTIONS:
            raise Refusal(f"This call of {describe(function)} is not read.")
        reader = FUNCTIONS[function.path]
        args = [function.owner, *args] if isinstance(function, Method) else args
        try:
            inspect.signature(reader).bind(self.tools, *args, **keywords)
        except TypeError as error:
            name = describe(Library(function.path))
            raise Refusal(f"This form of {name} is not read: {error}.") from None
        return reader(self.tools, *args, **keywords)

    def _fold(self, op: str, node: ast.GeneratorExp | ast.ListComp) -> Value:
        """`sum(term for k in ...)` and its like, as a reduction."""
        program, outer = self.program, self.variables.frame
        own = bound_names([clause.target for clause in node.generators])
        ranges: dict[str, tuple[Expr, Expr]] = {}
        tests: list[Expr] = []
        with ExitStack() as inside:
            for clause in node.generators:
                items: Items = sequence(self.tools, self.value(clause.iter))
                if not ranges:
                    count = len(program.built.statements)
                    inside.enter_context(self.frame(Frame(outer.key, outer.result, own, outer)))
                plain = items.span[:2] if items.span and items.span[2] == 1 else None
                name = (
                    program.claim(getattr(clause.target, "id", "k"))
                    if plain
                    else program.invent("k")
                )
                ranges[name] = plain or (ZERO, items.length)
                program.sizes.measure(*ranges[name])
                inside.enter_context(
                    program.sizes.inside(in_range(Var(name), *ranges[name]), [name])
                )
                inside.enter_context(program.without_statements())
                self.unpack(clause.target, scalar(Var(name)) if plain else items.item(Var(name)))
                for test in clause.ifs:
                    tests.append(self.test(test).expr)
                    inside.enter_context(program.sizes.inside(tests[-1:]))
            term = self.test(node.elt) if op in ("any", "all") else numeric(self.value(node.elt))
        if term.rank or term.costly or count < len(program.built.statements):
            raise Refusal("The terms of a generator must be plain formulas. Write a loop.")
        if op not in ("any", "all") and term.kind is BOOL:
            term = self.arithmetic.cast(term, INDEX if term.weak else DType.INT64)
        body = Cast(term.dtype, term.expr) if term.weak and term.kind is not BOOL else term.expr
        for condition in reversed(tests):
            body = Select(condition, body, constant(op in ("product", "all")).expr)
        made = scalar(program.built.reduce(op, ranges, body), term.kind, sources=term.sources)
        return replace(made, costly=True, python_bool=term.kind is BOOL)
