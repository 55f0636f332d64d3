"""How the daemon's cost grows with what peers send, and what strangers cost a claim. As root:

tests/pool/condor-pool run --config tests/pool/pool.conf -- python3 -m tests.bench.limits
"""

import contextlib
import multiprocessing
import resource
import statistics
import time
from pathlib import Path

from tests.bench import processes
from tests.pool import cedar, sealed
from tests.pool.guarded import claim_ids, daemon_of, start_waiting_job
from tests.pool.harness import Pool
from tests.support import wait_until

QUERY, CLASSAD_COMMAND = 5, 1200


class Claimant:
    """Holds the claim of a running job, and asks for that job as its shadow would after a disconnection."""

    def __init__(self, pool, node):
        job = start_waiting_job(pool, node)
        self.node, self.job_id = node, job.ad()["GlobalJobId"]
        (self.claim,) = claim_ids(node)

    def ask(self, attributes=200):
        """Gives the seconds from connecting to the answer. The ad is padded to the size of a job's."""
        padding = {f"Attribute{n}": f'Owner == "user{n}"' if n % 4 == 0 else n for n in range(attributes)}
        request = sealed.ad(
            Command='"CA_LOCATE_STARTER"',
            ClaimId='"{}"'.format(self.claim.replace('"', '\\"')),
            GlobalJobId=f'"{self.job_id}"',
            **padding,
        )
        start = time.perf_counter()
        assert b"Success" in sealed.ask(self.node, CLASSAD_COMMAND, request, self.claim)
        return time.perf_counter() - start


def cpu_ms(node, action, repeats=20):
    """The median CPU time of the daemon's loop for one action and what follows from it."""
    counter = Path(f"/proc/{daemon_of(node)}/schedstat")
    samples = []
    for _ in range(repeats):
        before = int(counter.read_text().split()[0])
        action()
        time.sleep(0.02)
        samples.append((int(counter.read_text().split()[0]) - before) / 1e6)
    return statistics.median(samples)


def query(node, clauses=1):
    constraint = " && ".join(f'Name != "slot{n}"' for n in range(clauses))
    assert b"Cpus" in sealed.ask(node, QUERY, sealed.ad(Requirements=constraint))


def report_growth(pool, node, claimant):
    def over_slots(count):
        crowded = pool.start_agent(NUM_CPUS=count, NUM_SLOTS=count)
        time.sleep(2)  # for its first ads to go out
        with contextlib.closing(crowded):
            return cpu_ms(crowded, lambda: query(crowded), repeats=5)

    def transferring(count):
        """Of all the node's processes, with the job's."""
        fresh = pool.start_agent(RUNBENCHMARKS=False)
        with contextlib.closing(fresh):
            before = processes.cpu_seconds(processes.family_of(fresh.process.pid))
            files = {f"in/{n}": "x" for n in range(count)}
            lists = {"transfer_input_files": "in", "transfer_output_files": "back"}
            pool.submit(script="mv in back", files=files, on=fresh, **lists).succeeds(300)
            wait_until(lambda: not fresh.sandboxes(), "the sandbox to go")
            return (processes.cpu_seconds(processes.family_of(fresh.process.pid)) - before) * 1000

    print("CPU ms of the daemon: usual size, 10 times, 100 times")
    for what, usual, measure in (
        (
            "a claim's request with an ad of 200 attributes",
            200,
            lambda n: cpu_ms(node, lambda: claimant.ask(n)),
        ),
        ("query of 20 clauses over 32 slots", 20, lambda n: cpu_ms(node, lambda: query(node, n), repeats=5)),
        ("query over 8 slots", 8, over_slots),
        ("a job that gets and returns 100 small files", 100, transferring),
    ):
        print(f"  {what}:", *(f"{measure(usual * times):.1f}" for times in (1, 10, 100)), flush=True)


@contextlib.contextmanager
def idle_connections(node):
    with contextlib.ExitStack() as stack:
        for _ in range(1000):
            stack.enter_context(cedar.connect(node))
        query(node)  # so all have been accepted
        yield


@contextlib.contextmanager
def costly_queries(node):
    """Each of them uses up the steps of an evaluation on every slot."""
    doubling = {f"M{n}": f"M{n - 1} + M{n - 1}" for n in range(1, 41)}
    request = sealed.ad(Requirements="M40 < 0", M0=1, **doubling)

    def keep_asking():
        while True:
            sealed.ask(node, QUERY, request)

    askers = [multiprocessing.get_context("fork").Process(target=keep_asking) for _ in range(8)]
    try:
        for asker in askers:
            asker.start()
        yield
    finally:
        for asker in askers:
            asker.kill()
            asker.join()


def report_delays(node, claimant):
    print("ms until a claim's request is answered: median, 95th percentile")
    for what, disturbance in (
        ("undisturbed", contextlib.nullcontext),
        ("1,000 idle connections", idle_connections),
        ("8 peers that send the costliest queries", costly_queries),
    ):
        samples = []
        with disturbance(node):
            for _ in range(200):
                time.sleep(0.01)
                samples.append(claimant.ask() * 1000)
        cuts = statistics.quantiles(samples, n=20)
        print(f"  {what}: {cuts[9]:.1f} {cuts[18]:.1f}", flush=True)


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))
    with contextlib.closing(Pool()) as pool:
        node = pool.start_agent(NUM_CPUS=32, NUM_SLOTS=32, MEMORY=32_000)
        claimant = Claimant(pool, node)
        report_growth(pool, node, claimant)
        report_delays(node, claimant)


if __name__ == "__main__":
    main()
