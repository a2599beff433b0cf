"""Affine forms for two common kinds of index that are not affine as they are written.

`(i + 1) % n` wraps only a few times, so it is a choice among affine values. `i*m + j` with
`0 <= j < m` is the element `[i, j]` of an array with one more axis.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import mul

from xfbench.ir.affine import Linear, linear
from xfbench.ir.expr import (
    ONE,
    ZERO,
    Access,
    Binary,
    Expr,
    Select,
    Var,
    compare,
    in_range,
    operands,
)
from xfbench.ir.traverse import rewrite
from xfbench.verify.core.model import Side, Use, View

#: How often an index may wrap around, either way.
WRAPS = 3

#: An access as it is written, and where it is made.
Occurrence = tuple[Access, Use]


def _occurrences(side: Side) -> Iterator[Occurrence]:
    for scope in side.scopes:
        for use in scope.uses:
            yield use.written, use


def _holds(conditions: Sequence[Expr], use: Use) -> bool:
    scope = use.scope
    is_affine = all(map(scope.is_affine_condition, conditions))
    return is_affine and (use.points - scope.where(*conditions)).empty


def _unwrapped(uses: Sequence[Use], node: Expr) -> Expr:
    """`x % d` as a choice, if it wraps at most `WRAPS` times at all `uses`."""
    if not (isinstance(node, Binary) and node.op == "%") or uses[0].scope.is_affine(node):
        return node
    value, divisor = node.left, node.right
    for wraps in range(1, WRAPS + 1):
        near = in_range(value, -wraps * divisor, (wraps + 1) * divisor)
        if all(_holds(near, use) for use in uses):
            result = value - wraps * divisor
            for turn in reversed(range(-wraps, wraps)):
                below = compare(value, "<", (turn + 1) * divisor)
                result = Select(below, value - turn * divisor, result)
            return result
    return node


def _divided(expr: Expr, size: Var) -> tuple[Expr, Expr]:
    """A quotient and a remainder: `expr` is `quotient*size + remainder`."""
    form = linear(expr)
    quotient, remainder = Linear(), Linear({}, form.constant)
    for atom, coefficient in form.terms.items():
        factors = operands(atom, "*")
        if size in factors:
            factors.remove(size)
            quotient = quotient.plus(linear(reduce(mul, factors, ONE)), coefficient)
        else:
            remainder = remainder.plus(Linear({atom: coefficient}))
    return quotient.expr(), remainder.expr()


def _axes(
    length: Expr, indices: Sequence[Expr], uses: Sequence[Use]
) -> tuple[tuple[Expr, ...], list[tuple[Expr, ...]]] | None:
    """A shape with `length` elements, and affine indices into it in place of each flat one."""
    if all(use.scope.is_affine(index) for index, use in zip(indices, uses, strict=True)):
        return (length,), [(index,) for index in indices]
    for size in map(Var, uses[0].scope.params):
        rows, left_over = _divided(length, size)
        parts = [_divided(index, size) for index in indices]
        inside = (
            _holds(in_range(r, 0, size), use) for (_, r), use in zip(parts, uses, strict=True)
        )
        if left_over != ZERO or rows == ZERO or not all(inside):
            continue
        if outer := _axes(rows, [quotient for quotient, _ in parts], uses):
            return (*outer[0], size), [(*o, r) for o, (_, r) in zip(outer[1], parts, strict=True)]
    return None


def affine_view(new: Side, old: Side) -> View:
    """Those accesses of both sides that can be written with affine indices."""
    by_array: dict[str, list[Occurrence]] = {}
    for access, use in (*_occurrences(new), *_occurrences(old)):
        by_array.setdefault(access.name, []).append((access, use))
    view = View()
    for name, found in by_array.items():
        accesses, uses = [access for access, _ in found], [use for _, use in found]
        if all(use.scope.is_direct(access) for access, use in found):
            continue
        shapes = {side.arrays[name].shape for side in (new, old) if name in side.arrays}
        shape, *others = shapes
        is_flat = len(shape) == 1 and not others
        if is_flat and (axes := _axes(shape[0], [a.indices[0] for a in accesses], uses)):
            view.shapes[name] = axes[0]
            for access, indices in zip(accesses, axes[1], strict=True):
                view.accesses[access] = replace(access, indices=indices)
            continue
        for access in dict.fromkeys(accesses):
            unwrap = partial(_unwrapped, [use for other, use in found if other == access])
            exact = replace(access, indices=tuple(rewrite(i, unwrap) for i in access.indices))
            if exact != access:
                view.accesses[access] = exact
    return view
