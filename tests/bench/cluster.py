"""Jobs for the benchmarks, followed through their event log so that looking costs the pool nothing."""

import os
import re
import tempfile
from datetime import datetime
from pathlib import Path

from tests.pool import condor
from tests.pool.harness import write_files
from tests.pool.node import knob_text
from tests.support import wait_until

SUBMITTER = 4242
EXECUTE, EVICTED, TERMINATED, SHADOW_EXCEPTION, HELD, TRANSFER = 1, 4, 5, 7, 12, 40
EVENT = re.compile(r"^(\d{3}) \([\d.]+\) (\S+ \S+) ", re.MULTILINE)


def new_folder(files=None):
    """A folder of the submitting user. Contents are as for write_files()."""
    folder = Path(tempfile.mkdtemp(dir=condor.pool_folder() / "work"))
    folder.chmod(0o755)
    write_files(folder, files or {})
    os.chown(folder, SUBMITTER, SUBMITTER)
    return folder


class Cluster:
    """Submits `count` jobs that run the shell script. Other keywords are submit commands."""

    def __init__(self, count, script, description="", folder=None, schedd=None, **commands):
        self.count = count
        self.folder = folder or new_folder()
        write_files(self.folder, {"job.sh": f"#!/bin/sh\n{script}\n"})
        defaults = {"should_transfer_files": "YES", "request_memory": 32, "request_disk": 1024}
        commands = defaults | {"executable": "job.sh", "log": "log"} | commands
        lines = [f"{name} = {knob_text(value)}" for name, value in commands.items()]
        (self.folder / "job.sub").write_text("\n".join([*lines, description, f"queue {count}", ""]))
        (schedd or condor).tool("condor_submit", "job.sub", user="submitter", cwd=self.folder)

    def times(self, kind):
        """When each event of this kind happened, in seconds since 1970. Any mishap is an error."""
        text = (self.folder / "log").read_text()
        events = [(int(number), stamp) for number, stamp in EVENT.findall(text)]
        assert not {EVICTED, SHADOW_EXCEPTION, HELD} & {number for number, _ in events}, text[-2000:]
        return sorted(datetime.fromisoformat(stamp).timestamp() for number, stamp in events if number == kind)

    def wait_for_all(self, kind=TERMINATED, timeout=600):
        """Returns the times of the events, once every job has had one."""
        heading = f"\n{kind:03} ("

        def is_complete():
            text = (self.folder / "log").read_text()
            return text.count(heading) >= self.count or f"\n{HELD:03} (" in text

        wait_until(is_complete, f"event {kind} of {self.count} jobs", timeout, interval=0.25)
        if kind == TERMINATED:
            text = (self.folder / "log").read_text()
            assert text.count("(return value 0)") == self.count, text[-2000:]
        return self.times(kind)
