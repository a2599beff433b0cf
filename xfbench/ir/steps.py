"""The decorators that make a function a recorded step, and the registry that they fill."""

from __future__ import annotations

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import islice
from types import NoneType
from typing import Any, Literal, TypeVar, cast

import numpy as np

from xfbench import limits
from xfbench.errors import LimitError, TransformError, notify, quietly, unknown_name
from xfbench.ir.expr import Constraint, Expr, Reduce
from xfbench.ir.kernel import PARTS, Kernel, Step
from xfbench.ir.traverse import integer_bits, node_count, rewrite
from xfbench.ir.types import is_bfloat16

F = TypeVar("F", bound=Callable[..., Kernel])


@dataclass(frozen=True)
class Names:
    """Says in `Annotated[...]` what an argument names, so that a form can offer choices."""

    kind: Literal[
        "loop",
        "array",
        "temporary",
        "rule",
        "statement",
        "size",
        "tag",
        "space",
        "query",
        "instruction",
    ]
    several: bool = False


@dataclass(frozen=True)
class Entry:
    """A registered function. One that `creates` a kernel takes none and is a step 0."""

    function: Callable[..., Kernel]
    creates: bool
    built_in: bool = True

    @property
    def summary(self) -> str:
        """The first line of the docstring."""
        return (inspect.getdoc(self.function) or "").partition("\n")[0]


REGISTRY: dict[str, Entry] = {}
#: The steps that the reference of a proof follows.
NARROWING = ("add_dtypes", "assume", "fix_parameters")
#: What is asked of the result of each step. Tests and the fuzzer add `check_well_formed`.
CHECKS: list[Callable[[Kernel], None]] = []
_notices: ContextVar[list[str] | None] = ContextVar("notices", default=None)
_phases: ContextVar[tuple[str, ...]] = ContextVar("phases", default=())


@contextmanager
def phase(*names: str) -> Iterator[None]:
    """Show the steps of a block or function as one entry of the history. Phases may be nested."""
    token = _phases.set((*_phases.get(), *names))
    try:
        yield
    finally:
        _phases.reset(token)


def notice(message: str) -> None:
    """Tell the user something about the step being applied. The history keeps it."""
    collected = _notices.get()
    if collected is not None and message not in collected:
        collected.append(message)


def plain(value: Any, depth: int = 0) -> Any:
    """`value` as data that JSON can hold. Symbolic variables become their names."""
    limits.enforce("The nesting of an argument", depth, 32)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, int):
        limits.enforce("The number of bits in an integer", value.bit_length(), limits.ARGUMENT_BITS)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, numbers.Real) or is_bfloat16(type(value)):
        return int(value) if isinstance(value, numbers.Integral) else float(value)  # type: ignore[call-overload]
    if isinstance(value, np.dtype) or _is_number_type(value):
        return np.dtype(value).name
    if isinstance(value, Kernel):
        return {"steps": [list(step.call) for step in value.history]}
    if isinstance(value, Mapping):
        return {_key(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((plain(item, depth + 1) for item in value), key=str)
    if isinstance(getattr(value, "name", None), str):
        return value.name
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        items = list(islice(value, limits.ARGUMENT_ITEMS + 1))
        limits.enforce("The length of an argument", len(items), limits.ARGUMENT_ITEMS)
        return [plain(item, depth + 1) for item in items]
    raise TransformError(f"{value!r} cannot be recorded in a history: use names, numbers or lists.")


def _is_number_type(value: object) -> bool:
    return isinstance(value, type) and value in (bool, int, float, complex, *np.sctypeDict.values())


def _key(key: object) -> str:
    data = plain(key)
    return ",".join(map(str, data)) if isinstance(data, list) else str(data)


def _continues(parameters: list[inspect.Parameter], parameter: inspect.Parameter) -> bool:
    """Whether `parameter` is the second, and like the first but for being optional."""
    first = parameters[0].annotation
    optional = f"{first} | None" if isinstance(first, str) else first | NoneType
    return parameter is parameters[1] and parameter.annotation == optional


def record(
    name: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Step:
    """The call as data. A `**` parameter is flattened into the arguments."""
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TransformError(
            f"{name}: {error}. It takes: {', '.join(signature.parameters)}."
        ) from None
    arguments: dict[str, Any] = {}
    positional = 0
    for key, value in bound.arguments.items():
        parameter = signature.parameters[key]
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= plain(value)
            continue
        data = plain(value)
        required = parameter.default is parameter.empty
        if not required and data == plain(parameter.default):
            continue
        # As in interchange("t", "i"): an optional second of a kind needs no name either.
        paired = (
            not required
            and positional == 1
            and _continues(list(signature.parameters.values()), parameter)
        )
        positional += parameter.kind is not parameter.KEYWORD_ONLY and (required or paired)
        arguments[key] = data
    return Step(name, arguments, positional, phases=_phases.get())


def _enforce_limits(kernel: Kernel) -> None:
    """A series of steps can make what no text is allowed to say."""
    limits.enforce("The number of statements", len(kernel.statements), limits.STATEMENTS)
    for statement in kernel.statements:
        limits.enforce("The depth of a loop nest", len(statement.nest), limits.LOOP_DEPTH)
        slabs = (kernel.slabs.get(loop, ()) for loop in statement.nest)
        copies = math.prod(1 + sum(map(bool, ends)) for ends in slabs)
        limits.enforce("The number of copies that slabs make of a statement", copies, limits.CASES)
    parts = {part for statement in kernel.statements for part in statement.expressions}
    nodes, bits = (max(map(measure, parts), default=0) for measure in (node_count, integer_bits))
    limits.enforce("The size of an expression", nodes, limits.EXPRESSION_NODES)
    limits.enforce("The number of bits in an integer", bits, limits.NUMBER_BITS)


def _register(function: F, creates: bool) -> F:
    name = function.__name__
    parameters = list(inspect.signature(function).parameters.values())
    signature = inspect.Signature(parameters if creates else parameters[1:])

    @functools.wraps(function)
    def recorded(*args: Any, **kwargs: Any) -> Kernel:
        if _notices.get() is not None:
            return function(*args, **kwargs)
        given: tuple[Kernel, ...] = ()
        if not creates:
            kernel, args = (args[0], args[1:]) if args else (kwargs.pop("kernel", None), args)
            if not isinstance(kernel, Kernel):
                raise TransformError(f"{name} takes a kernel first, not {type(kernel).__name__}.")
            limits.enforce("The number of steps", kernel.next_step, limits.STEPS)
            given = (kernel,)
        step = record(name, signature, args, kwargs)
        collected: list[str] = []
        token = _notices.set(collected)
        try:
            with limits.timed(name):
                # The function sees the recorded data, so that a replay cannot differ from the call.
                result = function(*given, **step.arguments)
                _enforce_limits(result)
        except OverflowError:
            raise LimitError(f"{name} leads to numbers that are too large for any type.") from None
        finally:
            _notices.reset(token)
        for check in CHECKS:
            check(replace(result, step=step))
        for message in collected:
            notify(f"{name}: {message}")
        earlier = given[0].states if given else ()
        return replace(result, step=replace(step, notices=tuple(collected)), earlier=earlier)

    REGISTRY[name] = Entry(recorded, creates)
    return cast(F, recorded)


def transform(function: F) -> F:
    """Make `function(kernel, ...)` a step. Steps that it calls itself are not recorded.

    Its arguments reach it by name and as `plain` data: tuples and sets arrive as lists, types as
    their names. They may come from a stranger's recipe, so it checks them.
    """
    return _register(function, creates=False)


def constructor(function: F) -> F:
    """Make `function(...)`, which returns a new original, a step 0."""
    return _register(function, creates=True)


def is_built_in(name: str) -> bool:
    """Whether this is the name of one of xfbench's own steps."""
    return name in REGISTRY and REGISTRY[name].built_in


def as_one_step(
    kernel: Kernel, name: str, arguments: Mapping[str, Any], take: Callable[[], Kernel]
) -> Kernel:
    """What `take` makes of `kernel`, with its steps as the parts of one."""
    number, phases = kernel.next_step, _phases.get()
    with ExitStack() as stack:
        if _notices.get() is not None:
            stack.enter_context(quietly())
        stack.callback(_notices.reset, _notices.set(None))
        stack.callback(_phases.reset, _phases.set(()))
        result = take()
    if not isinstance(result, Kernel):
        raise TransformError(f"{name} must return a kernel, not {type(result).__name__}.")
    if result.history[:number] != kernel.history:
        raise TransformError(f"{name} must return a kernel that steps made from the one it got.")
    parts = result.history[number:]
    notices = tuple(dict.fromkeys(text for part in parts for text in part.notices))
    step = Step(name, arguments, notices=notices, phases=phases, parts=parts)
    return replace(_renumbered(result, number), step=step, earlier=kernel.states)


def _renumbered(kernel: Kernel, last: int) -> Kernel:
    """The kernel with the constraints of later steps put down to step `last`."""

    def capped(constraints: Iterable[Constraint]) -> tuple[Constraint, ...]:
        return tuple(Constraint(c.expr, min(c.step, last)) for c in constraints)

    def reduction(node: Expr) -> Expr:
        return replace(node, domain=capped(node.domain)) if isinstance(node, Reduce) else node

    kernel = kernel.map_exprs(lambda expr: rewrite(expr, reduction))
    statements = tuple(replace(s, domain=capped(s.domain)) for s in kernel.statements)
    return replace(kernel, statements=statements, assumptions=capped(kernel.assumptions))


def _apply_parts(kernel: Kernel, name: str, arguments: dict[str, Any]) -> Kernel:
    parts = arguments.pop(PARTS)
    if is_built_in(name) or not all(word.isidentifier() for word in (name, *arguments)):
        raise TransformError(f"{name[:80]!r} cannot stand for other steps.")

    def take() -> Kernel:
        return functools.reduce(lambda state, part: apply_step(state, *part), parts, kernel)

    return as_one_step(kernel, name, arguments, take)


def apply_step(kernel: Kernel | None, name: str, arguments: Mapping[str, Any]) -> Kernel:
    """Carry out a recorded step: on `kernel`, or from nothing for a step 0."""
    if kernel is not None and PARTS in arguments:
        return _apply_parts(kernel, name, dict(arguments))
    known = {key: entry for key, entry in REGISTRY.items() if entry.creates == (kernel is None)}
    if name not in known:
        kind = "way to make a kernel" if kernel is None else "transformation"
        raise TransformError(unknown_name(kind, name, known))
    return known[name].function(*([] if kernel is None else [kernel]), **arguments)


def retake(kernel: Kernel | None, step: Step) -> Kernel:
    """Take a step of another history, in the phases that it had there."""
    with phase(*step.phases):
        return apply_step(kernel, *step.call)


def repeat(kernel: Kernel, step: Step) -> Kernel:
    """What `step` makes of `kernel`, with no record and no notices."""
    token = _notices.set([])
    try:
        return apply_step(kernel, *step.call)
    finally:
        _notices.reset(token)


def has_schedule(kernel: Kernel) -> bool:
    """Whether a step has done more than to narrow what the kernel is for."""
    return any(step.name not in NARROWING for step in kernel.history[1:])


def recorded_kernel(item: object) -> Kernel:
    """The kernel that was an argument of a step, from what `plain` made of it."""
    if isinstance(item, Kernel):
        return item
    steps = item.get("steps") if isinstance(item, dict) else None
    if not isinstance(steps, list) or not all(
        isinstance(step, list) and list(map(type, step)) == [str, dict] for step in steps
    ):
        raise TransformError(f"Expected a kernel, not {item!r:.80}.")
    return replay(steps)


def replay(steps: Iterable[tuple[str, Mapping[str, Any]]]) -> Kernel:
    """The kernel that these names and arguments, from step 0 on, lead to."""
    kernel = None
    token = _notices.set(None)
    try:
        for name, arguments in steps:
            kernel = apply_step(kernel, name, arguments)
    finally:
        _notices.reset(token)
    if kernel is None:
        raise TransformError("There are no steps to replay.")
    return kernel
