"""C's declarations, blocks and branches, and calls of the source's own functions."""

import itertools
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from pycparser import c_ast

from xfbench import limits
from xfbench.frontend.c.arithmetic import constant
from xfbench.frontend.c.effects import acts, assigned, called, has_effects, targets
from xfbench.frontend.c.expressions import IS_ARRAY, Expressions
from xfbench.frontend.c.facts import Facts
from xfbench.frontend.c.parsing import Node, Unit, walk
from xfbench.frontend.c.values import INT, CType, Operand, Pointer, Value, Variable
from xfbench.ir.affine import integer_value, is_affine_condition
from xfbench.ir.expr import ZERO, Access, Const, Expr, negated
from xfbench.ir.traverse import node_count


class Exits(NamedTuple):
    """Whether nothing more runs after a statement: in its loop's iteration, and in its function."""

    iteration: bool = False
    function: bool = False


def items(node: Node) -> list[Node]:
    """The statements of a block, or else the one statement."""
    return list(node.block_items or ()) if isinstance(node, c_ast.Compound) else [node]


def parameters(function: Node) -> list[Node]:
    """The declarations of a function's parameters."""
    listed = function.decl.type.args
    return [p for p in (listed.params if listed else ()) if isinstance(p, c_ast.Decl)]


def _leaves(node: Node) -> bool:
    """Whether `node` always ends with `return` or `continue`."""
    if isinstance(node, c_ast.Compound):
        return bool(node.block_items) and _leaves(node.block_items[-1])
    if isinstance(node, c_ast.If):
        return _leaves(node.iftrue) and _leaves(node.iffalse)
    return isinstance(node, c_ast.Return | c_ast.Continue)


class Statements(Expressions):
    """Reads every statement but a loop.

    Attributes:
        counters: The C names that count some loop. The loops have the first claim to them.
        result: Where `return` puts its value.
    """

    def __init__(self, unit: Unit, name: str, facts: Facts) -> None:
        super().__init__(unit, name, facts)
        loops = [node for node in walk(*unit.needed) if isinstance(node, c_ast.For)]
        self.counters = assigned(*(loop.next or loop.cond for loop in loops))
        self.result: Variable | None = None
        self.inlining: list[str] = []

    @contextmanager
    def inner_scope(self) -> Iterator[None]:
        """What is declared inside is gone afterwards."""
        outer = self.scope, self.typedefs
        self.scope, self.typedefs = self.scope.new_child(), self.typedefs.new_child()
        yield
        self.scope, self.typedefs = outer

    def block(self, nodes: Sequence[Node], exits: Exits) -> None:
        """Statements in turn. What follows `if (c) return;` or `continue` is its `else`."""
        with self.inner_scope():
            for number, node in enumerate(nodes):
                rest = list(nodes[number + 1 :]) if isinstance(node, c_ast.If) else []
                if rest and _leaves(node.iftrue) != _leaves(node.iffalse):
                    stays = node.iffalse if _leaves(node.iftrue) else node.iftrue
                    joined = c_ast.Compound([stays, *rest] if stays else rest, rest[0].coord)
                    sides = (
                        (node.iftrue, joined) if _leaves(node.iftrue) else (joined, node.iffalse)
                    )
                    self.statement(c_ast.If(node.cond, *sides, node.coord), exits)
                    return
                self.statement(node, exits if number == len(nodes) - 1 else Exits())

    def statement(self, node: Node, exits: Exits) -> None:
        """Any statement."""
        limits.check_time()
        match node:
            case None | c_ast.EmptyStatement() | c_ast.Pragma() | c_ast.StaticAssert():
                pass
            case c_ast.Compound():
                self.block(items(node), exits)
            case c_ast.Decl() | c_ast.Typedef():
                self.declare(node)
            case c_ast.DeclList():
                for declaration in node.decls:
                    self.declare(declaration)
            case c_ast.If():
                self.branch(node, exits)
            case c_ast.For():
                with self.inner_scope():
                    self.loop(node)
            case c_ast.Continue() if not exits.iteration:
                raise self.unit.error(node, "This `continue` cannot be read. Use `if` and `else`.")
            case c_ast.Return() if not exits.function:
                raise self.unit.error(node, "A `return` from a loop or an inner block is not read.")
            case c_ast.Return() if node.expr is not None and self.result is not None:
                self.write(self.result, self.expression(node.expr), node)
            case c_ast.Return() | c_ast.Continue():
                self.statement(getattr(node, "expr", None), exits)
            case c_ast.While() | c_ast.DoWhile() if _is_once(node):
                self.statement(node.stmt, Exits())
            case c_ast.While() | c_ast.DoWhile() | c_ast.Switch() | c_ast.Break() | c_ast.Goto():
                raise self.refusal(node)
            case c_ast.Label() | c_ast.Case() | c_ast.Default():
                raise self.refusal(node)
            case c_ast.FuncCall(name=c_ast.ID(name="assert")) if not has_effects(node):
                pass
            case _:
                self.perform(node)

    def loop(self, node: Node) -> None:
        """A `for` loop."""
        raise NotImplementedError

    def branch(self, node: Node, exits: Exits) -> None:
        """An `if`. An integer that its branches set from loops and sizes stays known."""
        test = self.condition(node.cond)
        if isinstance(test, Const):
            self.statement(node.iftrue if test.value else node.iffalse, exits)
            return
        if node.iffalse is not None or not self._is_single(node.iftrue):
            test = self.steady(test, node.cond, node.iftrue, node.iffalse)
        effects = self.effects(node.iftrue, node.iffalse)
        before = effects.snapshot()
        with self.where(test):
            self.statement(node.iftrue, exits)
        first = effects.snapshot()
        for variable, known in before.items():
            variable.known = known
        with self.where(negated(test)):
            self.statement(node.iffalse, exits)
        for variable, then in first.items():
            variable.known = self._joined(test, then, variable.known)

    def _joined(self, test: Expr, a: Operand | None, b: Operand | None) -> Operand | None:
        if a == b:
            return a
        is_plain = is_affine_condition(test, self.facts.integers)
        if not (is_plain and isinstance(a, Value) and isinstance(b, Value)):
            return None
        joined = self.math.choice(test, a, b)
        return joined if self.math.is_weak(joined) and node_count(joined.expr) < 60 else None

    def _is_single(self, node: Node) -> bool:
        """Whether `node` becomes one statement, which then cannot spoil its own condition."""
        own = items(node)
        is_assignment = len(own) == 1 and isinstance(own[0], c_ast.Assignment)
        return is_assignment and len(targets(node)) == 1 and not called(own, self.helpers)

    def declare(self, node: Node) -> None:
        """A local variable, a typedef or an enum."""
        self.enumerators(node)
        if isinstance(node, c_ast.Typedef):
            self.typedefs[node.name] = self._unaliased(node.type)
        elif node.name is not None and not isinstance(node.type, c_ast.FuncDecl):
            if {"static", "extern"} & {*node.storage} and "const" not in node.quals:
                raise self.unit.error(node, f"A `{node.storage[0]}` local variable is not read.")
            self.local(node)

    def _unaliased(self, node: Node) -> Node:
        """The type of a typedef. One that repeats an earlier typedef must not name itself."""
        names = getattr(node.type, "names", [""]) if isinstance(node, c_ast.TypeDecl) else [""]
        return self.typedefs.get(names[0], node)

    def enumerators(self, node: Node) -> None:
        """Give the constants of any enum in a declaration their values."""
        for listed in (part for part in walk(node) if isinstance(part, c_ast.EnumeratorList)):
            number = -1
            for entry in listed.enumerators:
                number = number + 1 if entry.value is None else self.constant_integer(entry.value)
                value = constant(number, INT)
                self.scope[entry.name] = Variable(entry.name, CType(INT), value, None, "a constant")

    def scalar(self, name: str, ctype: CType) -> Variable:
        """A new local number or pointer."""
        if ctype.axes:
            return Variable(name, ctype)
        stored = f"{name}_value" if name in self.counters else name
        return Variable(name, ctype, None, self.temporary(stored, ctype.dtype))

    def is_pointer(self, node: Node) -> bool:
        """Whether a declared type is a pointer, and not an array or a number."""
        if (
            isinstance(node, c_ast.TypeDecl)
            and getattr(node.type, "names", [""])[0] in self.typedefs
        ):
            return self.is_pointer(self.typedefs[node.type.names[0]])
        return isinstance(node, c_ast.PtrDecl)

    def local(self, node: Node) -> None:
        """A variable that is no argument, with its first value."""
        ctype = self.type_of(node.type)
        if not ctype.axes or self.is_pointer(node.type):
            variable = self.scalar(node.name, ctype)
            value = None if node.init is None else self.expression(node.init)
            self.scope[node.name] = variable
            if value is not None:
                self.write(variable, value, node)
            return
        if isinstance(node.init, c_ast.InitList) and ctype.axes[0] is None:
            ctype = replace(ctype, axes=(Const(len(node.init.exprs)), *ctype.axes[1:]))
        if None in ctype.axes:
            raise self.unit.error(node, "A local array of pointers, or of no length, is not read.")
        name = self.declare_array(node.name, ctype, True)
        pointer = Pointer(name, ctype.dtype, len(ctype.axes))
        self.scope[node.name] = Variable(node.name, ctype, pointer, None, IS_ARRAY)
        if node.init is not None:
            self._fill(name, ctype, node)

    def _fill(self, name: str, ctype: CType, node: Node) -> None:
        """An array's initializer. What it leaves out is 0."""
        shape = [integer_value(axis or ZERO) or 0 for axis in ctype.axes]
        given = dict(self._entries(node.init, shape))
        count = 1
        for length in shape:
            count *= length
        if len(given) < count:
            self.fill_with_zeros(name, ctype, node)
        for indices, entry in given.items():
            self.store(Access(name, tuple(map(Const, indices))), self.number(entry), entry)

    def fill_with_zeros(self, name: str, ctype: CType, node: Node) -> None:
        """Set a whole array to 0."""
        raise NotImplementedError

    def _entries(self, node: Node, shape: list[int]) -> Iterator[tuple[tuple[int, ...], Node]]:
        if not shape:
            yield (), node
            return
        entries = getattr(node, "exprs", None) if isinstance(node, c_ast.InitList) else None
        if entries is None or any(isinstance(e, c_ast.NamedInitializer) for e in entries):
            raise self.unit.error(node, "An array's initializer must be a plain list in braces.")
        is_nested = any(isinstance(entry, c_ast.InitList) for entry in entries)
        own = shape[:1] if is_nested else shape
        places = itertools.product(*(range(min(length, len(entries))) for length in own))
        for entry in entries:
            if (place := next(places, None)) is None:
                raise self.unit.error(entry, "The array has no room for this value.")
            for indices, value in self._entries(entry, shape[len(own) :]):
                yield (*place, *indices), value

    def call(self, name: str, node: Node) -> Operand:
        """A call. A function of the source is inlined."""
        if name not in self.helpers:
            return super().call(name, node)
        if name in self.inlining:
            raise self.unit.error(node, f"The recursive call of {name!r} cannot be read.")
        function = self.helpers[name]
        declared, args = parameters(function), node.args.exprs if node.args else []
        if len(declared) != len(args):
            raise self.unit.error(node, f"{name!r} takes {len(declared)} arguments.")
        values = [self.expression(arg) for arg in args]
        outer = self.scope, self.typedefs, self.result
        self.scope = ChainMap({}, self.scope.maps[-1])
        self.typedefs = ChainMap({}, self.typedefs.maps[-1])
        self.inlining.append(name)
        value = self._inline(function, values, node)
        self.inlining.pop()
        self.scope, self.typedefs, self.result = outer
        return value

    def _inline(self, function: Node, values: list[Operand], node: Node) -> Operand:
        body, changed = items(function.body), assigned(function.body)
        parts = function.body, *called(body, self.helpers)
        is_pure = not (targets(*parts) or acts(*parts))
        for declaration, value in zip(parameters(function), values, strict=True):
            name, ctype = declaration.name, self.type_of(declaration.type)
            if isinstance(value, Value) and name not in changed:
                value = self.converted(value, ctype, node)
                assert isinstance(value, Value)
                known = value if is_pure else self.kept(value, name, node)
                self.scope[name] = Variable(name, ctype, known, None, "it is fixed")
            else:
                self.scope[name] = self.scalar(name, ctype)
                self.write(self.scope[name], value, node)
        returned = self.returned_type(function)
        if returned and len(body) == 1 and getattr(body[0], "expr", None) and _leaves(body[0]):
            return self.converted(self.expression(body[0].expr), returned, body[0])
        self.result = result = (
            self.scalar(f"{function.decl.name}_result", returned) if returned else None
        )
        self.block(body, Exits(function=True))
        if result is None:
            return constant(0, INT)
        if sum(isinstance(part, c_ast.Return) for part in walk(function.body)) > 1:
            result.known = None
        return self.read(result, node)

    def returned_type(self, function: Node) -> CType | None:
        """The type of a function's result, if it has one."""
        node = function.decl.type.type
        is_void = isinstance(node, c_ast.TypeDecl) and getattr(node.type, "names", []) == ["void"]
        return None if is_void else self.type_of(node)


def _is_once(node: Node) -> bool:
    """Whether this is the `do { ... } while (0)` of a macro."""
    return isinstance(node, c_ast.DoWhile) and getattr(node.cond, "value", "") == "0"
