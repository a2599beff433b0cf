"""Random kernels with no race, run by an OpenCL compiler as they stand, and as they are read.

`python -m tests.frontend.opencl.differential 200` tries that many seeds.
"""

import functools
import random
import sys
import warnings

import numpy as np
import pyopencl as cl

import xfbench as xb
from xfbench.runtime import interpret

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
GROUPS, ITEMS = (3, 2), (4, 2)
COUNT = 48


class Writer:
    """Between two barriers, work items write their own cells of one tile, and read the other."""

    def __init__(self, seed: int) -> None:
        self.random, self.tiles, self.counters = random.Random(seed), ["s", "t"], ["l", "g"]

    def index(self, length: int) -> str:
        pick = self.random
        a, b = pick.choice(self.counters), pick.choice([*self.counters, "get_local_id(1)"])
        return f"({pick.randint(1, 3)}*{a} + {b} + {pick.randint(0, 5)}) % {length}"

    def number(self, depth: int = 2) -> str:
        pick = self.random.choice
        if not depth:
            memory = [f"a[{self.index(COUNT)}]", f"{self.tiles[1]}[{self.index(8)}]"]
            own = ["x", "y", f"v.{pick('xyzw')}", f"p[{self.index(2)}]", "7u", "(uint) g"]
            return pick([*memory, *own])
        a, b, c = (self.number(depth - 1) for _ in range(3))
        return pick(
            [
                *(f"({a} {op} {b})" for op in ("+", "-", "*", "^", "<<", ">>")),
                f"({a} / ({b} | 1u))",
                f"({self.test()} ? {a} : {b})",
                f"min({a}, {b})",
                f"select({a}, {b}, {c} & 1u)",
                f"(uint) ((int) ({a} + {b}) / 3)",
                f"abs((int) {a} % 9)",
            ]
        )

    def vector(self, depth: int = 1) -> str:
        pick = self.random.choice
        if depth:
            a, b = self.vector(0), self.vector(0)
            return pick([a, f"({a} + {b})", f"({a} * {self.number(0)})", f"max({a}, {b})", f"~{a}"])
        return pick(
            [
                *(
                    "v",
                    "v.wzyx",
                    "v.s1230",
                    "(uint4)(v.hi, v.even)",
                    f"((uint4)({self.number(0)}))",
                ),
                f"((uint4)({self.number(0)}, v.xz, {self.number(0)}))",
                f"vload4({self.index(4)}, a + {self.index(9)})",
                f"((__global const uint4 *) a)[{self.index(12)}]",
                "convert_uint4(convert_uchar4(v) * (uchar) 9)",
            ]
        )

    def test(self) -> str:
        pick = self.random.choice
        return pick([f"{self.index(5)} < 3", "l == 0", "g + 1 < n", "x & 1", "v.y > y", "x < y"])

    def statement(self, depth: int = 2) -> str:
        pick, op = self.random.choice, self.random.choice(["=", "+=", "^="])
        kind = self.random.randrange(9 if depth else 6)
        if kind < 3:
            own = f"{self.tiles[0]}[l]"
            return f"{pick(['x', 'y', own, own, 'v.y', 'p[l % 2]'])} {op} {self.number()};"
        if kind == 3:
            return pick([f"v {op} {self.vector()};", f"v.zx {op} ({self.vector()}).lo;"])
        if kind == 4:
            return pick([f"vstore4({self.vector()}, g, o);", f"o[4*g + 1] += {self.number()};"])
        if kind == 5:
            return f"atomic_add(&sums[{self.index(4)}], {self.number(1)});"
        if kind < 8:
            otherwise = pick(["", f" else {{ {self.statement(depth - 1)} }}"])
            return f"if ({self.test()}) {{ {self.statement(depth - 1)} }}{otherwise}"
        name = f"k{depth}"
        self.counters.append(name)
        body = self.statement(depth - 1)
        self.counters.pop()
        return f"for (int {name} = l; {name} < 11; {name} += {pick([1, 3, 8])}) {{ {body} }}"

    def phase(self) -> str:
        body = [self.statement() for _ in range(self.random.randint(1, 3))]
        self.tiles.reverse()
        return "\n".join([*body, BARRIER])

    def part(self) -> str:
        head = self.random.choice(
            ["", "int r = 0; r < 3; r++", "int r = 4; r > 0; r >>= 1", "int r = n; r > 20; r -= 9"]
        )
        if not head:
            return self.phase()
        self.counters.append("r")
        body = f"{self.phase()}\n{self.phase()}"
        self.counters.pop()
        return f"for ({head}) {{\n{body}\n}}"

    def source(self) -> str:
        parts = "\n".join(self.part() for _ in range(self.random.randint(1, 3)))
        return f"""__kernel void f(int n, __global const uint *a, __global uint *o,
                __global uint *sums) {{
            __local uint s[8], t[8];
            int l = get_local_id(1)*get_local_size(0) + get_local_id(0);
            int g = get_global_id(1)*get_global_size(0) + get_global_id(0);
            uint x = a[g], y = n, p[2] = {{1, 2}};
            uint4 v = vload4(l, a);
            s[l] = x; t[l] = 3*x; atomic_xor(sums + 4, x); {BARRIER}
            {parts}
            if (g >= n) return;
            o[4*g] += x + y + v.x + v.y + v.z + v.w + p[0] + p[1] + s[7 - l] + t[7 - l];
        }}"""


def compare(seed: int, queue: cl.CommandQueue, run=interpret) -> None:
    """Assert that the compiler and `run` agree on the kernel of this seed."""
    source, total = Writer(seed).source(), [g * i for g, i in zip(GROUPS, ITEMS, strict=True)]
    rng, lengths = np.random.default_rng(seed), {"a": COUNT, "o": 4 * COUNT, "sums": 5}
    data = {name: rng.integers(0, 2**32, length, np.uint32) for name, length in lengths.items()}
    flags = cl.mem_flags.COPY_HOST_PTR
    buffers = {name: cl.Buffer(queue.context, flags, hostbuf=data[name]) for name in data}
    # Unoptimized, since the compilers of CPU drivers have faults with barriers in loops.
    program = cl.Program(queue.context, source).build("-w -cl-opt-disable")
    program.f(queue, total, ITEMS, np.int32(41), *buffers.values())
    found = run(xb.from_opencl(source, total, ITEMS, lengths), {"n": 41, **data})
    for name in ("o", "sums"):
        cl.enqueue_copy(queue, expected := np.empty_like(data[name]), buffers[name])
        assert found[name].tolist() == expected.tolist(), f"seed {seed}:\n{source}"


@functools.cache
def _context() -> cl.Context:
    """Kept, since on Intel's driver a queue does not keep its context alive."""
    return cl.Context(cl.get_platforms()[0].get_devices()[:1])


def any_queue() -> cl.CommandQueue:
    """A queue on the first device."""
    return cl.CommandQueue(_context())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    shared = any_queue()
    for number in range(int(sys.argv[1])):
        compare(number, shared)
    print("All agree.")
