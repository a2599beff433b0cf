"""Declaring arrays, and how aligned their elements are."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from xfbench.ir.affine import integer_value, linear
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import Access, Binary, Call, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.emitted import Assign, For, Function, walk


def c_dimensions(array: Array) -> list[int] | None:
    """The dimensions of an on-chip array as a C array, slowest first; None if it must be flat."""
    if not array.space.on_chip:
        return None
    strides, span = array.strides()
    steps = [integer_value(e) or 0 for e in (span, *(strides[n] for n in array.storage.order))]
    pairs = list(pairwise(steps))
    if steps[-1] != 1 or any(step <= 0 or outer % step for outer, step in pairs):
        return None
    return [max(outer // step, 1) for outer, step in pairs]


def subscripts(array: Array, indices: tuple[Expr, ...]) -> list[Expr]:
    """What stands in the brackets of an element in C."""
    if c_dimensions(array) is None:
        return [array.offset(indices)]
    return array.positions(indices)


def _vector_accesses(function: Function) -> Iterator[tuple[Access, For]]:
    """Each access that differs between the lanes of a vector statement, with the lanes' loop."""
    for loop in walk(function.body):
        if isinstance(loop, For) and loop.mode == "vector" and isinstance(loop.body[0], Assign):
            touched = (*accesses(loop.body[0].target), *accesses(loop.body[0].value))
            yield from ((access, loop) for access in touched if loop.loop in free_variables(access))


def vector_widths(function: Function) -> dict[str, int]:
    """For each array that vector statements touch, the power of two that holds the widest."""
    widths: dict[str, int] = {}
    for access, loop in _vector_accesses(function):
        width = 1 << (len(loop.values()) - 1).bit_length()
        widths[access.name] = max(widths.get(access.name, 1), width)
    return widths


def aligning_sizes(kernel: Kernel, functions: Iterable[Function]) -> dict[str, int]:
    """The sizes in the strides of arrays that vectors touch, each with the widest such vector."""
    factors: dict[str, int] = {}
    for name, width in (item for f in functions for item in vector_widths(f).items()):
        strides = [stride for stride in kernel.arrays[name].strides()[0] if free_variables(stride)]
        for size in sorted(min(map(free_variables, strides), key=len, default=())):
            factors[size] = max(factors.get(size, 1), width)
    return factors


def packable(kernel: Kernel, function: Function) -> set[str]:
    """The private arrays to declare with a vector type: their last axis is just the lanes."""
    fits: dict[str, bool] = {}
    for access, loop in _vector_accesses(function):
        array = kernel.arrays[access.name]
        fits[array.name] = (
            fits.get(array.name, True)
            and array.space == Space.PRIVATE
            and array.layout is None
            and (array.dtype.is_integer or array.dtype.is_float)
            and loop.values() == range(integer_value(array.shape[-1]) or 0)
            and access.indices[-1] == Var(loop.loop)
            and not any(loop.loop in free_variables(index) for index in access.indices[:-1])
        )
    return {name for name, fitting in fits.items() if fitting}


def known_factor(expr: Expr, factors: Mapping[str, int]) -> int:
    """A number that always divides `expr`, given some that divide variables. 0 divides only 0."""
    form = linear(expr)
    parts = (coefficient * _atom_factor(atom, factors) for atom, coefficient in form.terms.items())
    return math.gcd(form.constant, *parts)


def _atom_factor(atom: Expr, factors: Mapping[str, int]) -> int:
    if isinstance(atom, Var):
        return factors.get(atom.name, 1)
    if isinstance(atom, Binary) and atom.op == "*":
        return known_factor(atom.left, factors) * known_factor(atom.right, factors)
    if isinstance(atom, Binary) and atom.op == "%":
        return math.gcd(known_factor(atom.left, factors), known_factor(atom.right, factors))
    if isinstance(atom, Call) and atom.function in ("min", "max"):
        return math.gcd(*(known_factor(arg, factors) for arg in atom.args))
    return 1


def local_alignments(kernel: Kernel, function: Function) -> dict[str, int]:
    """The bytes that each local array is aligned to.

    With 16 a compiler merges the loads of neighbours. An asynchronous copy is at its fastest if it
    fills whole rows of the banks.
    """
    filled = {
        n.target.name for n in walk(function.body) if isinstance(n, Assign) and n.asynchronous
    }
    local = (name for name in function.temporaries if kernel.arrays[name].space == Space.LOCAL)
    return {name: 128 if name in filled else 16 for name in local}
