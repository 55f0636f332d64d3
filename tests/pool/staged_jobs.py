"""Jobs that wait at a chosen point of their life, without using the CPU, until a test lets them go on."""

import fcntl
import os
import signal

from tests.support import wait_until

SCRIPT = """echo $$ >>{shared}/starts
flock -s {shared}/gate true
cat first second >early; echo "$(cat first second) {code}" >late
echo "job {code}"; echo "errors {code}" >&2
echo >>{shared}/ends
exit {code}"""


class Obstacle:
    """A lease on a file: whoever opens it, such as a shadow in mid-transfer, hangs for 45 s at the most."""

    def __init__(self, path):
        self.fd = os.open(path, os.O_RDONLY)
        fcntl.fcntl(self.fd, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored
        # It is refused while another thread's fork still has the new file open.
        wait_until(lambda: self.set_lease(fcntl.F_WRLCK), f"a lease on {path}")

    def set_lease(self, kind):
        try:
            fcntl.fcntl(self.fd, fcntl.F_SETLEASE, kind)
        except BlockingIOError:
            return False
        return True

    def wait_until_hit(self):
        wait_until(lambda: fcntl.fcntl(self.fd, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the file to be opened")

    def remove(self):
        self.set_lease(fcntl.F_UNLCK)
        os.close(self.fd)


class StagedJob:
    """Stops in its "input" transfer, while "running", or in its "output" transfer."""

    def __init__(self, pool, stage="running", prologue="", **options):
        self.stage, self.obstacle = stage, None
        self.shared = pool.new_folder({"starts": "", "ends": "", "gate": ""})
        for path in self.shared.iterdir():
            path.chmod(0o666)
        self.code = int(self.shared.name) % 100 + 1
        self.gate = os.open(self.shared / "gate", os.O_RDONLY)
        fcntl.flock(self.gate, fcntl.LOCK_EX)

        folder = pool.new_folder({"first": "one ", "second": "two", "late": ""})
        if stage != "running":
            self.obstacle = Obstacle(folder / ("second" if stage == "input" else "late"))
        self.job = pool.submit(
            script=prologue + "\n" + SCRIPT.format(shared=self.shared, code=self.code),
            folder=folder,
            transfer_input_files="first, second",
            transfer_output_files="early, late",
            **options,
        )

    def count(self, what):
        return (self.shared / what).read_text().count("\n")

    def reach_stage(self):
        if self.stage != "input":
            self.job.wait_for("Execute")
            wait_until(lambda: self.count("starts"), f"job {self.job.id} to start")
        if self.stage == "output":
            self.let_exit()
        if self.obstacle:
            self.obstacle.wait_until_hit()
        return self

    def let_exit(self):
        fcntl.flock(self.gate, fcntl.LOCK_UN)

    def exit_now(self):
        self.let_exit()
        wait_until(lambda: self.count("ends"), f"job {self.job.id} to exit")

    def let_transfer(self):
        if self.obstacle:
            self.obstacle.remove()
        self.obstacle = None

    def let_go(self):
        self.let_exit()
        self.let_transfer()

    def assert_completes(self, starts=1):
        """Once, with its own output and exit code, after its program was started that many times."""
        self.let_go()
        job, event = self.job, self.job.wait(timeout=120)
        assert event.get("ReturnValue") == self.code, f"job {job.id} ({self.stage}): {job.events()}"
        outputs = [job.read(name) for name in ("out", "err", "early", "late")]
        assert outputs == [f"job {self.code}\n", f"errors {self.code}\n", "one two", f"one two {self.code}\n"]
        assert self.count("starts") == starts, f"job {job.id} ({self.stage}): {job.events()}"
        assert len(job.events("JobTerminated")) == 1
        os.close(self.gate)


def stage(pool, *stages, **options):
    """One job for each stage, once they are all there."""
    jobs = [StagedJob(pool, name, **options) for name in stages]
    for job in jobs:
        job.reach_stage()
    return jobs


def assert_all_complete(jobs, starts=1):
    for job in jobs:
        job.let_go()
    for job in jobs:
        job.assert_completes(starts)
