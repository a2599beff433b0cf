"""Random functions, read by `from_python` and run by CPython with NumPy.

For more than the tests try: `python -m tests.frontend.python.fuzz FIRST COUNT`.
"""

import copy
import random
import re
import sys
import traceback
import warnings
from collections import Counter

import numpy as np

import xfbench as xb
from tests.frontend.python.agreement import assert_agrees, defined
from xfbench.ir.wellformed import check_well_formed

#: `a`, `b` and `p` have the length n, and `v` the length m. `p` holds indices of either sign.
PARAMETERS = "a, b, M, v, p, s, q"
_TYPES = ["float64", "float64", "float32", "int32", "int64", "uint8", "int8"]
#: Where Python's type depends on the path taken, the kernel has one that holds all.
_CHOICES = re.compile(r"\b(if|for) |[^.]\b(min|max|limited)\(")
#: Slices that are equally long.
_SLICES = [
    [":", "::-1", "0:n", "-n:"],
    ["1:", ":-1", ":0:-1", "-2::-1", "1:n", ":n-1"],
    ["2:", "1:-1", ":-2", "-2:0:-1"],
    ["::2", "::-2"],
    [":2", "-2:", "1:3"],
    ["q:", "q:n"],
    [":q", "-n:q"],
]


class Generator:
    """Writes one function. Its numbers are small multiples of a quarter, so that little rounds."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []
        self.scalars = ["s", "q"]
        self.vectors = ["a", "b"]

    def pick(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def index(self):
        i = self.pick(*self.counters or ["0"])
        return self.pick(i, i, i, f"{i} - 1", f"-{i}", f"n - 1 - {i}", f"p[{i}]", "-1", f"{i} // 2",
                         f"({i} + q) % n", f"min({i} + 1, n - 1)", "q", f"{i} - q")  # fmt: skip

    def element(self):
        return self.pick(
            lambda: f"{self.pick(*self.vectors)}[{self.index()}]",
            lambda: f"{self.pick(*self.vectors)}[{self.index()}]",
            lambda: f"M[{self.index()}, {self.pick('0', '-1', 'm - 1')}]",
            lambda: f"M[{self.index()}][0]",
        )

    def test(self, depth):
        def part():
            return self.scalar(depth - 1)

        return self.pick(
            lambda: f"{part()} {self.pick('<', '<=', '==', '!=', '>')} {part()}",
            lambda: f"{self.index()} {self.pick('<', '>=', '==')} {self.pick('1', 'n - 2', 'q')}",
            lambda: f"{part()} < {part()} <= {part()}",
            lambda: f"({self.test(depth - 1)}) {self.pick('and', 'or')} ({self.test(depth - 1)})",
            lambda: f"not {part()}",
        )

    def scalar(self, depth):
        def part():
            return self.scalar(depth - 1)

        if depth <= 0:
            names = *self.scalars, *self.scalars[2:], *self.counters
            return self.pick(
                self.element, self.element, self.pick(*names), self.pick("2", "0.5", "n")
            )
        return self.pick(
            part,
            lambda: f"({part()} {self.pick('+', '-', '*', '+')} {part()})",
            lambda: f"({part()} {self.pick('+', '-', '*', '+')} {part()})",
            lambda: f"({part()} {self.pick('// 3', '% 3', '/ 4', '// -2', '** 2')})",
            lambda: f"{self.pick('abs', 'int', 'float', '-', 'round', 'math.floor')}({part()})",
            lambda: f"{self.pick('min', 'max', 'np.maximum', 'limited')}({part()}, {part()})",
            lambda: f"({part()} if {self.test(depth - 1)} else {part()})",
            lambda: (
                f"np.{self.pick('sum', 'max', 'min', 'argmax', 'any')}({self.vector(depth - 1)})"
            ),
            lambda: f"({self.vector(0)} @ {self.vector(depth - 1)})",
            lambda: f"{self.pick(*self.vectors)}[{self.window()}].sum()",
            lambda: f"sum(a[z]*z for z in range({self.pick('n', 'q', 'n - 1, 0, -2')}))",
        )

    def window(self):
        ends = [self.pick("", self.index, self.index, "n + 2", "-9") for _ in range(2)]
        return ":".join([*ends, self.pick("", "", "2", "-1", "-3")])

    def vector(self, depth):
        """An array of the length n."""

        def part():
            return self.vector(depth - 1)

        def either():
            return self.pick(part, part, lambda: self.scalar(depth - 1))

        if depth <= 0:
            name = self.pick(*self.vectors)
            return self.pick(name, name, f"{name}[::-1]", f"{name}[p]", "M[:, 0]", "M.T[-1]", "p")
        return self.pick(
            part,
            lambda: f"({part()} {self.pick('+', '-', '*', '>', '+')} {either()})",
            lambda: f"({either()} {self.pick('+', '-', '*')} {part()})",
            lambda: f"({part()} {self.pick('// 3', '% 3', '/ 4')})",
            lambda: f"np.{self.pick('maximum', 'minimum', 'fmax')}({part()}, {either()})",
            lambda: f"np.where({part()} > 0, {either()}, {either()})",
            lambda: f"{self.matrix(depth - 1)}.{self.pick('sum', 'max', 'argmin')}(axis=1)",
            lambda: f"({self.matrix(depth - 1)} @ v)",
            lambda: f"np.einsum('ij,i->i', {self.matrix(depth - 1)}, {part()})",
            lambda: f"np.{self.pick('abs', 'zeros_like', 'ones_like', 'flip', 'copy')}({part()})",
            lambda: f"np.roll({part()}, {self.pick('1', '-2', 'q')})",
            lambda: f"{part()}.astype(np.{self.pick('float32', 'int64', 'float64')})",
            "np.arange(n)",
        )

    def matrix(self, depth):
        """An array of the shape (n, m)."""
        if depth <= 0:
            return self.pick("M", "M", "M[::-1]", "M[:, ::-1]", "M[p]")
        part = self.matrix(depth - 1)
        return self.pick(
            lambda: f"({part} {self.pick('+', '*', '-')} {self.vector(depth - 1)}[:, None])",
            lambda: f"np.outer({self.vector(depth - 1)}, v)",
            f"({part} + v)",
            f"({part} - {part}.min(axis={self.pick(0, 1, None)}, keepdims=True))",
            f"({part} @ (M.T @ M))",
        )

    def block(self, depth):
        before = list(self.scalars), list(self.vectors)
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth)]
        if self.random.random() < 0.7:
            self.scalars, self.vectors = before
        return [f"    {line}" for line in lines]

    def loop(self, depth):
        name = "ijk"[len(self.counters)]
        outer = self.pick(*self.counters or ["q"])
        ends = self.pick("n", "n", "1, n", "n - 1, -1, -1", "0, n, 2", "n - 1, 0, -3", outer,
                         f"{outer}, n", "2", "abs(p[0])")  # fmt: skip
        self.counters.append(name)
        skip = [f"    if {self.test(1)}: continue"] * (self.random.random() < 0.1)
        lines = [f"for {name} in range({ends}):", *skip, *self.block(depth - 1)]
        self.counters.pop()
        return lines + [f"s = {name}"] * (self.random.random() < 0.1 and name == "i")

    def branch(self, depth):
        lines = [f"if {self.test(2)}:", *self.block(depth - 1)]
        return lines + self.pick([], lambda: ["else:", *self.block(depth - 1)])

    def bind(self, names, options, value):
        name = self.pick(*options)
        names += [name] * (name not in names)
        return [f"{name} = {value}"]

    def sliced(self):
        alike = self.random.choice(_SLICES)
        target, left, right = (f"{self.pick(*self.vectors)}[{self.pick(*alike)}]" for _ in "tlr")
        return [f"{target} {self.pick('=', '+=')} {self.pick(left, f'{left} + {right}')}"]

    def statement(self, depth):
        if depth > 0 and self.random.random() < 0.45:
            return self.random.choice([self.loop, self.loop, self.branch])(depth)
        w, op = self.pick(*self.vectors), self.pick("=", "=", "+=", "-=")
        x = self.pick(*[name for name in self.scalars if name != "q"])
        return self.pick(
            lambda: [f"{self.element()} {op} {self.scalar(2)}"],
            lambda: [f"{self.element()} {op} {self.scalar(1)}"],
            lambda: self.bind(self.scalars, "xys", self.scalar(2)),
            lambda: [f"{x} += {self.scalar(1)}"],
            lambda: [f"{x}, {self.element()} = {self.element()}, {x}"],
            lambda: self.bind(self.vectors, "wtwtwtwta", self.vector(self.pick(0, 1, 2))),
            lambda: [f"{w}[:] {op} {self.vector(2)}"],
            lambda: [f"{w} += {self.vector(0)}"],
            lambda: [f"{(u := self.vectors[-1])}, {(t := self.vectors[-2])} = {t}, {u}"],
            lambda: [f"{w}[p] {op} {self.vector(1)}"],
            lambda: [f"{w}[{self.vector(1)} > 0] {op} {self.scalar(1)}"],
            lambda: [f"{w}[{self.window()}] {op} {self.scalar(1)}"],
            lambda: [f"M[:] {op} {self.matrix(2)}"],
            lambda: [f"bump({w}[{self.pick(':', '1:', '::-1')}], {self.scalar(0)})"],
            self.sliced,
            self.sliced,
        )

    def function(self):
        lines = ["n, m = M.shape"]
        if self.random.random() < 0.7:
            lines.append("w, t = a + b, b.copy()")
            self.vectors += ["w", "t"]
        for _ in range(self.random.randint(1, 4)):
            lines += self.statement(3)
        extra = self.pick("n", "a.mean()", "M.std(axis=0)", lambda: self.vector(2))
        lines.append(f"return {self.scalars[-1]}, {self.vectors[-1]}, {extra}")
        return _HELPERS + f"def f({PARAMETERS}):\n" + "".join(f"    {line}\n" for line in lines)

    def arguments(self, types):
        rng = np.random.default_rng(self.random.getrandbits(32))
        n, m = self.pick(1, 2, 3, 4, 5, 6), self.pick(2, 3)
        arrays = []
        for shape, dtype in zip([n, n, (n, m), m], types, strict=True):
            array = rng.integers(-6, 7, shape).astype(dtype)
            if array.dtype.kind == "f":
                array /= 2
                array.flat[rng.integers(array.size)] *= self.pick(*[1] * 9, np.nan)
            arrays.append(array)
        return [*arrays, rng.integers(-n, n, n).astype(np.int32), 1.5, self.random.randrange(n)]


_HELPERS = """\
def limited(x, top):
    if x > top:
        return top
    x = x + 1
    return x

def bump(w, by):
    w[0] += by
    by = 2
    w *= by

"""


def trial(seed):
    """How the function of a seed fared. It raises if the kernel and Python disagree."""
    generator = Generator(seed)
    text = generator.function()
    function, kernel, outcome = defined(text), None, "fails in Python"
    common = generator.pick(*_TYPES)
    types = [generator.pick(common, common, common, generator.pick(*_TYPES)) for _ in range(4)]
    for _ in range(3):
        args = generator.arguments(types)
        try:
            with np.errstate(all="raise"), warnings.catch_warnings(action="error"):
                function(*copy.deepcopy(args))
        except (ArithmeticError, LookupError, NameError, TypeError, ValueError, Warning):
            continue
        try:
            kernel = kernel or xb.from_python(text, *args, function="f")
            check_well_formed(kernel)
            assert_agrees(kernel, function, args, typed=not _CHOICES.search(text, len(_HELPERS)))
            outcome = "agrees"
        except xb.ParseError as error:
            return f"refused: {str(error)[:50]}"
        except xb.ArgumentError as error:
            if type(error) is not xb.ArgumentError:
                raise
            outcome = outcome if outcome == "agrees" else "arguments refused"
    return outcome


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    outcomes = Counter()
    for seed in range(first, first + count):
        try:
            outcomes[trial(seed)] += 1
        except Exception:
            outcomes["FAILS"] += 1
            print(f"seed {seed}", Generator(seed).function().removeprefix(_HELPERS), sep="\n")
            print(traceback.format_exc(-2)[-700:])
    print(*(f"{n:6} {outcome}" for outcome, n in outcomes.most_common()), sep="\n")
    sys.exit("FAILS" in outcomes)
