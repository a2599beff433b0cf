"""Kernels that a text calls as functions: their parameters, and their bodies as written."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from xfbench.errors import ParseError
from xfbench.frontend.text.declarations import valid_name
from xfbench.frontend.text.syntax import within_limits
from xfbench.frontend.typing.program import Untyped, untyped
from xfbench.ir.expr import FALSE, Access, Cast, Expr, Select, Var, all_of, negated
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import has_schedule, notice, recorded_kernel
from xfbench.ir.traverse import rewrite

_SIGNATURE = re.compile(r"(?:([^=()]*)=)?([^=()]*)(?:\(([^=()]*)\)\s*)?")


class UndefinedFunction(ParseError):
    """A text calls a name that means nothing."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


@dataclass(frozen=True, eq=False)
class Function:
    """`outputs = name(inputs)`. A parameter that `kernel` does not use takes any argument."""

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    kernel: Kernel

    @cached_property
    def body(self) -> Untyped:
        """The kernel's original, without types or rules."""
        if (written := untyped(self.kernel)) is None:
            raise ParseError(f"{self.name} was made of other kernels: give it types first.")
        return written

    def converted(self, name: str, value: Expr) -> Expr:
        """`value` in the type that the variable `name` is declared to have, if any."""
        dtype = self.kernel.stated_type(name) if name in self.kernel.types else None
        is_done = isinstance(value, Cast) and value.dtype is dtype
        return Cast(dtype, value) if dtype and not is_done else value

    @cached_property
    def is_scalar(self) -> bool:
        """Whether it has one result and no loop or array, so that a call is an expression."""
        program = self.body.program
        flat = not program.loops and not any(array.shape for array in program.arrays.values())
        given = {*program.sizes, *program.scalars} <= {*self.inputs}
        return flat and given and len(self.outputs) == 1 and self.outputs[0] in program.written

    def value(self, args: Sequence[Expr]) -> Expr:
        """What a scalar function gives for `args`."""
        known = {name: self.converted(name, a) for name, a in zip(self.inputs, args, strict=True)}

        def present(node: Expr) -> Expr:
            if not isinstance(node, Var | Access):
                return node
            if node.name not in known:
                raise ParseError(f"{self.name} reads {node.name!r} before it has a value.")
            return known[node.name]

        for statement in self.body.program.assignments:
            name = statement.target.name
            value = self.converted(name, rewrite(statement.value, present))
            if statement.conditions:
                test = rewrite(all_of(statement.conditions), present)
                old = known.get(name, FALSE)
                if isinstance(old, Select) and test == negated(old.condition):
                    value = Select(old.condition, old.then, value)
                else:
                    value = Select(test, value, old)
            known[name] = within_limits(value)
        return known[self.outputs[0]]


def read_functions(given: object) -> dict[str, Function]:
    """The functions of `functions=`, whose keys are `name` or `outputs = name(inputs)`."""
    if not isinstance(given, dict | None):
        raise ParseError(f'functions= takes a dictionary such as {{"f": k}}, not {given!r:.80}.')
    found = {}
    for key, item in (given or {}).items():
        if not (match := _SIGNATURE.fullmatch(key)):
            raise ParseError(f"{key!r:.80} is not of the form `f`, `f(a, b)` or `y = f(a, b)`.")
        name, kernel = valid_name(match[2], "a function"), recorded_kernel(item)
        if has_schedule(kernel):
            notice(f"{name} is called as it was written. Take its steps anew on the caller.")
        arrays = kernel.reference.arrays.values()
        inputs = _listed(match[3], [*kernel.scalars, *(a.name for a in arrays if a.is_input)])
        outputs = _listed(match[1], [array.name for array in arrays if array.is_output])
        found[name] = Function(name, inputs, outputs, kernel.reference)
    return found


def _listed(text: str | None, default: list[str]) -> tuple[str, ...]:
    if text is None:
        return tuple(sorted(default))
    return tuple(valid_name(name, "a parameter") for name in text.replace(",", " ").split())
