"""`from_python`: from a function, a file or text to the text that step 0 holds."""

import os
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import decode_source
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from xfbench import limits
from xfbench.errors import ParseError
from xfbench.frontend.python import step
from xfbench.frontend.python.gathering import frozen, gather, plain_function
from xfbench.frontend.python.source import Module, parameter_names
from xfbench.frontend.python.translation import PythonSource, Translation
from xfbench.ir.evaluate import evaluate
from xfbench.ir.kernel import Kernel
from xfbench.ir.types import kind_of

#: By the text and the name in its step 0, each function that this process has made a kernel of.
_FUNCTIONS: dict[tuple[str, str], FunctionType] = {}


def from_python(
    source: Any = None,
    *examples: Any,
    function: str | None = None,
    dtypes: Mapping[str, Any] | str | None = None,
    shapes: Mapping[str, Any] | None = None,
    assumptions: str | Sequence[str] | None = None,
    name: str | None = None,
    filename: str | None = None,
    like: Mapping[str, Any] | None = None,
    lines: Sequence[Sequence[Any]] | None = None,
) -> Any:
    """Make a kernel from a Python function, which is read and not run. Also a decorator.

    Args:
        source: A function, a file, or text. Its constants and helpers come with it.
        examples: Arguments as for a call. They give types and ranks, and sizes stay symbolic.
        function: Which function of a file or text. By default, the one that no other calls.
        dtypes: Types by name, such as `{"a,b": "float32"}`, or one type for all the arrays.
        shapes: Shapes by name, such as `{"a": "n, m"}`.
        assumptions: What is known of the sizes.
        name: The name of the kernel. By default it is the function's.
        filename: What messages call a text.
        like: What a history keeps of examples: for each parameter a shape or a number.
        lines: What a history keeps of where each part of the text stood.
    """
    options: dict[str, Any] = {"shapes": shapes, "assumptions": assumptions, "name": name}
    if source is None:
        return partial(from_python, dtypes=dtypes, like=like, **options)
    original = plain_function(source, _defined)
    if original:
        text, lines, function = gather(original, _defined)
    else:
        text, filename = source_text(source, filename)
        lines = [[1, f"file {filename}", 1, 0]] if filename else lines
    if examples:
        names = parameter_names(Module(text, ()).function(function).args)
        like, dtypes = _described(names, examples, dtypes)
    kernel = step.from_python(
        text, function=function, dtypes=dtypes, like=like, lines=lines, **options
    )
    if original:
        _FUNCTIONS[text, str(function)] = frozen(original, _defined, {})
    return kernel


def source_text(source: object, filename: str | None) -> tuple[str, str | None]:
    """The text of a file or a text, and what messages call it."""
    is_path = isinstance(source, str) and "\n" not in source and source.endswith(".py")
    if isinstance(source, str) and not is_path:
        limits.enforce("The length of the source", len(source), limits.TEXT_CHARACTERS)
        text = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        if not text.isascii() and any("\ud800" <= c <= "\udfff" for c in text):
            raise ParseError("The source is not valid Unicode.")
        return textwrap.dedent(text), filename
    if not isinstance(source, str | os.PathLike):
        raise ParseError(f"from_python takes a function, a file or text, not {source!r:.80}.")
    try:
        with Path(source).open("rb") as file:
            data = file.read(4 * limits.TEXT_CHARACTERS + 1)
        limits.enforce("The length of the source", len(data), 4 * limits.TEXT_CHARACTERS)
        return decode_source(data), filename or Path(source).name
    except (OSError, SyntaxError, ValueError) as error:
        raise ParseError(f"{source} cannot be read: {error}") from None


def _described(
    names: Sequence[str], examples: Sequence[Any], dtypes: Mapping[str, Any] | str | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The shapes or values of the examples, and their types."""
    if len(examples) > len(names):
        raise ParseError(f"There are {len(examples)} examples for {len(names)} parameters.")
    if isinstance(dtypes, str):
        raise ParseError("With examples, dtypes= takes a dictionary.")
    like: dict[str, Any] = {}
    types: dict[str, Any] = {}
    for name, example in zip(names, examples, strict=False):
        if example is None or isinstance(example, str):
            like[name] = example
            continue
        array = np.asarray(example)
        if kind_of(array.dtype) not in "biufc":
            raise ParseError(f"The example for {name!r} is no number or array: {example!r:.60}.")
        is_python = type(example) in (bool, int, float, complex)
        types[name] = type(example).__name__ if is_python else array.dtype.name
        like[name] = list(array.shape) if array.ndim or array.dtype.kind == "c" else array.item()
    for key in dtypes or {}:
        for name in key.replace(",", " ").split():
            types[name] = (dtypes or {})[key]
    return like, types


def _defined(kernel: Kernel) -> FunctionType | None:
    """The function that this process made the original of `kernel` from."""
    first = kernel.states[0].step
    key = str(first.arguments.get("source")), str(first.arguments.get("function"))
    return _FUNCTIONS.get(key) if first.name == "from_python" else None


def reference_of(kernel: Kernel) -> Callable[..., dict[str, Any]] | None:
    """The function that a kernel was made from, as a `reference=`, if this process has it."""
    function, typing = _defined(kernel), kernel.typing
    if not (function and typing and isinstance(typing.source, PythonSource)):
        return None
    return partial(_call, function, typing.source.translation(typing.types))


def _call(function: FunctionType, made: Translation, known: Mapping[str, Any]) -> dict[str, Any]:
    """The outputs of a call. `known` has the inputs, and answers for sizes and outputs too."""
    values = dict(made.settings)
    for name, is_python in made.arguments.items():
        if name not in values:
            array = made.kernel.arrays.get(name)
            if array and not (array.is_input or array.is_output):
                value = np.zeros(
                    [max(evaluate(n, known), 0) for n in array.shape], array.dtype.numpy
                )
            else:
                value = known[name]
            values[name] = np.asarray(value).item() if is_python else value
    count = function.__code__.co_argcount
    ordered = [(name, values[name]) for name in made.arguments]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = function(*(value for _, value in ordered[:count]), **dict(ordered[count:]))
    results = result if isinstance(result, tuple | list) else [result]
    found = {**values, **dict(zip(made.results, results, strict=False))}
    return {name: found[name] for name, array in made.kernel.arrays.items() if array.is_output}
