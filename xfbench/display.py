"""Lets results of any room display in a notebook without importing the views."""

import importlib
from typing import Any


class Displayed:
    """Shows as `str(self)` in a terminal, and through `xfbench.views.display` in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return f"<{type(self).__name__}>"

    def _repr_html_(self) -> Any:
        return importlib.import_module("xfbench.views.display").as_html(self)
