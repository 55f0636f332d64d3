"""Helpers for the tests of `agent run` and its guard."""

import fcntl
import json
import os
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import BINARY, Agent, cpu_list, wait_until

NOBODY = 65534
CPUS = os.sched_getaffinity(0)
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


def build_workload(folder):
    program = Path(folder) / "workload"
    source = Path(__file__).with_name("workload.cpp")
    subprocess.run(
        ["c++", "-std=c++20", "-fopenmp", "-static", "-o", program, source], check=True, capture_output=True
    )
    return program


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def job_cgroups(pid):
    """The folders of the groups that the agent made for this process."""
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    groups = [line.split(":", 2)[1:] for line in lines if "/startd-job-" in line]
    return [Path(f"/sys/fs/cgroup/{controllers}{path}") for controllers, path in groups]


class Job:
    """A running `agent run` whose shell has printed its process id."""

    def __init__(self, run):
        self.run = run
        self.pid = int(run.stdout.readline())

    def cpus(self):
        return os.sched_getaffinity(self.pid)

    def end(self):
        self.run.stdin.close()
        return self.run.wait(60)


class Runner(Agent):
    """`agent run` as one kind of caller: ourselves, ourselves without cgroups, or nobody."""

    def __init__(self, folder, mode):
        super().__init__(folder)
        self.folder.chmod(0o777)
        self.config.write_text("BASE_CGROUP =\n" if mode == "no-cgroups" else "")
        self.caller = {"cwd": folder}
        if mode == "nobody":
            self.caller |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        self.started = []

    def run(self, *args, **options):
        return self("run", *args, **self.caller | options)

    def report(self, *args, **options):
        """Returns the report, with what went to standard error as "stderr"."""
        result = self.run("--report", "report.json", *args, **options)
        return json.loads((self.folder / "report.json").read_text()) | {"stderr": result.stderr}

    def spawn(self, *args, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.started.append(self.start("run", *args, **self.caller | pipes | options))
        return self.started[-1]

    def hold(self, *flags, script="exec cat", **options):
        return Job(self.spawn(*flags, "--", "sh", "-c", f"echo $$; {script}", **options))

    def allowed_cpus(self, *flags, **options):
        status = self.run(*flags, "--", "grep", "Cpus_allowed_list", "/proc/self/status", **options)
        return cpu_list(status.stdout.split()[1])

    def has_cgroups(self):
        return self.report("true")["CpuEnforcement"] != "affinity"

    def close(self):
        for run in self.started:
            with run:
                run.kill()
        wait_until(lambda: not any(map(is_in_use, self.folder.glob("run/local-*/"))), "the jobs to end")


def is_in_use(ledger):
    """Every process that may still write to a ledger holds a shared lock on its folder."""
    folder = os.open(ledger, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(folder)
    return False


def skip_unless_usable(mode):
    if mode != "self" and os.geteuid() != 0:
        pytest.skip("without root this is the same as the plain case")
    if mode == "nobody" and subprocess.run(["test", "-x", BINARY], user=NOBODY, group=NOBODY).returncode != 0:
        pytest.skip("other users cannot reach the built program")


def make_runner(mode):
    skip_unless_usable(mode)
    # Other users cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as folder, closing(Runner(folder, mode)) as made:
        yield made


@pytest.fixture
def runner():
    yield from make_runner("self")


@pytest.fixture(params=["self", "no-cgroups", "nobody"])
def any_runner(request):
    yield from make_runner(request.param)


@pytest.fixture(scope="session")
def workload():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield build_workload(folder)
