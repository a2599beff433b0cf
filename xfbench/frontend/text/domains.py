"""Sharing out the constraints of the domains among statements and reductions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

from xfbench.frontend.inference.effort import within_reach
from xfbench.frontend.text.fractions import opaque
from xfbench.frontend.text.sets import Domain
from xfbench.ir.affine import linear
from xfbench.ir.expr import Binary, Constraint, Expr, Reduce, Var, compare
from xfbench.ir.kernel import fresh_name
from xfbench.ir.traverse import (
    accesses,
    free_variables,
    map_children,
    reductions,
    substitute,
    variable_names,
)
from xfbench.poly import sets


class Domains:
    """All the domains of a kernel.

    Attributes:
        home: The domain of each loop, in the order of the tuples.
        needs: For a loop, the loops that must run around it: those that its domain takes for
            parameters, and those that index the arrays its bounds are read from.
        reads: For a loop, what its bounds read.
    """

    def __init__(self, domains: Sequence[Domain]) -> None:
        self.domains = list(domains)
        self.home = homes(domains)
        self.needs: dict[str, list[str]] = {loop: [] for loop in self.home}
        self.reads = {loop: accesses(Var(loop)) for loop in self.home}
        self._mentions: dict[str, list[tuple[int, Expr, frozenset[str]]]] = {
            n: [] for n in self.home
        }
        pairs = ((domain, c) for domain in domains for c in domain.conditions)
        for number, (domain, condition) in enumerate(pairs):
            loops = [name for name in variable_names(condition) if name in self.home]
            own = [name for name in loops if self.home[name] is domain]
            bounded = [name for name in variable_names(opaque(condition)) if name in own]
            outer = [name for name in loops if name not in bounded]
            for loop in bounded or own or domain.loops:
                self._mentions[loop].append((number, condition, frozenset(loops)))
                self.needs[loop] += [name for name in outer if name != loop]
                self.reads[loop] += accesses(condition)
        self.general = [c for domain in domains if not domain.loops for c in domain.conditions]
        self.conditions = cache(self._conditions)

    def _conditions(self, loops: tuple[str, ...], outer: frozenset[str]) -> list[Expr]:
        """The constraints on `loops`, inside the loops `outer`."""
        scope = outer.union(loops)
        own = self._on(loops, scope, outer)
        unbounded = _unbounded(loops, own)
        if not unbounded:
            return own
        hidden, pending = list[str](), list(unbounded)
        while pending:
            for _, _, names in self._mentions[pending.pop()]:
                new = sorted(names.difference(scope, hidden))
                hidden += new
                pending += new
        related = self._on([*loops, *hidden], scope.union(hidden), outer)
        added = _projected([c for c in related if not accesses(c)], hidden, own, loops)
        below = [
            compare(c.right, "<=", c.left) for c in added if isinstance(c, Binary) and c.op == ">="
        ]
        own = [*below, *own, *(c for c in added if not (isinstance(c, Binary) and c.op == ">="))]
        for loop in _unbounded(loops, own):
            message = f"The loop {loop!r} is unbounded: it needs a lower and an upper bound."
            raise self.home[loop].place.error(message, loop)
        return own

    def _on(self, loops: Iterable[str], scope: frozenset[str], outer: frozenset[str]) -> list[Expr]:
        found = {
            number: condition
            for loop in loops
            for number, condition, names in self._mentions[loop]
            if names <= scope and (names or outer.isdisjoint(self.home[loop].loops))
        }
        conditions = list(dict.fromkeys(found[number] for number in sorted(found)))
        within_reach(conditions)
        return conditions

    def bind(self, expr: Expr, scope: Mapping[str, str], taken: set[str]) -> Expr:
        """`expr` with the domain and labels of each reduction filled in.

        `scope` maps the loops around it to their present names. A reduction over one of them
        gets a loop of its own.
        """
        if not isinstance(expr, Reduce):
            if not reductions(expr):
                return expr
            return map_children(expr, lambda child: self.bind(child, scope, taken))
        names = {loop: fresh_name(loop, taken) if loop in scope else loop for loop in expr.loops}
        inner = {**scope, **names}
        renamed = {old: Var(new) for old, new in inner.items() if old != new}
        conditions = self.conditions(expr.loops, frozenset(scope).difference(expr.loops))
        domain = tuple(Constraint(substitute(c, renamed)) for c in conditions)
        body = self.bind(substitute(expr.body, renamed), inner, taken)
        loops = tuple(names.values())
        return Reduce(expr.op, loops, domain, body, tuple((loop, Var(loop)) for loop in loops))


def homes(domains: Sequence[Domain]) -> dict[str, Domain]:
    """The domain that each loop belongs to."""
    found: dict[str, Domain] = {}
    for domain in domains:
        for loop in domain.loops:
            if loop in found:
                raise domain.place.error(f"The loop {loop!r} is in two domains.", loop)
            found[loop] = domain
    return found


def _projected(
    conditions: list[Expr], hidden: list[str], known: list[Expr], loops: Sequence[str]
) -> list[Expr]:
    """What `conditions` add to `known`, once the loops `hidden` are projected out."""
    known = [condition for condition in known if not accesses(condition)]
    params = [n for n in variable_names(*conditions, *known) if n not in hidden and n not in loops]
    points = sets.make_set(loops, conditions, params, hidden)
    return sets.from_set(points, loops, sets.make_set(loops, known, params))


def _unbounded(loops: Sequence[str], conditions: Sequence[Expr]) -> list[str]:
    """The loops that lack a lower or upper bound. Only unusual domains need isl for that."""
    conditions = [opaque(condition) for condition in conditions]
    open_ended = list(loops)
    while found := [loop for loop in open_ended if _boxed(loop, open_ended, conditions)]:
        open_ended = [loop for loop in open_ended if loop not in found]
    if not open_ended:
        return []
    params = [name for name in variable_names(*conditions) if name not in loops]
    if sets.make_set(loops, conditions, params).bounded:
        return []
    return [n for n in open_ended if not sets.make_set([n], conditions, params, loops).bounded]


def _boxed(loop: str, unknown: Collection[str], conditions: Sequence[Expr]) -> bool:
    """Whether `loop` has bounds on both sides in which no `unknown` loop takes part."""
    sides: set[bool] = set()
    for condition in conditions:
        if isinstance(condition, Binary) and condition.op in ("<", "<=", ">", ">=", "=="):
            terms = linear(condition.left - condition.right).terms
            coefficient = terms.pop(Var(loop), 0)
            if coefficient and all(free_variables(atom).isdisjoint(unknown) for atom in terms):
                upper = (coefficient > 0) == (condition.op[0] == "<")
                sides |= {True, False} if condition.op == "==" else {upper}
    return len(sides) == 2
