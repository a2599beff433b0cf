"""What a script is told about its kernel before it gets code or results."""

from collections.abc import Mapping

from xfbench import backends, runtime, verify
from xfbench.errors import notify
from xfbench.ir.expr import Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import HARDWARE_AXES, Axis
from xfbench.ir.traverse import free_variables
from xfbench.loopy.differences import point_out_differences
from xfbench.loopy.notes import notes_of
from xfbench.poly.accesses import access_relation
from xfbench.poly.relations import unequal
from xfbench.transforms.parameters import assume
from xfbench.verify.verdict import Finding


def require_sound_at(kernel: Kernel, sizes: Mapping[str, int], backend: str | None = None) -> None:
    """As `require_sound`, with a notice in place of the error for two faults that scripts have.

    They leave unsaid what they assume, for example that a size is a multiple of 16. And they let
    all work items store the same value.
    """
    backend = backend or notes_of(kernel).target.backend
    point_out_differences(kernel, sizes)
    verdict = verify.prove(kernel, backend=backend)
    if sizes and verdict.status == "refuted" and verdict.first_bad_step == 0:
        these = " and ".join(f"{name} = {value}" for name, value in sizes.items())
        if verify.prove(assume(kernel, these), backend=backend).status == "proved":
            notify(f"The kernel is proved for {these}. For other sizes it is {verdict}")
            return
    if verdict.status == "refuted" and all(_is_benign(kernel, f) for f in verdict.findings):
        names = ", ".join(dict.fromkeys(f"`{finding.array}`" for finding in verdict.findings))
        notify(
            f"Several work items store the same value in one element of {names}. That is a race, "
            "so the kernel is not proved. It runs as it does in loopy.",
        )
        return
    runtime.require_sound(kernel, False, backend)


def _is_benign(kernel: Kernel, finding: Finding) -> bool:
    """Whether a race is one of a statement with itself, whose value follows from the element."""
    racers = {(each.statement, each.role) for each in finding.iterations}
    if finding.kind != "race" or len(racers) != 1:
        return False
    lowered = backends.lower(kernel).kernel
    statement = lowered.assignment(racers.pop()[0])
    if statement.target.name in (read.name for read in statement.reads):
        return False
    axes = {axis for axis in HARDWARE_AXES if _reads_own(lowered, statement, axis, set())}
    named = free_variables(statement.value)
    loops = [Var(n) for n in statement.nest if n in named or lowered.tags.get(n) in axes]
    cells, values = (
        access_relation(statement.nest, indices, statement.conditions, lowered.sizes)
        for indices in (statement.target.indices, loops)
    )
    differ = values.then(unequal(len(loops))).then(values.reverse)
    return (cells.then(cells.reverse) & differ).empty


def _reads_own(kernel: Kernel, statement: Assignment, axis: Axis, seen: set[str]) -> bool:
    """Whether it reads memory of which each id on `axis` has a copy, and the copies may differ."""
    own = {r.name for r in statement.reads if kernel.arrays[r.name].space.is_copied_along(axis)}
    writers = kernel.writers(*own.difference(seen))
    seen |= own
    for writer in writers:
        parts = (
            writer.target,
            writer.value,
            *set(writer.conditions).difference(statement.conditions),
        )
        varies = any(kernel.tags.get(name) == axis for e in parts for name in free_variables(e))
        if varies or _reads_own(kernel, writer, axis, seen):
            return True
    return False
