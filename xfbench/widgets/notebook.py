"""The notebook around a workbench: which cell is running, and the cell that repeats the clicks."""

import os
from collections import Counter
from typing import Any

import IPython

from xfbench.ir.kernel import Kernel
from xfbench.ir.text import python_literal
from xfbench.sharing import script
from xfbench.widgets.state import State

_made: Counter[str] = Counter()


def shell() -> Any:
    """The shell of the Jupyter kernel that this runs in, or None."""
    found = IPython.get_ipython()  # type: ignore[attr-defined,no-untyped-call]
    return found if hasattr(found, "kernel") else None


def _request() -> dict[str, Any]:
    return dict(shell().get_parent()) if hasattr(shell(), "get_parent") else {}


def cell_id() -> str | None:
    """The id of the cell that is running, where the front end tells it."""
    return _request().get("metadata", {}).get("cellId")  # type: ignore[no-any-return]


def unattended() -> bool:
    """Whether the notebook is being run by a program, such as nbconvert, and not by a person."""
    return _request().get("content", {}).get("allow_stdin") is False


def place() -> str | None:
    """A name for the workbench that is being made, which is the same after a restart."""
    if shell() is None or unattended():
        return None
    run = _request().get("header", {}).get("msg_id", "")
    if run not in _made:
        _made.clear()
    _made[run] += 1
    return f"{os.getcwd()} {cell_id() or os.environ.get('JPY_SESSION_NAME', '')} {_made[run]}"


def variable_of(value: object) -> str | None:
    """The notebook's name for `value`."""
    names = list(shell().user_ns.items()) if shell() else []
    return next((name for name, found in names if found is value and name[0] != "_"), None)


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
    lines += [script.statement(step, "clicked") for step in kernel.history[shared:]]
    sizes = python_literal(state.sizes_of(kernel))
    if workbench:
        lines += [f"{workbench}.kernel = clicked"]
        lines += [f"{workbench}.sizes = {sizes}"] * bool(kernel.sizes)
    else:
        options = {"goal": state.goal, **state.options}.items()
        named = (f", {key}={name}" for key, v in options if v and (name := variable_of(v)))
        lines += [f"xb.Workbench(clicked, sizes={sizes}{''.join(named)})"]
    return marker, "\n".join(lines)
