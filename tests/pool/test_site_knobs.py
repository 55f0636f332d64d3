"""Knobs that sites and pilots rely on, with HTCondor's own daemons and tools as the peers."""

import itertools
import os
import pwd
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.pool.harness import write_files
from tests.pool.test_policy import local_tools
from tests.pool.test_site_policies import pool_configured
from tests.support import BINARY, wait_until


def slot_when(node, constraint):
    return wait_until(lambda: node.slots(constraint), constraint, interval=0.2)[0]


def address_of(node):
    return node.slots()[0]["MyAddress"]


def test_jobs_that_the_site_restricts_stay_idle_and_the_others_run(pool):
    node = pool.start_agent(
        SINGULARITY_JOB="!isUndefined(TARGET.SingularityImage)",
        STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS=True,
    )
    boxed = pool.submit('+SingularityImage = "/images/a"', script="true")
    plugged = pool.submit(script="true", files={"p": "#!/bin/sh\n"}, transfer_plugins="own=p")
    pool.submit(script="true").succeeds()
    pool.submit(script="true").succeeds()
    assert [job.ad()["JobStatus"] for job in (boxed, plugged)] == [1, 1]
    assert not boxed.events("Execute", "ShadowException") + plugged.events("Execute", "ShadowException")
    assert "the jobs that SINGULARITY_JOB applies to will not start here" in node.log_text()


def test_a_job_gets_the_knobs_of_its_slot_type_and_the_sites_transforms(pool):
    node = pool.add_agent(
        NUM_CPUS=2,
        NUM_SLOTS_TYPE_1=1,
        NUM_SLOTS_TYPE_2=1,
        JOB_INHERITS_STARTER_ENVIRONMENT="SITE_* !SITE_KEY",
        JOB_EXECUTION_TRANSFORM_NAMES="words",
        JOB_EXECUTION_TRANSFORM_words='SET Arguments "from-$(MY.Owner)"',
        **{"SLOT_TYPE_2.STARTER_JOB_ENVIRONMENT": "PART=fast", "SLOT_TYPE_2.STARTER_RLIMIT_AS": "TARGET.Cap"},
    )
    node.serve(env={"SITE_NAME": "north", "SITE_KEY": "hush", "OTHER": "x"})
    script = 'echo "$1 $SITE_NAME$SITE_KEY$OTHER $PART $(ulimit -Hv)"'
    jobs = [pool.submit("+Cap = 500", script=script, requirements=f"SlotTypeID == {n}") for n in (1, 2)]
    assert jobs[0].succeeds() == "from-submitter north  unlimited\n"
    assert jobs[1].succeeds() == "from-submitter north fast 512000\n"


def test_a_pilot_leaves_once_it_has_been_idle_after_a_job(pool):
    idle = "slot1_JobStarts > 0 && time() - slot1_ExpectedMachineGracefulDrainingCompletion > 2"
    node = pool.start_agent(
        POLLING_INTERVAL=1,
        STARTD_SLOT_ATTRS="JobStarts ExpectedMachineGracefulDrainingCompletion",
        MASTER_NAME=pool.name,
        MASTER_ATTRS="Pilot",
        Pilot=7,
        **{"STARTD.DAEMON_SHUTDOWN": idle, "MASTER.DAEMON_SHUTDOWN": "Pilot == 7 && STARTD_StartTime == 0"},
    )
    masters = lambda: pool.status("-master", "-constraint", "Pilot == 7")  # noqa: E731
    assert wait_until(masters, "the master's ad", interval=0.2)[0]["Name"].startswith(f"{pool.name}@")
    job = pool.submit(script="sleep 4")
    job.succeeds()
    assert not job.events("JobEvicted")
    assert node.process.wait(timeout=60) == 0
    assert "the master's DAEMON_SHUTDOWN" in node.log_text()


def test_a_black_hole_rule_sees_short_jobs(pool):
    node = pool.start_agent(
        UPDATE_INTERVAL=1,
        POLLING_INTERVAL=1,
        STARTD_HEALTH_EXPRS="RecentJobBusyTimeCount < 1 || RecentJobDurationAvg > 600, MonitorSelfAge >= 0",
    )
    pool.submit(script="true").succeeds()
    slot = slot_when(node, "PartitionableSlot && Healthy == 0 && HealthFactor == 0.5")
    assert slot["JobBusyTimeCount"] == 1
    assert slot["MonitorSelfResidentSetSize"] > 0
    assert "Healthy" in slot["Requirements"]


def test_a_cron_job_starts_in_the_log_folder_and_its_complaints_are_logged(pool):
    script = "#!/bin/sh\necho 'Ran = true;'; echo the disk is read-only >&2"
    node = pool.add_agent(
        STARTD_CRON_JOBLIST="a",
        STARTD_CRON_a_EXECUTABLE="./probe",
        STARTD_CRON_a_PERIOD="5min",
        STARTD_CRON_a_PREFIX="A_",
        STARTD_CRON_AUTOPUBLISH="Always",
    )
    write_files(node.folder / "log", {"probe": script})
    assert slot_when(node.serve(), "A_Ran")["A_LastUpdate"] > 0
    node.wait_for_log("it says: the disk is read-only")


def test_an_administrator_sets_the_settable_knobs_and_attributes(pool):
    left = pool.new_folder(
        {".config.STARTD": "RUNTIME_CONFIG_ADMIN = Rack\n", ".config.STARTD.Rack": "Rack = 2\n"}
    )
    node = pool.start_agent(
        STARTD_ATTRS="Rack Open Note",
        Rack=1,
        Open=True,
        ENABLE_PERSISTENT_CONFIG=True,
        ENABLE_RUNTIME_CONFIG=True,
        PERSISTENT_CONFIG_DIR=left,
        SETTABLE_ATTRS_ADMINISTRATOR="Open, No*, NUM_CPUS, EXECUTE",
        ALLOW_ADMINISTRATOR="condor@* colleague@*",
        SEC_ENABLE_REMOTE_ADMINISTRATION=False,
        **local_tools(pool),
    )
    address = address_of(node)

    def change(*words, user="colleague"):
        tool = ("condor_config_val", "-address", address, "-startd", *words)
        return pool.tool(*tool, user=user, check=False).returncode == 0

    assert not change("-set", "Open = false", user="submitter")
    assert not any(change("-set", line) for line in ("Rack = 3", "NUM_CPUS = few", "EXECUTE = /"))
    assert change("-set", "Open = false")
    assert change("-rset", 'Note = "soon"')
    node("reconfig")
    slot_when(node, 'Rack == 2 && !Open && Note == "soon"')

    update = pool.new_folder({"ad": "Drained = 4\n"}) / "ad"
    tool = ("condor_update_machine_ad", "-name", node.slots()[0]["Name"], update)
    assert pool.tool(*tool, user="submitter", check=False).returncode != 0
    pool.tool(*tool, user="colleague")
    slot_when(node, "Drained == 4")

    node.stop()
    slot_when(node.serve(), "Rack == 2 && !Open && Note is undefined")
    assert change("-unset", "Open")
    node("reconfig")
    slot_when(node, "Open && Drained == 4")


def test_slots_are_offered_straight_to_a_schedd(pool):
    job = pool.submit(script="echo attached")
    (schedd,) = pool.status("-schedd", "-constraint", 'Name != "second@localhost"')
    node = pool.add_agent(
        # The negotiator sees the collector's copy of the ad, which the schedd's lacks this of.
        START="MY.LastHeardFrom is undefined",
        STARTD_DIRECT_ATTACH_SCHEDD_NAME=schedd["Name"],
        STARTD_DIRECT_ATTACH_INTERVAL=1,
    )
    token = pool.tool("condor_token_create", "-identity", "submitter@localhost").stdout
    (node.tokens / "startd").write_text(f"{token.strip()} # the user's own\n")
    with pool_configured("collector", "ALLOW_DAEMON = $(ALLOW_DAEMON) submitter@*"):
        node.serve()
        assert job.succeeds() == "attached\n"


def test_the_pools_password_serves_both_ways(pool):
    def password_file(text):
        scrambled = bytes(a ^ b for a, b in zip(text, itertools.cycle(b"\xde\xad\xbe\xef")))
        path = pool.new_folder({"password": scrambled}, user="root") / "password"
        path.chmod(0o600)
        return path

    right, wrong = password_file(b"sesame\0padding"), password_file(b"barley\0")
    only = {"SEC_DEFAULT_AUTHENTICATION_METHODS": "PASSWORD", "SEC_ENABLE_REMOTE_ADMINISTRATION": False}
    collector = f"""
        COLLECTOR.SEC_TOKEN_POOL_SIGNING_KEY_FILE = {os.environ["POOL_SIGNING_KEY"]}
        COLLECTOR.SEC_PASSWORD_FILE = {right}
        COLLECTOR.SEC_DEFAULT_AUTHENTICATION_METHODS = FS IDTOKENS PASSWORD
    """
    with pool_configured("collector", collector):
        node = pool.start_agent(SEC_PASSWORD_FILE=right, **only)
        stranger = pool.add_agent(SEC_PASSWORD_FILE=wrong, **only).serve(wait=False)
        stranger.wait_for_log("it rejects the password in SEC_PASSWORD_FILE")
        pool.submit(script="true", on=node).succeeds()

    def is_administrator(path):
        env = {
            "_condor_SEC_CLIENT_AUTHENTICATION_METHODS": "PASSWORD",
            "_condor_SEC_PASSWORD_FILE": str(path),
        }
        tool = ("condor_ping", "-address", address_of(node), "ADMINISTRATOR")
        return pool.tool(*tool, env=env, check=False).returncode == 0

    assert is_administrator(right)
    assert not is_administrator(wrong)
    node.wait_for_log("password: it is not ours")


@pytest.mark.parametrize("knobs", [{"DENY_CLIENT": "*/127.0.0.1"}, {"ALLOW_CLIENT": "*/*.example.org"}])
def test_a_collector_that_the_client_lists_rule_out_gets_no_ad(pool, knobs):
    node = pool.add_agent(**knobs).serve(wait=False)
    node.wait_for_log("ALLOW_CLIENT or DENY_CLIENT rules out")
    assert not node.slots()


def test_a_free_port_comes_from_the_range_and_is_kept_across_a_restart(pool):
    node = pool.add_agent(SHARED_PORT_PORT=None, USE_SHARED_PORT=False, LOWPORT=21000, HIGHPORT=21009)
    with socket.create_server(("127.0.0.1", 21000)):
        assert address_of(node.serve()).startswith("<127.0.0.1:21001")
    node.stop()
    assert address_of(node.serve()).startswith("<127.0.0.1:21001")


def test_two_pilots_of_one_user_run_as_condor_master_without_a_home(pool):
    account = pwd.getpwnam("submitter")
    pilots = []
    for number in range(2):
        folder = pool.new_folder({"tokens/pool": Path(os.environ["POOL_TOKEN"]).read_text()})
        (folder / "condor_master").symlink_to(BINARY)
        (folder / "config").write_text(
            f"""
            LOCAL_DIR = {folder}
            CONDOR_HOST = 127.0.0.1
            NETWORK_INTERFACE = 127.0.0.1
            SEC_TOKEN_DIRECTORY = $(LOCAL_DIR)/tokens
            STARTD_NAME = pilot{number}
            TestName = "{pool.name}"
            STARTD_ATTRS = TestName DaemonStopTime
            """
        )
        command = [folder / "condor_master", "-f", "-pidfile", folder / "pid", "-r", "30"]
        env = {"CONDOR_CONFIG": str(folder / "config")}
        pilots.append((folder, subprocess.Popen(command, env=env, user=account.pw_uid, group=account.pw_gid)))
    try:
        slots = lambda: pool.status("-constraint", f'TestName == "{pool.name}" && DaemonStopTime > time()')  # noqa: E731
        wait_until(lambda: len(slots()) == 2, "both pilots", interval=0.2)
        assert pool.submit(script="id -u").succeeds() == f"{account.pw_uid}\n"
        for folder, process in pilots:
            assert (folder / "pid").read_text() == f"{process.pid}\n"
            assert (folder / "run").is_dir()
        job = pool.submit(script="exec sleep 600")
        job.wait_for("Execute")
        for _, process in pilots:
            process.terminate()
        job.wait_for("JobEvicted")
    finally:
        for _, process in pilots:
            process.send_signal(signal.SIGQUIT)
            process.wait(timeout=60)
