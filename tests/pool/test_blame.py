"""A broken node holds no job, one job closes no node, and finished work is kept."""

import os
import signal
import subprocess
import time

from tests.pool import faults
from tests.pool.scenarios import Scenarios
from tests.pool.staged_jobs import stage
from tests.support import wait_until

scenario = Scenarios()
WRAPPER = '#!/bin/sh\nexec "$@"\n'
AS_SLOT_USER = {"STARTER_ALLOW_RUNAS_OWNER": False}


def fault_of(node):
    return node.slots("PartitionableSlot")[0].get("NodeFault")


def wait_for_return(job):
    """It comes back to its queue, without a hold."""
    job.wait_for("RemoteError")
    wait_until(lambda: job.ad()["JobStatus"] == 1, "the job to be idle", interval=0.3)
    assert not job.events("JobHeld")


@scenario
def running_job_costs_the_schedd_no_keep_alives(pool):
    """Updates come each third of the lease and a keep-alive after half, so a stall may last a sixth."""
    node = faults.start(pool, STARTD_DEBUG="D_FULLDEBUG")
    (job,) = stage(pool, "running", job_lease_duration=36)
    before = node.log_text().count("asks the schedd")
    time.sleep(22)
    assert node.log_text().count("asks the schedd") == before
    with faults.process_stopped(job.job.shadow_pid()):
        wait_until(lambda: node.log_text().count("asks the schedd") > before, "a keep-alive", interval=0.3)
    job.assert_completes()


@scenario
def missing_slot_account_closes_the_node_before_its_first_ad(pool):
    node = faults.start(pool, NOBODY_SLOT_USER="ghost", **AS_SLOT_USER)
    assert 'no account "ghost"' in fault_of(node)
    assert 'no account "ghost"' in node("doctor", status=None).stdout
    assert 'startd_agent_fault_info{reason="a trial job cannot start' in node("metrics").stdout
    job = pool.submit(script="id -un")
    wait_until(lambda: job.ad().get("LastRejMatchTime"), "a negotiation", interval=0.3)
    node.configure(NOBODY_SLOT_USER="slotuser")
    node("reconfig")
    assert job.succeeds() == "slotuser\n"
    assert job.history()["NumShadowStarts"] == 1


@scenario
def account_of_a_later_slot_is_missing(pool):
    node = faults.start(pool, SLOT1_1_USER="slotuser", SLOT1_2_USER="ghost", **AS_SLOT_USER)
    (first,) = stage(pool, "running")
    second = pool.submit(script="true")
    wait_for_return(second)
    assert 'no account "ghost"' in wait_until(lambda: fault_of(node), "a fault", interval=0.3)
    node.configure(SLOT1_2_USER="slotuser")
    node("reconfig")
    second.succeeds()
    first.assert_completes()


@scenario
def wrapper_vanishes_and_returns(pool):
    wrapper = pool.new_folder({"wrapper": WRAPPER}) / "wrapper"
    node = faults.start(pool, USER_JOB_WRAPPER=wrapper)
    assert fault_of(node) is None
    away = wrapper.rename(wrapper.with_name("away"))
    job = pool.submit(script="echo ran")
    wait_for_return(job)
    assert str(wrapper) in wait_until(lambda: fault_of(node), "a fault", interval=0.3)
    away.rename(wrapper)
    assert job.succeeds(timeout=120) == "ran\n"


@scenario
def reconfiguration_tests_the_node_and_a_wrapper_may_reject_the_trial(pool):
    picky = '#!/bin/sh\ngrep -q ClusterId "$_CONDOR_JOB_AD" || exit 1\nexec "$@"\n'
    folder = pool.new_folder({"picky": picky, "broken": "#!/bin/no-such-shell\n"})
    node = faults.start(pool, USER_JOB_WRAPPER=folder / "picky")
    assert pool.submit(script="echo ran").succeeds() == "ran\n"
    node.configure(USER_JOB_WRAPPER=folder / "broken")
    node("reconfig")
    assert "/bin/no-such-shell" in wait_until(lambda: fault_of(node), "a fault", interval=0.3)


@scenario
def owner_without_an_account_is_turned_away(pool):
    # The daemon's own account is one that no job may have.
    node = faults.start(pool, CONDOR_IDS="{0}.{0}".format(os.stat(pool.new_folder(user="colleague")).st_uid))
    stranger = pool.submit(script="true", user="colleague")
    wait_for_return(stranger)
    (slot,) = wait_until(
        lambda: node.slots("PartitionableSlot && size(UsersWithoutAccount) == 1"), "the list"
    )
    assert slot["UsersWithoutAccount"] == ["colleague@localhost"] and "NodeFault" not in slot
    pool.submit(script="true").succeeds()
    pool.submit(script="true", user="colleague", run_as_owner=False).succeeds()
    assert stranger.ad()["JobStatus"] == 1 and len(stranger.events("RemoteError")) <= 2


@scenario
def execute_without_programs_holds_no_job(pool):
    node = pool.add_agent(**faults.ROOMY)
    faults.mount_small_disk(node.execute, "64m,noexec")
    faults.serve(node)
    job = pool.submit(script="true")
    wait_for_return(job)
    assert "mounted noexec" in wait_until(lambda: fault_of(node), "a fault", interval=0.3)
    subprocess.run(["mount", "-o", "remount,exec", node.execute], check=True)
    job.succeeds(timeout=120)


@scenario
def slot_type_has_a_wrapper_of_its_own(pool):
    refusing = pool.new_folder({"w": '#!/bin/sh\necho not here >"$_CONDOR_WRAPPER_ERROR_FILE"\n'}) / "w"
    types = {"SLOT_TYPE_1": "100%", "SLOT_TYPE_1_PARTITIONABLE": True, "NUM_SLOTS_TYPE_1": 1}
    node = faults.start(pool, **types, **{"SLOT_TYPE_1.USER_JOB_WRAPPER": "/no/such/wrapper"})
    assert "/no/such/wrapper" in fault_of(node)
    node.configure(**{"SLOT_TYPE_1.USER_JOB_WRAPPER": refusing})
    node("reconfig")
    job = pool.submit(script="true", should_transfer_files="NO")
    assert "not here" in job.wait_for("RemoteError")["ErrorMsg"]
    job.command("condor_rm")


@scenario
def full_disk_under_output_in_place_holds_only_that_job(pool):
    node = faults.start(pool)
    disk = pool.folder / "home"
    faults.mount_small_disk(disk, "1m,nr_inodes=2")
    disk.chmod(0o777)
    job = pool.submit(script="true", should_transfer_files="NO", output=disk / "out", hold=True)
    (disk / "out").unlink(missing_ok=True)
    (disk / "other").touch()
    job.command("condor_release")
    hold = wait_until(
        lambda: [event for event in job.events("JobHeld") if event["HoldReasonCode"] == 7], "a hold"
    )
    assert hold[0]["HoldReasonSubCode"] == 28
    assert "takes no jobs" not in node.log_text()


@scenario
def finished_work_outlasts_a_shortage_of_descriptors(pool):
    node = faults.start(pool)
    (job,) = stage(pool, "running")
    with faults.out_of_descriptors(faults.daemon_pid(node)):
        job.exit_now()
        wait_until(lambda: node.log_text().count("trying again") > 6, "seven attempts", interval=0.3)
    job.assert_completes()


@scenario
def suspended_job_whose_supervisor_dies_runs_again(pool):
    node = faults.start(pool)
    (job,) = stage(pool, "running")
    job.job.suspend()
    faults.kill(faults.supervisors(node)[0])
    job.job.wait_for("Execute", count=2)
    job.assert_completes(starts=2)


def order_while_away(pool, tool):
    node = faults.start(pool)
    (job,) = stage(pool, "running")
    with faults.agent_stopped(node, signal.SIGTERM):
        job.job.command(tool)
        time.sleep(13)  # its shadow tries three times, and then sleeps out the lease
    faults.wait_for_none(node.sandboxes, "sandboxes", timeout=90)


@scenario
def job_removed_while_the_agent_is_away_ends(pool):
    order_while_away(pool, "condor_rm")


@scenario
def job_held_while_the_agent_is_away_ends(pool):
    order_while_away(pool, "condor_hold")


outcomes, test_blame = scenario.fixture_and_test()
