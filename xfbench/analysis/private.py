"""Temporaries of which iterations, work items or groups have, or could have, their own copies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xfbench.analysis.conflicts import Shape
from xfbench.analysis.sites import Site
from xfbench.caching import Cache
from xfbench.ir.affine import integer_value, is_affine
from xfbench.ir.arrays import Space
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import GROUP_AXES, HARDWARE_AXES, LOCAL_AXES
from xfbench.ir.traverse import free_variables
from xfbench.poly.dependences import Places, common_loops, conflicts, ordered, shared_nest


def unshared_axes(kernel: Kernel, uses: Sequence[Site]) -> tuple[str, ...]:
    """The hardware axes along which each id has its own copy of the array of these sites."""
    array = kernel.arrays[uses[0].array]
    space = array.space
    if space == Space.AUTO:
        indexed = {kernel.tags.get(n) for s in uses if s.writes for n in free_variables(s.access)}
        if indexed.intersection(GROUP_AXES) or None in map(integer_value, array.shape):
            return ()
        space = Space.LOCAL if indexed.intersection(LOCAL_AXES) else Space.PRIVATE
    return HARDWARE_AXES if space == Space.PRIVATE else GROUP_AXES if space == Space.LOCAL else ()


def owning_axes(kernel: Kernel, uses: Sequence[Site], places: Places) -> list[str]:
    """The axes whose ids are as good as indices of the array, since the program relies on them.

    Otherwise the array is judged as one, so that a value which a tag cuts off shows as violated.
    """
    owners = []
    for axis in unshared_axes(kernel, uses) if kernel.tags else ():
        loops = [(s, n) for s in uses for n in s.statement.nest if kernel.tags.get(n) == axis]
        summed = any(n in free_variables(e) for s, n in loops for _, e in s.statement.labels)
        paths = {places[s.statement.id][: s.statement.nest.index(n) + 1] for s, n in loops}
        is_helper = uses[0].array not in kernel.reference.arrays
        if loops and not summed and (is_helper or (len(loops) == len(uses) and len(paths) > 1)):
            owners.append(axis)
    return owners


@dataclass
class Privacy:
    """Answers for the sites of each written array, given their shapes."""

    kernel: Kernel
    arrays: Mapping[str, list[Site]]
    shapes: Mapping[Site, Shape]
    places: Places
    _privatizable: Cache[bool] = field(default_factory=lambda: Cache(4096))

    def privatizable(self, site: Site, loop: str) -> bool:
        """Whether the site's temporary hands no value into or out of an iteration of `loop`."""
        depth = site.statement.nest.index(loop) + 1
        path = self.places[site.statement.id][:depth]
        return self.kernel.arrays[site.array].temporary and self._privatizable.fetch(
            (site.array, path), lambda: self._self_contained(site, loop)
        )

    def _self_contained(self, site: Site, loop: str) -> bool:
        uses = self.arrays[site.array]
        inside = dict.fromkeys(s for s in uses if loop in shared_nest(site, s, self.places))
        last = max(s.place for s in inside)
        for read in (s for s in uses if not s.writes):
            if read in inside:
                writes, level = list(inside), read.loops.index(loop) + 1
            else:
                level = len(common_loops(site, read, self.places))
                after = read.place > last
                if not after and not level:
                    continue
                writes = [s for s in uses if s not in inside and (s.place > last) == after]
            if not self._covered(read, [s for s in writes if s.writes], level):
                return False
        return True

    def _covered(self, read: Site, writes: list[Site], depth: int) -> bool:
        """Whether `writes` give each element read, within one iteration of `depth` loops."""
        missing = needed = self.shapes[read].elements
        for write in writes:
            given, common = self.shapes[write].elements, common_loops(write, read, self.places)
            affine = all(is_affine(index, self.kernel.integers) for index in write.access.indices)
            if not affine or not set(write.dynamic) <= set(read.dynamic):
                continue
            for level in range(depth, len(common) + (write.place < read.place)):
                missing -= ordered(conflicts(given, needed), common, level).reverse.then(given)
            if missing.empty:
                return True
        return missing.empty
