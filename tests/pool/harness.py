"""One test's share of the pool. A test looks like this:

def test_hello(pool):
    node = pool.start_agent(CLAIM_WORKLIFE=0)
    job = pool.submit(script="echo hello; cat data", files={"data": "x"}, transfer_input_files="data")
    assert job.succeeds() == "hello\\nx"
    assert job.history()["LastRemoteHost"].startswith("slot1_")
    assert node.slots("PartitionableSlot")

Jobs run on this machine's file system under an agent, but in the pool's own under HTCondor's startd. Both
have /bin/sh and the core utilities, and both see `pool.folder`.
"""

import itertools
import os
import pwd
import re
import shutil
import signal

from tests.pool import condor
from tests.pool.node import Node, knob_text
from tests.pool.web import WebServer
from tests.support import wait_until

# For `on=`: HTCondor's own execute point.
HTCONDOR = "htcondor"

SUBMIT_DEFAULTS = {
    "output": "out",
    "error": "err",
    "should_transfer_files": "YES",
    "request_memory": 32,
    "request_disk": 1024,
}


def write_files(folder, files):
    """Contents are text or bytes. A name that ends in a slash is a folder; text with #! is executable."""
    for name, content in files.items():
        path = folder / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            data = content.encode() if isinstance(content, str) else content
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)


class Pool:
    _numbers = itertools.count(1)

    def __init__(self):
        self.name = f"test{next(self._numbers)}"
        self.folder = condor.pool_folder() / "work" / self.name
        self.folder.mkdir()
        self.schedd = condor.Schedd()
        self.nodes, self._servers, self._schedds = [], [], {}

    def add_agent(self, **knobs):
        """An agent that is configured but not started: see Node.serve()."""
        number = next(self._numbers)
        name = f"node{number}"
        self.nodes.append(Node(condor.pool_folder() / name, name, self.name, 10000 + number, knobs))
        return self.nodes[-1]

    def start_agent(self, **knobs):
        return self.add_agent(**knobs).serve()

    def start_htcondor(self):
        """Starts HTCondor's own startd, once. It gets only jobs submitted with on=HTCONDOR."""
        condor.add_daemon("STARTD")
        wait_until(
            lambda: self.status("-constraint", f'TestNode == "{HTCONDOR}"'), "the startd", interval=0.2
        )
        return HTCONDOR

    def second_schedd(self):
        return condor.Schedd.second()

    def web_server(self, files=None):
        self._servers.append(WebServer(self.new_folder(files or {})))
        return self._servers[-1]

    def new_folder(self, files=None, user="submitter"):
        """A folder of `user` that jobs can reach too."""
        folder = self.folder / str(next(self._numbers))
        folder.mkdir()
        write_files(folder, files or {})
        account = pwd.getpwnam(user)
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, account.pw_uid, account.pw_gid)
        return folder

    def submit(self, description="", **options):
        """Submits one job; see submit_many()."""
        return self.submit_many(1, description, **options)[0]

    def submit_many(
        self, count, description="", *, script=None, files=None, folder=None, on=None, schedd=None,
        user="submitter", flags=(), **commands,
    ):  # fmt: skip
        """Submits a cluster from a new folder that holds `files`, and returns its jobs.

        `script` is a shell script, the executable. Submit commands are keywords, where None takes a default
        out, or lines in `description`. `on` is one agent or HTCONDOR; without it, any agent of this test.
        `flags` go to condor_submit. The user may also be "colleague".
        """
        schedd = schedd or self.schedd
        self._schedds[schedd.daemon] = schedd
        files = dict(files or {})
        if script is not None:
            files["job.sh"] = f"#!/bin/sh\n{script}\n"
            commands.setdefault("executable", "job.sh")
        if folder is None:
            folder = self.new_folder(files, user)
        else:
            write_files(folder, files)

        stem = self.folder / f"cluster{next(self._numbers)}"
        log, submit_file = stem.with_suffix(".log"), stem.with_suffix(".sub")
        log.touch()
        shutil.chown(log, user, user)
        target = f'TestNode == "{getattr(on, "name", on)}"' if on else f'TestName == "{self.name}"'
        commands = SUBMIT_DEFAULTS | {"requirements": "true"} | commands
        lines = [f"{name} = {knob_text(value)}" for name, value in commands.items() if value is not None]
        lines += [description, f"requirements = ($(requirements)) && TARGET.{target}"]
        lines += [f"log = {log}", "My.UserLogUseXML = 2"]  # 2 means JSON
        lines += [f'My.SubmittedBy = "{self.name}"', f"queue {count}", ""]
        submit_file.write_text("\n".join(lines))
        answer = schedd.tool("condor_submit", *flags, submit_file, user=user, cwd=folder).stdout
        cluster = re.search(r"submitted to cluster (\d+)", answer)[1]
        return [condor.Job(schedd, user, f"{cluster}.{proc}", folder, log) for proc in range(count)]

    def wait_for_all(self, jobs, timeout=120):
        """Like wait() on each, but reads each log once per look, however many jobs share it."""

        def ends():
            events = (event for log in {job.log for job in jobs} for event in condor.read_user_log(log))
            ended = [event for event in events if event["MyType"].removesuffix("Event") in condor.Job.ENDS]
            first = {f"{event['Cluster']}.{event.get('Proc')}": event for event in reversed(ended)}
            return all(job.id in first for job in jobs) and [first[job.id] for job in jobs]

        return wait_until(ends, f"{len(jobs)} jobs to end", timeout, interval=0.2)

    def tool(self, *args, **options):
        return condor.tool(*args, **options)

    def status(self, *args):
        return condor.ads("condor_status", *args)

    def queue(self):
        """This test's jobs in the first schedd's queue."""
        return self.schedd.queue("-constraint", f'SubmittedBy == "{self.name}"')

    def history(self):
        return self.schedd.history("-constraint", f'SubmittedBy == "{self.name}"')

    def daemon_pid(self, name):
        return condor.daemon_pid(name)

    def restart(self, name, how=signal.SIGKILL):
        """Ends "collector", "schedd" or another daemon, and waits until its successor answers."""
        old = condor.daemon_pid(name)
        os.kill(old, how)
        wait_until(lambda: condor.daemon_pid(name) not in (None, old), f"a new {name}", interval=0.1)
        if name == "collector":
            wait_until(lambda: self.tool("condor_status", check=False).returncode == 0, name, interval=0.2)
            # The schedd would otherwise stay unknown, and its jobs idle, until its next periodic update.
            self.tool("condor_reschedule", check=False)
        elif name.endswith("schedd"):
            schedd = self.schedd if name == "schedd" else self.second_schedd()
            wait_until(schedd.answers, name, interval=0.2)

    def log_tails(self, lines=60):
        """(title, text) of the logs that explain most failures."""
        logs = {f"agent {node.name}": node.log_text() for node in self.nodes}
        for name in ("ShadowLog", "SchedLog"):
            path = condor.pool_folder() / "log" / name
            logs[name] = path.read_text(errors="replace") if path.exists() else ""
        return [(title, "\n".join(text.splitlines()[-lines:])) for title, text in logs.items()]

    def close(self):
        for schedd in self._schedds.values():
            schedd.tool("condor_rm", "-constraint", f'SubmittedBy == "{self.name}"', check=False)
        for part in [*self.nodes, *self._servers]:
            part.close()
