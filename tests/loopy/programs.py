"""Random loopy programs, for benchmarks/loopy_agreement.py. This needs neither library.

Each is deterministic by loopy's rules: its statements form a chain of dependencies, its loops have
priorities, and its arithmetic does not divide by zero.
"""

import random
import re
from dataclasses import dataclass, field

import numpy as np

INTEGERS = {"a": "int32", "b": "int64", "u": "uint8", "h": "int16", "w": "uint32"}
FLOATS = {"f": "float32", "d": "float64"}
N = 4


@dataclass
class Program:
    domain: str
    text: str
    outputs: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    priority: str = ""

    def __str__(self):
        return f"{self.domain}  {self.outputs}  {self.tags}\n{self.text}"

    def run(self, lp, queue):
        """The outputs by name. Those with a type are passed, and start as 3."""
        knl = lp.make_kernel(self.domain, self.text, lang_version=(2018, 2))
        if self.priority and {*self.priority.split(",")} <= knl.default_entrypoint.all_inames():
            knl = lp.prioritize_loops(knl, self.priority)
        knl = lp.set_options(lp.tag_inames(knl, self.tags) if self.tags else knl, return_dict=True)
        rng, types, data = np.random.default_rng(0), INTEGERS | FLOATS | self.outputs, {}
        for name, argument in sorted(knl.default_entrypoint.arg_dict.items()):
            if types.get(name):
                values = rng.integers(1, 250 if name == "u" else 40, argument.shape)
                signed = values * rng.choice([-1, 1], argument.shape) if name in "abhfd" else values
                values = np.full(argument.shape, 3) if name in self.outputs else signed
                data[name] = np.asarray(values / 8 if name in FLOATS else values, types[name])
        return knl(queue, out_host=True, **data)[1]


def _chain(rng, operand, operators, count):
    """Operands with operators between them, and no brackets."""
    return operand() + "".join(f" {rng.choice(operators)} {operand()}" for _ in range(count))


def arithmetic(rng):
    def whole():
        return rng.choice([*(f"{name}[i]" for name in "aabuuh"), "(i + 1)", "2", "3", "7"])

    def number():
        special = ["f[i]", "d[i]", "0.5", "0.1", "2.0", "1.5f", "sqrt(2.0)", "abs(f[i])"]
        return rng.choice(special) if rng.random() < 0.4 else whole()

    def test():
        text = f"{whole()} {rng.choice(['<', '>=', '==', '!='])} {whole()}"
        return rng.choice([text, text, f"not {text}", f"{whole()} & {text}", f"{text} and {text}"])

    def value():
        return rng.choice(
            [
                _chain(rng, whole, ["+", "-", "*", "*", "//", "%"], 3),
                _chain(rng, whole, ["+", "*", "*", "/"], 3),
                _chain(rng, whole, ["&", "|", "^", "+"], 3),
                _chain(rng, number, ["+", "-", "*", "/"], 2),
                f"{number()} if {test()} else {number()}",
                f"(w[i]*{rng.choice([1664525, 69069])}*w[i]*8191 + {whole()}) >> 3",
                f"sum(k, {_chain(rng, number, ['+', '*', '/'], 1).replace('[i]', '[k]')}) + i",
            ]
        )

    lines = [
        rng.choice([f"o{n}[i] = {value()}", f"<> t{n} = {value()}\no{n}[i] = t{n} {{inames=i}}"])
        for n in range(4)
    ]
    # Where a float is stored, loopy prints whole numbers as floats, which `&` does not take.
    types = [[None, "int32", *["float32", "float64"] * {*"&|^>"}.isdisjoint(x)] for x in lines]
    outputs = {f"o{n}": rng.choice(types[n]) for n in range(4)}
    text = "\n".join(re.sub(r"\bk\b", f"k{n}", line) for n, line in enumerate(lines))
    return Program(f"{{[i,k0,k1,k2,k3]: 0<=i,k0,k1,k2,k3<{N}}}", text, outputs)


def blocks(rng):
    shape = rng.choice([f"0<=j<{N}", f"0<=j<{N}", "0<=j<=i", "0<=j<i"])
    lines = ["<> s = 1 {id=s0}", "<> t = 2 {id=s1, dep=s0}", "<> odd = a[0] % 2"]
    count = 2
    sums = ["sum(k, a[k])", "sum(k, s*k)"][rng.randrange(2) :][:1]

    def statement(around):
        nonlocal count
        loops = around if around and rng.random() < 0.85 else rng.choice(["", "i", "j", "ij"])
        index = [*loops, "0", *(f"{N - 1} - {loop}" for loop in loops)]

        def element(name):
            return f"{name}[{rng.choice(index)}]"

        def operand():
            choices = ["s", "t", element("a"), element("x"), element("y"), "2", *loops]
            return sums.pop() if sums and rng.random() < 0.1 else rng.choice(choices)

        options = [f"id=s{count}", f"dep=s{count - 1}"]
        if loops and rng.random() < 0.3:
            options.append(f"inames={rng.choice(['', '+'])}{':'.join(loops)}")
        if rng.random() < 0.15:
            options.append("if=odd")
        count += 1
        target = rng.choice(["s", "t", element("x"), element("y"), element("y")])
        value = _chain(rng, operand, "+-", rng.randint(1, 2))
        return f"{target} = ({value}) % 23 {{{', '.join(options)}}}"

    def body(around, depth):
        for _ in range(rng.randint(1, 2) + (not depth)):
            free = [loop for loop in "ij" if loop > around[-1:]]
            if depth < 2 and free and rng.random() < 0.4:
                yield f"for {(loop := rng.choice(free))}"
                yield from body(around + loop, depth + 1)
                yield "end"
            elif depth < 3 and around and rng.random() < 0.25:
                yield f"if {rng.choice([around[-1], 'odd', f'a[{around[0]}]'])} % 2 == 0"
                yield from body(around, 3)
                yield from ["else", statement(around)] if rng.random() < 0.3 else []
                yield "end"
            else:
                yield statement(around)

    lines += body("", 0)
    lines.append(f"z[m] = x[m] + y[m] + a[m] + 100*s + 10000*t {{dep=s{count - 1}, inames=m}}")
    domain = f"{{[i,j,k,m]: 0<=i,k,m<{N} and {shape}}}"
    return Program(domain, "\n".join(lines), dict.fromkeys("xyz", "int32"), priority="i,j")


def barriers(rng):
    def other():
        return rng.choice(["i", f"{N - 1} - i", f"(i + 1) % {N}", "0"])

    lines, tiles = ["<> t0[i] = a[g, i]", "<> own = a[g, i] + i"], 1
    is_looped = rng.random() < 0.4
    lines += ["for r"] * is_looped
    for _ in range(rng.randint(1, 3)):
        read = f"t{rng.randrange(tiles)}[{other()}]"
        stage = rng.choice(
            [
                [f"own = own + {read}"],
                [f"<> t{tiles}[i] = own - {read}"],
                [f"own = own + {read}", "... lbarrier", f"t{rng.randrange(tiles)}[i] = own"],
                [f"own = own + {read}", f"t{rng.randrange(tiles)}[i] = own"],
                [
                    "x[g, i] = own {nosync=s*@global}",
                    "... lbarrier {mem_kind=global}",
                    f"own = x[g, {other()}] + 1 {{nosync=s*@global}}",
                    "... lbarrier {mem_kind=global}",
                ],
            ]
        )
        tiles += stage[0].startswith("<>")
        lines += stage
    lines += ["end"] * is_looped + [f"y[g, i] = own + t{tiles - 1}[{other()}]"]
    if rng.random() < 0.4:
        lines += ["... gbarrier", f"z[g, i] = y[1 - g, {other()}]"]
    numbers = iter(range(99))
    chained = [line if line in ("for r", "end") else _after(line, next(numbers)) for line in lines]
    domain = f"{{[g,i{',r' * is_looped}]: 0<=g{',r' * is_looped}<2 and 0<=i<{N}}}"
    text = "\n".join(["for g, i", *chained, "end"])
    return Program(domain, text, dict.fromkeys("xyz", "int32"), {"g": "g.0", "i": "l.0"})


def _after(line, number):
    options = f"id=s{number}" + f", dep=s{number - 1}" * (number > 0)
    return f"{line[:-1]}, {options}}}" if line.endswith("}") else f"{line} {{{options}}}"


def program(seed):
    """The program of a seed. The kinds take turns."""
    return (arithmetic, blocks, barriers, blocks)[seed % 4](random.Random(seed))
