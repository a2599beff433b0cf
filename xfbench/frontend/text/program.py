"""The text of the instructions as a tree of blocks, statements and declarations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TypeGuard

from xfbench import limits
from xfbench.errors import ParseError, unknown_name
from xfbench.frontend.text.grammars import StatementParser
from xfbench.frontend.text.hints import LOOP_BOUNDS
from xfbench.frontend.text.ranges import read_range
from xfbench.frontend.text.sets import Domain
from xfbench.frontend.text.syntax import LIST, Parser, within_limits
from xfbench.frontend.text.tokens import Indent, Source
from xfbench.ir.expr import Access, Binary, Const, Expr, RuleCall, Var
from xfbench.ir.kernel import fresh_name
from xfbench.ir.names import canonical
from xfbench.ir.operators import ARITHMETIC, BITWISE
from xfbench.ir.places import Place, Token
from xfbench.ir.statement import SeparatorKind
from xfbench.ir.traverse import free_variables, substitute
from xfbench.ir.types import DType, parse_dtype

Options = dict[str, list[str]]
_UPDATES = {f"{op}=": op for op in (*ARITHMETIC, *BITWISE)}
_JOINING = {*ARITHMETIC, *_UPDATES, "=", ":=", ",", "and", "or", "&", "|", "^"}
_KINDS: dict[str, SeparatorKind] = {"lbarrier": "lbarrier", "gbarrier": "gbarrier", "nop": "nop"}
_OPTIONS = ("id", "id_prefix", "dep", "inames", "dup", "tags", "atomic", "init", "if")
#: Hints for loopy's scheduler. Order is fixed and barriers are derived here, so they do nothing.
_HINTS = ("nosync", "nosync_query", "priority", "groups", "conflicts", "mem_kind")


@dataclass
class Assignment:
    """`targets = value`, or a barrier or `nop`, which has only a `kind`.

    `component` is the `.x` after a target that is a vector.
    """

    place: Place
    targets: list[Access]
    value: Expr | None
    options: Options
    kind: SeparatorKind = "nop"
    component: str | None = None


@dataclass
class Block:
    """A `for`, a `with`, or one branch of an `if`. Each `elif` and `else` is an `otherwise`.

    `counters` has the value of the name that a `for ... in range(...)` binds.
    """

    place: Place
    word: str
    loops: tuple[str, ...] = ()
    condition: Expr | None = None
    options: Options = field(default_factory=dict)
    body: list[Block | Assignment] = field(default_factory=list)
    otherwise: Block | None = None
    branch: int = 1
    counters: dict[str, Expr] = field(default_factory=dict)


@dataclass
class Definition:
    """`name(parameters) := body`."""

    place: Place
    parameters: tuple[str, ...]
    body: Expr


@dataclass
class Temporary:
    """What `<type>` said of a name. Only a declaration with no value gives a shape."""

    place: Place
    dtype: DType | None
    shape: tuple[Expr, ...] | None = None


@dataclass
class Program:
    """Everything that the instructions say, with raw expressions."""

    grammar: type[StatementParser]
    body: list[Block | Assignment] = field(default_factory=list)
    rules: dict[str, Definition] = field(default_factory=dict)
    operators: dict[str, Definition] = field(default_factory=dict)
    temporaries: dict[str, Temporary] = field(default_factory=dict)
    written: dict[str, Place] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    ranges: list[Domain] = field(default_factory=list)


def assignments(body: Iterable[Block | Assignment]) -> Iterator[Assignment]:
    """The statements in `body`, with those in all branches of its blocks."""
    for node in body:
        if isinstance(node, Assignment):
            yield node
        else:
            yield from assignments([*node.body, *filter(None, [node.otherwise])])


def _lines(source: Source) -> Iterator[list[Token]]:
    """Logical lines. One goes on inside brackets, and where an operator ends or starts a line."""
    tokens = source.tokens()
    line: list[Token] = []
    opened: list[Token] = []
    broken = False
    for token in tokens:
        if token.kind == "newline":
            broken = bool(line) and not opened and line[-1].text not in _JOINING
            continue
        if broken and token.text not in _JOINING and token.kind != "options":
            yield line
            line = []
        broken = False
        line.append(token)
        if token.text in ("(", "["):
            opened.append(token)
        elif token.text in (")", "]") and opened:
            start = opened.pop()
            if start.text + token.text not in ("()", "[]"):
                raise source.error(f"Syntax error: this {start.text!r} is not closed.", start.start)
    if opened:
        raise source.error(f"Syntax error: this {opened[0].text!r} is not closed.", opened[0].start)
    if line:
        yield line


def _opens(line: list[Token], *words: str) -> bool:
    """Whether the line starts with one of these keywords, and not with a variable of that name."""
    return line[0].text in words and not (line[1:] and line[1].text in ("=", "[", ":=", *_UPDATES))


class _Reader:
    """Blocks close at `end`; in a text with Python's colons and no `end`, by indentation."""

    def __init__(self, source: Source, grammar: type[StatementParser]) -> None:
        self.source = source
        self.program = Program(grammar)
        self.open: list[tuple[Block, Indent]] = []
        self.count = 0
        #: The names of counters, and whether each is just the one loop of its name.
        self.counted: dict[str, bool] = {}

    def read(self) -> Program:
        lines = list(_lines(self.source))
        self.program.names = {t.text for line in lines for t in line if t.kind == "name"}
        ends = any(
            t.text == "end" and _opens(ln[n : n + 2], "end") for ln in lines for n, t in _heads(ln)
        )
        ends = ends or not any(line[-1].text == ":" for line in lines)
        for line in lines:
            column = self.source.indent(line[0].start)
            while not ends and self.open and not self._is_inside(line[0], column):
                self._close_by_indentation()
            self._line(self.program.grammar(self.source, line), column)
        while self.open and not ends:
            self._close_by_indentation()
        if self.open:
            block = self.open[-1][0]
            raise block.place.error(f"This `{block.word}` has no `end`.")
        for rule in self.program.rules.values():
            for name in sorted(free_variables(rule.body).difference(rule.parameters)):
                if not self.counted.get(name, True):
                    message = f"This rule must take the counter {name!r} as a parameter."
                    raise rule.place.error(message, name)
        return self.program

    def _counted(self, expr: Expr, place: Place) -> Expr:
        """`expr` with the value of each counter of a `range`."""
        if not self.counted:
            return expr
        values = {name: v for block, _ in self.open for name, v in block.counters.items()}
        for name in sorted(free_variables(expr).intersection(self.counted).difference(values)):
            raise place.error(f"The loop over {name!r} has ended here.", name)
        return substitute(expr, values)

    def _range(self, block: Block, parser: Parser) -> None:
        """Each `range` is a loop of its own, so a counter that is used again gets a suffix."""
        (name,), call = block.loops, self._counted(parser.whole(), block.place)
        loop = fresh_name(name, self.program.names) if name in self.counted else name
        domain, value = read_range(loop, call, block.place)
        self.program.ranges.append(domain)
        self.counted[name] = value == Var(name)
        block.loops, block.counters = (loop,), {name: value}

    def _is_inside(self, first: Token, column: Indent) -> bool:
        """Whether a line is indented under the open block, however wide a tab is."""
        narrow, wide = (ours > its for ours, its in zip(column, self.open[-1][1], strict=True))
        if narrow != wide:
            message = "Which block this line is in depends on the width of a tab. Use spaces."
            raise self.source.error(message, first.start)
        return wide

    def _close_by_indentation(self) -> None:
        block, _ = self.open.pop()
        if not block.body:
            raise block.place.error(f"This `{block.word}` has no `end`, and nothing is indented.")

    @property
    def body(self) -> list[Block | Assignment]:
        return self.open[-1][0].body if self.open else self.program.body

    def _line(self, parser: StatementParser, column: Indent) -> None:
        inline = 0
        while parser.peek().kind != "end":
            rest = parser.tokens[parser.position : parser.position + 2]
            if parser.take(";"):
                continue
            if _opens(rest, "for", "if", "elif", "else", "with"):
                self._block(parser, column)
                if parser.take(":") and parser.peek().text not in ("", ";"):
                    inline += 1
                    continue
                parser.take("do", "then")
            elif _opens(rest, "end"):
                if not self.open:
                    raise parser.error("This `end` closes nothing.")
                parser.advance()
                parser.take("for", "if", "with")
                self.open.pop()
                inline = max(inline - 1, 0)
            else:
                self._statement(parser)
            if parser.peek().text != ";":
                parser.finish()
        del self.open[len(self.open) - inline :]

    def _block(self, parser: Parser, column: Indent) -> None:
        start, first = parser.peek(), parser.position
        parser.advance()
        word = "elif" if start.text == "else" and parser.take("if") else start.text
        block = Block(Place(self.source, parser.tokens[first : parser.position + 400]), word)
        if word == "for":
            block.loops = (parser.name("the name of a loop"),)
            while parser.take(","):
                block.loops += (parser.name("the name of a loop"),)
            if len(block.loops) == 1 and parser.take("in"):
                self._range(block, parser)
            elif parser.peek().text in ("in", "="):
                raise parser.error(LOOP_BOUNDS)
        elif word == "with":
            block.options = _options(parser)
        elif word != "else":
            block.condition = self._counted(parser.whole(), block.place)
        if word in ("elif", "else"):
            previous = self._last_branch(parser, start, column)
            previous.otherwise, block.branch = block, previous.branch + 1
            limits.enforce("The number of branches of an `if`", block.branch, limits.CONDITIONS)
        else:
            self.body.append(block)
        self.open.append((block, column))
        limits.enforce("The nesting of blocks", len(self.open), limits.LOOP_DEPTH)

    def _last_branch(self, parser: Parser, start: Token, column: Indent) -> Block:
        """The branch that an `else` follows: one that has closed by itself, or the open one."""
        last = self.body[-1] if self.body else None
        while isinstance(last, Block) and last.otherwise:
            last = last.otherwise
        is_open = bool(self.open) and self.open[-1][0].word in ("if", "elif")
        if isinstance(last, Block) and last.word in ("if", "elif"):
            aligned = self.source.indent(last.place.tokens[0].start) == column
            if not is_open or (aligned and self.open[-1][1] < column):
                return last
        if not is_open:
            raise parser.error(f"This `{start.text}` follows no `if`.", start)
        return self.open.pop()[0]

    def _statement(self, parser: StatementParser) -> None:
        self.count += 1
        limits.enforce("The number of statements", self.count, limits.STATEMENTS)
        stop = parser.position
        while parser.tokens[stop].text not in ("", ";"):
            stop += 1
        place = Place(self.source, parser.tokens[parser.position : stop])
        if parser.take("..."):
            if parser.peek().text not in _KINDS:
                raise parser.expected("lbarrier, gbarrier or nop")
            kind = _KINDS[parser.advance().text]
            self.body.append(Assignment(place, [], None, _options(parser), kind))
        elif any(token.text == ":=" for token in place.tokens):
            self._definition(parser, place)
        else:
            self._assignment(parser, place)

    def _definition(self, parser: Parser, place: Place) -> None:
        name = parser.name("the name of a rule")
        items = parser.items(")") if parser.take("(") else parser.indices()
        parameters = tuple(item.name for item in items if isinstance(item, Var))
        if len(set(parameters)) != len(items):
            raise place.error("The parameters of a rule must be names, each used once.")
        if name in self.program.operators:
            raise place.error(f"The rule {name!r} is defined twice.")
        parser.expect(":=")
        self.program.operators[name] = rule = Definition(place, parameters, parser.whole())
        # Any rule may be the operator of a fold. One that gives a tuple can be nothing else.
        if not _is_list(rule.body):
            self.program.rules[name] = rule

    def _assignment(self, parser: StatementParser, place: Place) -> None:
        targets = [self._target(parser, place)]
        while parser.take(","):
            targets.append(self._target(parser, place))
        if place.tokens[0].text == "<" and parser.peek().text in ("", ";"):
            for target in targets:
                first = self.program.temporaries[targets[0].name]
                declared = self.program.temporaries.setdefault(
                    target.name, Temporary(place, first.dtype)
                )
                declared.shape = target.indices
            return
        component = f".{parser.name('a component')}" if parser.take(".") else None
        op = _UPDATES.get(parser.peek().text) if len(targets) == 1 else None
        if not parser.take("=", f"{op}="):
            raise parser.expected("'='")
        value = self._counted(parser.whole(), place)
        if _is_list(value) and not op and targets == [Access(targets[0].name)]:
            self._table(targets[0].name, value, place)
            return
        if op:
            value = Binary(op, RuleCall(component, (*targets,)) if component else targets[0], value)
        for target in targets:
            self.program.written.setdefault(target.name, place)
        self.body.append(Assignment(place, targets, value, _options(parser), component=component))

    def _table(self, name: str, table: Expr, place: Place) -> None:
        """`w = [1, 2, 1]` fills a temporary of that shape."""
        cells: list[tuple[tuple[Expr, ...], Expr]] = [((), table)]
        shape: list[Expr] = []
        while any(_is_list(item) for _, item in cells):
            rows = [item.args if _is_list(item) else () for _, item in cells]
            if not rows[0] or len(set(map(len, rows))) > 1:
                raise place.error("The rows of a table must be equally long, and not empty.", name)
            shape.append(Const(len(rows[0])))
            pairs = zip(cells, rows, strict=True)
            cells = [((*at, Const(n)), x) for (at, _), row in pairs for n, x in enumerate(row)]
        self.count += len(cells) - 1
        limits.enforce("The number of statements", self.count, limits.STATEMENTS)
        self.program.temporaries.setdefault(name, Temporary(place, None)).shape = tuple(shape)
        self.program.written.setdefault(name, place)
        self.body.extend(Assignment(place, [Access(name, at)], x, {}) for at, x in cells)

    def _target(self, parser: StatementParser, place: Place) -> Access:
        loops = parser.swept()
        declared, dtype = parser.take("<"), None
        if declared and not parser.take(">"):
            if parser.peek(1).text == ".":
                parser.position += 2
            token = parser.peek()
            try:
                dtype = parse_dtype(parser.advance().text)
            except ParseError as error:
                raise parser.error(str(error), token) from None
            parser.expect(">")
        token, name = parser.peek(), parser.name("a statement")
        if declared:
            known = self.program.temporaries.setdefault(name, Temporary(place, dtype))
            if dtype and known.dtype not in (None, dtype):
                raise parser.error(f"{name!r} was declared as {known.dtype} before.", token)
            known.dtype = known.dtype or dtype
        indices = (self._counted(within_limits(index), place) for index in parser.indices())
        return Access(name, (*loops, *indices))


def _is_list(expr: Expr) -> TypeGuard[RuleCall]:
    return isinstance(expr, RuleCall) and expr.name == LIST


def _heads(line: list[Token]) -> Iterator[tuple[int, Token]]:
    """The first token of each statement in a line."""
    return ((n, token) for n, token in enumerate(line) if not n or line[n - 1].text == ";")


def _options(parser: Parser) -> Options:
    """`{id=a, dep=b:c, atomic}`, if it is there."""
    found: Options = {}
    if parser.peek().text == ";" and parser.peek(1).kind == "options":
        parser.advance()
    if parser.peek().kind != "options":
        return found
    token = parser.advance()
    key = ""
    text = re.sub(r"#.*", lambda comment: " " * len(comment[0]), token.text)
    # A comma in brackets, as in `if=a[i, j] > 0`, ends no option.
    depths = accumulate((c in "([") - (c in ")]") for c in text)
    outline = "".join("_" if depth > 0 else c for c, depth in zip(text, depths, strict=True))
    for match in re.finditer(r"[^,{}\s][^,{}]*", outline):
        name, equals, value = (part.strip() for part in text[slice(*match.span())].partition("="))
        at = token._replace(start=token.start + match.start())
        if not equals and name not in ("atomic", "init") and key in ("dep", "inames", "tags"):
            name, value = key, name
        if name not in (*_OPTIONS, *_HINTS):
            raise parser.error(unknown_name("option", name, (*_OPTIONS, *_HINTS)), at)
        key, values = name, [part.strip() for part in value.split(":") if part.strip()]
        if name in ("id", "id_prefix") and not _is_id(value):
            raise parser.error(f"{value!r:.60} is not a valid id: use letters, digits and _.", at)
        if name == "tags" and not all(re.fullmatch(r"[\w.]+", tag) for tag in values):
            raise parser.error("A tag is made of letters, digits and _.", at)
        names_loops = name in ("inames", "dup")
        found.setdefault(name, []).extend(map(canonical, values) if names_loops else values)
    return found


def _is_id(text: str) -> bool:
    valid = re.fullmatch(r"\w+", text) or text.isidentifier()
    return bool(valid) and len(text) <= limits.NAME_CHARACTERS


def read_program(instructions: object, grammar: type[StatementParser]) -> Program:
    """The program in a text, or in a list of lines."""
    if isinstance(instructions, list) and all(isinstance(line, str) for line in instructions):
        instructions = "\n".join(instructions)
    return _Reader(Source.of(instructions, "instructions"), grammar).read()
