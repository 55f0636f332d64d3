"""Jobs of a real pool on cgroup v2, with hyperthreads."""

import os
from pathlib import Path

import pytest

from tests.support import ROOT, cpu_list

POOL_ROOT = Path(os.environ.get("CONDOR_ROOT", "/var/cache/condor-debian13"))

# Two jobs get a core each, and then have to share one, since a local job wants a whole core.
SCRIPT = """
source /exchange/prelude.sh
source "$1/node.sh"
start_node agent RESERVED_CPU_LIST=4-7
submit 2 <<END
show() { taskset -c 0-7 sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status; }
for procs in \\$(find /sys/fs/cgroup -name cgroup.procs); do echo \\$\\$ >\\$procs; done 2>/dev/null
setsid sleep 6002 &
show; getconf _NPROCESSORS_ONLN
touch $POOL_DIR/signs/\\$_CONDOR_SLOT
until [ -e $POOL_DIR/signs/moved ]; do sleep 1; done
until grep -q "^AssignedCpuList = .\\$(show).\\$" .machine.ad; do sleep 1; done
show
END
both_run() { [[ -e $POOL_DIR/signs/slot1_1 && -e $POOL_DIR/signs/slot1_2 ]]; }
eventually both_run
node run --cpus 2 -- sh -c 'echo $AGENT_CPU_LIST; touch $POOL_DIR/signs/moved
                            until [ -s out.0 -a -s out.1 ]; do sleep 1; done'
wait_for_jobs
cat out.0 out.1
node stop
eventually no_agent_cgroups
pgrep -fc 'sleep 6002' || true
"""


def test_pool_jobs_are_confined_moved_and_cleaned_up(guest):
    if not (POOL_ROOT / ".ready").exists():
        pytest.skip("needs HTCondor: run tests/pool/condor-pool install")
    (guest.folder / "pool.sh").write_text(f"mkdir -m 777 $POOL_DIR/signs\n{SCRIPT}")
    folder = ROOT / "tests/pool"
    local, *jobs, survivors = guest.sh(
        f"{folder}/condor-pool run -- bash -e /exchange/pool.sh {folder}"
    ).split()
    (start_a, count_a, end_a), (start_b, count_b, end_b) = jobs[:3], jobs[3:]
    assert {int(start_a) // 2, int(start_b) // 2} == {0, 1}
    assert (count_a, count_b, survivors) == ("1", "1", "0")
    assert cpu_list(local) | {int(end_a), int(end_b)} == {0, 1, 2, 3}
