"""Arguments, temporaries and statements as objects, and the plain data that they stand for."""

from __future__ import annotations

import enum
import importlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from xfbench.errors import ParseError
from xfbench.ir.types import DType, parse_dtype
from xfbench.loopy.diagnostic import not_supported, refuse_others


class auto:
    """Stands for a type, shape or address space that is to be inferred."""


class AddressSpace(enum.IntEnum):
    """Where a variable lives."""

    PRIVATE = 0
    LOCAL = 1
    GLOBAL = 2


@dataclass(frozen=True, eq=False)
class NumpyType:
    """A NumPy type as loopy wraps it. It serves wherever the type itself does."""

    dtype: Any

    def __post_init__(self) -> None:
        given = getattr(self.dtype, "numpy_dtype", self.dtype)
        given = given.stored if isinstance(given, DType) else given
        object.__setattr__(
            self, "dtype", given if vector_parts(given) else np.dtype(parse_dtype(given))
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self.dtype if name == "numpy_dtype" else getattr(self.dtype, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.dtype == getattr(other, "numpy_dtype", other))

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __str__(self) -> str:
        return str(self.dtype)


def vector_parts(dtype: Any) -> tuple[np.dtype[Any], int] | None:
    """The type and number of the components of one of pyopencl's vector types, such as float4."""
    dtype = getattr(dtype, "numpy_dtype", dtype)
    if not (isinstance(dtype, np.dtype) and dtype.fields):
        return None
    known = importlib.import_module("pyopencl.cltypes").vec_type_to_scalar_and_count
    if dtype not in known:
        raise not_supported("A structured type", "Give each field an array of its own.")
    return np.dtype(known[dtype][0]), int(known[dtype][1])


def type_name(dtype: Any) -> str | None:
    """The name of a type, or None if it is left open."""
    if dtype is None or dtype is auto:
        return None
    if parts := vector_parts(dtype):
        return f"{parse_dtype(parts[0])}x{parts[1]}"
    return parse_dtype(dtype)


def space_name(space: Any) -> str | None:
    """The name of an address space, or None if it is left open."""
    if space is None or space is auto:
        return None
    if not isinstance(space, str) and space not in list(AddressSpace):
        raise ParseError(f"{space!r:.80} is not an AddressSpace.")
    return space.lower() if isinstance(space, str) else AddressSpace(space).name.lower()


def _shape(shape: Any) -> list[Any] | str | None:
    if shape is None or shape is auto or (isinstance(shape, str) and shape == "auto"):
        return None
    if isinstance(shape, str):
        return shape
    lengths = shape if isinstance(shape, Iterable) else [shape]
    return [None if length is None or length is auto else str(length) for length in lengths]


@dataclass(frozen=True, eq=False)
class KernelArgument:
    """What a script says of one or more names."""

    name: str
    dtype: Any = None
    kind: str = "array"
    shape: Any = auto
    order: str | None = None
    address_space: Any = None
    is_input: bool | None = None
    is_output: bool | None = None
    dim_tags: Any = None
    strides: Any = None
    initializer: Any = field(default=None, repr=False)
    base_storage: str | None = None

    @property
    def names(self) -> list[str]:
        """The names that stand between commas in `name`."""
        if not isinstance(self.name, str):
            raise ParseError(f"The name of an argument is a string, not {self.name!r:.80}.")
        return self.name.replace(",", " ").split()

    @property
    def lengths(self) -> list[Any] | str | None:
        """The shape as `make_kernel` takes it."""
        return _shape(np.shape(self.initializer) if self.initializer is not None else self.shape)

    def entry(self, name: str) -> dict[str, Any]:
        """The declaration of `name` as the history keeps it."""
        space = "constant" if isinstance(self, ConstantArg) else space_name(self.address_space)
        found = {
            "name": name,
            "kind": self.kind,
            "space": None if space == "global" and self.kind != "temporary" else space,
            "order": self.order.upper() if isinstance(self.order, str) else None,
            "is_input": self.is_input,
            "is_output": self.is_output,
            "any_shape": (self.kind == "array" and self.shape in (None, (None,))) or None,
        }
        return {key: value for key, value in found.items() if value is not None}

    def copy(self, **changes: Any) -> Self:
        """The declaration with some fields changed."""
        known = {key: changes.pop(key) for key in list(changes) if key in vars(self)}
        refuse_others("copy", changes)
        other = object.__new__(type(self))
        vars(other).update(vars(self) | known)
        return other


class ArrayArg(KernelArgument):
    """An array that the caller passes or gets back."""

    def __init__(
        self,
        name: str,
        dtype: Any = None,
        shape: Any = None,
        dim_tags: Any = None,
        offset: Any = 0,
        dim_names: Any = None,
        strides: Any = None,
        order: str | None = None,
        *,
        address_space: Any = None,
        is_input: bool | None = None,
        is_output: bool | None = None,
        **others: Any,
    ) -> None:
        refuse_others(type(self).__name__, others, ("for_atomic", "alignment", "tags"))
        if space_name(address_space) not in (None, "global"):
            raise not_supported("An argument in local or private memory")
        if offset not in (0, None, auto):
            raise not_supported("An explicit offset", "Pass a slice of the array.")
        flags = is_input, is_output
        super().__init__(
            name, dtype, "array", shape, order, AddressSpace.GLOBAL, *flags, dim_tags, strides
        )


class GlobalArg(ArrayArg):
    """An array in global memory."""


class ConstantArg(ArrayArg):
    """An array in constant memory."""


class ValueArg(KernelArgument):
    """A size or a scalar."""

    def __init__(
        self,
        name: str,
        dtype: Any = None,
        approximately: int = 1000,
        is_output: bool = False,
        is_input: bool = True,
        tags: Any = None,
    ) -> None:
        if is_output:
            raise not_supported("A ValueArg that is an output", "Use a GlobalArg of shape ().")
        super().__init__(name, dtype, "value")


class TemporaryVariable(KernelArgument):
    """A temporary. One with an `initializer` is filled by statements at the start."""

    def __init__(
        self,
        name: str,
        dtype: Any = None,
        shape: Any = auto,
        address_space: Any = None,
        dim_tags: Any = None,
        *,
        strides: Any = None,
        order: str | None = None,
        initializer: Any = None,
        **others: Any,
    ) -> None:
        harmless = "dim_names", "read_only", "for_atomic", "alignment", "tags"
        address_space = others.pop("scope", address_space)
        base = others.pop("base_storage", None)
        refuse_others("TemporaryVariable", others, harmless)
        if initializer is not None:
            initializer = np.asarray(initializer, type_name(dtype))
            dtype, address_space = initializer.dtype, None
        layout = dim_tags, strides, initializer, base
        super().__init__(name, dtype, "temporary", shape, order, address_space, None, None, *layout)
