"""What the collector hears of a node, and how the node reaches it."""

import signal
import socket
import subprocess

import pytest

from tests.pool import condor, faults
from tests.support import wait_until


def test_the_node_shows_in_condor_status_and_is_withdrawn_when_it_stops(pool):
    node = pool.start_agent(NUM_CPUS=4, MEMORY=4000, RUNBENCHMARKS="LastBenchmark == 0")
    (slot,) = wait_until(lambda: node.slots("KFlops > 0"), "the benchmark")
    assert (slot["State"], slot["Activity"], slot["Cpus"], slot["Memory"]) == ("Unclaimed", "Idle", 4, 4000)
    assert slot["Name"] in pool.tool("condor_status").stdout
    master = f'Name == "{node.name}@localhost"'
    wait_until(lambda: pool.status("-master", "-constraint", master), "the master ad")

    assert node.stop(signal.SIGTERM) == 0
    wait_until(lambda: not node.slots(), "the slot to be withdrawn")
    wait_until(lambda: not pool.status("-master", "-constraint", master), "the master ad to be withdrawn")


def test_a_dynamic_slot_is_advertised_at_once_and_withdrawn_with_its_claim(pool):
    node = pool.start_agent(NUM_CPUS=4, MEMORY=4000, UPDATE_INTERVAL=3600)
    job = pool.submit(script="sleep 600", request_cpus=2, request_memory=100, request_disk=1500)
    (busy,) = wait_until(lambda: node.slots('Activity == "Busy"'), "the busy slot")
    assert (busy["Cpus"], busy["Memory"], busy["Disk"]) == (2, 128, 2048)
    assert (busy["JobId"], busy["RemoteUser"]) == (job.id, "submitter@localhost")
    (parent,) = wait_until(lambda: node.slots('member("Busy", ChildActivity)'), "the parent's roll-up")
    assert (parent["Cpus"], parent["Memory"], parent["ChildCpus"]) == (2, 3872, [2])

    job.command("condor_rm")
    wait_until(lambda: [slot["Cpus"] for slot in node.slots()] == [4], "the resources to return")


def test_everything_is_sent_again_at_each_interval_and_after_a_collector_restart(pool):
    often = pool.start_agent(UPDATE_INTERVAL=1)
    seldom = pool.add_agent(UPDATE_INTERVAL=3600, RUNBENCHMARKS=False)
    faults.mount_small_disk(seldom.execute, "64m")  # room that others give back would be advertised
    seldom.serve()
    first = often.slots()[0]["UpdateSequenceNumber"]
    wait_until(lambda: often.slots(f"UpdateSequenceNumber >= {first} + 2"), "periodic updates")
    assert seldom.slots()[0]["UpdatesTotal"] <= 2

    pool.restart("collector")
    wait_until(seldom.slots, "the ads to be sent again")


@pytest.mark.parametrize("clock_step", [3600, -3600])
def test_the_slots_of_a_crashed_agent_are_withdrawn_by_the_next(pool, clock_step):
    clock = faults.Clock(pool.folder)
    node = pool.add_agent(NUM_CPUS=2, NUM_SLOTS=2)
    node.env |= clock.env
    node.serve()
    wait_until(lambda: len(node.slots()) == 2, "two slots")
    with faults.agent_stopped(node, signal.SIGKILL):
        node.configure(NUM_SLOTS=None)
        clock.step_to(clock_step)
    wait_until(lambda: [slot["Cpus"] for slot in node.slots()] == [2], "one slot")


def test_several_collectors_by_name_and_one_that_is_down(pool):
    condor.add_daemon(
        "SECOND_COLLECTOR",
        "SECOND_COLLECTOR = $(COLLECTOR)\n"
        "SECOND_COLLECTOR_ARGS = -f -p 9700 -local-name SECOND_COLLECTOR\n"
        "SECOND_COLLECTOR.USE_SHARED_PORT = false\n"
        "SECOND_COLLECTOR.COLLECTOR_LOG = $(LOG)/SecondCollectorLog\n"
        "DC_DAEMON_LIST = + SECOND_COLLECTOR SECOND_SCHEDD",
    )
    node = pool.start_agent(COLLECTOR_HOST="127.0.0.1:9701, localhost, localhost:9700")
    query = ["condor_status", "-pool", "127.0.0.1:9700", "-af", "TestNode"]
    wait_until(
        lambda: node.name in pool.tool(*query, check=False).stdout, "the second collector", interval=0.3
    )
    (complaint,) = {line[20:] for line in node.log_text().splitlines() if "9701" in line}
    assert "COLLECTOR_HOST" in complaint or "CONDOR_HOST" in complaint
    assert pool.submit(script="echo ok").succeeds() == "ok\n"


def test_a_node_behind_a_broker_runs_jobs_with_its_port_unreachable(pool):
    # Nothing answers at the forwarding host, so every connection has to come through the broker.
    node = pool.start_agent(
        CCB_ADDRESS="$(COLLECTOR_HOST)", PRIVATE_NETWORK_NAME="behind-nat", TCP_FORWARDING_HOST="127.0.0.99"
    )
    (slot,) = node.slots()
    assert "CCBID=" in slot["MyAddress"]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.99", node.port))
    job = pool.submit(script="cat data", files={"data": "through the broker"}, transfer_input_files="data")
    assert job.succeeds() == "through the broker"


def test_a_wrong_token_is_explained_and_a_right_one_is_picked_up(pool):
    node = pool.add_agent()
    good = (node.tokens / "startd").read_text()
    header, payload, signature = good.strip().split(".")
    (node.tokens / "startd").write_text(f"{header}.{payload}.{signature[::-1]}\n")
    node.serve(wait=False)
    node.wait_for_log("condor_token_create")
    assert signature[::-1] not in node.log_text()

    (node.tokens / "startd").write_text(good)
    wait_until(node.slots, "the node to join without a restart")


def test_a_port_in_use_is_explained(pool):
    result = pool.add_agent(SHARED_PORT_PORT=9618)("serve", status=1)
    assert "9618" in result.stderr
    assert "SHARED_PORT_PORT" in result.stderr


def test_a_missing_condor_account_is_explained(pool, tmp_path):
    node = pool.add_agent()
    accounts = tmp_path / "passwd"
    accounts.write_text("root:x:0:0:root:/root:/bin/sh\n")
    script = 'mount --bind "$1" /etc/passwd && exec "$2" serve'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", accounts, node.binary]
    result = subprocess.run(command, env=node.env, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "useradd" in result.stderr
    assert "CONDOR_IDS" in result.stderr


def test_the_network_is_read_by_an_unprivileged_process(pool):
    node = pool.start_agent()
    listeners = subprocess.check_output(["ss", "-Hltnp", f"sport = {node.port}"], text=True)
    (daemon,) = wait_until(lambda: len(found := node.children()) == 1 and found, "the first sweep to end")
    assert listeners.count("pid=") == listeners.count(f"pid={daemon},") > 0
    with open(f"/proc/{daemon}/status") as status:
        (ids,) = [line.split()[1:] for line in status if line.startswith("Uid:")]
    assert "0" not in ids


def test_condor_status_reads_the_ads_of_dump_ad(pool):
    node = pool.add_agent(NUM_SLOTS=2, MACHINE_RESOURCE_GPUs="CUDA0 CUDA1")
    (pool.folder / "ads").write_text(node("--dump-ad", "--topology", "pack:2 core:8 pu:2").stdout)
    shown = pool.tool(
        "condor_status", "-ads", pool.folder / "ads", "-af", "SlotID", "Cpus", "AvailableGPUs[0].Id"
    )
    assert shown.stdout == "1 16 CUDA0\n2 16 CUDA1\n"
