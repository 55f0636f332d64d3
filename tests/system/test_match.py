"""`agent match`: whether a job would run, and why not."""

import json

import pytest

from tests.support import ROOT

DATA = ROOT / "tests/data/slots"
MACHINE = ("--topology", "pack:2 numa:1 core:4 pu:2", "-D", "MEMORY=16000", "-D", "DISK=1000000")


def match(agent, job, config="", status=0):
    agent.config.write_text(config)
    return agent("match", *MACHINE, "-", input=job, status=status).stdout


@pytest.mark.parametrize("name", ["job.long", "job.json"])
def test_a_real_job_gets_its_cpus_and_rounded_memory(agent, name):
    output = agent("match", *MACHINE, "-D", "ARCH=X86_64", DATA / name).stdout
    assert "would run in slot1_1@" in output
    assert "CPUs:   0-3 " in output
    assert "Memory: 3072 MiB" in output


def test_json_that_another_tool_saved_again_keeps_its_expressions(agent):
    job = json.loads((DATA / "job.json").read_text())[0] | {"JobUniverse": 5.0}
    assert "would run in" in match(agent, json.dumps(job), "ARCH = X86_64\n")


@pytest.mark.parametrize("command", ["match", "why"])
@pytest.mark.parametrize(
    "text, complaint",
    [
        ("request_cpus = 64\n", "request_cpus is a submit command, and an ad calls it RequestCpus"),
        ("RequestCpus = 1\nRequest_GPUs = 1\n", "calls it RequestGPUs"),
        ("gpus_minimum_memory = 8000\n", "calls it RequireGPUs"),
        ("request_memory = 2 GB\n", "line 1: "),
        ("executable = job\nqueue\n", "line 2: "),
    ],
)
def test_a_submit_file_is_not_taken_for_an_ad(agent, command, text, complaint):
    message = agent(command, "-", input=text, status=1).stderr
    assert complaint in message and "condor_submit -dry-run" in message


def test_an_ad_may_have_attributes_that_look_like_submit_commands(agent):
    assert "CPUs:   0-1 " in match(agent, "request_cpus = 2\nRequestCpus = request_cpus\n")
    real = (DATA / "job.long").read_text().strip() + "\nrequest_id = 7\n"
    assert "would run in" in match(agent, real, "ARCH = X86_64\n")


@pytest.mark.parametrize("command", ["match", "why"])
def test_several_ads_get_a_remedy(agent, command):
    ads = "ClusterId = 5\nProcId = 3\n\nClusterId = 5\nProcId = 4\n"
    assert (
        "found 2; give one job, as from 'condor_q -long 5.3'"
        in agent(command, "-", input=ads, status=1).stderr
    )


def test_start_may_consult_a_user_map(agent):
    config = (
        "STARTD_CLASSAD_USER_MAP_NAMES = groups\n"
        "CLASSAD_USER_MAPDATA_groups @=end\n* ann physics\n* /^b/ biology\n@end\n"
        'START = userMap("groups", TARGET.Owner) =?= "physics"\n'
    )
    assert "would run in" in match(agent, 'Owner = "ann"', config)
    assert "would not run" in match(agent, 'Owner = "bob"', config, status=1)


def test_the_clause_of_start_is_named_with_both_values(agent):
    config = 'Most = 4\nSTARTD_ATTRS = Most\nSTART = TARGET.Owner != "eve" && TARGET.RequestCpus <= Most\n'
    assert match(agent, 'Owner = "ann"\nRequestCpus = 8', config, status=1) == (
        "The job would not run here.\n"
        "slot1:\n"
        "  In the slot's Requirements > START, this is false:\n"
        "    TARGET.RequestCpus <= Most\n"
        "      job:  RequestCpus = 8\n"
        "      slot: Most = 4\n"
    )


def test_both_sides_are_explained(agent):
    output = match(agent, "RequestMemory = 20000\nRequirements = TARGET.HasLaser && Cpus > 0", status=1)
    assert "In the job's Requirements, this is undefined:\n    TARGET.HasLaser\n" in output
    assert "slot: HasLaser is undefined" in output
    assert "job:  RequestMemory = 20000\n      slot: Memory = 16000" in output
    assert "Cpus > 0" not in output


def test_a_missing_feature_is_named_once_for_like_slots(agent):
    output = match(agent, "WantDocker = true", "use FEATURE : StaticSlots\n", status=1)
    assert "slot1, slot2, slot3, slot4 and 12 more:" in output
    assert output.count("does not support containers") == 1


def test_the_rank_of_the_job_chooses_among_slots(agent):
    assert "slot3_1@" in match(agent, "Rank = SlotID == 3", "NUM_SLOTS = 4\n")


def test_the_dynamic_slot_has_to_match_too(agent):
    assert "not the dynamic slot" in match(agent, "RequestCpus = 1", "START = Cpus > 2\n", status=1)


def test_require_gpus_picks_the_device(agent):
    job = """RequestGPUs = 1
             RequireGPUs = Id == "CUDA1"
             Requirements = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs"""
    assert "GPUs:   CUDA1" in match(agent, job, "MACHINE_RESOURCE_GPUs = CUDA0 CUDA1\n")
    assert "countMatches" in match(agent, job, "MACHINE_RESOURCE_GPUs = CUDA0\n", status=1)


@pytest.mark.parametrize("text, complaint", [("", "no ad"), ("A = 1\nB = (", "line 2")])
def test_a_bad_file_is_an_error(agent, tmp_path, text, complaint):
    (tmp_path / "job").write_text(text)
    result = agent("match", tmp_path / "job", status=1)
    assert complaint in result.stderr
    assert result.stdout == ""
    agent("match", status=2)


def test_job_text_cannot_reach_the_terminal(agent):
    assert "\x1b" not in match(agent, '[Name = "\\033[2J"; Requirements = MY.Name == "x"]', status=1)
