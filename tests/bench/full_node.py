"""A 256-CPU node: starting, idle, filling up, and full of sleeping jobs."""

import time

from tests.bench import processes
from tests.bench.cluster import EXECUTE, TRANSFER, Cluster
from tests.bench.figures import Measure
from tests.bench.nodes import KINDS
from tests.pool import condor

FIRST_AD = Measure("Daemon start to first ad in the collector", "s", at_most=0.2)
IDLE_MEMORY = Measure("Private memory when idle", "MB", at_most=0.5)
IDLE_LOAD = Measure("CPU use when idle", "%", below=1)
FILL_TIME = Measure("Filling a 256-CPU slot with one-CPU jobs", "s", at_most=1)
FILL_NODE_CPU = Measure("CPU time of the node while it fills", "s")
FILL_SUBMIT_CPU = Measure("CPU time of the schedd and its shadows while the node fills", "s")
FILL_CENTRAL_CPU = Measure("Schedd and collector CPU time per new claim", "ms", at_most=1)
FILL_COLLECTOR_CPU = Measure("Of that, the collector's", "ms")
JOB_MEMORY = Measure("Private memory per running job", "MB", at_most=0.12)
FULL_LOAD = Measure("CPU use with 256 sleeping jobs", "%", below=1)

CPUS = 256
SETTLING_SECONDS = 5
WATCHED_SECONDS = 15


def percent_of_a_cpu(node):
    time.sleep(SETTLING_SECONDS)
    before = node.cpu_seconds()
    time.sleep(WATCHED_SECONDS)
    return (node.cpu_seconds() - before) / WATCHED_SECONDS * 100


def cpu_seconds(node):
    schedd, collector = condor.daemon_pid("schedd"), condor.daemon_pid("collector")
    central = processes.own_cpu_seconds(schedd) + processes.own_cpu_seconds(collector)
    return {
        FILL_NODE_CPU: node.cpu_seconds(),
        FILL_SUBMIT_CPU: processes.cpu_seconds(processes.family_of(schedd)),
        FILL_CENTRAL_CPU: central / CPUS * 1000,
        FILL_COLLECTOR_CPU: processes.own_cpu_seconds(collector) / CPUS * 1000,
    }


def fill(node, results):
    before = cpu_seconds(node)
    cluster = Cluster(CPUS, "exec sleep 3600")
    last_start = cluster.wait_for_all(EXECUTE)[-1]
    results.add(FILL_TIME, node.side, last_start - cluster.times(TRANSFER)[0])
    time.sleep(SETTLING_SECONDS)  # the last ads are on their way
    for measure, after in cpu_seconds(node).items():
        results.add(measure, node.side, after - before[measure])


def run(results):
    for kind in KINDS:
        with kind(NUM_CPUS=CPUS, MEMORY=CPUS * 256) as node:
            results.add(FIRST_AD, node.side, node.seconds_to_first_ad)
            results.add(IDLE_LOAD, node.side, percent_of_a_cpu(node))
            idle = processes.private_megabytes(node.pids())
            results.add(IDLE_MEMORY, node.side, idle)
            fill(node, results)
            results.add(FULL_LOAD, node.side, percent_of_a_cpu(node))
            full = processes.private_megabytes(node.pids(without={"sleep"}))
            results.add(JOB_MEMORY, node.side, (full - idle) / CPUS)
