"""The recipes of docs/user/recipes.md, as they stand there."""

import re

import pytest

from tests.pool import condor
from tests.support import ROOT, wait_until

RECIPES = (ROOT / "docs/user/recipes.md").read_text()


def recipe(start):
    """The one line of the page that starts so."""
    (line,) = re.findall(rf"^{re.escape(start)}.*$", RECIPES, re.MULTILINE)
    return line


def start_generations(pool):
    """Nodes whose ads differ as those of three generations would. The newest has the lowest model number."""
    nodes = {
        year: pool.start_agent(
            NUM_CPUS=1, CpuGenerationYear=year, CpuModelNumber=model, RUNBENCHMARKS=False,
            STARTD_ATTRS="CpuGenerationYear CpuModelNumber",
        )
        for year, model in ((2017, 85), (2022, 17), (2013, 63))
    }  # fmt: skip
    return nodes[2022]


def test_a_job_prefers_the_newest_cpus(pool):
    newest = start_generations(pool)
    job = pool.submit(recipe("rank ="), script="true")
    job.succeeds()
    assert f"@{newest.name}@" in job.history()["LastRemoteHost"]


def test_the_negotiator_prefers_the_newest_cpus(pool):
    newest = start_generations(pool)
    original = condor.read_configuration()
    try:
        condor.write_configuration(f"{original}\n{recipe('NEGOTIATOR_PRE_JOB_RANK')}\n")
        pool.tool("condor_reconfig", "-negotiator")
        ask = ["condor_config_val", "-negotiator", "NEGOTIATOR_PRE_JOB_RANK"]
        wait_until(lambda: "CpuGenerationYear" in pool.tool(*ask).stdout, "the negotiator", interval=0.2)
        job = pool.submit(script="true")
        job.succeeds()
    finally:
        condor.write_configuration(original)
        pool.tool("condor_reconfig", "-negotiator")
    assert f"@{newest.name}@" in job.history()["LastRemoteHost"]


def test_a_job_requires_an_instruction_set(pool):
    without = pool.start_agent(has_avx2=False, STARTD_ATTRS="has_avx2")
    capable = pool.start_agent(has_avx2=True, STARTD_ATTRS="has_avx2")
    rank = f'rank = TestNode == "{without.name}"'
    job = pool.submit(f"{recipe('requirements = has_')}\n{rank}", script="true")
    job.succeeds()
    assert f"@{capable.name}@" in job.history()["LastRemoteHost"]


def test_a_job_picks_the_binary_for_its_machine(pool):
    (slot,) = pool.start_agent().slots()
    if "Microarch" not in slot:
        pytest.skip("Microarch is published on x86-64 only")
    builds = {f"simulate.x86_64-v{level}": f"#!/bin/sh\necho x86_64-v{level}\n" for level in range(1, 5)}
    job = pool.submit(f"{recipe('executable =')}\n{recipe('requirements = Microarch')}", files=builds)
    assert job.succeeds().strip() == slot["Microarch"]
