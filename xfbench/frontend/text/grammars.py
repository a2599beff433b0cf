"""What statements add to the grammar of expressions, and where loopy groups operators otherwise."""

from typing import ClassVar

from xfbench.frontend.text.syntax import Parser
from xfbench.frontend.text.tokens import Source
from xfbench.ir.expr import Access, Binary, Const, Expr, RuleCall, Unary, Var
from xfbench.ir.operators import COMPARISONS, Level
from xfbench.ir.steps import notice

#: The raw call for `start:stop:step`, and what stands in it for an end that is left out.
SLICE, OPEN = ":", Var("")
#: The raw call that holds the loops of `[i, j]: a[i, j]`. It goes before the access's indices.
SWEEP = "[]:"
_LOOPY_LEVELS = {
    **Parser.levels,
    **dict.fromkeys("|^", Level.NOT),
    "&": Level.COMPARE,
    **dict.fromkeys(COMPARISONS, Level.BIT_AND),
}


class StatementParser(Parser):
    """Adds the parts of arrays that a call takes and gives: `a[i, 1:n]` and `[j]: a[i, j]`."""

    def item(self, closing: str) -> Expr:
        if closing != "]":
            loops = self.swept()
            return Access(self.name(), (*loops, *self.indices())) if loops else self.expression()
        parts = [self._end()]
        while len(parts) < 3 and self.take(":"):
            parts.append(self._end())
        if parts == [OPEN]:
            raise self.expected("a value")
        if len(parts) == 1:
            return parts[0]
        start, stop, step = [*parts, OPEN][:3]
        return RuleCall(SLICE, (start, stop, Const(1) if step is OPEN else step))

    def _end(self) -> Expr:
        return OPEN if self.peek().text in (":", ",", "]") else self.expression()

    def swept(self) -> tuple[Expr, ...]:
        """Take `[i, j]:`, if it comes next."""
        ahead = 1
        while self.peek(ahead).kind == "name" or self.peek(ahead).text == ",":
            ahead += 1
        if [self.peek(n).text for n in (0, ahead, ahead + 1)] != ["[", "]", ":"]:
            return ()
        self.advance()
        loops = self.items("]")
        self.advance()
        return (RuleCall(SWEEP, loops),)


class _Quotients(StatementParser):
    """Reads `a*b/c` as `a*(b/c)`."""

    tighter: ClassVar[tuple[str, ...]] = ("/",)

    def right_side(self, op: str, level: int) -> Expr:
        right = super().right_side(op, level)
        while op == "*" and self.peek().text in self.tighter:
            right = Binary(self.advance().text, right, self.expression(level + 1))
        return right


class LoopyParser(_Quotients):
    """In loopy a product binds more loosely than a division, and the rest binds as in C."""

    tighter = ("/", "//", "%")
    levels = _LOOPY_LEVELS

    def operand(self) -> Expr:
        return Unary("not", self.expression(Level.SIGN)) if self.take("not") else super().operand()

    def comparison(self, left: Expr) -> Expr:
        start = self.position
        found = super().comparison(left)
        if isinstance(found, Binary) and found.op == "and":
            line = self.place.source.line(self.tokens[start].start).strip()
            notice(f"In `{line:.80}` comparisons chain as in Python. In loopy they do not.")
        return found

    def whole(self) -> Expr:
        python = _Quotients(Source(self.place.source.text, ""), self.place.tokens)
        python.position, found = self.position, super().whole()
        if any(t.text in ("//", "%", "not", "&", "|", "^") for t in self.tokens) and (
            found != python.expression()
        ):
            notice(f"This is read as loopy reads it, which Python would not: `{found!s:.200}`.")
        return found
