"""The daemon on cgroup v2, with hyperthreads, two NUMA nodes and CPUs that come and go."""

from tests.support import cpu_list

CORES = [{0, 1}, {2, 3}, {4, 5}, {6, 7}]

SERVE = """
cat >agent.conf <<END
CONDOR_IDS = 64123.64123
EXECUTE = $PWD/execute
LOG = $PWD/log
SPOOL = $PWD/spool
RUNBENCHMARKS = false
END
agent serve 2>serve.log &
eventually grep -qs 'local jobs only' serve.log
offered() { agent status --json | grep -m1 '"TotalCpus"' | grep -q ": $1\\b"; }
"""


def test_the_daemon_confines_a_users_job_and_leaves_no_cgroup(guest):
    cpus, online, group = guest.sh(f"""{SERVE}
        cat >escape <<'END'
for procs in $(find $CGROUPS -name cgroup.procs); do echo $$ >$procs; done 2>/dev/null
taskset -c 0-7 sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status
nproc
cut -d: -f3 /proc/self/cgroup
END
        setpriv --reuid=65534 --regid=65534 --clear-groups agent run --cpus 2 -- sh escape
        agent stop >&2
        eventually no_agent_cgroups
    """).split()
    assert cpu_list(cpus) in CORES
    assert online == "2"
    assert "startd-" in group


def test_the_sites_scripts_do_not_share_the_agents_shelter(guest):
    cron = "export _CONDOR_STARTD_CRON_{JOBLIST=A,A_EXECUTABLE=$PWD/score,A_PERIOD=600}"
    scores = guest.sh(f"""
        mkfifo -m 666 go
        printf '#!/bin/sh\\ncd %s; : >up; read line <go; cat /proc/$$/oom_score_adj >seen\\n' $PWD >score
        chmod +x score
        {cron}
        {SERVE}
        keeper=$!
        eventually test -e up
        agent status --json >slots  # the daemon answers only once it is done with the script's start
        echo >go
        eventually test -s seen
        cat seen /proc/$keeper/oom_score_adj
        has_swept() {{ children=($(</proc/$keeper/task/$keeper/children)); ((${{#children[@]}} == 1)); }}
        eventually has_swept
        cat /proc/$children/oom_score_adj
        agent stop >&2
    """).split()
    assert scores == ["0", "-900", "-900"]


def test_jobs_follow_cpus_that_go_offline_and_come_back(guest):
    before, bystander, after, still, evicted = guest.sh(f"""{SERVE}
        switch() {{ for cpu in "${{@:2}}"; do echo $1 >/sys/devices/system/cpu/cpu$cpu/online; done; }}
        trap 'switch 1 {{1..7}}; end_jobs' EXIT
        start_job bystander 'exec sleep 600' --cpus 4
        start_job mover 'exec sleep 600' --cpus 2
        mover_run=$!
        before=$(cpus_of mover); echo $before; cpus_of bystander

        switch 0 ${{before/-/ }}
        eventually offered 6
        has_two() {{ [[ $(cpus_of mover) == [46]-[57] ]]; }}
        eventually has_two
        after=$(cpus_of mover); echo $after; cpus_of bystander

        switch 0 ${{after/-/ }}
        eventually test ! -e /proc/$(<mover.pid)
        wait $mover_run || true  # its slot is freed after its process has gone
        grep -c 'went offline' serve.log

        switch 1 {{1..7}}
        eventually offered 8
        agent run --cpus 4 --no-wait -- true
        kill -0 $(<bystander.pid)
        agent stop --fast >&2
    """).split()
    assert cpu_list(after) in CORES and after != before
    assert bystander == still
    assert int(evicted) > 0
