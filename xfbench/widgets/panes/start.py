"""What the start page has besides the editor: files to open, and the gallery."""

from markupsafe import Markup

from xfbench.caching import cached
from xfbench.views.markup import button, join, request, tag
from xfbench.widgets import starting
from xfbench.widgets.panes import parts
from xfbench.widgets.state import State


def title(state: State) -> Markup:
    """In the place of the toolbar."""
    words = "Paste code, open a file, or pick a kernel from the gallery."
    return parts.bar(tag("b", "New workbench", cls="xf-title"), tag("span", words))


def start(state: State) -> Markup:
    """In the place of the tabs."""
    # So that a worker is running by the time that there is text to read.
    state.drawing(state.node.kernel)
    path = tag(
        "input",
        type="text",
        name="path",
        placeholder="a path from the notebook's folder",
        aria_label="Path",
        autocomplete="off",
    )
    chooser = tag(
        "input", type="file", accept=",".join(starting.ENDINGS), data_upload=starting.UPLOAD_BYTES
    )
    form = tag(
        "form",
        path,
        button("Open", None, type="submit", cls="xf-button"),
        tag("label", "Upload…", chooser, cls="xf-button xf-upload"),
        cls="xf-controls",
        data_submit=request("open_path"),
    )
    nearby = (
        button(name, request("open_path", texts={"path": name}), cls="xf-chip")
        for name in starting.nearby()
    )
    body = join(
        tag("h4", "A file ", tag("span", "Python, C, OpenCL or a recipe", cls="xf-remark")),
        form,
        tag("div", nearby, cls="xf-chips", data_roving=True),
        tag("h4", "The gallery"),
        _gallery(),
    )
    return tag("section", tag("div", body, cls="xf-scroll"), cls="xf-start", aria_label="Start")


@cached()
def _gallery() -> Markup:
    from xfbench import gallery

    items = (
        button(
            join(tag("code", entry.name), tag("span", entry.description, cls="xf-remark")),
            request("pick", name=entry.name),
            aria_label=entry.name,
            title=entry.description,
        )
        for entry in gallery.entries()
    )
    return tag("div", items, cls="xf-gallery", data_roving=True)
