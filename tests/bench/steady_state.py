"""A 256-CPU node whose slots take one job of 30 seconds after another, from two schedds."""

import re
import statistics
from collections import defaultdict
from datetime import datetime
from itertools import pairwise

from tests.bench.cluster import Cluster
from tests.bench.figures import Measure
from tests.bench.nodes import KINDS
from tests.pool import condor

LOST = Measure("Slot time lost, 256 slots of 30-second jobs", "%", at_most=1)
NODE_CPU = Measure("Execute-side CPU time per job of 30 seconds", "ms")

CPUS = 256
SECONDS = 30
JOBS_PER_SLOT = 4
START = re.compile(r"^001 \([\d.]+\) (\S+ \S+) .*\n\s+SlotName: (\S+)", re.MULTILINE)


def turns_of(cluster):
    """From one start in a slot to the next. The first ones are left out: the node was still filling."""
    starts = defaultdict(list)
    for stamp, slot in START.findall((cluster.folder / "log").read_text()):
        starts[slot].append(datetime.fromisoformat(stamp).timestamp())
    return [later - earlier for times in starts.values() for earlier, later in pairwise(times[1:])]


def run(results):
    schedds = condor.Schedd(), condor.Schedd.second()
    halves = {"SLOT_TYPE_1": "50%", "NUM_SLOTS_TYPE_1": 2, "SLOT_TYPE_1_PARTITIONABLE": True}
    for kind in KINDS:
        with kind(NUM_CPUS=CPUS, MEMORY=CPUS * 256, **halves) as node:
            before = node.cpu_seconds()
            clusters = [
                Cluster(
                    CPUS // 2 * JOBS_PER_SLOT,
                    f"echo $1 > result.$1; exec sleep {SECONDS}",
                    schedd=schedd,
                    arguments="$(Process)",
                    transfer_output_files="result.$(Process)",
                    requirements=f"TARGET.SlotID == {half}",
                )
                for half, schedd in enumerate(schedds, 1)
            ]
            for cluster in clusters:
                cluster.wait_for_all()
            results.add(NODE_CPU, node.side, (node.cpu_seconds() - before) / (CPUS * JOBS_PER_SLOT) * 1000)
            turn = statistics.mean(turn for cluster in clusters for turn in turns_of(cluster))
            results.add(LOST, node.side, (1 - SECONDS / turn) * 100)
