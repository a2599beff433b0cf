"""The tensor-core form of a pass over rows: each warp takes some rows through all the blocks.

What a row keeps lies in the registers of four lanes, as an instruction leaves its results. Only a
vector that a product sums over goes through local memory.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.tags import GROUP_AXES
from xfbench.ir.traverse import free_variables
from xfbench.transforms.loops.membership import add_inames_to_insn
from xfbench.transforms.loops.ordering import add_dependency
from xfbench.transforms.loops.renaming import rename_iname
from xfbench.transforms.loops.tagging import use_sub_groups
from xfbench.transforms.memory.layout import tag_array_axes
from xfbench.transforms.memory.pipelining import double_buffer
from xfbench.transforms.memory.privatizing import privatize_temporaries_with_inames
from xfbench.transforms.memory.shrinking import shrink_temporary
from xfbench.transforms.memory.storage import set_temporary_address_space
from xfbench.transforms.query import by_ids
from xfbench.transforms.reductions.full_tiles import round_up_tiles
from xfbench.transforms.reductions.realize import realize_reduction
from xfbench.transforms.rules.substitution import assignment_to_subst, expand_subst
from xfbench.tuning.contraction.cutting import Part, Schedule
from xfbench.tuning.contraction.passes import Pass, Product, find_pass
from xfbench.tuning.contraction.plan import VECTOR_BYTES
from xfbench.tuning.contraction.shape import describe
from xfbench.tuning.contraction.staging import Staging
from xfbench.tuning.contraction.target import Target
from xfbench.tuning.contraction.warps import ACROSS, DOWN, group_of, off_banks


@dataclass(frozen=True)
class PassTiling:
    """The choices: the warps of a group, the rows of a warp, and the copies of a block's tiles."""

    warps: int = 4
    warp_rows: int = 32
    stages: int = 2


def _as_updates(kernel: Kernel, found: Pass, target: Target) -> tuple[Kernel, Pass]:
    """The pass with each product as an update, and with no vectors but theirs.

    One that is written under a guard would hold on to its registers from block to block.
    """
    others = {statement.id for statement in kernel.assignments}.difference(found.ids)
    for product in found.products:
        if kernel.assignment(product.statement).reduction_loops:
            realized = realize_reduction(kernel, product.statement)
            sums = [name for name in realized.arrays if name not in kernel.arrays]
            kernel = privatize_temporaries_with_inames(realized, product.column, sums)
    for name in found.kept:
        if (
            kernel.arrays[name].shape
            and len(kernel.writers(name)) == 1
            and name not in found.shared
        ):
            kernel = expand_subst(assignment_to_subst(kernel, name))
    ours = [statement for statement in kernel.assignments if statement.id not in others]
    # Beside the statement that makes a vector, a sum of the same values need not compute them anew.
    reducing = [s.id for s in ours if s.reduction_loops and found.turn in s.nest]
    last = [p.statement for p in found.products if p.vector.name in found.shared]
    if reducing and last:
        kernel = add_dependency(kernel, by_ids(last), by_ids(reducing))
    parallel = [*found.batch, found.rows]
    again = find_pass(kernel, [s.id for s in ours], parallel, found.sizes, target)
    assert again is not None
    return kernel, again


class _Builder(Schedule):
    """Applies a tiling. `groups` are the loops on work-groups, the outermost first."""

    def __init__(self, kernel: Kernel, found: Pass, tiling: PassTiling) -> None:
        super().__init__(kernel, describe(kernel, found.products[0].statement, found.sizes))
        self.found, self.tiling, self.groups = found, tiling, list(found.batch)

    def take(self, step: Callable[..., Kernel], *arguments: object, **named: object) -> None:
        """Apply a step."""
        self.kernel = step(self.kernel, *arguments, **named)

    def summed_loop(self, product: Product) -> str:
        """The product's summed loop, parted from the statements that have it for their columns."""
        if [s.id for s in self.kernel.statements if product.summed in s.nest] == [
            product.statement
        ]:
            return product.summed
        name = fresh_name("term", self.kernel.names())
        self.take(rename_iname, product.summed, name, within=by_ids([product.statement]))
        return name

    def one_loop(self, loops: Sequence[str]) -> str:
        """Make one loop of a set of columns. If it may be long, groups take tiles of it."""
        first, *others = loops
        for loop in others:
            self.take(rename_iname, loop, first, existing_ok=True)
        if self.found.is_whole(first):
            return first
        tile = Part("column", self.found.tile(first), None)
        block, (inner,) = self.split(first, [tile], first, "block")
        self.take(add_inames_to_insn, block, f"({by_ids(self.found.ids)}) and not iname:{block}")
        self.groups.insert(0, block)
        return inner

    def onto_lanes(self, loop: str, stem: str, parts: Sequence[Part], role: str, tag: str) -> None:
        """Split `parts` off a loop, and tag what is left."""
        rest, made = self.split(loop, parts, stem, role)
        self.tag({rest: tag})
        self.parts[stem] = [rest, *made]

    def spread_rows(self) -> None:
        """Put the rows on groups, warps and lanes. The shared vectors get a place for each."""
        found, tiling = self.found, self.tiling
        height = Part("row", tiling.warps * tiling.warp_rows, None)
        block, (row,) = self.split(found.rows, [height], found.rows, "block")
        self.groups.append(block)
        self.tag(dict(zip(reversed(self.groups), GROUP_AXES, strict=False)))
        self.nest([*self.groups, row])
        for name in found.shared:
            length = evaluate(self.kernel.arrays[name].shape[0], {})
            self.take(privatize_temporaries_with_inames, row, name)
            self.take(tag_array_axes, name, "N0,N1")
            self.take(set_temporary_address_space, name, "local")
            self.take(off_banks, name, length, True, True)
        down = Part("lane", DOWN, "l.1"), Part("slot", tiling.warp_rows // DOWN, "ilp")
        self.onto_lanes(row, found.rows, down, "warp", "l.2")

    def spread_columns(self, loop: str, was: Sequence[str]) -> None:
        """Put columns on lanes. Of the other vectors, each lane keeps only its own elements."""
        written = (s.target for s in self.kernel.assignments if loop in free_variables(s.target))
        private = set(self.found.kept).difference(self.found.shared)
        names = sorted(private.intersection(target.name for target in written))
        across = Part("slot", 2, "ilp"), Part("lane", ACROSS, "l.0")
        self.onto_lanes(loop, was[0], across, "tile", "ilp")
        tile, _, slot = self.parts[was[0]]
        self.parts |= dict.fromkeys(was, self.parts[was[0]])
        if names:
            self.take(privatize_temporaries_with_inames, [tile, slot], names)
            self.take(shrink_temporary, names, [1, None, None])

    def multiply(self, product: Product, summed: str) -> Iterator[str]:
        """Tag a product, and fetch its operands. Gives the tiles that each block fetches once."""
        found, instruction = self.found, product.instruction
        rows, (tile, lane, slot) = self.parts[found.rows], self.parts[product.column]
        length, tag = (instruction.extents["k"], instruction.name) if instruction else (4, "unr")
        steps = Part("step", found.tile(product.summed) // length, "unr" if instruction else None)
        outer, is_whole = [*self.groups, found.turn], found.is_whole(product.summed)
        if is_whole:
            step, terms = self.split(summed, [Part("inner", length, tag)], summed, "step")
            self.tag({step: steps.tag} if steps.tag else {})
            terms.insert(0, step)
        else:
            block, terms = self.split(summed, [Part("inner", length, tag), steps], summed, "block")
            outer.append(block)
        self.nest([*outer, *rows, lane, *terms, tile, slot])
        for access in (a for a in (product.vector, product.matrix) if a.name not in found.kept):
            anew = not is_whole or found.turn in free_variables(access)
            within = [*rows, tile, lane, slot, *terms]
            name = self.stage(product, access, within, outer if anew else self.groups)
            yield from [name] * (anew and is_whole)

    def stage(
        self, product: Product, access: Access, within: Sequence[str], outer: Sequence[str]
    ) -> str:
        """Fetch a tile of one operand, and give its name."""
        shape = describe(self.kernel, product.statement, self.found.sizes)
        number = [operand.source for operand in shape.operands].index(access.name)
        row = evaluate(self.kernel.arrays[access.name].shape[-1], self.found.sizes)
        extents = {**shape.extents, shape.operands[number].order[-1]: row}
        steps = Staging(self.kernel, replace(shape, extents=extents))
        fetch = steps.fetch(number, within, outer, "local")
        length = evaluate(steps.kernel.arrays[fetch.tile].shape[-1], {})
        along_sum = product.summed in free_variables(access.indices[-1])
        steps.kernel = off_banks(steps.kernel, fetch.tile, length, along_sum, True)
        steps.share_out(fetch, number, group_of(self.tiling.warps), VECTOR_BYTES)
        self.kernel = steps.kernel
        return fetch.tile


def tile_pass(kernel: Kernel, found: Pass, target: Target, tiling: PassTiling) -> Kernel:
    """Apply the form to one pass."""
    kernel, found = _as_updates(kernel, found, target)
    steps = _Builder(kernel, found, tiling)
    products = {product: steps.summed_loop(product) for product in found.products}
    columns = {steps.one_loop(loops): loops for loops in found.columns}
    steps.spread_rows()
    for loop, was in columns.items():
        steps.spread_columns(loop, was)
    tiles = [tile for product, loop in products.items() for tile in steps.multiply(product, loop)]
    if tiles and tiling.stages > 1:
        steps.take(double_buffer, tiles, found.turn, buffers=tiling.stages, asynchronous=True)
    for product in products:
        # Where the rows sum different terms, as under a causal mask, none may take another's.
        rows = [] if product.is_ragged(found.rows, kernel) else steps.parts[found.rows]
        steps.take(round_up_tiles, [*rows, *steps.parts[product.column]])
    # The four lanes of a row combine their numbers with no barrier.
    return steps.kernel if kernel.sub_group else use_sub_groups(steps.kernel)
