"""A command that waits says for what, and how that changes."""

import signal
import subprocess
import time
from contextlib import nullcontext

import pytest

from tests.system.local_daemon import serving, wait_for_starts

BETWEEN_NOTICES = 2  # seconds; a change that comes sooner gets no line


@pytest.mark.parametrize("with_daemon", [False, True])
def test_a_waiting_run_tells_how_many_cpus_are_free(runner, with_daemon):
    runner.config.write_text(runner.config.read_text() + "NUM_CPUS = 2\n")
    with serving(runner, "NUM_CPUS = 2\n") if with_daemon else nullcontext():
        first, second = runner.hold(), runner.hold()
        wide = runner.spawn("--cpus", 2, "--", "true", stderr=subprocess.PIPE)
        assert "waiting for a slot: the job needs 2 CPUs" in wide.stderr.readline()
        time.sleep(BETWEEN_NOTICES)
        first.end()
        assert "still waiting for a slot: the job needs 2 CPUs, 1 is free" in wide.stderr.readline()
        second.end()
        assert wide.wait(timeout=60) == 0


def test_stop_counts_the_jobs_down(runner):
    with serving(runner, "NUM_CPUS = 2\n"):
        first, second = (runner.hold(preexec_fn=ignore_sigterm) for _ in range(2))
        wait_for_starts(runner, 2)
        stop = runner.start("stop", stderr=subprocess.PIPE)
        assert "waiting for 2 jobs to end" in stop.stderr.readline()
        first.end()
        assert "waiting for 1 job to end" in stop.stderr.readline()
        second.end()
        assert stop.wait(timeout=60) == 0


def ignore_sigterm():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
