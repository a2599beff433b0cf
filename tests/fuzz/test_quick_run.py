"""A short run of the fuzzer. docs/testing.md says how to make a long one."""

import inspect
import random
import shutil
from collections import Counter

import pytest

from tests.fuzz import overlaps, steps
from tests.fuzz.rare import RareWriter
from tests.fuzz.scripts import grow, kernel_of, script_text, shrunk
from tests.fuzz.trial import Options, backends, trial
from xfbench.ir import operators
from xfbench.ir.steps import REGISTRY


def events_of(seeds, options):
    outcomes = [trial(seed, options) for seed in seeds]
    assert not [outcome.report for outcome in outcomes if outcome.bug]
    return sum((outcome.events for outcome in outcomes), Counter())


def test_the_prover_agrees_with_the_simulator():
    events = events_of(range(50), Options(plant=True, corrupt=1))
    assert events["proved"] > 20
    assert events["counterexamples replayed"] > 3
    assert events["unknown, though affine"] <= 2
    assert events["corrupted: refuted"] > 10
    assert any(event.endswith(": found") for event in events)


def test_instructions_agree_with_their_nests():
    events = events_of([3], Options(products=True, plant=True))
    assert events["instructions run beside their nests"]


@pytest.mark.device
@pytest.mark.both_drivers
def test_what_is_proved_matches_on_the_device():
    events = events_of(range(100, 112), Options(device=1, check=1))
    assert events["passed xb.check"] > 3
    assert all(events[f"proved, and matched the oracle on {name}"] > 3 for name in backends())


@pytest.mark.device
@pytest.mark.parametrize("seed", range(24))
def test_compilers_keep_iterations_that_share_elements_in_order(seed):
    assert not [report for name in backends() if (report := overlaps.failure(seed, name))]


@pytest.mark.device
@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
def test_what_is_proved_is_clean_under_oclgrind():
    assert events_of(range(200, 206), Options(check=1, sanitize=True))["clean under Oclgrind"] > 1


def test_every_transformation_has_a_move():
    source = inspect.getsource(steps)
    names = [name for name, entry in REGISTRY.items() if not entry.creates]
    assert [name for name in names if f'"{name}"' not in source] == []


def test_every_function_and_operator_is_generated():
    written = (RareWriter(random.Random(seed)).arguments() for seed in range(1500))
    text = " ".join(arguments["instructions"] for arguments in written)
    wanted = [f"{name}(" for name in (*operators.FUNCTIONS, *operators.REDUCTIONS)]
    wanted += [
        *operators.ARITHMETIC,
        *operators.BITWISE,
        *operators.COMPARISONS,
        *operators.LOGICAL,
    ]
    assert [part for part in wanted if part not in text] == []


@pytest.mark.filterwarnings("ignore::xfbench.Notice")
def test_a_script_prints_as_python_and_shrinks():
    kernel, _ = grow(3, script := [])
    exec(script_text(script), names := {})
    assert names["k"].fingerprint == kernel.fingerprint == kernel_of(script).fingerprint
    assert shrunk(script, lambda smaller: smaller[0] == script[0]) == script[:1]
