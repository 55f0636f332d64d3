"""Jobs in Apptainer: short ones in a SIF, and the second one with a large image from a registry."""

import functools
import statistics
from itertools import pairwise

from tests.bench.cluster import Cluster
from tests.bench.figures import Measure
from tests.bench.nodes import AgentNode, HtcondorNode
from tests.pool import condor, runtimes
from tests.support import wait_until

SIF_RATE = Measure("Jobs in a SIF on one claim, outputs listed, median rate", "jobs/s", at_least=1.5)
SECOND_START = Measure("Start of the second job with a docker:// image of 200 MB", "s", at_most=0.2)

JOBS = 40
IMAGE_BYTES = 200_000_000
COMMANDS = {"arguments": "$(Process)", "transfer_output_files": "result.$(Process)", "request_memory": 2048}


class HtcondorWithApptainer(HtcondorNode):
    def prepare(self):
        self.knobs |= runtimes.htcondor_knobs()
        return runtimes.htcondor_master(), super().prepare()[1]


@functools.cache
def large_image():
    runtimes.push("large", ballast=IMAGE_BYTES)
    return f"docker://{runtimes.REGISTRY}/large:1"


def run(results):
    sif, url = runtimes.image("one.sif"), large_image()
    for kind in (HtcondorWithApptainer, AgentNode):
        with kind(NUM_CPUS=1, **runtimes.apptainer_knobs()) as node:
            ready = f'HasSIF && regexp("@{node.name}@", Name)'
            wait_until(
                functools.partial(condor.ads, "condor_status", "-constraint", ready), "HasSIF", 120, 0.3
            )
            in_place = {"container_image": sif, "transfer_container": False}
            ends = Cluster(JOBS, "echo $1 >result.$1", **COMMANDS, **in_place).wait_for_all()
            results.add(SIF_RATE, node.side, 1 / statistics.median(b - a for a, b in pairwise(ends)))

            # From the end of the first job to the first command of the second, which follows it on its claim.
            cluster = Cluster(2, "echo $EPOCHREALTIME >result.$1", **COMMANDS, container_image=url)
            first_end = cluster.wait_for_all()[0]
            second_start = max(float((cluster.folder / f"result.{n}").read_text()) for n in (0, 1))
            results.add(SECOND_START, node.side, second_start - first_end)
