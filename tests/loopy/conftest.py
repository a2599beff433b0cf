import pytest

from xfbench.runtime import find_device, load_opencl


@pytest.fixture(scope="session")
def queue():
    """A queue of the script's own, on the device that `XFBENCH_DEVICE` chooses."""
    cl, wanted = load_opencl(), find_device()
    found = (device for platform in cl.get_platforms() for device in platform.get_devices())
    context = cl.Context([next(d for d in found if d.name.strip() == wanted.name)])
    # Not `return`: Intel's driver frees a context that only a queue holds.
    yield cl.CommandQueue(context)
