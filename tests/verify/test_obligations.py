"""A proof is a list of obligations, and only the core can discharge them."""

import re
from dataclasses import replace
from pathlib import Path

import grimp
import pytest

import xfbench as xb
from tests.verify.support import kernel, on_groups, proved
from xfbench.backends import build
from xfbench.ir.statement import Separator
from xfbench.verify import ObligationKind, prove_code, prove_in_process
from xfbench.verify.core.proof import Proof

LINE = "{[i]: 0<=i<n}"
PACKAGE = Path(xb.__file__).parent
CHECKS = ("bounds", "sharing", "written", "outputs", "statements", "schedule", "barriers", "waits")


def staged():
    return on_groups(kernel(LINE, "<> t = 2*a[i]\no[i] = t + x[ix[i]]"), "i")


def with_status(verdict, status):
    return [(each.kind, each.subject) for each in verdict.obligations if each.status == status]


def test_a_proved_kernel_lists_every_kind_of_obligation():
    verdict = proved(staged())
    assert {each.kind for each in verdict.obligations} == set(ObligationKind) - {
        "repair",
        "operator",
    }
    assert with_status(verdict, "assumed") == [("bounds", "x")]
    assert not with_status(verdict, "open") + with_status(verdict, "failed")
    assert str(verdict.obligations[0]) == "bounds: every access to `a` is in bounds (discharged)"


@pytest.mark.parametrize(
    ("text", "step", "failed"),
    [
        ("u[i+1] = u[i]", lambda k: xb.reverse(k, "i"), ("order", "u")),
        ("u[0] = a[i]", lambda k: on_groups(k, "i"), ("races", "u")),
        (
            "f(j) := a[j]\nu[i] = f(i)",
            lambda k: xb.precompute(k, "f", "i", dtype="int8"),
            ("conversions", "u"),
        ),
        ("if a[i] > 0: <> t = 1\nu[i] = t", lambda k: k, ("initialisation", "t")),
    ],
)
def test_a_verdict_names_the_obligation_that_failed(text, step, failed):
    assert with_status(prove_in_process(step(kernel(LINE, text))), "failed") == [failed]


@pytest.mark.parametrize("left_out", [None, *CHECKS])
def test_a_check_that_is_not_made_leaves_no_proof(left_out):
    k = on_groups(kernel(LINE, "<> t = 2*a[i]\no[i] = t"), "i")
    code = build(k)
    proof = Proof(k.reference, code.program, code)
    for check in (check for check in CHECKS if check != left_out):
        assert not list(proof.compare((), False) if check == "outputs" else proof.attempt(check))
    assert (proof.verdict() is None) == (left_out is not None)


def test_an_access_that_is_surely_out_of_bounds_cannot_be_assumed_away():
    k = kernel(LINE, "o[i] = a[i+1]", shapes={"a": "n"})
    proof = Proof(k, (code := build(k)).program, code)
    for gap in proof.attempt("bounds"):
        proof.assume(gap)
    assert with_status(proof, "failed") == [("bounds", "a")]


def test_a_construct_without_an_obligation_is_unknown():
    k = kernel(LINE, "o[i] = a[i]")
    novel = replace(k, statements=(Separator("novel", (), (), "print"), *k.statements))
    assert "knows no obligation" in prove_code(novel, build(k)).reason


def test_nothing_outside_the_core_makes_the_verdict_proved():
    makers = [p for p in PACKAGE.rglob("*.py") if re.search(r'Verdict\(\s*"proved"', p.read_text())]
    assert makers == [PACKAGE / "verify/core/proof.py"]


def trust():
    """The section of the manual on what the proof trusts."""
    page = (Path(__file__).parents[2] / "docs/proof.md").read_text()
    return page.partition("## What it trusts")[2].partition("It also trusts")[0]


def test_the_manual_lists_the_modules_of_the_core_and_their_lines():
    core = PACKAGE / "verify/core"
    files = {path for path in core.rglob("*.py") if path.stem != "__init__"}
    for names, stated in re.findall(r"\| (`.*`) \| (\d+) \|", trust()):
        own = {core / f"{name.replace('.', '/')}.py" for name in re.findall("`(.*?)`", names)}
        lines = sum(len(path.read_text().splitlines()) for path in own)
        assert lines == pytest.approx(int(stated), rel=0.1), names
        files -= own
    assert not files


def test_the_manual_lists_what_the_core_imports():
    graph = grimp.build_graph("xfbench", cache_dir=None)
    core = graph.find_descendants("xfbench.verify.core")
    used = {name for own in core for name in graph.find_modules_directly_imported_by(own)} - core
    parts = (name.split(".")[1:] for name in used - {"xfbench.verify.core"})
    names = {".".join(part[:1] if part[0] in ("ir", "poly") else part) for part in parts}
    assert names == set(re.findall("`(.*?)`", trust().partition("Of the rest")[2]))
