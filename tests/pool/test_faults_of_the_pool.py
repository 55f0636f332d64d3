"""Faults of HTCondor's daemons. They touch every agent in the pool, so these run one after another."""

import signal

from tests.pool import faults
from tests.pool.staged_jobs import StagedJob, assert_all_complete, stage
from tests.support import wait_until


def test_the_collector_restarts(pool):
    node = faults.start(pool)
    jobs = stage(pool, "running", "output", "input")
    pool.restart("collector")
    wait_until(lambda: len(node.slots()) == 4, "every slot to be advertised again", interval=0.2)
    assert_all_complete([*jobs, StagedJob(pool)])
    faults.assert_nothing_leaks(node)


def test_the_schedd_restarts(pool):
    node = faults.start(pool)
    jobs = stage(pool, "running", "running", "output", "input")
    shadows = [job.job.shadow_pid() for job in jobs]
    with faults.process_stopped(pool.daemon_pid("master")):
        for pid in (pool.daemon_pid("schedd"), *shadows):
            faults.kill(pid)
        jobs[0].exit_now()
    wait_until(pool.schedd.answers, "the schedd", interval=0.2)
    jobs[1].job.wait_for("JobReconnected")
    assert_all_complete(jobs)
    faults.assert_nothing_leaks(node)


def test_the_schedd_and_the_agent_restart_together(pool):
    node = faults.start(pool)
    jobs = stage(pool, "running", "running")
    with faults.agent_stopped(node, signal.SIGTERM):
        pool.restart("schedd", signal.SIGQUIT)
        jobs[0].exit_now()
    assert_all_complete(jobs)
    faults.assert_nothing_leaks(node)


def test_a_stopped_schedd_delays_no_other(pool):
    node = faults.start(pool)
    second = pool.second_schedd()
    jobs = stage(pool, "running", "output", "input")
    # The negotiator waits for a stopped schedd, so the second one needs its claim beforehand.
    (first,) = stage(pool, "running", schedd=second)
    stopped = faults.with_descendants(pool.daemon_pid("schedd"))
    try:
        for pid in stopped:
            faults.kill(pid, signal.SIGSTOP)
        # The agent now waits for an answer to a call, for the rest of a file, and for an acknowledgement.
        jobs[0].exit_now()
        with faults.half_a_message(node):
            assert_all_complete([first, StagedJob(pool, schedd=second), StagedJob(pool, schedd=second)])
    finally:
        for pid in stopped:
            faults.kill(pid, signal.SIGCONT)
    assert_all_complete(jobs)
    faults.assert_nothing_leaks(node)
