"""Whether a hardware instruction does what the nest that it replaces does.

The rest of the audit reads the nest. What is left to show is that all lanes of a warp come to it
together, and that the instruction adds the same products to the same cells, each once.

A lane loads factors that other lanes read in the nest. Those reads are in bounds and initialised.
Each factor is read by several lanes, so a write to it is another work item's for one of them, and a
barrier parts the two. It then parts the write from the whole warp, as the nest holds no barrier.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from xfbench.ir.expr import Access, Cast
from xfbench.ir.instructions import INSTRUCTIONS, LOADS, Instruction
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import (
    Code,
    Fill,
    For,
    Function,
    Items,
    Match,
    Node,
    expressions_of,
    walk,
)
from xfbench.lowering.panels import check_panel
from xfbench.lowering.products import Mismatch, Product, Spread, Warps, require, sources
from xfbench.verify.core.emitted.audit import Unaudited
from xfbench.verify.core.notes import REASSOCIATED, Note, Rounding


def check_instructions(code: Code) -> Iterator[Note]:
    """The matches of `code` that do not hold, and what those that do mean for rounding."""
    lines = {id(node): line for node, (line, _) in zip(walk(code.body), code.spans, strict=True)}
    for loop, around in _matched(code.body, ()):
        assert loop.match is not None
        try:
            instruction = _check(code.program.kernel, loop, loop.match, around)
        except Mismatch as mismatch:
            yield Unaudited("instruction", (lines[id(loop)], str(mismatch)))
            continue
        yield REASSOCIATED
        if instruction.precision:
            yield Rounding(instruction.lossy, instruction.precision)


def _matched(
    body: Iterable[Node], around: tuple[Node, ...]
) -> Iterator[tuple[For, tuple[Node, ...]]]:
    for node in body:
        if isinstance(node, For) and node.match:
            yield node, around
        inside = *getattr(node, "body", ()), *getattr(node, "otherwise", ())
        yield from _matched(inside, (*around, node))


def _check(kernel: Kernel, loop: For, match: Match, around: tuple[Node, ...]) -> Instruction:
    functions = [node for node in around if isinstance(node, Function)]
    require(functions and match.instruction in INSTRUCTIONS, "there is no such instruction")
    warps, instruction = Warps(kernel, functions[0]), INSTRUCTIONS[match.instruction]
    for node in around:
        together = not isinstance(node, Items) and all(map(warps.is_uniform, expressions_of(node)))
        require(together, "the lanes of a warp may not come to it together")
    product = Product(warps, loop, instruction)
    require(match.reached == product.reached, "it is issued under another condition")
    factors = [warps.spread(x, product.terms) for x in product.factors[:: 1 - 2 * match.swapped]]
    held = [register for fill in match.fills for register in _registers(warps, fill, instruction)]
    used = {number for issue in match.issues for number in (*issue.a, *issue.b)}
    require(used == set(range(len(held))), "its registers are not those that are loaded")

    cells = product.cells
    owed = {cells.table[:, :, n].tobytes(): n for n in range(cells.table.shape[2])}
    tiles = []
    for issue in match.issues:
        sums = [warps.spread(cell) for cell in issue.sums]
        points = [owed.pop(s.table.tobytes(), -1) for s in sums if s.template == cells.template]
        require(len(points) == len(sums) == instruction.c.slots, "it adds to other cells")
        require(-1 not in points, "it adds to other cells, or to one twice")
        tiles.append(points)
        fragments = (instruction.a, issue.a), (instruction.b, issue.b)
        for factor, (fragment, numbers) in zip(factors, fragments, strict=True):
            registers = [held[number] for number in numbers]
            require(all(r.template == factor.template for r in registers), "a factor is another")
            require(len(numbers) * fragment.packing == fragment.slots, "a fragment is not whole")
            table = np.concatenate([register.table[:, :, :, 0] for register in registers], 2)
            lanes, slots = sources(instruction, fragment)
            same = np.array_equal(table[:, lanes, slots], factor.table[:, :, points])
            require(same, "a lane holds another element than the nest multiplies")
    require(not owed, "it leaves out a sum")
    if match.panel:
        limits = (part for node in around for part in expressions_of(node))
        check_panel(warps, match, match.panel, factors[1], tiles, limits)
    return instruction


def _registers(warps: Warps, fill: Fill, instruction: Instruction) -> list[Spread]:
    """What each register of `fill` holds, in the type of the sums. The slots are on axis 2."""
    packing = instruction.a.packing
    if not fill.load:
        values = [warps.spread(value) for value in fill.values]
        require(len(values) == packing, "a register is not full")
        require(all(v.template == values[0].template for v in values), "a factor is another")
        return [Spread(values[0].template, np.concatenate([v.table for v in values], 2))]
    require(fill.load in LOADS and len(fill.values) == 1, "there is no such load")
    load, start = LOADS[fill.load], fill.values[0]
    # The bits go into the register as they are.
    if not (isinstance(start, Access) and start.dtype == instruction.a.dtype):
        raise Mismatch("a row has another type")
    require(load.d.packing == packing, "a row has another type")
    rows = warps.rows(load, start, fill.axis)
    widened = Cast(instruction.c.dtype, rows.template, True)
    return [Spread(widened, part) for part in np.split(rows.table, load.d.slots // packing, 2)]
