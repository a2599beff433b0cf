"""Variance: the loops that each value depends on."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from xfbench import limits
from xfbench.analysis.arguments import a_kernel
from xfbench.analysis.copies import Copies, copied
from xfbench.analysis.results import SpuriousAxis, Variance
from xfbench.analysis.sites import Site
from xfbench.caching import cached
from xfbench.ir.affine import Linear, Ranges, is_affine, linear, simplify
from xfbench.ir.expr import ONE, Access, Expr, Reduce, RuleCall, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand, expand_statement, rules_used
from xfbench.ir.traverse import children, contains, free_variables
from xfbench.poly.accesses import operations
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.sets import make_set


@limits.timed("variance")
def variance(kernel: Kernel) -> Variance:
    """The table of the loops that the value read from each array and rule depends on.

    It sees through rules and temporaries: an array that is read through a copy is judged in the
    loops of whoever reads the copy.
    """
    return _variance(a_kernel(kernel, "variance"))


@cached(16)
def _variance(kernel: Kernel) -> Variance:
    values = _Values(kernel)
    varying: dict[str, set[str]] = {}
    reused: dict[str, set[str]] = {}
    columns: dict[str, None] = {}
    for name, loops, variables in values.uses():
        varying.setdefault(name, set()).update(variables.intersection(loops))
        reused.setdefault(name, set()).update(set(loops) - variables)
        columns |= dict.fromkeys(loops)
    position = {
        loop: number for number, loop in enumerate(dict.fromkeys([*kernel.loops, *columns]))
    }

    def in_order(loops: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(loops, key=position.__getitem__))

    names = (*kernel.arrays, *kernel.rules)
    return Variance(
        loops=in_order(columns),
        rows={name: in_order(varying.get(name, ())) for name in names},
        reuse={name: in_order(reused.get(name, ())) for name in names},
        spurious=tuple(values.spurious_axes()),
    )


class _Values:
    """Describes a value by its determinants: integer expressions whose values decide it."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.flow = kernel, Copies(kernel)
        self.at = {(site.number, site.access): site for site in self.flow.sites if not site.writes}
        self.written: dict[Site, set[Expr]] = {}
        for site in self.flow.sites:
            if site.writes:
                parts = (site.statement.value, *site.dynamic)
                self.written[site] = {d for part in parts for d in self.determinants(part, site)}

    def determinants(self, expr: Expr, place: Site) -> set[Expr]:
        """Those of `expr`, which stands in the statement of `place`."""
        if is_affine(expr, self.kernel.integers):
            terms = linear(expr).terms
            return {Linear(terms).expr()} if terms else set()
        if isinstance(expr, Access):
            return self._of_read(self.at.get((place.number, expr), place), expr)
        if isinstance(expr, Reduce):
            parts = (expr.body, *(constraint.expr for constraint in expr.domain))
            found: set[Expr] = set()
            for determinant in (d for part in parts for d in self.determinants(part, place)):
                names = free_variables(determinant)
                bound = names.intersection(expr.loops)
                found.update(map(Var, names - bound) if bound else [determinant])
            return found
        return {d for child in children(expr) for d in self.determinants(child, place)}

    def _of_read(self, read: Site, element: Access) -> set[Expr]:
        limits.check_time()
        writes = self.flow.writes[element.name]
        integers = self.kernel.integers
        if self._is_transparent(element.name) and all(
            is_affine(i, integers) for i in element.indices
        ):
            matched = self.flow.match(writes[0], read, element)
            found: set[Expr] = set()
            for determinant in map(matched.translate, self.written[writes[0]]):
                names = matched.variables(determinant)
                solved = names == free_variables(determinant)
                found |= self.determinants(determinant, read) if solved else set(map(Var, names))
            return found
        found = {d for index in element.indices for d in self.determinants(index, read)}
        for write in writes:
            if not (read.update and write.number == read.number):
                found.update(map(Var, self.flow.shared(write, read).values()))
        return found

    def _is_transparent(self, name: str) -> bool:
        """Whether one statement, which stands before all that read the array, gives its values."""
        writes, first = self.flow.writes[name], self.flow.uses[name][0]
        return len(writes) == 1 and first in self.written and self.flow.is_intermediate(name)

    def _variables(self, expr: Expr, place: Site) -> set[str]:
        found = self.determinants(expr, place)
        if any(contains(d, "//", "%") for d in found):
            # After a split by 4, `i // 4` no longer depends on the inner loop.
            found = {simplify(d, self._ranges(place)) for d in found}
        return {name for d in found for name in free_variables(d)}

    def _ranges(self, place: Site) -> Ranges:
        points = make_set(place.loops, place.conditions, self.kernel.sizes)
        return {n: ends for k, n in enumerate(place.loops) if (ends := constant_bounds(points, k))}

    def uses(self) -> Iterator[tuple[str, tuple[str, ...], set[str]]]:
        """For each use of an array or rule: its name, its loops, and the variables that matter."""
        flow = self.flow
        for site in flow.sites:
            if site.writes:
                yield from self._rule_uses(site)
                if len(flow.uses[site.array]) == len(flow.writes[site.array]):
                    names = {n for i in site.access.indices for n in self._variables(i, site)}
                    yield site.array, site.loops, names
            elif site.statement.target.name not in flow.copies or site.access != copied(site):
                variables = self._variables(site.access, site)
                yield site.array, site.loops, variables
                views = list(flow.views(site))
                single = len(flow.writes[site.array]) == 1
                for view in views:
                    yield view.access.name, site.loops, variables if single else set(view.variables)

    def _rule_uses(self, write: Site) -> Iterator[tuple[str, tuple[str, ...], set[str]]]:
        kernel = self.kernel
        statement = kernel.assignment(write.statement.id)
        for name in rules_used(statement.value, kernel.rules) if kernel.rules else ():
            others = set(kernel.rules) - {name}
            for node, scope in operations(expand_statement(statement, kernel, others)):
                if isinstance(node, RuleCall):
                    body = expand(node, kernel, scope.loops)
                    yield name, scope.loops, self._variables(body, replace(write, iterations=scope))

    def spurious_axes(self) -> Iterator[SpuriousAxis]:
        for name, uses in self.flow.uses.items():
            if not self._is_transparent(name):
                continue
            write, shape = uses[0], self.kernel.arrays[name].shape
            axes = [f"#{number}" for number in range(len(shape))]
            matched = self.flow.match(
                write, uses[1], replace(write.access, indices=tuple(map(Var, axes)))
            )
            needed = {
                n for d in self.written[write] for n in matched.variables(matched.translate(d))
            }
            for number, axis in enumerate(axes):
                if axis not in needed and shape[number] != ONE:
                    used = {n for s in uses[1:] for n in free_variables(s.access.indices[number])}
                    loops = tuple(loop for loop in self.kernel.loops if loop in used)
                    yield SpuriousAxis(name, number, loops)
