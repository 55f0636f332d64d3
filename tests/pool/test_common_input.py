"""transfer_common_input, with a scripted access point."""

import json
import os
import re

from tests.pool import faults, scripted
from tests.pool.scripted import Schedd, Shadow, text_of
from tests.support import wait_until

COMMON = {"CommonInputFiles": '"tool, data"'}
FIRST = {
    "tool": (0o555, b"#!/bin/sh\necho ran\n"),
    "data": (0o750, None),
    "data/empty": (0o600, b""),
    "data/large": (0o444, os.urandom(300_001)),
    "data/small": (0o640, b"small\n"),
}
SECOND = {"more": (0o644, b"more\n")}


def stage(schedd, claim, catalogs):
    """Gives the shadow, which stays, and the claim that it is to offer to its schedd."""
    answer = schedd.make_data_slot(claim)
    assert (text_of(answer, "Result"), text_of(answer, "ClaimId")) == ("Success", claim)
    shadow = Shadow(schedd, claim, stages=True)
    assert " 25.2.0 " in text_of(shadow.starter, "CondorVersion")
    shadow.request()
    for number, (name, files) in enumerate(catalogs.items()):
        shadow.guide("StageCommonFiles", Name=f'"{name}"', **schedd.transfers)
        if number == 0:
            shadow.give_session()
        assert b"Result = 0" in shadow.send_files(files)
        outcome = shadow.request()
        assert b"Result = true" in outcome and text_of(outcome, "StagingDir")
    shadow.guide("ColorSlot", ColorAd="[ CommonCatalogsAd = [ CondorVersion = 1 ] ]")
    outcome = shadow.request()
    shadow.guide("RetryReqest", RetryDelay=300)
    wanted = ("Result", "SlotAd.Cpus", "SlotAd.PartitionableSlot", "SplitClaimId")
    *values, split = scripted.as_htcondor_reads(outcome, *wanted)
    assert values == ["True", "2", "True"] and text_of(outcome, "StartdIpAddr")
    return shadow, split


def maps(shadow, name):
    shadow.guide("MapCommonFiles", Name=f'"{name}"', StagingDir='""')
    return b"Result = true" in shadow.request()


def packs(node):
    return [path for path in faults.descriptors(faults.daemon_pid(node)) if path.endswith("large (deleted)")]


def test_common_input_comes_once_and_each_job_gets_its_copy(pool):
    node = pool.start_agent(NUM_CPUS=2)
    schedd, claim = Schedd(node, **COMMON), scripted.offer_of(node)
    slot, _ = schedd.claim(claim)
    assert " 25.2.0 " in text_of(slot, "CondorVersion") and b"HasCommonFilesTransfer = 2" in slot
    staging, split = stage(schedd, claim, {"first": FIRST, "second": SECOND})
    assert len(json.loads(node("status", "--json").stdout)) == 1 and len(packs(node)) == 1
    wait_until(lambda: not node.sandboxes(), "the sandbox to go")

    _, leftovers = schedd.claim(split)
    seen = pool.new_folder()
    for number in range(2):
        shadow = Shadow(schedd, split)
        shadow.request()
        assert maps(shadow, "first") and maps(shadow, "second")
        shadow.guide("CarryOn")
        spoil = "chmod 600 data/large; echo spoilt | dd of=data/large conv=notrunc"
        assert (
            shadow.run(f"./tool; mkdir {seen}/{number}; cp -a tool data more {seen}/{number}; {spoil}") == 0
        )
        copies = (seen / str(number)).rglob("*")
        assert {
            str(path.relative_to(seen / str(number))): (
                path.stat().st_mode & 0o777,
                None if path.is_dir() else path.read_bytes(),
            )
            for path in copies
        } == FIRST | SECOND

    stranger = Schedd(node, user="colleague", **COMMON)
    stranger.claim(leftovers)
    shadow = Shadow(stranger, leftovers)
    shadow.request()
    assert not maps(shadow, "first")
    shadow.abort()

    schedd.release(claim)
    staging.end()
    assert not packs(node) and node.log.read_text().count("started as") == 2
    shadow = Shadow(schedd, split)
    shadow.request()
    assert not maps(shadow, "first")


def test_common_input_goes_with_its_shadow(pool):
    node = pool.start_agent(NUM_CPUS=2)
    schedd, claim = Schedd(node, **COMMON), scripted.offer_of(node)
    schedd.claim(claim)
    staging, _ = stage(schedd, claim, {"first": FIRST})
    staging.link.__exit__()
    wait_until(lambda: not packs(node), "the files to go")
    wait_until(lambda: not list((node.run / "claims").glob("data-*")), "the record to go")
    assert text_of(schedd.make_data_slot(claim), "Result") == "Failure"


def test_after_a_restart_the_staging_shadow_can_learn_that_its_claim_has_ended(pool):
    node = pool.start_agent(NUM_CPUS=2)
    schedd, claim = Schedd(node, **COMMON), scripted.offer_of(node)
    schedd.claim(claim)
    staging, _ = stage(schedd, claim, {"first": FIRST})
    assert re.findall(rb"HasReconnect = (\w+)", staging.starter)[-1] == b"false"
    with faults.daemon_killed(node):
        pass
    assert text_of(schedd.make_data_slot(claim), "Result") == "Failure"
    assert not list((node.run / "claims").glob("data-*"))


def test_a_failure_to_stage_is_the_shadows_to_judge_and_starts_no_job(pool):
    node = pool.start_agent(NUM_CPUS=2)
    schedd, claim = Schedd(node, **COMMON), scripted.offer_of(node)
    schedd.claim(claim)
    shadow = Shadow(schedd, claim, stages=True)
    shadow.request()
    shadow.guide("StageCommonFiles", Name='"first"', **schedd.transfers)
    shadow.give_session()
    assert b"Result = -1" in shadow.send_files({"../outside": (0o644, b"x")})
    assert b"Result = false" in shadow.request()
    shadow.guide("CarryOn")
    assert b"CarryOn" in shadow.serve_until(scripted.FAILURE)
    assert "started as" not in node.log_text()


def test_an_older_access_point_is_left_to_send_it_with_each_job(pool):
    node = pool.start_agent(NUM_CPUS=2)
    schedd, claim = Schedd(node, "25.13.1", **COMMON), scripted.offer_of(node)
    assert " 25.0.0 " in text_of(schedd.claim(claim)[0], "CondorVersion")
    shadow = Shadow(schedd, claim)
    assert " 25.0.0 " in text_of(shadow.starter, "CondorVersion")
    assert shadow.run("true") == 0
