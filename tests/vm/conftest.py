"""The guests, each booted when a test first needs it. See harness.py."""

import shutil

import pytest

from tests.system.local_jobs import build_workload
from tests.vm.harness import CACHE, Guest


@pytest.fixture(scope="session")
def workload(tmp_path_factory):
    return build_workload(tmp_path_factory.mktemp("workload"))


def boot(tmp_path_factory, workload, systemd):
    if not shutil.which("qemu-system-x86_64") or not (CACHE / "vmlinuz").exists():
        pytest.skip("needs QEMU and a kernel: run tests/vm/vm-run install")
    if systemd and not (CACHE / "root").is_dir():
        pytest.skip("needs a root with systemd: run tests/vm/vm-run install-root")
    booted = Guest(tmp_path_factory.mktemp("guest"), systemd=systemd)
    booted.install(workload)
    yield booted
    booted.close()


@pytest.fixture(scope="session")
def guest(tmp_path_factory, workload):
    """Scripts start in the root cgroup."""
    yield from boot(tmp_path_factory, workload, systemd=False)


@pytest.fixture(scope="session")
def systemd_guest(tmp_path_factory, workload):
    """Scripts start in the cgroup of a service that has other processes."""
    yield from boot(tmp_path_factory, workload, systemd=True)
