"""What the fault tests and the soak share: ways to hurt an agent, and to look for what it left behind."""

import contextlib
import os
import re
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

from tests.pool import condor
from tests.pool.node import USERS_SANDBOX
from tests.support import wait_until

# Up to a few dozen jobs at once, on any machine.
ROOMY = {"NUM_CPUS": 32, "MEMORY": 16384, "POLLING_INTERVAL": 1, "RUNBENCHMARKS": False}
JOB_UID = 4244  # slotuser


def read_proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def descriptors(pid):
    """What each descriptor of a process refers to."""
    targets = []
    with contextlib.suppress(OSError):
        for path in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                targets.append(os.readlink(path))
    return targets


def uids_of(pid):
    """Empty once the process is gone."""
    line = re.search(r"^Uid:(.*)", read_proc(pid, "status"), re.MULTILINE)
    return set(map(int, line[1].split())) if line else set()


def kill(pid, how=signal.SIGKILL):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, how)


def daemon_pid(node):
    """The keeper's child that holds the lock with it, or None."""
    lock = str(node.run / "agent.lock")
    return next((pid for pid in node.children() if lock in descriptors(pid) and uids_of(pid) - {0}), None)


def job_processes(node, title="", trials=False):
    """The supervisors, workers and jobs of a node, whoever their parents are: they have its mounts."""
    sandbox = re.compile(f" {re.escape(str(node.execute))}/{'job-' if trials else USERS_SANDBOX}")
    return [
        pid
        for pid, _, arguments in condor.processes()
        if arguments[0].startswith(title) and sandbox.search(read_proc(pid, "mountinfo"))
    ]


def supervisors(node):
    """Not their children, which have the same title just after the fork."""
    titled = job_processes(node, "startd-job")
    return [pid for pid, parent, _ in condor.processes() if pid in titled and parent not in titled]


def workers(node):
    """Those in a transfer. One that stands by has left the sandbox."""

    def is_busy(pid):
        with contextlib.suppress(OSError):
            return os.readlink(f"/proc/{pid}/cwd") != "/"

    return list(filter(is_busy, job_processes(node, "startd-worker")))


def job_tag(node):
    """The FNV-1a hash of the folder of the supervisors' records."""
    tag = 2166136261
    for byte in os.fsencode(node.run / "jobs").lstrip(b"/"):
        tag = (tag ^ byte) * 16777619 % 2**32
    return f"{tag:08x}"


def cgroups(node):
    tag = job_tag(node)
    return [
        f"{folder}/{name}"
        for folder, names, _ in os.walk("/sys/fs/cgroup")
        for name in names
        if name.startswith(f"startd-job-{tag}-")
    ]


def loop_devices(node):
    found = []
    for file in Path("/sys/block").glob("loop*/loop/backing_file"):
        with contextlib.suppress(OSError):
            found += [file.parts[3]] if f"/job-{job_tag(node)}-" in file.read_text() else []
    return found


def footprint(node):
    """Everything that a node holds for its jobs and claims. Empty when it has none."""
    found = {
        "sandboxes": node.sandboxes(trials=True),
        "records": [*(node.run / "jobs").iterdir(), *(node.run / "claims").glob("slot*[0-9]")],
        "drafts": list((node.run / "claims").glob(".slot*")),
        "processes": job_processes(node, trials=True),
        "mounts": [
            line for line in read_proc("self", "mountinfo").splitlines() if f"{node.execute}/" in line
        ],
        "cgroups": cgroups(node),
        "loop devices": loop_devices(node),
    }
    return {kind: things for kind, things in found.items() if things}


def descriptor_counts(node):
    """Of the keeper and the daemon. The history is opened by the first job's end, and stays open."""
    history = str(node.spool / "agent-history")
    return [len(held := descriptors(pid)) - (history in held) for pid in (node.process.pid, daemon_pid(node))]


def start(pool, env=None, **knobs):
    """An agent that knows how many descriptors it has when idle."""
    return serve(pool.add_agent(**ROOMY | knobs), env)


def serve(node, env=None):
    node.serve(env=env)
    node.idle_descriptors = descriptor_counts(node)
    return node


def wait_for_none(find, what, timeout=90):
    try:
        wait_until(lambda: not find(), f"no {what}", timeout, interval=0.3)
    except AssertionError as error:
        raise AssertionError(f"{what}: {find()}") from error


def wait_for_trials(node):
    """A node advertises once its trial job has started. That job's record is the last of it to go."""
    wait_for_none(lambda: list((node.run / "jobs").glob("trial-*")), "records of trial jobs")


def assert_nothing_leaks(node):
    def held_cpus():
        slots = [(slot["Name"], slot["Cpus"]) for slot in node.slots()]
        return [cpus for _, cpus in slots] != [node.knobs["NUM_CPUS"]] and (slots or "no slot")

    def more_descriptors():
        counts = zip(descriptor_counts(node), node.idle_descriptors, strict=True)
        return any(now > idle for now, idle in counts) and descriptors(daemon_pid(node))

    wait_for_none(lambda: node.check_running() and footprint(node), "leftovers")
    wait_for_none(held_cpus, "CPUs that are not offered")
    wait_for_none(more_descriptors, f"more descriptors than {node.idle_descriptors}")
    wait_for_none(lambda: set(node.children()) - {daemon_pid(node)}, "other children of the keeper")


def wait_for_daemon(node, other_than=None):
    """Returns its pid once it answers."""
    pid = wait_until(lambda: (pid := daemon_pid(node)) != other_than and pid, "a daemon", interval=0.1)
    wait_until(lambda: node("resume", status=None).returncode == 0, "the daemon to answer", interval=0.1)
    return pid


@contextlib.contextmanager
def daemon_killed(node):
    """The keeper is stopped meanwhile, or it would start another at once."""
    old = daemon_pid(node)
    node.process.send_signal(signal.SIGSTOP)
    try:
        kill(old)
        yield
    finally:
        node.process.send_signal(signal.SIGCONT)
    wait_for_daemon(node, old)


@contextlib.contextmanager
def agent_stopped(node, how):
    """Ends the keeper with this signal, and starts the agent again afterwards, as systemd would."""
    old = daemon_pid(node)
    assert node.stop(how) == (-how if how == signal.SIGKILL else 0)
    wait_until(lambda: str(node.run / "agent.lock") not in descriptors(old), "the daemon to end")
    try:
        yield
    finally:
        node.serve(wait=False)
    wait_for_daemon(node, old)


def separable(daemon_uid):
    """Knobs that give an agent's connections an owner which nothing else in the pool has."""
    return {
        "CONDOR_IDS": f"{daemon_uid}.{daemon_uid}",
        "STARTER_ALLOW_RUNAS_OWNER": False,
        "NOBODY_SLOT_USER": "slotuser",
    }


def ip_rule(*words):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not the pool's own network"
    subprocess.run(["ip", "rule", *map(str, words)], check=True)


def allow_network_cuts():
    """Loopback's routes come before every rule, until they are moved back."""
    if subprocess.run(["ip", "rule", "list", "pref", "0"], capture_output=True, check=True).stdout:
        ip_rule("add", "pref", 100, "lookup", "local")
        ip_rule("del", "pref", 0)


@contextlib.contextmanager
def network_cut(node, transfers=True):
    """Nothing gets out of an agent with separable() knobs, or to its port. No connection is reset."""
    uids = [node.knobs["CONDOR_IDS"].split(".")[0], *[JOB_UID] * transfers]
    rules = [("dport", node.port), *(("uidrange", f"{uid}-{uid}") for uid in uids)]
    for rule in rules:
        ip_rule("add", "pref", 10, *rule, "unreachable")
    try:
        yield
    finally:
        for rule in rules:
            ip_rule("del", "pref", 10, *rule, "unreachable")


@contextlib.contextmanager
def process_stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def out_of_descriptors(pid):
    """The process keeps what it has open, and can open no more."""
    # As its own user: a container's root may lack the right to change another's limits.
    owner = Path(f"/proc/{pid}/status").read_text()
    uid, gid = (int(re.search(rf"^{key}:\s+(\d+)", owner, re.MULTILINE)[1]) for key in ("Uid", "Gid"))
    before = re.search(r"Max open files\s+(\d+)", read_proc(pid, "limits"))[1]

    def limit(count):
        subprocess.run(["prlimit", f"--pid={pid}", f"--nofile={count}:"], user=uid, group=gid, check=True)

    limit(3)
    try:
        yield
    finally:
        limit(before)


def mount_small_disk(folder, size):
    """In the pool's own mount namespace."""
    assert folder.is_relative_to(condor.pool_folder())
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "small", folder], check=True)


@contextlib.contextmanager
def disk_full(folder):
    """Only for a folder of mount_small_disk()."""
    assert folder.is_mount()
    ballast = folder / ".ballast"
    with ballast.open("wb", buffering=0) as file, contextlib.suppress(OSError):
        while file.write(bytes(1 << 20)):
            pass
    try:
        yield
    finally:
        ballast.unlink()


class MemoryBox:
    """A group of cgroup v1 around an agent, as a container has. With cgroup v2 alone, it does nothing."""

    def __init__(self):
        own = re.search(r"(?m)^\d+:memory:(.*)$", read_proc("self", "cgroup"))
        self.folder = own and Path(tempfile.mkdtemp(prefix="box-", dir=f"/sys/fs/cgroup/memory{own[1]}"))
        if self.folder:
            self.folder.chmod(0o755)

    def enter(self):
        if self.folder:
            (self.folder / "cgroup.procs").write_text("0")

    @contextlib.contextmanager
    def shrunk(self):
        """To a little more than is in use."""
        used = int((self.folder / "memory.usage_in_bytes").read_text())
        (self.folder / "memory.swappiness").write_text("0")
        (self.folder / "memory.limit_in_bytes").write_text(str(used + (200 << 20)))
        try:
            yield
        finally:
            (self.folder / "memory.limit_in_bytes").write_text("-1")

    def close(self):
        if self.folder:
            wait_for_none((self.folder / "cgroup.procs").read_text, "processes in the box")
            for folder, _, _ in os.walk(self.folder, topdown=False):
                os.rmdir(folder)


class Clock:
    """The time of day of the processes that are given `env`."""

    def __init__(self, folder):
        library, self.file = folder / "stepped_clock.so", folder / "clock"
        source = Path(__file__).with_name("stepped_clock.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        self.file.write_bytes(bytes(8))
        self.env = {"LD_PRELOAD": str(library), "CLOCK_OFFSET": str(self.file)}

    def step_to(self, offset):
        with self.file.open("r+b") as file:
            file.write(struct.pack("q", offset))


def decode_fields(data):
    """The (name, value) pairs of a stored record."""
    fields = []
    while data:
        head, _, data = data.partition(b"\n")
        name, size = head.split()
        fields.append((name.decode(), data[: int(size)]))
        data = data[int(size) + 1 :]
    return fields


def encode_fields(fields):
    return b"".join(b"%s %d\n%s\n" % (name.encode(), len(value), value) for name, value in fields)


def rewrite_record(path, **changes):
    """Changes fields of a claim record's envelope or body, and leaves it valid."""
    change = lambda fields: [(name, changes.get(name, value)) for name, value in fields]  # noqa: E731
    envelope = decode_fields(path.read_bytes())
    body = encode_fields(change(decode_fields(dict(envelope)["body"])))
    checksum = 0xCBF29CE484222325
    for byte in body:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    changes |= {"body": body, "checksum": b"%016x" % checksum}
    path.write_bytes(encode_fields(change(envelope)))


def sleep_as_pid(pid, folder):
    """Starts a child with this process id, once it is free. The program for that is built in `folder`."""
    program = folder / "sleep_as_pid"
    subprocess.run(["cc", "-o", program, Path(__file__).with_name("sleep_as_pid.c")], check=True)
    wait_until(lambda: subprocess.run([program, str(pid)]).returncode == 0, f"the process id {pid}")
    return pid


def with_descendants(pid):
    family, processes = [pid], list(condor.processes())
    for member in family:
        family += [child for child, parent, _ in processes if parent == member]
    return family


@contextlib.contextmanager
def half_a_message(node):
    """A peer that has stopped in the middle of its first frame."""
    with socket.create_connection(("127.0.0.1", node.port)) as peer:
        peer.sendall(b"\x01" + (400).to_bytes(4, "big") + bytes(200))
        yield
