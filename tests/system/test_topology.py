"""The pictures of `agent topology`."""

import contextlib
import json
import os
import pty
import re
import subprocess
import termios
from xml.etree import ElementTree

import pytest

from tests.support import cpu_list, wait_until

BIG = "pack:2 numa:1 l3:12 core:8 pu:2"
HOSTILE = b"\x1b[2J<script>&amp;\xff\xef\xbf\xbf\n"


def on_terminal(agent, columns, *flags, **env):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    process = agent.start("topology", *flags, stdout=theirs, env={"TERM": "xterm", "NO_COLOR": ""} | env)
    os.close(theirs)
    output = b""
    with contextlib.suppress(OSError):  # how a terminal reports its end
        while chunk := os.read(ours, 65536):
            output += chunk
    os.close(ours)
    assert process.wait() == 0
    return output.decode()


def svg_texts(svg):
    root = ElementTree.fromstring(svg)
    assert {element.tag.partition("}")[2] for element in root} == {"rect", "text"}
    return [element.text for element in root if element.text]


@pytest.mark.parametrize("columns", [30, 60, 80, 200])
@pytest.mark.parametrize(
    ("machine", "threads"), [("core:2 pu:1", 2), (BIG, 384), ("pack:1 core:96 pu:4", 384)]
)
def test_every_thread_is_drawn_within_the_terminal(agent, machine, threads, columns):
    picture = on_terminal(agent, columns, "--topology", machine, NO_COLOR="1")
    assert max(map(len, picture.splitlines())) <= columns
    marks = re.findall(r"  ([. ]+)\r$", picture, re.MULTILINE)
    assert "".join(marks).count(".") == threads


def test_384_threads_fit_one_screen(agent):
    assert len(on_terminal(agent, 80, "--topology", BIG).splitlines()) <= 32


def test_colour_is_for_terminals_only(agent):
    assert "\x1b[" in on_terminal(agent, 80)
    assert "\x1b" not in on_terminal(agent, 80, NO_COLOR="1")
    assert "\x1b" not in agent("topology").stdout


def test_reserved_cpus_are_marked(agent):
    flags = ["topology", "--topology", "core:2 pu:2", "-D", "RESERVED_CPU_LIST=0"]
    assert "  -. ..\n" in agent(*flags).stdout
    machine = json.loads(agent(*flags, "--json").stdout)
    assert (machine["cpus"], machine["reserved_cpus"], machine["free_cpus"]) == ("0-3", "0", "1-3")


def test_the_svg_shows_each_domain_and_thread_once(agent, tmp_path):
    agent("topology", "--topology", BIG, "--svg", tmp_path / "big.svg")
    texts = svg_texts((tmp_path / "big.svg").read_text())
    assert sorted(int(text) for text in texts if text.isdigit()) == list(range(384))
    assert [sum(text.startswith(name) for text in texts) for name in ("Socket", "NUMA", "L3")] == [2, 2, 24]
    assert "absent/big.svg" in agent("topology", "--svg", tmp_path / "absent/big.svg", status=1).stderr


def test_every_recorded_machine_can_be_drawn(agent, shared):
    for path in sorted((shared / "hardware/topologies").glob("*.xml")):
        machine = json.loads(
            agent("topology", "--topology", path, "--json", "--svg", agent.folder / "m.svg").stdout
        )
        texts = svg_texts((agent.folder / "m.svg").read_text())
        assert {int(text) for text in texts if text.isdigit()} == cpu_list(machine["cpus"]), path.name
        assert sum(text.startswith("GPU-") for text in texts) == len(machine["gpus"]), path.name


def test_a_running_job_is_shown_and_its_text_is_harmless(agent):
    def jobs():
        return json.loads(agent("topology", "--json").stdout)["jobs"]

    job = agent.start(
        "run", "--cpus", 1, "--", "sh", "-c", "cat", os.fsdecode(HOSTILE), stdin=subprocess.PIPE
    )
    try:
        [shown] = wait_until(jobs, "the job to appear")
        assert len(cpu_list(shown["cpus"])) == 1
        picture = agent("topology").stdout
        assert re.search(rf"^A {shown['name']} +CPU {shown['cpus']} +sh -c cat \\x1b", picture, re.MULTILINE)
        assert picture.replace("\n", "").replace("\uffff", "").isprintable()
        assert any("<script>&amp;" in text for text in svg_texts(agent("topology", "--svg", "-").stdout))
        assert json.loads(agent("topology", "--json", "--topology", BIG).stdout)["jobs"] == []
    finally:
        job.communicate()
    assert jobs() == []
