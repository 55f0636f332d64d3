"""Dask-jobqueue, whose workers stream their output if it is given a log_directory."""

import os
import subprocess
from pathlib import Path

import pytest

PYTHON = Path("/var/cache/pool-dask/bin/python")
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="needs tests/pool/install-dask")

CLIENT = """
import os, pathlib, sys, time
from dask_jobqueue import HTCondorCluster
from dask_jobqueue.htcondor import HTCondorJob
from distributed import Client

# This client is root, and the pool's condor_submit is not.
HTCondorJob.submit_command = "sh -c 'chmod 644 $0 && exec condor_submit $0'"
with HTCondorCluster(
    cores=1, memory="500MB", disk="10MB", log_directory=os.getcwd(), nanny=False, death_timeout=200,
    job_extra_directives={
        "My.SubmittedBy": f'"{sys.argv[1]}"', "should_transfer_files": "YES",
        "transfer_executable": False,  # the pool's /bin/sh is of another distribution
    },
    scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
    worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"],
) as cluster, Client(cluster) as client:
    cluster.scale(jobs=2)
    client.wait_for_workers(2, timeout=90)
    print(*client.run(os.getenv, "AGENT_CPUS").values(), client.submit(pow, 2, 10).result())
    while sum("Registered to" in log.read_text() for log in pathlib.Path().glob("*.err")) < 2:
        time.sleep(0.1)
"""


def test_dask_gets_its_workers_and_their_logs_while_they_run(pool):
    pool.start_agent(NUM_CPUS=2, MEMORY=2048)
    folder = pool.new_folder({"client.py": CLIENT})
    command = ["as-submitter", PYTHON, "client.py", pool.name]
    env = os.environ | {"TMPDIR": str(folder)}  # where the pool's condor_submit finds the submit file
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=180)
    logs = "".join(log.read_text() for log in folder.glob("*.err"))
    assert (done.stdout, done.returncode) == ("1 1 1024\n", 0), done.stderr + logs
