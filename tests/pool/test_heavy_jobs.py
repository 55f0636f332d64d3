"""One job's size or mischief holds up no other: large ads, large input, a locked sandbox."""

import errno
import os
import signal
import subprocess

from tests.support import wait_until


def hold_of(job):
    event = job.wait()
    return event.get("HoldReasonCode"), event.get("HoldReasonSubCode")


def quoted_list(names):
    return '"' + ",".join(names) + '"'


def agent_with_small_disk(pool):
    node = pool.add_agent()
    node.execute.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m,mode=755", "small", node.execute], check=True)
    return node


def test_input_larger_than_the_disk_holds_its_job_alone(pool):
    node = agent_with_small_disk(pool).serve()
    web = pool.web_server({"big": bytes(20 << 20)})
    many = {f"d/{number}": bytes(1 << 20) for number in range(20)}
    for files, names in (({"big": bytes(20 << 20)}, "big"), (many, "d"), ({}, f"{web.url}/big")):
        job = pool.submit(script="true", files=files, transfer_input_files=names)
        assert hold_of(job) == (13, errno.ENOSPC)
        assert "raise request_disk from 1 MiB" in job.wait()["HoldReason"]
        wait_until(lambda: not node.sandboxes(), "the sandbox to go")
    assert pool.submit(script="echo fine").succeeds() == "fine\n"


def test_a_disk_that_others_have_filled_sends_the_job_to_another_node(pool):
    small = agent_with_small_disk(pool)
    (small.execute / ".filler").write_bytes(bytes(12 << 20))
    small.serve()
    # It is matched for the space that is free, and fetches its input once that has gone.
    plugin = '#!/bin/sh\nhead -c 3M /dev/zero >big && echo "[ TransferSuccess = true ]" >"$4"\n'
    gate = pool.new_folder()
    waiting = plugin.replace("\n", f"\ntouch {gate}/up; until [ -e {gate}/go ]; do sleep 0.1; done\n", 1)
    job = pool.submit(
        script="wc -c <big",
        files={"plugin": waiting},
        transfer_plugins="x = plugin",
        transfer_input_files="x://h/big",
        request_disk="3M",
    )
    wait_until((gate / "up").exists, "the transfer to begin")
    (small.execute / ".more").write_bytes(bytes(2 << 20))
    (gate / "go").touch()
    small.wait_for_log("No space left on device")
    pool.start_agent()
    assert job.succeeds() == f"{3 << 20}\n"


def test_a_plugin_that_kills_its_worker_does_not_go_round_for_ever(pool):
    pool.start_agent()
    job = pool.submit(
        script="true",
        files={"plugin": "#!/bin/sh\nkill -KILL $PPID\n"},
        transfer_plugins="x = plugin",
        transfer_input_files="x://h/f",
    )
    # Each of its ten starts takes a negotiation and a trial job.
    assert "ended without a result" in job.wait(180)["HoldReason"]


def test_a_job_that_locks_its_sandbox_gets_its_output_or_a_reason(pool):
    pool.start_agent()
    returned = [pool.submit(script=f"echo 1 >r; chmod {how} .; true") for how in ("-R 644", "000")]
    held = [
        pool.submit(script="echo 1 >r; chmod 000 r"),
        pool.submit(script="mkdir d; echo 1 >d/r; chmod 644 d .", transfer_output_files="d"),
    ]
    for job in returned:
        job.succeeds()
        assert job.read("r") == "1\n"
    assert [hold_of(job) for job in held] == [(12, errno.EACCES)] * 2
    assert "/d: Permission denied" in held[1].wait()["HoldReason"]


def test_long_lists_of_files_work_and_outlast_a_restart(pool):
    count = int(os.environ.get("LISTED_FILES", 5_000))
    node = pool.start_agent()
    # In a folder, since the shadow of 23.9.6 hangs once the names at the top of the sandbox exceed 64 KiB.
    names = [f"d/{number:0250}" for number in range(count)]
    gate = pool.new_folder()
    job = pool.submit(
        script=f"touch {gate}/up; until [ -e {gate}/go ]; do sleep 0.1; done; mv d od",
        files=dict.fromkeys(names, ""),
        request_disk="1G",
        preserve_relative_paths=True,
        # condor_submit takes quadratic time over its own commands for these.
        **{
            "My.TransferInput": quoted_list(names),
            "My.TransferOutput": quoted_list(f"o{name}" for name in names),
        },
    )
    job.wait_for("Execute", timeout=300)
    node.stop(signal.SIGTERM)
    node.serve()
    (gate / "go").touch()
    job.succeeds(300)
    assert len(job.events("Execute")) == 1
    assert len(list(job.folder.glob("od/*"))) == count


def test_a_job_past_a_limit_on_ads_is_held_and_the_next_one_runs(pool):
    pool.start_agent()
    terms = {f"My.List{number}": "{" + "1," * 100_000 + "1}" for number in range(3)}
    jobs = [
        pool.submit(script="true", **terms),
        pool.submit(script="true", environment="A=" + "x" * (7 << 20)),
    ]
    assert pool.submit(script="echo fine").succeeds() == "fine\n"
    assert [hold_of(job) for job in jobs] == [(6, errno.E2BIG)] * 2
    assert "see the attribute List" in jobs[0].wait()["HoldReason"]
