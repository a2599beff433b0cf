"""Editing step 0. What is typed is tried out in a worker, and joins the history when applied."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from xfbench import limits
from xfbench.errors import ArgumentError, ParseError, unknown_name
from xfbench.ir.kernel import Kernel
from xfbench.sharing.session import Session
from xfbench.widgets import plans, sources
from xfbench.widgets.jobs import Failure, Job
from xfbench.widgets.plans import Outcome, Plan
from xfbench.widgets.sources import Draft, Editor
from xfbench.widgets.state import State

#: Requests about the kernel that is seen. While a preview is seen, they apply it first.
_NEED_THE_TEXT = (
    "select",
    "reorder",
    "nudge",
    "by_hand",
    "check",
    "time",
    "time_all",
    "tune",
    "export",
)


@dataclass(frozen=True)
class Mistake:
    """Why a text is no kernel, and the stretch of it to underline if there is one."""

    message: str
    stretch: dict[str, Any] | None = None


def editor(state: State) -> Editor:
    """The editor, which follows the current original unless it holds unapplied text."""
    found, root = state.editor, state.node.kernel.states[0].step
    if found.root != root:
        was_changed = found.changed
        found.root, found.preview = root, None
        found.applied = Draft() if state.blank else sources.draft_of(root)
        if not was_changed:
            found.load(found.applied)
    return found


def _read(draft: Draft, tip: Kernel, sizes: dict[str, int]) -> Outcome | Mistake:
    try:
        return plans.outcome(Plan(tip, (draft.call(),), 0), sizes)
    except ParseError as error:
        if stretch := sources.mistake(draft.text, error):
            return Mistake(f"Line {stretch['line']}: {stretch['message']}", stretch)
        # An option that names what the text no longer has is easily overlooked.
        named = set(re.findall(r"named '(\w+)'", str(error)))
        options = (n for n, text in draft.options.items() if named & {*re.findall(r"\w+", text)})
        return Mistake(next((f"In `{name}`, below: {error}" for name in options), str(error)))


def _job(state: State, draft: Draft) -> Job[Outcome | Mistake]:
    tip, sizes = state.session.line()[-1].kernel, {} if state.blank else state.all_sizes()
    key = ("source", tip, repr(draft), draft.given.get("file"), repr(sizes))
    return Job(key, "code", "Reading the text", partial(_read, draft, tip, sizes))


def reading(state: State) -> Outcome | Mistake | None:
    """What the unapplied text gives, with the later steps replayed on it, once that is known."""
    found = editor(state)
    if not (found.draft and found.changed):
        return None
    result = state.need(_job(state, found.draft))
    if isinstance(result, Outcome):
        found.preview = result
    return Mistake(result.message) if isinstance(result, Failure) else result


def preview(state: State) -> Outcome | None:
    """What the nest shows in place of the current state: the last text that could be read."""
    reading(state)
    return state.editor.preview if state.editor.changed else None


def finish(state: State) -> Mapping[str, Any] | None:
    """If the text is to be applied and has been read, go to its kernel.

    Returns the request that was waiting for that.
    """
    found = editor(state)
    if found.applying is None or ((result := reading(state)) is None and found.changed):
        return None
    waiting, found.applying = found.applying, None
    if isinstance(result, Outcome):
        if state.blank:
            state.begin(Session(result.kernel))
        else:
            state.session.switch(result.kernel)
        found.root, found.applied = result.kernel.states[0].step, found.draft
        found.preview = None
    return waiting


def postpone(state: State, asked: Mapping[str, Any]) -> bool:
    """Whether a request has to wait until the text is applied. If so, `finish` gives it back."""
    found = editor(state)
    if asked.get("action") not in _NEED_THE_TEXT:
        return False
    if not found.changed:
        require_kernel(state)
        return False
    if isinstance(reading(state), Mistake):
        found.open = True
        raise ArgumentError("The text in the editor has a mistake. Mend it, or press Revert.")
    found.applying = asked
    return True


def require_kernel(state: State) -> None:
    """Raise on the start page."""
    if state.blank:
        raise ArgumentError("This workbench has no kernel yet. Give it one on its start page.")


def show(state: State, shown: bool = True) -> None:
    """Open or fold the editor. Its text stays."""
    editor(state).open = shown


def _change(state: State, **changes: Any) -> None:
    found = editor(state)
    if found.draft:
        found.draft, found.applying = replace(found.draft, **changes), None
        found.preview = found.preview if found.changed else None


def typed(state: State, text: str, view: float | None = None) -> None:
    """Take the text that is in the editor of a `view`."""
    limits.enforce("The length of the text", len(text), limits.TEXT_CHARACTERS)
    _change(state, text=text)
    state.editor.author = view


def option(state: State, name: str, value: str) -> None:
    """Take the text of one option."""
    draft = editor(state).draft or Draft()
    _change(state, options={k: v for k, v in {**draft.options, name: value}.items() if v})


def language(state: State, value: str) -> None:
    """Choose a language; with "", leave that to the text."""
    if value and value not in sources.LANGUAGES:
        raise ArgumentError(unknown_name("language", value, sources.LANGUAGES))
    _change(state, chosen=value)


def apply(state: State) -> None:
    """Make the text the original of a new branch, as soon as it has been read."""
    found = editor(state)
    found.applying = {}
    if found.draft:
        state.jobs.retry(_job(state, found.draft).key)


def revert(state: State) -> None:
    """Put back the text of the current original. The editor's own undo brings the other back."""
    found = editor(state)
    found.load(found.applied)
