"""Short nests whose iterations share elements, at sizes that a compiler vectorizes.

The other writers keep to sizes that the simulator can run, where these faults of compilers hide.
Run many with `python -m tests.fuzz.overlaps START COUNT`.
"""

import random
import sys

import numpy as np

import xfbench as xb
from tests.fuzz.trial import backends
from xfbench.runtime import interpret


class OverlapWriter:
    def __init__(self, rng):
        self.rng, self.is_nest, self.has_rows = rng, rng.random() < 0.4, rng.random() < 0.3
        self.j = "j" if self.is_nest else "1"

    def element(self, names):
        rng, j, c = self.rng, self.j, self.rng.choice([0, 0, 0, 1, 2, 3, 4, 8])
        linear = [*[f"i + {c}"] * 6, str(c), str(c), f"2*i + {c}", f"n - i + {c}", "i + m"]
        mixed = [j, f"i + {j}", f"4*i + {j}", f"i + 2*{j}"]
        index = rng.choice([*linear, *mixed, f"(i + {c}) % 4", "i//2", "min(i, 3)", "m*i"])
        column = f", {rng.choice(['0', '1', j, f'{j} + 2'])}" * self.has_rows
        return f"{rng.choice(names)}[{index}{column}]"

    def statement(self):
        rng, x, y = self.rng, self.element("aabop"), self.element("abo")
        value = rng.choice([x, x, x, f"-{x}", f"{x} + {y}", f"{x} - {y}", f"max({x}, {y})", "i"])
        text = f"{self.element('oop')} {rng.choice(['=', '=', '+=', '-='])} {value}"
        return f"if {self.element('a')} > 0\n{text}\nend" if rng.random() < 0.12 else text

    def kernel(self):
        rng = self.rng
        loops = rng.choice(["i, j", "j, i"]) if self.is_nest else "i"
        body = [self.statement() for _ in range(rng.choice([1, 2, 2, 3]))]
        text = "\n".join([f"for {loops}", *body, "end"])
        names = [name for name in "abop" if f"{name}[" in text]
        inner = [f"{{[j]: 0 <= j < {rng.choice('234mm')}}}"] * self.is_nest
        return xb.make_kernel(
            ["{[i]: 0 <= i < n and n <= 40 and 0 <= m <= 8}", *inner],
            text,
            dtypes=dict.fromkeys(names, rng.choice(["int16", "int32", "int64", "float32"])),
            shapes=dict.fromkeys(names, "400" + ", 12" * self.has_rows),
        )


def failure(seed, backend):
    """How the device differs from the interpreter, or None."""
    kernel, rng = OverlapWriter(random.Random(seed)).kernel(), np.random.default_rng(seed)
    data = {}
    for name, array in kernel.arrays.items():
        if not array.temporary:
            shape = [extent.value for extent in array.shape]
            data[name] = rng.integers(-3, 4, shape).astype(array.dtype.numpy)
    for n in (7, 37):
        given = {**data, "n": n, "m": 5}
        # What is judged here is the compiler, so the proof is not asked.
        got, expected = (
            xb.run(kernel, given, backend=backend, unsafe=True),
            interpret(kernel, given),
        )
        for name in got:
            if not np.allclose(got[name], expected[name], rtol=1e-3, equal_nan=True):
                return f"seed {seed}: {name} is wrong on {backend} with n = {n}, m = 5\n{kernel}"
    return None


def main(start, count):
    seeds = range(int(start), int(start) + int(count))
    trials = (failure(seed, backend) for seed in seeds for backend in backends())
    failures = [report for report in trials if report]
    print(*failures, f"{len(failures)} failures in {count} kernels", sep="\n\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
