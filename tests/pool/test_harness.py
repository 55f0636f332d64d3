"""The harness itself, mostly shown on HTCondor's own execute point."""

from tests.pool import faults
from tests.pool.staged_jobs import stage
from tests.support import wait_until


def test_a_second_schedd_runs_jobs_of_a_second_user(pool):
    on, schedd = pool.start_htcondor(), pool.second_schedd()
    job = pool.submit(script="id -un", on=on, schedd=schedd, user="colleague")
    assert job.succeeds() == "colleague\n"
    assert job.history()["GlobalJobId"].startswith("second@")
    assert pool.history() == []


def test_a_job_outlives_restarts(pool):
    on, gate = pool.start_htcondor(), pool.new_folder() / "open"
    job = pool.submit(script=f"until [ -e {gate} ]; do sleep 0.2; done", on=on)
    job.wait_for("Execute")
    assert job.shadow_pid()
    pool.restart("collector")
    pool.restart("schedd")
    job.wait_for("JobReconnected")
    gate.touch()
    assert pool.wait_for_all([job])[0]["ReturnValue"] == 0


def test_a_trial_job_is_not_taken_for_a_users(pool):
    wrapper = pool.new_folder() / "wrapper"
    wrapper.write_text('#!/bin/sh\ncase $PWD in *-trial-*) exec sleep 600 ;; esac\nexec "$@"\n')
    wrapper.chmod(0o755)
    node = pool.start_agent(USER_JOB_WRAPPER=wrapper)
    (job,) = stage(pool, "running")
    node("reconfig")
    wait_until(lambda: faults.job_processes(node, "sleep", trials=True), "a trial job")
    assert len(faults.job_processes(node, "startd-job", trials=True)) > 1
    assert len(faults.supervisors(node)) == len(node.sandboxes()) == 1
    job.assert_completes()
