"""What the guard is for, and what it costs: jobs that ask for one CPU, on a node of two."""

import contextlib
import os
import subprocess
import time
from collections import namedtuple
from functools import cache, partial

from tests.bench.cluster import EXECUTE, Cluster, new_folder
from tests.bench.figures import HTCONDOR, OURS, Measure
from tests.bench.nodes import AgentNode, HtcondorNode
from tests.support import ROOT

BESIDE_HOG = Measure("One thread beside a job of 16 busy threads: time lost", "%", None, below=5)
BESIDE_SIZED = Measure("One thread beside a job that counts the CPUs: time lost", "%", None, below=5)
SIZED_THREADS = Measure("Threads that the counting job starts", "threads", None)
SIZED_SPEED = Measure("Speed of the counting job", "times one thread's", None)
IDLE_SPEED = Measure("Speed of the 16 threads on an idle node", "times one thread's", None)

# HTCondor pins to the lowest numbers, whatever its own affinity.
CPUS = (0, 1)
PHASE_SECONDS = 1.1

Phase = namedtuple("Phase", "threads cpus steps")


@cache
def program():
    """Static, since HTCondor's jobs run in another root."""
    path = new_folder() / "guard-job"
    compiler = os.environ.get("CXX", "c++")
    source = ROOT / "tests/bench/guard_job.cpp"
    subprocess.run([compiler, "-std=c++20", "-O2", "-static", "-pthread", source, "-o", path], check=True)
    path.chmod(0o755)
    return path


def follow_timetable(folder, timetables):
    """Starts the waiting jobs together, and keeps quiet until they are done."""
    delay = 0.5
    draft = folder / "start.draft"
    draft.write_text(f"{time.time() + delay}\n")
    draft.chmod(0o644)
    draft.rename(folder / "start")
    time.sleep(delay + len(timetables[0].split()) * PHASE_SECONDS)


def phases_in(output):
    return [Phase(*map(int, line.split())) for line in output.splitlines()]


def run_as_processes(*timetables, pinned):
    folder = new_folder()
    jobs = [
        subprocess.Popen(
            [program(), folder / "start", *timetable.split()],
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=partial(os.sched_setaffinity, 0, [cpu] if pinned else CPUS),
        )
        for cpu, timetable in zip(CPUS, timetables, strict=False)
    ]
    follow_timetable(folder, timetables)
    return [phases_in(job.communicate()[0]) for job in jobs]


def run_as_jobs(*timetables):
    folder = new_folder()
    cases = "".join(f"{number}) set -- {timetable} ;; " for number, timetable in enumerate(timetables))
    script = f'case $1 in {cases}esac; exec {program()} {folder}/start "$@"'
    cluster = Cluster(len(timetables), script, folder=folder, arguments="$(Process)", output="out.$(Process)")
    cluster.wait_for_all(EXECUTE)
    follow_timetable(folder, timetables)
    cluster.wait_for_all()
    return [phases_in((folder / f"out.{number}").read_text()) for number in range(len(timetables))]


def measure(results, side, run_together, pinned):
    victim, neighbour = run_together("1 1 1 1", "16 0 0 sized")
    cpus = {phase.cpus for phase in victim + neighbour}
    assert cpus == {1 if pinned else len(CPUS)}, f"{side}: the jobs could use {cpus} CPUs"
    results.add(BESIDE_HOG, side, (victim[1].steps / victim[0].steps - 1) * 100)
    results.add(BESIDE_SIZED, side, (victim[2].steps / victim[3].steps - 1) * 100)
    results.add(SIZED_THREADS, side, neighbour[3].threads)
    results.add(SIZED_SPEED, side, neighbour[3].steps / victim[2].steps)

    [(one, many)] = run_together("1 16")
    results.add(IDLE_SPEED, side, many.steps / one.steps)


@contextlib.contextmanager
def node_of_two_cpus(kind, **knobs):
    everywhere = os.sched_getaffinity(0)
    with contextlib.ExitStack() as running:
        os.sched_setaffinity(0, CPUS)
        try:
            running.enter_context(kind(NUM_CPUS=len(CPUS), **knobs))
        finally:
            os.sched_setaffinity(0, everywhere)
        yield


def run(results):
    if not os.sched_getaffinity(0).issuperset(CPUS):
        print("SKIPPED: the guard's benchmark needs CPUs 0 and 1")
        return
    for side, pinned in ("plain processes", False), ("plain processes, pinned", True):
        measure(results, side, partial(run_as_processes, pinned=pinned), pinned)
    for side, kind, knobs, pinned in (
        (HTCONDOR, HtcondorNode, {"ASSIGN_CPU_AFFINITY": False}, False),
        (f"{HTCONDOR}, ASSIGN_CPU_AFFINITY", HtcondorNode, {"ASSIGN_CPU_AFFINITY": True}, True),
        (OURS, AgentNode, {}, True),
        (f"{OURS}, LEND_IDLE_CPUS", AgentNode, {"LEND_IDLE_CPUS": True}, True),
    ):
        with node_of_two_cpus(kind, **knobs):
            measure(results, side, run_as_jobs, pinned)
