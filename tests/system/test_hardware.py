"""What `agent --dump-ad` says of this host and of recorded machines."""

import csv
import itertools
import json
import os
import random
import subprocess

import pytest

COUNTS = {
    "packages": "DetectedSockets",
    "numa_nodes": "DetectedNumaNodes",
    "l3_groups": "DetectedL3Groups",
    "cores": "DetectedPhysicalCpus",
    "threads": "DetectedHardwareThreads",
    "cpu_kinds": "DetectedCpuKinds",
}
IDENTITY = {"vendor": "CpuVendor", "family": "CpuFamily", "model": "CpuModelNumber"}
NAMES = {"microarchitecture": "CpuMicroarchitecture"}


def corpus(agent, shared, folder, flag, suffix):
    """Each expected row with the ad of its machine."""
    path = shared / "hardware" / folder
    rows = list(csv.DictReader((path / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    return [(row, agent.ads(flag, path / (row["name"] + suffix))[0]) for row in rows]


def differences(machines, attributes):
    return [
        (row["name"], attribute, ad.get(attribute), row[column])
        for row, ad in machines
        for column, attribute in attributes.items()
        if str(ad.get(attribute, "-")) != row[column]
    ]


def features(ad):
    return {name.removeprefix("has_") for name in ad if name.startswith("has_")}


def test_recorded_topologies(agent, shared):
    machines = corpus(agent, shared, "topologies", "--topology", ".xml")
    assert differences(machines, COUNTS | IDENTITY) == []
    assert not any(features(ad) or "Microarch" in ad for _, ad in machines)
    ads = {row["name"]: ad for row, ad in machines}
    assert ads["arm-kunpeng920-2s"]["Arch"] == "aarch64"
    assert ads["itanium-64s-cpuless-node"]["Arch"] == "IA64"
    assert ads["epyc-9654-2s"]["CpuMicroarchitecture"] == "zen4"
    gpus = {name: ad["GPUs"] for name, ad in ads.items() if ad.get("GPUs")}
    assert gpus == {"power8-gpus": 4, "xeon-8174-dgx2-gpus": 16}


def test_recorded_cpuid_dumps_and_their_ranking(agent, shared):
    machines = corpus(agent, shared, "cpuid", "--cpuid", ".raw")
    for row, _ in machines:
        row["level"] = f"x86_64-v{row['x86_64_level']}"
    extra = {"stepping": "CpuStepping", "level": "Microarch", "launch_year": "CpuGenerationYear"}
    assert differences(machines, IDENTITY | NAMES | extra) == []

    years = sorted((int(row["launch_year"]), ad["CpuGenerationYear"]) for row, ad in machines)
    ranked = [new[1] > old[1] for old, new in itertools.combinations(years, 2) if new[0] - old[0] >= 2]
    assert sum(ranked) >= 0.99 * len(ranked) > 0

    ads = {row["name"]: ad for row, ad in machines}
    assert ads["amd-epyc-9655"]["CpuCompilerTarget"] == "znver5"
    assert ads["amd-epyc-9124"]["has_avx512f"]
    shapes = {
        "amd-epyc-7763-dual": [2, 1, 16, 128, 256, 1],
        "amd-opteron-6274-dual": [2, 1, 4, 32, 32, 1],
        "intel-core-i9-12900k": [1, 1, 1, 16, 24, 2],
        "intel-xeon-7140m-dual": [2, 1, 2, 4, 8, 1],
    }
    assert {name: [ads[name][count] for count in COUNTS.values()] for name in shapes} == shapes


def test_recorded_cpuinfo(agent, shared):
    machines = corpus(agent, shared, "cpuinfo", "--cpuinfo", ".txt")
    for row, ad in machines:
        # The byte order is not in the file, and is told by Arch.
        row["microarchitecture"] = row["microarchitecture"].replace("power8le", "power8")
        assert ad["Arch"] in ("aarch64", "ppc64le", "PPC64")
        assert not {"Microarch", "CpuFamily", "has_avx", "has_sse4_2"} & ad.keys()
    assert differences(machines, {"vendor": "CpuVendor"} | NAMES) == []


def test_the_topology_gives_the_shape_and_the_dump_the_identity(agent, shared):
    topology = shared / "hardware/topologies/xeon-x5550-2s.xml"
    [ad] = agent.ads("--topology", topology, "--cpuid", shared / "hardware/cpuid/amd-epyc-9124.raw")
    assert (ad["DetectedCpus"], ad["CpuVendor"], ad["Microarch"]) == (16, "AuthenticAMD", "x86_64-v4")


def test_a_synthetic_machine_has_nothing_of_this_hosts_cpus(agent):
    one_cpu = {min(os.sched_getaffinity(0))}
    [ad] = agent.ads("--topology", "pack:2 core:3 pu:2", preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    assert ad["Cpus"] == 12
    assert not features(ad)
    assert (
        not {"Microarch", "CpuModelName", "CpuCacheSize", "CpuGenerationYear", *IDENTITY.values()} & ad.keys()
    )


def test_this_host_agrees_with_lscpu(agent):
    def lscpu(*flags):
        return subprocess.check_output(["lscpu", *flags], text=True, env=os.environ | {"LC_ALL": "C"})

    [ad] = agent.ads(env={"HWLOC_SYNTHETIC": "pack:7 pu:7"})  # which the agent must not heed
    threads = json.loads(lscpu("--json", "--extended=cpu,core,socket"))["cpus"]
    threads = [thread for thread in threads if int(thread["cpu"]) in os.sched_getaffinity(0)]
    assert ad["DetectedHardwareThreads"] == len(threads)
    assert ad["DetectedPhysicalCpus"] == len({(thread["socket"], thread["core"]) for thread in threads})
    assert ad["DetectedSockets"] == len({thread["socket"] for thread in threads})
    facts = {
        name.strip(): value.strip()
        for name, _, value in (line.partition(":") for line in lscpu().splitlines())
    }
    assert features(ad) <= set(facts["Flags"].split())
    if facts["Architecture"] == "x86_64":
        assert [str(ad[name]) for name in IDENTITY.values()] == [
            facts["Vendor ID"],
            facts["CPU family"],
            facts["Model"],
        ]
        assert ad["CpuModelName"].split() == facts["Model name"].split()
        assert ad.get("has_avx2", False) == ("avx2" in facts["Flags"].split())


def test_only_the_cpus_of_the_agents_affinity_are_offered(agent):
    last = max(os.sched_getaffinity(0))
    pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, {last})}
    assert agent.ads(**pinned)[0]["Cpus"] == 1
    assert json.loads(agent("topology", "--json", **pinned).stdout)["cpus"] == str(last)


@pytest.mark.parametrize("flag", ["--topology", "--cpuid", "--cpuinfo"])
def test_unreadable_descriptions_get_one_message_that_names_them(agent, tmp_path, flag):
    contents = {"empty": b"", "noise": random.Random(1).randbytes(5000), "page": b"<html>hello</html>"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for path in [*(tmp_path / name for name in contents), tmp_path / "absent", tmp_path, "/dev/zero"]:
        result = agent("--dump-ad", flag, path, status=1)
        assert result.stdout == ""
        [message] = result.stderr.splitlines()
        assert str(path) in message


def test_damaged_xml_never_crashes_the_agent(agent, shared, tmp_path):
    lines = (shared / "hardware/topologies/power8-gpus.xml").read_text().splitlines()
    dice = random.Random(5)
    statuses = set()
    for _ in range(40):
        damaged = [line.split(" ") for line in lines]
        words = dice.choice([words for words in damaged if "<object" in words])
        words[dice.randrange(words.index("<object") + 1, len(words) - 1)] = ""
        (tmp_path / "damaged.xml").write_text("\n".join(map(" ".join, damaged)))
        statuses.add(
            agent("topology", "--topology", tmp_path / "damaged.xml", "--svg", "-", status=None).returncode
        )
    assert statuses == {0, 1}
