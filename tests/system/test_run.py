"""`agent run` as a wrapper: statuses, streams, signals, the terminal and the report."""

import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import BINARY, cpu_list, wait_until
from tests.system.local_jobs import CPUS, NOBODY, needs_two_cpus

SECONDS_TO_STOP = 2
COUNT_INTERRUPTS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
print("ready", flush=True)
while signal.sigwait([signal.SIGINT, signal.SIGTERM]) == signal.SIGINT:
    print("interrupted", flush=True)
print("done", flush=True)
"""
CONTINUE_TWICE = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
print(os.getppid(), flush=True)
for _ in range(2):
    signal.sigwait([signal.SIGCONT])
    print("continued", flush=True)
"""


def test_the_job_is_pinned_and_told_its_size(any_runner):
    script = """
        grep Cpus_allowed_list /proc/self/status | cut -f2
        echo $AGENT_CPU_LIST $AGENT_CPUS $OMP_NUM_THREADS $KEPT
    """
    result = any_runner.run("--", "sh", "-c", script, env={"OMP_NUM_THREADS": "64", "KEPT": "yes"})
    allowed, *variables = result.stdout.split()
    assert len(cpu_list(allowed)) == 1
    assert variables == [allowed, "1", "1", "yes"]
    assert result.stderr == ""


def test_the_job_keeps_user_folder_and_streams(any_runner):
    result = any_runner.run("sh", "-c", "id -u; pwd; cat; echo err >&2", input="in\n")
    assert result.stdout.split() == [
        str(any_runner.caller.get("user", os.geteuid())),
        str(any_runner.folder),
        "in",
    ]
    assert result.stderr == "err\n"


def test_the_job_gets_the_callers_descriptors_and_none_of_ours(runner):
    with open(os.devnull) as extra:
        result = runner.run("sh", "-c", "ls /proc/$$/fd", pass_fds=[extra.fileno()])
        assert set(map(int, result.stdout.split())) == {0, 1, 2, extra.fileno()}


def test_closed_streams_stay_closed(runner):
    script = '"$0" run -- sh -c "ls /proc/\\$\\$/fd; exit 3" <&- 2>&-'
    result = subprocess.run(["sh", "-c", script, BINARY], env=runner.env, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (3, "1\n")


def test_the_job_inherits_ignored_and_blocked_signals(runner):
    def as_under_nohup():
        for number in signal.SIGHUP, signal.SIGCHLD:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    command = ["grep", "-E", "Sig(Ign|Blk)", "/proc/self/status"]
    direct = subprocess.check_output(command, preexec_fn=as_under_nohup, text=True)
    assert runner.run(*command, preexec_fn=as_under_nohup).stdout == direct


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["sh", "-c", "exit 42"], 42, ""),
        (["sh", "-c", "kill -TERM $$"], 143, ""),
        (["no-such-program"], 127, "agent: no-such-program: command not found\n"),
        (["/dev/null"], 126, "agent: cannot run /dev/null: Permission denied\n"),
        (["./no-interpreter-line"], 7, ""),
    ],
)
def test_exit_statuses_are_a_shells(runner, command, status, message):
    script = runner.folder / "no-interpreter-line"
    script.write_text("exit 7\n")
    script.chmod(0o755)
    assert runner.run("--", *command, status=status, env={"PATH": "/usr/bin:/bin"}).stderr == message


@pytest.mark.parametrize(
    ("flags", "status", "named"),
    [
        (["--cpus", "0"], 2, "--cpus"),
        (["--cpus", "1.5"], 2, "1.5"),
        (["--cpus", "99999999999"], 2, "99999999999"),
        (["--gpus=-1"], 2, "--gpus"),
        (["--memory", "lots"], 2, "lots"),
        (["--memory", "0"], 2, "--memory"),
        (["--cpus", "100000"], 125, "100000 CPUs"),
        (["--memory", "900T"], 125, "memory"),
        (["--gpus", "99"], 125, "GPUs"),
        (["--report", "missing/report.json"], 125, "missing/report.json"),
        (["--report", "."], 125, "folder"),
        (["--config", "missing.conf"], 125, "missing.conf"),
    ],
)
def test_a_bad_request_fails_with_one_line_and_runs_nothing(runner, flags, status, named):
    result = runner.run(*flags, "--", "echo", "ran", status=status)
    assert named in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


@pytest.mark.parametrize(("size", "mib"), [("512MB", 512), ("0.25GiB", 256), ("100", 100)])
def test_the_report_is_the_jobs_final_ad(runner, size, mib):
    ad = runner.report("--memory", size, "--", "sh", "-c", "exit 3", "it's", status=3)
    assert (ad["Cmd"], ad["Arguments"]) == ("sh", "-c 'exit 3' 'it''s'")
    assert (ad["RequestCpus"], ad["RequestMemory"]) == (1, mib)
    assert (ad["ExitBySignal"], ad["ExitCode"], ad["Oversubscribed"]) == (False, 3, False)
    assert cpu_list(ad["AssignedCpuList"]) <= CPUS
    assert ad["CpuEnforcement"] == runner.ads()[0]["CpuEnforcement"]


def test_each_job_sees_only_its_own_gpus(runner):
    runner.config.write_text("MACHINE_RESOURCE_GPUs = CUDA0, CUDA1\nNUM_CPUS = 8\n")
    show = "echo $CUDA_VISIBLE_DEVICES; exec cat"
    seen = [runner.hold("--gpus", n, script=show).run.stdout.readline().strip() for n in (1, 1, 0)]
    assert sorted(seen[:2]) == ["0", "1"]
    assert seen[2] not in seen[:2]
    assert "GPU" in runner.run("--gpus", 1, "--no-wait", "true", status=125).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_reaches_the_job(runner, number):
    job = runner.hold(preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    job.run.send_signal(number)
    assert job.run.wait(60) == 128 + number


def wait_for_witness(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children")
    wait_until(lambda: len(children.read_text().split()) == 2, "the run to settle")


def test_a_signal_to_the_whole_group_arrives_once(runner):
    run = runner.spawn(sys.executable, "-c", COUNT_INTERRUPTS, start_new_session=True)
    assert run.stdout.readline() == "ready\n"
    wait_for_witness(run.pid)
    # While `agent run` is stopped, a copy from it cannot merge with the original.
    os.kill(run.pid, signal.SIGSTOP)
    os.killpg(run.pid, signal.SIGINT)
    assert run.stdout.readline() == "interrupted\n"
    os.kill(run.pid, signal.SIGCONT)
    run.terminate()
    assert run.stdout.read() == "done\n"


class Terminal:
    """An interactive shell with job control."""

    def __init__(self, env):
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a suite that runs in the background ignores it
            os.execvpe("bash", ["bash", "--norc", "-i"], env | {"HISTFILE": "/dev/null", "PS1": "prompt>"})
        self.unread = ""

    def type(self, keys, expect):
        os.write(self.fd, keys.encode())
        while expect not in self.unread:
            assert select.select([self.fd], [], [], 60)[0], f"no {expect!r} in {self.unread!r}"
            self.unread += os.read(self.fd, 4096).decode()
        self.unread = self.unread.partition(expect)[2]

    def close(self):
        os.close(self.fd)
        os.waitpid(self.pid, 0)


def test_the_job_has_the_terminal(runner):
    terminal = Terminal(runner.env)
    try:
        terminal.type(f"{BINARY} run -- sh -c 'echo u\"\"p >/dev/tty; exec tr a-z A-Z'\n", expect="up\r")
        terminal.type("one\n", expect="ONE")
        terminal.type("\x1a", expect="A-Z")  # the shell names the stopped job
        terminal.type("fg\n", expect="A-Z")
        terminal.type("two\n", expect="TWO")
        terminal.type("\x03", expect="prompt>")
        terminal.type("echo status=$?\n", expect="status=130")
    finally:
        terminal.close()


def heed_ctrl_z():
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)


def test_ctrl_z_during_the_start_gives_the_job_its_time_to_stop(runner):
    def with_ctrl_z_pending():
        heed_ctrl_z()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        os.kill(os.getpid(), signal.SIGTSTP)

    began = time.monotonic()
    # The job inherits the blocked signal, so it never stops, and uses up all of that time.
    run = runner.spawn("cat", preexec_fn=with_ctrl_z_pending, process_group=0)
    assert os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1])
    assert time.monotonic() - began >= SECONDS_TO_STOP
    run.send_signal(signal.SIGCONT)
    assert run.communicate("still here\n", timeout=60) == ("still here\n", "")
    assert run.returncode == 0


def test_fg_undoes_a_stop_that_reaches_the_job_late(runner):
    run = runner.spawn(sys.executable, "-c", CONTINUE_TWICE, preexec_fn=heed_ctrl_z, process_group=0)
    watcher = int(run.stdout.readline())
    wait_for_witness(run.pid)
    os.kill(watcher, signal.SIGSTOP)
    try:
        run.send_signal(signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1])
        os.killpg(run.pid, signal.SIGCONT)
        assert run.stdout.readline() == "continued\n"
    finally:
        os.kill(watcher, signal.SIGCONT)  # only now does it pass the stop on
    assert run.wait(60) == 0


@needs_two_cpus
def test_pinning_is_an_expression_over_the_job(any_runner):
    assert any_runner.allowed_cpus("-D", "ASSIGN_CPU_AFFINITY=RequestCpus > 1") == CPUS
    assert any_runner.allowed_cpus(
        "-D", "ASSIGN_CPU_AFFINITY=false", "-D", f"RESERVED_CPU_LIST={min(CPUS)}"
    ) == CPUS - {min(CPUS)}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root to make a setuid program")
def test_a_setuid_command_keeps_its_privileges(any_runner):
    program = Path(shutil.copy("/usr/bin/id", any_runner.folder))
    os.chown(program, NOBODY - 1, 0)
    program.chmod(0o4755)
    if subprocess.check_output([program, "-u"], text=True) != f"{NOBODY - 1}\n":
        pytest.skip("setuid has no effect in the temporary folder")
    assert any_runner.run(program, "-u").stdout == f"{NOBODY - 1}\n"
