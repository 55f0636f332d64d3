"""Jobs in a real Apptainer."""

import shutil
import signal

import pytest

from tests.pool import contained, faults, running, runtimes
from tests.pool.running import ssh
from tests.pool.runtimes import REGISTRY, image
from tests.support import wait_until

pytestmark = contained.needs_runtimes
WHICH = {"script": "cat /etc/image", "request_memory": 256}


def in_place(path):
    return {"container_image": path, "transfer_container": False}


def start(pool, **knobs):
    node = pool.start_agent(**contained.KNOBS | runtimes.apptainer_knobs() | knobs)
    runtimes.wait_for_runtime(node, "HasSIF")
    return node


@pytest.fixture(scope="module")
def rig(module_pool):
    shared = contained.shared_folder(module_pool)
    node = start(
        module_pool,
        SINGULARITY_BIND_EXPR=f'"{shared}:/shared, /missing"',
        FILESYSTEM_DOMAIN="submit.localhost",
        **contained.ssh_knobs(),
    )
    return contained.Rig(module_pool, node, shared, in_place(image("one.sif")), "one")


class TestApptainer(contained.AnyContainer):
    pass


def test_each_kind_of_image(rig):
    slot = runtimes.wait_for_runtime(rig.node, "HasSIF")
    assert all(slot[f"Has{what}"] for what in ("Container", "Singularity", "SandboxImage", "DockerURL"))
    assert slot["SingularityVersion"].startswith("apptainer version") and "HasDocker" not in slot
    runtimes.registry()
    tree = runtimes.make_tree("artifact")
    script = runtimes.new_folder(tree / ".singularity.d/env") / "50-own.sh"
    runtimes.write_program(script, "/bin/sh -c 'grep -c startd-job /proc/self/cgroup' >>/shared/scripts")
    runtimes.apptainer("build", tree.with_suffix(".sif"), tree)
    runtimes.apptainer("push", "--no-https", tree.with_suffix(".sif"), f"oras://{REGISTRY}/artifact:1")
    sent = rig.submit(**WHICH, transfer_container=True)
    folder = rig.submit(**WHICH, container_image=image("folder"))
    artifact = rig.submit(**WHICH, container_image=f"oras://{REGISTRY}/artifact:1")
    runscript = rig.submit(arguments="a b")
    outputs = [job.succeeds() for job in (sent, folder, artifact, runscript)]
    assert outputs == ["one\n", "folder\n", "artifact\n", "runscript a b\n"]
    # The image's own script has run once, in the job's cgroup.
    assert int((rig.shared / "scripts").read_text()) > 0


def test_a_bad_image_holds_the_job_with_the_runtimes_words(rig):
    runtimes.registry()
    names = {"bad.sif": "image format not recognized", "--help": "no such file",
             f"docker://{REGISTRY}/missing:1": "manifest unknown"}  # fmt: skip
    jobs = {
        name: rig.submit(
            script="true", container_image=name, files={"bad.sif": "x" * 9999}, transfer_input_files="bad.sif"
        )
        for name in names
    }
    for name, job in jobs.items():
        assert job.wait()["HoldReasonCode"] == 45
        assert names[name] in job.wait()["HoldReason"]


def test_a_start_that_is_under_way_outlasts_a_restart(rig):
    tree = runtimes.make_tree("slow")
    script = runtimes.new_folder(tree / ".singularity.d/env") / "50-slow.sh"
    wait = "touch /shared/starting; until [ -e /shared/go-on ]; do sleep 0.1; done"
    runtimes.write_program(script, f"/bin/sh -c '{wait}'")
    runtimes.apptainer("build", tree.with_suffix(".sif"), tree)
    job = rig.submit(script="cat /etc/image", container_image=tree.with_suffix(".sif"))
    wait_until((rig.shared / "starting").exists, "the image's script", 120)
    with faults.agent_stopped(rig.node, signal.SIGTERM):
        pass
    rig.node.wait_for_log(f"job {job.id}: taken over")
    (rig.shared / "go-on").touch()
    assert job.succeeds() == "slow\n"
    assert job.history()["NumShadowStarts"] == 1
    runtimes.wait_for_runtime(rig.node, "HasSIF")


def test_the_threads_of_a_start_are_not_the_jobs(rig):
    tree = runtimes.make_tree("busy-start")
    script = runtimes.new_folder(tree / ".singularity.d/env") / "50-busy.sh"
    runtimes.write_program(
        script, "/bin/sh -c 'for i in 1 2 3 4 5 6; do timeout 2 yes >/dev/null & done; wait'"
    )
    job = rig.submit(script="sleep 1", container_image=tree)
    job.succeeds()
    assert not [
        line
        for line in rig.node.log_text().splitlines()
        if f"job {job.id}:" in line and "busy threads" in line
    ]


def test_a_visitor_gets_the_images_own_sftp_server_and_needs_its_shell(rig):
    tree = runtimes.make_tree("sftp")
    runtimes.write_program(runtimes.new_folder(tree / "usr/lib/openssh") / "sftp-server", "cat /etc/image")
    job = rig.start_waiting(container_image=tree)
    assert ssh(job, "sftp", env=contained.ssh_with("-s")).stdout == "sftp\n"
    job.gate.touch()
    bare = runtimes.make_tree("bare")
    (bare / "bin/sh").rename(bare / "bin/sleep")
    job = rig.submit(executable="/bin/sleep", arguments=600, transfer_executable=False, container_image=bare)
    job.wait_for("Execute")
    assert "container has no /bin/sh" in ssh(job, "true").stderr
    job.command("condor_rm")


def test_a_jobs_variables_do_not_steer_the_runtime(rig):
    outside = rig.pool.new_folder({"secret": "x"})
    steering = " ".join(f"{name}={outside}:/host" for name in ("APPTAINER_BIND", "SINGULARITY_BINDPATH"))
    job = rig.submit(
        f'My.SingularityBind = "{outside}:/host"',
        script="test ! -e /host && echo $X",
        environment=f'"{steering} APPTAINER_FAKEROOT=1 APPTAINERENV_X=inside PATH=/bin"',
    )
    assert job.succeeds() == "inside\n"


def test_the_site_puts_jobs_in_its_image_and_never_runs_them_outside(pool):
    program = runtimes.write_program(pool.new_folder() / "apptainer", "echo not mounted yet >&2; exit 1")
    wrapper = runtimes.write_program(pool.new_folder() / "wrapper", 'APPTAINERENV_W=wrapped "$@"; echo after')
    node = pool.start_agent(
        **contained.KNOBS,
        SINGULARITY=program,
        SINGULARITY_JOB="TARGET.Plain =!= true",
        SINGULARITY_IMAGE_EXPR=f'"{image("site.sif")}"',
        SINGULARITY_TARGET_DIR="/srv",
        SINGULARITY_EXTRA_ARGUMENTS='strcat("--env E=", TARGET.Owner)',
        USER_JOB_WRAPPER=wrapper,
        STARTER_ALLOW_RUNAS_OWNER=False,
    )

    def submit(*lines):
        return pool.submit(*lines, script="echo $(cat /etc/image) $PWD $E $W", request_memory=256)

    first = submit("My.AgentTrialJob = true")
    node.wait_for_log("not mounted yet")
    assert "site" not in submit("My.Plain = true").succeeds()
    assert not first.events("Execute", "ShadowException") and not node.slots("HasSingularity")
    mend = lambda: runtimes.write_program(program, f'exec {runtimes.APPTAINER} "$@"')  # noqa: E731
    mend()
    assert first.succeeds(120) == "site /srv submitter wrapped\nafter\n"

    runtimes.write_program(program, "echo broken again >&2; exit 1")
    second = submit()
    node.wait_for_log("returned to its queue: the container runtime is broken: broken again")
    wait_until(lambda: not node.slots("HasSingularity"), "the runtime to be withdrawn", interval=0.2)
    mend()
    assert second.succeeds(120) == "site /srv submitter wrapped\nafter\n"


def test_scripts_stay_inside_where_the_site_insists_on_containers(pool):
    node = start(
        pool,
        SINGULARITY_JOB='TARGET.By =?= "knob"',
        SINGULARITY_IMAGE_EXPR="TARGET.ContainerImage ?: TARGET.Usual",
        START='TARGET.By =!= "start" || TARGET.WantContainer',
        JOB_EXECUTION_TRANSFORM_NAMES="BOX",
        JOB_EXECUTION_TRANSFORM_BOX='EVALSET WantContainer WantContainer =?= true || By =?= "transform"',
    )
    sif = image("own.sif")
    jobs = {
        by: pool.submit(
            f'My.PreCmd = "pre"\nMy.By = "{by}"\nMy.Usual = "{sif}"', script="cat before", request_memory=256,
            files={"pre": "#!/bin/sh\n(cat /etc/image || echo node) >before\n"}, transfer_input_files="pre",
            on=node, **in_place(sif),
        )
        for by in ("knob", "start", "transform", "job")
    }  # fmt: skip
    assert [job.succeeds(120) for job in jobs.values()] == ["own\n"] * 3 + ["node\n"]


def test_a_hook_names_the_sites_image(pool):
    line = f"echo $_CONDOR_SLOT >slot; echo 'SiteImage = \"{image('site.sif')}\"'"
    hook = runtimes.write_program(pool.new_folder(user="root") / "hook", line)
    forced = {"SINGULARITY_JOB": True, "SINGULARITY_IMAGE_EXPR": "TARGET.SiteImage"}
    start(pool, **forced, STARTER_JOB_HOOK_KEYWORD="SITE", SITE_HOOK_PREPARE_JOB=hook)
    assert pool.submit(script="cat /etc/image slot", request_memory=256).succeeds(120) == "site\nslot1_1\n"


def test_the_first_ad_does_not_wait_for_a_trial(pool):
    node = pool.start_agent(
        SINGULARITY=runtimes.write_program(pool.new_folder() / "apptainer", "exec sleep 600")
    )
    pool.submit(script="true").succeeds()
    assert not node.slots("HasContainer") and "its trial" not in node.log_text()


def test_a_pilot_without_root(pool):
    runtimes.push("pilot")
    knobs = runtimes.apptainer_knobs() | running.ssh_knobs()
    node = pool.add_agent(**knobs, RUNBENCHMARKS=False, FILESYSTEM_DOMAIN="submit.localhost")
    for path in (node.folder, *node.folder.rglob("*")):
        shutil.chown(path, "slotuser", "slotuser")
    node.serve(user="slotuser", group="slotuser", extra_groups=[])
    runtimes.wait_for_runtime(node, "HasSIF")
    script = "cat /etc/image; id -u; nproc; ls .container/*.sif; setsid sleep 600 &"
    jobs = [
        pool.submit(script=script, request_memory=256, **commands)
        for commands in (in_place(image("one.sif")), {"container_image": f"docker://{REGISTRY}/pilot:1"})
    ]
    assert [job.succeeds(120) for job in jobs] == ["one\n4244\n1\n", "pilot\n4244\n1\n"]
    visited = pool.submit(
        script="until [ -e go ]; do sleep 0.1; done", request_memory=256, **in_place(image("one.sif"))
    )
    visited.wait_for("Execute")
    ssh(visited, "true")
    assert contained.last_visit(visited, "echo $(cat /etc/image; nproc)", "touch go")[0] == "one 1\n"
    above = {"should_transfer_files": "NO", "initialdir": node.execute, "transfer_executable": False}
    around = pool.submit(
        executable="/bin/sh", arguments="\"-c 'sleep 600'\"", output="/dev/null", error="/dev/null",
        request_memory=256, **above, **in_place(image("one.sif")),
    )  # fmt: skip
    around.wait_for("Execute")
    assert "has the node's EXECUTE in it" in ssh(around, "true").stderr
    around.command("condor_rm")
    contained.Rig(pool, node, None, {}, "").assert_nothing_is_left()


def test_an_image_is_pulled_once_for_an_owner_until_its_tag_moves(rig):
    downloads = runtimes.push("cached", "old")
    commands = {"container_image": f"docker://{REGISTRY}/cached:1"}
    together = rig.pool.submit_many(2, on=rig.node, output="out.$(Process)", **WHICH, **commands)
    for number, job in enumerate(together):
        job.succeeds(120)
        assert job.read(f"out.{number}") == "old\n"
    meddler = rig.submit(script="find . -type f -size +100k; echo $FROM_IMAGE", **commands)
    assert meddler.succeeds() == "yes\n"
    assert downloads() == 1
    assert rig.submit(**WHICH, user="colleague", **commands).succeeds(120) == "old\n"
    assert downloads() == 2
    runtimes.push("cached", "new")
    assert rig.submit(**WHICH, **commands).succeeds(120) == "new\n"


def test_the_cache_keeps_to_its_size_and_gives_way_to_a_job(pool):
    node = pool.add_agent(
        **contained.KNOBS | runtimes.apptainer_knobs(),
        SINGULARITY_IMAGE_CACHE_SIZE=5,
        RESERVED_DISK=0,
        UPDATE_INTERVAL=3,
    )
    faults.mount_small_disk(node.execute, "40m")
    runtimes.wait_for_runtime(node.serve(), "HasSIF")
    cached = lambda: [path.stat().st_size >> 20 for path in node.execute.glob(".startd-cache/*/*/data")]  # noqa: E731
    for name, mib in (("small", 1), ("large", 3)):
        runtimes.push(name, ballast=mib << 20)
        assert (
            pool.submit(**WHICH, container_image=f"docker://{REGISTRY}/{name}:1").succeeds(120) == f"{name}\n"
        )
        assert cached() == [mib + 1]
    pool.submit(script="head -c 37M /dev/zero >/tmp/fill", request_disk="38M", request_memory=256).succeeds(
        120
    )
    assert not cached()
