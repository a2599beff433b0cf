"""The ways to ask for a verdict."""

from xfbench.codegen.emitted import Code
from xfbench.ir.kernel import Kernel
from xfbench.proof.verdict import Verdict

_PENDING = Verdict("unknown", reason="The prover is not there yet.")


def prove(kernel: Kernel, timeout: float = 60.0) -> Verdict:
    """Judge `kernel` against its original, and find the first bad step."""
    return _PENDING


def prove_state(kernel: Kernel, timeout: float = 60.0) -> Verdict:
    """Judge the present state alone: `first_bad_step` stays None."""
    return _PENDING


def prove_in_process(kernel: Kernel) -> Verdict:
    """As `prove_state`, without a worker, a time limit or a cache."""
    return _PENDING


def prove_code(kernel: Kernel, code: Code) -> Verdict:
    """As `prove_in_process`, for this `code` in place of what the generator would emit."""
    return _PENDING
