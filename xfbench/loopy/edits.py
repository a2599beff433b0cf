"""The calls that change what a kernel means. Its steps are replayed on the new original."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

from xfbench.errors import Error, TransformError, quietly
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import NARROWING, plain, retake
from xfbench.loopy import steps
from xfbench.loopy.composites import rename_inames
from xfbench.loopy.creation import declared, instruction_lines, make_kernel, sets_of, with_layouts
from xfbench.loopy.declarations import KernelArgument
from xfbench.loopy.diagnostic import not_supported, refuse_others
from xfbench.loopy.expressions import text_of
from xfbench.loopy.notes import argument_order, declarations
from xfbench.loopy.rereading import reread
from xfbench.loopy.unit import TranslationUnit, as_unit
from xfbench.loopy.unlinked import deferring
from xfbench.transforms import editing
from xfbench.transforms.arguments import known_names, name_list


def _edited(
    kernel: Kernel, names: Iterable[str], edit: Callable[[Kernel], Kernel]
) -> TranslationUnit:
    """Steps that have to do with `names`, or no longer apply, become part of the original."""
    unit = as_unit(kernel)
    kept = 1 + len(list(takewhile(lambda step: step.name in NARROWING, unit.history[1:])))
    later = unit.history[kept:]
    if later and set(re.findall(r"\w+", " ".join(map(str, later)))).isdisjoint(names):
        with suppress(Error), quietly():
            result = edit(unit.states[kept - 1])
            for step in later:
                result = retake(result, step)
            return as_unit(result, unit)
    return as_unit(edit(unit), unit)


@deferring
def rename_argument(
    kernel: Kernel, old_name: str, new_name: str, existing_ok: bool = False
) -> TranslationUnit:
    """Rename an array, a scalar or a size."""
    notes, new = as_unit(kernel).notes, {old_name: new_name}
    unit = _edited(
        kernel, new, lambda k: editing.rename_argument(k, old_name, new_name, existing_ok)
    )
    return unit.with_notes(
        order=tuple(new.get(name, name) for name in argument_order(kernel)),
        separate={new.get(name, name): axis for name, axis in notes.separate.items()},
    )


@deferring
def remove_instructions(kernel: Kernel, insn_ids: Any) -> TranslationUnit:
    """Leave out the statements that have these ids, or that a query matches."""
    is_query = isinstance(insn_ids, str) and ":" in insn_ids
    ids = [s.id for s in steps.find_instructions(kernel, insn_ids)] if is_query else insn_ids
    if not (names := name_list(plain(ids))):
        return as_unit(kernel)
    return _edited(kernel, names, lambda k: editing.remove_instructions(k, names))


@deferring
def to_batched(
    kernel: Kernel,
    nbatches: int | str,
    batch_varying_args: Any,
    batch_iname_prefix: str = "ibatch",
    sequential: bool = False,
) -> TranslationUnit:
    """Repeat a kernel for each of a batch of arguments, in a new outermost loop."""
    names, order = name_list(plain(batch_varying_args)), argument_order(as_unit(kernel))
    options = nbatches, names, batch_iname_prefix, sequential
    unit = _edited(kernel, names, lambda k: editing.to_batched(k, *options))
    is_new = isinstance(nbatches, str) and nbatches not in order
    separate = {name: axis + (name in names) for name, axis in unit.notes.separate.items()}
    return unit.with_notes(order=(*[nbatches] * is_new, *order), separate=separate)


@deferring
def set_argument_order(kernel: Kernel, arg_names: Any) -> TranslationUnit:
    """Order the arguments of the generated code, and so the outputs of a call."""
    known = argument_order(as_unit(kernel))
    return as_unit(kernel).with_notes(order=tuple(known_names(plain(arg_names), "argument", known)))


def make_copy_kernel(new_dim_tags: Any, old_dim_tags: Any = None) -> TranslationUnit:
    """A kernel that copies `input` to `output`, which has these axis tags."""
    axes = range(len(name_list(plain(new_dim_tags))))
    index = ", ".join(f"i{axis}" for axis in axes)
    bounds = " and ".join(f"0 <= i{axis} < n{axis}" for axis in axes)
    unit = make_kernel(f"{{[{index}]: {bounds}}}", f"output[{index}] = input[{index}]")
    unit = steps.apply("tag_array_axes", unit, "output", new_dim_tags)
    return steps.apply("tag_array_axes", unit, "input", old_dim_tags) if old_dim_tags else unit


def copied(unit: TranslationUnit, changes: dict[str, Any]) -> TranslationUnit:
    """`unit` with other `args`, `temporary_variables`, `instructions`, `domains` or `name`."""
    args, temporaries = changes.pop("args", None), changes.pop("temporary_variables", None)
    new = {key: changes.pop(key) for key in ("name", "domains", "instructions") if key in changes}
    refuse_others("copy", dict.fromkeys(changes, True))
    first = unit.history[0]
    if first.name != "make_kernel" or ("functions" in first.arguments and "instructions" in new):
        raise not_supported("Editing a kernel that was made of others")
    if new.keys() - {"name"} and unit.statements != unit.reference.statements:
        raise not_supported("Editing statements that steps have changed", "Edit them first.")
    if "domains" in new:
        new["domains"] = sets_of(new["domains"])
    listed: list[KernelArgument] = [*(args or ()), *(temporaries or {}).values()]
    if "instructions" in new:
        rules = unit.substitutions.values()
        new["instructions"] = instruction_lines([*rules, *new["instructions"]])
        listed = [*unit.temporary_variables.values(), *listed]
    made = {*unit.arrays}.difference(unit.states[0].arrays)
    named = [(name, item) for item in listed for name in item.names if name not in made]
    result = as_unit(reread(unit, **new, **_redeclared(unit, named)), unit)
    for name, item in named:
        if name in result.arrays and result.arrays[name].temporary != (item.kind == "temporary"):
            raise not_supported(f"Changing whether {name!r} is a temporary")
    retagged = [(name, item) for name, item in named if isinstance(item.dim_tags, str)]
    order = [name for item in args or () for name in item.names]
    return with_layouts(result, retagged).with_notes(order=tuple(order) or unit.notes.order)


def _redeclared(unit: TranslationUnit, named: list[tuple[str, KernelArgument]]) -> dict[str, Any]:
    """The arguments of `make_kernel` for what these declarations change."""
    new, old = declared(named), declarations(unit)
    present = declared([*unit.arg_dict.items(), *unit.temporary_variables.items()])
    entries = {e["name"]: {**old.get(e["name"], {}), **e} for e in new["declarations"]}
    shapes = {n: shape for n, shape in new["shapes"].items() if shape != present["shapes"].get(n)}
    dtypes = {name: dtype for name, dtype in new["dtypes"].items() if name not in unit.sizes}
    loopy = {"declarations": list((old | entries).values())}
    return {"dtypes": dtypes, "shapes": shapes, "loopy": loopy}


@deferring
def map_instructions(kernel: Kernel, insn_match: Any, f: Callable[[Any], Any]) -> TranslationUnit:
    """Replace each statement that a query matches by what `f` makes of it."""
    unit, ids = as_unit(kernel), {each.id for each in steps.find_instructions(kernel, insn_match)}
    return unit.copy(instructions=[f(s) if s.id in ids else s for s in unit.instructions])


def tag_instructions(kernel: Kernel, new_tag: str, within: Any = None) -> TranslationUnit:
    """Give statements a tag, for `tag:` queries."""
    if not isinstance(new_tag, str):
        raise TransformError(f"The tag of a statement is a string, not {new_tag!r:.80}.")
    return map_instructions(kernel, within, lambda each: each.copy(tags={*each.tags, new_tag}))


def remove_predicates_from_insn(
    kernel: Kernel, predicates: Any, insn_match: Any
) -> TranslationUnit:
    """Run statements whatever these conditions are."""
    gone = {form for p in predicates for form in (text_of(p), f"{text_of(p)} != 0")}

    def freed(each: Any) -> Any:
        return each.copy(predicates=[p for p in each.predicates if text_of(p) not in gone])

    return map_instructions(kernel, insn_match, freed)


def rename_inames_in_batch(kernel: Kernel, batches: Mapping[str, Any]) -> TranslationUnit:
    """Make one loop of each batch of loops, with the batch's name."""
    unit = as_unit(kernel)
    for new, loops in batches.items():
        unit = rename_inames(unit, sorted(loops, key=unit.loops.index), new)
    return unit
