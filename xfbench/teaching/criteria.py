"""The things that a goal can ask for. Each gives whether an attempt has it, and what was found."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from xfbench import analysis, backends, tuning, verify
from xfbench.analysis.sites import Site, sites
from xfbench.analysis.strides import site_stride
from xfbench.backends.fit import DoesNotFit
from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.arrays import Space
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.tags import GROUP_AXES, Axis, has_mark, is_hardware
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import Nest, loop_tree
from xfbench.runtime.tracing import simulate_cache
from xfbench.teaching.attempt import Attempt, instances, lopsided, repeats
from xfbench.teaching.products import products
from xfbench.verify.claims.arguments import follows

Outcome = tuple[bool, str]


def starts_from(attempt: Attempt, original: Kernel) -> Outcome:
    """The kernel answers the question that was set, and not an easier one."""
    kernel = attempt.kernel
    if kernel.states[0].fingerprint != original.states[0].fingerprint:
        return False, "its step 0 is another kernel"
    if kernel.fixed != original.fixed:
        return False, "other sizes are fixed"
    if [c.expr for c in kernel.assumptions] != [c.expr for c in original.assumptions]:
        return False, "it makes other assumptions"
    return True, ""


def proved(attempt: Attempt) -> Outcome:
    """The proof goes through."""
    return _judged(verify.prove(attempt.kernel))


def equal(attempt: Attempt, reference: Kernel) -> Outcome:
    """It is proved equal to the reference, at all sizes for which that is meant."""
    kernel = attempt.kernel
    if starts_from(attempt, reference)[0]:
        return proved(attempt)
    verdict = verify.prove(kernel, against=reference)
    if verdict.status != "proved":
        return _judged(verdict)
    if fixed := [name for name in kernel.fixed if name not in reference.fixed]:
        return False, f"it holds for one value of `{fixed[0]}` only"
    if more := [c.expr for c in kernel.assumptions if not follows(c.expr, reference)]:
        return False, f"it holds only where `{more[0]}`"
    return _judged(verdict)


def _judged(verdict: verify.Verdict) -> Outcome:
    if verdict.status == "proved":
        return True, "up to reassociation" if verdict.reassociated else ""
    return False, verdict.findings[0].message if verdict.findings else verdict.reason


def parallel(attempt: Attempt, loop: str) -> Outcome:
    """The loop, or a part of it, spreads most of a statement's work over the device."""
    kernel = attempt.written
    tagged = {
        statement: [name for name in loops if is_hardware(kernel.tags.get(name))]
        for statement, loops in attempt.parts(loop).items()
    }
    return _spread(attempt, tagged, "no part of it is tagged `g.N` or `l.N`")


def groups(attempt: Attempt) -> Outcome:
    """Several work-groups share most of a statement's work."""
    kernel = attempt.written
    tagged = {
        s: [n for n in s.nest if kernel.tags.get(n) in GROUP_AXES] for s in kernel.assignments
    }
    return _spread(attempt, tagged, "no loop is tagged `g.N`")


def _spread(attempt: Attempt, tagged: Mapping[Assignment, list[str]], otherwise: str) -> Outcome:
    kernel = attempt.written
    names = dict.fromkeys(name for loops in tagged.values() for name in loops)
    if not names:
        return False, otherwise
    where = ", ".join(f"`{name}` is on {kernel.tags[name]}" for name in names)
    spread = [s for s, loops in tagged.items() if any(repeats(kernel, s, n) for n in loops)]
    if not spread:
        return False, f"{where}, but has only one iteration{_at(attempt)}"
    if not (spread := [s for s in spread if not lopsided(kernel, s, tagged[s])]):
        return False, f"{where}, but one iteration has nearly all of the work{_at(attempt)}"
    # Peeling cuts a statement into several.
    lead: Counter[str] = Counter()
    for s in tagged:
        sign = 1 if s in spread else -1
        lead[s.origin.statement if s.origin else s.id] += sign * instances(kernel, s)
    if max(lead.values()) < 0:
        return False, f"{where}, but most iterations are not{_at(attempt)}"
    try:
        attempt.require_runs()
    except (ArgumentError, DoesNotFit) as error:
        return False, f"{where}, but {str(error)[0].lower()}{str(error)[1:]}"
    return True, where


def _at(attempt: Attempt) -> str:
    sizes = ", ".join(f"{name} = {value}" for name, value in attempt.sizes.items())
    return f" at {sizes}" * bool(sizes)


def independent(attempt: Attempt, loop: str) -> Outcome:
    """The loop carries no dependence where it now stands."""
    known = analysis.dependences(attempt.kernel).loops
    names = dict.fromkeys(name for loops in attempt.parts(loop).values() for name in loops)
    statuses = [known[name] for name in names if name in known]
    reasons = [f"`{s.loop}`: {s.reason}" for s in statuses if not s.parallel]
    return bool(statuses) and not reasons, "; ".join(reasons)


def order(attempt: Attempt, loops: Sequence[str]) -> Outcome:
    """Around each statement in all of these loops, their innermost parts stand in this order."""
    kernel = attempt.written
    parts = {loop: attempt.parts(loop) for loop in loops}
    inside = [s for s in kernel.assignments if all(s in found for found in parts.values())]
    for s in inside:
        busy = (name for name in s.nest if repeats(kernel, s, name))
        owners = (loop for name in busy for loop in parts if name in parts[loop][s])
        found = [loop for loop, _ in groupby(owners)]
        if found[-len(loops) :] != list(loops):
            return False, f"the order is {', '.join(f'`{n}`' for n in found)}{_at(attempt)}"
    return bool(inside), "" if inside else "no statement is in all of them"


def loop_count(attempt: Attempt, most: int) -> Outcome:
    """There are at most so many loops. Two that only share a name are two."""

    def count(body: Iterable[Nest | Statement]) -> int:
        return sum(1 + count(node.body) for node in body if isinstance(node, Nest))

    found = count(loop_tree(attempt.written.statements))
    return found <= most, f"it has {found}"


def _sites(kernel: Kernel, array: str) -> list[Site]:
    if array not in kernel.arrays:
        raise ArgumentError(unknown_name("array", array, kernel.arrays))
    return [site for site in sites(kernel) if site.array == array]


def _stride(kernel: Kernel, site: Site, loops: Iterable[str]) -> object:
    """The stride along the last of `loops` that has a second iteration."""
    loop = next((n for n in reversed([*loops]) if repeats(kernel, site.statement, n)), None)
    return site_stride(kernel, site, loop) if loop else 0


def _fastest(kernel: Kernel, site: Site) -> list[str]:
    """The loops along which neighbouring accesses follow each other, the closest last."""
    in_order = [loop for loop in site.statement.nest if not is_hardware(kernel.tags.get(loop))]
    return in_order + [loop for loop in site.statement.nest if kernel.tags.get(loop) == Axis.L0]


def unit_stride(attempt: Attempt, array: str, loop: str | None) -> Outcome:
    """Accesses move by one element along `loop`, or else along `l.0` or the innermost loop."""
    if loop is None:
        kernel = attempt.lowered
        found = [_stride(kernel, site, _fastest(kernel, site)) for site in _sites(kernel, array)]
    else:
        kernel, parts = attempt.written, {s.id: own for s, own in attempt.parts(loop).items()}
        inside = (site for site in _sites(kernel, array) if site.statement.id in parts)
        found = [_stride(kernel, site, parts[site.statement.id]) for site in inside]
    if others := [stride for stride in found if stride != 1]:
        return False, "it is not linear" if others[0] is None else f"its stride is {others[0]}"
    return bool(found), "" if found else "it is never accessed"


def staged(attempt: Attempt, array: str) -> Outcome:
    """Whatever reads the array fills a tile in local memory, which is reused or rearranged."""
    kernel = attempt.lowered
    fills = dict.fromkeys(site.statement for site in _sites(kernel, array) if not site.writes)
    if direct := [s for s in fills if kernel.arrays[s.target.name].space != Space.LOCAL]:
        return False, f"`{direct[0].id}` reads it directly"
    for tile in dict.fromkeys(s.target.name for s in fills):
        stores, loads = ([s for s in _sites(kernel, tile) if s.writes == w] for w in (True, False))
        varying = (
            repeats(kernel, s.statement, loop)
            for s in stores
            for loop in free_variables(s.access) & set(s.statement.nest)
        )
        if not any(varying):
            return False, f"`{tile}` holds a single element"
        filled, used = (sum(instances(kernel, s.statement) for s in own) for own in (stores, loads))
        strides = {_stride(kernel, site, _fastest(kernel, site)) for site in stores + loads}
        if used <= filled and len(strides) == 1:
            return False, f"each element of `{tile}` is read once, in the order of its fetch"
    attempt.require_runs()
    return bool(fills), "" if fills else "it is never read"


def conflict_free(attempt: Attempt) -> Outcome:
    """No access to local memory has a bank conflict."""
    accesses = tuning.memory_accesses(attempt.kernel, attempt.sizes)
    found = [a for a in accesses if (a.bank_conflicts or 1) > 1]
    return not found, "; ".join(f"`{a.access}` has {a.bank_conflicts} to a bank" for a in found)


def tensor_cores(attempt: Attempt) -> Outcome:
    """Instructions do most of the work of the largest statement. Tiles at an edge may use none."""
    kernel = attempt.written
    if not has_mark(kernel.tags):
        return False, "no loop is tagged with an instruction"
    attempt.require_runs()
    formed = products(backends.build(attempt.kernel, attempt.sizes).body, attempt.sizes)
    share = min(formed / max(1, *(instances(kernel, s) for s in kernel.assignments)), 1)
    return share > 0.5, f"they form {share:.0%} of the products{_at(attempt)}"


def local_memory(attempt: Attempt, most: int) -> Outcome:
    """A work-group needs at most so many bytes."""
    needed = tuning.counts(attempt.kernel, attempt.sizes).local_bytes
    return needed <= most, f"it needs {needed:,}"


def launches(attempt: Attempt, most: int) -> Outcome:
    """There are at most so many functions for the device."""
    count = len(backends.lower(attempt.kernel).launches())
    return count <= most, f"it has {count}"


def misses(attempt: Attempt, most: int, line: int, capacity: int) -> Outcome:
    """The simulated cache misses at most so often."""
    found = simulate_cache(attempt.kernel, attempt.sizes, line=line, capacity=capacity)
    return found.misses <= most, f"it has {found.misses:,}, {found.setting}"
