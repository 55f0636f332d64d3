"""The same jobs give the same files and exit codes in Apptainer here and under HTCondor's own startd."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.pool import condor, contained, running, runtimes
from tests.pool.parity_cases import CONTAINER_CASES
from tests.pool.test_parity import fill_in, start
from tests.support import wait_until

pytestmark = contained.needs_runtimes


def start_htcondor(pool):
    """Under a master of its own, since the pool's cannot start containers."""
    folder, owner = runtimes.new_folder(runtimes.home() / "htcondor"), (condor.pool_folder() / "log").stat()
    knobs = {name: runtimes.new_folder(folder / name) for name in ("EXECUTE", "LOCK", "LOG", "RUN", "SPOOL")}
    for path in knobs.values():
        os.chown(path, owner.st_uid, owner.st_gid)
    knobs |= runtimes.htcondor_knobs() | {"DAEMON_LIST": "MASTER STARTD", "SHARED_PORT_PORT": 9900}
    knobs |= running.ssh_knobs()
    knobs["SSH_TO_JOB_SSHD_CONFIG_TEMPLATE"] = "/usr/lib/condor/condor_ssh_to_job_sshd_config_template"
    knobs |= {"MASTER_NAME": "boxed", "STARTD_NAME": "boxed", "TestNode": '"boxed"'}
    lines = [f"include : {condor.pool_folder()}/condor_config", *(f"{k} = {v}" for k, v in knobs.items())]
    (folder / "config").write_text("\n".join([*lines, ""]))
    subprocess.Popen(runtimes.htcondor_master(), env=os.environ | {"CONDOR_CONFIG": str(folder / "config")})
    has_joined = lambda: pool.status("-constraint", 'TestNode == "boxed" && HasSIF')  # noqa: E731
    wait_until(has_joined, "HTCondor's startd", 120, interval=0.3)
    return "boxed"


@pytest.fixture(scope="module")
def sides(module_pool):
    node = module_pool.start_agent(**contained.KNOBS | runtimes.apptainer_knobs() | contained.ssh_knobs())
    return [start_htcondor(module_pool), node]


@pytest.fixture(scope="module")
def runs(module_pool, sides):
    pool = module_pool
    runtimes.push("busy")
    places = {"@SIF@": runtimes.image("one.sif"), "@FOLDER@": runtimes.image("folder")}
    places["@REGISTRY@"] = runtimes.REGISTRY
    no_web = SimpleNamespace(url="", folder=pool.folder)
    started = {}
    for name, case in CONTAINER_CASES.items():
        filled = replace(case, submit={key: fill_in(value, places) for key, value in case.submit.items()})
        started[name] = [start(pool, no_web, filled, on) for on in sides]
    pool.tool("condor_release", "-constraint", f'SubmittedBy == "{pool.name}"')
    pool.tool("condor_reschedule")
    return started


@pytest.mark.parametrize("name", CONTAINER_CASES)
def test_same_outcome(runs, name):
    case = CONTAINER_CASES[name]
    for side, run in zip(("HTCondor", "the agent"), runs[name], strict=True):
        assert run.end() == case.end, f"on {side}: {run.job.wait()}"
        assert run.returned() == run.expected(case.returned), f"on {side}"


def test_a_visitor_is_in_the_container(module_pool, sides):
    image = {"container_image": runtimes.image("folder"), "transfer_container": False}
    script = "echo mine >own; : >ready; sleep 600"
    jobs = [
        module_pool.submit(script=script, on=on, request_memory=256, environment="A=set", **image)
        for on in sides
    ]
    for job in jobs:
        sandbox = Path(job.wait_for("Execute", timeout=120)["ExecuteProps"]["CondorScratchDir"])
        # HTCondor announces the start of Apptainer, not that of the job.
        wait_until((sandbox / "ready").exists, "the job to be in its container", 120)
        running.ssh(job, "true")
        # HTCondor 23.9.6 runs a command outside the container, and drops what is typed before the prompt.
        with contained.Terminal(job) as shell:
            shell.type("echo $(cat /etc/image own) $A\n", until="folder mine set")
            shell.type("exit\n")
        job.command("condor_rm")
