"""What a contraction looks like: its loops, its operands, and which loops each varies with."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from xfbench.ir.affine import integer_value
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access, Const, Expr, Reduce, RuleCall, as_written
from xfbench.ir.instructions import narrowest
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand, expand_statement
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.traverse import accesses, children, free_variables, reductions
from xfbench.ir.types import DType
from xfbench.transforms.memory.privatizing import loop_extent
from xfbench.transforms.reductions.factors import chain_of


@dataclass(frozen=True)
class Operand:
    """An array element or a use of a rule in the summed term.

    Attributes:
        loops: The loops that its value varies with.
        order: Those that index the largest array behind it, in memory order: the fastest is last.
        dtype: The narrowest type that holds its values, and `itemsize` the bytes of that.
    """

    source: str
    loops: frozenset[str]
    order: tuple[str, ...]
    computed: bool
    dtype: DType

    @property
    def itemsize(self) -> int:
        return self.dtype.stored.itemsize


@dataclass(frozen=True)
class Contraction:
    """One statement.

    Attributes:
        free: Its loops, in the memory order of the result.
        plain: Whether it has one sum, of a product of the operands, over a box.
        around: The sequential loops that it stands in. They stay as they are.
        dtype: The type in which it sums, and `op` what it does in place of that, such as `min`.
        sums: How many accumulators each result needs.
        has_window: Whether an index adds a summed loop to a free one, as in a convolution.
        guessed: Whether some of `extents` rest on sizes that nobody gave.
    """

    statement: str
    free: tuple[str, ...]
    summed: tuple[str, ...]
    operands: tuple[Operand, ...]
    extents: Mapping[str, int]
    itemsize: int
    plain: bool
    dtype: DType
    around: tuple[str, ...] = ()
    sums: int = 1
    guessed: bool = False
    op: str = "sum"
    has_window: bool = False

    def varying(self, loop: str) -> frozenset[int]:
        """The numbers of the operands that vary with `loop`. The others are reused along it."""
        return frozenset(n for n, operand in enumerate(self.operands) if loop in operand.loops)

    def volume(self, loops: Sequence[str] | frozenset[str]) -> int:
        """The number of iterations of these loops together."""
        return math.prod(self.extents[loop] for loop in loops)

    def streams(self) -> list[tuple[tuple[str, ...], int]]:
        """The memory order and the size of the result and of each operand."""
        operands = [(operand.order, self.volume(operand.loops)) for operand in self.operands]
        return [(self.free, self.volume(self.free)), *operands]

    def is_contiguous(self, loop: str) -> bool:
        """Whether an operand is contiguous along `loop`, so that a fetch should run along it."""
        return any(operand.order[-1:] == (loop,) for operand in self.operands)

    def sides(self) -> tuple[list[str], list[str]]:
        """Two sets of free loops, each of which reuses what the other varies; fastest first.

        In a matrix product they are the columns and the rows. Batch loops are in neither.
        """
        classes: dict[frozenset[int], list[str]] = {}
        for loop in reversed(self.free):
            if len(self.varying(loop)) < len(self.operands) and self.extents[loop] > 1:
                classes.setdefault(self.varying(loop), []).append(loop)
        found: list[tuple[frozenset[int], list[str]]] = [*classes.items(), (frozenset(), [])]
        first, others = found[0], found[1:]
        others.sort(key=lambda item: (not item[1], len(item[0] & first[0]), -self.volume(item[1])))
        return first[1], others[0][1] if others else []


def nominal_sizes(kernel: Kernel, sizes: Mapping[str, int]) -> dict[str, int]:
    """`sizes`, and for the others what is usual: the more axes an array has, the shorter each."""
    rank = max(
        sum(not isinstance(n, Const) for n in a.shape)
        for a in kernel.arrays.values()
        if not a.temporary
    )
    usual = {0: 1, 1: 2**18, 2: 4096, 3: 256, 4: 64}.get(rank, 32)
    return {name: sizes.get(name, usual) for name in kernel.sizes}


def extents_of(kernel: Kernel, statement: Statement, sizes: Mapping[str, int]) -> dict[str, int]:
    """How many values each loop of a statement spans."""
    statement = expand_statement(statement, kernel)
    spans = {loop: loop_extent(kernel, [statement], loop)[1] for loop in statement.nest}
    return {loop: max(evaluate(span, sizes), 1) for loop, span in spans.items()}


def constant_extent(kernel: Kernel, statement: Statement, loop: str) -> int | None:
    """How many values a loop spans, if no size can make it more."""
    return integer_value(loop_extent(kernel, [expand_statement(statement, kernel)], loop)[1])


def memory_order(kernel: Kernel, access: Access, loops: Sequence[str]) -> tuple[str, ...]:
    """Those of `loops` that index `access`, the fastest last."""
    layout = kernel.arrays[access.name].storage
    axes = [free_variables(access.indices[layout.axes[number].axis]) for number in layout.order]
    fastest_first = [loop for names in reversed(axes) for loop in loops if loop in names]
    return tuple(reversed(dict.fromkeys(fastest_first)))


def order_behind(kernel: Kernel, expr: Expr, extents: Mapping[str, int]) -> tuple[str, ...]:
    """The memory order of the largest array that `expr` reads."""
    written_out = expand(expr, kernel)
    orders = [memory_order(kernel, read, list(extents)) for read in accesses(written_out)]
    order = max(orders, key=lambda loops: math.prod(extents[n] for n in loops), default=())
    return tuple(loop for loop in order if loop in free_variables(written_out))


def _leaves(expr: Expr) -> Iterator[Access | RuleCall]:
    if isinstance(expr, Access | RuleCall):
        yield expr
    elif not isinstance(expr, Reduce):
        for child in children(expr):
            yield from _leaves(child)


def outer_reductions(statement: Assignment) -> list[Reduce]:
    """The reductions of a statement that run over the same loops as its first."""
    found = statement.reductions
    return [reduction for reduction in found if reduction.loops == found[0].loops]


def operand_nodes(statement: Assignment) -> list[Access | RuleCall]:
    """The operands as they are written now. Splitting loops keeps their number and order."""
    terms = [reduction.body for reduction in outer_reductions(statement)] or [statement.value]
    return list(dict.fromkeys(node for term in terms for node in _leaves(term)))


def is_operand(factor: Expr) -> bool:
    """Whether a factor is an array element or a use of a rule, but for being widened."""
    return isinstance(narrowest(as_written(factor)), Access | RuleCall)


def _is_plain(statement: Assignment) -> bool:
    found = list(dict.fromkeys(reductions(statement.value)))
    if len(found) != 1 or any(
        free_variables(c.expr) & set(statement.loops) for c in found[0].domain
    ):
        return False
    boxed = all(len(free_variables(c.expr) & set(statement.loops)) < 2 for c in statement.domain)
    return boxed and all(is_operand(f) for f in chain_of(found[0].body, "*"))


def describe(
    kernel: Kernel, statement_id: str, sizes: Mapping[str, int], around: Sequence[str] = ()
) -> Contraction:
    """The statement as a contraction, at these sizes and in one iteration of the loops `around`."""
    statement = kernel.assignment(statement_id)
    extents = {n: e for n, e in extents_of(kernel, statement, sizes).items() if n not in around}
    loops = [loop for loop in statement.loops if loop not in around]
    indexing = memory_order(kernel, statement.target, loops)
    free = (*(loop for loop in loops if loop not in indexing), *indexing)
    summed = next((reduction.loops for reduction in outer_reductions(statement)), ())
    operands = tuple(
        Operand(
            node.name,
            frozenset(free_variables(expand(node, kernel)).intersection((*free, *summed))),
            order_behind(kernel, node, extents),
            isinstance(node, RuleCall),
            narrowest(expand(node, kernel)).dtype,
        )
        for node in operand_nodes(statement)
    )
    touched = (statement.target, *expand_statement(statement, kernel).reads)
    itemsize = max(kernel.itemsize(access.name) for access in touched)
    kept = tuple(loop for loop in statement.loops if loop in around)
    plain, sums = _is_plain(statement), max(len(set(outer_reductions(statement))), 1)
    op = next((reduction.op for reduction in outer_reductions(statement)), "sum")
    dtype = next((r.dtype for r in outer_reductions(statement)), statement.value.dtype)
    indices = (free_variables(index) for access in touched for index in access.indices)
    window = any(names & {*free} and names & {*summed} for names in indices)
    shape = Contraction(statement_id, free, summed, operands, extents, itemsize, plain, dtype, kept)
    return replace(shape, sums=sums, op=op, has_window=window)
