"""A pool job crosses to the other NUMA node with its memory. Only this suite's pool takes a guest."""

import pytest

from tests.support import wait_until
from tests.system.local_jobs import build_workload
from tests.vm.harness import PATIENCE, Guest
from tests.vm.test_crossing import MIB, PAGE_COUNTS

JOIN = """
/run/vm-run/busybox ip address add 192.0.2.3/24 dev eth0
/run/vm-run/busybox ip link set eth0 up
install -D -m 600 /exchange/node.token tokens.d/pool
mkdir /run/pids
printf '%s\\n' CONDOR_HOST=192.0.2.1 CONDOR_IDS=64123.64123 RUNBENCHMARKS=false SINGULARITY= DOCKER= \\
  STARTD_NAME=numa UID_DOMAIN=elsewhere.example SEC_TOKEN_SYSTEM_DIRECTORY=$PWD/tokens.d \\
  EXECUTE=$PWD/execute LOG=$PWD/log SPOOL=$PWD/spool STARTD_ATTRS=TestName >>agent.conf
setsid -f agent serve >/run/pids/serve.log 2>&1
"""


@pytest.fixture
def guest(pool, tmp_path_factory):
    """Two nodes of two CPUs."""
    booted = Guest(tmp_path_factory.mktemp("guest"), "--cores", "2", "--threads", "1", "--tap", "pool0")
    try:
        booted.install(build_workload(tmp_path_factory.mktemp("workload")))
        token = pool.tool("condor_token_create", "-identity", "condor@localhost").stdout
        (booted.folder / "node.token").write_text(token)
        booted.sh(f"""echo 'TestName = "{pool.name}"' >agent.conf\n{JOIN}""")
        yield booted
    finally:
        booted.close()


def test_a_pool_jobs_pages_arrive(pool, guest):
    def sh(script):
        return guest.sh(f"cd /run/pids\n{PAGE_COUNTS}\n{script}")

    # A job's own process id is that of its namespace, so the guest knows it by how long it sleeps.
    def start(name, seconds):
        job = pool.submit(
            script=f"exec /run/tests/bin/workload touch {MIB} {seconds}", request_memory=MIB + 8
        )
        job.wait_for("Execute", timeout=PATIENCE)
        sh(f"look() {{ pgrep -f 'touch {MIB} {seconds}' >{name}.pid; }}; eventually look")
        return job

    a, gap, b = start("a", 3601), start("gap", 3602), start("b", 3603)
    sh("eventually has_pages a 0; eventually has_pages b 1")
    gap.command("condor_rm")
    slots = ("-constraint", f'TestName == "{pool.name}" && PartitionableSlot && Cpus == 2')
    wait_until(lambda: pool.status(*slots), "two free CPUs", PATIENCE, interval=0.5)

    wide = pool.submit(script="sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status", request_cpus=2)
    other_node = {"0-1\n": 1, "2-3\n": 0}[wide.succeeds(PATIENCE)]
    sh(f"eventually has_pages a {other_node}; eventually has_pages b {other_node}")
    assert not a.events(*a.ENDS, "JobEvicted") and not b.events(*b.ENDS, "JobEvicted")
