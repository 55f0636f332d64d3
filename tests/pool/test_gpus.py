"""Pool jobs on a node with stand-in GPUs, and with a resource that a site's script measures."""

import json

from tests.pool import contained, runtimes
from tests.pool.runtimes import REGISTRY
from tests.support import wait_until
from tests.system.gpu_rig import IDS, NODE_OF, OPENABLE, GpuRig

KNOBS = {"NUM_CPUS": 4, "STARTER_UPDATE_INTERVAL": 1, "STARTER_INITIAL_UPDATE_INTERVAL": 1}

# Two cards, each busy half of the time. What it says of GPUs must not count beside our own figures.
MONITOR = """#!/bin/sh
last=$(date +%s.%N)
while sleep 0.5; do
  now=$(date +%s.%N)
  for card in 1 2; do
    echo "SlotMergeConstraint = stringListMember(\\"c$card\\", AssignedCards)"
    echo "UptimeCardsSeconds = ($now - $last) / 2"
    echo "UptimeCardsMemoryPeakUsage = ${card}00"
    echo "UptimeGPUsSeconds = 9"
    echo "- c$card"
  done
  last=$now
done
"""


def gpu_nodes(output):
    return {name for name in output.split() if name in NODE_OF.values()}


def test_jobs_are_guarded_and_measured(pool):
    node = pool.add_agent(**KNOBS, MACHINE_RESOURCE_Cards="c1, c2")
    rig = GpuRig(node.folder).attach(node)
    rig.set("monitor", MONITOR)
    (rig.folder / "monitor").chmod(0o755)
    monitor = f"Cards, WaitForExit, 1, {rig.folder}/monitor, SUM:Cards, PEAK:CardsMemory, SUM:GPUs"
    with node.config.open("a") as config:
        config.write(f"use FEATURE : GPUs\nuse FEATURE : Monitor({monitor})\n")
    for gpu in range(3):
        rig.set(f"{gpu}.busy", 40)
        rig.set(f"{gpu}.memory", 1234)
    script = rig.make_nodes()
    node.serve()
    gate = rig.folder / "gate"
    waiting = f"{script}; until [ -e {gate} ]; do sleep 0.2; done"
    job = pool.submit(script=waiting, request_gpus=1, request_cards=2, cuda_version="12.0")
    assert gpu_nodes(pool.submit(script=script).succeeds()) == set()

    def measured():
        slots = json.loads(node("status", "--json").stdout)
        # The first figures may be of one card only, or of reports that a stall has bunched together.
        return [
            slot
            for slot in slots
            if "GPUsEnergyUsage" in slot
            and slot.get("CardsMemoryUsage", 0) > 100
            and 0.5 < slot.get("CardsAverageUsage", 0) < 2
        ]

    [slot] = wait_until(measured, "the figures", interval=0.5)
    assert slot["DeviceCardsMemoryPeakUsage"] == 200 and slot["DeviceCardsAverageUsage"] > 0
    assert not [name for name in slot if name.startswith("Uptime")]
    gate.touch()
    output, ad = job.succeeds(), job.history()
    assert gpu_nodes(output) == {NODE_OF[ad["AssignedGPUs"]]}
    assert (ad["GPUsAverageUsage"], ad["GPUsMemoryUsage"], ad["AssignedGPUsIdle"]) == (0.4, 1234, 0)
    assert 0.3 < ad["CardsAverageUsage"] < 3 and ad["CardsMemoryUsage"] == 200
    assert "condor_gpu_utilization" not in node.log_text()


def test_a_claim_on_a_failed_gpu_runs_no_further_job(pool):
    node = pool.add_agent(**KNOBS, GPU_DISCOVERY_EXTRA="-device 0,1")
    rig = GpuRig(node.folder).attach(node)
    node.serve()
    gate = rig.folder / "gate"
    script = f"until [ -e {gate} ]; do sleep 0.2; done"
    first = pool.submit(script=script, request_gpus=1, request_cpus=4)
    first.wait_for("Execute")
    second = pool.submit(script=script, request_gpus=1, request_cpus=4)
    rig.set("1.lost")
    wait_until(lambda: node.slots(f'OfflineGPUs =?= "{IDS[1]}"'), "the collector to hear", interval=0.3)
    gate.touch()
    first.succeeds(), second.succeeds()
    assert [job.history()["AssignedGPUs"] for job in (first, second)] == IDS[1:]
    assert first.history()["NumJobStarts"] == 1


def test_a_node_without_gpus_hides_them_as_htcondor_does(pool):
    pool.start_agent()
    script = "echo $CUDA_VISIBLE_DEVICES $GPU_DEVICE_ORDINAL $NVIDIA_VISIBLE_DEVICES $_CONDOR_AssignedGPUs"
    theirs = pool.submit(script=script, on=pool.start_htcondor())
    assert pool.submit(script=script).succeeds() == theirs.succeeds() == "10000 10000 none 10000\n"


@contained.needs_runtimes
def test_a_container_can_open_only_its_own_gpu(pool):
    engine = runtimes.Docker()
    runtimes.push("busy")
    node = pool.add_agent(**engine.knobs, DOCKER_VOLUMES="RIG", DOCKER_MOUNT_VOLUMES="RIG")
    rig = GpuRig(node.folder).attach(node)
    script = rig.make_nodes()
    node.configure(DOCKER_VOLUME_DIR_RIG=rig.folder)
    try:
        runtimes.wait_for_runtime(node.serve(), "HasDocker")
        job = pool.submit(script=script, container_image=f"docker://{REGISTRY}/busy:1", request_gpus=1)
        assert gpu_nodes(job.succeeds(120)) == {NODE_OF[job.history()["AssignedGPUs"]]}
    finally:
        node.close()
        engine.close()


@contained.needs_runtimes
def test_so_can_a_job_in_apptainer(pool):
    node = pool.add_agent(**runtimes.apptainer_knobs())
    rig = GpuRig(node.folder).attach(node)
    rig.make_nodes()
    # Apptainer lets a job open device nodes only if they come from below /dev.
    rig.mounts.append((".", "/dev/net"))
    rig.enclose(node)
    node.configure(SINGULARITY_BIND_EXPR='"/dev/net/dev"')
    runtimes.wait_for_runtime(node.serve(), "HasSIF")
    script = f"cat /etc/image; {OPENABLE.format('/dev/net')}"
    image = {"container_image": runtimes.image("one.sif"), "transfer_container": False}
    job = pool.submit(script=script, request_gpus=1, request_memory=256, **image)
    output = job.succeeds(120)
    assert output.startswith("one\n") and gpu_nodes(output) == {NODE_OF[job.history()["AssignedGPUs"]]}
