"""A prefix sum along a split loop: each tile scans its own terms, and starts from a carry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xfbench.ir.affine import simplify
from xfbench.ir.arrays import Array
from xfbench.ir.expr import Constraint, Expr, Reduce, Var, combine, compare
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand
from xfbench.ir.statement import Assignment
from xfbench.ir.steps import notice
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, Mode, is_hardware
from xfbench.ir.traverse import accesses, free_variables, reductions, rewrite, substitute
from xfbench.poly.accesses import Iterations, operations
from xfbench.poly.dependences import alike, ordered
from xfbench.poly.relations import Points
from xfbench.poly.sets import domain_set, from_set, make_map, split_domain
from xfbench.transforms import placement
from xfbench.transforms.memory.privatizing import loop_extent
from xfbench.transforms.memory.storage import with_arrays


@dataclass(frozen=True)
class Carried:
    """The kernel with tiles' `totals` and their `carries`, which are a prefix sum themselves."""

    kernel: Kernel
    totals: str
    carries: str


def with_carry(kernel: Kernel, statement: Assignment, only: str | None) -> Carried | None:
    """Take the terms of earlier tiles out of the first prefix sum that spans several tiles."""
    own = Iterations.of(statement)
    for node, at in operations(statement):
        if isinstance(node, Reduce) and at == own and not reductions(node.body):
            bounding = {name for c in node.domain for name in free_variables(c.expr)}
            bounding -= free_variables(expand(node.body, kernel))
            sweeps = [loop for loop in statement.loops if loop in bounding]
            spans = len(sweeps) > 1 or any(kernel.tags.get(n) in GROUP_AXES for n in sweeps)
            is_asked = spans and only in (None, *sweeps)
            if is_asked and (found := _Tiles(kernel, statement, node, sweeps).carried()):
                return found
    return None


class _Tiles:
    """A reduction whose range follows `sweeps`. The first of those counts the tiles."""

    def __init__(
        self, kernel: Kernel, statement: Assignment, reduction: Reduce, sweeps: Sequence[str]
    ) -> None:
        self.kernel, self.statement, self.reduction = kernel, statement, reduction
        self.tile, *self.within = sweeps
        self.loops = tuple(loop for loop in statement.loops if loop not in self.within)
        self.dims = (*statement.loops, *reduction.loops)
        self.taken = kernel.names()

    def _terms(self, free: Sequence[str], earlier: str | None = None) -> Points:
        """The terms at any values of the loops `free`, in an `earlier` iteration of that loop."""
        terms = domain_set(self.kernel, self.dims, (*self.statement.domain, *self.reduction.domain))
        values = [None if name in (*free, earlier) else Var(name) for name in self.dims]
        others = make_map(self.dims, values, ())
        if earlier:
            others = ordered(others, alike([self.dims.index(earlier)]), 0)
        return terms.apply(others)

    def _domain(self, loops: Sequence[str]) -> tuple[Constraint, ...]:
        """Where in `loops` the statement has instances."""
        points = domain_set(self.kernel, loops, self.statement.domain, self.statement.loops)
        return self.kernel.new_constraints(
            from_set(points, loops, domain_set(self.kernel, loops, ()))
        )

    def _narrowed(self, terms: Points, domain: Sequence[Constraint]) -> Reduce:
        given = domain_set(self.kernel, self.dims, domain)
        tests = self.kernel.new_constraints(from_set(terms, self.dims, given))
        return replace(self.reduction, domain=tests)

    def carried(self) -> Carried | None:
        kernel, statement, reduction = self.kernel, self.statement, self.reduction
        tags = [kernel.tags.get(loop) for loop in reduction.loops]
        if (
            split_domain((*statement.domain, *reduction.domain), kernel)[1]
            or any(tag not in (None, Mode.UNROLL) for tag in tags)
            or statement.nest[: len(statement.loops)] != statement.loops
        ):
            return None
        before = self._terms(self.within, self.tile)
        shared = before & domain_set(kernel, self.dims, statement.domain)
        if shared.empty or not shared <= self._terms(()):
            return None
        stop = next(
            depth
            for depth, loop in enumerate(statement.nest)
            if loop == self.tile or is_hardware(kernel.tags.get(loop))
        )
        outer = statement.nest[:stop]
        run = placement.run_inside(kernel, placement.index_of(kernel, statement.id), outer)
        read = {access.name for access in accesses(expand(reduction.body, kernel))}
        for writer in (kernel.statements[n] for n in placement.writers(kernel, read) if n in run):
            notice(f"{writer.id!r} writes the terms in the same loops, so each tile sums anew.")
            return None
        return self._built(before, outer, run.start)

    def _total(self, before: Points) -> Expr:
        """A tile's own terms. If work items share the tile, they add them up in a tree."""
        items = [loop for loop in self.within[:1] if self.kernel.tags.get(loop) in LOCAL_AXES]
        if not items:
            return self._narrowed(self._terms(self.within) - before, self._domain(self.loops))
        item, rest = items[0], self.within[1:]
        domain = self._domain([loop for loop in self.statement.loops if loop not in rest])
        share = self._narrowed(self._terms(rest) - self._terms(rest, item) - before, domain)
        name = fresh_name(f"{item}_total", self.taken)
        self.kernel = replace(self.kernel, tags={**self.kernel.tags, name: self.kernel.tags[item]})
        bounds = _renamed([c for c in domain if item in free_variables(c.expr)], item, name)
        return Reduce(share.op, (name,), bounds, substitute(share, {item: Var(name)}))

    def _built(self, before: Points, outer: Sequence[str], place: int) -> Carried:
        statement, reduction, tile = self.statement, self.reduction, self.tile
        indexing = [loop for loop in self.loops if loop not in outer]
        ranges = [loop_extent(self.kernel, [statement], loop) for loop in indexing]
        cell = [simplify(Var(n) - start) for n, (start, _) in zip(indexing, ranges, strict=True)]
        shape = tuple(extent for _, extent in ranges)
        totals, carries = (
            Array(fresh_name(f"{tile}_{word}", self.taken), shape, reduction.dtype, True)
            for word in ("totals", "carries")
        )
        scan, earlier = (fresh_name(f"{tile}_{word}", self.taken) for word in ("scan", "earlier"))
        domain = self._domain(self.loops)
        bounds = _renamed([c for c in domain if tile in free_variables(c.expr)], tile, earlier)
        bounds += self.kernel.new_constraints([compare(Var(earlier), "<", Var(tile))])
        so_far = Reduce(
            reduction.op, (earlier,), bounds, substitute(totals.at(*cell), {tile: Var(earlier)})
        )

        def helper(word: str, array: Array, value: Expr) -> Assignment:
            key = placement.fresh_id(self.kernel, f"{statement.id}_{word}")
            made = Assignment(key, self.loops, domain, array.at(*cell), value, role=word)
            return replace(made, place=statement.place).with_value(value)

        total = helper("total", totals, self._total(before))
        carry = helper("carry", carries, so_far).map_exprs(
            lambda e: substitute(e, {tile: Var(scan)})
        )
        carry = replace(carry, nest=(*(n for n in self.loops if n != tile), scan, earlier))
        own = self._narrowed(self._terms(()) - before, statement.domain)
        whole = combine(reduction.op, carries.at(*cell), own)
        value = rewrite(statement.value, lambda node: whole if node == reduction else node)
        kernel = with_arrays(self.kernel, totals, carries)
        kernel = kernel.with_statements([statement.with_value(value)])
        for made in (carry, total):
            kernel = placement.insert_apart(kernel, place, made, outer)
        return Carried(kernel, total.id, carry.id)


def _renamed(domain: Sequence[Constraint], old: str, new: str) -> tuple[Constraint, ...]:
    return tuple(replace(c, expr=substitute(c.expr, {old: Var(new)})) for c in domain)
