"""Which memory holds an array, and how it is updated."""

from dataclasses import replace

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.arrays import Array, Space
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import assignments
from xfbench.ir.steps import transform
from xfbench.transforms.arguments import (
    AddressSpace,
    ArrayNames,
    Query,
    TemporaryNames,
    known_names,
    name_list,
)
from xfbench.transforms.query import select

#: In the order of the numbers of loopy's `AddressSpace`.
_SPACES = (Space.PRIVATE, Space.LOCAL, Space.GLOBAL, Space.AUTO)


def parse_space(value: object) -> Space:
    """The address space of a temporary. None leaves it to the code generator."""
    if type(value) is int and 0 <= value < 3:
        value = _SPACES[value]
    name = Space.AUTO if value is None else str(value).strip().lower()
    if name not in _SPACES:
        raise TransformError(unknown_name("address space", value, _SPACES))
    return Space(name)


def temporaries(kernel: Kernel) -> list[str]:
    """The names of the kernel's temporaries."""
    return [name for name, array in kernel.arrays.items() if array.temporary]


def named_arrays(kernel: Kernel, value: object, only_temporaries: bool = False) -> list[Array]:
    """The one or more arrays that `value` names."""
    kind = "temporary" if only_temporaries else "array"
    for name in name_list(value, f"{kind} names") if only_temporaries else ():
        if name in kernel.arrays and not kernel.arrays[name].temporary:
            raise TransformError(
                f"{name!r} is no temporary, but an argument of the kernel. To make it a "
                f"temporary, put `<>` before its first assignment, as in `<> {name} = ...`."
            )
    names = known_names(value, kind, temporaries(kernel) if only_temporaries else kernel.arrays)
    if not names:
        raise TransformError(f"Name at least one {kind}.")
    return [kernel.arrays[name] for name in names]


def with_arrays(kernel: Kernel, *arrays: Array) -> Kernel:
    """The kernel with these declarations in place of those of the same names."""
    return replace(kernel, arrays={**kernel.arrays, **{array.name: array for array in arrays}})


@transform
def set_temporary_address_space(
    kernel: Kernel, temp_var_names: TemporaryNames, address_space: AddressSpace
) -> Kernel:
    """Say who shares a temporary: nobody, a work-group, or everyone.

    Args:
        temp_var_names: The temporaries.
        address_space: `"private"`, `"local"`, `"global"`, or `"auto"` to leave it to the tags.

    Example:
        `set_temporary_address_space(k, "t", "local")` turns

            t: float32[16]  auto temporary

        into

            t: float32[16]  local temporary
    """
    space = parse_space(address_space)
    arrays = named_arrays(kernel, temp_var_names, only_temporaries=True)
    return with_arrays(kernel, *(replace(array, space=space) for array in arrays))


@transform
def use_constant_memory(kernel: Kernel, array_names: ArrayNames) -> Kernel:
    """Pass inputs in constant memory, which is small and quick when all read the same element.

    Args:
        array_names: Arrays that the kernel never writes.

    Example:
        `use_constant_memory(k, "w")` turns

            __global float const *w

        into

            __constant float *w
    """
    arrays = named_arrays(kernel, array_names)
    for statement in kernel.writers(*(array.name for array in arrays)):
        raise TransformError(
            f"{statement.target.name!r} cannot be constant: {statement.id!r} writes it."
        )
    return with_arrays(kernel, *(replace(array, space=Space.CONSTANT) for array in arrays))


@transform
def make_atomic(kernel: Kernel, within: Query = None) -> Kernel:
    """Make updates atomic, so that work items may update the same element at once.

    Args:
        within: Only the statements that this query matches. Of those, the ones that read the
            element that they write.

    Example:
        `make_atomic(k, "writes:h")` turns

            h[ix[i]] = h[ix[i]] + 1

        into

            h[ix[i]] = h[ix[i]] + 1  {atomic}
    """
    chosen = ((s, expand_statement(s, kernel)) for s in assignments(select(kernel, within)))
    updates = [statement for statement, whole in chosen if whole.target in whole.reads]
    if not updates:
        raise TransformError("None of the statements chosen is an update, such as `h[i] += x`.")
    return kernel.with_statements(replace(statement, atomic=True) for statement in updates)
