"""A shortage of memory on cgroup v2, a BASE_CGROUP that has to be made, and a job's own groups."""

import json

import pytest

from tests.support import cpu_list
from tests.vm.test_daemon import CORES, SERVE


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


# A user's job under the daemon. `own` is its group, and `top` the highest that it may write to.
PILOT = f"""{SERVE}
cat >prologue <<'END'
set -e
own=$CGROUPS$(cut -d: -f3 /proc/self/cgroup); top=${{own%/*}}
inside() {{ sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$@"; }}
END
chmod 777 .
pilot() {{
  setpriv --reuid=65534 --regid=65534 --clear-groups agent run --cpus 2 --memory 200M --report $1.ad \\
    -- bash -c ". ./prologue; $2"
}}
"""


def test_a_job_divides_its_slot_into_groups_but_cannot_leave_its_limits(guest):
    output = guest.sh(f"""{PILOT}
        pilot divides '
          cat $own/memory.max
          mkdir $own/below $top/beside
          echo 30M >$top/beside/memory.max
          inside $top/beside workload touch 60 0 || echo payload $?
          echo max >$top/beside/memory.max; echo 0-7 >$top/beside/cpuset.cpus
          inside $top/beside sh -c "echo \\$\\$ >large.pid; exec workload touch 90 600" || true
          cat $top/beside/cpuset.cpus.effective
          for file in $own/memory.max $top/memory.max $top/../memory.max $top/../cgroup.procs; do
            test ! -w $file
          done
          ls $top/.. 2>/dev/null || echo hidden
          cd $top/beside
          while mkdir $(printf %0250d 0) 2>/dev/null; do cd -P $(printf %0250d 0); done
          setsid sleep 600 & echo $! >cgroup.procs; echo 1 >cgroup.freeze
          echo $!' >out &
        # The memory stays until a sample has seen it.
        is_measured() {{ agent status --json >slots; grep -Eq '"MemoryUsage": (9[0-9]|[0-9]{{3}})' slots; }}
        eventually test -s large.pid
        PAUSE=1 eventually is_measured
        kill $(<large.pid); wait $!
        test ! -e /proc/$(tail -n 1 out)/cwd
        head -n -1 out
        pilot overruns 'mkdir $top/beside; inside $top/beside workload touch 300 0' || true
        cat divides.ad overruns.ad
        agent stop >&2
        eventually no_agent_cgroups
    """)
    limit, payload, cpus, listing, *ads = output.splitlines()
    divides, overruns = map(json.loads, ads)
    assert (limit, payload, listing) == (str(200 << 20), "payload 137", "hidden")
    assert cpu_list(cpus) in CORES
    assert divides["ExitCode"] == 0 and divides["MemoryUsage"] >= 90
    assert overruns["HoldReasonCode"] == 34
