"""Storing several temporaries as one."""

from dataclasses import replace

from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value, simplify
from xfbench.ir.expr import ZERO, Access, Call, Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import transform
from xfbench.ir.traverse import rewrite
from xfbench.transforms.arguments import TemporaryNames, chosen_name, whole_number
from xfbench.transforms.memory.storage import named_arrays


@transform
def concatenate_arrays(
    kernel: Kernel, array_names: TemporaryNames, new_name: str | None = None, axis_nr: int = 0
) -> Kernel:
    """Store temporaries one after the other along an axis of a new one.

    Args:
        array_names: The temporaries. They agree in type, address space and their other axes.
        new_name: The name of the new one.
        axis_nr: The axis.

    Example:
        For `s` and `t` of 4 elements, `concatenate_arrays(k, "s,t", "u")` turns

            o[i] = s[i]*t[i]

        into

            o[i] = u[i]*u[i + 4]
    """
    arrays = named_arrays(kernel, array_names, only_temporaries=True)
    first, axis = arrays[0], whole_number(axis_nr, "The axis", 0)
    starts, length = dict[str, Expr](), simplify(ZERO)
    for array in arrays:
        if axis >= len(array.shape):
            raise TransformError(f"{array.name!r} has no axis {axis}.")
        kinds = {(a.dtype, a.space, a.shape[:axis], a.shape[axis + 1 :]) for a in (first, array)}
        if len(kinds) > 1:
            raise TransformError(
                f"{first.name!r} and {array.name!r} differ in type, address space or another axis."
            )
        extent = array.shape[axis]
        # A length that comes out negative means an empty array.
        is_natural = integer_value(extent) is not None or str(extent) in kernel.sizes
        starts[array.name] = length
        length = simplify(length + (extent if is_natural else Call("max", (extent, ZERO))))
    taken = kernel.names().difference(starts)
    name = chosen_name(new_name, "concatenated_array", taken)

    def moved(node: Expr) -> Expr:
        if not (isinstance(node, Access) and node.name in starts):
            return node
        index = simplify(node.indices[axis] + starts[node.name])
        return Access(name, (*node.indices[:axis], index, *node.indices[axis + 1 :]), node.dtype)

    shape = *first.shape[:axis], length, *first.shape[axis + 1 :]
    kept = {n: array for n, array in kernel.arrays.items() if n not in starts}
    kernel = kernel.map_exprs(lambda expr: rewrite(expr, moved))
    return replace(
        kernel, arrays={**kept, name: replace(first, name=name, shape=shape, layout=None)}
    )
