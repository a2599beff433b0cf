"""Assertions for other people's test suites."""

from collections.abc import Mapping

from xfbench import runtime, verify
from xfbench.errors import ArgumentError
from xfbench.ir.kernel import Kernel

__all__ = ["assert_equivalent"]


def assert_equivalent(
    kernel: Kernel,
    *,
    against: Kernel | None = None,
    run: bool = False,
    allow_unknown: bool = False,
    sizes: Mapping[str, int] | None = None,
    device: str | int | None = None,
    timeout: float = 60.0,
) -> None:
    """Fail, with the bad step and its witness, unless `kernel` is proved equal to its original.

    Args:
        against: Another kernel, which takes the place of the original.
        run: Also check it on the device, at `sizes` if they are given. The proof needs no device.
        allow_unknown: Where there is neither proof nor witness, let the device decide.
        timeout: Seconds for the proof.
    """
    __tracebackhide__ = True
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"assert_equivalent takes a kernel, not {type(kernel).__name__}.")
    verdict = verify.prove(kernel, timeout, against=against)
    unknown = verdict.status == "unknown"
    if verdict.status == "refuted" or (unknown and not allow_unknown):
        raise AssertionError(_report(kernel, verdict, verdict.first_bad_step))
    if run or unknown or sizes is not None or device is not None:
        check = runtime.check(kernel, sizes=sizes, against=against, device=device)
        if not check.ok:
            raise AssertionError(_report(kernel, check, check.first_bad_step))


def _report(kernel: Kernel, result: object, bad_step: int | None) -> str:
    steps = [
        f"{'->' if number == bad_step else '  '} {number:2}  {step}"
        for number, step in enumerate(kernel.history)
    ]
    return "\n".join([f"Kernel {kernel.name}: {result}", "", *steps])
