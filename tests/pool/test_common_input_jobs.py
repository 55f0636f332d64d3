"""transfer_common_input, with the pool's own access point.

From 25.14 on, it has the files staged. An older one lacks the command, so there each job lists them itself.
"""

import hashlib
import os
import re
import signal
import socket

import pytest

from tests.pool import condor, faults
from tests.pool.test_site_policies import pool_configured
from tests.support import wait_until

LARGE = os.urandom(300_001)
FILES = {"tool": "#!/bin/sh\necho ran\n", "data/large": LARGE, "data/empty": "", "own": "own\n"}
SEEN = f"ran\nown\n{hashlib.sha256(LARGE).hexdigest()}  data/large\n"
LOOK = "./tool; cat own data/empty; sha256sum data/large; echo spoilt | tee tool >data/large; rm tool"


@pytest.fixture
def stages(pool):
    """Whether the pool does. It then lets go of unused files soon."""
    with pool_configured("schedd", "KEEP_DATA_CLAIM_IDLE = 10"):
        yield condor.version() >= (25, 14)


def submit(pool, stages, count, script=LOOK, common="tool, data", files=FILES, **options):
    if stages:
        lists = f"transfer_common_input = {common}\ntransfer_input_files = own"
    else:
        lists = f'My.CommonInputFiles = "{common}"\ntransfer_input_files = own, {common}'
    return pool.submit_many(
        count, lists, script=script, files=files, output="out$(Process)", request_disk=10240, **options
    )


def outputs(pool, jobs):
    assert [end.get("ReturnValue") for end in pool.wait_for_all(jobs)] == [0] * len(jobs)
    return [job.read("out" + job.id.partition(".")[2]) for job in jobs]


def stagings(node):
    return node.log.read_text().count("of common input")


def until(gate):
    return f"until [ -e {gate} ]; do sleep 0.2; done"


def assert_nothing_is_left(node):
    def staging_shadows():
        return [pid for pid, _, arguments in condor.processes() if "--cxfer=staging" in arguments]

    faults.wait_for_none(staging_shadows, "shadows that stage")
    faults.assert_nothing_leaks(node)


def test_it_crosses_once_for_each_cluster_and_each_job_has_its_copy(pool, stages):
    node = faults.start(pool, NUM_CPUS=3)
    jobs = submit(pool, stages, 6)
    others = {
        user: submit(pool, stages, 2, "cat tool", files=FILES | {"tool": user}, user=user)
        for user in ("submitter", "colleague")
    }
    assert outputs(pool, jobs) == [SEEN] * 6
    for user, theirs in others.items():
        assert outputs(pool, theirs) == [user] * 2
    assert stagings(node) == (3 if stages else 0)
    assert {job.wait()["ReceivedBytes"] < len(LARGE) for job in jobs} == {stages}
    assert_nothing_is_left(node)


def test_static_slots_and_nodes_that_forbid_it_get_it_with_each_job(pool, stages):
    for knobs in {"NUM_SLOTS_TYPE_1": 2, "SLOT_TYPE_1": "cpus=1"}, {"FORBID_COMMON_FILE_TRANSFER": True}:
        node = pool.start_agent(NUM_CPUS=2, **knobs)
        assert outputs(pool, submit(pool, stages, 2, on=node)) == [SEEN] * 2
        assert stagings(node) == 0


def test_a_missing_file_holds_the_jobs_and_is_named(pool, stages):
    node = faults.start(pool, NUM_CPUS=2)
    jobs = submit(pool, stages, 2, common="tool, absent", skip_filechecks=True)
    for end in pool.wait_for_all(jobs):
        assert "absent" in end["HoldReason"] and end["HoldReasonCode"] == 13
    assert "started as" not in node.log_text()
    assert_nothing_is_left(node)


def test_jobs_go_on_after_a_restart_and_a_removal(pool, stages):
    node = faults.start(pool, NUM_CPUS=2)
    gate = pool.new_folder() / "open"
    jobs = submit(pool, stages, 5, f"{until(gate)}; {LOOK}")
    wait_until(lambda: sum(bool(job.events("Execute")) for job in jobs) == 2, "two jobs to run", 90)
    with faults.agent_stopped(node, signal.SIGKILL):
        pass
    removed = next(job for job in jobs if job.events("Execute"))
    removed.command("condor_rm")
    removed.wait_for("JobAborted")
    jobs.remove(removed)
    gate.touch()
    assert outputs(pool, jobs) == [SEEN] * 4
    assert stagings(node) == (2 if stages else 0) and node.log.read_text().count("started as") == 5
    shadow_log = (condor.pool_folder() / "log/ShadowLog").read_text()
    assert not re.search(rf"\({removed.id.partition('.')[0]}\.-\d+\).*(rejected our|to locate)", shadow_log)
    assert_nothing_is_left(node)


def test_a_removal_during_the_transfer_leaves_nothing(pool, stages):
    node = faults.start(pool, NUM_CPUS=2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(90)
        jobs = submit(pool, stages, 2, common=f"tool, http://127.0.0.1:{silent.getsockname()[1]}/slow")
        with silent.accept()[0]:
            pool.schedd.tool("condor_rm", jobs[0].id.partition(".")[0])
            faults.wait_for_none(pool.queue, "jobs")
            assert_nothing_is_left(node)
    assert "started as" not in node.log_text()
