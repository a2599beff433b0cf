"""Comparisons of fractions, as isl reads them, in whole numbers."""

import math

from xfbench.frontend.text.syntax import within_limits
from xfbench.ir.affine import integer_value, is_affine, simplify
from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Const,
    Expr,
    RuleCall,
    Unary,
    Var,
    any_of,
    compare,
    extremum,
)
from xfbench.ir.traverse import free_variables, map_children


def opaque(expr: Expr) -> Expr:
    """`expr` with a variable in place of each array element, as isl can take it."""
    return Var(f"@{expr}") if isinstance(expr, Access) else map_children(expr, opaque)


class NotAffine(Exception):
    """The parser adds the place to this message."""


def comparison(left: Expr, op: str, right: Expr) -> Expr:
    """`left op right` in whole numbers."""
    match op, right:
        case "=" | "==" | "!=", Binary("%", Const(rest), Const(modulus)):
            raise NotAffine(f"A congruence is written `{left % Const(modulus)!s:.80} {op} {rest}`.")
    (a, b), (c, d) = _fraction(within_limits(left)), _fraction(within_limits(right))
    if b * d > 1 and op == "!=":
        return any_of(comparison(left, strict, right) for strict in "<>")
    if b * d > 1 and op in ("<", ">"):
        # For isl, less is less by at least one: `i < n/2` is `i < floor(n/2)`.
        small, large = (left, right) if op == "<" else (right, left)
        if (b if op == "<" else d) == 1:
            return comparison(small, "<", RuleCall("floor", (large,)))
        return comparison(small + 1, "<=", large)
    sides = _scaled(a, d // math.gcd(b, d)), _scaled(c, b // math.gcd(b, d))
    for side in sides:
        if not is_affine(opaque(side), free_variables(opaque(side))):
            raise NotAffine(
                f"`{side}` is not affine: a loop or size may be multiplied or divided only by a "
                "constant. Name a product of sizes as a size of its own, or test it in an `if`."
            )
    return compare(sides[0], "==" if op == "=" else op, sides[1])


def _scaled(expr: Expr, factor: int) -> Expr:
    return expr if factor == 1 else simplify(factor * expr)


def _fraction(expr: Expr) -> tuple[Expr, int]:
    """`expr` as a numerator over a positive constant."""
    match expr:
        case Unary("-", operand):
            top, bottom = _fraction(operand)
            return -top, bottom
        case Binary("+" | "-" | "*" | "/" as op, left, right):
            (a, b), (c, d) = _fraction(left), _fraction(right)
            if op == "*":
                return a * c, b * d
            if op != "/":
                return Binary(op, _scaled(a, d), _scaled(c, b)), b * d
            if divisor := integer_value(simplify(c)):
                return _scaled(a, d if divisor > 0 else -d), b * abs(divisor)
            return expr, 1
        case RuleCall("floord" | "ceild" as name, (top, divisor)):
            return _fraction(RuleCall(name[:-1], (Binary("/", top, divisor),)))
        case RuleCall("floor" | "ceil" as name, (operand,)):
            top, bottom = _fraction(operand)
            top = top + (bottom - 1) if name == "ceil" and bottom > 1 else top
            return top // bottom if bottom > 1 else top, 1
        case RuleCall("min" | "max" as name, args) if args:
            parts = [_fraction(arg) for arg in args]
            common = math.lcm(*(bottom for _, bottom in parts))
            return extremum(name, [_scaled(top, common // bottom) for top, bottom in parts]), common
        case RuleCall("abs", (operand,)):
            top, bottom = _fraction(operand)
            return Call("abs", (top,)), bottom
    return map_children(expr, _whole), 1


def _whole(expr: Expr) -> Expr:
    top, bottom = _fraction(expr)
    if bottom != 1:
        raise NotAffine(f"`{expr}` may not be a whole number: write `floor({expr})`.")
    return top
