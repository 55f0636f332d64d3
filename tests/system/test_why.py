"""What a node without a pool says of itself: `why`, notices, orders, `cron`, and the alert rules."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT, wait_until
from tests.system.local_daemon import serving
from tests.system.local_jobs import skip_unless_usable

ALERTS = ROOT / "packaging/alerts.yml"
# A periodic script that a slow machine keeps past its next turn would fail for that, and with no words.
OVER_AND_OVER = "STARTD_CRON_CHECK_MODE = WaitForExit\nSTARTD_CRON_CHECK_PERIOD = 1\n"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")


def health_check(runner):
    """Knobs for a script that fails until the file that it returns exists."""
    script, mended = runner.folder / "check", runner.folder / "mended"
    script.write_text(
        f"#!/bin/sh\n[ -e {mended} ] && exec echo 'Healthy = true'\n"
        "seq 2000 >&2; printf 'no mount\\033[2J\\n' >&2; exit 3\n"
    )
    script.chmod(0o755)
    knobs = f"STARTD_CRON_JOBLIST = check\nSTARTD_CRON_CHECK_EXECUTABLE = {script}\n"
    return knobs + OVER_AND_OVER, mended


def test_every_view_shows_a_false_start_and_a_failing_script(runner):
    skip_unless_usable("nobody")
    knobs, mended = health_check(runner)
    with serving(runner, f'{knobs}START = Healthy =?= true && TARGET.Owner != "mallory"\n'):
        wait_until(lambda: "fails" in runner("status").stdout, "the script")
        for command in ("status", "doctor", "why"):
            text = runner(command, status=None, env={"COLUMNS": "200"}).stdout
            assert "START is false for every job: Healthy =?= true is false; Healthy is undefined" in text
            assert re.search(r"script check fails: .* 3: no mount\\x1b\[2J$", text, re.M | re.I)
        text = runner("metrics").stdout
        assert "startd_agent_start_false 1\n" in text
        assert re.search(r'cron_failure_info\{script="check",.*last_words="no mount', text, re.I)
        for command in ("status", "doctor", "metrics"):
            assert "no mount" in runner(command, status=None, user=4242, group=4242, extra_groups=[]).stdout
        assert "no mount" in runner("doctor", "--json", status=None).stdout

        mended.touch()
        wait_until(lambda: "fails" not in runner("status").stdout, "the script to pass")
        assert "START is false" not in runner("status").stdout


def test_a_scripts_changing_words_make_few_series(runner):
    skip_unless_usable("nobody")
    words = runner.folder / "words"
    words.write_text("none\n")
    script = runner.folder / "check"
    script.write_text(f"#!/bin/sh\ncat {words} >&2; exit 3\n")
    script.chmod(0o755)
    knobs = f"STARTD_CRON_JOBLIST = check\nSTARTD_CRON_CHECK_EXECUTABLE = {script}\n"

    def label_for(text):
        words.write_text(text + "\n")
        wait_until(
            lambda: text in runner("status", env={"COLUMNS": "200"}).stdout, "the script", interval=0.2
        )
        return re.search(r'last_words="(.*)"', runner("metrics").stdout)[1]

    with serving(runner, knobs + OVER_AND_OVER):
        assert {label_for(f"pid {pid}: no mount") for pid in (77, 1234)} == {"pid 77: no mount"}
        labels = [label_for(f"cannot write tmp.{letter}") for letter in "abcdefghijklmnopq"]
        assert labels[0] == "cannot write tmp.a" and labels[-2:] == ["see 'agent status'"] * 2


def test_why_keeps_the_jobs_of_schedds_apart_and_goes_by_the_queue(runner):
    def why(*args, **options):
        answer = json.loads(runner("why", "--json", *args, **options).stdout)
        return answer["Verdict"], [run["GlobalJobId"] for run in answer["Runs"]]

    with serving(runner):
        run = {"JobId": "7.0", "Name": "slot1_1@here", "Outcome": "evicted", "Cause": "drain"}
        lines = [json.dumps(run | {"GlobalJobId": each}) for each in ("a#7.0#1", "b#7.0#2", "a#7.0#3")]
        (runner.folder / "spool/agent-history").write_text(
            "\n".join(["# startd-agent history 1", *lines, ""])
        )
        assert "schedds a, b; choose with --schedd" in runner("why", "7.0", status=1).stderr
        assert why("7.0", "--schedd", "a") == ("ended", ["a#7.0#3"])
        for state, host, verdict in (
            (5, "", "held"),
            (2, "slot1_1@there", "elsewhere"),
            (2, "slot1_1@here", "ended"),
            (4, "", "ended"),
        ):
            ad = f'GlobalJobId = "b#7.0#2"\nJobStatus = {state}\nRemoteHost = "{host}"\n'
            assert why("-", input=ad) == (verdict, ["b#7.0#2"])
    # Without the daemon, the job may be here again.
    for host, verdict in ("slot1_1@here", "down"), ("slot1_2@here", "down"), ("slot1_1@there", "elsewhere"):
        ad = f'GlobalJobId = "b#7.0#2"\nJobStatus = 2\nRemoteHost = "{host}"\n'
        assert why("-", input=ad) == (verdict, ["b#7.0#2"])


def test_why_does_not_deny_the_jobs_of_a_daemon_that_is_down(runner):
    text = runner("why", "-", input='JobStatus = 2\nRemoteHost = "slot1_1@here"\n').stdout
    assert "running on slot1_1@here" in text and "No new job starts here" in text
    for message in text, runner("why").stdout:
        assert "may still run" in message and "'systemctl start startd-agent'" in message
    assert "may be running here, but no daemon" in runner("why", "1.0", status=1).stderr


def test_why_names_the_job_that_stands_for_a_cluster_that_has_left_the_queue(runner):
    with serving(runner):
        ids = "7.1", "7.2", "70.0"
        lines = [
            json.dumps({"JobId": each, "GlobalJobId": f"a#{each}#1", "Outcome": "succeeded"}) for each in ids
        ]
        (runner.folder / "spool/agent-history").write_text(
            "\n".join(["# startd-agent history 1", *lines, ""])
        )
        answer = json.loads(runner("why", "--json", "7").stdout)
        assert (answer["JobId"], [run["JobId"] for run in answer["Runs"]]) == ("7.2", ["7.2"])
        assert runner("why", "7").stdout.startswith("This is about job 7.2, ")
        assert "cluster 8 is not" in runner("why", "8", status=1).stderr


@pytest.mark.parametrize(
    "start, is_false",
    [
        ("false", 1),
        ("Memory < 0 && Owner == 1", 1),
        ("MY.Missing", 1),
        ('Owner =?= "a"', 0),
        ("TARGET.A =?= 1", 0),
        ("IsOurs =?= true", 0),
    ],
)
def test_only_a_start_that_no_job_can_meet_is_called_false(runner, start, is_false):
    with serving(runner, f"START = {start}\n"):
        assert f"startd_agent_start_false {is_false}\n" in runner("metrics").stdout


def test_why_without_a_daemon_or_a_pool(runner):
    assert json.loads(runner("why", "--json").stdout)["Verdict"] == "down"
    assert "START is false" in runner("doctor", "-D", "START=false", status=None).stdout
    with serving(runner):
        assert "IN NO POOL" in runner("why").stdout
        assert "CONDOR_HOST is not set" in runner("why", "1.0", status=1).stderr
        assert "no-such.ad" in runner("why", "no-such.ad", status=1).stderr
        text = runner("why", "-", input='\ufeffCmd = "\x1b[2J"\r\nRequirements = Cmd == ""').stdout
        assert r'Cmd = "\x1b[2J"' in text or r"\033[2J" in text


def test_orders_say_what_they_did(runner):
    with serving(runner):
        runner.hold()
        assert "has passed" in runner("drain", "--until", "2001-01-01", status=2).stderr
        assert "exclude" in runner("drain", "--until", "+1h", "--fast", status=2).stderr
        assert re.search(
            r"It waits for 1 job:\n  slot1_1: local of \S+ runs to its end", runner("drain").stdout
        )
        assert re.search("already draining.*--until.*'agent resume'", runner("drain", status=1).stderr)
        assert runner("resume").stdout == "The drain is ended.\n"
        assert "no drain" in json.loads(runner("resume", "--json").stdout)["Done"]
        assert "in force" in runner("reconfig").stdout
        assert "deadline has passed" in runner("drain", "--until", "+2s", "--resume-on-completion").stdout
        wait_until(lambda: re.search("evicted +drain", runner("history").stdout), "the job's end")
        wait_until(lambda: "DRAINING" not in runner("status").stdout, "the node to resume")


def test_a_damaged_order_keeps_the_node_drained(runner):
    with serving(runner):
        runner("drain")
    orders = runner.folder / "spool/agent-orders"
    orders.write_bytes(orders.read_bytes()[:40])
    with serving(runner):
        assert "DRAINING: cannot read the stored order" in runner("status").stdout
        runner("resume")
    assert not orders.exists()


def test_a_drain_that_spool_cannot_take_says_so_and_survives_a_restart(runner):
    with serving(runner):
        (runner.folder / "spool/agent-orders.tmp").mkdir()
        assert "will not last through a reboot" in runner("drain").stderr
    with serving(runner):
        assert "DRAINING" in runner("status").stdout


def test_a_drain_of_release_0_1_0_goes_on_and_then_lasts(runner):
    with serving(runner):
        pass
    record = (ROOT / "tests/data/records/drain-1").read_text()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    (runner.folder / "run/claims/drain").write_text(
        record.replace("00000000-0000-0000-0000-000000000000", boot)
    )
    for _ in range(2):
        with serving(runner):
            assert "DRAINING" in runner("status").stdout
        assert not (runner.folder / "run/claims/drain").exists()


def test_cron_refuses_the_options_that_it_would_ignore(agent):
    assert not re.search("--config|-D ", agent("cron", "--help").stdout)
    for option in ("--config", agent.config), ("-D", "MEMORY=1"):
        assert option[0] in agent("cron", *option, status=2).stderr
        assert "reads no configuration" in agent(*option, "cron", status=2).stderr


def test_cron_needs_no_configuration_and_names_an_arm_processor(agent):
    agent.config.write_text("this is no configuration")
    cpuinfo = agent.folder / "cpuinfo"
    for implementer, part, name in (
        ("41", "d4f", "Neoverse-V2"),
        ("46", "001", "Fujitsu A64FX"),
        ("41", "dfe", "ARM part 0xdfe"),
    ):
        cpuinfo.write_text(f"processor : 0\nCPU implementer : 0x{implementer}\nCPU part : 0x{part}\n")
        *lines, last = agent("cron", "--cpuinfo", cpuinfo).stdout.splitlines()
        assert f'CpuModelName = "{name}"' in lines and last == "- update:true"
    assert json.loads(agent("cron", "--json", "--cpuinfo", cpuinfo).stdout)[0]["CpuVendor"] == "ARM"


@needs_promtool
def test_the_alert_rules_fire_when_they_should():
    subprocess.run(["promtool", "check", "rules", ALERTS], check=True)
    cases = ROOT / "tests/data/alerts.yml"
    subprocess.run(["promtool", "test", "rules", cases], check=True)
    assert set(re.findall(r"alert: (\w+)", ALERTS.read_text())) == set(
        re.findall(r'alertname="(\w+)"', cases.read_text())
    )


def test_the_alert_rules_name_only_metrics_that_exist():
    source = (ROOT / "agent/cli/metrics_command.cpp").read_text()
    assert set(re.findall(r"startd_agent_(\w+)", ALERTS.read_text())) <= set(re.findall(r'"(\w+)"', source))
