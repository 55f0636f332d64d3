"""KERBEROS with MIT's KDC, and with HTCondor's collector and tools as the peers."""

import os
import re
import subprocess

import pytest

from tests.pool import condor
from tests.pool.test_site_policies import pool_configured
from tests.support import wait_until

SETTINGS = """
[libdefaults]
default_realm = POOL.TEST
dns_lookup_kdc = false
dns_canonicalize_hostname = false
rdns = false
qualify_shortname = ""
[realms]
POOL.TEST = {{
  kdc = 127.0.0.1:8888
  kdc_listen = 127.0.0.1:8888
  kdc_tcp_listen = 127.0.0.1:8888
  database_name = {0}/principals
  key_stash_file = {0}/stash
}}
[logging]
kdc = FILE:{0}/kdc.log
"""


def environment(realm):
    files = {"KRB5_CONFIG": realm / "krb5.conf", "KRB5_KDC_PROFILE": realm / "krb5.conf"}
    return {name: str(path) for name, path in (files | {"KRB5RCACHEDIR": realm / "replays"}).items()}


@pytest.fixture(scope="module")
def realm(module_pool):
    """A folder with keytabs that only root can read, and the tickets of two users."""
    folder = module_pool.new_folder(user="root")
    (folder / "krb5.conf").write_text(SETTINGS.format(folder))
    (folder / "replays").mkdir()
    (folder / "replays").chmod(0o1777)
    env = os.environ | environment(folder) | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}

    def run(*command):
        return subprocess.run(command, env=env, capture_output=True)

    run("kdb5_util", "create", "-s", "-P", "master").check_returncode()
    keytabs = {"stale": "host/localhost", "host": "host/localhost", "alice": "alice/admin", "bob": "bob"}
    for name, principal in keytabs.items():
        run("kadmin.local", "addprinc", "-randkey", principal)
        run("kadmin.local", "ktadd", "-k", folder / f"{name}.keytab", principal).check_returncode()
    kdc = subprocess.Popen(["krb5kdc", "-n"], env=env)
    collector = f"""
        COLLECTOR.SEC_DEFAULT_AUTHENTICATION_METHODS = FS KERBEROS IDTOKENS
        COLLECTOR.KERBEROS_SERVER_KEYTAB = {folder}/host.keytab
        COLLECTOR.KERBEROS_SERVER_PRINCIPAL = host/localhost@POOL.TEST
    """
    try:
        for name in ("alice", "bob"):
            kinit = ("kinit", "-kt", folder / f"{name}.keytab", "-c", folder / name, keytabs[name])
            wait_until(lambda kinit=kinit: run(*kinit).returncode == 0, "the KDC")
            os.chown(folder / name, 4242, 4242)
        with pool_configured("collector", collector):
            yield folder
    finally:
        kdc.terminate()
        kdc.wait()


def add_node(pool, realm, keytab="host", **knobs):
    """One with HTCondor's default methods, and without a token."""
    own = {
        "KERBEROS_SERVER_KEYTAB": realm / f"{keytab}.keytab",
        "KERBEROS_SERVER_PRINCIPAL": "host/localhost",
    }
    node = pool.add_agent(SEC_ENABLE_REMOTE_ADMINISTRATION=False, **own | knobs)
    (node.tokens / "startd").unlink()
    node.env |= environment(realm)
    return node


def admitted_as(node, realm, user, level="ADMINISTRATOR"):
    env = {"_condor_SEC_CLIENT_AUTHENTICATION_METHODS": "KERBEROS", "KRB5CCNAME": str(realm / user)}
    tool = ("condor_ping", "-address", f"<127.0.0.1:{node.port}>", level)
    said = condor.tool(*tool, user="submitter", env=environment(realm) | env, check=False).stdout
    return found[1] if (found := re.search(r"succeeded as (\S+@[\w.]*\w)", said)) else None


def test_a_node_joins_by_its_keytab_and_knows_users_by_their_tickets(pool, realm):
    node = add_node(pool, realm, ALLOW_ADMINISTRATOR="alice@*, root@mapped").serve()
    slot = node.slots()[0]
    assert (slot["AuthenticationMethod"], slot["AuthenticatedIdentity"]) == ("KERBEROS", "condor@pool.test")
    pool.submit(script="true").succeeds()
    assert admitted_as(node, realm, "alice") == "alice@POOL.TEST"
    assert not admitted_as(node, realm, "bob")
    assert any((realm / "replays").iterdir())

    maps = pool.new_folder(
        {"users": "KERBEROS ^bob@POOL.TEST$ root@mapped\n", "realms": "POOL.TEST = site\n"}
    )
    node.configure(CERTIFICATE_MAPFILE=maps / "users", KERBEROS_MAP_FILE=maps / "realms")
    node("reconfig")
    wait_until(lambda: admitted_as(node, realm, "bob") == "root@mapped", "the map to count")
    assert admitted_as(node, realm, "alice") == "alice@site"

    node.configure(SEC_ADMINISTRATOR_AUTHENTICATION_METHODS="FS")
    node("reconfig")
    assert not admitted_as(node, realm, "alice")
    assert admitted_as(node, realm, "alice", "WRITE") == "alice@site"

    (maps / "realms").write_text("OTHER.TEST = site\n")
    node("reconfig")
    wait_until(lambda: not admitted_as(node, realm, "alice", "WRITE"), "the realm to be refused")
    node.wait_for_log("KERBEROS_MAP_FILE has no line for the realm POOL.TEST")


def test_a_wrong_keytab_is_named(pool, realm):
    nodes = {
        "gets no ticket for host/localhost": add_node(pool, realm, "stale"),
        "no suitable keys for host/localhost": add_node(pool, realm, "bob"),
        "KERBEROS_SERVER_KEYTAB: there is no": add_node(pool, realm, "absent"),
    }
    for cause, node in nodes.items():
        assert cause in node("doctor", status=1).stdout
    node = next(iter(nodes.values())).serve(wait=False)
    node.wait_for_log("gets no ticket for host/localhost")
    assert not admitted_as(node, realm, "alice", "WRITE")
    node.wait_for_log("KERBEROS: its ticket is not accepted")
    assert not node.slots()

    node = add_node(pool, realm, "absent").serve(wait=False)
    node.wait_for_log("cannot authenticate")
    node("reconfig")
    assert node.log.read_text().count("KERBEROS_SERVER_KEYTAB: there is no") == 1


def test_the_hosts_keytab_serves_unasked_only_a_node_that_has_nothing_else(pool, realm):
    node = pool.add_agent(ALLOW_ADMINISTRATOR="alice@*")
    node.env |= environment(realm) | {"KRB5_KTNAME": f"FILE:{realm}/host.keytab"}
    assert node.serve().slots()[0]["AuthenticationMethod"] == "IDTOKENS"
    assert not admitted_as(node, realm, "alice")
    (node.tokens / "startd").unlink()
    node("reconfig")
    wait_until(lambda: admitted_as(node, realm, "alice"), "the keytab to be used")
