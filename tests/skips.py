"""Under CI a skipped test fails: a machine that lacks a tool or a privilege must not pass unseen."""

import os

import pytest

from tests.support import RECORDINGS

# The one excuse: these are public data that the project may not hold.
NO_RECORDINGS = f"the optional recordings in {RECORDINGS} are absent"


def fail_if_skipped(report):
    if not os.environ.get("CI") or not report.skipped or hasattr(report, "wasxfail"):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if reason != NO_RECORDINGS:
        report.outcome = "failed"
        report.longrepr = f"may not be skipped under CI: {reason}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    fail_if_skipped((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    fail_if_skipped((yield).get_result())
