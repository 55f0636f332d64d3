"""The guards between pool jobs, on cgroup v2 and with quotas. Only this suite's pool takes a guest."""

import pytest

from tests.pool.neighbours import SMALL_DISK, Street
from tests.pool.running import Gates
from tests.vm.harness import CACHE, PATIENCE, Guest

MACHINE = f"""
ip address add 192.0.2.3/24 dev eth0
ip link set eth0 up
cd {CACHE}/disk-modules
for module in $(<order); do /run/vm-run/busybox insmod $module.ko; done
mkdir -m 755 /run/disk
cp /run/tests/bin/agent /run/agent
"""
# The whole node stays in a group of 160 processes.
SERVE = """
mkdir $CGROUPS/node; echo 160 >$CGROUPS/node/pids.max
rm -rf /run/node; install -d -o {user} /run/node
install -D -o {user} -m 600 /exchange/node.token /run/node/tokens/pool
chown {user} /run/disk
printf '%s\\n' EXECUTE=/run/disk {{LOG,SPOOL,RUN}}=/run/node SEC_TOKEN_SYSTEM_DIRECTORY=/run/node/tokens \\
  {knobs} >/run/agent.conf
unset _CONDOR_RUN
(echo 0 >$CGROUPS/node/cgroup.procs
 exec setsid -f setpriv --reuid={user} --regid={user} --clear-groups /run/agent serve --config /run/agent.conf
) </dev/null &>/exchange/agent.log
"""
STOP = """
unset _CONDOR_RUN
/run/agent stop --fast --config /run/agent.conf >&2
PAUSE=1 eventually grep -q 'populated 0' $CGROUPS/node/cgroup.events
find $CGROUPS/node -depth -type d -delete
find /run/disk -name 'job-*'
"""
KNOBS = (
    "CONDOR_HOST=192.0.2.1 NUM_CPUS=8 MEMORY=4000 RESERVED_DISK=0 RUNBENCHMARKS=false SINGULARITY= DOCKER="
)
KNOBS += " ENABLE_URL_TRANSFERS=false UID_DOMAIN=elsewhere.example STARTD_ATTRS=TestName"
TMPFS = f"mount -t tmpfs -o mode=755,size={SMALL_DISK} small /run/disk"
# It goes on for ever if a fork fails.
BOMB = "exec perl -e 'fork while 1'"
# A bomb beside these meets the node's limit before its own.
CROWD = "perl -e 'fork or exit !sleep 600 for 1..45'"
FORKS = "for n in $(seq 20); do sleep 0.1 & done; wait"


@pytest.fixture(scope="module")
def guest(module_pool, tmp_path_factory):
    shape = ["--sockets", "1", "--cores", "2", "--threads", "1"]
    booted = Guest(tmp_path_factory.mktemp("guest"), *shape, "--tap", "pool0")
    token = module_pool.tool("condor_token_create", "-identity", "condor@localhost").stdout
    (booted.folder / "node.token").write_text(token)
    (booted.folder / "gates").mkdir()
    try:
        booted.sh(MACHINE)
        yield booted
    finally:
        booted.close()


@pytest.fixture
def serve(guest, pool):
    def start(mount, knobs="", user=0):
        ids = "" if user else "CONDOR_IDS=64123.64123"
        knobs = f"""{KNOBS} {ids} 'TestName="{pool.name}"' {knobs}"""
        guest.sh(mount + SERVE.format(user=user, knobs=knobs))
        return Street(pool, Gates(pool, guest.folder / "gates", "/exchange/gates"), PATIENCE)

    yield start
    print((guest.folder / "agent.log").read_text())
    assert guest.sh(f"{STOP}\numount /run/disk; losetup -a | grep job- || true") == ""


def test_the_defaults_guard_disk_processes_and_open_files(guest, serve):
    machine = f"echo 8000 >/proc/sys/fs/file-max; mkfifo -m 666 /run/crowd; {TMPFS}"
    street = serve(machine, "'NO_JOB_NETWORKING=Risky=?=true'")
    street.check_disk_guard("bytes")
    neighbour = street.start(f"{FORKS}; ip -o link show eth0 >&2")
    assert "limit of processes" in street.held(street.submit(BOMB), (34, 0))
    files = "perl -e 'open $f[$_], q{/dev/null} for 1..900; sleep 600'"
    hoarder = street.submit(f"for n in 1 2 3 4 5; do {files} & done; wait")
    risky = street.submit("ip -o link show up | cut -d: -f2", **{"My.Risky": True})
    assert "open files" in street.held(hoarder, (34, 0))
    assert risky.succeeds(PATIENCE).split() == ["lo"]
    street.finish(neighbour)

    # The node's table is now full for a moment, so this neighbour waits without a fork.
    crowd = street.submit(
        f"{CROWD}; : >/exchange/gates/at-crowd; read -r line </run/crowd; {FORKS}; echo unharmed"
    )
    street.gates.reached("crowd")
    assert "limit of processes" in street.held(street.submit(BOMB), (34, 0))
    guest.sh("echo >/run/crowd")
    assert crowd.succeeds(PATIENCE) == "unharmed\n"


def test_a_pilot_ends_a_fork_bomb_without_a_cgroup(guest, serve):
    street = serve(f"mkfifo -m 666 /run/gate; {TMPFS}", user=65534)
    # Until the bomb is ended, nothing of that account can fork.
    neighbour = street.submit(f"read -r line </run/gate; {FORKS}; echo unharmed")
    neighbour.wait_for("Execute", timeout=PATIENCE)
    assert "limit of processes" in street.held(street.submit(BOMB), (34, 0))
    guest.sh("echo >/run/gate")
    assert neighbour.succeeds(PATIENCE) == "unharmed\n"


@pytest.mark.parametrize("mkfs", ["ext4 -q -O quota,project", "xfs -q"], ids=["ext4", "xfs"])
def test_project_quotas_hold_jobs_to_their_requests(guest, serve, mkfs):
    image = f"rm -f /run/image; truncate -s 320M /run/image; mkfs.{mkfs} /run/image"
    street = serve(f"{image}; mount -o loop,prjquota /run/image /run/disk", "STARTD_ENFORCE_DISK_LIMITS=true")

    def has_a_project_and_no_device():
        # Not the sandbox of a trial job.
        listed = guest.sh("lsattr -pd /run/disk/job-*-slot*; losetup -a | grep job- || true").split()
        assert len(listed) == 3 and int(listed[0]) > 0

    street.check_disk_limit(has_a_project_and_no_device)
    escape = "touch file; chattr -p 0 file || chattr -P . || echo refused"
    assert street.submit(escape).succeeds(PATIENCE) == "refused\n"


def test_a_loop_device_holds_an_encrypted_job_to_its_request(serve):
    serve(TMPFS, "STARTD_ENFORCE_DISK_LIMITS=true ENCRYPT_EXECUTE_DIRECTORY=true").check_disk_limit()
