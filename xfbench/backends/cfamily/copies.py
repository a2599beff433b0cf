"""Asynchronous copies as PTX's `cp.async`. An ordinary copy is always as good as one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xfbench.backends.cfamily.ptx import asm_macro, shared_address
from xfbench.backends.cfamily.scalars import Scalars
from xfbench.ir.affine import is_affine_condition, linear, simplify, slack, tidy
from xfbench.ir.arrays import Space
from xfbench.ir.expr import (
    TRUE,
    ZERO,
    Access,
    Const,
    Expr,
    Select,
    Var,
    all_of,
    compare,
    extremum,
    operands,
)
from xfbench.ir.traverse import accesses, free_variables, substitute
from xfbench.lowering.copies import copied
from xfbench.lowering.emitted import Assign, For
from xfbench.lowering.memory import known_factor
from xfbench.lowering.program import Commit, Wait

#: The first compute capability that has the instruction, and the bytes that it can move.
FIRST_CAPABILITY, _PIECES = 80, (16, 8, 4)


def fence_line(node: Commit | Wait) -> str:
    """The instruction that commits copies, or waits for them."""
    text = "commit_group" if isinstance(node, Commit) else f"wait_group {node.pending}"
    return f'asm volatile("cp.async.{text};" : : : "memory");'


@dataclass
class _Run:
    """The `lanes` of `loop`. A copy of one element has one lane, and a loop with no name."""

    scalars: Scalars
    loop: str = ""
    lanes: range = range(1)

    def element(self, access: Access, lane: int) -> Access:
        found = tidy(substitute(access, {self.loop: Const(lane)}), self.scalars.kernel.integers)
        assert isinstance(found, Access)
        return found

    def is_aligned(self, access: Access, length: int) -> bool:
        """Whether the lanes lie side by side, from a multiple of `length` elements on."""
        array = self.scalars.kernel.arrays[access.name]
        offset = linear(array.offset(access.indices), self.scalars.ranges)
        moving = {a: c for a, c in offset.terms.items() if self.loop in free_variables(a)}
        first = substitute(offset.expr(), {self.loop: Const(self.lanes[0])})
        contiguous = not self.loop or moving == {Var(self.loop): 1}
        return contiguous and known_factor(first, self.scalars.factors) % length == 0

    def count(self, condition: Expr, first: int, length: int) -> Expr | None:
        """How many of `length` lanes from `first` on pass `condition`, if those come first."""
        shared: list[Expr] = []
        ends: list[Expr] = []
        for part in operands(condition, "and"):
            if self.loop not in free_variables(part):
                shared.append(part)
                continue
            form = slack(part) if is_affine_condition(part, self.scalars.kernel.integers) else None
            if form is None or self.loop in free_variables(simplify(form.expr() + Var(self.loop))):
                return None
            ends.append(substitute(form.expr(), {self.loop: Const(first)}) + 1)
        count = simplify(extremum("max", [extremum("min", [*ends, Const(length)]), ZERO]))
        if ends and any(map(accesses, shared)):
            # The bounds may be what keeps those reads inside their arrays.
            shared.insert(0, compare(count, ">", 0))
        return Select(all_of(shared), count, ZERO) if shared else count

    def lines(self, target: Access, source: Access, condition: Expr, piece: int) -> Iterator[str]:
        scalars, size = self.scalars, target.dtype.itemsize
        kind = f"cp.async.{'cg' if piece == 16 else 'ca'}.shared.global [%0], [%1], {piece}"
        for first in self.lanes[:: piece // size]:
            to = shared_address(scalars, self.element(target, first))
            start = f"&{scalars.element(self.element(source, first)).code}"
            if condition == TRUE:
                bound = ': : "r"(to), "l"(from) : "memory"'
                name = asm_macro(scalars.helpers, f"copy_{piece}", ["to", "from"], kind, bound)
                yield f"{name}({to}, {start});"
                continue
            # It reads the first `bytes`, and fills the rest with zeros.
            bound = ': : "r"(to), "l"(from), "r"(bytes) : "memory"'
            parameters = ["to", "from", "bytes"]
            name = asm_macro(scalars.helpers, f"fill_{piece}", parameters, f"{kind}, %2", bound)
            count = self.count(condition, first, piece // size)
            assert count is not None
            yield f"{{ int const xb_bytes = {scalars.value(size * count).code};"
            yield f"  {name}({to}, xb_bytes ? {start} : {scalars.names[source.name]}, xb_bytes); }}"


def copy_lines(scalars: Scalars, node: Assign | For) -> list[str]:
    """The instructions for an assignment or a vector loop; none if it is no copy that they make."""
    run = _Run(scalars, node.loop, node.values()) if isinstance(node, For) else _Run(scalars)
    copy = node.body[0] if isinstance(node, For) else node
    assert isinstance(copy, Assign)
    found = copied(copy.value) if copy.asynchronous and scalars.helpers.dialect.capability else None
    if not found or scalars.kernel.arrays[found[0].name].space != Space.GLOBAL:
        return []
    (source, condition), size = found, copy.target.dtype.itemsize
    for piece in _PIECES if run.count(condition, 0, 1) is not None else ():
        whole = piece >= size and len(run.lanes) * size % piece == 0
        if whole and all(run.is_aligned(each, piece // size) for each in (copy.target, source)):
            return list(run.lines(copy.target, source, condition, piece))
    return []
