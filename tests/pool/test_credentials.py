"""Proxies, tokens, tickets and signed URLs, from HTCondor's own daemons, and beside its startd."""

import glob
import os
import re
import signal
import subprocess
import threading
import urllib.parse
from pathlib import Path

import pytest

from tests.pool import condor, faults, grid
from tests.pool.depot import Depot, Item, moved_to
from tests.pool.guarded import needs_landlock
from tests.pool.running import Gates
from tests.pool.test_kerberos import environment, realm  # noqa: F401
from tests.pool.test_site_policies import pool_configured
from tests.support import wait_until

pytestmark = grid.needs_services
TOKENS = {"use_oauth_services": "scitokens"}
# It fails, and tells all it knows.
TALKATIVE_PLUGIN = r"""#!/bin/sh
[ "$1" != -classad ] || exec printf '%s\n' 'SupportedMethods = "vault"' 'MultipleFileSupport = true'
all=$(sed -n '/PRIVATE KEY/,/PRIVATE KEY/p' "$X509_USER_PROXY" | head -5 | tee @FOLDER@/key | tr '\n' ' ')
all="$all $(cut -d '"' -f 4 "$_CONDOR_CREDS/scitokens.use") $(grep -o 'vault://[^"]*' "$2")"
grep -q /aloud "$2" || echo "[ TransferSuccess = false; TransferError = \"refused $all\" ]" >"$4"
echo "refused $all"; exit 1
"""
NOTING_PLUGIN = r"""#!/bin/sh
[ "$1" != -classad ] || exec printf '%s\n' 'SupportedMethods = "https"' 'MultipleFileSupport = true'
cat "$2" >>@FOLDER@/asked; [ -n "$5" ] || touch in
sed 's/Url =/TransferSuccess = true; TransferUrl =/' "$2" >"$4"
"""


def start(pool, **knobs):
    grid.start_credd()
    usual = {"NUM_CPUS": 16, "MEMORY": 4096, "SEC_CREDENTIAL_REFRESH": 1, "STARTD_DEBUG": "D_FULLDEBUG"}
    node = pool.add_agent(**usual | knobs)
    node.env["X509_CERT_DIR"] = str(grid.authority())
    return node.serve()


@pytest.fixture(scope="module")
def node(module_pool):
    return start(module_pool)


@pytest.fixture(scope="module")
def sides(module_pool, node):
    return module_pool.start_htcondor(), node


@pytest.fixture(scope="module")
def depot():
    with Depot(grid.server_context()) as server:
        yield server


def with_proxy(pool, user="submitter", **options):
    """The job's folder has its proxy, `x509up`."""
    folder = pool.new_folder(user=user)
    grid.write_proxy(folder / "x509up")
    return pool.submit(folder=folder, x509userproxy="x509up", user=user, **options)


def start_waiting(pool, first="", last="", **options):
    """A job with a proxy that runs `last` once it has the file `go`, in job.sandbox."""
    script = f"{first}\ntouch ready; until rm go 2>/dev/null; do sleep 0.1; done; rm ready\n{last}"
    job = with_proxy(pool, script=script, **options)
    job.sandbox = Path(job.wait_for("Execute")["ExecuteProps"]["CondorScratchDir"])
    wait_until((job.sandbox / "ready").exists, "the job to be ready")
    return job


def finish(job):
    (job.sandbox / "go").touch()
    return job.succeeds()


def proxy_of(job):
    return grid.Proxy((job.sandbox / "x509up").read_text())


def renew_proxy(job, mark, hours):
    grid.write_proxy(job.folder / "x509up", mark, hours)
    wait_until(lambda: f"CN={mark}" in proxy_of(job).subject, f"the proxy {mark}", interval=0.3)


def await_text(path, text):
    wait_until(lambda: text.encode() in path.read_bytes(), f"a new {path.name}")


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def test_a_proxy_is_delegated_as_on_htcondor(module_pool, sides):
    script = (
        'stat -c "%a %n" "$X509_USER_PROXY" | sed "s|$_CONDOR_SCRATCH_DIR|BOX|"; cat "$X509_USER_PROXY" >&2'
    )
    cases = [
        ({"environment": "X509_USER_PROXY=/elsewhere"}, 24),
        ({"delegate_job_GSI_credentials_lifetime": 2 * grid.HOUR}, 2),
        ({"delegate_job_GSI_credentials_lifetime": 0, "preserve_relative_paths": True}, 48),
        ({"should_transfer_files": "NO", "delegate_job_GSI_credentials_lifetime": 3 * grid.HOUR}, 3),
    ]
    jobs = [
        (with_proxy(module_pool, on=on, script=script, **options), hours)
        for on in sides
        for options, hours in cases
    ]
    for job, hours in jobs:
        assert job.succeeds() == "600 BOX/x509up\n"
        proxy = grid.Proxy(job.read("err"))
        assert proxy.is_delegated() and proxy.hours_left == hours
        assert names_in(job.folder) == {"x509up", "job.sh", "out", "err"}
        assert not grid.Proxy(job.read("x509up")).is_delegated()


def test_a_proxy_that_has_gone_holds_the_job(module_pool, node):
    job = with_proxy(module_pool, on=node, script="true", hold=True)
    (job.folder / "x509up").unlink()
    job.command("condor_release")
    held = job.wait_for("JobHeld")
    assert held["HoldReasonCode"] == 13 and "proxy" in held["HoldReason"]


def test_a_site_that_does_not_delegate_has_the_proxy_copied(pool):
    start(pool)
    with pool_configured("schedd", "DELEGATE_JOB_GSI_CREDENTIALS = false"):
        job = start_waiting(pool)
        renew_proxy(job, "second", 50)
        assert proxy_of(job).text == job.read("x509up")
        finish(job)


def test_tokens_are_given_and_borne_as_on_htcondor(module_pool, sides, depot):
    url = f"scitokens+{depot.url}"
    script = (
        'cd "$_CONDOR_CREDS"; stat -c "%a %n" *; echo "${PWD#$_CONDOR_SCRATCH_DIR}"; cat * >&2; cp ../f ../g'
    )
    jobs = [
        module_pool.submit(
            on=on, script=script, hold=True, transfer_input_files=f"{url}/f",
            transfer_output_remaps=f'"g = {url}/g{number}"', **TOKENS,
        )
        for number, on in enumerate(sides)
    ]  # fmt: skip
    unknown = [module_pool.submit(on=on, script="true", transfer_input_files=f"{url}/f") for on in sides]
    depot.items |= {path: Item(b"data" * (path == "/f"), token=grid.token()) for path in ("/f", "/g0", "/g1")}
    for job in jobs:
        job.command("condor_release")
    for job in jobs:
        assert job.succeeds() == "600 scitokens.use\n/.condor_creds\n"
        assert job.read("err") == grid.token_file().read_text()
        assert names_in(job.folder) == {"job.sh", "out", "err"}
    assert depot.uploads == {"/g0": b"data", "/g1": b"data"}
    assert [(job.wait()["HoldReasonCode"], job.wait()["HoldReasonSubCode"]) for job in unknown] == [
        (13, 256)
    ] * 2
    assert "use_oauth_services" in unknown[1].wait()["HoldReason"]


def test_a_token_follows_no_redirect_to_another_host(module_pool, node, depot):
    with Depot(grid.server_context(), "127.0.0.2") as other, Depot() as clear:
        other.items["/a"] = clear.items["/b"] = depot.items["/end"] = Item(b"x")
        targets = {"/a": f"{other.url}/a", "/b": f"{clear.url}/b", "/c": "/end"}
        depot.items |= {path: moved_to(target) for path, target in targets.items()}
        urls = ",".join(f"scitokens+{depot.url}{path}" for path in targets)
        job = module_pool.submit(on=node, script="cat a b c", transfer_input_files=urls, **TOKENS)
        assert job.succeeds() == "xxx"
        assert [request.headers.get("Authorization") for request in other.requests + clear.requests] == [
            None
        ] * 2
        assert depot.requests[-1].headers["Authorization"] == f"Bearer {grid.token()}"


def test_renewals_go_on_after_a_restart_and_none_is_missed(pool, depot):
    node = start(pool)
    job = start_waiting(
        pool, last="touch h", transfer_output_remaps=f'"h = scitokens+{depot.url}/h"', **TOKENS
    )
    token_file = job.sandbox / ".condor_creds/scitokens.use"
    first = proxy_of(job)
    renew_proxy(job, "second", 50)
    assert proxy_of(job).is_delegated() and proxy_of(job).key != first.key
    await_text(token_file, grid.issue_new_token())

    with faults.agent_stopped(node, signal.SIGKILL):
        expiry = job.ad()["x509UserProxyExpiration"]
        grid.write_proxy(job.folder / "x509up", "unheard", 52)
        wait_until(lambda: job.ad()["x509UserProxyExpiration"] != expiry, "the shadow to look", interval=0.3)
        shadow_log = condor.pool_folder() / "log/ShadowLog"
        wait_until(lambda: "updateX509Proxy: Failed" in shadow_log.read_text(), "the shadow to give up", 200)
    wait_until(lambda: "CN=unheard" in proxy_of(job).subject, "the missed proxy", interval=0.3)
    renew_proxy(job, "fourth", 54)
    await_text(token_file, grid.issue_new_token())

    # The job ends unseen, and its upload needs the newest token. Nobody asks for a proxy that has gone.
    wait_until(lambda: node.log.read_text().count("its proxy is renewed") == 2, "the renewal to be noted")
    await_text(token_file, grid.issue_new_token())
    with faults.agent_stopped(node, signal.SIGKILL):
        (job.folder / "x509up").unlink()
        depot.items["/h"] = Item(token=grid.issue_new_token())
        (job.sandbox / "go").touch()
        wait_until((job.sandbox / "h").exists, "the job's end")
    job.succeeds()
    assert depot.statuses("/h") == [201] and len(job.events("Execute")) == 1


def test_no_credential_goes_back(pool):
    start(pool, SEC_CREDENTIAL_REFRESH=1)
    script = """touch "$X509_USER_PROXY" made; mkdir d; touch d/kept; ln x509up hard; ln -s x509up soft
        ln .condor_creds/* d; ln -s ../.condor_creds d/tokens; rm job.sh
        while [ d/scitokens.use -ef .condor_creds/scitokens.use ]; do sleep 0.1; done"""
    lists = {None: {"made"}, "./": {"made", "d", "d/kept"}, "x509up, .condor_creds, soft, d/": {"kept"}}
    jobs = {
        with_proxy(pool, script=script, transfer_output_files=names, **TOKENS): expected
        for names, expected in lists.items()
    }
    saving = start_waiting(pool, "[ -e saved ] || { touch saved; exit 85; }",
                           checkpoint_exit_code=85, transfer_checkpoint_files="./", **TOKENS)  # fmt: skip
    spooled = {path.name for path in (condor.pool_folder() / "spool").rglob("*")}
    assert "saved" in spooled and not spooled & {"x509up", "scitokens.use"}
    finish(saving)
    for job, expected in jobs.items():
        job.succeeds()
        assert names_in(job.folder) - {"x509up", "job.sh", "out", "err", "tmp"} == expected
        assert not grid.Proxy(job.read("x509up")).is_delegated()


def test_a_credential_is_its_jobs_alone_shows_nowhere_and_goes_with_it(pool, depot):
    """All jobs run as nobody."""
    notes = pool.new_folder()
    notes.chmod(0o777)
    plugin = pool.new_folder({"p": TALKATIVE_PLUGIN.replace("@FOLDER@", str(notes))}) / "p"
    node = start(pool, UID_DOMAIN="elsewhere", FILETRANSFER_PLUGINS=plugin)
    secrets, reasons = ["signed-query"], ""
    for path in ("report", "aloud"):
        held = with_proxy(
            pool, script="true", transfer_input_files=f"vault://h/{path}?signed-query", **TOKENS
        )
        reasons += held.wait()["HoldReason"]
        assert "vault://h/" + path in held.wait()["HoldReason"].rpartition(": ")[2]
        secrets += (notes / "key").read_text().splitlines()[1:]
    job = start_waiting(pool, **TOKENS)
    renew_proxy(job, "second", 50)
    secrets += [proxy_of(job).secret, grid.token().rpartition(".")[2], grid.token()[:60]]
    assert not any(secret in reasons for secret in secrets)
    secrets.remove("signed-query")  # the job's own ad has it

    look = f"cat {job.sandbox}/x509up /proc/*/cwd/x509up /proc/*/root{job.sandbox}/x509up; ls {node.execute}"
    assert len(pool.submit(script=look, user="colleague").succeeds().split()) == 1
    as_other = subprocess.run(["cat", job.sandbox / "x509up"], user="colleague", capture_output=True)
    assert b"Permission denied" in as_other.stderr

    gate = threading.Event()
    depot.items["/slow"] = Item(b"x", token=grid.token(), gate=gate)
    fetching = pool.submit(script="true", transfer_input_files=f"scitokens+{depot.url}/slow", **TOKENS)
    wait_until(lambda: depot.statuses("/slow"), "the download")
    seen = [
        faults.read_proc(pid, part) for pid, _, _ in condor.processes() for part in ("cmdline", "environ")
    ]
    assert any("--dump-header" in text for text in seen)
    gate.set()
    fetching.succeeds()
    seen += [str(pool.queue()), str(node.slots()), node("status", "--json").stdout]

    def files_with_secrets():
        places = [node.folder, condor.pool_folder() / "log", condor.pool_folder() / "spool", pool.folder]
        patterns = [f"-e{secret}" for secret in secrets]
        found = subprocess.run(
            ["grep", "-rlsF", "-Dskip", *patterns, *places], capture_output=True, text=True
        )
        return set(map(Path, found.stdout.splitlines()))

    assert not any(secret in text for secret in secrets for text in seen)
    wait_until(lambda: node.sandboxes() == [job.sandbox], "the other sandboxes to go")
    (notes / "key").unlink()
    own = {job.sandbox / "x509up", job.sandbox / ".condor_creds/scitokens.use"}
    assert all(path.is_relative_to(job.sandbox) for path in files_with_secrets())
    # Each refresh of the token has a draft in the sandbox for a moment.
    faults.wait_for_none(lambda: files_with_secrets() ^ own, "misplaced or missing secrets")
    finish(job)
    wait_until(lambda: not node.sandboxes(), "the sandbox to go")
    assert not files_with_secrets()


@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_a_later_job_of_the_owner_does_not_reach_a_credential(pool, mode):
    node = start(pool)
    node.execute.chmod(mode)
    script = 'test -s "$X509_USER_PROXY" && echo has it >&2; until [ -e go ]; do sleep 0.1; done'
    job = with_proxy(pool, script=script)
    job.wait_for("Execute")
    look = "cat /proc/*/cwd/x509up ../*/x509up ../*/*/x509up; echo looked"
    assert pool.submit(script=look).succeeds() == "looked\n"
    # Path.rglob() fails if the other sandbox goes meanwhile.
    (proxy,) = glob.glob(f"{node.execute}/**/x509up", recursive=True, include_hidden=True)
    Path(proxy).with_name("go").touch()
    job.succeeds()
    assert job.read("err") == "has it\n"
    wait_until(lambda: not node.sandboxes(), "the sandboxes to go")


@needs_landlock
@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_an_earlier_job_of_the_owner_does_not_reach_a_credential(pool, mode):
    node = start(pool)
    node.execute.chmod(mode)
    setuid = pool.new_folder({"id": Path("/usr/bin/id").read_bytes()}, user="colleague") / "id"
    setuid.chmod(0o4755)
    look = f"""cat /proc/*/cwd/x509up /proc/*/root{node.execute}/*/x509up /proc/*/fd/7 ../*/*/x509up
        grep -ls X509_USER_PROXY /proc/*/environ
        sleep 600 & [ /proc/$!/cwd -ef . ] && kill $! && echo reaches its own
        {setuid} -un; unshare -rm mount -t tmpfs none /mnt && echo mounts"""
    gates = Gates(pool)
    earlier = pool.submit(script=f"{gates.prologue}gate 1\n{look}")
    gates.reached("1")
    job = with_proxy(pool, script=f'{gates.prologue}exec 7<"$X509_USER_PROXY"; gate 2')
    gates.reached("2")
    gates.open("1")
    assert earlier.succeeds() == "reaches its own\ncolleague\nmounts\n"
    gates.open("2")
    job.succeeds()


def test_a_site_may_let_an_owners_jobs_signal_each_other(pool):
    pool.start_agent(NUM_CPUS=2, FENCE_JOB_PROCESSES=False)
    gates = Gates(pool)
    holder = pool.submit(script=f"{gates.prologue}echo $$ >{gates.folder}/lock; gate 1")
    gates.reached("1")
    assert pool.submit(script=f"kill -0 {gates.read('lock').strip()} && echo held").succeeds() == "held\n"
    gates.open("1")
    holder.succeeds()


def test_tickets_that_no_job_has_released_are_swept(pool):
    tickets = pool.new_folder({"gone.cred": "x", "gone.cc": "x", "notes": "x"}, user="root")
    start(
        pool,
        SEC_CREDENTIAL_DIRECTORY_KRB=tickets,
        SEC_CREDENTIAL_SWEEP_DELAY=0,
        SEC_CREDENTIAL_SWEEP_INTERVAL=1,
    )
    wait_until(lambda: names_in(tickets) == {"notes"}, "the sweep")


def test_kerberos_tickets_come_through_the_sites_monitor(pool, node, realm):  # noqa: F811
    tickets = pool.new_folder(user="root")
    monitor = Path(os.environ["POOL_ROOT"]) / "usr/sbin/condor_credmon_krb"
    knobs = {
        "DAEMON_LIST": "MASTER STARTD CREDMON_KRB",
        "CREDMON_KRB": monitor,
        "SEC_CREDENTIAL_SWEEP_DELAY": 0,
    }
    own = start(pool, SEC_CREDENTIAL_DIRECTORY_KRB=tickets, SEC_CREDENTIAL_SWEEP_INTERVAL=1, **knobs)
    producer = pool.new_folder({"p": f"#!/bin/sh\ncat {realm}/alice\n"}) / "p"
    schedd = condor.Schedd(env={"_condor_SEC_CREDENTIAL_PRODUCER": str(producer)})
    script = 'echo "$KRB5CCNAME" | sed "s|$PWD|BOX|"; stat -c %a *.cc; md5sum <submitter.cc'
    theirs = pool.submit(on=pool.start_htcondor(), script=script, schedd=schedd)
    klist = f"KRB5_CONFIG={realm}/krb5.conf klist >&2"
    job = start_waiting(pool, script, klist, on=own, schedd=schedd)
    assert (tickets / "submitter.cred").read_bytes() == (realm / "alice").read_bytes()
    assert (tickets / "submitter.cred").stat().st_mode & 0o777 == 0o600

    with faults.agent_stopped(own, signal.SIGTERM):
        pass
    for name in ("submitter.cred", "submitter.cc"):  # as if the monitor had renewed them
        (tickets / "new").write_bytes((realm / "bob").read_bytes())
        (tickets / "new").replace(tickets / name)
    renewed = (realm / "bob").read_bytes()
    wait_until(lambda: (job.sandbox / "submitter.cc").read_bytes() == renewed, "the new tickets")
    assert finish(job) == theirs.succeeds() and job.read("out").startswith("FILE:BOX/submitter.cc\n600\n")
    assert "Default principal: bob@POOL.TEST" in job.read("err")
    assert names_in(job.folder) == {"x509up", "job.sh", "out", "err"}
    wait_until(lambda: not list(tickets.glob("submitter.*")), "the sweep")

    lacking = pool.submit("My.SendCredential = true", on=own, script="true", user="colleague").wait()
    assert lacking["HoldReasonCode"] == 4 and "no credential of colleague" in lacking["HoldReason"]
    for agent, attributes in [(node, ""), (own, "RunAsOwner = false"), (own, 'User = "a@elsewhere"')]:
        ad = f'Requirements = true\nSendCredential = true\nUser = "submitter@localhost"\n{attributes}\n'
        assert "TARGET.SendCredential" in agent("match", "-", input=ad, status=1).stdout


def test_s3_goes_in_and_out_as_on_htcondor(module_pool, sides):
    bucket = f"s3://{grid.S3.HOST}/bucket"

    def submit(on, folder, secret=grid.S3.SECRET, script="cp in made"):
        return module_pool.submit(
            on=on, script=script, files=grid.S3.FILES | {"secret": secret}, output=None, error=None,
            transfer_input_files=f"{bucket}/in", output_destination=f"{bucket}/{folder}",
            aws_access_key_id_file="id", aws_secret_access_key_file="secret",
        )  # fmt: skip

    with grid.s3_server() as s3:
        s3.put("in", data := os.urandom(3 << 20))
        jobs = [submit(on, number) for number, on in enumerate(sides)]
        refused = [submit(on, "never", "wrong") for on in sides]
        for number, job in enumerate(jobs):
            job.succeeds()
            assert s3.get(f"{number}/made") == data
        assert [job.wait()["HoldReasonCode"] for job in refused] == [13, 13]
        assert "403" in refused[1].wait()["HoldReason"]
        assert "X-Amz" not in str(refused[1].ad()) + sides[1].log_text()

        s3.put("in", b"new")
        submit(sides[1], "odd", script="cp in 'a b+c#d?e%41ü'; touch empty").succeeds()
        assert s3.get("odd/" + urllib.parse.quote("a b+c#d?e%41ü")) == b"new"
        assert s3.curl("/odd/empty").returncode == 0


def test_gs_is_signed_both_ways(pool):
    """The access point names Google's host, so a plugin of the test's takes the URLs."""
    notes = pool.new_folder()
    start(
        pool, FILETRANSFER_PLUGINS=pool.new_folder({"p": NOTING_PLUGIN.replace("@FOLDER@", str(notes))}) / "p"
    )
    job = pool.submit(
        script="mv in made", files=grid.S3.FILES, transfer_input_files="gs://bucket/in",
        transfer_output_remaps='"made = gs://bucket/made"',
        gs_access_key_id_file="id", gs_secret_access_key_file="secret",
    )  # fmt: skip
    job.succeeds()
    signed = re.findall(r"https://\S+/(in|made)\?\S+X-Amz-Signature=(\w+)", (notes / "asked").read_text())
    assert [name for name, _ in signed] == ["in", "made"]
    told = str(job.history()) + (condor.pool_folder() / "log/epochs").read_text()
    assert not any(signature in told for _, signature in signed)
