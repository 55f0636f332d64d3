"""How fast a shadow sends to a receiver that neither decrypts nor writes."""

import re
import socket
import time
from types import SimpleNamespace

from tests.bench.cluster import EXECUTE, Cluster
from tests.bench.nodes import AgentNode
from tests.pool import sealed
from tests.pool.cedar import integer

UPLOAD = 61000


def bytes_per_second(path):
    """Asks the shadow of a running job for its input, the file at `path`, once more."""
    with AgentNode(NUM_CPUS=1) as node:
        job = {"transfer_input_files": path, "transfer_output_files": '""', "request_disk": "2G"}
        sleep = {"executable": "/bin/sleep", "transfer_executable": False, "arguments": 600}
        Cluster(1, "", **job | sleep).wait_for_all(EXECUTE)
        record = next((node.volatile / "run/claims").glob("slot*")).read_text(errors="replace")
        claim = re.search(r"^claim \d+\n(.*)$", record, re.MULTILINE)[1]
        key = re.search(r'TransferKey = "(.*?)"', record)[1]
        name = re.search(r'TransferSocket = ".*?sock=(\w+)', record)[1]
        port, session = SimpleNamespace(port=9618), f"filetrans.{claim}"
        with sealed.Sealed(port, UPLOAD, session, name, CryptoMethods='"AES"') as shadow:
            shadow.send(sealed.string(key))
            for _ in ("total size", "kind", "name", "time to wait"):
                shadow.receive()
            shadow.send(sealed.ad(Result=2, MaxTransferBytes=-1))
            shadow.send(integer(300))
            while b"Result = 2" not in shadow.receive():
                pass
            return discard(shadow.socket, path.stat().st_size)


def discard(connection, size):
    connection.settimeout(None)
    buffer, left, began = bytearray(4 << 20), size, time.monotonic()
    while left > 0:
        count = connection.recv_into(buffer, 0, socket.MSG_TRUNC)  # not even copied
        assert count, "the shadow has hung up"
        left -= count
    return size / (time.monotonic() - began)
