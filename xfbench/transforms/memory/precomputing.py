"""Computing or copying values ahead of their use, into a temporary."""

from collections.abc import Iterable, Mapping, Sequence

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import notice, transform
from xfbench.ir.types import parse_dtype
from xfbench.transforms.arguments import (
    AddressSpace,
    ArrayName,
    LoopNames,
    Query,
    RuleName,
    Tag,
    chosen_name,
    identifier,
    known_loops,
    name_list,
    new_name,
)
from xfbench.transforms.loops.tagging import parse_tag, tag_pairs
from xfbench.transforms.memory.fetch_tile import Coordinate, Pattern, Request
from xfbench.transforms.memory.fetching import fetch
from xfbench.transforms.memory.storage import parse_space
from xfbench.transforms.query import select
from xfbench.transforms.rules.templates import parse_use


def _source(uses: object, kernel: Kernel, kind: str) -> tuple[str, list[Pattern]]:
    """The array or rule that `uses` names, and the footprints that come with the name."""
    texts = uses if isinstance(uses, list) else [uses]
    known = [*(kernel.rules if kind == "rule" else ()), *kernel.arrays]
    parsed = [parse_use(text, kernel, kind, known) for text in texts]
    if len({name for name, _ in parsed}) != 1:
        raise TransformError(f"Expected uses of one {kind}, not {uses!r}.")
    return parsed[0][0], [pattern for _, pattern in parsed if pattern is not None]


def _outer(kernel: Kernel, names: object, sweep: Sequence[str]) -> list[str] | None:
    if names is None:
        return None
    outer = name_list(names, "loop names")
    for loop in outer:
        if loop in sweep:
            raise TransformError(f"The loop {loop!r} cannot be both swept and an outer loop.")
        if loop not in kernel.loops:
            message = unknown_name("loop", loop, kernel.loops, listed=False)
            notice(f"{message} It is left out of the outer loops.")
    return [loop for loop in outer if loop in kernel.loops]


def _loop_names(kernel: Kernel, value: object) -> list[str]:
    """Names for a fetch's loops, which may be those of other loops."""
    taken = kernel.names().difference(kernel.loops)
    return [new_name(name, taken) for name in name_list(value, "loop names")]


def _statement_id(kernel: Kernel, value: object, default: str) -> str:
    return default if value is None else new_name(value, {s.id for s in kernel.statements})


def _coordinates(
    value: object, parameters: Sequence[str], sweep: Sequence[str]
) -> list[Coordinate]:
    found: list[Coordinate] = []
    for item in value if isinstance(value, list) else name_list(value):
        if type(item) is int and 0 <= item < len(parameters):
            found.append(item)
        elif item in parameters or item in sweep:
            found.append(parameters.index(item) if item in parameters else item)
        else:
            raise TransformError(
                unknown_name("parameter or swept loop", item, [*parameters, *sweep])
            )
    if len(set(found)) < len(found):
        raise TransformError(f"A storage axis is named twice in {value!r}.")
    return found


def _parameters(kernel: Kernel, source: str) -> tuple[str, ...]:
    if source in kernel.rules:
        return kernel.rules[source].parameters
    return tuple(f"{source}_dim_{axis}" for axis in range(len(kernel.arrays[source].shape)))


@transform
def precompute(
    kernel: Kernel,
    subst_use: RuleName,
    sweep_inames: LoopNames | None = None,
    within: Query = None,
    storage_axes: str | Iterable[str | int] | None = None,
    temporary_name: str | None = None,
    precompute_inames: str | Iterable[str] | None = None,
    precompute_outer_inames: LoopNames | None = None,
    storage_axis_to_tag: Mapping[str, str | None] | None = None,
    default_tag: Tag = None,
    dtype: str | None = None,
    fetch_bounding_box: bool = False,
    temporary_address_space: AddressSpace = None,
    compute_insn_id: str | None = None,
) -> Kernel:
    """Compute a rule's values ahead of their use, and keep them in a temporary.

    The temporary has an axis for each swept loop that no argument mentions, then one for each of
    the rule's parameters. Axes of length one are dropped.

    Where the consumer is an earlier fetch, its loops are swept in place of those that read its
    tile. A temporary that the step would part from its readers gains an axis, with a notice.
    An untagged new loop that reads what is private to each work item takes that item's tag.

    Args:
        subst_use: The rule, or an array. A use such as `"f(i, 0)"` picks the values to compute.
        sweep_inames: The loops whose iterations the temporary serves at once.
        within: Only the statements that this query matches.
        storage_axes: The parameters or swept loops that index the temporary, in order.
        temporary_name: The name of the temporary.
        precompute_inames: Names for the loops that fill it, one for each axis.
        precompute_outer_inames: The loops to fill it in. They become the consumer's outermost.
            By default, those that the values depend on.
        storage_axis_to_tag: A tag for each of the new loops.
        default_tag: The tag of the other new loops.
        dtype: The type of the temporary. By default, that of the values.
        fetch_bounding_box: Fill the whole box around the values that are used.
        temporary_address_space: `"private"`, `"local"` or `"global"`. By default it follows from
            the tags of the new loops.
        compute_insn_id: The id of the new statement.

    Example:
        With `f(p) := sqrt(a[p])`, `precompute(k, "f", "j")` turns

            for i
              for j
                o[i, j] = b[i]*f(j)

        into

            for p
              f_0[p] = sqrt(a[p])
            for i
              for j
                o[i, j] = b[i]*f_0[j]
    """
    source, patterns = _source(subst_use, kernel, "rule")
    sweep, parameters = known_loops(kernel, sweep_inames), _parameters(kernel, source)
    loops = _loop_names(kernel, precompute_inames)
    is_rule, taken = source in kernel.rules, kernel.names().union(loops)
    request = Request(
        source,
        parameters,
        statements={statement.id for statement in select(kernel, within)},
        sweep=sweep,
        temporary=chosen_name(temporary_name, source if is_rule else f"{source}_fetch", taken),
        statement_id=_statement_id(
            kernel, compute_insn_id, source if is_rule else f"{source}_fetch_rule"
        ),
        outer=_outer(kernel, precompute_outer_inames, sweep),
        patterns=patterns,
        coordinates=None if storage_axes is None else _coordinates(storage_axes, parameters, sweep),
        loop_names=loops,
        tags=dict(tag_pairs(storage_axis_to_tag or {})),
        default_tag=parse_tag(default_tag),
        dtype=None if dtype in (None, "auto") else parse_dtype(dtype),
        space=parse_space(temporary_address_space),
        box=bool(fetch_bounding_box),
    )
    return fetch(kernel, request)


@transform
def add_prefetch(
    kernel: Kernel,
    var_name: ArrayName,
    sweep_inames: LoopNames | None = None,
    dim_arg_names: str | Iterable[str] | None = None,
    default_tag: Tag = None,
    rule_name: str | None = None,
    temporary_name: str | None = None,
    temporary_address_space: AddressSpace = None,
    temporary_scope: AddressSpace = None,
    footprint_subscripts: Iterable[str] | None = None,
    fetch_bounding_box: bool = False,
    fetch_outer_inames: LoopNames | None = None,
    prefetch_insn_id: str | None = None,
    within: Query = None,
) -> Kernel:
    """Copy the part of an array that some loops read into a temporary, and read it from there.

    Args:
        var_name: The array. Indices such as `"a[i, :]"` pick the elements to copy.
        sweep_inames: The loops whose iterations the copy serves at once.
        dim_arg_names: Names for the loops that copy, one for each axis of the array. By default
            `a_dim_0`, `a_dim_1` and so on.
        default_tag: The tag of those loops. With `l.auto` the work items of a group share the work.
        rule_name: Another way to give `prefetch_insn_id`.
        temporary_name: The name of the copy. By default `a_fetch`.
        temporary_address_space: `"private"`, `"local"` or `"global"`. By default it follows from
            the tags of the new loops.
        temporary_scope: An older name for `temporary_address_space`.
        footprint_subscripts: Indices such as `["i, :"]` that pick the elements to copy.
        fetch_bounding_box: Copy the whole box around the elements that are read.
        fetch_outer_inames: The loops to copy in. They become the consumer's outermost. By default,
            those that the elements depend on.
        prefetch_insn_id: The id of the new statement. By default `a_fetch_rule`.
        within: Only the statements that this query matches.

    Example:
        `add_prefetch(k, "x", "k_inner")` turns

            for k_outer
              for k_inner
                o[0] = sum([k_outer, k_inner], x[8*k_outer + k_inner])

        into

            for k_outer
              for x_dim_0
                x_fetch[x_dim_0] = x[8*k_outer + x_dim_0]
              for k_inner
                o[0] = sum([k_outer, k_inner], x_fetch[k_inner])
    """
    source, patterns = _source(var_name, kernel, "array")
    if footprint_subscripts is not None:
        rows = (
            footprint_subscripts
            if isinstance(footprint_subscripts, list)
            else [footprint_subscripts]
        )
        texts = [", ".join(map(str, row)) if isinstance(row, list) else row for row in rows]
        patterns += _source([f"{source}[{text}]" for text in texts], kernel, "array")[1]
    sweep, parameters = known_loops(kernel, sweep_inames), _parameters(kernel, source)
    names = _loop_names(kernel, dim_arg_names)
    if len(names) > len(parameters):
        raise TransformError(f"{source!r} has {len(parameters)} axes, and {len(names)} are named.")
    rule = f"{source}_fetch_rule" if rule_name is None else identifier(rule_name)
    space = temporary_scope if temporary_address_space is None else temporary_address_space
    request = Request(
        source,
        (*names, *parameters[len(names) :]),
        statements={statement.id for statement in select(kernel, within)},
        sweep=sweep,
        temporary=chosen_name(temporary_name, f"{source}_fetch", kernel.names().union(names)),
        statement_id=_statement_id(kernel, prefetch_insn_id, rule),
        outer=_outer(kernel, fetch_outer_inames, sweep),
        patterns=patterns,
        default_tag=parse_tag(default_tag),
        space=parse_space(space),
        box=bool(fetch_bounding_box),
    )
    return fetch(kernel, request)
