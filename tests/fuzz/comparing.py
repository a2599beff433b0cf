"""A kernel's results against the oracle's, on data with the extremes of each type.

Like the oracle and the scripts, this needs only the public interface, so it can judge any release.
"""

import warnings
from dataclasses import dataclass
from functools import cache

import ml_dtypes
import numpy as np

import xfbench as xb
from tests.fuzz.arithmetic import UNKNOWN, UNSIGNED_ZERO, WEAK, Unspecified, agrees, kind
from tests.fuzz.oracle import Oracle, OutOfRange
from tests.fuzz.scripts import Bug, allowed_sizes, evaluated, kernel_of, parts_of, types_of

#: Inputs whose names start like this hold indices or counts, from 0 up to this.
INDEX_INPUTS = {"ix": 4, "cnt": 3}
#: The share of extreme values in each set of data.
SHARES = (0.3, 0.0, 1.0, 0.1, 0.6, 0.3)
PYTHON_NUMBERS = {
    "int": (0, 1, -1, 2, 20, 100, 127, 300, -200, 70000),
    "float": (0.5, -1.5, 0.1, 3.0),
}
HOISTING = ("hoist_invariant_mult", "collect_common_factors")


def greatest_index(name):
    """The greatest value in the input `name`; None if it holds no indices."""
    return next((top for start, top in INDEX_INPUTS.items() if name.startswith(start)), None)


@cache
def extremes(dtype, moderate):
    """If `moderate`, no sum or product of a few of them overflows in any order."""
    if kind(dtype.name) == "f":
        info = ml_dtypes.finfo(dtype)
        far = [info.max, info.min, info.tiny, info.smallest_subnormal, 2.0**31]
        far = [] if moderate else [min(float(x), float(info.max)) for x in far]
        return np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 0.1, 300.5, *far], dtype)
    info = np.iinfo(dtype)
    near = [2**bits + step for bits in (7, 8, 16, 24, 31, 32, 53, 63) for step in (-1, 0, 1)]
    ends = [info.min, info.max] * 4 + [info.min + 1, info.max - 1, info.max // 3, 0, 0, 200]
    return np.array([x for x in (*ends, *near) if x <= info.max], dtype)


def _array(rng, name, dtype, shape, share, verdict, finite):
    top, is_float = greatest_index(name), kind(dtype.name) == "f"
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.6)
    if top is not None:
        return np.asarray(rng.integers(0, top + 1, shape)).astype(dtype)
    data = np.asarray(rng.integers(0 if dtype.kind == "u" else -3, 5, shape))
    if dtype.kind == "c":
        return np.asarray(data + 1j * rng.integers(-2, 3, shape)).astype(dtype)
    data = np.asarray(data / rng.choice([1, 4]) if is_float else data).astype(dtype)
    if not is_float and any("overflow" in text for text in verdict.assumptions):
        return data
    # Often all are of one or two values, as in an array of nothing but NaN.
    pool = rng.choice(extremes(dtype, verdict.reassociated), rng.choice([1, 2, 20]))
    pool = np.where(np.isfinite(pool), pool, 1).astype(dtype) if finite else pool
    return np.where(rng.random(shape) < share, rng.choice(pool, shape), data)


@dataclass
class Sample:
    """Data, and what it must give. If `wild`, indices that the original never uses are far out."""

    sizes: dict
    data: dict
    expected: dict
    types: dict
    regrouped: bool = False
    wild: bool = False

    def difference(self, outputs):
        """The first way in which `outputs` are wrong, or None."""
        for name, got in outputs.items():
            if got.dtype != self.types[name]:
                return f"{name} is {got.dtype}, not {self.types[name]}"
            start, written = self.data.get(name, np.zeros_like(got)), self.expected.get(name, {})
            for index in np.ndindex(got.shape):
                value = written.get(index) or (start[index].item(), 0)
                # Regrouped, a value may get an empty sum added, which turns -0.0 into 0.0.
                if self.regrouped and kind(got.dtype.name) == "f" and value[0] == 0:
                    value = value[0], value[1] or UNSIGNED_ZERO
                if not agrees(got[index].item(), value):
                    return f"{name}{list(index)} is {got[index]}, not {value[0]} ± {value[1]:.2g}"
        return None

    def __str__(self):
        def text(x):
            if not isinstance(x, np.ndarray | np.generic):
                return repr(x)
            return (
                f"np.array({x.tolist()}, '{x.dtype}')[()]"
                if 0 < x.size < 200
                else f"np.ones({x.shape}, '{x.dtype}')"
            )

        entries = (f"{name!r}: {text(x)}" for name, x in {**self.data, **self.sizes}.items())
        return f"data = {{{', '.join(entries)}}}"


def sample(rng, script, kernel, verdict, sizes, share):
    """Draw data for the script's kernel at these sizes, and have the oracle run it."""
    fixed = {n: x for name, given in script if name == "fix_parameters" for n, x in given.items()}
    types, original = types_of(script), kernel.states[0]
    sizes = {**sizes, **{name: x for name, x in fixed.items() if name in original.sizes}}
    arrays = {name: array for name, array in original.arrays.items() if not array.temporary}
    shapes = {n: tuple(max(0, evaluated(e, sizes)) for e in a.shape) for n, a in arrays.items()}
    # The verdict does not cover what an infinity or a NaN in the data does to a hoisted factor.
    data, finite = {}, any(name.startswith(HOISTING) for name, _ in script)
    for name, dtype in types.items():
        if dtype in WEAK:
            data[name] = fixed.get(name, rng.choice(PYTHON_NUMBERS[dtype]).item())
            types[name] = type(data[name]).__name__
        elif name in fixed:
            with np.errstate(over="ignore"):
                data[name] = np.dtype(dtype).type(fixed[name])
        elif name in (*shapes, *original.scalars):
            array = _array(rng, name, np.dtype(dtype), shapes.get(name, ()), share, verdict, finite)
            data[name] = array if name in shapes else array[()]
    oracle = Oracle(parts_of(script), types, data, verdict.reassociated)
    try:
        expected = oracle.run(data, sizes, shapes)
        found = Sample(sizes, data, expected, oracle.types, verdict.reassociated)
    except OutOfRange as error:
        raise Bug("an inferred shape is too small", f"at {sizes}: {error}") from None
    if share and rng.random() < 0.5:
        for name in filter(greatest_index, data):
            unread = [i for i in np.ndindex(data[name].shape) if (name, i) not in oracle.touched]
            for index in unread:
                data[name][index], found.wild = rng.choice(extremes(data[name].dtype, False)), True
    return found


def outputs_of(kernel, found, run):
    """What `run` gives; None if it may refuse these types or indices, and does."""
    given = {**found.data, **found.sizes}
    given = {
        n: x for n, x in given.items() if n in (*kernel.arrays, *kernel.scalars, *kernel.sizes)
    }
    with warnings.catch_warnings():
        warnings.simplefilter("error", xb.Notice)
        try:
            return run(kernel, given)
        except (xb.RefutedError, xb.Notice):
            return None
        except xb.TransformError as error:
            if "were made for other types" in str(error):
                return None
            raise
        except xb.ArgumentError:
            if found.wild:
                return None
            raise


def compare(script, kernel, verdict, seed, run, where, shares=SHARES):
    """Raise a `Bug` if `run` gives a wrong result for a proved kernel. Yields what is counted."""
    rng, choices = np.random.default_rng(seed), allowed_sizes(kernel)
    for number, share in enumerate(shares if choices else ()):
        sizes = choices[0 if number < 3 else rng.integers(len(choices))]
        try:
            found = sample(rng, script, kernel, verdict, sizes, share)
        except Unspecified as error:
            yield f"data that the oracle declines: {error}"
            continue
        try:
            outputs = outputs_of(kernel, found, run)
        except xb.Error as error:
            if type(error).__name__ == "DoesNotFit":
                yield "too large for the device"
                return
            raise Bug(f"proved, but {type(error).__name__} {where}", f"{found}\n{error}") from None
        if outputs is None:
            yield "sets of data that are refused, or take too long"
        elif difference := found.difference(outputs):
            before = outputs_of(kernel_of(script[:1]), found, run)
            blame = "the original is" if before and found.difference(before) else "proved, but"
            raise Bug(f"{blame} unlike the oracle {where}", f"{found}\n{difference}")
        else:
            yield f"sets of data that matched the oracle {where}"
            errors = [error for cells in found.expected.values() for _, error in cells.values()]
            yield from ["elements compared"] * (len(errors) - errors.count(UNKNOWN))
            yield from ["elements that the manual leaves open"] * errors.count(UNKNOWN)


def differs(script, kernel, verdict, sizes, run):
    """Whether some data shows that a refuted kernel is wrong at these sizes."""
    rng = np.random.default_rng(0)
    for share in SHARES * 8:
        try:
            found = sample(rng, script, kernel, verdict, sizes, share)
        except Unspecified:
            continue
        outputs = outputs_of(kernel, found, run)
        if outputs and found.difference(outputs):
            return True
    return False
