"""The engine of `precompute` and `add_prefetch`: one fetch for each run of consumers."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from xfbench.errors import TransformError
from xfbench.ir.affine import tidy
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import Access, Cast, Expr, Var, convert, in_range
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand
from xfbench.ir.steps import notice
from xfbench.ir.tags import is_hardware, is_local
from xfbench.ir.traverse import accesses, rewrite, substitute
from xfbench.transforms import placement
from xfbench.transforms.loops.tagging import with_tags
from xfbench.transforms.memory.fetch_tile import Coordinate, Pattern, Request, Tile, variables_of
from xfbench.transforms.memory.footprint import DataBounds
from xfbench.transforms.memory.refilling import full_sweep, keeping_values
from xfbench.transforms.memory.storage import with_arrays
from xfbench.transforms.rules.uses import (
    Occurrence,
    drop_unused_rules,
    find_uses,
    replace_uses,
    rules_leading_to,
    write_out,
)


class Fetcher:
    """Carries out a request. `kernel` moves on as each fetch is made."""

    def __init__(self, kernel: Kernel, request: Request) -> None:
        self.kernel, self.request = kernel, request
        self.body = expand(request.call(kernel), kernel)
        self.taken = kernel.names().union(request.loop_names, [request.temporary])
        self.loop_names: dict[Coordinate, str] = {}
        self.made: list[tuple[Sequence[str], Array]] = []

    def uses(self, ids: Collection[str]) -> list[Occurrence]:
        """The uses that these statements make of the source."""
        found = find_uses(self.kernel, self.request.source, ids)
        return [use for use in found if not use.is_write]

    def _as_pattern(self, use: Occurrence, pattern: Pattern) -> Occurrence | None:
        """`use` with the pattern for its arguments, if the pattern makes sense there."""
        original = {name: value for name, value in use.labels if name not in use.loops}
        args = []
        for number, part in enumerate(pattern):
            if part is None:
                part, length = Var(f"#all{number}"), self.kernel.arrays[self.request.source].shape
                conditions = (*use.conditions, *in_range(part, 0, length[number]))
                use = replace(use, loops=(*use.loops, part.name), conditions=conditions)
            args.append(tidy(substitute(part, original), self.kernel.integers))
        known = {*use.loops, *self.kernel.sizes, *self.kernel.scalars}
        return replace(use, args=tuple(args)) if variables_of(args) <= known else None

    def generators(self, uses: Sequence[Occurrence]) -> list[Occurrence]:
        """The uses that the footprint is made of. The others are served if they fall into it."""
        if self.request.patterns:
            found = (
                self._as_pattern(u, pattern) for u in uses for pattern in self.request.patterns
            )
            return list(dict.fromkeys(use for use in found if use))
        sweep = set(self.request.sweep)
        varying = [use for use in uses if sweep & variables_of([*use.args, self.body])]
        return varying or [use for use in uses if sweep.intersection(use.loops)] or list(uses)

    def reads(self, uses: Sequence[Occurrence]) -> list[Access]:
        """What a fetch for these uses would read, for its value and for its bounds."""
        data = DataBounds(self.kernel)
        for use in uses:
            data.affine(use.conditions, self._swept(use))
        parts = [self.body, *(arg for use in uses for arg in use.args)]
        return [access for part in (*parts, *data.reads) for access in accesses(part)]

    def watched(self, uses: Sequence[Occurrence]) -> set[str]:
        """The arrays a write to which makes what was fetched stale."""
        return {access.name for access in self.reads(uses)}

    def _swept(self, use: Occurrence) -> list[str]:
        return [n for n in use.loops if n in self.request.sweep or n.startswith("#")]

    def needed(self, uses: Sequence[Occurrence]) -> list[str]:
        """The loops, not swept, from one iteration of which the fetched values may differ."""
        widest = max(uses, key=lambda use: len(use.loops))
        uses = [use for use in uses if set(use.loops) <= set(widest.loops)]
        reads = self.reads(uses)
        needed = variables_of([self.body, *(arg for use in uses for arg in use.args)])
        needed |= variables_of([read for read in reads if read not in accesses(self.body)])
        place = placement.index_of(self.kernel, widest.statement)
        needed |= placement.loops_that_change(self.kernel, place, self.watched(uses))
        return [n for n in widest.loops if n in needed and n not in self._swept(widest)]

    def expose_loops(self, uses: Sequence[Occurrence]) -> bool:
        """Write out the rules that hold a reduction whose loop the fetch must stand in."""
        statement = self.kernel.statement(uses[0].statement)
        wanted = {*self.needed(uses), *(self.request.outer or ())}
        hidden = any(n in wanted and n not in statement.nest for use in uses for n in use.loops)
        if hidden or any(len(set(use.loops)) < len(use.loops) for use in uses):
            leading = rules_leading_to(self.kernel, self.request.source)
            self.kernel = write_out(self.kernel, [statement.id], leading)
            return True
        return False

    def outer(self, uses: Sequence[Occurrence], groups: bool) -> list[str]:
        """The loops that the fetch for one statement's uses stands in."""
        request, needed = self.request, self.needed(uses)
        place = placement.index_of(self.kernel, uses[0].statement)
        scope = max(uses, key=lambda use: len(use.loops)).loops
        nest = [loop for loop in self.kernel.statements[place].nest if loop in scope]
        if request.outer is None:
            outer = placement.outer_loops(self.kernel, place, needed, request.sweep, groups)
            outer = [loop for loop in outer if loop in scope]
            return (
                outer
                if groups
                else placement.with_all_groups(self.kernel, nest, outer, request.sweep)
            )
        tags = self.kernel.tags
        changing = variables_of([self.body, *(arg for use in uses for arg in use.args)])
        missing = [n for n in needed if n not in request.outer]
        missing = [n for n in missing if n in changing or is_hardware(tags.get(n))]
        for loop in missing:
            notice(f"What is fetched depends on {loop!r}, so the fetch stands in that loop too.")
        outer = [n for n in nest if n in request.outer or n in missing]
        completed = placement.with_groups if groups else placement.with_all_groups
        return completed(self.kernel, nest, outer, request.sweep)

    def run(self) -> Kernel:
        """The kernel with every fetch made."""
        request = self.request
        consumers = dict.fromkeys(
            u.statement for u in self.generators(self.uses(request.statements))
        )
        for consumer in consumers:
            self.expose_loops(self.generators(self.uses([consumer])))
        pending = list(consumers)
        while pending:
            served = self.serve(pending, groups=request.space != Space.GLOBAL)
            pending = [consumer for consumer in pending if consumer not in served]
        if not self.made:
            raise TransformError(f"No use of {request.source!r} fits the request.")
        for _, array in self.made[1:]:
            if array.name != request.temporary:
                notice(f"Uses in other loops have a temporary of their own, {array.name!r}.")
        return drop_unused_rules(self.kernel, [request.source])

    def company(self, pending: Sequence[str], outer: Sequence[str], groups: bool) -> list[str]:
        """The first of `pending`, and those after it that the same fetch can serve."""
        first = placement.index_of(self.kernel, pending[0])
        read = self.watched(self.generators(self.uses(pending[:1])))
        run = placement.run_inside(self.kernel, first, outer)
        company = [pending[0]]
        for other in pending[1:]:
            place = placement.index_of(self.kernel, other)
            shared = placement.shared_between(self.kernel, first, place)
            stale = any(first <= n < place for n in placement.writers(self.kernel, read))
            if not set(outer) <= set(shared) or (stale and place not in run):
                break
            if set(self.outer(self.generators(self.uses([other])), groups)) == set(outer):
                company.append(other)
        return company

    def serve(self, pending: Sequence[str], groups: bool) -> list[str]:
        """Make the fetch for the first of `pending`, and say which statements it dealt with."""
        before = self.kernel
        first = self.generators(self.uses(pending[:1]))
        if not first:
            return [pending[0]]
        outer, place = self.outer(first, groups), placement.index_of(before, pending[0])
        held = placement.held_inside(before, place, outer)
        moved = [loop for loop in outer if loop not in held]
        self.kernel, outer = placement.put_outermost(before, place, moved), [*moved, *held]
        company = self.company(pending, outer, groups)
        uses = [use for use in self.generators(self.uses(company)) if set(outer) <= set(use.loops)]
        tile = Tile(self.kernel, self.request, uses, outer)
        if groups and tile.is_global:
            self.kernel = before
            return self.serve(pending, groups=False)
        self.emit(tile, company)
        return company

    def loop_for(self, coordinate: Coordinate, number: int) -> str:
        """The name of the fetch's loop along a storage axis."""
        request = self.request
        if coordinate not in self.loop_names:
            if number < len(request.loop_names):
                name = request.loop_names[number]
            elif isinstance(coordinate, int):
                name = fresh_name(request.parameters[coordinate], self.taken)
            else:
                name = fresh_name(f"{request.statement_id}_{coordinate}", self.taken)
            self.loop_names[coordinate] = name
        return self.loop_names[coordinate]

    def declare(self, tile: Tile) -> Array:
        """The temporary: that of an earlier fetch where it fits, since their lives are apart."""
        request = self.request
        for outer, array in self.made:
            if outer == tile.outer and array.shape == tile.shape:
                return array
        name = fresh_name(request.temporary, self.taken) if self.made else request.temporary
        space = Space.GLOBAL if tile.is_global and tile.parallel else request.space
        return Array(name, tile.shape, tile.dtype, temporary=True, space=space)

    def emit(self, tile: Tile, company: Sequence[str]) -> None:
        """Add the fetch, and have the statements `company` read from it."""
        request, array = self.request, self.declare(tile)
        self.made.append((tile.outer, array))
        loops = [
            self.loop_for(coordinate, number) if runs else None
            for number, (coordinate, runs) in enumerate(
                zip(tile.coordinates, tile.runs, strict=True)
            )
        ]
        names = [loop for loop in loops if loop]
        if clash := [name for name in names if name in tile.outer]:
            raise TransformError(f"The fetch stands in {clash[0]!r}, and cannot run over it too.")
        fetch = tile.statement(array.name, loops)
        first = placement.index_of(self.kernel, company[0])
        place = placement.place_before(self.kernel, first, tile.outer, tile.read)
        later = self.kernel.statements[first : placement.index_of(self.kernel, company[-1]) + 1]
        ids = [s.id for s in later if s.id in request.statements]
        element = tile.element(array.name)
        replacements = {use: element for use in self.uses(ids) if tile.serves(use)}
        if not replacements:
            raise TransformError(f"No use of {request.source!r} lies within that footprint.")
        # A scalar is private, so each work item must fetch it.
        default = None if is_local(request.default_tag) and not tile.shape else request.default_tag
        tags = {
            loop: request.tags.get(loop, request.tags.get(self._label(c), default))
            for loop, c in zip(loops, tile.coordinates, strict=True)
            if loop and (loop not in self.kernel.loops or loop in request.tags)
        }
        # What is private to a work item or a group can only be read by the same one.
        owners = placement.loops_that_change(self.kernel, first, tile.read)
        owners = {loop for loop in owners if is_hardware(self.kernel.tags.get(loop))}
        for number, loop in enumerate(loops):
            if loop in tags and not tags[loop] and (owner := tile.following(number, owners)):
                tags[loop] = self.kernel.tags[owner]
        kernel = placement.insert_apart(with_arrays(self.kernel, array), place, fetch, tile.outer)
        kernel = replace_uses(kernel, request.source, replacements)
        if tile.call.dtype.is_half and array.dtype.holds(tile.call.dtype.arithmetic):
            kernel = kernel.map_exprs(lambda e: rewrite(e, partial(_unrounded, array.name)))
        self.kernel = with_tags(kernel, tags)

    def _label(self, coordinate: Coordinate) -> str:
        return self.request.parameters[coordinate] if isinstance(coordinate, int) else coordinate


def _unrounded(name: str, node: Expr) -> Expr:
    """A wide copy of 16-bit floats need not be rounded on its way into arithmetic."""
    match node:
        case Cast(dtype, Cast(narrow, Access() as read, True)) if read.name == name:
            return convert(read, dtype) if narrow.is_half else node
    return node


def fetch(kernel: Kernel, request: Request) -> Kernel:
    """Compute the values that the statements use of the source ahead, into a temporary."""
    request = replace(request, sweep=full_sweep(kernel, request))
    return keeping_values(kernel, request, lambda *given: Fetcher(*given).run())
