"""Finding and running the scripts in scripts/. This needs neither xfbench nor loopy.

A script is a function of a queue and a random generator that returns what its kernel computed and
what NumPy computes.
"""

import inspect
import re
import sys
from pathlib import Path
from types import ModuleType

import numpy as np


def scripts(library="xfbench.loopy"):
    """Every script by name, with only its imports changed to `library`."""
    found = {}
    for path in sorted((Path(__file__).parent / "scripts").glob("*.py")):
        text = re.sub(r"(?m)^(import|from) xfbench\.loopy", rf"\1 {library}", path.read_text())
        # loopy pickles a script's classes, which needs a module that can be found.
        own = f"loopy_scripts_{path.stem}"
        names = vars(sys.modules.setdefault(own, ModuleType(own)))
        exec(compile(text, str(path), "exec"), names)
        for name, value in names.items():
            if inspect.isfunction(value) and value.__module__ == own and name[0] != "_":
                found[f"{path.stem}.{name}"] = value
    return found


def outputs(script, queue):
    """The arrays that a script computes, once they are found to match NumPy's."""
    found, expected = script(queue, np.random.default_rng(0))
    if isinstance(found, np.ndarray):
        found, expected = [found], [expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours, np.asarray(theirs))
    return list(found)


def assert_close(found, expected):
    """Equal in shape, and in value up to the rounding of the coarser type."""
    assert found.shape == expected.shape, f"the shape is {found.shape}, not {expected.shape}"
    tolerance = 1e-5 if np.float32 in (found.dtype, expected.dtype) else 1e-11
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
