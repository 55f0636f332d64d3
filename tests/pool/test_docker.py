"""Jobs under a real dockerd and a real Podman, each of this pool's own."""

import socket

import pytest

from tests.pool import contained, faults, runtimes
from tests.pool.guarded import needs_landlock
from tests.pool.parity_cases import NOTE_PLUGIN
from tests.pool.running import ssh
from tests.pool.runtimes import REGISTRY
from tests.support import wait_until

pytestmark = contained.needs_runtimes


def open_rig(pool, engine):
    runtimes.push("busy")
    shared = contained.shared_folder(pool)
    node = pool.start_agent(
        **contained.KNOBS | engine.knobs | contained.ssh_knobs(),
        DOCKER_VOLUMES="SHARED, FIXED",
        DOCKER_MOUNT_VOLUMES="SHARED, FIXED",
        DOCKER_VOLUME_DIR_SHARED=f"{shared}:/shared",
        DOCKER_VOLUME_DIR_FIXED=f"{shared}:/fixed:ro",
        DOCKER_VOLUME_DIR_FIXED_MOUNT_IF="TARGET.WantFixed",
        DOCKER_IMAGE_CACHE_SIZE=2,
    )
    try:
        runtimes.wait_for_runtime(node, "HasDocker")
        yield contained.Rig(
            pool, node, shared, {"container_image": f"docker://{REGISTRY}/busy:1"}, "busy", engine
        )
    finally:
        node.close()
        engine.close()


def docker_job(rig, name="busy", description="", **options):
    commands = {"universe": "docker", "container_image": None, "docker_image": f"{REGISTRY}/{name}:1"}
    return rig.submit(description, **commands | options)


class AnyEngine(contained.AnyContainer):
    def test_mount_points_in_the_initial_folder_are_the_users(self, rig):
        runtimes.push("nested", Volumes={"/srv/a/b": {}})
        in_place = {
            "should_transfer_files": "NO",
            "transfer_executable": False,
            "container_target_dir": "/srv",
        }
        job = docker_job(rig, "nested", executable="/bin/sh", arguments="\"-c 'echo >made'\"", **in_place)
        job.succeeds()
        owners = {path.name: path.owner() for path in job.folder.rglob("*")}
        assert owners == dict.fromkeys(("a", "b", "made", "out", "err"), "submitter")

        folder = rig.pool.new_folder()
        (folder / "a").mkdir(mode=0o755)
        refused = docker_job(rig, "nested", executable="/bin/echo", folder=folder, **in_place)
        assert "read-only" in refused.wait()["HoldReason"].lower()
        assert not list((folder / "a").iterdir())

    def test_entrypoints_volumes_and_bad_images(self, rig):
        runtimes.push("entered", Entrypoint=["/bin/echo", "entry"], Cmd=["default"])
        own = {"executable": "/bin/echo", "transfer_executable": False, "arguments": "a"}
        jobs = {
            "default command\n": docker_job(rig),
            "entry default\n": docker_job(rig, "entered"),
            "entry /bin/echo a\n": docker_job(rig, "entered", **own),
            "a\n": docker_job(rig, "entered", docker_override_entrypoint=True, **own),
            "none yes\n": docker_job(rig, script="test -e /fixed || echo none $FROM_IMAGE"),
            "bound\n": docker_job(
                rig, "busy", "My.WantFixed = true", script="touch /fixed/x || cat /fixed/file"
            ),
        }
        missing = docker_job(rig, "missing")
        refused = [docker_job(rig, docker_image=name) for name in ("--privileged", "dir:root")]
        assert [job.succeeds(120) for job in jobs.values()] == list(jobs)
        assert missing.wait()["HoldReasonCode"] == 35 and "manifest unknown" in missing.wait()["HoldReason"]
        assert all("is no name of a Docker image" in job.wait()["HoldReason"] for job in refused)


class TestDocker(AnyEngine):
    @pytest.fixture(scope="class")
    def rig(self, module_pool):
        yield from open_rig(module_pool, runtimes.Docker())

    def test_networks_and_service_ports(self, rig):
        slot = runtimes.wait_for_runtime(rig.node, "HasDocker")
        assert slot["HasDockerVolumeSHARED"] and slot["DockerVersion"].startswith("Docker version")
        offline = docker_job(rig, script="ls /sys/class/net", docker_network_type="none")
        host = docker_job(rig, script="ls /sys/class/net", docker_network_type="host")
        server = rig.start_waiting(
            "httpd -p 8080 -h /shared; grep web_HostPort .job.ad >/shared/port",
            container_service_names="web",
            web_container_port=8080,
        )
        port = int((rig.shared / "port").read_text().split()[-1])
        with socket.create_connection(("127.0.0.1", port)) as caller:
            caller.sendall(b"GET /file HTTP/1.0\r\n\r\n")
            assert caller.makefile().read().endswith("bound\n")
        request = {"input": "GET /file HTTP/1.0\r\n\r\n", "env": contained.ssh_with("-W127.0.0.1:8080")}
        assert ssh(server, **request).stdout.endswith("bound\n")
        server.gate.touch()
        assert server.history()["web_HostPort"] == port
        assert "eth0" not in offline.succeeds() and "docker0" in host.succeeds()

    def test_the_engine_does_nothing_for_a_job_that_it_could_not_do_itself(self, rig):
        closed = rig.pool.new_folder(user="root")
        closed.chmod(0o755)
        streams = dict.fromkeys(("output", "error"), "/dev/null")
        in_place = {"should_transfer_files": "NO", "transfer_executable": False, "initialdir": closed}
        on_etc = rig.submit(executable="/bin/echo", container_target_dir="/etc", **in_place, **streams)
        # A volume in this place could bring a first process of the image's own.
        runtimes.push("covering", Volumes={"/srv/.container": {}})
        covered = docker_job(rig, "covering", script="true", container_target_dir="/srv")
        assert "cannot talk to the agent outside" in covered.wait()["HoldReason"]
        assert "read-only" in on_etc.wait()["HoldReason"]
        assert list(closed.iterdir()) == []

    def test_nobody_logs_in_to_a_container_that_sees_the_nodes_processes(self, rig):
        knobs = contained.KNOBS | rig.engine.knobs | contained.ssh_knobs()
        node = rig.pool.start_agent(**knobs, DOCKER_EXTRA_ARGUMENTS="--pid=host")
        runtimes.wait_for_runtime(node, "HasDocker")
        job = rig.pool.submit(script="sleep 600", on=node, request_memory=256, **rig.commands)
        job.wait_for("Execute", timeout=120)
        assert "neither a PID nor a user namespace" in ssh(job, "true").stderr
        job.command("condor_rm")
        faults.wait_for_none(rig.engine.containers, "containers")
        node.close()

    def test_under_a_shared_account_a_jobs_plugin_sees_no_other_job(self, rig):
        count = "cat /proc/[0-9]*/comm | grep -c -e dockerd -e condor_"
        plugin = NOTE_PLUGIN.replace('echo "$url" >', f"{count} >")
        job = docker_job(
            rig,
            script="id -u; cat a",
            files={"plugin": plugin},
            transfer_plugins="note=plugin",
            transfer_input_files="note://a",
            run_as_owner=False,
        )
        assert job.succeeds() == "65534\n0\n"

    def test_under_a_shared_account_scripts_stay_inside(self, rig):
        pre = {"files": {"pre": "#!/bin/sh\ncat /etc/image >before\n"}, "transfer_input_files": "pre"}
        job = rig.submit('My.PreCmd = "pre"', script="cat before", run_as_owner=False, **pre)
        assert job.succeeds(120) == "busy\n"

    @needs_landlock
    def test_a_script_outside_is_kept_from_its_owners_other_jobs(self, rig):
        other = rig.start_waiting()
        pre = f"#!/bin/sh\n(ls -d /proc/{other.pid}; kill -0 {other.pid} || echo refused) >before\n"
        job = rig.submit(
            'My.PreCmd = "pre"', script="cat before", files={"pre": pre}, transfer_input_files="pre"
        )
        assert job.succeeds(120) == f"/proc/{other.pid}\nrefused\n"
        other.gate.touch()
        other.succeeds()

    def test_a_hook_changes_the_kind_of_container(self, rig):
        folder = rig.pool.new_folder(user="root")
        answers = {
            "IN": f'WantDocker = true\nDockerImage = "{REGISTRY}/busy:1"',
            "OUT": f'ContainerImage = "{runtimes.image("local.sif")}"\nWantDockerImage = false',
        }
        hooks = {
            f"{name}_HOOK_PREPARE_JOB": runtimes.write_program(folder / name, f"cp in seen; echo '{answer}'")
            for name, answer in answers.items()
        }
        node = rig.pool.start_agent(**contained.KNOBS | rig.engine.knobs | runtimes.apptainer_knobs() | hooks)
        runtimes.wait_for_runtime(node, "HasDocker && HasSIF")
        options = {"script": "cat /etc/image seen", "files": {"in": "input\n"}, "transfer_input_files": "in"}
        options |= {"on": node, "request_memory": 256, "run_as_owner": False}
        into = rig.pool.submit('My.HookKeyword = "IN"', **options)
        out = rig.pool.submit('My.HookKeyword = "OUT"', **options | rig.commands)
        assert (into.succeeds(120), out.succeeds(120)) == ("busy\ninput\n", "local\ninput\n")
        assert "returned to its queue" not in node.log_text()
        contained.Rig(rig.pool, node, rig.shared, {}, "", rig.engine).assert_nothing_is_left()
        node.close()

    def test_the_pull_policy_and_the_limit_on_images(self, rig):
        which = lambda name, **options: docker_job(rig, name, script="cat /etc/image", **options).succeeds()  # noqa: E731
        runtimes.push("moving", "old")
        assert which("moving") == "old\n"
        runtimes.push("moving", "new")
        assert [which("moving"), which("moving", docker_pull_policy="always")] == ["old\n", "new\n"]
        runtimes.push("moving", "newest")
        by_url = rig.submit(script="cat /etc/image", container_image=f"docker://{REGISTRY}/moving:1")
        assert by_url.succeeds() == "newest\n"
        runtimes.push("last")
        assert which("last") == "last\n"
        names = lambda: sorted(rig.engine("images", "--format", "{{.Repository}}").split())  # noqa: E731
        assert names() == [f"{REGISTRY}/last", f"{REGISTRY}/moving", "localhost/startd-agent-trial"]

    def test_a_kill_lets_the_client_remove_a_container_that_is_being_made(self, rig):
        client, mark = rig.engine.knobs["DOCKER"], rig.shared / "creating"
        real = client.with_name("real")
        real.hardlink_to(client)  # the last job's cleanup may be about to run the client
        wait = f"touch {mark}; while [ -e {mark} ]; do sleep 0.1; done"
        runtimes.write_program(client, f'[ $1 = run ] || exec {real} "$@"; {wait}; {real} "$@"; touch {mark}')
        try:
            job = rig.submit(script="touch /shared/too-late")
            wait_until(mark.exists, "the client", 120)
            job.command("condor_rm")
            faults.wait_for_none(lambda: faults.job_processes(rig.node, "startd-container"), "drivers")
            mark.unlink()
            wait_until(mark.exists, "the client to finish")
        finally:
            real.replace(client)
        rig.assert_nothing_is_left()
        assert not (rig.shared / "too-late").exists()

    def test_a_supervisor_that_dies_while_it_removes_the_container_leaves_nothing(self, rig):
        client, mark = rig.engine.knobs["DOCKER"], rig.shared / "removing"
        rig.assert_nothing_is_left()
        job = rig.start_waiting()
        (supervisor,) = faults.supervisors(rig.node)
        real = client.with_name("real")
        real.hardlink_to(client)
        stall = f"touch {mark}; while [ -e /proc/{supervisor}/cwd ]; do sleep 0.1; done; sleep 1"
        runtimes.write_program(client, f'[ $1 != rm ] || {{ {stall}; }}; exec {real} "$@"')
        try:
            job.command("condor_rm")
            wait_until(mark.exists, "the client", 120)
            faults.kill(supervisor)
            rig.assert_nothing_is_left()
        finally:
            real.replace(client)

    def test_an_engine_that_is_down_is_withdrawn_and_costs_no_job(self, rig):
        rig.engine.stop()
        job = rig.submit(script="cat /etc/image")
        rig.node.wait_for_log("returned to its queue: the container runtime is broken")
        wait_until(lambda: not rig.node.slots("HasDocker"), "Docker to be withdrawn", interval=0.2)
        rig.engine.start()
        assert job.succeeds(120) == "busy\n"


class TestPodman(AnyEngine):
    # These do not depend on the engine.
    test_a_hook_changes_the_kind_of_container = None
    test_a_link_in_the_output_leads_only_where_the_job_could_look = None
    test_a_move_reaches_the_job_and_what_it_sees = None
    test_a_session_outlasts_a_crash_and_leaves_nothing_after_a_checkpoint = None
    test_a_target_folder_adds_no_mount = None
    test_a_visitor_gets_nothing_outside_the_container = None
    test_a_visitors_terminal_has_its_size_and_its_keys = None
    test_an_interactive_job = None
    test_files_of_the_node_come_by_url_and_not_by_a_folder_as_input = None
    test_no_shell_sees_the_arguments_of_an_entry_point = None
    test_suspension_restart_and_graceful_eviction = None
    test_the_target_folder_and_the_images_own_programs = None

    @pytest.fixture(scope="class")
    def rig(self, module_pool):
        yield from open_rig(module_pool, runtimes.Podman())
