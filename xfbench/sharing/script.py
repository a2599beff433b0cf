"""Steps as readable Python."""

import keyword
from collections.abc import Iterable
from typing import Any

from xfbench.ir.kernel import Step
from xfbench.ir.names import canonical
from xfbench.ir.steps import REGISTRY
from xfbench.ir.text import python_literal as literal
from xfbench.teaching import Goal

IMPORT = "import xfbench as xb"
_WIDTH = 100


def _argument(value: Any) -> str:
    """Like `literal`, but kernel text keeps its lines where no character needs an escape."""
    if isinstance(value, str) and "\n" in value:
        flat = value.replace("\n", "")
        if flat.isprintable() and not {'"', "\\"} & set(flat):
            return f'"""{value}"""'
    return literal(value)


def _is_keyword_argument(name: str) -> bool:
    return canonical(name) == name and name.isidentifier() and not keyword.iskeyword(name)


def statement(step: Step, variable: str = "k") -> str:
    """The assignment that applies `step` to `variable`, or that makes it from a step 0."""
    if step.parts is not None:
        inner = [statement(part, variable) for part in step.parts]
        return "\n".join([f"# {' '.join(str(step).split())}", *inner])
    parts = [] if REGISTRY[step.name].creates else [variable]
    for number, (name, value) in enumerate(step.arguments.items()):
        if number < step.positional:
            parts.append(_argument(value))
        elif _is_keyword_argument(name):
            parts.append(f"{name}={_argument(value)}")
        else:
            parts.append(f"**{literal({name: value})}")
    head, together = f"{variable} = xb.{step.name}(", ", ".join(parts)
    if "\n" not in together and len(head) + len(together) < _WIDTH:
        return f"{head}{together})"
    if "\n" not in together and len(together) + 4 <= _WIDTH:
        return f"{head}\n    {together}\n)"
    return "\n".join([head, *(f"    {part}," for part in parts), ")"])


def goal_expression(goal: Goal) -> str:
    """Python that makes the goal again."""
    return f"xb.Goal.from_data({literal(goal.to_data())})"


def script(steps: Iterable[Step], variable: str = "k") -> str:
    """A module that leaves the kernel of these steps, from step 0 on, in `variable`."""
    return "\n".join([IMPORT, "", *(statement(step, variable) for step in steps), ""])
