"""The inspector: the menu for what was clicked, and a transformation's form with its preview."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from markupsafe import Markup

from xfbench import verify
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import Names
from xfbench.views import wording
from xfbench.views.loop_nest import drawing_html, status_text, tag_meaning
from xfbench.views.markup import badge, button, classes, join, note, prose, request, tag
from xfbench.views.tables import call_html
from xfbench.views.witnesses import TONES
from xfbench.widgets import fields, forms, suggestions, work
from xfbench.widgets.fields import Field
from xfbench.widgets.jobs import Failure, Job
from xfbench.widgets.panes import messages, parts
from xfbench.widgets.panes.parts import icon_button
from xfbench.widgets.plans import Outcome, Plan
from xfbench.widgets.state import Form, Proposal, State
from xfbench.widgets.suggestions import Context, Subject

_MOST_CHIPS = 24


def inspector(state: State) -> Markup:
    """Nothing, a menu, a form, or a fix."""
    subject, form = state.view.subject, state.view.form
    about = f"{subject.kind} {subject.name}" if subject else None
    if form:
        key, head, body = f"form {form.serial}", _form_head(state, form), _form(state, form)
    elif proposal := state.view.proposal:
        key, head, body = f"fix {proposal.node}", tag("h3", "Fix"), _proposal(state, proposal)
    elif subject:
        key, head, body = f"menu {about}", _menu_head(subject), _menu(state, subject)
    else:
        return Markup()
    header = tag("header", head, icon_button("close", "Close", request("dismiss")))
    marks = {"data_key": key, "data_about": about, "aria_label": "Transformation"}
    return tag("section", header, body, cls="xf-inspector", **marks)


def _menu_head(subject: Subject) -> Markup:
    title = join(f"{subject.kind.capitalize()} ", tag("code", subject.name))
    search = tag(
        "input", type="search", placeholder="Filter", aria_label="Filter", data_filter=True
    )
    return join(tag("h3", title if subject.name else "All steps"), search)


def _menu(state: State, subject: Subject) -> Markup:
    kernel = state.node.kernel
    names = suggestions.offered(kernel, subject)
    found = state.analysed("Trying the steps", work.obstacles, subject) if subject.name else None
    obstacles = found if isinstance(found, dict) else {}
    fit = [name for name in names if name not in obstacles]
    others = tag("li", tag("h4", "Probably not for this"), cls="xf-divider")
    items = [_item(name, None, name == fit[0]) for name in fit]
    items += [others] * bool(obstacles) + [_item(*pair, False) for pair in obstacles.items()]
    status = state.loop_statuses().get(subject.name) if subject.kind == "loop" else None
    about = tag("p", status and prose(status_text(status)), cls="xf-about")
    return tag("div", about, tag("ul", items, cls="xf-menu", data_roving=True), cls="xf-scroll")


def _titled(name: str) -> Markup:
    return tag("span", tag("b", wording.title(name)), " ", tag("code", name), cls="xf-titled")


def _item(name: str, obstacle: str | None, first: bool) -> Markup:
    summary = fields.summary(name)
    entry = button(
        join(_titled(name), tag("span", prose(summary), cls="xf-remark")),
        request("open", name=name),
        cls=classes("xf-item", unfit=obstacle),
        aria_label=name,
        aria_description=summary,
        title=obstacle,
        data_first=first,
    )
    return tag("li", entry, data_key=f"{name} {obstacle is None}")


def _form_head(state: State, form: Form) -> Markup:
    subject = state.view.subject
    back = subject and icon_button("back", "Back to the menu", request("select", **vars(subject)))
    editing = form.editing is not None and f"Edit step {state.session.node(form.editing).number}: "
    return join(back, tag("h3", editing, _titled(form.name)))


def _form(state: State, form: Form) -> Markup:
    kernel = forms.start(state, form)
    context = kernel and Context(kernel, state.view.subject or _subject_of(kernel, form), form.name)
    main: list[Markup] = []
    more: list[Markup] = []
    for field in _spread(fields.fields_of(form.name), kernel):
        options = suggestions.choices(context, field) if context else []
        kind, text = field.names.kind if field.names else "", form.first.get(field.name, "")
        if field.form == "flag" and field.name not in form.first:
            text = fields.shown(field, field.default)
        used = bool(text) != bool(field.default) if field.form == "flag" else bool(text)
        offered = kind == "tag" or (options and not kind)
        group = main if field.required or used or offered or fields.is_users(form.name) else more
        group.append(_field(field, text, options, first=group is main and not main))
    try:
        verdict, preview = _preview(state, forms.plan(state, form))
    except Error as error:
        verdict, preview = None, note(str(error), "warn")
    inputs = tag(
        "form",
        tag("p", prose(fields.summary(form.name))),
        main,
        tag("details", tag("summary", "More options"), more) if more else None,
        parts.bar(
            button("Apply", None, type="submit", cls="xf-button xf-main", data_first=not main),
            tag("span", verdict, role="status"),
        ),
        messages.problem(state),
        data_typing=request("preview", serial=form.serial),
        data_submit=request("apply", serial=form.serial),
        data_typed=json.dumps(form.texts),
        novalidate=True,
    )
    return tag("div", inputs, tag("div", preview, cls="xf-preview xf-scroll"), cls="xf-form")


def _proposal(state: State, proposal: Proposal) -> Markup:
    verdict, preview = _preview(state, proposal.plan)
    apply = button("Apply", request("accept"), cls="xf-button xf-main", data_first=True)
    words = tag(
        "form",
        tag("p", prose(proposal.advice)),
        parts.bar(apply, tag("span", verdict, role="status")),
    )
    return tag("div", words, tag("div", preview, cls="xf-preview xf-scroll"), cls="xf-form")


def _subject_of(kernel: Kernel, form: Form) -> Subject:
    """What a step that is being edited is about: the first loop or array that it names."""
    for text in form.first.values():
        for kind in ("loop", "array"):
            if (name := text.partition(",")[0].strip()) in suggestions.names_of(kernel, kind):
                return Subject(kind, name)
    return Subject()


def _spread(found: tuple[Field, ...], kernel: Kernel | None) -> Iterator[Field]:
    """The fields, with one for each keyword in place of a `**` parameter."""
    for field in found:
        if field.form != "values":
            yield field
        elif kernel:
            names = field.keywords or (*kernel.sizes, *kernel.scalars)
            yield from (Field(name, "data", None, False, None, "") for name in names)


def _field(field: Field, text: str, options: list[str], first: bool) -> Markup:
    common: dict[str, Any] = {"name": field.name, "aria_label": field.name, "data_first": first}
    common["aria_required"] = field.required or None
    names, chips = field.names, None
    if field.form == "flag":
        control = tag("input", type="checkbox", checked=bool(text), **common)
    elif names and names.kind != "query" and not names.several:
        values = dict.fromkeys([*[""] * (not field.required), *options, text])
        control = parts.select(((value, _label(names, value)) for value in values), text, **common)
    elif "\n" in text or len(text) > 40:
        # A line break straight after the opening tag is dropped by the browser.
        control = tag("textarea", "\n", text, rows=min(text.count("\n") + 2, 12), **common)
    else:
        hint = fields.shown(field, field.default)
        common |= {"value": text, "placeholder": hint, "autocomplete": "off", "spellcheck": "false"}
        control = tag("input", type="number" if field.form == "whole" else "text", **common)
        several = bool(names and names.several)
        chips = [
            button(option, None, cls="xf-chip", data_fill=option, data_several=several)
            for option in options[:_MOST_CHIPS]
            if (option and options != [text]) or not field.required
        ]
    return tag(
        "div",
        tag("div", tag("code", field.name), tag("div", prose(field.help), cls="xf-remark")),
        tag("div", control, tag("div", chips, cls="xf-chips", data_roving=True) if chips else None),
        cls="xf-field",
        data_key=field.name,
    )


def _label(names: Names, value: str) -> str:
    meaning = tag_meaning(value) if names.kind in ("tag", "space") else None
    return f"{value}: {meaning}" if meaning else value or "(none)"


def _preview(state: State, plan: Plan) -> tuple[Markup | None, Markup]:
    """The verdict on what a plan would make, and its steps and nest."""
    job = forms.preview_job(state, plan)
    result = state.need(job)
    if not isinstance(result, Outcome):
        return None, parts.awaited(result, str)
    run_proof = partial(verify.prove, result.kernel)
    verdict = state.need(Job(("verdict", job.key), "proof", "Proving the preview", run_proof))
    misfit, device = None, state.device()
    if device and result.drawing and result.drawing.source:
        run = partial(work.call, work.misfit, result.kernel, state.all_sizes(), device)
        found = state.need(Job(("fit", job.key, device), "code", "Trying the device", run))
        misfit = found if isinstance(found, str) else None
    marks = join(
        parts.verdict_mark(verdict), misfit and [" ", badge("cannot run here", "bad", misfit)]
    )
    return marks, _outcome(plan, result, verdict, misfit)


def _outcome(
    plan: Plan, outcome: Outcome, verdict: verify.Verdict | Failure | None, misfit: str | None
) -> Markup:
    steps = outcome.kernel.history[len(plan.kept) :][: None if plan.replacing is None else 1]
    doubted = (
        verdict if isinstance(verdict, verify.Verdict) and verdict.status != "proved" else None
    )
    calls = [tag("p", call_html(step)) for step in steps]
    return join(
        tag("h4", "Preview"),
        misfit and note(f"This device cannot run it. {misfit}", "bad"),
        calls if len(calls) < 4 else tag("details", tag("summary", f"{len(calls)} steps"), calls),
        (note(text, "warn") for step in steps for text in step.notices),
        outcome.loss and note(outcome.loss, "warn"),
        doubted and note(str(doubted), TONES[doubted.status]),
        outcome.drawing and drawing_html(outcome.kernel, outcome.drawing),
    )
