"""Putting two kernels on one footing: the same arguments, types, shapes and assumptions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from xfbench.errors import ArgumentError
from xfbench.ir.affine import is_affine, monomials
from xfbench.ir.arrays import Array
from xfbench.ir.expr import ZERO, Constraint, Expr, all_of, combine, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.retyping import with_types
from xfbench.poly.relations import Points, points
from xfbench.verify.core.conditions import BOUND, split
from xfbench.verify.core.model import View
from xfbench.verify.core.safety import out_of_bounds
from xfbench.verify.core.sides import Original


def aligned(kernel: Kernel, against: Kernel) -> tuple[Kernel, Kernel]:
    """The kernel, and the reference that `against` stands for, which is its original.

    Each takes from the other the types that it leaves open, the values that steps have fixed and
    the assumptions. Both take the reference's shapes, but for lengths only the kernel declares.

    Raises:
        ArgumentError: The two cannot be called in the same way.
    """
    if not isinstance(against, Kernel):
        raise ArgumentError(f"against= takes a kernel, not {type(against).__name__}.")
    kernel, against = _typed_like(kernel, against), _typed_like(against, kernel)
    is_c = kernel.states[0].step.name in ("from_c", "from_opencl")
    kernel = _narrowing(kernel, against) if is_c else kernel
    kernel, reference = _fixed_like(kernel, against), _fixed_like(against.reference, kernel)
    faults = list(_argument_faults(kernel, reference))
    faults = faults or list(_assumption_faults(kernel, reference))
    if not faults:
        further = (c for c in reference.assumptions if not follows(c.expr, kernel))
        assumptions = (*kernel.assumptions, *(Constraint(c.expr, 1) for c in further))
        kernel, reference = (replace(k, assumptions=assumptions) for k in (kernel, reference))
        faults = list(_shape_faults(kernel, reference))
    if faults:
        raise ArgumentError(f"The kernel does not match the reference. {' '.join(faults)}")
    # From here on no step is replayed, so all that is left of the history is the original.
    shapes = {n: _common_shape(kernel.arrays[n], a) for n, a in _arrays(reference).items()}
    earlier = (_with_shapes(kernel.reference, shapes),) if kernel.earlier else ()
    return replace(_with_shapes(kernel, shapes), earlier=earlier), _with_shapes(reference, shapes)


def _narrowing(kernel: Kernel, against: Kernel) -> Kernel:
    """A kernel in C or OpenCL may be meant for some sizes only, which the verdict then lists."""
    marked = (
        c if c.step or follows(c.expr, against) else Constraint(c.expr, 1)
        for c in kernel.assumptions
    )
    return replace(kernel, assumptions=tuple(marked))


def _with_shapes(kernel: Kernel, shapes: Mapping[str, tuple[Expr, ...]]) -> Kernel:
    shaped = {name: replace(kernel.arrays[name], shape=shape) for name, shape in shapes.items()}
    return replace(kernel, arrays={**kernel.arrays, **shaped}, typing=None)


def allowed_sizes(kernel: Kernel) -> Points:
    """The sizes that the assumptions allow, as a set with no dimensions."""
    affine, _ = split((c.expr for c in kernel.assumptions), kernel.sizes)
    return points((), tuple(affine), kernel.sizes)


def _arrays(kernel: Kernel) -> dict[str, Array]:
    return {name: array for name, array in kernel.arrays.items() if not array.temporary}


def _typed_like(kernel: Kernel, other: Kernel) -> Kernel:
    shared = (name for name in (*_arrays(other), *other.scalars) if name in kernel.types)
    own = (name for name in shared if name in kernel.scalars or not kernel.arrays[name].temporary)
    return with_types(kernel, {name: dtype for name in own if (dtype := other.stated_type(name))})


def _fixed_like(kernel: Kernel, other: Kernel) -> Kernel:
    open_ = (*kernel.sizes, *kernel.scalars)
    return kernel.with_fixed({name: value for name, value in other.fixed.items() if name in open_})


def _described(kernel: Kernel) -> dict[str, str]:
    """Each argument, in words that say all that must agree."""
    types, written = kernel.types, kernel.written
    found = {name: f"fixed to {value}" for name, value in kernel.fixed.items()}
    found |= dict.fromkeys(kernel.sizes, "a size")
    found |= {name: f"a scalar of {types[name]}" for name in kernel.scalars}
    for name, array in _arrays(kernel).items():
        role = "an output" if name in written else "an input"
        found[name] = f"{role} of {types[name]} with rank {len(array.shape)}"
    return found


def _argument_faults(kernel: Kernel, reference: Kernel) -> Iterator[str]:
    ours, theirs = _described(kernel), _described(reference)
    for name in {**theirs, **ours}:
        if name in ours and name in theirs:
            if ours[name] != theirs[name]:
                yield f"The kernel's `{name}` is {ours[name]}, and the reference's {theirs[name]}."
        elif name in ours and name not in kernel.fixed:
            yield f"Only the kernel has `{name}`, {ours[name]}."
        elif name in theirs and name not in reference.fixed:
            yield f"Only the reference has `{name}`, {theirs[name]}."


def follows(condition: Expr, kernel: Kernel) -> bool:
    """Whether the kernel's assumptions imply the condition."""
    holds = allowed_sizes(replace(kernel, assumptions=(Constraint(condition),)))
    return (allowed_sizes(kernel) - holds).empty


def _assumption_faults(kernel: Kernel, reference: Kernel) -> Iterator[str]:
    """A step may narrow the question, and the verdict then says so. The kernel's text may not."""
    if more := [c.expr for c in kernel.assumptions if not (c.step or follows(c.expr, reference))]:
        yield (
            f"Only the kernel assumes `{all_of(more)}`. To compare them at those sizes alone, give "
            "the reference the same with xb.assume."
        )
    elif (allowed_sizes(kernel) & allowed_sizes(reference)).empty:
        yield "No sizes meet the assumptions of both."


def _common_shape(ours: Array, theirs: Array) -> tuple[Expr, ...]:
    """An inferred length gives way: a wrong bound is a fault to be shown, not an error."""
    own = ours.declared - theirs.declared
    return tuple((ours if axis in own else theirs).shape[axis] for axis in range(len(ours.shape)))


def _shape_faults(kernel: Kernel, reference: Kernel) -> Iterator[str]:
    """Declared lengths must be the reference's, or else hold all that it touches."""
    for name, theirs in _arrays(reference).items():
        ours = kernel.arrays[name]
        pairs = {n: (ours.shape[n], theirs.shape[n]) for n in ours.declared}
        unlike = {n for n, pair in pairs.items() if not _same_length(*pair, kernel)}
        is_open = all(is_affine(length, kernel.sizes) for n in unlike for length in pairs[n])
        is_longer = (follows(compare(pairs[n][0], ">=", pairs[n][1]), kernel) for n in unlike)
        fits = not unlike or (is_open and (all(is_longer) or _holds(ours, reference)))
        if unlike & theirs.declared or not fits:
            own, other = (", ".join(map(str, array.shape)) for array in (ours, theirs))
            yield f"`{name}` has the shape ({own}) in the kernel, and ({other}) in the reference."


def _same_length(ours: Expr, theirs: Expr, kernel: Kernel) -> bool:
    if is_affine(ours - theirs, kernel.sizes):
        return follows(
            compare(combine("max", ours, ZERO), "==", combine("max", theirs, ZERO)), kernel
        )
    return not any(monomials(ours - theirs).values())


def _holds(array: Array, reference: Kernel) -> bool:
    """Whether the reference is shown to stay inside the shape of `array`."""
    shaped = _with_shapes(reference, {array.name: array.shape})
    side = Original(shaped, (*shaped.sizes, BOUND), View())
    return not any(out_of_bounds(side, array.name))
