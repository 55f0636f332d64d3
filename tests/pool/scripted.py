"""A schedd and its shadows that say what those of HTCondor 25.14 would, where the pool's are too old."""

import os
import re
import socket

from tests.pool import condor, sealed
from tests.pool.cedar import integer
from tests.pool.sealed import ad, string
from tests.pool.test_site_policies import pool_configured
from tests.support import wait_until

KILL_JOB, REQUEST_CLAIM, RELEASE_CLAIM, ACTIVATE_CLAIM, DATA_SLOT = 404, 442, 443, 444, 563
GET_JOB, JOB_EXIT, REGISTER, FAILURE, GET_SESSION, GUIDANCE = -63, -65, -77, 284, 288, 305
SECRET = "of the transfers"
FIND_OFFERS = """import htcondor
for ad in htcondor.Collector().query(htcondor.AdTypes.StartdPrivate): print(ad["Name"], ad["ClaimId"])"""


def quoted(text):
    return '"{}"'.format(text.replace('"', '\\"'))


def version(number):
    return quoted(f"$CondorVersion: {number} 2026-10-01 BuildID: 1 $")


def text_of(message, name):
    """The first string of that name, also in a nested ad."""
    after_length = r"\0{6}.."
    pattern = rf'(?:{after_length}| ){name} = "((?:\\"|[^"])*)"'
    found = re.search(pattern, message.decode("latin1"), re.DOTALL)
    return found and found[1].replace('\\"', '"')


def as_htcondor_reads(request, *names):
    """Looks them up in the ContextAd of a request for guidance, with HTCondor's own parser."""
    line = re.search(rb"ContextAd = [^\0]*", request)[0].decode()
    code = """import classad, sys
request = classad.parseOne(sys.stdin.read(), classad.Parser.Old)
for name in sys.argv[1:]: print(classad.ExprTree("ContextAd." + name).eval(request))"""
    return condor.tool(*python(), code, *names, input=line).stdout.splitlines()


def python():
    return ["chroot", os.environ["POOL_ROOT"], "/usr/bin/python3", "-c"]


def offer_of(node):
    """The test plays the negotiator too, so its pool is told to let it."""

    def offers():
        lines = condor.tool(*python(), FIND_OFFERS, check=False).stdout.splitlines()
        return [line.split()[1] for line in lines if f"@{node.name}@" in line.split()[0]]

    with pool_configured("collector", "ALLOW_NEGOTIATOR = $(ALLOW_NEGOTIATOR) root@localhost"):
        return wait_until(offers, "the node's claim id", 20, 0.2)[0]


class Schedd:
    """`job` has the attributes of its one cluster, as expressions."""

    def __init__(self, node, number="25.14.0", user="submitter", **job):
        self.node, self.version = node, version(number)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(40)
        address = quoted(f"<127.0.0.1:{self.listener.getsockname()[1]}>")
        self.transfers = {"TransferSocket": address, "TransferKey": '"key"'}
        self.job = {
            "User": quoted(f"{user}@localhost"), "Owner": quoted(user), "UidDomain": '"localhost"',
            "ClusterId": 1, "ProcId": 0, "JobUniverse": 5, "Requirements": "true", "Iwd": '"/"',
            "RequestCpus": 1, "RequestMemory": 32, "RequestDisk": 10240, "ShouldTransferFiles": '"YES"',
            "Cmd": '"job.sh"', "TransferOutput": '""', "ShadowVersion": self.version, **self.transfers, **job,
        }  # fmt: skip

    def claim(self, claim):
        """Gives the slot's ad, and the id for the leftovers."""
        wishes = ad(**self.job, _condor_SEND_CLAIMED_AD="true", _condor_SEND_LEFTOVERS="true")
        with sealed.Sealed(self.node, REQUEST_CLAIM, claim, RemoteVersion=self.version) as agent:
            agent.send(string(claim) + wishes + string("<127.0.0.1:1>") + integer(300))
            answer = agent.receive()
        assert answer.startswith(integer(7) + string(claim)), answer[:50]
        slot, _, leftovers = answer.partition(string("") * 2 + integer(5))
        return slot, leftovers[8:].partition(b"\0")[0].decode()

    def make_data_slot(self, claim):
        request = ad(ClaimId=quoted(claim), DesiredSlotPrefix='"data"') + ad(**self.job)
        return sealed.ask(self.node, DATA_SLOT, request, claim)

    def release(self, claim):
        sealed.ask(self.node, RELEASE_CLAIM, string(claim), claim)


class Shadow:
    def __init__(self, schedd, claim, stages=False):
        staging = {"ProcId": -1000, "IsTransferShadow": "true", "JobLeaseDuration": 20}
        self.claim, self.job = claim, schedd.job | (staging if stages else {})
        self.schedd, self.link = schedd, sealed.Sealed(schedd.node, ACTIVATE_CLAIM, claim)
        self.link.send(string(claim) + integer(1) + ad(**self.job))
        assert self.link.receive() == integer(1)
        self.starter = self.serve_until(REGISTER)
        self.link.send(integer(0))

    def serve_until(self, wanted):
        """Gives the rest of that call, unanswered."""
        while True:
            message = self.link.receive()
            number = int.from_bytes(message[:8], "big", signed=True)
            if number == wanted:
                return message[8:]
            assert message and number not in (JOB_EXIT, FAILURE, GUIDANCE), (number, message)
            job = ad(**self.job, TransferringInput="false")
            session = string("") * 3 + string("id") + string("") + string(SECRET)
            self.link.send(integer(0) + {GET_JOB: job, GET_SESSION: session}.get(number, b""))

    def request(self):
        """The next request for guidance."""
        request = self.serve_until(GUIDANCE)
        assert text_of(request, "RequestType") == "JobSetup"
        return request

    def guide(self, command, **attributes):
        self.link.send(integer(0) + ad(Command=quoted(command), **attributes))

    def abort(self):
        """Its answer to a failure to map. It first has the job killed, and waits to hear of that."""
        sealed.ask(self.schedd.node, KILL_JOB, string(self.claim), self.claim)
        self.guide("Abort")
        self.end()

    def give_session(self):
        self.serve_until(GET_SESSION)
        self.link.send(integer(0) + string("") * 3 + string("id") + string("") + string(SECRET))

    def send_files(self, files):
        """{name: (mode, bytes)}, with None as the bytes of a folder. Gives the worker's acknowledgement."""
        with sealed.Accepted(self.schedd.listener, SECRET) as worker:
            assert worker.receive() == string("key")
            worker.send(integer(0) + ad(SandboxSize=1))
            for number, (name, (mode, data)) in enumerate(files.items()):
                worker.send(integer(6 if data is None else 1))
                worker.send(string(name))
                if number == 0:
                    worker.send(integer(300))
                    assert b"Result = 2" in worker.receive() and worker.receive() == integer(300)
                    worker.send(ad(Result=2))
                worker.send(integer(mode))
                if data is not None:
                    worker.send(integer(len(data)) + integer(len(data)))
                    worker.send(data or integer(666))
            worker.send(integer(0))
            worker.send(ad(Result=0))
            return worker.receive()

    def run(self, script):
        """After the last guidance. Gives the job's wait status."""
        self.give_session()
        self.send_files({"job.sh": (0o755, f"#!/bin/sh -e\n{script}\n".encode())})
        return self.end()

    def end(self):
        status = int.from_bytes(self.serve_until(JOB_EXIT)[:8], "big")
        self.link.send(integer(0))
        assert self.link.receive() == b""
        return status
