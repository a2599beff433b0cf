"""Random inputs: valid as indices and bounds, and in families that suit different arithmetic."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.layout import logical_shape
from xfbench.ir.kernel import Kernel
from xfbench.runtime.checking.indices import Role, roles

#: No value is zero, so that every term counts.
WHOLE = ("signed whole", "positive whole", "dominant whole", "signs")
FRACTIONS = ("signed", "positive", "dominant", "near one", "small", "above one")
#: These make the first or the last term of a `min` or `max` decide.
ORDERED = ("rising", "falling")
#: How often the range of indices is narrowed, when the kernel adds something to them.
NARROWINGS = 5

_RANGES = {"near one": (0.8, 1.23), "above one": (1.1, 2.0)}
_DEFAULT_BOUND = 6


@dataclass(frozen=True)
class Recipe:
    """All that random inputs depend on, besides the kernel and its sizes."""

    family: str = "signed"
    seed: int = 0
    narrowing: int = 0


def random_inputs(
    kernel: Kernel, sizes: Mapping[str, int], recipe: Recipe, given: Mapping[str, Any]
) -> dict[str, Any]:
    """`given`, and random values for the other inputs and scalars of `kernel`."""
    types, steering = kernel.types, roles(kernel)
    shapes = {n: logical_shape(a.shape, sizes) for n, a in kernel.arrays.items() if a.is_input}
    inputs = dict(given)
    for name, shape in (shapes | dict.fromkeys(kernel.scalars, ())).items():
        if name not in inputs:
            rng = np.random.default_rng([recipe.seed, zlib.crc32(name.encode())])
            dtype = np.dtype(types[name])
            if name in steering:
                data = _steering(rng, shape, dtype, steering[name], sizes, recipe.narrowing)
            else:
                data = _numbers(rng, shape, types[name].arithmetic.numpy, recipe.family)
            data = np.asarray(data).astype(dtype, copy=False)
            inputs[name] = data[()] if name in kernel.scalars else data
    return inputs


def _steering(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    role: Role,
    sizes: Mapping[str, int],
    narrowing: int,
) -> NDArray[Any]:
    low, high = role.range(sizes)
    high = max(low, min(_DEFAULT_BOUND if high is None else high, np.iinfo(dtype).max))
    high = low if narrowing >= NARROWINGS - 1 else low + (high - low) // 2 ** (narrowing**2)
    if role.sides == {"lower"}:
        high = (low + high) // 2
    data = np.asarray(rng.integers(low, high, shape, endpoint=True))
    if len(role.sides) == 2 and data.size and shape:
        # Row pointers: each row starts where the last one ended, and together they cover all.
        data.sort(axis=-1)
        data[..., -1], data[..., 0] = high, low
    return data


def _numbers(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any], family: str
) -> NDArray[Any]:
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    data = _reals(rng, shape, dtype, family)
    if dtype.kind == "c":
        data = data + 1j * _reals(rng, shape, dtype, "small" if "dominant" in family else family)
    if family in ORDERED:
        data = np.sort(data, axis=None)[:: 1 if family == "rising" else -1].reshape(shape)
    return data


def _reals(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any], family: str
) -> NDArray[Any]:
    data: Any
    if family in WHOLE or dtype.kind in "iu":
        top = 1 if family == "signs" else 3 if family in WHOLE else 11
        top = min(10_000, np.iinfo(dtype).max) if family in ORDERED else top
        data = rng.integers(1, top, shape, np.int32, endpoint=True)
    else:
        low, high = _RANGES.get(family, (0.125, 1.0))
        real = np.finfo(dtype).dtype
        data = rng.random(shape, real) * real.type(high - low) + real.type(low)
        if family == "small":
            data = data / real.type(2 * max(shape, default=2))
    data = np.asarray(data)
    if family.startswith("sign") and dtype.kind != "u":
        data *= rng.integers(0, 2, shape, np.int8) * np.int8(2) - np.int8(1)
    if family.startswith("dominant") and len(shape) >= 2:
        data = _dominant(data)
    return np.asarray(data)


def _dominant(data: NDArray[Any]) -> NDArray[Any]:
    """A heavy diagonal makes a matrix well conditioned, and positive definite if it is square."""
    rows, columns = data.shape[-2:]
    if rows == columns:
        data = np.triu(data) + np.swapaxes(np.triu(data, 1), -1, -2)
    diagonal = np.arange(min(rows, columns))
    data[..., diagonal, diagonal] += 4 * max(rows, columns)
    return data
