"""The guards of disk, network and processes. tests/package/test_guards.py has them in a guest."""

import os
import pwd
import resource
import shutil
import signal
import subprocess

import pytest

from tests.pool import faults, running
from tests.pool.depot import Depot, Item
from tests.pool.neighbours import FILL_REQUEST, HOGS, SMALL_DISK
from tests.pool.test_restart import first_slot
from tests.pool.test_running_jobs import ssh
from tests.support import wait_until


def on_small_disk(pool, user=None, preexec_fn=None, **knobs):
    node = pool.add_agent(**faults.ROOMY | knobs)
    faults.mount_small_disk(node.execute, SMALL_DISK)
    if not user:
        return faults.serve(node)
    for path in [node.folder, *node.folder.rglob("*")]:
        shutil.chown(path, user, user)
    account = pwd.getpwnam(user)
    return node.serve(user=account.pw_uid, group=account.pw_gid, extra_groups=[], preexec_fn=preexec_fn)


def on_own_file_system(pool, mkfs, size):
    """In a sparse file, so that room which is only allocated costs the host nothing."""
    node = pool.add_agent(**faults.ROOMY | {"RESERVED_DISK": 0})
    node.execute.mkdir(parents=True, exist_ok=True)
    make = f'truncate -s {size} "$0" && {mkfs} "$0" && mount -o loop "$0" "$1" && rm "$0"'
    subprocess.run(["sh", "-c", make, pool.new_folder() / "image", node.execute], check=True)
    return faults.serve(node)


@pytest.mark.parametrize("user", [None, "colleague"], ids=["root", "pilot"])
def test_a_job_that_takes_promised_room_is_held(pool, street, user):
    on_small_disk(pool, user)
    street.check_disk_guard(*HOGS)


def test_a_pilot_looks_into_closed_folders_and_leaves_them_as_they_were(pool, street):
    on_small_disk(pool, "colleague")
    fill = "mkdir d; exec 3>d/big; chmod 0 d; cat /dev/zero >&3"
    assert "request_disk = 12" in street.held(street.submit(fill))
    honest = street.start(
        'test "$(stat -c %a shut drop | xargs)" = "0 311"',
        first="mkdir -m 0 shut; mkdir -m 311 drop",
        request_disk="60M",
    )
    street.held(street.submit(HOGS["closed"]))
    street.finish(honest)


def test_only_the_job_furthest_over_is_held_also_after_a_restart_and_for_its_input(pool, street):
    node = on_small_disk(pool)
    neighbour = street.start(FILL_REQUEST, request_disk="60M")
    modest = street.start("rm some holes", first="head -c 20M /dev/zero >some; truncate -s 1T holes")
    with faults.daemon_killed(node):
        pass
    # This input never ends.
    plugin = "#!/bin/sh\nhead -c 102M /dev/zero >big; sleep 600\n"
    hog = street.submit(
        "true", files={"plugin": plugin}, transfer_plugins="own=plugin", transfer_input_files="own://x"
    )
    street.held(hog)
    # A job that never started is reported before its supervisor has emptied the sandbox.
    wait_until(lambda: shutil.disk_usage(node.execute).used < 21 << 20, "the room to come back")
    street.finish(neighbour)
    street.finish(modest)


def test_room_is_offered_once_and_a_job_is_held_only_when_it_takes_anothers(pool, street):
    node = on_small_disk(pool, RESERVED_DISK=0)
    neighbour = street.start(
        "head -c 50M /dev/zero >>big; rm big", first="head -c 5M /dev/zero >big", request_disk="60M"
    )
    large = street.start("true", first="head -c 50M /dev/zero >big; rm big; fallocate -l 40M big")
    wait_until(lambda: 26 << 10 < first_slot(node)["Disk"] < 28 << 10, "free less promised", interval=0.3)
    street.finish(large)
    wait_until(lambda: shutil.disk_usage(node.execute).free > 90 << 20, "its sandbox to go")
    street.held(street.submit("fallocate -l 90M big; sleep 600"))
    street.finish(neighbour)


def test_the_cache_gives_way_to_a_job_that_is_alone(pool, street):
    node = on_small_disk(pool, RESERVED_DISK=0)
    with Depot() as depot:
        depot.items["/f"] = Item(bytes(50 << 20))
        street.submit("true", transfer_input_files=f"{depot.url}/f").succeeds()
    wait_until(lambda: 50 << 20 < shutil.disk_usage(node.execute).used < 51 << 20, "only the cache's copy")
    has_room = "until [ $(stat -f -c %a .) -gt 1024 ]; do sleep 0.1; done"
    street.finish(
        street.start(f"for n in $(seq 50); do {has_room}; head -c 2M /dev/zero >>big; done; rm big")
    )


def test_blocks_shared_with_others_do_not_count_against_a_job_but_its_own_do(pool, street):
    node = on_own_file_system(pool, "mkfs.xfs -q", "400M")
    with Depot() as depot:
        depot.items["/f"] = Item(bytes(100 << 20))
        sharers = [street.start("true", transfer_input_files=f"{depot.url}/f") for _ in range(2)]
    hog = street.start("head -c 45M /dev/zero >big; cp --reflink big twin; gate filled; sleep 600")
    neighbour = street.start("fallocate -l 190M big; rm big", request_disk="195M")
    with faults.daemon_killed(node):
        street.gates.open(hog.gate)
        street.gates.reached("filled")
    assert "used 45" in street.held(hog)
    wait_until(lambda: shutil.disk_usage(node.execute).free > 200 << 20, "the room to come back")
    for job in (neighbour, *sharers):
        street.finish(job)
    assert sharers[0].history()["DiskUsage_RAW"] >= 100 << 10


def test_a_neighbour_that_fails_while_the_guard_is_away_runs_again(pool, street):
    node = on_small_disk(pool, RESERVED_DISK=0)
    victim = street.start("head -c 5M /dev/zero >big; rm big", request_disk="10M")
    hog = street.start("head -c 127M /dev/zero >big; gate filled; sleep 600")
    with faults.daemon_killed(node):
        street.gates.open(hog.gate)
        street.gates.reached("filled")
        street.gates.open(victim.gate)
        records = list((node.run / "jobs").glob("slot*.job"))
        wait_until(lambda: any(b"\nexit " in record.read_bytes() for record in records), "its end")
    street.held(hog)
    assert victim.succeeds(120) == "unharmed\n"


def test_a_job_that_fails_on_a_full_disk_is_held_only_if_it_has_filled_it(pool, street):
    node = on_small_disk(pool)
    assert "request_disk = 129M" in street.held(street.submit("cat /dev/zero >big"))
    victim = street.start("head -c 5M /dev/zero >big; rm big", request_disk="10M")
    with faults.disk_full(node.execute):
        street.gates.open(victim.gate)
        node.wait_for_log("returned to its queue: the job failed while others had filled the node's disk")
    assert victim.succeeds(120) == "unharmed\n"


def test_a_limited_job_has_a_file_system_of_its_own(pool, street):
    node = on_small_disk(pool, STARTD_ENFORCE_DISK_LIMITS=True, LVM_BACKING_FILE_SIZE_MB=600)
    assert node.slots()[0]["IsEnforcingDiskUsage"] is True
    street.check_disk_limit()
    tidy = street.start(
        "true", first="head -c 40M /dev/zero >big; sync big; rm big; sync .", request_disk="50M"
    )
    wait_until(lambda: shutil.disk_usage(node.execute).used < 20 << 20, "the room of a deleted file")
    street.finish(tidy)
    too_much = street.submit("true", files={"big": bytes(8 << 20)}, transfer_input_files="big")
    assert "raise request_disk" in street.held(too_much, (13, 28))
    faults.assert_nothing_leaks(node)


def test_a_job_whose_volume_has_lost_writes_runs_again(pool, street):
    node = on_small_disk(pool, STARTD_ENFORCE_DISK_LIMITS=True)
    job = street.start("head -c 5M /dev/urandom >data || true", request_disk="10M")
    with faults.disk_full(node.execute):
        street.gates.open(job.gate)
        node.wait_for_log("returned to its queue: the node's disk has failed to store the job's files")
    job.succeeds(120)
    assert (job.folder / "data").stat().st_size == 5 << 20


@pytest.mark.parametrize("hidden", ["auto", False])
def test_limited_jobs_outlive_the_agent_and_leave_nothing_after_their_supervisor(pool, street, hidden):
    node = on_small_disk(pool, STARTD_ENFORCE_DISK_LIMITS=True, LVM_HIDE_MOUNT=hidden)
    job = street.start("cat data >&2", first="echo kept >data", request_disk="10M")
    assert len(faults.loop_devices(node)) == 1
    assert (node.sandboxes()[0] / "data").exists() == (hidden is False)
    with faults.agent_stopped(node, signal.SIGKILL):
        pass
    street.finish(job)
    assert job.read("data") == "kept\n"

    job = street.start("true", request_disk="10M")
    with faults.agent_stopped(node, signal.SIGKILL):
        for supervisor in faults.supervisors(node):
            faults.kill(supervisor)
        job.command("condor_rm")
    faults.wait_for_none(lambda: {kind for kind in faults.footprint(node) if kind != "records"}, "leftovers")


def test_an_encrypted_sandbox_leaves_no_clear_text_on_its_device(pool, street):
    node = on_small_disk(pool, STARTD_ENFORCE_DISK_LIMITS="TARGET.EncryptExecuteDirectory =!= true")
    for encrypted in (False, True):
        first = "yes clear-text | head -c 1M >clear-name; sync clear-name ."
        job = street.start("true", first=first, request_disk="10M", encrypt_execute_directory=encrypted)
        (device,) = faults.loop_devices(node)
        image = subprocess.check_output(["dd", f"if=/dev/{device}", "iflag=direct", "bs=1M", "status=none"])
        assert (b"clear-text" in image, b"clear-name" in image) == (not encrypted,) * 2
        street.finish(job)
        assert job.read("clear-name").startswith("clear-text\n")
        faults.wait_for_none(lambda: faults.loop_devices(node), "loop devices")


def test_a_job_without_a_network_keeps_its_transfers_chirp_and_ssh(pool, street):
    knobs = running.ssh_knobs() | running.visit_knobs()
    node = faults.start(pool, NO_JOB_NETWORKING="TARGET.Risky =?= true", **knobs)
    web = pool.web_server({"data": "fetched\n"})
    fetch = f"curl -s --noproxy '*' {web.url}/data"
    options = {"files": running.chirp_files(), "transfer_input_files": f"chirp, {web.url}/data"}
    risky = street.start(
        "./chirp set_job_attr Later 2",
        first=f"{fetch} || echo $? >refused; cp data copy; readlink /proc/self/ns/net >net\n"
        "./chirp set_job_attr Now 1",
        want_io_proxy=True,
        **options | {"My.Risky": True},
    )
    assert street.submit(fetch).succeeds() == "fetched\n"
    of_visitor = ssh(risky, "readlink /proc/self/ns/net").stdout
    with faults.daemon_killed(node):
        pass
    street.finish(risky)
    assert (risky.read("refused"), risky.read("copy"), risky.read("net")) == ("7\n", "fetched\n", of_visitor)
    assert (risky.history()["Now"], risky.history()["Later"]) == (1, 2)


def test_a_node_without_a_network_takes_only_jobs_that_want_none(pool, street):
    node = faults.start(pool, NO_JOB_NETWORKING=True)
    assert node.slots()[0]["HasJobNetworking"] is False
    plain = street.submit("true")
    willing = street.submit("readlink /proc/self/ns/net", **{"My.WantJobNetworking": False})
    assert willing.succeeds().strip() != os.readlink("/proc/self/ns/net")
    assert plain.ad().get("NumJobMatches", 0) == 0


def test_a_job_may_have_most_of_the_processes_that_the_agent_may_have(pool, street):
    node = pool.add_agent(**faults.ROOMY)
    node.serve(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NPROC, (400, 800)))
    many = "ulimit -Sp 800; for n in $(seq {}); do sleep 600 & done"
    # The kernel counts an account's processes in all pools, and the others have hundreds of the submitter's.
    options = {"user": "colleague", "request_memory": 1000}
    street.finish(street.start("true", first=many.format(450), **options))
    forks = "for n in $(seq 100); do sleep 1 & done; wait"
    neighbour = street.start(forks, first="ulimit -Sp 800", user="colleague")
    hog = street.submit(many.format(700) + "; wait", **options)
    assert "limit of processes" in street.held(hog, (34, 0))
    street.finish(neighbour)


def test_a_pilot_ends_the_largest_job_once_its_account_cannot_fork(pool, street):
    on_small_disk(pool, "colleague", lambda: resource.setrlimit(resource.RLIMIT_NPROC, (400, 4000)))
    fifo = street.gates.folder / "fifo"
    os.mkfifo(fifo)
    fifo.chmod(0o666)
    # It waits without a fork.
    crowd = (
        f"for n in $(seq 70); do sleep 600 & done; : >{street.gates.folder}/at-crowd; read -r line <{fifo}"
    )
    neighbour = street.submit(f"{crowd}; /bin/echo unharmed", request_memory=1000)
    street.gates.reached("crowd")
    hog = street.submit(
        "exec perl -e '(fork // 1) or exit !sleep 600 for 1..500; 1 while 1'", request_memory=4000
    )
    assert "limit of processes" in street.held(hog, (34, 0))
    fifo.write_text("\n")
    assert neighbour.succeeds(120) == "unharmed\n"
