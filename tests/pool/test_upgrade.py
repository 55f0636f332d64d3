"""Jobs that the last release started are seen to their end by this one.

RELEASED_AGENT names that release's program. Otherwise build-release makes it.
"""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.pool import faults, running
from tests.pool.staged_jobs import StagedJob, assert_all_complete, stage
from tests.support import BINARY, wait_until

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


@pytest.fixture(scope="module")
def release(module_pool):
    builder = Path(__file__).with_name("build-release")
    return os.environ.get("RELEASED_AGENT") or subprocess.check_output([builder], text=True).strip()


def install(node, program):
    """As a package manager does: the running program's file is replaced, not rewritten."""
    draft = Path(shutil.copy(program, node.folder / "agent.new"))
    draft.chmod(0o755)
    node.binary = draft.replace(node.folder / "agent")


def start_local_job(node, **user):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    job = node.start("run", "--", "sh", "-c", "echo up; cat; exit 3", cwd="/", **pipes, **user)
    assert job.stdout.readline() == "up\n"
    return job


def live_slots(node):
    return json.loads(node("status", "--json").stdout)


def test_pool_jobs_and_local_jobs_survive_an_upgrade(pool, release):
    node = pool.add_agent(**faults.ROOMY, LOCAL_JOB_GROUP=NOBODY["group"])
    install(node, release)
    node.serve()
    jobs = stage(pool, "running", "running", "output")
    local_jobs = [start_local_job(node), start_local_job(node, **NOBODY)]
    held = lambda: {(s["Name"], s["AssignedCpuList"]) for s in live_slots(node) if "DSlotId" in s}  # noqa: E731
    before = held()
    assert len(before) == 5

    with faults.agent_stopped(node, signal.SIGTERM):
        install(node, BINARY)
        jobs[0].exit_now()
        jobs[2].let_transfer()
    assert Path(f"/proc/{node.process.pid}/exe").read_bytes() == BINARY.read_bytes()
    assert len(before & held()) >= 3

    assert_all_complete([*jobs, StagedJob(pool)])
    assert [job.job.history()["NumJobStarts"] for job in jobs] == [1, 1, 1]
    assert not any(job.job.events("JobDisconnected") for job in jobs)
    for job in local_jobs:
        assert (job.communicate("last words", timeout=60)[0], job.returncode) == ("last words", 3)
    faults.wait_for_none(lambda: faults.footprint(node), "leftovers")
    history = [entry.get("JobId") for entry in json.loads(node("history", "--json").stdout)]
    assert [history.count(job.job.id) for job in jobs] == [1, 1, 1]


def test_an_upgrade_keeps_the_disk_and_waits_for_the_health_check(pool, release):
    """The release stored neither."""
    gate = pool.folder / "gate"
    gate.touch()
    node = pool.add_agent(
        **faults.ROOMY,
        STARTD_CRON_JOBLIST="health",
        STARTD_CRON_HEALTH_EXECUTABLE="/bin/sh",
        STARTD_CRON_HEALTH_ARGS=f"\"-c 'until [ -e {gate} ]; do sleep 0.2; done; echo Well = true'\"",
        STARTD_CRON_HEALTH_PERIOD="1h",
        START="Well =?= true",
        PREEMPT="Well =!= true",
    )
    faults.mount_small_disk(node.execute, "100m")
    install(node, release)
    node.serve()
    size = live_slots(node)[0]["TotalDisk"]
    job = StagedJob(pool, prologue="head -c 60M /dev/zero >ballast", request_disk="70M").reach_stage()

    with faults.agent_stopped(node, signal.SIGTERM):
        install(node, BINARY)
        gate.unlink()
    wait_until(lambda: live_slots(node)[0]["TotalDisk"] > 0.98 * size, "the whole disk", interval=0.5)
    assert live_slots(node)[0]["Requirements"] is False
    gate.touch()
    wait_until(lambda: live_slots(node)[0]["Requirements"] is not False, "the node to open", interval=0.2)
    job.assert_completes()


def test_a_job_of_the_release_turns_visitors_away(pool, release):
    """Its supervisor can start no helper."""
    node = pool.add_agent(**running.visit_knobs())
    install(node, release)
    node.serve()
    job = StagedJob(pool).reach_stage()
    with faults.agent_stopped(node, signal.SIGTERM):
        install(node, BINARY)
    node.wait_for_log("taken over")
    refusal = pool.tool("condor_tail", job.job.id, user="submitter", check=False)
    assert "started by a release that cannot do this" in refusal.stderr
    job.assert_completes()
    assert "too old" not in node.log_text()
