"""The scheduler's plans for random kernels. `python -m tests.fuzz.test_scheduling 0 99` runs more.

The proof, which the other fuzzers test, is the judge.
"""

import random
import sys
from dataclasses import replace

import pytest

import xfbench as xb
from tests.fuzz import scripts
from xfbench.analysis.arguments import nearest_allowed
from xfbench.tuning.scheduling.choosing import TYPICAL_GPU
from xfbench.tuning.scheduling.planning import families
from xfbench.verify.proving import prove_in_process


def verdicts(seed):
    """The status of a random start of the two best plans, for a random device and sizes."""
    rng, script = random.Random(seed), []
    kernel, _ = scripts._sound_original(rng, script)
    if prove_in_process(kernel).status != "proved":
        return []
    device = replace(TYPICAL_GPU, kind=rng.choice(["cpu", "gpu"]), vector_width=4, compute_units=4)
    wish = {name: rng.choice([0, 3, 300, 300, 5000, 10**5]) for name in kernel.sizes}
    found = []
    for family in families(kernel, nearest_allowed(kernel, wish, {}), device)[:2]:
        start = family.completed(rng.choice(family.starts))
        try:
            verdict = prove_in_process(family.schedule(kernel, **start))
        except (xb.TransformError, xb.CodegenError) as error:
            found.append(("refused", family.name, str(error)))
        else:
            found.append((verdict.status, family.name, str(verdict)))
    return found


@pytest.mark.parametrize("seed", range(6))
def test_no_plan_is_refuted(seed):
    assert "refuted" not in [status for status, *_ in verdicts(seed)]


if __name__ == "__main__":
    for number in range(*map(int, sys.argv[1:])):
        for outcome in verdicts(number):
            if outcome[0] != "proved":
                print(number, *outcome, flush=True)
