"""The things that a goal can ask for. Each gives whether a kernel has it, and what was found."""

from collections.abc import Iterator

from xfbench import analysis, backends, tuning, verify
from xfbench.analysis.arguments import some_sizes
from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.arrays import Space
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Statement
from xfbench.ir.tags import Axis, is_hardware
from xfbench.ir.traverse import free_variables

Outcome = tuple[bool, str]


def starts_from(kernel: Kernel, original: Kernel) -> Outcome:
    """The kernel answers the question that was set, and not an easier one."""
    if kernel.states[0].fingerprint != original.states[0].fingerprint:
        return False, "its step 0 is another kernel"
    if kernel.fixed != original.fixed:
        return False, "other sizes are fixed"
    if [c.expr for c in kernel.assumptions] != [c.expr for c in original.assumptions]:
        return False, "it makes other assumptions"
    return True, ""


def proved(kernel: Kernel) -> Outcome:
    """The proof goes through."""
    verdict = verify.prove(kernel)
    if verdict.status == "proved":
        return True, "up to reassociation" if verdict.reassociated else ""
    return False, verdict.findings[0].message if verdict.findings else verdict.reason


def _successors(statement: Statement, loop: str) -> Iterator[str]:
    """The loops around `statement` that are `loop`, or that the original's `loop` has become."""
    labels = [*statement.claims, *(label for r in statement.reductions for label in r.labels)]
    parts = {name for old, expr in labels if old == loop for name in free_variables(expr)}
    # A skewed loop is written in terms of its neighbour too, which is not a part of it.
    parts = {loop} if loop in statement.nest else parts
    return (name for name in statement.nest if name in parts)


def _loops_for(kernel: Kernel, loop: str) -> list[str]:
    statements = without_rules(kernel).statements
    found = list(dict.fromkeys(name for s in statements for name in _successors(s, loop)))
    if not found:
        raise ArgumentError(unknown_name("loop", loop, kernel.loops))
    return found


def _has_one_iteration(kernel: Kernel, loop: str) -> bool:
    ranges = analysis.explain(kernel, loop).bounds
    return all(r.lower is not None and r.lower == r.upper for r in ranges)


def parallel(kernel: Kernel, loop: str) -> Outcome:
    """The loop, or a part of it, is spread over the device, and that is proved right."""
    spread = [name for name in _loops_for(kernel, loop) if is_hardware(kernel.tags.get(name))]
    if not spread:
        return False, "no part of it is tagged `g.N` or `l.N`"
    where = ", ".join(f"`{name}` is on {kernel.tags[name]}" for name in spread)
    if all(_has_one_iteration(kernel, name) for name in spread):
        return False, f"{where}, but has only one iteration"
    if verify.prove_state(kernel).status != "proved":
        return False, f"{where}, but that is not proved right"
    return True, where


def independent(kernel: Kernel, loop: str) -> Outcome:
    """The loop carries no dependence where it now stands."""
    known = analysis.dependences(kernel).loops
    statuses = [known[name] for name in _loops_for(kernel, loop) if name in known]
    reasons = [f"`{s.loop}`: {s.reason}" for s in statuses if not s.parallel]
    return bool(statuses) and not reasons, "; ".join(reasons)


def _fastest_loop(kernel: Kernel, statement: Statement) -> str | None:
    """The loop along which neighbouring accesses follow each other in time."""
    on_items = [loop for loop in statement.nest if kernel.tags.get(loop) == Axis.L0]
    in_order = [loop for loop in statement.nest if not is_hardware(kernel.tags.get(loop))]
    return next(reversed(on_items or in_order), None)


def unit_stride(kernel: Kernel, array: str, loop: str | None) -> Outcome:
    """Accesses move by one element along `loop`, or else along `l.0` or the innermost loop."""
    if loop is not None:
        found = [analysis.stride(kernel, array, _loops_for(kernel, loop)[-1])]
    else:
        lowered = backends.lower(kernel).kernel
        if array not in lowered.arrays:
            raise ArgumentError(unknown_name("array", array, lowered.arrays))
        users = [s for s in lowered.statements if array in {a.name for a in s.reads + s.writes}]
        loops = [(s, _fastest_loop(lowered, s)) for s in users]
        found = [
            analysis.stride(lowered, array, name, statement=s.id) if name else 0
            for s, name in loops
        ]
    others = [stride for stride in found if stride != 1]
    if others:
        return False, "it is not linear" if others[0] is None else f"its stride is {others[0]}"
    return bool(found), "" if found else "it is never accessed"


def staged(kernel: Kernel, array: str) -> Outcome:
    """Whatever reads the array writes to local memory."""
    lowered = backends.lower(kernel).kernel
    if array not in lowered.arrays:
        raise ArgumentError(unknown_name("array", array, lowered.arrays))
    readers = [s for s in lowered.assignments if any(a.name == array for a in s.reads)]
    direct = [s.id for s in readers if lowered.arrays[s.target.name].space != Space.LOCAL]
    return bool(readers) and not direct, f"`{direct[0]}` reads it directly" if direct else ""


def conflict_free(kernel: Kernel) -> Outcome:
    """No access to local memory has a bank conflict."""
    found = [a for a in tuning.memory_accesses(kernel) if (a.bank_conflicts or 1) > 1]
    return not found, "; ".join(f"`{a.access}` has {a.bank_conflicts} to a bank" for a in found)


def local_memory(kernel: Kernel, budget: int) -> Outcome:
    """A work-group needs at most `budget` bytes."""
    needed = tuning.counts(kernel, some_sizes(kernel, None, 1024)).local_bytes
    return needed <= budget, f"it needs {needed:,}"


def launches(kernel: Kernel, most: int) -> Outcome:
    """There are at most so many OpenCL kernels."""
    count = len(backends.lower(kernel).launches())
    return count <= most, f"it has {count}"
