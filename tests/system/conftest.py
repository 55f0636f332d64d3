"""Fixtures that several files of system tests share."""

import ctypes
import os

import pytest

from tests.system.local_jobs import any_runner, runner, workload

__all__ = ["any_runner", "runner", "workload"]

CLONE_NEWTIME = 0x80


@pytest.fixture(scope="session", autouse=True)
def host_of_our_own():
    """Agents in other time namespaces do not steer ours. Without root, we stay in the machine's."""
    libc = ctypes.CDLL(None)
    if libc.unshare(CLONE_NEWTIME) == 0:
        namespace = os.open("/proc/self/ns/time_for_children", os.O_RDONLY)
        libc.setns(namespace, CLONE_NEWTIME)
        os.close(namespace)
