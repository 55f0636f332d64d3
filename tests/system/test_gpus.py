"""Finding GPUs, with a stand-in for NVIDIA's library."""

import json
import subprocess
from pathlib import Path

import pytest

IDS = ["GPU-00abcdef", "GPU-01abcdef", "GPU-02abcdef"]


@pytest.fixture(scope="module")
def nvml_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    source = Path(__file__).with_name("fake_nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)
    return folder


@pytest.fixture
def node(agent, nvml_folder):
    agent.env.pop("CUDA_VISIBLE_DEVICES", None)
    agent.env["LD_LIBRARY_PATH"] = str(nvml_folder)
    return agent


def gpu_ids(node, *flags, **env):
    return [gpu["id"] for gpu in json.loads(node("topology", "--json", *flags, env=env).stdout)["gpus"]]


def test_gpus_are_advertised_with_htcondors_properties(node):
    [ad] = node.ads()
    assert ad["GPUs"] == ad["TotalGPUs"] == 3
    assert ad["AssignedGPUs"].split(",") == IDS
    assert (ad["GPUs_DriverVersion"], ad["GPUs_MaxSupportedVersion"]) == (12.4, 12040)
    expected = {
        "Id": IDS[0],
        "DeviceName": "Tesla T4",
        "Capability": 7.5,
        "GlobalMemoryMb": 15360,
        "DevicePciBusId": "0000:3B:00.0",
        "DeviceUuid": "00abcdef-1111-2222-3333-444444444444",
    }
    assert expected.items() <= ad["GPUs_GPU_00abcdef"].items()


@pytest.mark.parametrize(
    ("visible", "expected"),
    [("2,0", [0, 2]), ("GPU-01ab", [1]), ("1,7,2", [1]), ("", []), ("-1", []), ("NoDevFiles", [])],
)
def test_only_the_gpus_that_the_agent_was_given_count(node, visible, expected):
    assert gpu_ids(node, CUDA_VISIBLE_DEVICES=visible) == [IDS[i] for i in expected]


def test_a_lost_gpu_does_not_hide_or_renumber_the_others(node):
    assert gpu_ids(node, FAKE_NVML="lost") == [IDS[0], IDS[2]]
    assert gpu_ids(node, FAKE_NVML="lost", CUDA_VISIBLE_DEVICES="2") == [IDS[2]]


def test_a_divided_gpu_is_offered_as_its_instances(node):
    instances = [f"MIG-0{digit}abcdef-1111-2222-3333-444444444444" for digit in "ab"]
    assert gpu_ids(node, FAKE_NVML="mig") == IDS[:2] + instances


@pytest.mark.parametrize(("mode", "complains"), [("unloaded", False), ("mismatch", True)])
def test_a_node_whose_driver_fails_starts_without_gpus(node, mode, complains):
    result = node("--dump-ad", "--json", env={"FAKE_NVML": mode})
    assert not json.loads(result.stdout)[0].get("GPUs")
    assert ("version mismatch" in result.stderr) == complains


def test_this_hosts_gpus_stay_out_of_a_described_machine(node):
    assert gpu_ids(node, "--topology", "core:2 pu:2") == []


def test_recorded_gpus_are_near_their_socket(agent, shared):
    machine = json.loads(
        agent("topology", "--json", "--topology", shared / "hardware/topologies/power8-gpus.xml").stdout
    )
    first, second = machine["sockets"]
    assert [gpu["near_cpus"] for gpu in machine["gpus"]] == [first, first, second, second]
