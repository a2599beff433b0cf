"""The CPU form: packed panels, and a tile of the result in vector registers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import GROUP_AXES
from xfbench.ir.traverse import free_variables
from xfbench.transforms.reductions.full_tiles import round_up_tiles
from xfbench.tuning.contraction.cutting import Fetch, Part, Schedule, ceil_div
from xfbench.tuning.contraction.shape import Contraction, constant_extent, operand_nodes

#: How a copy runs along a loop with each of these tags.
_COPY_TAGS = {"vec": "vec", "ilp": "unr"}
#: The most terms of a sum that are written out.
_UNROLLED = 9


@dataclass(frozen=True)
class CpuTiling:
    """The choices of the CPU form.

    Attributes:
        lanes: The length of a vector.
        vectors, rows: The tile of the result that is kept in registers.
        transposed: Run the vectors along the side on which the result is not contiguous.
        packed_rows: Copy the other side's operands first, in the order in which they are read.
        panels: The tiles along the vectors that a group takes, and that share each tile of rows.
        turns: With more than 1, a group fills its panels anew, in the same place: for so many
            iterations of the longest loop over them, and for all of the other loops.
    """

    lanes: int = 8
    vectors: int = 2
    rows: int = 6
    transposed: bool = False
    packed_rows: bool = False
    panels: int = 1
    turns: int = 1


def _packed_size(shape: Contraction) -> int:
    """The bytes of an element in panels and registers, where no float has under 32 bits."""
    return max(shape.itemsize, 4) if shape.dtype.is_float else shape.itemsize


def usual_for_cpu(shape: Contraction, vector_bytes: int, cores: int) -> CpuTiling:
    """Results in three quarters of the vector registers: AVX-512 has 32, and others 16."""
    size = _packed_size(shape)
    lanes, vectors = min(max(vector_bytes // size, 1), 16), 4 if vector_bytes == 64 else 2
    columns, rows = shape.sides()
    if not rows:
        return CpuTiling(lanes, vectors)
    # The rows make the better panel if they are computed, or if the columns are few.
    computed = [
        any(shape.operands[n].computed for n in shape.varying(s[0])) for s in (columns, rows)
    ]
    length = max(shape.extents[loop] for loop in rows)
    transposed = shape.volume(columns) < 4 * lanes * vectors <= length or computed == [False, True]
    if transposed:
        columns, rows, length = rows, columns, max(shape.extents[loop] for loop in columns)
    count = next((n for n in (6, 5, 4) if length % n == 0), 6) if length <= 128 else 6
    width = max(shape.extents[loop] for loop in columns)
    if vectors == 2 and 10 * (-width % (2 * lanes) - -width % lanes) > width and length % 8 == 0:
        # A last vector that is all spare costs more than loading each row for one vector alone.
        vectors, count = 1, 8
    count = max(count // shape.sums, 1)
    # What stays in the nearest cache is as quick to read where it lies.
    large = shape.volume([*rows, *shape.summed]) * size > 2**15
    packed = (large and shape.volume(columns) >= 256) or all(computed)
    # A group's panels should fill half of the second cache, and leave groups enough to share out.
    panel = lanes * vectors * shape.volume(shape.summed) * size
    most = (
        min(2**18 // panel, shape.volume(columns) // (8 * cores * lanes * vectors), 8)
        if packed
        else 1
    )
    return CpuTiling(lanes, vectors, count, transposed, packed, max(most, 1))


def usual_turns(shape: Contraction, tiling: CpuTiling, cores: int) -> int:
    """Panels that together are far larger than the cache had better take each other's place."""
    columns, rows = shape.sides()[:: -1 if tiling.transposed else 1]
    across = [loop for loop in shape.free if loop not in rows]
    along = _least_waste(shape, columns, tile := tiling.lanes * tiling.vectors)
    counts = (ceil_div(shape.extents[n], tile * tiling.panels if n == along else 1) for n in across)
    large = shape.volume([*across, *shape.summed]) * _packed_size(shape) > 2**22 * cores
    return max(max(counts) // (4 * cores), 1) if large and rows else 1


def _least_waste(shape: Contraction, loops: Sequence[str], length: int) -> str:
    def waste(loop: str) -> float:
        return round(ceil_div(shape.extents[loop], length) * length / shape.extents[loop], 1)

    return min(loops, key=waste)


def _short_inner_loops(kernel: Kernel, shape: Contraction, summed: Sequence[str]) -> Iterator[str]:
    """The innermost summed loops that have few terms together at any size, as a filter's have."""
    statement, copies = kernel.statement(shape.statement), 1
    for loop in reversed(summed[1:]):
        copies *= constant_extent(kernel, statement, loop) or _UNROLLED + 1
        if copies <= _UNROLLED:
            yield loop


class _Builder(Schedule):
    """Applies a tiling."""

    def _pack(
        self, number: int, loops: Sequence[str], outer: Sequence[str], space: str | None
    ) -> tuple[Fetch, dict[str, str]]:
        """Copy an operand in the order of `loops`. Gives the fetch's loop for each that it has."""
        used = free_variables(operand_nodes(self.kernel.assignment(self.shape.statement))[number])
        order = [loop for loop in loops if loop in used]
        fetch = self.fetch(number, order, outer, space, by_loops=True, widened=True)
        copies = dict(zip(order, fetch.loops, strict=True))
        tags = {new: _COPY_TAGS.get(self.kernel.tags.get(old, "")) for old, new in copies.items()}
        self.tag({loop: tag for loop, tag in tags.items() if tag})
        return fetch, copies

    def take_turns(self, loops: Sequence[str], turns: int) -> list[str]:
        """As `spread`, with only the longest loop on groups, so many iterations to each."""
        longest = max(loops, key=self.count)
        group, (turn,) = self.split(
            self.blocks[longest], [Part("turn", turns, None)], longest, "group"
        )
        self.tag({group: "g.0"})
        self.blocks[longest] = turn
        return [*self.shape.around, group, *(self.blocks[loop] for loop in loops)]

    def pack_panel(self, number: int, outer: Sequence[str]) -> None:
        """Copy what a group needs of an operand, with the vectors of successive terms in a row."""
        nest = self.kernel.statement(self.shape.statement).nest
        fetch, copies = self._pack(number, [n for n in nest if n not in outer], outer, None)
        # It is read in the order in which it lies.
        order = [n for loop in self.shape.operands[number].order for n in (loop, *self.parts[loop])]
        unrolled = self.repeating(fetch, number)
        self.nest([*(copies[loop] for loop in order if loop in copies), *unrolled])
        self.tag(dict.fromkeys(unrolled, "unr"))

    def pack_rows(self, number: int) -> None:
        """Copy all of an operand, in a launch of its own."""
        nest, around = self.kernel.statement(self.shape.statement).nest, self.shape.around
        _, copies = self._pack(number, [n for n in nest if n not in around], around, "global")
        blocks = [copies[n] for loop in self.shape.free[::-1] if (n := self.blocks[loop]) in copies]
        self.tag(dict(zip(blocks, GROUP_AXES, strict=False)))


def tile_for_cpu(kernel: Kernel, shape: Contraction, tiling: CpuTiling) -> Kernel:
    """Apply the CPU form to one contraction."""
    steps = _Builder(kernel, shape)
    columns, rows = shape.sides()
    if rows and tiling.transposed:
        columns, rows = rows, columns
    # Gathering an operand that is as large as the result costs more than scattering the result.
    large = [o for o in shape.operands if shape.volume(o.loops) >= shape.volume(shape.free)]
    columns.sort(key=lambda loop: all(operand.order[-1:] != (loop,) for operand in large))
    along = _least_waste(shape, columns or shape.free[-1:], tiling.lanes * tiling.vectors)
    lanes = min(tiling.lanes, 1 << (shape.extents[along].bit_length() - 1))
    vectors = min(tiling.vectors, ceil_div(shape.extents[along], lanes))
    panels = min(tiling.panels, ceil_div(shape.extents[along], lanes * vectors))
    steps.cut(
        along,
        [Part("lane", lanes, "vec"), Part("reg", vectors, "ilp"), Part("panel", panels, None)],
    )
    down = _least_waste(shape, rows or [along], tiling.rows)
    if rows:
        steps.cut(down, [Part("reg", min(tiling.rows, shape.extents[down]), "ilp")])
    direct = [operand.order for operand in shape.operands if along not in operand.loops]
    summed = sorted(shape.summed, key=lambda n: [o.index(n) if n in o else -1 for o in direct])
    across = [loop for loop in shape.free if loop not in rows]
    outer = steps.take_turns(across, tiling.turns) if tiling.turns > 1 else steps.spread(across)
    parts = [part for loop in (*rows, along) for part in steps.parts[loop]]
    registers = [part for part in parts if part in steps.kernel.tags]
    tiles = [
        *(steps.blocks[n] for n in shape.free if n in rows),
        *(n for n in parts if n not in registers),
    ]
    steps.nest([*outer, *tiles, *summed, *registers])
    steps.tag(dict.fromkeys(_short_inner_loops(kernel, shape, summed), "unr"))

    # The loops along which something is still read from where it lies.
    unpacked: set[str] = set()
    packs = [n for n, o in enumerate(shape.operands) if rows and o.loops.intersection(summed)]
    for number, operand in enumerate(shape.operands):
        if number in packs and tiling.packed_rows and along not in operand.loops:
            steps.pack_rows(number)
        elif not (number in packs and along in operand.loops and operand.loops.isdisjoint(rows)):
            unpacked |= operand.loops
    for number in packs:
        if along in (loops := shape.operands[number].loops) and loops.isdisjoint(rows):
            steps.pack_panel(number, outer)
    whole = [part for part in registers if unpacked.isdisjoint(steps.originals({part}))]
    # A partial tile is then as fast as a full one, where it would else go lane by lane.
    return round_up_tiles(steps.kernel, whole) if whole and shape.plain else steps.kernel
