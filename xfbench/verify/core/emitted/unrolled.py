"""Whether a loop that is written out does what the loop that it stands for does."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from xfbench.ir.affine import is_affine_condition
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Const, Expr, all_of, operands
from xfbench.ir.tags import HARDWARE_AXES
from xfbench.ir.traverse import free_variables, substitute
from xfbench.lowering.emitted import Assign, Code, For, If, Node, Unrolled, expressions_of, walk
from xfbench.verify.core.emitted.audit import Unaudited, differs
from xfbench.verify.core.emitted.sites import ProgramPoint
from xfbench.verify.core.model import Side
from xfbench.verify.core.timestamps import Time

Values = Mapping[str, Expr]


def check_unrolled(code: Code, side: Side) -> Iterator[Unaudited]:
    """The rest of the audit reads the loops. This shows that their copies are as good."""
    for node, (line, _) in zip(walk(code.body), code.spans, strict=True):
        if isinstance(node, Unrolled):
            loop = node.loop
            owed = [x for n in loop.values() for x in _taken(loop.body, {loop.loop: Const(n)})]
            if loop.mode == "vector" or not _same(node.body, owed, side):
                yield Unaudited("unrolled", (line, loop.loop))


def _taken(body: Iterable[Node], values: Values) -> Iterator[tuple[Node, Values]]:
    """The nodes that run at these values of a loop, with no test that the values decide."""
    for node in body:
        if not isinstance(node, If):
            yield node, values
            continue
        parts = [substitute(part, values) for part in operands(node.condition, "and")]
        asked = [part for part in parts if not is_affine_condition(part, ())]
        if not all(part in asked or evaluate(part, {}) for part in parts):
            yield from _taken(node.otherwise, values)
        elif asked:
            yield replace(node, condition=all_of(asked)), values
        else:
            yield from _taken(node.body, values)


def _same(body: Sequence[Node], owed: Sequence[tuple[Node, Values]], side: Side) -> bool:
    """Whether `body` is the nodes `owed`. A written-out loop in it has a check of its own."""
    nodes = [node.loop if isinstance(node, Unrolled) else node for node in body]
    if [_form(node) for node in nodes] != [_form(node) for node, _ in owed]:
        return False
    for ours, (theirs, values) in zip(nodes, owed, strict=True):
        pairs = zip(expressions_of(ours), expressions_of(theirs), strict=True)
        if not all(_equal(a, substitute(b, values), side) for a, b in pairs):
            return False
        for part in ("body", "otherwise"):
            inside = list(_taken(getattr(theirs, part, ()), values))
            if not _same(getattr(ours, part, ()), inside, side):
                return False
    return True


def _equal(ours: Expr, theirs: Expr, side: Side) -> bool:
    """Whether two expressions read and give the same, whatever the values of the loops."""
    if ours == theirs:
        return True
    names = free_variables(ours) | free_variables(theirs)
    loops = tuple(name for name in (*side.kernel.loops, *HARDWARE_AXES) if name in names)
    anywhere = ProgramPoint(side, Time(loops=loops))
    return not differs(ours, theirs, anywhere, anywhere.points)


def _form(node: Node) -> object:
    """All that gives `node` its meaning, but for its expressions and the nodes in it."""
    match node:
        case Assign():
            return Assign, node.atomic, node.asynchronous
        case For():
            return For, node.loop, node.step, node.mode
        case If():
            return If
    return node
