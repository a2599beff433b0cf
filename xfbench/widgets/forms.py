"""What an open form stands for."""

from functools import partial

from xfbench.ir.kernel import Kernel
from xfbench.widgets import fields, plans
from xfbench.widgets.jobs import Job
from xfbench.widgets.plans import Outcome, Plan
from xfbench.widgets.state import Form, State


def start(state: State, form: Form) -> Kernel | None:
    """The kernel that the form's step is applied to; None for a step 0."""
    if form.editing is None:
        return state.node.kernel
    return (None, *state.session.node(form.editing).kernel.earlier)[-1]


def plan(state: State, form: Form) -> Plan:
    """The step as the form is filled in, and its place in the history."""
    arguments = fields.arguments_of(form.name, form.texts)
    if fields.takes_settings(form.name):
        arguments["device"] = state.device() or state.device_choice
        arguments["sizes"] = state.sizes_of(state.node.kernel)
    if form.editing is None:
        return Plan(state.node.kernel, ((form.name, arguments),))
    return state.replacing(form.editing, (form.name, arguments))


def preview_job(state: State, steps: Plan) -> Job[Outcome]:
    """The job that tries steps out."""
    sizes = state.all_sizes()
    key = ("preview", *steps.key, repr(sizes))
    return Job(key, "code", "Making the preview", partial(plans.outcome, steps, sizes))
