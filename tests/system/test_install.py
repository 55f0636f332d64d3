"""The manual, the completions and the sample configuration keep up with the program."""

import os
import re
import shutil
import subprocess

import pytest

from tests.support import BINARY, ROOT

PACKAGING = ROOT / "packaging"


def commands(agent):
    listing = re.split("(?i)subcommands:", agent("--help").stdout)[1].split("Examples:")[0]
    return re.findall(r"^  ([a-z]+) ", listing, re.M)


def complete_in_bash(*words):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _agent "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; IFS=$'\n'; echo "${COMPREPLY[*]}" """
    command = ["bash", "-c", script, PACKAGING / "completion/agent.bash", BINARY, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip().splitlines()


def manual(name):
    return re.sub(r"\\f[BIR]|\\\n|\\", "", (PACKAGING / "man" / name).read_text())


def options_in(text):
    return set(re.findall(r"(?<![\w-])(--[a-z-]+|-D)\b", text))


def options_of(agent, *command):
    return options_in("\n".join(re.findall(r"^ +-.*", agent(*command, "--help").stdout, re.M)))


def test_the_manual_has_the_programs_commands_and_options_and_no_others(agent):
    sections = dict(re.findall(r"(?ms)^\.SH (.*?)\n(.*?)(?=^\.SH)", manual("agent.1")))
    synopses = dict(re.findall(r"(?m)^\.TP\n(?:\.B )?(\w+)(.*)", sections["COMMANDS"]))
    common = options_in(sections["OPTIONS"])
    assert sorted(synopses) == sorted(commands(agent))
    assert options_in(sections["SYNOPSIS"]) | common == options_of(agent)
    for command, synopsis in synopses.items():
        assert options_in(synopsis) == options_of(agent, command) - common, command


def test_the_manual_has_the_programs_defaults(agent):
    defaults = re.findall(r'(\w+) " \((.*)\)"', manual("agent.conf.5"))
    assert len(defaults) > 5
    for knob, value in defaults:
        assert agent("config", knob).stdout.strip().lower() == value, knob


def test_bash_completes_commands_and_options(agent):
    assert complete_in_bash("") == commands(agent)
    assert complete_in_bash("--dump") == ["--dump-ad"]
    assert complete_in_bash("--config", "x", "status", "--w") == ["--watch"]
    assert complete_in_bash("config", "COUNT_H") == ["COUNT_HYPERTHREAD_CPUS"]
    assert complete_in_bash("history", "--outcome", "h") == ["held", "hook"]
    assert complete_in_bash("history", "--outcome", "held,mem") == [r"held,memory\ limit"]
    assert complete_in_bash("history", "--outcome", r"node\ f") == [r"node\ fault"]
    assert complete_in_bash("run", "--", "ls", "--c") == []


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
@pytest.mark.parametrize(
    "typed, completed",
    [
        ("doc", "doctor"),
        ("status --w", "status --watch"),
        ("history --outcome he", "history --outcome held"),
        ("history --outcome held,mem", "history --outcome held,memory limit"),
        ("config COUNT_H", "config COUNT_HYPERTHREAD_CPUS"),
    ],
)
def test_zsh_completes_commands_and_options(tmp_path, typed, completed):
    shutil.copy(PACKAGING / "completion/agent.zsh", tmp_path / "_agent")
    script = """
        zmodload zsh/zpty
        zpty shell zsh -fi
        zpty -w shell "fpath+=$PWD; autoload compinit; compinit -uD; bindkey -e"
        zpty -w shell "agent $1"$'\\t\\C-aecho \\C-e >typed; exit'
        zpty -r shell >/dev/null
    """
    env = os.environ | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "TERM": "xterm"}
    subprocess.run(["zsh", "-fc", script, "zsh", typed], cwd=tmp_path, env=env, timeout=120)
    assert (tmp_path / "typed").read_text() == f"agent {completed}\n"


def test_every_setting_in_the_sample_configuration_works(agent):
    sample = (PACKAGING / "agent.conf").read_text()
    agent.config.write_text(re.sub(r"(?m)^#(?=[A-Z_]+ =)", "", sample))
    assert agent("config", "CONDOR_HOST").stdout == "cm.example.org\n"
    agent("config", "--check", "--topology", "core:4 pu:2", "-D", "MEMORY=8192")
