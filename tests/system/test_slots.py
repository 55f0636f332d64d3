"""The slots that a configuration gives, against those of the real condor_startd."""

import json
import re

import pytest

from tests.support import ROOT

DATA = ROOT / "tests/data/slots"
CASES = sorted(folder.name for folder in DATA.iterdir() if folder.is_dir())
FOUR_CORES = ("--topology", "pack:1 core:4 pu:1")


def static_slots(count, **attributes):
    return [{"SlotID": number + 1, "SlotType": "Static", **attributes} for number in range(count)]


# What the administrator meant in the cases with a quirk, and what standard error has to mention.
MEANT = {
    "10-memory-units": ([{"Memory": 8192, "Cpus": 2}, {"Memory": 4096, "Cpus": 2}], []),
    "14-max-num-cpus": ([{"Cpus": 8, "TotalCpus": 8.0, "DetectedCpus": 32}], []),
    "27-virtual-machines-2008": (
        [
            {"SlotType": "Static", "Cpus": 2, "Memory": 2048, "Group": group, "Department": "chemistry"}
            for group in ("chem", "all")
        ],
        ["NUM_SLOTS_TYPE_1", "SLOT_TYPE_1", "SLOT1_Group"],
    ),
    "31-misspelt-knobs": (
        static_slots(1, Cpus=8, Memory=8000),
        ["COUNT_HYPERTHREAD_CPUS", "NUM_CPUS", "SLOT_TYPE_1_PARTITIONABLE"],
    ),
    "34-percent-of-odd-count": (static_slots(4, Cpus=1, Memory=3999), []),
}


def comparable(value):
    """Types count, but the letter case of names and the spelling of an expression do not."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, dict):
        return {name.lower(): comparable(item) for name, item in value.items()}
    if isinstance(value, str) and value.startswith("/Expr("):
        text = value.replace(" && SupportsJobFeatures", "").replace("=?=", "is").replace("=!=", "isnt")
        return re.sub(r"\s", "", text.lower())
    return type(value), value


@pytest.mark.parametrize("case", CASES)
def test_the_slots_are_those_of_condor_startd(agent, case):
    folder = DATA / case
    recorded = json.loads((folder / "expected.json").read_text())
    expected, mentions = MEANT[case] if (folder / "quirk").exists() else (recorded, [])
    options = ["--config", folder / "condor_config", "--topology", (folder / "machine").read_text().strip()]
    result = agent("--dump-ad", "--json", *options, status=1 if "error" in expected else 0)
    if "error" in expected:
        assert re.search(r"condor_config:\d+", result.stderr)
        assert result.stdout == ""
        return
    ads = [{name.lower(): value for name, value in ad.items()} for ad in json.loads(result.stdout)]
    assert len(ads) == len(expected)
    for ad, wanted in zip(ads, expected, strict=True):
        assert comparable({name: ad.get(name.lower()) for name in wanted}) == comparable(wanted)
    for word in mentions:
        assert word.lower() in result.stderr.lower()


def test_old_names_on_one_hyperthreaded_core(agent):
    agent.config.write_text("NUM_CPUS=2\nNUM_VIRTUAL_MACHINES=2\nNUM_VIRTUAL_MACHINES_TYPE_1=2\n")
    ads = agent.ads("--topology", "pack:1 core:1 pu:2")
    assert [(ad["Cpus"], ad["SlotCpuList"]) for ad in ads] == [(1, "0"), (1, "1")]


def test_slot_layout_follows_the_memory_of_each_node(agent):
    ads = agent.ads("--topology", "pack:2 numa:2(memory=4GB) l3:2 core:2 pu:2", "-D", "SLOT_LAYOUT=numa")
    assert [ad["SlotCpuList"] for ad in ads] == ["0-7", "8-15", "16-23", "24-31"]
    assert sum(ad["Memory"] for ad in ads) == ads[0]["TotalMemory"]
    assert {(ad["Cpus"], ad["LargestFreeNumaCpus"], ad["LargestFreeL3Cpus"]) for ad in ads} == {(8, 8, 4)}


@pytest.mark.parametrize("layout", ["socket", "numa", "l3", "kind"])
def test_every_layout_offers_each_cpu_of_real_machines_once(agent, shared, layout):
    machines = sorted((shared / "hardware/topologies").glob("*.xml"))
    assert machines
    for machine in machines:
        ads = agent.ads("--topology", machine, "-D", f"SLOT_LAYOUT={layout}")
        assert sum(ad["Cpus"] for ad in ads) == ads[0]["DetectedCpus"], machine
        assert sum(ad["Memory"] for ad in ads) == ads[0]["TotalMemory"], machine
        assert min(ad["Memory"] for ad in ads) > 0, machine


@pytest.mark.parametrize(
    "body, complaint",
    [("exit 3", "status 3"), ("echo '!!'", "its output"), ("echo Other=1", "no DetectedCards")],
)
def test_a_failing_inventory_script_costs_only_its_resource(agent, tmp_path, body, complaint):
    script = tmp_path / "cards"
    script.write_text(f"#!/bin/sh\n{body}\n")
    script.chmod(0o755)
    result = agent("--dump-ad", "--json", *FOUR_CORES, "-D", f"MACHINE_RESOURCE_INVENTORY_Cards={script}")
    assert json.loads(result.stdout)[0]["Cards"] == 0
    assert complaint in result.stderr


def test_a_missing_inventory_script_is_an_error(agent):
    agent.config.write_text("\nMACHINE_RESOURCE_INVENTORY_Cards = /no/such/script\n")
    message = agent("--dump-ad", *FOUR_CORES, status=1).stderr
    assert "agent.conf:2" in message
    assert "/no/such/script" in message


def test_a_latch_publishes_its_value_and_time(agent):
    agent.config.write_text("Big = Cpus > 2\nSTARTD_LATCH_EXPRS = Big\n")
    (ad,) = agent.ads(*FOUR_CORES)
    assert (ad["BigValue"], ad["BigTime"]) == (1, ad["MyCurrentTime"])
