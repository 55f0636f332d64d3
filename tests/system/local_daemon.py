"""A daemon in a runner's own folders, for the tests of the commands that look at one."""

import json
import signal
import socket
import subprocess
from contextlib import contextmanager

from tests.support import wait_until
from tests.system.local_jobs import NOBODY


def use_own_folders(runner, knobs=""):
    folders = "".join(f"{name} = {runner.folder / name.lower()}\n" for name in ("EXECUTE", "LOG", "SPOOL"))
    runner.config.write_text(f"{folders}CONDOR_IDS = {NOBODY}.{NOBODY}\nRUNBENCHMARKS = false\n{knobs}")


@contextmanager
def serving(runner, knobs=""):
    use_own_folders(runner, knobs)
    with runner.start("serve", stderr=subprocess.DEVNULL) as daemon:
        try:
            wait_until(lambda: runner("status", "--json", status=None).returncode == 0, "the daemon")
            yield daemon
        finally:
            daemon.send_signal(signal.SIGQUIT)


def wait_for_starts(agent, count):
    """The daemon hears of a start after the job is running. Until then it evicts that job with SIGKILL."""
    wait_until(lambda: json.loads(agent("status", "--json").stdout)[0]["JobStarts"] == count, "the start")


@contextmanager
def unused_port():
    """A port on loopback that refuses connections, and that nobody else can take meanwhile."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def pool_knobs(runner, collector_port):
    return f"""
        COLLECTOR_HOST = 127.0.0.1:{collector_port}
        NETWORK_INTERFACE = 127.0.0.1
        SHARED_PORT_PORT = 0
        SEC_TOKEN_SYSTEM_DIRECTORY = {runner.folder}/tokens.d
        SEC_PASSWORD_DIRECTORY = {runner.folder}/passwords.d
    """
