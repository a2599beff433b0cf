"""Pieces of the kernel language on their own, as the arguments of transformations hold them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from xfbench.errors import unknown_name
from xfbench.frontend.text.build import shallow_stack
from xfbench.frontend.text.grammars import LoopyParser
from xfbench.frontend.text.resolve import PAIRED, Resolver
from xfbench.frontend.text.sets import SetParser, parse_formula
from xfbench.frontend.text.syntax import Parser
from xfbench.frontend.text.tokens import Source
from xfbench.ir.expr import Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import Level
from xfbench.ir.places import Place
from xfbench.ir.traverse import accesses, reductions, variable_names


@dataclass(frozen=True)
class ParsedMap:
    """`{ [inputs] -> [outputs] : conditions }`. Outputs with no name are `#0`, `#1`..."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    conditions: tuple[Expr, ...]


def parse_expression(text: object, kernel: Kernel, parameters: Iterable[str] = ()) -> Expr:
    """An expression in the names of `kernel` and `parameters`, with no types and no domains."""
    source = Source.of(text, "expression")
    like_loopy = kernel.typing and getattr(kernel.typing.source, "like_loopy", False)
    grammar = LoopyParser if like_loopy else Parser
    parser = grammar(source, [token for token in source.tokens() if token.kind != "newline"])
    names, parameters = kernel.names(), tuple(parameters)
    arities = {name: len(rule.parameters) for name, rule in kernel.rules.items()}
    stored = [name for name, array in kernel.arrays.items() if array.is_output or array.temporary]
    stored += [name for name, array in kernel.arrays.items() if not array.shape]
    with shallow_stack():
        raw = parser.whole()
        parser.finish()
        expr = Resolver(parser.place, kernel.loops, stored, arities, names, parameters)(raw)
    for reduction in reductions(expr):
        if reduction.op in PAIRED:
            raise parser.place.error(f"{reduction.op} cannot stand here.", reduction.op)
    _check(parser.place, variable_names(expr), {*names, *parameters}, "variable")
    _check(parser.place, (access.name for access in accesses(expr)), kernel.arrays, "array")
    return expr


def parse_conditions(text: object, names: Collection[str], kind: str = "size") -> list[Expr]:
    """Affine conditions on `names`, in isl's notation: bare, or as `[n] -> { : n > 0 }`."""
    with shallow_stack():
        formula = parse_formula(text, "condition")
    _check(formula.place, variable_names(*formula.conditions), names, kind)
    return list(formula.conditions)


def parse_map(text: object, names: Collection[str]) -> ParsedMap:
    """An affine map in isl's notation, whose conditions may also mention `names`.

    An output that has the name of an input, as `t` in `[t, i] -> [t, i + t]`, is that input.
    """
    parser = SetParser(Source.of(text, "map"))
    conditions: list[Expr] = []
    with shallow_stack():
        parser.parameters()
        parser.expect("{")
        inputs = parser.names(conditions)
        parser.expect("->")
        outputs = _outputs(parser, conditions)
        parser.loops = [*inputs, *outputs]
        conditions += parser.such_that()
        parser.expect("}")
        parser.finish()
    _check(parser.place, variable_names(*conditions), {*names, *inputs, *outputs}, "loop or size")
    for access in (access for condition in conditions for access in accesses(condition)):
        raise parser.place.error("A map cannot read an array.", access.name)
    return ParsedMap(tuple(inputs), tuple(outputs), tuple(conditions))


def _outputs(parser: SetParser, conditions: list[Expr]) -> list[str]:
    parser.expect("[")
    found: list[str] = []
    while not parser.take("]"):
        named = parser.peek().kind == "name" and parser.peek(1).text in (",", "]", "=")
        if named and parser.peek().text in found:
            raise parser.error(f"The loop {parser.peek().text!r} is named twice.")
        found.append(parser.name() if named else f"#{len(found)}")
        if not named or parser.take("="):
            conditions.append(parser.relation(found[-1], parser.expression(Level.SUM)))
        if parser.peek().text != "]":
            parser.expect(",")
    return found


def _check(place: Place, used: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in used:
        if name not in known:
            raise place.error(unknown_name(kind, name, known), name)
