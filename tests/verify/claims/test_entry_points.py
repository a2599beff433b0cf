"""`check`, `assert_equivalent` and the command line take a second kernel too."""

import json

import numpy as np
import pytest

import xfbench as xb
from tests.verify.claims import pairs
from tests.verify.claims.pairs import make
from xfbench.cli import main

RIGHT, REFERENCE = make(*pairs.REMAINDER), make(*pairs.MATVEC)
WRONG = make(pairs.REMAINDER[0], pairs.REMAINDER[1].replace("acc += a[r,e]*x[e]", ""))


@pytest.mark.device
def test_check_runs_a_kernel_against_another():
    check = xb.check(RIGHT, against=REFERENCE)
    assert check.ok and check.verdict.status == "proved"
    assert xb.check(WRONG).ok
    check = xb.check(WRONG, against=REFERENCE)
    assert (check.ok, check.verdict.status, check.first_bad_step) == (False, "refuted", None)
    assert check.mismatches[0].array == "y"


@pytest.mark.device
def test_check_sees_an_output_that_only_the_kernel_reads():
    assert not xb.check(make(pairs.IJ, "y[i] += a[i,j]*x[j]"), {"n": 3, "m": 2}, against=REFERENCE)


@pytest.mark.device
def test_inputs_give_both_kernels_their_types():
    kernel, reference = xb.make_kernel(*pairs.TILES), xb.make_kernel(*pairs.TRANSPOSE)
    assert xb.check(kernel, inputs={"a": np.ones((5, 6), "int16")}, against=reference).ok


def test_check_takes_one_thing_to_compare_with():
    with pytest.raises(xb.ArgumentError, match="not both"):
        xb.check(RIGHT, against=REFERENCE, reference=lambda a, x: a @ x)


def test_assert_equivalent_fails_with_the_counterexample():
    xb.testing.assert_equivalent(RIGHT, against=REFERENCE)
    with pytest.raises(AssertionError, match=r"With n = 1, m = 1, `y\[0\]` differs"):
        xb.testing.assert_equivalent(WRONG, against=REFERENCE)


def test_the_command_line_holds_each_recipe_against_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    kernels = {"right": RIGHT, "wrong": WRONG, "other": make(*pairs.TOTAL), "ref": REFERENCE}
    for name, kernel in kernels.items():
        xb.save(kernel, f"{name}.xf.json")
    options = ["--no-run", "--json", "--against", "ref.xf.json"]
    assert main(["check", "right.xf.json", "wrong.xf.json", "other.xf.json", *options]) == 2
    files = json.loads(capsys.readouterr().out)["files"]
    assert [file["status"] for file in files] == ["proved", "refuted", "broken"]
    assert "does not match the reference" in files[2]["error"]
