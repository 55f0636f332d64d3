"""SSL, SciTokens and token requests, with HTCondor's collector and tools as the peers."""

import re
import subprocess

import pytest

from tests.pool import condor
from tests.pool.test_site_policies import pool_configured
from tests.support import wait_until


def certify(folder, name, issuer=None):
    signing = ["-CA", folder / f"{issuer}.pem", "-CAkey", folder / f"{issuer}.key"] if issuer else []
    names = ["-addext", "subjectAltName=DNS:localhost"] if issuer else []
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem"]
    subprocess.run(
        [*command, "-subj", f"/CN={name}", *signing, *names, *files], check=True, capture_output=True
    )


@pytest.fixture(scope="module")
def pki(module_pool):
    """Two authorities, certificates of the first, and a collector that has one."""
    lines = 'SSL "^/CN=node$" condor@certified\nSSL "^/CN=(admin)$" \\1\n'
    folder = module_pool.new_folder({"map": lines}, user="root")
    for name, issuer in [("ca", None), ("other", None), ("server", "ca"), ("node", "ca"), ("admin", "ca")]:
        certify(folder, name, issuer)
    collector = f"""
        COLLECTOR.SEC_DEFAULT_AUTHENTICATION_METHODS = FS IDTOKENS SSL SCITOKENS
        COLLECTOR.AUTH_SSL_SERVER_CERTFILE = {folder}/server.pem
        COLLECTOR.AUTH_SSL_SERVER_KEYFILE = {folder}/server.key
        COLLECTOR.AUTH_SSL_SERVER_CAFILE = {folder}/ca.pem
        COLLECTOR.CERTIFICATE_MAPFILE = {folder}/map
    """
    with pool_configured("collector", collector):
        yield folder


def add_node(pool, pki, methods, **knobs):
    """One without a token."""
    trust = {"CONDOR_HOST": "localhost", "AUTH_SSL_CLIENT_CAFILE": pki / "ca.pem"}
    node = pool.add_agent(SEC_DEFAULT_AUTHENTICATION_METHODS=methods, **trust | knobs)
    (node.tokens / "startd").unlink()
    return node


def certificate(pki, side, name="node"):
    return {f"AUTH_SSL_{side}_CERTFILE": pki / f"{name}.pem", f"AUTH_SSL_{side}_KEYFILE": pki / f"{name}.key"}


def test_a_node_joins_and_knows_its_administrator_by_certificates(pool, pki):
    node = add_node(
        pool,
        pki,
        "SSL",
        AUTH_SSL_SERVER_CAFILE=pki / "ca.pem",
        CERTIFICATE_MAPFILE=pki / "map",
        ALLOW_ADMINISTRATOR="admin@localhost",
        SEC_ENABLE_REMOTE_ADMINISTRATION=False,
        **certificate(pki, "CLIENT") | certificate(pki, "SERVER"),
    ).serve()
    assert node.slots()[0]["AuthenticatedIdentity"] == "condor@certified"
    pool.submit(script="true").succeeds()

    def is_administrator(name):
        knobs = {"SEC_CLIENT_AUTHENTICATION_METHODS": "SSL", "AUTH_SSL_CLIENT_CAFILE": pki / "ca.pem"}
        env = {
            f"_condor_{knob}": str(value)
            for knob, value in (knobs | certificate(pki, "CLIENT", name)).items()
        }
        tool = ("condor_ping", "-address", f"<127.0.0.1:{node.port}?alias=localhost>", "ADMINISTRATOR")
        return pool.tool(*tool, env=env, check=False).returncode == 0

    assert is_administrator("admin")
    assert not any(is_administrator(name) for name in ("node", "server", "other"))
    node.wait_for_log("CERTIFICATE_MAPFILE has no line for /CN=server")
    node.wait_for_log("certificate is not trusted")


def test_a_wrong_credential_is_named(pool, pki):
    own = certificate(pki, "CLIENT")
    scitoken = pool.new_folder({"token": "# ours\nnot.a.token\n"}) / "token"
    nodes = {
        "certificate is not trusted": add_node(
            pool, pki, "SSL", AUTH_SSL_CLIENT_CAFILE=pki / "other.pem", **own
        ),
        "IP address mismatch": add_node(pool, pki, "SSL", CONDOR_HOST="127.0.0.1", **own),
        "does not accept our certificate": add_node(pool, pki, "SSL", **certificate(pki, "CLIENT", "other")),
        "is not that of": add_node(pool, pki, "SSL", **own | {"AUTH_SSL_CLIENT_KEYFILE": pki / "admin.key"}),
        "does not accept the token": add_node(pool, pki, "SCITOKENS", SCITOKENS_FILE=scitoken),
    }
    for cause, node in nodes.items():
        node.serve(wait=False).wait_for_log(cause)
        assert not node.slots()


def test_a_node_without_a_credential_asks_for_a_token_and_keeps_it(pool, pki):
    node = add_node(pool, pki, "IDTOKENS SSL").serve(wait=False)
    request = wait_until(lambda: re.search(r"-reqid (\d+)", node.log_text()), "the request")[1]
    assert not node.slots()
    condor.tool("condor_token_request_approve", "-reqid", request, input="yes\n")
    assert wait_until(node.slots, "the node to join", interval=0.2)[0]["AuthenticationMethod"] == "IDTOKENS"
    (kept,) = node.tokens.iterdir()
    assert kept.stat().st_mode & 0o777 == 0o600
    node.stop()
    assert node.serve().log.read_text().count("has granted a token") == 1
