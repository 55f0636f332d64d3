"""Real container runtimes, images and a registry in the test pool. install-runtimes brings the programs."""

import contextlib
import functools
import gzip
import hashlib
import io
import json
import os
import shutil
import signal
import stat
import subprocess
import tarfile
import urllib.request
from pathlib import Path

from tests.pool import condor
from tests.support import wait_until

TOP = Path(os.environ.get("CONTAINER_RUNTIMES", "/var/cache/startd-agent-runtimes"))
APPTAINER = TOP / "apptainer/bin/apptainer"
DEBIAN = TOP / "debian"
REGISTRY = "127.0.0.1:5000"
ENGINE_ENV = {
    "PATH": f"{DEBIAN}/usr/bin:{DEBIAN}/usr/sbin:/usr/sbin:/usr/bin",
    "LD_LIBRARY_PATH": f"{DEBIAN}/usr/lib/x86_64-linux-gnu",
}


def are_installed():
    return (TOP / ".ready").exists()


def run(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, f"{words}: {result.stdout}{result.stderr}"
    return result.stdout


@functools.cache
def home():
    """For all that the runtimes keep. From here on, users of this pool may use FUSE."""
    folder = condor.pool_folder() / "runtimes"
    folder.mkdir(mode=0o755)
    run("mount", "-t", "tmpfs", "devices", devices := new_folder(folder / "devices"))
    os.mknod(devices / "fuse", stat.S_IFCHR, os.makedev(10, 229))
    (devices / "fuse").chmod(0o666)
    for root in ("", os.environ["POOL_ROOT"]):
        run("mount", "--bind", devices / "fuse", f"{root}/dev/fuse")
    return folder


def new_folder(path):
    path.mkdir(parents=True, exist_ok=True)
    return path


def write_program(path, text):
    draft = path.with_suffix(".new")
    draft.write_text(f"#!/bin/sh\n{text}\n")
    draft.chmod(0o755)
    return draft.replace(path)


def make_tree(name, ballast=0):
    """BusyBox, whose shell needs no links to its applets. /etc/image holds the name."""
    tree = home() / f"tree-{name}"
    shutil.rmtree(tree, ignore_errors=True)
    for folder in ("bin", "etc", "proc", "sys", "dev", "tmp", "var/tmp", ".singularity.d"):
        new_folder(tree / folder)
    shutil.copy(next(DEBIAN.glob("**/bin/busybox")), tree / "bin/sh")
    (tree / "bin/echo").symlink_to("sh")
    for file, text in {"passwd": "", "group": "", "image": f"{name}\n"}.items():
        (tree / "etc" / file).write_text(text)
    write_program(tree / ".singularity.d/runscript", 'echo runscript "$@"')
    if ballast:
        (tree / "ballast").write_bytes(os.urandom(ballast))
    return tree


def apptainer(*words):
    own = new_folder(home() / "apptainer")
    env = dict.fromkeys(("HOME", "APPTAINER_CONFIGDIR", "APPTAINER_CACHEDIR"), own)
    return run(APPTAINER, "-s", *words, env=env | {"PATH": os.environ["PATH"]})


@functools.cache
def image(name):
    """A SIF if the name ends in .sif, else a folder."""
    path = home() / name
    apptainer("build", *[] if name.endswith(".sif") else ["--sandbox"], path, make_tree(path.stem))
    return path


def send(method, url, data=None, kind="application/octet-stream"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(urllib.request.Request(url, data, {"Content-Type": kind}, method=method))


@functools.cache
def registry():
    """Returns its log. It ends with the pool."""
    config, log = home() / "registry.yml", condor.pool_folder() / "log/registry.log"
    storage = {"filesystem": {"rootdirectory": str(home() / "registry")}}
    config.write_text(json.dumps({"version": 0.1, "storage": storage, "http": {"addr": REGISTRY}}))
    with log.open("w") as output:
        subprocess.Popen(["docker-registry", "serve", config], env=ENGINE_ENV, stdout=output, stderr=output)

    def answers():
        with contextlib.suppress(OSError):
            return send("GET", f"http://{REGISTRY}/v2/")

    wait_until(answers, "the registry")
    return log


def push(repository, name=None, ballast=0, **config):
    """Makes REGISTRY/repository:1 mean a new image. Returns a function that counts downloads of its layer."""
    log, base, oci = registry(), f"http://{REGISTRY}/v2/{repository}/", "application/vnd.oci.image."
    digest = lambda data: "sha256:" + hashlib.sha256(data).hexdigest()  # noqa: E731

    def blob(data, kind):
        place = send("POST", base + "blobs/uploads/", b"").headers["Location"]
        send("PUT", f"{place}&digest={digest(data)}", data)
        return {"mediaType": oci + kind, "digest": digest(data), "size": len(data)}

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tree = make_tree(name or repository, ballast)
        tar.add(tree, ".", filter=lambda entry: None if ".singularity.d" in entry.name else entry)
    settings = {"Env": ["PATH=/bin", "FROM_IMAGE=yes"], "Cmd": ["/bin/echo", "default command"]} | config
    rootfs = {"type": "layers", "diff_ids": [digest(archive.getvalue())]}
    about = {"architecture": "amd64", "os": "linux", "rootfs": rootfs, "config": settings}
    layer = blob(gzip.compress(archive.getvalue(), 1), "layer.v1.tar+gzip")
    manifest = {"schemaVersion": 2, "mediaType": oci + "manifest.v1+json", "layers": [layer]}
    manifest["config"] = blob(json.dumps(about).encode(), "config.v1+json")
    send("PUT", base + "manifests/1", json.dumps(manifest).encode(), manifest["mediaType"])
    return lambda: log.read_text().count(f'"GET /v2/{repository}/blobs/{layer["digest"]} ')


@functools.cache
def private_state():
    """The engines write to these whatever they are told. Only this pool's mount namespace is changed."""
    for folder in ("/run", "/var/lib", "/opt"):
        run("mount", "-t", "tmpfs", "-o", "mode=755", "engines", folder)
    run("mount", "-t", "tmpfs", "engines", "/dev/shm")
    # As under systemd, so that dockerd sees a sandbox's own file system.
    run("mount", "--make-shared", run("findmnt", "-no", "TARGET", "-T", condor.pool_folder()).split()[-1])


class Engine:
    """Call it to run its client. `knobs` make a node use it."""

    def __init__(self, name):
        private_state()
        self.folder = new_folder(home() / name)
        self.cgroup = f"startd-test-{name}-{condor.pool_folder().suffix[1:]}"
        self.knobs = {"DOCKER": self.folder / "client"}

    def write_client(self, command, **variables):
        assignments = " ".join(f"{name}={value}" for name, value in (ENGINE_ENV | variables).items())
        write_program(self.knobs["DOCKER"], f'exec env {assignments} {command} "$@"')

    def __call__(self, *words):
        return run(self.knobs["DOCKER"], *words)

    def containers(self):
        return self("ps", "--all", "--quiet").split()

    def close(self):
        def remove_cgroups():
            top = Path("/sys/fs/cgroup")
            ours = [*top.glob(self.cgroup), *top.glob(f"*/{self.cgroup}")]
            for folder, _, _ in (entry for group in ours for entry in os.walk(group, topdown=False)):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
            return not ours

        wait_until(remove_cgroups, "the engine's cgroups to be empty")


class Docker(Engine):
    def __init__(self):
        super().__init__("docker")
        self.socket = f"unix://{self.folder}/socket"
        self.write_client(f"docker --host {self.socket}")
        self.start()

    def start(self):
        # It keeps a key in /etc.
        upper, work = (new_folder(Path("/run/docker-etc") / name) for name in ("upper", "work"))
        cover = f'mount -t overlay -o lowerdir=/etc,upperdir={upper},workdir={work} etc /etc && exec "$@"'
        (self.folder / "daemon.json").write_text("{}")
        command = ["unshare", "--mount", "--propagation=slave", "sh", "-c", cover, "-"]
        command += ["dockerd", "--host", self.socket]
        command += ["--config-file", self.folder / "daemon.json", "--data-root", self.folder / "data"]
        command += [
            "--iptables=false",
            "--ip6tables=false",
            "--group=root",
            f"--cgroup-parent=/{self.cgroup}",
        ]
        command += ["--exec-opt=native.cgroupdriver=cgroupfs"]
        with (condor.pool_folder() / "log/dockerd.log").open("a") as log:
            self.process = subprocess.Popen(command, env=ENGINE_ENV, stdout=log, stderr=log)
        answers = lambda: subprocess.run([self.knobs["DOCKER"], "ps"], capture_output=True).returncode == 0  # noqa: E731
        wait_until(answers, "dockerd", interval=0.2)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.wait(60)

    def close(self):
        self.stop()
        super().close()


class Podman(Engine):
    def __init__(self):
        super().__init__("podman")
        files = {
            "containers.conf": f'[containers]\nnetns = "none"\ndefault_ulimits = []\ndefault_sysctls = []\n'
            f'seccomp_profile = "{DEBIAN}/usr/share/containers/seccomp.json"\n'
            f'[network]\nnetwork_config_dir = "{self.folder}/networks"\n'
            f'[engine]\nconmon_path = ["{DEBIAN}/usr/bin/conmon"]\ncgroup_manager = "cgroupfs"\n'
            f'events_logger = "none"\n',
            "registries.conf": f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n',
            ".config/containers/policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}',
        }
        for name, text in files.items():
            new_folder((self.folder / name).parent)
            (self.folder / name).write_text(text)
        self.write_client(
            f"podman --root {self.folder}/data --runroot /run/podman --storage-driver vfs "
            f"--runtime {next(DEBIAN.glob('usr/*bin/runc'))}",
            HOME=self.folder,
            CONTAINERS_CONF=self.folder / "containers.conf",
            CONTAINERS_REGISTRIES_CONF=self.folder / "registries.conf",
        )
        self.knobs["DOCKER_EXTRA_ARGUMENTS"] = f"--cgroup-parent=/{self.cgroup}"


def apptainer_knobs():
    home()
    return {"SINGULARITY": APPTAINER, "SINGULARITY_EXTRA_ARGUMENTS": "--no-https"}


def wait_for_runtime(node, attribute):
    return wait_until(lambda: node.slots(attribute), f"{attribute} on {node.name}", 120, interval=0.2)[0]


def htcondor_master():
    """The command for a master whose starters can run Apptainer: a chroot cannot make user namespaces."""
    root = Path(os.environ["POOL_ROOT"])
    script = (
        f"mount --bind {TOP} {new_folder(root / TOP.relative_to('/'))}; cd {root}; pivot_root . mnt; "
        "export PATH=/usr/sbin:/usr/bin; hash -r; cd /; umount -l /mnt; "
        "mount -t devpts -o newinstance,gid=5,mode=620 pts /dev/pts; exec condor_master -f"
    )
    return ["unshare", "--mount", "sh", "-ec", script]


@functools.cache
def htcondor_knobs():
    """Debian leaves out the image with which the startd decides on HasSIF."""
    own, libexec = new_folder(home() / "libexec"), Path("/usr/libexec/condor")
    packaged = Path(f"{os.environ['POOL_ROOT']}{libexec}")
    for entry in packaged.iterdir():
        if entry.name != "exit_37.sif":
            (own / entry.name).symlink_to(libexec / entry.name)
    apptainer("build", own / "exit_37.sif", packaged / "singularity_test_sandbox")
    return apptainer_knobs() | {"LIBEXEC": own, "SINGULARITY_EXTRA_ARGUMENTS": '"--no-https"'}
