"""Real programs in slots that do not start at CPU 0: MPI, thread binders and container runtimes."""

import os
import shutil

import pytest

from tests.support import cpu_list

# `slot N COMMAND` runs it as nobody under root's guard, while a neighbour holds CPUs 0-3.
SECOND_SOCKET = """
as_nobody='setpriv --reuid=65534 --regid=65534 --clear-groups env HOME=/tmp'
slot() { agent run --cpus "$1" -- $as_nobody "${@:2}"; }
show='sed -n s/^Cpus_allowed_list:.//p /proc/self/status'
start_job neighbour 'exec sleep 600' --cpus 4
"""


def need(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


@pytest.mark.parametrize("base_cgroup", ["startd-agent", ""])
def test_a_program_binds_threads_wherever_its_slot_lies(guest, base_cgroup):
    output = guest.sh(f"""
        echo 'BASE_CGROUP = {base_cgroup}' >agent.conf
        {SECOND_SOCKET}
        cat >binder <<END
          taskset -c 0-3 $show; taskset -c 0-7 $show; taskset -c 6 $show
          taskset -c 999 true || echo refused
          echo \\$(workload bind 0 1 2 3)
          echo \\$(unshare -Urpf workload bind 3 2)
END
        slot 4 sh binder
    """)
    *masks, threads, in_a_container = output.splitlines()
    assert masks == ["4-7", "4-7", "6", "refused"]
    assert sorted(threads.split()) == ["4", "5", "6", "7"]
    assert in_a_container.split() == threads.split()[:1:-1]


def test_without_root_bound_threads_are_brought_into_the_slot(guest):
    guest.sh(f"""
        {SECOND_SOCKET}
        $as_nobody agent run --cpus 2 -- sh -c 'for cpu in 0 1; do
          taskset -c $cpu sh -c "echo \\$\\$ >$cpu.pid; exec sleep 600" & done; wait' &
        eventually test -s 0.pid -a -s 1.pid
        are_apart_in_slot() {{ [[ $(cpus_of 0)$(cpus_of 1) == @(45|54) ]]; }}
        eventually are_apart_in_slot
    """)


def test_a_moved_job_can_still_bind_to_the_cpu_that_it_had(guest):
    output = guest.sh(f"""
        {SECOND_SOCKET}
        mkfifo a.go b.go
        for job in a b; do
          start_job $job "read go <$job.go; workload bind \\$AGENT_CPU_LIST; exec sleep 600"
        done
        echo $(cpus_of a),$(cpus_of b)
        start_job wide 'exec sleep 600' --cpus 2
        echo $(cpus_of a),$(cpus_of b)
        for job in a b; do echo >$job.go; eventually test -s $job.out; done
        echo $(<a.out),$(<b.out)
    """)
    before, after, bound = output.split()
    assert cpu_list(before) != cpu_list(after)
    assert bound == after


# MPIRUN names further launchers, such as that of another major version of Open MPI.
@pytest.mark.parametrize("mpirun", ["mpirun.openmpi", "mpirun.mpich", *os.environ.get("MPIRUN", "").split()])
def test_mpirun_starts_a_rank_for_each_hyperthread(guest, mpirun):
    need(mpirun)
    output = guest.sh(f"{SECOND_SOCKET}\nslot 4 {mpirun} -n 4 --bind-to core $show")
    assert sorted(output.split()) == ["4-5", "4-5", "6-7", "6-7"]


def test_a_jobs_container_mounts_its_own_proc_and_sys(guest):
    need("bwrap")
    output = guest.sh(f"""
        {SECOND_SOCKET}
        cat >job <<'END'
          unshare -Urpfmn --mount-proc sh -c 'mount -t sysfs sysfs /sys && echo mounted'
          bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev sh -c 'workload counts; workload bind 0'
          grep -c ^processor /proc/cpuinfo
          ls /proc/fs/nfsd || echo closed
          workload listen && echo listened
END
        slot 2 sh job
        # The guest must refuse where every /proc has a cover, or the above shows nothing.
        unshare -m sh -c "mount --bind job /proc/cpuinfo; $as_nobody unshare -Urpfm --mount-proc true" ||
          echo refused
    """)
    counts = "sysconf=2 hardware_concurrency=2 openmp=2"
    assert output.splitlines() == ["mounted", counts, "4", "2", "closed", "listened", "refused"]


def test_roots_job_mounts_for_the_whole_machine_but_keeps_its_view_to_itself(guest):
    output = guest.sh("""
        mkdir disk
        unshare -m --propagation shared sh -c '
          agent run -- sh -c "mount -t tmpfs none disk; cat $ONLINE >disk/seen"
          cat disk/seen $ONLINE; grep -c ^processor /proc/cpuinfo'
    """)
    assert output.split() == ["0", "0-7", "8"]


def test_agents_that_share_no_file_or_network_keep_apart(guest):
    output = guest.sh(f"""
        {SECOND_SOCKET}
        echo 'NUM_CPUS = 2' >pilot.conf
        for knob in EXECUTE LOG SPOOL; do echo "$knob = $PWD/pilot/$knob" >>pilot.conf; done
        pilot="$as_nobody CONDOR_CONFIG=$PWD/pilot.conf _CONDOR_RUN=$PWD/pilot/run agent"
        unshare -n $pilot serve 2>pilot.log &
        eventually grep -q 'to local jobs only' pilot.log
        $pilot run --cpus 2 -- sh -c 'echo $$ >pilot.pid; exec sleep 600' &
        eventually test -s pilot.pid
        start_job other 'exec sleep 600' --cpus 2
        cpus_of neighbour; cpus_of pilot; cpus_of other
        # The host is full now. The job that has to share moves once there is room.
        _CONDOR_RUN=$PWD/late start_job late 'exec sleep 600'
        if [[ $(cpus_of late) == [0-3] ]]; then ended=other; else ended=neighbour; fi
        freed=$(cpus_of $ended)
        kill $(<$ended.pid)
        has_moved() {{ [[ $(cpus_of late) == [$freed] ]]; }}
        eventually has_moved
    """)
    assert output.split() == ["0-3", "4-5", "6-7"]
