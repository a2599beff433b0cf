"""What all ways of realizing a reduction share: the site, its accumulator and its statements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from xfbench.errors import CodegenError
from xfbench.ir.affine import integer_value, simplify
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import Access, Constraint, Expr, Reduce, Var, combine, neutral
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment, Separator, Statement
from xfbench.ir.tags import LoopTag, Mode, is_hardware
from xfbench.ir.traverse import reductions
from xfbench.transforms.memory.privatizing import loop_extent


@dataclass
class Declarations:
    """The names, arrays and tags of a kernel while its reductions are being realized."""

    kernel: Kernel
    names: set[str]
    ids: set[str]
    arrays: dict[str, Array]
    tags: dict[str, LoopTag]

    @staticmethod
    def of(kernel: Kernel) -> Declarations:
        """Those of `kernel`, to start from."""
        ids = {statement.id for statement in kernel.statements}
        return Declarations(kernel, kernel.names(), ids, dict(kernel.arrays), dict(kernel.tags))


@dataclass
class Realized:
    """The statements that replace a reduction, and the expression that gives its result.

    `before` goes ahead of the loops at `depth` and inside them; `update` takes the place of the
    statement; `after` follows it. With `starts_late`, `before` waits until the reductions that
    `update` holds are complete.
    """

    before: list[Statement]
    update: Assignment
    result: Expr
    depth: int
    after: list[Statement] = field(default_factory=list)
    starts_late: bool = False


@dataclass
class ReductionSite:
    """A reduction in a statement, which is evaluated where `guards` and `tests` hold.

    The `tests` are of data. They guard only the terms: the accumulator starts either way.
    """

    declared: Declarations
    statement: Assignment
    reduction: Reduce
    guards: tuple[Constraint, ...]
    tests: tuple[Constraint, ...]

    @property
    def label(self) -> str:
        """The reduction's loops, as they appear in generated names."""
        return "_".join(self.reduction.loops)

    @property
    def nest(self) -> tuple[str, ...]:
        """The statement's nest without the loops of its other reductions."""
        inside = {loop for r in reductions(self.reduction) for loop in r.loops}
        return tuple(n for n in self.statement.nest if n in inside or n in self.statement.loops)

    @property
    def depth(self) -> int:
        """How many of the statement's loops lie outside the reduction."""
        return next(d for d, loop in enumerate(self.nest) if loop not in self.statement.loops)

    def with_tested_terms(self) -> ReductionSite:
        """The site with its `tests` as conditions of the reduction."""
        reduction = replace(self.reduction, domain=(*self.tests, *self.reduction.domain))
        return replace(self, reduction=reduction, tests=())

    def helper(
        self,
        role: str,
        target: Access,
        value: Expr,
        nest: Sequence[str],
        conditions: Iterable[Expr] = (),
    ) -> Assignment:
        """A new statement under the constraints of the site's statement and `conditions`."""
        own, added = self.separator(role, nest), self.declared.kernel.new_constraints(conditions)
        made = Assignment(own.id, own.nest, own.domain + added, target, value, role=role)
        return replace(made, tags=own.tags, place=own.place)

    def separator(self, role: str, nest: Sequence[str]) -> Separator:
        """A new `nop` under the constraints of the site's statement."""
        served = self.statement
        name = fresh_name(f"{served.id}_{self.label}_{role.replace(' ', '_')}", self.declared.ids)
        domain = *served.domain, *self.guards
        return Separator(name, tuple(nest), domain, tags=served.tags, role=role, place=served.place)

    def temporary(self, shape: Iterable[Expr], space: Space, ending: str = "") -> Array:
        """Declare an array for the reduction's partial results."""
        name = fresh_name(f"acc_{self.label}{ending}", self.declared.names)
        array = Array(name, tuple(shape), self.reduction.dtype, temporary=True, space=space)
        return self.declared.arrays.setdefault(name, array)

    def start(
        self, cell: Access, nest: Sequence[str], conditions: Iterable[Expr] = ()
    ) -> Assignment:
        """The statement that sets `cell` to the neutral element."""
        return self.helper("init", cell, neutral(self.reduction.op, cell.dtype), nest, conditions)

    def update(self, cell: Access, nest: Sequence[str]) -> Assignment:
        """The statement that brings each term into `cell`."""
        value = combine(self.reduction.op, cell, self.reduction.body)
        made = self.helper("update", cell, value, nest)
        domain = made.domain + self.reduction.domain
        return replace(made, domain=domain, labels=self.reduction.labels)

    def axes(self, loops: Sequence[str]) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
        """The indices and shape of storage with an element for each value of `loops`."""
        ranges = [loop_extent(self.declared.kernel, [self.statement], loop) for loop in loops]
        indices = (simplify(Var(n) - start) for n, (start, _) in zip(loops, ranges, strict=True))
        return tuple(indices), tuple(extent for _, extent in ranges)

    def fixed_axes(self, loops: Sequence[str]) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
        """As `axes`, for local memory, whose size must be known."""
        indices, shape = self.axes(loops)
        for loop, extent in zip(loops, shape, strict=True):
            if integer_value(extent) is None:
                raise CodegenError(
                    f"The reduction over {', '.join(self.reduction.loops)} needs local memory for "
                    f"each value of {loop!r}, which has {extent} of them. Split that loop first, "
                    f"as in split_iname(k, {loop!r}, 64), and tag only the inner part."
                )
        return indices, shape

    def sequential_inside(self, depth: int) -> list[str]:
        """The statement's sequential loops from `depth` inwards, vector lanes last."""
        loops = [loop for loop in self.nest[depth:] if loop in self.statement.loops]
        tags = self.declared.tags
        kept = [loop for loop in loops if not is_hardware(tags.get(loop))]
        return sorted(kept, key=lambda loop: tags.get(loop) == Mode.VECTOR)

    def accumulator(self, depth: int) -> Access:
        """A new accumulator, with an element for each iteration that is open across `depth`."""
        indices, shape = self.axes(self.sequential_inside(depth))
        if any(integer_value(extent) is None for extent in shape):
            # It will live in global memory, where work items need elements of their own.
            parallel = [n for n in self.statement.loops if is_hardware(self.declared.tags.get(n))]
            indices, shape = self.axes([*self.sequential_inside(depth), *parallel])
        return self.temporary(shape, Space.AUTO).at(*indices)


def realize_in_sequence(site: ReductionSite) -> Realized:
    """Initialise an accumulator, update it for each term, and read it."""
    cell = site.accumulator(site.depth)
    start = site.start(cell, site.statement.loops)
    return Realized([start], site.update(cell, site.nest), cell, site.depth)
