"""A QEMU guest that boots once and then runs any number of shell scripts, as root.

The guest has 2 sockets of 2 cores of 2 threads, a NUMA node for each socket (CPUs 0-3 and 4-7; 0 and 1 share
a core), and cgroup v2 only. Use the fixtures `guest` and `systemd_guest`:

    def test_something(guest):
        assert guest.sh("agent run -- nproc") == "1\\n"

Each script runs under `bash -euo pipefail` in a fresh folder, with an empty configuration (agent.conf), a
RUN folder of its own, `agent` and `workload` in its PATH, and the functions of prelude.sh. Its background
jobs are killed when it ends; any other change to the guest it must undo itself. `guest` sees this machine's
files; `systemd_guest` is a minimal Debian without Python. install() adds programs to either.
"""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support import BINARY, wait_until

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("VM_RUN_CACHE", "/var/cache/vm-run"))
PATIENCE = 600  # seconds; only stops a test that hangs
LIFETIME = 6 * 3600  # a guest may serve a whole suite; this only ends one that nobody has closed


class Guest:
    def __init__(self, folder, *options, systemd=False):
        """`options` go to vm-run, such as "--cores", "4"."""
        self.folder = Path(folder)
        self.folder.chmod(0o755)
        self.systemd = systemd
        self.scripts = 0
        (self.folder / "bin").mkdir()
        for name in "serve.sh", "prelude.sh":
            shutil.copy(HERE / name, self.folder)
        self.install(BINARY)
        root = ["--systemd", "--root", CACHE / "root"] if systemd else []
        command = [HERE / "vm-run", "--exchange", self.folder, "--timeout", str(LIFETIME), *root, *options]
        with (self.folder / "console").open("w") as console:
            self.process = subprocess.Popen(
                [*command, "bash", "/exchange/serve.sh"], cwd="/", stdout=console, stderr=console
            )

    def install(self, program):
        """Puts a program of this machine into the guest's PATH."""
        program = Path(program).resolve()
        target = self.folder / "bin" / program.name
        libraries = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        if not self.systemd or "ld-linux" not in libraries:
            shutil.copy(program, target)
            return
        # The guest's own libraries may be missing, or of another release.
        folder = "/host/usr/lib/x86_64-linux-gnu"
        shutil.copy(program, f"{target}.real")
        loader = f"{folder}/ld-linux-x86-64.so.2 --library-path {folder}"
        target.write_text(f'#!/bin/sh\nexec {loader} "$0.real" "$@"\n')
        target.chmod(0o755)

    def sh(self, script, status=0):
        """Returns the script's standard output, and checks its exit status."""
        self.scripts += 1
        stem = self.folder / str(self.scripts)
        stem.with_suffix(".draft").write_text(script)
        stem.with_suffix(".draft").rename(stem.with_suffix(".sh"))
        done = stem.with_suffix(".status")
        wait_until(lambda: done.exists() or self.process.poll() is not None, "the guest", PATIENCE)
        assert done.exists(), f"the guest stopped: {(self.folder / 'console').read_text()}"
        out, err = (stem.with_suffix(suffix).read_text() for suffix in (".out", ".err"))
        assert int(done.read_text()) == status, f"exit {done.read_text()}\n{out}\n{err}"
        return out

    def close(self):
        self.process.terminate()
        self.process.wait()
