"""Writes docs/transformations.md from the signatures and docstrings of the transformations."""

import inspect
import itertools
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from xfbench.ir.steps import REGISTRY, Entry
from xfbench.ir.text import python_literal as literal
from xfbench.tuning import isl_schedule

PAGE = Path(__file__).parent.parent / "docs" / "transformations.md"

INTRODUCTION = """\
# Transformations

<!-- Written by `make docs` from the docstrings. Edit those, not this page. -->

Each takes a kernel and returns a new one, with the call added to its `history`. It raises only
for a malformed request. An illegal step is allowed, and `xb.prove` says what it breaks.

Several names may be given as a list or as one string with commas. `within=` is a query that
chooses statements: `id:`, `reads:`, `writes:` and `iname:`, each followed by a name or a pattern
with `*`, joined by `and`, `or` and `not`.
"""


def page() -> str:
    """An index, and then a section for each module of transformations."""
    families: dict[str, list[str]] = {}
    for name, entry in sorted(REGISTRY.items(), key=lambda item: _position(item[1])):
        if not entry.creates:
            families.setdefault(entry.function.__module__, []).append(name)
    # It records `reschedule`, and so is no step itself.
    entries = {**REGISTRY, "isl_schedule": Entry(isl_schedule, creates=False)}
    families[REGISTRY["reschedule"].function.__module__].append("isl_schedule")
    index = [f"[`{name}`](#{name})" for name in sorted(itertools.chain(*families.values()))]
    parts = [INTRODUCTION.strip(), "\n".join(index)]
    for module, names in families.items():
        title = (sys.modules[module].__doc__ or module).partition("\n")[0].rstrip(".")
        parts.append(f"## {title}")
        for name in names:
            parts += _reference(name, entries[name])
    return "\n\n".join(parts) + "\n"


def _position(entry: Entry) -> tuple[str, int]:
    return entry.function.__module__, inspect.unwrap(entry.function).__code__.co_firstlineno


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def _parameter(parameter: inspect.Parameter) -> str:
    if parameter.default is parameter.empty or isinstance(parameter.default, tuple):
        return str(parameter.replace(annotation=parameter.empty)).replace(", ", ",\0")
    return f"{parameter.name}={literal(parameter.default)}"


def _reference(name: str, entry: Entry) -> Iterator[str]:
    words = []
    for parameter in inspect.signature(entry.function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        words.append(_parameter(parameter))
    call = textwrap.fill(f"xb.{name}({', '.join(words)})", 100, subsequent_indent="    ")
    yield f"### {name}"
    yield "```text\n" + call.replace("\0", " ") + "\n```"
    text, *sections = re.split(r"^(\w+):\n", inspect.getdoc(entry.function) or "", flags=re.M)
    yield from _paragraphs(text)
    for heading, body in zip(sections[::2], map(textwrap.dedent, sections[1::2]), strict=True):
        if heading == "Args":
            yield _arguments(body)
        else:
            yield from _paragraphs(body)


def _arguments(body: str) -> str:
    rows = ["| argument | meaning |", "|---|---|"]
    for item in re.split(r"\n(?=\S)", body.strip()):
        names, _, meaning = item.partition(":")
        listed = ", ".join(f"`{name.strip()}`" for name in names.split(","))
        rows.append(f"| {listed} | {_cell(meaning)} |")
    return "\n".join(rows)


def _paragraphs(text: str) -> Iterator[str]:
    """Indented paragraphs are listings."""
    blocks = [block for block in re.split(r"\n\s*\n", text.strip("\n")) if block.strip()]
    for indented, group in itertools.groupby(blocks, lambda block: block.startswith("    ")):
        joined = "\n\n".join(group)
        yield f"```text\n{textwrap.dedent(joined).rstrip()}\n```" if indented else joined.strip()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
