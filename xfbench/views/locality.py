"""Simulated misses: as heat on each array, by reuse distance, and for each step of a history."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from markupsafe import Markup

from xfbench import analysis
from xfbench.analysis.arguments import fixed_sizes
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.runtime.tracing import ArrayLocality, Locality, simulate_cache
from xfbench.views import wording
from xfbench.views.coordinates import sizes_near
from xfbench.views.markup import bytes_text, join, note, shortened, table, tag
from xfbench.workers import Cancelled

_HEAT, _LEVELS, _SIDE, _MOST_CELLS = "#e53935", 6, 192, 2**15
#: Default sizes give about so many operations, which take a second to simulate.
_OPERATIONS = 600_000
_MOST_STATES = 12


def small_sizes(kernel: Kernel, given: Mapping[str, int]) -> dict[str, int]:
    """`given`, and for each other size the greatest that can be simulated in a moment."""
    for side in (16384, 4096, 1024, 512, 256, 128, 64, 48, 32, 24, 16, 12, 8, 6, 4):
        sizes = sizes_near(kernel, side, given)
        work = analysis.counts(kernel, sizes)
        if work.flops + work.footprint_bytes <= _OPERATIONS:
            break
    return sizes


def by_step(
    kernel: Kernel, sizes: Mapping[str, int], line: int, capacity: int
) -> dict[int, Locality | str]:
    """For step 0 and the latest steps, the simulation or else why there is none."""

    def simulated(state: Kernel) -> Locality | str:
        try:
            own = {name: every[name] for name in state.sizes}
            return simulate_cache(state, own, line=line, capacity=capacity)
        except Cancelled:
            raise
        except Error as error:
            return str(error)

    every = {**fixed_sizes(kernel), **sizes}
    numbers = dict.fromkeys([0, *range(len(kernel.states))[1 - _MOST_STATES :]])
    return {number: simulated(kernel.states[number]) for number in numbers}


def steps_html(kernel: Kernel, found: Mapping[int, Locality | str]) -> Markup:
    """A row for each step, with its misses as a bar."""
    results = [each for each in found.values() if isinstance(each, Locality)]
    most = max([1, *(each.misses for each in results)])

    def row(number: int, each: Locality | str) -> list[object]:
        step = kernel.history[number]
        name = f"{number}  {shortened(wording.line(step), 48) if number else 'as written'}"
        if isinstance(each, str):
            return [name, tag("span", "not simulated", title=each, cls="xf-remark"), "", ""]
        style = f"background:{_HEAT};height:9px;width:{max(1, 120 * each.misses // most)}px"
        return [name, f"{each.misses:,}", tag("div", style=style), f"{each.transactions:,}"]

    head = ["step", "misses", "", "transactions on a GPU"]
    return table(head, (row(number, each) for number, each in found.items()))


def locality_html(found: Locality) -> Markup:
    """The heat maps and the reuse distances of one state."""
    most = max([1, *(int(array.missed.max(initial=0)) for array in found.arrays.values())])
    maps = (_heat_map(name, array, most) for name, array in found.arrays.items())
    return join(
        note(f"{found.misses:,} of {found.accesses:,} accesses miss, {found.setting}."),
        tag("div", maps, style="align-items:flex-start;display:flex;flex-wrap:wrap;gap:8px 16px"),
        note(f"The redder an element, the more misses on it; at most {most:,}."),
        tag("h4", "Reuse distances"),
        _distances(found),
        note("How much other memory was used before a line came up again. Red ones miss."),
    )


def _heat_map(name: str, array: ArrayLocality, most: int) -> Markup:
    caption = tag("span", f" {array.misses:,} of {array.accesses:,} miss", cls="xf-remark")
    missed = array.missed
    width = missed.shape[-1] if missed.ndim > 1 else min(missed.size, 64)
    picture = None
    if missed.size <= _MOST_CELLS:
        rows = np.pad(missed.ravel(), (0, -missed.size % width)).reshape(-1, width)
        levels = np.ceil(_LEVELS * np.log1p(rows) / np.log1p(most)).astype(int)
        side = max(1, min(12, _SIDE // max(rows.shape)))
        picture = tag(
            "svg",
            tag("rect", width=width, height=len(rows), fill="#888", fill_opacity=0.15),
            (
                tag("path", d=path, fill=_HEAT, fill_opacity=f"{level / _LEVELS:.2f}")
                for level, path in _runs(levels.tolist()).items()
            ),
            viewBox=f"0 0 {width} {len(rows)}",
            width=side * width,
            height=side * len(rows),
            shape_rendering="crispEdges",
            role="img",
            aria_label=f"Misses on {name}",
        )
    return tag("div", tag("div", tag("code", name), caption), picture)


def _runs(levels: Sequence[Sequence[int]]) -> dict[int, str]:
    """For each level above zero, a path over its cells."""
    paths: dict[int, list[str]] = {}
    for y, row in enumerate(levels):
        x = 0
        for level, run in groupby(row):
            length = len(list(run))
            paths.setdefault(level, []).append(f"M{x} {y}h{length}v1h-{length}z")
            x += length
    return {level: "".join(parts) for level, parts in paths.items() if level}


def _distances(found: Locality) -> Markup:
    """A bar for each power of two, and one for first uses."""
    lines = found.capacity // found.line
    ends = sorted({lines, *(2**n for n in range(len(found.distances).bit_length() + 1))})

    def span(start: int, end: int) -> str:
        low, high = bytes_text(start * found.line), bytes_text(end * found.line)
        return low if end == start + 1 else f"{low} to {high}"

    bars = [
        (span(start, end), int(found.distances[start:end].sum()), end > lines)
        for start, end in zip([0, *ends], ends, strict=False)
    ]
    bars.append(("first use", found.accesses - int(found.distances.sum()), True))
    most = max([1, *(count for _, count, _ in bars)])

    def row(label: str, count: int, misses: bool) -> list[object]:
        colour = _HEAT if misses else "#2f8be6"
        style = f"background:{colour};height:9px;width:{-(-160 * count // most)}px"
        return [label, f"{count:,}", tag("div", style=style)]

    return table([], (row(*bar) for bar in bars if bar[1]))
