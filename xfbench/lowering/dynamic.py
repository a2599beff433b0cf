"""Loop bounds that are read from data."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from xfbench.errors import CodegenError
from xfbench.ir.affine import Linear, simplify, slack
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Expr, Var, compare, extremum
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LOCAL_AXES, is_local
from xfbench.ir.traverse import accesses, children, free_variables, substitute
from xfbench.ir.types import INDEX
from xfbench.lowering.guards import Guarded, is_stable, without
from xfbench.lowering.instances import Instances
from xfbench.lowering.program import Launch, statements_of
from xfbench.lowering.slack import extreme


def as_bound(condition: Expr, loop: str) -> tuple[bool, Expr] | None:
    """`condition` as a bound on `loop`: whether it is an upper one, and its inclusive value."""
    form = slack(condition)
    if form is None or children(condition)[0].dtype is not INDEX:
        return None
    factor = form.terms.get(Var(loop), 0)
    rest = form.plus(Linear({Var(loop): factor}), -1)
    if not factor or loop in free_variables(rest.expr()):
        return None
    if factor < 0:
        return True, simplify(rest.expr() // -factor)
    return False, simplify(simplify(factor - 1 - rest.expr()) // factor)


def varying_in(kernel: Kernel, launch: Launch) -> set[str]:
    """The ids, loops and arrays that may show the work items of one group different values."""
    statements = list(statements_of(launch.body))
    found = {*LOCAL_AXES, *(loop for loop, tag in kernel.tags.items() if is_local(tag))}
    while more := {
        s.target.name
        for s in statements
        if kernel.arrays[s.target.name].space != Space.PRIVATE
        or not found.isdisjoint((*s.nest, *(read.name for read in s.reads)))
    }.difference(found):
        found |= more
    return found


def _relaxed(condition: Expr, own: Instances, inner: Sequence[str]) -> Expr | None:
    """What `condition` implies for the outer loops, whatever values the `inner` ones have."""
    form = slack(condition)
    greatest = form and extreme(form, own, inner, greatest=True)
    if greatest is None:
        return None
    implied = compare(0, "<=", greatest.expr())
    return implied if free_variables(implied).isdisjoint(inner) else None


@dataclass
class Ends:
    """The bounds of `loop`, to which the dynamic conditions of its body may add."""

    loop: str
    all_loops: Sequence[str]
    fixed_start: bool
    lower: list[Expr] = field(default_factory=list)
    upper: list[Expr] = field(default_factory=list)

    def take_from(self, pieces: list[Guarded]) -> tuple[tuple[Expr, ...], list[Guarded]]:
        """Turn the leading dynamic conditions of all pieces into bounds, or guards for the loop.

        Gives those guards, and the pieces without what was taken.
        """
        outside: list[Expr] = []
        taken: list[Expr] = []
        for condition in pieces[0].dynamic:
            if not all(condition in p.dynamic for p in pieces) or not is_stable(condition, pieces):
                break
            bound = as_bound(condition, self.loop)
            if self.loop in free_variables(condition) and (
                bound is None or (self.fixed_start and not bound[0])
            ):
                continue
            if not self._may_read_early(condition, pieces):
                break
            if bound is None:
                outside.append(condition)
            else:
                (self.upper if bound[0] else self.lower).append(bound[1])
            taken.append(condition)
        return tuple(outside), [without(piece, taken) for piece in pieces]

    def _may_read_early(self, condition: Expr, pieces: list[Guarded]) -> bool:
        """Whether `condition` may, or must, be evaluated before the guards inside the loop."""
        if not (self.lower and self.upper and accesses(condition)):
            return True
        is_bound = any(as_bound(condition, loop) for loop in self.all_loops)
        return is_bound and not any(piece.conditions for piece in pieces)

    def cover(
        self, under: Sequence[Instances], pieces: list[Guarded], varying: Set[str] = frozenset()
    ) -> None:
        """Fill a missing end from conditions that mention inner loops too, as after a split.

        The end will mention no variable or array that is `varying`.
        """
        if self.lower and self.upper:
            return
        first, *others = (self._implied(own, pieces, varying) for own in under)
        for upper, value in first:
            end = self.upper if upper else self.lower
            if not end and all((upper, value) in other for other in others):
                end.append(value)

    def _implied(
        self, own: Instances, pieces: list[Guarded], varying: Set[str]
    ) -> list[tuple[bool, Expr]]:
        inner = [*own.dims[own.dims.index(self.loop) + 1 :], *(n for n in own.dims if n in varying)]
        ids = {loop: value for loop, value in own.hardware.items() if loop in varying}
        relaxed = (
            _relaxed(substitute(c, ids), own, inner)
            for c in own.dynamic
            if is_stable(c, pieces) and varying.isdisjoint(read.name for read in accesses(c))
        )
        return [bound for c in relaxed if c and (bound := as_bound(c, self.loop))]

    def is_implied(self, condition: Expr) -> bool:
        """Whether `condition` is one of the ends."""
        bound = as_bound(condition, self.loop)
        return bound is not None and bound[1] in (self.upper if bound[0] else self.lower)

    def bounds(self) -> tuple[Expr, Expr]:
        """The first and last value."""
        if not (self.lower and self.upper):
            raise CodegenError(
                f"The bounds of {self.loop!r} are read from data. For that, all statements in the "
                "loop must have the same bounds and leave them unchanged. If it needs a barrier, "
                "they must also be the same for all work items of a group."
            )
        return extremum("max", self.lower), extremum("min", self.upper)
