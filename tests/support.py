"""Helpers for the tests that drive the real binary."""

import atexit
import json
import os
import shutil
import stat
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
RECORDINGS = SHARED / "hardware"
BUILT = Path(os.environ.get("AGENT_BINARY", ROOT / "build/bin/agent")).resolve()


def within_reach_of_all(program):
    """The program, or a copy if it is in a private folder: tests run it as other users too."""
    if not program.exists() or all(
        path.stat().st_mode & stat.S_IXOTH for path in [program, *program.parents]
    ):
        return program
    folder = Path(tempfile.mkdtemp(prefix="startd-test-", dir="/var/tmp"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = Path(shutil.copy(program, folder))
    for path in (folder, copy):
        path.chmod(0o755)
    return copy


BINARY = within_reach_of_all(BUILT)


def wait_until(condition, what, timeout=60, interval=0.05):
    """Returns the first true value of condition(). The timeout only stops a test that hangs."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(interval)
    return value


def cpu_list(text):
    """The set of CPUs in a list such as "0-3,8"."""
    ranges = [part.split("-") for part in text.strip().split(",") if part]
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


class Agent:
    """Runs the program apart from the machine's own configuration and from other tests."""

    binary = BINARY

    def __init__(self, folder):
        self.folder = Path(folder)
        self.config = self.folder / "agent.conf"
        self.config.write_text("")
        self.env = {k: v for k, v in os.environ.items() if not k.upper().startswith("_CONDOR_")}
        self.env |= {"CONDOR_CONFIG": str(self.config), "_CONDOR_RUN": str(self.folder / "run")}

    def __call__(self, *args, status=0, env=None, **options):
        """Runs to the end and checks the exit status, unless status is None."""
        options = {"capture_output": True, "text": True, "timeout": 120, **options}
        result = subprocess.run([self.binary, *map(str, args)], env=self.env | (env or {}), **options)
        assert status is None or result.returncode == status, f"exit {result.returncode}: {result.stderr}"
        return result

    def start(self, *args, env=None, **options):
        return subprocess.Popen(
            [self.binary, *map(str, args)], env=self.env | (env or {}), text=True, **options
        )

    def ads(self, *args, **options):
        return json.loads(self("--dump-ad", "--json", *args, **options).stdout)
