"""Many short jobs that name one large URL, on a server whose line is the limit."""

import os

from tests.bench.cluster import TRANSFER, Cluster
from tests.bench.figures import Measure
from tests.bench.nodes import KINDS
from tests.pool.depot import Depot, Item

JOBS = 50
BYTES = 200 * 10**6
BYTES_PER_SECOND = 100 * 10**6

ALL_JOBS = Measure("50 short jobs with one 200 MB URL, from a server at 100 MB/s", "s", at_most=0.2)
BODIES = Measure("Bodies that the server sends for them", "times", peer=None, below=2)


def run(results):
    body = os.urandom(10**6) * (BYTES // 10**6)
    for kind in KINDS:
        with kind(NUM_CPUS=4) as node, Depot(bytes_per_second=BYTES_PER_SECOND) as depot:
            depot.items["/data"] = Item(body)
            cluster = Cluster(
                JOBS,
                f'[ "$(stat -c %s data)" = {BYTES} ]',
                transfer_input_files=f"{depot.url}/data",
                transfer_output_files='""',
                request_disk="300M",
            )
            results.add(ALL_JOBS, node.side, cluster.wait_for_all()[-1] - cluster.times(TRANSFER)[0])
            results.add(BODIES, node.side, depot.statuses("/data").count(200))
