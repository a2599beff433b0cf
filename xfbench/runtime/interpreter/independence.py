"""Which loops may run their iterations side by side."""

from collections.abc import Sequence

import islpy as isl

from xfbench.caching import cached
from xfbench.ir.affine import is_affine, is_affine_condition
from xfbench.ir.expr import Access, Expr, Var, compare
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import free_variables, reductions
from xfbench.poly.sets import make_relation


def conflicting_arrays(
    statements: Sequence[Statement], loops: tuple[str, ...], sizes: tuple[str, ...]
) -> list[str]:
    """The arrays through which two iterations of `loops[-1]` may affect each other."""
    written = dict.fromkeys(s.target.name for s in statements if s.target.name)
    touched: dict[str, isl.Map] = {}
    changed: dict[str, isl.Map] = {}
    for statement in statements:
        for access in dict.fromkeys((statement.target, *statement.reads)):
            if access.name in written:
                elements = _elements(statement, access, loops, sizes)
                for maps in (touched, changed) if access == statement.target else (touched,):
                    maps[access.name] = maps.get(access.name, elements).union(elements)
    apart = _other_iterations(len(loops))
    return [
        name
        for name in written
        if not changed[name].apply_range(touched[name].reverse()).intersect(apart).is_empty()
    ]


def _elements(
    statement: Statement, access: Access, loops: tuple[str, ...], sizes: tuple[str, ...]
) -> isl.Map:
    """From an iteration of `loops` to every element that `access` may touch in it."""
    names = {*statement.nest, *sizes}
    conditions: list[Expr] = [c.expr for c in statement.domain]
    if access != statement.target:
        # A reduction's range narrows a read only if the read can be in no other.
        needed = free_variables(access)
        for reduction in reductions(statement.value):
            alone = [r for r in reductions(statement.value) if set(r.loops) & set(reduction.loops)]
            if len(alone) == 1 and needed.intersection(reduction.loops):
                conditions += [c.expr for c in reduction.domain]
    axes = [f"#{number}" for number in range(len(access.indices))]
    conditions = [c for c in conditions if is_affine_condition(c, names)]
    pairs = zip(axes, access.indices, strict=True)
    conditions += [compare(Var(axis), "==", i) for axis, i in pairs if is_affine(i, names)]
    inner = [loop for loop in statement.nest if loop not in loops]
    relation = make_relation(loops, [*inner, *axes], conditions, sizes)
    return relation.project_out(isl.dim_type.out, 0, len(inner))


@cached(64)
def _other_iterations(depth: int) -> isl.Map:
    ours, theirs = ([f"{side}{d}" for d in range(depth)] for side in "ab")
    ops = ["=="] * (depth - 1) + ["!="]
    conditions = [compare(Var(a), op, Var(b)) for a, op, b in zip(ours, ops, theirs, strict=True)]
    return make_relation(ours, theirs, conditions, [])


def starts_by_writing(statements: Sequence[Statement], name: str) -> bool:
    """Whether the first statement to touch an array only writes it, as with a scratch value."""
    for statement in statements:
        if any(access.name == name for access in statement.reads):
            return False
        if statement.target.name == name:
            return True
    return False
