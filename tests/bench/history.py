"""How long `agent plan` takes over a large history, whose ads are copies of a real one."""

import json
import random
import resource
import subprocess
import tempfile

from tests.bench.figures import OURS, Measure
from tests.support import BINARY, ROOT

JOBS = 100_000
THREADS = 256
MACHINE = ["--topology", "pack:2 numa:4 l3:2 core:8 pu:2", "-D", "MEMORY=1000000"]
MEAN_SECONDS = 3600

# The jobs' sizes, and how many times the machine's CPUs they ask for.
CASES = {
    "mixed jobs at 85% load": ([1] * 11 + [2] * 2 + [4] * 3 + [8] * 3 + [16], 0.85),
    "one-CPU jobs at 20 times the machine": ([1], 20),
}


def write_history(file, sizes, load):
    recorded = json.loads((ROOT / "tests/data/history/condor_history.json").read_text())
    # Its request is an expression over its use, which is the slowest kind to read.
    model = max((ad for ad in recorded if "MemoryUsage" in str(ad["RequestMemory"])), key=len)
    draw, queued, changes = random.Random(1), 1_700_000_000.0, []
    for cluster in range(1, JOBS + 1):
        queued += draw.expovariate(load * THREADS * len(sizes) / sum(sizes) / MEAN_SECONDS)
        seconds, used_kib = 1 + int(draw.expovariate(1 / MEAN_SECONDS)), draw.randrange(3 << 20)
        changes.append(
            {"ClusterId": cluster, "QDate": int(queued), "JobStartDate": int(queued) + 5}
            | {"JobCurrentStartDate": int(queued) + 5, "CompletionDate": int(queued) + 5 + seconds}
            | {"RemoteWallClockTime": float(seconds), "RequestCpus": draw.choice(sizes)}
            | {"ResidentSetSize": used_kib, "ImageSize": used_kib}
        )
    for position, change in enumerate(reversed(changes)):
        attributes = json.dumps(model | change, separators=(",\n  ", ": "))[1:-1].replace("/", r"\/")
        file.write(f"{',' if position else '['}\n{{\n  {attributes}\n}}\n")
    file.write("]\n")
    file.flush()


def cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(results):
    for name, (sizes, load) in CASES.items():
        with tempfile.NamedTemporaryFile("w") as file:
            write_history(file, sizes, load)
            before = cpu_seconds_of_children()
            command = [BINARY, "plan", "--json", file.name, *MACHINE]
            report = json.loads(subprocess.check_output(command, env={"CONDOR_CONFIG": "ONLY_ENV"}))
            assert report["agent"]["jobs_run"] == JOBS
        measure = Measure(f"agent plan on a history of {JOBS:,} {name}, CPU time", "s", None, below=10)
        results.add(measure, OURS, cpu_seconds_of_children() - before)
