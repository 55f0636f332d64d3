"""Jobs whose prepare hook decides their container, so that they may need a second sandbox."""

import json
from pathlib import Path

import pytest

from tests.pool import condor, contained, grid, runtimes, scripted
from tests.pool.test_common_input import COMMON, FIRST, maps, stage
from tests.pool.test_credentials import TOKENS, await_text, finish, renew_proxy, start_waiting
from tests.support import wait_until

pytestmark = [contained.needs_runtimes, grid.needs_services]

# The folder that it makes private needs a new sandbox, which Apptainer alone would not.
HOOK = """job=$(grep ^GlobalJobId | cut -d '#' -f 2)
echo "$PWD" $(ls -d .condor_creds/* x509up common 2>/dev/null) >>{notes}/$job
echo 'SiteImage = Wanted'; echo Private = true"""


@pytest.fixture(scope="module")
def node(module_pool):
    grid.start_credd()
    notes = module_pool.new_folder()
    notes.chmod(0o777)
    hook = runtimes.write_program(module_pool.new_folder(user="root") / "hook", HOOK.format(notes=notes))
    agent = module_pool.start_agent(
        **contained.KNOBS | runtimes.apptainer_knobs(),
        SINGULARITY_JOB=True,
        SINGULARITY_IMAGE_EXPR="TARGET.SiteImage",
        MOUNT_UNDER_SCRATCH='Private =?= true ? "/tmp" : ""',
        STARTER_JOB_HOOK_KEYWORD="SITE",
        SITE_HOOK_PREPARE_JOB=hook,
        SEC_CREDENTIAL_REFRESH=1,
    )
    runtimes.wait_for_runtime(agent, "HasSIF")
    agent.notes = notes
    return agent


def in_image():
    return {"My.Wanted": f'"{runtimes.image("site")}"', "request_memory": 256}


def seen_by_hook(node, job):
    """The files that it found, in each of two sandboxes."""
    first, second = (line.split() for line in (node.notes / job.id).read_text().splitlines())
    assert first[0] != second[0]
    return first[1:], second[1:]


def test_credentials_reach_the_second_sandbox_and_are_renewed_there(module_pool, node):
    script = 'cd "$_CONDOR_SCRATCH_DIR"', 'cat "$_CONDOR_CREDS/scitokens.use"; cat "$X509_USER_PROXY" >&2'
    jobs = [
        start_waiting(module_pool, *script, should_transfer_files=transfers, **in_image() | TOKENS)
        for transfers in ("YES", "NO")
    ]
    token = grid.issue_new_token()
    for job in jobs:
        assert seen_by_hook(node, job) == ([".condor_creds/scitokens.use", "x509up"],) * 2
        renew_proxy(job, "second", 50)
        await_text(job.sandbox / ".condor_creds/scitokens.use", token)
        assert token in finish(job)
        proxy = grid.Proxy(job.read("err"))
        assert proxy.is_delegated() and "CN=second" in proxy.subject
        assert not job.events("ShadowException", "JobEvicted")
        assert {path.name for path in job.folder.iterdir()} == {"x509up", "job.sh", "out", "err"}


def test_a_checkpoint_is_verified_in_the_second_sandbox(module_pool, node):
    script = """[ -d d ] || { mkdir d; cat /etc/image >d/state; touch /tmp/first; exit 85; }
        [ ! -e /tmp/first ] || { touch saved; exec sleep 600; }
        cat d/state"""
    store = module_pool.web_server()
    options = {
        "checkpoint_exit_code": 85,
        "transfer_checkpoint_files": "d",
        "checkpoint_destination": store.url,
    }
    job = module_pool.submit(script=script, **in_image() | options)
    sandbox = Path(job.wait_for("Execute")["ExecuteProps"]["CondorScratchDir"])
    wait_until((sandbox / "saved").exists, "the checkpoint")
    wait_until(lambda: job.ad()["JobStatus"] == 2, "the end of its upload", interval=0.3)
    job.command("condor_vacate_job")
    assert job.succeeds() == "site\n"
    assert ("GET", "state") in [(method, Path(path).name) for method, path in store.requests]


def test_common_input_reaches_the_second_sandbox(module_pool, node):
    listed = "transfer_common_input" if condor.version() >= (25, 14) else "transfer_input_files"
    options = in_image() | {listed: "common", "files": {"common": "shared\n"}, "output": "out$(Process)"}
    for number, job in enumerate(module_pool.submit_many(2, script="cat common", **options)):
        job.succeeds()
        assert job.read(f"out{number}") == "shared\n"
        assert seen_by_hook(node, job) == (["common"],) * 2
    assert ("of common input" in node.log_text()) == (listed == "transfer_common_input")


def test_staged_input_is_mapped_into_each_sandbox(pool):
    hook = runtimes.write_program(pool.new_folder(user="root") / "hook", "./tool >&2 && echo Private = true")
    agent = pool.start_agent(
        NUM_CPUS=2,
        MOUNT_UNDER_SCRATCH='Private =?= true ? "/tmp" : ""',
        STARTER_JOB_HOOK_KEYWORD="SITE",
        SITE_HOOK_PREPARE_JOB_BEFORE_TRANSFER=hook,
    )
    schedd, claim = scripted.Schedd(agent, **COMMON), scripted.offer_of(agent)
    schedd.claim(claim)
    _staging, split = stage(schedd, claim, {"first": FIRST})
    schedd.claim(split)
    shadow = scripted.Shadow(schedd, split)
    for _ in range(2):
        shadow.request()
        assert maps(shadow, "first")
        shadow.guide("CarryOn")
    assert shadow.run('./tool; grep small data/small; [ "$TMPDIR" = /tmp ]') == 0


def test_a_hook_that_names_no_image_is_no_fault_of_the_node(module_pool, node):
    job = module_pool.submit(script="true")
    assert "this node puts the job in a container" in job.wait_for("RemoteError")["ErrorMsg"]
    assert job.wait(120)["HoldReasonCode"] == 6
    returns = json.loads(node("history", "--json", "--job", job.id, "--outcome", "returned").stdout)
    assert [entry["Cause"] for entry in returns] == ["no image"] * 3
