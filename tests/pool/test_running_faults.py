"""What a running job is offered goes on whatever becomes of the daemon or of the shadow."""

import os
import random
import re
import signal
import subprocess
import time

import pytest

from tests.pool import condor, faults, running
from tests.pool.running import CHECKPOINTING, Gates, chirp_files, wait_for_text
from tests.pool.staged_jobs import Obstacle
from tests.support import wait_until

STREAMING = {"stream_input": True, "stream_output": True, "stream_error": True, "input": "in"}
TEXT = random.Random(3).randbytes(1_500_000).hex()

# Copies its input in small pieces, slowly until it is told to hurry. The last third outlasts any test.
COPIER = """exec python3 -c '
import os, time
copied = 0
while piece := os.read(0, 1000):
    copied += os.write(1, piece)
    os.path.exists("{folder}/hurry") or time.sleep(0.02 if copied < 2_000_000 else 1)
'"""

# One connection for the whole run.
CHIRPER = """./chirp set_job_attr_delayed ChirpEarly 1
python3 - <<END
import htchirp, os, time
with htchirp.HTChirp(timeout=120) as c:
    c.ulog("begun")
    count = 0
    while not os.path.exists("{folder}/hurry"):
        count += 1
        c.set_job_attr("Count", str(count))
        assert c.get_job_attr("Count") == str(count)
        time.sleep(0.05)
END
./chirp set_job_attr_delayed ChirpLate 2"""

STEPPER = """n=$(($(cat state 2>/dev/null || echo 0) + 1)); echo $n >state; echo $n
[ ! -e {folder}/hurry ] || exit 0; sleep 0.1; exit 85"""


def size_of(job):
    return (job.folder / "out").stat().st_size if (job.folder / "out").exists() else 0


def start_busy_jobs(pool, gates, **options):
    def submit(script, **more):
        return pool.submit(script=script.format(folder=gates.folder), **more, **options)

    jobs = [
        submit(COPIER, files={"in": TEXT}, **STREAMING),
        submit(CHIRPER, files=chirp_files(), transfer_input_files="chirp, htchirp.py", want_io_proxy=True),
        submit(STEPPER, transfer_checkpoint_files="state", **CHECKPOINTING),
    ]
    jobs[1].wait_for("Generic")
    wait_for_progress(jobs)
    return jobs


def wait_for_progress(jobs):
    def progress():
        return size_of(jobs[0]), jobs[1].ad().get("Count", 0), jobs[2].ad().get("CheckpointNumber", -1)

    before = progress()
    wait_until(lambda: all(a > b for a, b in zip(progress(), before, strict=True)), "progress", interval=0.3)


def test_all_goes_on_across_crashes_and_a_restart(pool):
    node = faults.start(pool, **running.ssh_knobs(), **running.visit_knobs())
    gates = Gates(pool)
    scripts = {
        name: f"#!/bin/sh\n{gates.prologue}echo {name} >>log; gate {name}\n" for name in ("pre", "post")
    }
    scripted = pool.submit(
        'My.PreCmd = "pre"\nMy.PostCmd = "post"',
        script="echo job >>log; exit 3", files=scripts, transfer_input_files="pre, post",
    )  # fmt: skip
    copier, chirper, stepper = jobs = start_busy_jobs(pool, gates)
    copier.wait_for("Execute")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["as-submitter", "condor_ssh_to_job", copier.id, "echo in; cat"], **pipes) as shell:
        assert shell.stdout.readline() == "in\n"
        for script in "pre", "post":
            gates.reached(script)
            with faults.daemon_killed(node):
                gates.open(script)
            wait_for_progress(jobs)
        with faults.agent_stopped(node, signal.SIGTERM):
            pass
        wait_for_progress(jobs)
        assert shell.communicate("still here", timeout=60)[0] == "still here"
    gates.open("hurry")

    assert copier.succeeds() == TEXT
    chirper.succeeds()
    assert (chirper.history()["ChirpEarly"], chirper.history()["ChirpLate"]) == (1, 2)
    steps = stepper.succeeds().split()
    assert steps == [str(n + 1) for n in range(len(steps))]
    assert (scripted.wait()["ReturnValue"], scripted.read("log")) == (3, "pre\njob\npost\n")
    for job in [*jobs, scripted]:
        assert (len(job.events("Execute")), job.events("JobDisconnected")) == (1, [])
    faults.assert_nothing_leaks(node)


def test_hooks_tail_and_condor_now_outlast_a_crash(pool):
    node = faults.start(pool, NUM_CPUS=3, **running.hook_knobs(pool), **running.visit_knobs())
    gates = Gates(pool)
    keyword = f'My.HookKeyword = "SITE"\nMy.Shared = "{gates.folder}"'
    hooked = pool.submit(keyword, script=f'{gates.prologue}echo "$@"; gate 1')
    small = [pool.submit(script="exec sleep 600") for _ in range(2)]
    gates.reached("1")
    for job in hooked, *small:
        job.wait_for("Execute")
    with faults.daemon_killed(node):
        pass
    node.wait_for_log(f"job {hooked.id}: taken over")

    tail = pool.tool("condor_tail", hooked.id, user="submitter")
    assert tail.stdout == "early given submitter\n"
    large = pool.submit(script="echo $AGENT_CPUS", request_cpus=2, priority=-10)
    pool.tool("condor_now", large.id, *(job.id for job in small), user="submitter")
    assert large.succeeds() == "2\n"
    gates.open("1")
    assert hooked.succeeds() == tail.stdout
    wait_until(lambda: gates.read("exits") == "exit ExitCode = 0\n", "the exit hook")


def test_a_deferred_job_goes_on_waiting(pool):
    node = faults.start(pool)
    start = int(time.time()) + 20
    options = {"deferral_window": 600, "deferral_prep_time": 600}
    job = pool.submit(
        script="date +%s; ./chirp get_job_attr Owner", deferral_time=start, stream_output=True,
        files=chirp_files(), transfer_input_files="chirp", want_io_proxy=True, **options,
    )  # fmt: skip
    removed = pool.submit(script="true", deferral_time=start + 500, **options)
    node.wait_for_log(f"job {removed.id}: deferred by")
    wait_until(lambda: f"job {job.id}: deferred by" in node.log_text() or job.events("Execute"), "the wait")
    shadow = removed.shadow_pid()
    with faults.daemon_killed(node):
        pass
    node.wait_for_log(f"job {removed.id}: taken over")
    with faults.agent_stopped(node, signal.SIGTERM):
        pass
    started, owner = job.succeeds(120).split()
    assert int(started) >= start and owner == '"submitter"'
    assert job.history()["NumShadowStarts"] == 1
    assert removed.shadow_pid() == shadow and not removed.events("Execute")
    removed.command("condor_rm")
    faults.assert_nothing_leaks(node)


def test_deferred_jobs_outlast_their_schedd(pool):
    """The time of two comes while it is away."""
    node = faults.start(pool)
    gates = Gates(pool)
    schedd = pool.second_schedd()
    options = {"schedd": schedd, "deferral_window": 600, "deferral_prep_time": 900}
    start = int(time.time()) + 20
    script = f"{gates.prologue}echo run >>{gates.folder}/runs; gate 1; echo plain"
    plain = pool.submit(script=script, deferral_time=start, **options)
    script = f"{gates.prologue}gate 2; echo streamed"
    streaming = pool.submit(script=script, deferral_time=start, stream_output=True, **options)
    late = pool.submit(script="true", deferral_time=start + 700, **options)
    for job in plain, streaming, late:
        wait_until(lambda j=job: re.search(f"job {j.id}: (deferred by|started)", node.log_text()), "the wait")
    shadows = [job.shadow_pid() for job in (plain, streaming, late)]
    os.kill(pool.daemon_pid(schedd.daemon), signal.SIGSTOP)
    for shadow in shadows:
        faults.kill(shadow)
    gates.reached("1")
    with faults.daemon_killed(node):
        pass
    pool.restart(schedd.daemon)
    for job in plain, streaming, late:
        job.wait_for("JobReconnected")
    gates.open("1")
    gates.open("2")
    assert (plain.succeeds(120), streaming.succeeds(120)) == ("plain\n", "streamed\n")
    assert (len(plain.events("Execute")), late.events("Execute", "JobReconnectFailed")) == (1, [])
    assert gates.read("runs") == "run\n"
    late.command("condor_rm")
    faults.assert_nothing_leaks(node)


@pytest.mark.parametrize("by", ["the node", "its owner"])
def test_an_eviction_and_a_crash_during_postcmd_lose_no_result(pool, by):
    node = faults.start(pool)
    gates = Gates(pool)
    post = {"post": f"#!/bin/sh\n{gates.prologue}gate 1; echo post | tee -a log >>{gates.folder}/runs"}
    script = f"echo run >>{gates.folder}/runs; echo job >log; exit 3"
    job = pool.submit('My.PostCmd = "post"', script=script, files=post, transfer_input_files="post")
    gates.reached("1")
    if by == "the node":
        node("vacate", "slot1_1")
        wait_until(lambda: node.slots('Activity == "Vacating"'), "the eviction")
    else:
        job.wait_for("Execute")
        record = node.run / "claims/slot1_1"
        job.command("condor_vacate_job")
        wait_until(lambda: b"may_reconnect 1\n0" in record.read_bytes(), "the eviction")
    with faults.daemon_killed(node):
        pass
    node.wait_for_log(f"job {job.id}: taken over")
    gates.open("1")
    assert (job.wait()["ReturnValue"], job.read("log")) == (3, "job\npost\n")
    # A shadow that was told to vacate its job requeues it, whatever the node reports.
    evictions = int(by == "its owner")
    assert (len(job.events("JobEvicted")), gates.read("runs")) == (evictions, "run\npost\n" * (evictions + 1))


def test_postcmd_follows_an_eviction_that_began_before_a_crash(pool):
    node = faults.start(pool)
    gates = Gates(pool)
    post = {"post": f"#!/bin/sh\n{gates.prologue}sleep 1; gate post"}
    script = f"{gates.prologue}trap 'gate told; exit 1' TERM; gate started"
    job = pool.submit('My.PostCmd = "post"', script=script, files=post, transfer_input_files="post")
    gates.reached("started")
    job.wait_for("Execute")
    node("vacate", "slot1_1")
    gates.reached("told")
    with faults.daemon_killed(node):
        pass
    node.wait_for_log(f"job {job.id}: taken over")
    gates.open("told")
    gates.reached("post")
    assert not job.events("JobEvicted")
    gates.open("post")
    job.wait_for("JobEvicted")


def test_a_script_that_cannot_start_holds_its_job_also_behind_a_wrapper(pool):
    wrapper = pool.new_folder({"wrapper": '#!/bin/sh\nexec "$@"\n'}, user="root") / "wrapper"
    node = pool.start_agent(NUM_CPUS=2, USER_JOB_WRAPPER=wrapper)
    jobs = [pool.submit(f'My.{script}Cmd = "absent"', script="true") for script in ("Pre", "Post")]
    assert [running.hold_of(job) for job in jobs] == [(6, 2), (6, 2)]
    assert "returned to its queue" not in node.log_text()


def test_the_sites_policy_sees_delayed_attributes_also_after_a_crash(pool):
    is_bad = "TARGET.ChirpStep =?= 2"
    node = faults.start(
        pool, WANT_HOLD=is_bad, PREEMPT=is_bad, STARTD_JOB_ATTRS="ChirpStep, ChirpFirst", POLLING_INTERVAL=1,
        UPDATE_INTERVAL=2, STARTER_UPDATE_INTERVAL=1, STARTER_INITIAL_UPDATE_INTERVAL=1,
    )  # fmt: skip
    gates = Gates(pool)
    say = "./chirp set_job_attr_delayed"
    script = f"{gates.prologue}{say} ChirpFirst 1; gate 1; {say} ChirpStep 2; gate 2"
    job = pool.submit("My.ChirpStep = 0", script=script, files=chirp_files(), transfer_input_files="chirp")
    gates.reached("1")
    with faults.daemon_killed(node):
        pass
    wait_until(lambda: node.slots("ChirpFirst == 1 && ChirpStep == 0"), "the attribute in the slot's ad")
    gates.open("1")
    assert running.hold_of(job)[0] == 21


def test_an_exit_hook_runs_once_and_to_its_end(pool):
    node = faults.start(pool, **running.hook_knobs(pool), SITE_HOOK_JOB_EXIT_TIMEOUT=300)
    gates = Gates(pool)
    job = pool.submit(
        f'My.HookKeyword = "SITE"\nMy.Shared = "{gates.folder}"\nMy.Wish = "linger"', script="true"
    )
    wait_until(lambda: gates.read("exits"), "the exit hook", 120)
    with faults.daemon_killed(node):
        pass
    node.wait_for_log(f"job {job.id}: taken over")
    gates.open("last")
    job.succeeds()
    assert gates.read("exits") == "exit ExitCode = 0\njob.sh\n"
    faults.assert_nothing_leaks(node)


def test_what_a_hook_leaves_running_ends_with_the_job_or_its_supervisor(pool):
    node = faults.start(pool, **running.hook_knobs(pool))
    gates = Gates(pool)
    script = f"{gates.prologue}kill -0 $(cat server) && cat server >>{gates.folder}/servers && gate 1"
    job = pool.submit('My.HookKeyword = "SITE"\nMy.Wish = "serve"', script=script)
    gates.reached("1")
    faults.kill(*faults.supervisors(node))
    wait_until(lambda: len(gates.read("servers").split()) == 2, "a second run", 180)
    gates.open("1")
    job.succeeds()
    living = lambda: [pid for pid in gates.read("servers").split() if faults.read_proc(pid, "cmdline")]  # noqa: E731
    faults.wait_for_none(living, "servers")


def test_all_goes_on_with_new_shadows(pool):
    faults.start(pool)
    gates = Gates(pool)
    schedd = pool.second_schedd()
    copier, chirper, stepper = jobs = start_busy_jobs(pool, gates, schedd=schedd)
    shadows = [job.shadow_pid() for job in jobs]
    os.kill(pool.daemon_pid(schedd.daemon), signal.SIGSTOP)
    for shadow in shadows:
        faults.kill(shadow)
    pool.restart(schedd.daemon)
    for job in jobs:
        job.wait_for("JobReconnected")
    wait_for_progress(jobs)
    gates.open("hurry")
    assert copier.succeeds() == TEXT
    chirper.succeeds()
    steps = stepper.succeeds().split()
    assert steps == [str(n + 1) for n in range(len(steps))]


def test_a_stalled_shadow_holds_up_only_its_own_job(pool):
    node = faults.start(pool)
    gates = Gates(pool)
    stalled = pool.submit(
        script=f"{gates.prologue}echo up; gate 1; head -c 30M /dev/zero", stream_output=True
    )
    wait_for_text(stalled, "out", "up\n")
    # Until then the shadow talks to the schedd, which would wait for it and serve nobody else.
    stalled.wait_for("Execute")
    with faults.process_stopped(stalled.shadow_pid()):
        gates.open("1")
        wait_until(lambda: faults.job_processes(node, "head"), "the job to write")
        assert pool.submit(script="echo other", stream_output=True).succeeds() == "other\n"
        assert faults.job_processes(node, "head"), "the job has to wait, or its output would fill our memory"
    assert stalled.succeeds() == "up\n" + "\0" * (30 << 20)


def test_large_chirp_requests_take_turns_in_the_daemons_memory(pool):
    node = faults.start(pool)
    gates = Gates(pool)
    script = f"""exec python3 - <<'END'
import htchirp, os, time
clients = [htchirp.HTChirp(timeout=120) for _ in range(8)]
for client in clients:
    client.connect()
    file = client._open("big", "r")
    client.socket.sendall(f"read {{file}} {{8 << 20}}\\n".encode())
time.sleep(4)
open("{gates.folder}/at-1", "w")
while not os.path.exists("{gates.folder}/1"):
    time.sleep(0.1)
import concurrent.futures as futures
def take(client):
    answer = client.socket.makefile("rb")
    return len(answer.read(int(answer.readline())))
print(sum(futures.ThreadPoolExecutor(8).map(take, clients)) >> 20, flush=True)
os._exit(0)
END"""
    files = chirp_files() | {"big": bytes(8 << 20)}
    job = pool.submit(script=script, files=files, transfer_input_files="htchirp.py", want_io_proxy=True)
    gates.reached("1")
    status = faults.read_proc(faults.daemon_pid(node), "status")
    assert int(re.search(r"RssAnon:\s+(\d+)", status)[1]) < 45 << 10
    gates.open("1")
    assert job.succeeds() == "64\n"


@pytest.mark.parametrize("is_graceful", [False, True])
def test_an_eviction_during_a_checkpoint_leaves_the_last_whole_one(pool, is_graceful):
    """The shadow stalls in the second checkpoint, between the files a and b."""
    node = faults.start(pool)
    gates = Gates(pool)
    script = f"""{gates.prologue}[ ! -e {gates.folder}/evicted ] || exec cat a b
[ -e a ] || {{ echo 1 | tee a b >c; exit 85; }}
echo 2 | tee a >b; truncate -s 100M c; gate 1; exit 85"""
    job = pool.submit(script=script, transfer_checkpoint_files="a, b, c", **CHECKPOINTING)
    gates.reached("1")
    spool = next((condor.pool_folder() / "spool").glob(f"*/0/cluster{job.id.split('.')[0]}.proc0.subproc0"))
    arriving = spool.with_name(spool.name + ".tmp")
    arriving.mkdir(exist_ok=True)
    (arriving / "b").touch()
    for path in arriving, arriving / "b":
        os.chown(path, spool.stat().st_uid, spool.stat().st_gid)
    obstacle = Obstacle(arriving / "b")
    gates.open("1")
    obstacle.wait_until_hit()
    assert (arriving / "a").read_text() == "2\n"
    gates.open("evicted")
    if is_graceful:
        node("vacate", "slot1_1")
        node.wait_for_log(f"job {job.id}: evicted")
    else:
        node("vacate", "--fast", "slot1_1")
        faults.wait_for_none(lambda: faults.workers(node), "workers")
    obstacle.remove()
    job.wait_for("JobEvicted")
    assert job.succeeds() == ("2\n2\n" if is_graceful else "1\n1\n")
