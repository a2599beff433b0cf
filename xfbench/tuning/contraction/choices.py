"""Choosing a form and its tile sizes: by rule of thumb, or as a space for `tune` to search."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from xfbench import limits, runtime
from xfbench.analysis.arguments import a_kernel, chosen_sizes
from xfbench.backends.device import Device
from xfbench.caching import cached
from xfbench.errors import ArgumentError, DeviceError, TransformError, unknown_name
from xfbench.ir.arrays import Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.kernel import Kernel
from xfbench.transforms.reductions.partials import parallelize_reduction
from xfbench.tuning.contraction.cpu import CpuTiling, tile_for_cpu, usual_for_cpu
from xfbench.tuning.contraction.cutting import ceil_div
from xfbench.tuning.contraction.gpu import local_bytes, tile_for_gpu
from xfbench.tuning.contraction.plan import GpuTiling, group_size, plan_free
from xfbench.tuning.contraction.shape import Contraction, describe, nominal_sizes
from xfbench.tuning.contraction.stages import in_stages
from xfbench.tuning.family import Family

_GPU_SPACE: dict[str, list[Any]] = {
    "column_items": [4, 8, 16, 32],
    "row_items": [4, 8, 16, 32],
    "columns": [1, 2, 3, 4, 5, 6, 7, 8, 12, 16],
    "rows": [1, 2, 4, 6, 8, 12, 16],
    "depth": [4, 8, 12, 16, 24, 32, 48, 64, 128],
    "buffers": [1, 2, 3],
    "load_width": [1, 2, 4],
}
_CPU_SPACE: dict[str, list[Any]] = {
    "lanes": [1, 2, 4, 8, 16],
    "vectors": [1, 2, 3, 4],
    "rows": [1, 2, 3, 4, 5, 6, 7, 8, 12],
    "packed_rows": [False, True],
    "panels": [1, 2, 3, 4, 6, 8],
    "transposed": [False, True],
}
_MOST = {"buffers": 3, "lanes": 16, "load_width": 16}


@dataclass(frozen=True)
class _Target:
    """What a form may count on. The defaults hold for most devices."""

    kind: str
    local_memory: int = 48 * 1024
    work_items: int = 256
    vector_bytes: int = 32
    cores: int = 4

    @staticmethod
    def of(device: Device) -> "_Target":
        kind = "cpu" if device.kind == "cpu" else "gpu"
        width = min(max(4 * device.vector_width, 16), 64)
        memory = min(device.local_memory, 48 * 1024)
        return _Target(kind, memory, device.max_work_group_size, width, device.compute_units)


def _target(target: object, device: Any) -> _Target:
    if target not in (None, "cpu", "gpu"):
        raise ArgumentError(unknown_name("target", target, ("cpu", "gpu")))
    try:
        found = _Target.of(runtime.find_device(device))
    except DeviceError:
        if device is not None:
            raise
        found = _Target("cpu")
    if target in (None, found.kind):
        return found
    return _Target(str(target)) if device is None else replace(found, kind=str(target))


def _fits(shape: Contraction, tiling: GpuTiling, target: _Target) -> bool:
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


def _usual_for_gpu(shape: Contraction) -> GpuTiling:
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
    width = shape.volume(shape.sides()[0])
    if 1 < width < 64 and width % 2:
        # An odd side has no use for vectors, and fits one tile exactly if it has a small factor.
        columns = next((n for n in range(ceil_div(width, 8), 9) if width % n == 0), tiling.columns)
        tiling = replace(tiling, columns=columns, rows=8, row_items=8, depth=24, buffers=2)
    return tiling


def _usual(shape: Contraction, target: _Target) -> GpuTiling | CpuTiling:
    """The tiling that is usually good."""
    if target.kind == "cpu":
        return usual_for_cpu(shape, target.vector_bytes, target.cores)
    tiling = _usual_for_gpu(shape)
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


@cached(8)
def _prepared(
    kernel: Kernel, sizes: tuple[tuple[str, int], ...], kind: str
) -> tuple[Kernel, list[Contraction]]:
    """The kernel in stages, and their shapes, the one with the most work first."""
    nominal = nominal_sizes(kernel, dict(sizes))
    staged, guessed = in_stages(kernel, nominal, kind), nominal != dict(sizes)
    shapes = [replace(describe(staged, s.id, nominal), guessed=guessed) for s in staged.assignments]
    return staged, sorted(shapes, key=lambda shape: -shape.volume(list(shape.extents)))


def _schedule(
    sizes: Mapping[str, int], target: _Target, kernel: Kernel, /, **chosen: Any
) -> Kernel:
    """Tile every stage. What is `chosen` holds for the one with the most work."""
    kernel, shapes = _prepared(kernel, tuple(sizes.items()), target.kind)
    for shape in shapes:
        kernel = _fitted(kernel, shape, target, chosen if shape is shapes[0] else {})
    return kernel


def _fitted(
    kernel: Kernel, shape: Contraction, target: _Target, chosen: Mapping[str, Any]
) -> Kernel:
    """Tile one stage. The usual tiles shrink until they fit; chosen ones are refused."""
    wanted = replace(_usual(shape, target), **chosen)
    if isinstance(wanted, CpuTiling):
        return _apply(kernel, shape, wanted)
    needed = local_bytes(shape, wanted) if shape.free else 0
    for tiling in [wanted] if chosen else _smaller(wanted):
        if _fits(shape, tiling, target):
            tiled = _apply(kernel, shape, tiling)
            new = [a for n, a in tiled.arrays.items() if n not in kernel.arrays]
            local = (array for array in new if array.space == Space.LOCAL)
            needed = shape.itemsize * sum(evaluate(array.strides()[1], {}) for array in local)
            if needed <= target.local_memory:
                return tiled
    raise TransformError(
        f"These tiles need {wanted.column_items * wanted.row_items} work items and {needed:,} "
        f"bytes of local memory; there are {target.work_items} and {target.local_memory:,}."
    )


def _checked(tiling: Mapping[str, Any], kind: str) -> dict[str, Any]:
    known = [field.name for field in fields(GpuTiling if kind == "gpu" else CpuTiling)]
    for name, value in tiling.items():
        if name not in known:
            raise ArgumentError(unknown_name(f"choice of the {kind.upper()} form", name, known))
        most = 1 if name in ("transposed", "rounded", "packed_rows") else _MOST.get(name, 1024)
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
    **tiling: int,
) -> Kernel:
    """Tile a contraction for blocks and registers, with ordinary steps that join its history.

    Which loops are tiled follows from which of them each operand varies with. The result is right
    at all sizes.

    Args:
        sizes: The sizes to choose the tiles, and the order of several products, for.
        target: `"gpu"` or `"cpu"`. By default the kind of the device, or `"cpu"` if there is none.
        device: The device whose limits to keep to.
        tiling: Choices in place of the usual ones. For a GPU: `column_items`, `row_items`,
            `columns`, `rows`, `depth`, `buffers`, `load_width`, `rounded`. For a CPU: `lanes`,
            `vectors`, `rows`, `packed_rows`, `panels`, `transposed`.
    """
    a_kernel(kernel, "tile_contraction")
    found = _target(target, device)
    known, chosen = chosen_sizes(kernel, sizes), _checked(tiling, found.kind)
    try:
        return _schedule(known, found, kernel, **chosen)
    except TransformError as error:
        if not any(statement.role for statement in kernel.statements):
            raise
        hint = "Earlier steps added statements; an earlier state, such as kernel.states[0], may do."
        raise TransformError(f"{error} {hint}") from None


def _variations(usual: GpuTiling | CpuTiling) -> Iterator[Mapping[str, Any]]:
    """Changes to the usual tiling that often pay."""
    yield {}
    if isinstance(usual, CpuTiling):
        yield from (
            {"packed_rows": not usual.packed_rows},
            {"vectors": 3, "rows": 4},
            {"vectors": 2, "rows": 5},
        )
        yield from ({"vectors": 2, "rows": 4}, {"transposed": not usual.transposed})
        yield from ({"panels": count} for count in (1, 2) if count != usual.panels)
        return
    yield from ({"depth": depth} for depth in (8, 16) if depth != usual.depth)
    yield from ({"column_items": 16, "row_items": 8, "columns": 8, "depth": 16}, {"rows": 4})
    yield from ({"columns": columns, "rows": 4, "depth": 8} for columns in (16, 12, 4))
    yield from (
        {"column_items": 16, "columns": 8},
        {"buffers": 5 - usual.buffers},
        {"row_items": 8},
    )


def contraction_families(kernel: Kernel, sizes: Mapping[str, int], device: Device) -> list[Family]:
    """The tilings for `tune` to search; none if the kernel has no operand to reuse."""
    target, known = _Target.of(device), chosen_sizes(kernel, sizes)
    try:
        shape = _prepared(kernel, tuple(known.items()), target.kind)[1][0]
    except TransformError:
        return []
    if not (shape.summed and shape.sides()[0]):
        return []
    usual = _usual(shape, target)
    space = _GPU_SPACE if target.kind == "gpu" else _CPU_SPACE
    first = {name: getattr(usual, name) for name in space}
    starts = [first | dict(change) for change in _variations(usual)]
    space = {name: sorted({*values, *(s[name] for s in starts)}) for name, values in space.items()}
    return [Family("contraction", functools.partial(_schedule, known, target), space, starts)]
