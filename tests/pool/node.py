"""`agent serve` as a member of the test pool."""

import os
import re
import shutil
import signal
import subprocess

from tests.pool import condor
from tests.support import Agent, wait_until

# A daemon runs trial jobs when it starts, reads its configuration or doubts the node, at moments of its own.
TRIAL_SANDBOX = r"job-\w+-trial-"
USERS_SANDBOX = f"(?!{TRIAL_SANDBOX})job-"


def knob_text(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


class Node(Agent):
    """One agent with its own port, folders and token. Call it to run a command: node("status", "--json")."""

    def __init__(self, folder, name, test, port, knobs):
        folder.mkdir(mode=0o755)
        super().__init__(folder)
        self.name, self.port, self.process = name, port, None
        self.execute, self.spool, self.run, self.tokens = (
            folder / part for part in ("execute", "spool", "run", "tokens.d")
        )
        self.log = condor.pool_folder() / f"log/{name}.log"
        self.tokens.mkdir(mode=0o700)
        shutil.copy(os.environ["POOL_TOKEN"], self.tokens / "startd")
        self.knobs = {
            "CONDOR_HOST": "127.0.0.1",
            "NETWORK_INTERFACE": "127.0.0.1",
            "SHARED_PORT_PORT": port,
            "STARTD_NAME": name,
            "UID_DOMAIN": "localhost",
            "FILESYSTEM_DOMAIN": "submit.localhost",
            "SEC_TOKEN_SYSTEM_DIRECTORY": self.tokens,
            "SEC_PASSWORD_DIRECTORY": folder / "passwords.d",
            "EXECUTE": self.execute,
            "SPOOL": self.spool,
            "RUN": self.run,
            "LOG": folder / "log",
            "MOUNT_UNDER_SCRATCH": "/tmp",  # not /var/tmp, where the pool lives
            "SINGULARITY": "",  # not the machine's own runtimes
            "DOCKER": "",
            "TestName": f'"{test}"',
            "TestNode": f'"{name}"',
        }
        self.configure(**knobs)

    def configure(self, **knobs):
        """Changes the configuration file; None takes a knob out. Follow it with node("reconfig")."""
        self.knobs |= knobs
        lines = [f"{name} = {knob_text(value)}" for name, value in self.knobs.items() if value is not None]
        self.config.write_text("\n".join([*lines, "STARTD_ATTRS = $(STARTD_ATTRS) TestName TestNode", ""]))

    def serve(self, wait=True, **options):
        """Starts the daemon, again after stop() too, and waits until the collector has a slot of it."""
        with self.log.open("a") as log:
            self.process = self.start("serve", stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
        if wait:
            wait_until(
                lambda: self.check_running() and self.slots(), f"{self.name} to advertise", interval=0.1
            )
        return self

    def check_running(self):
        assert self.process.poll() is None, f"{self.name} exited with {self.process.returncode}"
        return True

    def stop(self, how=signal.SIGQUIT):
        """Signals the main process and returns its exit status. The default is a fast shutdown."""
        self.process.send_signal(how)
        return self.process.wait(timeout=60)

    def children(self):
        """The pids of the main process's children: the daemon, and each job's supervisor."""
        return [pid for pid, parent, _ in condor.processes() if parent == self.process.pid]

    def slots(self, constraint="true"):
        """Its slot ads in the collector."""
        return condor.ads("condor_status", "-constraint", f'TestNode == "{self.name}" && ({constraint})')

    def sandboxes(self, trials=False):
        found = sorted(path for path in self.execute.glob("*") if not path.name.startswith("."))
        return [path for path in found if trials or not re.match(TRIAL_SANDBOX, path.name)]

    def log_text(self):
        """Its standard error, and any files in LOG."""
        paths = [self.log, *sorted((self.folder / "log").glob("*"))]
        return "".join(path.read_text(errors="replace") for path in paths if path.is_file())

    def wait_for_log(self, text, timeout=60):
        wait_until(lambda: text in self.log_text(), f"{text!r} in the log of {self.name}", timeout)

    def close(self):
        if self.process is None or self.process.poll() is not None:
            return
        try:
            self.stop()
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise
