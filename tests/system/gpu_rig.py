"""A machine with GPUs, made of stand-in libraries, device nodes without a driver, and the kernel's files."""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
IDS = ["GPU-00abcdef", "GPU-01abcdef", "GPU-02abcdef"]  # in the order of the bus
UUIDS = [f"{short}-1111-2222-3333-444444444444" for short in IDS]
INSTANCES = [f"MIG-0{digit}abcdef-1111-2222-3333-444444444444" for digit in "ab"]
NODE_OF = dict(zip(IDS, ["nvidia1", "nvidia2", "nvidia0"], strict=True))
NODES = {f"nvidia{minor}": (195, minor) for minor in range(3)} | {"nvidiactl": (195, 255)}
NODES |= {f"cap{minor}": (508, minor) for minor in (12, 13, 21, 22)}
NODES |= {f"renderD{minor}": (226, minor) for minor in (128, 129)}

# A script for a job in a rig's folder: prints on one line the nodes that its cgroup lets it open.
OPENABLE = """echo $(for node in {}/dev/*; do
    (: <$node) 2>&1 | grep -q 'not permitted' || echo ${{node##*/}}; done)"""


def patience_with(trouble):
    """The knob that keeps the wait for a hang short. A sound GPU can miss so short a time too."""
    return "GPU_DRIVER_TIMEOUT = 3\n" if trouble.startswith("hangs") else ""


@functools.cache
def library(name):
    source = "int hipDriverGetVersion(int* v) { *v = 60342131; return 0; }" if name == "hip" else None
    with tempfile.NamedTemporaryFile() as made:
        files = ["-xc", "-"] if source else [HERE / f"fake_{name}.c"]
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-o", made.name, *files], input=source, text=True, check=True
        )
        return Path(made.name).read_bytes()


class GpuRig:
    """Run the agent with `env`. All is in `folder`, which the daemon's account must be able to reach."""

    def __init__(self, folder, nvidia=True):
        self.folder = Path(folder) / "gpus"
        self.folder.mkdir()
        self.folder.chmod(0o777)
        self.env = {"LD_LIBRARY_PATH": str(self.folder), "FAKE_GPUS": str(self.folder)}
        self.mounts = []
        if nvidia:
            (self.folder / "libnvidia-ml.so.1").write_bytes(library("nvml"))
            (self.folder / "libcuda.so.1").write_bytes(library("cuda"))
            (self.folder / "libcuda.so").symlink_to("libcuda.so.1")

    def set(self, name, value=""):
        """A file that the stand-ins read, such as "1.lost" or "0.busy"."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        # They must not find it empty, or closed to their signatures.
        draft = self.folder / "draft"
        draft.write_text(f"{value}\n")
        draft.chmod(0o666)
        draft.replace(self.folder / name)

    def clear(self, name):
        (self.folder / name).unlink()

    def signers(self, name):
        """The processes that have written their ids into a file that was set."""
        return [int(pid) for pid in (self.folder / name).read_text().split()]

    def make_nodes(self):
        """Returns the script that tries them."""
        (self.folder / "dev").mkdir()
        for name, number in NODES.items():
            os.mknod(self.folder / "dev" / name, 0o20644, os.makedev(*number))
        return OPENABLE.format(self.folder)

    def add_nvidia_files(self):
        for index, uuid in enumerate(UUIDS):
            about = f"Model: \t\t Card\nGPU UUID: \t {uuid}\nDevice Minor: \t {(index + 1) % 3}"
            self.set(f"driver/nvidia/gpus/0000:{0x3B + index:x}:00.0/information", about)
        caps = ["config 1", "gpu0/gi1/access 12", "gpu0/gi1/ci0/access 13", "gpu0/gi2/access 21"]
        self.set("driver/nvidia-caps/mig-minors", "\n".join([*caps, "gpu0/gi2/ci0/access 22"]))
        self.set("devices", "Character devices:\n195 nvidia\n507 nvidia-caps-imex-channels\n508 nvidia-caps")
        self.mounts += [("driver", "/proc/driver"), ("devices", "/proc/devices")]

    def add_amd_files(self, rocm=True):
        """Two GPUs, of which only the first has a unique id."""
        self.set("class/kfd/kfd/topology/nodes/0/properties", "cpu_cores_count 8\nsimd_count 0")
        for index, node in enumerate((2, 10)):
            facts = {"simd_count": 416, "simd_per_cu": 4, "wave_front_size": 64, "gfx_target_version": 90010}
            facts |= {"location_id": (0xC1 + index) << 8, "domain": 0, "drm_render_minor": 128 + index}
            facts |= {"unique_id": 0 if index else 0xB0C0CB9338716A18}
            folder = f"class/kfd/kfd/topology/nodes/{node}"
            self.set(f"{folder}/properties", "\n".join(f"{name} {value}" for name, value in facts.items()))
            self.set(f"{folder}/mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {64 << 30}")
            files = {
                "product_name": "Instinct MI210",
                "gpu_busy_percent": 25,
                "mem_info_vram_used": 700 << 20,
            }
            files |= {"hwmon/hwmon3/power1_average": 90_000_000, f"drm/renderD{128 + index}/dev": ""}
            for name, value in files.items():
                self.set(f"class/drm/renderD{128 + index}/device/{name}", value)
        if rocm:
            (self.folder / "libamdhip64.so.6").write_bytes(library("hip"))
        self.mounts.append(("class", "/sys/class"))

    def enclose(self, agent, prelude=""):
        """Has an Agent run among the kernel files that were added, in a mount namespace of its own."""
        binds = "".join(f"mount --bind {self.folder / name} {place}; " for name, place in self.mounts)
        binds += prelude
        self.set(
            "agent", f'#!/bin/sh\nexec unshare --mount sh -ec \'{binds}exec "$@"\' - {agent.binary} "$@"'
        )
        agent.binary = self.folder / "agent"
        agent.binary.chmod(0o755)

    def attach(self, agent):
        agent.env = {
            name: value for name, value in agent.env.items() if "VISIBLE_DEVICES" not in name
        } | self.env
        return self
