"""The harness itself, shown on HTCondor's own execute point."""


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
