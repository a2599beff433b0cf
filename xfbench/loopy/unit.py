"""The kernel as loopy's scripts see it: translation unit and entry point in one."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.affine import integer_value
from xfbench.ir.expr import Expr
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import without_rules
from xfbench.loopy.declarations import (
    AddressSpace,
    GlobalArg,
    KernelArgument,
    NumpyType,
    TemporaryVariable,
    ValueArg,
    auto,
)
from xfbench.loopy.diagnostic import no_attribute
from xfbench.loopy.execution import Executor
from xfbench.loopy.instructions import SubstitutionRule
from xfbench.loopy.notes import Notes, argument_order, notes_of, vector_lanes
from xfbench.loopy.options import Options
from xfbench.loopy.packing import vectors
from xfbench.loopy.questions import Iname, Instruction, domains_of
from xfbench.loopy.tags import tag_object
from xfbench.loopy.targets import TargetBase, checked_target
from xfbench.loopy.unlinked import Unlinked
from xfbench.transforms.arguments import known_loop, known_name
from xfbench.transforms.memory.privatizing import loop_extent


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
    notes: Notes = field(default_factory=Notes)

    def __call__(self, queue: Any = None, *positional: Any, **arguments: Any) -> tuple[Any, Any]:
        """Run on `queue`, or for C with none. The result is an event and the outputs."""
        name = None if "entrypoint" in self.names() else arguments.pop("entrypoint", None)
        return self.executor(queue, name)(queue, *positional, **arguments)

    def executor(self, context: Any = None, entrypoint: str | None = None) -> Executor:
        """Something to call as the kernel itself is called. Both keep what they have built."""
        unit = self.entrypoint(entrypoint)
        # The dataclass is frozen; this is a cache, as `cached_property` would keep it.
        executors: dict[str, Executor] = vars(self).setdefault("_executor", {})
        if unit.name not in executors:
            executors[unit.name] = Executor(unit, self.options)
        return executors[unit.name]

    def entrypoint(self, name: str | None) -> TranslationUnit:
        """The kernel of this name with all that it calls, or for None this one."""
        if name in (None, self.name):
            return self
        return as_unit(_module("linking").with_library(self[str(name)], self.callables_table))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_executor"}

    def __getitem__(self, name: str) -> TranslationUnit:
        if name not in (known := self.callables_table):
            raise TransformError(unknown_name("kernel", name, known))
        return known[name]

    @property
    def default_entrypoint(self) -> TranslationUnit:
        """The kernel itself."""
        return self

    @property
    def subkernel(self) -> TranslationUnit:
        """The kernel itself, as an entry of `callables_table`."""
        return self

    @property
    def entrypoints(self) -> frozenset[str]:
        """The names of the kernels that `make_function` did not make."""
        return frozenset(n for n, k in self.callables_table.items() if notes_of(k).is_entrypoint)

    @property
    def callables_table(self) -> Mapping[str, TranslationUnit]:
        """This kernel and those merged with it, by name."""
        return {self.name: self, **self.notes.library}

    @property
    def target(self) -> TargetBase:
        """The language of its code."""
        return self.notes.target

    @property
    def index_dtype(self) -> NumpyType:
        """The type of the sizes among the arguments."""
        return NumpyType(self.notes.index_dtype)

    def with_kernel(self, kernel: Kernel) -> TranslationUnit:
        """The translation unit with `kernel` in place of the one of its name."""
        if isinstance(kernel, Unlinked) or as_unit(kernel).name != self.name:
            return as_unit(_module("linking").with_library(self, {kernel.name: kernel}))
        return as_unit(kernel)

    def with_notes(self, **changes: Any) -> TranslationUnit:
        """The kernel with some of its `Notes` changed."""
        return replace(self, notes=replace(self.notes, **changes))

    def with_options(self, *given: Any, **named: Any) -> TranslationUnit:
        """The kernel with options for its calls set, as `set_options` does."""
        return replace(self, options=self.options.updated(*given, **named))

    def copy(self, **changes: Any) -> TranslationUnit:
        """The kernel with other settings. Other declarations or statements make step 0 anew."""
        unit = self.with_options(changes.pop("options", {}))
        unit = unit.with_notes(target=checked_target(changes.pop("target", self.target)))
        for hint in ("silenced_warnings", "iname_slab_increments"):
            changes.pop(hint, None)
        return as_unit(_module("edits").copied(unit, changes)) if changes else unit

    @property
    def instructions(self) -> list[Instruction]:
        """The statements."""
        return [Instruction(s, self) for s in self.statements if s.kind != "nop" or s.origin]

    @property
    def domains(self) -> list[Any]:
        """The sets of isl's that the kernel was made with; after steps on loops, its nests'."""
        return domains_of(self)

    @property
    def inames(self) -> dict[str, Iname]:
        """The loops by name."""
        own = {loop: {tag_object(tag)} for loop, tag in self.tags.items()}
        users = self.notes.loop_tags
        return {n: Iname(n, frozenset({*own.get(n, ()), *users.get(n, ())})) for n in self.loops}

    def iname_tags(self, iname: str) -> frozenset[Any]:
        """The tags of a loop."""
        return self.inames[known_loop(self, iname)].tags

    def iname_tags_of_type(self, iname: str, tag_type_or_types: Any) -> frozenset[Any]:
        """Those of them that are of a class."""
        return self.inames[known_loop(self, iname)].tags_of_type(tag_type_or_types)

    def lanes(self, name: str) -> int:
        """The length of the vectors that an array of a type such as float4 holds; else 0."""
        return vector_lanes(self, name)

    @property
    def id_to_insn(self) -> dict[str, Instruction]:
        """The statements by id."""
        return {instruction.id: instruction for instruction in self.instructions}

    @property
    def args(self) -> list[KernelArgument]:
        """The arguments, in the order in which outputs are returned."""
        values = {
            **dict.fromkeys(self.sizes, self.notes.index_dtype),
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
    def substitutions(self) -> Mapping[str, SubstitutionRule]:
        """The rules by name."""
        return {
            n: SubstitutionRule(n, rule.parameters, rule.body) for n, rule in self.rules.items()
        }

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


def _module(name: str) -> Any:
    """A module that builds on this one, and has the work behind some of a kernel's methods."""
    return importlib.import_module(f"xfbench.loopy.{name}")


def _dtype(name: str | None) -> Any:
    return name and NumpyType(name)


@dataclass(frozen=True)
class _AxisTag:
    stride: Expr | int


def _numbers(exprs: Sequence[Expr]) -> tuple[Expr | int, ...]:
    return tuple(e if (value := integer_value(e)) is None else value for e in exprs)


def _known_type(kernel: Kernel, name: str) -> str | None:
    """A type that is stated, or that follows since those of all inputs are."""
    inputs = (*kernel.scalars, *(n for n, array in kernel.arrays.items() if array.is_input))
    return kernel.types[name] if all(map(kernel.stated_type, inputs)) else kernel.stated_type(name)


def _described(kernel: Kernel, name: str) -> KernelArgument:
    array, dtype = kernel.arrays[name], _dtype(_known_type(kernel, name))
    shape, strides = _numbers(array.shape), _numbers(array.strides()[0])
    if lanes := vector_lanes(kernel, name):
        shape, strides = shape[:-1], ()
        dtype = dtype and NumpyType(vectors(np.zeros(lanes, array.dtype)).dtype)
    if array.temporary:
        space = AddressSpace.__members__.get(array.space.upper(), auto)
        return TemporaryVariable(array.name, dtype, shape, space, strides=strides or None)
    tags = tuple(_AxisTag(stride) for stride in strides)
    flags: dict[str, Any] = {"is_input": array.is_input, "is_output": array.is_output}
    return GlobalArg(array.name, dtype, shape, tags, strides=strides or None, **flags)


def as_unit(kernel: object, like: object = None) -> TranslationUnit:
    """`kernel` with loopy's methods, and with the options and notes of `like`."""
    if isinstance(kernel, Unlinked):
        raise kernel.error()
    if not isinstance(kernel, Kernel):
        raise TransformError(f"Expected a kernel, not {type(kernel).__name__}.")
    like = kernel if like is None else like
    options, notes = getattr(like, "options", Options()), notes_of(like)
    if isinstance(kernel, TranslationUnit) and kernel.options is options and kernel.notes is notes:
        return kernel
    parts = {part.name: getattr(kernel, part.name) for part in fields(Kernel)}
    return TranslationUnit(**parts, options=options, notes=notes)
