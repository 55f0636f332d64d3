"""Pool jobs that bind threads or start containers, and two agents on one host."""

import os
import signal

import pytest

from tests.pool import faults
from tests.support import cpu_list, wait_until

CPUS = os.sched_getaffinity(0)
SHOW_CPUS = "sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status"
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


def test_a_job_binds_and_nests_a_container_also_while_the_daemon_is_away(pool):
    node = pool.start_agent()
    job = pool.submit(
        'environment = "MKL_DYNAMIC=true"',
        script=f"""
            mkfifo go; touch waiting; read line <go
            for cpu in {" ".join(map(str, CPUS))}; do taskset -c $cpu {SHOW_CPUS}; done | sort -u >seen
            taskset -c 9999 true 2>/dev/null || echo refused
            unshare -Urpfmn --mount-proc sh -c 'mount -t sysfs sysfs /sys && ls -d /proc/[0-9]*' >processes
            [ $(cat processes) = /proc/1 ] && [ $(cat seen) = $AGENT_CPU_LIST ] && getconf _NPROCESSORS_ONLN
            echo $MKL_DYNAMIC $OMPI_MCA_hwloc_base_use_hwthreads_as_cpus; touch done
        """,
    )
    job.wait_for("Execute")
    (waiting,) = wait_until(lambda: list(node.execute.glob("*/waiting")), "the job")
    with faults.agent_stopped(node, signal.SIGKILL):
        waiting.with_name("go").write_text("\n")
        wait_until(waiting.with_name("done").exists, "the job's calls to be answered")
    assert job.succeeds() == "refused\n1\ntrue 1\n"


def test_two_agents_keep_apart(pool):
    nodes = [pool.start_agent(NUM_CPUS=1) for _ in range(2)]

    def cpus_of_a_job_on(node):
        pool.submit(script=f"{SHOW_CPUS} >draft; mv draft cpus; exec sleep 600", on=node)
        return cpu_list(wait_until(lambda: list(node.execute.glob("*/cpus")), "a job")[0].read_text())

    # In turn: an agent waits only 0.1 s for another that is choosing, and leaves a shared CPU afterwards.
    first, second = map(cpus_of_a_job_on, nodes)
    assert first != second
