"""Computing one stage of a pipeline inside a loop of another."""

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand
from xfbench.ir.statement import Assignment
from xfbench.ir.steps import transform
from xfbench.ir.traverse import accesses
from xfbench.transforms import placement
from xfbench.transforms.arguments import (
    AddressSpace,
    ArrayName,
    LoopName,
    Tag,
    known_loop,
    name_list,
)
from xfbench.transforms.loops.tagging import parse_tag
from xfbench.transforms.memory.precomputing import precompute
from xfbench.transforms.memory.storage import parse_space
from xfbench.transforms.query import by_ids, select
from xfbench.transforms.rules.uses import find_uses
from xfbench.transforms.stages.consumers import move_consumer, producers_in
from xfbench.transforms.stages.producers import move_producer, readers_in
from xfbench.transforms.stages.stage import Stage, with_accesses_in_sight


def _array_of(kernel: Kernel, stage: object) -> str:
    """The array that `stage` names: itself, or by the id of a writer, or by a query."""
    if isinstance(stage, str) and ":" in stage:
        names = list(dict.fromkeys(w.name for s in select(kernel, stage) for w in s.writes))
    else:
        by_id = {s.id: s.target.name for s in kernel.assignments if s.id not in kernel.arrays}
        names = [by_id.get(name, name) for name in name_list(stage)]
    if len(names) != 1:
        raise TransformError(f"Expected one array, or statements that write one, not {stage!r}.")
    if names[0] in kernel.arrays and names[0] not in kernel.written:
        raise TransformError(f"Nothing computes {names[0]!r}. Use add_prefetch to copy an input.")
    if names[0] not in (*kernel.written, *kernel.rules):
        raise TransformError(unknown_name("computed array", names[0], sorted(kernel.written)))
    return names[0]


def _as_stage(kernel: Kernel, rule: str, loop: str) -> tuple[Kernel, str]:
    """The kernel with the values of a rule that `loop` uses in a temporary, and its name."""
    uses = find_uses(kernel, rule, [s.id for s in kernel.statements if loop in s.nest])
    if not uses:
        raise TransformError(f"Nothing in the loop {loop!r} uses the rule {rule!r}.")
    name = fresh_name(rule, kernel.names())
    within = by_ids(dict.fromkeys(use.statement for use in uses))
    # In a loop that changes what the rule reads, its values must be computed anew.
    read = {a.name for a in accesses(expand(kernel.rules[rule].body, kernel))}
    places = (placement.index_of(kernel, use.statement) for use in uses)
    kept = set[str]().union(*(placement.loops_that_change(kernel, n, read) for n in places))
    swept = [n for n in dict.fromkeys(n for use in uses for n in use.loops) if n not in kept]
    return precompute(kernel, rule, swept, within, temporary_name=name), name


def _after(kernel: Kernel, name: str, loop: str) -> list[Assignment]:
    """The writers of `name` that stand outside `loop`, after all of it that writes `name`."""
    writers = kernel.writers(name)
    start = min(n for n, s in enumerate(kernel.statements) if loop in s.nest)
    inside = [n for n, writer in enumerate(writers) if loop in writer.nest]
    later = writers[inside[-1] + 1 :] if inside else writers
    return [s for s in later if placement.index_of(kernel, s.id) > start]


def _consumer(kernel: Kernel, name: str, loop: str) -> list[Assignment]:
    """The writers of `name` after `loop`, if they read what another stage writes in it."""
    later = _after(kernel, name, loop)
    return later if later and producers_in(kernel, later, loop) else []


def _on_the_way(kernel: Kernel, name: str, loop: str) -> list[str]:
    """The stages after `loop` through which its results reach the consumer `name`, in order."""
    if not (writers := _after(kernel, name, loop)):
        return []
    earlier = kernel.assignments[: kernel.assignments.index(writers[-1])]
    start = max((n for n, s in enumerate(earlier) if loop in s.loops), default=len(earlier))
    reached = {s.target.name for s in earlier[: start + 1] if loop in s.loops}
    for statement in earlier[start + 1 :]:
        if reached.intersection(read.name for read in statement.reads):
            reached.add(statement.target.name)
    stage = Stage(kernel, writers, [loop])
    needed, found = {read.name for s in stage.statements for read in s.reads}, list[str]()
    served = set(stage.ids)
    for statement in reversed(earlier[start + 1 :]):
        own = statement.target.name
        if statement.id not in served and own in needed & reached:
            stage = Stage(kernel, _after(kernel, own, loop) or [statement], [loop])
            needed.update(read.name for s in stage.statements for read in s.reads)
            served |= stage.ids
            found.insert(0, own)
    return found


@transform
def compute_at(
    kernel: Kernel,
    producer: ArrayName,
    loop: LoopName,
    slide: bool | None = None,
    address_space: AddressSpace = None,
    default_tag: Tag = None,
) -> Kernel:
    """Compute a stage inside a loop of another, and shrink the temporary between them.

    A producer computes, in each iteration, the box that is read there. A consumer, such as an
    epilogue, computes the elements whose last input that iteration has written, and brings the
    stages between along. A stage gets new loops, `t_dim_0`, `t_dim_1` and so on. Move the producers
    of a pipeline from the last to the first.

    Args:
        producer: The array that the stage computes, one of its statements, or a rule. If the
            stage comes after the loop, it is a consumer.
        loop: The loop. One tagged `g.N` stands for the whole group, and `l.N` for the work item.
        slide: Whether a producer keeps what the iteration before has computed, in a rolling
            buffer. The loop must then stay sequential. By default, if that halves the work.
        address_space: Where the temporary lives. By default that follows from the tags.
        default_tag: The tag of the new loops. By default `l.auto` if work items share the box.

    Example:
        With `t[i] = a[i]**2` ahead of the nest, `compute_at(k, "t", "j_outer")` turns

            for j_outer
              for j_inner
                o[8*j_outer + j_inner] = t[8*j_outer + j_inner] + t[8*j_outer + j_inner + 1]

        into

            for j_outer
              for t_dim_0
                t[t_dim_0] = a[8*j_outer + t_dim_0]**2
              for j_inner
                o[8*j_outer + j_inner] = t[j_inner] + t[j_inner + 1]
    """
    name, loop = _array_of(kernel, producer), known_loop(kernel, loop)
    if slide is not None and not isinstance(slide, bool):
        raise TransformError(f"slide is True, False or None, not {slide!r}.")
    space, tag = parse_space(address_space), parse_tag(default_tag)
    if name in kernel.rules:
        kernel, name = _as_stage(kernel, name, loop)
    kernel = with_accesses_in_sight(kernel)
    if not any(loop in statement.nest for statement in kernel.statements):
        raise TransformError(f"{loop!r} is a loop of a rule. Write that out with expand_subst.")
    for between in _on_the_way(kernel, name, loop):
        if later := _consumer(kernel, between, loop):
            kernel = move_consumer(kernel, later, loop, space, tag)
    if later := _consumer(kernel, name, loop):
        return move_consumer(kernel, later, loop, space, tag)
    if not readers_in(kernel, name, loop):
        raise TransformError(
            f"No other stage in the loop {loop!r} reads {name!r}, or writes what it is computed "
            "from. Name a loop of its readers, or of its producer."
        )
    return move_producer(kernel, name, loop, slide, space, tag)
