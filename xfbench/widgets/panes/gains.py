"""A time beside that of step 0 and of the user's own function, and the marks on other times."""

from collections.abc import Mapping

from markupsafe import Markup

from xfbench.runtime.results import seconds_text
from xfbench.sharing.session import Measurement, Node
from xfbench.views.charts import setting_text, speedup_text
from xfbench.views.markup import badge, join, tag
from xfbench.widgets.state import State


def ratios(state: State, node: Node) -> list[str]:
    """How many times as fast as step 0 and the function a state is, where those have times.

    Without a time for step 0, the first step that has one stands in for it.
    """
    time, path = state.time(node), state.session.path(node.id)
    if time is None:
        return []
    first, own = next(n for n in path if state.time(n)), state.function_time(path[0])
    bases = [(state.time(first), f"step {first.number}")] if first is not node else []
    bases += [(own, "your function")] if own else []
    return [
        f"{'over ' * base.stopped}{ratio} {name}"
        for base, name in bases
        if base and (ratio := speedup_text(base, time))
    ]


def text(state: State, node: Node) -> str:
    """Such as "3.2 ms · 12× step 0", or nothing."""
    time = state.time(node)
    return " · ".join([seconds_text(time.median), *ratios(state, node)]) if time else ""


def suffix(state: State, node: Node) -> str:
    """The time, to follow a name."""
    time = state.time(node)
    return f" · {seconds_text(time.median)}" if time else ""


def other_setting(state: State, device: str | None, sizes: Mapping[str, int]) -> str:
    """In what a result's setting differs from the present one, if it does."""
    chosen, now = state.device(), state.all_sizes()
    differences = ["other sizes"] * any(now.get(n) != value for n, value in sizes.items())
    differences += ["another device"] * bool(chosen and device and device != chosen.identity)
    return ", ".join(differences)


def _old(state: State, time: Measurement) -> Markup:
    mark = badge(other_setting(state, time.device, time.sizes), "quiet")
    title = f"Measured {setting_text(time.device, time.sizes)}"
    return tag("div", tag("span", duration(time)), mark, cls="xf-facts xf-old", title=title)


def duration(time: Measurement) -> str:
    """The median, or for a run that was stopped the time that it had."""
    return "over " * time.stopped + seconds_text(time.median)


def time_line(state: State, node: Node) -> Markup | None:
    """A state's time with its gains; or else its latest time, marked for what it is."""
    if time := state.time(node):
        gains = (
            tag("span", ratio, cls="xf-gain", title=ratio.replace("×", "× as fast as"))
            for ratio in ratios(state, node)
        )
        return tag("div", tag("span", duration(time), cls="xf-time"), gains, cls="xf-facts")
    latest = node.measurements[-1] if node.measurements else None
    return _old(state, latest) if latest else None


def function_row(state: State) -> Markup | None:
    """Above step 0, the time of the Python function that it was made from."""
    root = state.session.path()[0]
    if not root.function_times:
        return None
    time = state.function_time(root)
    facts = time and tag("div", tag("span", duration(time)), cls="xf-facts")
    words = join(tag("span", "your function"), facts or _old(state, root.function_times[-1]))
    return tag("div", words, cls="xf-function", data_key="function")
