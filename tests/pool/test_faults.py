"""Faults of one node. Every job must complete once, with its output and exit code, and nothing may leak.

These mostly wait, for leases and for shadows to try again, so each has its own agent and several run at once.
"""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from tests.pool import faults
from tests.pool.scenarios import Scenarios
from tests.pool.staged_jobs import StagedJob, assert_all_complete, stage
from tests.support import BINARY, ROOT, wait_until

# As a sum, since condor_submit raises a number below 20.
SHORT_LEASE = {"job_lease_duration": "6 + 6"}
scenario = Scenarios()


def wait_until_taken_over(node, job):
    node.wait_for_log(f"job {job.job.id}: taken over, with the connection to its shadow")


def survive(pool, node, outage):
    """Puts jobs at every stage through an outage, and one ends during it."""
    jobs = stage(pool, "running", "running", "output", "input")
    with outage:
        jobs[0].exit_now()
        for job in jobs:
            job.let_transfer()
    wait_until_taken_over(node, jobs[1])
    assert_all_complete(jobs)
    assert not any(job.job.events("JobDisconnected") for job in jobs[:3])
    assert [job.job.history()["NumJobStarts"] for job in jobs[:3]] == [1, 1, 1]
    history = (node.spool / "agent-history").read_text()
    assert [history.count(f'"{job.job.id}"') for job in jobs] == [1, 1, 1, 1]


@scenario
def network_cut_for_longer_than_the_lease(pool):
    node = faults.start(pool, CONDOR_IDS="4246.4246")
    (job,) = stage(pool, "running", **SHORT_LEASE)
    with faults.network_cut(node, transfers=False):
        faults.wait_for_none(lambda: faults.footprint(node), "leftovers past the lease")
        assert "nothing was heard from the submit host for 12 s" in node.log_text()
    job.assert_completes(starts=2)


@scenario
def daemon_down_for_longer_than_the_lease(pool):
    node = faults.start(pool)
    (job,) = stage(pool, "running", **SHORT_LEASE)
    with faults.agent_stopped(node, signal.SIGKILL):
        faults.wait_for_none(lambda: faults.job_processes(node), "processes past the lease")
    job.assert_completes(starts=2)


@scenario
def daemon_killed_under_a_job_older_than_its_lease(pool):
    node = faults.start(pool)
    (job,) = stage(pool, "running", **SHORT_LEASE)
    time.sleep(13)
    with faults.daemon_killed(node):
        pass
    job.assert_completes()


@scenario
def network_cut_for_less_than_the_lease(pool):
    node = faults.start(pool, **faults.separable(4247))
    jobs = stage(pool, "running", "running", "output", "input")
    with faults.network_cut(node):
        jobs[0].exit_now()
        for pid in faults.workers(node):
            faults.kill(pid)
        for job in jobs:
            job.let_transfer()
        node.wait_for_log("trying again")
        time.sleep(10)  # longer than five attempts at the output would take
    assert_all_complete(jobs)


@scenario
def records_unusable(pool):
    node = faults.start(pool)
    spared, *lost = stage(pool, "running", "running", "running", "running", job_lease_duration=20)
    record_of = lambda job: next(  # noqa: E731
        path
        for path in (node.run / "claims").glob("slot*")
        if bytes(job.job.folder) + b'"' in path.read_bytes()
    )
    with faults.daemon_killed(node):
        altered, cut_short, newer = map(record_of, lost)
        altered.write_bytes(altered.read_bytes().replace(b"submitter", b"submittex"))
        os.truncate(cut_short, 100)
        faults.rewrite_record(newer, **{"startd-agent-record": b"99"})
    log = node.log_text()
    assert f"{altered}: its checksum is wrong" in log
    assert f"cannot use the record {cut_short}" in log
    assert f"{newer}: its format, version 99, is that of a later release" in log
    assert len(list((node.run / "claims").glob("*.damaged"))) == 3
    spared.assert_completes()
    for job in lost:
        wait_until(lambda job=job: job.count("starts") == 2, "the job to start again", 120)
    assert_all_complete(lost, starts=2)


@scenario
def reboot_that_left_records(pool):
    node = faults.start(pool)
    (job,) = stage(pool, "running", **SHORT_LEASE)
    with faults.agent_stopped(node, signal.SIGKILL):
        for pid in faults.supervisors(node) + faults.job_processes(node):
            faults.kill(pid)
        for record in (node.run / "claims").glob("slot*"):
            faults.rewrite_record(record, boot=b"an earlier one")
        (old_sandbox,) = node.sandboxes()
    node.wait_for_log("dropped a record from before the last reboot")
    wait_until(lambda: not old_sandbox.exists(), "the old sandbox to go")
    job.assert_completes(starts=2)


@scenario
def daemon_killed(pool):
    node = faults.start(pool)
    survive(pool, node, faults.daemon_killed(node))
    assert "the daemon died with signal 9" in node.log_text()


@scenario
def daemon_killed_with_a_call_unanswered(pool):
    node = faults.start(pool)
    (job,) = stage(pool, "running")
    with faults.process_stopped(job.job.shadow_pid()):
        job.exit_now()
        node.wait_for_log(f"job {job.job.id}: ended")
        for _ in range(2):
            with faults.daemon_killed(node):
                pass
    job.assert_completes()
    assert not job.job.events("JobDisconnected")


@scenario
def record_of_version_1(pool):
    node = faults.start(pool, CLAIM_WORKLIFE=-1)  # the record's times are those of another boot
    with faults.agent_stopped(node, signal.SIGTERM):
        record = Path(shutil.copy(ROOT / "tests/data/records/claim-1", node.run / "claims/slot1_1"))
        shutil.chown(record, "condor")
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
        # The pool's schedd would disown the claim at once. Nothing listens on this port.
        faults.rewrite_record(record, boot=boot, schedd=b"<127.0.0.1:9999>")
    node.wait_for_log("is lost: cannot connect to slot1_1-")
    (slot,) = wait_until(lambda: node.slots('State == "Claimed"'), "the claim", interval=0.2)
    assert (slot["RemoteUser"], slot["Cpus"], slot["Memory"]) == ("submitter@localhost", 1, 128)
    node("vacate", "--fast", "slot1_1")


@scenario
def keeper_killed(pool):
    node = faults.start(pool)
    survive(pool, node, faults.agent_stopped(node, signal.SIGKILL))


@scenario
def workers_killed(pool):
    node = faults.start(pool)
    jobs = stage(pool, "running", "output", "input")
    faults.wait_for_trials(node)
    held = faults.footprint(node)
    assert len(held["sandboxes"]) == 3 and len(held["processes"]) >= 6
    assert "cgroups" in held or node.slots()[0]["CpuEnforcement"] == "affinity"
    # The running job has one too for a moment, at its start and after a move.
    for pid in wait_until(lambda: len(found := faults.workers(node)) == 2 and found, "two workers"):
        faults.kill(pid)
    assert_all_complete(jobs)


@scenario
def binary_replaced(pool):
    keys = Path(os.environ["POOL_SIGNING_KEY"]).parent
    node = pool.add_agent(
        **faults.ROOMY, SEC_PASSWORD_DIRECTORY=keys, TRUST_DOMAIN="localhost", ALLOW_ADMINISTRATOR="condor@*"
    )
    program = node.folder / "agent"

    def install():
        # A file that this process writes is open in the forks of its other threads, and cannot be executed.
        subprocess.run(["cp", BINARY, node.folder / "agent.new"], check=True)
        return (node.folder / "agent.new").replace(program).stat().st_ino

    def serve(wait=True):
        with node.log.open("a") as log:
            node.process = subprocess.Popen([program, "serve"], env=node.env, stdout=log, stderr=log)

    runs = lambda: os.stat(f"/proc/{faults.daemon_pid(node)}/exe").st_ino  # noqa: E731
    install()
    node.serve = serve
    serve()
    wait_until(node.slots, "a slot", interval=0.2)
    node.idle_descriptors = faults.descriptor_counts(node)

    jobs = stage(pool, "running", "running", "output")
    with faults.agent_stopped(node, signal.SIGTERM):
        second = install()
        jobs[0].exit_now()
        jobs[2].let_transfer()
    assert runs() == second
    wait_until_taken_over(node, jobs[1])

    third, old = install(), faults.daemon_pid(node)
    pool.tool("condor_restart", "-addr", f"<127.0.0.1:{node.port}>")
    faults.wait_for_daemon(node, old)
    assert runs() == third and node.check_running()
    assert_all_complete(jobs)


@scenario
def daemon_killed_under_suspended_and_vacating_jobs(pool):
    node = faults.start(pool)
    (suspended,) = stage(pool, "running")
    # It outlasts the signal, and then exits as if it had done its work.
    (vacating,) = stage(pool, "running", prologue="trap '' TERM")
    suspended.job.suspend()
    node("vacate", vacating.job.ad()["RemoteHost"].split("@")[0])
    node.wait_for_log(f"job {vacating.job.id}: evicted")
    node("status")  # is answered after the eviction is stored, while the log comes before
    with faults.daemon_killed(node):
        suspended.let_exit()
        vacating.exit_now()
    vacating.assert_completes(starts=2)
    assert vacating.job.events("JobEvicted")
    wait_until_taken_over(node, suspended)
    assert suspended.count("ends") == 0
    suspended.job.command("condor_continue")
    suspended.assert_completes()


@scenario
def supervisors_killed(pool):
    node = faults.start(pool)
    # A job under its owner's account has no PID namespace that would end with the supervisor.
    running, output, fetching = stage(pool, "running", "output", "input", prologue="setsid sleep 600 &")
    old = set(faults.job_processes(node))
    for pid in faults.supervisors(node):
        faults.kill(pid)
    faults.wait_for_none(lambda: old & set(faults.job_processes(node)), "processes without a supervisor")
    fetching.assert_completes()
    assert_all_complete([running, output], starts=2)
    assert running.count("ends") == 1


@scenario
def supervisor_killed_unseen_and_its_pid_reused(pool):
    node = faults.start(pool)
    (job,) = stage(pool, "running")
    with faults.agent_stopped(node, signal.SIGTERM):
        pass
    with faults.daemon_killed(node):
        (supervisor,) = faults.supervisors(node)
        faults.kill(supervisor)
        bystander = faults.sleep_as_pid(supervisor, pool.folder)
    try:
        wait_until(lambda: job.count("starts") == 2, "the job to start again")
        job.assert_completes(starts=2)
        assert job.count("ends") == 1
        faults.assert_nothing_leaks(node)
        assert os.waitpid(bystander, os.WNOHANG) == (0, 0)
    finally:
        faults.kill(bystander)


@scenario
def shadows_killed(pool):
    node = faults.start(pool)
    running, output, fetching = jobs = stage(pool, "running", "output", "input")
    _, receiver = faults.with_descendants(output.job.shadow_pid())
    for job in jobs:
        faults.kill(job.job.shadow_pid())
    wait_until(lambda: running.count("starts") == 2, "the job to start again")
    # Until then, the dead shadow's transfer process could still deliver the input.
    node.wait_for_log(f"job {fetching.job.id}: given up")
    fetching.assert_completes()
    wait_until(lambda: output.count("starts") == 2, "the other job to start again")
    faults.kill(receiver)  # or it would write into the next run's output
    assert_all_complete([running, output], starts=2)
    assert running.count("ends") == 1


@scenario
def shadow_stopped_while_its_slot_is_wanted(pool):
    node = faults.start(pool, KILLING_TIMEOUT=1)
    (job,) = stage(pool, "running")
    with faults.process_stopped(job.job.shadow_pid()):
        node("vacate", "--fast", "slot1")
        faults.wait_for_none(lambda: faults.footprint(node), "leftovers of a killed job")
    job.assert_completes(starts=2)


def wait_for_fault(node, text):
    (slot,) = wait_until(lambda: node.slots("PartitionableSlot && NodeFault =!= undefined"), "NodeFault")
    assert text in slot["NodeFault"] and slot["Requirements"] is False
    assert slot["NodeFault"] in node.log_text()


def assert_stays_idle(pool, job):
    """A negotiation passes it over."""
    wait_until(lambda: job.job.ad().get("LastRejMatchTime"), "a negotiation", interval=0.3)
    assert job.job.ad().get("NumShadowStarts", 0) == 0


@scenario
def execute_disk_full(pool):
    node = pool.add_agent(**faults.ROOMY)
    faults.mount_small_disk(node.execute, "64m")
    faults.serve(node)
    (running,) = stage(pool, "running")
    with faults.disk_full(node.execute):
        wait_for_fault(node, f"the disk of the EXECUTE folder {node.execute} is full")
        waiting = StagedJob(pool)
        assert_stays_idle(pool, waiting)
    assert_all_complete([running, waiting])


@scenario
def disk_of_the_records_full(pool):
    node = pool.add_agent(**faults.ROOMY)
    faults.mount_small_disk(node.run, "4m")
    faults.serve(node)
    (running,) = stage(pool, "running")
    faults.wait_for_trials(node)  # or one would give room back
    with faults.disk_full(node.run):
        waiting = StagedJob(pool)
        wait_for_fault(node, "No space left on device")
        with faults.daemon_killed(node):
            pass
        wait_until_taken_over(node, running)
        assert waiting.count("starts") == 0
    node("reconfig")
    assert_all_complete([running, waiting])


@scenario
def execute_folder_missing(pool):
    node = faults.start(pool)
    faults.wait_for_trials(node)
    node.execute.rmdir()
    wait_for_fault(node, f"cannot use the EXECUTE folder {node.execute}")
    job = StagedJob(pool)
    assert_stays_idle(pool, job)
    node.execute.mkdir()
    job.assert_completes()


@scenario
def clock_steps(pool):
    clock = faults.Clock(pool.folder)
    node = pool.add_agent(**faults.ROOMY, UPDATE_INTERVAL=1, PREEMPT="TotalJobRunTime > 3600")
    node.env |= clock.env
    faults.serve(node)
    jobs = stage(pool, "running", "output")
    for days in (30, -30):
        clock.step_to(days * 86400)
        stepped = f"(MyCurrentTime - time()) / {days * 86400}.0 > 0.99"
        wait_until(lambda test=stepped: len(node.slots(test)) == 3, "ads with the new time", interval=0.3)
    with faults.daemon_killed(node):
        clock.step_to(86400)
        jobs[1].let_transfer()
    assert_all_complete([*jobs, StagedJob(pool)])
    assert jobs[0].job.history()["RemoteWallClockTime"] < 3600


outcomes, test_fault = scenario.fixture_and_test()
