"""What `dependences` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from xfbench.analysis.results import Iteration, table
from xfbench.display import Displayed
from xfbench.ir.kernel import Kernel

Kind = Literal["flow", "anti", "output"]
Parallelism = Literal["parallel", "privatizable", "reduction", "unknown", "sequential"]


@dataclass(frozen=True, repr=False)
class Dependence(Displayed):
    """Instances of statement `source` must run before those of `sink` that touch the same element.

    Attributes:
        loops: The loops that the two share, outermost first. The vectors have an entry for each.
        distance: The sink's iteration minus the source's; None where it is not constant.
        direction: "<" where the source's iteration is the smaller, or "=", ">", "<=", ">=", "*".
        carrier: The outermost loop in which the two differ; None if they differ in none.
        certain: False if data decides whether the two meet.
        reduction: Both accesses belong to updates such as `s += ...`, which may be reordered.
        violation: Why the present order or tags do not keep the dependence, or "".
        extents: The least and the greatest distance in each loop; None where there is no bound.
    """

    kind: Kind
    array: str
    source: str
    sink: str
    source_access: str
    sink_access: str
    loops: tuple[str, ...]
    distance: tuple[int | None, ...]
    direction: tuple[str, ...]
    carrier: str | None
    certain: bool = True
    reduction: bool = False
    violation: str = ""
    extents: tuple[tuple[int | None, int | None], ...] = ()
    _key: tuple[int, int, int, bool] = field(default=(0, 0, 0, False), compare=False)

    @property
    def violated(self) -> bool:
        """Whether the sink may now run before the source."""
        return bool(self.violation)

    @property
    def vector(self) -> str:
        """Such as `(1, -1)` or `(0, <)`: the distance where it is constant, else the direction."""
        pairs = zip(self.distance, self.direction, strict=True)
        return f"({', '.join(sign if d is None else str(d) for d, sign in pairs)})"

    def __str__(self) -> str:
        text = f"{'' if self.certain else 'possible '}{self.kind} dependence"
        text += f" {self.source}: {self.source_access} -> {self.sink}: {self.sink_access}"
        if self.loops:
            text += f", distance {self.vector} in ({', '.join(self.loops)})"
        text += f", carried by {self.carrier}" if self.carrier else ""
        text += ", a reduction" if self.reduction else ""
        return text + (f". Violated: {self.violation}" if self.violation else "")


@dataclass(frozen=True)
class LoopStatus:
    """Whether a loop's iterations may run at once, where it now stands in the nest.

    "privatizable" and "reduction" mean that nothing else is in the way; "unknown", that data
    decides. `arrays` are those in the way, and `reason` says all this in words. `private` are
    the temporaries that would not be in the way if each iteration had its own.
    """

    loop: str
    status: Parallelism
    arrays: tuple[str, ...]
    reason: str
    private: tuple[str, ...] = ()

    @property
    def parallel(self) -> bool:
        """Whether the loop carries no dependence."""
        return self.status == "parallel"


@dataclass(frozen=True)
class Pair:
    """Two iterations that a dependence joins, in the present loops and in the original's."""

    source: Iteration
    sink: Iteration
    original_source: Iteration
    original_sink: Iteration


@dataclass(frozen=True, repr=False)
class Dependences(Displayed):
    """The dependences of a kernel, as a sequence, and what they mean for each loop.

    One that merely follows from two others, through a write in between, is left out.
    """

    kernel: Kernel
    edges: tuple[Dependence, ...]
    loops: Mapping[str, LoopStatus]

    @property
    def parallel_loops(self) -> tuple[str, ...]:
        """The loops that carry no dependence."""
        return tuple(loop for loop, status in self.loops.items() if status.parallel)

    @property
    def violated(self) -> tuple[Dependence, ...]:
        """The dependences that the present order or tags do not keep."""
        return tuple(edge for edge in self.edges if edge.violated)

    def pairs(
        self,
        dependence: Dependence,
        sizes: Mapping[str, int] | None = None,
        limit: int = 200,
        window: Mapping[str, tuple[int, int]] | None = None,
    ) -> list[Pair]:
        """At most `limit` iterations of the source at `sizes`, each with its nearest sink.

        `window` keeps the source's loops, present or original, within ranges (ends included).
        """
        from xfbench.analysis.dependence import concrete_pairs

        return concrete_pairs(self.kernel, dependence, sizes, limit, window or {})

    def __iter__(self) -> Iterator[Dependence]:
        return iter(self.edges)

    def __len__(self) -> int:
        return len(self.edges)

    def __getitem__(self, number: int) -> Dependence:
        return self.edges[number]

    def __str__(self) -> str:
        loops = table([(status.loop, status.reason) for status in self.loops.values()])
        return "\n".join([*(map(str, self.edges) if self.edges else ["No dependences."]), loops])
