"""Which loops each statement runs in, and how they nest."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import product, takewhile

from xfbench import limits
from xfbench.errors import unknown_name
from xfbench.frontend.text.domains import Domains
from xfbench.frontend.text.drafts import AssignmentDraft, Draft, SeparatorDraft
from xfbench.frontend.text.ordering import writers_by_name
from xfbench.ir.affine import is_affine_condition, linear
from xfbench.ir.expr import Access, Expr, Reduce, Var
from xfbench.ir.traverse import accesses, children, free_variables, reductions
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.sets import make_set

Expander = Callable[[Expr], Expr]
#: The most accumulators that a statement gets so that a scalar is computed once for them all.
_SHORT = 16


@dataclass(frozen=True)
class Bond:
    """Each iteration of `loops` overwrites what `writer` wrote, so `reader` must share them."""

    writer: AssignmentDraft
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
    if draft.kind == "assign":
        draft.reduced = tuple(dict.fromkeys(n for r in reductions(draft.value) for n in r.loops))
    limits.enforce("The depth of a loop nest", len(draft.nest), limits.LOOP_DEPTH)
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


def overwritten(writers: Sequence[AssignmentDraft], implicit: bool = False) -> set[str]:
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
    it is a reader inside a block that inherits nothing. And there arguments pass loops on too.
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
                if name in writers and (loopy or name in temporaries):
                    if name not in passed:
                        passed[name] = overwritten(writers[name], implicit=not loopy)
                    loops |= passed[name].difference(draft.reduced)
            if len(loops) > len(draft.loops):
                limits.enforce("The depth of a loop nest", len(loops), limits.LOOP_DEPTH)
                draft.reads += [a for n in sorted(loops - {*draft.loops}) for a in domains.reads[n]]
                draft.loops, changed = tuple(sorted(loops)), True
                for target in draft.writes:
                    passed.pop(target.name, None)


def find_bonds(drafts: Sequence[Draft], passing: Collection[str] | None) -> list[Bond]:
    """The loops that must be shared, or a reader would see only the last value.

    Only the names in `passing`, or all for None, hold a loop open past the end of its block.
    """
    lost = {
        name: overwritten(writers)
        for name, writers in writers_by_name(drafts).items()
        if not all(any(access.name == name for access in w.reads) for w in writers)
    }
    latest: dict[str, AssignmentDraft] = {}
    bonds = []
    for draft in drafts:
        for name in dict.fromkeys(access.name for access in draft.reads):
            loops = tuple(loop for loop in draft.nest if loop in lost.get(name, ()))
            if name in latest and passing is not None and name not in passing:
                blocks = latest[name].blocks
                loops = tuple(n for n in loops if blocks.get(n) in (None, draft.blocks.get(n)))
            if loops and name in latest:
                bonds.append(Bond(latest[name], draft, loops))
        if draft.kind == "assign":
            latest[draft.target.name] = draft
    return bonds


def order_nests(
    drafts: Sequence[Draft], domains: Domains, bonds: list[Bond], loopy: bool
) -> set[Draft]:
    """Nest loops as blocks and tuples say, but put outside a loop that more statements must share.

    The result is the statements for which that made a difference.
    """
    groups: dict[object, set[Draft]] = {}
    for draft in drafts:
        for loop in draft.loops:
            key = loop if loopy else (loop, draft.blocks.get(loop, draft))
            groups[draft, loop] = groups.setdefault(key, set())
            groups[draft, loop].add(draft)
    for bond in bonds:
        for loop in set(bond.writer.loops).intersection(bond.reader.loops) - _left_apart(bond):
            small, large = sorted((groups[d, loop] for d in (bond.writer, bond.reader)), key=len)
            if small is not large:
                large |= small
                groups.update({(draft, loop): large for draft in small})
    # In loopy all statements share a loop, so they must agree on the order of two.
    blocks = [loop for draft in drafts for loop in draft.blocks] if loopy else []
    rank = {loop: number for number, loop in enumerate(dict.fromkeys([*blocks, *domains.home]))}
    fences = Counter(n for d in drafts if loopy and d.kind != "assign" for n in d.loops)
    writers, moved = writers_by_name(drafts), set()
    for draft in drafts:
        outer = () if loopy else draft.blocks
        loops = [*outer, *sorted(set(draft.loops).difference(outer), key=rank.__getitem__)]
        shared_first = sorted(loops, key=lambda n: (-fences[n], -len(groups[draft, n])))
        draft.loops = _needs_first(shared_first, domains, writers)
        moved |= {draft} if shared_first != loops else set()
    return moved


def reduce_outermost(bond: Bond, drafts: Sequence[Draft]) -> bool:
    """Move the reader's reduction outside the loops that it cannot share with the writer."""
    writer, reader = bond.writer, bond.reader
    reduced = [loop for loop in bond.loops if loop not in reader.loops]
    inner = (r for expr in reader.exprs for r in reductions(expr)[1:])
    if reader.ahead or not reduced or any(set(r.loops) & set(reduced) for r in inner):
        return False
    common = (loop for loop in writer.loops if loop in reader.loops)
    ahead = (*(n for n in common if n in bond.loops or not crosses(writer, reader, n)), *reduced)
    for draft in drafts:
        if draft is reader or set(ahead) <= set(draft.loops):
            draft.ahead = ahead
    return True


def _left_apart(bond: Bond) -> set[str]:
    """The loops of two different blocks, inside all that the bond needs shared."""
    ours, theirs = bond.writer.blocks, bond.reader.blocks
    if not set(bond.loops) <= ours.keys():
        return set()
    inner = takewhile(lambda loop: loop not in bond.loops, reversed(ours))
    return {loop for loop in inner if theirs.get(loop, ours[loop]) != ours[loop]}


def _needs_first(
    loops: list[str], domains: Domains, writers: dict[str, list[AssignmentDraft]]
) -> tuple[str, ...]:
    """`loops`, with each inside those that select the data its bounds are read from."""
    placed: dict[str, None] = {}
    seen: set[str] = set()

    def place(loop: str) -> None:
        if loop not in seen:
            seen.add(loop)
            outer = {name for access in domains.reads[loop] for name in free_variables(access)}
            for access in domains.reads[loop]:
                outer |= overwritten(writers[access.name]) if access.name in writers else set()
            for other in loops:
                if other in outer:
                    place(other)
            placed[loop] = None

    for loop in loops:
        place(loop)
    return tuple(placed)


def _same_iteration(first: Access, second: Access, loop: str) -> bool:
    """Whether the two can only be one element in one iteration of `loop`."""
    pairs = zip(first.indices, second.indices, strict=False)
    return any(a == b and list(linear(a).terms) == [Var(loop)] for a, b in pairs)


def crosses(writer: AssignmentDraft, other: Draft, loop: str) -> bool:
    """Whether `other` may touch what `writer` writes in another iteration of `loop`."""
    return any(
        access.name == writer.target.name and not _same_iteration(writer.target, access, loop)
        for access in (*other.writes, *other.reads)
    )


def has_short_loops(bond: Bond, drafts: Sequence[Draft], domains: Domains) -> bool:
    """Whether the reader's loops that the writer lacks can run inside the reader's reduction.

    They must be short, since the accumulator grows with them, and their order must not matter.
    """
    writer, reader = bond.writer, bond.reader
    loops = tuple(loop for loop in reader.loops if loop not in writer.loops)
    if (
        reader.kind != "assign"
        or len(reductions(reader.value)) != 1
        or not set(reader.reduced) <= set(writer.loops).difference(reader.loops)
        or any(domains.reads[loop] for loop in reader.nest)
        or any(accesses(condition) for condition in reader.conditions)
        or any(read.name == reader.target.name for d in (writer, reader) for read in d.reads)
    ):
        return False
    for other, loop in product(drafts, loops):
        shares = other is not reader and loop in other.nest
        back = (
            shares
            and other.kind == "assign"
            and other.target.indices
            and crosses(other, reader, loop)
        )
        if back or ((shares or other is reader) and crosses(reader, other, loop)):
            return False
    bounds = domains.conditions(loops, frozenset(writer.loops))
    own = [bound for bound in bounds if is_affine_condition(bound, loops)]
    ends = [constant_bounds(make_set(loops, own, ()), number) for number in range(len(loops))]
    count = math.prod(end[1] - end[0] + 1 if end else math.inf for end in ends)
    return bool(loops) and count <= _SHORT


def nop(neighbour: Draft, loops: Sequence[str]) -> Draft:
    """A statement that keeps its neighbours from sharing more than `loops`."""
    options = {"id_prefix": ["nop"]}
    return SeparatorDraft(neighbour.place, options=options, loops=tuple(loops))


def loop_runs(drafts: Sequence[Draft]) -> dict[tuple[Draft, str], Draft]:
    """For each statement and each of its loops, the first statement in that loop."""
    runs: dict[tuple[Draft, str], Draft] = {}
    last = None
    for draft in drafts:
        shared = True
        for depth, loop in enumerate(draft.nest):
            shared = shared and last is not None and last.loops[depth : depth + 1] == (loop,)
            runs[draft, loop] = runs[last, loop] if shared and last else draft
        last = draft
    return runs


def broken_bonds(drafts: Sequence[Draft], bonds: list[Bond]) -> list[Bond]:
    """The bonds whose loops the statements, in this order, do not share."""
    runs = loop_runs(drafts)
    return [b for b in bonds if any(runs[b.writer, n] is not runs[b.reader, n] for n in b.loops)]
