"""CPU time and memory of processes, read from /proc."""

import os
import time
from pathlib import Path

from tests.pool import condor

TICK = 1 / os.sysconf("SC_CLK_TCK")


def family_of(ancestor):
    """The pids of a process and of its living descendants."""
    children = {}
    for pid, parent, _ in condor.processes():
        children.setdefault(parent, []).append(pid)
    family = [ancestor]
    for pid in family:
        family += children.get(pid, [])
    return family


def own_cpu_seconds(pid):
    """To the nanosecond, over all its threads. The clock is that of clock_getcpuclockid()."""
    return time.clock_gettime((~pid << 3) | 2)


def cpu_seconds(pids):
    """What these processes have used, with all the children that they have waited for."""
    total = 0
    for pid in pids:
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            total += own_cpu_seconds(pid) + (int(fields[13]) + int(fields[14])) * TICK
        except OSError:
            continue
    return total


def private_megabytes(pids):
    """The sum of Pss_Anon."""
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss_Anon:")) * 1024 / 1e6


def name_of(pid):
    return Path(f"/proc/{pid}/comm").read_text().strip()
