"""The workarounds change nothing that was audited, and reach exported code."""

import runpy
from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from xfbench.backends import build
from xfbench.backends.base import with_hints
from xfbench.backends.opencl.drivers import DRIVERS, for_all_drivers, for_driver
from xfbench.backends.opencl.launcher import build_program
from xfbench.backends.opencl.loader import load_opencl
from xfbench.runtime.device.contexts import session


def for_every_fault():
    """A negation that outlives barriers in a loop, a walk down a column, and nested maxima."""
    k = xb.make_kernel(
        "{[p,k]: 0<=p<n and 0<=k<5}",
        "o[p] = sum(k, exp(-x[k])*y[p,k] + max(max(a[p+1,1] - a[p,1], -a[p,0]), k))",
        dtypes={"x,y": "float32", "a": "int32"},
        shapes={"a": ("n + 1", "m")},
        assumptions="m >= 2",
    )
    return xb.tag_inames(k, "k:l.1")


@pytest.mark.parametrize("platform", DRIVERS)
def test_a_driver_gets_the_audited_tree_on_the_same_lines(platform):
    code = build(for_every_fault())
    own = for_driver(code, platform)
    assert own.source != code.source
    assert (own.body, own.spans) == (code.body, code.spans)
    assert f"defined({DRIVERS[platform].macro})" in for_all_drivers(code).source


def test_the_plain_text_has_no_workaround():
    source = xb.generate_opencl(for_every_fault())
    assert not any(word in source for word in ("volatile", "asm", "xb_zero", "#if"))


def test_a_workaround_that_changes_the_tree_is_refused():
    with pytest.raises(xb.Error, match="changed the audited code"):
        with_hints([lambda _, f: replace(f, body=f.body[1:])], build(for_every_fault()))


@pytest.mark.device
@pytest.mark.both_drivers
def test_a_driver_defines_its_own_macro_and_no_other(device):
    load_opencl()
    if device.platform not in DRIVERS:
        pytest.skip("This driver has no workarounds.")
    tests = (
        f"#if{'n' * (platform == device.platform)}def {driver.macro}\n#error {platform}\n#endif\n"
        for platform, driver in DRIVERS.items()
    )
    with session(device) as s:
        program = build_program(s.context, s.handle, "".join(tests) + "kernel void f(int n) {}")
        assert len(program.all_kernels()) == 1


@pytest.mark.device
@pytest.mark.both_drivers
@pytest.mark.filterwarnings("ignore:Non-empty compiler output")
def test_exported_code_has_the_workarounds(device, tmp_path, rng):
    load_opencl()
    _, path = xb.export(for_every_fault(), tmp_path / "k.cl", launcher=True)
    x, y = rng.random(5, "float32"), rng.random((15, 5), "float32")
    a = rng.integers(-9, 9, (16, 3), "int32")
    with session(device) as s:
        got = runpy.run_path(str(path))["run"]({"x": x, "y": y, "a": a}, s.queue)["o"]
    most = np.maximum(np.diff(a[:, 1]), -a[:-1, 0])
    wanted = (np.exp(-x) * y + np.maximum(most[:, None], np.arange(5))).sum(1)
    assert got == pytest.approx(wanted, rel=1e-5)
