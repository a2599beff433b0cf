"""The Watch tab: a film of the current state, and what a cache makes of each step."""

from functools import partial

from markupsafe import Markup

from xfbench.ir.kernel import Kernel
from xfbench.runtime.tracing import Locality
from xfbench.verify import Finding
from xfbench.views import film, locality
from xfbench.views.markup import bytes_text, join, note, request, tag
from xfbench.widgets.jobs import Failure
from xfbench.widgets.panes import parts
from xfbench.widgets.panes.parts import awaited
from xfbench.widgets.state import State, Watching

_BESIDE = (("", "nothing"), ("-2", "the step before"), ("0", "step 0"))
_LINES = [(n, f"{n} B") for n in (8, 16, 32, 64, 128)]
_CAPACITIES = [(2**n, bytes_text(2**n)) for n in range(8, 21)]


def current_film(state: State) -> Markup | Failure | None:
    """A refuted state plays its counterexample, until sizes are typed."""
    chosen, verdict = state.view.watching, state.doubt()
    finding = verdict.findings[0] if verdict and verdict.status == "refuted" else None
    return state.analysed("Tracing", _film, chosen.beside, chosen.film, finding)


def watch(state: State) -> Markup:
    """The tab."""
    chosen, played = state.view.watching, current_film(state)
    cache = chosen.line, chosen.capacity, chosen.cache
    simulated = state.analysed("Simulating the cache", _cache, *cache)
    return join(
        parts.bar(
            parts.chooser("Beside", _BESIDE, chosen.beside, request("watch", setting="beside")),
            _sizes(state.node.kernel, chosen, "film"),
        ),
        tag("div", awaited(played, join)),
        tag("h4", "Cache misses"),
        parts.bar(
            parts.chooser("Line", _LINES, chosen.line, request("watch", setting="line")),
            parts.chooser(
                "Cache", _CAPACITIES, chosen.capacity, request("watch", setting="capacity")
            ),
            _sizes(state.node.kernel, chosen, "cache"),
        ),
        tag("div", awaited(simulated, partial(_misses, state.node.kernel))),
    )


def _sizes(kernel: Kernel, chosen: Watching, setting: str) -> list[Markup]:
    return [
        parts.labelled(
            f"small {name}",
            tag(
                "input",
                value=getattr(chosen, setting).get(name, ""),
                placeholder="auto",
                size=5,
                inputmode="numeric",
                aria_label=f"{name} for the {setting}",
                data_change=request("watch", setting=setting, name=name),
            ),
        )
        for name in kernel.sizes
    ]


def _own(kernel: Kernel, sizes: dict[str, int]) -> dict[str, int]:
    return {name: value for name, value in sizes.items() if name in kernel.sizes}


def _film(kernel: Kernel, beside: str, sizes: dict[str, int], finding: Finding | None) -> Markup:
    other = [kernel.states[int(beside)]] if beside and kernel.earlier else []
    return film.player([kernel, *other], _own(kernel, sizes), finding)


def _cache(
    kernel: Kernel, line: int, capacity: int, sizes: dict[str, int]
) -> dict[int, Locality | str]:
    return locality.by_step(
        kernel, locality.small_sizes(kernel, _own(kernel, sizes)), line, capacity
    )


def _misses(kernel: Kernel, found: dict[int, Locality | str]) -> Markup:
    last = found[len(kernel.earlier)]
    detail = note(last, "warn") if isinstance(last, str) else locality.locality_html(last)
    return join(locality.steps_html(kernel, found), detail)
