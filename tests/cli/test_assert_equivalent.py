import pytest

import xfbench as xb
from tests.sharing import kernels


def test_a_refuted_kernel_fails_with_its_step_and_witness():
    xb.testing.assert_equivalent(kernels.tiled_matmul())
    with pytest.raises(AssertionError) as failure:
        xb.testing.assert_equivalent(kernels.refuted(), allow_unknown=True)
    assert xb.prove(kernels.refuted()).findings[0].message in str(failure.value)
    assert '->  2  prioritize_loops("i,t")' in str(failure.value)


@pytest.mark.device
def test_an_unknown_kernel_fails_unless_the_device_may_decide():
    with pytest.raises(AssertionError, match="unknown"):
        xb.testing.assert_equivalent(kernels.unknown())
    xb.testing.assert_equivalent(kernels.unknown(), allow_unknown=True)
    with pytest.raises(xb.DeviceError):
        xb.testing.assert_equivalent(kernels.unknown(), allow_unknown=True, device="nonesuch")
