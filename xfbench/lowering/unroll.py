"""Writing out short unrolled loops, with only the branches that each copy takes."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace

from xfbench.ir.affine import is_affine_condition, tidy
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Const, Expr, Var, all_of, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import Mark
from xfbench.ir.traverse import accesses, substitute
from xfbench.lowering.emitted import (
    Assign,
    For,
    Function,
    If,
    Node,
    Unrolled,
    expressions_in,
    map_bodies,
    map_expressions,
    walk,
)
from xfbench.lowering.memory import packable

#: A nest of at most this many unrolled statements is written out. The compiler unrolls the others.
_WRITTEN_OUT = 16


def _runs_once(loop: For) -> bool:
    return isinstance(loop.lower, Const) and loop.lower == loop.upper


def _copies(node: Node) -> float:
    """How many statements writing `node` out would give; infinite if it holds a guard or loop."""
    if isinstance(node, For) and node.mode == "vector":
        return 1
    if isinstance(node, For) and (node.mode == "unrolled" or _runs_once(node)):
        return len(node.values()) * sum(map(_copies, node.body))
    return 1 if isinstance(node, Assign) else math.inf


def _picks_lanes(loop: For, packed: Container[str]) -> bool:
    """Whether the loop goes over the lanes of a vector variable.

    Written out, it names them. Indexing them takes an address, and may cost the registers.
    """
    if loop.mode != "unrolled" or any(isinstance(inner, For) for inner in walk(loop.body)):
        return False
    touched = (access for expr in expressions_in(loop.body) for access in accesses(expr))
    return any(a.name in packed and a.indices[-1] == Var(loop.loop) for a in touched)


def _copy(kernel: Kernel, body: Iterable[Node], values: Mapping[str, Expr]) -> Iterator[Node]:
    """`body` with these values of its loops."""

    def inner(nodes: Iterable[Node]) -> Iterator[Node]:
        return _copy(kernel, nodes, values)

    for node in body:
        if isinstance(node, If):
            parts = [substitute(part, values) for part in operands(node.condition, "and")]
            undecided = [part for part in parts if not is_affine_condition(part, ())]
            holds = all(evaluate(part, {}) for part in parts if part not in undecided)
            if not (holds and undecided):
                yield from inner(node.body if holds else node.otherwise)
                continue
            node = replace(node, condition=all_of(undecided))
        node = map_expressions(node, lambda expr: tidy(substitute(expr, values), kernel.integers))
        yield map_bodies(node, inner)


def unroll(kernel: Kernel, function: Function) -> Function:
    """`function` with its short unrolled loops, and those that run once, written out."""
    packed = packable(kernel, function)

    def visit(node: Node, in_long_loop: bool) -> Node:
        if isinstance(node, For) and isinstance(kernel.tags.get(node.loop), Mark):
            return node  # An instruction takes the nest as a whole.
        if isinstance(node, For) and node.mode != "vector":
            short = _copies(node) <= _WRITTEN_OUT and not in_long_loop
            if short or _runs_once(node) or _picks_lanes(node, packed):
                values = ({node.loop: Const(value)} for value in node.values())
                copies = (inner for each in values for inner in _copy(kernel, node.body, each))
                return Unrolled(node, tuple(visit(inner, in_long_loop) for inner in copies))
            in_long_loop = node.mode == "unrolled"
        return map_bodies(node, lambda body: (visit(inner, in_long_loop) for inner in body))

    return replace(function, body=tuple(visit(node, False) for node in function.body))
