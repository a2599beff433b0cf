"""Reading a kernel as loopy does, where that differs from reading it from top to bottom.

In loopy the tags are part of the meaning: the work items of a parallel loop all reach a barrier
before any goes on, and a temporary that they share gets such barriers by itself. The sequential
program that means the same has two loops there.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xfbench.errors import ParseError, unknown_name
from xfbench.frontend.text.declarations import Declarations, valid_name
from xfbench.frontend.text.domains import Domains
from xfbench.frontend.text.drafts import Draft
from xfbench.frontend.text.nesting import crosses, loop_runs, nop, overwritten
from xfbench.frontend.text.ordering import writers_by_name
from xfbench.frontend.text.program import Program, assignments
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Expr, RuleCall, Var
from xfbench.ir.traverse import contains, free_variables, rewrite
from xfbench.ir.types import parse_dtype

_KINDS = ("array", "value", "temporary", "inferred")
_KEYS: dict[str, type] = {
    "declarations": list,
    "default_order": str,
    "seq_dependencies": bool,
    "dependencies": list,
    "parallel": dict,
    "c_arithmetic": bool,
    "index_dtype": str,
}


@dataclass(frozen=True)
class Dialect:
    """What `make_kernel(loopy=...)` says.

    Attributes:
        dependencies: Pairs of ids: a statement, and one that it follows.
        parallel: For a loop that is spread over work items "l", over work-groups alone "g".
    """

    sequential: bool = False
    dependencies: Sequence[Sequence[str]] = ()
    parallel: Mapping[str, str] = field(default_factory=dict)


def read_dialect(options: object, declared: Declarations) -> Dialect | None:
    """Check the options, and add their declarations to `declared`."""
    if options is None:
        return None
    if not isinstance(options, dict):
        raise ParseError(f"loopy= takes a dictionary, not {options!r:.80}.")
    for key, value in options.items():
        if key not in _KEYS:
            raise ParseError(unknown_name("entry of loopy=", key, _KEYS))
        if not isinstance(value, _KEYS[key]):
            raise ParseError(f"The entry {key!r} of loopy= must be a {_KEYS[key].__name__}.")
    declared.lenient, declared.order = True, _order(options.get("default_order", "C"))
    declared.c_arithmetic = options.get("c_arithmetic", False)
    declared.index = parse_dtype(options.get("index_dtype", "int32"))
    for entry in options.get("declarations", ()):
        _declare(entry, declared)
    pairs = options.get("dependencies", ())
    if not all(isinstance(pair, list) and [*map(type, pair)] == [str, str] for pair in pairs):
        raise ParseError("The dependencies of loopy= are pairs of statement ids.")
    return Dialect(options.get("seq_dependencies", False), pairs, options.get("parallel", {}))


def _order(order: object) -> str:
    if order not in ("C", "F"):
        raise ParseError(f"An array's order is 'C' or 'F', not {order!r:.80}.")
    return str(order)


def _declare(entry: Any, declared: Declarations) -> None:
    if not isinstance(entry, dict) or entry.get("kind") not in _KINDS:
        raise ParseError(f"{entry!r:.80} does not declare an array, a value or a temporary.")
    found = declared.declare(valid_name(entry.get("name"), "a declaration"))
    found.temporary, found.is_array = entry["kind"] == "temporary", entry["kind"] == "array"
    space, found.order = entry.get("space"), _order(entry.get("order", declared.order))
    if space not in (None, *(Space if found.temporary else (Space.CONSTANT,))):
        raise ParseError(f"{entry['name']!r} cannot be in the space {space!r:.80}.")
    found.space = space and Space(space)


def write_out_linear_subscripts(program: Program, declared: Declarations) -> None:
    """`a[[i]]` is the element at the offset `i` in memory."""

    def plain(node: Expr) -> Expr:
        match node:
            case Access(name, (RuleCall("[]", (offset,)),)):
                step = -1 if (declared[name].order or declared.order) == "C" else 1
                indices = []
                for length in (declared[name].shape or ())[::step][:-1]:
                    if length is None:
                        raise ParseError(f"Declare the shape of {name!r}, or index each axis.")
                    indices.append(offset % length)
                    offset //= length
                return Access(name, (*indices, offset)[::step])
        return node

    for statement in assignments(program.body):
        targets = (rewrite(target, plain) for target in statement.targets)
        statement.targets = [target for target in targets if isinstance(target, Access)]
        statement.value = statement.value and rewrite(statement.value, plain)


def part_at_barriers(
    drafts: Sequence[Draft], parallel: Mapping[str, str], declared: Declarations
) -> list[Draft]:
    """Take barriers out of parallel loops, and put a `nop` where loopy would put a barrier."""
    local = {loop for loop, kind in parallel.items() if kind == "l"}
    result: list[Draft] = []
    since: list[Draft] = []
    for draft in drafts:
        if draft.kind in ("lbarrier", "gbarrier"):
            _leave(draft, parallel if draft.kind == "gbarrier" else local)
            since = []
        rivals = [other for other in since if _meet(other, draft, local, declared)]
        if rivals:
            shared = {loop for other in (*rivals, since[-1]) for loop in other.loops} - local
            result.append(nop(draft, [loop for loop in draft.nest if loop in shared]))
            since = []
        result.append(draft)
        since += [draft] * (draft.kind == "assign")
    return result


def share_bounds(
    drafts: Sequence[Draft], parallel: Mapping[str, str], domains: Domains, declared: Declarations
) -> None:
    """Set the bounds of a loop with a barrier once for the group, if all work items get the same.

    The loop has to stand outside the work items' loops, and so must what it reads.
    """
    local = {loop for loop, kind in parallel.items() if kind == "l"}
    writers = writers_by_name(drafts)
    waiting = [loop for draft in drafts if draft.kind != "assign" for loop in draft.loops]
    needed = {read.name for loop in waiting for read in domains.reads.get(loop, ())}
    assigning = [draft for draft in drafts if draft.kind == "assign"]
    for draft in reversed(assigning):
        needed.update(read.name for read in draft.reads if draft.target.name in needed)
    varying = set(writers)
    for draft in assigning:
        name, names = draft.target.name, {n for e in draft.exprs for n in free_variables(e)}
        if not (name in needed and declared[name].temporary and writers[name] == [draft]):
            continue
        plain = not (draft.reduced or any(contains(expr, RuleCall) for expr in draft.exprs))
        if plain and local.isdisjoint(names) and varying.isdisjoint(r.name for r in draft.reads):
            varying.remove(name)
            _leave(draft, local)


def _leave(draft: Draft, loops: Container[str]) -> None:
    draft.loops = tuple(loop for loop in draft.loops if loop not in loops)
    draft.blocks = {loop: n for loop, n in draft.blocks.items() if loop not in loops}


def _meet(first: Draft, second: Draft, local: set[str], declared: Declarations) -> bool:
    """Whether one work item may touch what another writes to a temporary that they share."""
    return any(
        declared[writer.target.name].temporary
        and declared[writer.target.name].space != Space.PRIVATE
        and loop not in overwritten([writer])
        and crosses(writer, other, loop)
        for loop in local.intersection(first.loops, second.loops)
        for writer, other in ((first, second), (second, first))
        if writer.kind == "assign"
    )


def widen_private(
    drafts: Sequence[Draft], parallel: Mapping[str, str], domains: Domains, declared: Declarations
) -> bool:
    """Give each work item its own element of a temporary that outlives a parallel loop."""
    runs, changed = loop_runs(drafts), False
    for name, writers in writers_by_name(drafts).items():
        users = [d for d in drafts if any(a.name == name for a in (*d.writes, *d.reads))]
        own = overwritten(writers).intersection(parallel, *(user.loops for user in users))
        own -= {
            loop for loop in own if parallel[loop] == "l" and declared[name].space == Space.LOCAL
        }
        loops = [n for n in domains.home if n in own and len({runs[u, n] for u in users}) > 1]
        if not loops or not declared[name].temporary:
            continue
        widen = _prefixer(name, [Var(loop) for loop in loops])
        for user in users:
            user.map_exprs(widen)
        shape, changed = declared[name].shape, True
        shape = None if shape is None else (*[None] * len(loops), *shape)
        declared.names[name] = replace(declared[name], shape=shape, space=None)
    return changed


def _prefixer(name: str, indices: list[Expr]) -> Callable[[Expr], Expr]:
    def widened(node: Expr) -> Expr:
        if isinstance(node, Access) and node.name == name:
            return Access(name, (*indices, *node.indices))
        return node

    return lambda expr: rewrite(expr, widened)
