"""A site's policy, and the administrator's tools, against the real pool."""

import signal

from tests.pool import condor
from tests.pool.running import Gates
from tests.support import wait_until


def cron_knobs(pool, **attributes):
    """Knobs for a STARTD_CRON script, and the function that changes what it prints."""
    folder = pool.new_folder({"probe": '#!/bin/sh\ncat "$1"\n'})

    def publish(**values):
        (folder / "next").write_text("".join(f"{name} = {value}\n" for name, value in values.items()))
        (folder / "next").rename(folder / "values")

    publish(**attributes)
    knobs = {
        "STARTD_CRON_JOBLIST": "probe",
        "STARTD_CRON_PROBE_EXECUTABLE": folder / "probe",
        "STARTD_CRON_PROBE_ARGS": folder / "values",
        "STARTD_CRON_PROBE_PERIOD": "1s",
        "POLLING_INTERVAL": 1,
    }
    return knobs, publish


def wait_for_slot(node, state, activity):
    constraint = f'State == "{state}" && Activity == "{activity}"'
    return wait_until(lambda: node.slots(constraint), f"{state}/{activity}", interval=0.1)[0]


def local_tools(pool):
    """The knobs that let the tools, which have a /tmp of their own here, authenticate by FS."""
    folder = pool.new_folder(user="root")
    folder.chmod(0o1777)
    # Started by root, a tool takes on the pool's condor account.
    account = (condor.pool_folder() / "log").stat()
    return {"FS_LOCAL_DIR": folder, "CONDOR_IDS": f"{account.st_uid}.{account.st_gid}"}


def administer(pool, node, tool, *args, **options):
    if tool in ("condor_on", "condor_off", "condor_restart", "condor_reconfig"):
        master = f'Name == "{node.name}@localhost"'
        wait_until(lambda: pool.status("-master", "-constraint", master), f"the ad that {tool} looks for")
    return pool.tool(tool, *args, "-name", f"{node.name}@localhost", **options)


def test_a_failing_health_check_closes_the_node(pool):
    knobs, publish = cron_knobs(pool, Healthy="false")
    node = pool.start_agent(START="Healthy =?= true", UPDATE_INTERVAL=3600, **knobs)
    other = pool.start_agent()
    job = pool.submit(script="echo ran", on=node)
    pool.submit(script="true", on=other).succeeds()  # so the negotiator has had its turn
    wait_until(lambda: node.slots("Healthy == false"), "the check's result")
    assert not job.events("Execute")
    publish(Healthy="true")
    assert job.succeeds() == "ran\n"


def test_the_owner_suspends_the_job_then_preempts_it(pool):
    knobs, publish = cron_knobs(pool, Visit=0)
    node = pool.start_agent(
        NUM_CPUS=1, NUM_SLOTS_TYPE_1=1, SLOT_TYPE_1="cpus=1", START="Visit =?= 0", IS_OWNER="START =?= false",
        WANT_SUSPEND=True, SUSPEND="Visit > 0", CONTINUE="Visit == 0", PREEMPT="Visit == 2", **knobs,
    )  # fmt: skip
    job = pool.submit(script="sleep 600")
    job.wait_for("Execute")
    publish(Visit=1)
    job.wait_for("JobSuspended")
    wait_for_slot(node, "Claimed", "Suspended")
    publish(Visit=0)
    job.wait_for("JobUnsuspended")
    publish(Visit=2)
    job.wait_for("JobEvicted")
    wait_for_slot(node, "Owner", "Idle")
    publish(Visit=0)
    job.wait_for("Execute", count=2)


def test_want_hold_holds_a_job_by_its_measured_use(pool):
    over = "(MemoryUsage ?: 0) > 20"
    pool.start_agent(
        PREEMPT=over, WANT_HOLD=over, WANT_HOLD_REASON='strcat("too big for ", Owner)', WANT_HOLD_SUBCODE=42,
        POLLING_INTERVAL=1,
    )  # fmt: skip
    job = pool.submit(script="x=$(head -c 30000000 /dev/zero | tr '\\0' x); sleep 600", request_memory=256)
    event = job.wait()
    assert (event["HoldReasonCode"], event["HoldReasonSubCode"]) == (21, 42)
    assert "too big for submitter" in event["HoldReason"]


def test_the_policy_follows_a_user_map_as_it_is_read_again(pool):
    path = pool.new_folder({"banned": "* colleague noisy\n"}) / "banned"
    reason = 'userMap("banned", TARGET.Owner)'
    node = pool.start_agent(
        STARTD_CLASSAD_USER_MAP_NAMES="banned", CLASSAD_USER_MAPFILE_banned=path, POLLING_INTERVAL=1,
        PREEMPT=f"isString({reason})", WANT_HOLD=True, WANT_HOLD_REASON=reason,
    )  # fmt: skip
    spared = pool.submit(script="sleep 600")
    spared.wait_for("Execute")
    path.write_text("* submitter\n")
    assert f"{path}: line 1" in node("reconfig", status=1).stderr
    assert "noisy" in pool.submit(script="sleep 600", user="colleague").wait_for("JobHeld")["HoldReason"]
    assert not spared.events("JobHeld")

    ask = ("condor_status", "-direct", f"<127.0.0.1:{node.port}>", "-constraint")
    assert condor.ads(*ask, 'isUndefined(userMap("banned", "colleague"))')
    assert not condor.ads(*ask, 'userMap("banned", "colleague") =?= "noisy"')

    node.stop(signal.SIGTERM)
    node.serve()
    wait_until(lambda: node.log.read_text().count(f"{path}: line 1") == 2, "the start to name the map too")
    path.write_text("* submitter greedy\n")
    node("reconfig")
    assert "greedy" in spared.wait_for("JobHeld")["HoldReason"]


def test_a_job_of_higher_rank_takes_the_slot_after_the_other_has_retired(pool):
    knobs, publish = cron_knobs(pool, Promise=600)
    node = pool.start_agent(
        NUM_CPUS=1, NUM_SLOTS_TYPE_1=1, SLOT_TYPE_1="cpus=1", RANK='Owner == "colleague"',
        MAXJOBRETIREMENTTIME="Promise", MachineMaxVacateTime=5, STARTD_CRON_AUTOPUBLISH="If_Changed", **knobs,
    )  # fmt: skip
    first = pool.submit(script="sleep 600")
    first.wait_for("Execute")
    wait_until(lambda: node.slots('Activity == "Busy" && RetirementTimeRemaining > 500'), "the promise")
    preferred = pool.submit(script="echo preferred", user="colleague")
    publish(Promise=0)
    assert preferred.succeeds() == "preferred\n"
    first.wait_for("JobEvicted")
    wait_until(lambda: node.slots("JobRankPreemptions == 1"), "the preemption to be counted")


def test_condor_drain_lets_the_job_retire_and_can_be_cancelled(pool):
    node = pool.start_agent(NUM_CPUS=2, MAXJOBRETIREMENTTIME=3600)
    name = f"slot1@{node.name}@localhost"
    gate = pool.new_folder() / "gate"
    running = pool.submit(script=f"until [ -e {gate} ]; do sleep 0.1; done")
    running.wait_for("Execute")
    assert pool.tool("condor_drain", "-check", "Cpus > 5", name, check=False).returncode != 0
    pool.tool("condor_drain", "-reason", "new kernel", name)
    assert wait_for_slot(node, "Claimed", "Retiring")["DrainReason"] == "new kernel"
    assert wait_for_slot(node, "Drained", "Retiring")["ExpectedMachineGracefulDrainingBadput"] > 3000
    waiting = pool.submit(script="true")
    gate.touch()
    running.succeeds()
    wait_for_slot(node, "Drained", "Idle")
    assert not waiting.events("Execute")
    pool.tool("condor_drain", "-cancel", name)
    waiting.succeeds()


def test_a_quick_drain_evicts_and_resumes(pool):
    node = pool.start_agent(MAXJOBRETIREMENTTIME=3600)
    job = pool.submit(script="sleep 600")
    job.wait_for("Execute")
    pool.tool("condor_drain", "-quick", "-resume-on-completion", f"slot1@{node.name}@localhost")
    job.wait_for("JobEvicted")
    job.wait_for("Execute", count=2)


def test_queries_and_vacate(pool):
    node = pool.start_agent(Rack=17, STARTD_ATTRS="Rack", **local_tools(pool))
    job = pool.submit(script="sleep 600")
    job.wait_for("Execute")
    direct = condor.ads("condor_status", "-direct", f"{node.name}@localhost")
    assert {slot["Rack"] for slot in direct} == {17}
    # From 24 on, this tool looks for the name among the slots only.
    knob = pool.tool("condor_config_val", "-startd", "-name", f"slot1@{node.name}@localhost", "Rack")
    assert knob.stdout.strip() == "17"

    administer(pool, node, "condor_vacate")
    job.wait_for("JobEvicted")
    job.wait_for("Execute", count=2)
    node("vacate", "--fast", "slot1")
    job.wait_for("JobEvicted", count=2)


def test_a_reconfiguration_keeps_jobs_and_a_broken_one_keeps_the_settings(pool):
    node = pool.start_agent(NUM_CPUS=2, Rack=1, STARTD_ATTRS="Rack")
    gate = pool.new_folder() / "gate"
    job = pool.submit(script=f"until [ -e {gate} ]; do sleep 0.1; done")
    job.wait_for("Execute")
    node.configure(NUM_CPUS=6, Rack=2)
    administer(pool, node, "condor_reconfig")
    wait_until(lambda: node.slots("PartitionableSlot && Rack == 2 && Cpus == 5"), "the new settings")

    node.configure(NUM_CPUS="lots", Rack=3)
    assert "NUM_CPUS" in node("reconfig", status=1).stderr
    node.configure(NUM_CPUS=2, SLOT_TYPE_1="cpus=3", NUM_SLOTS_TYPE_1=1)
    node.process.send_signal(signal.SIGHUP)
    wait_until(lambda: node.log.read_text().count("kept the old configuration") == 2, "the second refusal")
    assert not node.slots("Rack == 3")
    gate.touch()
    job.succeeds()
    assert len(job.events("Execute", "JobDisconnected")) == 1


def test_off_peacefully_and_on_again(pool):
    node = pool.start_agent(**local_tools(pool))
    gate = pool.new_folder() / "gate"
    job = pool.submit(script=f"until [ -e {gate} ]; do sleep 0.1; done")
    job.wait_for("Execute")
    # Without -startd, the tool gives up on a host that has no schedd.
    administer(pool, node, "condor_off", "-startd", "-peaceful")
    wait_for_slot(node, "Claimed", "Retiring")
    gate.touch()
    job.succeeds()
    wait_until(lambda: not node.slots(), "the slots to be withdrawn")

    administer(pool, node, "condor_on")
    evicted = pool.submit(script="sleep 600")
    evicted.wait_for("Execute")
    administer(pool, node, "condor_off", "-master")
    evicted.wait_for("JobEvicted")
    assert node.process.wait(timeout=60) == 0
    assert wait_until(lambda: not node.sandboxes(), "the sandbox to be removed")


def test_condor_restart_keeps_the_job(pool):
    node = pool.start_agent()
    gate = pool.new_folder() / "gate"
    job = pool.submit(script=f"until [ -e {gate} ]; do sleep 0.1; done; echo once")
    job.wait_for("Execute")
    administer(pool, node, "condor_restart")
    node.wait_for_log("took over 1 claim")
    gate.touch()
    assert job.succeeds() == "once\n"
    assert len(job.events("Execute")) == 1


def test_an_eviction_in_precmd_holds_no_job(pool):
    pool.start_agent(STARTER_ALLOW_JOB_PRE_AND_POST_CMD=True)
    gates = Gates(pool)
    job = pool.submit(
        '+PreCmd = "pre"\n+SuccessPreExitCode = 0',
        script="echo ran",
        files={"pre": f"#!/bin/sh\n{gates.prologue}gate pre\n"},
        transfer_input_files="pre",
    )
    gates.reached("pre")
    job.command("condor_vacate_job")
    assert job.wait_for("JobEvicted", "JobHeld")["MyType"] == "JobEvictedEvent"
    gates.open("pre")
    assert job.succeeds(120) == "ran\n"


def test_allow_and_deny_decide_who_may_administer(pool):
    node = pool.start_agent(
        ALLOW_ADMINISTRATOR="colleague@*, submitter@*", DENY_ADMINISTRATOR="submitter@*", **local_tools(pool)
    )
    name = f"slot1@{node.name}@localhost"
    assert pool.tool("condor_drain", name, user="submitter", check=False).returncode != 0
    assert "draining" not in node.log_text()
    pool.tool("condor_drain", name, user="colleague")
    wait_for_slot(node, "Drained", "Idle")


def test_queries_can_be_kept_from_the_unauthenticated(pool):
    node = pool.start_agent(SEC_READ_AUTHENTICATION="REQUIRED")
    result = pool.tool("condor_status", "-direct", f"{node.name}@localhost", user="submitter", check=False)
    assert "Unclaimed" not in result.stdout
    node.wait_for_log("refused QUERY_STARTD_ADS")
