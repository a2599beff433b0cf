"""What the GPU and CPU forms share: cutting loops into parts, and fetching an operand."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from xfbench.ir.expr import Access, RuleCall
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.tags import GROUP_AXES
from xfbench.ir.traverse import free_variables, walk
from xfbench.transforms import placement
from xfbench.transforms.loops.nesting import prioritize_loops
from xfbench.transforms.loops.remapping import skew
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.loops.tagging import tag_inames, untag_inames
from xfbench.transforms.memory.layout import tag_array_axes
from xfbench.transforms.memory.precomputing import precompute
from xfbench.transforms.rules.uses import arguments_of
from xfbench.tuning.contraction.shape import Contraction, constant_extent, operand_nodes

#: With so many groups, a last wave that leaves cores idle costs little.
_ENOUGH_GROUPS = 2048


@dataclass(frozen=True)
class Part:
    """One of the loops that a loop is cut into: it is named after `role`."""

    role: str
    length: int
    tag: str | None


def ceil_div(numerator: int, denominator: int) -> int:
    """The quotient, rounded up."""
    return -(-numerator // denominator)


@dataclass
class Fetch:
    """A fetch. `axes` has, for each loop and axis of the tile, the original loops along it."""

    statement: str
    tile: str
    loops: list[str]
    axes: list[set[str]]


@dataclass
class Schedule:
    """A contraction's kernel as the steps go by.

    Attributes:
        blocks: For each original loop, the loop over its tiles. That is itself until it is cut.
        parts: For each original loop, the loops within a tile, outermost first.
        tiles: For each original loop, the length of a tile.
    """

    kernel: Kernel
    shape: Contraction
    blocks: dict[str, str] = field(default_factory=dict)
    parts: dict[str, list[str]] = field(default_factory=dict)
    tiles: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for loop in (*self.shape.free, *self.shape.summed):
            self.blocks[loop], self.parts[loop], self.tiles[loop] = loop, [], 1

    def fresh(self, base: str) -> str:
        """A name that the kernel does not have."""
        return fresh_name(base, self.kernel.names())

    def split(
        self, loop: str, parts: Sequence[Part], stem: str, last: str
    ) -> tuple[str, list[str]]:
        """Split off `parts`, the innermost first. Gives what is left, and their loops."""
        made: list[str] = []
        for number, part in enumerate(parts):
            left = last if number == len(parts) - 1 else f"{part.role}s"
            inner, outer = self.fresh(f"{stem}_{part.role}"), self.fresh(f"{stem}_{left}")
            self.kernel = split_iname(
                self.kernel,
                loop,
                part.length,
                outer_iname=outer,
                inner_iname=inner,
                inner_tag=part.tag,
            )
            loop, made = outer, [inner, *made]
        return loop, made

    def cut(self, loop: str, parts: Iterable[Part]) -> None:
        """Cut one of the contraction's loops. Parts of length one are left out."""
        parts = [part for part in parts if part.length > 1]
        self.blocks[loop], self.parts[loop] = self.split(loop, parts, loop, "block")
        for part in parts:
            self.tiles[loop] *= part.length

    def count(self, loop: str) -> int:
        """The number of tiles along an original loop."""
        return ceil_div(self.shape.extents[loop], self.tiles[loop])

    def spread(self, loops: Sequence[str]) -> list[str]:
        """Put the three longest tile loops on work-groups. Gives all, outermost first."""
        longest = sorted(loops, key=self.count)[::-1]
        tags = dict(zip((self.blocks[loop] for loop in longest), GROUP_AXES, strict=False))
        self.tag(tags)
        rest = (self.blocks[n] for n in loops if self.blocks[n] not in tags)
        return [*self.shape.around, *reversed(tags), *rest]

    def spread_further(self, loops: Sequence[str]) -> None:
        """If `spread` made few groups, give the tiles of a fourth loop groups of their own too.

        Only a constant length can be joined to another loop, so it is the one at these sizes.
        """
        longest = sorted(loops, key=self.count)[::-1]
        counts = [self.count(loop) for loop in longest]
        if len(counts) < 4 or counts[3] == 1 or math.prod(counts[:3]) >= _ENOUGH_GROUPS:
            return
        first, fourth = self.blocks[longest[0]], longest[3]
        share = Part("share", counts[3], None)
        rounds, (inner,) = self.split(self.blocks[fourth], [share], fourth, "round")
        self.kernel = skew(untag_inames(self.kernel, first), inner, first, counts[3])
        self.tag({inner: GROUP_AXES[0]})
        self.nest([inner, first, rounds])

    def tag(self, tags: Mapping[str, str]) -> None:
        """Tag loops, if there are any."""
        if tags:
            self.kernel = tag_inames(self.kernel, tags)

    def nest(self, order: Sequence[str]) -> None:
        """Put loops in this order, unless they are."""
        nests = [[n for n in s.nest if n in order] for s in self.kernel.statements]
        if any(nest != [loop for loop in order if loop in nest] for nest in nests):
            self.kernel = prioritize_loops(self.kernel, list(order))

    def fetch(
        self,
        number: int,
        inner: Sequence[str],
        outer: Sequence[str],
        space: str | None,
        by_loops: bool = False,
        widened: bool = False,
    ) -> Fetch:
        """Copy what the loops `inner` use of an operand into a tile, in the loops `outer`.

        The tile's axes are the operand's, or with `by_loops` those loops. If `widened`, it holds
        16-bit floats as float32.
        """
        consumer = self.kernel.assignment(self.shape.statement)
        node = operand_nodes(consumer)[number]
        uses = {n for n in walk(consumer.value) if isinstance(n, Access | RuleCall)}
        used = free_variables(node)
        statement = placement.fresh_id(self.kernel, f"fetch_{node.name}")
        tile = self.fresh(f"{node.name}_tile")
        taken, sweep = self.kernel.names(), [loop for loop in inner if loop in used]
        rank = len(sweep if by_loops else arguments_of(node))
        self.kernel = precompute(
            self.kernel,
            node.name if [use.name for use in uses].count(node.name) == 1 else str(node),
            sweep,
            storage_axes=sweep if by_loops else None,
            within=f"id:{self.shape.statement}",
            temporary_name=tile,
            precompute_inames=[fresh_name(f"{tile}_{n}", taken) for n in range(rank)],
            precompute_outer_inames=list(outer),
            temporary_address_space=space,
            dtype=node.dtype.arithmetic if widened and node.dtype.is_half else None,
            compute_insn_id=statement,
        )
        loops = [n for n in self.kernel.statement(statement).loops if n not in outer]
        element = operand_nodes(self.kernel.assignment(self.shape.statement))[number]
        axes = [self.originals(free_variables(index)) for index in arguments_of(element)]
        return Fetch(statement, tile, loops, axes)

    def repeating(self, fetch: Fetch, number: int) -> list[str]:
        """The short loops of a fetch that computes its operand, which are best unrolled.

        They are those of its sum, and those along which it reads its largest array again.
        """
        statement, operand = self.kernel.assignment(fetch.statement), self.shape.operands[number]
        axes = zip(statement.target.indices, fetch.axes, strict=True)
        again = {
            n
            for index, axis in axes
            if axis.isdisjoint(operand.order)
            for n in free_variables(index)
        }
        loops = [loop for loop in fetch.loops[:-1] if operand.computed and loop in again]
        short = [
            loop for loop in loops if (constant_extent(self.kernel, statement, loop) or 5) <= 4
        ]
        return [*short, *statement.reduction_loops]

    def originals(self, names: set[str]) -> set[str]:
        """The contraction's loops that `names` are parts of."""
        return {
            n for n, parts in self.parts.items() if names.intersection([self.blocks[n], *parts])
        }

    def arrange(self, fetch: Fetch, fastest: Sequence[str]) -> bool:
        """Lay a tile out with the loops `fastest` fastest and the summed ones slowest.

        Says whether the fastest axis changed.
        """

        def rank(axis: int) -> int:
            loops = fetch.axes[axis]
            hits = [len(fastest) - n for n, loop in enumerate(fastest) if loop in loops]
            return max(hits, default=-loops.issubset(self.shape.summed))

        numbers = list(range(len(fetch.axes)))
        order = sorted(numbers, key=rank)
        if order != numbers:
            tags = [f"N{len(order) - 1 - order.index(axis)}" for axis in numbers]
            self.kernel = tag_array_axes(self.kernel, fetch.tile, ",".join(tags))
        return order[-1:] != numbers[-1:]
