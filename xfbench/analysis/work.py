"""Counting operations and bytes at given sizes."""

from collections.abc import Mapping

from xfbench import limits
from xfbench.analysis.arguments import a_kernel, given_sizes
from xfbench.analysis.results import Counts
from xfbench.analysis.sites import Site, by_array, sites
from xfbench.caching import cached
from xfbench.ir.affine import is_affine
from xfbench.ir.expr import Access, Binary, Call, Expr, Reduce, Var, compare, in_range, operation
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import ARITHMETIC, BITWISE
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Assignment
from xfbench.ir.traverse import accesses, contains, free_variables
from xfbench.poly.accesses import Iterations, access_relation, operations
from xfbench.poly.bounds import constant_range
from xfbench.poly.counting import count_points
from xfbench.poly.relations import Points
from xfbench.poly.sets import make_set, split_domain, united

_COMPLEX_OPERATIONS = {"+": 2, "-": 2, "sum": 2, "*": 6, "product": 6, "/": 11}


@limits.timed("counts")
def counts(kernel: Kernel, sizes: Mapping[str, int] | None = None) -> Counts:
    """The operations and the bytes that the kernel's original asks for at `sizes`."""
    values = given_sizes(a_kernel(kernel, "counts"), sizes)
    return _counts(kernel.reference, tuple(values.items()))


@cached(32)
def _counts(reference: Kernel, items: tuple[tuple[str, int], ...]) -> Counts:
    sizes = dict(items)
    counter = Counter(reference, sizes)
    flops = sum(map(counter.operations, counter.kernel.assignments))
    footprint = sum(map(counter.footprint, by_array(sites(counter.kernel)).values()))
    return Counts(sizes, flops, footprint, counter.exact)


class Counter:
    """Counts in a kernel with fixed sizes. `exact` turns False once a count rests on a guess."""

    def __init__(self, kernel: Kernel, sizes: Mapping[str, int]) -> None:
        fixed = {name: sizes[name] for name in kernel.sizes if name in sizes}
        self.kernel = without_rules(kernel).with_fixed(fixed)
        self.exact = True

    def iterations(self, scope: Iterations, statement: Assignment) -> int:
        """How many iterations `scope` has. A condition on data is taken to hold."""
        conditions, dynamic = split_domain(scope.constraints, self.kernel)
        self.exact &= not dynamic
        points = make_set(scope.loops, conditions, ())
        if points.bounded:
            return count_points(points)
        # Bounds read from data, as in a sparse matrix, are taken to share out the arrays that the
        # loop runs through among the iterations that they are read for.
        bounds = [access for condition in dynamic for access in accesses(condition)]
        sharing = {name for access in bounds for name in free_variables(access)}
        sharing.update(n for s in self.kernel.assignments if s.target in bounds for n in s.loops)
        for access in statement.accesses:
            if free_variables(access) <= set(scope.loops):
                conditions += self._in_bounds(access)
        shared = make_set(scope.loops, conditions, ())
        is_shared = shared.bounded
        points = shared if is_shared else points
        for number, loop in enumerate(scope.loops):
            low, high = constant_range(points, number)
            if low is None or high is None or (is_shared and loop in sharing):
                points &= make_set(scope.loops, [compare(Var(loop), "==", low or 0)], ())
        return count_points(points)

    def operations(self, statement: Assignment) -> int:
        """The arithmetic on data that all instances of the statement do."""
        total = 0
        for node, scope in operations(statement):
            if weight := self._weight(node):
                inner = scope.inside(node, statement) if isinstance(node, Reduce) else scope
                total += weight * self.iterations(inner, statement)
        return total

    def _weight(self, node: Expr) -> int:
        name = node.op if isinstance(node, Reduce) else operation(node)
        counted = isinstance(node, Call | Reduce) or (
            isinstance(node, Binary) and name in ARITHMETIC + BITWISE
        )
        if not counted or is_affine(node, self.kernel.integers):
            return 0
        if not contains(node, Access, Var, Reduce):
            return 0
        if node.dtype.is_complex:
            return _COMPLEX_OPERATIONS.get(name or "", 2)
        return 2 if name == "fma" else 1

    def _in_bounds(self, access: Access) -> list[Expr]:
        pairs = zip(access.indices, self.kernel.arrays[access.name].shape, strict=True)
        affine = ((i, extent) for i, extent in pairs if is_affine(i, self.kernel.integers))
        return [condition for index, extent in affine for condition in in_range(index, 0, extent)]

    def footprint(self, uses: list[Site]) -> int:
        """The bytes of one array that must come in, and those that must go out."""
        array = self.kernel.arrays[uses[0].array]
        if array.temporary:
            return 0
        reads = [site for site in uses if not site.writes and array.is_input]
        writes = [site for site in uses if site.writes]
        return (self._elements(reads) + self._elements(writes)) * array.dtype.itemsize

    def _elements(self, uses: list[Site]) -> int:
        if not uses:
            return 0
        distinct = {(s.access, s.loops, s.conditions): s for s in uses}.values()
        touched = count_points(united(map(self._image, distinct)))
        integers = self.kernel.integers
        if all(is_affine(index, integers) for s in uses for index in s.access.indices):
            self.exact &= not any(site.dynamic for site in uses)
            return touched
        self.exact = False
        return min(touched, sum(self.iterations(site.iterations, site.statement) for site in uses))

    def _image(self, site: Site) -> Points:
        shape = self.kernel.arrays[site.array].shape
        axes = [f"#{number}" for number in range(len(shape))]
        inside = [c for a, n in zip(axes, shape, strict=True) for c in in_range(Var(a), 0, n)]
        touched = access_relation((), site.access.indices, site.conditions, (), site.loops)
        return touched.range & make_set(axes, inside, ())
