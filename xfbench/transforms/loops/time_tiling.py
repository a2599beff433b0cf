"""Tiling a stencil in time."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from operator import mul

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.affine import simplify
from xfbench.ir.expr import ZERO, Expr, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.steps import transform
from xfbench.ir.tags import GROUP_AXES
from xfbench.ir.traverse import free_variables
from xfbench.transforms.arguments import LoopName, known_loop, whole_number
from xfbench.transforms.loops.rescheduling import rescheduled
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.loops.stencils import Stencil, slope
from xfbench.transforms.loops.tagging import with_tags
from xfbench.transforms.memory.overlapping import overlapped

_METHODS = ("overlapped", "skewed")
#: Skewed tiles of a few arrays fit a core's second-level cache, with rows long enough for vectors.
_SKEWED_TILES = {1: (4096,), 2: (32, 512), 3: (16, 16, 128)}


@transform
def tile_time(
    kernel: Kernel,
    time: LoopName,
    steps: int,
    tile: int | Sequence[int] | None = None,
    method: str = "overlapped",
    group: int | Sequence[int] | None = None,
    lanes: int = 1,
) -> Kernel:
    """Run several time steps of a stencil on one tile of its grid, while that is in fast memory.

    The grid has 1 to 3 axes. The sweeps may go back and forth between arrays, or fill an array
    with an axis for time. Cells that no sweep writes are kept. The result is tagged throughout.

    An overlapped tile is a work-group's. It loads the tile and a halo into local memory, and
    computes what it needs of its neighbours' points again. Launches come in pairs: the first
    leaves an array `A` in `A_next`, and the second brings it back. This suits a GPU.

    Skewed tiles lean back by the stencil's radius in each step, so nothing is computed twice and
    sweeps may work in place. Each launch runs a wavefront of them, a work item each. This suits
    a CPU.

    Args:
        time: The loop over time steps. It must be outermost, and no loop in it may have a tag.
        steps: How many of its iterations a tile runs.
        tile: A tile's length along each axis of the grid, or one for all. By default an
            overlapped tile takes 32 kB of local memory with its halo.
        method: `"overlapped"` or `"skewed"`.
        group: The work items along each axis of an overlapped tile; by default 256 in all.
        lanes: Run the rows of a skewed tile as vectors of this length. OpenCL on a CPU needs that.

    Example:
        `tile_time(k, "t", 4, 64, "skewed")` turns

            for t
              for i
                B[i] = A[i - 1] + A[i + 1]
              for j
                A[j] = B[j - 1] + B[j + 1]

        into

            for wave
              for t_outer  [g.0]
                for t        # 4 steps
                  for i      # 64 points, from 64*(wave - t_outer) - 2*t
                    B[i] = A[i - 1] + A[i + 1]
                  for j      # from one point further back
                    A[j] = B[j - 1] + B[j + 1]
    """
    loop, count = known_loop(kernel, time), whole_number(steps, "The number of steps", 1)
    if not isinstance(method, str) or method not in _METHODS:
        raise TransformError(unknown_name("method", method, _METHODS))
    stencil = Stencil(kernel, loop)
    width = whole_number(lanes, "The number of lanes", 1)
    if method == "overlapped":
        if width > 1:
            raise TransformError("Work items share an overlapped tile. Give `group`, not `lanes`.")
        lengths, items = _per_axis(tile, "tile", stencil, 1), _per_axis(group, "group", stencil, 1)
        return overlapped(kernel, stencil, count, lengths, items)
    if group is not None:
        raise TransformError("One work item runs a skewed tile. Give `lanes`, not `group`.")
    lengths = _per_axis(tile, "tile", stencil, 2)
    kernel = _skewed(kernel, stencil, count, lengths or _SKEWED_TILES[stencil.rank])
    return _vectorized(kernel, stencil, width) if width > 1 else kernel


def _vectorized(kernel: Kernel, stencil: Stencil, lanes: int) -> Kernel:
    for need in stencil.distances:
        is_in_row = need.points[-1] and not (need.steps or any(need.points[:-1]))
        if is_in_row and need.source >= need.sink:
            raise TransformError(
                f"{stencil.sweeps[need.sink].statements[-1].id!r} depends on other points of its "
                "row, so that cannot run in lanes."
            )
    rows: dict[str, list[str]] = {}
    for sweep, point in zip(stencil.sweeps, stencil.points, strict=True):
        for loop in [loop for loop in sweep.loops if loop in free_variables(point[-1])][-1:]:
            rows.setdefault(loop, []).extend(f"id:{s.id}" for s in sweep.statements)
    for loop, ids in rows.items():
        kernel = split_iname(kernel, loop, lanes, inner_tag="vec", within=" or ".join(ids))
    return kernel


def _per_axis(given: object, what: str, stencil: Stencil, least: int) -> list[int] | None:
    if given is None:
        return None
    lengths = given if isinstance(given, list | tuple) else [given] * stencil.rank
    if len(lengths) != stencil.rank:
        raise TransformError(
            f"`{what}` needs one length for each axis of the grid, which has {stencil.rank}, "
            f"and is {given!r}."
        )
    return [whole_number(length, f"Each length of `{what}`", least) for length in lengths]


def _dot(factors: Sequence[int], points: Sequence[int]) -> int:
    return sum(map(mul, factors, points))


def _hyperplane(stencil: Stencil, axis: int) -> list[Expr]:
    """For each sweep, a coordinate like that of `axis` along which no dependence falls back.

    A sweep in place needs multiples of the outer axes too.
    """
    needs = stencil.distances
    reach = max((abs(need.points[axis]) for need in needs), default=0)
    for outer in sorted(product(range(2 * reach**2 + 1), repeat=axis), key=sum):
        factors = (*outer, 1)
        if found := slope(needs, partial(_dot, factors), [0] * len(stencil.sweeps)):
            leaning = found[0] * Var(stencil.time)
            return [
                simplify(sum(map(mul, factors, point), leaning) + shift)
                for point, shift in zip(stencil.points, found[1], strict=True)
            ]
    raise stencil.refusal("a sweep in place runs against the order of the grid's axes")


def _skewed(kernel: Kernel, stencil: Stencil, steps: int, lengths: Sequence[int]) -> Kernel:
    taken = kernel.names()
    wave = fresh_name("wave", taken)
    tiles = {
        fresh_name(f"{stencil.time}_outer", taken): [Var(stencil.time) // steps]
        * len(stencil.sweeps)
    }
    waiting = list(tiles)
    for axis, length in enumerate(lengths):
        name = fresh_name(f"{stencil.name(axis)}_outer", taken)
        tiles[name] = [place // length for place in _hyperplane(stencil, axis)]
        waiting += [name] * any(need.points[axis] for need in stencil.distances)
    # The wave and the others tell the last of the tile's numbers.
    parallel = [name for name in tiles if name != waiting[-1]]
    schedule = {
        statement.id: {
            wave: sum((tiles[name][number] for name in waiting), ZERO),
            **{name: tiles[name][number] for name in parallel},
        }
        for number, sweep in enumerate(stencil.sweeps)
        for statement in sweep.statements
    }
    tags = dict(zip(reversed(parallel), GROUP_AXES, strict=False))
    return with_tags(rescheduled(kernel, schedule), tags)
