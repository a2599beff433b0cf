"""Random C functions, compared bit for bit with the compiler's.

For more than the sample in CI: `python -m tests.frontend.c.programs FIRST COUNT`.
"""

import random
import sys
import warnings

import numpy as np

import xfbench as xb
from tests.frontend.c.native import assert_agrees, compiled

INTEGERS = {
    "char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "unsigned": "uint32",
    "long": "int64",
    "size_t": "uint64",
}
REALS = {"float": "float32", "double": "float64"}
TYPES = INTEGERS | REALS
LENGTH = 12


class Program:
    """No behaviour is undefined, but that signed data wraps round, as `-fwrapv` has it."""

    def __init__(self, seed):
        self.random, self.seed = random.Random(seed), seed
        pick = self.random.choice
        self.arrays = {f"a{n}": pick(list(INTEGERS)) for n in range(3)}
        self.arrays |= {"x0": "float", "x1": "double"}
        self.scalars = {"n": pick(["int", "long", "size_t", "unsigned"]), "m": "int"}
        self.scalars |= {"p": pick(list(INTEGERS)), "alpha": pick(list(REALS))}
        self.locals = {"s": pick(list(INTEGERS)), "t": "int", "r": pick(list(REALS))}
        self.loops = []
        listed = [f"{ctype} {name}" for name, ctype in self.scalars.items()]
        listed += [f"{ctype} {name}[{LENGTH}]" for name, ctype in self.arrays.items()]
        declared = " ".join(f"{ctype} {name} = 1;" for name, ctype in self.locals.items())
        self.text = (
            f"static int h{seed}(int u, short v) {{ if (u < v) return v % 3; u /= 2; return u; }}\n"
            f"void f{seed}({', '.join(listed)}) {{\n  int i = 0, j = 0, k = 0, u = 3; {declared}\n"
            f"{self.block(3)}\n  a0[0] += s + t + i + u; x1[0] += r;\n}}\n"
        )

    def index(self):
        forms = [str(self.random.randrange(LENGTH)), f"(unsigned char)a1[1] % {LENGTH}"]
        for loop in self.loops:
            forms += [loop, loop, f"{loop} + 1", f"{loop} / 2", f"((int){loop} - 3) / 2 + 2"]
            forms += [f"((int){loop} - 4) % 3 + 2", f"{loop} & 3"]
        return self.random.choice(forms)

    def small(self):
        """An int or long of loops and sizes that cannot overflow."""
        a, b = (self.random.choice([*self.loops, "m", "(int)n", "3", "-2"]) for _ in range(2))
        form = self.random.choice(
            ["{} - {}", "{} * {}", "({} - 5) / ({} | 1)", "({} - 4) % 3 + {}"]
        )
        return f"({form.format(a, b)})"

    def integer(self, depth):
        pick = self.random.choice
        if depth <= 0 or self.random.random() < 0.15:
            literal = pick(["1", "7", "-3", "255", "5u", "2654435761u", "3L", "0x10", "'a'"])
            element = f"a{self.random.randrange(3)}[{self.index()}]"
            return pick(
                [element, element, element, literal, "p", "s", "n", self.small(), *self.loops]
            )
        a, b = self.integer(depth - 1), self.integer(depth - 1)
        return pick(
            [
                lambda: f"({a} {pick('+-&|^')} {b})",
                lambda: f"({a} * {pick(['a0[2]', '3u', '2654435761u', '-3L'])})",
                lambda: (
                    f"({a} {pick('/%')} {pick(['2', '3', '-4', '7u', '5L', f'(({b} & 7) + 1)'])})"
                ),
                lambda: f"({a} {pick('/%')} (-2 - ({b} & 3)))",
                lambda: f"({a} >> {pick(['1', '3', f'({b} & 7)'])})",
                lambda: f"((unsigned){a} << {pick(['2', '29', f'({b} & 7)'])})",
                lambda: f"({pick('-~!')} {a})",
                lambda: f"(({pick(list(INTEGERS))}){a})",
                lambda: f"({self.test(depth - 1)} ? {a} : {b})",
                lambda: f"({a} > {b} ? {a} : {b})",
                lambda: self.test(depth - 1),
                lambda: f"(int)fmin(fmax({self.real(depth - 1)}, -99), 99)",
                lambda: f"h{self.seed}({a}, {b})",
            ]
        )()

    def real(self, depth):
        pick = self.random.choice
        if depth <= 0 or self.random.random() < 0.15:
            element = f"x{self.random.randrange(2)}[{self.index()}]"
            return pick([element, element, "alpha", "r", "0.1", "0.1f", "3.f", "1e-1", "-.7f"])
        a, b = self.real(depth - 1), pick([self.real, self.real, self.integer])(depth - 1)
        a, b = pick([(a, b), (b, a)])
        return pick(
            [
                lambda: f"({a} {pick('+-*/')} {b})",
                lambda: f"({a} {pick('+-*')} {b})",
                lambda: f"(({pick(list(REALS))}){a})",
                lambda: f"{pick(['fabs', 'floor', 'round', 'fabsf', 'roundf', 'ceilf'])}({a})",
                lambda: f"{pick(['sqrt', 'sqrtf'])}(fabs({a}))",
                lambda: f"({self.test(depth - 1)} ? {a} : {b})",
            ]
        )()

    def test(self, depth):
        pick = self.random.choice
        if depth > 0 and self.random.random() < 0.3:
            return f"({self.test(depth - 1)} {pick(['&&', '||'])} {self.test(depth - 1)})"
        a, b = (pick([self.integer, self.integer, self.real])(depth - 1) for _ in range(2))
        return f"({a} {pick(['<', '<=', '>', '>=', '==', '!='])} {b})"

    def assignment(self):
        pick = self.random.choice
        whole = pick([f"a0[{self.index()}]", f"a2[{self.index()}]", "s"])
        real = pick([f"x0[{self.index()}]", f"x1[{self.index()}]", "r"])
        return pick(
            [
                lambda: f"{whole} {pick(['=', '=', '+=', '-=', '^='])} {self.integer(3)};",
                lambda: f"{real} {pick(['=', '=', '+=', '*='])} {self.real(3)};",
                lambda: f"{real} = {self.integer(2)};",
                lambda: f"t = {self.small()}; {whole} += t / 2;",
                lambda: f"{real} += u; u {pick(['++', '-= 2', '+= m'])};",
                lambda: f"{whole} += u++;",
                lambda: f"{real} = t = {self.integer(1)};",
                lambda: f"{real} += {pick(['t++', '--t', 's--'])};",
            ]
        )()

    def loop(self, depth):
        pick, name = self.random.choice, "ijk"[len(self.loops)]
        outer = [f"(int){loop}" for loop in self.loops]
        low, high = pick(["0", "1", *outer]), pick(["(int)n", "m", "5", *outer])
        own = pick(["", "", "int ", "long "])
        head = pick(
            [
                f"{own}@ = {low}; @ < {high}; @++",
                f"{own}@ = {low}; @ <= {high} && @ < 7; ++@",
                f"{own}@ = {high}; @ >= {low}; @--",
                f"{own}@ = {high}; @ > {low}; @ -= 2",
                f"{own}@ = {low}; 2*@ + 1 < {high} + 4 && 8 > @; @ = @ + 3",
                f"{own}@ = a1[2] & 3; @ < (a1[3] & 7); @ += {pick('12')}",
                f"{own}@ = a1[2] & 7; @ > (int)(a1[3] & 1); @ -= {pick('12')}",
                f"{pick([own, 'size_t ', 'unsigned '])}@ = 0; @ != n; @++",
                f"{pick([own, 'size_t ', 'unsigned '])}@ = n; @ > 0; @--",
                f"{own}@ = 4; @ > 0; @ /= 2",
                f"{own}@ = 0; @ < m; @++",
                f"{pick(['int', 'size_t'])} @ = n; @-- > 0;",
            ]
        )
        self.loops.append(name)
        skip = pick(["", "", f"if {self.test(1)} continue;\n"])
        text = f"for ({head.replace('@', name)}) {{\n{skip}{self.block(depth - 1)}\n}}"
        self.loops.pop()
        return text

    def block(self, depth):
        lines = []
        for _ in range(self.random.randint(1, 2)):
            chance = self.random.random() if depth else 1
            if chance < 0.5:
                lines.append(self.loop(depth))
            elif chance < 0.7:
                lines.append(f"if {self.test(2)} {{\n{self.block(depth - 1)}\n}}")
                lines += [f"else {self.assignment()}"] * (chance < 0.6)
            else:
                lines.append(self.assignment())
        return "\n".join(lines)

    def arguments(self, trial):
        generator = np.random.default_rng([self.seed, trial])
        found = {}
        for name, ctype in (self.scalars | self.arrays).items():
            shape = (LENGTH,) if name in self.arrays else ()
            if name in ("n", "m", "p"):
                values = generator.integers(0, 8, shape)
            elif ctype in REALS:
                values = generator.normal(0, 3, shape)
            else:
                values = generator.integers(-300, 300, shape)
            found[name] = np.asarray(values).astype(TYPES[ctype])[()]
        return found


def compare(seeds):
    """The text and the error of each program that does not agree."""
    programs = [Program(seed) for seed in seeds]
    library, failures = compiled("".join(program.text for program in programs)), []
    for program in programs:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", xb.Notice)
                kernel = xb.from_c(program.text)
            for trial in range(2):
                assert_agrees(kernel, library[f"f{program.seed}"], program.arguments(trial))
        except Exception as error:
            failures.append(f"{program.text}{type(error).__name__}: {error}")
    return failures


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failed = sorted(compare(range(first, first + count)), key=len)
    print(*failed[:6], f"{len(failed)} of {count} failed", sep="\n\n")
    sys.exit(bool(failed))
