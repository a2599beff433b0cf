"""Steps that turn a kernel into plain contractions, one after another, with few operations."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

from xfbench.analysis import dependences
from xfbench.errors import TransformError
from xfbench.ir.affine import is_affine
from xfbench.ir.expr import (
    Access,
    Expr,
    Reduce,
    RuleCall,
    Select,
    Unary,
    Var,
    is_operation,
    operands,
)
from xfbench.ir.instructions import narrowest
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand, expand_statement
from xfbench.ir.statement import Assignment
from xfbench.ir.traverse import accesses, children, contains, free_variables, reductions
from xfbench.poly.accesses import access_relation
from xfbench.poly.sets import split_domain
from xfbench.transforms import placement
from xfbench.transforms.loops.renaming import duplicate_inames
from xfbench.transforms.loops.tagging import untag_inames
from xfbench.transforms.memory.precomputing import precompute
from xfbench.transforms.memory.privatizing import users_of
from xfbench.transforms.memory.storage import temporaries
from xfbench.transforms.reductions.factors import chain_of
from xfbench.transforms.reductions.reshaping import (
    extract_multiplicative_terms_in_sum_reduction_as_subst,
    hoist_invariant_multiplicative_terms_in_sum_reduction,
)
from xfbench.transforms.reductions.updates import as_reduction, update_to_reduction
from xfbench.transforms.rules.substitution import assignment_to_subst, expand_subst, extract_subst
from xfbench.transforms.rules.uses import arguments_of
from xfbench.tuning.contraction.plan import SECTOR_BYTES
from xfbench.tuning.contraction.shape import (
    Contraction,
    constant_extent,
    describe,
    extents_of,
    is_operand,
    operand_nodes,
    order_behind,
    outer_reductions,
)

#: An inner sum of at most this many terms is computed while its tile is fetched.
_SHORT_SUM = 8
#: An operand each element of which is used this often is worth a copy in a better layout.
_REUSE_TO_COPY = 512


def _as_reductions(
    kernel: Kernel, statements: Sequence[Assignment], around: Collection[str]
) -> Kernel:
    for statement in statements:
        indexing = {*free_variables(statement.target), *around}
        loops = [loop for loop in statement.loops if loop not in indexing]
        if kernel.arrays[statement.target.name].temporary:
            # A running total starts afresh in the loops that it shares with its first assignment.
            first = kernel.writers(statement.target.name)[0]
            loops = [loop for loop in loops if loop not in first.loops]
        if loops and as_reduction(kernel, statement):
            kernel = update_to_reduction(kernel, loops, within=f"id:{statement.id}")
    return kernel


def _writes_each_element_once(kernel: Kernel, statement: Assignment) -> bool:
    if not all(is_affine(index, kernel.integers) for index in statement.target.indices):
        return False
    conditions = [c.expr for c in (*kernel.assumptions, *statement.domain)]
    written = access_relation(statement.loops, statement.target.indices, conditions, kernel.sizes)
    return written.reverse.single_valued


def _without_copies(kernel: Kernel) -> Kernel:
    """Read through temporaries that hold copies, or that each iteration overwrites."""
    for name in temporaries(kernel):
        places = placement.writers(kernel, [name])
        readers = [s for s in users_of(kernel, name) if any(a.name == name for a in s.reads)]
        if len(places) != 1 or not readers:
            continue
        writer = expand_statement(kernel.writers(name)[0], kernel)
        overwritten = placement.writers(kernel, {access.name for access in writer.reads})
        last = placement.index_of(kernel, readers[-1].id)
        is_cheap = not writer.reduction_loops or not _writes_each_element_once(kernel, writer)
        if is_cheap and not any(places[0] <= place < last for place in overwritten):
            kernel = assignment_to_subst(kernel, name)
    return expand_subst(kernel) if kernel.rules else kernel


def _require_independent(kernel: Kernel) -> None:
    """Refuse a kernel whose iterations cannot all run at once, one statement after another."""
    for statement in kernel.assignments:
        if not _writes_each_element_once(kernel, statement):
            raise TransformError(
                f"The kernel is no contraction: {statement.id!r} may write an element of "
                f"{statement.target.name!r} more than once."
            )
        if any(split_domain(r.domain, kernel)[1] for r in statement.reductions):
            raise TransformError(
                f"The kernel is no contraction: a bound in {statement.id!r} is read from data."
            )
        place = placement.index_of(kernel, statement.id)
        for read in statement.accesses:
            for writer in kernel.writers(read.name):
                other = placement.index_of(kernel, writer.id)
                shared = placement.shared_between(kernel, other, place)
                if not _same_iteration(read, writer.target, shared):
                    raise TransformError(
                        f"The kernel is no contraction: {statement.id!r} uses `{read}`, which "
                        "another iteration may write."
                    )


def _same_iteration(read: Access, written: Access, loops: Iterable[str]) -> bool:
    """Whether the two touch the same element only in the same iteration of `loops`."""
    agreed = [a for a, b in zip(read.indices, written.indices, strict=True) if a == b]
    alone = [free_variables(index) for index in agreed]
    return read == written or all({loop} in alone for loop in loops)


def _own_loops(kernel: Kernel, ids: Sequence[str], around: Collection[str]) -> Kernel:
    """Give each of these statements loops of its own."""
    for statement in map(kernel.assignment, reversed(ids)):
        others = {loop for s in kernel.assignments if s.id != statement.id for loop in s.nest}
        if shared := [loop for loop in statement.nest if loop in others and loop not in around]:
            kernel = duplicate_inames(kernel, shared, within=f"id:{statement.id}")
    return kernel


def cheapest_elimination(
    factors: Sequence[frozenset[str]], summed: Sequence[str], extents: Mapping[str, int]
) -> list[str]:
    """The summed loops to do first, over only some of the factors; none if that saves little."""

    def volume(parts: Iterable[frozenset[str]]) -> int:
        return math.prod(extents[loop] for loop in frozenset().union(*parts))

    @cache
    def best(
        parts: frozenset[frozenset[str]], loops: tuple[str, ...]
    ) -> tuple[float, tuple[str, ...]]:
        # Doing nothing is preferred, since a further stage has costs besides its operations.
        options: list[tuple[float, tuple[str, ...]]] = [
            (volume(parts) * max(len(parts) - 1, 1), ())
        ]
        for loop in loops:
            inside = frozenset(part for part in parts if loop in part)
            outside = frozenset().union(*(parts - inside))
            inner = tuple(n for n in loops if n not in outside and any(n in p for p in inside))
            rest = tuple(n for n in loops if n not in inner)
            if inner and rest:
                result = frozenset().union(*inside).difference(inner)
                cost = best(inside, ())[0] + best(parts - inside | {result}, rest)[0]
                options.append((1.25 * cost, inner))
        return min(options, key=lambda option: option[0])

    return list(best(frozenset(part for part in factors if part), tuple(summed[:8]))[1])


class _Factorizer:
    """Breaks the sums of products in a kernel into stages."""

    def __init__(self, kernel: Kernel, sizes: Mapping[str, int], around: Sequence[str]) -> None:
        self.kernel, self.sizes, self.around = kernel, sizes, list(around)

    def _sum(self, name: str) -> Reduce | None:
        """The statement's sum, if it has just one that no other reduction holds."""
        statement = self.kernel.assignment(name)
        found = outer_reductions(statement)
        alone = len(set(found)) == 1 and {*reductions(found[0])} == {*statement.reductions}
        return found[0] if alone and found[0].op == "sum" else None

    def _loops(self, expr: Expr) -> frozenset[str]:
        names = free_variables(expand(expr, self.kernel)).intersection(self.kernel.loops)
        return frozenset(names.difference(self.around))

    def _name(self, name: str, factors: Sequence[Expr]) -> tuple[str, list[str]]:
        """Make a rule of some factors. Its parameters follow the memory order of the largest."""
        statement = self.kernel.assignment(name)
        extents = extents_of(self.kernel, statement, self.sizes)
        loops = frozenset().union(*map(self._loops, factors))
        orders = [order_behind(self.kernel, factor, extents) for factor in factors]
        order = max(orders, key=lambda found: math.prod(extents[loop] for loop in found))
        order = tuple(loop for loop in order if loop in loops)
        arguments = [*(n for n in statement.nest if n in loops and n not in order), *order]
        rule = fresh_name("part", self.kernel.names())
        self.kernel = extract_multiplicative_terms_in_sum_reduction_as_subst(
            self.kernel, f"id:{name}", rule, arguments, [str(factor) for factor in factors]
        )
        return rule, arguments

    def _stage(self, name: str, inner: Reduce) -> None:
        """Name an inner sum, and unless it is short, compute all of it beforehand."""
        statement = self.kernel.assignment(name)
        lengths = [constant_extent(self.kernel, statement, loop) for loop in inner.loops]
        rule, arguments = self._name(name, [inner])
        if math.prod(length or _SHORT_SUM + 1 for length in lengths) > _SHORT_SUM:
            self._beforehand(rule, arguments)

    def _beforehand(self, rule: str, arguments: Sequence[str]) -> None:
        stage = placement.fresh_id(self.kernel, rule)
        self.kernel = precompute(
            self.kernel,
            rule,
            arguments,
            precompute_outer_inames=self.around,
            temporary_address_space="global",
            compute_insn_id=stage,
        )
        self.factorize(stage)

    def _one_sum(self, name: str) -> None:
        """Compute all but one of several sums beforehand. The rest is that one's epilogue."""
        statement = self.kernel.assignment(name)
        inner = {part for whole in statement.reductions for part in reductions(whole.body)}
        sums = [whole for whole in dict.fromkeys(statement.reductions) if whole not in inner]
        if any(whole.op != "sum" for whole in sums) or contains(statement.value, Select):
            return
        for whole in sorted(sums, key=lambda whole: len(self._loops(whole)))[:-1]:
            rule = fresh_name("part", self.kernel.names())
            loops = [n for n in statement.loops if n in self._loops(whole)]
            self.kernel = extract_subst(self.kernel, rule, str(whole), loops, within=f"id:{name}")
            self._beforehand(rule, loops)

    def _has_fixed_divisor(self, total: Reduce) -> bool:
        is_quotient = is_operation(total.body, "/")
        return is_quotient and self._loops(children(total.body)[1]).isdisjoint(total.loops)

    def _hides_product(self, total: Reduce) -> bool:
        """Whether its terms are products but for a sign, or of two halves but for a factor."""
        if isinstance(total.body, Unary) and total.body.op == "-":
            return is_operation(total.body.operand, "*")
        factors = chain_of(total.body, "*")
        varying = [f for f in factors if not self._loops(f).isdisjoint(total.loops)]
        halves = all(narrowest(factor).dtype.is_half for factor in varying)
        return halves and len(factors) > len(varying) == 2

    def factorize(self, name: str) -> None:
        self._one_sum(name)
        while total := self._sum(name):
            if self._has_fixed_divisor(total) or self._hides_product(total):
                before, within = self.kernel.fingerprint, f"id:{name}"
                self.kernel = hoist_invariant_multiplicative_terms_in_sum_reduction(
                    self.kernel, list(total.loops), within=within
                )
                if self.kernel.fingerprint != before:
                    continue
            factors = chain_of(total.body, "*")
            if inner := next((factor for factor in factors if isinstance(factor, Reduce)), None):
                self._stage(name, inner)
                continue
            extents = extents_of(self.kernel, self.kernel.statement(name), self.sizes)
            first = cheapest_elimination(list(map(self._loops, factors)), total.loops, extents)
            if not first:
                self._merge(name, factors)
                return
            self.kernel = hoist_invariant_multiplicative_terms_in_sum_reduction(
                self.kernel, first, within=f"id:{name}"
            )

    def _merge(self, name: str, factors: Sequence[Expr]) -> None:
        """Multiply a factor into one that has all its loops, once for each element of that.

        A factor that is computed is named too, so that it is computed as its tile is fetched.
        """
        groups: dict[frozenset[str], list[Expr]] = {}
        for factor in sorted(factors, key=lambda f: -len(self._loops(f))):
            loops = self._loops(factor)
            groups.setdefault(next((key for key in groups if loops <= key), loops), []).append(
                factor
            )
        for group in groups.values() if len(groups) > 1 else ():
            if len(group) > 1 or (accesses(group[0]) and not is_operand(group[0])):
                self._name(name, group)


def _better_fastest(shape: Contraction, number: int, packed: bool) -> str | None:
    """The loop along which an operand had better be contiguous, if it is not."""
    operand = shape.operands[number]
    fastest, summed = operand.order[-1], [n for n in operand.order if n in shape.summed]
    # A tile cannot be long along two summed loops.
    rivals = [other.order[-1] for other in shape.operands[:number] if other.order]
    clash = any(n in shape.summed and n != fastest for n in rivals)
    is_short = shape.extents[fastest] * operand.itemsize < SECTOR_BYTES
    clash = fastest in summed and (clash or is_short or packed)
    return next((n for n in reversed(shape.free) if n in operand.loops), None) if clash else None


def _reordered(kernel: Kernel, shape: Contraction, packed: bool) -> Kernel:
    """Copy first, with another axis fastest, the operands that are used often enough to pay."""
    nodes = operand_nodes(kernel.assignment(shape.statement))
    for number, (node, operand) in enumerate(zip(nodes, shape.operands, strict=True)):
        reuse = shape.volume(list(shape.extents)) // shape.volume(operand.loops)
        plain = isinstance(node, Access) and set(node.indices) == set(map(Var, operand.loops))
        if not (
            plain and len(operand.loops) > 1 and reuse >= _REUSE_TO_COPY and all(shape.sides())
        ):
            continue
        if loop := _better_fastest(shape, number, packed):
            indices = arguments_of(node)
            kernel = precompute(
                kernel,
                str(node),
                list(operand.order),
                within=f"id:{shape.statement}",
                storage_axes=sorted(range(len(indices)), key=lambda n: indices[n] == Var(loop)),
                temporary_name=fresh_name(f"{node.name}_copy", kernel.names()),
                precompute_outer_inames=list(shape.around),
                temporary_address_space="global",
            )
    return kernel


def _sequential_loops(kernel: Kernel, statements: Sequence[Assignment]) -> list[str]:
    """The loops of `statements` down to the last that carries a dependence, but their own sums."""
    ids = {statement.id for statement in statements}
    edges = (e for e in dependences(kernel) if not (e.reduction and e.source == e.sink in ids))
    carriers = {edge.carrier for edge in edges}
    loops: list[str] = []
    for statement in statements:
        depths = (number + 1 for number, loop in enumerate(statement.nest) if loop in carriers)
        loops += statement.nest[: (depth := max(depths, default=0))]
        if depth and set(statement.loops) <= set(loops):
            raise TransformError(
                f"{statement.id!r} is no contraction: its loop {loops[-1]!r} carries a dependence."
            )
    return list(dict.fromkeys(loops))


def _whole(kernel: Kernel) -> Kernel:
    if kernel.tags:
        kernel = untag_inames(kernel, list(kernel.tags))
    kernel = _without_copies(_as_reductions(kernel, kernel.assignments, ()))
    _require_independent(kernel)
    return kernel


def _part(kernel: Kernel, statements: Sequence[Assignment], around: Sequence[str]) -> Kernel:
    if tagged := [n for s in statements for n in s.nest if n in kernel.tags]:
        raise TransformError(f"{tagged[0]!r} has a tag already. Take it off with untag_inames.")
    kernel = _as_reductions(kernel, statements, around)
    for statement in statements:
        if contains(kernel.assignment(statement.id).value, RuleCall):
            kernel = expand_subst(kernel, within=f"id:{statement.id}")
    return kernel


def in_stages(
    kernel: Kernel,
    sizes: Mapping[str, int],
    kind: str,
    ids: Sequence[str] | None = None,
    around: Sequence[str] | None = None,
    packed: bool = False,
) -> tuple[Kernel, list[Contraction]]:
    """The statements `ids`, or all, as stages with independent iterations and loops of their own.

    `around` are the loops that stay sequential, if the caller knows them.
    """
    if ids is None:
        kernel, others, around = _whole(kernel), set(), ()
    else:
        others = {statement.id for statement in kernel.assignments}.difference(ids)
        chosen = [kernel.assignment(key) for key in ids]
        around = _sequential_loops(kernel, chosen) if around is None else around
        kernel = _part(kernel, chosen, around)

    def ours(state: Kernel) -> list[Assignment]:
        return [statement for statement in state.assignments if statement.id not in others]

    if not any(s.reduction_loops or len(operands(s.value, "*")) > 1 for s in ours(kernel)):
        raise TransformError("The kernel is no contraction: it has neither a sum nor a product.")
    factorizer = _Factorizer(
        _own_loops(kernel, [s.id for s in ours(kernel)], around), sizes, around
    )
    for statement in ours(kernel):
        factorizer.factorize(statement.id)
    kernel = factorizer.kernel
    for statement in ours(kernel) if kind == "gpu" else ():
        kernel = _reordered(kernel, describe(kernel, statement.id, sizes, around), packed)
    shapes = (describe(kernel, statement.id, sizes, around) for statement in ours(kernel))
    return kernel, sorted(shapes, key=lambda shape: -shape.volume(list(shape.extents)))
