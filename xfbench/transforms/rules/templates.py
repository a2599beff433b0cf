"""Expressions that a step is given as text, and matching them against those of a kernel."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from xfbench.errors import TransformError
from xfbench.frontend import parse_expression
from xfbench.frontend.typing.rules import FragmentConverter
from xfbench.ir.affine import Linear, is_affine, linear, simplify
from xfbench.ir.expr import (
    ZERO,
    Access,
    Binary,
    Cast,
    Const,
    Expr,
    Reduce,
    RuleCall,
    Var,
    as_written,
    operands,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import (
    accesses,
    children,
    free_variables,
    map_children,
    reductions,
    substitute,
    walk,
)
from xfbench.ir.types import INDEX
from xfbench.transforms.arguments import known_name
from xfbench.transforms.reductions.factors import chain_of

Bindings = Mapping[str, Expr]


def parse_template(text: object, kernel: Kernel, variables: Collection[str]) -> Expr:
    """An expression in the kernel's names and in `variables`."""
    if not isinstance(text, str):
        raise TransformError(f"Expected an expression as text, not {text!r}.")
    expr = parse_expression(text, kernel, variables)
    ranks = [(access.name, len(access.indices)) for access in accesses(expr)]
    ranks += [(name, 0) for name in sorted(free_variables(expr).difference(variables))]
    for name, rank in ranks:
        if name in kernel.arrays and rank != (needed := len(kernel.arrays[name].shape)):
            raise TransformError(f"{name!r} takes {needed} indices, and {text!r} gives {rank}.")
    return expr


def _original_loops(kernel: Kernel) -> list[str]:
    labels = [label for statement in kernel.statements for label in statement.claims]
    values = [*(s.value for s in kernel.assignments), *(r.body for r in kernel.rules.values())]
    labels += [label for value in values for found in reductions(value) for label in found.labels]
    return [name for name, _ in labels]


def parse_use(
    text: object, kernel: Kernel, kind: str, known: Collection[str]
) -> tuple[str, tuple[Expr | None, ...] | None]:
    """The name in text such as `a` or `a[i, :]`, and its arguments if any. None stands for `:`.

    The arguments may mention loops that have since been split or renamed.
    """
    if not isinstance(text, str) or not {"(", "["}.intersection(text):
        return known_name(text, kind, known), None
    head = text.replace("(", "[").partition("[")[0]
    name = known_name(head, kind, known)
    is_rule, rest = name in kernel.rules, text[len(head) :].strip()
    if rest[0] + rest[-1] != ("()" if is_rule else "[]"):
        raise TransformError(f"{text!r} is not a use of {name!r}.")
    count = len(kernel.rules[name].parameters if is_rule else kernel.arrays[name].shape)
    texts = _between_commas(rest[1:-1])
    if len(texts) != count:
        raise TransformError(f"{name!r} takes {count} arguments, and {text!r} gives {len(texts)}.")
    if is_rule and ":" in texts:
        raise TransformError(f"Only an array has whole axes, so {text!r} cannot hold a colon.")
    loops = _original_loops(kernel)
    index = FragmentConverter(kernel).subscript
    return name, tuple(None if t == ":" else index(parse_template(t, kernel, loops)) for t in texts)


def _between_commas(text: str) -> list[str]:
    """The parts of `text` between the commas that no bracket holds. A last one may be left out."""
    parts, start, depth = [], 0, 0
    for position, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            parts.append(text[start:position].strip())
            start = position + 1
    return [*parts, last] if (last := text[start:].strip()) else parts


class Matcher:
    """Matches a template, in which `parameters` stand for anything, up to the order of operands."""

    def __init__(self, kernel: Kernel, parameters: Sequence[str]) -> None:
        self.kernel, self.parameters = kernel, parameters

    def match(self, template: Expr, expr: Expr, bound: Bindings) -> Iterator[Bindings]:
        """Each extension of `bound` that makes `template` equal `expr`, as that is written."""
        is_parameter = isinstance(template, Var) and template.name in self.parameters
        expr = _as_argument(expr) if is_parameter else as_written(expr)
        if isinstance(template, Var) and is_parameter:
            if bound.get(template.name, expr) == expr:
                yield {**bound, template.name: expr}
        elif isinstance(template, Binary) and template.op in ("+", "*"):
            found = self.match_some(template, expr, bound)
            yield from (bindings for bindings, rest in found if not rest)
        elif isinstance(template, Reduce) and isinstance(expr, Reduce):
            if (template.op, template.loops) == (expr.op, expr.loops):
                yield from self.match(template.body, expr.body, bound)
        elif _outline(template) == _outline(expr):
            pairs = list(zip(children(template), children(expr), strict=True))
            yield from self._match_all(pairs, bound, isinstance(expr, Access | RuleCall))

    def _match_all(
        self, pairs: Sequence[tuple[Expr, Expr]], bound: Bindings, indices: bool
    ) -> Iterator[Bindings]:
        if not pairs:
            yield bound
            return
        template, expr = pairs[0]
        affine = indices and expr.dtype is INDEX
        affine = affine and is_affine(template, self.kernel.integers.union(self.parameters))
        for bindings in (self._solve if affine else self.match)(template, expr, bound):
            yield from self._match_all(pairs[1:], bindings, indices)

    def _solve(self, template: Expr, expr: Expr, bound: Bindings) -> Iterator[Bindings]:
        """Match indices as numbers: `p + 1` matches `i + 3`, with `p` as `i + 2`."""
        unknown = [p for p in self.parameters if p in free_variables(template) and p not in bound]
        if len(unknown) > 1 or isinstance(template, Var):
            yield from self.match(template, expr, bound)
            return
        coefficient = linear(template).terms.get(Var(unknown[0]), 1) if unknown else 1
        rest = linear(expr - substitute(template, {**bound, **dict.fromkeys(unknown, ZERO)}))
        quotient = {atom: c // coefficient for atom, c in rest.terms.items()}
        value = Linear({a: c for a, c in quotient.items() if c}, rest.constant // coefficient)
        bindings = {**bound, **dict.fromkeys(unknown, value.expr())}
        if simplify(expr - substitute(template, bindings)) == ZERO:
            yield bindings

    def match_some(
        self, template: Binary, expr: Expr, bound: Bindings
    ) -> Iterator[tuple[Bindings, list[Expr]]]:
        """Matches of a sum or product with some operands of `expr`, and the operands left over."""

        def assign(
            wanted: Sequence[Expr], left: list[Expr], bound: Bindings
        ) -> Iterator[tuple[Bindings, list[Expr]]]:
            if not wanted:
                yield bound, left
                return
            for number, candidate in enumerate(left):
                for bindings in self.match(wanted[0], candidate, bound):
                    yield from assign(wanted[1:], [*left[:number], *left[number + 1 :]], bindings)

        # Bare parameters match anything, so they choose last.
        wanted = sorted(operands(template, template.op), key=lambda part: isinstance(part, Var))
        available = chain_of(expr, template.op)
        if len(wanted) <= len(available):
            yield from assign(wanted, available, bound)
        elif isinstance(expr, Binary) and expr.op == template.op:
            # A part that wraps round in a narrower type is one operand.
            yield from assign(children(template), [*children(expr)], bound)


def _as_argument(expr: Expr) -> Expr:
    """As it is written, but that a literal keeps its type, and a float that is made whole too."""
    casts = takewhile(lambda node: isinstance(node, Cast) and node.implicit, walk(expr))
    whole = (c for c in casts if children(c)[0].dtype.is_inexact and not c.dtype.is_inexact)
    return expr if isinstance(expr, Const) else next(whole, as_written(expr))


def _outline(expr: Expr) -> Expr:
    """The top node alone, without its type."""
    if isinstance(expr, Var | Access | RuleCall):
        expr = replace(expr, dtype=INDEX)
    return map_children(expr, lambda _: ZERO)
