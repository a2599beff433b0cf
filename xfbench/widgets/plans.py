"""Steps to take, as data. A worker takes them, since any step may keep isl busy for long."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any

from xfbench.errors import Error, TransformError
from xfbench.ir.kernel import Kernel, Step
from xfbench.ir.steps import apply_step, retake
from xfbench.sharing.session import Session
from xfbench.views import boxes
from xfbench.views.boxes import Drawing
from xfbench.widgets import fields, work

#: The name and the arguments of a step or composite.
Call = tuple[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Plan:
    """`calls` at the end of the history of `kernel`, or in place of its step number `replacing`.

    A step is replaced by one call, or by none to delete it. Calls at the end are followed by the
    steps in `then`.
    """

    kernel: Kernel
    calls: tuple[Call, ...]
    replacing: int | None = None
    then: tuple[Step, ...] = ()

    @property
    def key(self) -> tuple[object, ...]:
        """What tells it from other plans."""
        return self.kernel, self.replacing, repr(self.calls), repr(self.then)

    @property
    def kept(self) -> tuple[Kernel, ...]:
        """The states that stay as they are."""
        return self.kernel.states[: self.replacing]


@dataclass(frozen=True)
class Outcome:
    """Where a plan leads. If later steps had to be left out, `loss` says why the first was."""

    kernel: Kernel
    loss: str = ""
    drawing: Drawing | None = None


def outcome(plan: Plan, sizes: Mapping[str, int] | None = None) -> Outcome:
    """Have a worker carry out `plan`, and with `sizes` draw the result too."""
    added, loss, drawing = work.call(_in_worker, _portable(plan), sizes)
    # On the states that are here already: copies of them for each click would add up.
    states = plan.kept
    for state in added:
        states = (*states, replace(state, earlier=states))
    return Outcome(states[-1], loss, drawing)


def _portable(plan: Plan) -> Plan:
    """A user's function exists in this process alone, so the worker gets the steps it takes."""
    match plan.calls:
        case [(name, arguments)] if fields.is_users(name):
            try:
                taken = apply_step(plan.kept[-1], name, arguments)
            except Error:
                raise
            except Exception as error:
                raise TransformError(f"`{name}` raised {type(error).__name__}: {error}") from error
            return replace(plan, calls=(taken.step.call,))
    return plan


def carry_out(kernel: Kernel | None, name: str, arguments: Mapping[str, Any]) -> Kernel:
    """The kernel after a step or composite."""
    if name in fields.COMPOSITES:
        return fields.function_of(name)(kernel, **arguments)
    return apply_step(kernel, name, arguments)


def as_entry(kernel: Kernel, start: Kernel, name: str) -> Kernel:
    """`kernel`, with the steps that it has and `start` lacks as one entry of its history."""
    pairs = zip(kernel.history, start.history, strict=False)
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    states = start.states[:shared]
    for state in kernel.states[shared:]:
        step = replace(state.step, phases=(name, *state.step.phases))
        states = (*states, replace(state, step=step, earlier=states))
    return states[-1]


def _in_worker(
    plan: Plan, sizes: Mapping[str, int] | None
) -> tuple[list[Kernel], str, Drawing | None]:
    kernel, loss = plan.kernel, ""
    if plan.replacing is None:
        for call in plan.calls:
            kernel = carry_out(kernel, *call)
        for step in plan.then:
            kernel = retake(kernel, step)
    else:
        kernel, loss = _replayed(plan, plan.replacing)
    added = [replace(state, earlier=()) for state in kernel.states[len(plan.kept) :]]
    return added, loss, None if sizes is None else boxes.draw(kernel, sizes)


def _replayed(plan: Plan, number: int) -> tuple[Kernel, str]:
    session = Session(plan.kernel)
    node = session.path()[number].id
    change = partial(session.delete, node)
    for name, arguments in plan.calls:
        change = partial(session.edit, node, arguments, name)
    try:
        return change().kernel, ""
    except TransformError as error:
        return change(drop_failed=True).kernel, str(error)
