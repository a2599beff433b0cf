"""Random scripts whose last step miscompiles one statement, judged by the simulator.

`python -m tests.verify.test_tampering FIRST COUNT` makes a longer run.
"""

import random
import sys
from collections import Counter
from dataclasses import replace

import pytest

import xfbench as xb
from tests.fuzz.inspecting import seems_right, verdict_of, visible_faults
from tests.fuzz.scripts import grow, script_text
from xfbench.backends import build
from xfbench.ir.expr import Access, Binary, Const, Constraint, Var, compare
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import rewrite, walk
from xfbench.transforms.reductions.realize import realize


def _variants(node, loops):
    if isinstance(node, Var) and node.name in loops:
        return [node + 1, node - 1, node // 2, Const(0), *map(Var, loops)]
    if isinstance(node, Binary) and node.op in ("+", "-", "*"):
        return [
            node.left,
            node.right,
            Binary("-" if node.op == "+" else "+", node.left, node.right),
        ]
    if isinstance(node, Access) and len(node.indices) > 1:
        return [replace(node, indices=node.indices[::-1])]
    return []


def _changed(rng, expr, loops):
    options = [(node, new) for node in walk(expr) for new in _variants(node, loops)]
    old, new = rng.choice(options) if options else (None, None)
    return rewrite(expr, lambda node: new if node == old else node)


def _miscompiled(rng, statements):
    number = rng.choice([n for n, s in enumerate(statements) if s.kind == "assign"])
    s, before, after = statements[number], statements[:number], statements[number + 1 :]
    cut = (
        compare(Var(rng.choice(s.loops)), rng.choice(["!=", ">="]), 1) if s.loops else Const(False)
    )
    return rng.choice(
        [
            [*before, replace(s, value=_changed(rng, s.value, s.loops)), *after],
            [*before, replace(s, target=_changed(rng, s.target, s.loops)), *after],
            [*before, replace(s, domain=(*s.domain, Constraint(cut))), *after],
            [*before, replace(s, nest=s.nest[::-1]), *after],
            [*before, s, replace(s, id=s.id + "_again"), *after],
            [*before, *after[:1], s, *after[1:]],
            [*before, *after],
        ]
    )


def verdict_after_tampering(seed):
    try:
        k, _ = grow(seed, script := [], seems_right)
        flat = realize(without_rules(k))
        statements = _miscompiled(random.Random(seed), flat.statements)
        k = replace(flat, statements=tuple(statements), earlier=k.states)
        code = build(k)
    except xb.Error:
        return "refused"
    verdict = verdict_of(k)
    if verdict.status == "proved":
        assert not visible_faults(k, code, []), f"seed {seed}\n{script_text(script)}\n{k}"
    return verdict.status


@pytest.mark.filterwarnings("ignore::xfbench.Notice")
def test_nothing_wrong_is_proved():
    counts = Counter(map(verdict_after_tampering, range(30)))
    assert counts["refuted"] >= 10, counts


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(Counter(map(verdict_after_tampering, range(first, first + count))))
