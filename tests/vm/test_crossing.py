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
# Takes the arguments of two workloads.
ONE_JOB_ON_EACH_NODE = f"""{PAGE_COUNTS}
mkdir -m 777 files
start() {{
  $AS agent run "${{@:3}}" -- sh -c "echo \\$\\$ >$1.pid; exec $2" >$1.out 2>>runs.log &
  eventually test -s $1.pid
}}
one_on_each_node() {{
  start a "workload $1" --memory $MEMORY; a=$!
  start gap 'sleep 600'; gap=$!
  start b "workload $2" --memory $MEMORY; b=$!
  kill $(<gap.pid); wait $gap || true
  eventually has_pages a 0
  eventually has_pages b 1
}}
run_wide() {{ $AS agent run --cpus 4 -- sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status; }}
"""


def cross(guest, workload, then, daemon=False, user=""):
    """Returns the words that `then` prints, once the pages have arrived."""
    wide, a, b, left, *words = guest.sh(f"""{SERVE if daemon else ""}
        AS='{user}' MEMORY={MIB + 32}M
        {ONE_JOB_ON_EACH_NODE}
        one_on_each_node "{workload}" "{workload}"
        wide=$(run_wide)
        emptied=$((${{wide:0:1}} / 4))
        eventually has_pages a $((1 - emptied))
        eventually has_pages b $((1 - emptied))
        echo $wide; cpus_of a; cpus_of b
        echo $(($(mib_on a $emptied) + $(mib_on b $emptied)))
        ! grep 'stays on another' runs.log {"serve.log" if daemon else ""} >&2 || false
        {then}
        {"agent stop >&2" if daemon else ""}
    """).split()
    assert cpu_list(wide) in NODES
    assert not (cpu_list(a) | cpu_list(b)) & cpu_list(wide)
    assert left == "0"
    return words


# The jobs sleep, so the kernel's own NUMA balancing moves nothing of theirs.
def test_the_pages_arrive_and_a_files_stay(guest):
    then = """for job in a b; do grep files/ /proc/$(<$job.pid)/numa_maps | grep -o 'N[01]='; done
        kill $(<a.pid) $(<b.pid)"""
    assert cross(guest, rf"map 8 files/\$\$ touch {MIB} 600", then, user=AS_USER) == ["N0=", "N1="]


def test_a_job_that_computes_meanwhile_is_unharmed(guest):
    then = "touch done; wait $a; wait $b; cat a.out b.out"
    assert cross(guest, f"verify {MIB} done", then, daemon=True) == ["intact", "intact"]


@pytest.mark.parametrize(
    "memory, first, second",
    [("600M", "", ""), ("256M", "prefer 0", "map 96 files/b")],
    ids=["no-room", "policy-and-mapped-file"],
)
def test_neither_job_crosses(guest, memory, first, second):
    wide, a, b = guest.sh(f"""
        AS='' MEMORY={memory}
        {ONE_JOB_ON_EACH_NODE}
        one_on_each_node '{first} touch {MIB} 600' '{second} touch {MIB} 600'
        # Each counts as portable in the ledger until it has been sampled.
        none_is_portable() {{ ! grep -qs 'portable_mib 3' run/local-0/ledger; }}
        {"eventually none_is_portable" if first else ""}
        run_wide; cpus_of a; cpus_of b
    """).split()
    assert cpu_list(wide) not in NODES
    assert cpu_list(a) < NODES[0] and cpu_list(b) < NODES[1]
