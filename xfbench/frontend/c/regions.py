"""What is not a whole function: a `#pragma scop` region, and a pasted nest."""

from collections.abc import Callable

from pycparser import c_ast

from xfbench.errors import ParseError, unknown_name
from xfbench.frontend.c.effects import assigned, called, root
from xfbench.frontend.c.parsing import END_SCOP, NEST, SCOP, Node, Unit, mentioned, walk
from xfbench.frontend.c.statements import Exits, items, parameters
from xfbench.frontend.c.translator import Options, Translator, translate
from xfbench.frontend.c.values import DOUBLE, INT, CType
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import COMPARISONS


def read_unit(unit: Unit, function: object, options: Options) -> Kernel:
    """The named function, else the `#pragma scop` region, else the only function."""
    return translate(reader_of(unit, function, options), options)


def reader_of(unit: Unit, function: object, options: Options) -> Callable[[Options], Translator]:
    """What reads that part of the file."""
    marks = [(name, t) for name, own in unit.functions.items() for t in own if t.text == SCOP]
    reader: type[Translator] = Translator
    if function is not None:
        if not isinstance(function, str) or function not in unit.functions:
            raise ParseError(unknown_name("function", str(function), unit.functions))
        name = function
    elif unit.pasted:
        name, reader = NEST, _Nest
    elif len(marks) > 1:
        second = marks[1][1]
        message = "There is more than one `#pragma scop`. Choose a function with function=."
        raise second.source.error(message, second.start)
    elif marks:
        name, reader = marks[0][0], _Region
    else:
        name = _only_function(unit)
    if options.given.types and reader is not _Nest:
        raise ParseError("dtypes= is for a pasted nest. A function declares its own types.")
    parsed = unit.parse(name)
    return lambda chosen: reader(unit, parsed, chosen)


def _only_function(unit: Unit) -> str:
    """The one function that is neither `main` nor a helper of another."""
    own = {name: tokens for name, tokens in unit.functions.items() if name != "main"}
    helpers = {t.text for name, tokens in own.items() for t in tokens if t.text != name}
    names = [name for name in own if name not in helpers] or list(unit.functions)
    public = [name for name in names if unit.functions[name][0].text not in ("static", "inline")]
    if len(names := public or names) > 1:
        raise ParseError(f"There are several functions: {', '.join(names)}. Choose with function=.")
    if not names:
        raise ParseError("The source holds neither a function nor a loop.")
    return names[0]


def is_mark(node: Node, mark: str) -> bool:
    """Whether `node` is this pragma."""
    return isinstance(node, c_ast.Pragma) and f"#pragma {node.string}" == mark


def _is_variable(node: Node) -> bool:
    is_named = isinstance(node, c_ast.Decl) and node.name is not None
    return is_named and not isinstance(node.type, c_ast.FuncDecl)


class _Region(Translator):
    """A local variable that the rest of the function sets or reads is an argument of the region."""

    def __init__(self, unit: Unit, function: Node, options: Options) -> None:
        super().__init__(unit, function, options)
        self.visible, self.region = self._find(function.body)
        inside = set(map(id, walk(*self.region)))
        self.outside = [node for node in walk(function.body) if id(node) not in inside]
        self.changed = assigned(*self.region, *called(self.region, self.helpers))
        self.used = mentioned(*self.region)
        for node in reversed(self.visible):
            self.used |= mentioned(node) if node.name in self.used else set()

    def _find(self, node: Node) -> tuple[list[Node], list[Node]]:
        """The declarations in whose scope the region is, and its statements."""
        before: list[Node] = []
        own = items(node) if isinstance(node, c_ast.Compound) else list(node)
        for number, part in enumerate(own):
            if is_mark(part, SCOP):
                ends = [n for n in range(number, len(own)) if is_mark(own[n], END_SCOP)]
                if not ends:
                    raise self.unit.error(part, "This block has no `#pragma endscop`.")
                return before, own[number + 1 : ends[0]]
            if any(is_mark(inner, SCOP) for inner in walk(part)):
                visible, region = self._find(part)
                return before + visible, region
            listed = getattr(part, "decls", [part])
            before += [d for d in listed if isinstance(d, c_ast.Decl | c_ast.Typedef)]
        raise self.unit.error(node, "The `#pragma scop` must stand between statements.")

    def parameter(self, node: Node) -> None:
        if self.function.decl.name != "main" or node.name in self.used:
            super().parameter(node)

    def body(self) -> None:
        self.prologue()
        named = {node.name for node in self.outside if isinstance(node, c_ast.ID)}
        elsewhere = {
            name
            for node in self.outside
            if isinstance(node, c_ast.Assignment | c_ast.UnaryOp)
            for name in assigned(node)
        }
        runs_once = any(is_mark(node, SCOP) for node in items(self.function.body))
        steady = {node.name for node in parameters(self.function)} - elsewhere
        for node in self.visible:
            if not _is_variable(node):
                self.declare(node)
            elif node.name in self.used:
                ctype, name = self.type_of(node.type), node.name
                is_alias = node.init is not None and self.is_pointer(node.type)
                is_set = name in self.changed | elsewhere or (ctype.axes and not is_alias)
                is_shared = name in named and is_set
                is_plain = mentioned(node.init) <= steady and not _reads_memory(node.init)
                is_repeated = not runs_once and name in self.changed
                if name in self.counters & self.changed and name in _started(self.region):
                    self.scope[name] = self.scalar(name, ctype)
                elif is_shared or is_repeated or not is_plain or "static" in node.storage:
                    self.argument(name, ctype, shared=True)
                else:
                    self.local(node)
                    steady.add(name)
        self._refuse_overlap()
        self.block(self.region, Exits())

    def _refuse_overlap(self) -> None:
        """Arguments are taken to be apart, which one that is set from another is not."""
        arrays = {name for name, ctype in self.arguments.items() if ctype.axes} & self.used
        for node in self.outside:
            is_set = isinstance(node, c_ast.Assignment) and isinstance(node.lvalue, c_ast.ID)
            if is_set or isinstance(node, c_ast.Decl):
                name, value = (node.lvalue.name, node.rvalue) if is_set else (node.name, node.init)
                if name in arrays and (others := mentioned(value) & arrays - {name}):
                    raise self.unit.error(node, f"{name!r} may point into {min(others)!r}.")


def _reads_memory(node: Node) -> bool:
    return any(
        isinstance(part, c_ast.ArrayRef) or (isinstance(part, c_ast.UnaryOp) and part.op == "*")
        for part in walk(node)
    )


def _is_whole(node: Node) -> bool:
    """Whether nothing in an expression suggests a floating-point number."""
    parts = list(walk(node))
    has_calls = any(isinstance(part, c_ast.FuncCall) for part in parts)
    return not has_calls and all(getattr(part, "type", "int") == "int" for part in parts)


def _started(nodes: list[Node]) -> set[str]:
    """The variables that the first part of some `for` sets."""
    return assigned(*(node.init for node in walk(*nodes) if isinstance(node, c_ast.For)))


class _Nest(Translator):
    """What is not declared is a double, or an int if it counts, bounds or indexes anything."""

    def body(self) -> None:
        nodes = items(self.function.body)
        declared = {node.name for node in walk(*nodes) if isinstance(node, c_ast.Decl)}
        whole, ranks, started = self._integers(nodes), self._ranks(nodes), _started(nodes)
        calls = mentioned(*(n.name for n in walk(*nodes) if isinstance(n, c_ast.FuncCall)))
        types = self.options.given.types
        names = dict.fromkeys(n.name for n in walk(*nodes) if isinstance(n, c_ast.ID))
        for name in types.keys() - (names.keys() - declared):
            raise ParseError(unknown_name("undeclared name", name, names.keys() - declared))
        for name in names:
            if name in (*calls, *self.scope, "true", "false") or name in declared - started:
                continue
            dtype = types.get(name, INT if name in (*whole, *self.facts.sizes) else DOUBLE)
            ctype = CType(dtype, (None,) * ranks.get(name, 0))
            if name in started:
                self.scope[name] = self.scalar(name, ctype)
            else:
                self.argument(name, ctype, shared=True)
        for node in nodes:
            if _is_variable(node) and node.name not in started:
                self._top_level(node)
            else:
                self.statement(node, Exits())

    def _top_level(self, node: Node) -> None:
        """Arrays and results are arguments, though the nest declares them."""
        ctype, is_changed = self.type_of(node.type), node.name in self.changed
        if node.init is None and (ctype.axes or not is_changed):
            self.argument(node.name, ctype)
        elif node.init is not None and is_changed and not ctype.axes:
            self.argument(node.name, ctype, shared=True)
            self.write(self.scope[node.name], self.expression(node.init), node)
        else:
            self.local(node)

    @staticmethod
    def _ranks(nodes: list[Node]) -> dict[str, int]:
        found: dict[str, int] = {}
        for node in walk(*nodes):
            if isinstance(node, c_ast.UnaryOp) and node.op == "*":
                found.setdefault(getattr(node.expr, "name", ""), 1)
            rank, base = 0, node
            while isinstance(base, c_ast.ArrayRef):
                rank, base = rank + 1, base.name
            if rank and isinstance(root(node), c_ast.ID):
                found[base.name] = max(found.get(base.name, 0), rank)
        return found

    @staticmethod
    def _integers(nodes: list[Node]) -> set[str]:
        places: list[Node] = []
        for node in walk(*nodes):
            if isinstance(node, c_ast.For):
                places += [node.init, node.cond, node.next]
            elif getattr(node, "op", "").rstrip("=") in ("%", "&", "|", "^", "<<", ">>", "~"):
                places += [node] if not isinstance(node, c_ast.UnaryOp) or node.op == "~" else []
            places += [getattr(node, "subscript", None), getattr(node, "dim", None)]
        found = mentioned(*places)
        for node in walk(*nodes):
            if (
                getattr(node, "op", "") in COMPARISONS
                and _is_whole(node)
                and not _reads_memory(node)
            ):
                sides = mentioned(node.left), mentioned(node.right)
                found |= mentioned(node) if any(side and side <= found for side in sides) else set()
        for node in reversed(list(walk(*nodes))):
            is_copy = isinstance(node, c_ast.Assignment) and isinstance(node.lvalue, c_ast.ID)
            value = node.rvalue if is_copy else getattr(node, "init", None)
            name = node.lvalue.name if is_copy else getattr(node, "name", None)
            if isinstance(name, str) and name in found and not isinstance(value, c_ast.Cast):
                found |= mentioned(value) if _is_whole(value) else set()
        return found
