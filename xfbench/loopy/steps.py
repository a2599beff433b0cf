"""xfbench's transformations, taking loopy's objects and keeping to loopy's reading of a kernel."""

import functools
import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from xfbench.errors import Notice, TransformError, unknown_name
from xfbench.ir.expr import Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import REGISTRY, plain
from xfbench.loopy.adapting import adapted
from xfbench.loopy.declarations import AddressSpace, auto, space_name, type_name, vector_parts
from xfbench.loopy.expressions import text_of
from xfbench.loopy.notes import declarations, dialect_of, notes_of
from xfbench.loopy.questions import Instruction
from xfbench.loopy.rereading import reread, with_dialect, with_parallel_loops, with_signed_sizes
from xfbench.loopy.tags import Tag
from xfbench.loopy.unit import TranslationUnit, as_unit
from xfbench.loopy.unlinked import Unlinked, deferring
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
    if isinstance(value, str):
        return re.sub(r"(?<=\w)\$\w+", "", value)
    # isl's sets and maps print as the text that means them.
    package = type(value).__module__.partition(".")[0]
    if package == "pymbolic" or isinstance(value, Expr):
        return text_of(value)
    return str(value) if package == "islpy" or isinstance(value, Tag) else value


def apply(name: str, *args: Any, **kwargs: Any) -> TranslationUnit:
    """Carry out the transformation `name`."""
    given = [kwargs.pop(key) for key in _KERNEL_KEYWORDS if key in kwargs]
    kernel, *rest = [*given, *args] or [None]
    if isinstance(kernel, Unlinked):
        return cast(TranslationUnit, kernel.then(lambda unit: apply(name, unit, *rest, **kwargs)))
    if callee := _callee_meant(kernel, rest, kwargs):
        return as_unit(kernel).with_kernel(apply(name, callee, *rest, **kwargs))
    function = REGISTRY[name].function
    try:
        arguments = inspect.signature(function).bind(kernel, *rest, **kwargs).arguments
    except TypeError:
        function(kernel, *rest, **kwargs)  # It says what it takes.
        raise
    unit = as_unit(arguments.pop("kernel"))
    arguments |= arguments.pop("value_dict", {})
    unit, wanted = adapted(name, unit, arguments)
    if wanted is None:
        return unit
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(unit, **_translated(wanted))
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)
    return as_unit(with_parallel_loops(result), unit)


def _callee_meant(kernel: object, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The callee that a step is for: by `within="in_kernel:f"`, or since it has the loop named."""
    library = notes_of(kernel).library
    if asked := re.fullmatch(r"\s*in_kernel:(\w+)\s*(?:and (.*))?", str(kwargs.get("within"))):
        kwargs["within"] = asked[2]
        return library.get(asked[1])
    if not (library and args and isinstance(kernel, Kernel) and isinstance(args[0], str | dict)):
        return None
    first = re.split("[,:]", next(iter(args[0]), "") if isinstance(args[0], dict) else args[0])[0]
    owners = (k for k in library.values() if isinstance(k, Kernel) and first in k.loops)
    return None if first in kernel.names() else next(owners, None)


def wrapped(function: "Step[P, Kernel]") -> "Step[P, TranslationUnit]":
    """The transformation `function` for this module."""
    if TYPE_CHECKING:
        return functools.wraps(function)(lambda *args, **kwargs: as_unit(function(*args, **kwargs)))

    @functools.wraps(function)
    def step(*args: Any, **kwargs: Any) -> TranslationUnit:
        return apply(function.__name__, *args, **kwargs)

    return step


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


@deferring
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


@deferring
def add_dependency(kernel: Kernel, insn_match: Any, depends_on: Any) -> TranslationUnit:
    """Order statements. In loopy that says what the kernel means, so the original follows suit."""
    insn_match, depends_on = (_in_our_terms(as_unit(kernel), q) for q in (insn_match, depends_on))
    result = apply("add_dependency", kernel, insn_match, depends_on)
    dialect = dialect_of(result)
    if dialect is None or result.statements == kernel.statements:
        return result

    def ids(query: Any) -> list[str]:
        if not isinstance(query, str) or ":" not in query:
            return name_list(plain(_translated(query)))
        return [statement.id for statement in select(kernel, query)]

    pairs = [[a, b] for a in ids(insn_match) for b in ids(depends_on) if a != b]
    return as_unit(
        with_dialect(result, dependencies=[*dialect.get("dependencies", ()), *pairs]), kernel
    )


def _spare(kernel: Kernel) -> set[str]:
    """The names that were declared, but that the kernel does not use or has fixed."""
    return {*declarations(kernel), *kernel.fixed} - {*kernel.arrays, *kernel.scalars, *kernel.sizes}


@deferring
def add_dtypes(kernel: Kernel, dtype_dict: Mapping[Any, Any]) -> TranslationUnit:
    """Give types to arguments and temporaries."""
    unit = as_unit(kernel)
    if not isinstance(dtype_dict, Mapping):
        raise TransformError(f"Expected types such as {{'a': np.float32}}, not {dtype_dict!r:.80}.")
    pairs = ((name, dtype) for key, dtype in dtype_dict.items() for name in name_list(plain(key)))
    given = {name: dtype for name, dtype in pairs if name not in _spare(unit)}
    types = {name: type_name(dtype) for name, dtype in given.items()}
    # Vectors, and sizes that make results wide, change how the text is read.
    wide = [name for name in unit.sizes if types.get(name) == "int64" and dialect_of(unit)]
    if early := {n: types.pop(n) for n, t in given.items() if n in wide or vector_parts(t)}:
        unit = as_unit(reread(unit, dtypes=early), unit)
    return apply("add_dtypes", unit, types) if types else unit


def add_and_infer_dtypes(
    prog: Kernel,
    dtype_dict: Mapping[Any, Any],
    expect_completion: bool = False,
    kernel_name: str | None = None,
) -> TranslationUnit:
    """The same as `add_dtypes`: the other types are inferred whenever they are needed."""
    return add_dtypes(prog, dtype_dict)


@deferring
def fix_parameters(kernel: Kernel, within: Any = None, **values: Any) -> TranslationUnit:
    """Replace sizes or scalars by numbers. As in loopy, one that is not there is passed over."""
    unit = as_unit(kernel)
    negative = (
        n for n, v in values.items() if n in unit.sizes and isinstance(v, Real) and float(v) < 0
    )
    unit = as_unit(with_signed_sizes(unit, negative), unit)
    used = {name: value for name, value in values.items() if name in unit.names()}
    for name in values:
        if name not in used and name not in _spare(unit):
            warnings.warn(f"fix_parameters: the kernel has no {name!r}.", Notice, stacklevel=2)
    return apply("fix_parameters", unit, within=within, **used) if used else unit


@deferring
def set_options(kernel: Kernel, *args: Any, **kwargs: Any) -> TranslationUnit:
    """Set `return_dict`, `write_code` or `build_options` for the calls of a kernel."""
    return as_unit(kernel).with_options(*args, **kwargs)


@deferring
def unchanged(kernel: Kernel, *_: Any, **__: Any) -> TranslationUnit:
    """The kernel as it is. What loopy needs this step for happens by itself here."""
    return as_unit(kernel)


def fuse_kernels(kernels: Any, suffixes: Any = None, data_flow: Any = None) -> TranslationUnit:
    """One kernel that does the work of all of `kernels`."""
    if isinstance(kernels, Kernel) or not isinstance(kernels, Iterable):
        raise TransformError("fuse_kernels takes a list of one or more kernels.")
    kernels = [as_unit(kernel) for kernel in kernels]
    fused = REGISTRY["fuse_kernels"].function(kernels, suffixes, data_flow)
    return as_unit(fused, kernels[0]).with_notes(order=(), library={})


def find_instructions(kernel: Kernel, insn_match: Any) -> list[Instruction]:
    """The statements that a query matches."""
    try:
        return [Instruction(s, kernel) for s in select(as_unit(kernel), insn_match)]
    except TransformError:
        if isinstance(insn_match, str):
            return []
        raise
