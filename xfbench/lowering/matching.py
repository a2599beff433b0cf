"""The pass that puts instructions in the place of the nests that are tagged with them.

It only proposes: the audit checks each match.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from itertools import product as pairs

import numpy as np

from xfbench.errors import CodegenError
from xfbench.ir.affine import simplify
from xfbench.ir.expr import ZERO, Access, Cast, Const, Expr, Var
from xfbench.ir.instructions import INSTRUCTIONS, LANES, LOADS, Fragment, Instruction, Load
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LOCAL_AXES, Mark
from xfbench.ir.traverse import rewrite
from xfbench.lowering.emitted import (
    Fill,
    For,
    Function,
    Issue,
    Match,
    Node,
    Panel,
    expressions_of,
    map_bodies,
)
from xfbench.lowering.panels import check_panel, rows_of
from xfbench.lowering.products import (
    HOLE,
    Mismatch,
    Product,
    Spread,
    Table,
    Warps,
    elements,
    require,
    sources,
)

#: Fewer columns do not repay the wait for an instruction of four warps.
_LEAST_WIDE = 64


def match_wide_instructions(kernel: Kernel, function: Function) -> Function:
    """As `match_instructions`, with a panel wherever one will do."""
    return match_instructions(kernel, function, wide=True)


def match_instructions(kernel: Kernel, function: Function, wide: bool = False) -> Function:
    """`function` with a `Match` on each marked loop. Copies for partial tiles may stay plain."""
    reasons: dict[str, str] = {}
    matched: set[str] = set()

    def visit(node: Node, around: tuple[Expr, ...]) -> Node:
        if not (isinstance(node, For) and isinstance(tag := kernel.tags.get(node.loop), Mark)):
            inside = *around, *expressions_of(node)
            return map_bodies(node, lambda body: (visit(inner, inside) for inner in body))
        try:
            warps = Warps(kernel, function)
            for part in around:
                require(warps.is_uniform(part), f"`{part}` may differ between the lanes of a warp")
            node = replace(node, match=_match(warps, node, INSTRUCTIONS[tag], wide, around))
            matched.add(node.loop)
        except Mismatch as mismatch:
            reasons.setdefault(node.loop, str(mismatch))
        return node

    body = tuple(visit(node, ()) for node in function.body)
    for loop in (loop for loop in reasons if loop not in matched):
        raise CodegenError(f"{loop!r} is tagged {kernel.tags[loop]}, but {reasons[loop]}.")
    return replace(function, body=body)


def _match(
    warps: Warps, loop: For, instruction: Instruction, wide: bool, around: Sequence[Expr]
) -> Match:
    product = Product(warps, loop, instruction)
    factors = [warps.spread(factor, product.terms) for factor in product.factors]
    for swapped in (False, True):
        a, b = factors[::-1] if swapped else factors
        if not (_is_shared(a, instruction, instruction.a) and _is_shared(b, instruction)):
            continue
        tiles = list(_tiles(instruction, a, b))
        fills: list[Fill] = []
        numbers = [
            _fragments(warps, instruction, fragment, factor, tiles, fills)
            for fragment, factor in ((instruction.a, a), (instruction.b, b))
        ]
        cells = product.cells
        sums = [
            tuple(_access(_written(warps, cells.template, cells.table[:, :, n, 0])) for n in tile)
            for tile in tiles
        ]
        issues = tuple(map(Issue, sums, *numbers))
        match = Match(instruction.name, swapped, product.reached, tuple(fills), issues)
        return replace(match, panel=_panel(warps, match, b, tiles, around)) if wide else match
    rows, columns = (_spelt(instruction, axis) for axis in (0, 1))
    raise Mismatch(
        f"one factor may depend on the lane only through `{rows}`, and the other only through "
        f"`{columns}`. tensorize arranges that"
    )


def _panel(
    warps: Warps, match: Match, b: Spread, tiles: Sequence[Sequence[int]], around: Sequence[Expr]
) -> Panel | None:
    columns = len(rows_of(match)[0]) * INSTRUCTIONS[match.instruction].extents["n"]
    stored = b.template.operand if isinstance(b.template, Cast) else None
    if columns < _LEAST_WIDE or not isinstance(stored, Access):
        return None
    firsts = b.table[:, :1, tiles[0][0], 0].repeat(LANES, 1)
    for axes, transposed in pairs(permutations(range(len(stored.indices)), 2), (True, False)):
        with suppress(Mismatch):
            panel = Panel(_access(_written(warps, stored, firsts)), axes[0], axes[1], transposed)
            check_panel(warps, match, panel, b, tiles, around)
            return panel
    return None


def _spelt(instruction: Instruction, axis: int) -> Expr:
    place = instruction.c.place[axis]
    return simplify(rewrite(place, lambda node: ZERO if node == Var("slot") else node))


def _access(expr: Expr) -> Access:
    assert isinstance(expr, Access)
    return expr


def _is_shared(factor: Spread, instruction: Instruction, fragment: Fragment | None = None) -> bool:
    """Whether the lanes for which the instruction has one element of a factor all want the same."""
    holders = sources(instruction, fragment or instruction.b)[0][:, 0, 0].tolist()
    return np.array_equal(factor.table, factor.table[:, [holders.index(n) for n in holders]])


def _ranks(keys: Sequence[tuple[int, ...]]) -> list[int]:
    order = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return [order[key] for key in keys]


def _tiles(instruction: Instruction, *factors: Spread) -> Iterator[list[int]]:
    """The points in sets, one point for each slot of the sums, that one instruction can serve.

    Any rows and columns make a tile. Neighbours are taken, since `ldmatrix` needs that.
    """
    rows, columns = (
        _ranks([tuple(x.table[:, :, n, 0].ravel().tolist()) for n in range(x.table.shape[2])])
        for x in factors
    )
    left: dict[tuple[int, int], list[int]] = {}
    for point, at in sorted(enumerate(zip(rows, columns, strict=True)), key=lambda each: each[1]):
        left.setdefault(at, []).append(point)
    down, across = (_ranks([(n,) for n in axis[0]]) for axis in elements(instruction.c))
    height, width = max(down) + 1, max(across) + 1
    while free := [at for at, points in left.items() if points]:
        own = [row for row, column in free if column == free[0][1]][:height]
        others = [column for row, column in free if row == free[0][0]][:width]
        require(
            sum(at in free for at in pairs(own, others)) == height * width,
            f"the sums of a lane must come in tiles of {height} x {width}, so a matrix "
            "must be as large as the instruction's",
        )
        yield [
            left[own[row], others[column]].pop() for row, column in zip(down, across, strict=True)
        ]


def _fragments(
    warps: Warps,
    instruction: Instruction,
    fragment: Fragment,
    factor: Spread,
    tiles: Sequence[Sequence[int]],
    fills: list[Fill],
) -> list[tuple[int, ...]]:
    """The registers that hold `factor` for each tile. What loads them is added to `fills`."""
    lanes, slots = sources(instruction, fragment)
    first = sum(fill.registers for fill in fills)
    known: dict[bytes, int] = {}
    registers: list[Table] = []
    found = []
    for tile in tiles:
        wanted = factor.table[:, :, tile]
        held = np.empty((len(wanted), LANES, fragment.slots, wanted.shape[-1]), np.int64)
        held[:, lanes, slots] = wanted
        require(np.array_equal(held[:, lanes, slots], wanted), "its sums share no factors")
        parts = np.split(held, fragment.slots // fragment.packing, 2)
        for part in parts:
            if known.setdefault(part.tobytes(), len(registers)) == len(registers):
                registers.append(part)
        found.append(tuple(first + known[part.tobytes()] for part in parts))
    while registers:
        fills.append(_fill(warps, fragment, factor.template, registers))
        del registers[: fills[-1].registers]
    return found


def _fill(warps: Warps, fragment: Fragment, template: Expr, registers: Sequence[Table]) -> Fill:
    """The widest load of the first of `registers`."""
    stored = template.operand if isinstance(template, Cast) else None
    if isinstance(stored, Access) and stored.dtype == fragment.dtype:
        for load, axis in pairs(LOADS.values(), reversed(range(len(stored.indices)))):
            wanted = np.concatenate(registers[: load.d.slots // load.d.packing], 2)
            with suppress(Mismatch):
                require(wanted.shape[2] == load.d.slots, "too few registers are left")
                return Fill((_row(warps, load, stored, axis, wanted),), load.name, axis)
    slots = range(fragment.packing)
    return Fill(tuple(_written(warps, template, registers[0][:, :, slot]) for slot in slots))


def _row(warps: Warps, load: Load, template: Access, axis: int, wanted: Table) -> Access:
    """The element whose address each lane gives, so that `load` brings what is `wanted`."""
    count = len(load.d.holders) // load.run
    lanes, slots = np.transpose([load.d.holders[lane % count, 0] for lane in range(LANES)])
    start = _access(_written(warps, template, wanted[:, lanes, slots]))
    rows = warps.rows(load, start, axis)
    require(np.array_equal(rows.table[:, :, :, 0], wanted), "the rows lie otherwise")
    return start


def _written(warps: Warps, template: Expr, table: Table) -> Expr:
    """`template` with expressions in the ids for its holes. `table` is by warp, lane and hole."""
    fitted = (_fitted(warps, table[..., hole].ravel()) for hole in range(table.shape[-1]))
    return rewrite(template, lambda node: next(fitted) if node == HOLE else node)


def _fitted(warps: Warps, values: Table) -> Expr:
    """A sum over the digits of a work item's number that gives these values."""
    named = {value: name for name, value in reversed([*warps.function.definitions.items()])}
    ids = [named.get(Var(axis), axis) for axis in LOCAL_AXES]
    ranges = {name: (0, length - 1) for name, length in zip(ids, warps.shape, strict=True)}
    number: Expr = ZERO
    for name, length in reversed([*zip(ids, warps.shape, strict=True)]):
        number = number * length + (Var(name) if length > 1 else ZERO)
    total: Expr = Const(int(values[0]))
    left, stride, items = values - values[0], 1, np.arange(len(values))
    while left.any():
        digits = left[::stride]
        even = np.cumprod(digits == digits[1 % len(digits)] * np.arange(len(digits))).sum()
        length = max(n for n in range(1, even + 1) if len(digits) % n == 0)
        require(length > 1, "an index follows the work items in no even steps")
        total += int(digits[1]) * (number // stride % length)
        left, stride = left - digits[1] * (items // stride % length), stride * length
    return simplify(total, ranges)
