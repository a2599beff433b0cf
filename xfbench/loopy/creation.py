"""`make_kernel` and `make_einsum` with loopy's arguments."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xfbench.errors import ParseError
from xfbench.frontend.einsum import einsum_text
from xfbench.ir.expr import Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import plain
from xfbench.loopy import steps
from xfbench.loopy.declarations import (
    KernelArgument,
    auto,
    type_name,
)
from xfbench.loopy.diagnostic import not_supported, refuse_others
from xfbench.loopy.differences import point_out_aliasing
from xfbench.loopy.instructions import Written
from xfbench.loopy.linking import link
from xfbench.loopy.notes import Notes
from xfbench.loopy.questions import Instruction
from xfbench.loopy.targets import checked_target
from xfbench.loopy.unit import TranslationUnit
from xfbench.loopy.unlinked import Unlinked
from xfbench.loopy.version import MOST_RECENT_LANGUAGE_VERSION

_INITIALIZER_ELEMENTS = 512
_HINTS = ("silenced_warnings", "tags", "iname_slab_increments", "default_offset")


def make_kernel(
    domains: Any,
    instructions: Any,
    kernel_data: Any = (...,),
    *,
    assumptions: Any = "",
    name: str | None = None,
    default_order: Any = "C",
    seq_dependencies: bool = False,
    fixed_parameters: Mapping[str, Any] | None = None,
    temporary_variables: Mapping[str, KernelArgument] | None = None,
    options: Any = None,
    target: Any = None,
    lang_version: Any = None,
    substitutions: Mapping[str, Written] | None = None,
    preambles: Iterable[tuple[str, str]] = (),
    index_dtype: Any = None,
    loop_priority: Iterable[Sequence[str]] | None = None,
    **others: Any,
) -> TranslationUnit:
    """Make a kernel as `loopy.make_kernel` does."""
    refuse_others("make_kernel", others, _HINTS)
    if not isinstance(lang_version, tuple | list | None):
        raise ParseError(f"lang_version is a pair such as (2018, 2), not {lang_version!r:.80}.")
    if lang_version is not None and tuple(lang_version) > MOST_RECENT_LANGUAGE_VERSION:
        raise not_supported(f"The language version {lang_version}")
    texts = tuple(text for _, text in sorted(preambles or ()))
    if any("#define" in text and "{" not in text for text in texts):
        raise not_supported("A preamble of macros", "Write rules, such as `N := 4`.")
    notes = Notes(checked_target(target), type_name(index_dtype) or "int32", preambles=texts)
    data = _declarations(kernel_data) + _declarations((temporary_variables or {}).values())
    named = [(one, item) for item in data for one in item.names]
    said = declared(named)
    dialect = {
        "declarations": said["declarations"],
        "default_order": None if default_order in ("C", auto) else default_order,
        "seq_dependencies": bool(seq_dependencies),
        "c_arithmetic": True,
        "index_dtype": type_name(index_dtype),
    }
    lines = [line for one, item in named for line in _filling(one, item)]
    lines += instruction_lines([*(substitutions or {}).values()]) + instruction_lines(instructions)
    arguments = {
        "domains": sets_of(domains),
        "instructions": lines[0] if len(lines) == 1 else lines,
        "dtypes": said["dtypes"] or None,
        "shapes": said["shapes"] or None,
        "assumptions": sets_of(assumptions) or None,
        "name": name or "loopy_kernel",
        "loopy": {key: value for key, value in dialect.items() if value},
    }

    def finished(unit: TranslationUnit) -> TranslationUnit:
        for base in {item.base_storage for item in data} - {None}:
            point_out_aliasing(unit, (one for one, item in named if item.base_storage == base))
        unit = steps.fix_parameters(unit, **fixed_parameters) if fixed_parameters else unit
        for loops in sorted(map(tuple, loop_priority or ())):
            unit = steps.prioritize_loops(unit, loops)
        return with_layouts(unit, named).with_options(options or {})

    return link(Unlinked(arguments, notes, (finished,)))


def make_function(*args: Any, **kwargs: Any) -> TranslationUnit:
    """As `make_kernel`, for a kernel that others call after `merge`."""
    unit = make_kernel(*args, **kwargs)
    return replace(unit, notes=replace(unit.notes, is_entrypoint=False))


def declared(named: Sequence[tuple[str, KernelArgument]]) -> dict[str, Any]:
    """The `declarations`, `dtypes` and `shapes` that these arguments and temporaries make."""
    return {
        "declarations": [item.entry(one) for one, item in named],
        "dtypes": {one: dtype for one, item in named if (dtype := type_name(item.dtype))},
        "shapes": {one: item.lengths for one, item in named if item.lengths is not None},
    }


def with_layouts(
    unit: TranslationUnit, named: Sequence[tuple[str, KernelArgument]]
) -> TranslationUnit:
    """`unit` with the axis tags and strides that were declared."""
    for one, item in named:
        if one in unit.arrays and (tags := _axis_tags(item, unit, one)):
            unit = steps.apply("tag_array_axes", unit, one, tags)
    return unit


def make_einsum(spec: str, arg_names: Any, **options: Any) -> TranslationUnit:
    """Make a kernel as `loopy.make_einsum` does. Its result is `out`, and `i` runs below `Ni`."""
    domain, statement = einsum_text(spec, plain(arg_names))
    inputs, _, output = spec.replace(" ", "").partition("->")
    options.setdefault("name", f"einsum{len(set(inputs) - {','})}to{len(output)}_kernel")
    return make_kernel(domain, statement, **options)


def sets_of(given: Any) -> Any:
    """Domains or assumptions as text. isl's sets print as the text that means them."""
    if isinstance(given, list | tuple):
        return [sets_of(item) for item in given]
    if isinstance(given, str) and given.count("}") > given.count("{"):
        return given.rstrip().removesuffix("}")  # isl stops reading at the end of the set.
    return str(given) if type(given).__module__.partition(".")[0] == "islpy" else given


def instruction_lines(instructions: Any) -> list[str]:
    """Statements as text. The tag of a name, as in `a$first`, has no effect here."""
    items = instructions if isinstance(instructions, list | tuple) else [instructions]
    for item in items:
        if not isinstance(item, str | Written | Instruction):
            raise not_supported(f"An instruction of the type {type(item).__name__}")
    lines = (str(item.copy() if isinstance(item, Instruction) else item) for item in items)
    return [re.sub(r"(?<=\w)\$\w+", "", line) for line in lines]


def _declarations(given: Any) -> list[KernelArgument]:
    """Names that are not declared are inferred, whether or not `...` asks for that."""
    items = given.split(",") if isinstance(given, str) else given
    if not isinstance(items, Iterable):
        raise ParseError(f"The arguments of a kernel are a list, not {given!r:.80}.")
    found = []
    for item in items:
        if isinstance(item, KernelArgument):
            found.append(item)
        elif isinstance(item, str) and item.strip() not in ("", "..."):
            found.append(KernelArgument(item, kind="inferred"))
        elif item is not ... and not isinstance(item, str):
            raise not_supported(f"An argument of the type {type(item).__name__}")
    return found


def _filling(name: str, item: KernelArgument) -> list[str]:
    """The statements that give a temporary its first values."""
    if item.initializer is None:
        return []
    if item.initializer.size > _INITIALIZER_ELEMENTS:
        what = f"An initializer of more than {_INITIALIZER_ELEMENTS} elements"
        raise not_supported(what, "Pass the table as a ConstantArg.")
    return [
        f"{name}{list(index)} = {value.item()!r} {{id_prefix=fill_{name}}}"
        for index, value in np.ndenumerate(item.initializer)
    ]


def _axis_tags(item: KernelArgument, kernel: Kernel, name: str) -> Any:
    if item.strides is None or item.strides is auto or isinstance(item.dim_tags, str):
        return item.dim_tags
    strides = item.strides.split(",") if isinstance(item.strides, str) else item.strides
    texts = [text for stride in strides if (text := str(stride).strip(" ()"))]
    array = kernel.arrays[name]
    if texts == [str(stride).strip("()") for stride in array.strides()[0]]:
        return None
    if all(text.isdigit() for text in texts):
        return [f"stride:{text}" for text in texts]
    return _dense_order(texts, array.shape)


def _dense_order(strides: list[str], shape: Sequence[Expr]) -> list[str]:
    """The axis tags of the dense array that has these strides."""

    def factors(*texts: object) -> list[str]:
        parts = (part.strip("()") for t in texts for part in str(t).replace(" ", "").split("*"))
        return sorted(part for part in parts if part != "1")

    faster: list[int] = []
    for _ in shape:
        span = factors(*(shape[axis] for axis in faster))
        fitting = (axis for axis, stride in enumerate(strides) if factors(stride) == span)
        faster += [axis for axis in fitting if axis not in faster and axis < len(shape)][-1:]
    if not len(faster) == len(strides) == len(shape):
        what = "A stride that is neither a number nor a product of the other axes' lengths"
        raise not_supported(what, "Give order= or dim_tags=.")
    return [f"N{faster.index(axis)}" for axis in range(len(shape))]
