"""A restart or a reconfiguration changes nothing that it was not asked to."""

import json
import os
import shutil
import signal

import pytest

from tests.pool import faults
from tests.pool.running import Gates
from tests.pool.staged_jobs import StagedJob
from tests.support import wait_until

BALLAST = "head -c 30M /dev/zero >ballast"


def first_slot(node):
    return json.loads(node("status", "--json").stdout)[0]


def restart(node):
    with faults.agent_stopped(node, signal.SIGTERM):
        pass


def wait_for_fault(node, text):
    wait_until(lambda: any(text in slot.get("NodeFault", "") for slot in node.slots()), text, interval=0.3)
    assert first_slot(node)["Requirements"] is False


def test_a_daemon_that_dies_before_the_keeper_has_heard_from_it_gets_a_successor(pool):
    gates = Gates(pool)
    script = f"#!/bin/sh\n{gates.prologue}gate inventory; echo DetectedCards = 2\n"
    node = pool.add_agent(MACHINE_RESOURCE_INVENTORY_Cards=pool.new_folder({"cards": script}) / "cards")
    node.serve(wait=False)
    gates.reached("inventory")
    with faults.process_stopped(node.process.pid):
        gates.open("inventory")
        first = faults.wait_for_daemon(node)
        faults.kill(first)
        wait_until(lambda: "State:\tZ" in faults.read_proc(first, "status"), "the daemon to die")
    faults.wait_for_daemon(node, other_than=first)


def test_the_files_of_running_jobs_do_not_shrink_the_disk(pool):
    node = pool.add_agent(**faults.ROOMY, SLOT_TYPE_1="cpus=1, disk=40M", NUM_SLOTS_TYPE_1=2)
    faults.mount_small_disk(node.execute, "100m")
    size = first_slot(node.serve())["TotalDisk"]
    job = StagedJob(pool, prologue=BALLAST, request_disk="35M").reach_stage()
    node("reconfig")
    assert first_slot(node)["TotalDisk"] == size
    restart(node)
    assert (first_slot(node)["TotalDisk"], first_slot(node).get("NodeFault")) == (size, None)
    job.assert_completes()


def test_the_room_that_a_sandbox_leaves_is_advertised_at_once(pool):
    node = pool.add_agent(**faults.ROOMY | {"UPDATE_INTERVAL": 3600})
    faults.mount_small_disk(node.execute, "50m")
    node.serve()
    job = StagedJob(pool, prologue=BALLAST, request_disk="31M").reach_stage()
    node("reconfig")
    job.assert_completes()
    assert pool.submit(script="echo fits", request_disk="40M").succeeds() == "fits\n"


def test_room_that_comes_back_in_small_steps_is_advertised_too(pool):
    node = pool.add_agent(**faults.ROOMY | {"UPDATE_INTERVAL": 3600, "RESERVED_DISK": 0})
    faults.mount_small_disk(node.execute, "100m")
    node.serve()

    def leave_free(mib):
        with (node.execute / ".ballast").open("ab") as file:
            file.truncate((100 - mib) << 20)
            os.posix_fallocate(file.fileno(), 0, (100 - mib) << 20)
        wait_until(lambda: abs(first_slot(node)["Disk"] - (mib << 10)) < 200, "a reading", interval=0.2)

    def offers(mib):
        return abs(node.slots()[0]["Disk"] - (mib << 10)) < 200

    leave_free(80)
    node("drain")
    node("resume")
    wait_until(lambda: offers(80), "the smaller disk", interval=0.2)
    leave_free(82)
    leave_free(84)
    wait_until(lambda: offers(84), "the larger disk", interval=0.2)


@pytest.mark.parametrize(
    ("knobs", "reason"),
    [
        ({"SLOT_TYPE_1": "cpus=33", "NUM_SLOTS_TYPE_1": 1}, "does not fit"),
        ({"MACHINE_RESOURCE_INVENTORY_Cards": "/no/such/script"}, "/no/such/script"),
    ],
)
def test_jobs_are_taken_over_although_the_slots_cannot_be_made(pool, knobs, reason):
    node = faults.start(pool)
    job = StagedJob(pool).reach_stage()
    node.configure(**knobs)
    restart(node)
    wait_for_fault(node, reason)
    assert reason in node("run", "--no-wait", "--", "true", status=125).stderr
    job.assert_completes()
    node.configure(**dict.fromkeys(knobs))
    node("reconfig")
    assert "NodeFault" not in first_slot(node)
    assert first_slot(node)["TotalSlotCpus"] == 32


def test_jobs_are_taken_over_while_an_inventory_script_hangs(pool):
    gate = pool.folder / "gate"
    script = f"#!/bin/sh\nuntil [ -e {gate} ]; do sleep 0.2; done; echo DetectedCards = 2\n"
    gate.touch()
    node = faults.start(pool, MACHINE_RESOURCE_INVENTORY_Cards=pool.new_folder({"cards": script}) / "cards")
    job = StagedJob(pool, request_Cards=1).reach_stage()
    gate.unlink()
    restart(node)
    wait_for_fault(node, "has not answered")
    gate.touch()
    wait_until(lambda: "NodeFault" not in first_slot(node), "the node to open by itself", interval=0.3)
    assert first_slot(node)["Cards"] == 1
    job.assert_completes()


def test_a_script_that_fails_does_not_cost_the_devices_that_jobs_hold(pool):
    answer = pool.folder / "answer"
    answer.write_text("DetectedCards = 2\n")
    node = faults.start(pool, MACHINE_RESOURCE_INVENTORY_Cards=f"/bin/cat {answer}")
    job = StagedJob(pool, request_Cards=1).reach_stage()
    answer.unlink()
    assert "no Cards can be found" in node("reconfig", status=1).stderr
    restart(node)
    wait_for_fault(node, "no Cards can be found")
    answer.write_text("DetectedCards = 2\n")
    wait_until(lambda: first_slot(node).get("Cards") == 1, "the other card", interval=0.3)
    job.assert_completes()


def test_jobs_are_taken_over_although_execute_cannot_be_made(pool):
    node = faults.start(pool)
    job = StagedJob(pool).reach_stage()
    node.configure(EXECUTE=node.config / "below-a-file")
    restart(node)
    wait_for_fault(node, "below-a-file")
    job.assert_completes()


def test_health_attributes_are_remembered_and_a_new_script_is_waited_for(pool):
    gate = pool.folder / "gate"
    gate.touch()

    def script(name):
        wait = f"until [ -e {gate} ]; do sleep 0.2; done"
        knobs = {"EXECUTABLE": "/bin/sh", "PERIOD": "1h", "ARGS": f"\"-c '{wait}; echo {name} = true'\""}
        return {f"STARTD_CRON_{name}_{knob}": value for knob, value in knobs.items()}

    node = faults.start(
        pool, STARTD_CRON_JOBLIST="Well", **script("Well"), START="Well =?= true", PREEMPT="Well =!= true"
    )
    job = StagedJob(pool).reach_stage()
    gate.unlink()
    restart(node)
    assert first_slot(node)["Well"] is True
    assert first_slot(node)["Requirements"] is not False

    node.configure(STARTD_CRON_JOBLIST="Well Cool", **script("Cool"), PREEMPT="Cool =!= true")
    node("reconfig")
    assert first_slot(node)["Requirements"] is False
    gate.touch()
    wait_until(lambda: first_slot(node).get("Cool"), "the new attribute", interval=0.2)
    job.assert_completes()


def test_jobs_are_found_after_a_change_of_run(pool):
    node = faults.start(pool)
    job = StagedJob(pool).reach_stage()
    assert node.stop(signal.SIGTERM) == 0
    other = node.folder / "other-run"
    node.env["_CONDOR_RUN"] = str(other)
    node.serve()
    assert first_slot(node)["Cpus"] == 31
    job.assert_completes()

    faults.wait_for_none(lambda: faults.footprint(node), "leftovers")
    assert node.stop(signal.SIGTERM) == 0
    node.run = other
    job = StagedJob(pool)
    node.serve()
    job.reach_stage()
    assert list(other.glob("jobs/slot*.job"))
    job.assert_completes()


def test_no_job_runs_on_once_run_is_removed_and_the_daemon_gone(pool):
    node = faults.start(pool)
    StagedJob(pool).reach_stage()
    faults.wait_for_trials(node)
    assert node.stop(signal.SIGTERM) == 0
    shutil.rmtree(node.run)
    faults.wait_for_none(lambda: faults.job_processes(node) or node.sandboxes(), "orphans")


def test_a_daemon_whose_run_is_removed_finishes_its_jobs_and_makes_another(pool):
    node = faults.start(pool)
    job = StagedJob(pool).reach_stage()
    faults.wait_for_trials(node)
    with faults.process_stopped(faults.daemon_pid(node)):  # or it may store a record meanwhile
        shutil.rmtree(node.run)
    node.wait_for_log("the RUN folder has been removed")
    job.assert_completes()
    wait_until((node.run / "agent.sock").exists, "a new RUN", interval=0.3)
    assert pool.submit(script="echo again").succeeds() == "again\n"


def test_a_stopped_daemon_starts_the_lease(pool):
    node = faults.start(pool)
    # As a sum, since condor_submit raises a number below 20.
    job = StagedJob(pool, job_lease_duration="4 + 4").reach_stage()
    with faults.process_stopped(faults.daemon_pid(node)):
        faults.wait_for_none(lambda: faults.job_processes(node), "job past its lease")
    job.assert_completes(starts=2)


def test_the_last_disk_usage_is_that_of_the_end(pool):
    faults.start(pool)
    job = pool.submit(
        script="mkdir many; cd many; seq 5000 | xargs touch; mkdir last; head -c 3M /dev/zero >last/file",
        request_disk="10M",
    )
    job.succeeds()
    assert job.history()["ScratchDirFileCount"] > 5000
    assert job.history()["DiskUsage"] >= 3072
