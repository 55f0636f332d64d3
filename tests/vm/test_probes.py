"""What the agent offers on a kernel that isolates CPU 7 and hides AVX2."""

import json
import shutil

import pytest

from tests.vm.harness import CACHE, Guest


@pytest.fixture(scope="module")
def odd_guest(tmp_path_factory):
    if not shutil.which("qemu-system-x86_64") or not (CACHE / "vmlinuz").exists():
        pytest.skip("needs QEMU and a kernel: run tests/vm/vm-run install")
    guest = Guest(tmp_path_factory.mktemp("guest"), "--append", "isolcpus=7 clearcpuid=avx2")
    yield guest
    guest.close()


def first_ad(guest, setup=""):
    return json.loads(guest.sh(f"{setup}\nagent --dump-ad --json"))[0]


def test_a_feature_that_the_kernel_hides_is_not_claimed(odd_guest):
    ad = first_ad(odd_guest)
    assert ad["has_avx"]
    assert "has_avx2" not in ad
    assert ad["CpuMicroarchitecture"] == "haswell"
    assert (ad["Microarch"], ad["CpuCompilerTarget"]) == ("x86_64-v2", "x86-64-v2")


def test_an_isolated_cpu_is_not_offered_unless_there_is_no_other(odd_guest):
    assert json.loads(odd_guest.sh("taskset -c 0-7 agent topology --json"))["cpus"] == "0-6"
    assert json.loads(odd_guest.sh("taskset -c 7 agent topology --json"))["cpus"] == "7"


def test_cpus_go_offline_and_come_back(odd_guest):
    def cores_after_switching(state):
        switch = f"for n in 1 2 3; do echo {state} >/sys/devices/system/cpu/cpu$n/online; done"
        return [
            core["cpus"] for core in json.loads(odd_guest.sh(f"{switch}; agent topology --json"))["cores"]
        ]

    try:
        assert cores_after_switching(0) == ["0", "4-5", "6"]
    finally:
        restored = cores_after_switching(1)
    assert restored == ["0-1", "2-3", "4-5", "6"]


def test_the_limits_of_the_agents_cgroup_and_its_parent_hold(odd_guest):
    ad = first_ad(
        odd_guest,
        """
        cd /sys/fs/cgroup
        echo +cpu +cpuset +memory >cgroup.subtree_control
        mkdir -p given/leaf
        echo 4-6 >given/cpuset.cpus
        echo 1 >given/cpuset.mems
        echo 200000 100000 >given/cpu.max
        echo 512M >given/memory.max
        echo $$ >given/leaf/cgroup.procs
        """,
    )
    assert (ad["DetectedHardwareThreads"], ad["DetectedSockets"], ad["DetectedNumaNodes"]) == (3, 1, 1)
    assert (ad["Cpus"], ad["Memory"]) == (2, 512)
