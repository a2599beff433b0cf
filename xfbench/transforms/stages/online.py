"""Fusing sums with the maximum that they depend on, by repairing them as it grows."""

from collections.abc import Sequence
from dataclasses import replace

from xfbench.errors import TransformError
from xfbench.ir.affine import is_affine_condition
from xfbench.ir.expr import (
    Reduce,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import COMBINERS
from xfbench.ir.rules import without_rules
from xfbench.ir.steps import transform
from xfbench.ir.traverse import (
    free_variables,
    reductions,
)
from xfbench.transforms import placement
from xfbench.transforms.arguments import LoopName, known_loop, whole_number
from xfbench.transforms.stages.alignment import Rows
from xfbench.transforms.stages.closed_forms import ClosedForms, Form
from xfbench.transforms.stages.dependent import dependent_reductions
from xfbench.transforms.stages.online_pass import OnlinePass
from xfbench.transforms.stages.stage import without_idle_nops


@transform
def fuse_reductions(kernel: Kernel, loop: LoopName, block: int = 32) -> Kernel:
    """Form a maximum and the sums that depend on it in one pass, as in online softmax.

    Each sum is formed against the maximum so far, and rescaled when that grows. The factor is
    derived from the terms, which may hold `exp(x - m)`, `(x/m)**2` and the like, and may be divided
    by other such sums. The stages of a row are fused, and temporaries that are as long as the row
    vanish, so attention needs no array of scores. Take this step before you split or tag loops.

    Args:
        loop: The loop of the maximum or minimum, or of one of the sums.
        block: How many terms are taken in between two rescalings.

    Example:
        `fuse_reductions(k, "j", block=1)` turns

            m = max(j, x[j])
            s = sum(j, exp(x[j] - m))

        into

            for j_outer
              running_max = max(running_max, x[j_outer])
              next_base = max(base, running_max)      # base starts at the lowest finite number
              running_sum = running_sum*exp(base - next_base)
              running_sum = running_sum + exp(x[j_outer] - next_base)
              base = next_base
            m = running_max
            s = running_sum*exp(base - m)
    """
    loop, size = known_loop(kernel, loop), whole_number(block, "block", 1)
    rows, ahead, core = dependent_reductions(without_rules(kernel), loop)
    kernel, ids = rows.kernel, {statement.id for statement in core}
    used = {a.name for s in kernel.assignments if s.id not in ids for a in s.reads}
    forms = ClosedForms(kernel, core).forms
    results = [f for name, f in forms.items() if name in used or not kernel.arrays[name].temporary]
    first = min(core, key=lambda statement: len(statement.loops))
    fused = OnlinePass(rows, first, _reference(rows, results, loop), loop, size)
    finals = [f.statement(fused.lifted(f.value, f.domain), fused.names) for f in results]
    if not fused.sums:
        raise TransformError(
            f"No sum over {loop!r} can be repaired as the {fused.reference.op} changes. Its terms "
            "must change by a factor that is the same for all, as `exp(x - m)` and `x/m` do, where "
            "`m` is formed from the same `x`, under the same mask."
        )
    made, laws = fused.finished()
    places = [n for n, s in enumerate(kernel.statements) if s.id in ids or s in ahead]
    statements = (
        *kernel.statements[: places[0]],
        *ahead,
        *made,
        *finals,
        *kernel.statements[places[-1] + 1 :],
    )
    touched = {access.name for statement in statements for access in statement.accesses}
    arrays = {n: a for n, a in fused.arrays.items() if n in touched or n not in forms}
    kernel = replace(kernel, statements=statements, arrays=arrays)
    # After the pass, each statement has its loops to itself.
    for statement in (*fused.after, *finals):
        place = placement.index_of(kernel, statement.id)
        kernel = placement.keep_apart(kernel, place + 1, rows.outer)
    return fused.with_shared_parts(without_idle_nops(kernel).by_laws(*laws))


def _reference(rows: Rows, results: Sequence[Form], loop: str) -> Reduce:
    """The maximum or minimum of a row that stands in the terms of a sum."""
    kernel = rows.kernel
    known = {*rows.outer, *kernel.sizes, *kernel.scalars}
    found = [
        (loop not in (*inner.loops, *outer.loops), inner)
        for result in results
        for outer in reductions(result.value)
        for inner in (reductions(outer.body) if outer.op == "sum" else ())
        if COMBINERS.get(inner.op) in ("min", "max") and inner.dtype.is_float
        if free_variables(inner) <= known and len(inner.loops) == 1
    ]
    if not found:
        raise TransformError(
            f"No sum depends on a floating-point maximum or minimum over {loop!r} alone, so there "
            "is nothing to repair. If that loop is part of a split one, take this step first."
        )
    reference = min(found, key=lambda pair: pair[0])[1]
    if not all(is_affine_condition(c.expr, {*known, *reference.loops}) for c in reference.domain):
        raise TransformError(
            f"The bounds of {loop!r} are read from data. Mask the terms with `-inf` instead, or "
            "use fuse_rows."
        )
    return reference
