"""The arguments that loopy's steps take and xfbench's do not."""

from collections.abc import Callable, Mapping
from typing import Any

from xfbench.frontend.text.sets import parse_formula
from xfbench.ir.steps import plain
from xfbench.ir.traverse import free_variables
from xfbench.loopy.differences import declared_domains
from xfbench.loopy.tags import Tag
from xfbench.loopy.unit import TranslationUnit
from xfbench.transforms.arguments import name_list

Arguments = dict[str, Any]
#: The kernel with new notes, and the arguments for the step. None leaves the step nothing to do.
Adapted = tuple[TranslationUnit, Arguments | None]


def adapted(name: str, unit: TranslationUnit, arguments: Arguments) -> Adapted:
    """What the step `name` is to be called with."""
    adapter = _ADAPTERS.get(name)
    return adapter(unit, arguments) if adapter else (unit, arguments)


def _names(value: Any) -> list[str]:
    return name_list(plain(value))


def _idle(unit: TranslationUnit) -> frozenset[str]:
    declared = {loop for domain in declared_domains(unit) for loop in domain.loops}
    return unit.notes.idle | declared.difference(*(state.loops for state in unit.states))


def _split(unit: TranslationUnit, arguments: Arguments) -> Adapted:
    """The parts of a loop that no statement runs in may be named, and have no effect."""
    loop = "".join(_names(arguments["split_iname"]))
    if loop in unit.loops or loop not in _idle(unit):
        return unit, arguments
    parts = (arguments.get(f"{part}_iname") or f"{loop}_{part}" for part in ("outer", "inner"))
    return unit.with_notes(idle=unit.notes.idle.union(parts)), None


def _tag_loops(unit: TranslationUnit, arguments: Arguments) -> Adapted:
    """A user's own tags are kept beside the kernel."""
    given = arguments["iname_to_tag"]
    if isinstance(given, str):
        given = [[word.strip() for word in part.split(":")] for part in given.split(",")]
    pairs = list(given.items()) if isinstance(given, Mapping) else given
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs
    ):
        return unit, arguments
    kept, own = list[list[Any]](), dict(unit.notes.loop_tags)
    for loop, tags in pairs:
        loop = getattr(loop, "name", loop)
        for tag in tags if isinstance(tags, list | tuple | set | frozenset) else [tags]:
            if not isinstance(tag, str | Tag | None):
                own[loop] = own.get(loop, frozenset()) | {tag}
            elif tag != "unr_hint" and (loop in unit.loops or loop not in _idle(unit)):
                kept.append([loop, tag])
    if kept == list(map(list, pairs)):
        return unit, arguments
    wanted = {**arguments, "iname_to_tag": kept} if kept else None
    return unit.with_notes(loop_tags=own), wanted


def _tag_axes(unit: TranslationUnit, arguments: Arguments) -> Adapted:
    """A `sep` axis is an ordinary one inside. So is one whose stride the call gives."""
    names = _names(arguments["ary_names"])
    tags = ["".join(tag.lower().split()) for tag in _names(arguments["dim_tags"])]
    vectors = [name for name in names if unit.lanes(name)]
    if not (vectors or "sep" in tags or ("stride:auto" in tags and len(set(tags)) > 1)):
        return unit, arguments
    if tags.count("sep") == 1:
        separate = {**unit.notes.separate, **dict.fromkeys(names, tags.index("sep"))}
        rest = [tag for tag in tags if tag not in ("sep", "vec")] or ["c"]
        tags[tags.index("sep")] = f"n{len(rest)}" if rest[0][0] == "n" else rest[0]
        unit = unit.with_notes(separate=separate)
    if "stride:auto" in tags:
        tags = ["f" if tags[0] == "stride:1" else "c"] * len(tags)
    return unit, {**arguments, "dim_tags": tags + ["vec"] * bool(vectors)}


def _fetch(unit: TranslationUnit, arguments: Arguments) -> Adapted:
    """Sweeping a loop within itself fetches the same again. All of a vector is fetched at once."""
    swept, changed = _names(arguments.get("sweep_inames")), dict[str, Any]()
    for key in ("fetch_outer_inames", "precompute_outer_inames"):
        if not set(outer := _names(arguments.get(key))).isdisjoint(swept):
            changed[key] = [loop for loop in outer if loop not in swept]
    name = str(arguments.get("var_name", "")).partition("[")[0]
    if unit.lanes(name) and "[" in (element := arguments["var_name"]):
        changed["var_name"] = f"{element.rstrip().removesuffix(']')}, :]"
    elif unit.lanes(name) and swept:
        reads = (a for s in unit.statements for a in s.reads if a.name == name)
        lanes = sorted({loop for read in reads for loop in free_variables(read.indices[-1])})
        changed["sweep_inames"] = [*swept, *lanes]
    return unit, {**arguments, **changed}


def _assume(unit: TranslationUnit, arguments: Arguments) -> Adapted:
    """loopy takes promises about any integer variable. Only those about sizes are of use."""
    conditions = parse_formula(str(arguments["assumptions"]), "condition").conditions
    kept = [c for c in conditions if free_variables(c).isdisjoint(unit.types)]
    if kept and len(kept) == len(conditions):
        return unit, arguments
    return unit, {"assumptions": " and ".join(f"({c})" for c in kept)} if kept else None


_ADAPTERS: dict[str, Callable[[TranslationUnit, Arguments], Adapted]] = {
    "add_prefetch": _fetch,
    "assume": _assume,
    "chunk_iname": _split,
    "precompute": _fetch,
    "split_iname": _split,
    "tag_array_axes": _tag_axes,
    "tag_inames": _tag_loops,
}
