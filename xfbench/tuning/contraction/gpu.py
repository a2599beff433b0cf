"""The GPU form: tiles in local memory, and a tile of the result in each work item's registers."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xfbench.ir.expr import Access
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LOCAL_AXES
from xfbench.ir.traverse import free_variables
from xfbench.transforms import placement
from xfbench.transforms.layout import pad_array
from xfbench.transforms.pipelining import double_buffer, fetch_ahead
from xfbench.transforms.precomputing import precompute
from xfbench.transforms.splitting import join_inames
from xfbench.tuning.contraction.cutting import Fetch, Part, Schedule, ceil_div
from xfbench.tuning.contraction.shape import Contraction, constant_extent

#: Local memory is read fastest in pieces of this many bytes.
_VECTOR_BYTES = 16
#: A fetch takes at most this many turns of the work-group if it is unrolled.
_UNROLLED_TURNS = 32


@dataclass(frozen=True)
class GpuTiling:
    """The choices of the GPU form. Columns are the side along which the result is contiguous.

    Attributes:
        column_items, row_items: The work items of a group along each side.
        columns, rows: The results of one work item along each side.
        depth: The number of terms of the sum in a tile.
        buffers: With 2, the next tiles are loaded into registers during the work on these. With 3,
            local memory is double too.
        load_width: The number of neighbouring elements that a work item loads at once.
        warp_columns: If less than `column_items`, how many of them lie along `l.0`.
    """

    column_items: int = 16
    row_items: int = 16
    columns: int = 8
    rows: int = 8
    depth: int = 16
    buffers: int = 3
    load_width: int = 1
    warp_columns: int = 32


Plan = dict[str, list[Part]]


def _even(extent: int, most: int) -> int:
    """A tile length of at most `most` that leaves little of the last tile empty."""
    lengths = range(min(most, extent), min(most, extent) // 2, -1)
    return min(lengths, key=lambda n: ceil_div(extent, n) * (n + 1)) if extent < 8 * most else most


def _lanes(shape: Contraction, results: int) -> int:
    return math.gcd(results, max(_VECTOR_BYTES // shape.itemsize, 1))


def _plan_side(
    shape: Contraction, plan: Plan, loops: Sequence[str], items: int, results: int, axis: str
) -> int:
    """Share out work items and registers among the loops of a side. Gives the items placed."""
    first = loops[0]
    extent = shape.extents[first]
    lanes = _lanes(shape, results) if len(loops) == 1 or extent % _lanes(shape, results) == 0 else 1
    lanes = min(lanes, 2 ** int(math.log2(extent)))
    registers = results // lanes
    on_first = len(loops) == 1 or (
        extent >= lanes * items * registers and not _wants_tile(shape, loops[1])
    )
    mine = min(registers, ceil_div(extent, lanes)) if on_first else 1
    placed = _even(ceil_div(extent, lanes * mine), items)
    lane = Part("lane", lanes, "vec" if axis == "l.0" else "ilp")
    plan[first] = [lane, Part("item", placed, axis), Part("reg", mine, "ilp")]
    registers //= mine
    for loop in loops[1:]:
        length = _even(shape.extents[loop], max(registers, 1))
        plan[loop] = [Part("reg", length, "ilp")]
        registers //= length
    return placed


def _wants_tile(shape: Contraction, loop: str) -> bool:
    """Whether an operand is contiguous along `loop`, so that a fetch should run along it."""
    return any(operand.order[-1:] == (loop,) for operand in shape.operands)


def _tile_length(parts: Sequence[Part]) -> int:
    return math.prod(part.length for part in parts)


def _plan_free(shape: Contraction, tiling: GpuTiling) -> Plan:
    columns, rows = shape.sides()
    fastest = next(
        (loop for loop in reversed(shape.free) if shape.extents[loop] > 1), shape.free[-1]
    )
    # Work items along l.0 write neighbouring results, even if that reuses nothing.
    columns = [
        fastest,
        *sorted((n for n in columns if n != fastest), key=lambda n: not _wants_tile(shape, n)),
    ]
    rows = sorted(rows, key=lambda loop: not _wants_tile(shape, loop))
    total = tiling.column_items * tiling.row_items
    plan: Plan = {loop: [] for loop in shape.free}
    if not rows:
        placed = _plan_side(
            shape, plan, columns, total, tiling.columns if len(columns) > 1 else 1, "l.0"
        )
    else:
        placed = _plan_side(shape, plan, columns, tiling.column_items, tiling.columns, "l.0")
        items = total // placed if len(columns) == 1 else tiling.row_items
        placed *= _plan_side(shape, plan, rows, items, tiling.rows, "l.1")
    lane, item, register = plan[fastest]
    if total // placed > 1:
        # Short loops leave work items over, which take a further loop of the smaller side.
        sides = sorted(
            (columns, rows), key=lambda side: math.prod(_tile_length(plan[n]) for n in side)
        )
        left = {
            n: ceil_div(shape.extents[n], _tile_length(plan[n]))
            for n in (*sides[0], *sides[1], *shape.free)
        }
        if loop := next((n for n, count in left.items() if count > 1), None):
            plan[loop].append(Part("team", _even(left[loop], total // placed), "l.2"))
    elif item.length > tiling.warp_columns and item.length % tiling.warp_columns == 0:
        team = Part("team", item.length // tiling.warp_columns, "l.2")
        plan[fastest] = [lane, replace(item, length=tiling.warp_columns), register, team]
    return plan


def _plan_summed(shape: Contraction, depth: int) -> dict[str, int]:
    """The tile length of each summed loop. Those that operands are contiguous along come first."""
    short = [loop for loop in shape.summed if shape.extents[loop] <= 4]
    lengths = {loop: shape.extents[loop] if loop in short else 1 for loop in shape.summed}
    long = sorted((n for n in shape.summed if n not in short), key=lambda n: -shape.extents[n])
    chosen = [loop for loop in long if _wants_tile(shape, loop)][:2] or long[:1]
    depth = max(depth // shape.volume(short), 1)
    for loop in chosen:
        share = depth if loop == chosen[-1] else 2 ** math.ceil(math.log2(depth) / 2)
        lengths[loop] = _even(shape.extents[loop], share)
        depth = max(depth // lengths[loop], 1)
    return lengths


def _staged(shape: Contraction) -> list[int]:
    """The operands that go through local memory: all that vary with a summed loop."""
    return [
        n for n, operand in enumerate(shape.operands) if operand.loops.intersection(shape.summed)
    ]


def local_bytes(shape: Contraction, tiling: GpuTiling) -> int:
    """About how much local memory a tiling needs, padding included."""
    lengths = {loop: _tile_length(parts) for loop, parts in _plan_free(shape, tiling).items()}
    lengths |= _plan_summed(shape, tiling.depth)
    elements = sum(
        math.prod(lengths[loop] for loop in shape.operands[n].loops) for n in _staged(shape)
    )
    return int(1.13 * elements * shape.itemsize * (2 if tiling.buffers == 3 else 1))


def _shares(lengths: Sequence[int], group: Sequence[Part]) -> list[list[Part]] | None:
    """The axes of the group that each axis of a tile takes; None if work items would be idle.

    This spares the divisions that a joined loop needs. `l.0` goes along the last axis.
    """
    best, fewest = None, math.floor(1.15 * ceil_div(math.prod(lengths), _tile_length(group))) + 1
    for choice in itertools.product(reversed(range(len(lengths))), repeat=len(group)):
        shares = [
            [p for p, c in zip(group, choice, strict=True) if c == n] for n in range(len(lengths))
        ]
        turns = math.prod(
            ceil_div(n, _tile_length(s)) for n, s in zip(lengths, shares, strict=True)
        )
        run = _tile_length(shares[-1]) if group and group[0] in shares[-1] else 0
        if turns < fewest and run >= min(8, lengths[-1]):
            best, fewest = shares, turns
    return best


class _Builder(Schedule):
    """Applies a tiling."""

    def share_out(self, fetch: Fetch, number: int, group: Sequence[Part], width: int) -> list[str]:
        """Spread a fetch over the group in memory order. Gives the loops of each work item."""
        statement = self.kernel.statement(fetch.statement)
        lengths = {n: constant_extent(self.kernel, statement, n) or 1 for n in fetch.loops}
        own = list(statement.reduction_loops)
        loops, operand = list(fetch.loops), self.shape.operands[number]
        if operand.computed:
            # Along these the largest array is read again, which registers should serve.
            axes = zip(statement.target.indices, fetch.axes, strict=True)
            again = {
                n
                for index, axis in axes
                if axis.isdisjoint(operand.order)
                for n in free_variables(index)
            }
            own += [loop for loop in loops[:-1] if loop in again and lengths[loop] <= 4]
        loops = [loop for loop in loops if loop not in own]
        if not loops:
            return own
        lanes: list[str] = []
        if width > 1 and not operand.computed and lengths[loops[-1]] % width == 0:
            length = lengths[loops[-1]] // width
            loops[-1], lanes = self.split(
                loops[-1], [Part("lane", width, "vec")], fetch.tile, "vector"
            )
            lengths[loops[-1]] = length
        shares = _shares([lengths[loop] for loop in loops], group)
        if shares is None and len(loops) > 1:
            flat = self.fresh(f"{fetch.tile}_flat")
            self.nest([*loops, *own])
            self.kernel = join_inames(self.kernel, loops, flat)
            lengths[flat], loops = math.prod(lengths[loop] for loop in loops), [flat]
        pairs = list(zip(loops, shares or [group], strict=True))
        turns = [self.split(loop, parts, loop, "turn")[0] for loop, parts in pairs]
        count = math.prod(ceil_div(lengths[loop], _tile_length(parts)) for loop, parts in pairs)
        self.tag(dict.fromkeys([*own, *turns] if count <= _UNROLLED_TURNS else own, "unr"))
        return [*turns, *lanes] if count <= _UNROLLED_TURNS and not own else []

    def through_registers(self, fetch: Fetch, loops: Sequence[str]) -> str | None:
        """Load what a work item copies into registers first."""
        value = self.kernel.statement(fetch.statement).value
        if not (loops and isinstance(value, Access)):
            return None
        name = self.fresh(f"{value.name}_next")
        names = [self.fresh(f"{name}_{number}") for number in range(len(loops))]
        self.kernel = precompute(
            self.kernel,
            value.name,
            loops,
            within=f"id:{fetch.statement}",
            storage_axes=loops,
            temporary_name=name,
            precompute_inames=names,
            storage_axis_to_tag={
                n: self.kernel.tags[old] for n, old in zip(names, loops, strict=True)
            },
            temporary_address_space="private",
            compute_insn_id=placement.fresh_id(self.kernel, f"load_{value.name}"),
        )
        return name


def tile_for_gpu(kernel: Kernel, shape: Contraction, tiling: GpuTiling) -> Kernel:
    """Apply the GPU form to one contraction."""
    steps = _Builder(kernel, shape)
    plan, depths = _plan_free(shape, tiling), _plan_summed(shape, tiling.depth)
    for loop, parts in plan.items():
        steps.cut(loop, parts)
    for loop, length in depths.items():
        steps.cut(loop, [Part("step", length, "unr")])
    summed = sorted(shape.summed, key=steps.count)
    outer = [*steps.spread(shape.free), *(steps.blocks[loop] for loop in summed)]
    within = [part for loop in (*shape.free, *shape.summed) for part in steps.parts[loop]]
    tags = steps.kernel.tags
    steps.nest(
        [*outer, *sorted(within, key=lambda n: {"unr": 1, "ilp": 2, "vec": 3}.get(tags[n], 0))]
    )

    items = [
        (part, loop) for loop, parts in plan.items() for part in parts if part.tag in LOCAL_AXES
    ]
    items = sorted(
        (item for item in items if item[0].length > 1), key=lambda item: str(item[0].tag)
    )
    group = [replace(part, role=role) for (part, _), role in zip(items, "xyz", strict=False)]
    tiles, registers = [], []
    for number in _staged(shape):
        fetch = steps.fetch(number, within, outer, "local")
        if steps.arrange(fetch, [loop for _, loop in items]):
            # The fetch writes down columns, which would else all lie in one bank.
            steps.kernel = pad_array(
                steps.kernel, fetch.tile, max(_VECTOR_BYTES // shape.itemsize, 1)
            )
        own = steps.share_out(fetch, number, group, tiling.load_width)
        tiles.append(fetch.tile)
        if tiling.buffers > 1 and steps.count(summed[-1]) > 1:
            registers += filter(None, [steps.through_registers(fetch, own)])
    if registers:
        steps.kernel = fetch_ahead(steps.kernel, registers, outer[-1])
    if tiles and tiling.buffers == 3 and steps.count(summed[-1]) > 1:
        steps.kernel = double_buffer(steps.kernel, tiles, outer[-1], ahead=False)
    return steps.kernel
