"""A loop over `0 <= f < n*m` that uses only `f // m` and `f % m`, as two loops that are affine.

For `m >= 1` the two run the same instances in the same order. `f` may itself be split.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from xfbench.ir.affine import is_affine, is_affine_condition, linear, tidy
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, Binary, Const, Constraint, Expr, Var, compare, in_range
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import GROUP_AXES, Mode
from xfbench.ir.traverse import accesses, free_variables, map_children, walk
from xfbench.lowering.program import Barrier, HostLoop, Launch, Loop, Program, statements_of
from xfbench.poly import relations
from xfbench.poly.relations import Names

Item = Loop | Assignment | Barrier


@dataclass(frozen=True)
class _Join:
    """`flat` takes each value below `rows*length` once, as its loops run through `box`."""

    flat: Expr
    rows: Expr
    length: Expr
    box: frozenset[Expr]
    bound: Expr

    @property
    def loops(self) -> set[str]:
        return free_variables(self.flat)


def _rows(total: Expr, length: Expr) -> Expr | None:
    """What `length` must be multiplied by to give `total`."""
    if isinstance(total, Binary) and total.op == "*" and linear(total.right) == linear(length):
        return total.left
    whole, part = linear(total), linear(length)
    atom, coefficient = next(iter(part.terms.items()))
    factor = whole.terms.get(atom, 0) // coefficient
    return Const(factor) if whole == part.times(factor) else None


def _parts(statement: Assignment) -> list[Expr]:
    return [*statement.expressions, *(value for _, value in statement.claims)]


def _find(statement: Assignment, sizes: Names) -> _Join | None:
    """A join whose bound is asked before anything is read."""
    nodes = (node for part in _parts(statement) for node in walk(part))
    for node in (node for node in nodes if isinstance(node, Binary) and node.op == "%"):
        form, length = linear(node.left), node.right
        is_plain = all(isinstance(atom, Var) and atom.name in statement.nest for atom in form.terms)
        if not (is_plain and form.terms and is_affine(length, sizes) and linear(length).terms):
            continue
        loops = free_variables(node.left)
        box = frozenset(c for c in statement.conditions if is_affine_condition(c, loops))
        for bound in statement.conditions:
            if accesses(bound):
                break
            if isinstance(bound, Binary) and bound.op == "<" and linear(bound.left) == form:
                rows = _rows(bound.right, length)
                if rows is not None and free_variables(rows) <= {*sizes}:
                    return _Join(node.left, rows, length, box, bound)
    return None


def _counts(join: _Join, order: Names) -> bool:
    """Whether `flat` goes 0, 1, 2 and so on as its loops, in this order, run through the box."""
    flat = relations.function(order, (join.flat,), (), tuple(sorted(join.box, key=str)))
    falling = relations.relation(("a",), ("b",), (compare(Var("a"), ">=", Var("b")),), ())
    naturals = relations.points(("a",), (compare(Var("a"), ">=", 0),), ())
    return flat.range.equals(naturals) and flat.then(falling).then(flat.reverse).rising.empty


class _Unjoiner:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.taken = kernel, kernel.names()

    def _statement(self, statement: Assignment, join: _Join, new: Names) -> Assignment | None:
        """The statement in the two `new` loops, if it uses those of `join` for nothing else."""
        sizes, (high, low) = self.kernel.sizes, map(Var, new)
        known = [c.expr for c in (*self.kernel.assumptions, *statement.domain)]
        sized = relations.points(
            (), tuple(c for c in known if is_affine_condition(c, sizes)), sizes
        )
        has_length = sized <= relations.points((), (compare(join.length, ">=", 1),), sizes)
        if not has_length or _find(statement, sizes) != join:
            return None

        def digits(node: Expr) -> Expr:
            if isinstance(node, Binary) and node.op in ("//", "%"):
                sides = linear(node.left), linear(node.right)
                if sides == (linear(join.flat), linear(join.length)):
                    return high if node.op == "//" else low
            return map_children(node, digits)

        ranges = map(Constraint, (*in_range(high, 0, join.rows), *in_range(low, 0, join.length)))
        rest = (c for c in statement.domain if c.expr not in (*join.box, join.bound))
        moved = replace(statement, domain=(*ranges, *rest))
        moved = moved.map_exprs(lambda part: tidy(digits(part), {*self.kernel.integers, *new}))
        if any(join.loops & free_variables(part) for part in _parts(moved)):
            return None
        first = min(map(statement.nest.index, join.loops))
        inner = (loop for loop in statement.nest[first:] if loop not in join.loops)
        return replace(moved, nest=(*statement.nest[:first], *new, *inner))

    def _body(self, body: Iterable[Item], join: _Join, new: Names) -> tuple[Item, ...] | None:
        """Without barriers, so that the proof counts on none."""
        items: list[Item | None] = []
        for item in body:
            if isinstance(item, Loop):
                inner = None if item.name in join.loops else self._body(item.body, join, new)
                items.append(None if inner is None else Loop(item.name, inner))
            elif isinstance(item, Assignment):
                items.append(self._statement(item, join, new))
        return None if None in items else tuple(filter(None, items))

    def _names(self, join: _Join) -> Names:
        return tuple(fresh_name(f"{min(join.loops)}_{end}", self.taken) for end in ("high", "low"))

    def _in_order(self, item: Item) -> Item:
        """A nest of sequential loops, unjoined as far as that goes."""
        if not isinstance(item, Loop):
            return item
        first = next(statements_of(item.body), None)
        join = first and _find(first, self.kernel.sizes)
        chain, body = _chain((item,), join.loops) if join else ((), ())
        # Barriers and vectors would mean something else in the new loops.
        is_plain = not (_has_barrier(item) or Mode.VECTOR in map(self.kernel.tags.get, chain))
        if join and {*chain} == join.loops and is_plain and _counts(join, chain):
            high, low = new = self._names(join)
            if (inner := self._body(body, join, new)) is not None:
                return self._in_order(Loop(high, (Loop(low, inner),)))
        return Loop(item.name, tuple(map(self._in_order, item.body)))

    def _at_once(self, launch: Launch) -> Launch | None:
        """The launch with a group for each value of a join that lies on its axes.

        Nothing orders groups, and they share no memory on the chip. So what is right there is
        right wherever each value runs, provided that one work item runs all of it without a break.
        """
        statements = list(statements_of(launch.body))
        join, ids = _find(statements[0], self.kernel.sizes), launch.ids[statements[0].id]
        spaces = {self.kernel.arrays[a.name].space for s in statements for a in s.accesses}
        if not join or Space.LOCAL in spaces or ids.keys() != launch.grid.keys():
            return None
        if not join.loops.isdisjoint(launch.host_loops):
            return None
        kept = [id for id in ids.values() if join.loops.isdisjoint(free_variables(id))]
        if len(kept) == len(ids) or len(kept) + 2 > len(GROUP_AXES):
            return None
        steps = linear(join.flat).terms
        order = tuple(sorted(join.loops, key=lambda loop: -steps[Var(loop)]))
        others = {n for id in ids.values() if id not in kept for n in free_variables(id)}
        if any(launch.ids[s.id] != ids for s in statements) or not others <= join.loops:
            return None
        new = self._names(join)
        body = self._body(_chain(launch.body, join.loops)[1], join, new)
        if body is None or not _counts(join, order):
            return None
        own = dict(zip(GROUP_AXES, (*kept, *map(Var, new)), strict=False))
        grid, placed = dict.fromkeys(own, ONE), {statement.id: own for statement in statements}
        return replace(launch, body=body, grid=grid, ids=placed)

    def parts(self, body: Iterable[HostLoop | Launch]) -> Iterator[HostLoop | Launch]:
        for node in body:
            if isinstance(node, HostLoop):
                yield HostLoop(node.name, tuple(self.parts(node.body)))
                continue
            while any(statements_of(node.body)) and (spread := self._at_once(node)):
                node = spread
            yield replace(node, body=tuple(map(self._in_order, node.body)))


def _chain(body: Sequence[Item], loops: set[str]) -> tuple[Names, Sequence[Item]]:
    """Those of `loops` that hold all of `body`, directly inside each other, and what they hold."""
    if len(body) == 1 and isinstance(body[0], Loop) and body[0].name in loops:
        inner, rest = _chain(body[0].body, loops)
        return (body[0].name, *inner), rest
    return (), body


def _has_barrier(item: Item) -> bool:
    return (
        any(map(_has_barrier, item.body)) if isinstance(item, Loop) else isinstance(item, Barrier)
    )


def unjoined(program: Program) -> Program | None:
    """A program that is right only if this one is, and has fewer joins. None if there is none."""
    kernel = program.kernel
    if not any(_find(statement, kernel.sizes) for statement in kernel.assignments):
        return None
    found = replace(program, body=tuple(_Unjoiner(kernel).parts(program.body)))
    statements = tuple(s for launch in found.launches() for s in statements_of(launch.body))
    if statements == kernel.statements:
        return None
    return replace(found, kernel=replace(kernel, statements=statements))
