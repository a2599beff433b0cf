"""The judge of hardware instructions: it runs both forms of a nest, a warp at a time.

Memory holds arbitrary whole numbers, so the sums must be equal. The layouts are the stand-in
driver's, and nothing comes from xfbench's descriptions or from its audit.
"""

import math
import re
from ast import literal_eval
from collections import Counter, defaultdict
from functools import cache
from itertools import islice, product
from pathlib import Path

from xfbench.ir.expr import Var
from xfbench.lowering.emitted import Assign, For, If, walk

SIZES = [{"n": 67, "m": 35, "l": 37}, {"n": 18, "m": 11, "l": 3}]
_TEXT = (Path(__file__).parents[1] / "backends/cuda/ptx.h").read_text()
_TABLE = re.search(r"SHAPES\[\] = (.*?);", _TEXT, re.S)[1]
_TABLE = _TABLE.replace("C16", re.search(r"C16 = (.*);", _TEXT)[1])
SHAPES = literal_eval(_TABLE.replace("{", "[").replace("}", "]"))


class Wrong(Exception):
    """What the instruction does that the nest does not."""


def places(layout):
    """For each value, the place of each lane's."""
    every = [sum(parts) for parts in product(*([n * s for n in range(d)] for d, s in layout[::-1]))]
    return [every[start : start + 32] for start in range(0, len(every), 32)]


@cache
def _compiled(expr):
    return compile(re.sub(r"\b([gl])\.(\d)", r"\1_\2", str(expr)), "", "eval")


def value(expr, env):
    return eval(_compiled(expr), {"__builtins__": {"min": min, "max": max, "abs": abs}}, env)


class Memory:
    """An array whose elements follow from their addresses."""

    def __init__(self, array, sizes):
        self.array, self.shape = array, [value(extent, sizes) for extent in array.shape]
        self.offset = array.offset(tuple(Var(f"i_{n}") for n in range(len(self.shape))))
        self.sizes = sizes

    def __getitem__(self, index):
        return self.at(self.address(index if isinstance(index, tuple) else (index,)))

    def at(self, address):
        number = hash((*map(ord, self.array.name), address))
        return number % 3 if self.array.dtype.is_integer else number % 1009 + 1

    def address(self, index):
        if not all(0 <= i < n for i, n in zip(index, self.shape, strict=True)):
            raise Wrong(f"{self.array.name}{list(index)} is out of bounds")
        return value(self.offset, {**self.sizes, **{f"i_{n}": i for n, i in enumerate(index)}})


def _cell(access, env):
    return access.name, tuple(value(index, env) for index in access.indices)


def _visits(body, env, path=()):
    """The matched loops that a work item comes to, each with the iterations around it."""
    for node in body:
        if isinstance(node, For) and node.match:
            yield node, path
        elif not any(getattr(inner, "match", None) for inner in walk([node])):
            continue
        elif isinstance(node, For):
            for n in range(value(node.lower, env), value(node.upper, env) + 1, node.step):
                yield from _visits(node.body, {**env, node.loop: n}, (*path, (node.loop, n)))
        else:
            taken = not isinstance(node, If) or value(node.condition, env)
            yield from _visits(node.body if taken else node.otherwise, env, path)


def _plainly(node, env, sums):
    if isinstance(node, Assign):
        blank = {**env, node.target.name: defaultdict(int) if node.target.indices else 0}
        sums[_cell(node.target, env)] += value(node.value, blank)
    elif isinstance(node, For):
        for n, inner in product(node.values(), node.body):
            _plainly(inner, {**env, node.loop: n}, sums)
    else:
        for inner in node.body if value(node.condition, env) else node.otherwise:
            _plainly(inner, env, sums)


def _registers(fill, lanes):
    """For each register, its values, each as a list over the lanes."""
    if not fill.load:
        return [[[value(expr, env) for env in lanes] for expr in fill.values]]
    count, (start,) = int(fill.load[10]), fill.values
    memory = lanes[0][start.name]
    rows = [memory.address(_cell(start, env)[1]) for env in lanes[: 8 * count]]
    if any(row % 8 for row in rows) or memory.array.space != "local":
        raise Wrong("a row is not aligned in local memory")
    digits = [(4, 16), (8, 1), (2, 8)] if "trans" in fill.load else [(4, 2), (8, 8), (2, 1)]
    loaded = [
        [memory.at(rows[p // 8] + p % 8) for p in own] for own in places([*digits, (count, 64)])
    ]
    return [loaded[2 * n : 2 * n + 2] for n in range(count)]


def _from_panel(match, issue, env):
    """The second factor of one issue as `wgmma` finds it, by byte addresses from a descriptor."""
    panel, memory = match.panel, env[match.panel.origin.name]
    index = list(_cell(panel.origin, env)[1])
    start = 2 * memory.address(index)
    first = 8 * [other for other in match.issues if other.a == issue.a].index(issue)
    index[panel.along] += 64 * (panel.transposed and first >= 64)
    leading, found = 2 * memory.address(index) - start, {}
    for n, k in product(range(first, first + 8), range(16)):
        row, column = (k, n) if panel.transposed else (n, k)
        byte = start + column // 64 * leading + 128 * row + 2 * (column % 64)
        found[n - first + 8 * k] = memory.at((byte ^ (byte >> 7 & 7) << 4) // 2)
    return found


def _issued(match, lanes):
    sums, name = [Counter() for _ in lanes], f"{match.instruction}."
    reached = {bool(value(match.reached, env)) for env in lanes}
    if len(reached) > 1:
        raise Wrong("only some lanes issue it")
    m, depth, *layouts = next(
        shape[2:] for shape in SHAPES if shape[0] in name and shape[1] in name
    )
    of_a, of_b, of_c = (places(layout) for (layout,) in layouts)
    held = [r for fill in match.fills * reached.pop() for r in _registers(fill, lanes)]
    for issue in match.issues if held else ():
        a, b = (
            {
                place: number
                for own, values in zip(layout, (v for n in registers for v in held[n]), strict=True)
                for place, number in zip(own, values, strict=True)
            }
            for layout, registers in ((of_a, issue.a), (of_b, issue.b))
        )
        if match.panel and any(_from_panel(match, issue, env) != b for env in lanes[::31]):
            raise Wrong("a panel is not what the registers hold")
        for cell, own in zip(issue.sums, of_c, strict=True):
            for total, env, place in zip(sums, lanes, own, strict=True):
                terms = (a[place % m + m * k] * b[place // m + 8 * k] for k in range(depth))
                total[_cell(cell, env)] += sum(terms)
    return sums


def _judge_warp(function, lanes):
    visits = [list(islice(_visits(function.body, env), 40)) for env in lanes]
    if len({tuple((id(node), path) for node, path in own) for own in visits}) > 1:
        raise Wrong("the lanes of a warp part")
    for node, path in {id(node): (node, path) for node, path in visits[0]}.values():
        if len(lanes) < 32:
            raise Wrong("a warp lacks lanes")
        inside = [{**env, **dict(path)} for env in lanes]
        for env, issued in zip(inside, _issued(node.match, inside), strict=True):
            _plainly(node, env, plain := Counter())
            if plain != issued:
                raise Wrong(f"it adds {dict(issued)}, and the nest {dict(plain)}")
        yield node


def wrong_instruction(code, judged=None):
    """What is wrong with an instruction of `code`, if anything. `judged` gets those that ran."""
    kernel = code.program.kernel
    functions = [f for f in code.functions() if any(getattr(n, "match", 0) for n in walk(f.body))]
    for function, sizes in product(functions, SIZES):
        sizes = dict.fromkeys(kernel.sizes, sizes["l"]) | sizes
        if not all(value(c.expr, sizes) for c in kernel.assumptions):
            continue
        env = dict.fromkeys(function.parameters, 1) | sizes
        env |= {name: Memory(a, sizes) if a.shape else 3 for name, a in kernel.arrays.items()}
        env |= dict.fromkeys(("float16", "bfloat16", "float32", "float64"), int)
        counts = {axis.replace(".", "_"): value(n, env) for axis, n in function.grid.items()}
        shape = [counts.get(f"l_{n}", 1) for n in range(3)]
        items = [{"l_0": x, "l_1": y, "l_2": z} for z, y, x in product(*map(range, shape[::-1]))]
        # The first warp of the last group, and the last warp of one that is likely to be full.
        for last in (0, 1)[: 2 * (min(counts.values()) > 0)]:
            group = {
                axis: (n - 1) // 2 * (axis != "g_0") if last else n - 1
                for axis, n in counts.items()
            }
            first = last * ((math.prod(shape) - 1) // 32 * 32)
            lanes = [{**env, **group, **item} for item in items[first : first + 32]]
            for own in lanes:
                own |= {loop: value(expr, own) for loop, expr in function.definitions.items()}
            try:
                ran = list(_judge_warp(function, lanes))
            except (Wrong, ValueError, IndexError) as error:
                return f"at {sizes}: {error}"
            if judged is not None:
                judged += ran
    return None
