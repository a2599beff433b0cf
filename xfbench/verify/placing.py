"""Pointing findings at the user's own Python, C or OpenCL."""

from dataclasses import replace

from xfbench.ir.affine import is_affine
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access
from xfbench.ir.kernel import Kernel
from xfbench.ir.places import Place
from xfbench.verify.verdict import Finding, Verdict


def with_places(verdict: Verdict, kernel: Kernel, against: Kernel | None = None) -> Verdict:
    """The verdict with `Finding.place` set. A verdict is cached without, as places may differ."""
    if not verdict.findings:
        return verdict
    # What the kernel leaves out has a place only in its reference.
    places = (
        _place(finding, against.states[0] if against and _is_lacking(finding) else kernel)
        for finding in verdict.findings
    )
    findings = (
        replace(finding, place=place.location if place else None)
        for finding, place in zip(verdict.findings, places, strict=True)
    )
    return replace(verdict, findings=tuple(findings))


def _is_lacking(finding: Finding) -> bool:
    return finding.kind == "missing" and len(finding.iterations) == 1


def _place(finding: Finding, kernel: Kernel) -> Place | None:
    if not kernel.states[0].step.name.startswith("from_"):
        return None
    first = finding.iterations[0] if finding.iterations else None
    present = {statement.id: statement for statement in kernel.statements}
    original = {statement.id: statement for statement in kernel.states[0].statements}
    statement = present.get(finding.statement or "")
    values = {**finding.sizes, **(first.current if first else {})}
    if statement is None and first is not None:
        statement = original.get(first.original_statement or "")
        values = {**finding.sizes, **first.original}
    if statement is None:
        return None

    def is_element(access: Access) -> bool:
        known = all(is_affine(index, values) for index in access.indices)
        return known and tuple(evaluate(i, values) for i in access.indices) == finding.element

    own = statement.reads if first and first.role == "reads" else statement.accesses
    own = tuple(access for access in own if access.name == finding.array)
    access = next(filter(is_element, own), own[0] if own else None)
    return statement.place if access is None else statement.place_of(access)
