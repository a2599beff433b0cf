"""Expressions and constraints in the kernel language."""

import math
from collections.abc import Iterable
from typing import Any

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
    Unary,
    Var,
    as_written,
)
from xfbench.ir.operators import COMPARISONS, INFIX, OPERATORS, Level


def expr_text(expr: Expr, context: int = 0) -> str:
    """`expr` as text, in parentheses if it binds more loosely than `context`."""
    text, precedence = _text(as_written(expr))
    return f"({text})" if precedence < context else text


def _listed(items: Iterable[Expr]) -> str:
    return ", ".join(map(expr_text, items))


def _text(expr: Expr) -> tuple[str, int]:
    match expr:
        case Const(value):
            return repr(value), Level.SIGN if repr(value)[0] == "-" else Level.ATOM
        case Var(name) | Access(name, ()):
            return name, Level.ATOM
        case Access(name, indices):
            return f"{name}[{_listed(indices)}]", Level.ATOM
        case Call(name, args) | RuleCall(name, args):
            return f"{name}({_listed(args)})", Level.ATOM
        case Cast(dtype, operand):
            return f"{dtype.stored}({expr_text(operand)})", Level.ATOM
        case Reduce(op, loops, _, body):
            over = loops[0] if len(loops) == 1 else f"[{', '.join(loops)}]"
            return f"{op}({over}, {expr_text(body)})", Level.ATOM
        case Unary(op, operand):
            level = OPERATORS[op, 1].level
            return ("not " if op == "not" else op) + expr_text(operand, level), level
        case Select(condition, then, otherwise):
            parts = expr_text(then, Level.OR), expr_text(condition, Level.OR), expr_text(otherwise)
            return "{} if {} else {}".format(*parts), Level.CHOICE
        case Binary(op, left, right):
            level = INFIX[op].level
            left_text = expr_text(left, level + (op == "**" or op in COMPARISONS))
            right_text = expr_text(right, level + (op != "**"))
            gap = "" if op in ("*", "/", "**") else " "
            return f"{left_text}{gap}{op}{gap}{right_text}", level
    raise TypeError(f"not an expression: {expr!r}")


def python_literal(value: Any) -> str:
    """Python text that evaluates to the plain data `value`, and can do nothing else."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(python_literal, value))}]"
    if isinstance(value, dict):
        items = (": ".join(map(python_literal, item)) for item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    text = repr(value)
    return f'"{text[1:-1]}"' if text[0] == "'" and '"' not in text else text


def conditions_text(conditions: Iterable[Expr]) -> str:
    """A conjunction, with `0 <= i` and `i < n` chained as `0 <= i < n`."""
    parts: list[str] = []
    last: Expr | None = None
    for condition in conditions:
        rising = isinstance(condition, Binary) and condition.op in ("<", "<=")
        if isinstance(condition, Binary) and rising and condition.left == last:
            parts[-1] += f" {condition.op} {expr_text(condition.right, Level.BIT_OR)}"
        else:
            parts.append(expr_text(condition, Level.AND))
        last = condition.right if isinstance(condition, Binary) and rising else None
        last = None if isinstance(last, Const) else last
    return " and ".join(parts)
