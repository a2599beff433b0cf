"""Keeping part of an array in a temporary while it is read and written."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from xfbench.errors import TransformError
from xfbench.frontend.typing.rules import FragmentConverter
from xfbench.ir.affine import integer_value
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, Access, Const, Expr, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment
from xfbench.ir.steps import transform
from xfbench.ir.tags import is_local
from xfbench.ir.traverse import accesses, free_variables, substitute
from xfbench.ir.types import DType
from xfbench.transforms import placement
from xfbench.transforms.arguments import (
    AddressSpace,
    ArrayName,
    LoopNames,
    Query,
    Tag,
    known_loops,
    known_name,
)
from xfbench.transforms.loops.tagging import parse_tag, with_tags
from xfbench.transforms.memory.fetch_tile import Request, Tile, variables_of
from xfbench.transforms.memory.fetching import Fetcher
from xfbench.transforms.memory.footprint import Footprint
from xfbench.transforms.memory.refilling import keeping_values
from xfbench.transforms.memory.storage import parse_space, with_arrays
from xfbench.transforms.query import select
from xfbench.transforms.rules.templates import parse_template
from xfbench.transforms.rules.uses import Occurrence, find_uses, replace_uses


def _is_overwritten(kernel: Kernel, tile: Tile) -> bool:
    """Whether every write surely happens, and each read follows one that covers it."""
    if tile.request.whole:
        return False
    pairs = zip(tile.footprint.pieces, tile.uses, strict=True)
    if any(use.is_write and len(piece.conditions) < len(use.conditions) for piece, use in pairs):
        return False

    def precedes(write: Occurrence, read: Occurrence) -> bool:
        first, second = (placement.index_of(kernel, use.statement) for use in (write, read))
        if not write.is_write or first >= second:
            return False
        outer = dict.fromkeys([*tile.outer, *placement.shared_between(kernel, first, second)])
        shared = [loop for loop in outer if loop in write.loops and loop in read.loops]
        return Footprint(tile.data, shared, [tile.piece(write)]).covers(tile.piece(read))

    return all(use.is_write or any(precedes(w, use) for w in tile.uses) for use in tile.uses)


class _Bufferer(Fetcher):
    """A fetch whose temporary takes the writes too, and is stored back afterwards."""

    def __init__(self, kernel: Kernel, request: Request, init: Expr | None, store: Expr) -> None:
        super().__init__(kernel, request)
        self.init, self.store = init, store
        self.copy_loops: dict[tuple[str, int], str] = {}

    def uses(self, ids: Collection[str]) -> list[Occurrence]:
        return find_uses(self.kernel, self.request.source, ids)

    def generators(self, uses: Sequence[Occurrence]) -> list[Occurrence]:
        return list(uses)

    def watched(self, uses: Sequence[Occurrence]) -> set[str]:
        return super().watched(uses) - {self.request.source}

    def needed(self, uses: Sequence[Occurrence]) -> list[str]:
        # A fetched tile lives for one iteration of the loops that refill it, as does its buffer.
        kernel, source = self.kernel, self.request.source
        needed = set(super().needed(uses))
        if any(kernel.statements[n].role == "fetch" for n in placement.writers(kernel, [source])):
            place = placement.index_of(kernel, uses[0].statement)
            axes = variables_of([arg for use in uses for arg in use.args])
            needed |= placement.loops_that_change(kernel, place, [source]) - axes
        return [loop for loop in max((use.loops for use in uses), key=len) if loop in needed]

    def company(self, pending: Sequence[str], outer: Sequence[str], groups: bool) -> list[str]:
        # A statement that goes to the array itself must find it up to date.
        together = super().company(pending, outer, groups)
        return [a for a, b in zip(together, pending, strict=False) if a == b]

    def _copy(self, tile: Tile, name: str, kind: str) -> tuple[Assignment, list[str | None]]:
        """`name[...] = source[...]` over loops named after `kind`, and those loops."""
        loops: list[str | None] = []
        for number, axis in enumerate(tile.axes):
            if axis.extent != ONE and (kind, number) not in self.copy_loops:
                base = f"{self.request.source}_{kind}_{number}"
                self.copy_loops[kind, number] = fresh_name(base, self.taken)
            loops.append(None if axis.extent == ONE else self.copy_loops[kind, number])
        copy = tile.statement(name, loops)
        identifier = placement.fresh_id(self.kernel, f"{kind}_{self.request.source}")
        return replace(copy, id=identifier), loops

    def _store(self, tile: Tile, name: str) -> Assignment:
        copy, loops = self._copy(tile, name, "store")
        written = Footprint(tile.data, tile.outer, [tile.piece(u) for u in tile.uses if u.is_write])
        conditions = *written.domain(tile.axes, loops), *tile.tests(loops)
        domain = self.kernel.new_constraints(conditions)
        assert isinstance(copy.value, Access)
        value = substitute(self.store, {"base": copy.value, "buffer": copy.target})
        return replace(copy, target=copy.value, value=value, domain=domain, role="store")

    def emit(self, tile: Tile, company: Sequence[str]) -> None:
        source, array = self.request.source, self.declare(tile)
        if set(tile.uses) != set(self.uses(company)):
            raise TransformError(f"The uses of {source!r} differ too much to share one buffer.")
        self.made.append((tile.outer, array))
        kernel = with_arrays(self.kernel, array)
        helpers = []
        if any(use.is_write for use in tile.uses):
            helpers.append(self._store(tile, array.name))
            # Nothing that follows a reduction can share its loops.
            ends = [n for n in company if set(tile.outer) <= set(kernel.statement(n).loops)]
            last = placement.run_inside(kernel, placement.index_of(kernel, ends[-1]), tile.outer)
            kernel = placement.insert_apart(kernel, last.stop, helpers[-1], tile.outer)
        if self.init is not None or not _is_overwritten(self.kernel, tile):
            copy, _ = self._copy(tile, array.name, "init")
            value = copy.value if self.init is None else substitute(self.init, {"base": copy.value})
            helpers.append(replace(copy, value=value))
            first = placement.index_of(kernel, company[0])
            place = placement.place_before(kernel, first, tile.outer, tile.read)
            kernel = placement.insert_apart(kernel, place, helpers[-1], tile.outer)
        loops = [loop for helper in helpers for loop in helper.nest if loop not in tile.outer]
        kernel = replace_uses(kernel, source, dict.fromkeys(tile.uses, tile.element(array.name)))
        self.kernel = with_tags(kernel, dict.fromkeys(loops, self.request.default_tag))


def _scattered(kernel: Kernel, request: Request) -> list[int]:
    """The axes on which the swept loops write where data says. Two of them may meet there."""
    found = set()
    for use in find_uses(kernel, request.source, request.statements):
        place = placement.index_of(kernel, use.statement)
        for axis, index in enumerate(use.args if use.is_write else ()):
            read = {access.name for access in accesses(index)}
            moving = free_variables(index) | placement.loops_that_change(kernel, place, read)
            if read and not moving.isdisjoint(request.sweep):
                found.add(axis)
    return sorted(found)


def _expression(kernel: Kernel, value: object, names: Sequence[str], dtype: DType) -> Expr:
    written = (
        Const(value) if isinstance(value, int | float) else parse_template(value, kernel, names)
    )
    return FragmentConverter(kernel, dict.fromkeys(names, dtype)).value(written, dtype)


@transform
def buffer_array(
    kernel: Kernel,
    var_name: ArrayName,
    buffer_inames: LoopNames | None,
    init_expression: str | None = None,
    store_expression: str | None = None,
    within: Query = None,
    default_tag: Tag = "l.auto",
    temporary_scope: AddressSpace = None,
    fetch_bounding_box: bool = False,
) -> Kernel:
    """Keep the part of an array that some loops read and write in a temporary, then store it.

    An axis on which data picks what they write is held whole. For a histogram in local memory,
    start the buffer as `"0"`, store `"base + buffer"`, and then use `make_atomic`.

    Args:
        var_name: The array.
        buffer_inames: The loops whose iterations the buffer serves at once. None gives a scalar.
        init_expression: What the buffer starts as. `base` is the array's element, and the default.
        store_expression: What is stored, in terms of `base` and `buffer`. By default `buffer`.
        within: Only the statements that this query matches.
        default_tag: The tag of the loops that fill and store the buffer.
        temporary_scope: `"private"`, `"local"` or `"global"`. By default it follows from the tags.
        fetch_bounding_box: Fill the whole box around the elements that are used.

    Example:
        `buffer_array(k, "o", None)` turns

            for i
              for j
                o[i] = o[i] + a[i, j]

        into

            for i
              o_buf = o[i]
              for j
                o_buf = o_buf + a[i, j]
              o[i] = o_buf
    """
    source = known_name(var_name, "array", kernel.arrays)
    rank, dtype = len(kernel.arrays[source].shape), kernel.arrays[source].dtype
    request = Request(
        source,
        tuple(f"{source}_dim_{axis}" for axis in range(rank)),
        statements={statement.id for statement in select(kernel, within)},
        sweep=known_loops(kernel, buffer_inames),
        temporary=fresh_name(f"{source}_buf", kernel.names()),
        statement_id=f"init_{source}",
        coordinates=list(range(rank)),
        default_tag=parse_tag(default_tag),
        space=parse_space(temporary_scope),
        box=bool(fetch_bounding_box),
    )
    request = replace(request, whole=_scattered(kernel, request))
    lengths = [integer_value(kernel.arrays[source].shape[axis]) for axis in request.whole]
    if lengths and None not in lengths and request.space == Space.AUTO:
        # The loops in an index from data say nothing of who shares the buffer.
        is_shared = any(is_local(kernel.tags.get(loop)) for loop in request.sweep)
        request = replace(request, space=Space.LOCAL if is_shared else Space.PRIVATE)
    init = (
        None if init_expression is None else _expression(kernel, init_expression, ["base"], dtype)
    )
    store: Expr = Var("buffer", dtype)
    if store_expression is not None:
        store = _expression(kernel, store_expression, ["base", "buffer"], dtype)
    return keeping_values(kernel, request, lambda k, r: _Bufferer(k, r, init, store).run())
