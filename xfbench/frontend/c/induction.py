"""Variables that each iteration moves by the same amount, such as the `k` of `out[k++]`."""

from collections.abc import Callable, Sequence

from pycparser import c_ast

from xfbench.frontend.c.effects import STEPS, assigned, has_effects
from xfbench.frontend.c.parsing import Node, mentioned, walk
from xfbench.ir.expr import ONE, ZERO, Expr


def amount(step: Node, name: str) -> tuple[int, Node] | None:
    """The sign and the operand of `i++`, `i -= 2` or `i = i + 2`. That of `++` is None."""
    if isinstance(step, c_ast.UnaryOp) and step.op in STEPS:
        return (1 if "+" in step.op else -1), None
    if not isinstance(step, c_ast.Assignment):
        return None
    if step.op in ("+=", "-="):
        return (1 if step.op == "+=" else -1), step.rvalue
    value = step.rvalue
    if step.op == "=" and isinstance(value, c_ast.BinaryOp) and value.op in ("+", "-"):
        if getattr(value.left, "name", None) == name:
            return (1 if value.op == "+" else -1), value.right
        if value.op == "+" and getattr(value.right, "name", None) == name:
            return 1, value.left
    return None


class Advance:
    """How far one iteration, which is `nodes`, moves a variable.

    `natural` gives the value of an expression from outside the loop, if that is a size or the like.
    """

    def __init__(
        self, nodes: Sequence[Node], counter: str, natural: Callable[[Node], Expr | None]
    ) -> None:
        self.nodes, self.natural = nodes, natural
        self.declared = {node.name for node in walk(*nodes) if isinstance(node, c_ast.Decl)}
        self.varying = {counter, *assigned(*nodes), *self.declared}

    def of(self, name: str) -> Expr | None:
        """The amount, or None if it is not always the same."""
        skips = any(isinstance(node, c_ast.Continue) for node in walk(*self.nodes))
        return None if skips or name in self.declared else self._total(self.nodes, name)

    def _steady(self, node: Node) -> Expr | None:
        calls = any(isinstance(part, c_ast.FuncCall) for part in walk(node))
        is_steady = not (calls or has_effects(node) or mentioned(node) & self.varying)
        return self.natural(node) if is_steady else None

    def _total(self, nodes: Sequence[Node], name: str) -> Expr | None:
        total: Expr = ZERO
        for node in nodes:
            if name in assigned(node):
                if (part := self._part(node, name)) is None:
                    return None
                total += part
        return total

    def _part(self, node: Node, name: str) -> Expr | None:
        target = getattr(node, "lvalue", None) or getattr(node, "expr", None)
        if isinstance(node, c_ast.Assignment | c_ast.UnaryOp) and _is_name(target, name):
            if (step := amount(node, name)) is None:
                return None
            size = ONE if step[1] is None else self._steady(step[1])
            return size and step[0] * size
        if isinstance(node, c_ast.For):
            count, each = self._trips(node), self._total([node.stmt, node.next], name)
            return count and each and count * each if name not in assigned(node.init) else None
        is_lazy = getattr(node, "op", "") in ("&&", "||", "sizeof")
        if is_lazy or isinstance(node, c_ast.If | c_ast.TernaryOp | c_ast.While | c_ast.DoWhile):
            return None
        return self._total(list(node), name)

    def _trips(self, loop: Node) -> Expr | None:
        """The iterations of `for (j = 0; j < m; j++)`."""
        first, test = next(iter(getattr(loop.init, "decls", [])), loop.init), loop.cond
        if getattr(test, "op", "") != "<" or not isinstance(test.left, c_ast.ID):
            return None
        name, steps = test.left.name, getattr(loop.next, "exprs", [loop.next])
        is_set = _is_name(getattr(first, "lvalue", None), name) and first.op == "="
        is_declared = isinstance(first, c_ast.Decl) and first.name == name
        start = first.rvalue if is_set else first.init if is_declared else None
        own = [amount(step, name) for step in steps if name in assigned(step)]
        is_plain = getattr(start, "value", "") == "0" and own == [(1, None)]
        return self._steady(test.right) if is_plain else None


def _is_name(node: Node, name: str) -> bool:
    return isinstance(node, c_ast.ID) and node.name == name
