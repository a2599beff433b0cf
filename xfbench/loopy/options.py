"""The options of `set_options`."""

from __future__ import annotations

import copy
import re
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


class Options:
    """How a kernel is called. Options are no part of the program, so the history has none."""

    def __init__(
        self,
        return_dict: bool = False,
        write_code: Any = False,
        build_options: Any = (),
        **others: Any,
    ) -> None:
        self.return_dict, self.write_code = return_dict, write_code
        self.build_options = build_options
        for name, value in (dict.fromkeys(_HINTS, False) | others).items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        name = _SPELLINGS.get(name, name)
        if name in (*_HINTS, "return_dict", *_SPELLINGS.values()):
            vars(self)[name] = value
        elif value:
            raise not_supported(f"The option {name!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.return_dict)

    def __repr__(self) -> str:
        return f"Options({', '.join(f'{n}={v!r}' for n, v in vars(self).items() if v)})"

    def updated(self, *given: Any, **named: Any) -> Options:
        """These options, changed by `Options`, dictionaries, text or keywords."""
        other = copy.copy(self)
        for item in (*given, named):
            if isinstance(item, str):
                pairs = (word.partition("=") for word in re.split(r"[,\s]+", item) if word)
                item = {key: value not in ("0", "False") for key, _, value in pairs}
            for name, value in (vars(item) if isinstance(item, Options) else item).items():
                setattr(other, name, value)
        return other

    def copy(self, **changes: Any) -> Options:
        """These options with some changed."""
        return self.updated(**changes)
