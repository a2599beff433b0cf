"""A user's function of steps, as one step that holds those that it took."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

from xfbench.errors import TransformError
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import REGISTRY, Entry, as_one_step, is_built_in, plain, record

F = TypeVar("F", bound=Callable[..., Kernel])


def composite(function: F, reserved: Collection[str]) -> F:
    """`function`, recorded and registered. It may replace an earlier one of the user's."""
    name = getattr(function, "__name__", "")
    if not (callable(function) and name.isidentifier()):
        raise TransformError(f"@xb.transform takes a function with a name, not {function!r}.")
    if name in reserved or is_built_in(name):
        raise TransformError(f"xfbench has `{name}` already. Give your function another name.")
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters or any(p.kind is p.VAR_POSITIONAL for p in parameters):
        raise TransformError(f"`{name}` must take a kernel first, and the rest by name; no *args.")
    first, signature = parameters[0], inspect.Signature(parameters[1:])
    # What a history cannot hold is refused now, and not by a form that shows the defaults.
    plain([p.default for p in signature.parameters.values() if p.default is not p.empty])

    @functools.wraps(function)
    def recorded(*args: Any, **kwargs: Any) -> Kernel:
        kernel, args = (args[0], args[1:]) if args else (kwargs.pop(first.name, None), args)
        if not isinstance(kernel, Kernel):
            raise TransformError(f"{name} takes a kernel first, not {type(kernel).__name__}.")
        arguments = record(name, signature, args, kwargs).arguments
        return as_one_step(kernel, name, arguments, lambda: function(kernel, *args, **kwargs))

    REGISTRY[name] = Entry(recorded, creates=False, built_in=False)
    return cast(F, recorded)
