"""Fixtures for tests against a real HTCondor pool. Start them with tests/pool/run; see harness.py."""

import os

import pytest

from tests.pool.harness import Pool
from tests.pool.neighbours import Street
from tests.pool.running import Gates

OPEN_POOLS = pytest.StashKey[list]()


def open_pool(request):
    if "POOL_DIR" not in os.environ:
        pytest.skip("needs an HTCondor pool: run tests/pool/run as root")
    pools = request.config.stash.setdefault(OPEN_POOLS, [])
    pool = Pool()
    pools.append(pool)
    yield pool
    pools.remove(pool)
    pool.close()


@pytest.fixture
def pool(request):
    """This test's share of the pool. Its jobs match only its agents, and both end with the test."""
    yield from open_pool(request)


@pytest.fixture(scope="module")
def module_pool(request):
    """The same, for agents and jobs that all tests of a file share."""
    yield from open_pool(request)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        for pool in item.config.stash.get(OPEN_POOLS, []):
            report.sections.extend(pool.log_tails())


@pytest.fixture
def street(pool):
    return Street(pool, Gates(pool))
