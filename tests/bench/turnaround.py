"""Tiny jobs, one after another on one claim."""

import statistics
import time
from itertools import pairwise

from tests.bench import processes
from tests.bench.cluster import Cluster
from tests.bench.figures import OURS, Measure
from tests.bench.nodes import KINDS, NullNode
from tests.pool import condor

DEFAULT_RATE = Measure("Jobs on one claim, default file transfer, mean rate", "jobs/s", at_least=20)
LISTED_RATE = Measure("Jobs on one claim, outputs listed, median rate", "jobs/s", at_least=2.5)
NODE_CPU = Measure("Execute-side CPU time per job", "ms", at_most=0.15)
CENTRAL_CPU = Measure("Schedd and collector CPU time per job", "ms", at_most=1)
SCHEDD_CPU = Measure("Of that, the schedd's", "ms")
SHADOW_CPU = Measure("Shadow CPU time per job", "ms", at_most=1)

LONGER_NODE_CPU = Measure("Execute-side CPU time per job of 3 seconds, 8 at a time", "ms", at_most=0.2)
LONGER_GAP = Measure("Time that a slot stands empty between those jobs, median", "ms", at_most=0.33)

SCRIPT = "echo $1 > result.$1"
JOBS = 200
JOBS_OF_A_SECOND = 12
LONGER_JOBS = 48
LONGER_SLOTS = 8
LONGER_SECONDS = 3


def pool_cpu_seconds(node):
    schedd = condor.daemon_pid("schedd")
    own = processes.own_cpu_seconds(schedd)
    return {
        NODE_CPU: node.cpu_seconds(),
        CENTRAL_CPU: own + processes.own_cpu_seconds(condor.daemon_pid("collector")),
        SCHEDD_CPU: own,
        SHADOW_CPU: processes.cpu_seconds(processes.family_of(schedd)) - own,
    }


def run_jobs(node, count, script=SCRIPT, **commands):
    """Returns when each job ended, and the CPU time used from the submission to the end of the claim."""
    before = pool_cpu_seconds(node)
    ends = Cluster(count, script, arguments="$(Process)", **commands).wait_for_all()
    time.sleep(3)  # the last ads are on their way, and idle processes end
    return ends, {measure: after - before[measure] for measure, after in pool_cpu_seconds(node).items()}


def median_rate(ends):
    return 1 / statistics.median(b - a for a, b in pairwise(ends))


def run_longer_jobs(node, results):
    """These outlast the agent's idle transfer process, as most real jobs do."""
    script = f"{SCRIPT}; exec sleep {LONGER_SECONDS}"
    ends, used = run_jobs(node, LONGER_JOBS, script, transfer_output_files="result.$(Process)")
    results.add(LONGER_NODE_CPU, node.side, used[NODE_CPU] / LONGER_JOBS * 1000)
    turns = [b - a for a, b in zip(ends, ends[LONGER_SLOTS:], strict=False)]
    results.add(LONGER_GAP, node.side, (statistics.median(turns) - LONGER_SECONDS) * 1000)


def run(results):
    for kind in KINDS:
        with kind(NUM_CPUS=1) as node:
            ends, _ = run_jobs(node, JOBS if node.side == OURS else JOBS_OF_A_SECOND)
            results.add(DEFAULT_RATE, node.side, (len(ends) - 1) / (ends[-1] - ends[0]))

            ends, used = run_jobs(node, JOBS, transfer_output_files="result.$(Process)")
            results.add(LISTED_RATE, node.side, median_rate(ends))
            for measure, seconds in used.items():
                results.add(measure, node.side, seconds / JOBS * 1000)
        with kind(NUM_CPUS=LONGER_SLOTS) as node:
            run_longer_jobs(node, results)
    with NullNode(NUM_SLOTS=1, NUM_CPUS=1) as node:
        ends, used = run_jobs(node, JOBS, transfer_output_files="result.$(Process)")
        results.add(LISTED_RATE, node.side, median_rate(ends))
        for measure, seconds in used.items():
            results.add(measure, node.side, seconds / JOBS * 1000)
