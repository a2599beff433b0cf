import numpy as np
import pytest

import xfbench as xb
from xfbench import workers

pytestmark = [pytest.mark.device, pytest.mark.filterwarnings("ignore::xfbench.Notice")]

MATMUL = xb.make_kernel(
    "{[i,j,k]: 0<=i,j,k<n}", "c[i,j] = sum(k, a[i,k]*b[k,j])", dtypes={"a,b": "float32"}
)


@pytest.mark.both_drivers
def test_a_timing(device):
    timing = xb.benchmark(MATMUL, sizes={"n": 32}, duration=0.02)
    assert timing.repeats >= 5 and 0 < timing.minimum <= timing.median and timing.spread >= 0
    assert timing.gflops == pytest.approx(2 * 32**3 / timing.median / 1e9, rel=0.05)
    assert timing.gbytes == pytest.approx(12 * 32**2 / timing.median / 1e9)
    assert timing.device.identity == device.identity and "GFLOP/s" in str(timing)


def test_the_options_for_a_tuner():
    assert xb.benchmark(MATMUL, {"n": 32}, repeats=7, duration=0).repeats == 7
    assert xb.benchmark(MATMUL, {"n": 32}, slower_than=1e-12).repeats == 1
    given = xb.benchmark(MATMUL, inputs={"a": np.ones((8, 8), np.float32)}, duration=0)
    assert given.sizes == {"n": 8}


def test_size_zero_has_rates_of_zero():
    kernel = xb.split_iname(MATMUL, "i", 4, outer_tag="g.0", inner_tag="l.0")
    timing = xb.benchmark(kernel, {"n": 0})
    assert (timing.median, timing.gflops, timing.gbytes, timing.launches) == (0, 0, 0, 0)
    assert "0 GFLOP/s" in str(timing)


def test_every_repeat_starts_from_the_same_data():
    # Were p not restored, the second run would send the index far outside x.
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "x[p[i]] = 1\np[i] = p[i] + 1000000000")
    assert xb.benchmark(kernel, dict.fromkeys(kernel.sizes, 9), repeats=3, duration=0).repeats == 3


def test_a_run_of_hours_is_not_started():
    with pytest.raises(workers.TimedOut, match=r"would run for about .*one work item"):
        xb.benchmark(MATMUL, {"n": 16384})
    with pytest.raises(workers.TimedOut, match="not started"):
        xb.benchmark(xb.fix_parameters(MATMUL, n=32768))
    with pytest.raises(workers.TimedOut, match="one of 1024 outer iterations"):
        xb.benchmark(xb.fix_parameters(MATMUL, n=1024), timeout=0.05)


@pytest.mark.parametrize(
    "options", [{}, {"sizes": {"m": 3}}, {"sizes": {"n": -1}}, {"sizes": {"n": 1}, "repeats": 0}]
)
def test_bad_options(options):
    with pytest.raises(xb.ArgumentError):
        xb.benchmark(MATMUL, **options)


def test_trial_runs_at_smaller_sizes_do_not_count_on_aligned_rows(monkeypatch):
    from xfbench.runtime.timing import forecast

    k = xb.split_iname(MATMUL, "j", 4, inner_tag="vec")
    sources = {}

    def pilot(kernel, code, sizes, device):
        sources[sizes["n"]] = code.source
        return 1e6

    monkeypatch.setattr(forecast, "_pilot", pilot)
    with pytest.raises(workers.TimedOut):
        xb.benchmark(k, {"n": 4 * 9973})
    assert any(n % 4 for n in sources)
    assert all(source == xb.generate_opencl(k, {"n": n}) for n, source in sources.items())
