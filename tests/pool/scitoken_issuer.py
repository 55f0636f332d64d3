"""An issuer of SciTokens on loopback, whose authority this pool's programs trust in place of the system's."""

import base64
import contextlib
import functools
import http.server
import json
import os
import ssl
import subprocess
import threading
import time

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils

SYSTEM_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


class Issuer(http.server.ThreadingHTTPServer):
    def __init__(self, pki):
        super().__init__(("127.0.0.1", 0), functools.partial(Documents, issuer=self))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pki / "server.pem", pki / "server.key")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url, self.key, self.requests = f"https://localhost:{self.server_port}", new_key(), []

    def token(self, key=None, **claims):
        now = int(time.time())
        usual = {"iss": self.url, "aud": "pool", "ver": "scitoken:2.0", "jti": "1", "iat": now - 9}
        parts = {"alg": "ES256", "kid": "1"}, usual | {"nbf": now - 9, "exp": now + 999} | claims
        body = ".".join(encoded(json.dumps(part).encode()) for part in parts)
        numbers = utils.decode_dss_signature((key or self.key).sign(body.encode(), ec.ECDSA(hashes.SHA256())))
        return f"{body}.{encoded(b''.join(number.to_bytes(32, 'big') for number in numbers))}"


class Documents(http.server.BaseHTTPRequestHandler):
    def __init__(self, *args, issuer):
        self.issuer = issuer
        super().__init__(*args)

    def log_message(self, *_):
        self.issuer.requests.append(self.path)

    def do_GET(self):
        point = self.issuer.key.public_key().public_numbers()
        key = {"kty": "EC", "crv": "P-256", "alg": "ES256", "kid": "1"}
        key |= {"x": encoded(point.x.to_bytes(32, "big")), "y": encoded(point.y.to_bytes(32, "big"))}
        document = {"keys": [key]} if self.path == "/keys" else {"jwks_uri": f"{self.issuer.url}/keys"}
        body = json.dumps(document).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def running_issuer(pki):
    with Issuer(pki) as issuer, contextlib.ExitStack() as undo:
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        undo.callback(issuer.shutdown)
        for root in ("", os.environ["POOL_ROOT"]):  # the pool has mounts of its own
            subprocess.run(["mount", "--bind", pki / "ca.pem", root + SYSTEM_AUTHORITIES], check=True)
            undo.callback(subprocess.run, ["umount", "--lazy", root + SYSTEM_AUTHORITIES], check=True)
        yield issuer
