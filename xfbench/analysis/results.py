"""What the analyses of variance, strides, bounds and work return. All of it is plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from xfbench.display import Displayed
from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Expr
from xfbench.ir.names import canonical

#: A value for each of some loops.
Iteration = Mapping[str, int]


def table(rows: Sequence[Sequence[object]]) -> str:
    """Rows of cells as aligned text."""
    texts = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts)
    return "\n".join(lines)


def values_text(values: Mapping[str, object]) -> str:
    """Such as `i=0, j=3`."""
    return ", ".join(f"{name}={value}" for name, value in values.items())


@dataclass(frozen=True)
class Reason:
    """A constraint, with the number and the text of the step that brought it in."""

    constraint: Expr
    step: int
    step_text: str


@dataclass(frozen=True)
class Bounds:
    """The range of a loop, both ends included, for the statements that share it.

    Attributes:
        lower, upper: None for an end that nothing bounds.
        stride: The distance between the values that the loop takes.
        reasons: Only the constraints that give the two ends.
        loops: The sequential loops that the ends depend on.
        hardware_ids: The loops on hardware axes that they depend on, each with its axis.
        data: What the ends read from memory.
    """

    statements: tuple[str, ...]
    lower: Expr | None
    upper: Expr | None
    stride: int
    reasons: tuple[Reason, ...]
    loops: tuple[str, ...]
    hardware_ids: Mapping[str, str]
    sizes: tuple[str, ...]
    data: tuple[str, ...] = ()

    @property
    def needs_text(self) -> str:
        """All that the range depends on, in words."""
        ids = [f"{loop} ({axis})" for loop, axis in self.hardware_ids.items()]
        data = [f"{access} (data)" for access in self.data]
        return ", ".join([*self.loops, *ids, *self.sizes, *data]) or "nothing"

    def range_text(self, loop: str) -> str:
        """Such as `0 <= i <= n - 1`."""
        parts = [str(part) for part in (self.lower, loop, self.upper) if part is not None]
        return " <= ".join(parts) + (f", in steps of {self.stride}" if self.stride > 1 else "")


@dataclass(frozen=True, repr=False)
class Explanation(Displayed):
    """Where a loop and its bounds come from. Step number `step` made the loop."""

    loop: str
    tag: str | None
    step: int
    step_text: str
    bounds: tuple[Bounds, ...]

    def __str__(self) -> str:
        tag = f" [{self.tag}]" if self.tag else ""
        lines = [f"Loop {self.loop}{tag} comes from step {self.step}, {self.step_text}."]
        for bounds in self.bounds:
            lines.append(f"In {', '.join(bounds.statements)}: {bounds.range_text(self.loop)}")
            lines.append(f"  depends on {bounds.needs_text}")
            rows = [(" ", r.constraint, f"step {r.step}, {r.step_text}") for r in bounds.reasons]
            lines += [table(rows)] if rows else []
        return "\n".join(lines)


@dataclass(frozen=True)
class SpuriousAxis:
    """An axis of a temporary along which its value is constant, and the loops that index it."""

    array: str
    axis: int
    loops: tuple[str, ...]

    def __str__(self) -> str:
        along = f" ({', '.join(self.loops)})" if self.loops else ""
        return f"Axis {self.axis}{along} of {self.array} is spurious: no value changes along it."


@dataclass(frozen=True, repr=False, eq=False)
class Variance(Displayed, Mapping[str, set[str]]):
    """For each array and rule, the set of loops that the value read from it depends on.

    For an array that is only written, it is the loops that choose the element.

    Attributes:
        loops: The columns of the table.
        rows: The same sets, in the order of `loops`.
        reuse: For each row, the loops around its reads along which the value stays the same.
            Tiling those loops lets one load serve many iterations.
    """

    loops: tuple[str, ...]
    rows: Mapping[str, tuple[str, ...]]
    reuse: Mapping[str, tuple[str, ...]]
    spurious: tuple[SpuriousAxis, ...]

    def __getitem__(self, name: str) -> set[str]:
        name = canonical(name)
        if name not in self.rows:
            raise _UnknownRow(unknown_name("array or rule", name, self.rows))
        return set(self.rows[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        rows = [("", *self.loops, "reused along")]
        for name, varying in self.rows.items():
            marks = ("x" if loop in varying else "." for loop in self.loops)
            rows.append((name, *marks, ", ".join(self.reuse[name])))
        return "\n".join([table(rows), *map(str, self.spurious)])


class _UnknownRow(ArgumentError, KeyError):
    """An error of ours that `in` and `get` take for a missing key."""

    __str__ = Exception.__str__


@dataclass(frozen=True)
class Move:
    """From `iteration` to the next value of the loop, `access` moves by `elements`."""

    access: str
    iteration: Iteration
    sizes: Mapping[str, int]
    elements: int

    def __str__(self) -> str:
        sizes = f" with {values_text(self.sizes)}" if self.sizes else ""
        return (
            f"{self.access} moves by {self.elements} after ({values_text(self.iteration)}){sizes}"
        )


@dataclass(frozen=True, repr=False)
class Stride(Displayed):
    """How far, in elements, an array's accesses move when a loop goes up by one.

    If `value` is None, `reason` says why, and `witness` holds two iterations after which they
    move by different amounts, unless data decides.
    """

    array: str
    loop: str
    value: int | Expr | None
    reason: str = ""
    witness: tuple[Move, Move] | None = None

    def __str__(self) -> str:
        if self.value is not None:
            return f"{self.array} has stride {self.value} along {self.loop}."
        shown = ": {}, but {}".format(*self.witness) if self.witness else ""
        return f"{self.array} is not linear in {self.loop}: {self.reason}{shown}."


Pattern = Literal["coalesced", "broadcast", "strided", "irregular", "serial"]


@dataclass(frozen=True)
class Touch:
    """The work item with the local ids `item` (l.0 first) touches `element`, in local `bank`."""

    item: tuple[int, ...]
    element: tuple[int, ...]
    offset: int
    bank: int | None


@dataclass(frozen=True)
class MemoryAccess:
    """One access of the lowered program to global, constant or local memory.

    Attributes:
        loop: The statement's loop on l.0. Without one the pattern is "serial".
        stride: The stride along it in elements, or None if it is not linear.
        efficiency: Global memory: the share of the 32-byte sectors that 32 neighbouring work items
            touch which they also use. None if data decides.
        bank_conflicts: Local memory: how many times 32 neighbouring work items take longer than
            they would without conflicts on 32 banks of 4 bytes; 1 means none.
        vector: Under a `vec` loop: "whole" (one vector load or store), "broadcast" or "gather".
        touches: Which work item of the first group touches which element, in the first
            iteration of the sequential loops; `later` holds some of the later iterations.
    """

    statement: str
    array: str
    access: str
    writes: bool
    space: str
    loop: str | None
    stride: int | Expr | None
    pattern: Pattern
    efficiency: float | None = None
    bank_conflicts: int | None = None
    vector: Literal["whole", "broadcast", "gather"] | None = None
    touches: tuple[Touch, ...] = ()
    later: tuple[Touch, ...] = ()

    @property
    def summary(self) -> str:
        """The findings in a few words."""
        parts = [f"stride {self.stride}" if self.pattern == "strided" else self.pattern]
        if self.space == Space.LOCAL and self.pattern == "coalesced":
            parts = ["consecutive"]
        if (self.efficiency or 1) < 0.75 and self.pattern != "broadcast":
            parts.append(f"uses {self.efficiency:.0%} of what it fetches")
        if (self.bank_conflicts or 1) > 1:
            parts.append(f"{self.bank_conflicts}-way bank conflict")
        if self.vector:
            parts.append("whole vectors" if self.vector == "whole" else f"vector {self.vector}")
        return ", ".join(parts)


@dataclass(frozen=True, repr=False)
class MemoryAccesses(Displayed):
    """Every access to memory that work items share. Work items were placed at `sizes`."""

    accesses: tuple[MemoryAccess, ...]
    sizes: Mapping[str, int]

    def __iter__(self) -> Iterator[MemoryAccess]:
        return iter(self.accesses)

    def __len__(self) -> int:
        return len(self.accesses)

    def __str__(self) -> str:
        rows = [("statement", "access", "", "memory", "along l.0")]
        rows += [
            (a.statement, a.access, "write" if a.writes else "read", a.space, a.summary)
            for a in self.accesses
        ]
        return table(rows)


@dataclass(frozen=True, repr=False)
class Counts(Displayed):
    """The work that the original asks for, which is the same for every step of a history.

    Attributes:
        flops: Arithmetic on data of any type. Index arithmetic is not counted.
        footprint_bytes: Each element of an input that is read, once, and each element of an
            output that is written, once.
        exact: False if data decides how much is done, so that the figures are estimates.
    """

    sizes: Mapping[str, int]
    flops: int
    footprint_bytes: int
    exact: bool

    def __str__(self) -> str:
        about = "" if self.exact else "about "
        return f"{about}{self.flops:,} operations on {self.footprint_bytes:,} bytes"


@dataclass(frozen=True, repr=False)
class Costs(Counts):
    """`Counts`, and what the present schedule spends on that work.

    Attributes:
        executed_flops: The arithmetic of this schedule, which hoisting lowers and recomputing
            raises.
        loaded_bytes, stored_bytes: For "global", "local" and "private" memory, what the work
            items ask for, before any cache. A load that unrolled iterations share counts once.
        local_bytes: Local memory of one work-group, in the launch that needs the most.
        private_bytes: Private memory of one work item, likewise.
        work_group_size: The work items of the largest work-group.
    """

    executed_flops: int
    loaded_bytes: Mapping[str, int]
    stored_bytes: Mapping[str, int]
    local_bytes: int
    private_bytes: int
    work_group_size: int

    @property
    def moved_bytes(self) -> dict[str, int]:
        """Loads and stores together, for each level."""
        return {k: loaded + self.stored_bytes[k] for k, loaded in self.loaded_bytes.items()}

    def __str__(self) -> str:
        rows = [("memory", "bytes loaded", "bytes stored")]
        rows += [(k, f"{n:,}", f"{self.stored_bytes[k]:,}") for k, n in self.loaded_bytes.items()]
        return (
            f"{super().__str__()}; this schedule executes {self.executed_flops:,}\n{table(rows)}\n"
            f"{self.local_bytes:,} bytes of local memory for a group of {self.work_group_size:,}, "
            f"and {self.private_bytes:,} private bytes for each work item"
        )
