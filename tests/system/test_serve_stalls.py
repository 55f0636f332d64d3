"""The daemon goes on while something else does not: a directory service, a file system, or a client."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import wait_until
from tests.system.test_serve import node  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def stalls(node):
    """Starts the daemon. Returns the files that make accounts and disks hang."""
    library = node.folder / "slow_lookups.so"
    source = Path(__file__).with_name("slow_lookups.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    files = {name: node.folder / name for name in ("STALL_ACCOUNTS", "STALL_DISKS")}
    node.config.write_text(node.config.read_text() + "POLLING_INTERVAL = 1\n")
    node.serve(env={"LD_PRELOAD": str(library)} | {name: str(path) for name, path in files.items()})
    yield files
    for path in files.values():
        path.unlink(missing_ok=True)


def stall(path):
    path.touch()
    path.chmod(0o666)


def test_a_local_job_asks_for_no_account_in_the_loop(node, stalls):
    stall(stalls["STALL_ACCOUNTS"])
    node("run", "--", "true")
    assert stalls["STALL_ACCOUNTS"].read_text() == ""


def test_the_daemon_answers_while_the_disk_hangs(node, stalls):
    stall(stalls["STALL_DISKS"])
    wait_until(stalls["STALL_DISKS"].read_text, "a look at the disk")
    assert json.loads(node("status", "--json").stdout)
    node("run", "--", "true")
    assert stalls["STALL_DISKS"].read_text() == "!"


def test_a_fast_stop_does_not_wait_for_a_client_that_was_stopped_in_the_queue(node):
    node.serve()
    first, _ = node.hold("--cpus", node.cpus)
    waiting = node.start("run", "--", "touch", "ran", stderr=subprocess.PIPE)
    assert "waiting" in waiting.stderr.readline()
    waiting.send_signal(signal.SIGSTOP)
    try:
        first.stdin.close()
        has_slot = lambda: f'"LocalJobPid": {waiting.pid}' in node("status", "--json").stdout  # noqa: E731
        wait_until(has_slot, "its turn")
        node("stop", "--fast")
        assert node.process.wait(timeout=60) == 0
    finally:
        waiting.send_signal(signal.SIGCONT)
    assert waiting.wait(timeout=60) == 125
    assert "shutting down" in waiting.stderr.read()
    assert not (node.folder / "ran").exists()


def test_a_fast_stop_leaves_a_job_that_it_cannot_reach_to_the_next_daemon(node):
    node.serve()
    job, _ = node.hold()
    node.process.terminate()
    node.process.wait()
    node.serve()
    node("stop", "--fast")
    assert node.process.wait(timeout=60) == 0
    node.serve()
    assert not node.is_empty()
    job.stdin.close()
    wait_until(node.is_empty, "the CPUs to be free")


def test_a_name_cannot_turn_the_terminals_text_around(node):
    node.serve()
    program = node.folder / "a\u202eb\u2066c\U000e0041"
    program.symlink_to("/bin/sh")
    job = node.start("run", "--", program, "-c", "echo; cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    job.stdout.readline()
    shown = [node(command).stdout for command in ("status", "topology")]
    status = node("status", "--json").stdout
    job.stdin.close()
    history = wait_until(lambda: "Cmd" in (text := node("history", "--json").stdout) and text, "the history")
    for text in [*shown, status, history, node("history").stdout]:
        assert not set(text) & set("\u202e\u2066\U000e0041")
    assert json.loads(status)[-1]["Cmd"] == json.loads(history)[0]["Cmd"] == str(program)
