"""From tokens to pycparser's tree. Only what one function needs is parsed."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, NoReturn

from pycparser import c_ast
from pycparser.c_parser import CParser

from xfbench import limits
from xfbench.errors import LimitError, ParseError
from xfbench.frontend.c.preprocessor import CToken
from xfbench.frontend.c.values import TYPE_NAMES
from xfbench.ir.places import Place, Token

Node = Any
SCOP, END_SCOP = "#pragma scop", "#pragma endscop"
#: The name of the function that is put round a pasted nest.
NEST = "nest"

_CLOSING = {"(": ")", "[": "]", "{": "}"}
_SPELLINGS = {"__restrict": "restrict", "__restrict__": "restrict", "__inline": "inline"}
_SPELLINGS |= {"__inline__": "inline", "__const": "const"}
_WITH_ARGUMENTS = ("__attribute__", "__declspec", "_Pragma", "_Alignas", "alignas")
#: With the suffix of C, or of OpenCL.
_HALF_LITERAL = re.compile(r"((?=\.?\d)(?=.*[.e])[\d.]+(?:e[+-]?\d+)?)(?:f16|h)", re.IGNORECASE)
_OPAQUE = ("FILE", "clock_t", "time_t")
_STATEMENTS = (
    "for",
    "if",
    "else",
    "while",
    "do",
    "switch",
    "return",
    "{",
    "*",
    "(",
    SCOP,
    END_SCOP,
)


def walk(*nodes: Node) -> Iterator[Node]:
    """Every node of these trees, parents first."""
    stack = [node for node in reversed(nodes) if node is not None]
    while stack:
        yield (node := stack.pop())
        stack += reversed(list(node))


def mentioned(*nodes: Node) -> set[str]:
    """The identifiers in the expressions of these trees."""
    return {node.name for node in walk(*nodes) if isinstance(node, c_ast.ID)}


class Unit:
    """A preprocessed file. `types` and `qualifiers` are the words that a dialect adds to C.

    Attributes:
        functions: The tokens of each function that is defined.
        pasted: Whether there are statements outside any function. They are the function `NEST`.
        needed: After `parse`, the declarations and functions that the parsed one may use.
    """

    def __init__(
        self,
        tokens: Sequence[CToken],
        types: Collection[str] = (),
        qualifiers: Collection[str] = (),
    ) -> None:
        self.types, self.qualifiers = [*TYPE_NAMES, *_OPAQUE, *types], qualifiers
        self.functions: dict[str, list[CToken]] = {}
        self.needed: list[Node] = []
        self._parsed: list[CToken] = []
        self._items: list[tuple[set[str], list[CToken]]] = []
        items = list(_items(_without_attributes(tokens)))
        self.pasted = any(map(_is_statement, items))
        loose: list[CToken] = []
        for item in items:
            if name := _function_name(item):
                if name in self.functions:
                    raise item[0].source.error(f"{name!r} is defined twice.", item[0].start)
                self.functions[name] = item
                self._items.append(({name}, item))
            elif (
                self.pasted and item[0].text not in ("typedef", "enum") and not _is_prototype(item)
            ):
                loose += item
            elif not _is_prototype(item):
                self._items.append((_declared(item) - {*self.types, *qualifiers}, item))
        if self.pasted:
            head = [loose[0]._replace(text=text) for text in ("void", NEST, "(", ")", "{")]
            self.functions[NEST] = [*head, *loose, loose[-1]._replace(text="}")]
            self._items.append(({NEST}, self.functions[NEST]))

    def parse(self, name: str) -> Node:
        """The definition of a function."""
        wanted, chosen = {name}, set[int]()
        while new := [
            n for n, (names, _) in enumerate(self._items) if n not in chosen and names & wanted
        ]:
            chosen.update(new)
            wanted.update(token.text for n in new for token in self._items[n][1])
            limits.check_time()
        self._parsed = [token for n in sorted(chosen) for token in self._items[n][1]]
        known = {token.text for token in self._parsed}
        # With one token to a line, a node's line is the number of its token.
        prelude = "".join(f"typedef int {name}; " for name in self.types if name in known)
        text = "\n".join([prelude, *(token.text for token in self._parsed)])
        try:
            tree = _Parser(self._parsed, self.qualifiers).parse(text)
        except RecursionError:
            raise LimitError("The source is nested too deeply.") from None
        self.needed = [node for node in tree.ext if node.coord is None or node.coord.line > 1]
        return next(n for n in self.needed if isinstance(n, c_ast.FuncDef) and n.decl.name == name)

    def _numbers(self, node: Node) -> list[int]:
        lines = (part.coord.line for part in walk(node) if part.coord)
        return [line - 2 for line in lines if line > 1] or [0]

    def place(self, node: Node) -> Place:
        """The tokens of `node`."""
        numbers = self._numbers(node)
        first, last = min(numbers), max(numbers)
        while last + 1 < len(self._parsed) and self._parsed[last + 1].text == "]":
            last += 1
        source = self._parsed[first].source
        own = (token for token in self._parsed[first : last + 1] if token.source is source)
        return Place(source, [Token("c", token.text, token.start) for token in own])

    def error(self, node: Node, message: str) -> ParseError:
        """An error that points at the start of `node`."""
        return self.place(node).error(message)


class _Parser(CParser):  # type: ignore[misc]
    def __init__(self, tokens: Sequence[CToken], qualifiers: Collection[str]) -> None:
        super().__init__()
        self.given = tokens
        self.clex._keyword_map.update(dict.fromkeys(qualifiers, "VOLATILE"))

    def _parse_error(self, msg: str, coord: Any) -> NoReturn:
        line = getattr(coord, "line", None) or getattr(self._peek(), "lineno", len(self.given) + 1)
        number = min(max(line - 2, 0), len(self.given) - 1)
        token, near = self.given[number], self.given[max(number - 1, 0) : number + 2]
        message = f"This is not valid C, at {token.text!r}."
        for word, after in pairwise(part.text for part in near):
            is_known = word in self.clex._keyword_map or word in TYPE_NAMES
            if word.isidentifier() and after.isidentifier() and not is_known:
                message += f" If a header defines {word!r}, give its folder in include=[...]."
                break
        raise token.source.error(message, token.start)


def _without_attributes(tokens: Sequence[CToken]) -> Iterator[CToken]:
    depth, skipping = 0, False
    for token in tokens:
        if skipping and token.text in ("vector_size", "ext_vector_type", "mode"):
            raise token.source.error(f"The attribute {token.text} is not read.", token.start)
        if skipping:
            depth += (token.text == "(") - (token.text == ")")
            skipping = depth > 0
        elif not (skipping := token.text in _WITH_ARGUMENTS):
            limits.enforce("The length of a token", len(token.text), 50 * limits.NAME_CHARACTERS)
            half = _HALF_LITERAL.fullmatch(token.text)
            texts = ("(", "(", "_Float16", ")", half[1], ")") if half else [token.text]
            yield from (token._replace(text=_SPELLINGS.get(text, text)) for text in texts)


def _items(tokens: Iterator[CToken]) -> Iterator[list[CToken]]:
    """The declarations, functions and statements at the top level."""
    item: list[CToken] = []
    opened: list[CToken] = []
    is_linkage = False
    for token in tokens:
        if [part.text for part in item[:3]] == ["extern"] and token.text == '"C"':
            item, is_linkage = [], True
            continue
        if is_linkage and not item and token.text in ("{", "}"):
            continue
        item.append(token)
        if token.text in _CLOSING:
            opened.append(token)
            limits.enforce("The nesting of brackets", len(opened), limits.EXPRESSION_DEPTH)
        elif token.text in _CLOSING.values() and (
            not opened or _CLOSING[opened.pop().text] != token.text
        ):
            raise token.source.error(f"This {token.text!r} closes nothing.", token.start)
        is_block = token.text == "}" and not opened
        if not opened and (
            token.text in (";", SCOP, END_SCOP)
            or (is_block and (_is_statement(item) or _function_name(item)))
        ):
            yield item
            item = []
    if opened:
        raise opened[-1].source.error(
            f"This {opened[-1].text!r} is never closed.", opened[-1].start
        )
    if item:
        raise item[-1].source.error("A ';' is missing after this.", item[-1].start)


def _is_statement(item: Sequence[CToken]) -> bool:
    second = item[1].text if len(item) > 1 else ""
    return item[0].text in _STATEMENTS or second == "[" or second.endswith("=")


def _function_name(item: Sequence[CToken]) -> str | None:
    texts = [token.text for token in item]
    if texts[-1] != "}" or _is_statement(item) or texts[texts.index("{") - 1] != ")":
        return None
    end, depth = texts.index("{"), 0
    for number in range(end - 1, 0, -1):
        depth += (texts[number] == ")") - (texts[number] == "(")
        if not depth:
            return texts[number - 1] if "=" not in texts[:number] else None
    return None


def _is_prototype(item: Sequence[CToken]) -> bool:
    texts = [token.text for token in item]
    if texts[-2:] != [")", ";"] or _is_statement(item) or "typedef" in texts:
        return False
    return texts.index("(") > 1 and "=" not in texts


def _declared(item: Sequence[CToken]) -> set[str]:
    """The names that a declaration may declare."""
    return {
        token.text
        for token, after in pairwise(item)
        if token.text.isidentifier() and after.text in (";", ",", "=", "[", "}", ")")
    } - {"void", "char", "short", "int", "long", "float", "double", "unsigned"}
