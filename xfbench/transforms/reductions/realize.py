"""Turning reductions into statements."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated

from xfbench.errors import CodegenError, TransformError
from xfbench.ir.affine import is_affine_condition
from xfbench.ir.expr import Constraint, Expr, Reduce, Unary
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import rules_used
from xfbench.ir.statement import Assignment, Separator, Statement, assignments
from xfbench.ir.steps import Names, notice, transform
from xfbench.ir.tags import GROUP_AXES, Mode, is_local
from xfbench.ir.traverse import accesses, map_guarded, reductions, rewrite
from xfbench.ir.tree import run_around, shared_depth
from xfbench.poly.sets import domain_set, from_set
from xfbench.transforms.arguments import LoopName, known_loop, known_names
from xfbench.transforms.loops.reindex import reorder
from xfbench.transforms.reductions.accumulators import (
    Declarations,
    Realized,
    ReductionSite,
    realize_in_sequence,
)
from xfbench.transforms.reductions.carries import with_carry
from xfbench.transforms.reductions.reshaping import nested
from xfbench.transforms.reductions.scans import new_terms, overwritten_input, realize_as_scan
from xfbench.transforms.reductions.trees import realize_as_tree
from xfbench.transforms.rules.uses import write_out

Method = Callable[[ReductionSite], Realized]


def realize_by_tags(site: ReductionSite) -> Realized:
    """A tree over a loop of work items, an accumulator for each vector lane, else a plain loop."""
    site = site.with_tested_terms()
    loops, tags = site.reduction.loops, site.declared.tags
    for loop in loops:
        if tags.get(loop) in GROUP_AXES:
            raise CodegenError(
                f"Statement {site.statement.id!r} reduces over {loop!r}, which is tagged "
                f"{tags[loop]}, and work-groups cannot combine their results within one launch. "
                "Use parallelize_reduction, which makes two launches, instead of that tag."
            )
    apart = [n for n in loops if is_local(tags.get(n))] or [
        n for n in loops if tags.get(n) == Mode.VECTOR
    ]
    if apart and len(loops) > 1:
        kernel, whole = replace(site.declared.kernel, arrays=site.declared.arrays), site.reduction
        split = nested(kernel, whole, [loop for loop in loops if loop != apart[0]])
        value = rewrite(site.statement.value, lambda node: split if node == whole else node)
        site = replace(site, statement=replace(site.statement, value=value), reduction=split)
    if apart and is_local(tags[apart[0]]):
        return realize_as_tree(site)
    return realize_in_sequence(site)


def _outermost(expr: Expr, guards: tuple[Constraint, ...], on_site: Callable[..., Expr]) -> Expr:
    """`expr` with `on_site(reduction, guards)` for each reduction that no other one holds."""
    if isinstance(expr, Reduce):
        return on_site(expr, guards)

    def given(child: Expr, conditions: tuple[Expr, ...]) -> Expr:
        # What is not evaluated may be out of bounds, so its reductions must not run.
        added = (Constraint(condition) for condition in conditions if not reductions(condition))
        return _outermost(child, (*guards, *added), on_site)

    return map_guarded(expr, given)


def _insert_ahead(done: list[Statement], made: Realized) -> None:
    """Put the initialisation ahead of the earlier statements that share the reduction's loops."""
    start = len(done)
    following: Statement = made.update
    while start and shared_depth(done[start - 1], following) > made.depth:
        start -= 1
        following = done[start]
    # A condition on what those statements write cannot be asked yet; initialising is harmless.
    later = {statement.target.name for statement in assignments(done[start:])}

    def is_ready(constraint: Constraint) -> bool:
        return later.isdisjoint(access.name for access in accesses(constraint.expr))

    done[start:start] = [replace(s, domain=tuple(filter(is_ready, s.domain))) for s in made.before]


def _realize_first(
    done: list[Statement], statement: Assignment, declared: Declarations, method: Method
) -> tuple[list[Realized], Assignment]:
    """Realize the reductions that hold the statement's outermost reduction loop.

    Gives them, with their initialisations already in `done`, and what is left of the statement.
    """
    first = next(loop for loop in statement.nest if loop in statement.reduction_loops)
    made: dict[tuple[Reduce, tuple[Constraint, ...]], Realized] = {}

    def on_site(reduction: Reduce, guards: tuple[Constraint, ...]) -> Expr:
        if not any(first in inner.loops for inner in reductions(reduction)):
            return reduction
        if (reduction, guards) not in made:
            affine = tuple(
                c for c in guards if is_affine_condition(c.expr, declared.kernel.integers)
            )
            # In `acc = acc or any(...)` the left side is no test, but the result so far.
            so_far = statement.target, Unary("not", statement.target)
            tests = tuple(c for c in guards if c not in affine and c.expr not in so_far)
            made[reduction, guards] = method(
                ReductionSite(declared, statement, reduction, affine, tests)
            )
        return made[reduction, guards].result

    rest = statement.with_value(_outermost(statement.value, (), on_site))
    for realized in made.values():
        if reorder(statement, realized.update.nest) != statement:
            # A tree has moved its loop inward, and the fetches in that loop go along.
            start = run_around([*done, statement], len(done), statement.nest.index(first) + 1).start
            done[start:] = [reorder(fetch, realized.update.nest) for fetch in done[start:]]
        if not realized.starts_late:
            _insert_ahead(done, realized)
    return list(made.values()), rest


def _realize(
    done: list[Statement],
    group: list[Assignment],
    declared: Declarations,
    method: Method,
    deep: bool,
) -> None:
    """Append to `done` what the statements of `group`, which are independent, become.

    They go level by level together, so that all can share a loop with a fetch ahead of them.
    """
    while any(statement.reduction_loops for statement in group):
        made: list[Realized] = []
        for number, statement in enumerate(group):
            if statement.reduction_loops:
                own, group[number] = _realize_first(done, statement, declared, method)
                made += own
        updates = [realized.update for realized in made]
        late = [start for realized in made if realized.starts_late for start in realized.before]
        if deep or late:
            _realize(done, updates, declared, method, deep)
            done[-len(updates) : -len(updates)] = late
        else:
            done += updates
        done += (statement for realized in made for statement in realized.after)
    done += group


def _keep_apart(
    last: Statement, original: Statement, following: Statement, declared: Declarations
) -> Iterator[Statement]:
    """A `nop`, if what finishes a reduction would share more loops with the next statement."""
    depth = shared_depth(original, following)
    if shared_depth(last, following) > depth:
        loops, kernel = last.nest[:depth], declared.kernel
        points = domain_set(kernel, last.loops, last.domain).prefix(depth)
        domain = kernel.new_constraints(from_set(points, loops))
        yield Separator(fresh_name(f"{original.id}_end", declared.ids), loops, domain)


def realize(
    kernel: Kernel, ids: set[str] | None = None, method: Method = realize_by_tags
) -> Kernel:
    """Realize the outermost reductions of the statements `ids`, or every reduction."""
    declared = Declarations.of(kernel)
    done: list[Statement] = []
    for number, statement in enumerate(kernel.statements):
        chosen = ids is None or statement.id in ids
        if not (statement.kind == "assign" and statement.reduction_loops and chosen):
            done.append(statement)
            continue
        _realize(done, [statement], declared, method, deep=ids is None)
        for following in kernel.statements[number + 1 : number + 2]:
            done.extend(_keep_apart(done[-1], statement, following, declared))
    return replace(kernel, statements=tuple(done), arrays=declared.arrays, tags=declared.tags)


def _with_reductions_in_sight(kernel: Kernel, ids: set[str]) -> Kernel:
    """Write out, in the statements `ids`, the rules that hold a reduction."""
    holding = {name for name, rule in kernel.rules.items() if reductions(rule.body)}
    holding |= {
        n for n, r in kernel.rules.items() if holding & set(rules_used(r.body, kernel.rules))
    }
    return write_out(kernel, ids, holding)


@transform
def realize_reduction(
    kernel: Kernel,
    insn_id_filter: Annotated[str | list[str] | None, Names("statement")] = None,
    unknown_types_ok: bool = True,
    automagic_scans_ok: bool = False,
    force_scan: bool = False,
    force_outer_iname_for_scan: LoopName | None = None,
) -> Kernel:
    """Turn reductions into statements that initialise, update and read an accumulator.

    Over a loop tagged `l.N` the result is a tree in local memory. The accumulator grows over
    the sequential loops that stand inside the reduction's. Code generation does all this by
    itself, so take this step to see the statements, to transform them, or to ask for a scan.

    Args:
        insn_id_filter: The id of a statement, of which only the outermost reductions are
            realized. By default, all reductions of all statements.
        unknown_types_ok: Has no effect, since accumulators' types are inferred later.
        automagic_scans_ok: Realize as a prefix sum each reduction that is one: its range grows
            with one of the statement's loops. If that is tagged `l.N`, the group scans together.
            If it was split, each tile starts from the sum of the earlier tiles' totals.
        force_scan: The same, but refuse a reduction that is not a prefix sum.
        force_outer_iname_for_scan: The loop to scan along, where there is a choice.

    Before:
        for i:  o[i] = sum(k, a[i,k])

    After `realize_reduction(k)`:
        for i:  acc_k = 0;  (for k:  acc_k = acc_k + a[i,k]);  o[i] = acc_k
    """
    every = [statement.id for statement in kernel.statements]
    ids = None if insn_id_filter is None else set(known_names(insn_id_filter, "statement", every))
    kernel = _with_reductions_in_sight(kernel, ids or set(every))
    if ids is not None and not any(kernel.statement(key).reduction_loops for key in ids):
        raise TransformError(f"Statement {insn_id_filter!r} has no reduction.")
    only = force_outer_iname_for_scan
    only = None if only is None else known_loop(kernel, only)

    scans = force_scan or automagic_scans_ok or only is not None
    # The parts of a scan across tiles: each is whatever it can be, along any loop.
    parts: set[str] = set()
    for key in [s.id for s in kernel.assignments if scans and (ids is None or s.id in ids)]:
        while made := with_carry(kernel, kernel.assignment(key), only):
            kernel, parts = made.kernel, parts | {key, made.totals, made.carries}

    def scan_if_possible(site: ReductionSite) -> Realized:
        is_part = site.statement.id in parts or bool(parts and site.statement.role == "update")
        for sweep in reversed(site.statement.loops):
            terms = new_terms(site, sweep) if is_part or only in (None, sweep) else None
            if terms is not None and (name := overwritten_input(site, sweep)):
                notice(f"Terms that read {name!r} change with {sweep!r}, so each sum starts anew.")
                return realize_by_tags(site)
            if terms is not None:
                return realize_as_scan(site, sweep, terms)
        if force_scan and not is_part:
            raise TransformError(
                f"`{site.reduction}` is not a prefix sum: that needs a sequential or work-item "
                "loop around it with which its range grows, and on which its terms do not depend."
            )
        return realize_by_tags(site)

    return realize(kernel, ids and ids | parts, scan_if_possible if scans else realize_by_tags)
