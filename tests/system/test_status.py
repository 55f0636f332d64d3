"""`agent status`, `history` and `metrics` against a daemon that serves local jobs."""

import fcntl
import json
import os
import pty
import re
import shutil
import socket
import struct
import subprocess
import termios
from contextlib import suppress

import pytest

from tests.support import cpu_list, wait_until
from tests.system.local_daemon import pool_knobs, serving, unused_port
from tests.system.local_jobs import NOBODY, skip_unless_usable

HOSTILE = 'a\x1b[2J"\\\n\x9bb'


def hold_hostile(runner):
    program = runner.folder / HOSTILE
    program.symlink_to(shutil.which("cat"))
    run = runner.spawn("--", program)
    wait_until(lambda: '"Busy"' in runner("status", "--json").stdout, "the job")
    return run


def has_control_characters(text):
    return re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", text) is not None


def test_status_shows_a_job_with_its_owner_cpus_and_use(runner):
    with serving(runner):
        job = runner.hold("--memory", "64M")
        parent, child = json.loads(runner("status", "--json").stdout)
        assert (parent["NumDynamicSlots"], child["State"], child["Memory"]) == (1, "Claimed", 64)
        assert cpu_list(child["AssignedCpuList"]) == job.cpus()
        wait_until(lambda: '"JobPid"' in runner("status", "--json").stdout, "the job's first sample")
        text = runner("status", env={"COLUMNS": "120"}).stdout
        assert re.search(
            rf"^A slot1_1 +Busy +\S+ +local +\d+ +{child['AssignedCpuList']} +\S+ +\S+/1 +\d+M +\S+/64M",
            text,
            re.M,
        )
        assert re.search(r"^socket \d.* CPU \S+ .*A", text, re.M)
        assert "1 job; 1 of" in text
        assert re.search(r"^(socket \d+)? +[.]*A[.]*$", runner("status", env={"LINES": "12"}).stdout, re.M)
        runner("drain", "--reason", "new kernel")
        assert "DRAINING: new kernel" in runner("status").stdout


def test_status_measures_a_running_job_that_the_daemon_does_not_supervise(runner):
    with serving(runner):
        runner.hold("--memory", "64M")
        measured = re.compile(r"^A slot1_1 +Busy .* \d\.\d/1 .*\d+M/64M", re.M)
        wait_until(lambda: measured.search(runner("status").stdout), "the job's use")


def test_status_measures_another_users_running_job(runner):
    skip_unless_usable("nobody")
    with serving(runner):
        runner.hold("--memory", "64M", user=NOBODY, group=NOBODY, extra_groups=[])
        measured = re.compile(r"^A slot1_1 +Busy +nobody .* \d\.\d/1 .*\d+M/64M", re.M)
        wait_until(lambda: measured.search(runner("status").stdout), "the job's use")
        assert "startd_agent_slot_peak_memory_bytes{" in runner("metrics").stdout


def test_256_jobs_fit_one_screen(runner):
    with serving(runner, "NUM_CPUS = 256\n"):
        # In batches: all at once, they would starve the daemon and every other test.
        command = ["sh", "-c", "echo started; exec cat"]
        for _ in range(256 // 8):
            for run in [runner.spawn("--", *command, stderr=subprocess.DEVNULL) for _ in range(8)]:
                assert run.stdout.readline() == "started\n"
        assert "256 jobs;" in runner("status").stdout
        text = runner("status", env={"LINES": "24", "COLUMNS": "80"}).stdout
        assert len(text.splitlines()) < 24
        assert max(map(len, text.splitlines())) <= 80
        assert re.search(r"^A \S+ +256 .*/256 ", text, re.M)
        assert runner("status", "--all").stdout.count(" slot1_") == 256


def test_without_a_daemon_status_shows_ones_own_jobs(runner):
    assert "no daemon is running" in runner("status", "--json", status=1).stderr
    job = runner.hold()
    text = runner("status").stdout
    assert "no daemon is running" in text
    assert re.search(r"^A slot1_1 +Busy .* sh$", text, re.M)
    _, child = json.loads(runner("status", "--json").stdout)
    assert cpu_list(child["AssignedCpuList"]) == job.cpus()


def test_status_names_a_collector_that_does_not_answer(runner):
    with unused_port() as port, serving(runner, pool_knobs(runner, port)):
        assert f"collector 127.0.0.1:{port}: NOT CONNECTED" in runner("status").stdout
        assert f'link_up{{role="collector",peer="127.0.0.1:{port}"}} 0' in runner("metrics").stdout


def test_watch_redraws_a_terminal_and_outlives_the_daemon(runner):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    os.set_blocking(ours, False)
    seen = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            seen.extend(os.read(ours, 1 << 16))
        return text in seen

    with serving(runner):
        runner.started.append(runner.start("status", "--watch", stdout=theirs))
        wait_until(lambda: shows(b"0 jobs;"), "the first screen")
        runner.hold()
        wait_until(lambda: shows(b"slot1_1"), "the job")
    wait_until(lambda: shows(b"no daemon is running"), "the daemon's end")
    assert seen.count(b"\x1b[H") >= 3
    os.close(ours)
    os.close(theirs)


def test_history_lists_finished_jobs_with_their_efficiency(runner):
    with serving(runner):
        assert json.loads(runner("history", "--json").stdout) == []
        runner.run("--", "sh", "-c", "exit 3", status=3)
        runner.run("--", "sh", "-c", "kill -9 $$", status=137)
        wait_until(lambda: len(json.loads(runner("history", "--json").stdout)) == 2, "the entries")
    first, second = json.loads(runner("history", "--json").stdout)
    assert (first["ExitCode"], second["ExitSignal"]) == (3, 9)
    assert first["CpuEfficiency"] == first["CpusUsage"]
    heading, row = runner("history", "--limit", 1).stdout.splitlines()
    assert "EFFICIENCY" in heading
    assert re.search(r"local .* failed +SIGKILL +1 +\d+% .* sh$", row)
    assert runner("history", "--outcome", "exit code").stdout.count("exit 3") == 1
    assert "no such job" in runner("history", "--outcome", "held,succeeded").stderr
    assert "evicted" in runner("history", "--outcome", "lost", status=2).stderr
    assert "--job" in runner("history", "--job", "1.x", status=2).stderr
    assert "--limit" in runner("history", "--limit", "many", status=2).stderr


def test_a_jobs_text_cannot_reach_the_terminal(runner):
    with serving(runner):
        run = hold_hostile(runner)
        runner("drain", "--reason", HOSTILE)
        screens = [runner("status", env={"COLUMNS": "300"}).stdout]
        run.stdin.close()
        screens.append(wait_until(lambda: runner("history").stdout, "the entry"))
    for text in screens:
        assert r"/a\x1b[2J" in text
        assert not has_control_characters(text)


def test_metrics_follow_the_daemon(runner):
    assert runner("metrics").stdout.endswith("\nstartd_agent_up 0\n")
    with serving(runner):
        runner.hold("--memory", "64M")
        lines = runner("metrics").stdout.splitlines()
    samples = dict(line.removeprefix("startd_agent_").rsplit(" ", 1) for line in lines if line[0] != "#")
    assert [samples[name] for name in ("up", "jobs", "claimed_cpus")] == ["1", "1", "1"]
    assert samples["claimed_memory_bytes"] == str(64 << 20)
    assert samples['slots{state="Claimed",activity="Busy"}'] == "1"


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, from the package prometheus")
def test_metrics_pass_promtool(runner):
    with serving(runner, 'UID_DOMAIN = quo"te\\d\n'):
        runner.hold()
        text = runner("metrics").stdout
    assert r'@quo\"te\\d"' in text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_a_daemon_that_hangs_is_reported_as_down(runner):
    (runner.folder / "run").mkdir()
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(runner.folder / "run/agent.sock"))
        silent.listen()
        result = runner("metrics")
    assert result.stdout.endswith("\nstartd_agent_up 0\n")
    assert "the daemon gave no status" in result.stderr
