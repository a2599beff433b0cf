"""The code tab: OpenCL, CUDA or C."""

from functools import partial

from markupsafe import Markup

from xfbench import runtime
from xfbench.backends import BACKENDS
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.views.boxes import Drawing
from xfbench.views.listing import listing_html, refusal_html, source_of
from xfbench.views.markup import join, request, tag
from xfbench.widgets import work
from xfbench.widgets.jobs import Failure, Job
from xfbench.widgets.panes import parts
from xfbench.widgets.state import State


def tab_label(state: State) -> str:
    """The tab is called after the language that it shows."""
    return BACKENDS[state.view.language].title


def _source(state: State, kernel: Kernel) -> str | Error | Failure | None:
    language, sizes = state.view.language, state.sizes_of(kernel)
    if language == "opencl":
        drawing = state.drawing(kernel)
        return drawing.source or Error(drawing.refusal) if isinstance(drawing, Drawing) else drawing
    key = ("source", language, kernel.fingerprint, *sizes.values())
    run = partial(work.call, source_of, kernel, sizes, language)
    return state.need(Job(key, "code", "Generating code", run))


def code(state: State) -> Markup:
    """The tab. The switch stays in place while another language is being generated."""
    kernel, view = state.node.kernel, state.view
    source = _source(state, kernel)

    def show(text: str | Error) -> Markup:
        if not isinstance(text, str):
            return refusal_html(view.language, text)
        before = _source(state, kernel.earlier[-1]) if view.diff and kernel.earlier else None
        listing = listing_html(text, before if isinstance(before, str) else None)
        # The nest points into the lines of the OpenCL.
        cls = "xf-listing" + " xf-opencl" * (view.language == "opencl")
        log = _build_log(state) if view.build_log else None
        return join(log, tag("div", listing, cls=cls, data_key="code"))

    languages = ((name, backend.title) for name, backend in BACKENDS.items())
    controls = parts.bar(
        parts.chooser("Language", languages, view.language, request("language")),
        parts.checkbox("Changes from the step before", view.diff, request("diff")),
        parts.checkbox("Build log", view.build_log, request("build_log")),
        parts.copy_button("Copy", source) if isinstance(source, str) else None,
    )
    return join(controls, parts.awaited(source, show))


def _build_log(state: State) -> Markup:
    kernel, language, chosen = state.node.kernel, state.view.language, state.device()
    device = chosen if chosen and chosen.backend == language else None
    run = partial(runtime.build_log, kernel, state.sizes_of(kernel), device, language)
    log = state.need(Job((state.key("log"), language, device), "device", "Building", run))
    shown = parts.awaited(
        log, lambda text: tag("pre", text.strip() or "The compiler built it and said nothing.")
    )
    return tag("div", shown, cls="xf-card xf-quiet")
