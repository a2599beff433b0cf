"""Seeing through temporaries: what a write's loops are, in terms of a later read's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xfbench.analysis.private import unshared_axes
from xfbench.analysis.sites import Site, by_array, sites
from xfbench.ir.affine import Linear, linear, tidy
from xfbench.ir.expr import Access, Cast, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import free_variables, map_children, substitute
from xfbench.ir.tree import positions
from xfbench.poly.dependences import shared_nest

#: Marks a loop of the write. No name of a user's has it.
_MARK = "'"


@dataclass(frozen=True)
class Match:
    """The iteration of a write that gave the element which a read sees."""

    marked: Mapping[str, Expr]
    solved: tuple[tuple[Expr, Expr], ...]
    shared: Mapping[str, Expr]
    deciding: Mapping[str, frozenset[str]]
    integers: frozenset[str]

    def translate(self, expr: Expr) -> Expr:
        """An expression of the write's in the read's loops, but for those that stay unsolved."""
        expr = substitute(expr, self.marked)
        for atom, value in self.solved:
            expr = tidy(_replace(expr, atom, value), self.integers)
        return tidy(substitute(expr, self.shared), self.integers)

    def variables(self, expr: Expr) -> set[str]:
        """The read's variables that a translated expression depends on."""
        return {n for name in free_variables(expr) for n in self.deciding.get(name, (name,))}


def _replace(expr: Expr, atom: Expr, value: Expr) -> Expr:
    return value if expr == atom else map_children(expr, lambda part: _replace(part, atom, value))


def is_solved(expr: Expr) -> bool:
    """Whether a translated expression is wholly in the read's loops."""
    return not any(name.endswith(_MARK) for name in free_variables(expr))


def match(write: Site, element: Access, shared: Mapping[str, str], kernel: Kernel) -> Match:
    """Solve the write's indices for those of `element`. `shared` is as `Copies.shared`.

    A quotient or remainder counts as one unknown, since a fetch whose loops were joined and split
    has the same ones on both of its sides.
    """
    marked = {loop: Var(loop + _MARK) for loop in write.loops}
    own = {loop + _MARK for loop in write.loops if loop not in shared}
    integers = kernel.integers.union(v.name for v in marked.values())
    deciding: dict[str, frozenset[str]] = dict.fromkeys(own, frozenset())
    solved: list[tuple[Expr, Expr]] = []
    for written, read in zip(write.access.indices, element.indices, strict=True):
        index = substitute(written, marked)
        for name in free_variables(index) & own:
            deciding[name] |= free_variables(read)
        for atom, value in solved:
            index = _replace(index, atom, value)
        equation = linear(index - read)
        units = [a for a, c in equation.terms.items() if abs(c) == 1 and not is_solved(a)]
        if units:
            atom = max(units, key=lambda unit: bool(free_variables(unit) & own))
            sign = equation.terms[atom]
            solved.append((atom, equation.plus(Linear({atom: sign}), -1).times(-sign).expr()))
        else:
            # With nothing solved for, even a shared loop may be at another value than the read's.
            for name in free_variables(index):
                if name.endswith(_MARK):
                    deciding[name] = deciding.get(name, frozenset()) | free_variables(read)
    same = {loop + _MARK: Var(shared[loop]) for loop in shared if loop + _MARK not in deciding}
    return Match(marked, tuple(solved), same, deciding, integers)


@dataclass(frozen=True)
class View:
    """At `site`, the value comes from `access`, and so depends on `variables`."""

    site: Site
    access: Access
    variables: frozenset[str]


class Copies:
    """The sites of a kernel, and which of its arrays merely hold copies."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.sites = sites(kernel)
        self.places = positions(kernel.statements)
        self.uses = by_array(self.sites)
        self.writes = {name: [s for s in uses if s.writes] for name, uses in self.uses.items()}
        self.copies = {name for name in self.uses if self._is_copy(name)}

    def is_intermediate(self, name: str) -> bool:
        """Whether the kernel reads the array, and only what it wrote there."""
        is_read = len(self.uses[name]) > len(self.writes[name]) > 0
        return is_read and not self.kernel.arrays[name].is_input

    def _is_copy(self, name: str) -> bool:
        sources = (copied(write) for write in self.writes[name])
        return self.is_intermediate(name) and all(s and s.name != name for s in sources)

    def shared(self, write: Site, read: Site) -> dict[str, str]:
        """The write's loops that run the read too, or a work item's stand-ins for them there."""
        tags = self.kernel.tags
        loops = {loop: loop for loop in shared_nest(write, read, self.places)}
        if tags:
            axes = unshared_axes(self.kernel, self.writes[write.array])
            theirs = {tags[loop]: loop for loop in read.loops if tags.get(loop) in axes}
            loops |= {n: theirs[tags[n]] for n in write.loops if tags.get(n, "") in theirs}
        return loops

    def match(self, write: Site, read: Site, element: Access) -> Match:
        """`match` for an `element` that is read at the site `read`."""
        return match(write, element, self.shared(write, read), self.kernel)

    def views(self, site: Site) -> Iterator[View]:
        """What a read sees through one copy after another."""
        pending, seen = [View(site, site.access, frozenset())], {site.array}
        while pending:
            view = pending.pop()
            found = []
            for write in self.writes[view.access.name] if view.access.name in self.copies else ():
                source = copied(write)
                if source is not None and source.name not in seen:
                    matched = self.match(write, site, view.access)
                    access = matched.translate(source)
                    assert isinstance(access, Access)
                    variables = matched.variables(access)
                    if not is_solved(view.access):
                        variables |= view.variables
                    found.append(View(site, access, frozenset(variables)))
            seen.update(view.access.name for view in found)
            yield from found
            pending += found


def copied(write: Site) -> Access | None:
    """The element that a statement stores, if it does nothing but copy."""
    value = write.statement.value
    value = value.operand if isinstance(value, Cast) else value
    return value if isinstance(value, Access) else None
