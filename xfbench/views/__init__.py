"""Pictures of kernels and results. Each stands alone in a cell; the workbench shows the same."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from xfbench import analysis, backends, runtime, tuning, verify
from xfbench.analysis.arguments import fixed_sizes
from xfbench.errors import ArgumentError, Error, unknown_name
from xfbench.ir.instructions import INSTRUCTIONS
from xfbench.ir.kernel import Kernel
from xfbench.runtime.results import Check, Timing
from xfbench.runtime.tracing.locality import CAPACITY, LINE, simulate_cache
from xfbench.transforms.arguments import name_list
from xfbench.views import (
    boxes,
    charts,
    domain_figure,
    domain_plot,
    film,
    lanes,
    listing,
    locality,
    marked,
    points,
    tables,
    witnesses,
    wording,
)
from xfbench.views.display import fragment
from xfbench.views.loop_nest import drawing_html
from xfbench.views.markup import Html, join, note, tag
from xfbench.views.sizes import checked, completed, known
from xfbench.views.violations import judged

__all__ = [
    "cache",
    "code",
    "compare",
    "dependences",
    "domain",
    "findings",
    "fragments",
    "history",
    "memory",
    "nest",
    "opencl",
    "play",
    "timing",
]

Sizes = Mapping[str, int]


def _kernel(value: object) -> Kernel:
    if not isinstance(value, Kernel):
        raise ArgumentError(f"Expected a kernel, not {type(value).__name__}.")
    return value


def nest(kernel: Kernel, sizes: Sizes | None = None) -> Html:
    """The loop nest that is emitted, with its parallel loops and what the last step changed."""
    drawing = boxes.draw(kernel, known(sizes, _kernel(kernel)))
    text = "\n".join(filter(None, [drawing.refusal, boxes.as_text(drawing.boxes)]))
    return Html(drawing_html(kernel, drawing, analysis.dependences(kernel).loops), text)


def opencl(kernel: Kernel, sizes: Sizes | None = None, *, diff: bool = False) -> Html:
    """The highlighted OpenCL; with `diff`, marked against that of the step before."""
    return code(kernel, sizes, diff=diff)


def code(
    kernel: Kernel, sizes: Sizes | None = None, *, diff: bool = False, backend: str = "opencl"
) -> Html:
    """As `opencl`, in the language of `backend`: "opencl", "cuda" or "c"."""
    source = backends.generate(_kernel(kernel), sizes, backend)
    return Html(tag("div", listing.code_html(kernel, sizes, diff, backend), cls="xf-table"), source)


def domain(
    kernel: Kernel,
    loops: str | Iterable[str] | None = None,
    sizes: Sizes | None = None,
    *,
    statement: str | None = None,
    at: Mapping[str, int] | None = None,
    color: str | None = None,
    arrows: bool = True,
    finding: verify.Finding | None = None,
) -> Any:
    """A statement's iterations as a plotly figure.

    Args:
        loops: Up to three, present or original. If a name is both, `"original i"` is the latter.
        sizes: By default small ones, at which a few tiles show.
        at: Values for other loops. Those without one are projected out.
        color: `"tile"`, `"work-group"`, `"work item"` or `"order"`.
        arrows: Whether to draw its dependences on itself and on statements in the same loops.
        finding: Draw the iterations of this finding in red, at its sizes.
    """
    from xfbench.views.figure import figure

    sizes = known(sizes, _kernel(kernel))
    if not isinstance(finding, verify.Finding | None):
        raise ArgumentError(f"finding= takes one of a verdict's findings, not {finding!r}.")
    choice = points.of_finding(kernel, finding) if finding else points.Choice()
    choice = replace(
        choice,
        statement=statement or choice.statement,
        loops=tuple(name_list(loops, "loop names")),
        sizes={**choice.sizes, **sizes},
        at=at or {},
        colour=color,
        arrows=arrows,
    )
    verdict = verify.prove_state(kernel) if arrows else None
    drawn = marked.cloud(kernel, choice, verdict)
    flat = replace(drawn.choice, loops=drawn.choice.loops[:2])
    still = domain_figure.cloud_svg(
        drawn if flat == drawn.choice else marked.cloud(kernel, flat, verdict)
    )
    return figure(domain_plot.playable(drawn), str(still))


def dependences(kernel: Kernel) -> Any:
    """The statements, arrays and dependences as a graphviz graph. Violated ones are red."""
    from xfbench.views.graph import dependence_graph

    return dependence_graph(
        judged(analysis.dependences(_kernel(kernel)), verify.prove_state(kernel))
    )


def findings(subject: Kernel | verify.Verdict | verify.Finding | Check) -> Html:
    """The findings of a kernel's proof or of a verdict, or the wrong elements of a check."""
    is_result = isinstance(subject, verify.Verdict | verify.Finding | Check)
    result = subject if is_result else verify.prove(_kernel(subject))
    return Html(fragment(result), str(result))


def history(kernel: Kernel) -> Html:
    """Each step with its verdict."""
    verdicts = [verify.prove_state(state) for state in _kernel(kernel).states]
    lines = zip(str(kernel.history).splitlines(), verdicts, strict=True)
    return Html(
        tables.history_html(kernel.history, [[witnesses.verdict_badge(v)] for v in verdicts]),
        "\n".join(f"{line}  # {verdict.status}" for line, verdict in lines),
    )


def compare(first: Kernel, second: Kernel, sizes: Sizes | None = None) -> Html:
    """Two kernels side by side: their steps, nests and OpenCL."""
    sizes = known(sizes, _kernel(first), _kernel(second))
    drawings = boxes.draw(first, sizes), boxes.draw(second, sizes)
    text = "\n\n".join(boxes.as_text(drawing.boxes) for drawing in drawings)
    return Html(tables.comparison_html((first, second), drawings), text)


def timing(kernel: Kernel, sizes: Sizes | None = None, *, device: Any = None) -> Html:
    """Time each step of the history. One that is refuted or cannot run is left out.

    Sizes that are left out get values at which the kernel runs briefly.
    """
    given = completed(kernel, checked(_kernel(kernel), sizes)) | fixed_sizes(kernel)
    chosen = runtime.device_for(kernel, device)
    times: list[Timing | None] = []
    reasons = []
    for number, state in enumerate(kernel.states):
        try:
            own = {name: given[name] for name in state.sizes if name in given}
            times.append(runtime.benchmark(state, own, device=chosen))
        except Error as error:
            times.append(None)
            reasons.append(f"Step {number}: {error}")
    steps = list(enumerate(zip(kernel.history, times, strict=True)))
    lines = [f"{n:2}  {step.name}: {time}" for n, (step, time) in steps if time]
    rows = [(f"{n} {wording.line(step) if n else kernel.name}", time) for n, (step, time) in steps]
    settings = (charts.setting_text(time.device.title, time.sizes) for time in times if time)
    notes = [*(f"Measured {setting}." for setting in islice(settings, 1)), *reasons]
    return Html(join(charts.times_html(rows), map(note, notes)), "\n".join([*lines, *reasons]))


def memory(kernel: Kernel, sizes: Sizes | None = None) -> Html:
    """What each value depends on, and how work items touch memory; with `sizes`, the traffic."""
    parts: dict[str, object] = {
        "Variance": analysis.variance(_kernel(kernel)),
        "Accesses": tuning.memory_accesses(kernel, sizes),
    }
    if sizes or not kernel.sizes:
        parts["Traffic"] = tuning.counts(kernel, sizes or {})
    content = join((tag("h4", title), fragment(part)) for title, part in parts.items())
    return Html(content, "\n\n".join(map(str, parts.values())))


def fragments(subject: Kernel | str) -> Html:
    """Which lane holds which element, for each instruction of a kernel or for one by its name."""
    if isinstance(subject, str) and subject not in INSTRUCTIONS:
        raise ArgumentError(unknown_name("instruction", subject, INSTRUCTIONS))
    found = [lanes.Use(subject)] if isinstance(subject, str) else lanes.uses(_kernel(subject))
    if not found:
        raise ArgumentError("The kernel uses no instruction. `tensorize` gives it one.")
    text = "\n\n".join(map(lanes.fragments_text, found))
    return Html(join(map(lanes.fragments_html, found)), text)


def play(
    kernel: Kernel,
    beside: Kernel | None = None,
    sizes: Sizes | None = None,
    *,
    finding: verify.Finding | None = None,
) -> Html:
    """A film of the kernel at small sizes: cells light up as they are read and written.

    It plays in the browser, and so also in a saved notebook that is trusted.

    Args:
        beside: A second kernel, to play at the same time.
        finding: Play at its sizes, up to where it goes wrong.
    """
    kernels = [_kernel(each) for each in (kernel, beside or kernel)][: 1 + (beside is not None)]
    if not isinstance(finding, verify.Finding | None):
        raise ArgumentError(f"finding= takes one of a verdict's findings, not {finding!r}.")
    element = film.player(kernels, known(sizes, *kernels), finding)
    return Html(join(element, film.SCRIPT), f"<a film of {kernel.name}, which plays in a notebook>")


def cache(
    kernel: Kernel, sizes: Sizes | None = None, *, line: int = LINE, capacity: int = CAPACITY
) -> Html:
    """The misses that `simulate_cache` counts for each step, and where those of the last fall."""
    chosen = locality.small_sizes(kernel, known(sizes, _kernel(kernel)))
    last = simulate_cache(kernel, chosen, line=line, capacity=capacity)
    steps = locality.steps_html(kernel, locality.by_step(kernel, chosen, line, capacity))
    return Html(join(steps, locality.locality_html(last)), str(last))
