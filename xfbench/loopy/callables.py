"""The user's own scalar functions. Each becomes a kernel, which the engine inlines."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

from xfbench import frontend
from xfbench.errors import TransformError, notify
from xfbench.frontend.c.entry import from_c
from xfbench.frontend.python.functions import from_python
from xfbench.frontend.text.resolve import builtin
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import FUNCTIONS
from xfbench.loopy.declarations import NumpyType
from xfbench.loopy.diagnostic import not_supported
from xfbench.loopy.linking import with_library
from xfbench.loopy.notes import Notes, notes_of
from xfbench.loopy.unit import TranslationUnit, as_unit
from xfbench.loopy.unlinked import Unlinked

#: C takes a half away from zero, where the kernel language takes it to the even neighbour.
_ROUND = "trunc(x0) + sign(x0) if abs(x0 - trunc(x0)) == 0.5 else rint(x0)"


class ScalarCallable:
    """A function that is a built-in one under another name, or that a preamble defines in C."""

    def __init__(
        self,
        name: str,
        arg_id_to_dtype: Any = None,
        arg_id_to_descr: Any = None,
        name_in_target: str | None = None,
    ) -> None:
        self.name, self.name_in_target = name, name_in_target
        self.arg_id_to_dtype, self.arg_id_to_descr = arg_id_to_dtype, arg_id_to_descr

    def copy(self, **changes: Any) -> Self:
        """The function with some attributes changed."""
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    def with_types(self, arg_id_to_dtype: Any, callables_table: Any) -> tuple[Self, Any]:
        """The function for arguments of these types, with its `name_in_target`."""
        return self.copy(arg_id_to_dtype=arg_id_to_dtype), callables_table

    def generate_preambles(self, target: Any) -> Iterable[tuple[str, str]]:
        """Pairs of a key and the C text that defines it."""
        return ()


def register_callable(
    translation_unit: Any, function_identifier: str, callable_: Any, redefining_not_ok: bool = True
) -> TranslationUnit:
    """Give a name that the kernel calls its meaning: a `ScalarCallable`, a kernel, or Python."""
    unit, name = translation_unit, function_identifier
    if redefining_not_ok and name in notes_of(unit).library:
        raise TransformError(f"There is already a function named {name!r}.")
    if isinstance(callable_, ScalarCallable):
        callable_ = _scalar(unit, name, callable_)
    elif inspect.isfunction(callable_):
        parameters = tuple(inspect.signature(callable_).parameters)
        examples = [NumpyType(_precision(unit) or "float64").type(1)] * len(parameters)
        callable_ = _taking(from_python(callable_, *examples), parameters)
    elif not isinstance(callable_, Kernel | Unlinked):
        raise not_supported(f"A function of the type {type(callable_).__name__}")
    found: TranslationUnit = with_library(unit, {name: callable_})
    return found


def _arguments(unit: Any) -> Any:
    return unit.arguments if isinstance(unit, Unlinked) else as_unit(unit).history[0].arguments


def _precision(unit: Any) -> str | None:
    """The widest type of floating-point number that the kernel was made with."""
    declared = (_arguments(unit).get("dtypes") or {}).values()
    return max((t for t in declared if t in ("float32", "float64")), default=None)


def _taking(kernel: Kernel, parameters: Iterable[str]) -> Kernel:
    return replace(as_unit(kernel), notes=Notes(order=tuple(parameters), is_entrypoint=False))


def _scalar(unit: Any, name: str, function: ScalarCallable) -> Kernel:
    if hasattr(function, "emit_call") or hasattr(function, "emit_call_insn"):
        raise not_supported("A function that emits its own call", "Define it in a preamble.")
    count, notes, precision = _arity(unit, name), notes_of(unit), _precision(unit)
    variants = dict(_variants(function, count))
    typed = variants.get(precision or "float64") or next(iter(variants.values()), function)
    known = typed.name_in_target or typed.name
    texts = [
        *notes.preambles,
        *(text for _, text in sorted(typed.generate_preambles(notes.target))),
    ]
    source = "\n".join(dict.fromkeys(texts))
    if head := re.search(rf"\b{re.escape(known)}\s*\(([^()]*)\)\s*{{", source):
        if not precision and len({each.name_in_target for each in variants.values()}) > 1:
            notify(f"{name} is taken to be `{known}`, since no argument has a type yet.")
        return _taking(from_c(source, function=known), re.findall(r"(\w+)\s*(?:,|$)", head[1]))
    if builtin(known) not in (*FUNCTIONS, "pow"):
        raise not_supported(f"The function `{known}`, which no preamble defines,")
    parameters = [f"x{number}" for number in range(count)]
    value = _ROUND if known in ("round", "roundf") else f"{known}({', '.join(parameters)})"
    return _taking(frontend.make_kernel(f"y = {value}"), parameters)


def _variants(function: ScalarCallable, count: int) -> Iterator[tuple[str, ScalarCallable]]:
    for dtype in ("float64", "float32"):
        try:
            yield dtype, function.with_types(dict.fromkeys(range(count), NumpyType(dtype)), {})[0]
        except (TypeError, ValueError, RuntimeError, TransformError):
            continue  # That is how a function says that it takes other types.


def _arity(unit: Any, name: str) -> int:
    """The number of arguments in the first call of `name`."""
    text = str(_arguments(unit).get("instructions"))
    call = re.search(rf"\b{re.escape(name)}\s*\(", text)
    count, depth = 1, 0
    for character in text[call.end() :] if call else "":
        depth += (character in "([") - (character in ")]")
        if depth < 0:
            break
        count += character == "," and not depth
    return count
