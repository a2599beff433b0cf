"""The words for what the audit finds in the emitted code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Expr, all_of, operation
from xfbench.ir.tags import Axis
from xfbench.ir.traverse import free_variables
from xfbench.lowering.emitted import For, Function, If
from xfbench.verify.core.emitted.audit import Astray, Copy, Misrun, Unaudited
from xfbench.verify.core.emitted.sites import Limit
from xfbench.verify.core.emitted.waits import Unwaited
from xfbench.verify.core.model import Scope
from xfbench.verify.core.notes import Gap
from xfbench.verify.counterexamples.misruns import borne_out
from xfbench.verify.counterexamples.witness import (
    Doubt,
    Instance,
    Witness,
    element_text,
    finding,
    named,
)
from xfbench.verify.verdict import Finding, values_text

_DOUBTS = {
    "bindings": "The code on line {} has no value for a loop of its statement.",
    "placement": "The launch or vector loops around line {} are not the program's.",
    "launches": "The emitted functions are not the launches of the program.",
    "barrier": "Data decides which work items reach the barrier on line {}.",
    "condition": "Line {} may change the condition on line {}.",
    "unrolled": "The code from line {} on is not the loop over {!r}.",
    "instruction": "The instruction on line {} may not do what its nest does: {}.",
    "copy": "The asynchronous copy on line {} is not from unchanging memory to a plain tile.",
    "shuffle": "With shuffles, line {} may not do what it does with local memory.",
    "items": "The loops over work items from line {} on may not do what a work-group does.",
}


def judge_code(gap: Gap) -> Finding | Doubt:
    """A gap of the audit, as a fault of the code generator or as a reason to give no verdict."""
    if isinstance(gap, Unaudited):
        return Doubt(_DOUBTS[gap.what].format(*gap.where))
    if isinstance(gap, Astray):
        return _astray(gap)
    if isinstance(gap, Unwaited):
        return _unwaited(gap)
    assert isinstance(gap, Misrun)
    is_on_data = gap.kind in ("missing", "extra") and gap.params != gap.scope.params
    witness = borne_out(gap) if is_on_data else Witness.of(gap.points, gap.params)
    if witness is None:
        return Doubt(f"Line {gap.copies[0].site.line} may not ask of the data what it should.")
    instance = witness.instance(gap.scope, gap.at)
    if gap.kind == "missing":
        return _missing(instance, gap.copies)
    copy, other, loop = gap.copies[0], gap.copies[-1], None
    if gap.kind == "extra":
        broken = _broken(instance)
        what, loop = f"runs although it needs `{broken}`", _loop_in(broken, gap.scope)
    elif gap.kind == "duplicate":
        what = f"runs again after line {other.site.line}"
    elif gap.kind == "order":
        behind = witness.pair(gap.scope, other.scope)[1].iteration("")
        what = f"runs before {named(behind, '')}, which should come first"
    elif gap.kind == "value":
        statement = f"{gap.scope.statement}{' {atomic}' * gap.scope.statement.atomic}"
        what = f"is emitted as `{copy.node.target} = {copy.node.value}`, not as `{statement}`"
    else:
        return _fault("order", instance, "runs on the wrong work item", line=copy.site.line)
    return _fault(gap.kind, instance, what, loop=loop, line=copy.site.line)


def _fault(kind: str, instance: Instance, what: str, **details: Any) -> Finding:
    """A finding about an instance and the element that it writes. `what` goes on from those."""
    target = instance.scope.target
    iteration = instance.iteration("computes" if kind == "value" else f"is {kind}")
    element = instance.element(target)
    what = f"{named(iteration)}, which writes {element_text(target.name, element)}, {what}"
    details |= {"array": target.name, "element": element}
    return finding(kind, instance.sizes, what, [iteration], blame="code generator", **details)


def _unwaited(gap: Unwaited) -> Finding | Doubt:
    later, array, line = gap.later, gap.access.name, gap.copy.site.line
    if not gap.certain:
        return Doubt(f"Line {later.site.line} may touch `{array}` while line {line} copies to it.")
    witness = Witness.of(gap.pairs.flat, later.scope.params)
    user, copy = witness.pair(later.scope, gap.copy.scope)
    writes = gap.access == later.site.in_ids(later.node.target)
    first, second = user.iteration("writes" if writes else "reads"), copy.iteration("writes")
    element = copy.element(copy.scope.target)
    what = (
        f"{named(first)} {first.role} {element_text(array, element)}, where the asynchronous "
        f"copy by {named(second, '')}, on line {line}, need not have landed"
    )
    details: dict[str, Any] = {"array": array, "element": element, "line": later.site.line}
    pair = [first, second]
    return finding("missing wait", user.sizes, what, pair, blame="code generator", **details)


def _astray(gap: Astray) -> Finding:
    site, witness = gap.site, Witness.of(gap.points, gap.site.params)
    details: dict[str, Any]
    if gap.limit and gap.access:
        kind, details = "out of bounds", {"array": gap.access.name, "line": gap.limit.line}
        what = f"line {gap.limit.line} reads `{gap.access}` outside the array"
    else:
        values = dict(zip(site.dims, witness.point, strict=True))
        affine = (limit for limit in site.limits if limit not in site.on_data)
        limit = next(x for x in affine if not evaluate(x.condition, {**witness.sizes, **values}))
        kind, details = "divergent barrier", {"loop": limit.owner, "line": site.line}
        what = (
            f"the barrier on line {site.line} is not reached at {values_text(values)}, since "
            f"{_text(limit)}, but other work items of that group wait at it"
        )
    return finding(kind, witness.sizes, what, [], blame="code generator", **details)


def _text(limit: Limit) -> str:
    node = limit.node
    if isinstance(node, Function):
        return f"the launch has `{node.grid[Axis(str(limit.owner))]}` ids on {limit.owner}"
    if not isinstance(node, For):
        return f"the guard is `{node.condition if isinstance(node, If) else limit.condition}`"
    ends = {">=": f"starts at `{node.lower}`", "<=": f"ends at `{node.upper}`"}
    stride = f"steps by {node.step} from `{node.lower}`"
    return f"`{node.loop}` {ends.get(str(operation(limit.condition)), stride)}"


def _broken(instance: Instance) -> Expr:
    """The constraint that keeps a tuple from being an instance."""
    scope = instance.scope
    failing = (c for c in scope.conditions if not evaluate(c, instance.values))
    return next(failing, None) or all_of(scope.guards)


def _loop_in(condition: Expr, scope: Scope) -> str | None:
    mentioned = free_variables(condition)
    return next((loop for loop in reversed(scope.dims) if loop in mentioned), None)


def _missing(instance: Instance, copies: Sequence[Copy]) -> Finding:
    """Blame the bound that stops the instance, in the copy to which it comes nearest."""
    values = {**instance.values, **instance.hardware}
    stops: list[tuple[int, bool, Limit]] = []
    for site in (copy.site for copy in copies if set(copy.site.dims) <= set(values)):
        affine = [limit for limit in site.limits if limit not in site.on_data]
        failing = [
            limit for limit in affine if not evaluate(limit.condition, values)
        ] or site.on_data
        stops += [(limit.depth, limit.owner is not None, limit) for limit in failing[:1]]
    if not stops:
        return _fault("missing", instance, "never runs")
    limit = max(stops, key=lambda stop: stop[:2])[2]
    scope = instance.scope
    axis = limit.owner or _loop_in(limit.condition, scope) or ""
    on_axis = (loop for loop in scope.statement.nest if scope.side.kernel.tags.get(loop) == axis)
    what = f"never runs, since {_text(limit)} on line {limit.line}"
    if instance.hardware:
        what += f" and its ids are {values_text(instance.hardware)}"
    return _fault("missing", instance, what, loop=next(on_axis, axis) or None, line=limit.line)
