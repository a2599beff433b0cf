"""Choosing a form and its tile sizes: by rule of thumb, or as a space for `tune` to search."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from xfbench import limits
from xfbench.analysis.arguments import a_flag, a_kernel, chosen_sizes
from xfbench.errors import ArgumentError, TransformError, unknown_name
from xfbench.ir.arrays import Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.instructions import INSTRUCTIONS
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import assignments
from xfbench.ir.steps import phase
from xfbench.transforms.arguments import Query
from xfbench.transforms.query import select
from xfbench.transforms.reductions.partials import parallelize_reduction
from xfbench.tuning.contraction.cpu import CpuTiling, tile_for_cpu, usual_for_cpu, usual_turns
from xfbench.tuning.contraction.cutting import ceil_div
from xfbench.tuning.contraction.gpu import local_bytes, tile_for_gpu
from xfbench.tuning.contraction.plan import GpuTiling, group_size, plan_free
from xfbench.tuning.contraction.shape import Contraction, nominal_sizes
from xfbench.tuning.contraction.stages import in_stages
from xfbench.tuning.contraction.target import Target, find_target
from xfbench.tuning.contraction.warp_choices import fitted_to_warps
from xfbench.tuning.contraction.warp_plan import WarpTiling, obstacle

_GPU_SPACE: dict[str, list[Any]] = {
    "column_items": [4, 8, 16, 32],
    "row_items": [4, 8, 16, 32],
    "columns": [1, 2, 3, 4, 5, 6, 7, 8, 12, 16],
    "rows": [1, 2, 4, 6, 8, 12, 16],
    "depth": [4, 8, 12, 16, 24, 32, 48, 64, 128],
    "buffers": [1, 2, 3],
    "load_width": [1, 2, 4],
    "packed": [False, True],
}
_CPU_SPACE: dict[str, list[Any]] = {
    "lanes": [1, 2, 4, 8, 16],
    "vectors": [1, 2, 3, 4],
    "rows": [1, 2, 3, 4, 5, 6, 7, 8, 12],
    "packed_rows": [False, True],
    "panels": [1, 2, 3, 4, 6, 8],
    "transposed": [False, True],
    "turns": [1, 2, 4, 8, 16, 32],
}
#: Tiles that are copied in the background need few registers, so that many groups fit a core.
_COPIED: dict[str, Any] = {"asynchronous": True, "buffers": 2, "columns": 8, "rows": 8}
_MOST = {"buffers": 3, "lanes": 16, "load_width": 16, "stages": 4}
_FLAGS = ("transposed", "rounded", "packed_rows", "swizzled", "asynchronous", "packed")
_FORMS = {"GPU": GpuTiling, "CPU": CpuTiling, "tensor-core": WarpTiling}


def _fits(shape: Contraction, tiling: GpuTiling, target: Target) -> bool:
    if not shape.free:
        return True
    items = tiling.column_items * tiling.row_items
    return items <= target.work_items and local_bytes(shape, tiling) <= target.local_memory


def _smaller(tiling: GpuTiling) -> Iterator[GpuTiling]:
    """`tiling`, and ever smaller ones."""
    yield tiling
    floors = [("depth", 8), ("buffers", 2), ("rows", 4), ("columns", 4), ("depth", 4)]
    floors += [("rows", 1), ("columns", 1), ("row_items", 1), ("column_items", 1), ("depth", 1)]
    for name, floor in floors:
        while (value := getattr(tiling, name)) > floor:
            tiling = replace(tiling, **{name: max(value // 2, floor)})
            yield tiling


def _usual_for_gpu(shape: Contraction, target: Target) -> GpuTiling:
    """As many results in registers as the length of the sum repays, and as leave enough groups."""
    results, terms = shape.volume(shape.free), shape.volume(shape.summed)
    if results < 2**20 or not shape.summed:
        tiling = GpuTiling(columns=4, rows=4 if results >= 2**16 else 2)
    elif shape.itemsize > 4:
        tiling = GpuTiling(columns=8, rows=4)
    else:
        tiling = GpuTiling(
            columns=16 if terms >= 512 and results >= 2**22 else 8, depth=16 if terms >= 512 else 8
        )
    if tiling.columns == 16 and group_size(plan_free(shape, tiling)) % 128:
        # With so many registers few groups fit a core, and each must keep its four parts busy.
        tiling = replace(tiling, columns=12, rows=4)
        if target.asynchronous:
            tiling = replace(tiling, **_COPIED, depth=24)
    if shape.has_window:
        # Neighbouring results share what they read, and a tile should hold two whole windows.
        tiling = replace(tiling, column_items=16, row_items=8, asynchronous=False, buffers=2)
        tiling = replace(tiling, columns=min(tiling.columns, 8), depth=24)
    tiling = replace(tiling, columns=max(tiling.columns // shape.sums, 1))
    return min([tiling, *_spanning(shape, tiling)], key=lambda t: _padding_cost(shape, t, tiling))


def _spanning(shape: Contraction, usual: GpuTiling) -> Iterator[GpuTiling]:
    """Tilings that span a short side exactly, with no vectors along it.

    One group then reads each row of the other side, and nobody else does. Loads limit it, so it
    is small, and has a deep tile in flight.
    """
    width = shape.volume(shape.sides()[0])
    for columns in range(ceil_div(width, usual.column_items), 9) if width > 1 else ():
        if width % columns == 0:
            yield replace(usual, columns=columns, rows=8, row_items=8, depth=24, buffers=2)


def _padding_cost(shape: Contraction, tiling: GpuTiling, usual: GpuTiling) -> float:
    """The share of spare columns, and a penalty for leaving the usual tiles, or their vectors."""
    width = shape.volume(shape.sides()[0])
    spare = ceil_div(width, tiling.columns) * tiling.columns / width
    unaligned = math.gcd(width, tiling.columns) == 1
    return spare * (1.25 if unaligned else 1) * (1 if tiling == usual else 1.2)


def usual_tiling(shape: Contraction, target: Target) -> GpuTiling | CpuTiling:
    """The tiling that is usually good."""
    if target.kind == "cpu":
        return usual_for_cpu(shape, target.vector_bytes, target.cores)
    tiling = _usual_for_gpu(shape, target)
    return next((t for t in _smaller(tiling) if _fits(shape, t, target)), tiling)


def _apply(kernel: Kernel, shape: Contraction, tiling: GpuTiling | CpuTiling) -> Kernel:
    if shape.free and isinstance(tiling, GpuTiling):
        return tile_for_gpu(kernel, shape, tiling)
    if shape.free and isinstance(tiling, CpuTiling):
        return tile_for_cpu(kernel, shape, tiling)
    if not shape.summed:
        return kernel
    # A single number has nothing to reuse: all that can be done is to share out its terms.
    return parallelize_reduction(kernel, shape.summed[-1], 64, 64, within=f"id:{shape.statement}")


@dataclass(frozen=True)
class Request:
    """What to tile: the statements `ids` in the sequential loops `around`, or else all.

    With `on_warps`, it is an error if the tensor cores cannot take the stage with the most work.
    """

    sizes: tuple[tuple[str, int], ...]
    target: Target
    ids: tuple[str, ...] | None = None
    around: tuple[str, ...] | None = None
    on_warps: bool = False


def prepared(
    kernel: Kernel, request: Request, packed: bool = False
) -> tuple[Kernel, list[Contraction]]:
    """The kernel in stages, and their shapes, the one with the most work first."""
    nominal = nominal_sizes(kernel, dict(request.sizes))
    with phase("Prepare the stages"):
        staged, shapes = in_stages(
            kernel, nominal, request.target.kind, request.ids, request.around, packed
        )
    return staged, [replace(shape, guessed=nominal != dict(request.sizes)) for shape in shapes]


def tiled(request: Request, kernel: Kernel, /, **chosen: Any) -> Kernel:
    """Tile every stage. What is `chosen` holds for the one with the most work."""
    kernel, shapes = prepared(kernel, request, chosen.get("packed", False))
    if request.on_warps and (reason := obstacle(shapes[0], request.target)):
        raise TransformError(f"Tensor cores cannot take {shapes[0].statement!r}: {reason}.")
    for shape in shapes:
        with phase(f"Tile {kernel.assignment(shape.statement).target.name}"):
            kernel = _fitted(kernel, shape, request.target, chosen if shape is shapes[0] else {})
    return kernel


def _fitted(
    kernel: Kernel, shape: Contraction, target: Target, chosen: Mapping[str, Any]
) -> Kernel:
    """Tile one stage. The usual tiles shrink until they fit; chosen ones are refused."""
    if not obstacle(shape, target):
        return fitted_to_warps(kernel, shape, target, chosen)
    target = target.without_tensor_cores()
    wanted = replace(usual := usual_tiling(shape, target), **chosen)
    if isinstance(wanted, CpuTiling):
        return _apply(kernel, shape, wanted)
    needed = local_bytes(shape, wanted) if shape.free else 0
    for tiling in _smaller(wanted) if wanted == usual else [wanted]:
        if _fits(shape, tiling, target):
            result = _apply(kernel, shape, tiling)
            new = [a for n, a in result.arrays.items() if n not in kernel.arrays]
            local = (array for array in new if array.space == Space.LOCAL)
            needed = shape.itemsize * sum(evaluate(array.strides()[1], {}) for array in local)
            if needed <= target.local_memory:
                return result
    raise TransformError(
        f"These tiles need {wanted.column_items * wanted.row_items} work items and {needed:,} "
        f"bytes of local memory; there are {target.work_items} and {target.local_memory:,}."
    )


def _choices_of(form: str) -> list[str]:
    return [field.name for field in fields(_FORMS[form])]


def _wants_warps(tensor_cores: object, tf32: bool, tiling: Mapping[str, Any]) -> bool | None:
    """Whether the arguments ask for the tensor-core form or for another; None if for neither."""
    if tensor_cores is not None:
        return a_flag(tensor_cores, "tensor_cores")
    ours, theirs = set(_choices_of("tensor-core")), set(_choices_of("GPU"))
    if (theirs - ours) & tiling.keys():
        return False
    return True if tf32 or (ours - theirs) & tiling.keys() else None


def _checked(tiling: Mapping[str, Any], form: str) -> dict[str, Any]:
    known = _choices_of(form)
    for name, value in tiling.items():
        if name not in known:
            raise ArgumentError(unknown_name(f"choice of the {form} form", name, known))
        most = 1 if name in _FLAGS else _MOST.get(name, 1024)
        if not isinstance(value, int) or not (most > 1) <= value <= most:
            raise ArgumentError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")
    return dict(tiling)


@limits.timed("tile_contraction")
def tile_contraction(
    kernel: Kernel,
    sizes: Mapping[str, int] | None = None,
    *,
    target: str | None = None,
    device: Any = None,
    within: Query = None,
    tensor_cores: bool | None = None,
    tf32: bool = False,
    **tiling: int,
) -> Kernel:
    """Tile a contraction for blocks and registers, with ordinary steps that join its history.

    Which loops are tiled follows from which of them each operand varies with. The result is right
    at all sizes.

    Args:
        sizes: The sizes to choose the tiles, and the order of several products, for.
        target: `"gpu"` or `"cpu"`. By default the kind of the device, or `"cpu"` if there is none.
        device: The device whose limits to keep to.
        within: Only the statements that this query matches. The loops around them that carry a
            dependence, such as that over the panels of a blocked factorization, stay sequential.
        tensor_cores: By default they are used where the device has them and the contraction fits.
            True uses them on any device, and is refused if it does not fit.
        tf32: Let them round float32 operands to 11 bits.
        tiling: Choices in place of the usual ones. For a GPU: `column_items`, `row_items`,
            `columns`, `rows`, `depth`, `buffers`, `load_width`, `asynchronous`, `packed`,
            `rounded`. For a CPU: `lanes`, `vectors`, `rows`, `packed_rows`, `panels`,
            `transposed`, `turns`. For tensor cores: `row_warps`, `column_warps`, `warp_rows`,
            `warp_columns`, `depth`, `terms`, `stages`, `band`, `swizzled`.
    """
    a_kernel(kernel, "tile_contraction")
    warps = _wants_warps(tensor_cores, a_flag(tf32, "tf32"), tiling)
    if warps and target == "cpu":
        raise ArgumentError('Tensor cores are for target="gpu". That form runs on a CPU too.')
    found = replace(find_target(kernel, target or ("gpu" if warps else None), device), tf32=tf32)
    if warps and found.capability < min(each.capability for each in INSTRUCTIONS.values()):
        found = replace(found, capability=max(each.capability for each in INSTRUCTIONS.values()))
    elif warps is False or found.kind == "cpu":
        found = found.without_tensor_cores()
    form = "tensor-core" if warps else found.kind.upper()
    known, chosen = chosen_sizes(kernel, sizes), _checked(tiling, form)
    ids = None if within is None else tuple(s.id for s in assignments(select(kernel, within)))
    try:
        with phase("Tile the contraction"):
            return tiled(
                Request(tuple(known.items()), found, ids, None, bool(warps)), kernel, **chosen
            )
    except TransformError as error:
        if not any(statement.role for statement in kernel.statements):
            raise
        hint = "Earlier steps added statements; an earlier state, such as kernel.states[0], may do."
        raise TransformError(f"{error} {hint}") from None


def _variations(usual: GpuTiling | CpuTiling, target: Target) -> Iterator[Mapping[str, Any]]:
    """Changes to the usual tiling that often pay."""
    yield {}
    if isinstance(usual, CpuTiling):
        yield {"packed_rows": not usual.packed_rows}
        yield {"transposed": not usual.transposed, "packed_rows": False, "panels": 1, "turns": 1}
        yield from ({"vectors": n, "rows": rows} for n, rows in ((3, 4), (2, 5), (2, 4), (4, 2)))
        yield from ({"panels": count} for count in (1, 2) if count != usual.panels)
        return
    if target.asynchronous and usual.depth < 16:
        yield {"asynchronous": True}
    elif target.asynchronous:
        yield _COPIED | {"packed": usual.asynchronous}
        yield {"asynchronous": True, "buffers": 2, "packed": True}
        yield _COPIED | {"column_items": 16, "row_items": 16, "packed": True}
    yield from ({"depth": depth} for depth in (8, 16) if depth != usual.depth)
    yield from ({"column_items": 16, "row_items": 8, "columns": 8, "depth": 16}, {"rows": 4})
    yield from ({"columns": columns, "rows": 4, "depth": 8} for columns in (16, 12, 4))
    yield from (
        {"column_items": 16, "columns": 8},
        {"buffers": 5 - usual.buffers},
        {"row_items": 8},
    )


def tilings(
    shape: Contraction, target: Target
) -> tuple[dict[str, list[Any]], list[dict[str, Any]]]:
    """The values of each choice that are worth a search, and the tilings to try first."""
    usual = usual_tiling(shape, target)
    space = _GPU_SPACE if target.kind == "gpu" else _CPU_SPACE
    if target.kind == "gpu" and target.asynchronous:
        space = space | {"asynchronous": [False, True]}
    first = {name: getattr(usual, name) for name in space}
    if isinstance(usual, CpuTiling):
        first["turns"] = usual_turns(shape, usual, target.cores)
    starts = [first | dict(change) for change in _variations(usual, target)]
    return {n: sorted({*values, *(s[n] for s in starts)}) for n, values in space.items()}, starts
