"""Past each limit comes a clear refusal, from a process that has little memory to spend on it."""

import contextlib
import re
import resource

import pytest

from tests.pool import cedar, condor
from tests.pool.guarded import daemon_of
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
