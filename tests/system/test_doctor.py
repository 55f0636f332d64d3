"""`agent doctor` names each fault and its remedy. tests/pool has its talks with a real collector."""

import base64
import json
import os
import re
import socket

import pytest

from tests.system.local_daemon import pool_knobs, serving, unused_port, use_own_folders

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root has a service account")
SIGNATURE = base64.urlsafe_b64encode(b"s" * 32).decode().rstrip("=")


def diagnose(runner, *args, status):
    """The text of each verdict and subject, such as "FAIL port"."""
    found = {}
    for verdict, subject, text in re.findall(
        r"^(\w+) +(\w+) +(.*\n(?: .*\n)*)", runner("doctor", *args, status=status).stdout, re.M
    ):
        found[f"{verdict} {subject}"] = found.get(f"{verdict} {subject}", "") + text
    return found


def write_token(runner, **claims):
    parts = {"alg": "HS256", "kid": "POOL"}, {"iss": "cm", "sub": "condor@cm", **claims}
    body = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts]
    path = runner.folder / "tokens.d/pool"
    path.parent.mkdir(exist_ok=True)
    path.write_text(".".join([*body, SIGNATURE]) + "\n")
    path.chmod(0o600)
    return path


def test_a_sound_host_has_no_fault_and_nothing_is_made(runner):
    use_own_folders(runner)
    found = diagnose(runner, status=0)
    assert {"ok config", "ok account", "ok EXECUTE", "ok LOG", "ok SPOOL", "ok RUN"} <= found.keys()
    assert "agent serve" in found["warn daemon"]
    assert "CONDOR_HOST" in found["warn pool"]
    assert [path.name for path in runner.folder.iterdir()] == ["agent.conf"]


@pytest.mark.parametrize(
    "knob, status, finding, words",
    [
        ("NUM_CPUS=(", 1, "FAIL config", "agent config --check"),
        ("CGROUP_MEMORY_LIMIT_POLICY=custom", 1, "FAIL config", "CGROUP_MEMORY_LIMIT_POLICY"),
        ("NAMED_CHROOT=a=/", 0, "warn config", "agent config --check"),
        ("NUM_CPU=1", 0, "warn config", "agent config --check"),
        ("BASE_CGROUP=", 0, "warn enforcement", "Remove the empty BASE_CGROUP"),
        ("EXECUTE=/dev/null/execute", 1, "FAIL EXECUTE", "/dev/null is not a folder"),
        pytest.param("CONDOR_IDS=0.0", 1, "FAIL", "CONDOR_IDS", marks=needs_root),
    ],
)
def test_a_fault_of_the_host_comes_with_its_remedy(runner, knob, status, finding, words):
    use_own_folders(runner)
    found = diagnose(runner, "-D", knob, status=status)
    assert any(key.startswith(finding) and words in text for key, text in found.items()), found


def test_a_missing_token_a_taken_port_and_a_silent_collector(runner):
    with unused_port() as collector, socket.create_server(("127.0.0.1", 0)) as rival:
        use_own_folders(runner, pool_knobs(runner, collector))
        found = diagnose(runner, "-D", f"SHARED_PORT_PORT={rival.getsockname()[1]}", status=1)
    assert "condor_token_create" in found["FAIL token"]
    assert "If HTCondor" in found["FAIL port"]
    assert "firewall" in found["FAIL collector"]


def test_tokens_are_described_but_never_shown(runner):
    with unused_port() as collector:
        use_own_folders(runner, pool_knobs(runner, collector))
        write_token(runner)
        good = diagnose(runner, status=1)
        write_token(runner, exp=1000).chmod(0o644)
        bad = diagnose(runner, status=1)
    assert "condor@cm, issued by cm" in good["ok token"]
    assert "has expired" in bad["warn token"]
    assert "chmod 600" in bad["warn token"]
    assert "FAIL token" in bad
    assert SIGNATURE not in str([good, bad])


def test_the_daemons_own_port_is_no_fault(runner):
    with unused_port() as collector, serving(runner, pool_knobs(runner, collector)):
        found = diagnose(runner, status=1)
    assert "ok daemon" in found
    assert "the daemon listens at 127.0.0.1:" in found["ok port"]
