"""`agent config`, and the configuration language against answers recorded from HTCondor 25.7.2."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.support import ROOT

DATA = ROOT / "tests/data/config"
MACHINE = ["--topology", "pack:1 core:4 pu:2"]
TEMPLATES = json.loads((DATA / "templates.json").read_text())


@pytest.fixture
def config(agent):
    """Runs `agent config` for a machine with 4 cores and 8 threads."""

    def run(text, *args, **options):
        agent.config.write_text(text)
        result = agent("config", *MACHINE, *args, **options)
        result.stdout = result.stdout.replace(f"{agent.folder}/", "")
        result.stderr = result.stderr.replace(f"{agent.folder}/", "")
        return result

    return run


def test_the_language_gives_htcondors_answers(config):
    expected = json.loads((DATA / "language.json").read_text())
    result = config((DATA / "language.conf").read_text(), *expected, env={"RECORDED": "variable"})
    assert result.stdout.splitlines() == "\n".join(map(str.strip, expected.values())).splitlines()


@pytest.mark.parametrize("use", TEMPLATES)
def test_templates_give_htcondors_values(config, use):
    def plain(text):
        """Without the spacing and letter case that carry no meaning, outside strings."""
        parts = text.split('"')
        parts[::2] = [re.sub(r"\s", "", part).lower() for part in parts[::2]]
        return '"'.join(parts)

    values = config(f"use {use}", *TEMPLATES[use]).stdout.splitlines()
    for (knob, recorded), value in zip(TEMPLATES[use].items(), values, strict=True):
        assert plain(value) == plain(recorded), knob


def test_values_come_one_to_a_line(config):
    result = config("NUM_CPUS = $(DETECTED_CPUS) - 2", "num_cpus", "DETECTED_PHYSICAL_CPUS", "ALLOW_WRITE")
    assert result.stdout == "8 - 2\n4\n*\n"


def test_an_undefined_knob_fails_with_a_suggestion(config):
    result = config("", "NUM_CPU", "START", status=1)
    assert "NUM_CPU is not defined; did you mean NUM_CPUS?" in result.stderr
    assert result.stdout == "True\n"


def test_verbose_says_where_each_value_was_set(config):
    knobs = ["--verbose", "A", "B", "C", "START", "-D", "C=3"]
    result = config("\nA = $(B)0\nB = 1\nC = 1", *knobs, env={"_CONDOR_B": "2", "_CONDOR_C": "2"})
    assert result.stdout.startswith(
        "A = 20\n  # from: agent.conf:2\n  # written as: $(B)0\n"
        "B = 2\n  # from: environment\n"
        "C = 3\n  # from: -D option\n"
        "START = True\n  # from: default\n"
    )


def test_the_listing_is_itself_a_configuration(config):
    listing = config("use POLICY : Desktop\nB @=x\none\ntwo\n@x\nSTARTD.A = 1\nA = 2").stdout
    assert "STARTD.A = 1\n" in listing
    assert config(listing).stdout == listing


def test_the_hosts_thread_limit_stays_out_of_a_described_machine(config):
    assert config("", "NUM_CPUS", env={"OMP_THREAD_LIMIT": "1"}).stdout == "8\n"


def test_a_clean_configuration_has_nothing_to_report(config):
    result = config("use ROLE : Execute\nuse SECURITY : Recommended\nCONDOR_HOST = cm.example.org", "--check")
    assert (result.stdout, result.stderr) == ("Read 1 file: nothing to report.\n", "")


def test_warnings_alone_do_not_fail_the_check(config):
    assert "agent.conf:1: warning: NUM_CPU has no effect" in config("NUM_CPU = 2", "--check").stdout


def test_slots_that_do_not_add_up_fail_the_check_but_not_a_look_up(config):
    text = "SLOT_TYPE_1 = cpus=3\nNUM_SLOTS_TYPE_1 = 4"
    assert re.search(r"agent.conf:[12]: error: .*\b12\b", config(text, "--check", status=1).stdout)
    assert config(text, "NUM_SLOTS_TYPE_1").stdout == "4\n"


def test_a_syntax_error_names_the_line(config):
    assert "agent.conf:2: expected NAME = value" in config("A = 1\nNUM_CPUS 4", "--check", status=1).stderr


def test_a_setting_that_stops_all_jobs_or_the_daemon_says_so(config):
    report = config("CGROUP_MEMORY_LIMIT_POLICY = custom", "--check", status=1).stdout
    assert "agent.conf:1: error: CGROUP_MEMORY_LIMIT_POLICY is not honoured" in report
    assert "no job will start here" in report
    report = config("SEC_DEFAULT_CRYPTO_METHODS = 3DES", "--check", status=1).stdout
    assert "'agent serve' will not start" in report


def test_debians_stock_configuration_loads_without_warnings(config):
    stock = Path(os.environ.get("CONDOR_ROOT", "/var/cache/condor-debian13"))
    if not (stock / "etc/condor/condor_config").exists():
        pytest.skip("the test pool, which has Debian's condor package, is not installed")
    text = f"include : {stock}/etc/condor/condor_config\nLOCAL_CONFIG_DIR = {stock}/etc/condor/config.d"
    report = config(text, "--check", "EXECUTE", "ALLOW_DAEMON").stdout
    assert report.startswith("/var/lib/condor/execute\ncondor@* condor_pool@*\n")
    assert "warning" not in report


def test_check_says_that_a_policy_gets_no_answer_from_user_functions(config):
    text = (
        'Member = UserMap ("groups", Owner) == "physics"\nSTART = $(Member)\nSCHEDD.RANK = userHome(Owner)\n'
    )
    warning, summary = config(text, "--check").stdout.splitlines()
    assert ":2: warning: START calls userMap(), which finds nobody" in warning
    assert "1 warning" in summary
    assert "RANK calls userHome(), which finds nobody" in config("RANK = userHome(Owner)", "--check").stdout


def test_check_reads_the_user_maps_of_the_startd(agent, config):
    path = agent.folder / "groups.map"
    text = (
        "STARTD_CLASSAD_USER_MAP_NAMES = groups\n"
        f"CLASSAD_USER_MAPFILE_Groups = {path}\n"
        "CLASSAD_USER_MAPFILE_of_the_schedd = /absent\n"
        'START = userMap("groups", Owner) =?= "physics"\n'
    )
    missing = config(text, "--check", status=1).stdout
    assert ":2: error: CLASSAD_USER_MAPFILE_groups: " in missing and "groups.map" in missing
    path.write_text("* ann physics\n* /(/ broken\n")
    assert "groups.map: line 2: /(/ is not a regular expression" in config(text, "--check", status=1).stdout
    path.write_text("* ann physics\n")
    assert "nothing to report" in config(text, "--check").stdout
    assert (
        ":1: warning: the map other finds nobody"
        in config(text.replace("groups", "other", 1), "--check").stdout
    )
    unexpandable = config("STARTD_CLASSAD_USER_MAP_NAMES = $INT(1 +)\n", "--check", status=1).stdout
    assert ":1: error: STARTD_CLASSAD_USER_MAP_NAMES: $INT(1 +)" in unexpandable
