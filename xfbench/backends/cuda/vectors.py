"""A statement for all lanes of a loop. A GPU has wide loads and stores, but computes by lane."""

from collections.abc import Iterator
from dataclasses import replace

from xfbench.backends.cfamily.scalars import Scalars
from xfbench.backends.cuda.resources import ALIGNMENT
from xfbench.ir.affine import linear, tidy
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Const, Expr, Select, Var, is_operation
from xfbench.ir.operators import LOGICAL
from xfbench.ir.traverse import accesses, children, free_variables, map_children, substitute
from xfbench.lowering.emitted import Assign, For
from xfbench.lowering.memory import known_factor


def _sure_reads(expr: Expr) -> Iterator[Access]:
    """The reads that no condition guards, but for those in subscripts."""
    if isinstance(expr, Access):
        yield expr
        return
    chooses = isinstance(expr, Select) or is_operation(expr, *LOGICAL)
    for child in children(expr)[:1] if chooses else children(expr):
        yield from _sure_reads(child)


class _Lanes:
    def __init__(self, scalars: Scalars, loop: For) -> None:
        self.scalars, self.loop, self.lanes = scalars, loop.loop, loop.values()

    def at(self, expr: Expr, lane: int) -> Expr:
        return tidy(substitute(expr, {self.loop: Const(lane)}), self.scalars.kernel.integers)

    def element(self, access: Access, lane: int) -> Access:
        found = self.at(access, lane)
        assert isinstance(found, Access)
        return found

    def is_contiguous(self, access: Access) -> bool:
        array = self.scalars.kernel.arrays[access.name]
        terms = linear(array.offset(access.indices), self.scalars.ranges).terms
        mentions = [atom for atom in terms if self.loop in free_variables(atom)]
        return mentions == [Var(self.loop)] and terms[Var(self.loop)] == 1

    def is_whole(self, access: Access) -> bool:
        """Whether the lanes lie side by side in memory, and are aligned for a wide access."""
        array, width = self.scalars.kernel.arrays[access.name], len(self.lanes)
        if array.space == Space.PRIVATE or width == 3 or not self.is_contiguous(access):
            return False
        offset = linear(array.offset(access.indices), self.scalars.ranges).expr()
        factor = known_factor(self.at(offset, self.lanes[0]), self.scalars.factors)
        return factor % min(width, ALIGNMENT // access.dtype.itemsize) == 0

    def pack(self, access: Access) -> str:
        return self.scalars.helpers.vector_type(access.dtype, len(self.lanes))

    def whole(self, access: Access, const: str = "") -> str:
        first = self.scalars.element(self.element(access, self.lanes[0]))
        return f"*({self.pack(access)}{const} *) &{first.code}"

    def assign(self, target: Access, value: Expr) -> Iterator[str]:
        wide = (read for read in dict.fromkeys(_sure_reads(value)) if self.is_whole(read))
        loaded = {read: f"xb_in{number}" for number, read in enumerate(wide)}
        for read, name in loaded.items():
            yield f"auto const {name} = {self.whole(read, ' const')};"

        def from_packs(node: Expr) -> Expr:
            if isinstance(node, Access):
                return Var(f"#{loaded[node]}", node.dtype) if node in loaded else node
            return map_children(node, from_packs)

        own = {read for read in accesses(value) if read.name == target.name}
        private = self.scalars.kernel.arrays[target.name].space == Space.PRIVATE
        in_place = private and own <= {target} and self.is_contiguous(target)
        if not in_place:
            yield f"{self.pack(target)} xb_out;"
        for number, lane in enumerate(self.lanes):
            names = {f"#{name}": f"{name}.s[{number}]" for name in loaded.values()}
            scalars = replace(self.scalars, names={**self.scalars.names, **names})
            part = self.at(from_packs(value), lane)
            if in_place:
                yield scalars.assignment(self.element(target, lane), part)
            else:
                yield f"xb_out.s[{number}] = {scalars.loose(part).code};"
        if self.is_whole(target):
            yield f"{self.whole(target)} = xb_out;"
        elif not in_place:
            for number, lane in enumerate(self.lanes):
                cell = self.scalars.element(self.element(target, lane))
                yield f"{cell.code} = xb_out.s[{number}];"


def vector_statement(scalars: Scalars, loop: For) -> str:
    """The lines for a vector loop, as a block."""
    (statement,) = loop.body
    assert isinstance(statement, Assign)
    lines = _Lanes(scalars, loop).assign(statement.target, statement.value)
    return "\n".join(["{", *(f"  {line}" for line in lines), "}"])
