"""What it takes for a transformed kernel to count as right, or as wrong."""

from itertools import product

import numpy as np

import xfbench as xb
from tests.fuzz.simulator import simulate
from xfbench.backends import build
from xfbench.ir.evaluate import evaluate


def kernel(domains, text, dtype="int32", **options):
    """A kernel whose inputs all have one type."""
    untyped = xb.make_kernel(domains, text, **options)
    given = {name: dtype for name, array in untyped.arrays.items() if array.is_input}
    return xb.make_kernel(domains, text, **{**options, "dtypes": given | options.get("dtypes", {})})


def iota(*shape, dtype="int32"):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def nests(k):
    return [",".join(statement.nest) for statement in k.statements]


def assert_proved(k):
    """The prover proves it, and the simulator finds no fault at a few sizes."""
    verdict = xb.prove(k)
    assert verdict.status == "proved", f"{verdict}\n{k}"
    for values in product((0, 2, 7), repeat=len(k.sizes)):
        sizes = dict(zip(k.sizes, values, strict=True))
        if all(evaluate(c.expr, sizes) for c in k.assumptions):
            assert not simulate(k, build(k), sizes)


def assert_right(k):
    """It is proved, and matches the interpreter on the device."""
    assert_proved(k)
    result = xb.check(k)
    assert result.ok, result


def assert_refuted(k, *kinds):
    """It is refuted through the script's fault, with a counterexample that replays."""
    verdict = xb.prove(k)
    assert verdict.status == "refuted", f"{verdict}\n{k}"
    assert not kinds or {finding.kind for finding in verdict.findings} & set(kinds), verdict
    for finding in verdict.findings:
        assert finding.blame == "script"
        assert simulate(k, build(k), finding.sizes), finding
    return verdict


def computed(k, **inputs):
    """The outputs of a kernel that is proved."""
    assert_proved(k)
    return xb.run(k, inputs)
