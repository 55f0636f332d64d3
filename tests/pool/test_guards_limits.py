"""Past each limit comes a clear refusal, from a process that has little memory to spend on it."""

import contextlib
import re
import resource

import pytest

from tests.pool import cedar, condor, sealed
from tests.pool.guarded import claim_ids, daemon_of, start_waiting_job
from tests.pool.test_policy import local_tools

MEMORY_CAP = (256 << 20,) * 2


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, MEMORY_CAP)


def doubling(first, line, count=60):
    return "\n".join([first, *(line.format(this=n, last=n - 1) for n in range(1, count + 1))]) + "\n"


CONFIGURATIONS = {
    "size": (lambda: "#" * (17 << 20), "larger than|over 16"),
    "includes": (lambda: "include : $(CONFIG_ROOT)/agent.conf", "nested more than 20"),
    "macros": (lambda: "".join(f"M{n} = 1\n" for n in range(100_001)), "over 100000 macros"),
    "name": (lambda: "N" * 256 + " = 1", "not a valid name"),
    "value": (lambda: "X = x\n" + "X = $(X)$(X)\n" * 60, "longer than"),
    "expansion": (
        lambda: doubling("M0 = x", "M{this} = $(M{last})$(M{last})") + "X = $(M60)",
        "long|work|expan",
    ),
    "nesting": (lambda: doubling("M0 = x", "M{this} = $(M{last})", 200) + "X = $(M200)", "100"),
}

ADS = {
    "nesting": (lambda: "A = " + "(" * 1_000_000, "nested"),
    "terms": (lambda: "A = {" + "1," * 2_000_000 + "1}", "250000|250,000"),
    "json": (lambda: '{"A":' + "[" * 1_000_000, "nested"),
    "size": (lambda: " " * (65 << 20), "larger than|over 64"),
}

SLOTS = {
    "slots": ("NUM_CPUS = 20000\nMEMORY = 20000\nNUM_SLOTS = 10001", "10000|10,000"),
    "slots of a type": ("SLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 2000000000", "10000|10,000"),
    "cpus": ("NUM_CPUS = 1000001", "1000000|1,000,000"),
    "amount": (f"MACHINE_RESOURCE_X = {(1 << 46) + 1}", "too many of X"),
    "devices": ("MACHINE_RESOURCE_X = " + ",".join(f"d{n}" for n in range(1025)), "1024|1,024"),
    "inventory": ("MACHINE_RESOURCE_INVENTORY_X = /usr/bin/yes", "more than 16 MiB; offering none"),
}

# A job's script, its submit commands, and words of its hold reason.
DEEP = "d/" * 257
OWN_PLUGIN = {"transfer_plugins": "own=plugin", "transfer_input_files": "own://x"}
PLUGIN = "#!/bin/sh\n{}\n"
TRANSFERS = {
    "path": ("true", {"transfer_output_files": "n" * 4097}, "too long"),
    "depth": (f"mkdir -p {DEEP}; touch {DEEP}f", {"transfer_output_files": "d"}, "too long"),
    "links": (
        "touch 0; for n in $(seq 41); do ln -s $((n - 1)) $n; done",
        {"transfer_output_files": "41"},
        "symbolic links",
    ),
    "entries": (
        "mkdir d; cd d; seq 2000 | xargs touch",
        {"My.TransferOutput": '"{}"'.format("d," * 501)},
        "more than 1000000 files",
    ),
    "plugin's result": (
        "true",
        OWN_PLUGIN | {"files": {"plugin": PLUGIN.format('truncate -s 1G "$4"')}},
        "64 MiB",
    ),
    "plugin's output": (
        "true",
        OWN_PLUGIN | {"files": {"plugin": PLUGIN.format("yes | head -c 300M; exit 1")}},
        "exited",
    ),
}

COSTLY = {
    "steps": doubling("M0 = 1", "M{this} = M{last} + M{last}"),
    "text": doubling('M0 = "x"', "M{this} = strcat(M{last}, M{last})"),
    "circle": "M60 = M0\nM0 = M60",
    "pattern": f'M60 = regexp("(a+)+$", "{"a" * 100}b")',
}


@pytest.mark.parametrize("limit", CONFIGURATIONS)
def test_a_configuration_past_a_limit(agent, limit):
    text, complaint = CONFIGURATIONS[limit]
    agent.config.write_text(text())
    refusal = agent("config", "X", status=1, preexec_fn=cap_memory).stderr
    assert re.search(complaint, refusal)
    assert "agent.conf" in refusal


@pytest.mark.parametrize("limit", ADS)
def test_an_ad_past_a_limit(agent, limit):
    text, complaint = ADS[limit]
    refusal = agent("eval", "--my", "-", "A", input=text(), status=1, preexec_fn=cap_memory).stderr
    assert re.search(complaint, refusal)


@pytest.mark.parametrize("limit", COSTLY)
def test_an_evaluation_past_a_limit(agent, limit):
    assert agent("eval", "--my", "-", "M60", input=COSTLY[limit], preexec_fn=cap_memory).stdout == "error\n"


@pytest.mark.parametrize("limit", SLOTS)
def test_slots_past_a_limit(agent, limit):
    text, complaint = SLOTS[limit]
    agent.config.write_text(text)
    refusal = agent("--dump-ad", status=0 if limit == "inventory" else 1, preexec_fn=cap_memory).stderr
    assert re.search(complaint, refusal)


@pytest.fixture(scope="module")
def capped(module_pool):
    return module_pool.add_agent(**local_tools(module_pool)).serve(preexec_fn=cap_memory)


@pytest.fixture
def node(capped):
    daemon = daemon_of(capped)
    yield capped
    assert daemon_of(capped) == daemon


def test_a_message_past_a_limit_is_refused_before_its_end(node):
    opening = cedar.integer(cedar.AUTHENTICATE)
    for data, complaint in (
        (b"\1\x7f\xff\xff\xff", "a packet of 2147483647 bytes"),
        (cedar.packet(b"x" * 1000, last=False) * 40, "limit of 32"),
        (cedar.packet(opening + cedar.integer(1 << 40)), "the limit is 100"),
        (cedar.packet(opening + cedar.ad(Deep="(" * 30_000)), "(Deep) does not parse"),
        (cedar.anonymous_hello(5) + b"\1\0\x0f\0\0", "limit of 128"),
    ):
        cedar.say(node, data, hang_up=False)
        node.wait_for_log(complaint)


def test_an_encrypted_message_past_a_limit_is_refused_before_its_end(module_pool, node):
    job = start_waiting_job(module_pool, node)
    (claim,) = claim_ids(node)
    locate = {"Command": '"CA_LOCATE_STARTER"', "ClaimId": '"{}"'.format(claim.replace('"', '\\"'))}
    assert b"Result" in sealed.ask(node, 1200, sealed.ad(**locate, Long=f'"{"x" * 2_000_000}"'), claim)
    # What takes the most memory when parsed.
    dense = {f"A{n}": "{" + "a," * 100_000 + "a}" for n in range(10)}

    for message, last, complaint in (
        (bytes(81 << 20), False, "limit of 80"),
        (sealed.ad(**dense, More=f'"{"x" * (1 << 20)}"'), True, "an ad is larger than the limit of 2"),
        (cedar.integer(100_001), True, "the limit is 100000"),
        (cedar.integer(1) + cedar.integer(1 << 60), True, "ends too early"),
    ):
        assert sealed.ask(node, 1200, message, claim, last) == b""
        node.wait_for_log(complaint)
    assert sealed.ask(node, 5, bytes(129 << 10), last=False) == b""
    job.gate.touch()
    job.succeeds()


@pytest.mark.parametrize("limit", TRANSFERS)
def test_a_transfer_past_a_limit_holds_the_job(module_pool, node, limit):
    script, commands, complaint = TRANSFERS[limit]
    end = module_pool.submit(script=script, on=node, **commands).wait(timeout=300)
    assert complaint in end.get("HoldReason", "not held")


def test_a_costly_query_matches_nothing_and_the_next_is_answered(node):
    ask = ("condor_status", "-direct", f"<127.0.0.1:{node.port}>")
    assert condor.ads(*ask, "-constraint", f'regexp("(.+)+!$", strcat(Name, "{"a" * 100}!?"))') == []
    assert condor.ads(*ask)


def test_idle_connections_keep_no_job_out(module_pool, node):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        # More than it keeps, and every other one stops just short of the longest message.
        idle = [stack.enter_context(cedar.connect(node)) for _ in range(1200)]
        for connection in idle[::2]:
            with contextlib.suppress(ConnectionError):
                connection.sendall(cedar.packet(b"x" * 32_000)[:-1])
        assert module_pool.submit(script="echo in", on=node).succeeds() == "in\n"
        assert cedar.read_to_end(idle[1]) == b""
        # So the job did not wait for them to time out.
        idle[-1].setblocking(False)
        with pytest.raises(BlockingIOError):
            idle[-1].recv(1)
