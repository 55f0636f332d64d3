"""Mixed jobs on two agents, with a random fault every few seconds.

SOAK_JOBS and SOAK_SEED choose the run. A short one leaves out the faults that cost a whole lease.
SOAK_FAULTS, such as "fill_disk restart_schedd", has it inject only those.
One of the agents is never restarted, so that its memory and descriptors show any growth.
"""

import collections
import contextlib
import functools
import os
import random
import re
import signal
import time

from tests.pool import condor, contained, faults, runtimes
from tests.pool.running import Gates
from tests.support import wait_until

JOBS = int(os.environ.get("SOAK_JOBS", 120))
SEED = int(os.environ.get("SOAK_SEED", 1))
ONLY_FAULTS = os.environ.get("SOAK_FAULTS", "").split()
IS_LONG = JOBS >= 1000
CLUSTER_SIZE = 50 if IS_LONG else 20
LEASE = 30
STALL_LIMIT = 10 * LEASE
MEMORY_SLACK_KIB = 1024
JOB_ID = 'strcat(ClusterId, ".", ProcId)'
DATA = random.Random(0).randbytes(200_000)

# It waits for room, since its disk may be full.
SCRIPT = """echo $1.$2 >>{starts}
case $(($2 % 10)) in 1) sleep 0.3 ;; 2) sleep 1 ;; 3) setsid sleep 600 & ;; esac
if [ -e data ]; then until cp data copy.$2; do sleep 1; done; fi
until env echo "job $1.$2"; do sleep 1; done
[ $(($2 % 10)) != 4 ] || kill -USR1 $$
exit $2"""
KINDS = [
    {},
    {"request_cpus": 2},
    {"files": {"data": DATA}, "transfer_input_files": "data"},
    {"should_transfer_files": "NO"},
]


def memory_kib(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", faults.read_proc(pid, "status"))[1])


def jobs_in_history():
    text = "".join(path.read_text() for path in (condor.pool_folder() / "spool").glob("history*"))
    return {".".join(ids) for ids in re.findall(r"(?m)^\*\*\* .*ClusterId = (\d+) ProcId = (\d+)", text)}


def jobs_in_stored_queue():
    """What a new schedd would find: 101 adds an ad, 102 removes it, and 106 ends the transaction of a 105."""
    text = (condor.pool_folder() / "spool/job_queue.log").read_text()
    done, _, last = text.rpartition("\n105")
    committed = text if "\n106" in last else done
    added, removed = (set(re.findall(rf"(?m)^{code} (\S+)", committed)) for code in (101, 102))
    return added - removed


class Soak:
    def __init__(self, pool):
        self.pool, self.random = pool, random.Random(SEED)
        self.starts = pool.new_folder({"starts": ""}) / "starts"
        self.starts.chmod(0o666)
        self.clock = faults.Clock(pool.folder)
        self.wrapper = pool.new_folder({"wrapper": '#!/bin/sh\nexec "$@"\n'}) / "wrapper"
        self.box = faults.MemoryBox()
        self.podman = runtimes.Podman()
        runtimes.push("busy")
        in_container = {"request_memory": 256, "transfer_container": False}
        self.kinds = [
            *KINDS,
            in_container | KINDS[2] | {"container_image": runtimes.image("one.sif")},
            in_container | {"container_image": f"docker://{runtimes.REGISTRY}/busy:1"},
        ]
        self.steady, self.restarted = self.nodes = [self.start_node(uid) for uid in (4246, 4247)]
        self.jobs, self.harmful_jobs, self.may_run_again = [], [], set()
        self.met_full_disk, self.revived = set(), collections.Counter()
        self.injected, self.memory = collections.Counter(), []

    def start_node(self, uid):
        knobs = {"NUM_CPUS": 6, "CLAIM_WORKLIFE": 15, "FILESYSTEM_DOMAIN": "submit.localhost"}
        knobs |= runtimes.apptainer_knobs() | self.podman.knobs | {"DOCKER_MOUNT_VOLUMES": "STARTS"}
        knobs |= dict.fromkeys(("SINGULARITY_BIND_EXPR", "DOCKER_VOLUME_DIR_STARTS"), self.starts.parent)
        node = self.pool.add_agent(**faults.ROOMY | faults.separable(uid) | knobs)
        faults.mount_small_disk(node.folder / "disk", "64m")
        node.execute = node.folder / "disk/execute"
        node.configure(EXECUTE=node.execute)
        if uid == 4247:
            node.env |= self.clock.env
            node.serve = functools.partial(node.serve, preexec_fn=self.box.enter)
        else:
            node.configure(USER_JOB_WRAPPER=self.wrapper)
        return faults.serve(node)

    def submit(self):
        for first in range(0, JOBS, CLUSTER_SIZE):
            kind = self.kinds[first // CLUSTER_SIZE % len(self.kinds)]
            cluster = self.pool.submit_many(
                min(CLUSTER_SIZE, JOBS - first),
                script=SCRIPT.format(starts=self.starts),
                arguments="$(Cluster) $(Process)",
                output="out.$(Process)",
                error=None,
                job_lease_duration=LEASE,
                folder=self.shared_folder(),
                **kind,
            )
            self.jobs += cluster

    def shared_folder(self):
        folder = self.pool.new_folder()
        folder.chmod(0o777)
        return folder

    def queued(self, constraint="true", shown=JOB_ID):
        ours = f'SubmittedBy == "{self.pool.name}" && Aside =!= true && {constraint}'
        query = ("condor_q", "-allusers", "-constraint", ours, "-af", shown)
        return self.pool.tool(*query).stdout.split()

    @contextlib.contextmanager
    def noting_jobs_under_way(self, noted):
        before = len(self.starts.read_text().split())
        course = f'strcat({JOB_ID}, "/", JobStatus, "/", NumShadowStarts ?: 0)'
        earlier = self.queued(shown=course)
        yield
        # A job may get its shadow just before the fault, and note its start only now.
        untouched = set(self.queued("JobStatus == 1", course))
        noted.update(job.partition("/")[0] for job in earlier if job not in untouched)
        noted.update(self.starts.read_text().split()[before:])

    def losing_jobs(self):
        """Only jobs that are under way during such a fault may be started again."""
        return self.noting_jobs_under_way(self.may_run_again)

    def pause(self):
        time.sleep(self.random.uniform(0, 1.5))

    def any_node(self):
        return self.random.choice(self.nodes)

    def kill_one(self, pids):
        pick = self.random.random()  # drawn in any case, so that a seed always gives the same faults
        if pids:
            faults.kill(pids[int(pick * len(pids))])

    def kill_daemon(self):
        with faults.daemon_killed(self.restarted):
            self.pause()

    def kill_keeper(self):
        with faults.agent_stopped(self.restarted, signal.SIGKILL):
            self.pause()

    def restart_agent(self):
        with faults.agent_stopped(self.restarted, signal.SIGTERM):
            self.pause()

    def kill_workers(self):
        for _ in range(10):
            self.kill_one(faults.workers(self.any_node()))

    def kill_supervisor(self):
        with self.losing_jobs():
            self.kill_one(faults.supervisors(self.any_node()))

    def shadows(self):
        schedd = self.pool.daemon_pid("schedd")
        return [pid for pid, parent, words in condor.processes() if parent == schedd and "shadow" in words[0]]

    def kill_shadow(self):
        with self.losing_jobs():
            self.kill_one(self.shadows())

    def restart_collector(self):
        self.pool.restart("collector")

    def restart_schedd(self):
        """The schedd writes a job's history at once, but buffers its removal from the queue for up to 5 s."""
        with self.losing_jobs(), faults.process_stopped(schedd := self.pool.daemon_pid("schedd")):
            wait_until(lambda: "\nState:\tT" in faults.read_proc(schedd, "status"), "the schedd to stop")
            self.revived.update(jobs_in_history() & jobs_in_stored_queue())
            self.pool.restart("schedd")

    def stop_schedd(self):
        with faults.process_stopped(self.pool.daemon_pid("schedd")):
            self.pause()

    def cut_network(self):
        with faults.network_cut(self.any_node()):
            self.pause()

    def cut_network_past_the_lease(self):
        with self.losing_jobs(), faults.network_cut(node := self.any_node(), transfers=False):
            faults.wait_for_none(lambda: faults.footprint(node), "leftovers past the lease")

    def fill_disk(self):
        node = self.any_node()
        with self.noting_jobs_under_way(self.met_full_disk), faults.disk_full(node.execute.parent):
            self.pause()
        node("reconfig")

    def hide_execute(self):
        node = self.any_node()
        with self.losing_jobs():
            hidden = node.execute.rename(node.execute.with_name("hidden"))
            time.sleep(2)
            hidden.rename(node.execute)
        node("reconfig")

    def damage_record(self):
        with self.losing_jobs(), faults.daemon_killed(self.restarted):
            for record in sorted((self.restarted.run / "claims").glob("slot*[0-9]"))[:1]:
                os.truncate(record, 100)

    def reboot(self):
        node = self.restarted
        with self.losing_jobs(), faults.agent_stopped(node, signal.SIGKILL):
            for pid in faults.supervisors(node):
                faults.kill(pid)
            for record in (node.run / "claims").glob("slot*[0-9]"):
                faults.rewrite_record(record, boot=b"an earlier one")

    def step_clock(self):
        self.clock.step_to(self.random.randint(-86400, 86400))

    def break_wrapper(self):
        self.wrapper.chmod(0o644)
        time.sleep(2)
        self.wrapper.chmod(0o755)

    def starve_of_descriptors(self):
        with faults.out_of_descriptors(faults.daemon_pid(self.any_node())):
            time.sleep(self.random.uniform(1, 12 if IS_LONG else 2))

    def restart_shared_port(self):
        self.pool.restart("shared_port")
        wait_until(self.pool.schedd.answers, "the schedd", interval=0.2)

    def reconfigure(self):
        self.any_node()("reconfig")

    def submit_aside(self, description="", **options):
        """It goes ahead of the soak's own jobs, and is not counted among them."""
        lines = f"My.Aside = true\n{description}"
        return self.pool.submit(lines, priority=10, job_lease_duration=LEASE, **options)

    def submit_harmful_jobs(self):
        folder = self.pool.new_folder({"big": ""})
        os.truncate(folder / "big", 100 << 20)
        self.harmful_jobs += [
            self.submit_aside(script="true", folder=folder, transfer_input_files="big"),
            self.submit_aside(script="echo result >r; chmod -R 644 ."),
            self.submit_aside(f'My.Notes = "{"x" * 3_000_000}"', script="true"),
        ]

    def run_short_of_memory(self):
        gates = Gates(self.pool)
        script = f"[ ! -e {gates.folder}/1 ] || exec echo again\n{gates.prologue}gate 1; tail /dev/zero; true"
        job = self.submit_aside(script=script, on=self.restarted, request_memory=4096)
        gates.reached("1")
        with self.losing_jobs(), self.box.shrunk():
            gates.open("1")
            assert job.succeeds(STALL_LIMIT) == "again\n"

    def remove_job_while_away(self):
        job = self.submit_aside(script="exec sleep 7001", on=self.restarted)
        job.wait_for("Execute", timeout=STALL_LIMIT)
        with self.losing_jobs(), faults.agent_stopped(self.restarted, signal.SIGTERM):
            job.command("condor_rm")
            time.sleep(12)

    def choose_fault(self):
        if ONLY_FAULTS:
            return getattr(self, self.random.choice(ONLY_FAULTS))
        weights = {
            self.kill_daemon: 6, self.kill_keeper: 3, self.restart_agent: 3, self.kill_workers: 3,
            self.kill_supervisor: 3, self.kill_shadow: 3, self.stop_schedd: 2, self.cut_network: 3,
            self.fill_disk: 2, self.step_clock: 2, self.break_wrapper: 2, self.starve_of_descriptors: 2,
            self.reconfigure: 2,
        }  # fmt: skip
        if IS_LONG:
            weights |= {
                self.restart_collector: 1, self.restart_schedd: 1, self.hide_execute: 1,
                self.damage_record: 1, self.reboot: 0.5, self.cut_network_past_the_lease: 0.5,
                self.restart_shared_port: 1, self.submit_harmful_jobs: 1, self.remove_job_while_away: 0.5,
                }  # fmt: skip
        if IS_LONG and self.box.folder:
            weights[self.run_short_of_memory] = 0.5
        untried = {fault: weight for fault, weight in weights.items() if not self.injected[fault.__name__]}
        weights = untried or weights
        return self.random.choices(list(weights), list(weights.values()))[0]

    def run(self):
        fewest, progress_at = JOBS, time.monotonic()
        while left := len(self.queued("JobStatus != 5")):
            if left < fewest:
                fewest, progress_at = left, time.monotonic()
            assert time.monotonic() < progress_at + STALL_LIMIT, f"{left} jobs make no progress"
            self.sample_memory(JOBS - left)
            fault = self.choose_fault()
            print(
                f"{time.strftime('%T')} {left} jobs left, {self.memory[-1][2]} KiB: {fault.__name__}",
                flush=True,
            )
            fault()
            self.injected[fault.__name__] += 1
            time.sleep(self.random.uniform(1, 4 if IS_LONG else 2))

    def evidence(self, job):
        lines = [f"job {job.id}", *map(str, job.events())]
        logs = [(condor.pool_folder() / "log" / name).read_text() for name in ("SchedLog", "ShadowLog")]
        for text in logs + [node.log.read_text() for node in self.nodes]:
            lines += re.findall(rf"(?m)^.*[ (]{re.escape(job.id)}\b(?!\.\d).*", text)
        return "\n".join(lines)

    def returns_for_a_full_disk(self):
        """A job that fails on a full disk runs again, and most of these exit with a code other than 0."""
        line = r"job (\S+): returned to its queue: the job failed while others had filled the node's disk"
        return collections.Counter(re.findall(line, "".join(node.log.read_text() for node in self.nodes)))

    def check_jobs(self):
        ours = f'SubmittedBy == "{self.pool.name}" && Aside =!= true && JobStatus == 4'
        history = self.pool.tool("condor_history", "-constraint", ours, "-af", JOB_ID).stdout.split()
        entries, returns = collections.Counter(history), self.returns_for_a_full_disk()
        starts = collections.Counter(self.starts.read_text().split())
        ends = collections.defaultdict(list)
        for log in {job.log for job in self.jobs}:
            for event in condor.read_user_log(log):
                if event["MyType"].removesuffix("Event") in condor.Job.ENDS:
                    ends[f"{event['Cluster']}.{event['Proc']}"].append(event)
        for job in self.jobs:
            process = int(job.id.split(".")[1])
            key, value = (
                ("TerminatedBySignal", signal.SIGUSR1) if process % 10 == 4 else ("ReturnValue", process)
            )
            assert {event.get(key) for event in ends[job.id]} == {value}, self.evidence(job)
            assert job.read(f"out.{process}") == f"job {job.id}\n", self.evidence(job)
            if (job.folder / "data").exists():
                assert (job.folder / f"copy.{process}").read_bytes() == DATA, self.evidence(job)
            assert entries[job.id] == 1 + self.revived[job.id], self.evidence(job)
            if returns[job.id]:
                assert job.id in self.met_full_disk and process != 0, self.evidence(job)
            # A shadow that is killed between its log and its queue writes the event again.
            if job.id not in self.may_run_again:
                assert starts[job.id] == 1 + returns[job.id], self.evidence(job)
                assert len(ends[job.id]) <= 1 + self.revived[job.id], self.evidence(job)
        for job in self.harmful_jobs:
            job.wait(STALL_LIMIT)
        assert not self.queued()
        repeated = sum(count > 1 for count in starts.values())
        print(
            f"{repeated} jobs ran again, {len(returns)} for a full disk; {len(self.may_run_again)} might have"
        )
        print(f"a new schedd found these finished jobs again: {sorted(self.revived)}")

    def sample_memory(self, jobs_done):
        pids = (self.steady.process.pid, faults.daemon_pid(self.steady))
        self.memory.append((jobs_done, *map(memory_kib, pids)))

    def check_memory(self):
        """The second half must need no more than the first."""
        early = [sample for sample in self.memory if sample[0] <= JOBS / 2]
        self.sample_memory(JOBS)
        for column, name in ((1, "keeper"), (2, "daemon")):
            first, overall = (max(sample[column] for sample in part) for part in (early, self.memory))
            print(f"{name}: at most {first} KiB in the first half, {overall} KiB in all")
            assert overall <= first + MEMORY_SLACK_KIB * (1 if IS_LONG else 4)


@contained.needs_runtimes
def test_soak(pool, request):
    faults.allow_network_cuts()
    soak = Soak(pool)
    request.addfinalizer(lambda: (pool.close(), soak.podman.close(), soak.box.close()))
    first_daemon = faults.daemon_pid(soak.steady)
    soak.sample_memory(0)  # half of a short run can be over before its first fault
    soak.submit()
    soak.run()
    print(f"seed {SEED}, {JOBS} jobs, {soak.injected.total()} faults: {dict(soak.injected)}")
    soak.check_jobs()
    for node in soak.nodes:
        faults.assert_nothing_leaks(node)
        assert set(re.findall(r"the daemon died with ([^;\n]*)", node.log_text())) <= {"signal 9"}
    faults.wait_for_none(soak.podman.containers, "containers")  # a trial job has one too
    assert faults.daemon_pid(soak.steady) == first_daemon
    soak.check_memory()
