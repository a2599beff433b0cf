"""Indices and loop bounds that are read from data: what values suit them, and checking them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from xfbench import workers
from xfbench.errors import notify
from xfbench.ir.affine import linear
from xfbench.ir.arrays import Array
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access, Binary, Expr, Reduce, Select, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Separator, Statement
from xfbench.ir.traverse import children, walk
from xfbench.ir.types import BOOL
from xfbench.runtime.interpreter import Budget, OverBudget, execute

#: The work that may go into checking indices before a run: a few seconds.
INDEX_BUDGET = Budget(work=2e9)


@dataclass
class Role:
    """How an integer input steers a kernel.

    Attributes:
        indexes: Each (factor, shift, extent) with `0 <= factor*value + shift < extent`.
        spans: The extents of the axes that a loop which it bounds runs along.
        sides: "lower", "upper" or both: which ends of loops it gives.
    """

    indexes: list[tuple[int, int, Expr]] = field(default_factory=list)
    spans: list[Expr] = field(default_factory=list)
    sides: set[str] = field(default_factory=set)

    def range(self, sizes: Mapping[str, int]) -> tuple[int, int | None]:
        """The least value that suits it, and the greatest if there is one."""
        lows, highs = [0], [evaluate(extent, sizes) for extent in self.spans]
        for factor, shift, extent in self.indexes:
            ends = -shift, evaluate(extent, sizes) - 1 - shift
            lows.append(-(-ends[factor < 0] // factor))
            highs.append(ends[factor > 0] // factor)
        return max(lows), min(highs, default=None)


def _data_in(expr: Expr, kernel: Kernel) -> Iterator[str]:
    """The arrays and scalars that give `expr` its value. Indices and conditions only choose it."""
    if isinstance(expr, Access) or (isinstance(expr, Var) and expr.name in kernel.scalars):
        yield expr.name
        return
    parts = children(expr)[1:] if isinstance(expr, Select) else children(expr)
    for part in (expr.body,) if isinstance(expr, Reduce) else parts:
        yield from _data_in(part, kernel)


def _sources(expr: Expr, kernel: Kernel) -> list[str]:
    """`_data_in`, followed back through the statements that write it."""
    found = list(dict.fromkeys(_data_in(expr, kernel)))
    for name in found:
        values = (s.value for s in kernel.writers(name))
        found += dict.fromkeys(n for v in values for n in _data_in(v, kernel) if n not in found)
    return found


def _indexed_axes(statement: Statement, kernel: Kernel) -> Iterator[tuple[Expr, Expr]]:
    for access in (*statement.writes, *statement.reads):
        yield from zip(access.indices, kernel.arrays[access.name].shape, strict=True)


def _data_bounds(statement: Statement, kernel: Kernel) -> Iterator[tuple[Var, Expr, str]]:
    """Each loop that a condition compares with data, the data, and the end that it gives."""
    for node in (node for constraint in statement.constraints for node in walk(constraint.expr)):
        if not (isinstance(node, Binary) and node.op in COMPARISONS):
            continue
        terms = linear(node.right - node.left).times(-1 if ">" in node.op else 1).terms
        loops = [atom for atom in terms if isinstance(atom, Var) and atom.name in statement.nest]
        for atom, factor in terms.items():
            if loops and any(_data_in(atom, kernel)):
                yield loops[-1], atom, "upper" if factor > 0 else "lower"


def roles(kernel: Kernel) -> dict[str, Role]:
    """The role of each integer array or scalar that ends up in an index or a bound."""
    kernel = without_rules(kernel)
    found: dict[str, Role] = {}
    for statement in kernel.statements:
        axes = list(_indexed_axes(statement, kernel))
        for index, extent in axes:
            form = linear(index)
            for atom, factor in form.terms.items():
                for name in _sources(atom, kernel):
                    found.setdefault(name, Role()).indexes.append((factor, form.constant, extent))
        for loop, atom, side in _data_bounds(statement, kernel):
            for name in _sources(atom, kernel):
                role = found.setdefault(name, Role())
                role.sides.add(side)
                role.spans += [extent for index, extent in axes if loop in linear(index).terms]
    return {name: role for name, role in found.items() if kernel.types[name].is_integer}


def _steered(statement: Statement, kernel: Kernel) -> bool:
    """Whether data decides which elements the statement touches."""
    indices = [index for index, _ in _indexed_axes(statement, kernel)]
    read = (n for i in indices for n in walk(i) if isinstance(n, Access | Var))
    from_data = any(isinstance(n, Access) or n.name in kernel.scalars for n in read)
    return from_data or any(_data_bounds(statement, kernel))


def _deciding(statement: Statement) -> set[str]:
    """The arrays that the statement reads in an index or a condition."""
    places = list(statement.conditions)
    for node in (node for part in statement.expressions[len(places) :] for node in walk(part)):
        if isinstance(node, Access | Select | Reduce):
            places += node.indices if isinstance(node, Access) else children(node)[:1]
        if isinstance(node, Reduce):
            places += [c.expr for c in node.domain]
        if isinstance(node, Binary) and node.op in ("and", "or"):
            places.append(node.left)
    return {node.name for place in places for node in walk(place) if isinstance(node, Access)}


def address_slice(kernel: Kernel) -> Kernel | None:
    """The part of `kernel` that decides where data sends it. None if data sends it nowhere.

    A statement whose result steers nothing only looks at its elements, and so runs side by side.
    """
    kernel = without_rules(kernel)
    steered = [s for s in kernel.statements if _steered(s, kernel)]
    if not steered:
        return None
    needed: set[str] = set()
    more = {name for statement in steered for name in _deciding(statement)}
    while not more <= needed:
        needed |= more
        more = {a.name for s in kernel.writers(*needed) for a in s.reads}
    unread = Array(fresh_name("unread", kernel.names()), (), BOOL, temporary=True)

    def cut(s: Statement) -> Statement:
        if s.kind != "assign" or s.target.name in needed:
            return s
        if s in steered:
            return replace(s, target=unread.at(), value=Binary("==", s.target, s.value))
        return Separator(s.id, _shareable(s), s.domain)

    arrays = {**kernel.arrays, unread.name: unread}
    return replace(kernel, statements=tuple(map(cut, kernel.statements)), arrays=arrays)


def _shareable(statement: Statement) -> tuple[str, ...]:
    inner = [d for d, loop in enumerate(statement.nest) if loop in statement.reduction_loops]
    return statement.nest[: min(inner, default=None)]


def require_in_range(sliced: Kernel, sizes: Mapping[str, int], inputs: Mapping[str, Any]) -> None:
    """Raise `OutOfRange` if the `address_slice` of a kernel leaves an array on this data."""
    try:
        execute(sliced, inputs, {**sizes, **inputs}, INDEX_BUDGET)
    except OverBudget:
        message = "There are too many indices read from data to check that all are in range."
        notify(message)


def require_safe_steps(kernel: Kernel, sizes: Mapping[str, int], inputs: Mapping[str, Any]) -> None:
    """Raise `OutOfRange` if the steps make the kernel use a wild index that the original skips.

    A fetch may, of what the original reads only under a condition.
    """

    def is_wild(data: Any, low: int, high: int | None) -> bool:
        return bool(data.size and high is not None and not low <= data.min() <= data.max() <= high)

    steering = roles(kernel.reference) if kernel.earlier else {}
    wild = (is_wild(inputs[n], *steering[n].range(sizes)) for n in steering.keys() & inputs.keys())
    if any(wild) and (sliced := address_slice(replace(kernel, earlier=()))):
        workers.call(require_in_range, sliced, sizes, dict.fromkeys(kernel.scalars, 0) | {**inputs})
