"""The law of folds: under a commutative monoid, only the multiset of the terms counts.

Both kernels are rewritten with one whole number for each tuple, `^` for the operator, and 0 for the
start. A term becomes a function of all its components, and so does each use of a result. The proof
knows of `^` only that it is associative and commutative, and nothing of that function. So if the
rewritten kernels are equal, each result has the same terms in both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import ONE, ZERO, Access, Binary, Call, Cast, Const, Expr
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.laws import Fold, is_constant
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.traverse import accesses, free_variables, rewrite
from xfbench.ir.tree import shared_depth
from xfbench.ir.types import DType
from xfbench.verify.core.laws import require

_SHAPE = "the components of a tuple do not move together"
_CODE, _REAL = DType.INT64, DType.FLOAT64


@dataclass(frozen=True)
class Monoid:
    """The `start` of a fold, and the `operator` in terms of its state. `terms` are examples."""

    start: tuple[Expr, ...]
    operator: tuple[Expr, ...]
    terms: tuple[tuple[Expr, ...], ...]


def _function_of(values: Sequence[Expr], dtype: DType) -> Expr:
    packed: Expr = Const(1.0)
    for value in values:
        packed = Call("atan2", (packed, Cast(_REAL, value)))
    return Cast(dtype, packed)


class _Coder:
    """Rewrites one kernel, and notes what it finds of the monoid."""

    def __init__(self, kernel: Kernel, law: Fold, start: tuple[Expr, ...]) -> None:
        self.kernel, self.law, self.start = kernel, law, start
        families = (law.state, law.result, *law.stores)
        self.places = {name: (own, n) for own in families for n, name in enumerate(own)}
        self.operators, self.terms = set[tuple[Expr, ...]](), list[tuple[Expr, ...]]()
        known = [kernel.arrays[name] for name in self.places if name in kernel.arrays]
        types = {(self.places[array.name][1], array.dtype) for array in known}
        require(
            len(self.places) == len(families) * len(start) == sum(map(len, families))
            and len(types) == len(start)
            and all(array.temporary and not array.dtype.is_complex for array in known),
            _SHAPE,
        )
        self.arrays, self.taken = dict(kernel.arrays), kernel.names()
        self.names: dict[tuple[str, tuple[Expr, ...]], str] = {}

    def cell(self, access: Access) -> Access:
        """Where the number is that stands for the tuple of which `access` is a component."""
        family, indices = self.places[access.name][0], access.indices
        require(family != self.law.result and not self.holds_tuples(*indices), _SHAPE)
        is_state = family == self.law.state
        require(not is_state or indices in ((ZERO,), (ONE,)), _SHAPE)
        key = family[0], indices if is_state else ()
        if key not in self.names:
            name = self.names[key] = fresh_name(f"{family[0]}_tuple", self.taken)
            shape = () if is_state else self.arrays[access.name].shape
            self.arrays[name] = Array(name, shape, _CODE, temporary=True, space=Space.AUTO)
        return Access(self.names[key], () if is_state else indices, _CODE)

    def holds_tuples(self, *exprs: Expr) -> bool:
        return any(access.name in self.places for expr in exprs for access in accesses(expr))

    def use(self, node: Expr) -> Expr:
        if isinstance(node, Access) and node.name in self.places:
            return _function_of([self.cell(node), Const(self.places[node.name][1])], node.dtype)
        return node

    def together(self, number: int, count: int) -> list[Assignment]:
        """`count` assignments that run one after the other in each of their iterations."""
        found = [s for s in self.kernel.statements[number : number + count] if s.kind == "assign"]
        places = {(s.loops, s.conditions, s.nest[: len(s.loops)] == s.loops) for s in found}
        require(
            len(found) == count and places == {(found[0].loops, found[0].conditions, True)}, _SHAPE
        )
        require(not self.holds_tuples(*found[0].conditions), _SHAPE)
        return found

    def is_tuple(self, cells: Sequence[Expr]) -> bool:
        """Whether these are the components of one tuple, in order."""
        first = cells[0]
        if not (isinstance(first, Access) and first.name in self.places):
            return False
        family = self.places[first.name][0]
        return list(cells) == [self.kernel.arrays[name].at(*first.indices) for name in family]

    def coded(self, number: int) -> tuple[Statement, int]:
        """What stands for the statements from `number` on, and for how many."""
        first, width = self.kernel.statements[number], len(self.start)
        if first.kind != "assign" or first.target.name not in self.places:
            return first.map_exprs(lambda expr: rewrite(expr, self.use)), 1
        is_operator = first.target.name in self.law.result
        group = self.together(number, width * (1 + is_operator))
        targets, values = [s.target for s in group], tuple(s.value for s in group)
        require(self.is_tuple(targets[:width]) and self.is_tuple(targets[-width:]), _SHAPE)
        cell = self.cell(targets[-1])
        value: Expr
        if is_operator:
            left, right = (replace(targets[-1], indices=(slot,)) for slot in (ZERO, ONE))
            read = {access.name for value in values[:width] for access in accesses(value)}
            is_pure = read <= {*self.law.state} and not any(
                free_variables(value).intersection(self.kernel.loops) for value in values
            )
            is_stored = list(values[width:]) == targets[:width] and targets[-1] == left
            require(is_pure and is_stored and left.name in self.law.state, _SHAPE)
            self.operators.add(values[:width])
            value = Binary("^", cell, self.cell(right))
        elif values == self.start:
            value = Const(0, _CODE)
        elif self.is_tuple(values):
            assert isinstance(values[0], Access)
            value = self.cell(values[0])
        else:
            require(not self.holds_tuples(*values), _SHAPE)
            self.terms.append(values)
            value = _function_of(values, _CODE)
        return replace(group[-1], target=cell).with_value(value), len(group)

    def run(self) -> Kernel:
        statements, number = list[Statement](), 0
        while number < len(self.kernel.statements):
            statement, count = self.coded(number)
            if number:
                shared = shared_depth(*self.kernel.statements[number - 1 : number + 1])
                require(shared_depth(statements[-1], statement) == shared, _SHAPE)
            statements.append(statement)
            number += count
        return replace(self.kernel, statements=tuple(statements), arrays=self.arrays)


def coded(new: Kernel, old: Kernel, law: Fold) -> tuple[Kernel, Kernel, Monoid]:
    """Two kernels without rules whose equality implies that of these, if the monoid is one.

    Raises:
        Unlawful: The law does not apply.
    """
    start = tuple(s.value for name in law.state for s in old.writers(name)[:1])
    require(law.state and all(map(is_constant, start)), _SHAPE)
    ours, theirs = _Coder(new, law, start), _Coder(old, law, start)
    results = ours.run(), theirs.run()
    require(len(ours.operators) == 1 and ours.operators == theirs.operators, "the operator differs")
    return *results, Monoid(start, ours.operators.pop(), tuple(theirs.terms or [start]))
