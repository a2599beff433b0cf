"""The scripts match NumPy, and their kernels are proved. benchmarks/ compares them with loopy."""

import warnings

import pytest

import xfbench as xb
from tests.loopy.collection import outputs, scripts
from xfbench.ir.steps import replay
from xfbench.loopy.execution import Executor

SCRIPTS = scripts()
#: This writes, in parallel, through an index that is not affine.
UNPROVED = ("elements.assembly_with_atomics",)


@pytest.mark.device
@pytest.mark.parametrize("name", SCRIPTS)
def test_script(name, queue, monkeypatch):
    called, call = [], Executor.__call__

    def noting(self, *args, **kwargs):
        called.append(self.kernel)
        return call(self, *args, **kwargs)

    monkeypatch.setattr(Executor, "__call__", noting)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xb.Notice)
        outputs(SCRIPTS[name], queue)
        kernel = called[-1]
        again = replay((step.name, step.arguments) for step in kernel.history)
    assert (again.statements, again.arrays) == (kernel.statements, kernel.arrays)
    verdict = xb.prove(kernel)
    assert verdict.status == ("unknown" if name in UNPROVED else "proved"), str(verdict)
