"""Deriving how a term changes with the value that it is formed against. The proof checks it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from xfbench.ir.expr import (
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Select,
    Unary,
    convert,
    is_operation,
    literal,
)
from xfbench.ir.traverse import accesses, children, contains, free_variables, rewrite, walk
from xfbench.ir.types import DType

#: What remains of an expression, and what has been taken out of it. None is 1, or in a sum 0.
_Parts = tuple[Expr | None, Expr | None]


class NoRepair(Exception):
    """The term is no product of a part that can be formed at once and a factor for all terms."""


_WIDE = (DType.FLOAT32, DType.FLOAT64)


def _joined(op: str, left: Expr | None, right: Expr | None) -> Expr | None:
    if left is None and right is not None and op in "-/":
        return -right if op == "-" else Binary("/", literal(1, right.dtype), right)
    return Binary(op, left, right) if left and right else left or right


@dataclass(frozen=True)
class Separation:
    """Writes a term as `F(old)*factor`, where `F(new)` needs none of the `late` arrays.

    Attributes:
        is_reference: Whether an expression is the final value, for which `new` is to stand.
        droppable: The late arrays that may leave an exponent without risk of overflow.
        columns: The loops in which the factor must not vary.
    """

    is_reference: Callable[[Expr], bool]
    late: Collection[str]
    droppable: Collection[str]
    columns: Collection[str]
    old: Expr
    new: Expr

    def _is_late(self, expr: Expr) -> bool:
        return any(access.name in self.late for access in accesses(expr))

    def _is_invariant(self, expr: Expr) -> bool:
        return free_variables(expr).isdisjoint(self.columns)

    def _may_leave(self, expr: Expr) -> bool:
        return self._is_invariant(expr) and not any(map(self.is_reference, walk(expr)))

    def factor(self, expr: Expr, inverted: bool = False) -> _Parts:
        """`F(new)`, and the factor or its inverse."""
        if not self._is_late(expr):
            return expr, None
        if self.is_reference(expr):
            old = convert(self.old, expr.dtype)
            return convert(self.new, expr.dtype), Binary(
                "/", *(old, expr)[:: 1 if inverted else -1]
            )
        if self._may_leave(expr):
            return None, _joined("/", None, expr) if inverted else expr
        match expr:
            case Binary("*" | "/" as op, left, right):
                (a, x), (b, y) = (
                    self.factor(left, inverted),
                    self.factor(right, inverted != (op == "/")),
                )
                return _joined(op, a, b), _joined("*", x, y)
            case Binary("**", base, Const(float(power)) as exponent) if power in range(1, 9):
                a, x = self.factor(base, inverted)
                return a and Binary("**", a, exponent), x and Binary("**", x, exponent)
            case Unary("-", operand):
                a, x = self.factor(operand, inverted)
                return -(a or literal(1, expr.dtype)), x
            case Cast(dtype, operand) if operand.dtype.is_float and dtype.is_float:
                a, x = self.factor(operand, inverted)
                rest = a and (Cast(dtype, a) if dtype.is_half else convert(a, dtype))
                return rest, x and convert(x, dtype.arithmetic)
            case Call("exp" | "exp2" as function, (argument,)):
                a, x = self.shift(argument, inverted)
                return a and Call(function, (a,)), x and Call(function, (x,))
            case Binary("+" | "-" as op, left, right):
                (a, x), (b, y) = self.factor(left, inverted), self.factor(right, inverted)
                if a and b and x == y:
                    return Binary(op, a, b), x
            case Select(test, then, otherwise) if not self._is_late(test):
                parts = [self.factor(branch, inverted) for branch in (then, otherwise)]
                factors = {x for a, x in parts if not (isinstance(a, Const) and a.value == 0)}
                if len(factors) == 1:
                    branches = (a or literal(1, expr.dtype) for a, _ in parts)
                    return Select(test, *branches), factors.pop()
        raise NoRepair(expr)

    def shift(self, expr: Expr, negated: bool) -> _Parts:
        """As `factor`, for an exponent: what remains, and what is added, or its negative."""
        if not self._is_late(expr):
            return expr, None
        if self.is_reference(expr):
            old = convert(self.old, expr.dtype)
            return convert(self.new, expr.dtype), old - expr if negated else expr - old
        names = {access.name for access in accesses(expr)}.intersection(self.late)
        if self._may_leave(expr) and names <= {*self.droppable}:
            return None, -expr if negated else expr
        match self._factored(expr):
            case Binary("+" | "-" as op, left, right):
                (a, x), (b, y) = (
                    self.shift(left, negated),
                    self.shift(right, negated != (op == "-")),
                )
                return _joined(op, a, b), _joined("+", x, y)
            case Unary("-", operand):
                a, x = self.shift(operand, not negated)
                return a and -a, x
            case Binary("*" | "/" as op, left, right) if self._is_constant(right):
                a, x = self.shift(left, negated)
                return a and Binary(op, a, right), x and Binary(op, x, right)
            case Binary("*", left, right) if self._is_constant(left):
                a, x = self.shift(right, negated)
                return a and left * a, x and left * x
            case Cast(dtype, operand) if operand.dtype.is_float and dtype in _WIDE:
                a, x = self.shift(operand, negated)
                return a and convert(a, dtype), x and convert(x, dtype)
        raise NoRepair(expr)

    def _factored(self, expr: Expr) -> Expr:
        """`x*c - m*c` as `(x - m)*c`: the running value starts so low that `m*c` may overflow."""
        match expr:
            case Binary("-", Binary("*" | "/" as op, a, b), Binary(same, c, d)) if op == same:
                ways = [(a, b, c, d), (b, a, d, c), (a, b, d, c), (b, a, c, d)]
                for left, scale, right, other in ways[: 4 if op == "*" else 1]:
                    if scale == other and self._is_constant(scale):
                        return Binary(op, Binary("-", left, right), scale)
        return expr

    def _is_constant(self, expr: Expr) -> bool:
        return self._is_invariant(expr) and not self._is_late(expr)


def divides(factor: Expr, old: Expr, new: Expr) -> bool:
    """Whether the factor holds a quotient of the running values."""
    parts = (children(node) for node in walk(factor) if is_operation(node, "/"))
    return any(
        {*accesses(a), *accesses(b)} == {old, new} and accesses(a) and accesses(b) for a, b in parts
    )


def only_shrinks(factor: Expr, old: Expr, new: Expr, is_max: bool) -> bool:
    """Whether the factor is plainly at most 1, and so cannot make a NaN of a sum that is 0."""
    falling = (old - new, Binary("/", old, new)) if is_max else (new - old,)
    rest = rewrite(factor, lambda node: Const(1.0) if node in falling else node)
    return all(
        node.value.real > 0
        if isinstance(node, Const)
        else isinstance(node, Cast) or is_operation(node, "*", "/", "**", "exp", "exp2")
        for node in walk(rest)
    )


def is_magnitude(score: Expr) -> bool:
    """Whether the score is plainly not negative, but where a constant masks it."""
    if isinstance(score, Select):
        return all(isinstance(x, Const) or is_magnitude(x) for x in (score.then, score.otherwise))
    return is_operation(score, "abs")


def exponentials(expr: Expr, running: Expr) -> list[Expr]:
    """The exponentials in `expr` that depend on the running value."""
    return [x for x in walk(expr) if is_operation(x, "exp", "exp2") and running in accesses(x)]


def follows(term: Expr, new: Expr, score: Expr, tile: Expr, tests: Sequence[Expr] = ()) -> bool:
    """Whether the term is formed from the score that `tile` holds, and masked where that is.

    Nothing else keeps it from overflow while the running value is still far from its last.
    """
    if new not in accesses(term):
        return True
    if isinstance(term, Select):
        parts, tests = (term.then, term.otherwise), (*tests, term.condition)
        return all(follows(part, new, score, tile, tests) for part in parts)
    if exponentials(term, new) and not is_operation(term, "exp", "exp2"):
        return all(follows(part, new, score, tile, tests) for part in children(term))
    read = {access.name for part in (term, *tests) for access in accesses(part)}
    is_unmasked = contains(score, Select) and not (tests or contains(term, Select))
    is_respelled = score != tile and read >= {a.name for a in accesses(score) if a.indices}
    return tile in accesses(term) or (is_respelled and not is_unmasked)
