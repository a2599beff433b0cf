"""The Compare tab: two states side by side, or a state beside the kernel given as `against`."""

from functools import partial

from markupsafe import Markup

from xfbench import verify
from xfbench.sharing.session import Node
from xfbench.views import tables, witnesses
from xfbench.views.boxes import Drawing
from xfbench.views.markup import join, request, shortened, tag
from xfbench.widgets.jobs import Job
from xfbench.widgets.panes import history, parts
from xfbench.widgets.panes.parts import awaited
from xfbench.widgets.state import State

_MOST_STATES = 300


def compare(state: State) -> Markup:
    """The tab. The reference is what the left side shows until a state is chosen for it."""
    session, (left, right) = state.session, state.view.compared
    against = state.options.get("against")
    second = state.node if right is None else session.node(right)
    before = second if second.parent is None else session.node(second.parent)
    first = None if against and left is None else before if left is None else session.node(left)
    line = session.line()
    listed = dict.fromkeys([*line, first or second, second, *session.nodes[-_MOST_STATES:]])
    options = [
        (n.id, shortened(f"{n.number}{'' if n in line else ' (branch)'} {n.step}", 70))
        for n in listed
    ]

    def head(side: int, node: Node | None) -> Markup:
        default = ("The reference" if against else "The step before", "The current state")[side]
        choice, change = state.view.compared[side], request("compare", side=side)
        label = ("Left", "Right")[side] + " state"
        return parts.bar(
            parts.select(
                [("", default), *options],
                "" if choice is None else choice,
                data_change=change,
                aria_label=label,
            ),
            first and node and parts.verdict_mark(state.verdict(node)),
            node and history.time_text(state.time(node), state.time(first) if first else None),
        )

    heads, verdict = [head(0, first), head(1, second)], None
    kernels = first.kernel if first else state.options["against"].reference, second.kernel
    if not first:
        run = partial(verify.prove, second.kernel, against=against)
        job = Job(("against", second.id), "proof", "Comparing with the reference", run)
        verdict = awaited(state.need(job), witnesses.verdict_html)
    one, other = map(state.drawing, kernels)
    if isinstance(one, Drawing) and isinstance(other, Drawing):
        return join(verdict, tables.comparison_html(kernels, (one, other), heads))
    waiting = (
        tag("div", h, awaited(d, lambda _: None)) for h, d in zip(heads, (one, other), strict=True)
    )
    return join(verdict, tag("div", waiting, cls="xf-columns"))
