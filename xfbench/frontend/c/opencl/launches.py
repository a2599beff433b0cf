"""How kernels are launched: as the caller says, or as comments in the source do."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from xfbench import limits
from xfbench.errors import ParseError
from xfbench.frontend.c.preprocessor import CToken
from xfbench.frontend.text.declarations import read_declarations
from xfbench.ir.affine import integer_value, is_affine, linear, simplify
from xfbench.ir.expr import ZERO, Expr, compare
from xfbench.ir.traverse import free_variables

#: The comments that `generate_opencl` prints.
_REMARK = re.compile(
    r"^[ \t]*// (?:Launched as \[(?P<groups>.*)\] work-groups of \[(?P<items>.*)\] work items"
    r"|The host launches what follows for (?P<loop>\w+) = (?P<first>.+) \.\. (?P<last>.+?)"
    r"(?: in steps of (?P<step>[1-9]\d{0,8}))?"
    r"|End of the host's loop over (?P<ended>\w+))\.[ \t]*$",
    re.MULTILINE,
)
FORM = "// Launched as [(n + 31) // 32] work-groups of [32] work items."


@dataclass(frozen=True)
class Launch:
    """The number of work-groups, and of work items in each, on each of one to three axes.

    Attributes:
        items: None if the size of a work-group is left open.
        assumed: What must hold of the sizes for the launch to be valid.
    """

    kernel: str
    groups: tuple[Expr, ...]
    items: tuple[int, ...] | None
    assumed: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class HostLoop:
    """A loop around launches, from `first` to `last`."""

    name: str
    first: Expr
    last: Expr
    step: int = 1
    body: list[Launch | HostLoop] = field(default_factory=list)


def sizes_in(given: object, what: str) -> tuple[Expr, ...]:
    """One to three expressions of the sizes, from a text or a list."""
    shape = read_declarations(None, {what: given})[what].shape or ()
    found = tuple(simplify(n) for n in shape if n is not None)
    if not 1 <= len(found) == len(shape) <= 3:
        raise ParseError(f"{what} takes one to three sizes, not {given!r:.80}.")
    for size in found:
        if not is_affine(size, free_variables(size)):
            raise ParseError(f"{what} must be affine in the sizes, and `{size}` is not.")
    return found


def _items(given: object, count: int) -> tuple[int, ...]:
    items = tuple(integer_value(n) or 0 for n in sizes_in(given, "local_size"))
    if len(items) != count or min(items) < 1:
        raise ParseError(
            f"local_size takes a positive number for each of the {count} axes of the launch, "
            f"not {given!r:.80}."
        )
    return items


def given_launch(kernel: str, global_size: object, local_size: object) -> Launch:
    """The launch with these sizes. As OpenCL demands, each local size divides the global one."""
    totals = sizes_in(global_size, "global_size")
    if local_size is None:
        return Launch(kernel, totals, None)
    items, assumed = _items(local_size, len(totals)), []
    for total, count in zip(totals, items, strict=True):
        form = linear(total)
        if any(number % count for number in (form.constant, *form.terms.values())):
            if not form.terms:
                raise ParseError(f"The local size {count} does not divide the global size {total}.")
            assumed.append(compare(total % count, "==", ZERO))
    groups = (simplify(total // count) for total, count in zip(totals, items, strict=True))
    return Launch(kernel, tuple(groups), items, tuple(assumed))


def written_launches(kernels: Mapping[str, CToken]) -> list[Launch | HostLoop]:
    """The launches and host loops that comments describe. A launch's kernel follows it."""
    source = list(kernels.values())[-1].source
    starts = {name: token.start for name, token in kernels.items() if token.source is source}
    opened, launched = [HostLoop("", ZERO, ZERO)], set[str]()
    for count, remark in enumerate(_REMARK.finditer(source.text)):
        limits.enforce("The number of launches", count, limits.STATEMENTS)
        try:
            if remark["groups"] is not None:
                groups = sizes_in(remark["groups"], "global_size")
                items = _items(remark["items"], len(groups))
                if not (after := [name for name in starts if starts[name] > remark.start()]):
                    raise ParseError("No kernel follows this launch.")
                opened[-1].body.append(Launch(after[0], groups, items))
                launched.add(after[0])
            elif remark["loop"]:
                ends = f"0 + {remark['first']}, 0 + {remark['last']}"
                first, last, *_ = sizes_in(ends, "host_loop")
                loop = HostLoop(remark["loop"], first, last, int(remark["step"] or 1))
                opened[-1].body.append(loop)
                opened.append(loop)
            elif len(opened) == 1 or opened.pop().name != remark["ended"]:
                raise ParseError("This is not the innermost open loop of the host.")
        except ParseError as error:
            raise source.error(str(error).partition("\n")[0], remark.start()) from None
    for name in (name for name in kernels if launched and name not in launched):
        raise kernels[name].source.error(
            "No comment says how this is launched.", kernels[name].start
        )
    if len(opened) > 1:
        raise ParseError(f"No comment says `// End of the host's loop over {opened[-1].name}.`")
    return opened[0].body
