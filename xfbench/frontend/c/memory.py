"""`memset`, `memcpy`, and `malloc` for a local array."""

from contextlib import ExitStack
from functools import reduce
from operator import mul

from pycparser import c_ast

from xfbench.frontend.c.arithmetic import constant
from xfbench.frontend.c.axes import divide
from xfbench.frontend.c.loops import Loops
from xfbench.frontend.c.parsing import Node
from xfbench.frontend.c.values import INT, Pointer, Value, Variable
from xfbench.ir.affine import monomials, simplify
from xfbench.ir.expr import ONE, ZERO, Access, Const, Expr, operands
from xfbench.ir.traverse import free_variables, walk


def _call(node: Node) -> tuple[str, list[Node]]:
    node = node.expr if isinstance(node, c_ast.Cast) else node
    if isinstance(node, c_ast.FuncCall) and isinstance(node.name, c_ast.ID) and node.args:
        return node.name.name, node.args.exprs
    return "", []


class Memory(Loops):
    """Reads these calls too, where they count whole elements."""

    def perform(self, node: Node) -> None:
        name, args = _call(node)
        if name in self.helpers or (name, len(args)) not in (
            ("free", 1),
            ("memset", 3),
            ("memcpy", 3),
        ):
            super().perform(node)
        elif name == "free":
            self._pointer(args[0])
        elif name == "memcpy":
            self._set(self._pointer(args[0]), self._pointer(args[1]), args[2], node)
        elif self.constant_integer(args[1]):
            raise self.unit.error(args[1], "`memset` is read only with the value 0.")
        else:
            self._set(self._pointer(args[0]), None, args[2], node)

    def local(self, node: Node) -> None:
        name, args = _call(node.init)
        if name in self.helpers or (name, len(args)) not in (("malloc", 1), ("calloc", 2)):
            return super().local(node)
        ctype = self.type_of(node.type)
        if not ctype.axes or None in ctype.axes[1:]:
            raise self.unit.error(node, f"`{name}` is read only for a pointer to numbers or rows.")
        # The name is known early, for `sizeof *p`.
        pointer = Pointer(self.declare_array(node.name, ctype, True), ctype.dtype, len(ctype.axes))
        self.scope[node.name] = Variable(node.name, ctype, pointer)
        total = self._elements(pointer, args, node)
        if not free_variables(total) <= self.facts.sizes:
            raise self.unit.error(node, "An array's length may depend only on sizes.")
        self.declared[pointer.array].shape = (total, *ctype.axes[1:])
        if name == "calloc":
            self._each(pointer, None, total, node)

    def _pointer(self, node: Node) -> Pointer:
        value = self.expression(node)
        if type(value) is not Pointer:
            raise self.unit.error(node, "This must be an array or a pointer.")
        return value

    def _rows(self, pointer: Pointer, node: Node) -> list[Expr]:
        rows = (self.declared[pointer.array].shape or ())[len(pointer.indices) + 1 :]
        if None in rows:
            raise self.unit.error(node, "An array of pointers cannot be set or copied at once.")
        return [row for row in rows if row is not None]

    def _elements(self, pointer: Pointer, factors: list[Node], node: Node) -> Expr:
        """How many of what `pointer` points at fill the product of these numbers of bytes."""
        values = [self.integer(factor) for factor in factors]
        unit = reduce(mul, self._rows(pointer, node), ONE) * pointer.dtype.itemsize
        total = simplify(reduce(mul, (value.expr for value in values)))
        count, rest = divide(total, unit)
        if not all(map(self.math.is_weak, values)) or monomials(rest):
            message = "The bytes must be a count, made of sizes, times the size of an element."
            raise self.unit.error(factors[0], message)
        if len(terms := monomials(count)) != 1:
            return count
        # The factors get the order in which they were written, which is that of the axes.
        ((parts, times),), written = terms.items(), list(walk(total))
        parts = tuple(sorted(parts, key=lambda p: written.index(p) if p in written else 0))
        return reduce(mul, parts if parts and times == 1 else (*parts, Const(times)))

    def _set(self, target: Pointer, source: Pointer | None, size: Node, node: Node) -> None:
        if source and (source.dtype, self._rows(source, node)) != (
            target.dtype,
            self._rows(target, node),
        ):
            raise self.unit.error(node, "`memcpy` is read only between arrays of one type.")
        self._each(target, source, self._elements(target, [size], node), node)

    def _each(self, target: Pointer, source: Pointer | None, count: Expr, node: Node) -> None:
        """A count such as `n*m` becomes two loops, so that the array can have two axes."""
        factors = operands(count, "*")
        if not all(map(self.facts.never_negative, factors)):
            factors = [count]
        with ExitStack() as nest:
            lengths = [*factors, *self._rows(target, node)]
            loops = [
                nest.enter_context(self.counting(f"{target.array}_i", ZERO, n)) for n in lengths
            ]
            offset: Expr = ZERO
            for loop, length in zip(loops, factors, strict=False):
                offset = offset * length + loop

            def at(pointer: Pointer) -> Access:
                own = simplify(pointer.offset + offset)
                return Access(pointer.array, (*pointer.indices, own, *loops[len(factors) :]))

            value = Value(at(source), source.dtype) if source else constant(0, INT)
            self.store(at(target), value, node)
