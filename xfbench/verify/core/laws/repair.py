"""The law of repair: a sum that is rescaled as a running value changes equals a plain sum.

    r = r0;  acc = 0
    for turn:  new = max(r, ...);  acc = acc*H;  acc = acc + F(new);  r = new
    total = acc*G

If `F(r)*H = F(new)`, then after each turn `acc` is the sum of `F(r)` over all terms so far. If also
`F(r)*G = T`, then `total` is the sum of `T`. `r` cannot be NaN, and cannot fall below `r0`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from xfbench.ir.affine import is_affine_condition, simplify
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import (
    TRUE,
    ZERO,
    Access,
    Binary,
    Call,
    Const,
    Constraint,
    Expr,
    Reduce,
    Select,
    compare,
    operation,
)
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.laws import Repair
from xfbench.ir.statement import Assignment, Separator, Statement
from xfbench.ir.traverse import (
    accesses,
    free_variables,
    reductions,
    rename_reduction_loops,
    rewrite,
    walk,
)
from xfbench.ir.tree import positions, shared_depth
from xfbench.poly.bounds import symbolic_range
from xfbench.poly.relations import variables
from xfbench.poly.sets import domain_set
from xfbench.verify.core.laws import require
from xfbench.verify.core.laws.algebra import Algebra, is_at_most_one

_SHAPE = "its statements do not have the form of a repaired sum"


def _read(*exprs: Expr) -> set[str]:
    return {access.name for expr in exprs for access in accesses(expr)}


def _is_zero(expr: Expr) -> bool:
    return isinstance(expr, Const) and expr.value == 0


def _scaling(statement: Assignment, cell: Access) -> tuple[Expr, Expr]:
    """The `factor` and `test` of `cell*factor if test else 0`."""
    value: Expr = statement.value
    test: Expr = TRUE
    if isinstance(value, Select) and _is_zero(value.otherwise):
        test, value = value.condition, value.then
    require(isinstance(value, Binary) and (value.op, value.left) == ("*", cell), _SHAPE)
    assert isinstance(value, Binary)
    return value.right, test


def _tests_for_zero(test: Expr, cell: Access) -> bool:
    return test == compare(cell, "!=", Const(0.0, cell.dtype, ZERO))


class _Repaired:
    def __init__(self, kernel: Kernel, law: Repair) -> None:
        self.kernel, self.law, self.assumptions = kernel, law, list[str]()
        self.statements = [kernel.assignment(key) for key in law.statements]
        self.start, self.rescale, self.update, self.advance, self.end = self.statements
        self.cell, self.old, self.new = self.start.target, self.advance.target, self.advance.value
        self.places, self.depth = positions(kernel.statements), len(self.advance.nest)
        value = self.update.value
        require(isinstance(value, Binary) and (value.op, value.left) == ("+", self.cell), _SHAPE)
        assert isinstance(value, Binary)
        is_sum = isinstance(value.right, Reduce) and value.right.op == "sum"
        block = value.right if is_sum else Reduce("sum", (), (), value.right)
        assert isinstance(block, Reduce)
        loops = [loop for loop in self.update.loops if loop not in self.start.nest]
        self.terms = Reduce(
            "sum", (*loops, *block.loops), (*self.update.domain, *block.domain), block.body
        )

    def _in_loop(self, statement: Statement) -> bool:
        ours, theirs = self.places[statement.id], self.places[self.advance.id]
        return len(ours) > self.depth and ours[: self.depth] == theirs[: self.depth]

    def _written(self, statements: Iterable[Statement]) -> set[str]:
        return {target.name for statement in statements for target in statement.writes}

    def check_loops(self) -> None:
        """Each cell is started, rescaled before the terms of each turn, and finished."""
        kernel, start, end, advance = self.kernel, self.start, self.end, self.advance
        rows, turn, own = advance.nest[:-1], advance.nest[-1:], start.nest[self.depth - 1 :]
        order = [kernel.statements.index(statement) for statement in self.statements]
        following = kernel.statements[order[-1] + 1 :][:1]
        in_turns = {c for c in advance.conditions if free_variables(c).intersection(turn)}
        users = [s for s in kernel.statements if self.cell.name in _read(*s.expressions)]
        require(
            turn
            and order == sorted(set(order))
            and users == [start, self.rescale, self.update, end]
            and start.target == self.rescale.target == self.update.target
            and end.target.name != self.cell.name
            and kernel.arrays[self.cell.name].temporary
            and self.cell.dtype.is_float
            and _is_zero(start.value)
            and self.cell.indices == variables(own)
            and start.nest == start.loops == end.loops == (*rows, *own)
            and self.update.nest[: len(self.update.loops)] == self.update.loops
            and self.rescale.nest == self.rescale.loops == (*rows, *turn, *own)
            and {*self.rescale.loops} <= {*self.update.loops}
            and self.update.loops[: self.depth] == advance.loops == advance.nest
            and self._in_loop(self.rescale)
            and self._in_loop(self.update)
            and self.places[start.id][: len(rows)] == self.places[end.id][: len(rows)]
            and not any(shared_depth(end, other) > len(rows) for other in following)
            and {*advance.conditions} - in_turns <= {*start.conditions} == {*end.conditions}
            and {*start.conditions, *in_turns} == {*self.rescale.conditions}
            and {*self.rescale.conditions} <= {*self.update.conditions}
            and all(is_affine_condition(c.expr, kernel.integers) for c in self.terms.domain),
            _SHAPE,
        )

    def least_value(self) -> float:
        """What the running value starts from and never falls below; for a minimum, `-inf`."""
        old, new, kernel = self.old, self.new, self.kernel
        require(isinstance(new, Access) and not old.indices and not new.indices, _SHAPE)
        assert isinstance(new, Access)
        writers = [*kernel.writers(old.name), *kernel.writers(new.name)]
        require(len(writers) == 3 and writers[1] == self.advance, _SHAPE)
        first, _, step = writers
        require(
            step.target == new
            and isinstance(step.value, Call)
            and operation(step.value) in ("min", "max")
            and step.value.args[0] == old
            and (step.loops, step.conditions) == (self.advance.loops, self.advance.conditions)
            and self._in_loop(step)
            and self.places[step.id][self.depth] < self.places[self.rescale.id][self.depth]
            and not self._in_loop(first)
            and isinstance(first.value, Const)
            and isinstance(first.value.value, float)
            and math.isfinite(first.value.value),
            f"`{old}` is not a running maximum or minimum that starts from a finite number",
        )
        assert isinstance(first.value, Const)
        return first.value.value.real if operation(step.value) == "max" else -math.inf

    def check_algebra(self, inside: set[str]) -> None:
        """The two identities, in values that stay the same from the first turn to the end."""
        kernel, cell, old, new = self.kernel, self.cell, self.old, self.new
        (step, test), (last, final_test) = (_scaling(s, cell) for s in (self.rescale, self.end))
        term, final = self.terms.body, self.law.term
        span = slice(kernel.statements.index(self.advance), kernel.statements.index(self.end) + 1)
        late = self._written(s for s in kernel.statements[span] if not self._in_loop(s))
        require(
            old.name not in late
            and (test == TRUE or _tests_for_zero(test, cell))
            and _read(term).isdisjoint({*late, old.name, cell.name})
            and _read(step).isdisjoint({*late, *inside} - _read(old, new))
            and _read(last).isdisjoint(inside - {old.name})
            and _read(final).isdisjoint({*_read(old, new, cell), *late.intersection(inside)})
            and final.dtype is cell.dtype
            and free_variables(step).isdisjoint(self.terms.loops)
            and not any(_read(old, new) & _read(r) for e in (term, step) for r in reductions(e)),
            _SHAPE,
        )
        before = rewrite(term, lambda node: old if node == new else node)
        scales = {old, new, *accesses(step), *accesses(last)}
        terms, factors = Algebra(scales), Algebra()
        for factor, wanted in ((step, term), (last, final)):
            factors.normal(factor)
            require(
                Algebra(scales).normal(before * factor) == terms.normal(wanted),
                f"`{before}` times `{factor}` is not `{wanted}`",
            )
        least = self.least_value()
        divisors = {old, new} if least > 0 else set()
        require(
            factors.atoms <= {*terms.atoms, old, new}
            and factors.divisors <= terms.divisors - {old, new} | divisors
            and terms.divisors & {old, new} <= divisors,
            f"the factors of `{cell.name}` may be infinite where its terms are not",
        )
        self.assumptions.append(
            f"the running value `{old.name}` stays finite, and no term overflows against it"
        )
        if not is_at_most_one(step, *((old, new) if least > -math.inf else (new, old))):
            # The first factor may then be infinite, and a later one would bring back what is lost.
            require(test != TRUE, f"`{cell.name}` is rescaled while it has no terms")
            self.assumptions.append(
                f"no term underflows against `{old.name}` where the original's does not"
            )
        self.assumptions += [
            f"the terms of `{cell.name}` may be rounded to {to} before they get their final scale"
            for to in sorted(terms.roundings)
        ]
        if not _tests_for_zero(final_test, cell):
            # With no term, the last factor may be infinite.
            dims, is_affine = self.end.loops, is_affine_condition(final_test, kernel.integers)
            tested = domain_set(kernel, dims, (*self.end.domain, Constraint(final_test)))
            some = domain_set(kernel, dims, self.terms.domain, self.terms.loops)
            masks = (x for x in walk(term) if isinstance(x, Select) and new in accesses(x))
            require(
                is_affine and tested <= some <= tested and not any(masks),
                f"`{cell.name}` is scaled where it has no terms",
            )

    def plain(self) -> Kernel:
        """The kernel with one plain sum at the end, of values that the loop has saved."""
        kernel, update = self.kernel, self.update
        inside = self._written(filter(self._in_loop, kernel.statements))
        self.check_loops()
        self.check_algebra(inside)
        names, ids = kernel.names(), {statement.id for statement in kernel.statements}
        scope = (*update.loops, *self.terms.loops)
        nest = tuple(loop for loop in update.nest if loop in scope)
        dims = nest[self.depth - 1 :]
        ranges = (symbolic_range(domain_set(kernel, [n], self.terms.domain, nest)) for n in dims)
        shape = tuple(simplify(ends[1] + 1) if ends else ZERO for ends in ranges)
        arrays, saved, saves = dict(kernel.arrays), dict[Expr, Expr](), list[Statement]()
        for read in dict.fromkeys(a for a in accesses(self.law.term) if a.name in inside):
            name = fresh_name(f"{read.name}_saved", names)
            arrays[name] = Array(name, shape, read.dtype, temporary=True, space=Space.GLOBAL)
            saved[read] = cell = arrays[name].at(*variables(dims))
            saves.append(Assignment(fresh_name(name, ids), nest, self.terms.domain, cell, read))
        body = rewrite(self.law.term, lambda node: saved.get(node, node))
        domain = tuple(c for c in self.terms.domain if c.expr not in self.end.conditions)
        total = replace(self.terms, domain=domain, body=body, labels=self.law.labels)
        total = rename_reduction_loops(total, {n: fresh_name(n, names) for n in total.loops})
        changed: dict[str, Sequence[Statement]] = {
            s.id: [Separator(s.id, s.loops, s.domain)] for s in (self.start, self.rescale, update)
        }
        changed[update.id] = [*saves, *changed[update.id]]
        changed[self.end.id] = [self.end.with_value(total)]
        statements = (new for s in kernel.statements for new in changed.get(s.id, [s]))
        return replace(kernel, statements=tuple(statements), arrays=arrays)


def unrepaired(kernel: Kernel, law: Repair) -> tuple[Kernel, list[str]]:
    """A kernel with a plain sum, and the assumptions on which it equals `kernel`.

    Raises:
        Unlawful: The law does not apply.
    """
    repaired = _Repaired(kernel, law)
    return repaired.plain(), repaired.assumptions
