"""What a release shows of itself: its public signatures, and the names that its steps give.

The files beside this one were written by 0.1.0, and later releases must agree with them. To record
another release, run this file with that release first on the path.
"""

import importlib
import inspect
import itertools
import json
import sys
import warnings
from pathlib import Path
from unittest import mock

import xfbench as xb

HERE = Path(__file__).parent
MODULES = ("xfbench", "xfbench.views", "xfbench.loopy", "xfbench.testing", "xfbench.gallery")
CONTRACTIONS = ("ik,kj->ij", "bik,bjk->bij", "ij,j->i", "ij,jk,kl->il")


def parameters(value):
    """The name, kind and default of each parameter; None for what has no signature of ours."""
    is_class = isinstance(value, type)
    function = value.__init__ if is_class else value
    # Only steps make kernels, so their fields are no constructor of the user's.
    if not inspect.isfunction(function) or (is_class and issubclass(value, xb.Kernel)):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else _text(p.default)]
        for p in list(inspect.signature(function).parameters.values())[is_class:]
    ]


def _text(default):
    return repr(str(default) if isinstance(default, str) else default)


def interface():
    """The parameters of each public name."""
    modules = map(importlib.import_module, MODULES)
    return {f"{m.__name__}.{n}": parameters(getattr(m, n)) for m in modules for n in m.__all__}


def names(kernel):
    """What a later step can name: each statement with its loops, the temporaries, the rules."""
    return {
        "statements": {s.id: " ".join(s.nest) for s in kernel.statements},
        "temporaries": sorted(name for name, array in kernel.arrays.items() if array.temporary),
        "rules": sorted(kernel.rules),
    }


def tiled(spec, target):
    """A contraction under `tile_contraction`, as on a machine with no device."""
    operands = "ABC"[: spec.count(",") + 1]
    k = xb.make_einsum(spec, [*operands], dtypes=dict.fromkeys(operands, "float32"))
    with mock.patch("xfbench.runtime.find_device", side_effect=xb.DeviceError):
        return xb.tile_contraction(k, dict.fromkeys(k.sizes, 500), target=target)


def _kernels():
    from tests.sharing.every_step import examples

    yield from examples().items()
    for entry in xb.gallery.entries():
        yield f"gallery {entry.name}", entry.scheduled
    for spec, target in itertools.product(CONTRACTIONS, ("cpu", "gpu")):
        yield f"contraction {spec} {target}", tiled(spec, target)


def _write(name, records):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in records.items())
    (HERE / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    from xfbench.sharing import recipe

    warnings.simplefilter("ignore", xb.Notice)
    print("Recording", xb.__file__, file=sys.stderr)
    _write("interface.json", interface())
    recorded = {key: {"recipe": json.loads(recipe.dumps(k)), **names(k)} for key, k in _kernels()}
    _write("names.json", recorded)
