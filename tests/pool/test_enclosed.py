"""An agent that its jobs cannot outlive: in a container, or in another batch system's job."""

import os
import signal
import subprocess

import pytest

from tests.pool import faults
from tests.pool.guarded import processes_of
from tests.support import wait_until

CONTAINER = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
ENTRYPOINT = ["sh", "-c", 'trap "kill \\$!; wait; exit 0" TERM; "$@" & wait', "entrypoint"]
SAVING_JOB = """
[ ! -e state ] || exec cat state
trap 'sleep 1; echo saved >state; exit' TERM
touch {marks}/ready
sleep 600 & wait
"""


def start_in_container(node, *init):
    """Returns the pid of its first process."""
    with node.log.open("a") as log:
        command = [*CONTAINER, *init, node.binary, "serve"]
        node.process = subprocess.Popen(command, env=node.env, stdout=log, stderr=log)
    wait_until(lambda: node.check_running() and node.slots(), "the node to advertise", interval=0.1)
    return node.children()[0]


def start_saving_job(pool):
    marks = pool.new_folder()
    marks.chmod(0o777)
    job = pool.submit(script=SAVING_JOB.format(marks=marks), when_to_transfer_output="ON_EXIT_OR_EVICT")
    wait_until((marks / "ready").exists, "the job to start")
    return job


def assert_resumes_elsewhere(pool, node, job):
    assert node.process.wait(60) == 0
    job.wait_for("JobEvicted")
    pool.start_agent()
    assert job.succeeds() == "saved\n"
    assert not job.events("JobDisconnected")


@pytest.mark.parametrize("init", [[], ENTRYPOINT], ids=["first process", "below a script"])
def test_a_containers_stop_evicts_gracefully(pool, init):
    node = pool.add_agent(MAXJOBRETIREMENTTIME=3600)
    first = start_in_container(node, *init)
    job = start_saving_job(pool)
    os.kill(first, signal.SIGTERM)
    assert_resumes_elsewhere(pool, node, job)


def test_so_does_a_batch_system_that_signals_every_process(pool):
    node = pool.add_agent().serve(env={"SLURM_JOB_ID": "7"})
    job = start_saving_job(pool)
    for pid in processes_of(node):
        faults.kill(pid, signal.SIGTERM)
    assert_resumes_elsewhere(pool, node, job)


def test_a_job_that_such_a_signal_ends_at_once_is_evicted_and_not_completed(pool):
    node = pool.add_agent().serve(env={"SLURM_JOB_ID": "7"})
    job = pool.submit(script="exec sleep 600")
    job.wait_for("Execute")
    wait_until(lambda: faults.job_processes(node, "sleep"), "the job")
    (record,) = (node.run / "jobs").glob("slot*.job")
    with faults.process_stopped(faults.daemon_pid(node)):
        for pid in processes_of(node):
            faults.kill(pid, signal.SIGTERM)
        wait_until(lambda: b"\nexit " in record.read_bytes(), "its end")
    assert job.wait_for("JobEvicted", "JobTerminated")["MyType"] == "JobEvictedEvent"
    assert node.process.wait(60) == 0


def test_as_the_first_process_it_reaps_orphans(pool):
    node = pool.add_agent()
    first = start_in_container(node)
    subprocess.run(["nsenter", "-t", str(first), "--pid", "sh", "-c", "sleep 600 &"], check=True)
    (orphan,) = wait_until(
        lambda: [pid for pid in processes_of(node) if faults.read_proc(pid, "comm") == "sleep\n"],
        "the orphan",
    )
    os.kill(orphan, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{orphan}"), "the orphan to be reaped")
    os.kill(first, signal.SIGQUIT)
    assert node.process.wait(60) == 0
