"""When four warps can take their second factor straight from local memory, as `wgmma` does.

The core trusts this description. Each warp has the fragments `a` and `c` of its own instruction,
for a row of tiles side by side. All four multiply by one panel, of which they give the first
element. The hardware finds the others at rows of 128 bytes, with a fixed stride to the next 128
bytes of a row, and then swizzles: bits 4 to 6 of an address take an exclusive or with bits 7 to 9.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from xfbench.caching import cached
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import TRUE, Cast, Expr, Var
from xfbench.ir.instructions import INSTRUCTIONS, LANES
from xfbench.ir.traverse import accesses
from xfbench.lowering.emitted import Issue, Match, Panel
from xfbench.lowering.products import Spread, Warps, elements, offsets, require

WARPS = 4
#: In elements of 2 bytes: a row, and the 8 rows after which the swizzle repeats.
ROW, PERIOD = 64, 512
_MOST_COLUMNS = 256


def rows_of(match: Match) -> list[list[Issue]]:
    """The issues that share their first factor."""
    rows: dict[tuple[int, ...], list[Issue]] = {}
    for issue in match.issues:
        rows.setdefault(issue.a, []).append(issue)
    return list(rows.values())


@cached(64)
def stride_of(array: Array, across: int, along: int) -> int | None:
    """The elements from one piece of a row to the next, if the layout is the hardware's."""
    if (found := offsets(array)) is None or array.dtype.itemsize != 2:
        return None
    plain = np.moveaxis(found ^ (found >> 3 & 56), (across, along), (-2, -1))
    starts, (rows, columns) = plain[..., :1, :1], np.indices(plain.shape[-2:], sparse=True)
    stride = int((plain - starts)[..., 0, ROW].flat[0]) if plain.shape[-1] > ROW else 0
    is_same = (plain == starts + columns // ROW * stride + ROW * rows + columns % ROW).all()
    return stride if is_same and not (starts % PERIOD).any() and not stride % PERIOD else None


def check_panel(
    warps: Warps,
    match: Match,
    panel: Panel,
    factor: Spread,
    points: Sequence[Sequence[int]],
    around: Iterable[Expr],
) -> None:
    """Raise `Mismatch` unless `panel` has the terms of `factor` for each issue, at its `points`."""
    instruction, origin = INSTRUCTIONS[match.instruction], panel.origin
    array, rows = warps.kernel.arrays[origin.name], rows_of(match)
    require(instruction.wide and match.reached == TRUE, "it has no form for four warps")
    require(len(factor.table) % WARPS == 0, "its warps do not come in fours")
    require(
        all(warps.is_uniform(x, count=WARPS) for x in around), "four warps may not come together"
    )
    is_tile = array.space is Space.LOCAL and array.dtype == instruction.a.dtype
    require(is_tile and not accesses(origin)[1:], "the panel is no tile in local memory")
    axes = panel.across, panel.along
    require(len({*axes} & {*range(len(array.shape))}) == 2, "the panel lies along no axes")
    require(stride_of(array, *axes) is not None, "the tile has another layout than a panel's")

    depth, width = instruction.extents["k"], instruction.extents["n"]
    columns, run = width * len(rows[0]), ROW if panel.transposed else depth
    is_whole = columns <= _MOST_COLUMNS and not (panel.transposed and columns % ROW)
    require(is_whole and all(len(row) == len(rows[0]) for row in rows), "it has no such width")
    starts = zip((origin.indices[axis] for axis in axes), (PERIOD // ROW, run), strict=True)
    require(all(warps.is_multiple(*pair) for pair in starts), "the panel is not aligned")
    indices = list(origin.indices)
    for axis, name in zip(axes, "kn" if panel.transposed else "nk", strict=True):
        indices[axis] += Var(f"#{name}")
    whole = warps.spread(array.at(*indices), {"#n": np.c_[:columns], "#k": np.arange(depth)})
    require(whole.is_shared_by(WARPS * LANES), "its warps have different panels")
    require(
        Cast(instruction.c.dtype, whole.template, True) == factor.template, "a factor is another"
    )
    own = elements(instruction.c)[1]
    for issue, tile in zip(match.issues, points, strict=True):
        place = next(row for row in rows if issue in row).index(issue)
        same = np.array_equal(whole.table[:, 0, width * place + own], factor.table[:, :, tile])
        require(same, "the panel holds another element than the nest multiplies")
