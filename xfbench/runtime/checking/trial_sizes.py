"""The sizes at which a kernel is checked: those around which its tiles change."""

from collections.abc import Iterator, Mapping

from xfbench.analysis.arguments import nearest_allowed
from xfbench.ir.affine import integer_value, linear
from xfbench.ir.expr import Binary, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.traverse import free_variables, walk

#: Distinct, so that a kernel that takes one size for another fails.
_SMALL = (5, 7, 6, 3, 4, 9, 8)
_LARGEST_CONSTANT = 100_000


def _comparisons(kernel: Kernel) -> list[Binary]:
    exprs = [part for s in kernel.assignments for part in (s.value, *s.conditions)]
    exprs += [rule.body for rule in kernel.rules.values()]
    found = (node for expr in exprs for node in walk(expr) if isinstance(node, Binary))
    return list(dict.fromkeys(node for node in found if node.op in COMPARISONS))


def _scale(expr: Expr, kernel: Kernel) -> int:
    """The largest factor on a loop, or divisor, in `expr`."""
    scale = 1
    for atom, factor in linear(expr).terms.items():
        if isinstance(atom, Var) and atom.name in kernel.loops:
            scale = max(scale, abs(factor))
        elif isinstance(atom, Binary) and atom.op in ("//", "%"):
            divisor = abs(integer_value(atom.right) or 1)
            scale = max(scale, abs(factor), divisor, _scale(atom.left, kernel))
    return scale


def tile_widths(kernel: Kernel) -> dict[str, int]:
    """For each size, the widest tile of the loops that it bounds."""
    widths = dict.fromkeys(kernel.sizes, 1)
    comparisons = _comparisons(kernel)
    for comparison in comparisons:
        scale = _scale(comparison.left - comparison.right, kernel)
        for name in free_variables(comparison) & widths.keys():
            widths[name] = max(widths[name], scale)
    # In a triangle, a tiled loop may be bounded by another loop and by no size.
    for comparison in comparisons:
        names = free_variables(comparison)
        if names.isdisjoint(widths) and len(names) > 2:
            scale = _scale(comparison.left - comparison.right, kernel)
            for other in (c for c in comparisons if not names.isdisjoint(free_variables(c))):
                for name in free_variables(other) & widths.keys():
                    widths[name] = scale if widths[name] == 1 else widths[name]
    return widths


def _threshold(kernel: Kernel) -> int:
    """The largest constant that a size, or a loop that a size bounds, is compared with."""
    comparisons = _comparisons(kernel.reference)
    names = [free_variables(comparison) for comparison in comparisons]
    growing = {name for group in names if not group.isdisjoint(kernel.sizes) for name in group}
    pairs = zip(comparisons, names, strict=True)
    constants = (abs(linear(c.left - c.right).constant) for c, group in pairs if group & growing)
    return max((c for c in constants if c <= _LARGEST_CONSTANT), default=0)


def wishes(kernel: Kernel) -> Iterator[dict[str, int]]:
    """Sizes worth trying, before the assumptions have their say."""
    tile = tile_widths(kernel)
    small = {name: _SMALL[number % len(_SMALL)] for number, name in enumerate(kernel.sizes)}
    ragged = {name: _ragged(tile[name], small[name]) for name in kernel.sizes}
    # -3 becomes 0 unless the kernel allows negative sizes.
    for value in (0, 1, 2, -3):
        yield dict.fromkeys(kernel.sizes, value)
    yield small
    yield {name: tile[name] - 1 if tile[name] > 2 else 3 for name in kernel.sizes}
    for extra in (0, 1):
        yield {name: tile[name] + extra if tile[name] > 1 else 4 for name in kernel.sizes}
    if (threshold := _threshold(kernel)) > 1:
        yield {name: threshold + value for name, value in small.items()}
        yield {name: threshold + tile[name] for name in kernel.sizes}
    if len(kernel.sizes) > 1:
        for name in kernel.sizes:
            yield {**small, name: 0}
            yield {**small, name: 1}
            yield {**small, name: ragged[name]}
    yield {name: 2 * tile[name] if tile[name] > 1 else 8 for name in kernel.sizes}
    yield ragged
    # The assumptions may rule out all of those.
    least = nearest_allowed(kernel, dict.fromkeys(kernel.sizes, 0), {}) or {}
    if any(value >= ragged[name] for name, value in least.items()):
        yield {name: least[name] + small[name] for name in kernel.sizes}


def _laps(kernel: Kernel) -> dict[str, int]:
    """For each size, how many of its tiles take turns in the buffers of a temporary."""
    laps = dict.fromkeys(kernel.sizes, 1)
    for statement in kernel.assignments:
        for index in statement.target.indices[:1] if statement.asynchronous else ():
            if isinstance(index, Binary) and index.op == "%":
                bounds = (free_variables(condition) for condition in statement.conditions)
                sharing = (names for names in bounds if names & free_variables(index))
                for name in laps.keys() & set().union(*sharing):
                    laps[name] = max(laps[name], integer_value(index.right) or 1)
    return laps


def few_wishes(kernel: Kernel, factors: Mapping[str, int]) -> list[dict[str, int]]:
    """Less than a tile, and a part more than fills all buffers, in multiples of these `factors`."""
    laps, least = _laps(kernel), _threshold(kernel)
    tile = {name: laps[name] * width for name, width in tile_widths(kernel).items()}
    small = {name: least + _SMALL[n % len(_SMALL)] for n, name in enumerate(kernel.sizes)}
    ragged = {name: least + tile[name] + 2 for name in kernel.sizes}
    return [
        {name: value + -value % factors.get(name, 1) for name, value in sizes.items()}
        for sizes in (small, ragged)
    ]


def _ragged(tile: int, small: int) -> int:
    if tile == 1:
        return 2 * small + 3
    return (2 if tile > 4 else 3) * tile + (small % tile or 1)


def shrunk(sizes: Mapping[str, int], pinned: Mapping[str, int]) -> dict[str, int]:
    """`sizes` with the largest of those that are free cut to a little over half."""
    largest = max((value for name, value in sizes.items() if name not in pinned), default=0)
    return {
        name: value * 9 // 16 if name not in pinned and 3 * value > 2 * largest > 2 else value
        for name, value in sizes.items()
    }
