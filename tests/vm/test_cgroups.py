"""A shortage of memory on cgroup v2, and a BASE_CGROUP that has to be made."""

import pytest


@pytest.mark.parametrize(
    "knob", ["CGROUP_MEMORY_LIMIT_POLICY=hard", "CGROUP_MEMORY_LIMIT_POLICY=none", "BASE_CGROUP="]
)
def test_a_child_that_is_killed_in_a_full_container_fails_its_job_alone(guest, knob):
    said = guest.sh(f"""
        printf '%s\\n' MEMORY=2000 {knob} >agent.conf
        box=$CGROUPS/box
        mkdir -p $box/shell; echo 200M >$box/memory.max
        echo +cpuset +memory >$box/cgroup.subtree_control
        (
          echo $BASHPID >$box/shell/cgroup.procs
          start_job neighbour 'until [ -e go ]; do sleep 1; done' --memory 100M
          agent run --memory 1G -- sh -c 'workload touch 400 0; sleep 100' 2>&1 || echo status $?
          touch go; wait $!
        )
        eventually rmdir $box/shell $box
    """)
    assert "short of memory" in said
    assert said.endswith("status 137\n")


def test_a_missing_base_cgroup_is_made(guest):
    group = guest.sh("""
        agent run -D BASE_CGROUP=/site/batch -- cat /proc/self/cgroup
        rmdir $CGROUPS/site/batch $CGROUPS/site
    """)
    assert group.startswith("0::/site/batch/startd-job-")
