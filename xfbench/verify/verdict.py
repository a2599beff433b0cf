"""What a proof gives: a verdict and its findings, as data and as text."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal

from xfbench.display import Displayed
from xfbench.ir.places import Location

if TYPE_CHECKING:
    from xfbench.verify.fixes.fix import Fix

Status = Literal["proved", "refuted", "unknown"]
Blame = Literal["script", "code generator"]
Progress = Literal["discharged", "assumed", "failed", "open"]

#: Each kind of finding, and what it means.
KINDS = {
    "dependence": "a read sees another write than it saw in the original",
    "last write": "an output element ends with another write than in the original",
    "missing": "an instance or a term of a reduction is left out",
    "duplicate": "an instance or a term of a reduction is there twice",
    "extra": "an instance or a term runs that should not",
    "value": "a statement computes something else",
    "race": "work items or vector lanes touch one element, and nothing orders them",
    "uninitialised": "a read of memory that nothing has written",
    "out of bounds": "an access outside an array",
    "divergent barrier": "only part of a work-group comes to a barrier",
    "missing barrier": "the emitted code lacks a barrier that the program needs",
    "missing wait": "the emitted code touches an element that a copy may still be writing",
    "order": "the emitted code runs statements in another order than the program",
    "unknown": "no fault is known, but there is no proof either",
}


class ObligationKind(StrEnum):
    """The kinds of obligation that make up a proof."""

    BOUNDS = "bounds"
    RACES = "races"
    INITIALISATION = "initialisation"
    VALUES = "values"
    CONVERSIONS = "conversions"
    ORDER = "order"
    COVERAGE = "coverage"
    EMITTED_CODE = "emitted code"
    REPAIR = "repair"
    OPERATOR = "operator"


_CLAIMS = {
    "bounds": "every access to `{}` is in bounds",
    "races": "parallel iterations do not race on `{}`",
    "initialisation": "`{}` is written before it is read",
    "values": "the values of `{}` come from the same operations",
    "conversions": "the values of `{}` pass through no type that changes them",
    "order": "each read for `{}` sees the same write",
    "coverage": "each iteration and term for `{}` is there once",
    "emitted code": "the code runs each statement that writes `{}` as the kernel says",
    "repair": "rescaling `{}` as its running value changes gives the plain sum",
    "operator": "the user's operator for `{}` takes in each term once",
}


@dataclass(frozen=True)
class Obligation:
    """One thing that a proof has to show.

    Attributes:
        subject: The array that it is about, or "" for the whole kernel.
        status: "discharged"; "assumed" if that took one of the verdict's assumptions; "failed" if
            it could not be shown; "open" if the proof stopped before it.
    """

    kind: ObligationKind
    subject: str
    status: Progress

    @property
    def claim(self) -> str:
        """What is to be shown, in words."""
        whole = "the code keeps the kernel's order, and whole groups reach each barrier"
        return _CLAIMS[self.kind].format(self.subject) if self.subject else whole

    def __str__(self) -> str:
        return f"{self.kind}: {self.claim} ({self.status})"


def values_text(values: Mapping[str, int]) -> str:
    """`(t=2, i=0)`."""
    return "(" + ", ".join(f"{name}={value}" for name, value in values.items()) + ")"


@dataclass(frozen=True)
class Iteration:
    """One instance of a statement that takes part in a fault.

    Attributes:
        statement: The id of the statement in the lowered kernel, or in the original if the
            instance does not run at all.
        original: The values of the original loops, as far as the instance stands for any.
        current: The values of the present loops. Empty if the instance does not run.
        hardware: The ids that run it, by axis ("g.0", "l.1", ...).
        role: What it does in the fault: "reads", "writes" or "is missing", for example.
        original_statement: The id of the original statement that `original` belongs to, if any.
    """

    statement: str
    original: Mapping[str, int] = field(default_factory=dict)
    current: Mapping[str, int] = field(default_factory=dict)
    hardware: Mapping[str, int] = field(default_factory=dict)
    role: str = ""
    original_statement: str | None = None

    def __str__(self) -> str:
        values = self.original or self.current
        return values_text(values) if values else f"statement `{self.statement}`"


@dataclass(frozen=True, repr=False)
class Finding(Displayed):
    """A fault, with a witness: the smallest sizes that show it, and the iterations involved.

    Attributes:
        kind: One of `KINDS`.
        message: The fault in words: `subject`, `headline`, `event` and `remedy`.
        sizes: A value for each size of the kernel.
        iterations: One or two. The first is the one that goes wrong.
        element: The logical indices of the element of `array`.
        loop: The present loop that is at fault, where one is.
        line: The line of the OpenCL text, from 1.
        place: Where the access or statement at fault stands in the source of step 0.
        fix: Steps that mend the kernel, if any were found. `remedy` has them in words.
        subject: Who is at fault, such as a step.
        headline: What the subject does wrong.
        event: What happens at the witness, as a sentence.
    """

    kind: str
    message: str
    blame: Blame = "script"
    sizes: Mapping[str, int] = field(default_factory=dict)
    iterations: tuple[Iteration, ...] = ()
    array: str | None = None
    element: tuple[int, ...] | None = None
    statement: str | None = None
    loop: str | None = None
    line: int | None = None
    remedy: str = ""
    fix: Fix | None = None
    subject: str = ""
    headline: str = ""
    event: str = ""
    place: Location | None = None

    def reworded(self, **changes: Any) -> Finding:
        """The finding with these fields changed, and its message made from the parts again."""
        new = replace(self, **changes)
        words = f"{new.subject} {new.headline}. {new.event} {new.remedy}"
        return replace(new, message=words.strip())

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, repr=False)
class Verdict(Displayed):
    """Whether a kernel computes what its original does, for all sizes that are allowed.

    Attributes:
        findings: The faults of a refuted kernel. `prove` gives an unknown one its reason here
            too, as a finding of the kind "unknown" with no witness.
        first_bad_step: The start of the unbroken run of states that are not proved, or for a
            refuted kernel of those that are refuted, up to the present one. None if proved.
        step: That step, as its Python call.
        reassociated: Whether a reduction is grouped or ordered anew, which may change rounding.
        assumptions: What the proof takes for granted about the data.
        reason: Why the status is "unknown".
        narrowed: What steps have fixed or assumed. A proof says nothing of other values.
        against: What the kernel was compared with, in words. None for a kernel with no steps.
        obligations: What a proof has to show, and how far each was shown.
        types: The types that the verdict is for, of those inputs that have none of their own.
        precision: The bits that an instruction keeps of its factors, if it was asked to drop some.
    """

    status: Status
    findings: tuple[Finding, ...] = ()
    first_bad_step: int | None = None
    step: str = ""
    reassociated: bool = False
    assumptions: tuple[str, ...] = ()
    reason: str = ""
    narrowed: tuple[str, ...] = ()
    against: str | None = "the original"
    obligations: tuple[Obligation, ...] = ()
    types: Mapping[str, str] = field(default_factory=dict, hash=False)
    precision: int | None = None

    @property
    def shown(self) -> str:
        """What "proved" says of this kernel, in words."""
        alone = "no race, no access out of bounds, no uninitialised read, and the right code"
        what = f"equal to {self.against}" if self.against else alone
        given = f" with {' and '.join(self.narrowed)}" if self.narrowed else ""
        names = {t: [n for n in self.types if self.types[n] == t] for t in self.types.values()}
        typed = " and ".join(f"{', '.join(own)} as {dtype}" for dtype, own in names.items())
        what = f"{what}, taking {typed}," if typed else what
        return f"{what} for all sizes{given}" + ", but with less precision" * bool(self.precision)

    @property
    def summary(self) -> str:
        """The verdict in a few words."""
        if self.status == "proved" and self.precision:
            return "proved, with less precision"
        if self.status == "proved":
            return "proved up to reassociation" if self.reassociated else "proved"
        at = "" if self.first_bad_step is None else f" since step {self.first_bad_step}"
        return self.status + at

    def __str__(self) -> str:
        if self.status == "proved":
            how = ", up to reassociation" if self.reassociated else ""
            lines = [f"proved: {self.shown}{how}."]
            return "\n".join(lines + [f"  Assumes that {text}." for text in self.assumptions])
        if self.status == "unknown":
            step = f", `{self.step}`" if self.step else ""
            return f"{self.summary}{step}: {self.reason}"
        lines = [f"{self.summary}:"]
        for finding in self.findings:
            lines.append(f"  {finding.message}")
            lines += [f"    {at}: {at.text.strip():.200}"] if (at := finding.place) else []
        return "\n".join(lines)
