"""`agent plan` on the output of `condor_history -json`.

The recorded one is of HTCondor 23.9.6. Newest first, it has a job that was removed before it ran, one removed
while it ran, one that ran twice, four that ran once, and one each of the local and the scheduler universe.
"""

import gzip
import json
import lzma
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


@pytest.mark.parametrize("asked, used, crossings", [(2048, 3000, 1), (2176, 100, 0)])
def test_a_jobs_request_decides_whether_it_crosses_and_not_its_final_use(agent, asked, used, crossings):
    lasting = job(RequestMemory=asked, MemoryUsage=used)
    jobs = [lasting, *[job(seconds=1)] * 3, lasting, job(queued=50, cpus=8)]
    assert replay(agent, jobs, *TWO_NODES)["agent"]["crossings"] == crossings


def test_an_empty_history_is_named(agent, tmp_path):
    empty = tmp_path / "week.json"
    empty.write_text("\n")
    assert "week.json is empty" in agent("plan", empty, *ONE_CORE).stderr
    assert "week.json is empty" in agent("plan", empty, "--svg", "-", *ONE_CORE, status=1).stderr
    nothing = replay(agent, [], *ONE_CORE)
    assert json.loads(agent("plan", "--json", empty, *ONE_CORE).stdout) == nothing
    assert json.loads(agent("plan", "--json", *ONE_CORE, input="").stdout) == nothing
    assert agent("plan", "--json", *ONE_CORE, input="\n").stdout == ""  # a blank line of a plan


def test_the_memory_on_offer_is_shown_and_this_hosts_is_called_so(agent):
    shape = ("--topology", "pack:2 numa:2 core:16 pu:2")
    history = json.dumps([job()])
    for knobs in (), ("-D", "MEMORY=$(DETECTED_MEMORY) / 2"):
        result = agent("plan", *shape, *knobs, input=history)
        assert "this host's, as the description has none" in result.stdout and "-D MEMORY=" in result.stderr
    assert "this host's" in agent("plan", *shape, "--svg", "-", input=history).stdout
    assert (
        agent("plan", *shape, input="start a 1 memory=1\nstart b 1 memory=1").stderr.count("-D MEMORY=") == 1
    )
    assert "-D MEMORY=" in agent("match", *shape, "-", input="RequestCpus = 1").stderr
    for machine in (
        ("-D", "MEMORY=3072", "-D", "RESERVED_MEMORY=1024"),
        (*shape, "-D", "MEMORY=2048"),
        ("--topology", "[numa(memory=2GiB)] core:2 pu:1"),
    ):
        result = agent("plan", *machine, input=history)
        assert result.stdout.count("iB") == 1 and "The slots offer 2 GiB of memory\n" in result.stdout
        assert "-D MEMORY=" not in result.stderr


@pytest.mark.parametrize(
    "each, excess",
    [
        (job(RequestMemory=12800), "2.4 times this memory"),
        (job(cpus=16), "3.0 times these CPUs"),
        (job(cpus=16, RequestMemory=12800), "3.0 times these CPUs and 2.4 times this memory"),
    ],
)
def test_the_hint_names_what_is_short(agent, each, excess):
    assert f"The jobs ask for {excess}.\n" in agent("plan", *TWO_NODES, input=json.dumps([each] * 3)).stdout


def test_what_was_provisioned_stands_in_for_requests(agent):
    bare = {name: value for name, value in job().items() if not name.startswith("Request")}
    given = {"CpusProvisioned": 8, "MemoryProvisioned": 3200}
    report = replay(agent, [bare | given, job(RequestMemory="2 GB") | given], *TWO_NODES)
    assert (report["agent"]["cpu_use"], report["agent"]["memory_use"]) == (9 / 16, 0.4)
    assert report["assumed"] == {"provisioned": 2, "one_cpu": 0, "no_memory": 0}
    # A static slot gives its GPU to a job that asks for none.
    report = replay(agent, [bare | given | {"GPUsProvisioned": 1}, job(GPUsProvisioned=1)], *TWO_NODES)
    assert (report["agent"]["too_large"], report["agent"]["jobs_run"]) == (1, 1)

    jobs = [bare, bare | {"RequestCpus": 2}]
    assert replay(agent, jobs, *TWO_NODES)["assumed"] == {"provisioned": 0, "one_cpu": 1, "no_memory": 2}
    result = agent("plan", *TWO_NODES, input=json.dumps(jobs))
    assert "replayed: 1 with 1 CPU" in result.stdout and "replayed: 2 with no memory" in result.stdout
    assert "2 jobs with neither RequestMemory nor MemoryProvisioned" in result.stderr


@pytest.mark.parametrize(
    "name, value",
    [
        ("RequestMemory", "2 GB"),
        ("RequestMemory", -1),
        ("RequestMemory", "/Expr(Gone)/"),
        ("RequestGPUs", "1"),
    ],
)
def test_a_request_that_is_no_amount_is_counted(agent, name, value):
    result = agent("plan", "--json", *TWO_NODES, input=json.dumps([job(), job(**{name: value})]))
    assert json.loads(result.stdout)["left_out"]["unreadable"] == 1
    assert f"job 1.0: {name} is " in result.stderr


@pytest.mark.parametrize(
    "content, form",
    [
        (b" ID     OWNER   SUBMITTED\n5.0     ann     12/31 06:51\n", "a table"),
        (b'<?xml version="1.0"?>\n<classads>\n</classads>\n', "XML"),
        (b"\n-- Schedd: ap1 : <127.0.0.1:9618>\n" + RECORDED.read_bytes(), "banner"),
        (b'Last login: today\n{"QDate": 1}\n', "before its JSON"),
        (b"1700000000 1 128\n" * 500, "neither a plan nor JSON"),
        (b"ClusterId = 1\nStart = true\n", "long form"),
        (b"{\n[ ClusterId = 1 ]\n}\n", "line 2"),
        (gzip.compress(RECORDED.read_bytes()), "compressed"),
        (lzma.compress(RECORDED.read_bytes()), "compressed"),
        (RECORDED.read_text().encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_history_in_another_form_gets_one_error(agent, tmp_path, content, form):
    (tmp_path / "week").write_bytes(content)
    result = agent("plan", "--json", tmp_path / "week", *ONE_CORE, status=1)
    (message,) = result.stderr.splitlines()
    assert form in message and "condor_history -json or -jsonl" in message and not result.stdout


def test_a_plan_may_begin_with_many_bad_lines(agent):
    result = agent("plan", *ONE_CORE, input="-- note: a test\n" * 20 + "start a 1\n", status=1)
    assert len(result.stderr.splitlines()) == 20 and result.stdout.startswith("a: CPU ")
    assert "condor_history -json" in agent("plan", *ONE_CORE, input="1700000000 1\n", status=1).stderr


def test_a_picture_replaces_only_a_picture(agent, tmp_path):
    history, machine, picture = tmp_path / "week.json", tmp_path / "machine", tmp_path / "week.svg"
    history.write_text(text := json.dumps([job(Args="<svg")]))
    machine.write_text("core:2 pu:2")
    for args in (
        ("plan", history, "--svg", history),
        ("plan", "--svg", history),
        ("topology", "--topology", machine, "--svg", machine),
    ):
        assert "would overwrite" in agent(*args, input=text, status=1).stderr
    assert (history.read_text(), machine.read_text()) == (text, "core:2 pu:2")
    picture.touch()
    agent("topology", "--svg", picture)
    agent("plan", history, "--svg", picture)
    assert "1 job in the history" in picture.read_text()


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
        ("ClusterId = 1\nQDate = 1\n", "long form; give the output of condor_history -json"),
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
