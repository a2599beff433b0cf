import numpy as np
import pytest

import xfbench as xb


def test_it_has_the_thirty():
    assert len(set(xb.gallery.names())) == len(xb.gallery.entries()) == 30
    assert xb.gallery.get("Jacobi_2D").name == "jacobi-2d"
    with pytest.raises(xb.Error, match="Did you mean 'gemm'"):
        xb.gallery.get("gemmm")


@pytest.mark.parametrize("name", xb.gallery.names())
def test_the_schedule_is_parallel_and_proved(name):
    kernel = xb.gallery.get(name).scheduled
    assert "g.0" in kernel.tags.values()
    verdict = xb.prove(kernel)
    assert verdict.status == "proved", str(verdict)


@pytest.mark.device
@pytest.mark.parametrize("name", xb.gallery.names())
def test_the_schedule_matches_numpy(name):
    entry = xb.gallery.get(name)
    smallest_first = sorted(entry.sizes, key=entry.sizes.get)
    for base in (2, 35):
        sizes = {n: 3 if n == "steps" else base + rank for rank, n in enumerate(smallest_first)}
        inputs = entry.inputs(sizes)
        got, expected = xb.run(entry.scheduled, inputs), entry.expected(inputs)
        assert got.keys() == expected.keys()
        for output, values in expected.items():
            np.testing.assert_allclose(got[output], values, rtol=1e-9, atol=1e-11)


@pytest.mark.device
@pytest.mark.both_drivers
@pytest.mark.parametrize("name", ["cholesky", "durbin", "correlation", "nussinov"])
def test_check_finds_data_that_suits_division_and_recurrences(name):
    entry = xb.gallery.get(name)
    result = xb.check(entry.scheduled, sizes=dict.fromkeys(entry.sizes, 37))
    assert result.ok and not result.notes, str(result)
