"""Verdicts and witnesses. The proof trusts no transformation and no generated loop."""

from xfbench.verify.claims.arguments import aligned
from xfbench.verify.proving import prove, prove_code, prove_in_process, prove_state
from xfbench.verify.verdict import Finding, Iteration, Obligation, ObligationKind, Verdict

__all__ = [
    "Finding",
    "Iteration",
    "Obligation",
    "ObligationKind",
    "Verdict",
    "aligned",
    "prove",
    "prove_code",
    "prove_in_process",
    "prove_state",
]
