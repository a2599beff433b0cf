"""The Share tab: the script, and saving to a file."""

import json
from typing import Any

from markupsafe import Markup

from xfbench.views.listing import listing_html
from xfbench.views.markup import button, join, note, request, tag
from xfbench.widgets.actions import EXPORTS
from xfbench.widgets.jobs import Failure
from xfbench.widgets.panes import parts
from xfbench.widgets.state import State


def share(state: State) -> Markup:
    """The tab."""
    script, path = state.session.script(), state.path
    stem = str(path).removesuffix(".xf.json") if path else state.node.kernel.name
    kinds = ((kind, f"{label} ({ending})") for kind, (label, ending, _) in EXPORTS.items())
    written: Any = state.jobs.result("export")
    form = tag(
        "form",
        parts.labelled(
            "File",
            tag("input", type="text", name="file", value=stem, autocomplete="off"),
        ),
        parts.select(kinds, "recipe", name="kind", aria_label="Format"),
        button("Save", None, type="submit", cls="xf-button xf-main"),
        cls="xf-controls",
        data_typing=request("name_file"),
        data_typed=json.dumps(state.view.export),
        data_submit=request("export"),
    )
    return join(
        form,
        parts.failed(written, retry=False) if isinstance(written, Failure) else None,
        note(f"Wrote {', '.join(f'`{f.absolute()}`' for f in written)}.", "good")
        if isinstance(written, list)
        else None,
        tag("h4", "Script ", parts.copy_button("Copy", script), data_key="script"),
        listing_html(script, language="python"),
    )
