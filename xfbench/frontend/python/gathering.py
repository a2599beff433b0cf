"""The text of a live function, with that of the constants and helpers that it uses."""

import ast
import builtins
import cmath
import dis
import inspect
import math
import re
import sys
import tokenize
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from xfbench import limits
from xfbench.errors import ParseError
from xfbench.frontend.python.inlining import default_nodes
from xfbench.frontend.python.source import Module, Piece
from xfbench.frontend.python.values import Refusal
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.types import kind_of

Defined = Callable[[Kernel], FunctionType | None]
#: The most elements of an array that is a constant of a module.
_TABLE = 4_096


def plain_function(thing: object, defined: Defined) -> FunctionType | None:
    """The Python function that `thing` is, or that Numba or `from_python` made it from."""
    if isinstance(thing, Kernel):
        return defined(thing)
    if type(thing).__module__.startswith("numba."):
        thing = getattr(thing, "py_func", None)
    return thing if isinstance(thing, FunctionType) else None


def gather(function: FunctionType, defined: Defined) -> tuple[str, list[list[Any]], str]:
    """The text, where its parts stood, and the name of the function in it."""
    gathered = _Gathered(defined)
    name = gathered.add_function(function.__code__.co_name, function)
    text = "".join(f"{line}\n" for line in gathered.constants)
    lines = []
    for piece, body in gathered.functions:
        text += "\n" * bool(text)
        lines.append([text.count("\n") + 1, *piece[1:]])
        text += body
    return text, lines, name


def frozen(thing: Any, defined: Defined, made: dict[int, Any]) -> Any:
    """A function that keeps the constants of this moment, as its kernel does, and plain helpers."""
    function = plain_function(thing, defined)
    if function is None or (made and _library_path(thing)):
        return thing.copy() if isinstance(thing, np.ndarray | list) else thing
    if id(function) not in made:
        old, cells = function.__globals__, [CellType() for _ in function.__closure__ or ()]
        names = {"__builtins__": builtins, "__name__": function.__module__}
        new = made[id(function)] = FunctionType(function.__code__, names, closure=tuple(cells))
        new.__defaults__, new.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        for name in old.keys() & _globals(function):
            new.__globals__[name] = frozen(old[name], defined, made)
        for cell, own in zip(cells, function.__closure__ or (), strict=True):
            with suppress(ValueError):
                cell.cell_contents = frozen(own.cell_contents, defined, made)
    return made[id(function)]


class _Gathered:
    def __init__(self, defined: Defined) -> None:
        self.defined = defined
        self.constants: list[str] = []
        self.functions: list[tuple[Piece, str]] = []
        self.objects: dict[str, object] = {}
        self.numpy: str | None = None

    def add_function(self, name: str, function: FunctionType) -> str:
        """Add its definition under `name`, after all that it uses."""
        limits.enforce("The number of functions", len(self.objects), limits.STATEMENTS)
        self.objects[name] = function
        piece, text = _definition(function, name)
        module = Module(text, [piece])
        (node,) = module.tree.body
        assert isinstance(node, ast.FunctionDef)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        visible = {
            n: function.__globals__[n] for n in _globals(function) if n in function.__globals__
        }
        for free, cell in cells:
            with suppress(ValueError):
                visible[free] = cell.cell_contents
        uses = {n.id: n for n in reversed(list(ast.walk(node))) if isinstance(n, ast.Name)}
        try:
            defaults = inspect.signature(function, follow_wrapped=False).parameters
            for parameter, default in default_nodes(node.args).items():
                # A default has the value of the moment when the function was defined.
                names = [part.id for part in ast.walk(default) if isinstance(part, ast.Name)]
                if isinstance(default, ast.Name):
                    self._add(default.id, defaults[parameter].default)
                else:
                    visible |= {
                        n: function.__globals__[n] for n in names if n in function.__globals__
                    }
        except Refusal as refusal:
            raise module.error(str(refusal), node) from None
        for used, value in visible.items():
            try:
                if used in uses:
                    self._add(used, value)
            except Refusal as refusal:
                raise module.error(str(refusal), uses[used]) from None
        self.functions.append((piece, text))
        return name

    def _add(self, name: str, value: object) -> None:
        function = plain_function(value, self.defined)
        if name in self.objects:
            known = self.objects[name]
            is_same = getattr(known, "__code__", 0) is getattr(function, "__code__", 1)
            if known is not value and not is_same:
                raise Refusal(f"{name!r} stands for two things in these functions. Rename one.")
            return
        if isinstance(value, ModuleType):
            line = f"import {value.__name__}" + f" as {name}" * (value.__name__ != name)
        elif path := _library_path(value):
            module, _, own = path.rpartition(".")
            line = f"from {module} import {own}" + f" as {name}" * (own != name)
        elif function:
            self.add_function(name, function)
            return
        else:
            line = f"{name} = {self._literal(name, value)}"
        self.objects[name] = value
        self.constants.append(line)

    def _literal(self, name: str, value: object) -> str:
        if isinstance(value, np.ndarray | np.generic) and kind_of(value.dtype) in "biufc":
            limits.enforce(f"The size of the constant {name!r}", value.size, _TABLE)
            data, dtype = self._literal(name, value.tolist()), self._literal(name, value.dtype)
            return f"{self._numpy()}.array({data}, {dtype})" if value.ndim else f"{dtype}({data})"
        if isinstance(value, np.dtype) and value.name == "bfloat16":
            self._add(value.name, value.type)
            return value.name
        if isinstance(value, np.dtype):
            return f"{self._numpy()}.{value.name}"
        if isinstance(value, tuple | list):
            limits.enforce(f"The size of the constant {name!r}", len(value), _TABLE)
            return f"[{', '.join(self._literal(name, part) for part in value)}]"
        if type(value) is float and not math.isfinite(value):
            return f"{'-' * (value < 0)}{self._numpy()}.{abs(value)}"
        if type(value) in (bool, int, float, complex, str, type(None)):
            return repr(value)
        raise Refusal(f"{name!r} is a {type(value).__name__}, which is no constant that is read.")

    def _numpy(self) -> str:
        if self.numpy is None:
            is_free = self.objects.get("np", np) is np
            self.numpy = "np" if is_free else fresh_name("numpy", set(self.objects))
            self._add(self.numpy, np)
        return self.numpy


def _globals(function: FunctionType) -> list[str]:
    """The names that its code, and that of the functions inside it, looks up in its module."""
    found, codes = [], [function.__code__]
    while codes:
        code = codes.pop()
        found += [i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"]
        codes += [part for part in code.co_consts if isinstance(part, CodeType)]
    return found


def _library_path(value: object) -> str | None:
    """The full name of a function or type of a library."""
    name = getattr(value, "__name__", None)
    if not isinstance(name, str):
        return None
    for module in (builtins, math, cmath, np, np.linalg, sys.modules.get("numba")):
        if module and vars(module).get(name) is value:
            return f"{module.__name__}.{name}"
    home = str(getattr(value, "__module__", None) or "")
    is_library = home.partition(".")[0] in ("numpy", "scipy", "ml_dtypes", *sys.stdlib_module_names)
    return f"{home}.{name}" if is_library and name.isidentifier() else None


def _definition(function: FunctionType, name: str) -> tuple[Piece, str]:
    """Its `def` under `name`, at the margin and without decorators, and where that stood."""
    code = function.__code__
    if code.co_name == "<lambda>":
        raise ParseError(f"The text of a lambda ({name}) cannot be told for sure. Write a `def`.")
    try:
        lines, first = inspect.getsourcelines(code)
    except (OSError, tokenize.TokenError, SyntaxError):
        raise ParseError(
            f"Python has not kept the text of `{code.co_name}`. Define it in a file or a notebook, "
            "or give its text."
        ) from None
    start = re.compile(rf"(\s*)def\s+{re.escape(code.co_name)}\b")
    found = next(((n, m) for n, line in enumerate(lines) if (m := start.match(line))), None)
    if found is None:
        raise ParseError(f"{code.co_filename} has no plain `def {code.co_name}` in line {first}.")
    skipped, margin = found[0], found[1][1]
    kept = [line.removeprefix(margin) for line in lines[skipped:]]
    if name != code.co_name:
        kept[0] = f"def {name}{lines[skipped][found[1].end() :]}"
    path = Path(code.co_filename)
    is_cell = not path.is_file() or path.parent.name.startswith("ipykernel")
    title = "cell" if is_cell else f"file {path.name}"
    return Piece(1, title, first + skipped, len(margin)), "".join(kept).rstrip() + "\n"
