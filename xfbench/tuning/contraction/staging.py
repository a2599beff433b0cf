"""Fetching a tile into local memory: sharing it out over a group, and loading it ahead."""

import itertools
import math
from collections.abc import Iterator, Sequence

from xfbench.ir.traverse import accesses, free_variables
from xfbench.transforms import placement
from xfbench.transforms.loops.splitting import join_inames
from xfbench.transforms.memory.precomputing import precompute
from xfbench.tuning.contraction.cutting import Fetch, Part, Schedule, ceil_div
from xfbench.tuning.contraction.plan import (
    VECTOR_BYTES,
    tile_length,
)
from xfbench.tuning.contraction.shape import constant_extent

#: A fetch takes at most this many turns of the work-group if it is unrolled.
_UNROLLED_TURNS = 32


def _shares(
    lengths: Sequence[int], group: Sequence[Part], least: int, slack: float
) -> list[list[Part]] | None:
    """The axes of the group that each axis of a tile takes; None if work items would be idle.

    This spares the divisions that a joined loop needs. At least `least` neighbouring work items go
    along the last axis.
    """
    best, fewest = None, math.floor(slack * ceil_div(math.prod(lengths), tile_length(group))) + 1
    for choice in itertools.product(reversed(range(len(lengths))), repeat=len(group)):
        shares = [
            [p for p, c in zip(group, choice, strict=True) if c == n] for n in range(len(lengths))
        ]
        turns = math.prod(ceil_div(n, tile_length(s)) for n, s in zip(lengths, shares, strict=True))
        run = tile_length(list(itertools.takewhile(shares[-1].__contains__, group)))
        if turns < fewest and group and run >= min(least, lengths[-1]):
            best, fewest = shares, turns
    return best


class Staging(Schedule):
    """A schedule whose tiles a work-group fetches together."""

    #: How many times the turns of a joined loop a fetch may take, to do without one.
    slack = 1.15

    def share_out(
        self, fetch: Fetch, number: int, group: Sequence[Part], width: int, run: int = 8
    ) -> list[str]:
        """Spread a fetch over the group in memory order. Gives the loops of each work item."""
        statement = self.kernel.statement(fetch.statement)
        lengths = {n: constant_extent(self.kernel, statement, n) or 1 for n in fetch.loops}
        own, operand = self.repeating(fetch, number), self.shape.operands[number]
        loops = [loop for loop in fetch.loops if loop not in own]
        if not loops:
            return own
        lanes: list[str] = []
        along = [self.shape.extents[loop] for loop in operand.order[-1:]]
        # Rows of another length would not start on a vector's boundary.
        width = math.gcd(width, VECTOR_BYTES // operand.itemsize, lengths[loops[-1]], *along)
        if width > 1 and along and not operand.computed:
            length = lengths[loops[-1]] // width
            loops[-1], lanes = self.split(
                loops[-1], [Part("lane", width, "vec")], fetch.tile, "vector"
            )
            lengths[loops[-1]] = length
        shares = _shares([lengths[loop] for loop in loops], group, run, self.slack)
        if shares is None and len(loops) > 1:
            flat = self.fresh(f"{fetch.tile}_flat")
            self.nest([*loops, *own])
            self.kernel = join_inames(self.kernel, loops, flat)
            lengths[flat], loops = math.prod(lengths[loop] for loop in loops), [flat]
        pairs = list(zip(loops, shares or [list(group)], strict=True))
        turns = [self.split(loop, parts, loop, "turn")[0] for loop, parts in pairs]
        count = math.prod(ceil_div(lengths[loop], tile_length(parts)) for loop, parts in pairs)
        self.tag(dict.fromkeys([*own, *turns] if count <= _UNROLLED_TURNS else own, "unr"))
        return [*turns, *own, *lanes] if count <= _UNROLLED_TURNS else []

    def width(self, fetch: Fetch) -> int:
        """The neighbouring elements that a fetch moves at once."""
        statement = self.kernel.statement(fetch.statement)
        lanes = (loop for loop in statement.loops if self.kernel.tags.get(loop) == "vec")
        return math.prod(constant_extent(self.kernel, statement, loop) or 1 for loop in lanes)

    def through_registers(self, fetch: Fetch, own: Sequence[str], over: str) -> Iterator[str]:
        """Load into registers first what a fetch reads anew in each iteration of `over`."""
        reads = list(dict.fromkeys(accesses(self.kernel.assignment(fetch.statement).value)))
        for read in reads:
            loops = [loop for loop in own if loop in free_variables(read)]
            alone = [other.name for other in reads].count(read.name) == 1
            if not (own and alone and over in free_variables(read)) or accesses(read)[1:]:
                continue
            name = self.fresh(f"{read.name}_next")
            names = [self.fresh(f"{name}_{number}") for number in range(len(loops))]
            self.kernel = precompute(
                self.kernel,
                read.name,
                loops,
                within=f"id:{fetch.statement}",
                storage_axes=loops,
                temporary_name=name,
                precompute_inames=names,
                storage_axis_to_tag={
                    n: self.kernel.tags[old] for n, old in zip(names, loops, strict=True)
                },
                temporary_address_space="private",
                compute_insn_id=placement.fresh_id(self.kernel, f"load_{read.name}"),
            )
            yield name
