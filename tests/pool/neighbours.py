"""One job misbehaves, and its neighbour finishes unharmed. For nodes on this kernel and in a guest."""

import re
from dataclasses import dataclass

from tests.pool.harness import Pool
from tests.pool.running import Gates

OUT_OF_DISK = (34, 104)
# For an EXECUTE of 128 MiB and 2,000 inodes. They never end by themselves.
HOGS = {
    "bytes": "cat /dev/zero >big; sleep 600",
    "deleted": "exec 3>big; rm big; head -c 122M /dev/zero >&3; sleep 600",
    "tmp": "fallocate -l 122M $TMPDIR/big; sleep 600",
    "closed": "mkdir -p a/b; exec 3>a/b/big; chmod 0 a/b a .; head -c 122M /dev/zero >&3; sleep 600",
    "inodes": "mkdir d; cd d; seq 1900 | xargs touch; sleep 600",
}
SMALL_DISK = "128m,nr_inodes=2000"
FILL_REQUEST = "head -c 55M /dev/zero >big && mkdir d && seq -f d/%g 800 | xargs touch && rm -r big d"


@dataclass
class Street:
    pool: Pool
    gates: Gates
    patience: int = 120

    def submit(self, script, **options):
        return self.pool.submit(script=self.gates.prologue + script, **{"request_memory": 200} | options)

    def start(self, then, first="", **options):
        """A job that runs `first`, and waits until finish() to run `then`."""
        gate = self.pool.new_folder().name
        job = self.submit(f"set -e\n{first}\ngate {gate}\n{then}\necho unharmed", **options)
        job.gate = gate
        job.wait_for("Execute", timeout=self.patience)
        self.gates.reached(gate)
        return job

    def finish(self, job):
        self.gates.open(job.gate)
        assert job.succeeds(self.patience) == "unharmed\n"
        assert len(job.events("Execute")) == 1

    def held(self, job, codes=OUT_OF_DISK):
        """Returns the reason."""
        event = job.wait(self.patience)
        assert (event.get("HoldReasonCode"), event.get("HoldReasonSubCode")) == codes, event
        return event["HoldReason"]

    def check_disk_guard(self, *hogs):
        neighbour = self.start(FILL_REQUEST, request_disk="60M")
        for hog in hogs:
            reason = self.held(self.submit(HOGS[hog]))
            assert ("inodes" if hog == "inodes" else "of disk with a request_disk of 1 MiB") in reason
            assert "Submit it with request_disk = " in reason
        self.finish(neighbour)

    def check_disk_limit(self, meanwhile=lambda: None):
        # XFS allocates ahead of a file that is still open.
        fill = "exec 3>big; for n in $(seq 20); do head -c 1M /dev/zero >&3; done; sleep 2; exec 3>&-; rm big"
        neighbour = self.start(fill, request_disk="20M")
        meanwhile()
        hog = self.submit("cat /dev/zero >$TMPDIR/big; sleep 600", request_disk="10M")
        assert re.search(r"disk limit of 10 MiB, and had used 1[123]\b", self.held(hog))
        self.finish(neighbour)
        # The shadow keeps the peak, and the schedd rounds up all but the raw figure.
        assert neighbour.history()["DiskUsage_RAW"] <= 21 << 10
        idle = self.submit("true", request_disk="20M")
        idle.succeeds(self.patience)
        assert idle.history()["DiskUsage_RAW"] < 1024
