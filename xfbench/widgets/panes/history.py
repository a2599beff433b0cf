"""The history pane: the steps of the current branch, with their verdicts and times."""

from collections.abc import Sequence
from itertools import groupby

from markupsafe import Markup

from xfbench.caching import cached
from xfbench.ir.kernel import Step
from xfbench.sharing.session import Node
from xfbench.views import wording
from xfbench.views.markup import button, classes, join, note, request, shortened, tag
from xfbench.views.tables import call_html
from xfbench.views.wording import counted
from xfbench.widgets import outline
from xfbench.widgets.outline import Entry
from xfbench.widgets.panes import gains, parts
from xfbench.widgets.panes.parts import action, icon_button
from xfbench.widgets.state import State

_MOST_BRANCHES = 200


def history(state: State) -> Markup:
    """Each step leads back to its state. Steps after the current one stay, greyed."""
    line = state.session.line()
    found, shown = outline.entries(line), outline.rows(line, state.node, state.view.unfolded)
    for node in sorted(shown, key=lambda n: abs(n.number - state.node.number)):
        state.verdict(node)
    clicked = len(state.session.nodes) > state.start.number + 1
    head = tag(
        "header",
        tag("h3", "History"),
        _branch_bar(state),
        action(
            "Insert as cell",
            "insert-cell",
            "xf-small xf-lab-only",
            "Write the steps into the notebook",
        ),
        tag("span", parts.copy_button("Copy script", state.session.script()), cls="xf-no-lab"),
        tag(
            "span",
            icon_button("beside", "Open beside", request("open-beside")),
            cls="xf-lab-only",
        ),
        icon_button("reset", "Start over", request("start_over"), aria_disabled=not clicked),
    )
    rows = tag(
        "div", gains.function_row(state), _list(state, found), cls="xf-scroll", data_roving=True
    )
    return tag("section", head, rows, aria_label="History")


def _list(state: State, found: Sequence[Entry | Node]) -> Markup:
    return tag("ol", (_row(state, x) if isinstance(x, Node) else _entry(state, x) for x in found))


@cached(4096)
def _tools(node: int, number: int) -> Markup:
    """A step's buttons. They are cached, since each verdict redraws the whole history."""
    edit = icon_button("edit", f"Edit step {number}", request("edit", node=node))
    compare = icon_button("compare", f"Compare with step {number}", request("compare", value=node))
    delete = icon_button("delete", f"Delete step {number}", request("delete", node=node))
    return tag("span", edit, compare, delete if number else None, cls="xf-tools")


def _head(node: Node, opener: Markup, label: Markup, here: bool, *more: object) -> Markup:
    send = request("goto", node=node.id)
    call = button(label, send, cls="xf-call", aria_current="step" if here else None)
    return tag("div", opener, call, more, cls="xf-head")


def _opener(label: str, key: str, unfolded: bool) -> Markup:
    send = request("unfold", key=key, value=not unfolded)
    return icon_button("unfold", label, send, aria_expanded=unfolded)


def _row(state: State, node: Node) -> Markup:
    current, number, words = node is state.node, node.number, outline.line(node)
    unfolded = state.view.unfolded.get(str(node.id), False)
    label = join(tag("span", number, cls="xf-ordinal"), tag("span", words, title=words))
    return tag(
        "li",
        _head(
            node,
            _opener(f"Arguments of step {number}", str(node.id), unfolded),
            label,
            current,
            _tools(node.id, number),
            _fork(state, node),
            parts.verdict_mark(state.verdict(node)),
        ),
        gains.time_line(state, node),
        tag(
            "div",
            call_html(node.step),
            _parts(node.step) if unfolded else None,
            (note(text, "warn") for text in node.step.notices),
            cls="xf-details",
            hidden=not unfolded,
        ),
        cls=classes("xf-step", current=current, later=number > state.node.number, first=not number),
        data_key=node.id,
    )


def _parts(step: Step) -> Markup | None:
    """The steps that a user's own transformation took, under the names of their phases."""
    items: list[Markup] = []
    for names, run in groupby(step.parts or (), lambda part: part.phases):
        rows = [tag("li", wording.line(part), _parts(part), title=str(part)[:400]) for part in run]
        items += [tag("li", tag("b", " › ".join(names)), tag("ul", rows))] if names else rows
    return tag("ul", items, cls="xf-parts") if items else None


def _entry(state: State, entry: Entry) -> Markup:
    first, last = entry.nodes[0], entry.nodes[-1]
    unfolded = outline.is_open(entry, state.node, state.view.unfolded)
    current = not unfolded and state.node in entry.nodes
    count = tag("span", counted(len(entry.nodes), "step"), cls="xf-remark")
    label = join(tag("span", entry.name, title=entry.name), count)
    compare = icon_button(
        "compare", f"Compare with {entry.name}", request("compare", value=last.id)
    )
    facts = (
        tag("span", compare, cls="xf-tools"),
        _fork(state, first),
        parts.verdict_mark(state.verdict(last)),
    )
    opener = _opener(f"Steps of {entry.name}", entry.key, unfolded)
    return tag(
        "li",
        _head(last, opener, label, current, None if unfolded else facts),
        _list(state, entry.parts) if unfolded else gains.time_line(state, last),
        cls=classes("xf-entry", current=current, later=first.number > state.node.number),
        data_key=entry.key,
    )


def _fork(state: State, node: Node) -> Markup | None:
    """Where the history forks, a button that goes to the end of the next branch."""
    siblings = outline.siblings(state.session, node)
    if len(siblings) < 2:
        return None
    place = siblings.index(node) + 1
    following = siblings[place % len(siblings)]
    return button(
        join(parts.icon("branch"), f"{place}/{len(siblings)}"),
        request("goto", node=state.session.line(following.id)[-1].id),
        cls="xf-tool xf-fork",
        aria_label=f"Branch {place} of {len(siblings)} at step {node.number}: go to the next",
        title=f"Go to the branch that has {outline.line(following)}",
    )


def _branch_bar(state: State) -> Markup | None:
    session = state.session
    if len(session.tips) < 2:
        return None
    names, tip = outline.branch_names(session), session.line()[-1]
    options = [
        (number, shortened(names[number], 120) + gains.suffix(state, session.node(number)))
        for number in dict.fromkeys([*list(names)[-_MOST_BRANCHES:], tip.id])
    ]
    return tag(
        "div",
        parts.icon("branch"),
        parts.select(
            options, tip.id, data_change=request("branch"), aria_label="Branch", title=names[tip.id]
        ),
        icon_button("delete", "Delete this branch", request("prune", node=tip.id)),
        cls="xf-branches",
    )
