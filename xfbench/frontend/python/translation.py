"""Step 0 from the text of a Python function."""

import ast
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from xfbench import limits
from xfbench.caching import Cache
from xfbench.errors import LimitError, ParseError, unknown_name
from xfbench.frontend.inference.variables import complete
from xfbench.frontend.python.facts import Facts, Guesses, Learned
from xfbench.frontend.python.inlining import RESULT, Function, default_nodes
from xfbench.frontend.python.library import PYTHON_TYPES
from xfbench.frontend.python.parameters import Description, Parameters
from xfbench.frontend.python.program import Program
from xfbench.frontend.python.sizes import Sizes
from xfbench.frontend.python.source import Module, Piece, own_nodes, parameter_names
from xfbench.frontend.python.statements import Reader
from xfbench.frontend.python.values import Refusal, Thing, numeric, storage
from xfbench.frontend.python.variables import Frame
from xfbench.frontend.text.declarations import Declaration, entries, read_declarations, valid_name
from xfbench.frontend.text.sets import parse_formula
from xfbench.frontend.typing.promotion import LITERALS, WEAK, Kind
from xfbench.ir.arrays import Array
from xfbench.ir.expr import ZERO, Access, Expr, Var, compare
from xfbench.ir.kernel import Kernel, Stated, Typing
from xfbench.ir.traverse import free_variables, variable_names
from xfbench.ir.types import DType, Number, parse_dtype


class Translation(NamedTuple):
    """A kernel, and how a call of the function matches one of it.

    Attributes:
        arguments: The function's parameters in order, each with whether it is a number of Python's.
        settings: The values of those that are no arguments of the kernel.
        results: The output that each returned value is.
    """

    kernel: Kernel
    arguments: dict[str, bool]
    settings: dict[str, Any]
    results: list[str]


_translations = Cache[Translation](64)


@dataclass(frozen=True, eq=False)
class PythonSource:
    """A function as it was written. Its meaning depends on types, so it is read anew for each."""

    text: str
    pieces: tuple[Piece, ...]
    function: str
    name: str
    said: Description
    assumptions: str | Sequence[str] = ""

    def infer(self, stated: Stated, data: Stated) -> dict[str, DType]:
        """The type of every array and scalar."""
        typing = self.translation({**data, **stated}).kernel.typing
        assert typing
        return dict(typing.types)

    def typed(self, types: Mapping[str, DType]) -> Kernel:
        """Step 0 for such types."""
        return self.translation(types).kernel

    def translation(self, types: Stated) -> Translation:
        """The function for arguments of these types."""
        found = _translations.fetch(self._key(types), lambda: self._translated(types))
        assert found.kernel.typing
        return _translations.put(self._key(found.kernel.typing.types), found)

    def _key(self, types: Stated) -> tuple[str, str]:
        return repr(self), repr(sorted(types.items()))

    @limits.timed("from_python")
    def _translated(self, types: Stated) -> Translation:
        given = {name: _kind(dtype) for name, dtype in types.items() if name in self.said.names}
        late = tuple(name for name in given if name not in self.said.kinds)
        said = replace(self.said, kinds={**given, **self.said.kinds}, late=late)
        module = Module(self.text, self.pieces)
        assumed = parse_formula(self.assumptions, "assumptions")
        guesses, facts = Guesses(), Facts()
        while True:
            guessed, count = repr(guesses), facts.count
            program = Program(self.name, Sizes(facts, assumed.conditions), module.spelled)
            try:
                reading = _Reading(module, Parameters(said, guesses, program))
                results = reading.read(module.function(self.function))
                if facts.count == count:
                    kernel = reading.kernel(assumed.conditions, types)
                    reading.parameters.fit_examples(kernel)
                    break
            except Learned:
                pass
            except ParseError:
                if facts.count == count:
                    raise
            except RecursionError:
                raise LimitError("The function is nested too deeply.") from None
            facts = facts if repr(guesses) == guessed else Facts()
        values, settings = reading.parameters.values, reading.parameters.settings
        arguments = {name: getattr(values[name], "weak", False) for name in said.names}
        blanks = {
            name: np.ones([1] * values[name].rank, values[name].dtype.numpy)
            for name in kernel.unused
        }
        return Translation(kernel, arguments, settings | blanks, results)


class _Reading:
    """One pass over the function."""

    def __init__(self, module: Module, parameters: Parameters) -> None:
        self.module, self.parameters, self.program = module, parameters, parameters.program
        self.reader = Reader(module, parameters)

    def read(self, node: ast.FunctionDef) -> list[str]:
        """Add its statements, and give the names of its results."""
        reader, frame = self.reader, Frame((), "out", (), function=node)
        with reader.frame(Frame(None, "", ())):
            reader.check_decorators(node)
        result = reader.run(Function(node, {}), frame, self.parameters.values)
        returns = [part for part in own_nodes(node.body) if isinstance(part, ast.Return)]
        last = returns[-1] if returns else node
        with reader.at(last):
            self.program.place = self.module.place(last)
            things = () if result is None else result if isinstance(result, tuple) else (result,)
            value = getattr(last, "value", None)
            nodes = value.elts if isinstance(value, ast.Tuple) else [value]
            names = [getattr(part, "id", "out") for part in nodes]
            names = names if len(names) == len(things) else ["out"] * len(things)
            found = [self._output(thing, name) for thing, name in zip(things, names, strict=True)]
        declared = self.program.declared
        targets = (t.name for statement in self.program.built.statements for t in statement.writes)
        if all(declared[name].temporary for name in targets):
            message = f"`{node.name}` neither returns a value nor changes an array."
            raise self.module.error(message, node)
        for statement in self.program.built.statements:
            self.program.sizes.measure(*statement.expressions)
        return found

    def _output(self, thing: Thing, name: str) -> str:
        program, value = self.program, numeric(thing)
        if any(free_variables(length) & program.sizes.loops for length in value.shape):
            raise Refusal("The shape of a result must not depend on a loop.")
        if not value.whole:
            value = program.stored(value, name)
        access = value.at([ZERO] * value.rank)
        assert isinstance(access, Access)
        if access.name not in self.parameters.values:
            program.declared.declare(access.name).temporary = False
            claimed, ordinal = program.ordinals.get(access.name, ("", 0))
            if claimed == name and name not in self.parameters.values and access.name != name:
                program.facts.returned.setdefault(name, ordinal)
        return access.name

    def kernel(self, assumed: Sequence[Expr], given: Stated) -> Kernel:
        """The program, which takes every parameter of the function."""
        program, sizes, parameters = self.program, self.program.sizes, self.parameters
        statements = program.built.statements
        used = {access.name for statement in statements for access in statement.accesses}
        read = variable_names(*(e for statement in statements for e in statement.expressions))
        for name, value in parameters.values.items():
            if name in used or (name in read and name not in parameters.settings):
                entry = program.declared.declare(name)
                entry.dtype = program.types[name]  # type: ignore[assignment]
                if value.rank:
                    entry.shape = tuple(None if sizes.is_open(n) else n for n in value.shape)
        for name, dtype in given.items():
            if name in program.arrays and name not in parameters.values:
                program.declared.declare(name).dtype = storage(_kind(dtype))
        idle = self._idle_arrays(used)
        lengths = (length for array in idle.values() for length in array.shape)
        names = [*filter(sizes.is_axis, read), *program.declared.sizes, *variable_names(*lengths)]
        names = list(dict.fromkeys([*names, *sizes.natural]))
        # A temporary that nothing uses makes sizes of the names in its shape.
        program.declared.names[RESULT] = Declaration(shape=tuple(map(Var, names)), temporary=True)
        stated = variable_names(*assumed)
        natural = [compare(Var(n), ">=", 0) for n in names if sizes.is_axis(n) or n not in stated]
        kernel = complete(program.built, program.declared, [*assumed, *sizes.assumed, *natural])
        assert kernel.typing
        # What the function makes itself is no input, even where it cannot be shown to be set.
        arrays = {
            name: array if name in parameters.values else replace(array, is_input=False)
            for name, array in {**kernel.arrays, **idle}.items()
        }
        fixed = {n: v for n, v in parameters.settings.items() if not isinstance(v, str | None)}
        types = {**kernel.typing.types, **{name: array.dtype for name, array in idle.items()}}
        absent = parameters.values.keys() - {*types, *kernel.sizes, *parameters.settings}
        return replace(
            kernel,
            arrays=arrays,
            fixed=fixed,
            unused=tuple(sorted(absent)),
            typing=replace(kernel.typing, types=types),
        )

    def _idle_arrays(self, used: Collection[str]) -> dict[str, Array]:
        """The results that nothing is stored in, and the parameters that only give a length."""
        program, found = self.program, {}
        for name, value in program.arrays.items():
            is_given = name in self.parameters.values
            is_needed = not is_given or not all(map(program.sizes.is_open, value.shape))
            if name not in used and is_needed and not program.declared[name].temporary:
                found[name] = Array(name, value.shape, value.dtype, is_output=not is_given)
                program.declared.names.pop(name, None)
        return found


def _kind(stated: DType | Number) -> Kind:
    return stated if isinstance(stated, DType) else LITERALS[type(stated)]


def original(
    source: object,
    function: object,
    dtypes: object,
    shapes: object,
    assumptions: str | Sequence[str] | None,
    name: object,
    like: object,
    lines: object,
) -> Kernel:
    """Step 0, from the arguments of `from_python` as a history holds them."""
    if not isinstance(source, str):
        raise ParseError(f"The source must be text, not {source!r:.80}.")
    pieces = _pieces(lines)
    module = Module(source, pieces)
    node = module.function(None if function is None else valid_name(function, "a function"))
    said = _description(module, node, dtypes, shapes, like)
    title = valid_name(node.name if name is None else name, "a kernel")
    written = PythonSource(source, pieces, node.name, title, said, assumptions or "")
    outputs = {
        name: parse_dtype(dtype)
        for name, dtype in entries(None if isinstance(dtypes, str) else dtypes, "dtypes", "")
        if name not in said.names
    }
    kernel = written.translation(outputs).kernel
    assert kernel.typing
    types = kernel.typing.types
    for unknown in outputs.keys() - types.keys():
        raise ParseError(unknown_name("array or scalar", unknown, types))
    stated: dict[str, Any] = {
        name: WEAK[kind][0] if kind in WEAK else kind
        for name, kind in {**said.kinds, **outputs}.items()
        if name in types
    }
    if said.common or all(name in stated for name in said.names if name in types):
        stated = {**types, **stated}
    return replace(kernel, typing=Typing(written, stated, types))


def _pieces(lines: object) -> tuple[Piece, ...]:
    rows = [] if lines is None else lines
    kinds = [int, str, int, int]
    if not isinstance(rows, list) or not all(
        isinstance(row, list) and list(map(type, row)) == kinds and 0 <= row[3] < 1000
        for row in rows
    ):
        raise ParseError("lines= takes rows of a line of the text, a file, its line and an indent.")
    return tuple(Piece(*row) for row in rows)


def _description(
    module: Module, node: ast.FunctionDef, dtypes: object, shapes: object, like: object
) -> Description:
    names = parameter_names(node.args)
    try:
        nodes = default_nodes(node.args)
    except Refusal as refusal:
        raise module.error(str(refusal), node) from None
    examples = dict(entries(like, "like", '{"a": [3, 4]}'))
    for example in examples.values():
        is_shape = isinstance(example, list) and all(type(n) is int for n in example)
        if isinstance(example, dict | list) and not is_shape:
            raise ParseError(f"like= takes shapes and numbers, not {example!r:.80}.")
    given = read_declarations(None, shapes).names
    lengths = {name: entry.shape for name, entry in given.items() if entry.shape is not None}
    for name in (*examples, *lengths):
        if name not in names:
            raise ParseError(unknown_name("parameter", name, names))
    kinds: dict[str, Kind] = {}
    for argument in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
        if (word := getattr(argument.annotation, "id", None)) in PYTHON_TYPES:
            kinds[argument.arg] = PYTHON_TYPES[str(word)]
    defaults = {}
    for name, default in nodes.items():
        if isinstance(default, ast.Name):
            with suppress(Refusal):
                found = module.definition(default.id)
                default = found if isinstance(found, ast.expr) else default
        with suppress(ValueError, TypeError):
            if isinstance(value := ast.literal_eval(default), int | float | str | None):
                defaults[name] = value
    for name, dtype in entries(None if isinstance(dtypes, str) else dtypes, "dtypes", _EXAMPLE):
        if name in names and dtype is not None:
            is_python = isinstance(dtype, str) and dtype in PYTHON_TYPES
            kinds[name] = PYTHON_TYPES[dtype] if is_python else parse_dtype(dtype)
    common = parse_dtype(dtypes) if isinstance(dtypes, str) else None
    return Description(tuple(names), kinds, lengths, examples, defaults, common)


_EXAMPLE = '{"a,b": "float32"}'
