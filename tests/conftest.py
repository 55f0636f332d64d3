"""Fixtures for every test that drives the real binary."""

import pytest

from tests.support import SHARED, Agent


@pytest.fixture
def agent(tmp_path):
    """The built program, with an empty configuration and a RUN folder of its own."""
    return Agent(tmp_path)


@pytest.fixture
def shared():
    """The optional folder of public test data beside the project."""
    if not SHARED.is_dir():
        pytest.skip(f"the optional test data in {SHARED} is absent")
    return SHARED
