"""Sizes: checking those that are given, and solving the others from the shapes of arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xfbench.backends.layout import logical_shape, split_extents
from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.affine import is_affine, is_affine_condition, linear
from xfbench.ir.arrays import Array
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Const, Expr, Var, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.names import canonical
from xfbench.ir.traverse import free_variables, substitute
from xfbench.poly.bounds import constant_range
from xfbench.poly.sets import make_set
from xfbench.runtime.results import sizes_text


def named(values: object, what: str) -> dict[str, Any]:
    """A dict from the user, with its names spelt as the parser spells them."""
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise ArgumentError(f"{what} must be a dict by name, not {type(values).__name__}.")
    return {canonical(str(name)): value for name, value in values.items()}


def given_sizes(kernel: Kernel, sizes: object) -> dict[str, int]:
    """The sizes among `sizes`, as integers. One that a step has fixed may be given again."""
    found = {}
    for name, value in named(sizes, "sizes").items():
        if name in kernel.fixed:
            if not np.array_equal(value, kernel.fixed[name]):
                raise ArgumentError(f"{name} was fixed at {kernel.fixed[name]}; {value} was given.")
        elif name in kernel.sizes:
            found[name] = _size(name, value)
        else:
            raise ArgumentError(unknown_name("size", name, kernel.sizes))
    return found


def _size(name: str, value: Any) -> int:
    value = value.item() if getattr(value, "shape", None) == () else value
    if type(value) is not int and not (type(value) is float and value.is_integer()):
        raise ArgumentError(f"The size {name!r} must be an integer, not {value!r}.")
    if abs(value) >= 2**62:
        raise ArgumentError(f"The size {name} = {value} does not fit a 64-bit index.")
    return int(value)


def require_assumptions(kernel: Kernel, sizes: Mapping[str, int]) -> None:
    """Refuse `sizes` if they break an assumption that they decide."""
    for assumption in kernel.assumptions:
        names = free_variables(assumption.expr)
        if names <= sizes.keys() and not evaluate(assumption.expr, sizes):
            values = sizes_text({name: sizes[name] for name in sorted(names)})
            step = f" since step {assumption.step}" if assumption.step else ""
            raise ArgumentError(f"The kernel assumes `{assumption.expr}`{step}, but {values}.")


def solve_sizes(
    kernel: Kernel,
    shapes: Mapping[str, Sequence[int]],
    sizes: Mapping[str, int] | None = None,
    spare: bool = False,
) -> dict[str, int]:
    """Every size of `kernel`, from those given and from the `shapes` of its arrays.

    If `spare`, sizes that none of these shapes has are left out unless they are given.
    """
    known = given_sizes(kernel, sizes)
    require_assumptions(kernel, known)
    origins = dict.fromkeys(known, "as given")
    equations = [
        (name, extent, length)
        for name, shape in shapes.items()
        for extent, length in zip(_extents(kernel.arrays[name], shape), shape, strict=True)
    ]
    needed = {n for _, e, _ in equations for n in free_variables(e)} if spare else {*kernel.sizes}
    while not needed <= known.keys():
        found = _read_off(equations, known) or _deduce(kernel, equations, known, shapes)
        for size, value, origin in found:
            known[size], origins[size] = value, origin
    for name, shape in shapes.items():
        _require_shape(kernel.arrays[name], tuple(shape), known, origins)
    require_assumptions(kernel, known)
    return {name: known[name] for name in kernel.sizes if name in known}


def _extents(array: Array, shape: Sequence[int]) -> tuple[Expr, ...]:
    for extents in (array.shape, split_extents(array)):
        if len(extents) == len(shape):
            return extents
    raise ArgumentError(
        f"The array {array.name!r} has the shape {tuple(shape)}, but the kernel takes "
        f"{len(array.shape)} axes: {_shape_text(array.shape)}."
    )


def _shape_text(extents: Sequence[Expr]) -> str:
    return f"({', '.join(map(str, extents))}{',' * (len(extents) == 1)})"


_Equations = list[tuple[str, Expr, int]]
_Found = list[tuple[str, int, str]]


def _read_off(equations: _Equations, known: Mapping[str, int]) -> _Found:
    """A size that stands alone in a linear extent. An empty axis says less, and is left out."""
    literals = {name: Const(value) for name, value in known.items()}
    for name, extent, length in equations:
        form = linear(substitute(extent, literals))
        if len(form.terms) == 1 and length > 0:
            ((atom, factor),) = form.terms.items()
            if isinstance(atom, Var) and (length - form.constant) % factor == 0:
                return [(atom.name, (length - form.constant) // factor, f"from {name}")]
    return []


def _deduce(
    kernel: Kernel, equations: _Equations, known: Mapping[str, int], shapes: Mapping[str, Any]
) -> _Found:
    """The sizes that the shapes and the assumptions together leave one value for."""
    literals = {name: Const(value) for name, value in known.items()}
    unknown = [name for name in kernel.sizes if name not in known]
    assumed = [substitute(c.expr, literals) for c in kernel.assumptions]
    conditions = [c for c in assumed if is_affine_condition(c, unknown)]
    mentioned: dict[str, list[int]] = {}
    for name, whole, length in equations:
        extent = substitute(whole, literals)
        if free_variables(extent) and is_affine(extent, unknown):
            conditions.append(compare(extent, "==" if length else "<=", length))
            if make_set(unknown, conditions, []).empty:
                raise ArgumentError(
                    f"The array {name!r} has the shape {tuple(shapes[name])}, but at no sizes "
                    f"that are allowed, and fit the other arrays, is `{whole}` equal to {length}."
                )
            split = len(shapes[name]) != len(kernel.arrays[name].shape)
            for size in free_variables(extent):
                mentioned.setdefault(size, []).append(-1 if split else length)
    points = make_set(unknown, conditions, [])
    ranges = {size: constant_range(points, unknown.index(size)) for size in unknown}
    sure = [(n, low) for n, (low, high) in ranges.items() if low is not None and low == high]
    if sure:
        return [(size, value, "from the shapes") for size, value in sure]
    for size, lengths in sorted(mentioned.items()):
        # A split array is taken to be full. Of sizes at which arrays are empty, any will do.
        if (high := ranges[size][1]) is not None and max(lengths) <= 0:
            return [(size, high, "from the shapes")]
    wanted = ", ".join(f'"{size}": ...' for size in unknown)
    raise ArgumentError(
        f"The arrays do not tell the size {', '.join(unknown)}. Give sizes={{{wanted}}}."
    )


def _require_shape(
    array: Array, shape: tuple[int, ...], sizes: Mapping[str, int], origins: Mapping[str, str]
) -> None:
    extents = _extents(array, shape)
    expected = logical_shape(extents, sizes)
    if shape != expected:
        names = sorted({name for extent in extents for name in free_variables(extent)})
        reasons = ", ".join(f"{name} = {sizes[name]} {origins[name]}" for name in names)
        why = f" = {_shape_text(extents)}, with {reasons}" if names else ""
        raise ArgumentError(
            f"The array {array.name!r} has the shape {shape}, but the kernel takes {expected}{why}."
        )
