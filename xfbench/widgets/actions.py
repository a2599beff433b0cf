"""What the page can ask of a workbench. A request is data: the name of an action, and arguments."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from xfbench import verify
from xfbench.backends import backend_named
from xfbench.errors import ArgumentError, Error, TransformError, unknown_name
from xfbench.ir.kernel import Kernel
from xfbench.sharing import files
from xfbench.views import coordinates, points
from xfbench.views.markup import request
from xfbench.views.wording import counted
from xfbench.widgets import editing, fields, forms, moves, outline, runs, starting, suggestions
from xfbench.widgets.jobs import Failure
from xfbench.widgets.plans import Call, Plan
from xfbench.widgets.state import TABS, Form, Hardware, Problem, Proposal, State
from xfbench.widgets.suggestions import Context, Subject

F = TypeVar("F", bound=Callable[..., None])

#: Each kind of file that can be written: its label, its ending, and the options of `export`.
EXPORTS: Mapping[str, tuple[str, str, Mapping[str, Any]]] = {
    "recipe": ("Recipe, with branches", ".xf.json", {}),
    "script": ("Python script", ".py", {}),
    "notebook": ("Notebook", ".ipynb", {}),
    "page": ("Offline page", ".html", {}),
    "opencl": ("OpenCL", ".cl", {}),
    "launcher": ("OpenCL with a launcher", ".cl", {"launcher": True}),
    "cuda": ("CUDA with a host function", ".cu", {}),
    "c": ("C with its header", ".c", {}),
    **{
        figure: (f"Figure of the {figure}", ".svg", {"figure": figure})
        for figure in ("nest", "domain", "graph", "timing")
    },
}
_ACTIONS: dict[str, Callable[..., None]] = {
    "source": editing.show,
    "source_text": editing.typed,
    "source_option": editing.option,
    "source_language": editing.language,
    "source_apply": editing.apply,
    "source_revert": editing.revert,
    "pick": starting.pick,
    "open_path": starting.open_path,
    "upload": starting.upload,
}


def _action(function: F) -> F:
    _ACTIONS[function.__name__.removeprefix("_")] = function
    return function


class _Refusal(Error):
    """A request that is carried out only if it is made again in another way."""

    def __init__(self, message: str, label: str, **again: Any) -> None:
        super().__init__(message)
        self.problem = Problem(message, (label, json.dumps(again)))


def perform(state: State, asked: Mapping[str, Any], by: Callable[..., None] | None = None) -> None:
    """Carry out a request. If it fails, the reason is shown and nothing else changes.

    `by` stands in for its action.
    """
    arguments = dict(asked)
    name = arguments.pop("action", None)
    with state.lock:
        before = state.node
        state.view.problem = None
        try:
            if not by and name not in _ACTIONS:
                raise ArgumentError(unknown_name("action", name, _ACTIONS))
            if not editing.postpone(state, asked):
                (by or _ACTIONS[str(name)])(state, **arguments)
            if state.node is not before:
                form = state.view.form
                if not form or form.texts == form.first:
                    state.view.close_inspector()
                arrive(state)
            if state.editor.applying is not None:
                resume(state)
        except _Refusal as refusal:
            state.view.problem = refusal.problem
        except Exception as error:
            state.view.problem = Problem(Failure.of(error).message)


def resume(state: State) -> None:
    """Go on with a click whose steps a worker was taking."""
    with state.lock:
        before = state.node
        moves.finish(state)
        waiting = editing.finish(state)
        if state.node is not before:
            arrive(state)
        if waiting:
            perform(state, waiting)


def arrive(state: State) -> None:
    """Close what was about the state before, and keep the choices that still make sense.

    A form stays open, since somebody may be typing in it.
    """
    view, kernel = state.view, state.node.kernel
    state.move = view.subject = view.proposal = view.cloud = view.problem = None
    if state.search and state.search.winner is state.node:
        state.notices.pop("tuned", None)
    view.bad_sizes = {name: bad for name, bad in view.bad_sizes.items() if name in kernel.sizes}
    view.unfolded = {key: True for key, unfolded in view.unfolded.items() if unfolded}
    view.domain = _kept_choice(kernel, view.domain)
    state.complete_sizes()


def _kept_choice(kernel: Kernel, old: points.Choice) -> points.Choice:
    plain = points.Choice(colour=old.colour, arrows=old.arrows)
    if old.marks:
        return plain
    try:
        axes = coordinates.axes_of(kernel, coordinates.find_statement(kernel, old.statement))
        loops = tuple(coordinates.axis_named(name, axes) for name in old.loops)
        coordinates.sizes_near(kernel, 0, old.sizes)
    except Error:
        return plain
    return replace(plain, statement=old.statement, loops=loops, sizes=old.sizes)


def _whole(text: str, what: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ArgumentError(f"{what} must be a whole number, not {text[:80]!r}.") from None


# Moving through the history


@_action
def _undo(state: State) -> None:
    if state.move:
        state.move = None
    else:
        state.session.undo()


@_action
def _redo(state: State) -> None:
    state.session.redo()


@_action
def _goto(state: State, node: int) -> None:
    state.session.goto(node)


@_action
def _delete(state: State, node: int, drop: bool = False) -> None:
    way_out = "Delete the steps that need it too", request("delete", node=node, drop=True)
    moves.begin(state, state.replacing(node), None if drop else way_out)


@_action
def _branch(state: State, value: str) -> None:
    state.session.goto(int(value))


@_action
def _unfold(state: State, key: str, value: bool) -> None:
    state.view.unfolded[key] = value


@_action
def _prune(state: State, node: int, sure: bool = False) -> None:
    """Delete the branch that ends at `node`, back to its last fork."""
    session, tip = state.session, state.session.node(node)
    others = [other for other in session.tips if other is not tip]
    kept = {n for end in (*others, state.start) for n in session.path(end.id)}
    lost = [n for n in session.path(node) if n not in kept]
    if not lost:
        raise ArgumentError("This branch comes from the cell, which would only make it again.")
    if not sure:
        words = f"This deletes {counted(len(lost), 'step')} for good."
        raise _Refusal(words, "Delete the branch", action="prune", node=node, sure=True)
    if state.node in lost:
        fork = lost[0].parent
        session.goto(state.start.id if fork is None else fork)
    session.prune([*others, state.start])
    _forget_pruned(state)


@_action
def _start_over(state: State, sure: bool = False) -> None:
    if not sure:
        count = counted(len(state.session.nodes) - state.start.number - 1, "step")
        words = f"This goes back to the cell's kernel, and deletes {count} for good."
        raise _Refusal(words, "Delete the steps", action="start_over", sure=True)
    state.session.goto(state.start.id)
    state.session.prune([state.start])
    _forget_pruned(state)


def _forget_pruned(state: State) -> None:
    state.view.compared, state.move = (None, None), None
    for key in ("replay", "tuned"):
        state.notices.pop(key, None)
    if state.search and not state.jobs.ordered("tune"):
        state.search = None


# Menus and forms


@_action
def _select(state: State, kind: str = "kernel", name: str = "") -> None:
    subject = Subject(kind, name)
    subject.require(state.node.kernel)
    state.view.close_inspector()
    state.view.subject = subject
    if kind == "loop":
        state.view.explained = name


@_action
def _dismiss(state: State) -> None:
    state.view.close_inspector()


@_action
def _acknowledge(state: State, notice: str = "") -> None:
    """Every request clears the last problem."""
    state.notices.pop(notice, None)


def _open_form(state: State, name: str, texts: Mapping[str, str], editing: int | None) -> None:
    state.view.forms_opened += 1
    state.view.proposal = None
    state.view.form = Form(state.view.forms_opened, name, texts, texts, editing)


@_action
def _open(state: State, name: str) -> None:
    kernel = state.node.kernel
    texts = suggestions.filled(Context(kernel, state.view.subject or Subject(), name))
    if fields.takes_sizes(name):
        texts |= {size: str(value) for size, value in state.sizes_of(kernel).items()}
    _open_form(state, name, texts, None)


@_action
def _edit(state: State, node: int) -> None:
    step = state.session.node(node).step
    if state.session.node(node).number == 0 and editing.editor(state).draft:
        editing.show(state)
        return
    _open_form(state, step.name, fields.texts_of(step.name, step.arguments), node)
    state.view.subject = None


@_action
def _preview(state: State, serial: int, texts: Mapping[str, str]) -> None:
    if state.view.form and state.view.form.serial == serial:
        state.view.form = replace(state.view.form, texts=texts)


@_action
def _apply(state: State, serial: int, texts: Mapping[str, str], drop: bool = False) -> None:
    _preview(state, serial, texts)
    form = state.view.form
    if form is None or form.serial != serial:
        return
    again = request("apply", serial=serial, texts=texts, drop=True)
    way_out = None if drop else ("Leave out the steps that fail", again)
    plan = forms.plan(state, form)
    moves.begin(state, plan, way_out, forms.preview_job(state, plan))


def _nests(state: State, *loops: str) -> Iterable[tuple[str, ...]]:
    return (s.nest for s in state.node.kernel.statements if set(loops) <= set(s.nest))


@_action
def _reorder(state: State, loop: str, onto: str) -> None:
    """Move `loop` to the place of `onto`; the loops between them close up."""
    nest = max(_nests(state, loop, onto), key=len, default=None)
    if nest is None:
        raise TransformError(f"No statement lies in both `{loop}` and `{onto}`.")
    start, end = nest.index(loop), nest.index(onto)
    order = [*nest[start + 1 : end + 1], loop] if start < end else [loop, *nest[end:start]]
    call = "prioritize_loops", {"loop_priority": ",".join(order)}
    moves.begin(state, Plan(state.node.kernel, (call,)))


@_action
def _nudge(state: State, loop: str, by: int) -> None:
    nest = max(_nests(state, loop), key=len, default=(loop,))
    if 0 <= (place := nest.index(loop) + by) < len(nest):
        _reorder(state, loop, nest[place])


@_action
def _advise(state: State, node: int, steps: Iterable[Call]) -> None:
    if node == state.node.id:
        moves.begin(state, Plan(state.node.kernel, tuple(steps)))


# The device


@_action
def _size(state: State, name: str, value: str) -> None:
    try:
        state.choose_sizes({name: _whole(value, f"The size {name}")})
    except ArgumentError as error:
        state.view.bad_sizes[name] = value, str(error)
        raise


def _require_sizes(state: State) -> None:
    """Nothing is measured at a size other than the one that is shown."""
    for name, (_, reason) in state.view.bad_sizes.items():
        if name in state.node.kernel.sizes:
            raise ArgumentError(reason)


@_action
def _device(state: State, value: str) -> None:
    found = state.devices()
    if isinstance(found, Hardware) and int(value) >= 0:
        state.device_choice = found.working[int(value)]


@_action
def _rescan(state: State) -> None:
    state.jobs.order(state.devices_job(refresh=True))


@_action
def _check(state: State) -> None:
    runs.check(state)


@_action
def _time(state: State) -> None:
    _require_sizes(state)
    runs.time(state, state.node)
    runs.look_away(state)
    runs.time_baselines(state, state.node)


@_action
def _time_all(state: State) -> None:
    _require_sizes(state)
    for node in reversed(outline.rows(state.session.line(), state.node, state.view.unfolded)):
        if state.time(node) is None or node is state.node:
            runs.time(state, node)
    runs.time_baselines(state, state.node)


@_action
def _tune(state: State) -> None:
    _require_sizes(state)
    runs.tune(state, lambda: arrive(state))
    state.view.tab = "Timing"


@_action
def _budget(state: State, value: str) -> None:
    state.view.budget = max(_whole(value, "The budget"), 1)


@_action
def _cancel(state: State) -> None:
    state.jobs.cancel()


@_action
def _retry(state: State) -> None:
    state.jobs.retry()


# The tabs


@_action
def _tab(state: State, name: str) -> None:
    if name not in TABS:
        raise ArgumentError(unknown_name("tab", name, TABS))
    state.view.tab = name
    if state.view.form is None:
        _dismiss(state)


@_action
def _fold(state: State, folded: bool) -> None:
    state.view.folded = folded


@_action
def _diff(state: State, value: str) -> None:
    state.view.diff = bool(value)


@_action
def _language(state: State, value: str) -> None:
    state.view.language = backend_named(value).name


@_action
def _build_log(state: State, value: str) -> None:
    state.view.build_log = bool(value)


@_action
def _explain(state: State, value: str) -> None:
    state.view.explained = value


@_action
def _compare(state: State, value: int | str, side: int = 0) -> None:
    node = None if value == "" else state.session.node(int(value)).id
    left, right = state.view.compared
    state.view.compared = (left, node) if side else (node, right)
    state.view.tab = "Compare"


def _finding(state: State, node: int, number: int) -> verify.Finding | None:
    """A finding of the state `node`, if that is still the current one."""
    verdict = state.blame()
    current = node == state.node.id
    return verdict.findings[number] if current and isinstance(verdict, verify.Verdict) else None


@_action
def _witness(state: State, node: int, number: int) -> None:
    if finding := _finding(state, node, number):
        state.view.domain = points.of_finding(state.node.kernel, finding)
        state.view.tab, state.view.cloud = "Domain", None


@_action
def _propose(state: State, node: int, number: int) -> None:
    if (finding := _finding(state, node, number)) and (fix := finding.fix):
        kernel = state.node.kernel
        later = kernel.history[fix.at + fix.replaces :]
        calls = tuple((step.name, step.arguments) for step in fix.steps)
        state.view.close_inspector()
        plan = Plan(kernel.states[fix.at - 1], calls, then=later)
        state.view.proposal = Proposal(node, fix.advice, plan)


@_action
def _accept(state: State) -> None:
    if proposal := state.view.proposal:
        moves.begin(state, proposal.plan, None, forms.preview_job(state, proposal.plan))


@_action
def _fix(state: State, node: int, number: int) -> None:
    _propose(state, node, number)
    _accept(state)


@_action
def _watch(state: State, setting: str, value: str, name: str = "") -> None:
    """Change one thing about the film or the cache. A size that is left empty is chosen."""
    old = state.view.watching
    new: Any = value if setting == "beside" else value and _whole(value, name or setting)
    if name:
        new = {n: size for n, size in (getattr(old, setting) | {name: new}).items() if size != ""}
        coordinates.sizes_near(state.node.kernel, 0, new)
    state.view.watching = replace(old, **{setting: new})


@_action
def _by_hand(state: State, node: int, loops: list[str], step: Call) -> None:
    """Take a step that was dragged on the plot, which stays on these `loops` to show it."""
    state.view.domain = replace(state.view.domain, loops=tuple(loops))
    _advise(state, node, [step])


@_action
def _domain(
    state: State, setting: str, value: str, name: str = "", free: int | None = None
) -> None:
    """Change one thing about the plot. A loop's slider at `free` projects that loop out."""
    old = state.view.domain
    drawn = state.view.cloud[0].choice if state.view.cloud else old
    if setting == "statement":
        new = points.Choice(value, sizes=old.sizes, colour=old.colour, arrows=old.arrows)
    elif setting == "axis":
        loops, place = [*(old.loops or drawn.loops), "", "", ""][:3], int(name)
        if value and value in loops:
            loops[loops.index(value)] = loops[place]
        loops[place] = value
        at = {loop: number for loop, number in old.at.items() if loop not in loops}
        new = replace(old, loops=tuple(filter(None, loops)), at=at, start={})
    elif setting == "size":
        wanted = {**drawn.sizes, **old.sizes, name: _whole(value, f"The size {name}")}
        coordinates.sizes_near(state.node.kernel, 0, wanted)
        new = replace(old, sizes=wanted)
    elif setting == "at":
        at = {**old.at, name: int(value)}
        new = replace(old, at={loop: n for loop, n in at.items() if (loop, n) != (name, free)})
    elif setting == "start":
        new = replace(old, start={**old.start, name: int(value)})
    elif setting == "colour":
        new = replace(old, colour=value)
    else:
        new = replace(old, arrows=bool(value))
    state.view.domain = new


@_action
def _name_file(state: State, texts: Mapping[str, str]) -> None:
    state.view.export = texts


@_action
def _export(state: State, texts: Mapping[str, str], overwrite: bool = False) -> None:
    state.view.export, kind = texts, texts["kind"]
    _, ending, options = EXPORTS[kind]
    stem = texts["file"].strip().removesuffix(ending)
    if not stem:
        raise ArgumentError("Give the file a name.")
    if "figure" in options and not texts["file"].strip().endswith((ending, kind)):
        stem += f"-{kind}"
    path = files.as_path(stem + ending)
    beside = [files.as_path(f"{stem}_launcher.py")] if "launcher" in options else []
    for file in (path, *beside):
        if file.exists() and state.written.get(file.resolve()) != kind and not overwrite:
            again = {"action": "export", "texts": texts, "overwrite": True}
            raise _Refusal(f"`{file}` exists already.", "Replace it", **again)
    runs.export(state, path, kind, **options)
