"""Fetching for the next iterations of a loop during the present one."""

from dataclasses import replace
from itertools import dropwhile

from xfbench.errors import TransformError
from xfbench.ir.affine import is_affine_condition, tidy
from xfbench.ir.arrays import Array, Layout, StorageAxis
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import (
    Access,
    Const,
    Constraint,
    Expr,
    Select,
    Var,
    as_written,
    compare,
    in_range,
)
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Assignment, Statement, assignments
from xfbench.ir.steps import transform
from xfbench.ir.traverse import accesses, children, substitute
from xfbench.poly.bounds import least
from xfbench.poly.sets import make_set, split_domain
from xfbench.transforms import placement
from xfbench.transforms.arguments import LoopName, TemporaryNames, known_loop, whole_number
from xfbench.transforms.memory.privatizing import users_of
from xfbench.transforms.memory.storage import named_arrays, with_arrays
from xfbench.transforms.rules.uses import argument, find_uses, replace_uses

_MOST_BUFFERS = 4


def _users(kernel: Kernel, name: str) -> list[Assignment]:
    """Those of a tile, but for a statement that clears its spare elements before all others."""
    return list(dropwhile(lambda user: user.role == "clear", assignments(users_of(kernel, name))))


def _tile_loop(kernel: Kernel, name: str, iname: object) -> str:
    """The sequential loop in each iteration of which a temporary is filled and then read."""
    users = _users(kernel, name)
    places = [placement.index_of(kernel, user.id) for user in users]
    if len(places) < 2 or [user for user in users if user.assigns(name)] != users[:1]:
        raise TransformError(f"{name!r} must be filled by one statement, and then read by others.")
    loops = placement.sequential(kernel, placement.shared_between(kernel, places[0], places[-1]))
    if iname is None and loops:
        return loops[-1]
    if iname is None or known_loop(kernel, iname) not in loops:
        which = "any sequential loop" if iname is None else f"a sequential loop {iname!r}"
        raise TransformError(f"{name!r} is not filled and read within {which}.")
    return known_loop(kernel, iname)


def _first_iteration(kernel: Kernel, fetch: Statement, loop: str) -> Expr:
    """Where `loop` starts, in terms of the loops around it."""
    depth = fetch.loops.index(loop)
    conditions, _ = split_domain([*kernel.assumptions, *fetch.domain], kernel)
    params = [*kernel.sizes, *fetch.loops[:depth]]
    if (start := least(make_set([loop], conditions, params, fetch.loops[depth:]))) is None:
        raise TransformError(f"The start of {loop!r} is read from data, so nothing can go ahead.")
    return start


def _at(kernel: Kernel, statement: Statement, loop: str, value: Expr) -> Statement:
    moved = statement.map_exprs(lambda expr: tidy(substitute(expr, {loop: value}), kernel.integers))

    def is_trivial(condition: Expr) -> bool:
        return is_affine_condition(condition, ()) and bool(evaluate(condition, {}))

    return replace(moved, domain=tuple(c for c in moved.domain if not is_trivial(c.expr)))


def _run_ahead(kernel: Kernel, name: str, loop: str, distance: int, after_readers: bool) -> Kernel:
    """Fill `name` for the first iterations before `loop`, and inside it `distance` ahead."""
    users = _users(kernel, name)
    fetch, place = users[0], placement.index_of(kernel, users[0].id)
    first, depth = _first_iteration(kernel, fetch, loop), fetch.nest.index(loop)
    around = fetch.nest[:depth]
    turns = [fresh_name(f"{name}_first", kernel.names())] if distance > 1 else []
    prologue = _at(kernel, fetch, loop, sum(map(Var, turns), first))
    bounds = kernel.new_constraints(c for n in turns for c in in_range(Var(n), 0, distance))
    prologue = replace(
        prologue,
        id=placement.fresh_id(kernel, f"{fetch.id}_first"),
        nest=(*around, *turns, *fetch.nest[depth + 1 :]),
        domain=(*prologue.domain, *bounds),
    )
    ahead = _at(kernel, fetch, loop, Var(loop) + distance)
    started = Constraint(compare(first, "<=", Var(loop)), kernel.next_step)
    ahead = replace(ahead, domain=(*ahead.domain, started))
    shared = fetch.nest[: depth + 1]
    parallel = [n for n in kernel.loops if not placement.sequential(kernel, [n])]
    kernel = placement.remove(kernel, place)
    if after_readers:
        last = placement.index_of(kernel, users[-1].id)
        if loop in users[-1].reduction_loops:
            raise TransformError(
                f"{users[-1].id!r} reads {name!r} in a reduction over {loop!r}, which nothing can "
                "follow within that loop. Use realize_reduction first, or double_buffer."
            )
        place = placement.run_inside(kernel, last, [*shared, *parallel]).stop
    kernel = placement.insert_apart(kernel, place, ahead, shared)
    start = placement.run_inside(kernel, placement.index_of(kernel, ahead.id), around).start
    return placement.insert_apart(kernel, start, prologue, around)


def _repeated(array: Array, count: int) -> Array:
    layout = array.layout
    if layout is not None:
        axes = (StorageAxis(0), *(replace(axis, axis=axis.axis + 1) for axis in layout.axes))
        layout = Layout(axes, (0, *(number + 1 for number in layout.order)))
    return replace(array, shape=(Const(count), *array.shape), layout=layout)


def _in_every_buffer(kernel: Kernel, clear: Assignment, count: int) -> Kernel:
    """The kernel with `clear` in a loop over its target's first index."""
    turn = Var(fresh_name(f"{clear.target.name}_clear_buffer", kernel.names()))
    target = replace(clear.target, indices=(turn, *clear.target.indices[1:]))
    domain = (*clear.domain, *kernel.new_constraints(in_range(turn, 0, count)))
    return kernel.with_statements(
        [replace(clear, target=target, nest=(*clear.nest, turn.name), domain=domain)]
    )


def _in_the_background(kernel: Kernel, name: str) -> Kernel:
    fetch = _users(kernel, name)[0]
    value = fetch.value
    parts = children(as_written(value))[1:] if isinstance(as_written(value), Select) else [value]
    if [type(as_written(part)) for part in parts] not in (
        [Access],
        [Access, Const],
        [Const, Access],
    ):
        raise TransformError(
            f"Only a copy can be asynchronous, and {fetch.id!r} computes `{fetch.value}`. Fetch "
            "the arrays that it reads, with add_prefetch."
        )
    return kernel.with_statements([replace(fetch, asynchronous=True)])


@transform
def double_buffer(
    kernel: Kernel,
    temp_var_names: TemporaryNames,
    iname: LoopName | None = None,
    ahead: bool = True,
    buffers: int = 2,
    asynchronous: bool = False,
) -> Kernel:
    """Keep two or more copies of a fetched tile, and fill one while another is read.

    Args:
        temp_var_names: The tiles.
        iname: The loop over tiles. By default the innermost around the fetch and its readers.
        ahead: Fetch `buffers - 1` iterations ahead. Without this the copies only take turns, which
            spares the barrier between reading a tile and overwriting it.
        buffers: The number of copies, from 2 to 4.
        asynchronous: Copy from global to local memory in the background, on a device that can.

    Example:
        `double_buffer(k, "t")` turns

            for k_outer
              t[p] = x[8*k_outer + p]
              o[0] = sum([k_outer, k_inner], t[k_inner])

        into

            t[0, p] = x[p]
            for k_outer
              t[(k_outer + 1) % 2, p] = x[8*k_outer + p + 8]
              o[0] = sum([k_outer, k_inner], t[k_outer % 2, k_inner])
    """
    count = whole_number(buffers, "The number of buffers", 2)
    if count > _MOST_BUFFERS:
        raise TransformError(f"A tile has at most {_MOST_BUFFERS} buffers, not {count}.")
    for array in named_arrays(kernel, temp_var_names, only_temporaries=True):
        loop = _tile_loop(kernel, array.name, iname)
        users = {user.id for user in _users(kernel, array.name)}
        clears = [
            s.id for s in users_of(kernel, array.name) if s.id not in users and loop not in s.nest
        ]
        constraints = (c for s in without_rules(kernel).statements for c in s.constraints)
        if any(read.name == array.name for c in constraints for read in accesses(c.expr)):
            raise TransformError(f"{array.name!r} is read by a condition or bound, not as a tile.")
        uses = find_uses(kernel, array.name, [statement.id for statement in kernel.statements])
        if outside := [
            use.statement for use in uses if loop not in use.loops and use.statement not in clears
        ]:
            raise TransformError(f"{outside[0]!r} reads {array.name!r} outside the loop {loop!r}.")
        element = array.at(Var(loop) % count, *map(argument, range(len(array.shape))))
        kernel = replace_uses(kernel, array.name, dict.fromkeys(uses, element))
        kernel = with_arrays(kernel, _repeated(array, count))
        for clear in clears:
            kernel = _in_every_buffer(kernel, kernel.assignment(clear), count)
        if asynchronous:
            kernel = _in_the_background(kernel, array.name)
        if ahead:
            kernel = _run_ahead(kernel, array.name, loop, count - 1, after_readers=False)
    return kernel


@transform
def fetch_ahead(
    kernel: Kernel, temp_var_names: TemporaryNames, iname: LoopName | None = None
) -> Kernel:
    """Refill a temporary for the next iteration as soon as this one has read it.

    For registers on the way to local memory, the loads then overlap the work on the tile.

    Args:
        temp_var_names: The temporaries.
        iname: The loop. By default the innermost around the fetch and its readers.

    Example:
        `fetch_ahead(k, "t")` turns

            for i
              t = x[i]
              s = 2*t
              o[i] = exp(s)

        into

            t = x[0]
            for i
              s = 2*t
              t = x[i + 1]
              o[i] = exp(s)
    """
    for array in named_arrays(kernel, temp_var_names, only_temporaries=True):
        loop = _tile_loop(kernel, array.name, iname)
        kernel = _run_ahead(kernel, array.name, loop, 1, after_readers=True)
    return kernel
