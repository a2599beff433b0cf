"""The pane that holds the editor, and what the editor's script is told."""

from typing import Any

from markupsafe import Markup

from xfbench.views.markup import button, classes, join, printable, prose, request, shortened, tag
from xfbench.widgets import editing, sources
from xfbench.widgets.editing import Mistake
from xfbench.widgets.panes import parts
from xfbench.widgets.panes.parts import action
from xfbench.widgets.plans import Outcome
from xfbench.widgets.sources import Draft, Editor
from xfbench.widgets.state import State

_PREAMBLE = ("import ", "from ", "#", "//", "/*", "*", "@")
_PLACEHOLDER = (
    "Paste a Python function, a C loop nest or an OpenCL kernel. Or write a domain and statements:"
    "\n\n{[i,j]: 0<=i,j<n}\ny[i] = sum(j, a[i,j]*x[j])"
)


def source(state: State) -> Markup:
    """One line while it is folded; else the editor, its options and what is wrong with the text."""
    editor = editing.editor(state)
    if (draft := editor.draft) is None:
        return Markup()
    shown = editor.open or state.blank
    fold = button("Source", request("source", shown=not shown), cls="xf-fold", aria_expanded=shown)
    gist = tag("code", _gist(draft.text), cls="xf-gist")
    head = tag(
        "header",
        tag("h3", "Your code" if state.blank else fold),
        _language(draft) if shown else button(gist, request("source"), tabindex=-1),
        _buttons(state, editor),
    )
    body = shown and join(
        tag("div", data_editor=_PLACEHOLDER, data_keep=True, data_key="editor"),
        _message(state, editor),
        tag("div", (_option(draft, n) for n in draft.shown), cls="xf-options", data_key="options"),
    )
    cls = classes("xf-source", unapplied=editor.changed, blank=state.blank)
    return tag("section", head, body, cls=cls, aria_label="Source of the kernel")


def _gist(text: str) -> str:
    """The start of the text in one line, without its imports and comments."""
    lines = (" ".join(line.split()) for line in text[:4000].splitlines())
    kept = (line for line in lines if line and not line.startswith(_PREAMBLE))
    return shortened(" · ".join(kept), 300)


def _language(draft: Draft) -> Markup:
    guess = sources.LANGUAGES[Draft(draft.text).language].title
    own = ("", f"{guess} (detected)" if draft.text.strip() else "Any language")
    options = [own, *((name, language.title) for name, language in sources.LANGUAGES.items())]
    change = request("source_language")
    return parts.select(options, draft.chosen, data_change=change, aria_label="Source language")


def _buttons(state: State, editor: Editor) -> Markup | None:
    if not editor.changed:
        return None
    label = "Start" if state.blank else "Apply the text"
    return parts.bar(
        None if state.blank else action("Revert", "source_revert"),
        action(label, "source_apply", "xf-main", "Shift+Enter"),
    )


def _message(state: State, editor: Editor) -> Markup:
    result, tone, words = editing.reading(state), "quiet", ""
    if isinstance(result, Mistake):
        tone, words = "bad", result.message
    elif isinstance(result, Outcome) and result.loss:
        tone, words = "warn", f"{result.loss} Steps that fail are left out, and undo leads back."
    elif editor.changed and result is None:
        words = "Reading…"
    elif editor.changed and state.blank:
        words = "Press Start, or Shift+Enter."
    elif editor.changed:
        words = "The nest is a preview. Apply the text, or just go on: click a loop, Check or Time."
    elif not state.blank:
        words = "Point at a statement to find it in the nest and in the generated code."
    return tag("div", prose(words), cls=f"xf-reading xf-{tone}", role="status", data_key="reading")


def _option(draft: Draft, name: str) -> Markup:
    control = tag(
        "input",
        type="text",
        value=draft.options.get(name, ""),
        placeholder=f"e.g. {sources.HINTS[name]}" if name in sources.HINTS else None,
        data_change=request("source_option", name=name),
        aria_label=name,
        autocomplete="off",
        spellcheck="false",
    )
    cls = classes(brief=name in ("name", "function", "local_size"))
    return tag("label", tag("code", name), control, cls=cls or None, data_key=name)


def contents(state: State) -> dict[str, Any]:
    """The text, who wrote it, what to underline in it, and the lines of each statement."""
    editor = editing.editor(state)
    if (draft := editor.draft) is None or not (editor.open or state.blank):
        return {}
    result = editing.reading(state)
    read = result.kernel if isinstance(result, Outcome) else None
    kernel = read if editor.changed or state.blank else state.node.kernel
    return {
        "text": printable(draft.text),
        "author": editor.author,
        "loads": editor.loads,
        "language": draft.language,
        "pending": editor.changed and result is None,
        "mistake": result.stretch if isinstance(result, Mistake) else None,
        "lines": sources.statement_lines(kernel, draft.text) if kernel else {},
    }
