"""The text of a Python module: its tree, its top-level names, and places in the user's files."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xfbench import limits
from xfbench.errors import LimitError, ParseError, unknown_name
from xfbench.frontend.python.values import Library, Refusal
from xfbench.ir.places import Place, SourceText, Token

_TOKEN = re.compile(r"\w+|\S")
#: Names that pasted text may use without their imports.
_USUAL = {"np": "numpy", "numpy": "numpy", "math": "math", "numba": "numba", "nb": "numba"}
_USUAL |= {"xb": "xfbench", **{name: f"numba.{name}" for name in ("njit", "jit", "prange")}}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


class Piece(NamedTuple):
    """From the line `start` on, the text is that of `file` from `line` on, less an `indent`."""

    start: int
    file: str
    line: int
    indent: int


@dataclass(frozen=True)
class Excerpt(SourceText):
    """The whole text, with lines and columns counted as in the file that one piece is from."""

    skipped: int = 0
    indent: int = 0

    def line_number(self, offset: int) -> int:
        return super().line_number(offset) + self.skipped

    def column(self, offset: int) -> int:
        return super().column(offset) + self.indent

    def line(self, offset: int) -> str:
        start = self.text.rfind("\n", 0, offset) + 1
        return " " * self.indent + self.text[start:].partition("\n")[0]


def own_nodes(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """`nodes` and their parts in order, but not what is inside a scope of its own."""
    stack = list(reversed(nodes))
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, (*_SCOPES, *_COMPREHENSIONS)):
            stack += reversed(list(ast.iter_child_nodes(node)))


def bound_names(nodes: Sequence[ast.AST]) -> list[str]:
    """The names that these statements bind, once for each binding."""
    found = []
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.append(node.id)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found.append(node.name)
        elif isinstance(node, ast.alias):
            found.append(node.asname or node.name.partition(".")[0])
    return found


def imported(node: ast.Import | ast.ImportFrom) -> dict[str, Library]:
    """What an import binds."""
    if isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        return {a.asname or a.name: Library(f"{module}.{a.name}") for a in node.names}
    paths = {a.asname: a.name for a in node.names if a.asname}
    paths |= {(top := a.name.partition(".")[0]): top for a in node.names if not a.asname}
    return {name: Library(path) for name, path in paths.items()}


class Module:
    """A parsed text. Nothing in it is run."""

    def __init__(self, text: str, pieces: Sequence[Piece]) -> None:
        limits.enforce("The length of the source", len(text), limits.TEXT_CHARACTERS)
        self.text, self._lines = text, text.split("\n")
        self._starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._excerpts = [
            (start, Excerpt(text, title, line - start, indent))
            for start, title, line, indent in (Piece(1, "source", 1, 0), *pieces)
        ]
        self.tree = self._parsed()
        self.spelled = {
            node.id if isinstance(node, ast.Name) else node.arg
            for node in ast.walk(self.tree)
            if isinstance(node, ast.Name | ast.arg)
        }
        #: The names that the module passes to calls as it runs, which may change an array.
        self.passed = {
            part.id
            for node in own_nodes(self.tree.body)
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
            if getattr(node.value.func, "id", "") != "print"
            for part in ast.walk(node.value)
            if isinstance(part, ast.Name)
        }
        self._bindings: dict[str, list[ast.stmt]] = {}
        for statement in self.tree.body:
            for name in (*bound_names([statement]), *_changed_names(statement)):
                self._bindings.setdefault(name, []).append(statement)

    def _parsed(self) -> ast.Module:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(self.text)
        except SyntaxError as error:
            if "too many" in error.msg:
                raise LimitError(f"The source is nested too deeply: {error.msg}.") from None
            line = min(max(error.lineno or 1, 1), len(self._lines))
            column = min(max((error.offset or 1) - 1, 0), len(self._lines[line - 1]))
            message = f"This is not Python: {error.msg}."
            raise self._excerpt(line).error(message, self._starts[line - 1] + column) from None
        except ValueError as error:
            raise ParseError(f"This is not Python: {error}.") from None
        except (RecursionError, MemoryError):
            raise LimitError("The source is nested too deeply.") from None

    def _excerpt(self, line: int) -> Excerpt:
        return next(excerpt for start, excerpt in reversed(self._excerpts) if start <= line)

    def _offset(self, line: int, column: int) -> int:
        """`ast` counts columns in bytes."""
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())

    def place(self, node: ast.expr | ast.stmt) -> Place:
        """Where `node` stands."""
        start = self._offset(node.lineno, node.col_offset)
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        found = _TOKEN.finditer(self.text, start, end)
        tokens = [
            Token("name" if t[0].isidentifier() else "symbol", t[0], t.start()) for t in found
        ]
        return Place(self._excerpt(node.lineno), tuple(tokens))

    def error(self, message: str, node: ast.expr | ast.stmt) -> ParseError:
        """An error that points at `node`."""
        offset = self._offset(node.lineno, node.col_offset)
        return self._excerpt(node.lineno).error(message, offset)

    def function(self, name: str | None) -> ast.FunctionDef:
        """The function of that name, or else the only one that no other calls."""
        found = {node.name: node for node in self.tree.body if isinstance(node, ast.FunctionDef)}
        if name is not None:
            if name not in found:
                raise ParseError(unknown_name("function", name, found))
            return found[name]
        used: set[str] = set()
        for node in found.values():
            own = {node.name, *bound_names(node.body), *parameter_names(node.args)}
            used |= {part.id for part in ast.walk(node) if isinstance(part, ast.Name)} - own
        if len(roots := [name for name in found if name not in used]) == 1:
            return found[roots[0]]
        if not found:
            raise ParseError("The source defines no function. Put the code under a `def`.")
        raise ParseError(f"Which of {', '.join(roots or found)} is the kernel? Give function=.")

    def definition(self, name: str) -> ast.FunctionDef | ast.expr | Library:
        """What a name that is not local stands for."""
        statements = self._bindings.get(name, [])
        if not statements:
            stars = {imported(s)["*"].path for s in self._bindings.get("*", []) if _is_import(s)}  # type: ignore[arg-type]
            if stars - {"math.*"}:
                raise Refusal(f"`import *` hides what {name!r} is. Import it by name.")
            if stars and name in dir(__import__("math")):
                return Library(f"math.{name}")
            return Library(_USUAL.get(name, f"builtins.{name}"))
        imports = {imported(s).get(name) if _is_import(s) else None for s in statements}  # type: ignore[arg-type]
        if len(imports) == 1 and (library := imports.pop()):
            return library
        match statements:
            case [ast.FunctionDef() as function]:
                return function
            case [ast.AnnAssign(ast.Name(), value=ast.expr() as value)]:
                return value
            case [ast.Assign(targets, value)]:
                for target in targets:
                    if (part := _part(target, value, name)) is not None:
                        return part
        raise Refusal(f"{name!r} is not a constant: the module must set it once, with a plain `=`.")


def parameter_names(arguments: ast.arguments) -> list[str]:
    """The names of the parameters, but for those with stars."""
    return [a.arg for a in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]


def _is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _part(target: ast.expr, value: ast.expr, name: str) -> ast.expr | None:
    """What `target = value` gives to `name`."""
    if isinstance(target, ast.Name):
        return value if target.id == name else None
    match target, value:
        case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
            parts = (_part(t, v, name) for t, v in zip(targets, values, strict=True))
            return next(filter(None, parts), None)
    return None


def _changed_names(statement: ast.stmt) -> Iterator[str]:
    """The names that a statement declares global, or whose objects it may change as it runs."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Global):
            yield from node.names
    if isinstance(statement, ast.FunctionDef):
        own = {*parameter_names(statement.args), *bound_names(statement.body)}
        yield from (n for part in statement.body for n in _changed_names(part) if n not in own)
    for node in own_nodes([statement]):
        changed: ast.AST | None = None
        if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            changed = node
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            changed = node.value.func
            if getattr(changed, "attr", "") not in _CHANGING_METHODS:
                changed = None
        while isinstance(changed, ast.Subscript | ast.Attribute):
            changed = changed.value
        if isinstance(changed, ast.Name):
            yield changed.id


_CHANGING_METHODS = [
    "append",
    "extend",
    "insert",
    "pop",
    "remove",
    "reverse",
    "sort",
    "clear",
    "fill",
    "put",
    "resize",
]
