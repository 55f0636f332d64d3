"""The daemon without a pool: local jobs and the commands that control it."""

import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import Agent, cpu_list, wait_until
from tests.system.local_daemon import wait_for_starts
from tests.system.local_jobs import is_alive

SHOW_CPUS = "sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status"
NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


class Served(Agent):
    def __init__(self, folder):
        super().__init__(folder)
        self.binary = shutil.copy(self.binary, folder)  # where other users can reach it
        folders = [f"{knob} = {folder}/{knob.lower()}" for knob in ("EXECUTE", "LOG", "SPOOL")]
        cpus = min(2, len(os.sched_getaffinity(0)))
        self.config.write_text("\n".join([*folders, "CONDOR_IDS = 64123.64123", f"NUM_CPUS = {cpus}", ""]))
        self.cpus, self.started, self.process = cpus, [], None

    def start(self, *args, **options):
        self.started.append(super().start(*args, cwd=self.folder, **options))
        return self.started[-1]

    def serve(self, **options):
        self.process = self.start("serve", stderr=subprocess.PIPE, **options)
        assert any("to local jobs only" in line for line in self.process.stderr)
        return self

    def hold(self, *flags, **options):
        """Starts a job that runs until its input closes, and returns it with its CPUs."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        job = self.start("run", *flags, "--", "sh", "-c", f"{SHOW_CPUS}; exec cat", **pipes, **options)
        return job, cpu_list(job.stdout.readline())

    def daemon_pid(self):
        """Only before the first job, while the keeper has no supervisors."""
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children")
        [pid] = wait_until(lambda: len(pids := children.read_text().split()) == 1 and pids, "the first sweep")
        return int(pid)

    def is_empty(self):
        return self("run", "--cpus", self.cpus, "--no-wait", "--", "true", status=None).returncode == 0


@pytest.fixture
def node():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        served = Served(folder)
        yield served
        for process in reversed(served.started):
            process.terminate()
            process.communicate() if process.stdin and not process.stdin.closed else process.wait()


def test_without_a_pool_no_network_port_is_open(node):
    daemon = node.serve().daemon_pid()
    sockets = subprocess.check_output(["ss", "-Hatunp"], text=True)
    assert f"pid={daemon}," not in sockets and f"pid={node.process.pid}," not in sockets
    assert "another 'agent serve'" in node("serve", status=1).stderr
    node("stop")
    assert node.process.wait(timeout=60) == 0
    assert "no daemon is running" in node("drain", status=1).stderr


@needs_root
@two_cpus
def test_jobs_of_different_users_get_different_cpus_and_wait_their_turn(node):
    node.serve()
    first, first_cpus = node.hold()
    _, second_cpus = node.hold(**AS_NOBODY)
    assert len(first_cpus | second_cpus) == 2
    assert "nobody" in node("topology").stdout
    assert "0 are free" in node("run", "--no-wait", "--", "true", status=125).stderr
    node("run", "--cpus", 3, "--", "true", status=125)

    third = node.start("run", "--", "sh", "-c", "exit 7", stderr=subprocess.PIPE, **AS_NOBODY)
    assert "waiting" in third.stderr.readline()
    first.stdin.close()
    assert third.wait(timeout=60) == 7


@needs_root
@two_cpus
def test_the_daemon_confines_the_job_of_a_user_who_is_not_root(node):
    enforcement = node.ads()[0]["CpuEnforcement"]
    if enforcement == "affinity":
        pytest.skip("no cgroups can be made here")
    node.serve()
    script = f"taskset -c 0-1023 {SHOW_CPUS}"
    flags = ["--report", "/dev/stdout", "--", "sh", "-c", script]
    cpus, report = node("run", *flags, cwd="/", **AS_NOBODY).stdout.splitlines()
    assert len(cpu_list(cpus)) == 1
    assert json.loads(report)["CpuEnforcement"] == enforcement


@needs_root
@two_cpus
def test_a_confined_job_binds_to_any_cpu_unless_it_keeps_setuid(node):
    if node.ads()[0]["CpuEnforcement"] == "affinity":
        pytest.skip("no cgroups can be made here")
    node.serve()
    cpus = " ".join(map(str, os.sched_getaffinity(0)))
    script = f'for cpu in {cpus}; do [ $(taskset -c $cpu {SHOW_CPUS}) = "$AGENT_CPU_LIST" ] || exit; done'
    node("run", "--", "sh", "-c", script, cwd="/", **AS_NOBODY)
    status = node("run", "--setuid", "--", "cat", "/proc/self/status", cwd="/", **AS_NOBODY).stdout
    assert "NoNewPrivs:\t0" in status


@pytest.mark.parametrize("user", [{}, pytest.param(AS_NOBODY, marks=needs_root)])
def test_a_killed_run_frees_its_cpus(node, user):
    node.serve()
    job, _ = node.hold(**user)
    job.kill()
    wait_until(node.is_empty, "the CPUs to be free")


@pytest.mark.parametrize("user", [{}, pytest.param(AS_NOBODY, marks=needs_root)])
def test_a_local_job_keeps_its_cpus_across_a_restart(node, user):
    daemon = node.serve().daemon_pid()
    job, _ = node.hold(**user)
    node.process.send_signal(signal.SIGKILL)
    node.process.wait()
    wait_until(lambda: not is_alive(daemon), "the daemon to follow its keeper")
    node.serve()
    assert not node.is_empty()
    job.stdin.close()
    assert job.wait(timeout=60) == 0
    wait_until(node.is_empty, "the CPUs to be free")


@two_cpus
def test_a_run_from_before_the_daemon_keeps_its_cpus(node):
    early, early_cpus = node.hold()
    node.serve()
    for _ in "started", "restarted":
        _, slot = json.loads(node("status", "--json").stdout)
        assert (cpu_list(slot["AssignedCpuList"]), slot["LocalJobPid"]) == (early_cpus, early.pid)
        node.process.terminate()
        node.process.wait()
        node.serve()
    late, late_cpus = node.hold()
    assert not early_cpus & late_cpus
    for job in early, late:
        job.stdin.close()
    wait_until(node.is_empty, "the CPUs to be free")


def test_a_drain_lets_jobs_finish_and_holds_new_ones_back(node):
    node.serve()
    job, _ = node.hold()
    node("drain", "--reason", "maintenance")
    assert "maintenance" in node("drain", status=1).stderr
    waiting = node.start("run", "--", "true", stderr=subprocess.PIPE)
    assert "draining" in waiting.stderr.readline()
    job.stdin.close()
    assert job.wait(timeout=60) == 0
    node("resume")
    assert waiting.wait(timeout=60) == 0


@pytest.mark.parametrize("user", [{}, pytest.param(AS_NOBODY, marks=needs_root)])
def test_vacate_and_stop_end_local_jobs(node, user):
    node.serve()
    job, _ = node.hold(**user)
    wait_for_starts(node, 1)
    assert "slot9" in node("vacate", "slot9", status=1).stderr
    node("vacate", "slot1")
    assert job.wait(timeout=60) == 128 + signal.SIGTERM
    assert "vacated" in job.stderr.read()

    job, _ = node.hold(**user)
    node("stop", "--fast")
    assert job.wait(timeout=60) == 128 + signal.SIGKILL
    assert node.process.wait(timeout=60) == 0


@two_cpus
def test_cpus_that_change_during_a_reconfiguration_are_counted(node):
    node.config.write_text(node.config.read_text().replace("NUM_CPUS = 2\n", ""))
    node.serve()
    # The configuration is read after one look at the CPUs, and before another.
    keeper, narrow = node.process.pid, node.folder / "narrow"
    narrow.write_text(f"""
        for pid in {keeper} $(cat /proc/{keeper}/task/{keeper}/children); do
          taskset -apc {min(os.sched_getaffinity(0))} $pid >/dev/null 2>&1 || true
        done
    """)
    node.config.write_text(f"{node.config.read_text()}include command : /bin/sh {narrow}\n")
    node.process.send_signal(signal.SIGHUP)
    assert any("took up the new configuration" in line for line in node.process.stderr)
    wait_until(lambda: json.loads(node("status", "--json").stdout)[0]["TotalCpus"] == 1, "one CPU")


@needs_root
def test_only_root_gives_orders(node):
    node.serve()
    for order in ("drain", "stop", "reconfig"):
        assert "only root" in node(order, status=1, cwd="/", **AS_NOBODY).stderr
    assert node.is_empty()


@needs_root
def test_without_root_the_daemon_keeps_its_files_in_the_users_home(node):
    home = node.folder / "home"
    home.mkdir()
    os.chown(home, NOBODY.pw_uid, NOBODY.pw_gid)
    node.config.write_text("")
    del node.env["_CONDOR_RUN"]
    node.env["XDG_STATE_HOME"] = str(home)
    node.serve(**AS_NOBODY)
    assert list(home.glob("startd-agent/*/run/agent.sock"))
    node.config.write_text("NUM_CPUS = many\n")  # which must not hide the daemon
    node("stop", cwd="/", **AS_NOBODY)
    assert node.process.wait(timeout=60) == 0


def test_under_the_daemon_a_run_goes_by_the_configuration_in_force(node):
    node.serve()
    assert "MEMORY" in node("run", "-D", "MEMORY=plenty", "--", "true", status=125).stderr
    node.config.write_text("NUM_CPUS = many\n")
    assert node("run", "--", "echo", "ran").stdout == "ran\n"
    node("stop")
    assert node.process.wait(timeout=60) == 0
    assert "NUM_CPUS" in node("run", "--", "true", status=125).stderr


def test_a_run_finds_a_daemon_whose_folder_is_named_after_the_hardware(node):
    del node.env["_CONDOR_RUN"]
    node.config.write_text(f"{node.config.read_text()}RUN = {node.folder}/run-$(DETECTED_CORES)\n")
    node.serve()
    node("drain")
    assert "draining" in node("run", "--no-wait", "--", "true", status=125).stderr


def test_a_security_setting_that_cannot_be_honoured_stops_the_daemon(node):
    result = node("serve", "-D", "SEC_DEFAULT_CRYPTO_METHODS=BLOWFISH", status=1)
    assert "SEC_DEFAULT_CRYPTO_METHODS" in result.stderr


def test_every_spelling_of_a_slots_execute_folder_is_made(node):
    knobs = {
        "SLOT1_EXECUTE": "one",
        "STARTD.SLOT2_EXECUTE": "two",
        "VM3_EXECUTE": "three",
        "MY_EXECUTE": "none",
    }
    with node.config.open("a") as config:
        config.writelines(f"{knob} = {node.folder}/{name}\n" for knob, name in knobs.items())
    node.serve()
    assert [name for name in knobs.values() if (node.folder / name).is_dir()] == ["one", "two", "three"]
