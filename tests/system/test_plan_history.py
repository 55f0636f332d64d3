"""`agent plan` on the output of `condor_history -json`.

The recorded one is of HTCondor 23.9.6. Newest first, it has a job that was removed before it ran, one removed
while it ran, one that ran twice, four that ran once, and one each of the local and the scheduler universe.
"""

import json
from xml.etree import ElementTree

import pytest

from tests.support import ROOT

RECORDED = ROOT / "tests/data/history/condor_history.json"
ONE_CORE = ("--topology", "pack:1 core:1 pu:2", "-D", "MEMORY=2000")
TWO_NODES = ("--topology", "pack:2 numa:1 l3:1 core:4 pu:2", "-D", "MEMORY=16000")
START = 1_700_000_000


def job(queued=0, seconds=100, cpus=1, **more):
    times = {
        "QDate": START + queued,
        "JobStartDate": START + queued + 7,
        "RemoteWallClockTime": float(seconds),
    }
    return {"ClusterId": 1, "JobUniverse": 5, "RequestCpus": cpus, "RequestMemory": 128} | times | more


def replay(agent, jobs, *options):
    """`jobs` come oldest first."""
    return json.loads(agent("plan", "--json", *options, input=json.dumps(jobs[::-1])).stdout)


def test_a_real_history_is_replayed_with_its_times(agent):
    report = json.loads(agent("plan", "--json", RECORDED, *ONE_CORE).stdout)
    assert report["jobs"] == 9
    assert report["left_out"] == {"never_ran": 1, "on_access_point": 2, "other_universe": 0, "unreadable": 0}
    ours = report["agent"]
    # The two-CPU job finds both free only when the five others are done, after 15 s, and takes 6 s.
    assert (ours["jobs_run"], ours["seconds"], ours["wait_seconds"]["longest"]) == (6, 21, 15)
    assert ours["cpu_use"] == pytest.approx((4 + 5 + 8 + 2 + 5 + 2 * 6) / (2 * 21), abs=1e-4)
    mib_seconds = 128 * (4 + 5 + 2) + 256 * 8 + 384 * 6 + 1024 * 5
    assert ours["memory_use"] == pytest.approx(mib_seconds / (2000 * 21), abs=1e-4)
    text = agent("plan", RECORDED, *ONE_CORE).stdout
    assert "left out: 1 that never ran" in text and "85.7%" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff\n" + text.replace("\n", "\r\n").rstrip(),
        lambda text: json.dumps(json.loads(text)),  # as jq leaves it: "/Expr(...)/"
        lambda text: "\n".join(map(json.dumps, json.loads(text))),
        lambda text: "[]\n" + text.replace("\n,\n", "\n]\n[\n", 1),
    ],
    ids=["windows", "jq", "lines", "several-schedds"],
)
def test_a_history_may_be_saved_in_other_ways(agent, saved):
    expected = agent("plan", RECORDED, *ONE_CORE).stdout
    assert agent("plan", *ONE_CORE, input=saved(RECORDED.read_text())).stdout == expected


def test_a_history_larger_than_one_piece(agent):
    jobs = [job(queued=n, seconds=1, Environment='"}]\\' * 300) for n in range(1500)]
    assert replay(agent, jobs, *ONE_CORE)["agent"]["jobs_run"] == 1500


def test_split_and_shared_jobs_stand_beside_those_of_htcondors_rule(agent):
    report = replay(agent, [job(), job(queued=1, cpus=8)], *TWO_NODES)
    measures = "wide_jobs", "split_numa", "split_l3", "shared_core", "wide_shared_core"
    assert [report["agent"][name] for name in measures] == [1, 0, 0, 0, 0]
    assert [report["htcondor"][name] for name in measures] == [1, 1, 1, 2, 1]


def test_the_configuration_decides_who_waits_and_who_fits(agent):
    jobs = [job(cpus=5), job(cpus=5), job(cpus=5), job(queued=500, cpus=9)]

    def outcome(knob, rule="agent"):
        report = replay(agent, jobs, *TWO_NODES, "-D", knob)[rule]
        return report["too_large"], report["jobs_waited"], report["wait_seconds"]["longest"]

    assert outcome("SLOT_LAYOUT=machine") == outcome("SLOT_LAYOUT=numa", "htcondor") == (0, 0, 0)
    assert outcome("SLOT_LAYOUT=numa") == (1, 1, 100)
    assert outcome("COUNT_HYPERTHREAD_CPUS=false") == (1, 2, 200)


def test_every_job_is_accounted_for(agent):
    jobs = [
        job(RequestMemory=16001),
        job(RequestGPUs=1),
        job(RequestCpus="/Expr(TARGET.OnlyThere)/", CpusProvisioned=17),
        job(RequestCpus="/Expr(TARGET.TotalSlotCpus)/"),
        job(seconds=0),
        job(JobUniverse=9),
        job(QDate=START * 1000),
        job(seconds=-5),
        job(RequestCpus="/Expr(RequestCpus)/"),
        job(RequestCpus="many", ClusterId=77),
    ]
    result = agent("plan", "--json", *TWO_NODES, input=json.dumps(jobs[::-1]))
    report = json.loads(result.stdout)
    assert report["left_out"] == {"never_ran": 0, "on_access_point": 0, "other_universe": 1, "unreadable": 4}
    assert (report["agent"]["too_large"], report["agent"]["jobs_run"], report["agent"]["seconds"]) == (
        3,
        2,
        101,
    )
    assert '4 jobs cannot be read; the first is job 77.0: RequestCpus is "many"' in result.stderr


@pytest.mark.parametrize(
    "text, complaint",
    [
        ('[\n{"QDate": 1}\n,\n{"QDate": 1,\n "Cmd": "/b', "line 4: the file ends inside the ad"),
        ('\n[{"QDate": 1}\n', "line 3: the file ends before its closing ']'"),
        ('[{"QDate": 1,\n "a" 2}]', "line 2: expected ':', found '2'"),
        ('[{"Name": "slot1"}]', "it has no job as condor_history -json prints them; ad 1: QDate"),
        ("ClusterId = 1\nQDate = 1\n", "long form; give condor_history -json"),
        ("start a 1\n", "--svg needs the output of condor_history -json"),
    ],
)
def test_bad_input_is_named_and_draws_nothing(agent, tmp_path, text, complaint):
    result = agent("plan", "--svg", tmp_path / "out.svg", *ONE_CORE, input=text, status=1)
    assert complaint in result.stderr
    assert not result.stdout and not (tmp_path / "out.svg").exists()


@pytest.mark.parametrize("jobs, curves", [([], 0), ([job(), job(queued=1, cpus=8)], 6)])
def test_the_picture(agent, jobs, curves):
    picture = ElementTree.fromstring(agent("plan", "--svg", "-", *TWO_NODES, input=json.dumps(jobs)).stdout)
    assert len(picture.findall("{*}path")) == curves
    assert [text.text for text in picture.findall("{*}text")][-2:] == ["0.0%", "100.0%" if jobs else "0.0%"]
