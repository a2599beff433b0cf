"""Calling isl: its context, a quota of work for each operation, and its errors."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import islpy as isl

from xfbench import limits
from xfbench.caching import cached
from xfbench.errors import LimitError
from xfbench.poly.alarm import Alarm

F = TypeVar("F", bound=Callable[..., Any])

PARAM, SET, IN, OUT = isl.dim_type.param, isl.dim_type.set, isl.dim_type.in_, isl.dim_type.out

#: Not islpy's default context, since the quota would then hit whoever else uses that.
CONTEXT = isl.Context()
CONTEXT.set_max_operations(limits.SOLVER_OPERATIONS)
_ALARM = Alarm(CONTEXT)


class SolverError(LimitError):
    """isl gave up on an operation, or used up its quota of work."""


def solving(function: F) -> F:
    """Give `function` a fresh quota and a time limit, and turn isl's errors into `SolverError`."""

    @wraps(function)
    def guarded(*args: Any, **options: Any) -> Any:
        limits.check_time()
        with _ALARM:
            CONTEXT.reset_operations()
            try:
                return function(*args, **options)
            except isl.Error as error:
                raise SolverError(f"isl failed on a problem of this kernel: {error}") from None
            finally:
                _require_quota()

    return cast(F, guarded)


def _require_quota() -> None:
    """Nothing is believed that isl said after its quota ran out. It then allocates no more."""
    try:
        isl.Val.zero(CONTEXT)
    except isl.Error:
        raise SolverError(
            f"The bounds or indices are too intricate: isl gave up after "
            f"{CONTEXT.get_max_operations():,} operations on one problem. Nested `//` and `%`, "
            "as splits and joins of the same loops make them, are the usual cause."
        ) from None


@cached(12_000)
def _call(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def operation(function: F) -> F:
    """As `solving`, and the results are cached. Sets and relations count by their identity."""
    guarded = solving(function)
    return cast(F, wraps(function)(lambda *args: _call(guarded, *args)))


@cached(1024)
def isl_value(number: int) -> isl.Val:
    """`number` for isl. islpy itself converts only what fits 64 bits."""
    return isl.Val(str(number), CONTEXT)
