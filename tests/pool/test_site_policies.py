"""Set-ups in which the central manager, the policy or another slot takes resources away from running jobs."""

import contextlib
import os
import signal

from tests.pool import condor
from tests.support import wait_until


@contextlib.contextmanager
def pool_configured(daemon, text):
    """Adds to HTCondor's configuration for a while. `daemon` reads it, soon after the start and the end."""

    def apply(configuration):
        condor.write_configuration(configuration)
        os.kill(condor.daemon_pid(daemon), signal.SIGHUP)

    before = condor.read_configuration()
    apply(f"{before}\n{text}\n")
    try:
        yield
    finally:
        apply(before)


def fill(pool, count, description=""):
    jobs = pool.submit_many(count, description, script="exec sleep 600")
    for job in jobs:
        job.wait_for("Execute")
    return jobs


def test_condor_defrag_drains_the_node_which_then_resumes(pool):
    node = pool.start_agent(
        SEC_PASSWORD_DIRECTORY=condor.pool_folder() / "passwords.d", TRUST_DOMAIN="localhost"
    )
    [job] = fill(pool, 1)
    defrag = f"""
        DAEMON_LIST = $(DAEMON_LIST) DEFRAG
        DEFRAG_INTERVAL = 1
        DEFRAG_DRAINING_MACHINES_PER_HOUR = 3600
        NOT_YET_DRAINED = TestNode == "{node.name}" && LastDrainStartTime is undefined
        DEFRAG_REQUIREMENTS = PartitionableSlot && $(NOT_YET_DRAINED)
    """
    with pool_configured("master", defrag):
        job.wait_for("JobEvicted")
        job.wait_for("Execute", count=2)
    assert "Defrag" in node.log_text()


def test_a_preferred_wide_job_takes_the_place_of_several_dynamic_slots(pool):
    pool.start_agent(NUM_CPUS=2, RANK='Owner == "colleague"')
    narrow = fill(pool, 2)
    with pool_configured("negotiator", "ALLOW_PSLOT_PREEMPTION = true"):
        assert pool.submit(script="echo $AGENT_CPUS", request_cpus=2, user="colleague").succeeds() == "2\n"
    for job in narrow:
        job.wait_for("JobEvicted")


def test_a_primary_job_evicts_only_the_backfill_job_that_is_in_its_way(pool):
    node = pool.start_agent(
        NUM_CPUS=2, NUM_SLOTS_TYPE_1=1, SLOT_TYPE_1="100%", SLOT_TYPE_1_PARTITIONABLE=True,
        SLOT_TYPE_1_START="TARGET.BackfillJob is undefined",
        NUM_SLOTS_TYPE_2=1, SLOT_TYPE_2="100%", SLOT_TYPE_2_PARTITIONABLE=True, SLOT_TYPE_2_BACKFILL=True,
        SLOT_TYPE_2_START="TARGET.BackfillJob", SLOT_TYPE_2_PREEMPT='size(ResourceConflict ?: "") > 0',
    )  # fmt: skip
    backfill = fill(pool, 2, "+BackfillJob = true")
    gate = pool.new_folder() / "gate"
    primary = pool.submit(script=f"until [ -e {gate} ]; do sleep 0.1; done")
    [evicted] = wait_until(lambda: [job for job in backfill if job.events("JobEvicted")], "an eviction")
    gate.touch()
    primary.succeeds()
    evicted.wait_for("Execute", count=2)
    assert node.log.read_text().count(": evicted: ") == 1


def test_a_job_outgrows_its_slot_under_the_soft_memory_policy(pool):
    pool.start_agent(CGROUP_MEMORY_LIMIT_POLICY="soft", MODIFY_REQUEST_EXPR_REQUESTMEMORY="RequestMemory")
    job = pool.submit(script="x=$(head -c 40000000 /dev/zero | tr '\\0' x); echo ${#x}", request_memory=32)
    assert job.succeeds() == "40000000\n"


def test_the_runtime_template_holds_a_job_whose_ad_tells_the_size_of_its_slot(pool):
    node = pool.add_agent(POLLING_INTERVAL=1, MACHINE_RESOURCE_Licences=4)
    node.config.write_text(node.config.read_text() + "use POLICY : Hold_If_Runtime_Exceeds(0)\n")
    node.serve()
    job = pool.submit(script="exec sleep 600", request_memory=200, request_licences=3)
    event = job.wait()
    assert (event["HoldReasonCode"], event["HoldReasonSubCode"]) == (21, 103)
    ad = wait_until(lambda: (ad := job.ad())["JobStatus"] == 5 and ad, "the hold to reach the queue")
    assert [ad[f"{name}Provisioned"] for name in ("Cpus", "Memory", "Licences")] == [1, 256, 3]


def test_a_drain_admits_a_job_that_will_end_before_it_does(pool):
    node = pool.start_agent(NUM_CPUS=2, MAXJOBRETIREMENTTIME=3600)
    fill(pool, 1)
    start = "time() + TARGET.Seconds < ExpectedMachineGracefulDrainingCompletion"
    pool.tool("condor_drain", "-start", start, f"slot1@{node.name}@localhost")
    pool.submit("+Seconds = 60", script="true").succeeds()
