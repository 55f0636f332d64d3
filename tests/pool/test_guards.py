"""Nobody gets an effect out of the agent's port or its control socket without the right to it."""

import contextlib
import os
import re
import shutil

import pytest

from tests.pool import cedar, faults, sealed
from tests.pool.guarded import (
    claim_ids,
    connect_as_user,
    daemon_of,
    message,
    processes_of,
    start_waiting_job,
    states,
    status_of,
)
from tests.pool.test_policy import local_tools
from tests.support import wait_until

# Every range in which HTCondor has a command for a startd or a master.
COMMANDS = [*range(80), *range(400, 570), 1000, 1200, *range(60000, 60055)]
CLAIM_COMMANDS = {401, 402, 403, 404, 413, 440, 441, 442, 443, 444, 487, 500, 522, 561, 563, 1200}
# Queries, pings, "forget my session", and the setting of knobs, which looks at the peer by itself.
OPEN_COMMANDS = {5, 53, 429, 457, 60002, 60003, 60007, 60011, 60014, 60020}
BUSY = [("Claimed", "Busy"), ("Unclaimed", "Idle")]


@pytest.fixture(scope="module")
def busy(module_pool):
    """A node with a signing key, and one job that has to come through all of these tests."""
    node = module_pool.add_agent(
        STARTD_DEBUG="D_FULLDEBUG",
        SiteMacro="ours",
        S3_SECRET="hush",
        STARTER_JOB_ENVIRONMENT="KEY=$(S3_SECRET)",
        MAXJOBRETIREMENTTIME=3600,
        ALLOW_ADMINISTRATOR="condor@* colleague@*",
        SEC_ENABLE_REMOTE_ADMINISTRATION=False,
        **local_tools(module_pool),
    )
    (node.folder / "passwords.d").mkdir(mode=0o700)
    shutil.copy(os.environ["POOL_SIGNING_KEY"], node.folder / "passwords.d/POOL")
    job = start_waiting_job(module_pool, node.serve())
    node.address = f"<127.0.0.1:{node.port}?noUDP>"
    yield node
    job.gate.touch()
    job.succeeds()
    assert len(job.events("Execute")) == 1
    assert not job.events("JobSuspended", "JobEvicted", "JobDisconnected")


@pytest.fixture
def node(busy):
    daemon = daemon_of(busy)
    yield busy
    assert (states(busy), daemon_of(busy)) == (BUSY, daemon)


def served(node):
    """The commands that have reached their handlers so far."""
    return [line for line in node.log_text().splitlines() if " from " in line and "refused" not in line]


def test_no_command_is_taken_without_a_handshake_even_with_the_claim_id(node):
    (claim,) = claim_ids(node)
    for command in COMMANDS:
        assert cedar.say(node, cedar.packet(cedar.integer(command) + cedar.string(claim))) == b""


def test_an_anonymous_peer_can_only_read_and_only_encrypted(node):
    assert {
        command for command in COMMANDS if cedar.say(node, cedar.anonymous_hello(command))
    } == OPEN_COMMANDS
    for wish in ({"Encryption": '"NEVER"'}, {"CryptoMethods": '"BLOWFISH,3DES"'}, {"ECDHPublicKey": '""'}):
        assert cedar.say(node, cedar.anonymous_hello(5, **wish)) == b""


def test_knobs_are_told_by_who_asks_and_secrets_to_nobody(module_pool, node):
    def ask(*words, user="submitter", **knobs):
        env = {f"_condor_SEC_CLIENT_{name}": value for name, value in knobs.items()}
        tool = ("condor_config_val", "-address", node.address, "-startd")
        return module_pool.tool(*tool, *words, user=user, env=env, check=False).stdout

    # HTCondor's recommended configuration leaves it to the node whether a reader authenticates.
    known = {"AUTHENTICATION": "OPTIONAL"}
    anonymous = known | {"AUTHENTICATION_METHODS": "CLAIMTOBE"}
    without_token = known | {"AUTHENTICATION_METHODS": "IDTOKENS"}
    assert ask("MAXJOBRETIREMENTTIME", **without_token) == "3600\n"
    assert ask("SiteMacro", user="colleague", **known) == "ours\n"
    assert "ours" not in ask("SiteMacro", **known)
    assert ask("MAXJOBRETIREMENTTIME", **anonymous) == "3600\n"
    assert "ours" not in ask("SiteMacro", **anonymous)
    assert sealed.ask(node, 457, sealed.string("SiteMacro")) == b""
    for name in ("S3_SECRET", "STARTER_JOB_ENVIRONMENT", "SEC_PASSWORD_DIRECTORY"):
        assert sealed.ask(node, 457, sealed.string(name)) == b""
        assert not re.search("hush|passwords.d", ask(name, user="colleague", **known))

    everything = ask("-dump", "-verbose", user="colleague", **known)
    assert "ours" in everything
    assert not re.search("hush|passwords.d|tokens.d", everything)
    for public in (ask("-dump", "-verbose", **known), ask("-dump", "-verbose", **anonymous)):
        assert "3600" in public
        assert not re.search(f"ours|SiteMacro|colleague|{node.folder}", public)


def test_a_reader_whose_authentication_fails_goes_on_without(module_pool):
    node = module_pool.start_agent(MAXJOBRETIREMENTTIME=7, FS_LOCAL_DIR="/nonexistent")
    tool = ("condor_config_val", "-address", f"<127.0.0.1:{node.port}>", "-startd", "MAXJOBRETIREMENTTIME")
    env = {"_condor_SEC_CLIENT_AUTHENTICATION": "OPTIONAL"}
    assert module_pool.tool(*tool, user="submitter", env=env).stdout == "7\n"


def test_a_claims_session_is_for_claim_commands_and_nothing_without_its_key(node):
    (claim,) = claim_ids(node)
    session = claim.rpartition("#")[0]
    clear = cedar.packet(cedar.integer(len(claim) + 1) + cedar.string(claim))
    answers = {
        command: cedar.say(node, cedar.resuming_hello(command, session) + clear) for command in COMMANDS
    }
    assert {
        command for command in COMMANDS if cedar.return_code(answers[command]) != "DENIED"
    } == CLAIM_COMMANDS
    assert cedar.return_code(cedar.say(node, cedar.resuming_hello(443, session + "0"))) == "SID_NOT_FOUND"


def test_the_tools_of_an_ordinary_user_change_nothing(module_pool, node):
    before = served(node)
    for tool in ("condor_vacate", "condor_reconfig", "condor_off", "condor_restart"):
        module_pool.tool(tool, "-addr", node.address, user="submitter", check=False)
    assert module_pool.tool("condor_drain", node.address, user="submitter", check=False).returncode != 0
    assert served(node) == before
    module_pool.tool("condor_reconfig", "-addr", node.address, user="colleague")
    wait_until(
        lambda: any("DC_RECONFIG" in line for line in served(node)), "an administrator's command to be served"
    )
    # Until then the keeper probes the host, with sockets that a later test would find.
    node.wait_for_log("took up the new configuration")


def test_a_local_administrator_is_known_at_the_masters_address(module_pool, node):
    (master,) = module_pool.status("-master", f"{node.name}@localhost")
    by_fs = {"_condor_SEC_CLIENT_AUTHENTICATION_METHODS": "FS"}
    answer = module_pool.tool(
        "condor_ping", "-addr", master["MyAddress"], "ADMINISTRATOR", user="colleague", env=by_fs
    )
    assert "succeeded as colleague@" in answer.stdout


def test_a_token_opens_no_more_than_its_subject_scope_and_key_allow(module_pool, node):
    def may_administer(*options, env=None):
        folder = module_pool.new_folder()
        (folder / "token").write_text(module_pool.tool("condor_token_create", *options, env=env).stdout)
        (folder / "token").chmod(0o600)
        client = {
            "_condor_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
            "_condor_SEC_TOKEN_DIRECTORY": str(folder),
            "_condor_SEC_TOKEN_SYSTEM_DIRECTORY": str(folder),
            "_condor_SEC_PASSWORD_DIRECTORY": "/nonexistent",
            "_condor_SEC_TOKEN_POOL_SIGNING_KEY_FILE": "/nonexistent",
        }
        answer = module_pool.tool(
            "condor_ping", "-addr", node.address, "ADMINISTRATOR", env=client, check=False
        )
        return "succeeded" in answer.stdout

    other_key = module_pool.folder / "other_key"
    module_pool.tool("condor_store_cred", "-f", other_key, "-p", "another pool's")
    condor = ("-identity", "condor@localhost")
    assert may_administer(*condor)
    assert not may_administer("-identity", "submitter@localhost")
    assert not may_administer(*condor, "-authz", "ADVERTISE_STARTD", "-authz", "DAEMON")
    assert not may_administer(*condor, env={"_condor_SEC_TOKEN_POOL_SIGNING_KEY_FILE": str(other_key)})


def test_an_administrators_command_is_void_if_replayed_or_altered(module_pool, node):
    def drain_through(tap, *args, **options):
        # From 24.0.23 on, FS would already fail because the tap's address is not the node's.
        unbound = {"_CONDOR_SEC_FS_ENFORCE_CHANNEL_BINDING": "false"}
        return module_pool.tool("condor_drain", *args, tap.address, user="colleague", env=unbound, **options)

    with cedar.Tap(node) as tap:
        drain_through(tap, "-reason", "mine")
    assert states(node) != BUSY
    assert b"mine" not in b"".join(tap.packets)
    node("resume")
    wait_until(lambda: states(node) == BUSY, "the node to resume")
    before = served(node)

    cedar.say(node, b"".join(tap.packets))
    last = len(tap.packets) - 1
    for change in (
        lambda number, data: data[:-1] + bytes([data[-1] ^ 1]) if number == last else data,
        lambda number, data: data.replace(b"Command = 512", b"Command = 513"),
    ):
        with cedar.Tap(node, change) as altered:
            assert drain_through(altered, check=False).returncode != 0
    assert served(node) == before


def socket_protocols(pid):
    """Asks each socket itself: a table such as /proc/net/unix lacks those made since it was read."""
    protocols = set()
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):  # no socket, or closed by now
                name = os.getxattr(f"/proc/{pid}/fd/{number}", "system.sockprotoname")
                protocols.add(name.rstrip(b"\0").decode())
    return protocols


def test_no_root_process_holds_a_network_socket(node):
    roots = [socket_protocols(pid) for pid in processes_of(node) if 0 in faults.uids_of(pid)]
    assert sum(map(bool, roots)) >= 2  # the keeper and the supervisor
    assert set().union(*roots) <= {"UNIX", "UNIX-STREAM"}


def test_the_control_socket_takes_orders_only_from_root(node):
    user = {"user": "submitter", "group": "submitter", "extra_groups": [], "cwd": "/"}
    for order in (["drain"], ["resume"], ["vacate", "slot1"], ["reconfig"], ["stop", "--fast"]):
        assert "only root" in node(*order, status=1, **user).stderr
    assert "only root" in node("run", "--", "true", status=125, **user).stderr


def test_a_caller_cannot_name_another_user_or_reach_a_supervisor(node):
    with connect_as_user(node.run / "agent.sock") as caller:
        caller.sendall(message(command="run", cpus=1, word="x", uid=0, user="root"))
        assert b"only root" in cedar.read_to_end(caller)
    (supervisor,) = (node.run / "jobs").glob("slot*.sock")  # not a trial job's
    with pytest.raises(PermissionError):
        connect_as_user(supervisor)

    # The supervisor has a check of its own, behind the folder's mode.
    (node.run / "jobs").chmod(0o755)
    with connect_as_user(supervisor) as caller, contextlib.suppress(BrokenPipeError):
        caller.sendall(message(command="kill"))
        assert cedar.read_to_end(caller) == b""
    (node.run / "jobs").chmod(0o750)


def test_a_local_user_cannot_pile_up_answers_in_the_daemon(node):
    def a_burst_is_refused():
        with contextlib.ExitStack() as stack:
            callers = [stack.enter_context(connect_as_user(node.run / "agent.sock")) for _ in range(100)]
            status_of(node)
            for caller in callers:
                caller.sendall(message(command="status", fresh=1))
            return any(b"16 requests" in cedar.read_to_end(caller) for caller in callers)

    wait_until(a_burst_is_refused, "a refusal")
