"""Fixtures for all tests. `XFBENCH_DEVICE` chooses the device that they run on."""

import os
import shutil
import tempfile

import numpy as np
import pytest

from xfbench.ir.steps import CHECKS
from xfbench.ir.wellformed import check_well_formed


def pytest_configure(config):
    CHECKS.append(check_well_formed)
    # Tests neither read nor fill the user's cache.
    if "XFBENCH_CACHE" not in os.environ:
        folder = os.environ["XFBENCH_CACHE"] = tempfile.mkdtemp(prefix="xfbench-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def device():
    """The device that `device=None` stands for."""
    from xfbench.runtime import find_device

    return find_device()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache folder for this test alone."""
    folder = tmp_path / "cache"
    monkeypatch.setenv("XFBENCH_CACHE", str(folder))
    return folder


@pytest.fixture
def oclgrind():
    """Skips the test where Oclgrind is not installed."""
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not installed")


@pytest.fixture
def sanitizers():
    """Skips the test where the C compiler lacks OpenMP or the sanitizers."""
    from tests.fuzz import sanitized

    if not sanitized.available():
        pytest.skip("the C compiler lacks OpenMP or the sanitizers")
