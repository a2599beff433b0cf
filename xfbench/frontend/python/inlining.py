"""What it takes to put a function's body in the place of its call."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from xfbench import limits
from xfbench.frontend.python.source import own_nodes, parameter_names
from xfbench.frontend.python.values import Refusal, Thing

if TYPE_CHECKING:
    from xfbench.frontend.python.variables import Frame

#: The variable that takes the place of `return`. No text can spell it.
RESULT = "<result>"
#: How deep calls may nest.
DEPTH = 32


@dataclass(frozen=True, eq=False)
class Function:
    """A function of the user's, with its defaults and the frame that it was made in."""

    node: ast.FunctionDef | ast.Lambda
    defaults: Mapping[str, Thing]
    outer: Frame | None = None

    @property
    def name(self) -> str:
        """What it is called."""
        return getattr(self.node, "name", "function")

    @property
    def body(self) -> list[ast.stmt]:
        """Its statements, which leave what it returns in `RESULT`."""
        node = self.node
        if isinstance(node, ast.Lambda):
            return [_result(node.body, node.body)]
        returns = (part for part in own_nodes(node.body) if isinstance(part, ast.Return))
        if any(part.value for part in returns):
            end = ast.copy_location(ast.Return(None), node)
            return without_jumps([*node.body, end], ast.Return, lambda r: [_result(r.value, r)])
        return without_jumps(node.body, ast.Return, lambda _: [])

    def bind(self, args: Sequence[Thing], keywords: Mapping[str, Thing]) -> dict[str, Thing]:
        """The value of each parameter in a call."""
        arguments = self.node.args
        names = parameter_names(arguments)
        positional = names[: len(names) - len(arguments.kwonlyargs)]
        given = dict(zip(positional, args, strict=False))
        by_name = set(names[len(arguments.posonlyargs) :]) - given.keys()
        found = {**self.defaults, **given, **keywords}
        if len(args) > len(positional) or keywords.keys() - by_name or len(found) < len(names):
            raise Refusal(f"This call does not fit `{self.name}({', '.join(names)})`.")
        return {name: found[name] for name in names}


def default_nodes(arguments: ast.arguments) -> dict[str, ast.expr]:
    """The default of each parameter that has one."""
    if arguments.vararg or arguments.kwarg:
        raise Refusal("`*args` and `**kwargs` are not read. Name each parameter.")
    last = reversed([*arguments.posonlyargs, *arguments.args])
    pairs = [
        *zip(last, reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {argument.arg: node for argument, node in pairs if node}


def _result(value: ast.expr | None, at: ast.expr | ast.stmt) -> ast.stmt:
    target = ast.copy_location(ast.Name(RESULT, ast.Store()), at)
    value = value or ast.copy_location(ast.Constant(None), at)
    return ast.copy_location(ast.Assign([target], value), at)


def without_jumps(
    body: Sequence[ast.stmt],
    jump: type[ast.Return] | type[ast.Continue],
    instead: Callable[..., list[ast.stmt]],
) -> list[ast.stmt]:
    """`body`, with what follows an `if` that may jump moved into its branches.

    A jump out of a loop stays, for whoever reads it to refuse.
    """
    count = 0

    def jumps(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.If):
            return any(map(jumps, (*statement.body, *statement.orelse)))
        return isinstance(statement, jump)

    def rewritten(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        nonlocal count
        at = next((n for n, statement in enumerate(statements) if jumps(statement)), None)
        count += len(statements) if at is None else at + 1
        limits.enforce("The number of statements", count, limits.STATEMENTS)
        if at is None:
            return list(statements)
        before, found, rest = statements[:at], statements[at], statements[at + 1 :]
        if not isinstance(found, ast.If):
            return [*before, *instead(found)]
        branches = rewritten([*found.body, *rest]), rewritten([*found.orelse, *rest])
        return [*before, ast.copy_location(ast.If(found.test, *branches), found)]

    return rewritten(body)
