"""fallocate() takes any amount of room at once, so the disk guard judges it beforehand."""

import shutil

import pytest

from tests.pool import faults
from tests.pool.test_neighbours import on_own_file_system, on_small_disk
from tests.support import wait_until

EXT4 = "mkfs.ext4 -q -m 0 -T largefile4 -O ^has_journal"
XFS = "mkfs.xfs -q"


def has_free(node, gib):
    return shutil.disk_usage(node.execute).free > gib << 30


def test_a_job_is_held_before_it_takes_promised_room(pool, street):
    on_own_file_system(pool, EXT4, "32G")
    neighbour = street.start("fallocate -l 9G big; rm big", request_disk="10G")
    returned = street.gates.folder / "returned"
    for size in ("30G", "32700M"):
        hog = street.submit(f"fallocate -l {size} big; touch {returned}; sleep 600")
        assert "asked for" in street.held(hog)
    assert not returned.exists()
    street.finish(neighbour)


def test_many_quick_calls_leave_promised_room_too(pool, street):
    on_own_file_system(pool, EXT4, "32G")
    neighbour = street.start("fallocate -l 9G big; rm big", request_disk="10G")
    failed = street.gates.folder / "failed"
    loop = "import os\nfor n in range(999): os.posix_fallocate(os.open(str(n), os.O_CREAT | 1), 0, 50 << 20)"
    street.held(street.submit(f"/usr/bin/python3 -c '{loop}'; touch {failed}; sleep 600"))
    assert not failed.exists()
    street.finish(neighbour)


@pytest.mark.parametrize("mkfs", [EXT4, XFS], ids=["ext4", "xfs"])
def test_a_job_gets_back_the_room_that_it_has_lent(pool, street, mkfs):
    on_own_file_system(pool, mkfs, "32G")
    owner = street.start("fallocate -l 19G big; rm big", request_disk="20G")
    borrower = street.start("true", first="fallocate -l 20G big")
    street.finish(owner)
    assert "used 20 GiB" in street.held(borrower)


def test_of_two_jobs_that_ask_at_once_only_one_gets_the_room(pool, street):
    node = on_own_file_system(pool, EXT4, "32G")
    neighbour = street.start("fallocate -l 1G big; rm big", request_disk="2G")
    failed = street.gates.folder / "failed"
    take = f"fallocate -l {{}}G big || touch {failed}; gate end; rm big"
    smaller, larger = (street.start(take.format(size)) for size in (17, 18))
    with faults.daemon_killed(node):
        for job in (smaller, larger):
            street.gates.open(job.gate)
        wait_until(lambda: len(faults.job_processes(node, "fallocate")) == 2, "both calls")
        assert has_free(node, 30)
    street.held(larger)
    street.gates.reached("end")
    street.finish(neighbour)
    street.gates.open("end")
    assert smaller.succeeds() == "unharmed\n"
    assert not failed.exists()


def test_processes_that_allocate_the_same_range_need_its_room_once(pool, street):
    node = on_own_file_system(pool, EXT4, "32G")
    neighbour = street.start("true", request_disk="10G")
    ranks = street.start("for n in 1 2 3; do fallocate -l 18G big & done; wait; rm big", request_disk="20G")
    with faults.daemon_killed(node):
        street.gates.open(ranks.gate)
        wait_until(lambda: len(faults.job_processes(node, "fallocate")) == 3, "all calls")
    street.finish(ranks)
    street.finish(neighbour)


def test_what_takes_no_promised_room_goes_on(pool, street):
    on_small_disk(pool, RESERVED_DISK=0)
    neighbour = street.start("true", request_disk="60M")
    calls = [
        "for n in $(seq 40); do fallocate -l ${n}M grows; done",
        "fallocate -p -l 1T grows",
        "fallocate -l 150M /dev/shm/elsewhere",
        "fallocate -l 1T too-large 2>&1 | grep -q 'No space left'",
        "rm grows too-large /dev/shm/elsewhere",
    ]
    street.finish(street.start("\n".join(calls)))
    street.finish(neighbour)
