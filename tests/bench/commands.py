"""How long the short commands take beside hwloc's, and how long one placement takes."""

import os
import shutil
import statistics
import subprocess
import time

from tests.bench.cluster import SUBMITTER, new_folder
from tests.bench.figures import OURS, Measure
from tests.bench.nodes import AgentNode
from tests.support import BINARY, BUILT

LSTOPO = "lstopo-no-graphics --no-io"
BIND = "hwloc-bind core:0 -- true"
SMALL_MACHINE = "384 threads"

DUMP_AD = Measure("agent --dump-ad", "ms", LSTOPO, at_most=1.5)
RUN = {
    (daemon, user): Measure(f"agent run -- true, as {who}, {how} the daemon", "ms", BIND, at_most=1)
    for daemon, how in ((False, "without"), (True, "with"))
    for user, who in ((0, "root"), (SUBMITTER, "a user"))
}
PLACEMENT = Measure("One placement on 384 threads", "us", None, below=50)
GROWTH = Measure("One placement on 3,840 threads", "us", SMALL_MACHINE, at_most=15)

WARM_UP, TIMED = 5, 50
# A move between cgroups skips the wait for the kernel's lock if another has only just had it.
PAUSE_SECONDS = 0.05


def milliseconds_of(command, env):
    """From before the process exists until it has been reaped."""
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], command, env, file_actions=quiet), 0)
    assert status == 0, f"{command} ended with wait status {status}"
    return (time.perf_counter() - started) * 1000


def time_in_turn(commands):
    """The median of each. They alternate, so that a change in the machine's speed meets them all."""
    turns = [[milliseconds_of(*command) for command in commands.values()] for _ in range(WARM_UP + TIMED)]
    return dict(zip(commands, map(statistics.median, zip(*turns[WARM_UP:], strict=True)), strict=True))


def hwloc_has_plugins():
    env = {"PATH": os.defpath, "HWLOC_PLUGINS_VERBOSE": "1"}
    return (
        "Plugin descriptor" in subprocess.run(LSTOPO.split(), env=env, capture_output=True, text=True).stderr
    )


def compare(results, measure, arguments, env, user=0):
    peer, *peer_arguments = measure.peer.split()
    assert shutil.which(peer), f"{peer} is missing: install hwloc"
    theirs = [shutil.which(peer), *peer_arguments]
    # Loading its plugins can double hwloc's time. The target is held against the quicker case.
    commands = {measure.peer: (theirs, env | {"HWLOC_PLUGINS_PATH": ""}), OURS: ([BINARY, *arguments], env)}
    if hwloc_has_plugins():
        commands[f"{peer}, with plugins"] = (theirs, env)
    # Root is only put aside here. The commands lose it for good, since exec overwrites the saved id.
    os.setresgid(user, user, 0)
    os.setresuid(user, user, 0)
    try:
        medians = time_in_turn(commands)
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
    for side, milliseconds in medians.items():
        results.add(measure, side, milliseconds)


def time_commands(results):
    unconfigured = {"PATH": os.defpath, "CONDOR_CONFIG": "ONLY_ENV"}
    compare(results, DUMP_AD, ["--dump-ad"], unconfigured)
    without_daemon = unconfigured | {"_CONDOR_RUN": str(new_folder())}
    for user in 0, SUBMITTER:
        compare(results, RUN[False, user], ["run", "--", "true"], without_daemon, user)
    with AgentNode(LOCAL_JOB_GROUP="submitter") as node:
        with_daemon = unconfigured | {"CONDOR_CONFIG": str(node.config)}
        for user in 0, SUBMITTER:
            compare(results, RUN[True, user], ["run", "--", "true"], with_daemon, user)


def time_placement(results):
    """The worst of the program's four cases, for each measure."""
    program = BUILT.with_name("bench-placement")
    assert program.exists(), f"{program} is missing: build the target bench-placement"
    table = subprocess.run([program, "time"], capture_output=True, text=True, check=True).stdout
    medians = [float(row.split("|")[5]) for row in table.splitlines()[2:]]
    cases = list(zip(medians[::2], medians[1::2], strict=True))
    results.add(PLACEMENT, OURS, max(small for small, _ in cases))
    small, large = max(cases, key=lambda case: case[1] / case[0])
    results.add(GROWTH, SMALL_MACHINE, small)
    results.add(GROWTH, OURS, large)


def run(results):
    time_commands(results)
    time_placement(results)
