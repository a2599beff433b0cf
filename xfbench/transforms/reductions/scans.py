"""Prefix sums: a reduction whose range grows with one of its statement's loops, the sweep."""

from dataclasses import replace

from xfbench.ir.affine import linear
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Constraint, Var, combine, in_range
from xfbench.ir.kernel import fresh_name
from xfbench.ir.rules import expand
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.tags import LOCAL_AXES, Mode
from xfbench.ir.traverse import accesses, free_variables
from xfbench.poly.dependences import alike, ordered
from xfbench.poly.relations import Points
from xfbench.poly.sets import domain_set, from_set, make_map, split_domain
from xfbench.transforms.reductions.accumulators import Realized, ReductionSite
from xfbench.transforms.reductions.trees import distances


def new_terms(site: ReductionSite, sweep: str) -> Points | None:
    """The terms that each iteration of `sweep` has and no earlier one had.

    None if this is no scan along `sweep`: a term depends on it, or the range does not just grow.
    """
    kernel, statement, reduction = site.declared.kernel, site.statement, site.reduction
    domain = (*statement.domain, *site.guards)
    tag = site.declared.tags.get(sweep)
    # A scan takes in every term, whatever the tests of data say, so none may need them to be safe.
    reads = accesses(expand(reduction.body, kernel)) if site.tests else ()
    if (
        split_domain((*domain, *reduction.domain), kernel)[1]
        or any(accesses(index) for read in reads for index in read.indices)
        or sweep in free_variables(reduction.body)
        or not any(sweep in free_variables(c.expr) for c in reduction.domain)
        or statement.target.name in {access.name for access in accesses(reduction.body)}
        or any(site.declared.tags.get(loop) not in (None, Mode.UNROLL) for loop in reduction.loops)
        or tag not in (None, Mode.UNROLL, *LOCAL_AXES)
        or site.nest.index(sweep) > site.depth
    ):
        return None
    dims = (*statement.loops, *reduction.loops)
    terms = domain_set(kernel, dims, (*domain, *reduction.domain))
    later = make_map(dims, [None if name == sweep else Var(name) for name in dims], ())
    earlier = terms.apply(ordered(later, alike([dims.index(sweep)]), 0))
    earlier &= domain_set(kernel, dims, domain)
    return terms - earlier if earlier <= terms else None


def overwritten_input(site: ReductionSite, sweep: str) -> str | None:
    """A variable in the terms that each iteration of `sweep` writes anew, as a segment's start."""
    kernel = site.declared.kernel
    read = {access.name for access in accesses(expand(site.reduction.body, kernel))}
    writers = (s for s in kernel.writers(*read) if sweep in s.loops)
    return next((s.target.name for s in writers if sweep not in free_variables(s.target)), None)


def _without_sweep(
    site: ReductionSite, sweep: str
) -> tuple[tuple[str, ...], tuple[Constraint, ...]]:
    """The statement's other loops, and where in them the sweep is not empty."""
    kernel = site.declared.kernel
    loops = tuple(loop for loop in site.statement.loops if loop != sweep)
    points = domain_set(kernel, loops, (*site.statement.domain, *site.guards), [sweep])
    return loops, kernel.new_constraints(from_set(points, loops, domain_set(kernel, loops, ())))


def _update(site: ReductionSite, cell: Access, terms: Points) -> Assignment:
    kernel, update = site.declared.kernel, site.update(cell, site.nest)
    dims = (*site.statement.loops, *site.reduction.loops)
    extra = from_set(terms, dims, domain_set(kernel, dims, update.domain))
    return replace(update, domain=update.domain + kernel.new_constraints(extra))


def realize_as_scan(site: ReductionSite, sweep: str, terms: Points) -> Realized:
    """Bring in each term once, where `terms` says that it is new."""
    loops, domain = _without_sweep(site, sweep)
    around = replace(site, statement=replace(site.statement, domain=domain), guards=())
    depth = site.nest.index(sweep)
    if site.declared.tags.get(sweep) in LOCAL_AXES:
        return _across_work_items(site, around, sweep, terms)
    cell = site.accumulator(depth + 1)
    return Realized([around.start(cell, loops)], _update(site, cell, terms), cell, depth)


def _across_work_items(
    site: ReductionSite, around: ReductionSite, sweep: str, terms: Points
) -> Realized:
    """Each work item adds up its new terms; each stage then adds the cell some distance below.

    The distances commute, and fall so that the cells behind one result always form an interval.
    """
    declared, depth = site.declared, site.nest.index(sweep)
    loops = tuple(loop for loop in site.statement.loops if loop != sweep)
    beside = [loop for loop in loops if declared.tags.get(loop) in LOCAL_AXES]
    (*outer, own), shape = site.fixed_axes([*site.sequential_inside(depth), *beside, sweep])
    width = linear(shape[-1]).constant
    first = site.temporary(shape, Space.LOCAL)
    source, spare = first, site.temporary(shape, Space.LOCAL, "_next")
    item = Var(fresh_name(f"{sweep}_scan", declared.names))
    declared.tags[item.name] = declared.tags[sweep]
    nest = (*loops, item.name)

    stages: list[Statement] = []
    for number, distance in enumerate(distances(width), 1):
        if stages:
            gap, inner = around.separator("scan gap", loops[:depth]), set(loops[depth:])
            domain = tuple(c for c in gap.domain if inner.isdisjoint(free_variables(c.expr)))
            stages.append(replace(gap, domain=domain))
        target, mine = spare.at(*outer, item), source.at(*outer, item)
        both = combine(site.reduction.op, mine, source.at(*outer, item - distance))
        role = f"scan stage {number}"
        stages.append(around.helper(role, target, mine, nest, in_range(item, 0, distance)))
        stages.append(around.helper(role, target, both, nest, in_range(item, distance, width)))
        source, spare = spare, source
    if not stages:
        del declared.arrays[spare.name]
    return Realized(
        before=[around.start(first.at(*outer, item), nest, in_range(item, 0, width))],
        update=_update(site, first.at(*outer, own), terms),
        result=source.at(*outer, own),
        depth=depth,
        after=stages,
    )
