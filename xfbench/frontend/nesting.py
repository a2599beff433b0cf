"""Which loops each statement runs in, how they nest, and which neighbours share them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xfbench import limits
from xfbench.errors import unknown_name
from xfbench.frontend.domains import Domains
from xfbench.frontend.drafts import Draft
from xfbench.frontend.ordering import conflicts, writers_by_name
from xfbench.ir.affine import linear
from xfbench.ir.expr import Access, Expr, Reduce, Var
from xfbench.ir.statement import NOTHING
from xfbench.ir.traverse import accesses, children, free_variables, reductions

Expander = Callable[[Expr], Expr]


@dataclass(frozen=True)
class Bond:
    """Each iteration of `loops` overwrites what `writer` wrote, so `reader` must share them."""

    writer: Draft
    reader: Draft
    loops: tuple[str, ...]


def find_reads(draft: Draft, domains: Domains, expand: Expander) -> None:
    """Fill in the loops that a statement names, its reductions' loops, and what it reads."""
    exprs = [expand(expr) for expr in draft.exprs]
    stated = [name.removeprefix("+") for name in draft.options.get("inames", ())]
    for loop in stated:
        if loop not in domains.home:
            raise draft.place.error(unknown_name("loop", loop, domains.home), loop)
    named = {*draft.blocks, *stated}
    for expr in (*exprs, *map(expand, draft.company)):
        named |= _needed(expr, domains)
    draft.loops = tuple(sorted(name for name in named if name in domains.home))
    draft.reduced = tuple(dict.fromkeys(n for r in reductions(draft.value) for n in r.loops))
    inner = [loop for expr in exprs for r in reductions(expr) for loop in r.loops]
    draft.reads = [access for expr in exprs for access in accesses(expr)]
    draft.reads += [a for loop in (*draft.loops, *inner) for a in domains.reads.get(loop, ())]


def _needed(expr: Expr, domains: Domains) -> set[str]:
    """The free variables of `expr`, with the loops that its reductions' bounds need."""
    if isinstance(expr, Var):
        return {expr.name}
    names: set[str] = set()
    for child in children(expr):
        names |= _needed(child, domains)
    if isinstance(expr, Reduce):
        names.update(*(domains.needs.get(loop, ()) for loop in expr.loops))
        names.difference_update(expr.loops)
    return names


def _overwritten(writers: Sequence[Draft], implicit: bool = False) -> set[str]:
    """The loops in which all of `writers` write the same element again and again."""
    return set.intersection(
        *(
            set(w.loops).difference(free_variables(w.target), w.blocks if implicit else ())
            for w in writers
        )
    )


def inherit_loops(
    drafts: Sequence[Draft], domains: Domains, temporaries: Collection[str], loopy: bool
) -> None:
    """Put each statement inside the loops of the temporaries that it reads.

    A loop that a `for` block has closed is not inherited. loopy has it the other way round: there
    it is a reader inside a block that inherits nothing.
    """
    writers = writers_by_name(drafts)
    changed = True
    while changed:
        changed = False
        passed: dict[str, set[str]] = {}
        for draft in drafts:
            loops = set(draft.loops).union(*(domains.needs[loop] for loop in draft.loops))
            stated = draft.options.get("inames")
            final = (loopy and draft.blocks) or (stated and not stated[0].startswith("+"))
            for name in () if final else {access.name for access in draft.reads}:
                if name in writers and name in temporaries:
                    if name not in passed:
                        passed[name] = _overwritten(writers[name], implicit=not loopy)
                    loops |= passed[name].difference(draft.reduced)
            if len(loops) > len(draft.loops):
                limits.enforce("The depth of a loop nest", len(loops), limits.LOOP_DEPTH)
                draft.reads += [a for n in sorted(loops - {*draft.loops}) for a in domains.reads[n]]
                draft.loops, changed = tuple(sorted(loops)), True
                passed.pop(draft.target.name, None)


def find_bonds(drafts: Sequence[Draft]) -> list[Bond]:
    """The loops that must be shared, or a reader would see only the last value."""
    overwritten = {
        name: _overwritten(writers)
        for name, writers in writers_by_name(drafts).items()
        if not all(any(access.name == name for access in w.reads) for w in writers)
    }
    latest: dict[str, Draft] = {}
    bonds = []
    for draft in drafts:
        for name in dict.fromkeys(access.name for access in draft.reads):
            loops = tuple(loop for loop in draft.nest if loop in overwritten.get(name, ()))
            if loops and name in latest:
                bonds.append(Bond(latest[name], draft, loops))
        latest[draft.target.name] = draft
    return bonds


def order_nests(drafts: Sequence[Draft], domains: Domains, bonds: list[Bond], loopy: bool) -> None:
    """Nest loops as blocks and tuples say, except that a loop goes outside if more must share it."""
    groups: dict[object, set[Draft]] = {}
    for draft in drafts:
        for loop in draft.loops:
            key = loop if loopy else (loop, draft.blocks.get(loop, draft))
            groups[draft, loop] = groups.setdefault(key, set())
            groups[draft, loop].add(draft)
    for bond in bonds:
        for loop in set(bond.writer.loops).intersection(bond.reader.loops):
            small, large = sorted((groups[d, loop] for d in (bond.writer, bond.reader)), key=len)
            if small is not large:
                large |= small
                groups.update({(draft, loop): large for draft in small})
    rank = {loop: number for number, loop in enumerate(domains.home)}
    writers = writers_by_name(drafts)
    for draft in drafts:
        loops = [*draft.blocks, *sorted(set(draft.loops) - set(draft.blocks), key=rank.__getitem__)]
        loops.sort(key=lambda loop: -len(groups[draft, loop]))  # noqa: B023
        draft.loops = _needs_first(loops, domains, writers)


def _needs_first(
    loops: list[str], domains: Domains, writers: dict[str, list[Draft]]
) -> tuple[str, ...]:
    """`loops`, with each inside those that select the data its bounds are read from."""
    placed: dict[str, None] = {}
    seen: set[str] = set()

    def place(loop: str) -> None:
        if loop not in seen:
            seen.add(loop)
            outer = {name for access in domains.reads[loop] for name in free_variables(access)}
            for access in domains.reads[loop]:
                outer |= _overwritten(writers[access.name]) if access.name in writers else set()
            for other in loops:
                if other in outer:
                    place(other)
            placed[loop] = None

    for loop in loops:
        place(loop)
    return tuple(placed)


def same_iteration(first: Access, second: Access, loop: str) -> bool:
    """Whether the two can only be one element in one iteration of `loop`."""
    pairs = zip(first.indices, second.indices, strict=False)
    return any(a == b and list(linear(a).terms) == [Var(loop)] for a, b in pairs)


class Grouper:
    """Moves statements with the same loop together, where that keeps every dependence."""

    def __init__(self, drafts: Sequence[Draft], bonds: list[Bond], loopy: bool) -> None:
        self.loopy = loopy
        self.before = {draft: set(draft.follows) for draft in drafts}
        for first, second in conflicts(drafts):
            self.before[second].add(first)
        self.bonded = {(bond.writer, bond.reader, loop) for bond in bonds for loop in bond.loops}
        self.result = list(self._level(drafts, 0))

    def _level(self, drafts: Sequence[Draft], depth: int) -> Iterator[Draft]:
        def block(draft: Draft) -> object:
            loop = _loop(draft, depth)
            return (loop, draft.blocks[loop]) if loop in draft.blocks else draft

        units = [list(unit) for _, unit in groupby(drafts, block)]
        left = Counter(_loop(unit[0], depth) for unit in units)
        last = None
        while units:
            loop = _loop(units[0][0], depth)
            early, members, rest = [], units[:1], units[1:]
            if loop and left[loop] > 1:
                early, members, rest = self._gather(units, depth, loop)
            if early:
                units = [*early, *members, *rest]
                continue
            units = rest
            left[loop] -= len(members)
            group = [draft for unit in members for draft in unit]
            if loop and last and _loop(last, depth) == loop and loop in last.loops:
                yield _nop(last, depth)
            for last in self._level(group, depth + 1) if loop else group:  # noqa: B020, UP028
                yield last

    def _gather(
        self, units: list[list[Draft]], depth: int, loop: str
    ) -> tuple[list[list[Draft]], list[list[Draft]], list[list[Draft]]]:
        """The units that must go before the first one's loop, those that join it, and the rest."""
        members, others = [units[0]], []
        inside, after = dict.fromkeys(units[0]), set[Draft]()
        closed = loop not in units[0][-1].loops
        for unit in units[1:]:
            before = set().union(*(self.before[draft] for draft in unit))
            alike = _loop(unit[0], depth) == loop
            if (
                alike
                and not closed
                and before.isdisjoint(after)
                and self._joins(inside, unit, loop)
            ):
                members.append(unit)
                inside.update(dict.fromkeys(unit))
                closed = loop not in unit[-1].loops
                continue
            others.append(unit)
            if alike or not (before.isdisjoint(after) and inside.keys().isdisjoint(before)):
                after.update(unit)
        needed = set().union(*(self.before[draft] for draft in inside))
        early, rest = list[list[Draft]](), list[list[Draft]]()
        for unit in reversed(others):
            wanted = not needed.isdisjoint(unit)
            (early if wanted else rest).append(unit)
            needed.update(*(self.before[draft] for draft in unit if wanted))
        return early[::-1], members, rest[::-1]

    def _joins(self, inside: Collection[Draft], unit: list[Draft], loop: str) -> bool:
        """A reduction, or another `for` block, shares a loop only if that changes no result."""
        second = unit[0]
        reduces = loop not in second.loops
        if self.loopy and not reduces:
            return True
        others = [d for d in inside if reduces or d.blocks.get(loop) != second.blocks.get(loop)]
        if any((a, b, loop) in self.bonded for a in others for b in unit):
            return True
        return not any(_crosses(a, b, loop) or _crosses(b, a, loop) for a in others for b in unit)


def _crosses(writer: Draft, other: Draft, loop: str) -> bool:
    """Whether `other` may touch what `writer` writes in another iteration of `loop`."""
    return any(
        access.name == writer.target.name and not same_iteration(writer.target, access, loop)
        for access in (other.target, *other.reads)
    )


def _loop(draft: Draft, depth: int) -> str:
    nest = draft.nest
    return nest[depth] if depth < len(nest) else ""


def _nop(neighbour: Draft, depth: int) -> Draft:
    blank = Draft(neighbour.place, NOTHING, NOTHING, "nop", options={"id_prefix": ["nop"]})
    return replace(blank, loops=neighbour.nest[:depth])


def broken_bonds(drafts: Sequence[Draft], bonds: list[Bond]) -> list[Bond]:
    """The bonds whose loops the statements, in this order, do not share."""
    runs: dict[tuple[Draft, str], Draft] = {}
    last = None
    for draft in drafts:
        shared = True
        for depth, loop in enumerate(draft.nest):
            shared = shared and last is not None and last.loops[depth : depth + 1] == (loop,)
            runs[draft, loop] = runs[last, loop] if shared and last else draft
        last = draft
    return [b for b in bonds if any(runs[b.writer, n] is not runs[b.reader, n] for n in b.loops)]
