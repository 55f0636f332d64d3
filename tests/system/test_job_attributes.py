"""Each attribute that HTCondor's execute node looks up in a job is read, named, or without bearing."""

import re

import tomllib

from tests.support import ROOT

LISTS = tomllib.loads((ROOT / "tests/data/job-attributes.toml").read_text())
SHAPE = ("--topology", "core:2 pu:2")


def test_the_agent_reads_those_that_the_list_says():
    folders = ("agent/job", "agent/daemon", "agent/pool", "slots/carving", "slots/policy", "slots/settings")
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.cpp")]
    code = "".join(
        path.read_text() for path in paths if path.stem not in ("foreign_knobs", "ignored_attributes")
    )
    code = code.replace('"Success{}', '"SuccessCheckpoint')  # these names are put together
    in_strings = {word.lower() for text in re.findall(r'".*"', code) for word in re.findall(r"\w+", text)}
    assert [name for name in LISTS["read"].split() if name.lower() not in in_strings] == []
    assert set(LISTS["beside"]) <= {*LISTS["read"].split(), *LISTS["named"].split()}


def test_match_names_those_that_a_job_runs_without(agent):
    names = LISTS["named"].split()
    said = agent("match", *SHAPE, "-", input="".join(f"{name} = true\n" for name in names)).stderr
    assert re.findall(r"the job's (\w+) is not honoured", said) == names
    assert "not honoured" not in agent("match", *SHAPE, "-", input="UseParrot = false\n").stderr


def test_no_slot_has_what_the_others_require(agent):
    for required in LISTS["unmatched"]:
        agent("match", *SHAPE, "-", input=f"Requirements = TARGET.{required}\n", status=1)
