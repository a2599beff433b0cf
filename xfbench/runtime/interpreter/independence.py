"""Which loops may run their iterations side by side."""

from collections.abc import Sequence

from xfbench.ir.statement import Assignment
from xfbench.poly.accesses import access_relation, references
from xfbench.poly.dependences import alike, apart, conflicts, together
from xfbench.poly.relations import Relation


def conflicting_arrays(
    statements: Sequence[Assignment], loops: tuple[str, ...], sizes: tuple[str, ...]
) -> list[str]:
    """The arrays through which two iterations of `loops[-1]` may affect each other."""
    written = dict.fromkeys(s.target.name for s in statements)
    touched: dict[str, Relation] = {}
    changed: dict[str, Relation] = {}
    for use in (use for s in statements for use in references(s) if use.array in written):
        conditions = use.iterations.conditions
        elements = access_relation(loops, use.access.indices, conditions, sizes, use.loops)
        for maps in (touched, changed) if use.writes else (touched,):
            maps[use.array] = maps[use.array] | elements if use.array in maps else elements
    *outer, own = alike(range(len(loops)))
    pairs = {name: conflicts(changed[name], touched[name]) for name in written}
    return [name for name in written if apart(together(pairs[name], tuple(outer)), (own,))]


def starts_by_writing(statements: Sequence[Assignment], name: str) -> bool:
    """Whether the first statement to touch an array only writes it, as with a scratch value."""
    for statement in statements:
        if any(access.name == name for access in statement.reads):
            return False
        if statement.target.name == name:
            return True
    return False
