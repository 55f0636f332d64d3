"""The node explains itself: `agent why`, the history's causes, the metrics, and HTCondor's tools for both."""

import json
import re
import signal

from tests.pool import condor
from tests.pool.test_policy import administer, cron_knobs, local_tools
from tests.support import wait_until

SUBMITTER = {"user": 4242, "group": 4242, "extra_groups": []}


def why(node, *args, **options):
    return json.loads(node("why", "--json", *args, **options).stdout)


def remedies(answer):
    return " ".join(obstacle["Remedy"] for slots in answer["Slots"] for obstacle in slots["Obstacles"])


def ended(node, job):
    find = lambda: json.loads(node("history", "--json", "--job", job.id).stdout)  # noqa: E731
    return wait_until(find, f"job {job.id} in the node's history", interval=0.2)[0]


def metrics(node):
    lines = node("metrics").stdout.splitlines()
    pairs = (line.removeprefix("startd_agent_").rsplit(" ", 1) for line in lines if line[0] != "#")
    return {name: float(value) for name, value in pairs}


def test_why_a_job_does_not_run(pool):
    knobs, publish = cron_knobs(pool, Healthy="false")
    # A periodic script that is slower than its period gets a notice of its own.
    knobs["STARTD_CRON_PROBE_MODE"] = "WaitForExit"
    node = pool.start_agent(START="Healthy =?= true", NUM_CPUS=2, MEMORY=1000, **knobs)
    wait_until(lambda: "Healthy" in json.loads(node("status", "--json").stdout)[0], "the script")
    first = pool.submit(script="sleep 600", request_memory=640, environment="KEY=hush")

    assert why(node, first.id)["Verdict"] == "refused"
    # Whoever has no token asks the schedd without a name.
    text = node("why", first.id, **SUBMITTER).stdout
    assert "In the slot's Requirements > START, this is false:\n    Healthy =?= true" in text
    assert "slot: Healthy = false" in text
    assert re.search(rf"from the STARTD_CRON script probe, or a change of START \({node.config}:\d+\)", text)
    assert "hush" not in text + json.dumps(why(node, first.id))
    idle = why(node)
    assert (idle["Verdict"], [notice["Kind"] for notice in idle["Notices"]]) == ("closed", ["start"])

    publish(Healthy="true")
    first.wait_for("Execute")
    waiting, huge = (pool.submit(script="true", request_memory=size) for size in (500, 5000))
    picky = pool.submit(script="true", requirements="TARGET.HasUnicorn")
    assert why(node, waiting.id)["Verdict"] == "waits"
    assert "140 MiB more of Memory is free, or now with request_memory = 360" in remedies(
        why(node, waiting.id)
    )
    assert "lower request_memory from 5000 to 1000 MiB" in remedies(why(node, huge.id))
    (obstacle,) = why(node, picky.id)["Slots"][0]["Obstacles"]
    assert (obstacle["Of"], obstacle["Clause"], obstacle["Value"]) == (
        "job",
        "TARGET.HasUnicorn",
        "undefined",
    )
    assert why(node, "-", input=pool.schedd.tool("condor_q", "-long", huge.id).stdout)["Verdict"] == "refused"
    assert why(node, "-", input="RequestCpus = 1\n")["Verdict"] == "matches"

    node("drain", "--peaceful", "--reason", "new fans")
    closed = why(node, "-", input="RequestCpus = 1\n")
    assert (closed["Verdict"], closed["Notices"][0]["Text"]) == ("closed", "DRAINING: new fans")
    assert why(node, huge.id)["Verdict"] == "refused"
    assert "in no schedd's queue" in node("why", "999999.0", status=1).stderr
    assert "knows no schedd elsewhere" in node("why", huge.id, "--schedd", "elsewhere", status=1).stderr


def test_a_cluster_stands_for_its_first_job_in_the_queue(pool):
    node = pool.start_agent(START=False)
    cluster = pool.submit_many(40, script="true")[0].id.split(".")[0]
    queued = lambda: pool.schedd.tool("condor_q", cluster, "-af", "ProcId").stdout.split()  # noqa: E731
    for first in 0, 1, 22, 39:
        if first:
            pool.schedd.tool("condor_rm", "-constraint", f"ClusterId == {cluster} && ProcId < {first}")
        wait_until(lambda left=40 - first: len(queued()) == left, "the removal", interval=0.2)
        answer = why(node, cluster)
        assert (answer["JobId"], answer["Verdict"]) == (f"{cluster}.{first}", "refused")
    assert node("why", cluster).stdout.startswith(f"This is about job {cluster}.39, ")


def test_a_dry_run_of_condor_submit_is_an_ad(pool):
    node = pool.start_agent(NUM_CPUS=2)
    folder = pool.new_folder({"job.sub": "executable = /bin/true\nrequest_cpus = 64\nqueue\n"})
    ad = pool.schedd.tool("condor_submit", "-dry-run", "-", folder / "job.sub", user="submitter").stdout
    assert "lower request_cpus from 64 to 2" in remedies(why(node, "-", input=ad))


def test_a_schedd_that_wants_a_name_is_shown_the_nodes_token(pool):
    node = pool.start_agent(START=False)
    job = pool.submit(script="true")
    before = condor.read_configuration()
    try:
        condor.write_configuration(f"{before}\nSCHEDD.SEC_READ_AUTHENTICATION = REQUIRED\n")
        pool.tool("condor_reconfig", "-schedd")
        refused = lambda: node("why", job.id, status=None, **SUBMITTER).stderr  # noqa: E731
        wait_until(lambda: f"condor_q -long {job.id} | agent why -" in refused(), "the schedd", interval=0.3)
        assert why(node, job.id)["Verdict"] == "refused"
    finally:
        condor.write_configuration(before)
        pool.tool("condor_reconfig", "-schedd")


def test_why_asks_in_the_clear_only_where_the_site_allows_it(pool):
    node = pool.start_agent(START=False)
    job = pool.submit(script="true")
    for knob in ("SEC_CLIENT_AUTHENTICATION", "SEC_DEFAULT_ENCRYPTION", "SEC_DEFAULT_INTEGRITY"):
        strict = (job.id, "-D", f"{knob}=required", "-D", "SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS")
        assert f"condor_q -long {job.id} | agent why -" in node("why", *strict, status=1, **SUBMITTER).stderr
        assert why(node, *strict)["Verdict"] == "refused"
    assert why(node, *strict, "-D", "SEC_CLIENT_INTEGRITY=optional", **SUBMITTER)["Verdict"] == "refused"


def test_a_jobs_story_and_its_cause(pool):
    node = pool.start_agent(NUM_CPUS=8, **local_tools(pool))
    good = pool.submit(script="cat data", files={"data": "x" * 5000}, transfer_input_files="data")
    bad = pool.submit(script="exit 3", user="colleague")
    greedy = pool.submit(script="head -c 900M /dev/zero | tail", request_memory=32)
    secret = pool.submit(executable="/no/\x1b[2J", transfer_executable=False, arguments="--password=hush")
    long = pool.submit(script="sleep 600")

    # The restart would return a job that has not started yet, and so give it two entries.
    for job in good, bad, greedy, secret:
        job.wait()
        ended(node, job)
    long.wait_for("Execute")
    (run,) = why(node, long.id)["Runs"]
    assert run["JobPid"] > 1 and run["CpuChoice"]
    chosen = run.get("FirstCpuList", run["AssignedCpuList"])  # it may have moved when the others ended
    assert f"CPUs:    {chosen} ({run['CpuChoice']})" in node("why", long.id).stdout
    node.stop(signal.SIGTERM)
    node.serve()
    assert why(node, long.id)["Runs"][0]["CpuChoice"] == run["CpuChoice"]
    slot = run["Name"].split("@")[0]
    assert f"{slot}: {long.id} of submitter is evicted" in node("vacate", slot).stdout
    assert (ended(node, long)["Cause"], ended(node, long)["EndedBy"]) == ("vacate", "local user root")
    long.command("condor_rm")
    # It may have started again, and then the history grows once more.
    wait_until(
        lambda: len(json.loads(node("status", "--json").stdout)) == 1, "the claims to end", interval=0.2
    )

    for job, outcome, cause in (
        (good, "succeeded", None), (bad, "failed", "exit code"),
        (greedy, "held", "memory limit"), (secret, "held", "cannot start"),
    ):  # fmt: skip
        entry = ended(node, job)
        assert (entry["Outcome"], entry.get("Cause")) == (outcome, cause)
    assert re.search(
        r"by the node: held, memory limit\n.*\n.*higher request_memory", node("why", greedy.id).stdout
    )
    assert re.search(
        r"\n.* colleague .* failed +exit 3 .*\n$", node("history", "--owner", "colleague").stdout
    )
    assert "\x1b" not in node("why", secret.id).stdout + node("history").stdout + node("status").stdout

    name = f"{node.name}@localhost"
    listed = {
        f"{ad['ClusterId']}.{ad['ProcId']}": ad
        for ad in condor.ads("condor_history", "-startd", "-name", name)
    }
    assert (listed[bad.id]["Owner"], listed[bad.id]["ExitCode"], listed[greedy.id]["JobStatus"]) == (
        "colleague",
        3,
        5,
    )
    table = administer(pool, node, "condor_history", "-startd", "colleague", user="submitter").stdout
    assert re.search(rf"^ *{bad.id} +colleague .* C ", table, re.M) and good.id not in table

    def ids(*args):
        return administer(pool, node, "condor_history", "-startd", *args, "-af", "JobId").stdout.split()

    assert ids("-forwards") == ids()[::-1] and ids("-limit", "2") == ids()[:2]

    assert "hush" not in (node.spool / "agent-history").read_text() + json.dumps(listed)


def test_only_root_is_told_what_may_quote_a_job(pool):
    node = pool.start_agent()
    job = pool.submit(executable="/missing", transfer_executable=False, arguments="--password=hush")
    good = pool.submit(script="cat data", files={"data": "x" * 5000}, transfer_input_files="data")
    job.wait()
    unstarted, ran = ended(node, job), ended(node, good)
    # Programs written for release 0.1.0 read these from every entry.
    assert ran.keys() - unstarted.keys() <= {"DiskUsage", "ScratchDirFileCount", "InputBytes", "OutputBytes"}
    assert (unstarted["NeverStarted"], unstarted["ExitCode"], unstarted["JobDuration"]) == (True, -1, 0)
    assert "never started" in node("why", job.id).stdout
    wait_until(lambda: job.ad()["JobStatus"] == 5, "the hold to reach the queue", interval=0.2)
    assert why(node, job.id)["Verdict"] == "held"
    assert "hush" in why(node, job.id)["Runs"][0]["Message"]
    assert "hush" not in json.dumps(why(node, job.id, **SUBMITTER)["Runs"])
    assert f"{job.id} of submitter held: cannot start" in node("status", **SUBMITTER).stdout
    counts = metrics(node)
    assert (counts['job_holds_total{cause="cannot start"}'], counts["job_successes_total"]) == (1, 1)
    assert counts['job_evictions_total{cause="drain"}'] == 0
    assert counts['transferred_bytes_total{direction="input"}'] > 5000
    assert counts['transferred_bytes_total{direction="output"}'] == 5000


def test_condor_fetchlog_is_for_administrators(pool):
    node = pool.start_agent(**local_tools(pool))
    job = pool.submit(script="true")
    ended(node, job)
    log = node.folder / "log/AgentLog"
    name = f"{node.name}@localhost"
    fetch = lambda *args, **options: pool.tool("condor_fetchlog", *args, check=False, **options)  # noqa: E731
    assert f"job {job.id}: started" in fetch(name, "STARTD").stdout
    fetched = fetch("-startd", f"slot1@{name}", "MASTER").stdout  # first, since the log grows
    assert fetched and log.read_text().startswith(fetched)
    assert all(" slot1_1: " in line for line in fetch(name, "STARTER.slot1_1").stdout.splitlines() or [""])
    empty = fetch(name, "STARTER.slot9")
    assert (empty.returncode, empty.stdout) == (0, "")
    long = "".join(f"line {number}\n" for number in range(200_000))
    log.with_suffix(".old").write_text(long)
    assert fetch(name, "STARTD.old").stdout == long
    for other in ("SCHEDD", "STARTD./../../tokens.d/startd"):
        assert "no log file by that name" in fetch(name, other).stderr
    denied = fetch(name, "STARTD", user="submitter")
    assert denied.returncode != 0 and not denied.stdout

    copy = pool.new_folder({"history": fetch(name, "STARTD_HISTORY").stdout}) / "history"
    assert pool.tool("condor_history", "-file", copy, "-af", "JobId", "JobStatus").stdout == f"{job.id} 4\n"


def test_status_shows_a_transfer(pool):
    plugin = """#!/bin/sh
        [ "$1" != -classad ] || exec printf 'PluginType = "FileTransfer"\\nSupportedMethods = "slow"\\n'
        sleep 600"""
    folder = pool.new_folder({"plugin": plugin})
    node = pool.start_agent(FILETRANSFER_PLUGINS=folder / "plugin")
    job = pool.submit(script="true", transfer_input_files="slow://host/file")
    wait_until(
        lambda: f"Transfer  {job.id} receiving input" in node("status").stdout, "the line", interval=0.3
    )
    assert re.search(r"^A slot1_1 +Input ", node("status").stdout, re.M)
