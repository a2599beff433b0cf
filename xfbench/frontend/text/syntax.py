"""The grammar of expressions: Python's, with what people bring along from C and loopy.

The result is raw: every name is a `Var`, and every call or list a `RuleCall`. Python's own parser
would refuse `if(c, a, b)`, `1.0f` and an array named `in`, and could not read isl's sets.
"""

import math
import re
from collections.abc import Mapping, Sequence

from xfbench import limits
from xfbench.errors import ParseError
from xfbench.frontend.text import hints
from xfbench.frontend.text.tokens import Source
from xfbench.ir.expr import Access, Binary, Cast, Const, Expr, RuleCall, Select, Unary, Var, all_of
from xfbench.ir.operators import COMPARISONS, INFIX, Level
from xfbench.ir.places import Place, Token
from xfbench.ir.traverse import children
from xfbench.ir.types import DType

#: The name of the raw call that stands for `[a, b]` or `(a, b)`.
LIST = "[]"
_LEVELS = {name: entry.level for name, entry in INFIX.items()}
_LEVELS |= {"if": Level.CHOICE, "?": Level.CHOICE, "mod": Level.TERM}
_PART = re.compile("(real|imag)|[xyzw]|s[0-9a-f]")
_KEYWORDS = ("and", "or", "not", "if", "else")
_TRUTHS = {"True": True, "true": True, "False": False, "false": False}
_MODULES = ("np", "numpy", "math")
_MODULE_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}


class Parser:
    """A cursor over tokens that reads expressions by precedence climbing."""

    levels: Mapping[str, int] = _LEVELS

    def __init__(self, source: Source, tokens: Sequence[Token]) -> None:
        self.place = Place(source, tokens)
        end = min(tokens[-1].start + len(tokens[-1].text), len(source.text)) if tokens else 0
        self.tokens = [*tokens, *[Token("end", "", end)] * 3]
        self.position = 0
        self.depth = 0

    def peek(self, ahead: int = 0) -> Token:
        """A token that is not yet taken."""
        return self.tokens[self.position + ahead]

    def advance(self) -> Token:
        """Take the next token."""
        token = self.tokens[self.position]
        self.position += token.kind != "end"
        return token

    def take(self, *texts: str) -> bool:
        """Take the next token if it is one of `texts`."""
        found = self.tokens[self.position].text in texts
        self.position += found
        return found

    def error(self, message: str, token: Token | None = None) -> ParseError:
        """An error at `token`, or at the next one."""
        return self.place.source.error(message, (token or self.peek()).start)

    def expected(self, what: str) -> ParseError:
        """The error for a next token that is not `what`."""
        found = f"found {self.peek().text!r:.40}" if self.peek().text else "the text ends"
        return self.error(f"Syntax error: expected {what}, but {found}. {self.hint(what)}".strip())

    def hint(self, expected: str) -> str:
        """What the writer of the line with the next token may have meant."""
        return hints.hint(self.place.source.line(self.peek().start))

    def expect(self, text: str) -> None:
        """Take `text`, which must come next."""
        if not self.take(text):
            raise self.expected(repr(text))

    def finish(self) -> None:
        """Insist that nothing is left."""
        if self.peek().kind != "end":
            raise self.expected("an operator or the end")

    def name(self, what: str = "a name") -> str:
        """Take a name."""
        if self.peek().kind != "name" or self.peek().text in (*_KEYWORDS, *_TRUTHS):
            raise self.expected(what)
        return self.advance().text

    def whole(self) -> Expr:
        """An expression that is within the limits."""
        return within_limits(self.expression())

    def expression(self, level: int = Level.CHOICE) -> Expr:
        """An expression of operators that bind at least as tightly as `level`."""
        self.depth += 1
        limits.enforce("The nesting of an expression", self.depth, limits.EXPRESSION_DEPTH)
        left = self.operand()
        length = 0
        while (found := self.levels.get(self.peek().text, -1)) >= level:
            length += 1
            limits.enforce("The length of a chain of operators", length, limits.EXPRESSION_DEPTH)
            if found == self.levels["<"]:
                left = self.comparison(left)
            elif found == Level.CHOICE:
                left = self._choice(left)
            else:
                op = self.advance().text
                left = self.binary("%" if op == "mod" else op, left, self.right_side(op, found))
        self.depth -= 1
        return left

    def right_side(self, op: str, level: int) -> Expr:
        """The operand after `op`, which binds at `level`."""
        return self.expression(Level.SIGN if op == "**" else level + 1)

    def binary(self, op: str, left: Expr, right: Expr) -> Expr:
        """The node for `left op right`."""
        return Binary(op, left, right)

    def comparison(self, left: Expr) -> Expr:
        """The rest of a chain such as `0 <= i < n`."""
        links = []
        while self.peek().text in COMPARISONS:
            op, right = self.advance().text, self.expression(self.levels["<"] + 1)
            links.append(Binary(op, left, right))
            left = right
            limits.enforce("The length of a chain of comparisons", len(links), limits.CONDITIONS)
        return all_of(links)

    def _choice(self, left: Expr) -> Expr:
        if self.advance().text == "?":
            then = self.expression()
            self.expect(":")
            return Select(left, then, self.expression())
        condition = self.expression(Level.OR)
        self.expect("else")
        return Select(condition, left, self.expression())

    def operand(self) -> Expr:
        """A literal, name, access, call or bracket, with any prefix operators."""
        token = self.peek()
        if token.kind == "number":
            return self.number()
        if self.take("not"):
            return Unary("not", self.expression(Level.NOT if token.kind == "name" else Level.SIGN))
        if self.take("+", "-", "~"):
            value = self.expression(Level.SIGN)
            if token.text == "-" and isinstance(value, Const) and type(value.value) in (int, float):
                return Const(-value.value)
            return value if token.text == "+" else Unary(token.text, value)
        if self.take("(", "["):
            items = self.items(")" if token.text == "(" else "]")
            plain = token.text == "(" and len(items) == 1
            return self._parts(items[0]) if plain else RuleCall(LIST, items)
        if self.take(*_TRUTHS):
            return Const(_TRUTHS[token.text])
        if token.text in _MODULES and self.peek(1).text == ".":
            self.position += 2
            if self.peek().text in _MODULE_CONSTANTS:
                return Const(_MODULE_CONSTANTS[self.advance().text])
        is_choice = self.peek().text == "if" and self.peek(1).text == "("
        name = self.advance().text if is_choice else self.name("a value")
        if self.take("("):
            return self._parts(RuleCall(name, self.items(")")))
        return self._parts(Access(name, self.indices()) if self.peek().text == "[" else Var(name))

    def _parts(self, value: Expr) -> Expr:
        if self.peek().text == "." and (part := _PART.fullmatch(self.peek(1).text)):
            self.position += 2
            return RuleCall(part[1] or f".{part[0]}", (value,))
        return value

    def indices(self) -> tuple[Expr, ...]:
        """`[i, j]` or `[i][j]`, or nothing."""
        found: list[Expr] = []
        while self.take("["):
            found += self.items("]")
        return () if found == [RuleCall(LIST, ())] else tuple(found)

    def items(self, closing: str) -> tuple[Expr, ...]:
        """Expressions between commas, up to and including `closing`."""
        found = []
        while not self.take(closing):
            found.append(self.item(closing))
            if self.peek().text != closing and not self.take(","):
                raise self.expected(f"',' or {closing!r}")
        return tuple(found)

    def item(self, closing: str) -> Expr:
        """One of `items`."""
        return self.expression()

    def number(self) -> Expr:
        """A literal."""
        token = self.advance()
        text = token.text.lower().replace("−", "-")
        try:
            if text.startswith("0x") or text.replace("_", "").isdigit():
                value = int(text, 16 if text.startswith("0x") else 10)
                if value >= 2**64:
                    raise self.error("This whole number does not fit in 64 bits.", token)
                return Const(value)
            if text.endswith("jf"):
                return Cast(DType.COMPLEX64, Const(complex(text[:-1])))
            if text.endswith("f"):
                return Cast(DType.FLOAT32, Const(float(text[:-1])))
            return Const(complex(text) if text.endswith("j") else float(text))
        except ValueError:
            raise self.error(f"{token.text!r:.40} is not a number.", token) from None


def within_limits(expr: Expr) -> Expr:
    """`expr`, if it is shallow and small enough for everything that recurses over it."""
    level, depth, count = [expr], 0, 0
    while level:
        depth, count = depth + 1, count + len(level)
        limits.enforce("The nesting of an expression", depth, limits.EXPRESSION_DEPTH)
        limits.enforce("The size of an expression", count, limits.EXPRESSION_NODES)
        level = [child for node in level for child in children(node)]
    return expr
