"""What a piece of C may change, found before it is translated."""

from collections.abc import Collection, Iterable, Mapping

from pycparser import c_ast

from xfbench.frontend.c.parsing import Node, mentioned, walk
from xfbench.frontend.c.values import Operand, Pointer, Variable
from xfbench.ir.expr import Expr
from xfbench.ir.traverse import accesses

STEPS = ("++", "--", "p++", "p--")
BARRIERS = ("barrier", "work_group_barrier", "__syncthreads")
_ACTING = ("mem", "vstore", "atom", *BARRIERS)
Snapshot = dict[Variable, Operand | None]


def targets(*nodes: Node) -> list[Node]:
    """The left side of every assignment, `++` and `--`."""
    return [
        node.lvalue if isinstance(node, c_ast.Assignment) else node.expr
        for node in walk(*nodes)
        if isinstance(node, c_ast.Assignment) or getattr(node, "op", "") in STEPS
    ]


def has_effects(node: Node) -> bool:
    """Whether `node` assigns anything by itself."""
    return bool(targets(node))


def acts(*nodes: Node) -> bool:
    """Whether these call a built-in function that writes memory, or lets others write it."""
    calls = (node for node in walk(*nodes) if isinstance(node, c_ast.FuncCall))
    return any(str(getattr(call.name, "name", "")).startswith(_ACTING) for call in calls)


def assigned(*nodes: Node) -> set[str]:
    """The variables that are assigned, or whose address is taken."""
    taken = [n.expr for n in walk(*nodes) if isinstance(n, c_ast.UnaryOp) and n.op == "&"]
    return {node.name for node in (*targets(*nodes), *taken) if isinstance(node, c_ast.ID)}


def root(node: Node) -> Node:
    """The `a` of `a[i][j]` or `a[i].x`."""
    while isinstance(node, c_ast.ArrayRef | c_ast.StructRef):
        node = node.name
    return node


def called(nodes: Iterable[Node], helpers: Mapping[str, Node]) -> list[Node]:
    """The helpers that these call, directly or not."""
    found: dict[str, Node] = {}
    names = mentioned(*nodes)
    while new := {n: helpers[n] for n in sorted(names & helpers.keys() - found.keys())}:
        found |= new
        names = mentioned(*new.values())
    return list(found.values())


class Effects:
    """The variables and the memory that may change. In doubt, they do."""

    def __init__(
        self, nodes: Collection[Node], scope: Mapping[str, Variable], helpers: Mapping[str, Node]
    ) -> None:
        inlined = called(nodes, helpers)
        names = assigned(*nodes)
        for helper in inlined:
            names |= assigned(helper) - _parameters(helper)
        levels = getattr(scope, "maps", [scope])
        self.variables = [level[name] for level in levels for name in sorted(names & level.keys())]
        self.memory = {v.storage.name for v in self.variables if v.storage is not None}
        local = {n.name for n in walk(*nodes) if isinstance(n, c_ast.Decl)} | names
        self.any_array = any(not isinstance(t, c_ast.ID) for t in targets(*inlined))
        for target in targets(*nodes):
            if not isinstance(target, c_ast.ID):
                name = getattr(root(target), "name", "")
                known = scope[name].known if name in scope and name not in local else None
                self.any_array |= not isinstance(known, Pointer)
                self.memory |= {known.array} if isinstance(known, Pointer) else set()
        self.any_array |= acts(*nodes, *inlined)

    def change(self, expr: Expr) -> bool:
        """Whether the value of `expr` may change."""
        return any(a.name in self.memory or (self.any_array and a.indices) for a in accesses(expr))

    def snapshot(self) -> Snapshot:
        """What the variables are known to hold."""
        return {variable: variable.known for variable in self.variables}

    def forget(self, unless: Snapshot | None = None) -> None:
        """Read the variables from memory again, but for those that still hold what they held."""
        for variable in self.variables:
            if not variable.fixed and (unless is None or unless[variable] != variable.known):
                variable.known = None


def _parameters(function: Node) -> set[str]:
    return {node.name for node in walk(function.decl.type) if isinstance(node, c_ast.Decl)}
