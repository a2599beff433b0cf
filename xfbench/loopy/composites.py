"""Functions of loopy's that are a few of our steps, or a plain question."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from xfbench.errors import TransformError
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import plain
from xfbench.loopy.steps import apply
from xfbench.loopy.unit import TranslationUnit, as_unit
from xfbench.transforms.arguments import name_list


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
