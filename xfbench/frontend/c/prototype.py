"""How the source declares a kernel's arguments, without its typedefs and macros."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pycparser import c_ast
from pycparser.c_generator import CGenerator

from xfbench.errors import ParseError
from xfbench.frontend.c.parsing import SCOP, Node, Unit, mentioned, walk
from xfbench.frontend.c.preprocessor import preprocess
from xfbench.frontend.c.regions import is_mark, reader_of
from xfbench.frontend.c.statements import items, parameters
from xfbench.frontend.c.translator import Options, Translator
from xfbench.frontend.c.values import TYPE_NAMES, CType
from xfbench.ir.affine import integer_value


@dataclass(frozen=True)
class Declared:
    """A variable of C's that is an argument of the kernel.

    Attributes:
        argument: Its name in the kernel.
        text: Its declaration, with `{}` where `restrict ` may stand.
        is_global: Whether it belongs to the file, and so is no parameter.
    """

    name: str
    argument: str
    ctype: CType
    text: str
    is_global: bool = False


@dataclass(frozen=True)
class Prototype:
    """A function that does the kernel's work. `result` is its type, and the array for its value."""

    name: str
    variables: tuple[Declared, ...]
    result: tuple[str, str] | None


def prototype_of(step: Mapping[str, Any]) -> Prototype | None:
    """From the arguments of `from_c`. None for a pasted nest, which declares nothing.

    A region in a function that does more gets a name of its own. It takes the variables that it
    uses, and those scalars that it assigns by their addresses.
    """
    unit = Unit(preprocess(step["source"], *map(step.get, ("file", "headers", "defines"))))
    if unit.pasted and step.get("function") is None:
        return None
    options = Options.read(step.get("shapes"), step.get("assumptions"))
    reading = reader_of(unit, step.get("function"), options)(options)
    reading.read_all()
    function, locals_ = reading.function, getattr(reading, "visible", None)
    speller = _Speller(reading)
    files = [node for node in unit.needed if isinstance(node, c_ast.Decl)]
    own = [node for node in locals_ or () if node.name in reading.sources.values()]
    is_whole = locals_ is None or (_is_all_region(function) and not own)
    used = getattr(reading, "used", ())
    variables, found = [], list(reading.sources.items())
    # Globals were read first, so of two variables with one name the last is the function's own.
    inner = {name: argument for argument, name in found}
    for node in (*parameters(function), *own):
        if (argument := inner.get(node.name)) and (is_whole or node.name in used):
            variables.append(speller.variable(node, argument, False))
    taken = {*(inner.get(node.name) for node in (*parameters(function), *own))}
    for argument, name in found:
        node = next((node for node in files if node.name == name), None)
        if argument not in taken and node is not None:
            variables.append(speller.variable(node, argument, True))
    result = None
    if reading.result is not None and reading.result.storage is not None:
        result = speller.text(function.decl.type.type, "").strip(), reading.result.storage.name
    name = function.decl.name
    return Prototype(
        name if is_whole and name != "main" else f"{name}_region", (*variables,), result
    )


def _is_all_region(function: Node) -> bool:
    """Whether the function does nothing but declare variables, and run its region."""
    body = items(function.body)
    marks = [number for number, node in enumerate(body) if isinstance(node, c_ast.Pragma)]
    if not any(is_mark(node, SCOP) for node in body):
        return False
    outside = [*body[: marks[0]], *body[marks[-1] + 1 :]]
    quiet = c_ast.Decl | c_ast.Typedef | c_ast.EmptyStatement
    acts = any(isinstance(node, c_ast.FuncCall | c_ast.Assignment) for node in walk(*outside))
    return len(marks) == 2 and not acts and all(isinstance(node, quiet) for node in outside)


class _Speller:
    def __init__(self, reading: Translator) -> None:
        self.reading = reading
        declared = walk(*(n for n in reading.unit.needed if isinstance(n, c_ast.Typedef)))
        nodes = (*declared, *walk(reading.function))
        self.typedefs = {n.name: n.type for n in nodes if isinstance(n, c_ast.Typedef)}
        self.earlier: set[str] = set()

    def variable(self, node: Node, argument: str, is_global: bool) -> Declared:
        ctype, name = self.reading.arguments[argument], node.name
        if not (ctype.axes or is_global) and self.reading.declared[argument].shape is not None:
            ctype, text = CType(ctype.dtype, (None,)), self.text(node.type, f"*{{}}{name}")
        else:
            text = self.text(node.type, name, outermost=not is_global)
        self.earlier.add(name)
        return Declared(name, argument, ctype, f"extern {text};" if is_global else text, is_global)

    def text(
        self, node: Node, inner: str, quals: tuple[str, ...] = (), outermost: bool = False
    ) -> str:
        """The declaration of `inner` with the type `node`, to which `quals` are added."""
        if isinstance(node, c_ast.ArrayDecl):
            inner = f"({inner})" if inner.startswith("*") else inner
            return self.text(node.type, f"{inner}[{'{}' * outermost}{self._length(node)}]", quals)
        quals = tuple(dict.fromkeys(q for q in (*quals, *node.quals) if q != "restrict"))
        words = "".join(f"{qual} " for qual in quals)
        if isinstance(node, c_ast.PtrDecl):
            return self.text(node.type, f"*{words}{'{}' * outermost}{inner}")
        names = getattr(node.type, "names", ["int"])
        if names[0] in self.typedefs and names[0] not in TYPE_NAMES:
            return self.text(self.typedefs[names[0]], inner, quals, outermost)
        return f"{words}{' '.join(names)} {inner}"

    def _length(self, node: Node) -> str:
        if node.dim is None:
            return ""
        if mentioned(node.dim) and mentioned(node.dim) <= self.earlier:
            return str(CGenerator().visit(node.dim))
        length = self.reading.type_of(node).axes[0]
        if length is None or (value := integer_value(length)) is None:
            raise ParseError(f"The length `{length}` of an array is not known to its caller.")
        return str(value)
