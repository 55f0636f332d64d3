"""What the tests of the guards share."""

import ctypes
import os
import pwd
import re
import socket
import struct
from pathlib import Path

import pytest

from tests.pool import cedar, condor, faults
from tests.support import wait_until

LANDLOCK_VERSION = ctypes.CDLL(None).syscall(444, None, 0, 1)
needs_landlock = pytest.mark.xfail(LANDLOCK_VERSION < 6, reason="needs the Landlock of Linux 6.12")


def start_waiting_job(pool, node, first="", **options):
    """Runs the script `first`, and then waits for the file job.gate."""
    marks = pool.new_folder()
    marks.chmod(0o777)
    script = f"{first}\npwd >{marks}/new; mv {marks}/new {marks}/ready\n"
    job = pool.submit(script=f"{script}until [ -e {marks}/gate ]; do sleep 0.1; done", on=node, **options)
    wait_until((marks / "ready").exists, f"job {job.id} to be ready")
    job.gate, job.sandbox = marks / "gate", Path((marks / "ready").read_text().strip())
    return job


def daemon_of(node):
    """The pid of the one child that is not root's."""
    (pid,) = [pid for pid in node.children() if faults.uids_of(pid) - {0}]
    return pid


def processes_of(node):
    """The main process and all its descendants."""
    parents = {pid: parent for pid, parent, _ in condor.processes()}
    found = [node.process.pid]
    for ancestor in found:
        found += [pid for pid, parent in parents.items() if parent == ancestor]
    return found


def claim_ids(node):
    """From the daemon's records."""
    ids = []
    for record in (node.run / "claims").glob("slot*"):
        ids += re.findall(r"^claim \d+\n(.*)$", record.read_text(errors="replace"), re.MULTILINE)
    return ids


def connect_as_user(path, user="submitter"):
    """The kernel notes the effective user at the time of connect()."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(40)
    os.seteuid(pwd.getpwnam(user).pw_uid)
    try:
        connection.connect(str(path))
    finally:
        os.seteuid(0)
    return connection


def message(**fields):
    body = "".join(f"{name} {len(str(value))}\n{value}\n" for name, value in fields.items()).encode()
    return struct.pack("I", len(body)) + body


def status_of(node):
    """What the control socket tells any user. The collector lags."""
    with connect_as_user(node.run / "agent.sock", "colleague") as caller:
        caller.sendall(message(command="status", fresh=1))
        return cedar.read_to_end(caller).decode(errors="replace")


def states(node):
    status = status_of(node)
    values = (re.findall(rf'\b{name} = "(\w+)"', status) for name in ("State", "Activity"))
    return sorted(zip(*values, strict=True))
