"""Fixtures that several files of system tests share."""

from tests.system.local_jobs import any_runner, runner, workload

__all__ = ["any_runner", "runner", "workload"]
