"""`agent plan`: its input, its answers, and the knobs that steer it."""

import json
import random
import subprocess

import pytest

from tests.support import cpu_list

TWO_NODES = ("--topology", "pack:2 numa:1 l3:1 core:4 pu:2", "-D", "MEMORY=16000")
TWO_CORES = ("--topology", "pack:1 core:2 pu:2")


def plan(agent, text, *options, **keywords):
    result = agent("plan", "--json", *options, input=text, **keywords)
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_every_line_gets_its_answer(agent):
    lines = "start a 8 memory=12G\nstart b 5\nstart c 8\nstart d 1 memory=4G\nstop c\nstop a\nstart a 8"
    a, b, c, d, stop_c, stop_a, again = plan(agent, lines, *TWO_NODES)
    assert (a["job"], a["cpus"], a["slot"], a["moved"]) == ("a", "0-7", "slot1_1", {})
    assert a["why"]
    assert cpu_list(b["cpus"]) < cpu_list("8-15")
    assert c == {"job": "c", "refused": "needs 8 CPUs, 3 are free"}
    assert d["refused"] == "needs 4096 MiB of memory, 3712 MiB are free"
    assert (stop_c["freed"], stop_a["freed"], again["cpus"]) == ("", "0-7", "0-7")


def test_a_program_can_converse_with_it(agent):
    with agent.start("plan", "--json", *TWO_NODES, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        for line, key in [("start a 2", "cpus"), ("nonsense", "error"), ("stop a", "freed")]:
            print(line, file=child.stdin, flush=True)
            assert key in json.loads(child.stdout.readline())
    assert child.returncode == 1


@pytest.mark.parametrize("rule, moves", [("true", True), ("false", False), ("RequestMemory > 0", False)])
def test_rebalance_cpus_decides_whether_a_job_makes_way(agent, rule, moves):
    lines = "start a 1\nstart b 1\nstart wide 2\n"
    wide = plan(agent, lines, *TWO_CORES, "-D", f"REBALANCE_CPUS={rule}")[-1]
    assert bool(wide["moved"]) == moves
    assert (wide["cpus"] in ("0-1", "2-3")) == moves


def test_slot_layout_and_reserved_cpus_bound_the_jobs(agent):
    options = [*TWO_NODES, "-D", "SLOT_LAYOUT=numa", "-D", "RESERVED_CPU_LIST=0-1"]
    wide, tight, rest = plan(agent, "start a 9\nstart b 6\nstart c 8\n", *options)
    assert "must fit one slot" in wide["refused"]
    assert (tight["cpus"], rest["cpus"]) == ("2-7", "8-15")


def test_lent_cpus_are_those_that_no_job_holds(agent):
    answers = plan(agent, "start a 2\nstart b 2\nstop a\n", *TWO_CORES, "-D", "LEND_IDLE_CPUS=true")
    assert [answer["lent"] for answer in answers] == ["2-3", "", "0-1"]


def test_gpus_are_handed_out_once(agent):
    options = [*TWO_NODES, "-D", "MACHINE_RESOURCE_GPUs=CUDA0,CUDA1"]
    both, third = plan(agent, "start a 1 gpus=2\nstart b 1 gpus=1\n", *options)
    assert (both["gpus"], third["refused"]) == ("CUDA0,CUDA1", "needs 1 GPU, 0 are free")


def test_a_file_reads_the_same_however_it_was_typed(agent, tmp_path):
    path = tmp_path / "jobs"
    path.write_bytes(
        b"\xef\xbb\xbf# jobs\r\n\r\nSTART\ta  2 Memory = 15 GB # big\r\n start b 1 memory=1024\r\n"
    )
    assert plan(agent, "", *TWO_NODES, path) == plan(
        agent, "start a 2 memory=15G\nstart b 1 memory=1G", *TWO_NODES
    )


def test_bad_lines_are_named_and_change_nothing(agent):
    bad = ["start", "start b", "start b 0", "start b 1.5", "start b 1 memory=much", "start b 1 gpus=-1"]
    bad += ["start b 1 disk=1", "start b 1 2", "start a 1", "stop nobody", "run b 1", "start " + "x" * 99999]
    result = agent("plan", *TWO_NODES, input="\n".join(["start a 1", *bad, "start z 15"]), status=1)
    messages = result.stderr.splitlines()
    assert [f"line {number}:" in message for number, message in enumerate(messages, 2)] == [True] * len(bad)
    assert result.stdout.splitlines()[-1].startswith("z: CPUs ")
    assert "/no/such/file" in agent("plan", "/no/such/file", status=1).stderr


def test_a_name_cannot_break_the_output(agent):
    name = 'a"\\\x1b[2J{}'
    assert plan(agent, f"start {name} 1", *TWO_CORES)[0]["job"] == name
    assert "\x1b" not in agent("plan", *TWO_CORES, input=f"start {name} 1").stdout


def one_job_on_each_node(option=""):
    fillers = range(4)  # the first node's four cores come first
    lines = [f"start {name} 1 {option}" for name in [*fillers, "b"]] + [
        f"stop {name}" for name in fillers[1:]
    ]
    return "\n".join([*lines, "start wide 8", ""])


@pytest.mark.parametrize("option, crosses", [("", True), ("memory=2G", True), ("memory=2049M", False)])
def test_a_small_job_crosses_for_a_wide_one(agent, option, crosses):
    wide = plan(agent, one_job_on_each_node(option), *TWO_NODES)[-1]
    assert (wide["cpus"] in ("0-7", "8-15")) == crosses
    assert wide.get("crossed") == (list(wide["moved"]) if crosses else None)


def test_no_job_crosses_twice_within_five_lines(agent):
    draw, running, lines = random.Random(1), {}, []
    for job in range(1500):
        size = draw.choice([1, 1, 1, 1, 2, 4, 4])
        while sum(running.values()) + size > 15:
            lines.append(f"stop {(ended := draw.choice(list(running)))}")
            del running[ended]
        running[job] = size
        lines.append(f"start {job} {size}")
    last, rests = {}, []
    for line, answer in enumerate(plan(agent, "\n".join(lines), "--topology", "pack:4 numa:1 core:2 pu:2")):
        for job in answer.get("crossed", []):
            rests += [line - last[job]] if job in last else []
            last[job] = line
    assert 5 <= min(rests) < 10
