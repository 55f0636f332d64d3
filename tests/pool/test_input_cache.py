"""HTTP inputs that one owner fetches again and again."""

import contextlib
import hashlib
import json
import os
import signal
import subprocess
import threading
import time
import uuid
from email.utils import formatdate

import pytest

from tests.pool import condor, faults, grid
from tests.pool.depot import Depot, Item, moved_to
from tests.support import wait_until

ROOMY = {"NUM_CPUS": 16, "MEMORY": 4096}


@pytest.fixture(scope="module")
def node(module_pool):
    """All its jobs run as nobody."""
    return module_pool.start_agent(**ROOMY, UID_DOMAIN="elsewhere")


@pytest.fixture(scope="module")
def depots():
    """Each keeps its port, or the cache would take a later one for it."""
    with contextlib.ExitStack() as servers:
        yield servers


@pytest.fixture
def depot(depots):
    return depots.enter_context(Depot())


def fetch(pool, node, url, script="cat f", **options):
    return pool.submit(on=node, script=script, transfer_input_files=url, **options)


def clerks():
    return [pid for pid, _, words in condor.processes() if words[0].startswith("startd-cache")]


def figures(node):
    slot = json.loads(node("status", "--json").stdout)[0]
    return [slot.get(name) for name in ("FileCacheBytes", "InputCacheHits", "InputCacheMisses")]


def test_jobs_that_come_together_share_one_download_and_get_copies(pool, depot):
    node = pool.start_agent(**ROOMY)
    for number, body in enumerate([os.urandom(2 << 20), os.urandom(3 << 20)]):
        depot.requests.clear()
        depot.items["/f"] = item = Item(body, gate=threading.Event())
        script = "sha1sum <f; stat -c '%a %h %U' f; echo spoilt | dd of=f conv=notrunc status=none"
        jobs = pool.submit_many(
            4,
            script=script,
            transfer_input_files=f"{depot.url}/f",
            output="out$(Process)",
            transfer_output_files='""',
        )
        wait_until(lambda: len(clerks()) == 4 and depot.requests, "all jobs to want it")
        item.gate.set()
        for proc, job in enumerate(jobs):
            job.succeeds()
            assert job.read(f"out{proc}") == f"{hashlib.sha1(body).hexdigest()}  -\n644 1 submitter\n"
        assert depot.statuses("/f") == [200, 304, 304, 304]
        expected = [len(body), 3 + 3 * number, 1 + number]
        wait_until(lambda expected=expected: figures(node) == expected, "the figures", interval=0.2)
    assert "cache: 3 MiB; 6 hits, 2 downloads" in node("status").stdout.replace(".0 MiB", " MiB")
    metrics = node("metrics").stdout.splitlines()
    assert {"startd_agent_cache_bytes 3145728", "startd_agent_input_cache_hits_total 6"} <= set(metrics)
    assert not clerks()


def test_another_job_takes_over_from_one_that_is_removed(module_pool, node, depot):
    depot.items["/f"] = item = Item(b"data", gate=threading.Event())
    first = fetch(module_pool, node, f"{depot.url}/f")
    wait_until(lambda: depot.requests, "the download")
    others = [fetch(module_pool, node, f"{depot.url}/f") for _ in range(2)]
    wait_until(lambda: len(clerks()) == 3, "the others to wait")
    first.command("condor_rm")
    wait_until(lambda: len(depot.requests) == 2, "the next download")
    item.gate.set()
    assert [job.succeeds() for job in others] == ["data"] * 2
    assert depot.statuses("/f") == [200, 200, 304]


def test_what_cannot_be_validated_is_fetched_each_time(module_pool, node, depot):
    """Each file changes, while its server says all that it said before."""
    cases = {
        "weak": {"ETag": 'W/"1"'},
        "dated": {"ETag": None, "Last-Modified": "Thu, 01 Jan 2015 00:00:00 GMT"},
        "reproducible": {"ETag": '"1-3"', "Last-Modified": "Thu, 01 Jan 1970 00:00:01 GMT"},
        "personal": {"ETag": '"1"', "Vary": "Authorization"},
        "fleeting": {"ETag": '"1"', "Cache-Control": "no-store"},
        "endless": {"ETag": '"1"', "Content-Length": None},
    }
    names = [*cases, "latest", "deaf"]
    for text in ("old", "new"):
        depot.items |= {f"/{name}": Item(text.encode(), headers) for name, headers in cases.items()}
        depot.items |= {"/latest": moved_to(f"/{text}"), f"/{text}": Item(text.encode(), {"ETag": '"1"'})}
        depot.items["/deaf"] = Item(text.encode(), {"ETag": '"1"'}, heeds_conditions=False)
        urls = ",".join(f"{depot.url}/{name}" for name in names)
        assert fetch(module_pool, node, urls, f"cat {' '.join(names)}").succeeds() == text * len(names)


@pytest.mark.parametrize(("size", "changed", "samples"), [(3, 1, 1), (1 << 20, 0, 2), (1 << 20, -1, 2)])
def test_a_file_swapped_for_one_of_the_same_time_and_size_is_noticed(
    module_pool, node, depot, size, changed, samples
):
    as_nginx = {
        "ETag": f'"40000000-{size:x}"',
        "Last-Modified": formatdate(2**30, usegmt=True),
        "Accept-Ranges": "bytes",
    }
    old = os.urandom(size)
    new = bytearray(old)
    new[changed] ^= 1
    for body in (old, old, new):
        depot.items["/f"] = Item(body, as_nginx)
        assert (
            fetch(module_pool, node, f"{depot.url}/f", "sha1sum f").succeeds()[:40]
            == hashlib.sha1(body).hexdigest()
        )
    assert depot.statuses("/f")[: 3 + samples] == [200, 304, *[206] * samples, 304]


def test_one_refused_sample_does_not_end_the_caching_of_a_file(module_pool, node, depot):
    headers = {
        "ETag": '"40000000-4"',
        "Last-Modified": formatdate(2**30, usegmt=True),
        "Accept-Ranges": "bytes",
    }
    for refusal in (None, 503, None):
        depot.items["/f"] = Item(b"data", headers, refuses_ranges=refusal)
        assert fetch(module_pool, node, f"{depot.url}/f", "cat f").succeeds() == "data"
    assert depot.statuses("/f") == [200, 304, 503, 200, 304, 206]


def test_no_job_waits_for_anothers_download_until_its_signature_runs_out(module_pool, node, depot):
    depot.items |= {"/f": (item := Item(b"data", gate=threading.Event())), "/g": Item(b"!")}
    first = fetch(module_pool, node, f"{depot.url}/f")
    wait_until(lambda: depot.requests, "the download")
    signed = time.strftime("X-Amz-Date=%Y%m%dT%H%M%SZ&X-Amz-Expires=20", time.gmtime())
    second = fetch(module_pool, node, f"{depot.url}/f, {depot.url}/g?{signed}", "cat f g*")
    wait_until(lambda: depot.statuses("/f") == [200, 200], "a download of its own")
    item.gate.set()
    assert (first.succeeds(), second.succeeds()) == ("data", "data!")


def fetch_together(pool, node, depot, name, item, at_once):
    """Three jobs, of which `at_once` must begin their downloads before any ends."""
    item.gate = threading.Event()
    depot.requests.clear()
    jobs = [fetch(pool, node, f"{depot.url}/{name}", f"cat {name}") for _ in range(3)]
    wait_until(lambda: len(clerks()) == 3 and depot.statuses("/f").count(200) >= at_once, "the downloads")
    item.gate.set()
    assert [job.succeeds() for job in jobs] == ["data"] * 3
    return depot.statuses("/f")


def test_no_job_waits_for_a_download_without_an_etag(module_pool, node, depot):
    depot.items["/f"] = item = Item(b"data", {"ETag": None})
    for _ in range(2):
        assert fetch_together(module_pool, node, depot, "f", item, at_once=3) == [200] * 3


def test_a_redirect_to_a_url_for_one_request_ends_the_caching(module_pool, node, depot):
    depot.items |= {"/f": (item := Item(b"data")), "/r": moved_to(lambda: f"/f?ticket={uuid.uuid4()}")}
    assert fetch_together(module_pool, node, depot, "r", item, at_once=3) == [200] * 3
    assert fetch(module_pool, node, f"{depot.url}/r", "cat r").succeeds() == "data"
    assert fetch_together(module_pool, node, depot, "r", item, at_once=3) == [200] * 3


def test_a_file_that_was_too_new_is_kept_by_the_next_job(module_pool, node, depot):
    def modified():
        return formatdate(2**32 if len(depot.requests) == 1 else 2**30, usegmt=True)

    depot.items["/f"] = item = Item(b"data", {"Last-Modified": modified})
    assert fetch_together(module_pool, node, depot, "f", item, at_once=1) == [200, 200, 304]


def test_after_two_failures_jobs_no_longer_take_turns(module_pool, node, depot):
    for _ in range(2):
        assert fetch(module_pool, node, f"{depot.url}/f").wait()["HoldReasonCode"] == 13
    depot.items["/f"] = item = Item(b"data")
    assert fetch_together(module_pool, node, depot, "f", item, at_once=3) == [200] * 3
    assert fetch(module_pool, node, f"{depot.url}/f").succeeds() == "data"
    assert depot.statuses("/f")[-1] == 304


def test_a_server_that_refuses_conditions_is_asked_without(module_pool, node, depot):
    statuses = (400, 412, 501)
    depot.items |= {f"/{status}": Item(b"x", refuses_conditions=status) for status in statuses}
    urls = ",".join(depot.url + path for path in depot.items)
    for _ in range(3):
        assert fetch(module_pool, node, urls, "cat 400 412 501").succeeds() == "xxx"
    assert all(depot.statuses(f"/{status}") == [200, status, 200, 200] for status in statuses)


@grid.needs_services
def test_the_server_is_asked_each_time_with_the_jobs_own_token(module_pool, node, depot):
    grid.start_credd()
    depot.items["/f"] = item = Item(b"secret", token=grid.token())
    url, tokens = f"scitokens+{depot.url}/f", {"use_oauth_services": "scitokens"}
    assert fetch(module_pool, node, url, **tokens).succeeds() == "secret"
    item.token = grid.issue_new_token()
    assert fetch(module_pool, node, url, **tokens).succeeds() == "secret"
    item.token = "revoked"
    assert fetch(module_pool, node, url, **tokens).wait()["HoldReasonCode"] == 13
    assert depot.statuses("/f") == [200, 304, 403, 403]


@grid.needs_services
def test_an_s3_object_is_known_again_under_a_new_signature(pool):
    node = pool.add_agent().serve(env={"X509_CERT_DIR": str(grid.authority())})
    keys = {"files": grid.S3.FILES, "aws_access_key_id_file": "id", "aws_secret_access_key_file": "secret"}
    with grid.s3_server() as s3:
        for text in ("one", "two"):
            s3.put("f", text.encode())
            for _ in range(2):
                assert fetch(pool, node, f"s3://{grid.S3.HOST}/bucket/f", **keys).succeeds() == text
    assert figures(node)[1:] == [2, 2]


def test_owners_share_nothing_and_no_job_reaches_the_store(module_pool, node, depot):
    depot.items["/f"] = Item(b"data")
    store = node.execute / ".startd-cache"
    script = f"cat f; find {store} /proc/*/root{store} /proc/*/fd/* -name data 2>/dev/null; true"
    for user in ("submitter", "colleague", "submitter"):
        assert fetch(module_pool, node, f"{depot.url}/f?hidden", script, user=user).succeeds() == "data"
    assert depot.statuses("/f") == [200, 200, 304]
    assert "If-None-Match" not in depot.requests[1].headers
    found = subprocess.run(["find", store, "-type", "f", "-readable"], user="nobody", capture_output=True)
    assert found.stdout.decode().split() == [f"{store}/bytes"]
    assert not any(b"hidden" in path.read_bytes() for path in store.rglob("*") if path.is_file())


def test_the_cache_keeps_to_its_size_and_outlives_the_agent(pool, depot):
    node = pool.start_agent(**ROOMY, FILE_CACHE_SIZE=5)
    depot.items |= {
        f"/{name}": Item(bytes(size << 20)) for name, size in zip("abcd", (2, 2, 2, 6), strict=True)
    }
    for names in ("ab", "a", "cd"):
        fetch(pool, node, ",".join(f"{depot.url}/{name}" for name in names), "true").succeeds()
    with faults.agent_stopped(node, signal.SIGTERM):
        pass
    for names in ("acd", "b"):
        fetch(pool, node, ",".join(f"{depot.url}/{name}" for name in names), "true").succeeds()
    seen = [depot.statuses(f"/{name}") for name in "abcd"]
    assert seen == [[200, 304, 304], [200, 200], [200, 304], [200, 200]]


def test_inputs_that_are_wanted_once_go_before_one_that_was_wanted_again(pool, depot):
    node = pool.start_agent(**ROOMY, FILE_CACHE_SIZE=5)
    depot.items |= {f"/{name}": Item(bytes(2 << 20)) for name in "abcd"}
    for names in ("a", "a", "bcd", "ad"):
        fetch(pool, node, ",".join(f"{depot.url}/{name}" for name in names), "true").succeeds()
    assert (depot.statuses("/a"), depot.statuses("/d")) == ([200, 304, 304], [200, 304])


def test_an_agent_without_root_keeps_nothing(pool, depot):
    node = pool.add_agent()
    subprocess.run(["chown", "-R", "slotuser:", node.folder], check=True)
    node.serve(user="slotuser", group="slotuser", extra_groups=[])
    depot.items["/f"] = Item(b"data")
    for _ in range(2):
        assert fetch(pool, node, f"{depot.url}/f").succeeds() == "data"
    assert depot.statuses("/f") == [200, 200] and not (node.execute / ".startd-cache").exists()
