"""Dynamic programs, each spelt twice as students might, for `prove(against=)`.

Run many with `python -m tests.fuzz.tables START COUNT`.
"""

import random
import sys
from collections import Counter
from itertools import count, product

import numpy as np

import xfbench as xb

_CHAINS = {"min": min, "max": max, "+": int.__add__, "^": int.__xor__, "|": int.__or__}
#: For each comparison: what it gives, its mirror image and its negation.
_TESTS = {
    "==": (int.__eq__, "==", "!="),
    "!=": (int.__ne__, "!=", "=="),
    "<": (int.__lt__, ">", ">="),
    ">=": (int.__ge__, "<=", "<"),
    ">": (int.__gt__, "<", "<="),
    "<=": (int.__le__, ">=", ">"),
}
#: The cells up, left and on the diagonal, and the letters of the two words.
_LEAVES = ("L[{i} - 1, {j}]", "L[{i}, {j} - 1]", "L[{i} - 1, {j} - 1]", "a[{i}]", "b[{j}]")


def drawn(rng, depth):
    """A tree: the number of a leaf, `(operator, *operands)`, or `("if", test, then, otherwise)`."""
    if depth == 0 or rng.random() < 0.15 * (depth < 2):
        return rng.randrange(len(_LEAVES))
    if rng.random() < 0.2 * depth:
        test = rng.choice(list(_TESTS)), *rng.sample(range(len(_LEAVES)), 2)
        return "if", test, drawn(rng, depth - 1), drawn(rng, depth - 1)
    return rng.choice(list(_CHAINS)), *(drawn(rng, depth - 1) for _ in range(rng.choice([2, 2, 3])))


def slipped(rng, tree):
    """The tree with one other leaf or operator."""
    if isinstance(tree, int):
        return (tree + rng.randrange(1, len(_LEAVES))) % len(_LEAVES)
    parts, place = list(tree), rng.randrange(tree[0] == "if", len(tree))
    others = [op for op in (_TESTS if tree[0] in _TESTS else _CHAINS) if op != tree[0]]
    parts[place] = slipped(rng, tree[place]) if place else rng.choice(others)
    return tuple(parts)


def value(tree, leaves):
    if isinstance(tree, int):
        return leaves[tree]
    op, first, *rest = tree[0], *(value(part, leaves) for part in tree[1:])
    if op == "if":
        return rest[not first]
    for operand in rest:
        first = (_CHAINS.get(op) or _TESTS[op][0])(first, operand)
    return first


def table(tree, data):
    """What the program leaves in `L`, in plain Python."""
    cells, a, b = (data[name].tolist() for name in "Lab")
    for i, j in product(range(1, len(a)), range(1, len(b))):
        leaves = cells[i - 1][j], cells[i][j - 1], cells[i - 1][j - 1], a[i], b[j]
        cells[i][j] = value(tree, leaves)
    return cells


class Speller:
    """Writes a tree with its operands in any order, and its choices in any form."""

    def __init__(self, rng):
        self.rng, self.numbers, self.is_skewed = rng, count(), rng.random() < 0.5
        self.place = {"i": "r", "j": "(d - r)"} if self.is_skewed else {"i": "i", "j": "j"}

    def choice(self, tree):
        _, (op, left, right), then, otherwise = tree
        if self.rng.random() < 0.4:
            op, then, otherwise = _TESTS[op][2], otherwise, then
        if self.rng.random() < 0.4:
            op, left, right = _TESTS[op][1], right, left
        return f"{self.expression(left, [])} {op} {self.expression(right, [])}", then, otherwise

    def expression(self, tree, lines):
        if isinstance(tree, int):
            return _LEAVES[tree].format(**self.place)
        if self.rng.random() < 0.25:
            name = f"t{next(self.numbers)}"
            lines.append(f"<int64> {name} = 0")
            self.assign(name, tree, lines)
            return name
        if tree[0] == "if":
            test, *branches = self.choice(tree)
            then, otherwise = (self.expression(branch, lines) for branch in branches)
            return f"({then} if {test} else {otherwise})"
        op, *operands = tree[0], *(self.expression(part, lines) for part in tree[1:])
        while operands[1:]:
            x, y, *operands = self.rng.sample(operands, len(operands))
            operands.append(f"{op}({x}, {y})" if op.isalpha() else f"({x} {op} {y})")
        return operands[0]

    def assign(self, target, tree, lines):
        if isinstance(tree, int) or tree[0] != "if" or self.rng.random() < 0.3:
            lines.append(f"{target} = {self.expression(tree, lines)}")
            return
        test, then, otherwise = self.choice(tree)
        overwrites = self.rng.random() < 0.3
        if overwrites:
            self.assign(target, otherwise, lines)
        lines.append(f"if {test}")
        self.assign(target, then, lines)
        if not overwrites:
            lines.append("else")
            self.assign(target, otherwise, lines)
        lines.append("end")

    def kernel(self, tree):
        loops, lines = "d, r" if self.is_skewed else "i, j", []
        self.assign("L[{i}, {j}]".format(**self.place), tree, lines)
        domain = "1 <= {i} <= n and 1 <= {j} <= m".format(**self.place)
        # Each kernel must name all arguments.
        rest = "o[0] = a[0] + b[0] + L[0, 0]"
        return xb.make_kernel(
            f"{{[{loops}]: {domain}}}",
            "\n".join([rest, f"for {loops}", *lines, "end"]),
            dtypes={"L,a,b,o": "int64"},
            shapes={"L": "n + 1, m + 1", "a": "n + 1", "b": "m + 1"},
            assumptions="n >= 0 and m >= 0",
        )


def outcome(seed):
    """Whether the two are "equal", "different" or "alike" on all data tried, and the verdict."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    tree = drawn(rng, 2)
    mine = slipped(rng, tree) if seed % 2 else tree
    shapes = {"L": (4, 4), "a": 4, "b": 4}
    data = ({n: numbers.integers(-3, 4, s) for n, s in shapes.items()} for _ in range(200))
    differ = any(table(tree, each) != table(mine, each) for each in data)
    verdict = xb.prove(Speller(rng).kernel(mine), against=Speller(rng).kernel(tree))
    return "different" if differ else "equal" if mine == tree else "alike", verdict.status


def main(start, number):
    outcomes = {seed: outcome(seed) for seed in range(int(start), int(start) + int(number))}
    for found, times in sorted(Counter(outcomes.values()).items()):
        seeds = [seed for seed, own in outcomes.items() if own == found]
        print(f"{times:8}  {', '.join(found)}: seeds", *seeds[:12])
    return not {("different", "proved"), ("equal", "refuted")}.isdisjoint(outcomes.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
