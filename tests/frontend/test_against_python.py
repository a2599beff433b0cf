"""A kernel whose loops are all written as blocks computes what the same lines do in Python."""

import os
import random
import re

import numpy as np

import xfbench as xb
from xfbench.runtime import interpret

ROUNDS = int(os.environ.get("XFBENCH_FUZZ_ROUNDS", "1500")) // 15
SHAPES = {"a": (5,), "b": (5,), "m": (5, 5), "s": (), "t": ()}


class Writer:
    """Writes lines that are both Python and a kernel, but for the heads of loops and sums."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def element(self, loops):
        name = self.rng.choice(list(SHAPES))
        forms = ["1", *(form.format(n) for n in loops for form in ("{}", "{}", "{}+1", "3-{}"))]
        indices = ", ".join(self.rng.choice(forms) for _ in SHAPES[name])
        return f"{name}[{indices}]" if indices else name

    def value(self, loops):
        free = [loop for loop in "ijk" if loop not in loops]
        if free and self.rng.random() < 0.2:
            loop = self.rng.choice(free)
            return f"sum({loop}, {self.element([*loops, loop])})"
        return f"{self.element(loops)} + {self.rng.choice(['1', self.element(loops), *loops])}"

    def block(self, loops, depth):
        for _ in range(self.rng.randint(1, 3 if depth < 2 else 2)):
            free, draw = [loop for loop in "ijk" if loop not in loops], self.rng.random()
            if free and depth < 3 and draw < 0.5:
                loop = self.rng.choice(free)
                yield from self.under(f"for {loop}", [*loops, loop], depth)
            elif depth < 3 and draw < 0.62:
                for word in ["if", "elif"][: self.rng.randint(1, 2)]:
                    yield from self.under(f"{word} ({self.value(loops)}) % 2 == 0", loops, depth)
                if self.rng.random() < 0.5:
                    yield from self.under("else", loops, depth)
            else:
                yield f"{self.element(loops)} {self.rng.choice(['=', '-='])} {self.value(loops)}"

    def under(self, head, loops, depth):
        yield f"{head}:"
        yield from (f"  {line}" for line in self.block(loops, depth + 1))


def as_python(text):
    text = re.sub(r"for (\w):", r"for \1 in range(3):", text)
    text = re.sub(r"sum\((\w), ([^()]*)\)", r"sum(\2 for \1 in range(3))", text)
    return re.sub(r"\b([st])\b", r"\1[()]", text)


def disagreement(seed):
    # A scalar that is set only inside a loop would tie its readers to that loop.
    text = "\n".join(["s = 1", "t = 2", *Writer(seed).block([], 0)])
    shapes = {name: shape for name, shape in SHAPES.items() if re.search(rf"\b{name}\b", text)}
    rng = np.random.default_rng(seed)
    data = {name: np.array(rng.integers(-9, 9, shape)) for name, shape in shapes.items()}
    kernel = xb.make_kernel("{[i,j,k]: 0<=i,j,k<3}", text, shapes=shapes)
    found = interpret(kernel, {name: array.copy() for name, array in data.items()})
    with np.errstate(over="ignore"):
        exec(as_python(text), data)
    return "" if all((found[name] == data[name]).all() for name in found) else f"{text}\n{kernel}"


def test_blocks_mean_what_they_do_in_python():
    for seed in range(ROUNDS):
        assert not disagreement(seed)
