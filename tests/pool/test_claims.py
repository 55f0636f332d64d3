"""Claims from real schedds, and what becomes of their jobs."""

import os
import pwd
import re
import signal
import subprocess
import time

import pytest

from tests.pool.staged_jobs import Obstacle
from tests.support import cpu_list, wait_until

SHOW_CPUS = "sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status"
JOB_ID = "$(Cluster).$(Process)"
two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


def claims_in(node):
    return len(re.findall(r": claimed by", node.log.read_text()))


def is_alive(word):
    return subprocess.run(["pgrep", "-f", word], capture_output=True).returncode == 0


def test_a_job_is_pinned_and_its_use_reaches_the_history(pool):
    node = pool.start_agent()
    burn = "i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done"
    hold_memory = "x=$(head -c 30000000 /dev/zero | tr '\\0' x)"
    job = pool.submit(
        script=f"{SHOW_CPUS}; echo $OMP_NUM_THREADS $AGENT_CPU_LIST; head -c 3000000 /dev/zero >big; "
        f"{hold_memory}; {burn}; sleep 1",
        request_memory=256,
        transfer_output_files='""',
    )
    cpus, threads, variable = job.succeeds().split()
    ad = job.history()
    assert len(cpu_list(cpus)) == 1
    assert (threads, variable, ad["AssignedCpuList"]) == ("1", cpus, cpus)
    assert ad["RemoteUserCpu"] + ad["RemoteSysCpu"] > 0
    assert 29_000 < ad["ResidentSetSize_RAW"] < 256 * 1024
    assert ad["DiskUsage"] > 2900
    assert ad["CpusUsage"] > 0 and "ThreadsUsage" in ad
    wait_until(lambda: not node.sandboxes(), "the sandbox to be removed")


def test_one_claim_runs_many_jobs_until_its_worklife_is_over(pool):
    reusing = pool.start_agent(NUM_CPUS=1)
    single = pool.start_agent(NUM_CPUS=1, CLAIM_WORKLIFE=0)
    many = pool.submit_many(20, script="true", on=reusing, output=None, error=None)
    few = pool.submit_many(2, script="true", on=single, output=None, error=None)
    assert {event["ReturnValue"] for event in pool.wait_for_all(many + few)} == {0}
    assert (claims_in(reusing), claims_in(single)) == (1, 2)
    assert all(len(job.events("Execute")) == 1 for job in many + few)
    wait_until(lambda: reusing.slots("JobGapSeconds > 0"), "JobGapSeconds")


def test_each_job_of_a_claim_has_the_home_of_its_own_account(pool):
    owners = ["true", "true", "false", "false", "true"]
    jobs = pool.submit_many(
        len(owners),
        f"My.RunAsOwner = $CHOICE(Process, {','.join(owners)})",
        script='echo "$(id -un) $HOME"',
        output="out.$(Process)",
    )
    node = pool.start_agent(NUM_CPUS=1)
    pool.wait_for_all(jobs)
    for number, (job, as_owner) in enumerate(zip(jobs, owners, strict=True)):
        account = pwd.getpwnam("submitter" if as_owner == "true" else "nobody")
        assert job.read(f"out.{number}").split() == [account.pw_name, account.pw_dir]
    assert claims_in(node) == 1


def test_static_slots_serve_two_schedds_at_once(pool):
    node = pool.start_agent(NUM_CPUS=2, NUM_SLOTS_TYPE_1=2, SLOT_TYPE_1="cpus=1")
    gate = pool.new_folder() / "gate"
    script = f"echo $_CONDOR_SLOT; until [ -e {gate} ]; do sleep 0.1; done"
    jobs = [pool.submit(script=script), pool.submit(script=script, schedd=pool.second_schedd())]
    wait_until(lambda: len(node.slots('Activity == "Busy" && SlotType == "Static"')) == 2, "both slots")
    gate.touch()
    assert {job.succeeds().strip() for job in jobs} == {"slot1", "slot2"}
    wait_until(lambda: len(node.slots('State == "Unclaimed"')) == 2, "both slots to be free")


def test_a_node_of_256_cpus_fills_from_one_match(pool):
    node = pool.start_agent(NUM_CPUS=256, MEMORY=65536)
    jobs = pool.submit_many(
        256, executable="/bin/sleep", arguments=600, transfer_executable=False, output=None, error=None,
        should_transfer_files="NO",
    )  # fmt: skip
    node.wait_for_log("claimed by")
    negotiator = pool.daemon_pid("negotiator")
    os.kill(negotiator, signal.SIGSTOP)
    try:
        wait_until(
            lambda: node.log.read_text().count("started as") == len(jobs), "256 jobs", 300, interval=0.5
        )
    finally:
        os.kill(negotiator, signal.SIGCONT)
    (parent,) = wait_until(lambda: node.slots("NumDynamicSlots == 256"), "the parent", interval=0.5)
    assert parent["Cpus"] == 0


def test_keep_alives_carry_a_claim_past_its_lease(pool):
    pool.start_agent()
    job = pool.submit(script="sleep 24; echo done", job_lease_duration=20)
    assert job.succeeds() == "done\n"
    assert [event["MyType"] for event in job.events("Execute", "JobEvicted", "JobDisconnected")] == [
        "ExecuteEvent"
    ]


def test_remove_hold_and_vacate_signal_the_job_and_free_the_slot(pool):
    node = pool.start_agent(NUM_CPUS=4)
    marks = pool.new_folder()
    script = f"trap 'echo $1 >{marks}/$1; exit 1' USR1; touch {marks}/ready-$1; while :; do sleep 0.1; done"
    tools = {"condor_rm": "JobAborted", "condor_hold": "JobHeld", "condor_vacate_job": "JobEvicted"}
    jobs = {tool: pool.submit(script=script, arguments=tool, kill_sig="SIGUSR1") for tool in tools}
    for tool, job in jobs.items():
        wait_until((marks / f"ready-{tool}").exists, "the job's trap")
        job.wait_for("Execute")
        job.command(tool)
    for tool, job in jobs.items():
        job.wait_for(tools[tool])
        assert wait_until(lambda: (marks / tool).exists(), f"the signal of {tool}")  # noqa: B023
    jobs["condor_vacate_job"].wait_for("Execute", count=2)
    jobs["condor_vacate_job"].command("condor_rm")
    wait_until(lambda: len(node.slots()) == 1 and not node.sandboxes(), "the slots to be freed")


def test_a_job_that_ignores_its_signal_is_killed_after_its_vacate_time(pool):
    node = pool.start_agent()
    ready = pool.new_folder() / "ready"
    job = pool.submit(script=f"trap '' TERM; touch {ready}; sleep 6001", job_max_vacate_time=1)
    wait_until(ready.exists, "the job's trap")
    job.wait_for("Execute")
    job.command("condor_rm")
    job.wait_for("JobAborted")
    wait_until(lambda: not is_alive("sleep 6001") and not node.sandboxes(), "the job to be gone")


def test_a_removal_that_crosses_the_report_of_an_end_does_not_strand_the_shadow(pool):
    node = pool.start_agent()
    gate = pool.new_folder() / "gate"
    script = f"until [ -e {gate} ]; do sleep 0.05; done"
    job = pool.submit(script=script, should_transfer_files="NO", output=None, error=None)
    job.wait_for("Execute")
    shadow = wait_until(job.shadow_pid, "the shadow")
    os.kill(shadow, signal.SIGSTOP)
    try:
        gate.touch()
        node.wait_for_log("ended with")
        job.command("condor_rm")
    finally:
        os.kill(shadow, signal.SIGCONT)
    job.history()
    assert not job.events("JobDisconnected")


def test_allowed_execute_duration_holds_although_jobs_start_at_once(pool):
    # The shadow checks the limit at each update.
    pool.start_agent(NUM_CPUS=4, STARTER_INITIAL_UPDATE_INTERVAL=0, STARTER_UPDATE_INTERVAL=1)
    quick = pool.submit(script="echo done", allowed_execute_duration=600)
    for job in pool.submit_many(3, script="sleep 600", allowed_execute_duration=1):
        assert job.wait_for("JobHeld")["HoldReasonCode"] == 47
    assert quick.succeeds() == "done\n"
    assert len(quick.events("Execute")) == 1


def test_suspend_and_continue(pool):
    node = pool.start_agent()
    folder = pool.new_folder()
    job = pool.submit(script=f"until [ -e {folder}/gate ]; do sleep 0.05; done; touch {folder}/went-on")
    job.suspend()
    (folder / "gate").touch()
    wait_until(lambda: node.slots('Activity == "Suspended"'), "the slot to be suspended")
    assert not (folder / "went-on").exists()
    job.command("condor_continue")
    job.succeeds()
    assert (folder / "went-on").exists()


def test_jobs_that_are_evicted_while_suspended_run_again(pool):
    node = pool.start_agent(NUM_CPUS=4)
    jobs = pool.submit_many(4, executable="/bin/sleep", arguments=600, transfer_executable=False)
    for job in jobs:
        job.suspend()
    node("vacate", "--fast", "slot1")
    for job in jobs:
        job.wait_for("Execute", count=2)


def test_jobs_that_need_what_we_lack_do_not_match(pool):
    pool.start_agent(DISABLE_EXECUTE_DIRECTORY_ENCRYPTION=True)
    lacking = [
        pool.submit(script="true", **commands)
        for commands in (
            {"encrypt_execute_directory": True},
            {"container_image": "docker://example/none"},
            {"universe": "java", "executable": "job.sh", "arguments": "Main"},
        )
    ]
    assert pool.submit(script="echo plain").succeeds() == "plain\n"
    assert [(job.ad()["JobStatus"], job.ad().get("NumJobMatches", 0)) for job in lacking] == [(1, 0)] * len(
        lacking
    )


def test_the_user_follows_the_uid_domain(pool):
    cases = {
        "submitter": {},
        "nobody": {"UID_DOMAIN": "elsewhere.example"},
        "colleague": {"UID_DOMAIN": "elsewhere.example", "SLOT1_USER": "colleague"},
    }
    jobs = {
        user: pool.submit(script="id -un; nice", on=pool.start_agent(JOB_RENICE_INCREMENT=3, **knobs))
        for user, knobs in cases.items()
    }
    for user, job in jobs.items():
        assert job.succeeds().split() == [user, str(os.nice(0) + 3)]


def test_a_job_never_runs_as_root(pool):
    pool.start_agent(UID_DOMAIN="elsewhere.example", SLOT1_USER="root")
    assert pool.submit(script="id -un").succeeds() == "nobody\n"


def test_a_job_over_its_memory_is_held_with_its_peak(pool):
    pool.start_agent()
    job = pool.submit(script="head -c 400000000 /dev/zero | tail -c 400000000 | sleep 60", request_memory=128)
    event = job.wait()
    assert (event["HoldReasonCode"], event["HoldReasonSubCode"]) == (34, 102)
    assert "128 MB" in event["HoldReason"]
    assert job.ad()["ResidentSetSize_RAW"] >= 120 * 1024


def test_an_oversubscribed_job_is_held_if_the_policy_says_so(pool):
    node = pool.start_agent(
        OVERSUBSCRIPTION_POLICY="hold", OVERSUBSCRIPTION_FACTOR=5, OVERSUBSCRIPTION_GRACE=1
    )
    job = pool.submit(script="for i in 1 2 3 4 5; do (while :; do :; done) & done; while :; do :; done")
    assert "6 busy threads on 1 CPU; request 6" in job.wait()["HoldReason"]
    assert "busy threads" in node.log_text()


@two_cpus
def test_local_and_pool_jobs_never_share_a_cpu(pool):
    node = pool.start_agent(NUM_CPUS=2, REBALANCE_CPUS=False)
    pool.submit(script="sleep 600")
    (busy,) = wait_until(lambda: node.slots('Activity == "Busy"'), "the pool's job")
    local = node("run", "--", "sh", "-c", SHOW_CPUS).stdout
    assert cpu_list(local).isdisjoint(cpu_list(busy["AssignedCpuList"]))
    assert "1 is free" in node("run", "--cpus", 2, "--no-wait", "--", "true", status=125).stderr


def test_only_root_and_the_local_job_group_may_run_on_a_pool_node(pool):
    node = pool.start_agent(LOCAL_JOB_GROUP="colleague")
    member = {"user": "submitter", "group": "submitter", "extra_groups": ["colleague"], "cwd": "/"}
    assert node("run", "--", "id", "-un", **member).stdout == "submitter\n"
    refusal = node("run", "--", "true", status=125, **member | {"extra_groups": []})
    assert "LOCAL_JOB_GROUP" in refusal.stderr


@two_cpus
def test_a_job_borrows_idle_cpus_until_they_are_wanted(pool):
    allowed = sorted(os.sched_getaffinity(0))
    node = pool.start_agent(LEND_IDLE_CPUS=True, RESERVED_CPU_LIST=",".join(map(str, allowed[2:])))
    shown = pool.new_folder() / "cpus"
    pool.submit(script=f"while :; do {SHOW_CPUS} >{shown}.new; mv {shown}.new {shown}; sleep 0.1; done")

    def wait_for_cpus(count):
        wait_until(lambda: shown.exists() and len(cpu_list(shown.read_text())) == count, f"{count} CPUs")

    wait_for_cpus(2)
    with node.start("run", "--", "cat", stdin=subprocess.PIPE):
        wait_for_cpus(1)
    wait_for_cpus(2)


def test_a_job_gets_the_gpu_that_it_requires(pool):
    report = [
        'DetectedGPUs = "GPU-0a, GPU-0b"',
        'GPU_0a = [ id = "GPU-0a"; Capability = 7.0 ]',
        'GPU_0b = [ id = "GPU-0b"; Capability = 9.0 ]',
    ]
    folder = pool.new_folder({"inventory": "\n".join(["#!/bin/sh", "cat <<END", *report, "END", ""])})
    pool.start_agent(MACHINE_RESOURCE_INVENTORY_GPUs=folder / "inventory")
    script = "echo $CUDA_VISIBLE_DEVICES"
    fast = pool.submit(script=script, request_gpus=1, require_gpus="Capability > 8")
    assert fast.succeeds() == "GPU-0b\n"
    assert fast.history()["AssignedGPUs"] == "GPU-0b"
    assert "GPU-0" not in pool.submit(script=script).succeeds()


def test_a_consumption_policy_decides_what_a_job_takes(pool):
    node = pool.start_agent(NUM_CPUS=4, MEMORY=4000, CONSUMPTION_POLICY=True, CONSUMPTION_MEMORY=1000)
    pool.submit_many(3, script="sleep 600")
    wait_until(lambda: len(node.slots('Activity == "Busy" && Memory == 1000')) == 3, "three jobs")


def start_three_cpus_on_two(pool):
    spare = sorted(os.sched_getaffinity(0))[2:]
    return pool.start_agent(NUM_CPUS=3, RESERVED_CPU_LIST=",".join(map(str, spare)) or None)


def until_moved(folder):
    """For a job whose argument is JOB_ID. The collector may hear of a move before the supervisor makes it."""
    wanted = f"$(cat {folder}/cpus-of-$1 2>/dev/null)"
    return f'until grep -qx "AssignedCpuList = .{wanted}." .machine.ad; do sleep 0.1; done'


def cause_a_move(node, jobs, folder):
    """Removes the one of three jobs that has a CPU to itself. Returns the others' CPUs, once they part.

    They are also noted in `folder`, for until_moved().
    """

    def cpus_by_job(count):
        busy = node.slots('Activity == "Busy"')
        return len(busy) == count and {slot["JobId"]: slot["AssignedCpuList"] for slot in busy}

    start = wait_until(lambda: cpus_by_job(3), "three jobs")
    (alone,) = [job for job in jobs if list(start.values()).count(start[job.id]) == 1]
    alone.command("condor_rm")

    def parted():
        found = cpus_by_job(2) or {}
        return len(set(found.values())) == 2 and found

    moved = wait_until(parted, "the move")
    for job_id, cpus in moved.items():
        (folder / f"cpus-of-{job_id}").write_text(cpus)
    return {job: moved[job.id] for job in jobs if job is not alone}


@two_cpus
def test_a_move_reaches_the_job_and_its_ads(pool):
    node = start_three_cpus_on_two(pool)
    script = f"{until_moved(pool.folder)}; {SHOW_CPUS}"
    jobs = [pool.submit(script=script, arguments=JOB_ID) for _ in range(3)]
    for job, cpus in cause_a_move(node, jobs, pool.folder).items():
        assert job.succeeds().strip() == job.history()["AssignedCpuList"] == cpus


@two_cpus
def test_a_move_during_a_slow_start_reaches_the_machine_ad(pool):
    script = f"#!/bin/sh\n{until_moved(pool.folder)}; {SHOW_CPUS}\n"
    program = pool.new_folder({"program": script}) / "program"
    program.chmod(0o755)
    jobs = [pool.submit(executable=program, arguments=JOB_ID, transfer_executable=False) for _ in range(3)]
    before_exec = Obstacle(program)
    node = start_three_cpus_on_two(pool)
    before_exec.wait_until_hit()
    moved = cause_a_move(node, jobs, pool.folder)
    time.sleep(1)  # longer than a move waits to be told
    before_exec.remove()
    for job, cpus in moved.items():
        assert job.succeeds().strip() == cpus
