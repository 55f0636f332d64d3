"""What is set on the shipped systemd unit holds for the jobs. A user's `agent run` is the job."""

import pytest

from tests.support import ROOT

UNIT = (ROOT / "packaging/startd-agent.service.in").read_text().replace("@bindir@", "/run/tests/bin")
PRELUDE = f"""
PAUSE=0.5
printf '%s\\n' CONDOR_IDS=64123.64123 RUNBENCHMARKS=false POLLING_INTERVAL=2 \\
  EXECUTE=$PWD/execute LOG=$PWD/log SPOOL=$PWD/spool >agent.conf
cat >/run/systemd/system/node.service <<'END'
{UNIT}
END
start_node() {{
  printf '%s\\n' [Service] "Environment=CONDOR_CONFIG=$CONDOR_CONFIG _CONDOR_RUN=$_CONDOR_RUN" "$@" \\
    >>/run/systemd/system/node.service
  systemctl daemon-reload
  systemctl start node
}}
remove_node() {{
  systemctl stop node
  rm -rf /run/systemd/system/node.service /run/systemd/system.control/node.service.d
  end_jobs
}}
trap '(($? == 0)) || journalctl -n 30 -o cat >&2; remove_node' EXIT
user='setpriv --reuid=65534 --regid=65534 --clear-groups'
hold() {{
  $user agent run "${{@:2}}" -- sh -c "echo \\$\\$ >$1.pid; exec sleep 600" &
  eventually test -s $1.pid
}}
group_of() {{ echo $CGROUPS$(grep -o '/.*startd-job-[^/]*' /proc/$(<$1.pid)/cgroup); }}
above() {{ [[ $(<$(group_of $1)/../$2) == "$3" ]]; }}
offers() {{ agent status --json >status; grep -q "\\"$1\\": $2\\b" status; }}
"""


@pytest.fixture
def sh(systemd_guest):
    return lambda script: systemd_guest.sh(PRELUDE + script)


def test_limits_follow_the_unit_and_all_jobs_share_them_across_restarts(sh):
    log = sh("""
        start_node MemoryMax=120M AllowedCPUs=0-1 CPUWeight=17 IOWeight=23 TasksMax=400
        hold old --memory 32M
        offers TotalMemory 120
        above old memory.max $((120 << 20)); above old cpu.weight 17; above old pids.max 400
        above old io.weight 'default 23'

        systemctl set-property --runtime node MemoryMax=700M AllowedCPUs=0-3 CPUQuota=300%
        eventually offers TotalMemory 700
        eventually offers TotalCpus 3
        # Another process than the daemon copies them to the jobs, one after another.
        eventually above old cpu.max '300000 100000'
        eventually above old memory.max $((700 << 20))
        $user agent run --cpus 2 --memory 200M -- workload touch 130 0

        systemctl restart node
        hold new --memory 100M
        [[ $(dirname $(group_of old)) == $(dirname $(group_of new)) ]]
        above new memory.max $((700 << 20))

        systemctl set-property --runtime node AllowedCPUs=7 CPUQuota=
        eventually grep 'no other is free' log/AgentLog
        eventually grep -q 'now has CPUs 7$' log/AgentLog
    """)
    assert "were taken from the agent" in log


def test_address_and_device_rules_reach_jobs_and_can_be_lifted(sh):
    assert sh("""
        rm -f /dev/spare; mknod -m 666 /dev/spare c 1 11
        cat >try <<'END'
echo 2>/dev/null >/dev/udp/127.0.0.1/9 && printf sends, || printf mute,
true 2>/dev/null >/dev/spare && echo opens || echo barred
END
        start_node IPAddressDeny=any DevicePolicy=closed
        $user agent run -- bash try
        systemctl set-property --runtime node IPAddressAllow=127.0.0.1 'DeviceAllow=/dev/kmsg w'
        systemctl reload node
        eventually eval 'systemctl show "startd-agent-jobs-*" -P DeviceAllow | grep -q kmsg'
        $user agent run -- bash try
        sed -i /^DevicePolicy/d /run/systemd/system/node.service
        rm -r /dev/spare /run/systemd/system.control/node.service.d
        systemctl daemon-reload
        eventually eval '! systemctl show "startd-agent-jobs-*" -P IPAddressAllow | grep -q 127'
        $user agent run -- bash try
    """).split() == ["mute,barred", "sends,opens", "mute,barred"]


def test_cpu_affinity_holds_through_a_reset_by_the_kernel_and_for_unpinned_jobs(sh):
    assert sh("""
        echo 'ASSIGN_CPU_AFFINITY = false' >>agent.conf
        start_node CPUAffinity=4-7 Delegate=
        systemctl set-property --runtime node AllowedCPUs=0-6
        eventually offers TotalCpus 3
        hold job
        cpus_of job
        systemctl set-property --runtime node AllowedCPUs=0-7
        eventually offers TotalCpus 4

        systemctl set-property --runtime node AllowedCPUs=0-6
        eventually above job cpuset.cpus 0-6
        systemctl set-property --runtime node AllowedCPUs=
        systemctl restart node
        above job cpuset.cpus.effective 0-7
    """).split() == ["4-6"]


@pytest.mark.parametrize("base_cgroup", ["htcondor", "/site"])
def test_a_stop_ends_the_jobs_of_a_daemon_that_cannot_start(sh, base_cgroup):
    sh(f"""
        echo 'BASE_CGROUP = {base_cgroup}' >>agent.conf
        start_node
        hold job
        echo 'NUM_CPUS = (' >>agent.conf
        ! systemctl restart node || exit 1
        eventually eval '(($(systemctl show -P NRestarts node) > 0))'
        kill -0 $(<job.pid)
        systemctl stop node
        eventually test ! -e /proc/$(<job.pid)
        eventually no_agent_cgroups
        [[ ! -d $CGROUPS/site ]] || rmdir $CGROUPS/site
    """)


def test_the_soft_policy_protects_up_to_the_root_and_tidies_up(sh):
    assert (
        sh("""
        echo 'CGROUP_MEMORY_LIMIT_POLICY = soft' >>agent.conf
        start_node
        slice() { [[ $(<$CGROUPS/system.slice/memory.low) == $(($1 << 20)) ]]; }
        hold a --memory 128M; hold b --memory 256M
        above a memory.low $((384 << 20)); slice 384
        systemctl daemon-reload
        eventually slice 384
        kill $(<a.pid); eventually slice 256
        kill $(<b.pid); eventually slice 0
    """)
        == ""
    )
