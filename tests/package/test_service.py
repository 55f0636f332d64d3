"""The DEB's life under real systemd, in a guest that has joined the pool. The last test purges it."""

import re
import shutil

import pytest

from tests.package.commands import run
from tests.support import wait_until
from tests.vm.harness import PATIENCE, Guest

# Each emulated CPU costs time. tests/vm has the cases that need more of them.
SHAPE = ["--sockets", "1", "--cores", "2", "--threads", "1"]

# As an administrator's shell has it: the installed program, and the package's own configuration.
PRELUDE = """
unset CONDOR_CONFIG _CONDOR_RUN; PATH=/usr/sbin:/usr/bin PAUSE=1
main_pid() { systemctl show -P MainPID startd-agent; }
logged() { journalctl -u startd-agent -o cat | grep -- "$1"; }
trap '(($? == 0)) || journalctl -n 40 -o cat >&2; end_jobs' EXIT
"""
MACHINE = """
mkfifo -m 666 /run/gate
hostname node1
/run/vm-run/busybox ip address add 192.0.2.2/24 dev eth0
/run/vm-run/busybox ip link set eth0 up
"""
WAITING_JOB = "echo started; read -r line </run/gate; cat /sys/devices/system/cpu/online"


def make_later_release(deb, folder, target):
    run("dpkg-deb", "--raw-extract", deb, folder)
    control = folder / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+1", control.read_text()))
    run("dpkg-deb", "--build", "-Znone", folder, target)


@pytest.fixture(scope="module")
def node(deb, libraries, module_pool, tmp_path_factory):
    """Runs a script on a clean machine that has been through the steps of docs/admin/pool.md."""
    guest = Guest(tmp_path_factory.mktemp("guest"), *SHAPE, "--tap", "pool0", systemd=True)
    shutil.copytree(libraries, guest.folder / "libraries")
    shutil.copy(deb, guest.folder / "first.deb")
    make_later_release(deb, tmp_path_factory.mktemp("later"), guest.folder / "later.deb")
    limits = ["-authz", "ADVERTISE_STARTD", "-authz", "ADVERTISE_MASTER"]
    token = module_pool.tool("condor_token_create", "-identity", "condor@localhost", *limits).stdout
    (guest.folder / "node.token").write_text(token)

    def sh(script):
        return guest.sh(PRELUDE + script)

    try:
        sh(MACHINE)
        sh("dpkg -i /exchange/libraries/*.deb /exchange/first.deb")
        sh(f"""
            [[ $(systemctl is-active startd-agent) == inactive ]]
            echo 'CONDOR_HOST = 192.0.2.1' >>/etc/startd-agent/agent.conf
            printf '%s\\n' 'TestName = "{module_pool.name}"' 'STARTD_ATTRS = TestName' \\
              'RUNBENCHMARKS = false' 'MODIFY_REQUEST_EXPR_REQUESTMEMORY = RequestMemory' \\
              >>/etc/startd-agent/agent.conf
            install -D -m 600 /exchange/node.token /etc/condor/tokens.d/pool
            systemctl enable --now startd-agent
        """)
        yield sh
    finally:
        guest.close()


def start_waiting_job(pool):
    job = pool.submit(script=WAITING_JOB)
    job.wait_for("Execute", timeout=PATIENCE)
    return job


def test_three_steps_make_a_sound_node(node, module_pool):
    report = node("agent doctor")
    assert "warn" not in report
    assert "the daemon runs as condor" in report
    # The ad of a container that another test has killed may still be there.
    ours = ("-constraint", f'TestName == "{module_pool.name}"')
    slot = wait_until(lambda: module_pool.status(*ours), "the node's ad", interval=0.2)[0]
    assert (slot["Name"], slot["Cpus"], slot["CpuEnforcement"]) == ("slot1@node1", 2, "cgroup2")


def test_a_pool_job_is_pinned_but_not_restricted(node, module_pool):
    script = """
        group=$(cut -d: -f3 /proc/self/cgroup); echo $group
        echo 0-1 >/sys/fs/cgroup$group/cpuset.cpus; cat /sys/fs/cgroup$group/cpuset.cpus.effective
        taskset -c 0-1 sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status
        id -un
        findmnt -no OPTIONS -T /etc | tail -n 1 | cut -d, -f1
        unshare --user --map-root-user --mount id -un
        ulimit -n
        grep -h CapBnd /proc/self/status | cut -f2
    """
    job = module_pool.submit(script=script)
    group, cpuset, cpus, user, etc, in_container, files, bounds = job.succeeds(PATIENCE).split()
    assert cpus == cpuset and cpus in ("0", "1")
    assert (user, etc, in_container) == ("nobody", "rw", "root")
    assert int(files) >= 32768
    of_systemd, of_daemon = node("""
        grep CapBnd /proc/1/status | cut -f2
        for pid in $(</proc/$(main_pid)/task/$(main_pid)/children); do
          [[ $(cat /proc/$pid/comm || true) != agent ]] || grep CapBnd /proc/$pid/status | cut -f2
        done
    """).split()
    assert bounds == of_systemd != of_daemon
    assert group.startswith("/system.slice/startd-agent-jobs-")
    assert re.search(rf"slot1_\d+\b.* {job.id}\b", node(f"logged {job.id}"))


def test_a_pool_job_is_held_to_its_memory(node, module_pool):
    job = module_pool.submit(script="dd if=/dev/zero of=/dev/null bs=200M count=1", request_memory=16)
    assert job.wait(PATIENCE).get("HoldReasonCode") == 34


def test_jobs_outlive_a_reload_a_restart_an_upgrade_and_a_crash(node, module_pool):
    job = start_waiting_job(module_pool)
    main_pids, local_cpus = node("""
        start_job local 'exec sleep 900'
        echo 'RESERVED_MEMORY = 77' >>/etc/startd-agent/agent.conf
        pids=$(main_pid)
        systemctl reload startd-agent; pids+=,$(main_pid)
        systemctl restart startd-agent; pids+=,$(main_pid)
        dpkg -i /exchange/later.deb >&2; pids+=,$(main_pid)
        old=$(main_pid); kill -KILL $old
        eventually eval '[[ $(main_pid) != @(0|$old) ]] && systemctl is-active -q startd-agent'
        [[ $(agent config RESERVED_MEMORY) == 77 ]]
        systemctl is-enabled -q startd-agent
        agent status | grep '^2 jobs' >&2
        echo $pids,$(main_pid) $(cpus_of local)
        echo >/run/gate
    """).split()
    first, reloaded, *others = main_pids.split(",")
    assert first == reloaded
    assert len({first, *others}) == 4

    started, cpus = job.succeeds(PATIENCE).split()
    assert (started, cpus) == ("started", job.history()["AssignedCpuList"])
    assert {cpus, local_cpus} == {"0", "1"}
    assert len(job.events("Execute", "JobDisconnected", "JobEvicted")) == 1
    assert job.id in node("agent history")


def test_an_upgrade_keeps_a_daemon_whose_successor_could_not_start(node):
    said = node("""
        before=$(main_pid)
        echo 'NUM_CPUS = (' >>/etc/startd-agent/agent.conf
        dpkg -i /exchange/later.deb 2>&1
        sed -i '$d' /etc/startd-agent/agent.conf
        [[ $(main_pid) == $before ]]
        agent status >&2
    """)
    assert "NUM_CPUS" in said
    assert "the old daemon keeps running" in said


def test_a_stop_sends_the_job_back_and_a_taken_port_is_explained(node, module_pool):
    job = start_waiting_job(module_pool)
    explanation = node("""
        systemctl stop startd-agent
        [[ $(systemctl is-active startd-agent) == inactive ]]
        eventually no_agent_cgroups

        systemd-socket-activate --accept --listen 0.0.0.0:9618 true 2>rival &
        eventually grep -q Listening rival
        ! systemctl start startd-agent || exit 1
        eventually logged 'cannot listen'
        kill $!
        echo >/run/gate  # waits until systemd has tried again, and the job is back
    """)
    assert "If HTCondor or another agent runs here" in explanation
    job.succeeds(PATIENCE)
    assert len(job.events("Execute")) == 2


def test_a_removal_ends_jobs_that_have_no_daemon_and_keeps_the_settings(node, module_pool):
    job = start_waiting_job(module_pool)
    node("""
        kill -TERM $(main_pid)
        eventually eval '[[ $(systemctl is-active startd-agent) == inactive ]]'
        ! no_agent_cgroups || exit 1
        dpkg --remove startd-agent
        eventually no_agent_cgroups

        dpkg -i /exchange/later.deb
        systemctl is-enabled -q startd-agent
        systemctl start startd-agent
        echo >/run/gate
    """)
    job.succeeds(PATIENCE)
    assert len(job.events("Execute")) == 2


def test_a_purge_ends_the_jobs_and_leaves_nothing(node, module_pool):
    job = start_waiting_job(module_pool)
    left = node("""
        test -s /var/lib/startd-agent/spool/agent-history
        dpkg -L startd-agent >files
        dpkg --purge startd-agent >&2
        eventually no_agent_cgroups
        while read -r file; do [[ ! -f $file ]] || echo $file; done <files
        find /etc /run /var /tmp /usr/share/doc -name '*startd-agent*'
        systemctl list-units --all --no-legend 'startd-agent*'
        grep -lE '^(agent|startd-.*|job.sh)$' /proc/[0-9]*/comm || true
        grep startd /proc/1/mountinfo || true
        test -s /etc/condor/tokens.d/pool
    """)
    assert left == ""
    job.wait_for("JobEvicted", "ShadowException", timeout=PATIENCE)
