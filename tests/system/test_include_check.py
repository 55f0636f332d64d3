"""The build's check of includes, on small trees and through the real add_layer."""

import re
import shutil
import subprocess

import pytest

from tests.support import ROOT

CHECK = ROOT / "tests/check_includes.cmake"
# As if every layer listed every other in USES.
EVERYTHING = "probes/cpu;slots/config;agent/guard;agent/loop;agent/job;agent/pool/wire;agent/daemon;agent/cli"


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def check(root, file, line, allowed=EVERYTHING):
    write(root / "agent/job/hold.h")
    write(root / file, f"#include <string>  // [a; b\n{line}\n")
    options = [f"-DROOT={root}", f"-DSOURCES={root / file}", f"-DALLOWED={allowed}"]
    return subprocess.run(["cmake", *options, "-P", CHECK], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "line", "why"),
    [
        ("agent/root/keeper/a.cpp", '#include "agent/pool/wire/socket.h"', "as root"),
        ("agent/root/keeper/a.cpp", '#include "agent/daemon/daemon.h"', "as root"),
        ("agent/root/supervisor/a.h", '#include "agent/cli/command.h"', "as root"),
        ("agent/guard/a.cpp", '#include "agent/job/hold.h"', "as root"),
        ("agent/guard/a.cpp", "#include <agent/job/hold.h>", "as root"),
        ("agent/guard/a.cpp", '  #  include"agent/loop/event_loop.h"', "as root"),
        ("agent/node/a.h", '#include "agent/pool/wire/socket.h"', "as root"),
        ("agent/guard/a.cpp", '#include "agent/guard/../job/hold.h"', "plain path"),
        ("agent/guard/a.cpp", "#include HEADER", "plain path"),
        ("agent/guard/a.cpp", "#include <netdb.h>", "network"),
        ("agent/root/keeper/a.cpp", "#include <netinet/in.h>", "network"),
        ("agent/root/keeper/a.cpp", "#include <openssl/ssl.h>", "network"),
        ("agent/cli/a.cpp", "#include <hwloc.h>", "only probes"),
        ("slots/placement/a.cpp", "#include <hwloc/bitmap.h>", "only probes"),
        ("agent/node/a.cpp", '#include "probes/cpu/hwloc_session.h"', "only probes"),
        ("slots/carving/a.cpp", "#include <unistd.h>", "system calls"),
        ("slots/policy/a.cpp", "#include <filesystem>", "system calls"),
        ("slots/classad/functions_user.cpp", "#include <sys/mount.h>", "system calls"),
        ("agent/job/a.cpp", '#include "agent/local/ledger.h"', "USES"),
    ],
)
def test_a_bad_include_fails(tmp_path, file, line, why):
    result = check(tmp_path, file, line)
    assert result.returncode != 0
    assert re.search(f"{file} may not use {re.escape(line.strip())}: .*{why}", result.stderr)


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("agent/root/keeper/a.cpp", '#include "agent/guard/cgroup.h"'),
        ("agent/root/keeper/a.cpp", "#include <sys/socket.h>"),
        ("agent/pool/wire/a.cpp", "#include <netdb.h>"),
        ("probes/cpu/a.cpp", "#include <hwloc.h>"),
        ("slots/config/a.cpp", "#include <fmt/format.h>"),
        ("slots/config/a.cpp", "// #include <unistd.h>"),
        ("slots/classad/functions_user.cpp", "#include <pwd.h>"),
    ],
)
def test_a_good_include_passes(tmp_path, file, line):
    result = check(tmp_path, file, line)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_build_stops_when_the_guard_uses_the_pool(tmp_path):
    add_layer = re.search(
        r"function\(add_layer.*?endfunction\(\)", (ROOT / "CMakeLists.txt").read_text(), re.S
    )
    write(
        tmp_path / "CMakeLists.txt",
        f"""cmake_minimum_required(VERSION 3.20)
        project(small CXX)
        add_library(fmt::fmt INTERFACE IMPORTED)
        include_directories(${{PROJECT_SOURCE_DIR}})
        {add_layer[0]}
        add_layer(pool agent/pool)
        add_layer(guard agent/guard USES pool)
        """,
    )
    (tmp_path / "tests").mkdir()
    shutil.copy(CHECK, tmp_path / "tests")
    write(tmp_path / "agent/pool/a.h")
    write(tmp_path / "agent/guard/a.cpp")
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja"], check=True)
    build = ["ninja", "-C", tmp_path / "build", "guard"]
    subprocess.run(build, check=True)

    write(tmp_path / "agent/guard/b.cpp", '#include "agent/pool/a.h"\n')
    result = subprocess.run(build, capture_output=True, text=True)
    assert result.returncode != 0
    assert "agent/guard/b.cpp may not use" in result.stdout
