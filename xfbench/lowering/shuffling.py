"""The pass that keeps local arrays in registers, where they are shared only within sub-groups."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from xfbench.ir.affine import integer_value, is_affine, is_affine_condition, simplify
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, Access, Expr, Var, all_of, compare, in_range, negated, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LOCAL_AXES, Axis
from xfbench.ir.traverse import accesses, free_variables, substitute
from xfbench.lowering.emitted import (
    Assign,
    Exchange,
    For,
    Function,
    If,
    Node,
    Shuffle,
    SubGroups,
    Unrolled,
    expressions_in,
    expressions_of,
    has_barrier,
    map_bodies,
    walk,
)
from xfbench.poly.sets import make_set

#: The most elements of one array that a work item holds.
_MOST_HELD = 16
_ITEM = Var(Axis.L0)


class _StaysLocal(Exception):
    """The array with this name cannot be held in registers."""


@dataclass(frozen=True)
class _Place:
    """What is known at a place in the tree, in terms of the ids."""

    definitions: Mapping[str, Expr]
    names: frozenset[str]
    known: tuple[Expr, ...]

    def in_ids(self, expr: Expr) -> Expr:
        return simplify(substitute(expr, self.definitions))

    def given(self, *conditions: Expr) -> _Place:
        parts = (part for c in conditions for part in operands(self.in_ids(c), "and"))
        affine = (part for part in parts if is_affine_condition(part, self.names))
        return replace(self, known=(*self.known, *affine))

    def implies(self, *claims: Expr) -> bool:
        claim = self.in_ids(all_of(claims))
        return (
            is_affine_condition(claim, self.names)
            and make_set(sorted(self.names), [*self.known, negated(claim)], ()).empty
        )

    def is_uniform(self, expr: Expr) -> bool:
        """Whether `expr` is affine here, and the same for a whole group."""
        names, expr = self.names.difference(LOCAL_AXES), self.in_ids(expr)
        return is_affine(expr, names) or is_affine_condition(expr, names)

    def inside(self, node: Node, otherwise: bool = False) -> _Place:
        if isinstance(node, If):
            return self.given(negated(node.condition) if otherwise else node.condition)
        if not isinstance(node, For):
            return self
        defined = {name: value for name, value in self.definitions.items() if name != node.loop}
        inner = _Place(defined, self.names | {node.loop}, self.known)
        return inner.given(*in_range(Var(node.loop), node.lower, node.upper + 1))


def _placed(node: Node, place: _Place) -> Iterator[tuple[Node, _Place]]:
    yield node, place
    for part in ("body", "otherwise"):
        for child in getattr(node, part, ()):
            yield from _placed(child, place.inside(node, part == "otherwise"))


def _reads(node: Assign) -> Iterator[Access]:
    return (access for expr in (*node.target.indices, node.value) for access in accesses(expr))


@dataclass
class _Shuffler:
    kernel: Kernel
    held: SubGroups

    def _is_own(self, access: Access, place: _Place, axes: Iterable[Axis]) -> bool:
        indices = {axis: access.indices[self.held.owners[access.name][axis]] for axis in axes}
        return place.implies(*(compare(index, "==", Var(axis)) for axis, index in indices.items()))

    def _source(self, access: Access) -> Expr:
        return access.indices[self.held.owners[access.name][Axis.L0]]

    def _held_reads(self, node: Node, start: _Place) -> Iterator[tuple[Access, _Place]]:
        """The reads in `node` of arrays in registers, which must all stay within a sub-group."""
        owners, size = self.held.owners, self.held.size
        for inner, place in _placed(node, start):
            if not isinstance(inner, Assign):
                continue
            name = inner.target.name
            if name in owners and not self._is_own(inner.target, place, owners[name]):
                raise _StaysLocal(name)
            for read in (read for read in _reads(inner) if read.name in owners):
                near = place.implies(compare(self._source(read) // size, "==", _ITEM // size))
                if not (near and self._is_own(read, place, owners[read.name].keys() - {Axis.L0})):
                    raise _StaysLocal(read.name)
                yield read, place

    def _ahead_of(self, node: Node, start: _Place, read: Access, place: _Place) -> Shuffle | None:
        """What fetches the element of `read` before `node` runs, if that can be done."""
        source, owners = self._source(read), self.held.owners[read.name]
        changes = any(isinstance(n, Assign) and n.target.name == read.name for n in walk([node]))
        if changes and not place.implies(compare(source, "!=", _ITEM)):
            return None
        inner = place.names - start.names
        if not (
            inner.isdisjoint(free_variables(source))
            and is_affine(start.in_ids(source), start.names)
        ):
            return None

        def chosen(number: int, index: Expr, extent: Expr) -> Expr | None:
            if number in owners.values():
                return index if number == owners[Axis.L0] else None
            known = inner.isdisjoint(free_variables(index)) and start.is_uniform(index)
            return index if known and start.implies(*in_range(index, 0, extent)) else None

        shape = self.kernel.arrays[read.name].shape
        return Shuffle(read.name, tuple(map(chosen, range(len(shape)), read.indices, shape)))

    def exchanged(self, node: Node, start: _Place) -> Node:
        """`node`, to which a whole group comes, with each exchange as far out as can be."""
        reads = list(self._held_reads(node, start))
        # What is written alike gets the same, even where it is of the work item's own element.
        sources = {self._source(r) for r, place in reads if not self._is_own(r, place, [Axis.L0])}
        foreign = [(read, place) for read, place in reads if self._source(read) in sources]
        wanted = [self._ahead_of(node, start, read, place) for read, place in foreign]
        if not foreign:
            return node
        if all(wanted) and not has_barrier([node]):
            return Exchange((node,), tuple(dict.fromkeys(filter(None, wanted))))
        opens = isinstance(node, If | Unrolled) or (isinstance(node, For) and node.mode != "vector")
        if not (opens and all(map(start.is_uniform, expressions_of(node)))):
            pairs = zip(foreign, wanted, strict=True)
            raise _StaysLocal(next((r for (r, _), found in pairs if not found), foreign[0][0]).name)
        places = iter([start.inside(node), start.inside(node, otherwise=True)])

        def visit(body: Iterable[Node]) -> list[Node]:
            place = next(places)
            return [self.exchanged(child, place) for child in body]

        return map_bodies(node, visit)


def _owners(kernel: Kernel, function: Function, start: _Place) -> dict[str, dict[Axis, int]]:
    """The local arrays whose first write is to an element for each work item, and how."""
    barred: set[str] = set()
    first: dict[str, Access] = {}
    for node in walk(function.body):
        is_plain = isinstance(node, Assign) and not (node.atomic or node.asynchronous)
        matched = expressions_in(node.body) if isinstance(node, For) and node.match else ()
        for expr in () if is_plain else (*expressions_of(node), *matched):
            barred.update(access.name for access in accesses(expr))
        if isinstance(node, Assign):
            first.setdefault(node.target.name, node.target)
    found = {}
    for name, target in first.items():
        array, indices = kernel.arrays[name], list(map(start.in_ids, target.indices))
        axes = {a: indices.index(Var(a)) for a in function.item_axes() if Var(a) in indices}
        rest = (n for number, n in enumerate(array.shape) if number not in axes.values())
        if (
            array.space == Space.LOCAL
            and name not in barred
            and len(axes) == len(function.item_axes())
            and array.dtype.itemsize in (4, 8)
            and not array.dtype.is_complex
            and math.prod(integer_value(extent) or math.inf for extent in rest) <= _MOST_HELD
        ):
            found[name] = axes
    return found


def use_shuffles(kernel: Kernel, function: Function) -> Function:
    """`function` with a second form for devices that have sub-groups, if the kernel asks for it."""
    size = math.gcd(kernel.sub_group, integer_value(function.grid.get(Axis.L0, ONE)) or 1)
    if not kernel.sub_group or size < 2 or kernel.hand_fenced:
        return function
    names = frozenset((*kernel.integers.intersection(function.parameters), *function.grid))
    ranges = (c for axis, count in function.grid.items() for c in in_range(Var(axis), 0, count))
    start = _Place(function.definitions, names, ())
    start = start.given(*ranges, *(c.expr for c in kernel.assumptions))
    owners = _owners(kernel, function, start)
    while owners:
        shuffler = _Shuffler(kernel, SubGroups(size, owners))
        try:
            body = tuple(shuffler.exchanged(node, start) for node in function.body)
            return replace(function, body=body, sub_groups=shuffler.held)
        except _StaysLocal as refusal:
            del owners[refusal.args[0]]
    return function
