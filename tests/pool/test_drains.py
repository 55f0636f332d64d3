"""Drains with a deadline or without evictions, and orders that last."""

import json
import shutil
import signal

from tests.pool import faults
from tests.pool.test_policy import administer, local_tools, wait_for_slot
from tests.pool.test_why import ended, remedies, why
from tests.support import wait_until


def reboot(node):
    """As far as the agent can tell: its jobs and RUN are gone."""
    node.stop()
    faults.wait_for_none(lambda: list((node.run / "jobs").iterdir()), "supervisors that still clean up")
    shutil.rmtree(node.run)
    node.serve(wait=False)
    wait_until(lambda: node("status", status=None).returncode == 0, "the daemon")


def test_a_drain_with_a_deadline_takes_what_fits_and_evicts_the_rest(pool):
    node = pool.start_agent(NUM_CPUS=4, START="TARGET.Banned =!= true")
    old = pool.submit(script="sleep 600")
    stubborn = pool.submit(script="trap '' TERM; while :; do sleep 1; done")
    for job in old, stubborn:
        job.wait_for("Execute")
    said = json.loads(node("drain", "--until", "+2h", "--json").stdout)
    assert {job["JobId"]: job["GoneBy"] for job in said["WaitsFor"]} == dict.fromkeys(
        (old.id, stubborn.id), said["DrainDeadline"]
    )
    unfit = [
        pool.submit(script="true"),
        pool.submit(script="true", allowed_execute_duration=8000),
        pool.submit(script="true", allowed_execute_duration=60, checkpoint_exit_code=85),
        pool.submit("My.Banned = true", script="true", allowed_job_duration=60),
    ]
    for stated in ("allowed_execute_duration", "allowed_job_duration"):
        pool.submit(script="true", **{stated: 600}).succeeds()
    assert not any(job.events("Execute") for job in unfit) and not old.events("JobEvicted")
    assert "allowed_execute_duration below" in remedies(why(node, unfit[0].id))

    assert "The drain is changed" in node("drain", "--until", "+6s").stdout
    node.stop(signal.SIGTERM)
    node.serve()
    assert [(ended(node, job)["Cause"], ended(node, job)["EndedBy"]) for job in (old, stubborn)] == [
        ("drain", "local user root")
    ] * 2
    assert ended(node, stubborn)["ExitSignal"] == signal.SIGKILL
    wait_for_slot(node, "Drained", "Idle")


def test_a_deadline_holds_again_when_the_clock_is_set_back(pool):
    clock = faults.Clock(pool.folder)
    node = pool.add_agent()
    node.env |= clock.env
    # The pool keeps the true time, by which the deadline is still ahead.
    clock.step_to(3600)
    node.serve()
    node("drain", "--until", "+2s")
    wait_for_slot(node, "Drained", "Idle")
    clock.step_to(0)
    job = pool.submit(script="sleep 600", allowed_job_duration=1000)
    job.wait_for("Execute")
    clock.step_to(3600)
    assert ended(node, job)["Cause"] == "drain"


def test_a_drain_that_replaces_condor_defrags_does_not_pass_for_it(pool):
    node = pool.start_agent()
    for reason, kept in (("Defrag cm", "by command"), ("fans", "fans")):
        pool.tool("condor_drain", "-reason", reason, f"slot1@{node.name}@localhost")
        node("drain", "--peaceful")
        assert json.loads(node("status", "--json").stdout)[0]["DrainReason"] == kept
        node("resume")


def test_a_peaceful_drain_evicts_nothing_and_lasts(pool):
    node = pool.start_agent(NUM_CPUS=2)
    gate = pool.new_folder() / "gate"
    job = pool.submit(script=f"until [ -e {gate} ]; do sleep 0.1; done", max_job_retirement_time=0)
    job.wait_for("Execute")
    assert f"{job.id} of submitter runs to its end" in node("drain", "--peaceful", "--reason", "fans").stdout
    later = pool.submit(script="true")
    node.stop(signal.SIGTERM)
    node.serve()
    wait_for_slot(node, "Claimed", "Retiring")
    gate.touch()
    job.succeeds()
    assert not job.events("JobEvicted")

    reboot(node)
    assert wait_for_slot(node, "Drained", "Idle")["DrainReason"] == "fans"
    assert not later.events("Execute")
    assert node("resume").stdout == "The drain is ended.\n"
    later.succeeds()
    reboot(node)
    assert "DRAINING" not in node("status").stdout


def test_condor_off_lasts_until_condor_on(pool):
    node = pool.start_agent(**local_tools(pool))
    administer(pool, node, "condor_off", "-startd")
    wait_until(lambda: not node.slots(), "the slots to be withdrawn")
    reboot(node)
    assert "OFF: switched off by " in node("status").stdout
    wait_until(lambda: pool.status("-master", "-constraint", "STARTD_StartTime == 0"), "the master's ad")
    assert not node.slots()
    wait_until(
        lambda: administer(pool, node, "condor_on", check=False) and node.slots(), "the slots", interval=0.5
    )
    reboot(node)
    pool.submit(script="true").succeeds()
