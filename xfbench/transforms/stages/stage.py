"""A stage: the statements that compute one array, rewritten as loops over its elements."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from xfbench.ir.affine import (
    interval,
    is_affine,
    is_affine_condition,
    linear,
    simplify,
    slack,
    tidy,
)
from xfbench.ir.expr import Access, Constraint, Expr, Reduce, Var, compare, is_operation
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import AnyStatement, Assignment, Statement
from xfbench.ir.tags import GROUP_AXES, LoopTag, is_hardware, is_local
from xfbench.ir.traverse import (
    accesses,
    free_variables,
    rename_reduction_loops,
    rewrite,
    substitute,
    walk,
)
from xfbench.ir.tree import shared_depth
from xfbench.poly.bounds import sole_value
from xfbench.poly.sets import make_set, split_domain
from xfbench.transforms import placement
from xfbench.transforms.loops.reindex import prune_tags
from xfbench.transforms.rules.uses import (
    Occurrence,
    argument,
    find_uses,
    mentions,
    rules_leading_to,
    write_out,
)


def with_accesses_in_sight(kernel: Kernel) -> Kernel:
    """Write out the rules that read what the kernel writes, or that name their user's loops."""
    hidden = {rule for name in kernel.written for rule in rules_leading_to(kernel, name)}
    hidden |= {rule for rule in kernel.rules if mentions(kernel, rule, kernel.loops)}
    return write_out(kernel, [s.id for s in kernel.statements], hidden) if hidden else kernel


def reads(statement: Statement, name: str) -> bool:
    """Whether the statement reads that array."""
    return any(access.name == name for access in statement.reads)


def uses_of(kernel: Kernel, name: str, statements: Iterable[Statement]) -> list[Occurrence]:
    """The uses of an array in the order in which they are made, those in conditions too."""
    found: list[Occurrence] = []
    for statement in statements:
        for test in statement.constraints:
            needed = {*statement.loops, *free_variables(test.expr)}
            loops = tuple(loop for loop in statement.nest if loop in needed)
            affine = split_domain(statement.constraints, kernel)[0]
            known = tuple(c for c in affine if free_variables(c) <= {*loops, *kernel.sizes})
            cells = (cell for cell in accesses(test.expr) if cell.name == name)
            found += (Occurrence(statement.id, cell.indices, loops, known) for cell in cells)
        alone = replace(kernel, statements=(statement,))
        found += sorted(find_uses(alone, name, [statement.id]), key=lambda use: use.is_write)
    return found


def with_cells(statement: AnyStatement, name: str, element: Access) -> AnyStatement:
    """The statement with `element`, which is in terms of `argument`s, for each access to `name`."""

    def moved(node: Expr) -> Expr:
        if not (isinstance(node, Access) and node.name == name):
            return node
        given = {argument(n).name: index for n, index in enumerate(node.indices)}
        indices = (simplify(substitute(index, given)) for index in element.indices)
        return replace(element, indices=tuple(indices))

    return statement.map_exprs(lambda expr: rewrite(expr, moved))


def shared(kernel: Kernel, one: Statement, other: Statement) -> list[str]:
    """The loops that hold both statements."""
    places = (placement.index_of(kernel, statement.id) for statement in (one, other))
    return placement.shared_between(kernel, *places)


def loops_up_to(kernel: Kernel, statement: Statement, loop: str) -> list[str]:
    """The loops whose values make one iteration of `loop`, in the order of the nest.

    Where a parallel loop stands means nothing: `g.N` stands for the group, and `l.N` for the item.
    """
    tags, nest = kernel.tags, statement.nest
    around = nest[: nest.index(loop) + 1]
    if tags.get(loop) in GROUP_AXES:
        around = tuple(name for name in around if not is_local(tags.get(name)))
    parallel = [name for name in statement.loops if is_hardware(tags.get(name))]
    if not any(is_local(tags.get(name)) for name in around):
        parallel = [name for name in parallel if tags[name] in GROUP_AXES]
    return [name for name in nest if name in around or name in parallel]


def renamed_loops(statement: AnyStatement, names: Mapping[str, str]) -> AnyStatement:
    """The statement with other names for some of its loops, those of reductions too."""

    def in_reductions(node: Expr) -> Expr:
        return rename_reduction_loops(node, names) if isinstance(node, Reduce) else node

    values = {old: Var(new) for old, new in names.items() if old in statement.loops}
    moved = statement.map_exprs(lambda expr: substitute(rewrite(expr, in_reductions), values))
    return replace(moved, nest=tuple(names.get(loop, loop) for loop in statement.nest))


def without_idle_nops(kernel: Kernel) -> Kernel:
    """The kernel without those `nop`s of earlier steps that no longer keep any loops apart."""
    kept: list[Statement] = []
    for statement, following in zip(kernel.statements, (*kernel.statements[1:], None), strict=True):
        if statement.kind == "nop" and not statement.origin:
            if not kept or following is None:
                continue
            depths = shared_depth(kept[-1], statement), shared_depth(statement, following)
            if shared_depth(kept[-1], following) == min(depths):
                continue
        kept.append(statement)
    return prune_tags(replace(kernel, statements=tuple(kept)))


def _needless(condition: Expr) -> bool:
    form = slack(condition) if is_affine_condition(condition, free_variables(condition)) else None
    return form is not None and interval(form.expr(), {})[0] >= 0


def with_values(
    statement: Assignment, values: Mapping[str, Expr], sizes: Iterable[str]
) -> Assignment:
    """The statement with `values` in place of some of its loops. The nest stays."""
    names = {*sizes, *statement.nest}.union(*map(free_variables, values.values()))
    moved = statement.map_exprs(lambda expr: tidy(substitute(expr, values), names))
    domain = {c.expr: c for c in moved.domain if not _needless(c.expr)}
    return replace(moved, domain=tuple(domain.values()))


@dataclass
class Stage:
    """The `writers` of an array, and the statements whose values live only in their loops.

    Attributes:
        common: The loops that the stage shares with the place to which it moves.
        statements: The writers and their feeders, in the order of the kernel.
    """

    kernel: Kernel
    writers: Sequence[Assignment]
    common: Collection[str]

    def __post_init__(self) -> None:
        self.name = self.writers[0].target.name
        #: For each statement, the writer that it serves.
        self._serves = {writer.id: writer for writer in self.writers}
        pending = list(self.writers)
        for statement in pending:
            for feeder in self._feeders(statement):
                self._serves[feeder.id] = self._serves[statement.id]
                pending.append(feeder)
        self.statements = [s for s in self.kernel.assignments if s.id in self._serves]
        self.ids = set(self._serves)

    def _feeders(self, statement: Assignment) -> Iterable[Assignment]:
        for writer in self.kernel.writers(*(read.name for read in statement.reads)):
            if writer.id not in self._serves and self.kernel.arrays[writer.target.name].temporary:
                loops = set(shared(self.kernel, writer, statement)).difference(self.common)
                if loops - free_variables(writer.target) and writer.target.name != self.name:
                    yield writer

    def separable_axes(self) -> list[int]:
        """The axes along which each element can be computed without the others."""
        known = self.kernel.integers
        pairs = [
            (access, self._serves[statement.id].target)
            for statement in self.statements
            for access in statement.accesses
            if access.name == self.name
        ]
        # A rolling buffer hands values from one iteration to the next.
        cells = (s.target for s in self.statements if s.target.name != self.name)
        rolling = (node for cell in cells for node in walk(cell) if is_operation(node, "%"))
        carried = set[str]().union(*map(free_variables, rolling))
        return [
            axis
            for axis in range(len(self.writers[0].target.indices))
            if all(a.indices[axis] == b.indices[axis] for a, b in pairs)
            and all(is_affine(writer.target.indices[axis], known) for writer in self.writers)
            and all(carried.isdisjoint(free_variables(b.indices[axis])) for _, b in pairs)
        ]

    def _solved(self, writer: Assignment, dims: Mapping[int, str]) -> dict[str, Expr]:
        """Those loops of a writer that its element determines, in terms of that element."""
        indices = {dim: writer.target.indices[axis] for axis, dim in dims.items()}
        whole = [i for axis, i in enumerate(writer.target.indices) if axis not in dims]
        values: dict[str, Expr] = {}
        for dim, index in indices.items():
            own = free_variables(index).intersection(writer.loops)
            if len(own) == 1 and (sign := linear(index).terms.get(Var(loop := own.pop()))) in (
                1,
                -1,
            ):
                value = simplify(sign * (Var(dim) - index) + Var(loop))
                if loop not in free_variables(value):
                    values.setdefault(loop, value)
        equations = [compare(index, "==", Var(dim)) for dim, index in indices.items()]
        conditions = [*split_domain(writer.domain, self.kernel)[0], *equations]
        for loop in writer.loops:
            if loop not in values and any(loop in free_variables(i) for i in indices.values()):
                points = make_set([loop], conditions, [*self.kernel.sizes, *indices], writer.loops)
                if (only := sole_value(points)) is not None:
                    values[loop] = only
        return {n: v for n, v in values.items() if not any(n in free_variables(i) for i in whole)}

    def by_element(
        self, dims: Mapping[int, str], outer: Sequence[str], taken: set[str]
    ) -> tuple[list[Assignment], dict[str, LoopTag]]:
        """The statements in a loop `dims[axis]` for each of these axes, and the tags of new loops.

        Their other loops stay, but those that they share with `outer` only by name are renamed.
        """
        solutions = {writer.id: self._solved(writer, dims) for writer in self.writers}
        clashes: dict[str, str] = {}
        made = []
        for statement in self.statements:
            writer = self._serves[statement.id]
            values = {n: v for n, v in solutions[writer.id].items() if n in statement.loops}
            for loop in statement.nest:
                is_own = loop not in self.common or loop not in statement.loops
                if is_own and loop in outer and loop not in values and loop not in clashes:
                    clashes[loop] = fresh_name(loop, taken)
            own = {n: new for n, new in clashes.items() if n not in values}
            moved = with_values(renamed_loops(statement, own), values, self.kernel.sizes)
            nest = [
                name
                for loop in moved.nest
                for name in (
                    [dim for dim in dims.values() if dim in free_variables(values[loop])]
                    if loop in values
                    else [loop]
                )
            ]
            if statement is writer:
                nest[:0] = (dim for dim in dims.values() if dim not in nest)
                moved = self._at_element(moved, dims)
            made.append(replace(moved, nest=tuple(dict.fromkeys(nest))))
        tags = self.kernel.tags
        return made, {new: tags[old] for old, new in clashes.items() if old in tags}

    def _at_element(self, writer: Assignment, dims: Mapping[int, str]) -> Assignment:
        """The writer under the condition that its indices are `dims`, where that is not plain."""
        indices = writer.target.indices
        odd = [compare(indices[a], "==", Var(n)) for a, n in dims.items() if indices[a] != Var(n)]
        return replace(writer, domain=(*self.kernel.new_constraints(odd), *writer.domain))

    def allowed_loops(self, number: int) -> list[str]:
        """The loops that statement `number` shares with the one before it."""
        return shared(self.kernel, self.statements[number - 1], self.statements[number])


def inside(
    kernel: Kernel,
    statement: Assignment,
    outer: Sequence[str],
    values: Mapping[str, Expr],
    conditions: Sequence[Constraint],
) -> Assignment:
    """A statement of `Stage.by_element` within `outer`, with `values` for its loops over elements.

    A loop stays if its value mentions it. The statement gets those `conditions` that it can test.
    """
    gone = [loop for loop, value in values.items() if loop not in free_variables(value)]
    nest = (*outer, *(loop for loop in statement.nest if loop not in (*gone, *outer)))
    moved = with_values(replace(statement, nest=nest), values, kernel.sizes)
    known = {*moved.loops, *kernel.sizes, *kernel.scalars}
    added = [c for c in conditions if free_variables(c.expr) <= known]
    return replace(moved, domain=tuple({c.expr: c for c in (*added, *moved.domain)}.values()))


def insert_stage(
    kernel: Kernel, place: int, stage: Stage, made: Sequence[Assignment], outer: Sequence[str]
) -> Kernel:
    """Put the statements `made` of `stage` at `place`, sharing only `outer` with those around."""
    statements = (*kernel.statements[:place], *made, *kernel.statements[place:])
    new = {loop for statement in made for loop in statement.nest}.difference(stage.kernel.loops)
    kernel = replace(kernel, statements=statements)
    for number in reversed(range(len(made) + 1)):
        within = [*new, *stage.allowed_loops(number)] if 0 < number < len(made) else []
        kernel = placement.keep_apart(kernel, place + number, [*outer, *within])
    return kernel


def without(kernel: Kernel, ids: Collection[str]) -> Kernel:
    """The kernel without these statements."""
    for statement_id in ids:
        kernel = placement.remove(kernel, placement.index_of(kernel, statement_id))
    return without_idle_nops(kernel)
