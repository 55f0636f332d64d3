"""What grid jobs meet, on the pool's loopback: an authority, HTCondor's credd and monitors, and S3."""

import contextlib
import datetime
import functools
import ipaddress
import json
import os
import shutil
import signal
import ssl
import subprocess
import time
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.pool import condor
from tests.support import wait_until

SERVICES = Path("/var/cache/pool-credentials")
needs_services = pytest.mark.skipif(
    not (SERVICES / "bin/minio").exists(), reason="needs tests/pool/install-grid-services"
)
HOUR = 3600
# proxyCertInfo, with the policy inheritAll.
PROXY_INFO = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14"), bytes.fromhex("300c300a06082b06010505071501")
)
PEM = serialization.Encoding.PEM


@functools.cache
def folder():
    path = condor.pool_folder() / "grid"
    path.mkdir(mode=0o755)
    return path


@functools.cache
def key_of(_holder):
    return rsa.generate_private_key(65537, 2048)


def key_text(holder):
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key_of(holder).private_bytes(PEM, form, serialization.NoEncryption()).decode()


def certificate(holder, names, issuer, issuer_names, seconds, *extensions):
    def name(parts):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, part) for part in parts])

    now = datetime.datetime.now(datetime.timezone.utc)
    builder = x509.CertificateBuilder(
        name(issuer_names), name(names), key_of(holder).public_key(), x509.random_serial_number()
    )
    builder = builder.not_valid_before(now - datetime.timedelta(hours=1))
    builder = builder.not_valid_after(now + datetime.timedelta(seconds=seconds))
    for extension in extensions:
        builder = builder.add_extension(extension, critical=True)
    return builder.sign(key_of(issuer), hashes.SHA256()).public_bytes(PEM).decode()


@functools.cache
def authority():
    """A folder for X509_CERT_DIR. It also has ca.pem, and public.crt and private.key for 127.0.0.1."""
    path = folder() / "authority"
    path.mkdir()
    (path / "ca.pem").write_text(
        certificate("ca", ["ca"], "ca", ["ca"], 999 * HOUR, x509.BasicConstraints(True, None))
    )
    subprocess.run(["openssl", "rehash", path], check=True)
    hosts = x509.SubjectAlternativeName(
        [x509.IPAddress(ipaddress.ip_address(f"127.0.0.{n}")) for n in (1, 2)]
    )
    (path / "public.crt").write_text(certificate("web", ["web"], "ca", ["ca"], 999 * HOUR, hosts))
    (path / "private.key").write_text(key_text("web"))
    return path


def server_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority() / "public.crt", authority() / "private.key")
    return context


def write_proxy(path, mark="first", hours=48):
    """As voms-proxy-init would. The subject of each proxy that comes from it has CN=`mark`."""
    own = certificate("proxy", ["ann", mark], "ann", ["ann"], hours * HOUR, PROXY_INFO)
    draft = path.with_name("draft")
    draft.write_text(own + key_text("proxy") + certificate("ann", ["ann"], "ca", ["ca"], 999 * HOUR))
    draft.chmod(0o600)
    owner = path.parent.stat()
    os.chown(draft, owner.st_uid, owner.st_gid)
    if path.exists():  # the shadow goes by whole seconds
        later = max(time.time(), path.stat().st_mtime) + 1
        os.utime(draft, (later, later))
    draft.replace(path)
    return path


class Proxy:
    """A proxy's file, which OpenSSL has found valid, and whose key fits."""

    def __init__(self, text):
        self.text = text
        self.certificate = x509.load_pem_x509_certificate(text.encode())
        self.key = serialization.load_pem_private_key(text.encode(), None).public_key().public_numbers()
        assert self.key == self.certificate.public_key().public_numbers()
        self.subject = self.certificate.subject.rfc4514_string()
        end = self.certificate.not_valid_after.replace(tzinfo=datetime.timezone.utc)
        self.hours_left = round((end.timestamp() - time.time()) / HOUR)
        self.secret = text.partition("PRIVATE KEY-----\n")[2].splitlines()[2]
        path = folder() / "checked"
        path.write_text(text)
        verify = ["openssl", "verify", "-allow_proxy_certs", "-CAfile", authority() / "ca.pem", "-untrusted"]
        subprocess.run([*verify, path, path], check=True, stdout=subprocess.DEVNULL)

    def is_delegated(self):
        return self.key != key_of("proxy").public_key().public_numbers()


@functools.cache
def start_credd():
    """With HTCondor's own issuer for the service `scitokens`, and its monitor for Kerberos."""
    modules = folder() / "modules"
    for name in ("scitokens", "jwt"):
        shutil.copytree(next(SERVICES.glob(f"lib/python3*/site-packages/{name}")), modules / name)
    shutil.copy(next(SERVICES.glob("lib/python3*/site-packages/six.py")), modules)
    for name in ("oauth", "krb"):
        (folder() / name).mkdir()
        os.chown(folder() / name, 0, (condor.pool_folder() / "log").stat().st_gid)
        (folder() / name).chmod(0o2770)
    key = folder() / "issuer.key"
    subprocess.run(
        ["openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key], check=True
    )
    # HTCondor 23.9.6 cannot receive a delegation under OpenSSL 3.4 or later.
    mend = folder() / "mend.so"
    source = "int X509_REQ_set_version(void *request, long version) { return 1; }"
    subprocess.run(["cc", "-shared", "-xc", "-o", mend, "-"], input=source, text=True, check=True)
    configuration = f"""
        SHADOW_CHECKPROXY_INTERVAL = 1
        SEC_CREDENTIAL_DIRECTORY_OAUTH = {folder()}/oauth
        SEC_CREDENTIAL_DIRECTORY_KRB = {folder()}/krb
        TRUST_CREDENTIAL_DIRECTORY = true
        CREDMON_OAUTH_LOG = $(LOG)/CredMonOAuthLog
        CREDMON_OAUTH_ENVIRONMENT = "PYTHONPATH={modules}"
        LOCAL_CREDMON_PRIVATE_KEY = {key}
        LOCAL_CREDMON_ISSUER = https://localhost:8443
        LOCAL_CREDMON_TOKEN_AUDIENCE = ANY
        STARTD_ENVIRONMENT = "LD_PRELOAD={mend} X509_CERT_DIR={authority()}"
    """
    condor.add_daemon("CREDD CREDMON_OAUTH CREDMON_KRB", configuration)
    for name in ("oauth", "krb"):
        wait_until((folder() / name / "CREDMON_COMPLETE").exists, f"the monitor of {name}")
    wait_until(lambda: condor.ads("condor_status", "-any", "-constraint", 'MyType == "CredD"'), "the credd")
    # A submission with this knob signs the user up with the issuer.
    first = ["condor_submit", "executable=/bin/true", "hold=true", "-queue", "1"]
    if condor.version() >= (25, 14):  # where the credd reads that knob; 23.9.6 refuses this instead
        first.insert(1, "use_oauth_services=scitokens")
    condor.tool(*first, user="submitter", env={"_condor_LOCAL_CREDMON_PROVIDER_NAME": "scitokens"})
    wait_until(token_file().exists, "the first token")


def token_file():
    return folder() / "oauth/submitter/scitokens.use"


def token():
    return json.loads(token_file().read_text())["access_token"]


def issue_new_token():
    """The old one stays meanwhile: a shadow that finds none holds its job."""
    old = token()
    (folder() / "due").write_text(json.dumps({"access_token": old, "expires_in": -1}))
    (folder() / "due").replace(token_file())
    os.kill(int((folder() / "oauth/pid").read_text()), signal.SIGHUP)
    wait_until(lambda: token() != old, "a new token")
    return token()


class S3:
    """MinIO, with the bucket `bucket`."""

    HOST, ID, SECRET = "127.0.0.1:9000", "the-key-id", "the-very-secret-key"
    FILES = {"id": f"{ID}\n", "secret": f"{SECRET}\n"}  # noqa: RUF012

    def curl(self, path, *options, data=None):
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{self.ID}:{self.SECRET}"]
        command = ["curl", "-sf", "--cacert", authority() / "ca.pem", *signed, *options]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", f"https://{self.HOST}/bucket{path}"]
        return subprocess.run(command, input=data, capture_output=True)

    def put(self, name, data):
        self.curl(f"/{name}", "-X", "PUT", "--data-binary", "@-", data=data).check_returncode()

    def get(self, name):
        return self.curl(f"/{name}").stdout


@contextlib.contextmanager
def s3_server():
    home = folder() / "s3"
    shutil.copytree(authority(), home / "certs")
    env = {"HOME": home, "MINIO_ROOT_USER": S3.ID, "MINIO_ROOT_PASSWORD": S3.SECRET, "PATH": "/usr/bin"}
    env |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_CI_CD": "on"}
    command = [SERVICES / "bin/minio", "server", "--address", S3.HOST, "--certs-dir", home / "certs"]
    with (condor.pool_folder() / "log/minio").open("w") as log:
        server = subprocess.Popen([*command, home / "data"], env=env, stdout=log, stderr=log)
    try:
        wait_until(lambda: S3().curl("", "-X", "PUT").returncode == 0, "the S3 server", interval=0.3)
        yield S3()
    finally:
        server.kill()
        server.wait()
