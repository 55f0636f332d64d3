"""What holds for a job in any container. Each runtime's test file runs these with a Rig of its own."""

import contextlib
import os
import signal
import subprocess
import termios
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tests.pool import condor, faults, grid, running, runtimes
from tests.pool.harness import Pool
from tests.pool.node import Node
from tests.pool.running import ssh
from tests.pool.test_claims import JOB_ID, cause_a_move, until_moved
from tests.support import wait_until

needs_runtimes = pytest.mark.skipif(not runtimes.are_installed(), reason="needs tests/pool/install-runtimes")
KNOBS = {"NUM_CPUS": 16, "MEMORY": 16384, "POLLING_INTERVAL": 1, "RUNBENCHMARKS": False}
KNOBS["MACHINE_RESOURCE_GPUs"] = "GPU-0a, GPU-0b"  # names without devices


@dataclass
class Rig:
    """The node mounts `shared` on /shared, and its /etc/image says `name`."""

    pool: Pool
    node: Node
    shared: Path
    commands: dict
    name: str
    engine: runtimes.Engine | None = None

    def submit(self, description="", **options):
        return self.pool.submit(
            description, on=self.node, **{"request_memory": 256} | self.commands | options
        )

    def start_waiting(self, first="", last="", **options):
        """Runs `first`, waits for the file job.gate, and runs `last`. Its process is job.pid."""
        mark = self.pool.new_folder().name
        wait = f"until [ -e /shared/gate{mark} ]; do sleep 0.1; done"
        script = f"{first}\ntouch /shared/ready{mark}\n{wait}\n{last}"
        job = self.submit(script=script, arguments=f"mark{mark}", **options)
        wait_until((self.shared / f"ready{mark}").exists, f"job {job.id} to be ready", 120)
        job.wait_for("Execute")
        job.gate = self.shared / f"gate{mark}"
        job.pid = min(pid for pid, _, words in condor.processes() if words[-1] == f"mark{mark}")
        return job

    def assert_nothing_is_left(self):
        def leftovers():
            found = faults.footprint(self.node)
            found.pop("records", None)
            inits = [words for _, _, words in condor.processes() if str(self.node.execute) in " ".join(words)]
            return found or inits or (self.engine and self.engine.containers())

        faults.wait_for_none(leftovers, "leftovers")


def ssh_knobs():
    """With HTCondor's own template, which accepts any variable."""
    template = f"{os.environ['POOL_ROOT']}/usr/lib/condor/condor_ssh_to_job_sshd_config_template"
    return running.ssh_knobs() | running.visit_knobs() | {"SSH_TO_JOB_SSHD_CONFIG_TEMPLATE": template}


def ssh_with(flags):
    return {"_condor_SSH_TO_JOB_SSH_CMD": running.ssh_command(flags)}


def last_visit(job, command, ending):
    """Returns output and status. `ending` ends the job, but only once the first line is out of its reach."""
    tool = ["as-submitter", "condor_ssh_to_job", job.id, f"{command}; read _; {ending}; sleep 600"]
    with subprocess.Popen(tool, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        first = shell.stdout.readline()
        shell.stdin.close()
        return first + shell.stdout.read(), shell.wait()


class Terminal(contextlib.ExitStack):
    """condor_ssh_to_job as a person uses it, from BusyBox's prompt on."""

    def __init__(self, job):
        super().__init__()
        self.master, slave = os.openpty()
        self.callback(os.close, self.master)
        os.set_blocking(self.master, False)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        command = ["as-submitter", "condor_ssh_to_job", job.id]
        self.tool = subprocess.Popen(command, start_new_session=True, **streams)
        self.callback(self.tool.terminate)
        os.close(slave)
        self.type("", until="\x1b[6n")

    def type(self, keys, until=""):
        os.write(self.master, keys.encode())
        shown = bytearray()

        def is_shown():
            with contextlib.suppress(OSError):
                shown.extend(os.read(self.master, 65536))
            return until.encode() in shown

        wait_until(is_shown, f"{until!r} on the terminal")

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))
        os.killpg(self.tool.pid, signal.SIGWINCH)


def shared_folder(pool):
    folder = pool.new_folder({"file": "bound\n"})
    folder.chmod(0o777)
    return folder


class AnyContainer:
    def test_limits_of_disk_and_network_reach_into_the_container(self, rig):
        confined = "TARGET.Confined =?= true"
        rig.node.configure(STARTD_ENFORCE_DISK_LIMITS=confined, NO_JOB_NETWORKING=confined)
        rig.node("reconfig")
        script = "ip link | grep ,UP | cut -d: -f2; readlink /proc/self/ns/net"
        job = rig.submit(
            "+Confined = true", script=script, request_disk="50M", encrypt_execute_directory=True
        )
        *interfaces, network = job.succeeds(120).split()
        assert interfaces == ["lo"] and network != os.readlink("/proc/self/ns/net")
        job = rig.start_waiting("readlink /proc/self/ns/net >net", description="+Confined = true")
        assert ssh(job, "readlink /proc/self/ns/net | diff net - && echo same").stdout == "same\n"
        job.gate.touch()
        job.succeeds(120)
        hog = rig.submit(
            "+Confined = true", script="head -c 100000000 /dev/zero >/tmp/big", request_disk="50M"
        )
        assert hog.wait(120).get("HoldReasonSubCode") == 104
        rig.assert_nothing_is_left()

    def test_the_disk_guard_sees_preallocation_in_the_container(self, rig):
        script = (
            "fallocate -l 9000000 fits; stat -c %s fits; rm fits; fallocate -l 900000000000000 big 2>&1; true"
        )
        size, refusal = rig.submit(script=script).succeeds(120).splitlines()
        assert size == "9000000" and "No space left" in refusal  # ext4 itself calls that file too large

    def test_a_job_has_its_files_and_its_exact_words(self, rig):
        job = rig.submit(
            script='cat /etc/image - /shared/file; printf "[%s]" "$@" "$A"\n'
            "cat data >made; echo err >&2; exit 255",
            files={"data": "data", "in": "input\n"},
            transfer_input_files="data",
            input="in",
            arguments="\"--bind=/ 'two words' `id`\"",
            environment='"A=\'`id` ""x"" $HOME\'"',
        )
        assert job.wait().get("ReturnValue") == 255, job.events()
        assert job.read("out") == f'{rig.name}\ninput\nbound\n[--bind=/][two words][`id`][`id` "x" $HOME]'
        assert (job.read("made"), job.read("err")) == ("data", "err\n")

    def test_the_target_folder_and_the_images_own_programs(self, rig):
        moved = rig.submit(script='echo "$PWD $_CONDOR_SCRATCH_DIR $HOME $0"', container_target_dir="/srv")
        own = rig.submit(executable="echo", transfer_executable=False, arguments="found")
        missing = rig.submit(executable="/bin/missing", transfer_executable=False)
        killed = rig.submit(script="kill -USR1 $$")
        in_place = rig.submit(script="cat /etc/image >here", should_transfer_files="NO")
        assert moved.succeeds() == "/srv /srv /srv /srv/job.sh\n"
        assert own.succeeds() == "found\n"
        assert (missing.wait()["HoldReasonCode"], missing.wait()["HoldReasonSubCode"]) == (6, 2)
        assert killed.wait()["TerminatedBySignal"] == signal.SIGUSR1
        in_place.succeeds()
        assert in_place.read("here") == f"{rig.name}\n"

    def test_streams_and_checkpoints_stay_inside_and_scripts_run_outside(self, rig):
        job = rig.submit(
            'My.PreCmd = "pre"\nMy.PostCmd = "pre"',
            script="cat before /etc/image; [ -e saved ] || { touch saved; exit 85; }",
            files={"pre": "#!/bin/sh\necho pre $(cat /etc/image || echo node) >>before\n"},
            transfer_input_files="pre",
            container_target_dir="/srv",
            stream_output=True,
            checkpoint_exit_code=85,
        )
        assert job.succeeds() == f"pre node\n{rig.name}\n" * 2
        assert job.read("before") == "pre node\n" * 2

    @grid.needs_services
    def test_credentials_are_inside_and_renewed_there(self, rig):
        grid.start_credd()
        folder = rig.pool.new_folder()
        grid.write_proxy(folder / "x509up")
        job = rig.start_waiting(
            'stat -c "%a %n" $X509_USER_PROXY $_CONDOR_CREDS/*; cp $X509_USER_PROXY /tmp/first',
            "while cmp -s $X509_USER_PROXY /tmp/first; do sleep 0.1; done; cat $X509_USER_PROXY >&2",
            folder=folder, x509userproxy="x509up", use_oauth_services="scitokens",
            container_target_dir="/srv",
        )  # fmt: skip
        other = rig.submit(script=f"cat {rig.node.execute}/*/x509up /proc/*/cwd/x509up 2>/dev/null | wc -c")
        assert other.succeeds() == "0\n"
        grid.write_proxy(folder / "x509up", "second")
        job.gate.touch()
        assert job.succeeds() == "600 /srv/x509up\n600 /srv/.condor_creds/scitokens.use\n"
        assert "CN=second" in grid.Proxy(job.read("err")).subject

    @grid.needs_services
    def test_kerberos_tickets_are_inside_and_renewed_there(self, rig):
        """The test plays the credential monitor. Nobody but the job looks into the tickets."""
        grid.start_credd()
        tickets = rig.pool.new_folder({"submitter.cc": "first\n"}, user="root")
        knobs = {name: value for name, value in rig.node.knobs.items() if name.startswith(("DOCKER", "SING"))}
        node = rig.pool.start_agent(
            **KNOBS | knobs, SEC_CREDENTIAL_DIRECTORY_KRB=tickets, SEC_CREDENTIAL_REFRESH=1
        )
        runtimes.wait_for_runtime(node, "HasDocker" if rig.engine else "HasSIF")
        producer = rig.pool.new_folder({"p": "#!/bin/sh\necho first\n"}) / "p"
        job = replace(rig, node=node).start_waiting(
            'file=${KRB5CCNAME#FILE:}; echo $KRB5CCNAME; stat -c "%a %u" $file; cat $file',
            "until grep second $file; do sleep 0.1; done",
            schedd=condor.Schedd(env={"_condor_SEC_CREDENTIAL_PRODUCER": str(producer)}),
            container_target_dir="/srv",
        )
        (tickets / "new").write_text("second\n")
        (tickets / "new").replace(tickets / "submitter.cc")
        job.gate.touch()
        assert job.succeeds() == "FILE:/srv/submitter.cc\n600 4242\nfirst\nsecond\n"
        assert not (job.folder / "submitter.cc").exists()
        node.close()

    @pytest.mark.parametrize("as_owner", [True, False])
    def test_a_visitor_is_inside_the_container_and_ends_with_it(self, rig, as_owner):
        context = """(cat /etc/image /proc/self/cgroup; id -u; pwd; echo "$A $FROM_IMAGE"; ulimit -c
            for name in /proc/self/ns/*; do readlink $name; done
            grep -E '^(Cpus_all|Cap|NoNew)' /proc/self/status)"""
        job = rig.start_waiting(
            f"{context} >context",
            run_as_owner=as_owner,
            container_target_dir="/srv",
            environment="\"A='it''s $HOME'\"",
        )
        inside = ssh(job, f"{context} | diff context - && cat && echo oops >&2 && exit 7", input="piped")
        assert (inside.stdout, inside.returncode) == ("piped", 7), inside.stderr
        assert "oops" in inside.stderr
        typed = "echo on $(tty) $TERM; seq 20000 </dev/tty; exit 3\n"
        shell = ssh(job, input=typed, env=ssh_with("-tt") | {"TERM": "vt100"})
        assert "on /dev/pts/0 vt100" in shell.stdout and "\n20000" in shell.stdout, shell.stderr
        assert shell.returncode == 3 and "job control" not in shell.stdout
        assert last_visit(job, "echo in", f"touch /shared/{job.gate.name}") == ("in\n", 255)
        job.succeeds()
        rig.assert_nothing_is_left()

    def test_a_visitors_terminal_has_its_size_and_its_keys(self, rig):
        job = rig.start_waiting()
        ssh(job, "true")
        with Terminal(job) as shell:
            shell.resize(33, 99)
            shell.type("(while sleep 0.1; do stty size; done)\n", until="33 99")
            shell.type("\x03", until="\x1b[6n")
            shell.type("exit 4\n", until="closed")
            assert shell.tool.wait(60) == 4
        job.gate.touch()
        job.succeeds()

    def test_a_visitor_gets_nothing_outside_the_container(self, rig):
        """As nobody, whose home is the sandbox."""
        outside = shared_folder(rig.pool)
        files = f"mkdir .ssh; echo 'touch {outside}/rc' | tee .bashrc >.ssh/rc; echo A=1 >.ssh/environment"
        job = rig.start_waiting(files, run_as_owner=False)
        flags = f"-oSetEnv=SENT=1 -R{outside}/socket:localhost:1"
        seen = ssh(job, "echo $SENT$A; find .condor_ssh_to_job_*", env=ssh_with(flags))
        assert seen.stdout == "\n.condor_ssh_to_job_1\n", seen.stderr
        assert "forwarding failed" in seen.stderr
        assert "subsystem request failed" in ssh(job, "sftp", env=ssh_with("-s")).stderr
        assert [path.name for path in outside.iterdir()] == ["file"]
        job.gate.touch()
        job.succeeds()

    def test_an_interactive_job(self, rig):
        commands = "".join(f"{name} = {value}\n" for name, value in rig.commands.items())
        commands += "request_memory = 256\ntransfer_executable = false\nshould_transfer_files = yes"
        assert f"\n{rig.name}\n" in running.interact(rig.pool, rig.node, commands, "cat /etc/image\n")

    def test_a_session_outlasts_a_crash_and_leaves_nothing_after_a_checkpoint(self, rig):
        job = rig.start_waiting(
            "[ ! -e saved ] || { ls -a | grep -c ssh; exit 0; }",
            "touch saved; exit 85",
            checkpoint_exit_code=85,
        )
        ssh(job, "true")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = ["as-submitter", "condor_ssh_to_job", job.id, "cat /etc/image -"]
        with subprocess.Popen(command, **pipes) as shell:
            assert shell.stdout.readline() == f"{rig.name}\n"
            with faults.daemon_killed(rig.node):
                pass
            rig.node.wait_for_log(f"job {job.id}: taken over")
            print("still here", file=shell.stdin, flush=True)
            assert shell.stdout.readline() == "still here\n"
            assert ssh(job, "cat /etc/image").stdout == f"{rig.name}\n"
            job.gate.touch()
            assert job.succeeds() == "0\n"
        rig.assert_nothing_is_left()
        runtimes.wait_for_runtime(rig.node, "HasDockerURL")

    def test_the_guard_holds_inside(self, rig):
        script = """echo $AGENT_CPU_LIST; awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status
            cat /sys/devices/system/cpu/online; taskset 1 taskset {last} nproc
            grep -c ^processor /proc/cpuinfo; echo $OMP_NUM_THREADS; id -u
            grep -cE '^(CapEff:.0*|NoNewPrivs:.1)$' /proc/self/status
            a=x; for i in $(seq 25); do a=$a$a; done"""
        job = rig.submit(script=script.replace("{last}", f"{1 << max(os.sched_getaffinity(0)):x}"))
        greedy = rig.submit(script="a=x; for i in $(seq 29); do a=$a$a; done", request_memory=128)
        given, *rest = job.succeeds().split()
        assert rest == [given, given, "1", "1", "1", "4242", "2"]
        ad = job.history()
        assert ad["ResidentSetSize_RAW"] > 32 * 1024
        assert ad["CpusUsage"] > 0
        assert greedy.wait()["HoldReasonCode"] == 34

    @pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
    def test_a_move_reaches_the_job_and_what_it_sees(self, rig):
        knobs = {name: value for name, value in rig.node.knobs.items() if name.startswith(("DOCKER", "SING"))}
        spare = ",".join(map(str, sorted(os.sched_getaffinity(0))[2:]))
        node = rig.pool.start_agent(NUM_CPUS=3, RESERVED_CPU_LIST=spare or None, **knobs)
        script = f"""{until_moved("/shared")}
            awk '/Cpus_allowed_list/ {{ print $2 }}' /proc/self/status; cat /sys/devices/system/cpu/online"""
        runtimes.wait_for_runtime(node, "HasDockerURL")
        options = {"script": script, "arguments": JOB_ID, "on": node, "request_memory": 256}
        jobs = [rig.pool.submit(**options, **rig.commands) for _ in range(3)]
        for job in jobs:
            job.wait_for("Execute")
        for job, cpus in cause_a_move(node, jobs, rig.shared).items():
            assert job.succeeds().split() == [cpus, cpus]
        node.stop()

    def test_a_link_in_the_output_leads_only_where_the_job_could_look(self, rig):
        secret = rig.pool.new_folder({"secret": "outside"}) / "secret"
        links = f"ln -s {secret} leak; ln -s ../../../../../../../..{secret} climb; ln -s /shared/file bound"
        own = "mkdir d; echo own >d/f; ln -s /srv/d/f own; echo t >/tmp/t; ln -s /tmp/t temporary"
        found = rig.submit(script=f"{links}; {own}", container_target_dir="/srv")
        listed = [rig.submit(script=links, transfer_output_files=name) for name in ("leak", secret)]
        found.succeeds()
        assert [found.read(name) for name in ("bound", "own", "temporary")] == ["bound\n", "own\n", "t\n"]
        assert not (found.folder / "leak").exists() and not (found.folder / "climb").exists()
        for job in listed:
            assert job.wait()["HoldReasonCode"] == 12
            assert not any(b"outside" in path.read_bytes() for path in job.folder.iterdir())

    def test_a_target_folder_adds_no_mount(self, rig):
        job = rig.submit(script="true", container_target_dir="/srv,/etc:/host")
        assert "target folder '/srv,/etc:/host' cannot be" in job.wait()["HoldReason"]

    def test_files_of_the_node_come_by_url_and_not_by_a_folder_as_input(self, rig):
        outside = rig.pool.new_folder({"marker": "outside\n"})
        fetched = rig.submit(
            script="cat marker", transfer_input_files=f"file://{outside}/marker", transfer_output_files="./"
        )
        folder = rig.submit(script="cat /proc/self/fd/0/marker", input=outside, transfer_input=False)
        assert fetched.succeeds() == "outside\n"
        assert not (fetched.folder / ".container").exists()
        assert "Is a directory" in folder.wait()["HoldReason"]

    def test_a_job_is_told_its_gpu(self, rig):
        job = rig.submit(script="echo $CUDA_VISIBLE_DEVICES", request_gpus=1)
        assert job.succeeds().strip() == job.history()["AssignedGPUs"]

    def test_no_shell_sees_the_arguments_of_an_entry_point(self, rig):
        runtimes.push("echoing", Entrypoint=["/bin/echo"])
        image = f"docker://{runtimes.REGISTRY}/echoing:1"
        job = rig.submit(container_image=image, arguments='"`id` a""b"')
        assert job.succeeds(120) == '`id` a"b\n'

    def test_suspension_restart_and_graceful_eviction(self, rig):
        survivor = rig.start_waiting(last="echo survived; exit 7")
        evicted = rig.start_waiting(
            "trap 'touch /shared/warned; exit' USR2; setsid sleep 600 &", kill_sig="SIGUSR2"
        )
        with faults.agent_stopped(rig.node, signal.SIGKILL):
            pass
        rig.node.wait_for_log(f"job {evicted.id}: taken over")
        survivor.suspend()
        survivor.gate.touch()
        evicted.command("condor_rm")
        wait_until((rig.shared / "warned").exists, "the job's own signal")
        assert Path(f"/proc/{survivor.pid}").exists()
        survivor.command("condor_continue")
        assert survivor.wait().get("ReturnValue") == 7
        assert survivor.read("out") == "survived\n"
        assert survivor.history()["NumJobStarts"] == 1
        rig.assert_nothing_is_left()

    @pytest.mark.parametrize("victim", ["supervisor", "container"])
    def test_a_job_that_is_lost_runs_again_and_leaves_nothing(self, rig, victim):
        job = rig.start_waiting(last="echo done")
        ssh(job, "true")
        shell = Terminal(job)
        parents = {pid: parent for pid, parent, _ in condor.processes()}
        for pid in faults.supervisors(rig.node) if victim == "supervisor" else [parents[job.pid]]:
            faults.kill(pid)
        wait_until(lambda: not Path(f"/proc/{job.pid}").exists(), "the job to end")
        with shell:
            shell.type("", until="closed")
        job.gate.touch()
        assert job.succeeds(180) == "done\n"
        assert len(job.events("Execute")) == 2
        rig.assert_nothing_is_left()
