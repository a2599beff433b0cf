"""The forms for a statement whose operands are reused: the tiles of `tile_contraction`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from xfbench.errors import TransformError
from xfbench.ir.expr import Access, Expr, Reduce
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand
from xfbench.ir.traverse import children, reductions
from xfbench.tuning.contraction.choices import Request, prepared, tiled, tilings
from xfbench.tuning.contraction.cutting import ceil_div
from xfbench.tuning.contraction.shape import Contraction, operand_nodes, outer_reductions
from xfbench.tuning.contraction.warp_choices import ranked_tilings, warp_tilings
from xfbench.tuning.contraction.warp_plan import WarpPlan, obstacle, plan_warps, warp_seconds
from xfbench.tuning.scheduling.bands import Band
from xfbench.tuning.scheduling.forms import Form
from xfbench.tuning.scheduling.model import Machine, overlapped
from xfbench.tuning.scheduling.terms import price


def _has_reuse(band: Band) -> bool:
    """Whether every large array in some reduction is read again along a parallel loop."""
    return any(
        term.reduced
        and band.extents.keys() >= set(term.loops)
        and all(4 * stream.elements <= term.count for stream in term.streams)
        for term in band.terms
    )


def tile_forms(
    kernel: Kernel, band: Band, sizes: Mapping[str, int], machine: Machine
) -> Iterator[Form]:
    """The forms that tile `band` for registers or for tensor cores, if it is a contraction."""
    jammed = [loop for loop, tag in band.short.items() if tag == "ilp"]
    if len(band.ids) > 1 or len(band.loops) + len(jammed) < 2 or not _has_reuse(band):
        return
    if set(kernel.assignment(band.ids[0]).loops) - {*band.around, *band.loops, *jammed}:
        return
    target = machine.target
    request = Request(tuple(sizes.items()), target.without_tensor_cores(), band.ids, band.around)
    try:
        staged, shapes = prepared(kernel, request)
    except TransformError:
        return
    if shapes[0].summed and shapes[0].sides()[0]:
        repeats, times = band.volume(band.around), [_seconds(staged, s, machine) for s in shapes]
        choices = tilings(shapes[0], request.target)
        yield Form("contraction", "", partial(tiled, request), repeats * sum(times), *choices)
        if not obstacle(shapes[0], target) and (ranked := ranked_tilings(shapes[0], target)):
            times[0] = _on_warps(shapes[0], plan_warps(shapes[0], ranked[0], target), machine)
            apply = partial(tiled, replace(request, target=target))
            choices = warp_tilings(shapes[0], target)
            yield Form("tensor_cores", "", apply, repeats * sum(times), *choices)


def _on_warps(shape: Contraction, plan: WarpPlan, machine: Machine) -> float:
    moved = shape.itemsize * sum(volume for _, volume in shape.streams())
    busy = warp_seconds(shape, plan, machine.cores)
    return overlapped(busy, machine.moving(moved, machine.cores)) + machine.launch


def _price(expr: Expr) -> float:
    """The operations and loads of `expr`, without those in its reductions."""
    nodes, stack = set(), [expr]
    while stack:
        if (node := stack.pop()) not in nodes:
            nodes.add(node)
            stack += () if isinstance(node, Access | Reduce) else children(node)
    return sum(1 if isinstance(n, Access) else price(n) for n in nodes if children(n))


def _seconds(kernel: Kernel, shape: Contraction, machine: Machine) -> float:
    """The time of one stage: its terms, the fetching of its operands, and its epilogue."""
    statement = kernel.assignment(shape.statement)
    lanes = machine.lanes(shape.itemsize) if machine.is_cpu else 4 / max(shape.itemsize, 4)
    tile = (2 * int(lanes), 6) if machine.is_cpu else (64, 64)
    sides = [shape.volume(side) for side in shape.sides()]
    terms, results = shape.volume(list(shape.extents)), shape.volume(shape.free)
    nodes = operand_nodes(statement)
    # A product and its addition are one operation, and the operands are in registers.
    each = max(sum(_price(r.body) for r in outer_reductions(statement)) - len(nodes) - 1, 1)
    spare = math.prod(
        ceil_div(side, step) * step / side
        for side, step in zip(sorted(sides, reverse=True), (tile[0], 2), strict=True)
    )
    slots = terms * each * spare * (1.2 if shape.plain else 2) * (1 + 2 / min(sides)) / lanes
    slots += results * (_price(statement.value) + 4) / lanes
    for node, operand in zip(nodes, shape.operands, strict=True):
        written_out = expand(node, kernel)
        cost = _price(written_out) + sum(4 * _price(r.body) for r in reductions(written_out))
        fetches = shape.volume(operand.loops) if machine.is_cpu else terms / min(*sides, 128)
        slots += fetches * (2 + cost / lanes)
    groups = max(results / math.prod(tile), 1)
    cores = min(groups, machine.cores)
    moved = shape.itemsize * sum(volume for _, volume in shape.streams())
    busy = overlapped(slots / machine.rate / cores, machine.moving(moved, cores))
    return busy + machine.launch * (1 + machine.is_cpu)
