"""Which buffers are declared `restrict`. This is the same for all drivers."""

from collections.abc import Iterable, Iterator

from xfbench.ir import traverse
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Select
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses
from xfbench.lowering.emitted import Assign, Function, If, Node, Unrolled, walk
from xfbench.lowering.program import Barrier


def _straight(body: Iterable[Node]) -> Iterator[Assign]:
    """The assignments of `body` that stand in no loop or branch of their own."""
    for node in body:
        if isinstance(node, Assign):
            yield node
        elif isinstance(node, Unrolled):
            yield from _straight(node.body)


def _chosen_reads(function: Function) -> Iterator[Access]:
    """The reads that a compiler may turn into one load from either of two addresses."""
    for node in walk(function.body):
        if isinstance(node, Assign):
            choices = (part for part in traverse.walk(node.value) if isinstance(part, Select))
            yield from (read for choice in choices for read in accesses(choice))
        elif isinstance(node, If) and not node.note:
            inside = _straight((*node.body, *node.otherwise))
            yield from (read for n in inside for read in accesses(n.value) if read != n.target)


def restrict_where_safe(kernel: Kernel, function: Function) -> Function:
    """No two buffers overlap, but it is not always safe to tell a compiler so."""
    nodes = list(walk(function.body))
    targets = {node.target.name for node in nodes if isinstance(node, Assign)}
    written = {name for name in targets if kernel.arrays[name].space == Space.GLOBAL}
    # Given a choice between a written array and a `const restrict` one, NVIDIA's compiler loads
    # through the read-only cache, and so misses the write.
    if any(read.name in written for read in _chosen_reads(function)):
        return function
    # A compiler may carry the value of a `restrict` array across a barrier.
    fenced = any(isinstance(node, Barrier) and Space.GLOBAL in node.fences for node in nodes)
    unsafe = written if fenced else ()
    return function.hinted(restrict=frozenset(function.parameters).difference(unsafe))
