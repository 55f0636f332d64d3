"""The part of HTCondor's protocol that needs no key, to see what an agent of the test does without one."""

import base64
import contextlib
import re
import socket
import struct
import threading

AUTHENTICATE = 60010

# The base point of P-256, which is a valid public key.
PUBLIC_KEY = base64.b64encode(
    bytes.fromhex(
        "046b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296"
        "4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5"
    )
).decode()


def integer(value):
    return struct.pack(">q", value)


def string(text):
    return text.encode() + b"\0"


def ad(**attributes):
    """Values are expressions."""
    lines = b"".join(string(f"{name} = {value}") for name, value in attributes.items())
    return integer(len(attributes)) + lines + string("") * 2


def packet(body, last=True):
    return struct.pack(">?I", last, len(body)) + body


def anonymous_hello(command, **attributes):
    wishes = {"CryptoMethods": '"AES"', "Authentication": '"NEVER"', "ECDHPublicKey": f'"{PUBLIC_KEY}"'}
    return packet(integer(AUTHENTICATE) + ad(Command=command, **wishes | attributes))


def resuming_hello(command, session, **more):
    quoted = '"{}"'.format(session.replace('"', '\\"'))
    hello = ad(Command=command, UseSession='"YES"', Sid=quoted, ResumeResponse="true", **more)
    return packet(integer(AUTHENTICATE) + hello)


def connect(node):
    return socket.create_connection(("127.0.0.1", node.port), timeout=40)


def read_to_end(connection):
    """Raises TimeoutError if the agent waits for more, which it would do for 60 s."""
    answer = b""
    with contextlib.suppress(ConnectionError):
        while part := connection.recv(65536):
            answer += part
    return answer


def say(node, data, hang_up=True):
    """Sends the bytes, and returns all that the agent says until it closes the connection."""
    with connect(node) as connection:
        with contextlib.suppress(OSError):
            connection.sendall(data)
            if hang_up:
                connection.shutdown(socket.SHUT_WR)
        return read_to_end(connection)


def return_code(answer):
    found = re.search(rb'ReturnCode = "(\w+)"', answer)
    return found and found[1].decode()


class Tap:
    """Stands between one tool and the agent. `packets` are the tool's; `change` may alter each on its way."""

    def __init__(self, node, change=lambda number, data: data):
        self.packets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(60)
        self.address = f"<127.0.0.1:{self._listener.getsockname()[1]}?noUDP>"
        self._thread = threading.Thread(target=self._relay, args=(node, change))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._thread.join()
        self._listener.close()

    def _relay(self, node, change):
        with self._listener.accept()[0] as tool, connect(node) as agent:
            answers = threading.Thread(target=self._copy, args=(agent, tool))
            answers.start()
            with contextlib.suppress(OSError):
                while header := tool.recv(5, socket.MSG_WAITALL):
                    data = header + tool.recv(struct.unpack(">?I", header)[1], socket.MSG_WAITALL)
                    agent.sendall(change(len(self.packets), data))
                    self.packets.append(data)
                agent.shutdown(socket.SHUT_WR)
            answers.join()

    @staticmethod
    def _copy(source, target):
        with contextlib.suppress(OSError):
            while part := source.recv(65536):
                target.sendall(part)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)
