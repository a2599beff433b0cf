"""The CPU form: a packed panel for each work item, and a tile of the result in vector registers."""

from dataclasses import dataclass

from xfbench.ir.kernel import Kernel
from xfbench.transforms.rounding import round_up_tiles
from xfbench.tuning.contraction.cutting import Part, Schedule, ceil_div
from xfbench.tuning.contraction.shape import Contraction


@dataclass(frozen=True)
class CpuTiling:
    """The choices of the CPU form.

    Attributes:
        lanes: The length of a vector.
        vectors, rows: The tile of the result that is kept in registers.
        unroll: How often the innermost summed loop is unrolled.
        transposed: Run the vectors along the side on which the result is not contiguous.
    """

    lanes: int = 8
    vectors: int = 2
    rows: int = 6
    unroll: int = 1
    transposed: bool = False


def prefers_transposed(shape: Contraction, width: int) -> bool:
    """Whether the rows make the better panel: they are computed, or the columns are few."""
    columns, rows = shape.sides()
    if not rows:
        return False
    computed = [
        any(shape.operands[n].computed for n in shape.varying(s[0])) for s in (columns, rows)
    ]
    few = shape.volume(columns) < 4 * width <= max(shape.extents[loop] for loop in rows)
    return few or computed == [False, True]


def _waste(extent: int, length: int) -> float:
    return ceil_div(extent, length) * length / extent


def tile_for_cpu(kernel: Kernel, shape: Contraction, tiling: CpuTiling) -> Kernel:
    """Apply the CPU form to one contraction."""
    steps = Schedule(kernel, shape)
    columns, rows = shape.sides()
    if rows and tiling.transposed:
        columns, rows = rows, columns
    width = tiling.lanes * tiling.vectors
    along = min(
        columns or shape.free[-1:], key=lambda loop: round(_waste(shape.extents[loop], width), 1)
    )
    lanes = min(tiling.lanes, 1 << (shape.extents[along].bit_length() - 1))
    vectors = min(tiling.vectors, ceil_div(shape.extents[along], lanes))
    steps.cut(along, [Part("lane", lanes, "vec"), Part("reg", vectors, "ilp")])
    if rows:
        down = min(rows, key=lambda loop: round(_waste(shape.extents[loop], tiling.rows), 1))
        steps.cut(down, [Part("reg", min(tiling.rows, shape.extents[down]), "ilp")])
    direct = [operand.order for operand in shape.operands if along not in operand.loops]
    summed = sorted(shape.summed, key=lambda n: [o.index(n) if n in o else -1 for o in direct])
    for loop in summed[-1:]:
        steps.cut(loop, [Part("step", min(tiling.unroll, shape.extents[loop]), "unr")])

    outer = steps.spread([loop for loop in shape.free if loop not in rows])
    sums = [part for loop in summed for part in (steps.blocks[loop], *steps.parts[loop])]
    registers = [part for loop in (*rows, along) for part in steps.parts[loop]]
    steps.nest([*outer, *(steps.blocks[n] for n in shape.free if n in rows), *sums, *registers])
    along_vectors = [n for n, operand in enumerate(shape.operands) if along in operand.loops]
    packed = [n for n in along_vectors if rows and shape.operands[n].loops.isdisjoint(rows)]
    for number in packed:
        fetch = steps.fetch(number, [*sums, *steps.parts[along]], outer, None)
        steps.arrange(fetch, [along], outer=len(fetch.axes) - len(fetch.loops))
    if packed and packed == along_vectors and steps.parts[along] and shape.plain:
        # A partial panel is then as fast as a full one, where it would else go lane by lane.
        return round_up_tiles(steps.kernel, steps.parts[along])
    return steps.kernel
