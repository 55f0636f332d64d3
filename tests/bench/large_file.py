"""One job with a large input file."""

import os
import shutil

from tests.bench import shadow_limit
from tests.bench.cluster import EXECUTE, TRANSFER, Cluster, new_folder
from tests.bench.figures import Measure
from tests.bench.nodes import KINDS

INPUT_TIME = Measure("A 1 GB input file, from the start of the transfer to that of the job", "s", at_most=1)
LIMIT = "the most that the shadow sends"
INPUT_RATE = Measure("The same, as a rate", "MB/s", peer=LIMIT, at_least=0.8)

BLOCK = 10**6
BLOCKS = 1000


def run(results):
    data = new_folder() / "data"
    block = os.urandom(BLOCK)
    with data.open("wb") as file:
        for _ in range(BLOCKS):
            file.write(block)
        os.fsync(file.fileno())  # or the first node would compete with its writing
    for kind in KINDS:
        with kind(NUM_CPUS=1) as node:
            # With its outputs listed, HTCondor does not pause after the transfer.
            cluster = Cluster(
                1,
                f'[ "$(stat -c %s data)" = {BLOCK * BLOCKS} ]',
                transfer_input_files=data,
                transfer_output_files='""',
                request_disk="2G",
            )
            cluster.wait_for_all()
            seconds = cluster.times(EXECUTE)[0] - cluster.times(TRANSFER)[0]
            results.add(INPUT_TIME, node.side, seconds)
            results.add(INPUT_RATE, node.side, BLOCK * BLOCKS / seconds / 10**6)
    results.add(INPUT_RATE, LIMIT, shadow_limit.bytes_per_second(data) / 10**6)
    shutil.rmtree(data.parent)
