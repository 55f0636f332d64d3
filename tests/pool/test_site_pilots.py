"""How a pilot starts, where its connections come from, and how it ends."""

import os
import re
import socket
import subprocess

import pytest

from tests.pool.test_site_policies import pool_configured
from tests.support import BINARY, wait_until


def ports_used_at(address):
    """By TCP connections, closed ones too, which whichever side closed first remembers."""
    listed = subprocess.check_output(["ss", "-Htn", "state", "connected"], text=True)
    return {int(port) for port in re.findall(rf"{re.escape(address)}:(\d+)", listed)}


# Each job has two transfers. In the second case they outnumber the ports.
@pytest.mark.parametrize(("prefix", "highest", "at_least"), [("", 29999, 8), ("OUT_", 23007, 1)])
def test_connections_come_from_the_sites_address_and_ports(pool, prefix, highest, at_least):
    address = f"127.0.0.{7 + len(prefix)}"
    ports = {"LOWPORT": 22000, "HIGHPORT": 22009} | {f"{prefix}LOWPORT": 23000, f"{prefix}HIGHPORT": highest}
    with socket.create_server((address, 23000)):
        node = pool.start_agent(NETWORK_INTERFACE=address, BIND_ALL_INTERFACES=False, **ports)
        jobs = pool.submit_many(5, script="cat data", files={"data": "x"}, transfer_input_files="data")
        for job in jobs:
            job.succeeds()
        assert jobs[0].read("out") == "x"  # they all write this one, so it is whole only now
    used = ports_used_at(address) - {node.port}
    assert len(used) >= at_least and used <= set(range(23001, highest + 1))


def test_a_range_without_a_free_port_is_named(pool):
    with socket.create_server(("127.0.0.1", 23100)):
        node = pool.add_agent(OUT_LOWPORT=23100, OUT_HIGHPORT=23100).serve(wait=False)
        node.wait_for_log("no port from 23100 to 23100 is free")


def test_a_pool_that_takes_the_nodes_word_is_joined_but_no_tools_word_is_taken(pool):
    collector = "COLLECTOR.SEC_DEFAULT_AUTHENTICATION_METHODS = FS IDTOKENS CLAIMTOBE"
    with pool_configured("collector", collector):
        node = pool.start_agent(SEC_DEFAULT_AUTHENTICATION_METHODS="CLAIMTOBE", ALLOW_ADMINISTRATOR="*")
        slot = node.slots()[0]
        assert (slot["AuthenticationMethod"], slot["AuthenticatedIdentity"]) == (
            "CLAIMTOBE",
            "condor@localhost",
        )
        pool.submit(script="true").succeeds()
    claiming = {"_condor_SEC_CLIENT_AUTHENTICATION_METHODS": "CLAIMTOBE"}
    ping = ("condor_ping", "-address", slot["MyAddress"], "ADMINISTRATOR")
    assert pool.tool(*ping, user="submitter", env=claiming, check=False).returncode != 0


def test_a_master_goes_to_the_background_with_folders_of_its_own_until_it_is_stopped(pool):
    node = pool.add_agent(RUN=None, STARTD_NAME=None, EXECUTE=None)
    node.configure(LOCAL_DIR=node.folder)
    master, pid_file = node.folder / "condor_master", node.folder / "pid"
    master.symlink_to(BINARY)
    with node.log.open("a") as log:
        subprocess.run(
            [master, "-dyn", "-pidfile", pid_file], env=node.env, stdout=log, stderr=log, check=True
        )
    pid = wait_until(lambda: pid_file.exists() and pid_file.read_text().strip(), "the pid file")
    try:
        job = pool.submit('+ProjectName = "survey"', script="pwd; grep ^RemoteProject $_CONDOR_MACHINE_AD")
        folder, project = job.succeeds().splitlines()
        assert re.fullmatch(rf"{node.folder}/execute-.+-{pid}/job-.*", folder)
        assert project == 'RemoteProject = "survey"'
        assert f"@{pid}@" in node.slots()[0]["Name"]
    finally:
        subprocess.run([master, "-k", pid_file], env=node.env, check=True, timeout=60)
    assert not os.path.exists(f"/proc/{pid}/cwd")


def test_a_pilot_without_a_claim_leaves(pool):
    node = pool.add_agent(STARTD_NOCLAIM_SHUTDOWN=1, POLLING_INTERVAL=1).serve(wait=False)
    assert node.process.wait(timeout=60) == 0
    assert "STARTD_NOCLAIM_SHUTDOWN" in node.log_text()


@pytest.mark.parametrize(
    ("knob", "value", "saved"), [("DaemonStopTime", 1, True), ("MASTER.DAEMON_SHUTDOWN_FAST", True, False)]
)
def test_a_pilot_that_is_out_of_time_gives_its_job_back(pool, knob, value, saved):
    node = pool.start_agent(POLLING_INTERVAL=1)
    marks = pool.new_folder()
    job = pool.submit(script=f"trap 'touch {marks}/saved; exit' TERM; touch {marks}/ready; sleep 600 & wait")
    wait_until((marks / "ready").exists, "the job to start")
    node.configure(**{knob: value})
    node("reconfig")
    assert node.process.wait(timeout=60) == 0
    job.wait_for("JobEvicted")
    assert (marks / "saved").exists() == saved
