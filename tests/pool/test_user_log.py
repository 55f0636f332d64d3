"""The queue and the user log tell the story that HTCondor's own startd makes them tell."""

import pytest

from tests.pool import faults
from tests.pool.staged_jobs import stage
from tests.support import wait_until


@pytest.fixture(scope="module")
def node(module_pool):
    knobs = {
        "NETWORK": '"NET_A"',
        "STARTD_ATTRS": "NETWORK",
        "MOUNT_UNDER_SCRATCH": 'WantTmp =?= true ? "/tmp" : ""',
    }
    return faults.start(module_pool, **knobs)


@pytest.fixture
def pool(module_pool, node):
    return module_pool


def test_a_failed_exec_is_a_start_and_names_the_interpreter(pool):
    missing = pool.submit(executable="run", files={"run": "#!/bin/no-such-shell -x\n"})
    windows = pool.submit(
        executable="run", files={"run": "#!/bin/sh\r\ntrue\r\n"}, flags=["-allow-crlf-script"]
    )
    assert "'/bin/no-such-shell'" in missing.wait()["HoldReason"]
    assert "Windows line end" in windows.wait()["HoldReason"]
    wait_until(lambda: missing.ad()["JobStatus"] == 5, "the hold")
    assert (missing.ad()["HoldReasonCode"], missing.ad()["NumJobStarts"]) == (6, 1)


def test_a_job_is_told_what_is_not_honoured(pool, node):
    job, plain = pool.submit(script="true", starter_debug="D_FULLDEBUG"), pool.submit(script="true")
    job.succeeds(), plain.succeeds()
    (note,) = job.events("Generic")
    assert "JobStarterDebug is not honoured" in note["Info"] and not plain.events("Generic")
    assert f"job {job.id}: {note['Info']}" in node.log_text()


def test_events_come_in_order_and_with_the_slot(pool):
    jobs = pool.submit_many(
        12,
        script="true",
        files={"data": "x"},
        transfer_input_files="data",
        request_cpus=2,
        ulog_execute_attrs="NETWORK",
    )
    pool.wait_for_all(jobs)
    for job in jobs:
        events = job.events("FileTransfer", "Execute", "JobTerminated")
        kinds = [event["MyType"].removesuffix("Event") for event in events]
        assert kinds == [
            "FileTransfer",
            "FileTransfer",
            "Execute",
            "FileTransfer",
            "FileTransfer",
            "JobTerminated",
        ]
        slot = {name.lower(): value for name, value in events[2]["ExecuteProps"].items()}
        assert (slot["cpus"], slot["memory"], slot["network"]) == (2, 128, "NET_A")
    # Later shadows keep no such ticket.
    if "Version: 23." in pool.tool("condor_version").stdout:
        assert jobs[0].history()["ToE"]["How"] == "OF_ITS_OWN_ACCORD"


def test_a_removed_job_gets_its_removal_signal(pool):
    notes = pool.new_folder()
    script = f'trap "echo USR1 >{notes}/got; exit" USR1; touch {notes}/up; sleep 600 & wait'
    job = pool.submit(script=script, remove_kill_sig="SIGUSR1")
    wait_until((notes / "up").exists, "the job to be up")
    job.wait_for("Execute")
    job.command("condor_rm")
    assert (
        wait_until(lambda: (notes / "got").exists() and (notes / "got").read_text(), "a signal") == "USR1\n"
    )


def test_a_claim_names_its_limits_its_submit_host_and_its_process(pool, node):
    (job,) = stage(pool, "input", concurrency_limits_expr="TARGET.NETWORK")
    claimed = f'JobId == "{job.job.id}" && ClientMachine == "localhost"'
    wait_until(lambda: node.slots(claimed), "the claimed slot", interval=0.3)
    job.let_transfer()
    (slot,) = wait_until(lambda: node.slots(f"{claimed} && JobPid > 0"), "its process", interval=0.3)
    assert slot["ConcurrencyLimits"] == "NET_A"
    job.assert_completes()


def test_a_job_in_place_may_ask_for_streaming(pool):
    assert (
        pool.submit(script="echo ran", should_transfer_files="NO", stream_output=True).succeeds() == "ran\n"
    )


def test_primary_unix_group(pool):
    own = pool.submit('My.PrimaryUnixGroup = "submitter"', script="id -gn")
    other = pool.submit('My.PrimaryUnixGroup = "colleague"', script="id -gn")
    assert own.succeeds() == "submitter\n"
    assert other.wait()["HoldReasonCode"] == 49


def test_private_folders_may_depend_on_the_job(pool):
    script = 'echo "$TMPDIR"; [ /tmp -ef tmp ] && echo private; true'
    private, plain = (pool.submit(f"My.WantTmp = {wish}", script=script) for wish in ("true", "false"))
    assert private.succeeds() == "/tmp\nprivate\n"
    assert "/execute/job-" in plain.succeeds() and "private" not in plain.read("out")


def test_free_text_makes_no_autoclusters(pool):
    lines = 'My.DockerImage = "image$(Process)"\nMy.SuccessCheckpointExitCode = $(Process)'
    jobs = pool.submit_many(5, lines, script="true", requirements="false")
    wait_until(lambda: jobs[0].ad().get("LastRejMatchTime"), "a negotiation", interval=0.3)
    ads = pool.schedd.queue(jobs[0].id.partition(".")[0])
    assert len({ad["AutoClusterId"] for ad in ads[1:]}) == 1  # the first has other Requirements
    assert ads[0]["Requirements"] != ads[1]["Requirements"]
    significant = ads[0]["AutoClusterAttrs"].lower().split(",")
    assert "wantdocker" in significant and not {"x509userproxy", "containerimage", "deferraltime"} & set(
        significant
    )
