"""The guard on cgroup v2, with hyperthreads and two NUMA nodes."""

import json

import pytest

from tests.support import BUILT, cpu_list

CORES = [{0, 1}, {2, 3}, {4, 5}, {6, 7}]
NODES = [{0, 1, 2, 3}, {4, 5, 6, 7}]
BOUND_OPENMP = "OMP_PROC_BIND=true OMP_THREAD_LIMIT=4 workload openmp go"

# As nobody, tries every way out, and then shows where it is.
TRY_TO_ESCAPE = """
cat >escape <<'END'
group=$CGROUPS$(cut -d: -f3 /proc/self/cgroup)
echo 0-7 >$group/cpuset.cpus
for procs in $(find $CGROUPS -name cgroup.procs); do echo $$ >$procs; done
taskset -c 0-7 sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status
echo $group
END
agent run --cpus 2 --report ad -- setpriv --reuid=65534 --regid=65534 --clear-groups sh escape
cat ad
eventually no_agent_cgroups
"""


def group_of_confined_job(output):
    cpus, group, report = output.splitlines()
    ad = json.loads(report)
    assert cpu_list(cpus) in CORES
    assert (ad["CpuEnforcement"], ad["AssignedCpuList"]) == ("cgroup2", cpus)
    return group.removeprefix("/sys/fs/cgroup")


def test_jobs_get_whole_cores_within_one_node(guest):
    pair, four, core = guest.sh("""
        start_job pair 'exec sleep 600' --cpus 2
        start_job four 'exec sleep 600' --cpus 4
        cpus_of pair; cpus_of four
        agent run -D COUNT_HYPERTHREAD_CPUS=false -- sh -c 'printf $AGENT_CPUS:; cat $ONLINE'
    """).split()
    assert cpu_list(pair) in CORES
    assert cpu_list(four) in NODES
    assert (core[:2], cpu_list(core[2:])) == ("1:", set(range(8)) - cpu_list(pair) - cpu_list(four))


def test_a_job_cannot_widen_or_leave_its_cpuset(guest):
    assert group_of_confined_job(guest.sh(TRY_TO_ESCAPE)).startswith("/startd-job-")


def test_from_a_busy_cgroup_jobs_go_beside_it_and_keep_its_limits(guest):
    *confined, limits = guest.sh(f"""
        session=$CGROUPS/session
        mkdir $session
        echo 500M >$session/memory.max; echo 300 >$session/pids.max; echo 4-7 >$session/cpuset.cpus
        (
          echo $BASHPID >$session/cgroup.procs
          {TRY_TO_ESCAPE}
          agent run -- sh -c 'cd $CGROUPS$(cut -d: -f3 /proc/self/cgroup)/..
                           echo $(cat memory.max pids.max cpuset.cpus)'
        )
        no_agent_cgroups; rmdir $session
    """).splitlines()
    assert group_of_confined_job("\n".join(confined)).startswith("/startd-limits-")
    assert limits == f"{500 << 20} 300 4-7"


def test_alone_in_a_container_it_steps_into_a_leaf_and_back(guest):
    output = guest.sh("""
        box=$CGROUPS/box
        mkdir $box
        enter() {
          echo $BASHPID >$box/cgroup.procs
          exec unshare -Cm sh -c 'umount $CGROUPS; mount -t cgroup2 none $CGROUPS; exec "$@"' - "$@"
        }
        (enter agent run -- cut -d- -f1,2 /proc/self/cgroup)
        echo "controllers: [$(<$box/cgroup.subtree_control)]"
        (enter sh -c 'agent --dump-ad --attributes CpuEnforcement; agent run -- cat /proc/self/cgroup; true')
        rmdir $box
    """)
    assert output.split() == [
        "0::/startd-job",
        "controllers:",
        "[]",
        "CpuEnforcement",
        "=",
        '"affinity"',
        "0::/",
    ]


def test_without_the_guard_a_move_would_kill_openmp(guest):
    """Shows that the next tests can fail."""
    output = guest.sh("""
        group=$CGROUPS/bare
        mkdir $group; echo 0 >$group/cpuset.cpus
        (echo $BASHPID >$group/cgroup.procs; OMP_PROC_BIND=true exec workload openmp go) >out 2>&1 &
        eventually grep -q ready out
        echo 2 >$group/cpuset.cpus; touch go
        wait $! || cat out
        rmdir $group
    """)
    assert "Thread creation failed" in output


@pytest.mark.parametrize("base_cgroup", ["startd-agent", ""])
def test_moved_jobs_are_unharmed(guest, base_cgroup):
    before, after, wide, *outputs = guest.sh(f"""
        echo 'BASE_CGROUP = {base_cgroup}' >agent.conf
        start_job node 'exec sleep 600' --cpus 4
        for job in a b; do
          start_job $job '{BOUND_OPENMP}; cat $ONLINE; exec sleep 600'
          eventually grep -q ready $job.out
        done
        echo $(cpus_of a),$(cpus_of b)
        start_job wide 'exec sleep 600' --cpus 2
        echo $(cpus_of a),$(cpus_of b); cpus_of wide
        touch go; eventually grep -qx '[0-9]' a.out; eventually grep -qx '[0-9]' b.out
        echo $(<a.out); echo $(<b.out)
    """).splitlines()
    assert cpu_list(before) not in CORES
    assert cpu_list(after) in CORES
    assert cpu_list(wide) in CORES
    assert cpu_list(after) | cpu_list(wide) in NODES
    assert all(output.startswith("ready 4 threads ran ") for output in outputs)
    assert {int(output.split()[-1]) for output in outputs} == cpu_list(after)


def test_lent_cpus_are_taken_back_without_harm(guest):
    lent, kept, other, output = guest.sh(f"""
        start_job a '{BOUND_OPENMP}' --cpus 2 -D LEND_IDLE_CPUS=true
        run=$!
        eventually grep -q ready a.out
        cpus_of a
        start_job b 'exec sleep 600' --cpus 6
        cpus_of a; cpus_of b
        touch go; wait $run; tail -1 a.out
    """).splitlines()
    assert (lent, output) == ("0-7", "4 threads ran")
    assert cpu_list(kept) == set(range(8)) - cpu_list(other)


def test_programs_count_only_the_jobs_cpus(guest):
    assert (
        guest.sh("""
        agent run --cpus 3 -D STARTER_NUM_THREADS_ENV_VARS=UNUSED -- sh -c '
          workload counts; python3 -Sc "import os; print(os.cpu_count())"
          grep -c ^processor /proc/cpuinfo; cat /sys/devices/system/cpu/possible'
    """)
        == "sysconf=3 hardware_concurrency=3 openmp=3\n3\n3\n0-7\n"
    )


def test_a_memory_overrun_ends_the_whole_job_with_its_peak(guest):
    ad = json.loads(
        guest.sh("""
        agent run --memory 40M --report ad -- sh -c 'workload touch 100 600; sleep 600' || [ $? = 137 ]
        no_agent_cgroups; cat ad
    """)
    )
    assert (ad["HoldReasonCode"], ad["MemoryUsage"]) == (34, 40)


def test_nothing_survives_even_if_all_our_processes_are_killed(guest):
    guest.sh("""
        start_job a 'setsid sleep 600 & echo $! >escaped; exec sleep 600' --cpus 8
        eventually test -s escaped
        watcher=$(awk '/^PPid/ {print $2}' /proc/$(<a.pid)/status)
        kill -STOP $watcher; kill -KILL $! $watcher
        agent run --cpus 8 -- true
        ! grep -qs 'State:.[RS]' /proc/$(<escaped)/status || exit 1
        no_agent_cgroups
    """)


def test_under_systemd_a_job_gets_a_scope_that_then_goes_away(systemd_guest):
    group = group_of_confined_job(systemd_guest.sh(TRY_TO_ESCAPE))
    assert group.startswith("/system.slice/startd-agent-jobs-")


def test_under_systemd_a_job_keeps_its_units_limits_and_ends_with_it(systemd_guest):
    assert (
        systemd_guest.sh("""
        echo 'cat $CGROUPS$(cut -d: -f3 /proc/self/cgroup)/../memory.max >out; exec sleep 600' >job
        systemd-run -q --unit=batch -p MemoryMax=300M --same-dir -E CGROUPS -E PATH \\
          -E CONDOR_CONFIG -E _CONDOR_RUN bash -c 'agent run -- sh job; true'
        eventually test -s out
        systemctl kill -s KILL batch
        eventually no_agent_cgroups
        cat out
    """)
        == f"{300 << 20}\n"
    )


@pytest.mark.parametrize(("kind", "cases"), [("guest", "[kernel]"), ("systemd_guest", "a job outlives*")])
def test_the_supervisors_unit_tests_pass_on_cgroup_v2(request, kind, cases):
    program = BUILT.with_name("unit-supervisor")
    if not program.exists():
        pytest.skip("the unit tests are not built")
    guest = request.getfixturevalue(kind)
    guest.install(program)
    output = guest.sh(f"unit-supervisor '{cases}'; eventually no_agent_cgroups")
    assert "All tests passed" in output
    assert "skipped" not in output
