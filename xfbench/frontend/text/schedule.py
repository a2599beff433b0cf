"""Putting the statements in order and into loops."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

from xfbench import limits
from xfbench.errors import ParseError, unknown_name
from xfbench.frontend.text import nesting, ordering
from xfbench.frontend.text.declarations import Declarations, valid_name
from xfbench.frontend.text.dialect import Dialect, part_at_barriers, share_bounds, widen_private
from xfbench.frontend.text.domains import Domains
from xfbench.frontend.text.drafts import Draft
from xfbench.frontend.text.grouping import Grouper
from xfbench.frontend.text.nesting import Bond
from xfbench.frontend.text.sets import Domain
from xfbench.frontend.text.syntax import within_limits
from xfbench.ir.expr import Access, Cast, Expr, Reduce, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand
from xfbench.ir.statement import Rule
from xfbench.ir.traverse import reductions, rename_reduction_loops, rewrite, substitute


class Scheduler:
    """Works on `drafts` in place."""

    def __init__(
        self,
        drafts: list[Draft],
        rules: Mapping[str, Rule],
        declared: Declarations,
        dialect: Dialect | None,
    ) -> None:
        self.drafts, self.declared, self.dialect = drafts, declared, dialect
        self.rules = Kernel("", (), {}, rules=rules)
        self.loopy = dialect is not None

    def expanded(self, expr: Expr) -> Expr:
        """`expr` with its rules written out."""
        return within_limits(expand(expr, self.rules)) if self.rules.rules else expr

    def duplicate_loops(self, domains: list[Domain], taken: set[str]) -> list[Domain]:
        """Carry out `{dup=i}` and `{dup=i->ii}`. The result is the domains with the new loops."""
        known = {loop for domain in domains for loop in domain.loops}
        asking = (draft for draft in self.drafts if "dup" in draft.options)
        # One line may have become several statements, which share the new loops.
        for _, line in groupby(asking, lambda draft: id(draft.place)):
            draft, *others = line
            names = {}
            for entry in draft.options["dup"]:
                old, _, new = (part.strip() for part in entry.partition("->"))
                if old not in known:
                    raise draft.place.error(unknown_name("loop", old, known), old)
                if new in taken:
                    raise draft.place.error(f"The name {new!r} is already in use.", new)
                names[old] = fresh_name(valid_name(new or old, "a loop"), taken)
            domains = [_with_copies(domain, names) for domain in domains]
            for member in (draft, *others):
                self._rename(member, names)
        return domains

    def _rename(self, draft: Draft, names: dict[str, str]) -> None:
        def renamed(node: Expr) -> Expr:
            if isinstance(node, Reduce):
                return rename_reduction_loops(node, names)
            return Var(names.get(node.name, node.name)) if isinstance(node, Var) else node

        draft.map_exprs(lambda expr: rewrite(self.expanded(expr), renamed))
        draft.blocks = {names.get(loop, loop): block for loop, block in draft.blocks.items()}
        stated = [names.get(loop, loop) for loop in draft.options.get("inames", ())]
        draft.options = {**draft.options, "inames": stated}

    def scheduled(self, domains: Domains) -> list[Draft]:
        """The statements in the order they run, each with its nest."""
        for draft in self.drafts:
            nesting.find_reads(draft, domains, self.expanded)
        drafts = self._ordered()
        passing = {
            target.name
            for draft in drafts
            for target in draft.writes
            if self.declared[target.name].temporary or not (self.loopy or target.indices)
        }
        nesting.inherit_loops(drafts, domains, passing, self.loopy)
        parallel = self.dialect.parallel if self.dialect else {}
        if parallel:
            drafts = part_at_barriers(drafts, parallel, self.declared)
            share_bounds(drafts, parallel, domains, self.declared)
        tried: dict[Draft, bool] = {}
        while True:
            bonds = nesting.find_bonds(drafts, None if self.loopy else passing)
            moved = nesting.order_nests(drafts, domains, bonds, self.loopy)
            for draft in drafts:
                draft.loops = tuple(loop for loop in draft.nest if loop in draft.loops)
            # A recurrence keeps the order of its loops, if it can do without the scalar.
            fixed = [b for b in bonds if b.reader in moved and _recurs(b.reader) and not self.loopy]
            if [bond for bond in fixed if self._write_out(bond, drafts, domains)]:
                continue
            grouped = Grouper(drafts, bonds, self.loopy).result
            if parallel and widen_private(grouped, parallel, domains, self.declared):
                for draft in drafts:
                    self._refresh(draft, domains)
                continue
            broken = nesting.broken_bonds(grouped, bonds)
            broken = [bond for bond in broken if bond.writer.target.name in passing]
            if not broken:
                return grouped
            if not self.loopy and _share(broken, drafts, domains, tried):
                continue
            if [bond for bond in broken if self._write_out(bond, drafts, domains)]:
                continue
            if not nesting.reduce_outermost(broken[0], drafts):
                raise _unshared(broken[0])

    def _ordered(self) -> list[Draft]:
        if self.dialect:
            by_id = {draft.id: draft for draft in self.drafts}
            for later, earlier in self.dialect.dependencies:
                if later in by_id and earlier in by_id:
                    by_id[later].follows.append(by_id[earlier])
            link = (
                ordering.link_in_sequence if self.dialect.sequential else ordering.link_sole_writers
            )
            link(self.drafts)
        ordering.link_dependencies(self.drafts, lenient=self.loopy)
        return ordering.in_order(self.drafts)

    def _refresh(self, draft: Draft, domains: Domains) -> bool:
        """Find anew what a changed statement reads, and say whether its loops still suffice."""
        loops = draft.loops
        nesting.find_reads(draft, domains, self.expanded)
        named, draft.loops = draft.loops, loops
        return set(named) <= set(loops)

    def _write_out(self, bond: Bond, drafts: list[Draft], domains: Domains) -> bool:
        """Let the reader compute a scalar's value for itself, if that gives the same value."""
        writer, reader, name = bond.writer, bond.reader, bond.writer.target.name
        between = drafts[drafts.index(writer) : drafts.index(reader) + 1]
        dtype = self.declared[name].dtype
        value = Cast(dtype, writer.value) if dtype else writer.value
        if (
            Access(name) not in reader.reads
            or writer.site
            or reader.site
            or any(Access(name) in domains.reads[loop] for loop in reader.nest)
            or sum(w.name == name for draft in drafts for w in draft.writes) > 1
            or not set(writer.conditions) <= set(reader.conditions)
            or not set(writer.loops) <= set(reader.nest)
            or {w.name for d in between for w in d.writes} & {read.name for read in writer.reads}
        ):
            return False

        def replaced(node: Expr) -> Expr:
            return value if node == Access(name) else node

        reader.map_exprs(lambda expr: within_limits(rewrite(self.expanded(expr), replaced)))
        if not self._refresh(reader, domains):
            raise _unshared(bond)
        if reader.kind == "assign":
            count = len(reductions(reader.value))
            limits.enforce("The number of reductions in a statement", count, 200)
        return Access(name) not in reader.reads


def _share(
    broken: list[Bond], drafts: list[Draft], domains: Domains, tried: dict[Draft, bool]
) -> bool:
    """Move a reduction outside short loops, so that a scalar is computed once; or take that back.

    `tried` says for each reader that was looked at whether its reduction stands outside now.
    """
    if any(tried.get(bond.reader) for bond in broken):
        tried.update(dict.fromkeys(tried, False))
        for draft in drafts:
            draft.ahead = ()
        return True
    for bond in (bond for bond in broken if bond.reader not in tried):
        is_cheap = nesting.has_short_loops(bond, drafts, domains)
        tried[bond.reader] = is_cheap and nesting.reduce_outermost(bond, drafts)
        if tried[bond.reader]:
            return True
    return False


def _recurs(draft: Draft) -> bool:
    return any(read.name == w.name and read != w for w in draft.writes for read in draft.reads)


def _unshared(bond: Bond) -> ParseError:
    name = bond.writer.target.name
    return bond.reader.place.error(
        f"{name!r} gets a new value in each iteration of {bond.loops[0]!r}, but this statement "
        f"cannot run in the same loop. Give {name!r} an index, or put both statements in one "
        "`for` block.",
        name,
    )


def _with_copies(domain: Domain, names: dict[str, str]) -> Domain:
    loops = dict.fromkeys(name for loop in domain.loops for name in (loop, names.get(loop, loop)))
    if len(loops) == len(domain.loops):
        return domain
    copies = (substitute(c, {a: Var(b) for a, b in names.items()}) for c in domain.conditions)
    conditions = tuple(dict.fromkeys((*domain.conditions, *copies)))
    limits.enforce("The number of conditions in a domain", len(conditions), limits.EXPRESSION_NODES)
    return replace(domain, loops=tuple(loops), conditions=conditions)
