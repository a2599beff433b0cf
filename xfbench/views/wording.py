"""Steps in plain words: a title for a menu, and one short line for a history.

A step that the table lacks is worded from its name and its first arguments.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from xfbench.ir.kernel import Step
from xfbench.views.markup import shortened

#: A title and a line. In the line, a part in brackets is left out if an argument in it was.
#: The most useful come first, as they do in a menu.
_WORDS: Mapping[str, tuple[str, str]] = {
    "schedule": ("Schedule it for me", ""),
    "split_iname": ("Split", "split {split_iname} by {inner_length}[ → {outer_tag|inner_tag}]"),
    "tile": ("Tile", "tile {inames}[ by {sizes}]"),
    "tag_inames": ("Run in parallel, unroll or vectorize", "tag {iname_to_tag}"),
    "interchange": ("Swap two loops", "swap {outer}[ and {inner}]"),
    "tile_contraction": ("Tile as a matrix product", ""),
    "add_prefetch": ("Stage in local memory", "stage {var_name}[ over {sweep_inames}]"),
    "precompute": ("Compute once and keep", "precompute {subst_use}[ over {sweep_inames}]"),
    "compute_at": ("Compute a stage in a loop", "compute {producer} at {loop}"),
    "isl_schedule": ("Let isl schedule the loops", ""),
    "skew": ("Skew", "skew {iname} by [{factor}·]{by}"),
    "prioritize_loops": ("Reorder loops", "order {loop_priority}"),
    "fuse_loops": ("Fuse two loops", "fuse {first}[ and {second}]"),
    "distribute": ("Distribute", "distribute {iname}"),
    "parallelize_reduction": (
        "Reduce in parallel",
        "reduce {iname} in parallel[, groups of {group_size}]",
    ),
    "fuse_rows": ("Fuse the stages of each row", "fuse rows {rows}[, {items} work items each]"),
    "fuse_reductions": ("Fuse sums with their maximum", "fuse reductions over {loop}[ by {block}]"),
    "tile_time": ("Tile in time", "tile {steps} steps of {time}[ by {tile}]"),
    "unroll_and_jam": ("Unroll and jam", "unroll and jam {iname}[ by {factor}]"),
    "tensorize": ("Use the tensor cores", "tensorize {inames}[ with {instruction}]"),
    "buffer_array": ("Accumulate in a buffer", "buffer {var_name}[ over {buffer_inames}]"),
    "pad_array": ("Pad against bank conflicts", "pad {array_names}[ by {elements}]"),
    "swizzle_array": ("Swizzle against bank conflicts", "swizzle {array_names}"),
    "use_sub_groups": ("Use sub-groups", "use sub-groups[ of {size}]"),
    "tag_array_axes": ("Change the layout", "lay out {ary_names} as {dim_tags}"),
    "shift": ("Shift", "shift {iname} by {offset}"),
    "reverse": ("Reverse", "reverse {iname}"),
    "peel": ("Peel iterations", "peel {iname}[, first {first}][, last {last}]"),
    "cut_loop": ("Cut a range in two", "cut {iname} at {at}"),
    "chunk_iname": ("Cut into chunks", "cut {split_iname} into {num_chunks} chunks"),
    "join_inames": ("Join loops into one", "join {inames}"),
    "privatize_temporaries_with_inames": (
        "Privatize temporaries",
        "privatize[ {only_var_names}] along {privatizing_inames}",
    ),
    "make_atomic": ("Make atomic", "make[ {within}] atomic"),
    "realize_reduction": ("Write out a reduction", "write out reductions[ in {insn_id_filter}]"),
    "split_reduction_outward": ("Reduce this last", "reduce {inames} last"),
    "split_reduction_inward": ("Reduce this first", "reduce {inames} first"),
    "update_to_reduction": ("Turn an update into a reduction", "make a reduction over {inames}"),
    "hoist_invariant_multiplicative_terms_in_sum_reduction": (
        "Hoist factors out of a sum",
        "hoist factors out of {reduction_inames}",
    ),
    "double_buffer": ("Double-buffer", "double-buffer {temp_var_names} along {iname}"),
    "fetch_ahead": ("Fetch ahead", "fetch {temp_var_names} ahead along {iname}"),
    "shrink_temporary": ("Shrink a temporary", "shrink {temp_var_names}"),
    "set_temporary_address_space": ("Choose the memory", "make {temp_var_names} {address_space}"),
    "use_constant_memory": ("Use constant memory", "make {array_names} constant"),
    "fix_parameters": ("Fix sizes", "fix {*}"),
    "assume": ("Assume", "assume {assumptions}"),
    "add_dtypes": ("Give types", "type {dtype_dict}"),
    "untag_inames": ("Run in order again", "untag {iname_to_untag}"),
    "rename_iname": ("Rename a loop", "rename {old_iname} to {new_iname}"),
    "map_domain": ("Map the domain", "map {transform_map}"),
    "reschedule": ("Give an affine schedule", "reschedule"),
    "round_up_tiles": ("Round tiles up", "round up {inames}"),
    "add_padding": ("Align an axis", "align {variable} to {align_bytes} bytes"),
    "split_array_axis": ("Split an axis", "split axis {axis_nr} of {array_names} by {count}"),
    "split_array_dim": ("Split an axis and its loops", "split {arrays_and_axes} by {count}"),
    "extract_subst": ("Name an expression", "name {template} as {subst_name}"),
    "expand_subst": ("Write out rules", "write out rules[ in {within}]"),
    "assignment_to_subst": ("Recompute at each use", "recompute {lhs_name} at each use"),
    "reduction_arg_to_subst_rule": ("Name a reduction's term", "name the term over {inames}"),
    "extract_multiplicative_terms_in_sum_reduction_as_subst": (
        "Name some factors",
        "name factors as {subst_name}",
    ),
    "duplicate_inames": ("Give own copies of loops", "duplicate {inames}"),
    "make_reduction_inames_unique": ("Separate reductions", "separate reductions[ over {inames}]"),
    "add_inames_to_insn": ("Repeat in more loops", "repeat {insn_match} in {inames}"),
    "add_inames_for_unused_hw_axes": ("Fill unused parallel axes", "fill unused parallel axes"),
    "remove_unused_inames": ("Drop unused loops", "drop unused loops[ {inames}]"),
    "add_dependency": ("Order statements", "run {insn_match} after {depends_on}"),
    "add_barrier": ("Add a barrier", "add a barrier[ after {insn_before}]"),
    "unprivatize_temporaries_with_inames": (
        "Share temporaries again",
        "unprivatize along {privatizing_inames}",
    ),
    "concatenate_arrays": ("Join arrays into one", "concatenate {array_names}"),
    "collect_common_factors_on_increment": ("Factor an update", "factor the updates of {var_name}"),
    "fuse_kernels": ("Fuse with other kernels", "fuse with other kernels"),
}
#: What a step 0 was made from.
_SOURCES = {
    "from_python": "Python",
    "from_c": "C",
    "from_opencl": "OpenCL",
    "make_einsum": "einsum",
}
_LONGEST_LINE, _LONGEST_VALUE = 90, 48


def counted(count: int, one: str, several: str = "") -> str:
    """Such as "1 step" and "2 steps"."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def title(name: str) -> str:
    """What the transformation of this name does, in a few words."""
    return _WORDS[name][0] if name in _WORDS else name.replace("_", " ").strip().capitalize()


def rank(name: str) -> tuple[float, str]:
    """Sorts the most useful first. One that the table lacks comes after the common ones."""
    names = list(_WORDS)
    return names.index(name) if name in _WORDS else names.index("shift") - 0.5, name


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        text = ", ".join(f"{key}:{_value(item)}" for key, item in value.items())
    elif isinstance(value, list | tuple):
        numbers = all(type(item) is int for item in value)
        text = ("×" if numbers else ", ").join(map(_value, value))
    else:
        text = re.sub(r"\s*,\s*", ", ", " ".join(str(value)[:400].split()))
    return shortened(text, _LONGEST_VALUE)


def line(step: Step) -> str:
    """Such as "tile i, j by 16"."""
    given = {key: value for key, value in step.arguments.items() if value not in (None, "", [])}
    lacking: list[str] = []

    def filled(match: re.Match[str]) -> str:
        if match[1] == "*":
            return ", ".join(f"{key} = {_value(value)}" for key, value in given.items())
        values = [_value(given[key]) for key in match[1].split("|") if key in given]
        lacking.extend([] if values else [match[1]])
        return ", ".join(values)

    def part(match: re.Match[str]) -> str:
        lacking.clear()
        text = re.sub(r"\{(.+?)\}", filled, match[1] or match[0])
        return "" if lacking and match[1] else text

    if step.parts is None and (template := _WORDS.get(step.name, ("", ""))[1]):
        text = re.sub(r"\[(.+?)\]|\{.+?\}", part, template)
    else:
        first = list(given.values())[: max(step.positional, 1) if step.parts is None else 3]
        text = f"{title(step.name).lower()} {', '.join(map(_value, first))}"
    return shortened(text.strip(), _LONGEST_LINE)


def original_line(step: Step, name: str) -> str:
    """The line of a step 0 that makes the kernel `name`."""
    return shortened(name, 40) + f", from {_SOURCES.get(step.name)}" * (step.name in _SOURCES)


def difference(step: Step, others: Sequence[Step]) -> str:
    """The first argument in which `step` differs from each of `others`, if there is one."""
    found = []
    for other in others:
        for key in {**step.arguments, **other.arguments}:
            own, theirs = step.arguments.get(key), other.arguments.get(key)
            if own != theirs:
                if isinstance(own, str) and isinstance(theirs, str) and "\n" in own:
                    pairs = zip_longest(own.split("\n"), theirs.split("\n"))
                    own = next(mine or "…" for mine, its in pairs if mine != its)
                text = "default" if own is None else _value(own)
                found.append(text if key in ("instructions", "source") else f"{key}={text}")
                break
    return ", ".join(dict.fromkeys(found))
