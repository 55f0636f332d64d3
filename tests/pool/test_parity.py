"""The same submit files give the same files, exit codes and hold codes here and on HTCondor's own startd."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.pool.condor import Job
from tests.pool.parity_cases import CASES, WEB_FILES


def contents(folder):
    """{name: bytes} of all files, and {"name/": None} of all folders."""
    return {
        str(path.relative_to(folder)) + "/" * path.is_dir(): None if path.is_dir() else path.read_bytes()
        for path in folder.rglob("*")
    }


@dataclass
class Run:
    job: Job
    before: dict
    uploads: Path
    places: dict

    def end(self):
        event = self.job.wait(timeout=180)
        if event["MyType"] == "JobHeldEvent":
            return "hold", event["HoldReasonCode"], event["HoldReasonSubCode"]
        if event["TerminatedNormally"]:
            return "exit", event["ReturnValue"]
        return "signal", event["TerminatedBySignal"]

    def returned(self):
        new = contents(self.job.folder).items() - self.before.items()
        return dict(new - {("out", b""), ("err", b"")})

    def modes(self):
        return {name: (self.job.folder / name).stat().st_mode for name in self.returned()}

    def expected(self, files):
        return {
            name: fill_in(v, self.places).encode() if isinstance(v, str) else v for name, v in files.items()
        }


def fill_in(value, places):
    for mark, place in places.items() if isinstance(value, str) else ():
        value = value.replace(mark, str(place))
    return value


def start(pool, web, case, on):
    submit = dict(case.submit)
    files = submit.pop("files", {})
    if (script := submit.pop("script")) is not None:
        files, submit["executable"] = files | {"job.sh": f"#!/bin/sh\n{script}\n"}, "job.sh"
    folder = pool.new_folder(files)
    places = {"@HERE@": folder, "@WEB@": web.url, "@PUT@": f"{web.url}/put{folder.name}"}
    before = contents(folder)
    job = pool.submit(
        folder=folder, on=on, hold=True, **{name: fill_in(v, places) for name, v in submit.items()}
    )
    return Run(job, before, web.folder / f"put{folder.name}", places)


@pytest.fixture(scope="module")
def runs(module_pool, request):
    """For each selected case, its run on HTCondor's startd and on the agent. All are submitted at once."""
    pool = module_pool
    names = [item.callspec.params["name"] for item in request.session.items if item.module is request.module]
    sides = [pool.start_htcondor(), pool.start_agent(NUM_CPUS=64, MEMORY=65536)]
    web = pool.web_server(WEB_FILES)
    with ThreadPoolExecutor(4) as threads:
        started = {
            name: [threads.submit(start, pool, web, CASES[name], on) for on in sides] for name in names
        }
    # Released together, each job gets a claim of its own from the first negotiation.
    pool.tool("condor_release", "-constraint", f'SubmittedBy == "{pool.name}"')
    pool.tool("condor_reschedule")
    return started


@pytest.mark.parametrize("name", CASES)
def test_same_outcome(runs, name):
    case = CASES[name]
    theirs, ours = (future.result() for future in runs[name])
    for side, run in (("HTCondor", theirs), ("the agent", ours)):
        assert run.end() == case.end, f"on {side}: {run.job.wait()}"
        assert len(run.job.events("Execute")) <= 1, f"ran again on {side}: {run.job.events()}"
        assert not run.job.events("ShadowException") or case.end[0] == "hold", f"on {side}"
        assert case.reason in run.job.wait().get("HoldReason", ""), f"on {side}"
        assert run.returned() == run.expected(case.returned), f"on {side}"
        assert contents(run.uploads) == run.expected(case.uploaded), f"on {side}"
    assert ours.modes() == theirs.modes()
