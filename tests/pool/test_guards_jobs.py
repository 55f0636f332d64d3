"""What a job cannot see or do: secrets, other jobs, the agent, and files outside its sandbox."""

import os
import re
import stat
from pathlib import Path

import pytest

from tests.pool import condor
from tests.pool.guarded import claim_ids, daemon_of, processes_of, start_waiting_job, status_of
from tests.pool.test_policy import local_tools
from tests.support import wait_until


@pytest.fixture(scope="module")
def node(module_pool):
    """Runs every job as nobody, and is as talkative as it can be made."""
    node = module_pool.add_agent(
        UID_DOMAIN="elsewhere.example",
        TRUST_DOMAIN="localhost",
        STARTD_DEBUG="D_ALL",
        STARTD_JOB_ATTRS="ClaimId ClaimIds Capability TransferKey",
        JOB_INHERITS_STARTER_ENVIRONMENT=True,
        **local_tools(module_pool),
    )
    with open(os.environ["POOL_TOKEN"]) as careless_parents_file:
        return node.serve(pass_fds=[careless_parents_file.fileno()])


def public_files(folder):
    """The files that any user can open."""
    for path in folder.iterdir():
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode) and mode & stat.S_IXOTH:
            yield from public_files(path)
        elif stat.S_ISREG(mode) and mode & stat.S_IROTH:
            yield path


def test_no_secret_reaches_a_job_a_log_an_ad_or_a_public_file(module_pool, node):
    look_around = f"env; cat .job.ad .machine.ad /proc/*/cmdline /proc/*/environ; grep -rs '' . {node.folder}"
    job = start_waiting_job(module_pool, node, f"({look_around}) >/dev/shm/seen; cat /dev/shm/seen")
    (claim,) = claim_ids(node)
    record = next((node.run / "claims").glob("slot*")).read_text(errors="replace")
    secrets = {
        "the claim's key": claim.rpartition("]")[2],
        "the claim's session": claim.split("#")[2],
        "the token's signature": Path(os.environ["POOL_TOKEN"]).read_text().strip().rpartition(".")[2],
    }
    secrets |= {f"the transfer key {key}": key for key in re.findall(r'TransferKey = "([^"]+)"', record)}
    assert all(len(secret) >= 16 for secret in secrets.values())

    address = f"<127.0.0.1:{node.port}>"
    ask = lambda *words: condor.tool(*words, user="submitter").stdout  # noqa: E731
    wait_until(lambda: node.slots('Activity == "Busy"'), "the busy slot's ad")
    seen = {
        "the collector's ads": ask("condor_status", "-any", "-long"),
        "the node's ads": ask("condor_status", "-direct", address, "-long"),
        "its knobs": ask("condor_config_val", "-address", address, "-startd", "-dump"),
        "the control socket": status_of(node),
        "command lines": str([words for pid, _, words in condor.processes() if pid in processes_of(node)]),
    }
    files = {str(path): path.read_text(errors="replace") for path in public_files(node.folder)}
    job.gate.touch()
    assert job.wait()["ReturnValue"] == 0
    seen["the job"] = (job.folder / "out").read_text(errors="replace")
    # The schedd itself publishes the session's id, which opens nothing without the key.
    seen["the job"] = re.sub(r"PublicClaimId = .*", "", seen["the job"])
    assert "GlobalJobId" in seen["the job"]
    assert "GlobalJobId" in seen["the node's ads"]
    wait_until(lambda: not node.sandboxes(), "the sandbox to go")
    files |= {f"{path} later": path.read_text(errors="replace") for path in public_files(node.folder)}
    seen |= files | {"the log": node.log_text()}
    assert [(name, place) for name in secrets for place in seen if secrets[name] in seen[place]] == []
    assert not [place for place in seen if "_condor_Priv" in seen[place]]


def test_two_owners_jobs_under_nobody_cannot_reach_each_other_or_the_agent(module_pool, node):
    private = "echo private | tee mine /tmp/mine /dev/shm/mine >/dev/null; id -un; echo $$ >pid"
    first = start_waiting_job(module_pool, node, private, user="colleague", environment="MINE=private")
    pids = processes_of(node)
    daemon = daemon_of(node)
    places = [first.sandbox / "mine", "/tmp/mine", "/dev/shm/mine", node.run / "claims/*", node.tokens / "*"]
    places += [f"/proc/{pid}/{part}" for pid in pids for part in ("environ", "cwd/mine")]
    second = module_pool.submit(
        script=f"""id -un
        cat {" ".join(map(str, places))} /proc/*/cwd/mine 2>/dev/null
        for pid in 1 {" ".join(map(str, pids))}; do kill -0 $pid 2>/dev/null && echo can signal $pid; done
        ls {node.execute} | grep -vxF "$(basename "$PWD")"
        ls {node.run}/jobs 2>/dev/null
        grep -E '^Cap(Prm|Eff|Amb)' /proc/self/status | grep -v '0\\{{16\\}}'
        id -G | grep -w 0
        true""",
        on=node,
    )
    assert second.succeeds() == "nobody\n"
    first.gate.touch()
    assert first.succeeds() == "nobody\n"
    assert daemon_of(node) == daemon


def test_a_job_inherits_only_its_three_streams(module_pool, node):
    job = module_pool.submit(
        executable="/bin/ls", arguments="/proc/self/fd", transfer_executable=False, on=node
    )
    assert job.succeeds().split() == ["0", "1", "2", "3"]  # the last is the folder that ls reads


def test_hostile_names_are_only_names(module_pool, node):
    names = ["$(touch x)", "`touch x`", "a;b|c&d", "-rf", "two\nlines", "\x1b[2J", "%s%n{}", "...", "n" * 255]
    given = {f"d/{name}": name for name in names}
    job = module_pool.submit(
        script="cp -r d back", files=given, transfer_input_files="d", transfer_output_files="back", on=node
    )
    job.succeeds()
    assert {path.name: path.read_text() for path in (job.folder / "back").iterdir()} == {n: n for n in names}

    outside = module_pool.submit(script=r"""ln -s /etc/passwd "$(printf 'x\nforged\033[2J')" """, on=node)
    outside.succeeds()
    assert "\x1b" not in node.log_text()
    assert "\nforged" not in node.log_text()


def test_links_in_the_place_of_our_own_files_lead_nowhere(module_pool, node):
    outside = module_pool.new_folder({"file": "untouched", "folder/file": "untouched"}, user="colleague")
    (outside / "file").chmod(0o600)  # what the job can read does go back
    ours = "_condor_stdout _condor_stderr .job.ad .machine.ad .update.ad.tmp core"
    links = f"""for name in {ours}; do ln -sf {outside}/file $name; done
        ln -s {outside}/folder link; mkdir -p closed/in; ln -s {outside}/folder closed/in; chmod 0 closed"""
    job = start_waiting_job(module_pool, node, links)
    status_of(node)  # measures the sandbox
    job.gate.touch()
    job.wait()
    wait_until(lambda: not job.sandbox.exists(), "the sandbox to go")
    assert [path.read_text() for path in outside.rglob("file")] == ["untouched"] * 2
    assert not [path for path in job.folder.iterdir() if path.read_text() == "untouched"]
