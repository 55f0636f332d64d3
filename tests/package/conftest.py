"""The packages under test. tests/package/run builds them, and starts the pool that a guest can join."""

import os
from pathlib import Path

import pytest

from tests.pool.conftest import module_pool, pool, pytest_runtest_makereport

__all__ = ["module_pool", "pool", "pytest_runtest_makereport"]


def prepared(variable):
    if variable not in os.environ:
        pytest.skip("needs packages: run tests/package/run as root")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def deb():
    return next(prepared("PACKAGES").glob("startd-agent_*.deb"))


@pytest.fixture(scope="session")
def rpm():
    return next(prepared("PACKAGES").glob("startd-agent-*.rpm"))


@pytest.fixture(scope="session")
def tarball():
    return next(prepared("PACKAGES").glob("startd-agent-*-linux-*.tar.gz"))


@pytest.fixture(scope="session")
def libraries():
    """A folder of the packages that the DEB needs and a minimal Debian lacks."""
    return prepared("LIBRARIES")
