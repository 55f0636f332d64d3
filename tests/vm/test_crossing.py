"""A one-CPU job crosses to the other NUMA node for a wide job, and its pages follow."""

import pytest

from tests.support import cpu_list
from tests.vm.test_daemon import SERVE

NODES = [{0, 1, 2, 3}, {4, 5, 6, 7}]
AS_USER = "setpriv --reuid=65534 --regid=65534 --clear-groups"
MIB = 96

# Each takes a job's name and a node.
PAGE_COUNTS = f"""
mib_on() {{
  awk -v key=N$2= '/anon=/ {{ for (i = 3; i <= NF; i++) if (index($i, key) == 1) n += substr($i, 4) }}
    END {{ print int(n / 256) }}' /proc/$(<$1.pid)/numa_maps
}}
has_pages() {{ (($(mib_on $1 $2) >= {MIB})); }}
"""
# The jobs sleep, so the kernel's own NUMA balancing moves nothing of theirs.
ONE_JOB_ON_EACH_NODE = f"""{PAGE_COUNTS}
start() {{
  $AS agent run "${{@:3}}" -- sh -c "echo \\$\\$ >$1.pid; exec $2" 2>>runs.log &
  eventually test -s $1.pid
}}
start a 'workload touch {MIB} 600' --memory $MEMORY
start gap 'sleep 600'; gap=$!
start b 'workload touch {MIB} 600' --memory $MEMORY
kill $(<gap.pid); wait $gap || true
eventually has_pages a 0
eventually has_pages b 1
wide=$($AS agent run --cpus 4 -- sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)
"""


@pytest.mark.parametrize("daemon, user", [(False, ""), (False, AS_USER), (True, ""), (True, AS_USER)],
                         ids=["root", "user", "daemon-root", "daemon-user"])  # fmt: skip
def test_the_pages_arrive(guest, daemon, user):
    wide, a, b, left = guest.sh(f"""{SERVE if daemon else ""}
        AS='{user}' MEMORY={MIB + 8}M
        {ONE_JOB_ON_EACH_NODE}
        emptied=$((${{wide:0:1}} / 4))
        eventually has_pages a $((1 - emptied))
        eventually has_pages b $((1 - emptied))
        echo $wide; cpus_of a; cpus_of b
        echo $(($(mib_on a $emptied) + $(mib_on b $emptied)))
        ! grep 'stays on another' runs.log {"serve.log" if daemon else ""} >&2 || false
        kill $(<a.pid) $(<b.pid)
        {"agent stop" if daemon else ""}
    """).split()
    assert cpu_list(wide) in NODES
    assert not (cpu_list(a) | cpu_list(b)) & cpu_list(wide)
    assert left == "0"


def test_no_job_crosses_to_a_node_without_the_memory(guest):
    wide, a, b = guest.sh(f"""
        AS='' MEMORY=600M
        {ONE_JOB_ON_EACH_NODE}
        echo $wide; cpus_of a; cpus_of b
    """).split()
    assert cpu_list(wide) not in NODES
    assert cpu_list(a) < NODES[0] and cpu_list(b) < NODES[1]
