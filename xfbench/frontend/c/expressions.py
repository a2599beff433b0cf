"""C's expressions. Their side effects become statements, in the order in which C has them."""

import ast
import math
import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from pycparser import c_ast

from xfbench import limits
from xfbench.errors import unknown_name
from xfbench.frontend.c.arithmetic import Arithmetic, constant, whole
from xfbench.frontend.c.effects import STEPS, Effects, has_effects
from xfbench.frontend.c.facts import Facts
from xfbench.frontend.c.library import library_call
from xfbench.frontend.c.parsing import Node, Unit, walk
from xfbench.frontend.c.reads import Reads, tests_indices
from xfbench.frontend.c.values import (
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    CType,
    Operand,
    Pointer,
    Value,
    Variable,
    basic_type,
)
from xfbench.frontend.text.declarations import Declarations
from xfbench.ir.affine import simplify
from xfbench.ir.builder import Builder
from xfbench.ir.expr import ZERO, Access, Binary, Const, Expr, negated
from xfbench.ir.kernel import fresh_name
from xfbench.ir.traverse import accesses, free_variables, node_count
from xfbench.ir.types import BOOL, DType

_CONSTRUCTS = {
    "FuncCall": "A call through a pointer",
    "StructRef": "A member of a struct",
    "CompoundLiteral": "A compound literal",
    "InitList": "A list in braces",
    "While": "A `while` loop",
    "DoWhile": "A `do` loop",
    "Switch": "A `switch`",
    "Break": "`break`",
    "Goto": "`goto`",
    "Label": "A label",
}
IS_ARRAY = "it is an array"
_WHOLE_ONLY = ("%", "&", "|", "^", "<<", ">>", "~")


class Expressions:
    """The state of a translation, and the part of it that reads expressions.

    Attributes:
        scope: What each C name stands for.
        types: The type of each array, and of each scalar that is not a size.
        taken: The names that the kernel has given out.
        conditions: Those of the `if`s that are open.
        needed: The temporaries that stay though nothing reads them, since their reads may stray.
    """

    arithmetic = Arithmetic

    def __init__(self, unit: Unit, name: str, facts: Facts) -> None:
        self.unit, self.facts, self.built = unit, facts, Builder(name)
        self.declared = Declarations(lenient=True, guarded=True)
        self.types: dict[str, DType] = {}
        self.math = self.arithmetic(self.types, facts)
        self.scope: ChainMap[str, Variable] = ChainMap()
        self.typedefs: ChainMap[str, Node] = ChainMap()
        self.helpers = {n.decl.name: n for n in unit.needed if isinstance(n, c_ast.FuncDef)}
        self.taken: set[str] = set()
        self.conditions: list[Expr] = []
        self.needed: set[str] = set()
        self.reads = Reads(facts, self.shape_of)

    def refusal(self, node: Node) -> Exception:
        """The error for a construct that is not read."""
        kind = type(node).__name__
        hint = " Write it as a `for` loop over a range." if "While" in kind else ""
        return self.unit.error(node, f"{_CONSTRUCTS.get(kind, kind)} cannot be read.{hint}")

    def named_type(self, words: list[str], node: Node) -> CType:
        """The type that these words name."""
        if words[0] in self.typedefs:
            return self.type_of(self.typedefs[words[0]])
        if (dtype := basic_type(words)) is None:
            raise self.unit.error(node, f"The type `{' '.join(words)}` cannot be read.")
        return CType(dtype)

    def type_of(self, node: Node) -> CType:
        """The type that a declaration or a cast gives."""
        if isinstance(node, c_ast.IdentifierType):
            return self.named_type(node.names, node)
        if isinstance(node, c_ast.Enum):
            return CType(INT)
        if isinstance(node, c_ast.Struct | c_ast.Union | c_ast.FuncDecl):
            what = "A pointer to a function" if isinstance(node, c_ast.FuncDecl) else "A struct"
            raise self.unit.error(node, f"{what} cannot be read. Pass arrays and numbers.")
        inner = self.type_of(node.type)
        if not isinstance(node, c_ast.ArrayDecl | c_ast.PtrDecl):
            return inner
        length = None
        if getattr(node, "dim", None) is not None:
            length = self.math.index(self.integer(node.dim))
            if accesses(length) or self.built.loops & free_variables(length):
                raise self.unit.error(node.dim, "An array's length may depend only on sizes.")
        return replace(inner, axes=(length and simplify(length), *inner.axes))

    def declare_array(self, name: str, ctype: CType, temporary: bool) -> str:
        """Give the kernel an array or a scalar in memory. Its name is `name` if that is free."""
        name = fresh_name(name, self.taken)
        entry = self.declared.declare(name)
        entry.dtype, entry.shape, entry.temporary = ctype.dtype, ctype.axes, temporary
        self.types[name] = ctype.dtype
        return name

    def temporary(self, name: str, dtype: DType) -> Access:
        """A new scalar."""
        return Access(self.declare_array(name, CType(dtype), True))

    def store(self, target: Access, value: Value, node: Node) -> None:
        """Add the statement `target = value`."""
        limits.enforce(
            "The number of statements", len(self.built.statements), 2 * limits.STATEMENTS
        )
        stored = self.math.stored(value, self.types[target.name])
        if not target.indices and self.reads.stray(stored):
            self.needed.add(target.name)
        self.built.assign(target, stored, self.unit.place(node))

    def kept(self, value: Value, name: str, node: Node) -> Value:
        """`value` as it is now, whatever is written later."""
        if not accesses(value.expr):
            return value
        target = self.temporary(name, value.dtype)
        self.store(target, value, node)
        return Value(target, value.dtype)

    def shape_of(self, array: str) -> Sequence[Expr | None]:
        """The lengths of an array, as far as they are known before it is used."""
        return self.declared[array].shape or ()

    def effects(self, *nodes: Node) -> Effects:
        """What running these may change."""
        return Effects(nodes, self.scope, self.helpers)

    def steady(self, condition: Expr, node: Node, *guarded: Node) -> Expr:
        """`condition`, stored if the code that it guards may change it.

        It is also computed apart if its reads may stray. In an array that has no length yet, they
        may at any index that is only tested afterwards.
        """
        value = Value(condition, BOOL)
        if self.effects(*guarded).change(condition):
            return self.kept(value, "test", node).expr
        is_open = any(None in self.shape_of(read.name) for read in accesses(condition))
        if self.reads.stray(condition) or (is_open and tests_indices(guarded, node)):
            self.needed.update(read.name for read in accesses(self.kept(value, "test", node).expr))
        return condition

    @contextmanager
    def where(self, condition: Expr) -> Iterator[None]:
        """What is added inside runs only where `condition`, which it must not change, holds."""
        self.conditions.append(condition)
        limits.enforce("The nesting of conditions", len(self.conditions), limits.CONDITIONS)
        with self.built.where(condition), self.facts.given(condition):
            yield
        self.conditions.pop()

    def number(self, node: Node) -> Value:
        """An expression that must be a number."""
        value = self.expression(node)
        if not isinstance(value, Value):
            raise self.unit.error(node, "A pointer or an array is used as a number here.")
        return value

    def integer(self, node: Node) -> Value:
        """An expression that must be an integer."""
        value = self.number(node)
        if value.dtype.is_float:
            raise self.unit.error(node, "This must be an integer.")
        return value

    def condition(self, node: Node) -> Expr:
        """An expression as a truth value."""
        return self.math.truth(self.number(node))

    def expression(self, node: Node) -> Operand:
        """The value of `node`, after its side effects."""
        match node:
            case c_ast.Constant():
                return self._constant(node)
            case c_ast.ID():
                return self.read(self.variable(node), node)
            case c_ast.ArrayRef() | c_ast.UnaryOp(op="*"):
                return self._element(self.address(node))
            case c_ast.Assignment():
                return self._used_assignment(node)
            case c_ast.UnaryOp():
                return self._unary(node)
            case c_ast.BinaryOp(op="&&" | "||"):
                return self._logical(node)
            case c_ast.BinaryOp():
                return self.operate(node.op, self.expression(node.left), node.right, node)
            case c_ast.TernaryOp():
                return self._choice(node)
            case c_ast.Cast():
                return self.converted(self.expression(node.expr), self.type_of(node.to_type), node)
            case c_ast.FuncCall(name=c_ast.ID(name=name)):
                return self.call(name, node)
            case c_ast.ExprList():
                for part in node.exprs[:-1]:
                    self.perform(part)
                return self.expression(node.exprs[-1])
        raise self.refusal(node)

    def perform(self, node: Node) -> None:
        """An expression whose value is not used."""
        if isinstance(node, c_ast.ExprList):
            for part in node.exprs:
                self.perform(part)
        elif isinstance(node, c_ast.Assignment) or getattr(node, "op", "") in STEPS:
            self.assignment(node)
        elif isinstance(node, c_ast.Cast):
            self.perform(node.expr)
        elif has_effects(node) or any(isinstance(part, c_ast.FuncCall) for part in walk(node)):
            self.expression(node)

    def variable(self, node: Node) -> Variable:
        """What an identifier names."""
        if node.name in self.scope:
            return self.scope[node.name]
        if node.name in ("true", "false"):
            return Variable(
                node.name, CType(INT), constant(node.name == "true", INT), None, "fixed"
            )
        raise self.unit.error(node, unknown_name("variable", node.name, self.scope))

    def read(self, variable: Variable, node: Node) -> Operand:
        """What a variable holds here."""
        if variable.known is not None:
            return variable.known
        if variable.storage is None:
            raise self.unit.error(
                node,
                f"The pointer {variable.name!r} cannot be followed: it is not set, or is moved in "
                "a loop or a branch. Index the array instead.",
            )
        return Value(variable.storage, variable.ctype.dtype)

    def write(self, variable: Variable, value: Operand, node: Node) -> None:
        """Assign to a variable. An integer made of loops and sizes is also kept for its readers."""
        if variable.fixed:
            raise self.unit.error(node, f"{variable.name!r} cannot be assigned: {variable.fixed}.")
        converted = self.converted(value, variable.ctype, node)
        if isinstance(converted, Pointer):
            parts = [
                self.kept(Value(part, LONG), f"{variable.name}_at", node).expr
                for part in (*converted.indices, converted.offset)
            ]
            variable.known = replace(converted, indices=tuple(parts[:-1]), offset=parts[-1])
            return
        assert variable.storage is not None and isinstance(value, Value)
        self.store(variable.storage, value, node)
        is_plain = self.math.is_weak(converted) and node_count(converted.expr) < 200
        variable.known = converted if is_plain else None

    def converted(self, value: Operand, ctype: CType, node: Node) -> Operand:
        """`value` as a `ctype`. A pointer keeps its type."""
        if isinstance(value, Value) and not ctype.axes:
            return self.math.convert(value, ctype.dtype)
        if isinstance(value, Pointer) and value.dtype is ctype.dtype:
            rows = (self.declared[value.array].shape or ())[len(value.indices) + 1 :]
            if value.rank - len(value.indices) == len(ctype.axes) and rows == ctype.axes[1:]:
                return value
        raise self.unit.error(node, "A conversion to or from another type of pointer is not read.")

    def address(self, node: Node) -> Pointer:
        """Where `a[i]` or `*p` is."""
        is_indexed = isinstance(node, c_ast.ArrayRef)
        base = self.expression(node.name if is_indexed else node.expr)
        if not isinstance(base, Pointer):
            raise self.unit.error(node, "This is indexed, but is neither an array nor a pointer.")
        return self._moved(base, "+", self.integer(node.subscript)) if is_indexed else base

    def _moved(self, pointer: Pointer, op: str, by: Value) -> Pointer:
        step = self.math.index(by)
        first = pointer.offset == ZERO and op == "+"
        return replace(pointer, offset=step if first else Binary(op, pointer.offset, step))

    def _element(self, pointer: Pointer) -> Operand:
        if not pointer.rank:
            return Value(Access(pointer.array), pointer.dtype)
        is_weak = self.math.is_weak(Value(pointer.offset, LONG))
        indices = (*pointer.indices, simplify(pointer.offset) if is_weak else pointer.offset)
        if len(indices) < pointer.rank:
            return replace(pointer, indices=indices, offset=ZERO)
        return Value(self.reads.noted(Access(pointer.array, indices)), pointer.dtype)

    def operate(self, op: str, left: Operand, right: Node, node: Node) -> Operand:
        """`left op right`."""
        other = self.expression(right)
        if op == "+" and isinstance(other, Pointer):
            left, other = other, left
        if isinstance(other, Value) and not (other.dtype.is_float and op in _WHOLE_ONLY):
            if isinstance(left, Pointer) and op in ("+", "-") and not other.dtype.is_float:
                return self._moved(left, op, other)
            if isinstance(left, Value) and not (left.dtype.is_float and op in _WHOLE_ONLY):
                made = self.math.binary(op, left, other)
                size = node_count(made.expr)
                limits.enforce("The size of an expression", size, limits.EXPRESSION_NODES)
                return made
        what = "pointers" if Pointer in (type(left), type(other)) else "floating-point numbers"
        raise self.unit.error(node, f"`{op}` on {what} cannot be read.")

    def assignment(self, node: Node, used: bool = False) -> Operand:
        """Carry out `=`, `+=`, `++` or the like. If it is `used`, the result is its value."""
        is_step = isinstance(node, c_ast.UnaryOp)
        left = node.expr if is_step else node.lvalue
        op = node.op[-1] if is_step else node.op[:-1]
        right = c_ast.Constant("int", "1", node.coord) if is_step else node.rvalue
        is_postfix = used and node.op.startswith("p")
        if isinstance(left, c_ast.ID):
            variable = self.variable(left)
            old = self.read(variable, left) if op else None
            if is_postfix and isinstance(old, Value):
                old = self.kept(old, f"{left.name}_old", node)
            new = self.operate(op, old, right, node) if old else self.expression(right)
            self.write(variable, new, node)
            return old if old and is_postfix else self.read(variable, left)
        old = self.expression(left)
        is_element = isinstance(left, c_ast.ArrayRef) or getattr(left, "op", "") == "*"
        if not (is_element and isinstance(old, Value) and isinstance(old.expr, Access)):
            raise self.unit.error(left, "Only a variable or an element can be assigned.")
        target, dtype = old.expr, old.dtype
        old = self.kept(old, "old", node) if is_postfix else old
        new = self.operate(op, old, right, node) if op else self.expression(right)
        if not isinstance(new, Value):
            raise self.unit.error(node, "A pointer cannot be stored in an array.")
        if used and not is_postfix:
            new = self.kept(self.math.convert(new, dtype), "value", node)
        self.store(target, new, node)
        return old if is_postfix else new

    def _used_assignment(self, node: Node) -> Operand:
        return self.assignment(node, used=True)

    def _unary(self, node: Node) -> Operand:
        if node.op in STEPS:
            return self._used_assignment(node)
        if node.op == "&":
            if isinstance(node.expr, c_ast.ArrayRef):
                return self.address(node.expr)
            raise self.unit.error(node, "Only the address of an array's element can be taken.")
        if node.op == "sizeof" and (size := self._size_of(node.expr)):
            return Value(size, DType.UINT64)
        if node.op not in ("+", "-", "~", "!"):
            raise self.unit.error(node, f"This use of `{node.op}` cannot be read.")
        operand = self.integer(node.expr) if node.op == "~" else self.number(node.expr)
        return self.math.unary(node.op, operand)

    def _size_of(self, node: Node) -> Expr | None:
        """The bytes of a number, or of an array that is surely no pointer."""
        if isinstance(node, c_ast.Typename):
            ctype = self.type_of(node)
        elif any(isinstance(part, c_ast.FuncCall) for part in walk(node)) or has_effects(node):
            return None
        elif type(value := self.expression(node)) is Value:
            ctype = CType(value.dtype)
        elif isinstance(node, c_ast.ID) and self.variable(node).fixed == IS_ARRAY:
            ctype = self.variable(node).ctype
        else:
            return None
        size: Expr = Const(ctype.dtype.itemsize)
        for length in ctype.axes:
            if length is None:
                return None
            size = simplify(size * length)
        return size if type(ctype) is CType else None

    def _guarded(self, condition: Expr, node: Node) -> Value:
        """An operand that is evaluated only where `condition` holds."""
        effects = self.effects(node)
        before = effects.snapshot()
        with self.where(condition):
            value = self.number(node)
        effects.forget(unless=before)
        return value

    def _logical(self, node: Node) -> Value:
        first, is_and = self.condition(node.left), node.op == "&&"
        if isinstance(first, Const):
            return Value(self.condition(node.right) if first.value == is_and else first, INT)
        first = self.steady(first, node.left, node.right)
        second = self.math.truth(self._guarded(first if is_and else negated(first), node.right))
        return Value(Binary("and" if is_and else "or", first, second), INT)

    def _choice(self, node: Node) -> Value:
        test = self.steady(self.condition(node.cond), node.cond, node.iftrue, node.iffalse)
        then = self._guarded(test, node.iftrue)
        return self.math.choice(test, then, self._guarded(negated(test), node.iffalse))

    def call(self, name: str, node: Node) -> Operand:
        """A call of a function of math.h or stdlib.h."""
        args = node.args.exprs if node.args else []
        if name in ("nan", "nanf"):
            return constant(math.nan, FLOAT if name == "nanf" else DOUBLE)
        found = library_call(self.math, name, len(args), lambda n: self.number(args[n]))
        if found is None:
            raise self.unit.error(
                node,
                f"The call of {name!r} cannot be read: it is neither defined in the source, nor a "
                f"function of math.h with {len(args)} argument{'s' * (len(args) != 1)}.",
            )
        return found

    def _constant(self, node: Node) -> Value:
        text: str = node.value.lower()
        if node.type == "char" and re.fullmatch(r"'([ -\[\]-~]|\\[0ntr\\'\"])'", node.value):
            return constant(ord(ast.literal_eval(node.value)), INT)
        if node.type in ("float", "double"):
            digits = text.removesuffix("f")
            number = float.fromhex(digits) if "x" in text else float(digits)
            return constant(number, FLOAT if node.type == "float" else DOUBLE)
        if "int" in node.type and text[0].isdigit() and len(text) < 80:
            digits = text.rstrip("ul")
            base = 8 if digits.isdigit() and digits[0] == "0" else 0
            number = int(digits, base)
            for dtype in (INT, DType.UINT32, LONG, DType.UINT64)[2 * ("l" in text) :]:
                allowed = "u" not in text if dtype.is_signed else "u" in text or text[0] == "0"
                if allowed and number <= dtype.range[1]:
                    return constant(number, dtype)
        raise self.unit.error(node, f"The constant {node.value:.40} ({node.type}) cannot be read.")

    def constant_integer(self, node: Node) -> int:
        """An expression that must be an integer constant."""
        if (number := whole(self.integer(node))) is None:
            raise self.unit.error(node, "This must be a constant.")
        return number
