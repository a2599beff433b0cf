"""C text, with the parentheses that it needs."""

from typing import NamedTuple

from xfbench.ir.operators import BITWISE, COMPARISONS, LOGICAL

_LEVELS = ("?", "or", "and", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %", "unary")
PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
UNARY, ATOM = PRECEDENCE["unary"], len(_LEVELS)


class Text(NamedTuple):
    """C text, and how tightly it binds."""

    code: str
    level: int = ATOM

    def within(self, level: int) -> str:
        """The text as an operand of something that binds at `level`."""
        return self.code if self.level >= level else f"({self.code})"


def infix(op: str, left: Text, right: Text) -> Text:
    """`left op right`, with the parentheses that it needs or that compilers ask for."""
    level = PRECEDENCE[op]
    least = UNARY if op in BITWISE else PRECEDENCE["<<"] if op in COMPARISONS else level
    if op == "or":
        left, right = (
            Text(f"({t.code})") if t.level == PRECEDENCE["and"] else t for t in (left, right)
        )
    symbol = {"and": "&&", "or": "||"}.get(op, op)
    tail = right.within(max(least, level + (op not in LOGICAL)))
    return Text(f"{left.within(least)} {symbol} {tail}", level)


def call(function: str, *args: Text) -> Text:
    """`function(args)`."""
    return Text(f"{function}({', '.join(arg.code for arg in args)})")


def prefix(op: str, operand: Text) -> Text:
    """A unary operator or a cast."""
    doubled = op == "-" and operand.code.startswith("-")
    return Text(op + operand.within(ATOM if doubled else UNARY), UNARY)
