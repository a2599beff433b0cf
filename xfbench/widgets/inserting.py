"""The cell that Insert as cell writes."""

from xfbench.ir.kernel import Kernel, Step
from xfbench.ir.steps import REGISTRY
from xfbench.ir.text import python_literal
from xfbench.sharing import script
from xfbench.widgets import notebook
from xfbench.widgets.state import State


def cell_for(state: State, given: Kernel, workbench: str | None) -> tuple[str, str]:
    """The first line and the code of a cell that takes a workbench from `given` to its `state`.

    It starts from what the workbench was made with, so it gives the same whatever has run before.
    """
    kernel = state.node.kernel
    pairs = zip(kernel.history, given.history, strict=False)
    differing = (number for number, (a, b) in enumerate(pairs) if a != b)
    shared = next(differing, min(len(kernel.states), len(given.states))) if workbench else 0
    marker = f"# The steps clicked in {workbench or 'the workbench'}."
    lines = [marker, script.IMPORT, ""]
    lines += [f"clicked = {workbench}.start.states[{shared - 1}]"] if shared else []
    lines += [_statement(step) for step in kernel.history[shared:]]
    sizes = python_literal(state.sizes_of(kernel))
    if workbench:
        lines += [f"{workbench}.kernel = clicked"]
        lines += [f"{workbench}.sizes = {sizes}"] * bool(kernel.sizes)
    else:
        named = {key: notebook.variable_of(v) for key, v in state.options.items()}
        if goal := state.goal:
            named["goal"] = notebook.variable_of(goal) or script.goal_expression(goal)
        options = "".join(f", {key}={name}" for key, name in named.items() if name)
        lines += [f"xb.Workbench(clicked, sizes={sizes}{options})"]
    return marker, "\n".join(lines)


def _statement(step: Step) -> str:
    """A user's own step is called by its name, if the notebook has it."""
    own = step.parts is not None and REGISTRY.get(step.name)
    if name := own and notebook.variable_of(own.function):
        return f"clicked = {name}({', '.join(['clicked', *step.argument_texts()])})"
    return script.statement(step, "clicked")
