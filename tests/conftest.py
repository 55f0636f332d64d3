"""Fixtures for every test that drives the real binary."""

import pytest

from tests.skips import NO_RECORDINGS, pytest_make_collect_report, pytest_runtest_makereport  # noqa: F401
from tests.support import RECORDINGS, SHARED, Agent


@pytest.fixture
def agent(tmp_path):
    """The built program, with an empty configuration and a RUN folder of its own."""
    return Agent(tmp_path)


@pytest.fixture
def shared():
    """The optional folder of public test data beside the project."""
    if not RECORDINGS.is_dir():
        pytest.skip(NO_RECORDINGS)
    return SHARED
