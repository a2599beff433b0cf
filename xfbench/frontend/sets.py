"""isl's notation for sets, maps and conditions, read into expressions close to what was typed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xfbench import limits
from xfbench.frontend.syntax import AND, CHOICE, COMPARE, NOT, OR, SUM, TERM, Parser, within_limits
from xfbench.frontend.tokens import Place, Source, Token
from xfbench.ir import polyhedra
from xfbench.ir.affine import integer_value, is_affine, is_affine_condition, simplify
from xfbench.ir.expr import (
    COMPARISONS,
    LOGICAL,
    TRUE,
    Access,
    Binary,
    Call,
    Const,
    Expr,
    RuleCall,
    Select,
    Unary,
    Var,
    all_of,
    any_of,
    compare,
    extremum,
    operands,
)
from xfbench.ir.traverse import free_variables, map_children, substitute, walk

_RELATIONS = (*COMPARISONS, "=")
_LEVELS = {op: n for op, n in Parser.levels.items() if n in (OR, AND, COMPARE, SUM, TERM)}
_LEVELS |= {"=": COMPARE, "&": AND, "|": OR, "implies": CHOICE}


@dataclass(frozen=True)
class Domain:
    """`{ [loops] : conditions }`. The conditions are affine in names and in array elements."""

    loops: tuple[str, ...]
    conditions: tuple[Expr, ...]
    place: Place


def variables(*exprs: Expr) -> list[str]:
    """The names of the variables in `exprs`, in order of appearance."""
    return list(dict.fromkeys(n.name for e in exprs for n in walk(e) if isinstance(n, Var)))


def conjuncts(condition: Expr) -> list[Expr]:
    """The parts of an `and`, without those that say nothing."""
    return [part for part in dict.fromkeys(operands(condition, "and")) if part != TRUE]


def opaque(expr: Expr) -> Expr:
    """`expr` with a variable in place of each array element, as isl can take it."""
    return Var(f"@{expr}") if isinstance(expr, Access) else map_children(expr, opaque)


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
        token, value = self.peek(), super().number()
        if integer_value(value) is None:
            raise self.error("Only whole numbers can stand here.", token)
        if self.take("^", "**"):
            power = integer_value(super().number()) if self.peek().kind == "number" else None
            if power is None or power > 62 or int(token.text) ** power >= 2**63:
                raise self.error("A power here must be of two small numbers.", token)
            value = Const(int(token.text) ** power)
        after = self.peek()
        if after.text == "(" or (after.kind == "name" and after.text not in self.levels):
            return value * self.expression(TERM + 1)
        return value

    def operand(self) -> Expr:
        if self.peek().text == "exists" and (
            self.peek(1).kind == "name" or self.peek(1).text == "("
        ):
            return self._exists()
        if self.take("not"):
            return Unary("not", self.condition(NOT))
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

    def expression(self, level: int = 0) -> Expr:
        if level > COMPARE or self.in_list:
            return super().expression(max(level, SUM))
        self.depth += 1
        limits.enforce("The nesting of a condition", self.depth, limits.EXPRESSION_DEPTH)
        cases, start = [[self._chain()]], self.peek()
        while (found := self.levels.get(self.peek().text, -1)) in (OR, AND) and found >= level:
            self.advance()
            cases += [[]] * (found == OR)
            cases[-1].append(self._chain())
        if level == CHOICE and self.take("implies"):
            cases = [[Unary("not", self._joined(cases, start))], [self.condition()]]
        self.depth -= 1
        return self._joined(cases, start)

    def _joined(self, cases: list[list[Expr]], start: Token) -> Expr:
        parts = [part for case in cases for part in case]
        limits.enforce("The number of alternatives", len(cases), limits.CONDITIONS)
        if len(parts) > 1 and not all(map(is_condition, parts)):
            raise self.error("'and' and 'or' join comparisons, such as `0 <= i < n`.", start)
        return any_of(map(_conjunction, cases))

    def condition(self, level: int = 0) -> Expr:
        """A formula."""
        found = self.expression(level)
        if not is_condition(found):
            raise self.expected("a comparison")
        return within_limits(found)

    def _side(self) -> list[Expr]:
        found = [self.expression(SUM)]
        while self.take(","):
            found.append(self.expression(SUM))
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
                links += [_comparison(a, op, b) for a in left for b in right]
            except _NotAffine as error:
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
                conditions.append(self.relation(names[-1], self.expression(SUM)))
        self.expect(":")
        conditions.append(self.condition())
        if bracketed:
            self.expect(")")
        free = [name for name in variables(*conditions) if name not in names]
        if not is_affine_condition(all_of(conditions), {*free, *names}):
            raise self.error("What `exists` says must be affine and read no array.", start)
        within_reach([part for condition in conditions for part in conjuncts(condition)])
        points = polyhedra.make_set([*dict.fromkeys(names), *free], conditions, ())
        return all_of(polyhedra.from_set(points.project_out(polyhedra.SET, 0, len({*names})), free))

    def relation(self, name: str, value: Expr, op: str = "=") -> Expr:
        """The condition `name op value`, for a value that has just been read."""
        try:
            return _comparison(Var(name), op, within_limits(value))
        except _NotAffine as error:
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
                value = self.expression(SUM)
                if self.take(":"):
                    conditions.append(self.relation(found[-1], value, ">="))
                    conditions.append(self.relation(found[-1], self.expression(SUM), "<="))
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
    order = {name: number for number, name in enumerate(variables(*links))}
    return sorted(links, key=lambda c: min((order[name] for name in variables(c)), default=0))


def _conjunction(parts: Sequence[Expr]) -> Expr:
    """`all_of`, but shallow: one domain may hold the loops of hundreds of statements."""
    half = len(parts) // 2
    return all_of(parts if half < 8 else map(_conjunction, (parts[:half], parts[half:])))


def count_cases(condition: Expr, holds: bool = True) -> int:
    """How many convex pieces isl may need for the condition, or for its negation."""
    match condition:
        case Unary("not", operand):
            return count_cases(operand, not holds)
        case Binary("and" | "or" as op, left, right):
            counts = count_cases(left, holds), count_cases(right, holds)
            return math.prod(counts) if (op == "and") == holds else sum(counts)
        case Binary(op):
            splits = sum(isinstance(node, Select) for node in walk(condition))
            choices = sum(isinstance(node, Call) for node in walk(condition))
            return ((1 + choices) << splits) * (2 if op == ("!=" if holds else "==") else 1)
    return 1


def within_reach(conditions: Sequence[Expr]) -> None:
    """Refuse a conjunction that isl would take very long over."""
    limits.enforce(
        "The number of conditions that bear on a loop", len(conditions), limits.CONDITIONS
    )
    cases = math.prod(map(count_cases, conditions))
    limits.enforce("The number of cases that a domain falls into", min(cases, 10**15), limits.CASES)


class _NotAffine(Exception):
    pass


def _comparison(left: Expr, op: str, right: Expr) -> Expr:
    """`left op right` in whole numbers."""
    (a, b), (c, d) = _fraction(within_limits(left)), _fraction(within_limits(right))
    if b * d > 1 and op == "!=":
        return any_of(_comparison(left, strict, right) for strict in "<>")
    if b * d > 1 and op in ("<", ">"):
        # For isl, less is less by at least one: `i < n/2` is `i < floor(n/2)`.
        small, large = (left, right) if op == "<" else (right, left)
        if (b if op == "<" else d) == 1:
            return _comparison(small, "<", RuleCall("floor", (large,)))
        return _comparison(small + 1, "<=", large)
    sides = _scaled(a, d // math.gcd(b, d)), _scaled(c, b // math.gcd(b, d))
    for side in sides:
        if not is_affine(opaque(side), variables(opaque(side))):
            raise _NotAffine(
                f"`{side}` is not affine: a loop or size may be multiplied or divided only by a "
                "constant. Name a product of sizes as a size of its own, or test it in an `if`."
            )
    return compare(sides[0], "==" if op == "=" else op, sides[1])


def _scaled(expr: Expr, factor: int) -> Expr:
    return expr if factor == 1 else simplify(factor * expr)


def _fraction(expr: Expr) -> tuple[Expr, int]:
    """`expr` as a numerator over a positive constant."""
    match expr:
        case Unary("-", operand):
            top, bottom = _fraction(operand)
            return -top, bottom
        case Binary("+" | "-" | "*" | "/" as op, left, right):
            (a, b), (c, d) = _fraction(left), _fraction(right)
            if op == "*":
                return a * c, b * d
            if op != "/":
                return Binary(op, _scaled(a, d), _scaled(c, b)), b * d
            if divisor := integer_value(simplify(c)):
                return _scaled(a, d if divisor > 0 else -d), b * abs(divisor)
            return expr, 1
        case RuleCall("floord" | "ceild" as name, (top, divisor)):
            return _fraction(RuleCall(name[:-1], (Binary("/", top, divisor),)))
        case RuleCall("floor" | "ceil" as name, (operand,)):
            top, bottom = _fraction(operand)
            top = top + (bottom - 1) if name == "ceil" and bottom > 1 else top
            return top // bottom if bottom > 1 else top, 1
        case RuleCall("min" | "max" as name, args) if args:
            parts = [_fraction(arg) for arg in args]
            common = math.lcm(*(bottom for _, bottom in parts))
            return extremum(name, [_scaled(top, common // bottom) for top, bottom in parts]), common
        case RuleCall("abs", (operand,)):
            top, bottom = _fraction(operand)
            return Call("abs", (top,)), bottom
    return map_children(expr, _whole), 1


def _whole(expr: Expr) -> Expr:
    top, bottom = _fraction(expr)
    if bottom != 1:
        raise _NotAffine(f"`{expr}` may not be a whole number: write `floor({expr})`.")
    return top


def parse_domains(texts: object) -> list[Domain]:
    """The sets in a text, or in each of a list of texts."""
    items = texts if isinstance(texts, list) else [texts]
    limits.enforce("The number of domains", len(items), limits.STATEMENTS)
    found = []
    for number, text in enumerate(items, 1):
        parser = SetParser(Source.of(text, "domain" if len(items) == 1 else f"domain {number}"))
        while parser.peek().kind != "end":
            found.append(parser.domain())
            parser.take(",", ";")
    return found


def parse_formula(text: object, title: str) -> Domain:
    """Conditions on sizes: bare, as a set `[n] -> { : n > 0 }`, or a list of such texts."""
    if isinstance(text, list) and all(isinstance(item, str) for item in text):
        parts = [parse_formula(item, title) for item in text or [""]]
        return Domain((), tuple(c for part in parts for c in part.conditions), parts[0].place)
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
