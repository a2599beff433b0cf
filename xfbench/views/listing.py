"""Highlighted source text, and its difference from another."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup
from pygments import token
from pygments.lexers import get_lexer_by_name

from xfbench import backends
from xfbench.caching import cached
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.lowering import emitted
from xfbench.views import boxes
from xfbench.views.markup import join, note, tag

_CLASSES: tuple[tuple[Any, str], ...] = (
    (token.Comment.Preproc, "xf-meta"),
    (token.Comment, "xf-comment"),
    (token.Keyword, "xf-keyword"),
    (token.Number, "xf-number"),
    (token.String, "xf-string"),
)
_WORDS = (
    *("__kernel", "__global", "__local", "__private", "__constant", "__attribute__"),
    *("__global__", "__device__", "__shared__", "__restrict__", "__launch_bounds__"),
)
_CALLS = (
    *("barrier", "get_group_id", "get_local_id", "min", "max", "fma"),
    *("__syncthreads", "blockIdx", "threadIdx"),
)
_MOST_LINES = 5_000


@dataclass(frozen=True)
class Listing:
    """Generated code, and the first and last line of each copy of each of the user's statements."""

    text: str
    statements: Mapping[str, Sequence[tuple[int, int]]] | None = None


def source_of(kernel: Kernel, sizes: Mapping[str, int] | None, backend: str) -> Listing | Error:
    """The code, for `sizes` if they are all there; or why there is none."""
    try:
        given = sizes if sizes and sizes.keys() >= set(kernel.sizes) else None
        code = backends.build(kernel, given, backend)
    except Error as error:
        return error
    lines: dict[str, list[tuple[int, int]]] = {statement.id: [] for statement in kernel.statements}
    for node, span in zip(emitted.walk(code.body), code.spans, strict=False):
        if isinstance(node, emitted.Assign) and (own := boxes.source_of(node.statement, lines)):
            lines[own].append(span)
    return Listing(code.source, lines)


def refusal_html(backend: str, reason: object) -> Markup:
    """Says that a state has no code in this language."""
    return note(f"This state has no {backends.backend_named(backend).title}. {reason}", "warn")


def code_html(
    kernel: Kernel,
    sizes: Mapping[str, int] | None = None,
    diff: bool = True,
    backend: str = "opencl",
) -> Markup:
    """The code of `kernel`, with `diff` marked against that of the step before."""
    source = source_of(kernel, sizes, backend)
    if not isinstance(source, Listing):
        return refusal_html(backend, source)
    before = source_of(kernel.earlier[-1], sizes, backend) if diff and kernel.earlier else None
    return listing_html(source.text, before.text if isinstance(before, Listing) else None)


def listing_html(source: str, before: str | None = None, language: str = "c") -> Markup:
    """`source` line by line; with `before`, its new lines marked and the lost ones struck out."""
    rows = list(_rows(source, source if before is None else before, language))
    left_out = source.count("\n") - _MOST_LINES
    more = note(f"{left_out:,} more lines are not shown.") if left_out > 0 else None
    return join(tag("pre", rows, cls="xf-code"), more)


def _rows(source: str, before: str, language: str) -> Iterator[Markup]:
    old, new = _highlighted(before, language), _highlighted(source, language)
    # Indentation is left out, or a new outer loop would mark every line.
    matcher = difflib.SequenceMatcher(None, [t.strip() for t in old], [t.strip() for t in new])
    for change, old_start, old_stop, start, stop in matcher.get_opcodes():
        if change != "equal":
            yield from (tag("del", line, "\n", cls="xf-line") for line in old[old_start:old_stop])
        for number in range(start, stop):
            element = "span" if change == "equal" else "ins"
            yield tag(element, new[number], "\n", cls="xf-line", data_line=number + 1)


@cached(16)
def _highlighted(source: str, language: str) -> list[Markup]:
    shown = "\n".join(source.splitlines()[:_MOST_LINES])
    lines: list[list[str]] = [[]]
    for kind, text in get_lexer_by_name(language, stripnl=False).get_tokens(shown):
        cls = next((name for family, name in _CLASSES if kind in family), None)
        if language == "c" and text in _WORDS + _CALLS:
            cls = "xf-keyword" if text in _WORDS else "xf-builtin"
        for number, part in enumerate(text.split("\n")):
            if number:
                lines.append([])
            lines[-1].append(tag("span", part, cls=cls) if cls and part.strip() else part)
    return [join(line) for line in lines[:-1]]
