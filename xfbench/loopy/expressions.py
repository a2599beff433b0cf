"""Expressions that come as objects, pymbolic's or a kernel's own, as text of the language."""

import importlib
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from xfbench.errors import ParseError
from xfbench.ir.expr import Access, Const, Expr, Var, as_written
from xfbench.ir.traverse import map_children
from xfbench.loopy.declarations import type_name
from xfbench.loopy.diagnostic import not_supported

#: pymbolic's nodes by the name of their mapper method: the operator between their parts.
_INFIX = {
    **{"sum": "+", "product": "*", "quotient": "/", "floor_div": "//", "remainder": "%"},
    **{"power": "**", "left_shift": "<<", "right_shift": ">>", "logical_and": "and"},
    **{"logical_or": "or", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
}
_PREFIX = {"logical_not": "not ", "bitwise_not": "~", "common_subexpression": ""}
_PARTS = ("numerator", "denominator", "base", "exponent", "shiftee", "shift")


def pymbolic(module: str = "") -> Any:
    """pymbolic, which only scripts that build expressions with it need."""
    try:
        return importlib.import_module(f"pymbolic{module}")
    except ImportError:
        raise ParseError("This takes pymbolic's expressions: pip install pymbolic") from None


def text_of(value: Any, in_index: bool = False) -> str:
    """`value` as text, with brackets that leave no doubt. Text stays as it is."""
    if isinstance(value, str):
        return value
    if isinstance(value, Expr):
        return str(map_children(as_written(value), lambda part: Var(_operand(part))))
    if isinstance(value, bool | int | float | complex | np.number | np.bool_):
        return _number(value, in_index)
    if isinstance(value, tuple | list):
        return f"[{_listed(value, in_index)}]"
    kind = getattr(value, "mapper_method", "").removeprefix("map_")
    if kind in _INFIX:
        own = (getattr(value, name) for name in _PARTS if hasattr(value, name))
        parts = [_operand(part, in_index) for part in getattr(value, "children", own)]
        return f" {_INFIX[kind]} ".join(parts) or str(int(kind == "product"))
    if kind in _PREFIX:
        return _PREFIX[kind] + _operand(value.child, in_index)
    return _other_node(value, kind, in_index)


def _other_node(node: Any, kind: str, in_index: bool) -> str:
    match kind:
        case "subscript":
            return f"{text_of(node.aggregate)}[{_listed(node.index_tuple, True)}]"
        case "call":
            return f"{text_of(node.function)}({_listed(node.parameters, in_index)})"
        case "min" | "max":
            return f"f{kind}({_listed(node.children, in_index)})"
        case "comparison":
            return (
                f"{_operand(node.left, in_index)} {node.operator} {_operand(node.right, in_index)}"
            )
        case "if":
            return f"if({_listed([node.condition, node.then, node.else_], in_index)})"
        case "lookup":
            return f"{_operand(node.aggregate)}.{node.name}"
        case "slice":
            return ":".join("" if end is None else text_of(end, True) for end in node.children)
        case "nan":
            return f"{type_name(node.data_type)}(nan)" if node.data_type else "nan"
    if isinstance(getattr(node, "name", None), str):
        return str(node.name)
    raise not_supported(f"An expression of the type {type(node).__name__}")


def _listed(items: Iterable[Any], in_index: bool) -> str:
    return ", ".join(text_of(item, in_index) for item in items)


def _operand(value: Any, in_index: bool = False) -> str:
    text, node = text_of(value, in_index), as_written(value) if isinstance(value, Expr) else None
    is_atom = text.replace(".", "_").isidentifier() or text.isdigit() or isinstance(node, Access)
    return text if is_atom or (isinstance(node, Const) and text[0] != "-") else f"({text})"


def _number(value: Any, in_index: bool) -> str:
    """A number of NumPy's keeps its type, but for an integer in an index."""
    number = value.item() if isinstance(value, np.generic) else value
    text = repr(number)
    if isinstance(number, complex) and not math.isfinite(abs(number)):
        text = f"{number.real} + {number.imag}*1j"
    is_plain = number is value or isinstance(number, bool) or in_index
    return text if is_plain else f"{type_name(value.dtype)}({text})"


def TypeCast(type: Any, child: Any) -> Any:
    """`child` converted to a type, as an expression of pymbolic's."""
    if not (name := type_name(type)) or "x" in name.removeprefix("complex"):
        raise ParseError(f"A value cannot be converted to {type!r:.80}.")
    return pymbolic().var(name)(child)


def Reduction(operation: Any, inames: Any, expr: Any, allow_simultaneous: bool = False) -> Any:
    """A reduction such as `"sum"` over some loops, as an expression of pymbolic's."""
    var = pymbolic().var
    listed = inames.split(",") if isinstance(inames, str) else inames
    loops = listed if isinstance(listed, tuple | list | frozenset | set) else [listed]
    values = expr if isinstance(expr, tuple) else (expr,)
    return var("reduce")(
        var(str(operation)), tuple(var(text_of(n).strip()) for n in loops), *values
    )
