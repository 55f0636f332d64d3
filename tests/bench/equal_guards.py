"""Tiny jobs with cgroups and pinning on in both nodes, in a guest with cgroup v2. Its CPUs are emulated."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.bench import turnaround
from tests.bench.cluster import Cluster
from tests.bench.figures import Measure
from tests.bench.nodes import KINDS
from tests.support import BUILT, ROOT

RATE = Measure("Both guarded, on cgroup v2: jobs on one claim, median rate", "jobs/s", at_least=2.5)
NODE_CPU = Measure("Both guarded, on cgroup v2: execute-side CPU time per job", "ms", at_most=0.15)

JOBS = 30
GUARDS = {"BASE_CGROUP": "htcondor", "CGROUP_MEMORY_LIMIT_POLICY": "hard", "ASSIGN_CPU_AFFINITY": True}
# HTCondor's cgroups are not ours to make on the host.
IN_GUEST = "BENCH_IN_GUEST"


def check_guards():
    script = "grep -E 'htcondor|startd-job' /proc/self/cgroup && test $(nproc) = 1"
    Cluster(1, f"unset OMP_NUM_THREADS OMP_THREAD_LIMIT; {script}").wait_for_all()


def measure(results):
    for kind in KINDS:
        with kind(NUM_CPUS=1, **GUARDS) as node:
            check_guards()
            ends, used = turnaround.run_jobs(node, JOBS, transfer_output_files="result.$(Process)")
            results.add(RATE, node.side, turnaround.median_rate(ends))
            results.add(NODE_CPU, node.side, used[turnaround.NODE_CPU] / JOBS * 1000)


def run(results):
    if IN_GUEST in os.environ:
        return measure(results)
    with tempfile.TemporaryDirectory() as exchange:
        shape = ["--sockets", "1", "--cores", "2", "--threads", "1", "--memory", "3072", "--timeout", "1200"]
        variables = ["--env", f"{IN_GUEST}=1", "--env", f"AGENT_BINARY={BUILT}"]
        command = [ROOT / "tests/bench/run", "equal-guards", "--rounds", "1", "--json", "/exchange/values"]
        subprocess.run(
            [ROOT / "tests/vm/vm-run", *shape, *variables, "--exchange", exchange, *command],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        rows = {row["title"]: row["values"] for row in json.loads(Path(exchange, "values").read_text())}
    for row in RATE, NODE_CPU:
        for side, (value,) in rows[row.title].items():
            results.add(row, side, value)
