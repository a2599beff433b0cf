"""The form of a function in which sub-groups hold some local arrays in their registers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from xfbench.backends.cfamily.literals import cast
from xfbench.backends.cfamily.scalars import Scalars
from xfbench.ir.arrays import Array, Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access, Const, Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import Axis
from xfbench.ir.traverse import map_children
from xfbench.ir.types import DType
from xfbench.lowering.emitted import (
    Assign,
    Exchange,
    Function,
    Node,
    SubGroups,
    map_bodies,
    walk,
)


def _received(array: str, number: int) -> str:
    """The name of what the shuffle with this number in its `Exchange` has fetched."""
    return f"{array}#{number}"


@dataclass(frozen=True)
class Registers:
    """A work item's part of each array is a private one, without the indices that are its ids."""

    kernel: Kernel
    function: Function
    held: SubGroups

    def _rest(self, array: str) -> list[int]:
        rank, ids = len(self.kernel.arrays[array].shape), self.held.owners[array].values()
        return [number for number in range(rank) if number not in ids]

    @property
    def copies(self) -> dict[str, tuple[str, int]]:
        """For each array that receives a shuffle, the one that it is of, and its number."""
        exchanges = (node for node in walk(self.function.body) if isinstance(node, Exchange))
        found = ((s.array, n) for node in exchanges for n, s in enumerate(node.shuffles))
        return {_received(*each): each for each in found}

    @property
    def arrays(self) -> dict[str, Array]:
        """The private arrays."""

        def part(name: str, of: str) -> Array:
            whole = self.kernel.arrays[of]
            shape = tuple(whole.shape[number] for number in self._rest(of))
            return Array(name, shape, whole.dtype, temporary=True, space=Space.PRIVATE)

        own = {name: part(name, name) for name in self.held.owners}
        return own | {name: part(name, of) for name, (of, _) in self.copies.items()}

    def _element(self, access: Access, around: Exchange | None, is_read: bool) -> Access:
        indices = tuple(self._value(index, around) for index in access.indices)
        if access.name not in self.held.owners:
            return replace(access, indices=indices)
        name, shuffle = access.name, around.serving(access) if around and is_read else None
        if around and shuffle:
            name = _received(name, around.shuffles.index(shuffle))
        return Access(name, tuple(indices[n] for n in self._rest(access.name)), access.dtype)

    def _value(self, expr: Expr, around: Exchange | None) -> Expr:
        if isinstance(expr, Access):
            return self._element(expr, around, is_read=True)
        return map_children(expr, lambda child: self._value(child, around))

    def rewritten(self, node: Node, around: Exchange | None = None) -> Node:
        """`node` with the private arrays in place of the local ones."""
        if isinstance(node, Assign):
            target = self._element(node.target, around, is_read=False)
            return replace(node, target=target, value=self._value(node.value, around))
        inner = node if isinstance(node, Exchange) else around
        return map_bodies(node, lambda body: (self.rewritten(child, inner) for child in body))

    def lines(self, scalars: Scalars, node: Exchange) -> Iterator[str]:
        """The shuffles with which `node` starts."""
        helpers = scalars.helpers
        for number, shuffle in enumerate(node.shuffles):
            whole = self.kernel.arrays[shuffle.array]
            source = shuffle.indices[self.held.owners[whole.name][Axis.L0]]
            assert source is not None
            lane = cast(scalars.value(source), DType.INT32, helpers).code
            axes = (
                (shuffle.indices[n], evaluate(whole.shape[n], {})) for n in self._rest(whole.name)
            )
            for indices in product(*([i] if i else map(Const, range(n)) for i, n in axes)):
                own, copy = (
                    scalars.element(Access(name, indices, whole.dtype))
                    for name in (whole.name, _received(whole.name, number))
                )
                moved = helpers.dialect.shuffle(
                    helpers, whole.dtype, own.code, lane, self.held.size
                )
                yield f"{copy.code} = {moved};"
