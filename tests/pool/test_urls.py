"""URLs over bad connections, each scheme that needs no set-up, and what plugins get and give."""

import errno
import ssl
import subprocess

import pytest

from tests.pool import condor
from tests.pool.unreliable import BODY, PIECE, Ftp, Web
from tests.support import wait_until

# Keeps its request and its environment in the job's sandbox, and makes each file.
TELLING_PLUGIN = r"""#!/bin/sh
if [ "$1" = -classad ]; then
  printf '%s\n' 'SupportedMethods = "@METHODS@"' 'MultipleFileSupport = true' 'ProtocolVersion = @VERSION@' \
    'StartdAttrs = "DepotVersion, Cpus"' 'DepotVersion = "7.1"' 'Cpus = 999' 'a line of noise'
  exit
fi
grep -q /slow "$2" && exec sleep 600
grep -q /broken "$2" && exit 1
cat "$2" >request; env >variables
sed -n 's/.*LocalFileName = "\([^"]*\)".*/\1/p' "$2" | while read -r file; do
  echo fetched >"$file"
  echo '[ TransferSuccess = true; TransferProtocol = "depot"; TransferTotalBytes = 5000000000;
          DeveloperData = [ Mark = "from the depot" ] ]'
done >"$4"
"""


def telling_plugin(methods, version=2):
    return TELLING_PLUGIN.replace("@METHODS@", methods).replace("@VERSION@", str(version))


def closed_afterwards(server):
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def web():
    yield from closed_afterwards(Web().start())


@pytest.fixture(scope="module")
def ftp():
    yield from closed_afterwards(Ftp())


@pytest.fixture(scope="module")
def authority(module_pool):
    """A folder for X509_CERT_DIR, with the certificate of 127.0.0.1."""
    folder = module_pool.new_folder()
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out own.pem -subj /CN=test"
    )
    for command in (f"{request} -addext subjectAltName=IP:127.0.0.1", "rehash ."):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def secure_web(authority):
    server = Web()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority / "own.pem", authority / "key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    yield from closed_afterwards(server.start())


@pytest.fixture(scope="module")
def node(module_pool, authority):
    agent = module_pool.add_agent(NUM_CPUS=16)
    return agent.serve(env={"X509_CERT_DIR": str(authority)})


def hold_of(job):
    event = job.wait()
    return event.get("HoldReasonCode"), event.get("HoldReasonSubCode")


def fetch(pool, url, **commands):
    return pool.submit(script="cat f", transfer_input_files=f"{url}/f", **commands)


def test_a_bad_connection_is_tried_again_and_resumed(module_pool, node, web, ftp):
    faults = [
        "cut",
        "short-ranges",
        "no-ranges",
        "bad-range",
        "changed",
        "reset",
        "silent",
        "half-header",
        "busy",
    ]
    jobs = {fault: fetch(module_pool, f"http://{web.host}/{fault}") for fault in faults}
    jobs["ftp"] = fetch(module_pool, f"ftp://{ftp.host}")
    assert [fault for fault, job in jobs.items() if job.succeeds() != BODY.decode()] == []
    assert web.offsets["/cut/f"] == [0, *[0, PIECE, 2 * PIECE] * 2]  # it names no version
    assert web.offsets["/changed/f"] == [0, PIECE, 0]


def test_a_refused_connection_is_tried_again(module_pool, node, web):
    late = Web()
    # URLs are fetched in the order of their names.
    urls = f"http://{web.host}/fine/a, http://{late.host}/fine/b"
    job = module_pool.submit(script="cat b", transfer_input_files=urls)
    wait_until(lambda: "/fine/a" in web.offsets, "the first download")
    given_up = fetch(module_pool, f"http://{late.host}/fine", environment="CURL_MAX_RETRY_ATTEMPTS=1")
    assert hold_of(given_up) == (13, 256)
    assert "tried 2 times" in given_up.wait()["HoldReason"]
    for _ in closed_afterwards(late.start()):
        assert job.succeeds() == BODY.decode()


def test_an_answer_without_the_file_holds_the_job(module_pool, node, web):
    jobs = [fetch(module_pool, f"http://{web.host}/{status}") for status in (204, 206, 302, 304)]
    jobs.append(fetch(module_pool, f"file://{module_pool.new_folder({'f/': ''})}"))
    jobs.append(
        fetch(module_pool, f"http://{web.host}/stalled", **{"My.LowSpeedTime": 1, "My.LowSpeedLimit": 1000})
    )
    upload = module_pool.submit(script="touch a", transfer_output_remaps=f'"a = http://{web.host}/302/a"')
    assert [hold_of(job) for job in jobs] == [(13, 256)] * len(jobs)
    assert "status 302" in jobs[2].wait()["HoldReason"]
    assert "too slow" in jobs[-1].wait()["HoldReason"]
    assert hold_of(upload) == (12, 256)


def test_an_upload_loses_nothing(module_pool, node):
    shelf = module_pool.new_folder({"big": "precious\n"})
    onto_itself = module_pool.submit(script=f"ln -s {shelf}/big big", output_destination=f"file://{shelf}")
    remaps = f'"a = file://{shelf}/no/such/a; b = file://{shelf}/b"'
    one_fails = module_pool.submit(script="echo 1 >a; echo 2 >b", transfer_output_remaps=remaps)
    into_own_tmp = module_pool.submit(script="touch a", transfer_output_remaps='"a = file:///tmp/a"')
    assert onto_itself.wait()["ReturnValue"] == 0
    assert (shelf / "big").read_text() == "precious\n"
    assert hold_of(one_fails) == hold_of(into_own_tmp) == (12, 256)
    assert (shelf / "b").read_text() == "2\n"
    assert "/tmp is the job's own" in into_own_tmp.wait()["HoldReason"]


def test_a_bundle_of_the_access_point_is_not_missed(module_pool, node, secure_web):
    job = fetch(module_pool, f"https://{secure_web.host}/fine", environment="CURL_CA_BUNDLE=/no/such.pem")
    assert job.succeeds() == BODY.decode()


def test_each_scheme_works_both_ways_without_set_up(module_pool, node, web, secure_web, ftp):
    shelf = module_pool.new_folder({"f": BODY})
    places = [
        f"file://{shelf}",
        f"ftp://{ftp.host}",
        f"dav://{web.host}/reset/up",
        f"davs://{secure_web.host}/up",
    ]
    jobs = [
        module_pool.submit(
            script="mv f 'i#j %41?'",
            transfer_input_files=f"{place}/f",
            output_destination=place,
            output=None,
            error=None,
        )
        for place in places
    ]
    for job in jobs:
        job.succeeds()
    assert (shelf / "i#j %41?").read_bytes() == BODY
    assert ftp.uploads["i#j %41?"] == BODY
    assert web.uploads["/reset/up/i%23j%20%2541%3F"] == BODY
    assert secure_web.uploads["/up/i%23j%20%2541%3F"] == BODY
    assert jobs[3].history()["TransferInputStats"]["DAVSSizeBytesTotal"] == len(BODY)


def test_the_access_point_signs_s3_urls(module_pool, node, secure_web):
    def submit(source, secret_file):
        return module_pool.submit(
            script="mv f made",
            files={"id": "ID\n", "secret": "SECRET\n"},
            transfer_input_files=f"{source}://{secure_web.host}/bucket/f",
            transfer_output_remaps=f'"made = s3://{secure_web.host}/bucket/made"',
            aws_access_key_id_file="id",
            aws_secret_access_key_file="secret",
            **{"My.EC2SecretAccessKey": f'"{secret_file}"'} if secret_file else {},
        )

    signed, keyless = submit("s3", None), submit("https", "/no/such/key")
    signed.succeeds()
    [path] = [path for path in secure_web.uploads if path.startswith("/bucket/made?")]
    assert "X-Amz-Signature=" in path
    assert secure_web.uploads[path] == BODY
    assert hold_of(keyless)[0] == 12
    assert "unable to read" in keyless.wait()["HoldReason"]


def test_a_migrated_node_keeps_the_plugins_that_htcondor_installed(pool, web):
    libexec = pool.new_folder(
        {
            "condor/stash_plugin": telling_plugin("osdf,pelican", 4),
            "condor/curl_plugin": telling_plugin("http,odd"),
        }
    )
    node = pool.start_agent(LIBEXEC=libexec, NUM_CPUS=2)
    slot = node.slots()[0]
    assert slot["HasFileTransferPluginMethods"] == "dav,davs,file,ftp,gs,http,https,odd,osdf,pelican,s3"
    assert (slot["DepotVersion"], slot["Cpus"]) == ("7.1", 2)
    assert "left out" not in node.log_text()

    data = {
        "My.PluginData": "[ All = 1 ]",
        "My.osdf_PluginData": "[ Own = 2 ]",
        "My.box_PluginData": "[ No = 3 ]",
    }
    new, old = (
        fetch(pool, f"{scheme}://x", environment='"PELICAN_DEBUG=1 CURL_MARK=2 OTHER=3"',
              transfer_output_files="request, variables", **data)
        for scheme in ("osdf", "odd")
    )  # fmt: skip
    assert fetch(pool, f"http://{web.host}/fine").succeeds() == BODY.decode()
    assert new.succeeds() == old.succeeds() == "fetched\n"
    assert new.read("request").splitlines()[:2] == [
        "[ PluginData = [ All = 1 ] ]",
        '[ Protocol = "osdf"; osdf_PluginData = [ Own = 2 ] ]',
    ]
    assert 'Url = "odd://x/f"; PluginData = [ All = 1 ];' in old.read("request")
    given = {"PELICAN_DEBUG=1", "CURL_MARK=2", "OTHER=3"}
    assert given & set(new.read("variables").split()) == {"PELICAN_DEBUG=1"}
    assert given & set(old.read("variables").split()) == {"CURL_MARK=2"}
    assert new.history()["TransferInputStats"]["DEPOTSizeBytesTotal"] == 5_000_000_000
    epochs = condor.pool_folder() / "log/epochs"
    wait_until(lambda: epochs.exists() and "from the depot" in epochs.read_text(), "the plugin's results")


def test_a_scheme_needs_its_test_url_and_a_plugin_has_a_lifetime(pool, web):
    plugin = pool.new_folder({"plugin": telling_plugin("good,bad")}) / "plugin"
    node = pool.start_agent(
        FILETRANSFER_PLUGINS=plugin,
        GOOD_TEST_URL="good://x/f",
        BAD_TEST_URL="bad://x/broken",
        HTTP_TEST_URL=f"http://{web.host}/fine/f",
        DAV_TEST_URL=f"dav://{web.host}/404/f",
        MAX_FILE_TRANSFER_PLUGIN_LIFETIME=2,
    )
    slot = node.slots()[0]
    assert slot["HasFileTransferPluginMethods"] == "davs,file,ftp,good,gs,http,https,s3"
    assert slot["OfflineFileTransferPluginMethods"] == "bad,dav"
    assert "BAD_TEST_URL" in node.log_text()
    jobs = [fetch(pool, "good://x/slow"), fetch(pool, f"http://{web.host}/stalled")]
    assert [hold_of(job) for job in jobs] == [(13, errno.ETIME)] * 2
