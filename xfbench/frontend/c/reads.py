"""Reads that may leave their arrays.

In a kernel, a test of loops and sizes keeps the reads of earlier tests from happening, and an
unused value is dropped. C makes those reads, so one that may stray needs a statement of its own.
"""

from collections.abc import Callable, Iterator, Sequence

from pycparser import c_ast

from xfbench.frontend.c.axes import divide
from xfbench.frontend.c.facts import Facts
from xfbench.frontend.c.parsing import Node, mentioned, walk
from xfbench.ir.expr import ONE, Access, Const, Expr, Var, compare, in_range
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.traverse import accesses, free_variables


class Reads:
    """What was known where each element was last read."""

    def __init__(self, facts: Facts, shape_of: Callable[[str], Sequence[Expr | None]]) -> None:
        self._facts, self._shape_of = facts, shape_of
        self._known: dict[Access, list[Expr]] = {}

    def noted(self, element: Access) -> Access:
        """`element`, which is read here."""
        self._known[element] = [*self._facts.conditions]
        return element

    def stray(self, expr: Expr) -> bool:
        """Whether `expr` may read outside an array by an affine index."""
        return any(any(self._failures(read)) for read in accesses(expr) if read in self._known)

    def _failures(self, read: Access) -> Iterator[bool]:
        shape, sizes, indices = self._shape_of(read.name), self._facts.sizes, list(read.indices)
        for length in reversed(shape[1:]) if len(indices) == 1 else ():
            indices[:1] = divide(indices[0], length or ONE)
        if len(indices) > len(read.indices) and free_variables(indices[0]) <= sizes:
            return  # One index runs through all the rows.
        for index, length in zip(indices, shape, strict=False):
            # The kernel will assume that arrays are not empty, and that loops fit fixed ones.
            op = "==" if isinstance(length, Const) else ">="
            given = [*self._known[read], *(compare(Var(size), op, 1) for size in sorted(sizes))]
            for condition in () if length is None else in_range(index, 0, length):
                yield self._facts.may_fail(condition, given)


def tests_indices(guarded: Sequence[Node], reading: Node) -> bool:
    """Whether the `guarded` code tests, without data, a variable of an index in `reading`."""
    tests = [node.cond for node in walk(*guarded) if isinstance(node, c_ast.If)]
    tests += [node for node in guarded if isinstance(node, c_ast.BinaryOp)]
    compared = (node for node in walk(*tests) if getattr(node, "op", "") in COMPARISONS)
    plain = (c for c in compared if not any(isinstance(node, c_ast.ArrayRef) for node in walk(c)))
    indices = (node.subscript for node in walk(reading) if isinstance(node, c_ast.ArrayRef))
    return not mentioned(*indices).isdisjoint(mentioned(*plain))
