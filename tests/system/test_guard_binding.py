"""What the affinity filter must not cost a job. tests/vm binds threads in slots of several CPUs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.system.local_jobs import NOBODY


def test_a_job_can_have_a_seccomp_listener_of_its_own(any_runner, workload):
    any_runner.run(workload, "listen")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root to make a setuid program")
def test_a_job_can_start_setuid_programs(any_runner):
    program = Path(shutil.copy("/usr/bin/id", any_runner.folder))
    os.chown(program, NOBODY - 1, 0)
    program.chmod(0o4755)
    if subprocess.check_output([program, "-u"], text=True) != f"{NOBODY - 1}\n":
        pytest.skip("setuid has no effect in the temporary folder")
    assert any_runner.run("sh", "-c", f"{program} -u").stdout == f"{NOBODY - 1}\n"


def test_the_callers_mpi_and_mkl_settings_win(runner):
    show = "echo $MKL_DYNAMIC $OMPI_MCA_hwloc_base_use_hwthreads_as_cpus"
    assert runner.run("sh", "-c", show).stdout == "false 1\n"
    assert runner.run("sh", "-c", show, env={"MKL_DYNAMIC": "true"}).stdout == "true 1\n"
