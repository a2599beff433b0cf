"""One pass over a row, block by block, that forms a maximum and repairs the sums that need it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xfbench.ir.affine import is_affine_condition, simplify, tidy
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import (
    Access,
    Call,
    Cast,
    Const,
    Constraint,
    Expr,
    Reduce,
    Select,
    Var,
    all_of,
    combine,
    compare,
    in_range,
    is_operation,
    neutral,
)
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.laws import Repair
from xfbench.ir.operators import COMBINERS
from xfbench.ir.statement import Assignment, Separator
from xfbench.ir.steps import notice
from xfbench.ir.traverse import (
    accesses,
    children,
    contains,
    free_variables,
    map_children,
    reductions,
    substitute,
    walk,
)
from xfbench.ir.types import DType
from xfbench.poly.relations import variables
from xfbench.poly.sets import domain_set, from_set, irredundant, relaxed
from xfbench.transforms import placement
from xfbench.transforms.memory.privatizing import loop_extent
from xfbench.transforms.stages.alignment import Rows
from xfbench.transforms.stages.closed_forms import unshadowed
from xfbench.transforms.stages.repairs import (
    NoRepair,
    Separation,
    divides,
    exponentials,
    follows,
    is_magnitude,
    only_shrinks,
)
from xfbench.transforms.stages.stage import renamed_loops

Domain = tuple[Constraint, ...]


@dataclass(frozen=True)
class _Sum:
    """A repaired sum, and the `factor` by which it is rescaled."""

    cell: Access
    factor: Expr
    law: Repair


class OnlinePass:
    """Builds the one pass over a row, from the closed forms of what the row leaves behind.

    Attributes:
        before, inside, after: The statements ahead of the loop over blocks, in it, and behind it.
    """

    def __init__(
        self, rows: Rows, first: Assignment, reference: Reduce, loop: str, block: int
    ) -> None:
        self.kernel, self.outer, self.reference = rows.kernel, rows.outer, reference
        self.names, self.ids = self.kernel.names(), {s.id for s in self.kernel.statements}
        self.arrays, self.place = dict(self.kernel.arrays), first.place
        self.known = {*self.outer, *self.kernel.sizes, *self.kernel.scalars}
        self.domain = self._bounds(first.domain, self.outer, first.loops, ())
        self.turn = fresh_name(f"{loop}_outer", self.names)
        self.inner = (fresh_name(f"{loop}_inner", self.names),) * (block > 1)
        self.column = simplify(block * Var(self.turn) + (Var(self.inner[0]) if self.inner else 0))
        self.block = block
        within = (c for name in self.inner for c in in_range(Var(name), 0, block))
        self.columns = self._at_column(reference).domain + self.kernel.new_constraints(within)
        self.in_turn = self._bounds(
            (*self.domain, *self.columns), (*self.outer, self.turn), self.inner, self.domain
        )
        self.before, self.inside, self.after = (
            list[Assignment](),
            list[Assignment](),
            list[Assignment](),
        )
        self.results: dict[Expr, Expr] = {}
        self.late, self.sums = set[str](), list[_Sum]()
        self.updates: list[Assignment] = []
        self.ends: dict[str, Assignment] = {}

        self.score = self._at_column(reference).body
        self.tile = self._early(self.score)
        if not isinstance(self.tile, Access):
            self.tile = self._tile("score", self.tile, self.inside)
            # In a loop of its own, a contraction can be tiled.
            own = {name: fresh_name(f"{loop}_score", self.names) for name in self.inner}
            self.inside[-1] = renamed_loops(self.inside[-1], own)
        self.is_max = COMBINERS[reference.op] == "max"
        self.top = self.results[reference] = self._plain(
            replace(self._at_column(reference), body=self.tile)
        )
        self.running = self.inside[-1].target
        self.old, self.new = (self._array(name, reference.dtype) for name in ("base", "next_base"))

    def _bounds(
        self, domain: Domain, loops: Sequence[str], others: Sequence[str], given: Domain
    ) -> Domain:
        """The conditions on `loops` for `domain` to hold for some of the `others`."""
        points = irredundant(
            relaxed(domain_set(self._with_loops(*loops, *others), loops, domain, others))
        )
        context = domain_set(self._with_loops(*loops), loops, given)
        return self.kernel.new_constraints(from_set(points, loops, context))

    def _with_loops(self, *loops: str) -> Kernel:
        """A kernel in which these names count as loops."""
        return replace(self.kernel, statements=(Separator("", loops, ()),))

    def _at_column(self, reduction: Reduce) -> Reduce:
        """The reduction in terms of the block, and the place in it."""
        values, names = (
            {reduction.loops[0]: self.column},
            {*self.kernel.integers, self.turn, *self.inner},
        )
        moved = map_children(reduction, lambda child: tidy(substitute(child, values), names))
        assert isinstance(moved, Reduce)
        return replace(moved, loops=self.inner)

    def _array(
        self, base: str, dtype: DType, loops: Sequence[str] = (), shape: Sequence[Expr] = ()
    ) -> Access:
        name = fresh_name(base, self.names)
        self.arrays[name] = Array(name, tuple(shape), dtype, temporary=True, space=Space.AUTO)
        return self.arrays[name].at(*variables(loops))

    def statement(
        self, role: str, cell: Access, value: Expr, loops: Sequence[str] = (), domain: Domain = ()
    ) -> Assignment:
        """A statement for each row, and in these further loops."""
        nest, key = (*self.outer, *loops), fresh_name(f"{cell.name}_{role}", self.ids)
        domain = (*self.domain, *(self.in_turn if self.turn in loops else ()), *domain)
        made = Assignment(key, nest, domain, cell, cell, role=role, place=self.place)
        return made.with_value(unshadowed(value, nest, self.names))

    def _tile(self, name: str, value: Expr, into: list[Assignment]) -> Access:
        """Keep a value for each column of the block."""
        cell = self._array(name, value.dtype, self.inner, [Const(self.block)] * len(self.inner))
        into.append(self.statement("tile", cell, value, (self.turn, *self.inner), self.columns))
        return cell

    def _early(self, expr: Expr) -> Expr:
        """`expr` with the reductions that are the same for the whole row computed ahead."""
        if not (isinstance(expr, Reduce) and free_variables(expr) <= self.known):
            return map_children(expr, self._early)
        if expr not in self.results:
            value = map_children(expr, self._early)
            self.results[expr] = cell = self._array(f"row_{expr.op}", expr.dtype)
            self.before.append(self.statement("value", cell, value))
        return self.results[expr]

    def _update(
        self, cell: Access, terms: Reduce, loops: Sequence[str] = (), domain: Domain = ()
    ) -> Assignment:
        """Take in the terms of a block: as a reduction, unless the cell has loops to go inside."""
        if self.inner and not loops:
            block = replace(terms, domain=self.columns)
            return self.statement("update", cell, combine(terms.op, cell, block), [self.turn])
        value, nest = combine(terms.op, cell, terms.body), (self.turn, *self.inner, *loops)
        made = self.statement("update", cell, value, nest, (*domain, *self.columns))
        return replace(made, labels=terms.labels)

    def _late(self, name: str, value: Expr) -> Access:
        cell = self._array(name, value.dtype)
        self.after.append(self.statement("value", cell, value))
        self.late.add(cell.name)
        return cell

    def _plain(self, terms: Reduce) -> Access:
        """A reduction that needs no repair."""
        cell = self._array(
            f"running_{COMBINERS[terms.op] if terms.op[:3] == 'nan' else terms.op}", terms.dtype
        )
        self.before.append(self.statement("init", cell, neutral(terms.op, terms.dtype)))
        self.inside.append(self._update(cell, terms))
        return self._late(f"row_{terms.op}", cell)

    def _is_reference(self, expr: Expr) -> bool:
        """Whether this is the maximum, but for a NaN or a bound that may take its place."""
        if isinstance(expr, Select):
            is_nan = isinstance(expr.then, Const) and expr.then.value != expr.then.value
            return is_nan and self._is_reference(expr.otherwise)
        match expr:
            case Cast(wide, Cast(narrow, operand)) if narrow.is_half and wide is operand.dtype:
                # The running value is not rounded: its start would become 0 or infinite.
                return self._is_reference(operand)
        if is_operation(expr, "max" if self.is_max else "min"):
            others = [part for part in children(expr) if not self._is_reference(part)]
            return len(others) == 1 and free_variables(others[0]) <= self.known
        return expr == self.top

    def _runs_along(self, reduction: Reduce) -> bool:
        """Whether a reduction has the columns of the maximum."""
        if len(reduction.loops) > 1 or reduction.op not in COMBINERS:
            return False
        loops = (*self.outer, self.turn, *self.inner)
        own, kernel = self._at_column(reduction).domain, self._with_loops(*loops)
        if not all(is_affine_condition(c.expr, kernel.integers) for c in own):
            return False
        ours, theirs = (
            domain_set(kernel, loops, (*self.domain, *each))
            for each in (own, self._at_column(self.reference).domain)
        )
        return ours <= theirs <= ours

    def lifted(self, expr: Expr, scope: Domain) -> Expr:
        """`expr` with the results of the pass for the reductions that it can take over."""
        if not isinstance(expr, Reduce):
            return (
                self.tile
                if expr == self.score
                else map_children(expr, lambda e: self.lifted(e, scope))
            )
        if expr == self.score:
            return self.tile
        if expr not in self.results:
            self.results[expr] = self._result(expr, scope)
        return self.results[expr]

    def _result(self, reduction: Reduce, scope: Domain) -> Expr:
        loops = sorted(free_variables(reduction) - self.known)
        inside = (*scope, *reduction.domain)
        if {self.turn, *self.inner}.isdisjoint(loops) and self._runs_along(reduction):
            terms = self._at_column(reduction)
            terms = replace(terms, body=self.lifted(terms.body, scope))
            is_late = any(access.name in self.late for access in accesses(terms.body))
            if not (is_late or loops):
                return self._plain(terms)
            if is_late and reduction.op == "sum" and reduction.dtype.is_float:
                try:
                    return self._repaired(terms, loops, scope)
                except NoRepair as error:
                    notice(f"A sum keeps a pass of its own: no factor repairs `{error.args[0]}`.")
        whole = replace(reduction, body=self.lifted(reduction.body, inside))
        return whole if loops else self._late(f"row_{whole.op}", whole)

    def _stays_in_range(self, term: Expr, factor: Expr) -> bool:
        """Whether one running value can keep this term, and those of earlier sums, near 1."""
        old, new, score = self.old, self.new, self.score
        factors = [factor, *(each.factor for each in self.sums)]
        if any(divides(each, old, new) for each in factors):
            is_signed_mask = contains(score, Select) and not is_magnitude(score)
            if not self.is_max or is_signed_mask or any(exponentials(f, new) for f in factors):
                return False
        return follows(term, new, score, self.tile)

    def _largest_magnitude(self) -> Access:
        """What a quotient is formed against: a maximum of signed scores may yet be far below."""
        if is_magnitude(self.score):
            return self.running
        cell, size = self._array("running_size", self.old.dtype), Call("abs", (self.tile,))
        self.before.append(self.statement("init", cell, Const(0.0, cell.dtype)))
        self.inside.append(self._update(cell, Reduce("max", self.inner, self.columns, size)))
        return cell

    def _repaired(self, terms: Reduce, free: Sequence[str], scope: Domain) -> Expr:
        kernel, columns = self.kernel, (self.turn, *self.inner)
        totals = [end.target.name for end in self.ends.values()]
        varying = (*columns, *(n for r in reductions(terms.body) for n in r.loops))
        parts = Separation(self._is_reference, self.late, totals, varying, self.old, self.new)
        body = terms.body
        term, last = parts.factor(body)
        again = replace(parts, is_reference=lambda node: node == self.new, late=[self.new.name])
        factor = again.factor(term)[1] if term else None
        in_tile = not self.inner and any(self.tile in accesses(x) for x in (last, factor) if x)
        if not (term and last and factor) or in_tile or not self._stays_in_range(term, factor):
            raise NoRepair(body)
        # The sum gets loops of its own, from 0, for those that it stands in.
        own = tuple(
            c
            for c in scope
            if free_variables(c.expr) & {*free} and free_variables(c.expr) <= {*free, *self.known}
        )
        holder = Separator("", (*self.outer, *free), (*self.domain, *own))
        ranges = [loop_extent(kernel, [holder], loop) for loop in free]
        loops = tuple(fresh_name(f"{loop}_sum", self.names) for loop in free)
        values = {
            old: simplify(Var(new) + start)
            for old, new, (start, _) in zip(free, loops, ranges, strict=True)
        }
        names = {*kernel.integers, *columns, *loops}

        def moved(expr: Expr) -> Expr:
            return tidy(substitute(expr, values), names)

        domain = tuple(replace(c, expr=moved(c.expr)) for c in own)
        shape = [extent for _, extent in ranges]
        cell, total = (
            self._array(name, terms.dtype, loops, shape) for name in ("running_sum", "row_sum")
        )
        term, last, factor, zero = (
            moved(term),
            moved(last),
            moved(factor),
            neutral("sum", terms.dtype),
        )
        is_used = compare(cell, "!=", zero)
        start = self.statement("init", cell, zero, loops, domain)
        scaled = (
            cell * factor
            if only_shrinks(factor, self.old, self.new, self.is_max)
            else Select(is_used, cell * factor, zero)
        )
        rescale = self.statement("rescale", cell, scaled, (self.turn, *loops), domain)
        update = self._update(cell, replace(terms, body=term), loops, domain)
        # Where there is no term, the last factor is infinite.
        some = self._bounds((*self.domain, *self.columns), self.outer, columns, self.domain)
        is_masked = any(isinstance(x, Select) and self.new in accesses(x) for x in walk(term))
        test = is_used if is_masked else all_of(c.expr for c in some)
        end = self.statement(
            "value",
            total,
            Select(test, cell * last, zero) if some or is_masked else cell * last,
            loops,
            domain,
        )
        self.before.append(start)
        self.updates += [rescale, update]
        self.after.append(end)
        self.ends[end.id] = end
        self.late.add(total.name)
        law = Repair((start.id, rescale.id, update.id, "", end.id), moved(body), terms.labels)
        self.sums.append(_Sum(cell, factor, law))
        places = (
            simplify(Var(loop) - start) for loop, (start, _) in zip(free, ranges, strict=True)
        )
        return replace(total, indices=tuple(places))

    def finished(self) -> tuple[list[Assignment], list[Repair]]:
        """The statements of the pass, and the law for each sum."""
        dtype, old, new = self.old.dtype, self.old, self.new
        limits = dtype.limits
        # A finite start keeps `inf - inf` out of the first factor, and of masked blocks.
        value, name = (limits.min, "lowest") if self.is_max else (limits.max, "highest")
        running = self.running
        if any(divides(each.factor, old, new) for each in self.sums):
            value, name, running = limits.tiny, "tiniest", self._largest_magnitude()
        first = self.statement("init", old, Const(float(value), dtype, Var(name)))
        larger = Call("max" if self.is_max else "min", (old, running))
        step = self.statement("value", new, larger, [self.turn])
        advance = self.statement("advance", old, new, [self.turn])
        laws = [
            replace(law, statements=(*law.statements[:3], advance.id, law.statements[4]))
            for law in (each.law for each in self.sums)
        ]
        return [first, *self.before, *self.inside, step, *self.updates, advance, *self.after], laws

    def with_shared_parts(self, kernel: Kernel) -> Kernel:
        """Compute once what several sums, or all the elements of one, have in common."""
        if len(self.sums) == 1 and not self.sums[0].cell.indices:
            return kernel
        known, helpers = {*self.known, self.turn, *self.inner}, list[Assignment]()
        cells: dict[Expr, Expr] = {}

        def shared(expr: Expr) -> Expr:
            if self.new not in accesses(expr) or expr == self.new:
                return expr
            is_cell = any(each.cell in accesses(expr) for each in self.sums)
            is_wide = isinstance(expr, Cast) and expr.operand.dtype.is_half
            if is_cell or is_wide or isinstance(expr, Reduce) or not free_variables(expr) <= known:
                return map_children(expr, shared)
            if expr not in cells and self.old in accesses(expr):
                cells[expr] = cell = self._array("repair", expr.dtype)
                helpers.append(self.statement("value", cell, expr, [self.turn]))
            elif expr not in cells:
                cells[expr] = self._tile("weight", expr, helpers)
            return cells[expr]

        updates = [kernel.assignment(statement.id) for statement in self.updates]
        kernel = kernel.with_statements([s.with_value(shared(s.value)) for s in updates])
        place = placement.index_of(kernel, updates[0].id)
        statements = (*kernel.statements[:place], *helpers, *kernel.statements[place:])
        return replace(
            kernel,
            statements=statements,
            arrays={
                **kernel.arrays,
                **{s.target.name: self.arrays[s.target.name] for s in helpers},
            },
        )
