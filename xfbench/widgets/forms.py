"""What an open form stands for."""

from functools import partial

from xfbench.ir.kernel import Kernel
from xfbench.views.boxes import Drawing
from xfbench.widgets import fields, work
from xfbench.widgets.jobs import Job
from xfbench.widgets.state import Form, State


def start(state: State, form: Form) -> Kernel | None:
    """The kernel that the form's step is applied to; None for a step 0."""
    if form.editing is None:
        return state.node.kernel
    return (None, *state.session.node(form.editing).kernel.earlier)[-1]


def call(state: State, form: Form) -> work.Call:
    """The step as the form is filled in."""
    arguments = fields.arguments_of(form.name, form.texts)
    if form.name in fields.COMPOSITES:
        arguments["device"] = state.device() or state.device_choice
        arguments["sizes"] = state.sizes_of(state.node.kernel)
    return form.name, arguments


def replayed(state: State, form: Form) -> list[work.Call]:
    """The steps after the one that is edited."""
    if form.editing is None:
        return []
    later = state.session.line(form.editing)[state.session.node(form.editing).number + 1 :]
    return [(node.step.name, node.step.arguments) for node in later]


def preview_job(state: State, form: Form) -> Job[tuple[Kernel, Drawing]]:
    """The job that tries the form out."""
    calls, sizes = [call(state, form), *replayed(state, form)], state.all_sizes()
    key = ("preview", state.node.id, form.editing, repr(calls), repr(sizes))
    run = partial(work.call, work.preview, start(state, form), calls, sizes)
    return Job(key, "code", "Making the preview", run)
