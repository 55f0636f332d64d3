"""Finding GPUs, with stand-ins for the vendors' libraries."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.system.gpu_rig import IDS, INSTANCES, UUIDS, GpuRig, patience_with

CUDA_ORDER = [IDS[1], IDS[2], IDS[0]]
CONDOR_ROOT = Path(os.environ.get("CONDOR_ROOT", "/var/cache/condor-debian13"))
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture
def rig(agent):
    return GpuRig(agent.folder).attach(agent)


def gpu_ids(agent, *flags, **env):
    return [gpu["id"] for gpu in json.loads(agent("topology", "--json", *flags, env=env).stdout)["gpus"]]


def write_program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def htcondors_program(agent):
    """The real condor_gpu_discovery, with the libraries of its own root. Returns its folder."""
    program = CONDOR_ROOT / "usr/libexec/condor/condor_gpu_discovery"
    if not program.exists():
        pytest.skip("needs HTCondor: run tests/pool/condor-pool install")
    libraries = CONDOR_ROOT / "usr/lib/x86_64-linux-gnu"
    loader = f"{libraries}/ld-linux-x86-64.so.2 --library-path $FAKE_GPUS:{libraries}"
    write_program(agent.folder / program.name, f'touch {agent.folder}/ran; exec {loader} {program} "$@"')
    return agent.folder


def test_gpus_are_advertised_with_htcondors_properties(agent, rig):
    [ad] = agent.ads()
    assert ad["GPUs"] == ad["TotalGPUs"] == 3
    assert ad["AssignedGPUs"].split(",") == CUDA_ORDER
    assert (ad["GPUs_DriverVersion"], ad["CUDAMaxSupportedVersion"]) == (12.4, 12040)
    expected = {
        "Id": IDS[0],
        "DeviceName": "Tesla T4",
        "Capability": 7.5,
        "GlobalMemoryMb": 15360 - 300,
        "DevicePciBusId": "0000:3B:00.0",
        "DeviceUuid": "00abcdef-1111-2222-3333-444444444444",
    }
    assert expected.items() <= ad["GPUs_GPU_00abcdef"].items()


@pytest.mark.parametrize(
    ("options", "visible"),
    [
        ("", None),
        ("-extra -dynamic", None),
        ("-repeat", None),
        ("-repeat 3 -packed -uuid", None),
        ("-divide 4 -by-index", None),
        ("-divide 3 -repeat -by-i -prefix Card", None),
        ("-device 0,CUDA2 --mixed", None),
        ("-by-index", "2,0"),
        ("-repeat", IDS[2]),
    ],
)
def test_the_built_in_search_agrees_with_htcondors_program(agent, rig, htcondors_program, options, visible):
    def found(libexec):
        agent.config.write_text(f"LIBEXEC = {libexec}\nuse FEATURE : GPUs\nGPU_DISCOVERY_EXTRA = {options}\n")
        [ad] = agent.ads(env={"CUDA_VISIBLE_DEVICES": visible} if visible else {})
        about_gpus = {name: value for name, value in ad.items() if "GPU" in name or "CUDA" in name}
        # Release 23 does not have this one.
        for part in about_gpus, *(value for value in about_gpus.values() if isinstance(value, dict)):
            part.pop("NvidiaDriver", None), part.pop("GPUs_NvidiaDriver", None)
        return about_gpus

    ours = found("/nonexistent")
    assert ours["GPUs"] > 0 and not (agent.folder / "ran").exists()
    assert ours == found(htcondors_program)
    assert (agent.folder / "ran").exists()


def test_properties_that_are_not_nested_have_htcondors_names(agent, rig, htcondors_program):
    program = [htcondors_program / "condor_gpu_discovery", "-properties", "-not-nested"]
    lines = subprocess.run(program, env=agent.env, capture_output=True, text=True, check=True).stdout
    theirs = {name: json.loads(value) for name, value in (line.split("=") for line in lines.splitlines())}
    [ad] = agent.ads("-D", "GPU_DISCOVERY_EXTRA=-not-nested")
    assert "CUDAECCEnabled" in theirs and theirs.items() <= ad.items()


@pytest.mark.parametrize(
    ("visible", "expected"),
    [("2,0", [1, 0]), ("GPU-01ab", [1]), ("1,7,2", [2]), ("", []), ("-1", []), ("NoDevFiles", [])],
)
def test_only_the_gpus_that_the_agent_was_given_count(agent, rig, visible, expected):
    assert gpu_ids(agent, CUDA_VISIBLE_DEVICES=visible) == [IDS[i] for i in expected]


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ("lost", "GPU is lost"),
        ("worn", "bad memory"),
        ("hangs", "has not answered in 3 s"),
        ("crashes", "has crashed"),
        ("fails_cuda", "CUDA cannot start: unknown error (error 999)"),
        ("hangs_cuda", "has not answered in 3 s"),
        ("crashes_cuda", "has crashed"),
    ],
)
def test_a_broken_gpu_is_off_offer_with_a_reason_and_its_neighbours_stay(agent, rig, trouble, reason):
    rig.set(f"1.{trouble}")
    agent.config.write_text(patience_with(trouble))
    result = agent("--dump-ad", "--json")
    [ad] = json.loads(result.stdout)
    assert sorted(ad["AssignedGPUs"].split(",")) == [IDS[0], IDS[2]]
    assert ad["GPUs"] == ad["TotalGPUs"] == ad["TotalSlotGPUs"] == 2
    assert ad["GPUsOfflineReason"].startswith(ad["OfflineGPUs"] + ": ")
    assert reason in ad["GPUsOfflineReason"] and reason in result.stderr


def test_a_broken_gpu_costs_only_its_own_slot_also_with_htcondors_program(agent, rig, htcondors_program):
    rig.set("1.fails_cuda")
    slots = "NUM_CPUS = 3\nSLOT_TYPE_1 = cpus=1, GPUs=1\nNUM_SLOTS_TYPE_1 = 3"
    agent.config.write_text(f"LIBEXEC = {htcondors_program}\nuse FEATURE : GPUs\n{slots}\n")
    assert [ad["GPUs"] for ad in agent.ads()] == [1, 0, 1]


def test_a_run_does_not_wait_for_a_broken_gpu(agent, rig):
    rig.set("1.fails_cuda")
    assert "CUDA cannot start" in agent("run", "--gpus", 3, "true", status=125).stderr.splitlines()[-1]


def test_a_divided_gpu_is_offered_as_its_instances(agent, rig):
    rig.set("2.divided")
    assert gpu_ids(agent) == [IDS[1], IDS[0], *INSTANCES]


@pytest.mark.parametrize(
    ("trouble", "words"), [("unloaded", ""), ("mismatch", "mismatch"), ("crashes", "crashed")]
)
def test_a_node_whose_driver_fails_starts_without_gpus(agent, rig, trouble, words):
    rig.set(f"driver.{trouble}")
    result = agent("--dump-ad", "--json")
    assert not json.loads(result.stdout)[0].get("GPUs")
    assert words in result.stderr if words else "GPU" not in result.stderr


def test_gpus_that_a_knob_numbers_are_named_to_jobs_by_uuid(agent, rig):
    agent.config.write_text("MACHINE_RESOURCE_GPUs = CUDA1\n")
    assert agent("run", "--gpus", 1, "printenv", "CUDA_VISIBLE_DEVICES").stdout.strip() == UUIDS[2]


def test_the_sites_own_program_finds_what_we_cannot(agent):
    write_program(
        agent.folder / "condor_gpu_discovery", """echo 'DetectedGPUs="OCL0, OCL1"'; echo "Flags=\\"$*\\"" """
    )
    [ad] = agent.ads("-D", f"LIBEXEC={agent.folder}", "-D", "GPU_DISCOVERY_EXTRA=-opencl")
    assert (ad["AssignedGPUs"], ad["Flags"]) == ("OCL0,OCL1", "-properties -opencl")


@needs_root
@pytest.mark.parametrize("rocm", [True, False])
def test_amds_gpus_are_found_where_rocm_is_installed(agent, rocm):
    rig = GpuRig(agent.folder, nvidia=False).attach(agent)
    rig.add_amd_files(rocm)
    rig.enclose(agent)
    [ad] = agent.ads()
    assert ad.get("AssignedGPUs") == ("GPU0,GPU1" if rocm else None)
    expected = {"DeviceName": "Instinct MI210", "DevicePciBusId": "0000:C2:00.0", "GlobalMemoryMb": 65536}
    expected |= {"Capability": 9.0, "Rocm": 6, "AmdDriverVersion": "6.3.42131", "WarpSize": 64}
    assert not rocm or expected.items() <= ad["GPUs_GPU1"].items()


def test_this_hosts_gpus_stay_out_of_a_described_machine(agent, rig):
    assert gpu_ids(agent, "--topology", "core:2 pu:2") == []


def test_recorded_gpus_are_near_their_socket(agent, shared):
    machine = json.loads(
        agent("topology", "--json", "--topology", shared / "hardware/topologies/power8-gpus.xml").stdout
    )
    first, second = machine["sockets"]
    assert [gpu["near_cpus"] for gpu in machine["gpus"]] == [first, first, second, second]
