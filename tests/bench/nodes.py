"""The two kinds of execute node, started in turn in the same pool:

for kind in KINDS:
    with kind(NUM_CPUS=1) as node:
        cluster = Cluster(10, script="true")
        ...
        results.add(MEASURE, node.side, value)
"""

import functools
import itertools
import os
import shutil
import signal
import subprocess
import time

from tests.bench import processes
from tests.bench.figures import HTCONDOR, OURS
from tests.pool import condor
from tests.pool.node import knob_text
from tests.support import BINARY, BUILT, wait_until

_numbers = itertools.count(1)


@functools.cache
def volatile_folder():
    """A tmpfs for RUN and LOCK, which the packages of both keep in /run. Mounted in the pool's namespace."""
    folder = condor.pool_folder() / "volatile"
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder], check=True)
    subprocess.run(["mount", "--bind", folder, f"{os.environ['POOL_ROOT']}{folder}"], check=True)
    return folder


class ExecuteNode:
    """Runs from `with` to its end. Keywords are knobs. `seconds_to_first_ad` is known once it is entered."""

    side = None
    stop_signal = signal.SIGQUIT

    def __init__(self, **knobs):
        number = next(_numbers)
        self.name = f"node{number}"
        self.folder = condor.pool_folder() / self.name
        self.volatile = volatile_folder() / self.name
        self.config = self.folder / "config"
        self.knobs = {
            "STARTD_NAME": self.name,
            "SHARED_PORT_PORT": 10000 + number,
            **{name: self.folder / name.lower() for name in ("EXECUTE", "LOG", "SPOOL")},
            **{name: self.volatile / name.lower() for name in ("LOCK", "RUN")},
            "SINGULARITY": "",  # not the machine's own runtimes
            "DOCKER": "",
            **knobs,
        }
        self.env = os.environ | {"CONDOR_CONFIG": str(self.config)}

    def __enter__(self):
        self.folder.mkdir(mode=0o755)
        self.volatile.mkdir(mode=0o755)
        command, first_lines = self.prepare()
        lines = [f"{name} = {knob_text(value)}" for name, value in self.knobs.items()]
        self.config.write_text("\n".join([*first_lines, *lines, ""]))
        with (
            (condor.pool_folder() / "log/CollectorLog").open() as collector,
            (condor.pool_folder() / f"log/{self.name}.log").open("w") as log,
        ):
            collector.seek(0, os.SEEK_END)
            started = time.monotonic()
            self.process = subprocess.Popen(
                command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/"
            )
            wait_until(lambda: self.has_first_ad(collector), f"an ad of {self.side}", interval=0.001)
            self.seconds_to_first_ad = time.monotonic() - started
        return self

    def has_first_ad(self, collector_log):
        assert self.process.poll() is None, f"{self.side} exited with {self.process.returncode}"
        return any("Inserting" in line and f"slot1@{self.name}@" in line for line in collector_log)

    def __exit__(self, *_):
        condor.tool("condor_rm", "-all", check=False)
        wait_until(lambda: not condor.Schedd().queue("-attributes", "ProcId"), "an empty queue", 300, 0.3)
        self.process.send_signal(self.stop_signal)
        self.process.wait(120)
        shutil.rmtree(self.folder, ignore_errors=True)

    def pids(self, without=()):
        """All its processes, less those with these names: the jobs'."""
        family = processes.family_of(self.process.pid)
        return [pid for pid in family if not without or processes.name_of(pid) not in without]

    def cpu_seconds(self):
        """Of all its processes so far, living or not, and their jobs."""
        return processes.cpu_seconds(self.pids())


class AgentNode(ExecuteNode):
    """`agent serve` as root, so with its user switch, cgroups, pinning, encryption and claim records."""

    side = OURS

    def prepare(self):
        settings = [
            "CONDOR_HOST = 127.0.0.1",
            "NETWORK_INTERFACE = 127.0.0.1",
            "UID_DOMAIN = localhost",
            "FILESYSTEM_DOMAIN = submit.localhost",
            "MOUNT_UNDER_SCRATCH = /tmp",
            "RUNBENCHMARKS = false",
            f"SEC_TOKEN_SYSTEM_DIRECTORY = {condor.pool_folder()}/tokens.d",
        ]
        return [BINARY, "serve"], settings

    def __call__(self, *args):
        return subprocess.run(
            [BINARY, *args], env=self.env, capture_output=True, text=True, check=True
        ).stdout


class NullNode(AgentNode):
    """Only moves the files of its jobs, to a tmpfs: what is left is the cost of schedd and shadow."""

    side = "a node that does nothing"
    stop_signal = signal.SIGKILL

    def prepare(self):
        program = BUILT.with_name("bench-null-node")
        assert program.exists(), f"{program} is missing: build the target bench-null-node"
        return [program, self.volatile, os.environ["POOL_TOKEN"]], super().prepare()[1]


class HtcondorNode(ExecuteNode):
    """A master of its own with procd, shared port and startd, configured as the rest of the pool is."""

    side = HTCONDOR

    def prepare(self):
        owner = (condor.pool_folder() / "log").stat()
        for name in ("EXECUTE", "LOCK", "LOG", "RUN", "SPOOL"):
            self.knobs[name].mkdir()
            os.chown(self.knobs[name], owner.st_uid, owner.st_gid)
        settings = [
            f"include : {condor.pool_folder()}/condor_config",
            "DAEMON_LIST = MASTER STARTD",
            f"MASTER_NAME = {self.name}",
            "use FEATURE : PartitionableSlot",
        ]
        return ["condor_master", "-f"], settings


KINDS = (HtcondorNode, AgentNode)
