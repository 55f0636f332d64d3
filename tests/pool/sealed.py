"""An encrypted connection to an agent of the test: anonymous, or on a claim whose id the test knows."""

import base64
import hashlib
import os
import re
import struct

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from tests.pool import cedar
from tests.pool.cedar import integer

PACKET_BYTES = 64 << 10


def string(text):
    return integer(len(text.encode()) + 1) + cedar.string(text)


def ad(**attributes):
    """Values are expressions."""
    lines = b"".join(string(f"{name} = {value}") for name, value in attributes.items())
    return integer(len(attributes)) + lines + string("") * 2


class Direction:
    """The state of the cipher for the packets that go one way."""

    def __init__(self, hashes, base_iv=None):
        self.hashes, self.base_iv, self.count = hashes, base_iv, 0

    def next(self, header):
        """The IV of the next packet, and the data that its tag covers too."""
        counter = (int.from_bytes(self.base_iv[:4], "big") + self.count) % (1 << 32)
        covered = header if self.count else self.hashes + header
        self.count += 1
        return counter.to_bytes(4, "big") + self.base_iv[4:], covered


class Sealed:
    def __init__(self, node, command, claim=None, shared_port_id=None, **more):
        self.socket = cedar.connect(node)
        if shared_port_id:
            words = cedar.string(shared_port_id) + cedar.string("test")
            self.socket.sendall(cedar.packet(integer(75) + words + integer(-1) + integer(0)))
        self._input = self.socket.makefile("rb")
        session = claim and claim.rpartition("#")[0]
        hello = cedar.resuming_hello(command, session, **more) if claim else cedar.anonymous_hello(command)
        self.socket.sendall(hello)
        answer = b"".join(self._packet())
        if claim:
            secret = claim.rpartition("]")[2].encode()
        else:  # Our private key is 1, so the shared point is the agent's public one.
            secret = base64.b64decode(re.search(rb'ECDHPublicKey = "(.*?)"', answer)[1])[1:33]
        self._begin(secret, hello, answer)
        if not claim:
            assert cedar.return_code(self.receive()) == "AUTHORIZED"

    def _begin(self, secret, sent, received):
        self._cipher = AESGCM(HKDF(SHA256(), 32, b"htcondor", b"keygen").derive(secret))
        sent, received = hashlib.sha256(sent).digest(), hashlib.sha256(received).digest()
        self._out, self._in = Direction(sent + received, os.urandom(16)), Direction(received + sent)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._input.close()
        self.socket.close()

    def send(self, message, last=True):
        for start in range(0, len(message), PACKET_BYTES):
            body = message[start : start + PACKET_BYTES]
            prefix = b"" if self._out.count else self._out.base_iv
            ends = last and start + PACKET_BYTES >= len(message)
            header = struct.pack(">?I", ends, len(prefix) + len(body) + 16)
            iv, covered = self._out.next(header)
            self.socket.sendall(header + prefix + self._cipher.encrypt(iv, body, covered))

    def receive(self):
        """The next message. Empty if the agent closes the connection instead."""
        parts = []
        while True:
            header, body = self._packet()
            if not header:
                return b""
            if not self._in.count:
                self._in.base_iv, body = body[:16], body[16:]
            iv, covered = self._in.next(header)
            parts.append(self._cipher.decrypt(iv, body, covered))
            if header[0]:
                return b"".join(parts)

    def _packet(self):
        header = self._input.read(5)
        return header, self._input.read(int.from_bytes(header[1:], "big"))


class Accepted(Sealed):
    """The other end of a connection that the agent makes, on a session with this secret."""

    def __init__(self, listener, secret):
        self.socket = listener.accept()[0]
        self.socket.settimeout(40)
        self._input = self.socket.makefile("rb")
        hello, answer = b"".join(self._packet()), cedar.packet(cedar.ad(ReturnCode='"AUTHORIZED"'))
        self.socket.sendall(answer)
        self._begin(secret.encode(), answer, hello)


def ask(node, command, message, claim=None, last=True):
    """The agent's answer to one message. Empty if it closes the connection instead."""
    with Sealed(node, command, claim) as connection:
        try:
            connection.send(message, last)
            return connection.receive()
        except ConnectionError:
            return b""
