"""The tarball and the container, on a Debian 13 that has no library but glibc's and its tools' own."""

import json
import os
import pwd
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.package.commands import run
from tests.support import ROOT, wait_until

DEBIAN_13 = Path(os.environ.get("CONDOR_ROOT", "/var/cache/condor-debian13"))
TOOLS = [f"/usr/bin/{name}" for name in ("sh", "cat", "env", "id", "ln", "nproc", "true")] + [
    "/usr/sbin/useradd"
]
GLIBC = [f"/usr/lib/x86_64-linux-gnu/lib{name}" for name in ("m.so.6", "resolv.so.2")]
HOME = "/pilot's scratch dir"


@pytest.fixture
def bare_root(pool):
    root = pool.new_folder(user="root")
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for name in ("dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    libraries = re.findall(r"(/\S+) \(0x", run("chroot", DEBIAN_13, "ldd", *TOOLS))
    for path in {*TOOLS, *GLIBC, *libraries}:
        (root / path[1:]).parent.mkdir(exist_ok=True)
        (root / path[1:]).write_bytes(subprocess.check_output(["chroot", DEBIAN_13, "cat", path]))
        (root / path[1:]).chmod(0o755)
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    assert not [*root.rglob("libstdc++*"), *root.rglob("libcrypto*"), *root.rglob("libhwloc*")]
    return root


def joining_knobs(pool):
    knobs = {"CONDOR_HOST": "192.0.2.1", "TestName": f'"{pool.name}"', "STARTD_ATTRS": "TestName"}
    return [f"_CONDOR_{name}={value}" for name, value in knobs.items()]


def slots_of(pool):
    return pool.status("-constraint", f'TestName == "{pool.name}"')


def test_the_tarball_runs_a_pilot_without_root_wherever_it_is_unpacked(pool, bare_root, tarball):
    home = bare_root / HOME[1:]
    (home / "tokens").mkdir(parents=True)
    shutil.copy(os.environ["POOL_TOKEN"], home / "tokens")
    run("tar", "-C", home, "--strip-components=1", "-xf", tarball)
    (home / "etc/condor_config").write_text(
        f"LOCAL_DIR = {HOME}\nSEC_TOKEN_DIRECTORY = $(LOCAL_DIR)/tokens\n"
    )
    # What a pilot's script puts on the library path must not take the place of ours.
    (home / "other").mkdir()
    (home / "other/libstdc++.so.6").write_text("another release")
    user = pwd.getpwnam("submitter").pw_uid
    run("chown", "-R", str(user), home)
    environment = [
        f"CONDOR_CONFIG={HOME}/etc/condor_config",
        f"LD_LIBRARY_PATH={HOME}/other",
        *joining_knobs(pool),
    ]
    mounts = 'for name in dev proc sys; do mount --rbind /$name "$0/$name"; done; exec "$@"'
    enter = [
        "unshare",
        "--mount",
        "sh",
        "-ec",
        mounts,
        bare_root,
        "chroot",
        f"--userspec={user}:{user}",
        bare_root,
    ]
    enter += ["/usr/bin/env", "-i", *environment]
    master = f"{HOME}/sbin/condor_master"

    assert run(*enter, f"{HOME}/bin/agent", "run", "--", "/usr/bin/nproc") == "1\n"
    pilot = subprocess.Popen([*enter, master, "-f", "-pidfile", f"{HOME}/pid"])
    try:
        script = 'id -u; cat data; echo "$PWD [$LD_LIBRARY_PATH]"'
        job = pool.submit(script=script, files={"data": "sent\n"}, transfer_input_files="data")
        assert re.fullmatch(rf"{user}\nsent\n{HOME}/execute/\S+ \[\]\n", job.succeeds())
        assert f"{HOME}/lib/startd-agent/spare/libcrypto" in "".join(
            Path(f"/proc/{pid}/maps").read_text()
            for pid in Path(f"/proc/{pilot.pid}/task/{pilot.pid}/children").read_text().split()[:1]
        )
        stopping = subprocess.Popen([*enter, master, "-k", f"{HOME}/pid"])
        assert (pilot.wait(60), stopping.wait(60)) == (0, 0)
        wait_until(lambda: not slots_of(pool), "the slots to be withdrawn", interval=0.2)
    finally:
        pilot.send_signal(signal.SIGQUIT)
        pilot.wait(60)


def test_the_tarball_has_the_licence_of_each_library_and_none_of_glibc(tarball):
    names = [Path(name).name for name in run("tar", "-tf", tarball).splitlines()]
    assert not {"libc.so.6", "libm.so.6", "libresolv.so.2"} & set(names)
    for package in ("libhwloc", "libssl", "libstdc++", "libsystemd"):
        assert any(name.startswith(package) and name.endswith(".copyright") for name in names)


def test_the_container_joins_a_pool_and_runs_a_job(pool, bare_root, tarball):
    store = pool.new_folder(user="root")
    command = ["buildah", "--root", store / "images", "--runroot", store / "run", "--storage-driver", "vfs"]

    def buildah(*arguments):
        return run(*command, *arguments).strip()

    base = buildah("from", "scratch")
    buildah("copy", base, bare_root, "/")
    buildah("commit", base, "base")
    recipe = ["-f", ROOT / "packaging/Containerfile", "--build-arg", "BASE=base", "--pull-never"]
    buildah("build", "--isolation", "chroot", *recipe, "-t", "node", tarball.parent)
    image = json.loads(buildah("inspect", "--type", "image", "node"))["OCIv1"]["config"]

    tokens = pool.new_folder({"pool": Path(os.environ["POOL_TOKEN"]).read_text()}, user="root")
    (tokens / "pool").chmod(0o600)
    options = ["--isolation", "chroot", "--volume", f"{tokens}:/etc/condor/tokens.d:ro"]
    options += [f"--env={knob}" for knob in [*joining_knobs(pool), "_CONDOR_SHARED_PORT_PORT=9700"]]
    container = buildah("from", "--pull-never", "node")
    node = subprocess.Popen([*command, "run", *options, container, *image["Entrypoint"], *image["Cmd"]])
    try:
        job = pool.submit(script="id -un; echo /opt/*")
        assert job.succeeds().startswith("nobody\n/opt/startd-agent-")
    finally:
        node.terminate()
        node.wait(60)
