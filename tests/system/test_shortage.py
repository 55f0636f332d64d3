"""Jobs in a cgroup v1 group that runs out of memory before they reach their own limits. See also tests/vm."""

import os
import re
from pathlib import Path

import pytest

from tests.support import wait_until
from tests.system.local_jobs import is_alive

ROOMY = ["-D", "MEMORY=4000", "-D", "NUM_CPUS=4"]


@pytest.fixture
def enter_box():
    """A preexec_fn that enters a new group of 150 MiB."""
    own = re.search(r"(?m)^\d+:memory:(.*)$", Path("/proc/self/cgroup").read_text())
    if not own or os.geteuid() != 0:
        pytest.skip("needs root and the memory controller of cgroup v1")
    box = Path(f"/sys/fs/cgroup/memory{own[1]}/box-{os.getpid()}")
    box.mkdir()
    (box / "memory.limit_in_bytes").write_text("150M")
    (box / "memory.swappiness").write_text("0")
    yield lambda: (box / "cgroup.procs").write_text("0")
    wait_until(lambda: not (box / "cgroup.procs").read_text(), "the box to be empty")
    box.rmdir()


@pytest.mark.parametrize("cgroups", ["startd-agent", ""])
@pytest.mark.parametrize("script", ["exec {} touch 300 0", "{} touch 300 0; true"])
def test_the_victim_is_not_completed_and_its_neighbour_goes_on(enter_box, runner, workload, cgroups, script):
    flags = [*ROOMY, "-D", f"BASE_CGROUP={cgroups}"]
    # Its file cache touches its own limit.
    fill = "dd if=/dev/zero of=file bs=1M count=40 conv=fsync 2>/dev/null; echo filled; exec cat"
    neighbour = runner.hold(*flags, "--memory", "20M", script=fill, preexec_fn=enter_box)
    assert neighbour.run.stdout.readline() == "filled\n"

    victim = ["--memory", "1G", "--", "sh", "-c", script.format(workload)]
    report = runner.report(*flags, *victim, status=137, preexec_fn=enter_box)
    assert report["JobStatus"] != 4
    assert "short of memory" in report["stderr"]
    assert is_alive(neighbour.pid)
    assert neighbour.end() == 0
