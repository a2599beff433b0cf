"""The `within=` queries that choose statements: `id:`, `reads:`, `writes:`, `iname:`, `tag:`."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from xfbench import limits
from xfbench.errors import ParseError, TransformError, unknown_name
from xfbench.ir.kernel import Kernel
from xfbench.ir.names import canonical
from xfbench.ir.rules import expand_statement, rules_used
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import free_variables

_TOKEN = re.compile(r"[()]|\w+\s*:\s*[^\s()]*|[^\s()]+")
_MOST_HINTS = 5


def _reads(statement: Statement, kernel: Kernel) -> Iterable[str]:
    if statement.kind != "assign":
        return
    expanded = expand_statement(statement, kernel)
    yield from (access.name for access in expanded.reads)
    yield from free_variables(expanded.value).difference(kernel.loops)
    yield from rules_used(statement.value, kernel.rules)


_FIELDS: dict[str, Callable[[Statement, Kernel], Iterable[str]]] = {
    "id": lambda statement, _: [statement.id],
    "reads": _reads,
    "writes": lambda statement, _: [access.name for access in statement.writes],
    "iname": lambda statement, kernel: expand_statement(statement, kernel).nest,
    "tag": lambda statement, _: statement.tags,
}


class _Parser:
    """Recursive descent, straight to the set of matching statement ids."""

    def __init__(self, kernel: Kernel, text: str) -> None:
        self.kernel, self.text = kernel, text
        self.tokens = [(match[0], match.start()) for match in _TOKEN.finditer(text)]
        self.tokens.append(("", len(text)))
        self.tokens.reverse()
        self.hints: list[str] = []
        self.indices: dict[str, dict[str, list[str]]] = {}
        limits.enforce("The number of words in a query", len(self.tokens), 4 * limits.STATEMENTS)

    def fail(self, message: str) -> ParseError:
        shown = re.sub(r"\s", " ", self.text)
        return ParseError(f"{message}\n    {shown}\n    {' ' * self.tokens[-1][1]}^")

    def take(self, token: str) -> bool:
        found = self.tokens[-1][0] == token
        if found:
            self.tokens.pop()
        return found

    def either(self, depth: int) -> set[str]:
        ids = self.both(depth)
        while self.take("or"):
            ids |= self.both(depth)
        return ids

    def both(self, depth: int) -> set[str]:
        ids = self.single(depth)
        while self.take("and"):
            ids &= self.single(depth)
        return ids

    def single(self, depth: int) -> set[str]:
        limits.enforce("The nesting of a query", depth, limits.EXPRESSION_DEPTH)
        if self.take("not"):
            return {s.id for s in self.kernel.statements} - self.single(depth + 1)
        if self.take("("):
            ids = self.either(depth + 1)
            if not self.take(")"):
                raise self.fail("The query lacks a closing parenthesis.")
            return ids
        field, _, pattern = (part.strip() for part in self.tokens[-1][0].partition(":"))
        if field not in _FIELDS or not pattern:
            forms = ", ".join(f"{name}:NAME" for name in _FIELDS)
            raise self.fail(f"The query needs one of {forms} here.")
        self.tokens.pop()
        index = self.index(field)
        pattern = pattern if field in ("id", "tag") else canonical(pattern)
        ids = {key for name, keys in index.items() if fnmatchcase(name, pattern) for key in keys}
        if not ids and len(self.hints) < _MOST_HINTS:
            self.hints.append(unknown_name(f"match for {field}:", pattern, index))
        return ids

    def index(self, field: str) -> dict[str, list[str]]:
        """The ids of the statements that have each value of `field`."""
        if field not in self.indices:
            index = self.indices[field] = {}
            for statement in self.kernel.statements:
                for name in _FIELDS[field](statement, self.kernel):
                    index.setdefault(name, []).append(statement.id)
        return self.indices[field]


def by_ids(ids: Iterable[str]) -> str:
    """The query for these statements."""
    return " or ".join(f"id:{name}" for name in ids)


def select(kernel: Kernel, query: object) -> list[Statement]:
    """The statements that `query` matches; all of them for None. To match none is an error."""
    if query is None or (isinstance(query, str) and query.strip() in ("", "*")):
        return list(kernel.statements)
    if not isinstance(query, str):
        raise TransformError(f"A query is a string such as 'writes:c', not {query!r}.")
    parser = _Parser(kernel, query)
    ids = parser.either(0)
    if not parser.take(""):
        raise parser.fail("The query needs 'and' or 'or' here.")
    if not ids:
        raise TransformError(
            " ".join([f"The query {query!r} matches no statement.", *parser.hints])
        )
    return [statement for statement in kernel.statements if statement.id in ids]
