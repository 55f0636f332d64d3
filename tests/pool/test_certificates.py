"""SSL, SciTokens and token requests, with HTCondor's collector and tools as the peers."""

import re
import subprocess

import pytest

from tests.pool import condor
from tests.pool.scitoken_issuer import new_key, running_issuer
from tests.pool.test_site_policies import pool_configured
from tests.support import wait_until


def certify(folder, name, issuer=None):
    signing = ["-CA", folder / f"{issuer}.pem", "-CAkey", folder / f"{issuer}.key"] if issuer else []
    names = (
        ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:false"] if issuer else []
    )
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem"]
    subprocess.run(
        [*command, "-subj", f"/CN={name}", *signing, *names, *files], check=True, capture_output=True
    )


@pytest.fixture(scope="module")
def pki(module_pool):
    """Two authorities, certificates of the first, and a collector that has one."""
    lines = [
        'SSL "^/CN=node$" condor@certified',
        'SCITOKENS "^https://localhost:[0-9]+,node$" condor@issued',
        "@include map.d",
    ]
    people = 'SSL unfinished\nSSL "^/CN=(admin)$" \\1\nSCITOKENS "^https://localhost:[0-9]+,(admin)$" \\1\n'
    folder = module_pool.new_folder({"map": "\n".join(lines) + "\n"}, user="root")
    (folder / "map.d").mkdir()
    (folder / "map.d/people").write_text(people)
    for name, issuer in [("ca", None), ("other", None), ("server", "ca"), ("node", "ca"), ("admin", "ca")]:
        certify(folder, name, issuer)
    collector = f"""
        COLLECTOR.SEC_DEFAULT_AUTHENTICATION_METHODS = FS IDTOKENS SSL SCITOKENS
        COLLECTOR.AUTH_SSL_SERVER_CERTFILE = {folder}/server.pem
        COLLECTOR.AUTH_SSL_SERVER_KEYFILE = {folder}/server.key
        COLLECTOR.AUTH_SSL_SERVER_CAFILE = {folder}/ca.pem
        COLLECTOR.CERTIFICATE_MAPFILE = {folder}/map
        COLLECTOR.SCITOKENS_SERVER_AUDIENCE = pool
        COLLECTOR.SEC_SCITOKENS_CACHE = $(RUN)/cache
    """
    with pool_configured("collector", collector):
        yield folder


def add_node(pool, pki, methods, **knobs):
    """One without a token. Without `methods`, HTCondor's default ones serve."""
    trust = {"CONDOR_HOST": "localhost", "AUTH_SSL_CLIENT_CAFILE": pki / "ca.pem"}
    node = pool.add_agent(SEC_DEFAULT_AUTHENTICATION_METHODS=methods, **trust | knobs)
    (node.tokens / "startd").unlink()
    return node


def certificate(pki, side, name="node"):
    return {f"AUTH_SSL_{side}_CERTFILE": pki / f"{name}.pem", f"AUTH_SSL_{side}_KEYFILE": pki / f"{name}.key"}


def is_admitted(node, pki, methods, user=None, **knobs):
    knobs |= {"SEC_CLIENT_AUTHENTICATION_METHODS": methods, "AUTH_SSL_CLIENT_CAFILE": pki / "ca.pem"}
    env = {f"_condor_{knob}": str(value) for knob, value in knobs.items()}
    tool = ("condor_ping", "-address", f"<127.0.0.1:{node.port}?alias=localhost>", "ADMINISTRATOR")
    return condor.tool(*tool, user=user, env=env, check=False).returncode == 0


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
        return is_admitted(node, pki, "SSL", **certificate(pki, "CLIENT", name))

    assert is_administrator("admin")
    assert not any(is_administrator(name) for name in ("node", "server", "other"))
    assert not is_admitted(node, pki, "SSL")
    node.wait_for_log("map.d, line 1: ")
    node.wait_for_log("CERTIFICATE_MAPFILE has no line for /CN=server")
    node.wait_for_log("certificate is not trusted")


def test_a_proxy_stands_for_its_owner_where_the_site_allows_it(pool, pki):
    request = ["openssl", "req", "-new", "-key", pki / "other.key", "-subj", "/CN=admin/CN=1"]
    (pki / "proxy.ext").write_text("proxyCertInfo = critical,language:id-ppl-inheritAll\n")
    sign = ["openssl", "x509", "-req", "-CA", pki / "admin.pem", "-CAkey", pki / "admin.key"]
    proxy = subprocess.check_output(
        [*sign, "-extfile", pki / "proxy.ext"], input=subprocess.check_output(request)
    )
    (pki / "proxy.pem").write_bytes(proxy + (pki / "admin.pem").read_bytes())
    (pki / "wider-map").write_text("@include map.d\nFS ^submitter$ admin\n")
    own = {"AUTH_SSL_CLIENT_CERTFILE": pki / "proxy.pem", "AUTH_SSL_CLIENT_KEYFILE": pki / "other.key"}
    home = pool.new_folder({name: (pki / name).read_text() for name in ("server.pem", "server.key")})
    node = pool.start_agent(
        AUTH_SSL_SERVER_CAFILE=pki / "ca.pem",
        CERTIFICATE_MAPFILE=pki / "wider-map",
        ALLOW_ADMINISTRATOR="admin@localhost",
        SEC_DEFAULT_AUTHENTICATION_METHODS="SSL FS IDTOKENS",
        FS_LOCAL_DIR=home,
        **certificate(pki, "SERVER"),
    )
    assert not is_admitted(node, pki, "SSL", **own)
    # Nor does a certificate that the map lacks keep a tool from its next method, whose user it has.
    assert is_admitted(node, pki, "SSL FS", user="submitter", **certificate(home, "CLIENT", "server"))
    node.configure(AUTH_SSL_ALLOW_CLIENT_PROXY=True)
    node("reconfig")
    wait_until(lambda: is_admitted(node, pki, "SSL", **own), "the proxy to count")


def test_a_node_joins_and_knows_its_administrator_by_scitokens(pool, pki):
    folder = pool.new_folder(user="condor")

    def file_with(token):
        (folder / "token").write_text(token + "\n")
        return folder / "token"

    def is_administrator(scope="condor:/ADMINISTRATOR", **claims):
        token = issuer.token(scope=scope, **{"sub": "admin"} | claims)
        return is_admitted(node, pki, "SCITOKENS", SCITOKENS_FILE=file_with(token))

    with running_issuer(pki) as issuer:
        (folder / "own").write_text(issuer.token(sub="node", scope="condor:/ADVERTISE_STARTD"))
        node = add_node(
            pool,
            pki,
            None,
            SCITOKENS_FILE=folder / "own",
            SCITOKENS_SERVER_AUDIENCE="pool",
            CERTIFICATE_MAPFILE=pki / "map",
            ALLOW_ADMINISTRATOR="admin@localhost",
            **certificate(pki, "SERVER") | certificate(pki, "CLIENT", "other"),
        )
        node.env |= {"XDG_CACHE_HOME": str(folder)}
        assert node.serve().slots()[0]["AuthenticatedIdentity"] == "condor@issued"
        assert is_administrator()
        assert is_administrator(scope=" ".join(f"read:/{n}" for n in range(2000)) + " condor:/ADMINISTRATOR")
        for cause, claims in {
            "the limits of its token": {"scope": "read:/"},
            "is not for SCITOKENS_SERVER_AUDIENCE": {"aud": "another"},
            "cannot be verified with its issuer's keys": {"key": new_key()},
            "has expired": {"exp": 1},
            "/unlisted,admin": {"iss": f"{issuer.url}/unlisted"},
        }.items():
            assert not is_administrator(**claims), cause
            node.wait_for_log(cause)
        assert not is_administrator(iss=f"{issuer.url}/unlisted", ISS=issuer.url)
        assert not is_administrator(sub="stranger", SUB="admin")
        assert not any("unlisted" in path for path in issuer.requests)

        node.configure(SEC_SCITOKENS_FOREIGN_TOKEN_ISSUERS=issuer.url)
        node("reconfig")
        wait_until(lambda: is_administrator(aud="another"), "the foreign token to count")
        assert not is_administrator(aud="another", key=new_key())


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
    hidden = pool.new_folder({"ca.pem": (pki / "ca.pem").read_text()}, user="root") / "ca.pem"
    hidden.chmod(0o600)
    doctor = add_node(pool, pki, "SSL", AUTH_SSL_CLIENT_CAFILE=hidden, **own)("doctor", status=1)
    assert "AUTH_SSL_CLIENT_CAFILE: the daemon can read no certificate" in doctor.stdout
    for cause, node in nodes.items():
        assert cause in node("doctor", status=1).stdout
        node.serve(wait=False).wait_for_log(cause)
        assert not node.slots()


def test_a_node_without_a_credential_asks_for_a_token_and_keeps_it(pool, pki):
    node = add_node(pool, pki, None).serve(wait=False)
    request = wait_until(lambda: re.search(r"-reqid (\d+)", node.log_text()), "the request")[1]
    assert not node.slots()
    condor.tool("condor_token_request_approve", "-reqid", request, input="yes\n")
    assert wait_until(node.slots, "the node to join", interval=0.2)[0]["AuthenticationMethod"] == "IDTOKENS"
    (kept,) = node.tokens.iterdir()
    assert kept.stat().st_mode & 0o777 == 0o600
    node.stop()
    assert node.serve().log.read_text().count("has granted a token") == 1
