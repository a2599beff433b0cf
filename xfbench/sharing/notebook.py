"""A history as a Python script, and as a notebook with a cell for each step."""

import json
from typing import Any

from xfbench.ir.steps import REGISTRY
from xfbench.ir.text import python_literal
from xfbench.sharing import script
from xfbench.sharing.session import Session

_MAIN = """
if __name__ == "__main__":
    print(xb.generate_opencl(k))
    print(xb.prove(k))
"""
_KERNELSPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}


def script_text(session: Session) -> str:
    """A module that leaves the kernel in `k`. Run as a program, it prints the code and verdict."""
    title = f'"""The kernel {session.kernel.name}, step by step."""'
    return f"{title}\n\n{session.script()}{_MAIN}"


def notebook_text(session: Session) -> str:
    """Each step's cell holds the nest that it gives, so the notebook reads well unexecuted."""
    cells = [_markdown(f"# `{session.kernel.name}`, step by step"), _code(script.IMPORT)]
    for number, state in enumerate(session.kernel.states):
        own = state.step.parts is not None
        summary = "The steps that it took." if own else REGISTRY[state.step.name].summary
        cells.append(_markdown(f"## Step {number}: `{state.step.name}`\n\n{summary}"))
        cells.append(_code(f"{script.statement(state.step)}\nprint(k)", f"{state}\n"))
    sizes = session.kernel_sizes()
    at = f", sizes={python_literal(sizes)}" if sizes else ""
    at += f", goal={script.goal_expression(session.goal)}" if session.goal else ""
    cells += [_markdown("## Go on from here"), _code("xb.prove(k)")]
    cells.append(_code(f"wb = xb.Workbench(k{at})\nwb"))
    content = {
        "cells": [{"id": f"cell-{number}", **cell} for number, cell in enumerate(cells)],
        "metadata": {"kernelspec": _KERNELSPEC, "language_info": {"name": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(content, indent=1, ensure_ascii=False, sort_keys=True) + "\n"


def _markdown(text: str) -> dict[str, Any]:
    return {"cell_type": "markdown", "metadata": {}, "source": text.splitlines(keepends=True)}


def _code(text: str, printed: str = "") -> dict[str, Any]:
    output = {"output_type": "stream", "name": "stdout", "text": printed.splitlines(keepends=True)}
    outputs = [output] if printed else []
    return _markdown(text) | {"cell_type": "code", "execution_count": None, "outputs": outputs}
