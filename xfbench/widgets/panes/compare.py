"""The Compare tab: two states side by side, or a state beside the kernel given as `against`."""

from functools import partial

from markupsafe import Markup

from xfbench import verify
from xfbench.sharing.session import Node
from xfbench.views import tables, witnesses
from xfbench.views.boxes import Drawing
from xfbench.views.charts import speedup_text
from xfbench.views.markup import badge, join, request, shortened, tag
from xfbench.widgets import outline
from xfbench.widgets.jobs import Job
from xfbench.widgets.panes import gains, parts
from xfbench.widgets.panes.parts import awaited
from xfbench.widgets.state import State

_MOST_STATES = 300


def _label(node: Node, way: tuple[str, ...]) -> str:
    """The branch comes first, since a narrow list cuts off the end."""
    own = outline.line(node)
    forks = [*way[:-1], f"{node.number} {way[-1]}"] if way and way[-1].startswith(own) else None
    return shortened(" › ".join(forks or [*way, f"{node.number} {own}"]), 160)


def compare(state: State) -> Markup:
    """The tab. The reference is what the left side shows until a state is chosen for it."""
    session, (left, right) = state.session, state.view.compared
    against = state.options.get("against")
    second = state.node if right is None else session.node(right)
    before = second if second.parent is None else session.node(second.parent)
    first = None if against and left is None else before if left is None else session.node(left)
    listed = dict.fromkeys(
        [*session.line(), first or second, second, *session.nodes[-_MOST_STATES:]]
    )
    ways = outline.ways(session)
    options = [(n.id, _label(n, ways.get(n.id, ()))) for n in listed]
    related = first and outline.same_kernel(session, first, second)

    def time(node: Node) -> Markup:
        own, base = state.time(node), state.time(first) if first else None
        gain = own and related and node is not first and speedup_text(base, own)
        other = first and node is not first and not related and badge("another kernel", "warn")
        return join(own and gains.duration(own), f" · {gain}" if gain else None, other)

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
            node and time(node),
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
