"""Translation units of several kernels. The engine inlines each call, and the steps follow."""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, cast

from xfbench import frontend
from xfbench.errors import Error, ParseError, TransformError, notify, quietly, unknown_name
from xfbench.frontend.text.functions import UndefinedFunction
from xfbench.ir.kernel import Kernel, Step, fresh_name
from xfbench.ir.rules import without_rules
from xfbench.ir.steps import NARROWING, REGISTRY, apply_step, retake
from xfbench.loopy.notes import argument_order, declarations, notes_of
from xfbench.loopy.unit import TranslationUnit, as_unit
from xfbench.loopy.unlinked import Unlinked

#: A name in the argument of a step, and not a tag such as `l.0` or the field of a query.
_NAME = re.compile(r"(?!(?:id|reads|writes|iname|tag):)\b[^\W\d]\w*\b(?!\.)")


def calls(text: object, name: str) -> bool:
    """Whether the instructions `text` call `name`."""
    lines = "\n".join(text) if isinstance(text, list) else str(text)
    return bool(re.search(rf"(?<![\w.]){re.escape(name)}\s*\(", re.sub("#.*", "", lines)))


def link(waiting: Unlinked, callers: Sequence[str] = ()) -> TranslationUnit:
    """The kernel, if its library has all that it calls. Else it goes on waiting."""
    library, text = waiting.notes.library, waiting.arguments["instructions"]
    called, missing = dict[str, Kernel](), ""
    for name in (name for name in library if calls(text, name)):
        if name in (*callers, waiting.name):
            raise ParseError(f"The kernel {name!r} calls itself.")
        callee = with_library(library[name], library, (*callers, waiting.name))
        if isinstance(callee, Unlinked):
            missing = callee.missing
        called[name] = callee
    try:
        if not missing:
            functions = {_signature(name, k): _as_written(k) for name, k in called.items()}
            kernel = frontend.make_kernel(**{**waiting.arguments, "functions": functions or None})
    except UndefinedFunction as error:
        missing = str(error)
    if missing:
        return cast(TranslationUnit, replace(waiting, missing=missing))
    for name, callee in called.items():
        kernel = _with_steps_of(callee, name, kernel)
    notes = replace(waiting.notes, library={**library, **called}, inherited=len(kernel.earlier))
    unit = replace(as_unit(kernel), notes=notes)
    for step in waiting.later:
        unit = step(unit)
    return unit


def with_library(unit: Any, library: Mapping[str, Any], callers: Sequence[str] = ()) -> Any:
    """`unit` with these kernels to call. If it calls one anew, it is read anew."""
    notes = notes_of(unit)
    others = {name: k for name, k in {**notes.library, **library}.items() if name != unit.name}
    if isinstance(unit, Unlinked):
        return link(replace(unit, notes=replace(notes, library=others)), callers)
    first, unit = unit.history[0], as_unit(unit)
    text = first.arguments.get("instructions") if first.name == "make_kernel" else ""
    if all(k is notes.library.get(name) or not calls(text, name) for name, k in others.items()):
        return replace(unit, notes=replace(notes, library=others))
    later = [partial(_retaken, step=step) for step in unit.history[1 + notes.inherited :]]
    waiting = Unlinked(first.arguments, replace(notes, library=others), tuple(later))
    return link(waiting.then(lambda made: made.with_options(unit.options)), callers)


def _retaken(unit: TranslationUnit, step: Step) -> TranslationUnit:
    return as_unit(retake(unit, step), unit)


def _signature(name: str, callee: Kernel) -> str:
    """Arguments are given in their order, and one that is read and written on both sides."""
    original, declared = without_rules(callee.reference), declarations(callee)
    read = {access.name for statement in original.statements for access in statement.reads}
    inputs, outputs = [], []
    for argument in argument_order(callee):
        said, written = declared.get(argument, {}), argument in original.written
        inputs += [argument] * said.get("is_input", argument in read or not written)
        outputs += [argument] * said.get("is_output", written)
    return f"{', '.join(outputs)} = {name}({', '.join(inputs)})"


def _as_written(callee: Kernel) -> Any:
    first, *later = callee.history
    return {"steps": [list(s.call) for s in (first, *(s for s in later if s.name in NARROWING))]}


def _with_steps_of(callee: Kernel, name: str, kernel: Kernel) -> Kernel:
    """`kernel` after the steps of `callee`, on each copy of it. No result depends on them."""
    body, inlined = without_rules(callee.reference).statements, kernel.states[0].statements
    sites = dict.fromkeys(t for s in inlined for t in s.tags if t.startswith(f"{name}.call"))
    for site in sites:
        names: dict[str, str] = {}
        for own, copy in zip(body, (s for s in inlined if site in s.tags), strict=True):
            names |= {own.id: copy.id} | dict(zip(own.nest[::-1], copy.nest[::-1], strict=False))
            if len(own.accesses) == len(copy.accesses):
                names |= {a.name: b.name for a, b in zip(own.accesses, copy.accesses, strict=True)}
        for before, after in pairwise(callee.states):
            if after.step.name in NARROWING:
                continue
            try:
                with quietly():
                    kernel = _followed(kernel, before, after, names, site)
            except Error as error:
                notify(f"`{after.step}` of {name} is left out where {name} is called: {error}")
    return kernel


def _followed(
    kernel: Kernel, before: Kernel, after: Kernel, names: dict[str, str], site: str
) -> Kernel:
    """`kernel` after the step that led to `after`. `names` learns what that step names."""

    def made(old: Kernel, new: Kernel) -> list[list[str]]:
        kinds = (
            (old.loops, new.loops),
            (old.arrays, new.arrays),
            (old.rules, new.rules),
            tuple([s.id for s in state.statements] for state in (old, new)),
        )
        return [[name for name in now if name not in then] for then, now in kinds]

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {renamed(key): renamed(item) for key, item in value.items()}
        if isinstance(value, str):
            return _NAME.sub(lambda word: known.get(word[0], word[0]), value)
        return list(map(renamed, value)) if isinstance(value, list) else value

    taken, prefix = kernel.names(), f"{site.partition('.')[0][:4]}_"
    known = names | {n: fresh_name(prefix + n, taken) for kind in made(before, after) for n in kind}
    name, arguments = after.step.call
    arguments = {key: renamed(value) for key, value in arguments.items()}
    parameters = inspect.signature(REGISTRY[name].function).parameters if name in REGISTRY else {}
    if {"var_name", "within"} <= parameters.keys():
        arguments.setdefault("within", f"tag:{site}")
    result = apply_step(kernel, name, arguments)
    if any(result.arrays.get(n) != a for n, a in kernel.arrays.items() if not a.temporary):
        raise TransformError("The caller decides how its arguments are stored.")
    for ours, theirs in zip(made(before, after), made(kernel, result), strict=True):
        names.update(zip(ours, theirs, strict=False))
    return result


def merge(translation_units: Iterable[Any]) -> TranslationUnit:
    """One translation unit of all these kernels. Its entry point is the first that none calls."""
    library: dict[str, Any] = {}
    for unit in translation_units:
        unit = unit if isinstance(unit, Unlinked) else as_unit(unit)
        if unit.name in library and library[unit.name] is not unit:
            raise TransformError(f"Two of the kernels are named {unit.name!r}.")
        library |= {**unit.notes.library, unit.name: unit}
    if not library:
        raise TransformError("merge takes a list of one or more kernels.")
    texts = [
        (unit.arguments if isinstance(unit, Unlinked) else unit.history[0].arguments)
        for unit in library.values()
    ]

    def rank(name: str) -> tuple[bool, bool]:
        is_called = any(calls(text.get("instructions"), name) for text in texts)
        return not notes_of(library[name]).is_entrypoint, is_called

    found: TranslationUnit = with_library(library[min(library, key=rank)], library)
    return found


def inline_callable_kernel(translation_unit: Any, function_name: str) -> TranslationUnit:
    """The kernel as it is: every call is inlined."""
    library = notes_of(translation_unit).library
    if function_name not in library:
        raise TransformError(unknown_name("callable kernel", function_name, library))
    found: TranslationUnit = translation_unit
    return found
