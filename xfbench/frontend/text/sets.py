"""isl's notation for sets, maps and conditions, read into expressions close to what was typed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from xfbench import limits
from xfbench.frontend.inference.effort import within_reach
from xfbench.frontend.text.fractions import NotAffine, comparison
from xfbench.frontend.text.hints import DOMAIN_FORM
from xfbench.frontend.text.syntax import Parser, within_limits
from xfbench.frontend.text.tokens import Source
from xfbench.ir.affine import integer_value, is_affine_condition
from xfbench.ir.expr import TRUE, Access, Binary, Const, Expr, Unary, Var, all_of, any_of, operands
from xfbench.ir.operators import COMPARISONS, LOGICAL, Level
from xfbench.ir.places import Place, Token
from xfbench.ir.traverse import free_variables, substitute, variable_names, walk
from xfbench.poly import sets

_RELATIONS = (*COMPARISONS, "=")
_LEVELS = {
    op: n
    for op, n in Parser.levels.items()
    if n in (Level.OR, Level.AND, Level.COMPARE, Level.SUM, Level.TERM)
}
_LEVELS |= {"=": Level.COMPARE, "&": Level.AND, "|": Level.OR, "implies": Level.CHOICE}
_SPELLED_NUMBER = re.compile(r"(?:[0-9]+(?:[eE]1?[0-9]|(?:_[0-9]{3}){1,5})|0x[0-9a-fA-F]{1,15})\b")
_THOUSANDS = re.compile(r"[0-9]{1,3}(?:,[0-9]{3})+\s*(?:[});]|and\b|or\b|$)")


@dataclass(frozen=True)
class Domain:
    """`{ [loops] : conditions }`. The conditions are affine in names and in array elements."""

    loops: tuple[str, ...]
    conditions: tuple[Expr, ...]
    place: Place


def conjuncts(condition: Expr) -> list[Expr]:
    """The parts of an `and`, without those that say nothing."""
    return [part for part in dict.fromkeys(operands(condition, "and")) if part != TRUE]


def is_condition(expr: Expr) -> bool:
    """Whether `expr` is a truth value by its form."""
    if isinstance(expr, Binary | Unary):
        return expr.op in (*COMPARISONS, *LOGICAL, "not")
    return isinstance(expr, Const) and type(expr.value) is bool


class SetParser(Parser):
    """Adds `=`, `2i`, `0 <= i, j < n`, `floor(i/2)` and `exists` to the grammar."""

    levels = _LEVELS

    def __init__(self, source: Source) -> None:
        super().__init__(source, source.tokens(in_set=True))
        self.loops: Sequence[str] = ()
        self.in_list = False
        self.bracketed: Expr | None = None

    def binary(self, op: str, left: Expr, right: Expr) -> Expr:
        # In isl, `2i mod 4` is `2*(i mod 4)` and `-i mod 4` is `-(i mod 4)`.
        if op == "%" and left is not self.bracketed:
            if isinstance(left, Binary) and left.op == "*" and isinstance(left.left, Const):
                return left.left * (left.right % right)
            if isinstance(left, Unary):
                return -self.binary(op, left.operand, right)
        return Binary(op, left, right)

    def number(self) -> Expr:
        token, value = self.peek(), self._whole_number()
        if self.take("^", "**"):
            power = integer_value(super().number()) if self.peek().kind == "number" else None
            if power is None or power > 62 or value**power >= 2**63:
                raise self.error("A power here must be of two small numbers.", token)
            value **= power
        after = self.peek()
        if after.text == "(" or (after.kind == "name" and after.text not in self.levels):
            return value * self.expression(Level.TERM + 1)
        return Const(value)

    def _whole_number(self) -> int:
        token, value = self.peek(), integer_value(super().number())
        text, rest = self.place.source.text, self.peek()
        if value is None:
            raise self.error("Only whole numbers can stand here.", token)
        if _THOUSANDS.match(text, token.start) and not self.in_list:
            raise self.error("Write this number without commas.", token)
        # `2e1` is a product, as isl prints them, if a variable `e1` stands anywhere else.
        spelled = _SPELLED_NUMBER.match(text, token.start)
        if spelled and rest.kind == "name" and rest.text not in self.free_standing:
            self.advance()
            digits, _, zeros = spelled[0].lower().partition("e" if rest.text[0] in "eE" else " ")
            return int(digits, 16 if "x" in digits else 10) * int("1" + "0" * int(zeros or 0))
        return value

    @cached_property
    def free_standing(self) -> set[str]:
        """The words that do not follow a digit."""
        return set(re.findall(r"\b[^\W\d]\w*", self.place.source.text))

    def hint(self, expected: str) -> str:
        is_frame = expected in ("'{'", "'['", "'->'", "'}'")
        return DOMAIN_FORM if is_frame and self.place.source.title.startswith("domain") else ""

    def operand(self) -> Expr:
        if self.peek().text == "exists" and (
            self.peek(1).kind == "name" or self.peek(1).text == "("
        ):
            return self._exists()
        if self.take("not"):
            return Unary("not", self.condition(Level.NOT))
        outer, self.in_list = self.in_list, self.in_list or self.peek(1).text in ("(", "[")
        if self.take("("):
            self.in_list = False
            value = self.bracketed = self.expression()
            self.expect(")")
        else:
            self.in_list |= self.peek().text == "["
            value = super().operand()
        self.in_list = outer
        return value

    def expression(self, level: int = Level.CHOICE) -> Expr:
        if level > Level.COMPARE or self.in_list:
            return super().expression(max(level, Level.SUM))
        self.depth += 1
        limits.enforce("The nesting of a condition", self.depth, limits.EXPRESSION_DEPTH)
        cases, start = [[self._chain()]], self.peek()
        while (found := self.levels.get(self.peek().text, -1)) in (
            Level.OR,
            Level.AND,
        ) and found >= level:
            self.advance()
            cases += [[]] * (found == Level.OR)
            cases[-1].append(self._chain())
        if level == Level.CHOICE and self.take("implies"):
            cases = [[Unary("not", self._joined(cases, start))], [self.condition()]]
        self.depth -= 1
        return self._joined(cases, start)

    def _joined(self, cases: list[list[Expr]], start: Token) -> Expr:
        parts = [part for case in cases for part in case]
        limits.enforce("The number of alternatives", len(cases), limits.CONDITIONS)
        if len(parts) > 1 and not all(map(is_condition, parts)):
            raise self.error("'and' and 'or' join comparisons, such as `0 <= i < n`.", start)
        return any_of(map(_conjunction, cases))

    def condition(self, level: int = Level.CHOICE) -> Expr:
        """A formula."""
        found = self.expression(level)
        if not is_condition(found):
            raise self.expected("a comparison")
        return within_limits(found)

    def _side(self) -> list[Expr]:
        found = [self.expression(Level.SUM)]
        while self.take(","):
            found.append(self.expression(Level.SUM))
        limits.enforce("The length of a list in a condition", len(found), 2 * limits.STATEMENTS)
        return found

    def _chain(self) -> Expr:
        start, left = self.peek(), self._side()
        links: list[Expr] = []
        while self.peek().text in _RELATIONS:
            op, right = self.advance().text, self._side()
            after = right
            if self._comma_is_and(op, right):
                right, after = right[:1], right[1:]
            count = len(links) + len(left) * len(right)
            limits.enforce("The number of comparisons in a chain", count, 4 * limits.STATEMENTS)
            try:
                links += [comparison(a, op, b) for a in left for b in right]
            except NotAffine as error:
                raise self.error(str(error), start) from None
            left = after
        if not links and len(left) > 1 and not all(map(is_condition, left)):
            raise self.expected("a comparison")
        return _conjunction(_by_subject(links) if links else left)

    def _comma_is_and(self, op: str, items: list[Expr]) -> bool:
        """Whether this is `i < n, 0 <= j` and not `0 <= i, j < n`. isl would make it empty."""
        following = self.peek().text
        if len(items) < 2 or following not in _RELATIONS:
            return False
        first, second = (free_variables(item) for item in items[:2])
        if op[0] != following[0] or not first or not second or items[0] == items[1]:
            return True
        return first.isdisjoint(self.loops) != second.isdisjoint(self.loops)

    def _exists(self) -> Expr:
        start = self.advance()
        bracketed = self.take("(")
        names, conditions = list[str](), list[Expr]()
        while not names or self.take(","):
            names.append(self.name())
            if self.take("="):
                conditions.append(self.relation(names[-1], self.expression(Level.SUM)))
        self.expect(":")
        conditions.append(self.condition())
        if bracketed:
            self.expect(")")
        free = [name for name in variable_names(*conditions) if name not in names]
        if not is_affine_condition(all_of(conditions), {*free, *names}):
            raise self.error("What `exists` says must be affine and read no array.", start)
        within_reach([part for c in conditions for part in conjuncts(c)], hidden=len(names))
        points = sets.make_set(free, conditions, (), dict.fromkeys(names))
        return all_of(sets.from_set(points, free))

    def relation(self, name: str, value: Expr, op: str = "=") -> Expr:
        """The condition `name op value`, for a value that has just been read."""
        try:
            return comparison(Var(name), op, within_limits(value))
        except NotAffine as error:
            raise self.error(str(error), self.peek(-1)) from None

    def parameters(self) -> None:
        """Pass over `[n, m] ->`: sizes need no declaring."""
        if self.take("["):
            while not self.take("]"):
                self.name("the name of a size")
                self.take(",")
            self.expect("->")

    def names(self, conditions: list[Expr]) -> list[str]:
        """A tuple such as `[i, j]`. What `[i = 0:9]` or `[k = i + j]` says joins `conditions`."""
        if self.peek().kind == "name":
            self.advance()
        self.expect("[")
        found: list[str] = []
        while not self.take("]"):
            limits.enforce("The number of loops in a domain", len(found), 2 * limits.STATEMENTS)
            if self.peek().text in found:
                raise self.error(f"The loop {self.peek().text!r} is named twice.")
            found.append(self.name("the name of a loop"))
            if self.take("="):
                value = self.expression(Level.SUM)
                if self.take(":"):
                    conditions.append(self.relation(found[-1], value, ">="))
                    conditions.append(self.relation(found[-1], self.expression(Level.SUM), "<="))
                else:
                    conditions.append(self.relation(found[-1], value))
            if self.peek().text != "]" and not self.take(","):
                raise self.expected("',' or ']'")
        return found

    def such_that(self) -> list[Expr]:
        """`: conditions`, if they are there."""
        if self.take(":", "|") and self.peek().text not in ("}", ";"):
            return conjuncts(self.condition())
        return []

    def domain(self) -> Domain:
        """One set. Its pieces, between semicolons, are united."""
        first = self.position
        self.parameters()
        self.expect("{")
        loops: list[str] = []
        cases: list[Expr] = []
        while not cases or (self.take(";") and self.peek().text != "}"):
            start, conditions = self.peek(), list[Expr]()
            self.loops = [] if self.peek().text in (":", "}") else self.names(conditions)
            loops = loops if cases else list(self.loops)
            if len(loops) != len(self.loops):
                raise self.error("The pieces of a domain must have the same loops.", start)
            renamed = {old: Var(new) for old, new in zip(self.loops, loops, strict=True)}
            cases.append(substitute(_conjunction([*conditions, *self.such_that()]), renamed))
            limits.enforce("The number of alternatives", len(cases), limits.CONDITIONS)
        self.expect("}")
        place = Place(self.place.source, self.tokens[first : self.position])
        return Domain(tuple(loops), tuple(conjuncts(within_limits(any_of(cases)))), place)


def _by_subject(links: list[Expr]) -> list[Expr]:
    """`0 <= i, j < n` as the bounds of `i` and then those of `j`."""
    order = {name: number for number, name in enumerate(variable_names(*links))}
    return sorted(links, key=lambda c: min((order[name] for name in variable_names(c)), default=0))


def _conjunction(parts: Sequence[Expr]) -> Expr:
    """`all_of`, but shallow: one domain may hold the loops of hundreds of statements."""
    half = len(parts) // 2
    return all_of(parts if half < 8 else map(_conjunction, (parts[:half], parts[half:])))


def parse_domains(texts: object) -> list[Domain]:
    """The sets in a text, or in each of a list of texts."""
    items = texts if isinstance(texts, list) else [texts]
    limits.enforce("The number of domains", len(items), limits.STATEMENTS)
    found = []
    for number, text in enumerate(items, 1):
        parser = SetParser(Source.of(text, "domain" if len(items) == 1 else f"domain {number}"))
        while parser.peek().kind != "end":
            found.append(parser.domain())
            limits.enforce("The number of domains", len(found), limits.STATEMENTS)
            parser.take(",", ";")
    return found


def parse_formula(text: object, title: str) -> Domain:
    """Conditions on sizes: bare, as a set `[n] -> { : n > 0 }`, or a list of such texts."""
    if isinstance(text, list) and all(isinstance(item, str) for item in text):
        limits.enforce("The number of conditions", len(text), limits.CONDITIONS)
        parts = [parse_formula(item, title) for item in text or [""]]
        joined = tuple(c for part in parts for c in part.conditions)
        within_reach(joined)
        return Domain((), joined, parts[0].place)
    parser = SetParser(Source.of(text, title))
    if parser.peek().text in ("[", "{"):
        found = parser.domain()
    else:
        conditions = conjuncts(parser.condition()) if parser.peek().text else []
        while parser.take(";") and parser.peek().text:
            conditions += conjuncts(parser.condition())
        found = Domain((), tuple(conditions), parser.place)
    parser.finish()
    within_reach(found.conditions)
    for node in (node for condition in found.conditions for node in walk(condition)):
        if isinstance(node, Access):
            raise found.place.error(f"The {title} cannot read an array.", node.name)
    return found
