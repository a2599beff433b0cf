"""The options of `set_options`."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from xfbench.loopy.diagnostic import not_supported

_SPELLINGS = {"write_cl": "write_code", "cl_build_options": "build_options"}
#: These steer loopy's own checks and printing, and change no result.
_HINTS = (
    *("allow_fp_reordering", "allow_terminal_colors", "annotate_inames", "check_dep_resolution"),
    *("cl_exec_manage_array_events", "enforce_array_accesses_within_bounds", "highlight_cl"),
    *("enforce_variable_access_ordered", "highlight_wrapper", "insert_gbarriers", "no_numpy"),
    *("skip_arg_checks", "write_wrapper", "ignore_boostable_into"),
)


@dataclass(frozen=True)
class Options:
    """How a kernel is called. Options are no part of the program, so the history has none."""

    return_dict: bool = False
    write_code: Any = False
    build_options: Any = ()

    def updated(self, *given: Any, **named: Any) -> Options:
        """These options, changed by `Options`, dictionaries, text or keywords."""
        for item in given:
            if isinstance(item, str):
                pairs = (word.partition("=") for word in re.split(r"[,\s]+", item) if word)
                item = {key: value not in ("0", "False") for key, _, value in pairs}
            named = {**(asdict(item) if isinstance(item, Options) else item), **named}
        named = {_SPELLINGS.get(key, key): value for key, value in named.items()}
        for key, value in named.items():
            if key not in vars(self) and key not in _HINTS and value:
                raise not_supported(f"The option {key!r}")
        return replace(self, **{key: value for key, value in named.items() if key in vars(self)})

    def copy(self, **changes: Any) -> Options:
        """These options with some changed."""
        return self.updated(**changes)
