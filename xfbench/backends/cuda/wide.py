"""A match with a panel as `wgmma`, which only code for `sm_90a` may have."""

from collections.abc import Iterator
from itertools import count

from xfbench.backends.cfamily.ptx import asm_macro, bound, braces, fill_line, shared_address
from xfbench.backends.cfamily.scalars import Scalars
from xfbench.ir.affine import tidy
from xfbench.ir.expr import Access
from xfbench.ir.instructions import INSTRUCTIONS
from xfbench.lowering.emitted import Match, Panel
from xfbench.lowering.panels import PERIOD, rows_of, stride_of

#: The compiler defines this for `sm_90a`.
WIDE = "__CUDA_ARCH_FEAT_SM90_ALL"
#: It goes ahead of each barrier. Without it the instruction may miss what work items have written.
PROXY_FENCE = 'asm volatile("fence.proxy.async.shared::cta;" : : : "memory");'


def _descriptor(scalars: Scalars, panel: Panel) -> str:
    """The address and two strides, each in units of 16 bytes, and the swizzle of 128 bytes."""
    origin = tidy(panel.origin, scalars.kernel.integers)
    assert isinstance(origin, Access)
    stride = stride_of(scalars.kernel.arrays[origin.name], panel.across, panel.along) or PERIOD
    fields = 1 << 62 | PERIOD // 8 << 32 | stride // 8 << 16
    return f"{fields:#x}ul | ({shared_address(scalars, origin)} >> 4 & 0x3fff)"


def wide_lines(scalars: Scalars, match: Match, panel: Panel) -> Iterator[str]:
    """A block that loads the fragments of `a`, issues the instruction for each, and waits.

    All that is one statement, so that nothing can touch the sums while they are under way.
    """
    instruction, rows, numbers = INSTRUCTIONS[match.instruction], rows_of(match), count()
    registers = [f"xb_r{number}" for row in rows for number in row[0].a]
    yield "{"
    for fill in match.fills:
        names = [f"xb_r{next(numbers)}" for _ in range(fill.registers)]
        if not set(names).isdisjoint(registers):
            yield "  " + fill_line(scalars, instruction, fill, names)
    sums = [scalars.element(cell).code for row in rows for issue in row for cell in issue.sums]
    c, a = ([f"{x}{n}" for n in range(len(given))] for x, given in (("c", sums), ("a", registers)))
    numbers = count()
    parts = [[braces(numbers, len(names) // len(rows)) for _ in rows] for names in (c, a)]
    columns = len(rows[0]) * instruction.extents["n"]
    spelling, rest = instruction.wide.format(columns), f"%{next(numbers)}, 1, 1, 1"
    issued = (
        f"{spelling} {x}, {y}, {rest}, {panel.transposed:d}" for x, y in zip(*parts, strict=True)
    )
    after = "wgmma.commit_group.sync.aligned", "wgmma.wait_group.sync.aligned 0"
    text = "; ".join(["wgmma.fence.sync.aligned", *issued, *after])
    operands = f': {bound("+f", c)} : {bound("r", a)}, "l"(b) : "memory"'
    name = f"wg{instruction.name}.{len(rows)}x{columns}" + ".trans" * panel.transposed
    macro = asm_macro(scalars.helpers, name, [*c, *a, "b"], text, operands)
    yield f"  {macro}({', '.join([*sums, *registers, _descriptor(scalars, panel)])});"
    yield "}"
