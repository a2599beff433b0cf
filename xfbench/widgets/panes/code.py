"""The code tab: OpenCL, CUDA or C."""

import json
from functools import partial

from markupsafe import Markup

from xfbench import runtime
from xfbench.backends import BACKENDS
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.views.boxes import Drawing
from xfbench.views.listing import Listing, listing_html, refusal_html, source_of
from xfbench.views.markup import join, request, tag
from xfbench.widgets import work
from xfbench.widgets.jobs import Failure, Job
from xfbench.widgets.panes import parts
from xfbench.widgets.state import State


def tab_label(state: State) -> str:
    """The tab is called after the language that it shows."""
    return BACKENDS[state.view.language].title


def _source(state: State, kernel: Kernel) -> Listing | Error | Failure | None:
    language, sizes = state.view.language, state.sizes_of(kernel)
    if language == "opencl":
        drawing = state.drawing(kernel)
        if not isinstance(drawing, Drawing):
            return drawing
        return Listing(drawing.source) if drawing.source else Error(drawing.refusal)
    key = ("source", language, kernel.fingerprint, *sizes.values())
    run = partial(work.call, source_of, kernel, sizes, language)
    return state.need(Job(key, "code", "Generating code", run))


def code(state: State) -> Markup:
    """The tab. The switch stays in place while another language is being generated."""
    kernel, view = state.node.kernel, state.view
    source = _source(state, kernel)

    def show(found: Listing | Error) -> Markup:
        if not isinstance(found, Listing):
            return refusal_html(view.language, found)
        before = _source(state, kernel.earlier[-1]) if view.diff and kernel.earlier else None
        listing = listing_html(found.text, before.text if isinstance(before, Listing) else None)
        # Each row of the nest points into the OpenCL. In other code only statements are found.
        lines = found.statements and json.dumps(found.statements)
        log = _build_log(state) if view.build_log else None
        return join(log, tag("div", listing, cls="xf-listing", data_key="code", data_spans=lines))

    languages = ((name, backend.title) for name, backend in BACKENDS.items())
    controls = parts.bar(
        parts.chooser("Language", languages, view.language, request("language")),
        parts.checkbox("Changes from the step before", view.diff, request("diff")),
        parts.checkbox("Build log", view.build_log, request("build_log")),
        parts.copy_button("Copy", source.text) if isinstance(source, Listing) else None,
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
