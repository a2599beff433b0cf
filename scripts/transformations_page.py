"""Writes docs/transformations.md from the signatures and docstrings of the transformations."""

import inspect
from collections.abc import Callable
from pathlib import Path

from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import REGISTRY
from xfbench.tuning import isl_schedule

PAGE = Path(__file__).parent.parent / "docs" / "transformations.md"

#: The heading for each part of `xfbench.transforms`.
FAMILIES = {
    "loops": "Loops",
    "memory": "Memory",
    "reductions": "Reductions",
    "rules": "Substitution rules",
    "stages": "Fusing stages",
    "parameters": "Sizes and types",
}

INTRODUCTION = """\
# Transformations

<!-- Written by `make docs`. Edit the docstrings or scripts/transformations_page.py instead. -->

A step takes a kernel and returns a new one, with the call added to its `history`. Step 0 is the
original. A step raises only for a malformed request: an illegal one is allowed, and `xb.prove` says
what it breaks.

This page is an index, in which `…` stands for optional arguments. **`help(xb.split_iname)` explains
a step's arguments, and shows a nest before and after it.** The workbench's forms explain the
arguments too.

Many names are loopy's: an *iname* is a loop, an *insn* a statement, and a *subst* a
[substitution rule](language.md#statements). Several names may be given as a list, or as one string
with commas. `within=` chooses statements by a query such as `"writes:c and not id:init*"`, made of
`id:`, `reads:`, `writes:`, `iname:` and `tag:`, with `and`, `or` and `not`.

A loop's **tag** says how it runs:

| tag | the iterations run |
|---|---|
| `g.0` to `g.2` | on different work-groups (CUDA's blocks) |
| `l.0` to `l.2` | on the work items (threads) of a group, which share local memory |
| `l.auto` | the same, on an axis that xfbench chooses |
| `unr` | unrolled |
| `ilp`, `ilp.seq` | innermost, unrolled or not |
| `vec` | as the lanes of a vector |
| `for` | in order, as without a tag |"""


def page() -> str:
    """A line for each step, by family and then in the order of the source."""
    families: dict[str, list[str]] = {family: [] for family in FAMILIES}
    steps = [entry.function for entry in REGISTRY.values() if entry.built_in and not entry.creates]
    for step in sorted(steps, key=_position):
        families[step.__module__.split(".")[2]].append(_line(step))
    # It records `reschedule`, and so is no step itself.
    families["loops"].append(_line(isl_schedule))
    sections = (f"## {FAMILIES[name]}\n\n" + "\n".join(lines) for name, lines in families.items())
    return "\n\n".join([INTRODUCTION, *sections]) + "\n"


def _position(step: Callable[..., Kernel]) -> tuple[str, int]:
    return step.__module__, inspect.unwrap(step).__code__.co_firstlineno


def _line(step: Callable[..., Kernel]) -> str:
    _, *parameters = inspect.signature(step).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    shown = ["k", *required, *["…"] * (len(required) < len(parameters))]
    summary = (inspect.getdoc(step) or "").partition("\n")[0]
    return f"- `{step.__name__}({', '.join(shown)})`: {summary}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
