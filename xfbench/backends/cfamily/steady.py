"""The steady state of a loop that feeds tensor cores: its iterations in which every tile is full.

A compiler overlaps matrix instructions with other work only within straight code. So such a loop is
printed twice: without its tests for as long as they all hold, and then as it is. That changes no
iteration, and all work items leave the first copy together. Other loops lose by it, since the
compiler then keeps more addresses in registers.
"""

from collections.abc import Iterable, Iterator, Set
from dataclasses import replace

from xfbench.ir.affine import slack
from xfbench.ir.expr import Expr, Var, all_of, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.emitted import For, If, Node, map_bodies, matches_in
from xfbench.lowering.program import Wait


def is_shared(expr: Expr, shared: Set[str]) -> bool:
    """Whether `expr` is the same for all work items of a group, as the variables `shared` are."""
    return free_variables(expr) <= shared and not accesses(expr)


def steady_state(kernel: Kernel, loop: For, shared: Set[str]) -> If | None:
    """The tests in `loop` that large sizes pass, and what its body is where they all hold."""
    tests: dict[Expr, None] = {}

    def is_usual(test: Expr) -> bool:
        form = slack(test) if is_shared(test, shared) else None
        factors = [form.terms.get(Var(size), 0) for size in kernel.sizes] if form else []
        return any(factors) and min(factors) >= 0

    def taken(body: Iterable[Node]) -> Iterator[Node]:
        for node in body:
            if not isinstance(node, If):
                yield map_bodies(node, taken)
                continue
            parts = operands(node.condition, "and")
            tests.update(dict.fromkeys(filter(is_usual, parts)))
            if rest := [part for part in parts if part not in tests]:
                yield map_bodies(replace(node, condition=all_of(rest)), taken)
            else:
                yield from taken(node.body)

    if not (any(isinstance(node, Wait) for node in loop.body) and matches_in(loop.body)):
        return None
    body = tuple(taken(loop.body))
    return If(all_of(list(tests)), body) if tests else None
