"""xfbench's transformations, taking loopy's objects and keeping to loopy's reading of a kernel."""

import functools
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from xfbench import limits
from xfbench.errors import Error, Notice, TransformError, unknown_name
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import REGISTRY, plain, replay
from xfbench.ir.tags import is_hardware, is_local
from xfbench.ir.traverse import free_variables
from xfbench.loopy.declarations import AddressSpace, auto, space_name, type_name
from xfbench.loopy.execution import declarations
from xfbench.loopy.tags import Tag
from xfbench.loopy.unit import Instruction, TranslationUnit, as_unit
from xfbench.transforms.arguments import name_list
from xfbench.transforms.query import select

P = ParamSpec("P")
K = TypeVar("K")
if TYPE_CHECKING:
    from typing_extensions import TypeAliasType

    # Jedi has no ParamSpec, and would show no parameters for `Callable[P, K]`. It passes over this
    # alias, and takes them from the call that `wrapped` shows to type checkers.
    Step = TypeAliasType("Step", Callable[P, K], type_params=(P, K))

_KERNEL_KEYWORDS = ("kernel", "t_unit", "program", "prog")


def _translated(value: Any) -> Any:
    """An argument of loopy's as one of ours."""
    if value is auto or isinstance(value, AddressSpace):
        return space_name(value)
    if isinstance(value, Instruction):
        return value.id
    if isinstance(value, Mapping):
        return {key: _translated(item) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(_translated, value))
    if isinstance(value, type) and value.__name__.endswith(("Tag", "TagBase")):
        return value.__name__
    # isl's sets and maps, and pymbolic's expressions, print as the text that means them.
    foreign = type(value).__module__.partition(".")[0] in ("islpy", "pymbolic")
    return str(value) if foreign or isinstance(value, Tag) else value


def apply(name: str, *args: Any, **kwargs: Any) -> TranslationUnit:
    """Carry out the transformation `name`."""
    given = [kwargs.pop(key) for key in _KERNEL_KEYWORDS if key in kwargs]
    kernel, *rest = [*given, *args] or [None]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = REGISTRY[name].function(kernel, *map(_translated, rest), **_translated(kwargs))
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)
    return as_unit(_with_parallel_loops(result), kernel)


def wrapped(function: "Step[P, Kernel]") -> "Step[P, TranslationUnit]":
    """The transformation `function` for this module."""
    if TYPE_CHECKING:
        return functools.wraps(function)(lambda *args, **kwargs: as_unit(function(*args, **kwargs)))

    @functools.wraps(function)
    def step(*args: Any, **kwargs: Any) -> TranslationUnit:
        return apply(function.__name__, *args, **kwargs)

    return step


def _dialect(kernel: Kernel) -> Mapping[str, Any] | None:
    found: Mapping[str, Any] | None = kernel.states[0].step.arguments.get("loopy")
    return found


@limits.timed("Replaying the steps")
def _reread(kernel: Kernel, **changes: Any) -> Kernel:
    """`kernel` with its text read anew, and its steps replayed, if the original then differs."""
    first, *later = kernel.history
    original = first.name, {**first.arguments, "loopy": {**(_dialect(kernel) or {}), **changes}}
    try:
        if replay([original]).statements == kernel.states[0].statements:
            return kernel
        with warnings.catch_warnings(action="ignore", category=Notice):
            return replay([original, *(step.call for step in later)])
    except Error:
        # The proof then judges the steps against the text as it was read before.
        return kernel


def _with_parallel_loops(kernel: Kernel) -> Kernel:
    """In loopy, tags decide whether a barrier or a shared temporary cuts a loop in two."""
    original, dialect = kernel.states[0], _dialect(kernel)
    barriers = any(s.is_barrier and s.nest for s in original.statements)
    tiles = any(array.temporary and array.shape for array in original.arrays.values())
    if dialect is None or not (barriers or tiles or dialect.get("parallel")):
        return kernel
    parallel = dict(dialect.get("parallel", {}))
    for statement in kernel.statements:
        for loop, value in statement.origin.loops if statement.origin else ():
            tags = [kernel.tags.get(name) for name in free_variables(value)]
            if any(map(is_local, tags)):
                parallel[loop] = "l"
            elif any(map(is_hardware, tags)):
                parallel.setdefault(loop, "g")
    if parallel == dialect.get("parallel", {}):
        return kernel
    return _reread(kernel, parallel=parallel)


def _in_our_terms(kernel: Kernel, query: Any) -> Any:
    """A query without the statements that loopy has made by now, and we make only for the code.

    A global fetch `x` stands for the barrier `x_barrier` behind it, and the statement that reduces
    over `k` for those that write `acc_k`.
    """
    if not isinstance(query, str):
        return query
    ids = {statement.id for statement in kernel.statements}

    def fetch(match: re.Match[str]) -> str:
        return match[1] if match[1] in ids and match[0] not in ids else match[0]

    def reducer(match: re.Match[str]) -> str:
        found = [f"id:{s.id}" for s in kernel.statements if match[2] in s.reduction_loops]
        return f"({' or '.join(found)})" if found and match[1] not in kernel.arrays else match[0]

    return re.sub(r"\bwrites:(acc_(\w+))", reducer, re.sub(r"\b(\w+)_barrier\b", fetch, query))


def prioritize_loops(kernel: Kernel, loop_priority: Any) -> TranslationUnit:
    """Nest loops in the order given. As in loopy, one that is not there is passed over."""
    unit, names = as_unit(kernel), name_list(plain(_translated(loop_priority)))
    # loopy splits an `l.auto` loop, and scripts name its parts.
    parts = {f"{loop}_{part}" for loop in unit.loops for part in ("outer", "inner")}
    for name in names:
        if name not in unit.loops and name not in parts:
            message = f"prioritize_loops: {unknown_name('loop', name, unit.loops)}"
            warnings.warn(message, Notice, stacklevel=2)
    known = [name for name in names if name in unit.loops]
    if known == names:
        return apply("prioritize_loops", unit, loop_priority)
    return apply("prioritize_loops", unit, known) if known else unit


def add_dependency(kernel: Kernel, insn_match: Any, depends_on: Any) -> TranslationUnit:
    """Order statements. In loopy that says what the kernel means, so the original follows suit."""
    insn_match, depends_on = (_in_our_terms(as_unit(kernel), q) for q in (insn_match, depends_on))
    result = apply("add_dependency", kernel, insn_match, depends_on)
    dialect = _dialect(result)
    if dialect is None or result.statements == kernel.statements:
        return result

    def ids(query: Any) -> list[str]:
        if not isinstance(query, str) or ":" not in query:
            return name_list(plain(_translated(query)))
        return [statement.id for statement in select(kernel, query)]

    pairs = [[a, b] for a in ids(insn_match) for b in ids(depends_on) if a != b]
    return as_unit(_reread(result, dependencies=[*dialect.get("dependencies", ()), *pairs]), kernel)


def _spare(kernel: Kernel) -> set[str]:
    """The names that were declared, but that the kernel does not use or has fixed."""
    return {*declarations(kernel), *kernel.fixed} - {*kernel.arrays, *kernel.scalars, *kernel.sizes}


def add_dtypes(kernel: Kernel, dtype_dict: Mapping[Any, Any]) -> TranslationUnit:
    """Give types to arguments and temporaries."""
    unit = as_unit(kernel)
    if not isinstance(dtype_dict, Mapping):
        raise TransformError(f"Expected types such as {{'a': np.float32}}, not {dtype_dict!r:.80}.")
    pairs = ((name, dtype) for key, dtype in dtype_dict.items() for name in name_list(plain(key)))
    types = {name: type_name(dtype) for name, dtype in pairs if name not in _spare(unit)}
    return apply("add_dtypes", unit, types) if types else unit


def add_and_infer_dtypes(
    prog: Kernel,
    dtype_dict: Mapping[Any, Any],
    expect_completion: bool = False,
    kernel_name: str | None = None,
) -> TranslationUnit:
    """The same as `add_dtypes`: the other types are inferred whenever they are needed."""
    return add_dtypes(prog, dtype_dict)


def fix_parameters(kernel: Kernel, within: Any = None, **values: Any) -> TranslationUnit:
    """Replace sizes or scalars by numbers. As in loopy, one that is not there is passed over."""
    unit = as_unit(kernel)
    used = {name: value for name, value in values.items() if name in unit.names()}
    for name in values:
        if name not in used and name not in _spare(unit):
            warnings.warn(f"fix_parameters: the kernel has no {name!r}.", Notice, stacklevel=2)
    return apply("fix_parameters", unit, within=within, **used) if used else unit


def set_options(kernel: Kernel, *args: Any, **kwargs: Any) -> TranslationUnit:
    """Set `return_dict`, `write_code` or `build_options` for the calls of a kernel."""
    return as_unit(kernel).with_options(*args, **kwargs)


def unchanged(kernel: Kernel, *_: Any, **__: Any) -> TranslationUnit:
    """The kernel as it is. What loopy needs this step for happens by itself here."""
    return as_unit(kernel)


def fuse_kernels(kernels: Any, suffixes: Any = None, data_flow: Any = None) -> TranslationUnit:
    """One kernel that does the work of all of `kernels`."""
    if isinstance(kernels, Kernel) or not isinstance(kernels, Iterable):
        raise TransformError("fuse_kernels takes a list of one or more kernels.")
    kernels = [as_unit(kernel) for kernel in kernels]
    fused = REGISTRY["fuse_kernels"].function(kernels, suffixes, data_flow)
    return as_unit(fused, kernels[0])


def find_instructions(kernel: Kernel, insn_match: Any) -> list[Instruction]:
    """The statements that a query matches."""
    try:
        return [Instruction(statement) for statement in select(as_unit(kernel), insn_match)]
    except TransformError:
        if isinstance(insn_match, str):
            return []
        raise
