"""Functions of loopy's that are a few of our steps, or a plain question."""

import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from xfbench import backends
from xfbench.errors import TransformError
from xfbench.ir.arrays import Space
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.steps import plain
from xfbench.loopy.differences import point_out_aliasing
from xfbench.loopy.steps import apply
from xfbench.loopy.unit import TranslationUnit, as_unit
from xfbench.loopy.unlinked import deferring
from xfbench.lowering.program import statements_of
from xfbench.lowering.spaces import outliving
from xfbench.transforms.arguments import known_loops, name_list
from xfbench.transforms.loops.candidates import fusible_groups


@deferring
def rename_inames(
    kernel: Kernel,
    old_inames: Any,
    new_iname: str,
    existing_ok: bool = False,
    within: Any = None,
    raise_on_domain_mismatch: bool | None = None,
) -> TranslationUnit:
    """Give several loops one name, which makes them one loop."""
    unit = as_unit(kernel)
    options = {"within": within, "raise_on_domain_mismatch": raise_on_domain_mismatch}
    for number, old in enumerate(name_list(plain(old_inames))):
        unit = apply("rename_iname", unit, old, new_iname, existing_ok or number > 0, **options)
    return unit


@deferring
def affine_map_inames(
    kernel: Kernel, old_inames: Any, new_inames: Any, equations: Any
) -> TranslationUnit:
    """Replace loops by new ones that some equations give, as in `"i0 = e + i"`."""
    unit = as_unit(kernel)
    old, new = name_list(plain(old_inames)), name_list(plain(new_inames))
    listed = equations if isinstance(equations, list | tuple) else [equations]
    text = " and ".join(
        " = ".join(map(str, item)) if isinstance(item, tuple) else str(item) for item in listed
    )
    # The other loops that the equations mention map to themselves.
    mentioned = set(re.findall(r"[^\W\d]\w*", text)).difference(old, new)
    kept = [loop for loop in unit.loops if loop in mentioned]
    before, after = (", ".join([*kept, *loops]) for loops in (old, new))
    return apply("map_domain", unit, f"{{[{before}] -> [{after}]: {text}}}")


def get_kennedy_unweighted_fusion_candidates(
    kernel: Kernel, candidates: Any, prefix: str = "ifused"
) -> dict[str, frozenset[str]]:
    """The loops in groups that can be fused, by a new name, for `rename_inames_in_batch`."""
    unit = as_unit(kernel)
    groups, taken = fusible_groups(unit, known_loops(unit, plain(candidates))), unit.names()
    return {fresh_name(prefix, taken): frozenset(group) for group in groups}


@deferring
def save_and_reload_temporaries(kernel: Kernel, *_: Any, **__: Any) -> TranslationUnit:
    """Move to global memory the private and local temporaries that outlive a launch."""
    unit = as_unit(kernel)
    on_chip = {n: replace(a, space=Space.AUTO) for n, a in unit.arrays.items() if a.space.on_chip}
    lowered = backends.lower(replace(unit, arrays={**unit.arrays, **on_chip}))
    launches = [list(statements_of(launch.body)) for launch in lowered.launches()]
    lasting = outliving(lowered.kernel, launches)
    names = sorted(lasting.intersection(on_chip))
    return apply("set_temporary_address_space", unit, names, Space.GLOBAL) if names else unit


@deferring
def alias_temporaries(kernel: Kernel, *_: Any, **__: Any) -> TranslationUnit:
    """The kernel as it is, with a notice if a result could rest on the sharing."""
    # 0.1.0 took any arguments, so loopy's are picked out of those.
    order = ("names", "base_name_prefix", "synchronize_for_exclusive_use")
    given = dict(zip(order, _, strict=False)) | __
    if not given.get("synchronize_for_exclusive_use", True):
        point_out_aliasing(as_unit(kernel), name_list(plain(given.get("names"))))
    return as_unit(kernel)


def find_rules_matching(kernel: Kernel, pattern: str) -> list[str]:
    """The names of the rules that match a pattern such as `"f_*"`."""
    return [name for name in as_unit(kernel).rules if fnmatchcase(name, str(pattern))]


def find_one_rule_matching(program: Kernel, pattern: str) -> str:
    """The name of the one rule that matches."""
    if len(found := find_rules_matching(program, pattern)) != 1:
        raise TransformError(f"{len(found)} rules match {pattern!r}, not one.")
    return found[0]


def has_schedulable_iname_nesting(kernel: Kernel) -> bool:
    """True, since a kernel's loops always form a tree here."""
    as_unit(kernel)
    return True


def get_iname_duplication_options(kernel: Kernel) -> Iterator[tuple[str, str]]:
    """Nothing, since no loop needs a copy to make the loops a tree."""
    as_unit(kernel)
    return iter(())
