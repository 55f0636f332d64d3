"""Users watch, enter, steer and checkpoint their jobs, here as on HTCondor's own startd, all at once."""

import concurrent.futures
import functools
import random
import subprocess
import time

import pytest

from tests.pool import running
from tests.pool.harness import HTCONDOR
from tests.pool.running import CHECKPOINTING, Gates, chirp_files, hold_of, ssh, wait_for_text
from tests.support import wait_until

CASES = {}
NOISE = random.Random(2).randbytes(700_001)


def on_both(case):
    CASES[f"{case.__name__} on htcondor"] = case, HTCONDOR
    return on_the_agent(case)


def on_the_agent(case):
    CASES[f"{case.__name__} on the agent"] = case, None
    return case


class Side:
    def __init__(self, pool, on):
        self.pool, self.on, self.gates = pool, on, Gates(pool)

    def submit(self, script, description="", **options):
        shared = f'My.Shared = "{self.gates.folder}"\n{description}'
        return self.pool.submit(shared, script=self.gates.prologue + script, on=self.on, **options)

    def chirping(self, script, files=(), **options):
        files = chirp_files() | dict(files)
        return self.submit(script, files=files, transfer_input_files="chirp, htchirp.py", **options)


@on_both
def streams(side):
    job = side.submit(
        "echo first; echo oops >&2; gate 1; cat; gate 2",
        files={"in": NOISE}, input="in", stream_input=True, stream_output=True, stream_error=True,
    )  # fmt: skip
    wait_for_text(job, "out", "first\n")
    wait_for_text(job, "err", "oops\n")
    side.gates.open("1")
    wait_until(lambda: (job.folder / "out").read_bytes() == b"first\n" + NOISE, "the input to come back")
    side.gates.open("2")
    assert job.wait()["ReturnValue"] == 0
    assert ((job.folder / "out").read_bytes(), job.read("err")) == (b"first\n" + NOISE, "oops\n")


@on_the_agent
def streams_lose_nothing_at_the_exit(side):
    script = "echo a; echo b >/dev/stderr; echo c >/dev/stdout; seq 500000"
    job = side.submit(script, files={"out": "old"}, error="out", stream_output=True, stream_error=True)
    assert job.succeeds() == "a\nb\nc\n" + "".join(f"{n}\n" for n in range(1, 500001))


@on_the_agent
def a_stream_that_cannot_be_written_holds(side):
    job = side.submit("echo x", output="/dev/full", stream_output=True)
    assert hold_of(job) == (9, 28)


@on_both
def tail(side):
    script = "seq 1000; echo oops >&2; echo listed >a; echo secret >b; : >empty; gate 1; echo more; gate 2"
    job = side.submit(script, transfer_output_files="a, empty")
    side.gates.reached("1")
    job.wait_for("Execute")
    tool = lambda *args, user=job.user: job.schedd.tool("condor_tail", *args, user=user, check=False)  # noqa: E731
    assert tool("-maxbytes", 9, job.id).stdout == "999\n1000\n"
    assert tool("-no-stdout", "-stderr", job.id).stdout == "oops\n"
    assert tool("-no-stdout", job.id, "a").stdout == "listed\n"
    empty = tool("-no-stdout", job.id, "empty")
    assert (empty.stdout, empty.returncode) == ("", 0)
    for refused in tool("-no-stdout", job.id, "b"), tool(job.id, user="colleague"):
        assert (refused.stdout, refused.returncode) == ("", 1)

    command = ["as-submitter", "condor_tail", "-follow", "-maxbytes", "5", job.id]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "1000\n"
        side.gates.open("1")
        assert follower.stdout.readline() == "more\n"
        follower.terminate()
    side.gates.open("2")
    job.succeeds()


@on_both
def chirp(side):
    script = """set -e
./chirp set_job_attr Progress '"half way"'; ./chirp get_job_attr Progress; ./chirp ulog 'a note'
./chirp fetch noise copy; ./chirp put copy back; ./chirp remove doomed
./chirp fetch missing - 2>/dev/null || echo missing
python3 - <<END
import htchirp
with htchirp.HTChirp() as c:
    c.mkdir("made"); c.putfile("copy", "made/a"); c.rename("made/a", "made/b"); c.getfile("made/b", "again")
    c.write(b"text", "made/c", flags="wc"); c.write(b"more", "made/c", flags="wa"); c.symlink("c", "made/d")
    print(c.read("made/c", 4, offset=2), c.stat("made/b")["size"], sorted(c.getdir("made")))
    print(len(c.read("noise", 100000)))
END
cmp copy again; gate 1"""
    job = side.chirping(
        script, {"noise": NOISE, "doomed": ""}, want_io_proxy=True, transfer_output_files='""'
    )
    wait_until(lambda: (side.gates.folder / "at-1").exists() or job.events(*job.ENDS), "the job's work", 120)
    assert job.ad()["Progress"] == "half way"
    side.gates.open("1")
    assert job.succeeds() == f"\"half way\"\nmissing\nb'xtmo' {len(NOISE)} ['b', 'c', 'd']\n100000\n"
    assert (job.folder / "back").read_bytes() == (job.folder / "made/b").read_bytes() == NOISE
    assert not (job.folder / "doomed").exists()
    assert [event["Info"] for event in job.events("Generic")] == ["a note"]


@on_the_agent
def chirp_gives_names(side):
    """Under HTCondor's startd, the shadow of 25.14 refuses all three."""
    script = """python3 - <<END
import htchirp
with htchirp.HTChirp() as c:
    c.symlink("target", "link"); print(c.whoami(), c.whoareyou("host"), c.readlink("link"))
END"""
    assert side.chirping(script, want_io_proxy=True).succeeds() == "CONDOR UNKNOWN b'target'\n"


@on_both
def chirp_without_a_proxy(side):
    script = """./chirp set_job_attr_delayed ChirpScore 42; ./chirp get_job_attr_delayed ChirpScore
./chirp set_job_attr_delayed Other 1; ./chirp fetch job.sh - || echo no files
./chirp set_job_attr A 1 >&2 || echo no ad"""
    job = side.chirping(script)
    assert job.succeeds() == "42\nno files\nno ad\n"
    assert (job.history()["ChirpScore"], job.history().get("Other")) == (42, None)
    assert not (job.folder / ".chirp.config").exists()


@on_the_agent
def chirp_needs_the_cookie_and_an_open_file(side):
    script = """python3 - <<END
import socket
host, port, cookie = open(".chirp.config").read().split()
known = "cookie " + cookie, "close 3", "write 2 3\\\\nab", "read 0 -1", "x" * 20000
for lines in ("stat out", "cookie wrong"), known:
    link = socket.create_connection((host, port)).makefile("rw")
    print(*(link.write(line + "\\\\n") and (link.flush() or link.readline().strip()) for line in lines))
END"""
    assert side.chirping(script, want_io_proxy=True).succeeds() == "-1 -1\n0 -12 -12 -8 -5\n"


STEPS = """n=$(($(cat d/state 2>/dev/null || echo 0) + 1)); mkdir -p d; echo $n >d/state; echo step $n
[ $n != 3 ] || gate 1; [ $n = 4 ] || exit 85"""


def evict_in_the_third_step(side, **options):
    job = side.submit(STEPS, transfer_checkpoint_files="d", **CHECKPOINTING, **options)
    side.gates.reached("1")
    assert len(job.events("Execute")) == 1
    wait_until(lambda: job.ad()["JobStatus"] == 2, "the end of the last upload", interval=0.3)
    job.command("condor_vacate_job")
    job.wait_for("JobEvicted")
    side.gates.open("1")
    assert job.succeeds(timeout=120) == "step 1\nstep 2\nstep 3\nstep 4\n"
    assert (job.history()["NumJobStarts"], job.history()["CheckpointNumber"]) == (2, 2)
    return job


@on_both
def checkpoints(side):
    evict_in_the_third_step(side)


@on_both
def checkpoints_at_a_destination(side):
    store = side.pool.web_server()
    job = evict_in_the_third_step(side, checkpoint_destination=f"{store.url}/put")
    run = job.history()["GlobalJobId"].replace("#", "_")
    assert (store.folder / f"put/{run}/0002/d/state").read_text() == "3\n"


@on_both
def a_checkpoint_without_its_files_holds(side):
    assert hold_of(side.submit("exit 85", transfer_checkpoint_files="absent", **CHECKPOINTING)) == (36, -1)


@on_both
def deferral(side):
    start = int(time.time()) + 20
    job = side.submit("date +%s", deferral_time=start, deferral_window=600)
    assert int(job.succeeds(timeout=120)) >= start


@on_both
def a_missed_deferral_holds(side):
    late = f"{int(time.time()) + 200} - 900 * (JobStatus == 2 ? 1 : 0)"
    assert hold_of(side.submit("true", deferral_time=late))[0] == 20


@on_both
def cron(side):
    job = side.submit("date +%s", cron_minute="*", cron_prep_time=120, cron_window=120)
    started = int(job.succeeds(timeout=240))
    assert started >= job.history()["DeferralTime"] and job.history()["DeferralTime"] % 60 == 0


SCRIPTS = {
    "pre": '#!/bin/sh\necho "$1|$A" >from-pre; exit 4\n',
    "post": "#!/bin/sh\n(ls; env) >from-post; exit 5\n",
}


def with_scripts(side, script, description):
    description += '\nMy.PreCmd = "pre"\nMy.PostCmd = "post"'
    return side.submit(
        script, description, files=SCRIPTS, transfer_input_files="pre, post", environment="A=job"
    )


@on_both
def scripts(side):
    description = """My.PreArguments = "'a b'"\nMy.PreEnvironment = "A=pre" """
    job = with_scripts(side, "cat from-pre; : >from-job; exit 3", description)
    assert (job.wait(120)["ReturnValue"], job.read("out")) == (3, "a b|pre\n")
    assert {"from-job", "_CONDOR_MAINJOB_EXIT_CODE=3"} <= set(job.read("from-post").split())
    assert (job.history()["PostExitCode"], job.history()["ExitCode"], job.history()["NumJobStarts"]) == (
        5,
        3,
        1,
    )


@on_the_agent
def a_quick_first_program_is_announced_too(side):
    jobs = [side.submit("true", f'My.{script}Cmd = "/bin/true"') for script in ("Pre", "Post") * 3]
    for job in jobs:
        job.succeeds(120)
        assert len(job.events("Execute")) == 1


@on_both
def scripts_that_miss_their_exit_code_hold(side):
    jobs = [with_scripts(side, "true", f"My.Success{script}ExitCode = 0") for script in ("Pre", "Post")]
    assert [hold_of(job) for job in jobs] == [(43, 0), (44, 0)]


# Prints which of the servers that are named are alive.
SERVERS = """serve() { setsid sh -c "echo \\$\\$ >$1.pid; exec sleep 600" </dev/null >/dev/null 2>&1 &
  until [ -s $1.pid ]; do sleep 0.1; done; }
alive() {
  for name; do grep -qs '^State:.[^Z]' /proc/$(cat $name.pid)/status && printf '%s ' $name; done; echo; }
"""


@on_both
def servers_outlive_a_script_and_a_checkpoint(side):
    files = {"pre": f"#!/bin/sh\n{SERVERS}serve pre", "post": f"#!/bin/sh\n{SERVERS}alive pre >from-post"}
    job = side.submit(
        f"{SERVERS}[ -e own.pid ] || {{ alive pre; serve own; exit 85; }}; alive pre own",
        'My.PreCmd = "pre"\nMy.PostCmd = "post"',
        files=files, transfer_input_files="pre, post", transfer_checkpoint_files="own.pid", **CHECKPOINTING,
    )  # fmt: skip
    assert (job.succeeds(120), job.read("from-post")) == ("pre \npre own \n", "pre \n")


@on_the_agent
def the_exit_hook_runs_after_a_failed_script_that_left_a_server(side):
    commands = 'My.PreCmd = "pre"\nMy.SuccessPreExitCode = 0\nMy.HookKeyword = "SITE"'
    files = {"pre": f"#!/bin/sh\n{SERVERS}serve pre; exit 1"}
    job = side.submit("true", commands, files=files, transfer_input_files="pre")
    assert hold_of(job) == (43, 0)
    assert side.gates.read("exits").startswith("hold")


@on_the_agent
def a_hold_at_a_checkpoint_ends_a_survivor_that_streams(side):
    commands = 'My.HookKeyword = "SITE"\nMy.Wish = "linger"'
    folder = side.gates.folder
    script = f"exec 3<{folder}; flock 3; while echo x; do sleep 0.01; done & exit 85"
    job = side.submit(
        script, commands, stream_output=True, transfer_checkpoint_files="missing", **CHECKPOINTING
    )
    wait_until(lambda: side.gates.read("exits"), "the exit hook", 120)
    is_unlocked = subprocess.run(["flock", "--nonblock", folder, "true"]).returncode == 0
    side.gates.open("last")
    assert is_unlocked and hold_of(job)[0]


def hooked(side, script, wish="", keyword="SITE"):
    return side.submit(script, f'My.HookKeyword = "{keyword}"\nMy.Wish = "{wish}"')


@on_both
def hooks(side):
    job = hooked(side, 'echo "$@"; gate 1; exit 3')
    wait_until(lambda: side.gates.read("updates"), "the update hook", 120)
    side.gates.open("1")
    assert (job.wait()["ReturnValue"], job.read("out")) == (3, "early given submitter\n")
    wait_until(lambda: side.gates.read("exits") == "exit ExitCode = 3\n", "the exit hook")


@on_both
def hooks_are_told_the_jobs_process_and_its_end(side):
    job = side.submit("echo $$; gate 1; kill -USR1 $$", 'My.HookKeyword = "SITE"', run_as_owner=False)
    pids = wait_until(lambda: side.gates.read("updates").split(), "the update hook", 120)
    side.gates.open("1")
    assert (job.wait()["TerminatedBySignal"], job.read("out").split()) == (10, pids[:1])
    wait_until(lambda: side.gates.read("exits"), "the exit hook")
    assert "_CONDOR_MAINJOB_EXIT_SIGNAL=10" in side.gates.read("exit-variables").split()


@on_both
def the_exit_hook_hears_of_a_removal(side):
    job = hooked(side, "gate 1")
    side.gates.reached("1")
    job.command("condor_rm")
    wait_until(lambda: side.gates.read("exits").startswith("evict"), "the exit hook")


@on_both
def a_prepare_hook_holds(side):
    jobs = [hooked(side, "true", wish) for wish in ("hold", "fail")]
    assert [hold_of(job) for job in jobs] == [(19, 17), (19, 3)]
    assert "no way" in jobs[0].wait()["HoldReason"]


@on_the_agent
def bad_hooks_harm_their_own_job(side):
    hang = hooked(side, 'echo "$@"', "hang", "SLOW")
    requeue, rubbish, flood = (hooked(side, 'echo "$@"', wish) for wish in ("requeue", "rubbish", "flood"))
    for job, text in (hang, "took over 1 s"), (requeue, "status 300"):
        assert text in job.wait_for("RemoteError", timeout=120)["ErrorMsg"]
        job.command("condor_rm")
        assert not job.events("Execute", "JobHeld")
    assert (rubbish.succeeds(), hold_of(flood)) == ("despite rubbish\n", (19, 0))


@on_the_agent
def jobs_are_not_killed_for_memory_ahead_of_a_hook(side):
    assert hooked(side, "echo $1; cat /proc/self/oom_score_adj", "score").succeeds() == "800\n800\n"


CONTEXT = 'id -un; pwd; echo "$A"; cat /proc/self/cgroup'
# The job may be moved at any time, so the visitor has the CPUs that it had just before or has just after.
ON_ITS_CPUS = (
    "job=/proc/$(cat pid)/status"
    " && [ $(cat $job /proc/self/status $job | grep Cpus_allowed_list | uniq | wc -l) -lt 3 ]"
)


@on_both
def ssh_to_job(side):
    job = side.submit(f"({CONTEXT}) >context; echo $$ >pid; gate 1", environment="\"A='it''s $HOME'\"")
    side.gates.reached("1")
    job.wait_for("Execute")
    inside = ssh(job, f"({CONTEXT}) | diff context - && {ON_ITS_CPUS} && cat && exit 7", input="piped")
    assert (inside.stdout, inside.returncode) == ("piped", 7), inside.stderr
    assert "not authorized" in ssh(job, "true", user="colleague").stderr
    side.gates.open("1")
    job.succeeds()


@on_the_agent
def ssh_as_nobody_is_inside_the_job_and_ends_with_it(side):
    context = f"{CONTEXT}; readlink /proc/self/ns/*"
    job = side.submit(f"({context}) >context; echo $$ >pid; gate 1", run_as_owner=False)
    side.gates.reached("1")
    job.wait_for("Execute")
    with_terminal = {"_condor_SSH_TO_JOB_SSH_CMD": running.ssh_command("-tt")}
    assert "nobody at /dev/pts/" in ssh(job, input="echo $USER at $(tty); exit\n", env=with_terminal).stdout
    # Into a file, since the job's end takes along what sshd has yet to pass on.
    end_job = f"id -un >{side.gates.folder}/visitor && : >{side.gates.folder}/1"
    inside = ssh(job, f"({context}) | diff context - && {ON_ITS_CPUS} && {end_job} && sleep 600")
    assert (side.gates.read("visitor"), inside.stdout, inside.returncode) == ("nobody\n", "", 255), inside
    job.succeeds()


@on_both
def ssh_goes_on_across_a_checkpoint(side):
    job = side.submit("[ -e saved ] || { gate 1; touch saved; exit 85; }; gate 2", **CHECKPOINTING)
    side.gates.reached("1")
    job.wait_for("Execute")
    folder = side.gates.folder
    inside = ssh(job, f"touch {folder}/1; until [ -e {folder}/at-2 ]; do sleep 0.1; done; echo alive")
    assert inside.stdout == "alive\n", inside.stderr
    side.gates.open("2")
    job.succeeds()


@on_the_agent
def an_owner_chooses_only_the_kind_of_key(side):
    job = side.submit("gate 1")
    side.gates.reached("1")
    job.wait_for("Execute")
    ssh(job, "true")

    def key_with(options):
        words = "-keygen-options", options, job.id, "cat .condor_ssh_to_job_*/host_key.pub"
        return side.pool.tool("condor_ssh_to_job", *words, user="submitter", check=False)

    assert "ecdsa-sha2-nistp384" in key_with("-t ecdsa -b 384").stdout
    assert "takes only -t" in key_with(f"-f {side.gates.folder}/key").stderr
    assert not side.gates.read("key")
    side.gates.open("1")
    job.succeeds()


@on_the_agent
def a_site_can_shut_visitors_out(side):
    job = side.submit("gate 1", "My.Private = true")
    job.wait_for("Execute", timeout=120)
    assert "ENABLE_SSH_TO_JOB" in ssh(job, "true").stderr
    assert "ENABLE_PEEK_JOB" in job.schedd.tool("condor_tail", job.id, user=job.user, check=False).stderr
    side.gates.open("1")


@on_both
def interactive_job(side):
    commands = 'My.PreCmd = "/bin/sleep"\nMy.PreArguments = "2"'
    assert "\n42\n" in running.interact(side.pool, side.on, commands, "sleep 3; echo $((6 * 7))\n")


@pytest.fixture(scope="module")
def runs(module_pool, request):
    pool = module_pool
    knobs = running.hook_knobs(pool) | running.ssh_knobs()
    template = "/usr/lib/condor/condor_ssh_to_job_sshd_config_template"
    running.configure_htcondor(**knobs, SSH_TO_JOB_SSHD_CONFIG_TEMPLATE=template)
    private = dict.fromkeys(("ENABLE_SSH_TO_JOB", "ENABLE_PEEK_JOB"), "TARGET.Private =!= true")
    node = pool.start_agent(NUM_CPUS=64, MEMORY=65536, **knobs, **private, **running.visit_knobs())
    pool.start_htcondor()
    calls = {name: functools.partial(case, Side(pool, on or node)) for name, (case, on) in CASES.items()}
    return running.run_at_once(request, calls)


@pytest.mark.parametrize("case", CASES)
def test_running_job(runs, case):
    runs[case].result()


@pytest.mark.parametrize("peer", ["agent", "htcondor"])
def test_condor_now(module_pool, runs, peer):
    """It needs a full node, so it comes after the rest."""
    concurrent.futures.wait(runs.values())
    pool = module_pool
    node = pool.start_agent(NUM_CPUS=2, MEMORY=1024) if peer == "agent" else HTCONDOR
    name = getattr(node, "name", node)
    (whole,) = pool.status("-constraint", f'TestNode == "{name}" && PartitionableSlot')
    cpus = int(whole["TotalSlotCpus"])
    small = [pool.submit(script="exec sleep 600", on=node, request_cpus=cpus // 2) for _ in range(2)]
    for job in small:
        job.wait_for("Execute", timeout=120)
    large = pool.submit(script="echo $OMP_NUM_THREADS", on=node, request_cpus=cpus, priority=-10)
    pool.tool("condor_now", large.id, *(job.id for job in small), user="submitter")
    assert large.succeeds() == f"{cpus}\n"
    for job in small:
        assert job.events("JobEvicted")
        job.command("condor_rm")
