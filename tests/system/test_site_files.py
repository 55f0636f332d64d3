"""Configurations and ads as sites and their tools write them."""

import subprocess

import pytest

SHAPE = ("--topology", "pack:1 core:4 pu:2")


def test_fifty_thousand_published_names_are_all_there(agent):
    names = [f"A{(number * 7919) % 50_000}" for number in range(50_000)]
    agent.config.write_text(
        "".join(f"{name} = 1\n" for name in names) + f"STARTD_ATTRS = {' '.join(names)}\n"
    )
    assert set(names) <= agent.ads(*SHAPE)[0].keys()


def test_the_check_names_missing_programs_and_accounts(agent):
    agent.config.write_text(
        f"USER_JOB_WRAPPER = {agent.config}\nSLOT1_USER = ghost\nSLOT2_USER = nobody\n"
        "STARTD_CRON_JOBLIST = a\nSTARTD_CRON_a_EXECUTABLE = /absent\nSTARTD_CRON_a_MODE = OneShot\n"
    )
    first, second, third, total = agent("config", "--check").stdout.splitlines()
    assert ":1: warning: USER_JOB_WRAPPER" in first
    assert first.endswith("is not executable")
    assert second.endswith(":2: warning: SLOT1_USER is 'ghost', which is no account on this host")
    assert third.endswith(":5: warning: STARTD_CRON_a_EXECUTABLE is '/absent', which does not exist")
    assert total.endswith("3 warnings.")


def test_two_jobs_are_never_read_as_one(agent):
    text = 'AccountingGroup = "a"\nRequestMemory = 900000\n\nRequestMemory = 128\n'
    assert "found 2" in agent("match", *SHAPE, "-", input=text, status=None).stderr


def test_what_a_dry_run_prints_is_an_ad(agent):
    text = "Dry-Run job(s)\nRequestCpus=1\nRequestMemory=128\n.\n1 job(s) dry-run to cluster 1.\n"
    agent("match", *SHAPE, "-", input=text)


@pytest.mark.parametrize(("knob", "status"), [("SLOT", 1), ("PSLOT", 1), ("DSLOT", 0)])
def test_a_sites_clause_is_part_of_the_requirements(agent, knob, status):
    agent.config.write_text(
        f"use FEATURE : StaticSlots\n{knob}_REQUIREMENTS_CLAUSES = Ours\nOurs = Project == 1\n"
    )
    agent("match", *SHAPE, "-", input="Project = 1\n")
    agent("match", *SHAPE, "-", input="Project = 2\n", status=status)


def test_as_condor_master_an_unknown_flag_is_named(agent):
    master = agent.folder / "condor_master"
    master.symlink_to(agent.binary)
    result = subprocess.run([master, "-f", "-local-name", "x"], env=agent.env, capture_output=True, text=True)
    assert result.returncode == 2
    assert "no flag -local-name" in result.stderr
