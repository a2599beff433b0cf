"""Going on to the state that a click asks for, once a worker has made it."""

from functools import partial

from xfbench.widgets import plans
from xfbench.widgets.jobs import Failure, Job
from xfbench.widgets.plans import Outcome, Plan
from xfbench.widgets.state import Move, Problem, State


def begin(
    state: State,
    plan: Plan,
    way_out: tuple[str, str] | None = None,
    under_way: Job[Outcome] | None = None,
) -> None:
    """Start on `plan`, unless a job `under_way` does that already and has not failed.

    With a `way_out`, no later step is left out before the user has taken that.
    """
    job = under_way
    if job is None or isinstance(state.jobs.result(job.key), Failure):
        label = "Taking the step" if plan.replacing is None else "Replaying the steps"
        key = ("move", *plan.key)
        job = Job(key, "code", label, partial(plans.outcome, plan))
        state.jobs.retry(key)
    replaces = plan.replacing is not None or plan.kernel is not state.node.kernel
    state.move = Move(job, replaces, way_out, state.view.inspected)
    state.jobs.want([job])


def finish(state: State) -> None:
    """If the move that is under way has its outcome, go there, or else say why not."""
    move = state.move
    if move is None or (result := state.jobs.result(move.job.key)) is None:
        return
    state.move = None
    if isinstance(result, Failure):
        words = "The step was cancelled." if result.cancelled else result.message
        state.view.problem = Problem(words)
    elif result.loss and move.way_out:
        state.view.problem = Problem(result.loss, move.way_out)
    else:
        if result.drawing:
            state.jobs.put(state.drawing_job(result.kernel).key, result.drawing)
        (state.session.switch if move.replaces else state.session.adopt)(result.kernel)
        if state.view.inspected == move.closes:
            state.view.close_inspector()
