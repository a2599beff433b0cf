"""Vector types. A vector lies in neighbouring elements of an array; a loop runs over its lanes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pycparser import c_ast

from xfbench.frontend.c.arithmetic import constant
from xfbench.frontend.c.opencl.bounds import with_whole_rows
from xfbench.frontend.c.opencl.dialect import SCALARS, VECTORS
from xfbench.frontend.c.parsing import Node
from xfbench.frontend.c.statements import parameters
from xfbench.frontend.c.translator import Translator
from xfbench.frontend.c.values import INT, CType, Operand, Pointer, Value, Variable
from xfbench.ir.affine import integer_value, simplify
from xfbench.ir.expr import ZERO, Access, Const, Expr, Var
from xfbench.ir.traverse import accesses
from xfbench.ir.types import DType

_HALVES = {"even": slice(0, None, 2), "odd": slice(1, None, 2)}


@dataclass(frozen=True)
class VectorType(CType):
    """As `CType`, with vectors of `width` lanes for numbers."""

    width: int = 0


@dataclass(frozen=True)
class VectorPointer(Pointer):
    """A pointer to vectors. Its `offset` along the last axis still counts numbers."""

    width: int = 0


@dataclass(frozen=True, eq=False)
class Vector:
    """`at` gives the number in a lane. Only if it is `regular` may the lane be a loop."""

    dtype: DType
    width: int
    at: Callable[[Expr], Value]
    regular: bool = True

    @staticmethod
    def of(dtype: DType, lanes: Sequence[Value]) -> "Vector":
        """The vector with these lanes."""
        return Vector(dtype, len(lanes), lambda n: lanes[integer_value(n) or 0], False)

    @property
    def lanes(self) -> list[Value]:
        """The number in each lane."""
        return [self.at(Const(number)) for number in range(self.width)]


class Ready:
    """Stands in the tree for `node`, which has been evaluated."""

    def __init__(self, value: object, node: Node) -> None:
        self.value, self.node, self.coord = value, node, node.coord

    def __iter__(self) -> Iterator[Node]:
        yield self.node


class Vectors(Translator):
    """Reads vectors too. The methods that give an `Operand` may then give a `Vector`."""

    is_cuda = False

    def _room(self, width: int) -> int:
        """How many numbers a vector takes up."""
        return 4 if width == 3 and not self.is_cuda else width

    def named_type(self, words: list[str], node: Node) -> CType:
        if words[0] in VECTORS and words[0] not in self.typedefs:
            dtype, width = VECTORS[words[0]]
            return VectorType(dtype, (), width)
        is_short = len(words) == 1 and words[0] in SCALARS
        return CType(SCALARS[words[0]]) if is_short else super().named_type(words, node)

    def declare_array(self, name: str, ctype: CType, temporary: bool) -> str:
        if isinstance(ctype, VectorType):
            *outer, last = ctype.axes or (Const(1),)
            ctype = CType(ctype.dtype, (*outer, last and simplify(last * self._room(ctype.width))))
        return super().declare_array(name, ctype, temporary)

    def scalar(self, name: str, ctype: CType) -> Variable:
        if isinstance(ctype, VectorType) and not ctype.axes:
            return Variable(name, ctype, None, Access(self.declare_array(name, ctype, True)))
        return super().scalar(name, ctype)

    def local(self, node: Node) -> None:
        ctype = self.type_of(node.type)
        if isinstance(ctype, VectorType) and isinstance(node.init, c_ast.InitList):
            if ctype.axes:
                raise self.unit.error(node, "The initializer of an array of vectors is not read.")
            value = self.literal(ctype, node.init.exprs, node, spread=False)
            self.scope[node.name] = self.scalar(node.name, ctype)
            self.write(self.scope[node.name], value, node)
        else:
            super().local(node)

    def read(self, variable: Variable, node: Node) -> Any:
        ctype = variable.ctype
        if not isinstance(ctype, VectorType):
            return super().read(variable, node)
        if ctype.axes:
            pointer = super().read(variable, node)
            return VectorPointer(**{**vars(pointer), "width": ctype.width})
        if variable.storage is None:
            raise self.unit.error(node, "A vector that is passed by value or constant is not read.")
        return self.lying_at(Pointer(variable.storage.name, ctype.dtype, 1), ctype.width)

    def write(self, variable: Variable, value: Any, node: Node) -> None:
        if isinstance(variable.ctype, VectorType) and not variable.ctype.axes:
            self.store_lanes(self.read(variable, node), value, node)
        else:
            super().write(variable, value, node)

    def lying_at(self, pointer: Pointer, width: int) -> Vector:
        """The `width` numbers from `pointer` on."""
        is_weak = self.math.is_weak(Value(pointer.offset, DType.INT64))
        start = with_whole_rows(pointer.offset, self.facts.hold) if is_weak else pointer.offset

        def at(lane: Expr) -> Value:
            offset = start + lane
            plain = Pointer(pointer.array, pointer.dtype, pointer.rank, pointer.indices, offset)
            element = self._element(plain)
            assert isinstance(element, Value)
            return element

        return Vector(pointer.dtype, width, at)

    def _element(self, pointer: Pointer) -> Any:
        if isinstance(pointer, VectorPointer) and len(pointer.indices) + 1 == pointer.rank:
            return self.lying_at(pointer, pointer.width)
        return super()._element(pointer)

    def _moved(self, pointer: Pointer, op: str, by: Value) -> Pointer:
        if isinstance(pointer, VectorPointer) and len(pointer.indices) + 1 == pointer.rank:
            by = Value(self._room(pointer.width) * self.math.index(by), DType.INT64)
        return super()._moved(pointer, op, by)

    def converted(self, value: Any, ctype: CType, node: Node) -> Any:
        width = getattr(ctype, "width", 0)
        if isinstance(value, Pointer) and (width or isinstance(value, VectorPointer)):
            if len(ctype.axes) != 1:
                raise self.unit.error(node, "This conversion of a pointer is not read.")
            plain = Pointer(value.array, value.dtype, value.rank, value.indices, value.offset)
            super().converted(plain, CType(ctype.dtype, ctype.axes), node)
            return VectorPointer(**vars(plain), width=width) if width else plain
        if width and not ctype.axes:
            return self.vector(value, ctype.dtype, width, node)
        if isinstance(value, Vector):
            raise self.unit.error(node, "A vector is used as a number here.")
        return super().converted(value, ctype, node)

    def vector(self, value: object, dtype: DType, width: int, node: Node) -> Vector:
        """`value` as a vector of this type. A number goes into every lane."""
        if isinstance(value, Value):
            number = self.math.convert(value, dtype)
            return Vector(dtype, width, lambda _: number)
        if isinstance(value, Vector) and (value.dtype, value.width) == (dtype, width):
            return value
        raise self.unit.error(node, f"This must be a number, or a vector of {width} {dtype}.")

    def literal(self, ctype: VectorType, parts: Sequence[Node], node: Node, spread: bool) -> Any:
        """`(float4)(a, b.xy, c)`. If it may `spread`, one number serves for all lanes."""
        values: list[Any] = [self.expression(part) for part in parts]
        if spread and len(values) == 1:
            return self.vector(values[0], ctype.dtype, ctype.width, node)
        lanes = [n for v in values for n in (v.lanes if isinstance(v, Vector) else [v])]
        if len(lanes) != ctype.width or not all(isinstance(lane, Value) for lane in lanes):
            raise self.unit.error(node, f"This vector needs {ctype.width} numbers.")
        if len(set(lanes)) == 1:
            return self.vector(lanes[0], ctype.dtype, ctype.width, node)
        return Vector.of(ctype.dtype, [self.math.convert(lane, ctype.dtype) for lane in lanes])

    def lanewise(
        self, function: Callable[..., Any], values: Sequence[object], node: Node
    ) -> Vector:
        """`function` of the numbers in each lane. Unlike numbers, narrow lanes stay narrow."""
        first = next(value for value in values if isinstance(value, Vector))
        dtype, width = first.dtype, first.width
        parts = [self.vector(value, dtype, width, node) for value in values]

        def at(lane: Expr) -> Value:
            return self.math.convert(function(*(part.at(lane) for part in parts)), dtype)

        return Vector(dtype, width, at, all(part.regular for part in parts))

    def store_lanes(self, target: Vector, value: object, node: Node) -> None:
        """Assign to a vector. All lanes are read before any is written."""
        source = self.vector(value, target.dtype, target.width, node)
        cells = [lane.expr for lane in target.lanes]
        if len(set(cells)) < len(cells) or not all(isinstance(cell, Access) for cell in cells):
            raise self.unit.error(node, "These lanes cannot be assigned.")
        if any(
            read.name == getattr(cell, "name", "") and read != cell
            for cell, lane in zip(cells, source.lanes, strict=True)
            for read in (*accesses(lane.expr), *accesses(cell))
        ):
            copy = self.scalar("lanes", VectorType(target.dtype, (), target.width))
            self.write(copy, source, node)
            source = self.read(copy, node)

        def store(lane: Expr) -> None:
            cell = target.at(lane).expr
            assert isinstance(cell, Access)
            self.store(cell, source.at(lane), node)

        if target.regular and source.regular:
            with self.counting("lane", ZERO, Const(target.width)) as loop:
                store(Var(loop.name))
        else:
            for number in range(target.width):
                store(Const(number))

    def expression(self, node: Node) -> Any:
        match node:
            case Ready():
                return node.value
            case c_ast.StructRef(type="."):
                return self._lanes(self.expression(node.name), node)
            case c_ast.Cast() if isinstance(ctype := self.type_of(node.to_type), VectorType):
                if not ctype.axes:
                    parts = (
                        node.expr.exprs if isinstance(node.expr, c_ast.ExprList) else [node.expr]
                    )
                    return self.literal(ctype, parts, node, spread=True)
            case c_ast.UnaryOp(op="sizeof", expr=c_ast.Typename()):
                ctype = self.type_of(node.expr)
                if isinstance(ctype, VectorType) and not ctype.axes:
                    return constant(self._room(ctype.width) * ctype.dtype.itemsize, DType.UINT64)
            case c_ast.UnaryOp(op="-" | "+" | "~"):
                if isinstance(value := self.expression(node.expr), Vector):
                    return self.lanewise(lambda lane: self._signed(node, lane), [value], node)
                return self._signed(node, value)
        return super().expression(node)

    def _signed(self, node: Node, value: object) -> Operand:
        return super().expression(c_ast.UnaryOp(node.op, Ready(value, node.expr), node.coord))

    def number(self, node: Node) -> Value:
        if isinstance(value := self.expression(node), Vector):
            raise self.unit.error(node, "A vector is used as a number here.")
        return super().number(Ready(value, node))

    def _lanes(self, vector: object, node: Node) -> Vector | Value:
        """`v.x`, `v.s01` or `v.lo`."""
        if not isinstance(vector, Vector):
            raise self.refusal(node)
        name, every = node.field.name.lower(), list(range(self._room(vector.width)))
        half = len(every) // 2
        if halves := {**_HALVES, "lo": slice(half), "hi": slice(half, None)}.get(name):
            numbers = every[halves]
        elif re.fullmatch(r"s[0-9a-f]+", name):
            numbers = [int(digit, 16) for digit in name[1:]]
        else:
            numbers = ["xyzw".find(letter) for letter in name]
        if not all(0 <= number < vector.width for number in numbers):
            raise self.unit.error(node, f"A vector of {vector.width} has no `.{node.field.name}`.")
        lanes = [vector.at(Const(number)) for number in numbers]
        return lanes[0] if len(lanes) == 1 else Vector.of(vector.dtype, lanes)

    def operate(self, op: str, left: Any, right: Node, node: Node) -> Any:
        other = self.expression(right)
        if not (isinstance(left, Vector) or isinstance(other, Vector)):
            return self.on_numbers(op, left, Ready(other, right), node)
        if op in ("<", "<=", ">", ">=", "==", "!=", "<<", ">>"):
            raise self.unit.error(node, f"`{op}` on vectors is not read.")
        return self.lanewise(
            lambda a, b: self.on_numbers(op, a, Ready(b, right), node), [left, other], node
        )

    def on_numbers(self, op: str, left: Operand, right: Ready, node: Node) -> Operand:
        """`left op right`, where neither is a vector."""
        return super().operate(op, left, right, node)

    def assignment(self, node: Node, used: bool = False) -> Any:
        side = "expr" if isinstance(node, c_ast.UnaryOp) else "lvalue"
        left = getattr(node, side)
        if isinstance(left, c_ast.ID) and not isinstance(self.variable(left).ctype, VectorType):
            return super().assignment(node, used)
        if isinstance(left, c_ast.ID) and self.variable(left).ctype.axes:
            return super().assignment(node, used)
        target = self.expression(left)
        if not isinstance(target, Vector):
            # A lane is an element like any other, and the left side is not evaluated again.
            if isinstance(left, c_ast.ArrayRef | c_ast.StructRef) or getattr(left, "op", "") == "*":
                left = _Element(target, left)
            right = getattr(node, "rvalue", None)
            if isinstance(target, Value) and right is not None:
                right = Ready(self.number(right), right)
            return super().assignment(_with(node, left, right), used)
        if used:
            raise self.unit.error(node, "The value of an assignment to a vector is not read.")
        op = node.op[-1] if side == "expr" else node.op[:-1]
        right = Ready(constant(1, INT), node) if side == "expr" else node.rvalue
        value = self.operate(op, target, right, node) if op else self.expression(right)
        self.store_lanes(target, value, node)
        return target

    def _inline(self, function: Node, values: list[Operand], node: Node) -> Operand:
        types = (self.type_of(declared.type) for declared in parameters(function))
        given = [
            self.converted(value, ctype, node) if isinstance(ctype, VectorType) else value
            for ctype, value in zip(types, values, strict=True)
        ]
        return super()._inline(function, given, node)

    def _is_single(self, node: Node) -> bool:
        """An assignment to a vector is a statement for each lane."""
        types = (variable.ctype for variable in self.scope.values())
        return super()._is_single(node) and not (
            any(isinstance(ctype, VectorType) for ctype in types)
            or any(token.text in VECTORS for token in self.unit.place(node).tokens)
        )


class _Element(Ready):
    """An element that has been found, and may be assigned as `*p` may."""

    op = "*"


def _with(node: Node, left: Node, right: Node) -> Node:
    if right is None:
        return c_ast.UnaryOp(node.op, left, node.coord)
    return c_ast.Assignment(node.op, left, right, node.coord)
