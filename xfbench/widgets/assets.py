"""The widget's script and style, read from the files under `static/`."""

import base64
import re
from importlib import resources

from xfbench.caching import cached
from xfbench.views.film import PLAYER
from xfbench.views.markup import STYLE

_STATIC = resources.files(__package__) / "static"


@cached()
def module(name: str = "main.js") -> str:
    """An ES module with those that it imports inside it as URLs, since a widget takes just one."""

    def inlined(match: re.Match[str]) -> str:
        encoded = base64.b64encode(module(match[1]).encode()).decode()
        return f'from "data:text/javascript;base64,{encoded}"'

    text = re.sub(r'from "\./([\w.]+)"', inlined, (_STATIC / name).read_text(encoding="utf-8"))
    return text + PLAYER * (name == "main.js")


def style() -> str:
    """The style sheets of the views and of the workbench."""
    names = ("layout.css", "controls.css", "editor.css", "history.css")
    sheets = (_STATIC / name for name in names)
    return "\n".join([STYLE, *(sheet.read_text(encoding="utf-8") for sheet in sheets)])


def library(name: str) -> list[bytes]:
    """A large ES module, which a page is sent when it first needs it and no notebook keeps.

    The editor is missing from a package that was built without Node.js.
    """
    if name == "plotly":
        script = (resources.files("plotly") / "package_data" / "plotly.min.js").read_bytes()
        return [b"const module = { exports: {} };", script, b";export default module.exports;"]
    bundle = resources.files(__package__) / "bundled" / "editor.js"
    return [bundle.read_bytes()] if bundle.is_file() else []
