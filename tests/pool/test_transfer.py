"""File transfer and job set-up beyond the parity cases: eviction, spooling, links, plugins."""

import errno
import filecmp
import os
import shlex

import pytest

from tests.support import wait_until

# Counts its runs. The first one waits to be evicted; it says so in @MARK@, outside the sandbox.
RESUMING = """
echo run >>runs; echo "run $(wc -l <runs)"
[ -e early ] && exit
echo once >early; touch @MARK@
while :; do sleep 0.1; done"""

SINGLE_FILE_PLUGIN = """#!/bin/sh
case $1 in
  -classad) echo 'PluginType = "FileTransfer"'; echo 'SupportedMethods = "shelf"' ;;
  shelf://*) cp "${1#shelf://}" "$2" ;;
  *) cp "$1" "${2#shelf://}" ;;
esac
"""


@pytest.fixture(scope="module")
def node(module_pool):
    return module_pool.start_agent(NUM_CPUS=8)


@pytest.fixture(params=["agent", "htcondor"])
def either(request, module_pool):
    return request.getfixturevalue("node") if request.param == "agent" else module_pool.start_htcondor()


def hold_of(job):
    event = job.wait()
    return event.get("HoldReasonCode"), event.get("HoldReasonSubCode")


def test_an_evicted_job_resumes_from_its_files(module_pool, either):
    marks = module_pool.new_folder()
    jobs = [
        module_pool.submit(
            script=RESUMING.replace("@MARK@", f"{marks}/{erase}"),
            when_to_transfer_output="ON_EXIT_OR_EVICT",
            erase_output_and_error_on_restart=erase,
            on=either,
        )
        for erase in (True, False)
    ]
    wait_until(lambda: len(list(marks.iterdir())) == 2, "both jobs to start")
    for job in jobs:
        job.wait_for("Execute")
        job.command("condor_vacate_job")
    assert [job.succeeds() for job in jobs] == ["run 2\n", "run 1\nrun 2\n"]
    assert [job.read("runs") for job in jobs] == ["run\nrun\n"] * 2


def test_a_spooled_job_leaves_its_output_for_condor_transfer_data(module_pool, node):
    job = module_pool.submit(
        script="cat in | tee made", files={"in": "1\n"}, transfer_input_files="in", flags=["-spool"]
    )
    wait_until(lambda: job.ad()["JobStatus"] == 4, "the job to complete", interval=0.2)
    assert job.ad()["SpooledOutputFiles"] == "made"
    job.command("condor_transfer_data")
    assert (job.read("made"), job.read("out")) == ("1\n", "1\n")


def test_output_that_the_job_can_read_goes_back(module_pool, node):
    outside = module_pool.new_folder({"d/open": "1\n"})
    job = module_pool.submit(
        script="""mkdir -p res/bin res/lib; echo 2 >res/lib/module; ln -s lib res/lib64
            ln -s /bin/sh res/bin/python3; ln -s python3 res/bin/python; ln -s .. res/up; ln -s / res/root
            echo 3 >/tmp/private""",
        transfer_output_files=f"res, {outside}/d, /tmp/private",
    )
    unlisted = module_pool.submit(script=f"ln -s {outside}/d/open link; ln -s /etc/shadow shut; mkfifo pipe")
    job.succeeds()
    assert filecmp.cmp(job.folder / "res/bin/python", "/bin/sh", shallow=False)
    assert [job.read(name) for name in ("d/open", "res/lib64/module", "private")] == ["1\n", "2\n", "3\n"]
    assert sorted(os.listdir(job.folder / "res")) == ["bin", "lib", "lib64"]
    unlisted.succeeds()
    assert sorted(os.listdir(unlisted.folder)) == ["err", "job.sh", "link", "out"]


def test_nothing_goes_back_that_the_job_cannot_read(module_pool, node):
    outside = module_pool.new_folder({"private": "private\n"}, user="colleague")
    outside.chmod(0o700)
    gate = module_pool.new_folder()
    neighbour = module_pool.submit(
        script=f"echo private >private; pwd >{gate}/tmp; mv {gate}/tmp {gate}/at; "
        f"until [ -e {gate}/go ]; do sleep 0.1; done"
    )
    wait_until((gate / "at").exists, "the neighbour to start")
    links = (
        f"mkdir d; echo 1 >d/fine; ln -s {outside}/private file; ln -s {outside} folder; ln -s ../file d/hop"
    )
    lists = [
        "file",
        "folder/private",
        "folder/",
        f"{outside}/private",
        "/proc/self/maps",
        "/proc/self/fd/",
    ]
    lists.append((gate / "at").read_text().strip() + "/private")
    listed = [module_pool.submit(script=links, transfer_output_files=names) for names in lists]

    assert [hold_of(job) for job in listed] == [(12, errno.EACCES)] * 6 + [(12, errno.ENOENT)]
    folder = module_pool.submit(
        script=f"{links}; ln -s loop d/loop; ln -s fine/x d/below", transfer_output_files="d"
    )
    folder.succeeds()
    assert folder.read("d/fine") == "1\n"
    for job in [*listed, folder]:
        assert {path.name for path in job.folder.rglob("*")} <= {"err", "job.sh", "out", "d", "fine"}
    (gate / "go").touch()
    neighbour.succeeds()


def test_a_manifest_lists_the_sandbox_and_the_environment(module_pool, node):
    common = {"files": {"given": ""}, "transfer_input_files": "given", "manifest": True}
    plain = module_pool.submit(script="mkdir d; touch d/made", environment="\"MARK='a b'\"", **common)
    named = module_pool.submit(script="true", manifest_dir="notes", transfer_output_files="given", **common)
    plain.succeeds()
    folder = plain.id.replace(".", "_") + "_manifest"
    before, after = (set(plain.read(f"{folder}/{name}").splitlines()) for name in ("in", "out"))
    assert {"./given", "./job.sh", f"./{folder}/", f"./{folder}/in"} <= before
    assert {"./d/", "./d/made"} <= after - before
    assert "MARK=a b" in shlex.split(plain.read(f"{folder}/environment"))
    named.succeeds()
    assert sorted(os.listdir(named.folder / "notes")) == ["environment", "in", "out"]


def test_files_large_enough_for_the_transfer_queue(module_pool, node):
    folder = module_pool.new_folder({"big": os.urandom(1 << 20) * 101})
    module_pool.submit(script="mv big back", folder=folder, transfer_input_files="big").succeeds()
    assert filecmp.cmp(folder / "big", folder / "back", shallow=False)
    wait_until(lambda: not node.sandboxes(), "the sandbox to go")


def test_a_plugin_of_the_node_moves_files_both_ways(pool):
    shelf = pool.new_folder({"plugin": SINGLE_FILE_PLUGIN, "mute": "#!/bin/sh\n", "given": "1\n"})
    node = pool.start_agent(FILETRANSFER_PLUGINS=f"{shelf}/mute, {shelf}/plugin")
    job = pool.submit(
        script="cat given given >made",
        transfer_input_files=f"shelf://{shelf}/given",
        transfer_output_remaps=f'"made = shelf://{shelf}/taken"',
    )
    job.succeeds()
    assert (shelf / "taken").read_text() == "1\n1\n"
    assert node.slots()[0]["HasFileTransferPluginMethods"] == "dav,davs,file,ftp,gs,http,https,s3,shelf"
    assert f"{shelf}/mute is left out" in node.log_text()


def test_the_site_sets_wrapper_environment_and_account(pool):
    wrapper = pool.new_folder({"wrapper": '#!/bin/sh\necho "wrapped $#"\nexec "$@"\n'}) / "wrapper"
    pool.start_agent(
        USER_JOB_WRAPPER=wrapper,
        STARTER_JOB_ENVIRONMENT='''"SITE='a b' BOTH=site"''',
        UID_DOMAIN="elsewhere.example",
        SLOT1_USER="slotuser",
        JOB_RENICE_INCREMENT=5,
    )
    job = pool.submit(
        script='echo "$1|$SITE|$BOTH|$(id -un)|$(nice)"; touch /tmp/mine; ls tmp',
        arguments="word",
        environment="BOTH=job",
    )
    assert job.succeeds() == f"wrapped 2\nword|a b|job|slotuser|{min(os.nice(0) + 5, 19)}\nmine\n"
