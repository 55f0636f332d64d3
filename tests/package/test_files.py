"""What the packages hold, and the ways to install that need no running systemd."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.package.commands import run
from tests.support import BINARY, ROOT
from tests.vm.harness import CACHE

CONDOR_ROOT = Path(os.environ.get("CONDOR_ROOT", "/var/cache/condor-debian13"))
IN_BOTH = [
    "/usr/bin/agent",
    "/etc/startd-agent/agent.conf",
    "/lib/systemd/system/startd-agent.service",
    "/usr/share/man/man1/agent.1.gz",
    "/usr/share/man/man5/agent.conf.5.gz",
    "/usr/share/bash-completion/completions/agent",
    "/_agent",
    "/usr/share/startd-agent/50-hardware.conf",
    "/usr/share/startd-agent/alerts.yml",
    "/usr/share/doc/startd-agent/admin/pool.md",
    "/usr/share/doc/startd-agent/CHANGELOG.md",
]


def files_of(deb):
    lines = run("dpkg-deb", "--contents", deb).splitlines()
    return {line.split()[5].removeprefix(".") for line in lines if not line.startswith("d")}


def test_lintian_finds_no_error(deb):
    run("lintian", "--allow-root", "--fail-on", "error,warning", deb)


def test_rpmlint_finds_no_error(rpm):
    assert " 0 errors" in run("rpmlint", rpm)


def test_both_packages_hold_every_part(deb, rpm):
    for files in files_of(deb), run("rpm", "--query", "--list", "--package", rpm).split():
        assert [part for part in IN_BOTH if not any(name.endswith(part) for name in files)] == []


def test_no_file_is_also_htcondors(deb):
    theirs = set((CONDOR_ROOT / "var/lib/dpkg/info/condor.list").read_text().splitlines())
    assert "/usr/sbin/condor_master" in theirs
    assert not files_of(deb) & theirs
    assert not [name for name in files_of(deb) if "condor" in name]


@pytest.fixture
def scratch_root(libraries, tmp_path):
    root = tmp_path / "root"
    run("cp", "-a", CACHE / "root", root)
    for library in libraries.glob("*.deb"):
        run("dpkg-deb", "--extract", library, root)
    yield root
    shutil.rmtree(root)


def test_the_rpm_runs_jobs_from_a_scratch_root_and_leaves_it_clean(rpm, scratch_root):
    def sh(script):
        mounts = 'mount --bind "$0" "$0"; mount -t proc proc "$0/proc"; mount --rbind /sys "$0/sys"'
        enter = f'{mounts}; exec chroot "$0" env -i PATH=/usr/bin sh -ec "$1"'
        return run("unshare", "-mpf", "--kill-child", "sh", "-ec", enter, scratch_root, script, timeout=120)

    # The root is Debian's, so rpm's database does not know its libraries.
    install = ["rpm", "--root", scratch_root, "--upgrade", "--replacepkgs", "--nodeps", rpm]
    run(*install)
    assert json.loads(sh("agent --dump-ad --json"))[0]["PartitionableSlot"]
    assert sh("agent run --cpus 1 -- nproc") == "1\n"
    assert "nproc" in sh("""
        agent serve -D RUNBENCHMARKS=false &
        until [ -S /run/startd-agent/agent.sock ]; do sleep 0.1; done
        agent run -- nproc; agent stop; agent history
    """)

    config = scratch_root / "etc/startd-agent/agent.conf"
    config.write_text("RESERVED_MEMORY = 77\n")
    run(*install)
    assert sh("agent config RESERVED_MEMORY") == "77\n"

    run("rpm", "--root", scratch_root, "--erase", "startd-agent")
    left = sh("find /etc /usr /var/lib /var/log -path '*startd-agent*' -o -name agent -o -name 'agent.[15]*'")
    # The log is the administrator's to remove, like a changed configuration.
    kept = {"/etc/startd-agent", "/etc/startd-agent/agent.conf.rpmsave", "/var/log/startd-agent"}
    assert set(left.split()) - {"/var/log/startd-agent/AgentLog"} == kept


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_job_runs_after_cmake_install_from_a_clone(agent, tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    run("git", "-c", "safe.directory=*", "clone", "-q", "--depth=1", ROOT.as_uri(), clone)
    launchers = [
        f"-DCMAKE_CXX_{step}_LAUNCHER={ROOT}/tests/package/reuse-build" for step in ("COMPILER", "LINKER")
    ]
    run("cmake", "-S", clone, "-B", clone / "build", "-G", "Ninja", "-DBUILD_TESTING=OFF", *launchers)
    run("cmake", "--build", clone / "build", env=os.environ | {"AGENT_BINARY": str(BINARY)})
    run("cmake", "--install", clone / "build", "--prefix", prefix)
    shutil.rmtree(clone)

    agent.binary = prefix / "bin/agent"
    assert agent.ads(cwd="/")[0]["PartitionableSlot"]
    assert agent("run", "--", "nproc", cwd="/").stdout == "1\n"
    unit = (prefix / "lib/systemd/system/startd-agent.service").read_text()
    assert f"ExecStart={prefix}/bin/agent serve\n" in unit
