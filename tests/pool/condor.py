"""HTCondor's side of the test pool: its tools, its daemons, and jobs as their owner sees them."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from tests.support import wait_until


def pool_folder():
    return Path(os.environ["POOL_DIR"])


def tool(*args, user=None, env=None, check=True, **options):
    """Runs one of HTCondor's tools, as root or as `user`, and returns the finished process."""
    env = os.environ | (env or {}) | ({"POOL_USER": f"{user}:{user}", "USER": user} if user else {})
    result = subprocess.run(
        list(map(str, args)), env=env, capture_output=True, text=True, timeout=120, **options
    )
    assert not check or result.returncode == 0, f"{args[0]} failed: {result.stdout}{result.stderr}"
    return result


def version():
    """The pool's, such as (23, 9, 6)."""
    return tuple(map(int, tool("condor_version").stdout.split()[1].split(".")))


def ads(*args, **options):
    """The ads that a tool such as condor_q prints."""
    return json.loads(tool(*args, "-json", **options).stdout or "[]")


def processes():
    """(pid, parent's pid, arguments) of each live process in the pool's namespace."""
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            arguments = (folder / "cmdline").read_bytes().decode(errors="replace").split("\0")[:-1]
            parent = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
        if arguments:
            yield int(folder.name), parent, arguments


def daemon_pid(name):
    """The pid of "master", "collector", "negotiator", "schedd", "second_schedd" or "startd", or None."""
    program = "condor_" + name.removeprefix("second_")
    found = [
        (pid, parent)
        for pid, parent, arguments in processes()
        if Path(arguments[0]).name == program and ("SECOND_SCHEDD" in arguments) == (name == "second_schedd")
    ]
    # A daemon's short-lived forks look just like it.
    return next((pid for pid, parent in found if parent not in dict(found)), None)


def read_configuration():
    return (pool_folder() / "condor_config").read_text()


def write_configuration(text):
    """In one step, since a daemon or a shadow may be reading it."""
    draft = pool_folder() / "condor_config.new"
    draft.write_text(text)
    draft.replace(pool_folder() / "condor_config")


def add_daemon(name, configuration=""):
    """Has the master run one more daemon, for the rest of the pool's life."""
    line = f"DAEMON_LIST = $(DAEMON_LIST) {name}\n"
    if line not in (text := read_configuration()):
        write_configuration(f"{text}\n{configuration}\n{line}")
        os.kill(daemon_pid("master"), signal.SIGHUP)


class Schedd:
    """A job queue. The variables in `env` point tools at it."""

    def __init__(self, daemon="schedd", env=None):
        self.daemon = daemon
        self.env = env or {}

    @classmethod
    def second(cls):
        spool = pool_folder() / "spool/second"
        spool.mkdir(exist_ok=True)
        owner = spool.parent.stat()
        os.chown(spool, owner.st_uid, owner.st_gid)
        env = {
            "_condor_SPOOL": str(spool),
            "_condor_SCHEDD_NAME": "second@localhost",
            "_condor_SCHEDD_LOG": str(pool_folder() / "log/SecondSchedLog"),
        }
        configuration = [
            "SECOND_SCHEDD = $(SCHEDD)",
            "SECOND_SCHEDD_ARGS = -local-name SECOND_SCHEDD",
            'SECOND_SCHEDD_ENVIRONMENT = "{}"'.format(" ".join(f"{k}={v}" for k, v in env.items())),
            "DC_DAEMON_LIST = + SECOND_SCHEDD",
        ]
        add_daemon("SECOND_SCHEDD", "\n".join(configuration))
        schedd = cls("second_schedd", env)
        wait_until(schedd.answers, "the second schedd", interval=0.2)
        return schedd

    def tool(self, *args, **options):
        return tool(*args, env=self.env, **options)

    def answers(self):
        return self.tool("condor_q", "-totals", check=False).returncode == 0

    def queue(self, *args):
        return ads("condor_q", "-allusers", *args, env=self.env)

    def history(self, *args):
        return ads("condor_history", *args, env=self.env)


def read_user_log(path):
    """The whole events so far. MyType is "SubmitEvent", "ExecuteEvent", "JobTerminatedEvent" and so on.

    Those of a shadow that stages common input have no Proc.
    """
    text = path.read_text(errors="replace") if path.exists() else ""
    decoder, events, position = json.JSONDecoder(strict=False), [], 0
    while (position := text.find("{", position)) >= 0:
        try:
            event, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError:
            break
        events.append(event)
    return events


class Job:
    """One submitted job. `folder` is where it was submitted from, and where its output arrives."""

    ENDS = ("JobTerminated", "JobHeld", "JobAborted")
    SUSPENDED = 7  # a JobStatus

    def __init__(self, schedd, user, job_id, folder, log):
        self.schedd, self.user, self.id, self.folder, self.log = schedd, user, job_id, folder, log

    def events(self, *kinds):
        """Its events of these kinds, such as "Execute" or "JobEvicted"; all of them if none is named."""
        return [
            event
            for event in read_user_log(self.log)
            if f"{event['Cluster']}.{event.get('Proc')}" == self.id
            and (not kinds or event["MyType"].removesuffix("Event") in kinds)
        ]

    def wait_for(self, *kinds, count=1, timeout=60):
        """Returns the count-th event of these kinds. Fails at once if the job is gone without it."""

        def found():
            is_gone = self.events("JobTerminated", "JobAborted")
            events = self.events(*kinds)
            assert len(events) >= count or not is_gone, f"job {self.id} ended first: {self.events()}"
            return events[count - 1 : count]

        return wait_until(found, f"{' or '.join(kinds)} of job {self.id}", timeout)[0]

    def wait(self, timeout=60):
        """Returns the event with which it first terminated, was held or was removed."""
        return self.wait_for(*self.ENDS, timeout=timeout)

    def suspend(self):
        self.wait_for("Execute")
        self.command("condor_suspend")
        # The schedd hears of it after the job's log does.
        wait_until(lambda: self.ad()["JobStatus"] == self.SUSPENDED, "the job to be suspended", interval=0.2)
        assert self.events("JobSuspended")

    def succeeds(self, timeout=60):
        """Waits for it to exit with 0, and returns its standard output."""
        event = self.wait(timeout)
        errors = self.read("err") if (self.folder / "err").is_file() else ""
        assert event.get("ReturnValue") == 0, f"job {self.id}: {event}\n{errors}"
        return self.read("out") if (self.folder / "out").is_file() else ""

    def read(self, name):
        return (self.folder / name).read_text()

    def ad(self):
        """Its ad in the queue, or None."""
        return next(iter(self.schedd.queue(self.id)), None)

    def history(self):
        """Waits for its final ad."""
        # The entry is written in pieces, and before the job leaves the queue.
        wait_until(lambda: not self.ad(), f"job {self.id} to leave the queue", interval=0.2)
        find = lambda: self.schedd.history(self.id, "-limit", "1")  # noqa: E731
        return wait_until(find, f"job {self.id} in the history", interval=0.2)[0]

    def command(self, name, *args):
        """Runs a tool such as condor_hold or condor_vacate_job on it, as its owner."""
        return self.schedd.tool(name, *args, self.id, user=self.user)

    def shadow_pid(self):
        """The pid of its shadow, or None. A shadow goes from job to job, so only its log tells."""
        schedd = daemon_pid(self.schedd.daemon)
        shadows = {pid for pid, parent, _ in processes() if parent == schedd}
        lines = re.findall(r"\((\d+\.\d+)\) \((\d+)\):", (pool_folder() / "log/ShadowLog").read_text())
        latest = {int(pid): job for job, pid in lines}
        return next((pid for pid in shadows if latest.get(pid) == self.id), None)
