"""Expressions and constraints in the kernel language."""

from collections.abc import Iterable

from xfbench.ir.expr import (
    COMPARISONS,
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Neutral,
    Reduce,
    RuleCall,
    Select,
    Unary,
    Var,
)

_LEVELS = (("or",), ("and",), ("not",), COMPARISONS, ("|",), ("^",), ("&",), ("<<", ">>"))
_LEVELS_ARITHMETIC = (("+", "-"), ("*", "/", "//", "%"), ("unary",), ("**",))
_PRECEDENCE = {op: n + 1 for n, ops in enumerate(_LEVELS + _LEVELS_ARITHMETIC) for op in ops}
_ATOM = 99
_NEUTRAL = {
    "sum": "0",
    "product": "1",
    "min": "largest",
    "max": "smallest",
    "any": "False",
    "all": "True",
}


def expr_text(expr: Expr, context: int = 0) -> str:
    """`expr` as text, in parentheses if it binds more loosely than `context`."""
    text, precedence = _text(expr)
    return f"({text})" if precedence < context else text


def _listed(items: Iterable[Expr]) -> str:
    return ", ".join(map(expr_text, items))


def _text(expr: Expr) -> tuple[str, int]:
    match expr:
        case Const(value):
            return repr(value), _PRECEDENCE["unary"] if repr(value)[0] == "-" else _ATOM
        case Var(name) | Access(name, ()):
            return name, _ATOM
        case Access(name, indices):
            return f"{name}[{_listed(indices)}]", _ATOM
        case Call(name, args) | RuleCall(name, args):
            return f"{name}({_listed(args)})", _ATOM
        case Cast(dtype, operand):
            return f"{dtype}({expr_text(operand)})", _ATOM
        case Neutral(op):
            return _NEUTRAL[op], _ATOM
        case Reduce(op, loops, _, body):
            over = loops[0] if len(loops) == 1 else f"[{', '.join(loops)}]"
            return f"{op}({over}, {expr_text(body)})", _ATOM
        case Unary(op, operand):
            level = _PRECEDENCE["not" if op == "not" else "unary"]
            return ("not " if op == "not" else op) + expr_text(operand, level), level
        case Select(condition, then, otherwise):
            parts = expr_text(then, 1), expr_text(condition, 1), expr_text(otherwise)
            return "{} if {} else {}".format(*parts), 0
        case Binary(op, left, right):
            level = _PRECEDENCE[op]
            left_text = expr_text(left, level + (op == "**" or op in COMPARISONS))
            right_text = expr_text(right, level + (op != "**"))
            gap = "" if op in ("*", "/", "**") else " "
            return f"{left_text}{gap}{op}{gap}{right_text}", level
    raise TypeError(f"not an expression: {expr!r}")


def conditions_text(conditions: Iterable[Expr]) -> str:
    """A conjunction, with `0 <= i` and `i < n` chained as `0 <= i < n`."""
    parts: list[str] = []
    last: Expr | None = None
    for condition in conditions:
        rising = isinstance(condition, Binary) and condition.op in ("<", "<=")
        if isinstance(condition, Binary) and rising and condition.left == last:
            parts[-1] += f" {condition.op} {expr_text(condition.right, _PRECEDENCE['|'])}"
        else:
            parts.append(expr_text(condition, _PRECEDENCE["and"]))
        last = condition.right if isinstance(condition, Binary) and rising else None
        last = None if isinstance(last, Const) else last
    return " and ".join(parts)
