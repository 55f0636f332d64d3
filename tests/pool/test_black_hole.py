"""A node on which everybody's jobs fail at once slows itself."""

from tests.pool.test_why import metrics
from tests.support import wait_until


def test_the_jobs_of_several_owners_slow_the_node_until_one_succeeds(pool):
    broken = pool.new_folder({"broken": ""}) / "broken"
    node = pool.start_agent(NUM_CPUS=2)
    script = f"[ ! -e {broken} ]"
    pool.wait_for_all(pool.submit_many(2, script=script, user="colleague"))
    jobs = pool.submit_many(25, script=script)
    (slot,) = wait_until(lambda: node.slots("PartitionableSlot && PausedUsers =!= undefined"), "the pause")
    assert "submitter@localhost" in slot["PausedUsers"]
    assert "of 2 owners have failed within seconds" in slot["BlackHoleSuspicion"]
    assert "SLOWED, may be a black hole" in node("status").stdout
    assert metrics(node)["black_hole"] == 1
    node.wait_for_log("the node may be a black hole")

    broken.unlink()
    assert sum(end["ReturnValue"] != 0 for end in pool.wait_for_all(jobs)) < 12
    assert metrics(node)["black_hole"] == 0


def test_a_suspected_node_tests_itself(pool):
    folder = pool.new_folder(
        {
            "wrapper": '#!/bin/sh\ngrep -q AgentTrialJob .job.ad && echo >>"${0%/*}/trials"\nexec "$@"\n',
            "trials": "",
        }
    )
    (folder / "trials").chmod(0o666)
    node = pool.start_agent(NUM_CPUS=2, USER_JOB_WRAPPER=folder / "wrapper")
    before = wait_until((folder / "trials").read_text, "the first trial")
    for user, count in (("colleague", 2), ("submitter", 3)):
        pool.wait_for_all(pool.submit_many(count, script="false", user=user))
    wait_until(lambda: (folder / "trials").read_text() != before, "another trial")
    assert "No owner is slowed any more" in node("resume").stdout
    assert metrics(node)["black_hole"] == 0


def test_one_owners_failures_change_nothing(pool):
    node = pool.start_agent(NUM_CPUS=2)
    pool.submit(script="false", user="colleague").wait()
    pool.wait_for_all(pool.submit_many(15, script="false"))
    wait_until(lambda: metrics(node)['job_failures_total{cause="exit code"}'] == 16, "the count")
    assert "black hole" not in node.log_text()


def test_a_paused_owner_evicts_nobody(pool):
    """START admits the rival only during a pause, and failing jobs bring pause after pause, each longer."""
    node = pool.start_agent(
        NUM_CPUS=2, NUM_SLOTS_TYPE_1=2, SLOT_TYPE_1="cpus=1", RANK="TARGET.Vip =?= true",
        STARTD_SLOT_ATTRS="PausedUsers",
        START="TARGET.Vip =!= true || member(TARGET.User, MY.slot2_PausedUsers) =?= true",
    )  # fmt: skip
    healthy = pool.submit(script="sleep 600", requirements="TARGET.SlotID == 1")
    healthy.wait_for("Execute")
    pool.submit("My.Vip = true", script="true", user="colleague", requirements="TARGET.SlotID == 1")
    pool.wait_for_all(pool.submit_many(3, script="false"))
    for user in "colleague", "submitter":
        pool.submit_many(8, script="false", user=user)
    refusal = "slot1: refused a claim for colleague@localhost: its owner is paused"
    wait_until(lambda: refusal in node.log_text(), "the rival's refusal", 180)
    assert not healthy.events("JobEvicted")


def test_an_access_points_faults_change_nothing(pool):
    node = pool.start_agent(NUM_CPUS=2)
    for user, fault in (
        ("colleague", {"transfer_input_files": "missing"}),
        ("submitter", {"transfer_output_remaps": '"out = /proc/missing/out"'}),
    ):
        pool.wait_for_all(pool.submit_many(3, script="touch out", user=user, **fault))
    holds = lambda: [metrics(node)[f'job_holds_total{{cause="{way}put transfer"}}'] for way in ("in", "out")]  # noqa: E731
    wait_until(lambda: holds() == [3, 3], "the counts")
    assert "black hole" not in node.log_text()
