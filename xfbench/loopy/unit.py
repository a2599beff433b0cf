"""The kernel as loopy's scripts see it: translation unit and entry point in one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.affine import integer_value
from xfbench.ir.expr import Access, Expr
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Rule, Statement
from xfbench.loopy.declarations import (
    AddressSpace,
    GlobalArg,
    KernelArgument,
    NumpyType,
    PyOpenCLTarget,
    TemporaryVariable,
    ValueArg,
    auto,
)
from xfbench.loopy.diagnostic import no_attribute, not_supported, refuse_others
from xfbench.loopy.execution import Executor, argument_order
from xfbench.loopy.options import Options
from xfbench.loopy.symbolic import get_dependencies
from xfbench.transforms.arguments import known_loop, known_name
from xfbench.transforms.memory.privatizing import loop_extent


class Instruction:
    """A statement, under loopy's names for its parts. It cannot be changed."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self.id, self.tags = statement.id, frozenset(statement.tags)
        self.assignees = statement.writes
        self.assignee: Access | None = None
        self.expression: Expr | None = None
        if statement.kind == "assign":
            self.assignee, self.expression = statement.target, statement.value
        self.assignee_name = self.assignee.name if self.assignee else ""
        self.within_inames = frozenset(statement.loops)

    def reduction_inames(self) -> frozenset[str]:
        """The loops of its reductions."""
        return frozenset(self._statement.reduction_loops)

    def assignee_var_names(self) -> tuple[str, ...]:
        """The name of what it writes."""
        return tuple(access.name for access in self.assignees)

    def read_dependency_names(self) -> frozenset[str]:
        """The names in its value, indices and conditions."""
        if not self.assignee:
            return frozenset()
        read = {access.name for access in self._statement.reads}
        return get_dependencies((self.expression, *self.assignee.indices)) | read

    def write_dependency_names(self) -> frozenset[str]:
        """The names on its left side."""
        return get_dependencies(self.assignees)

    def dependency_names(self) -> frozenset[str]:
        """All the names that it holds."""
        return self.read_dependency_names() | self.write_dependency_names()

    def __str__(self) -> str:
        return f"{self._statement}  {{id={self.id}}}"

    __repr__ = __str__

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute("Instruction", name)


class NameGenerator:
    """Gives names that are not yet in use."""

    def __init__(self, taken: set[str]) -> None:
        self.existing_names = taken

    def __call__(self, based_on: str = "id") -> str:
        return fresh_name(based_on, self.existing_names)

    def is_name_conflicting(self, name: str) -> bool:
        """Whether `name` is in use."""
        return name in self.existing_names

    def add_name(self, name: str) -> None:
        """Keep `name` from being given out."""
        self.existing_names.add(name)


@dataclass(frozen=True, eq=False, repr=False)
class TranslationUnit(Kernel):
    """A kernel that can be called with a queue. Every function of xfbench takes it."""

    options: Options = field(default_factory=Options)

    def __call__(self, queue: Any, *positional: Any, **arguments: Any) -> tuple[Any, Any]:
        """Run on `queue`. The result is an event and the outputs."""
        return self.executor(queue)(queue, *positional, **arguments)

    def executor(self, context: Any = None, entrypoint: str | None = None) -> Executor:
        """Something to call as the kernel itself is called. Both keep what they have built."""
        unit = self[entrypoint or self.name]
        # The dataclass is frozen; this is a cache, as `cached_property` would keep it.
        if "_executor" not in vars(self):
            vars(self)["_executor"] = Executor(unit, self.options)
        executor: Executor = vars(self)["_executor"]
        return executor

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_executor"}

    def __getitem__(self, name: str) -> TranslationUnit:
        if name != self.name:
            raise TransformError(unknown_name("kernel", name, [self.name]))
        return self

    @property
    def default_entrypoint(self) -> TranslationUnit:
        """The kernel itself."""
        return self

    @property
    def entrypoints(self) -> frozenset[str]:
        """The kernel's name."""
        return frozenset([self.name])

    @property
    def callables_table(self) -> Mapping[str, TranslationUnit]:
        """The kernel, by its name."""
        return {self.name: self}

    @property
    def target(self) -> PyOpenCLTarget:
        """OpenCL."""
        return PyOpenCLTarget()

    def with_kernel(self, kernel: Kernel) -> TranslationUnit:
        """`kernel`, which takes the place of this one."""
        if as_unit(kernel).name != self.name:
            raise not_supported("A translation unit with several kernels")
        return as_unit(kernel)

    def with_options(self, *given: Any, **named: Any) -> TranslationUnit:
        """The kernel with options for its calls set, as `set_options` does."""
        return replace(self, options=self.options.updated(*given, **named))

    def copy(self, **changes: Any) -> TranslationUnit:
        """The kernel itself. Only a step can change it, so that the history stays true."""
        if isinstance(changes.get("target"), PyOpenCLTarget):
            del changes["target"]
        options = changes.pop("options", self.options)
        refuse_others("copy", dict.fromkeys(changes, True), ("silenced_warnings",))
        return self.with_options(options)

    @property
    def instructions(self) -> list[Instruction]:
        """The statements."""
        return [Instruction(s) for s in self.statements if s.kind != "nop" or s.origin]

    @property
    def id_to_insn(self) -> dict[str, Instruction]:
        """The statements by id."""
        return {instruction.id: instruction for instruction in self.instructions}

    @property
    def args(self) -> list[KernelArgument]:
        """The arguments, in the order in which outputs are returned."""
        values = {
            **dict.fromkeys(self.sizes, "int32"),
            **{n: self.stated_type(n) for n in self.scalars},
        }
        return [
            _described(self, n) if n in self.arrays else ValueArg(n, _dtype(values[n]))
            for n in argument_order(self)
            if n in self.arrays or n in values
        ]

    @property
    def arg_dict(self) -> dict[str, KernelArgument]:
        """The arguments by name."""
        return {argument.name: argument for argument in self.args}

    @property
    def temporary_variables(self) -> dict[str, KernelArgument]:
        """The temporaries by name."""
        return {
            name: _described(self, name) for name, array in self.arrays.items() if array.temporary
        }

    @property
    def substitutions(self) -> Mapping[str, Rule]:
        """The rules by name."""
        return self.rules

    def all_inames(self) -> frozenset[str]:
        """The names of all loops."""
        return frozenset(self.loops)

    def all_params(self) -> frozenset[str]:
        """The names of all sizes."""
        return frozenset(self.sizes)

    def all_variable_names(self) -> frozenset[str]:
        """Every name that is in use."""
        return frozenset(self.names())

    def insn_inames(self, instruction: Instruction | str) -> frozenset[str]:
        """The loops around a statement."""
        return frozenset(self.statement(getattr(instruction, "id", str(instruction))).loops)

    def get_written_variables(self) -> frozenset[str]:
        """The arrays and temporaries that are written."""
        return self.written

    def get_read_variables(self) -> frozenset[str]:
        """The names that statements read."""
        return frozenset().union(*(each.read_dependency_names() for each in self.instructions))

    def writer_map(self) -> dict[str, set[str]]:
        """The ids of the statements that write each variable."""
        return self._ids_by(Instruction.assignee_var_names)

    def reader_map(self) -> dict[str, set[str]]:
        """The ids of the statements that read each variable."""
        return self._ids_by(lambda each: each.read_dependency_names().difference(self.loops))

    def iname_to_insns(self) -> dict[str, set[str]]:
        """The ids of the statements in each loop."""
        inside = self._ids_by(lambda each: each.within_inames)
        return {loop: inside.get(loop, set()) for loop in self.loops}

    def _ids_by(self, names: Callable[[Instruction], Iterable[str]]) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for instruction in self.instructions:
            for name in sorted(names(instruction)):
                found.setdefault(name, set()).add(instruction.id)
        return found

    def get_var_descriptor(self, name: str) -> KernelArgument:
        """The argument or temporary of this name."""
        known = {**self.arg_dict, **self.temporary_variables}
        return known[known_name(name, "variable", known)]

    def get_constant_iname_length(self, iname: str) -> int:
        """The most values that a loop spans, if no size can make it more."""
        loop = known_loop(self, iname)
        inside = (s for s in without_rules(self).statements if loop in s.nest)
        if (length := integer_value(loop_extent(self, inside, loop)[1])) is None:
            raise TransformError(f"The loop {loop!r} has no constant length.")
        return length

    def stringify(self, *_: Any, **__: Any) -> str:
        """The kernel as text."""
        return str(self)

    def get_var_name_generator(self) -> Callable[[str], str]:
        """A function that gives unused names for loops and variables."""
        return NameGenerator(self.names())

    def get_instruction_id_generator(self) -> Callable[[str], str]:
        """A function that gives unused ids."""
        return NameGenerator({statement.id for statement in self.statements})

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute("LoopKernel", name)


def _dtype(name: str | None) -> Any:
    return name and NumpyType(name)


@dataclass(frozen=True)
class _AxisTag:
    stride: Expr | int


def _numbers(exprs: Sequence[Expr]) -> tuple[Expr | int, ...]:
    return tuple(e if (value := integer_value(e)) is None else value for e in exprs)


def _described(kernel: Kernel, name: str) -> KernelArgument:
    array, dtype = kernel.arrays[name], _dtype(kernel.stated_type(name))
    shape, strides = _numbers(array.shape), _numbers(array.strides()[0])
    if array.temporary:
        space = AddressSpace.__members__.get(array.space.upper(), auto)
        return TemporaryVariable(array.name, dtype, shape, space, strides=strides)
    tags = tuple(_AxisTag(stride) for stride in strides)
    flags: dict[str, Any] = {"is_input": array.is_input, "is_output": array.is_output}
    return GlobalArg(array.name, dtype, shape, tags, strides=strides, **flags)


def as_unit(kernel: object, like: object = None) -> TranslationUnit:
    """`kernel` with loopy's methods, and with the options of `like`."""
    if not isinstance(kernel, Kernel):
        raise TransformError(f"Expected a kernel, not {type(kernel).__name__}.")
    options = getattr(kernel if like is None else like, "options", Options())
    if isinstance(kernel, TranslationUnit) and kernel.options == options:
        return kernel
    parts = {part.name: getattr(kernel, part.name) for part in fields(Kernel)}
    return TranslationUnit(**parts, options=options)
