"""What a pass over rows looks like, as `fuse_reductions` makes one of attention.

Each row keeps a few numbers and vectors while it goes over blocks. In a block it multiplies
vectors by matrices that all rows share.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from xfbench.ir.expr import Access, Binary, Var
from xfbench.ir.instructions import Instruction, narrowest
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment
from xfbench.ir.traverse import free_variables, walk
from xfbench.tuning.contraction.cutting import ceil_div
from xfbench.tuning.contraction.shape import constant_extent, extents_of
from xfbench.tuning.contraction.target import Target
from xfbench.tuning.contraction.warp_plan import instructions_for

#: The most columns that a group keeps. For more, further groups go through the blocks again.
_MOST_COLUMNS = 128


@dataclass(frozen=True)
class Product:
    """A statement that sums `vector[summed]*matrix[summed, column]` for each `column`."""

    statement: str
    column: str
    summed: str
    vector: Access
    matrix: Access
    instruction: Instruction | None

    def is_ragged(self, rows: str, kernel: Kernel) -> bool:
        """Whether the bounds of its sum depend on the loop `rows`."""
        conditions = kernel.statement(self.statement).conditions
        return any({rows, self.summed} <= free_variables(each) for each in conditions)


@dataclass(frozen=True)
class Pass:
    """Some statements in the parallel loops `batch` and `rows`, and mostly in the loop `turn`.

    Attributes:
        kept: The temporaries of a row.
        columns: The other loops but the summed ones, in sets that index the same temporaries.
        bounded: The loops that no size makes longer than their extent.
    """

    ids: tuple[str, ...]
    batch: tuple[str, ...]
    rows: str
    turn: str
    products: tuple[Product, ...]
    kept: tuple[str, ...]
    columns: tuple[tuple[str, ...], ...]
    extents: Mapping[str, int]
    bounded: frozenset[str]
    sizes: Mapping[str, int]

    @property
    def shared(self) -> list[str]:
        """The vectors of a row that a product sums over."""
        return [p.vector.name for p in self.products if p.vector.name in self.kept]

    @property
    def itemsize(self) -> int:
        """The bytes of a sum."""
        return max(product.matrix.dtype.arithmetic.itemsize for product in self.products)

    def tile(self, loop: str) -> int:
        """The columns of a group along `loop`, or the terms of one tile if it is summed."""
        return min(16 * ceil_div(self.extents[loop], 16), _MOST_COLUMNS)

    def is_whole(self, loop: str) -> bool:
        """Whether one tile holds all of `loop`, at any size."""
        return loop in self.bounded and self.extents[loop] <= _MOST_COLUMNS


def _product(statement: Assignment, loops: Sequence[str], target: Target) -> Product | None:
    columns = [loop for loop in loops if loop in free_variables(statement.target)]
    if len(loops) != 2 or len(columns) != 1:
        return None
    column, summed = columns[0], loops[loops[0] == columns[0]]
    for node in walk(statement.value):
        if isinstance(node, Binary) and node.op == "*" and node.dtype.is_float:
            factors = map(narrowest, (node.left, node.right))
            vector, matrix = sorted(factors, key=lambda factor: column in free_variables(factor))
            if not (isinstance(vector, Access) and isinstance(matrix, Access)):
                continue
            if {*loops} & free_variables(vector) == {summed} and {*loops} <= free_variables(matrix):
                found = instructions_for([vector.dtype, matrix.dtype], node.dtype, target)
                fine = [each for each in found if each.extents["k"] <= 8 * each.a.packing]
                return Product(statement.id, column, summed, vector, matrix, [None, *fine][-1])
    return None


def _alike(statements: Sequence[Assignment], kept: Collection[str]) -> list[tuple[str, ...]] | None:
    """The loops that index the temporaries, in sets. None if an index is no plain loop."""
    sets: list[dict[str, None]] = []
    for access in (a for s in statements for a in s.accesses if a.name in kept and a.indices):
        if len(access.indices) > 1 or not isinstance(index := access.indices[0], Var):
            return None
        new = dict.fromkeys([index.name, access.name])
        touched = [each for each in sets if each.keys() & new.keys()]
        sets = [each for each in sets if each not in touched]
        sets.append({name: None for each in (*touched, new) for name in each})
    return [tuple(name for name in each if name not in kept) for each in sets]


def find_pass(
    kernel: Kernel,
    ids: Sequence[str],
    parallel: Sequence[str],
    sizes: Mapping[str, int],
    target: Target,
) -> Pass | None:
    """The statements `ids` as a pass, if they are one and tensor cores can take a product of it."""
    statements = [kernel.assignment(key) for key in ids]
    kept = tuple(dict.fromkeys(s.target.name for s in statements if _is_kept(s, parallel)))
    inner = {s.id: [loop for loop in s.nest if loop not in parallel] for s in statements}
    deepest = max(inner.values(), key=len)
    if len(deepest) != 3 or kernel.rules or not all(kernel.arrays[n].temporary for n in kept):
        return None
    turn = deepest[0]
    inner = {key: [loop for loop in loops if loop != turn] for key, loops in inner.items()}
    found = [_product(s, inner[s.id], target) for s in statements if len(inner[s.id]) > 1]
    products, columns = [each for each in found if each], _alike(statements, kept)
    if None in found or not columns or not any(product.instruction for product in products):
        return None
    extents = {n: e for s in statements for n, e in extents_of(kernel, s, sizes).items()}
    shared = [n for n in parallel if all(n not in free_variables(p.matrix) for p in products)]
    placed = {*(loop for each in columns for loop in each), *(p.summed for p in products)}
    if not shared or any(p.matrix.name in kept for p in products):
        return None
    if not placed.issuperset(loop for loops in inner.values() for loop in loops):
        return None
    rows = max(shared, key=extents.__getitem__)
    unbounded = {n for s in statements for n in s.nest if constant_extent(kernel, s, n) is None}
    batch = tuple(loop for loop in statements[0].nest if loop in parallel and loop != rows)
    bounded = frozenset(extents.keys() - unbounded)
    if min(extents[loop] for loop in (rows, *placed)) < 16:
        return None
    return Pass(
        tuple(ids), batch, rows, turn, (*products,), kept, (*columns,), extents, bounded, sizes
    )


def _is_kept(statement: Assignment, parallel: Sequence[str]) -> bool:
    return free_variables(statement.target).isdisjoint(parallel)
