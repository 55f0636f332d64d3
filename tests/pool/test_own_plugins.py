"""A transfer plugin that a job brings along is the job's own program, and is guarded like it."""

import subprocess

from tests.pool.parity_cases import NOTE_PLUGIN
from tests.support import cpu_list, wait_until

SHOW_CPUS = "sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status"


def submit_with_plugin(pool, first_steps, script="true", **commands):
    plugin = NOTE_PLUGIN.replace("\n", f"\n{first_steps}\n", 1)
    return pool.submit(
        script=script,
        files={"plugin": plugin},
        transfer_plugins="note = plugin",
        transfer_input_files="note://x/hello",
        **commands,
    )


def test_it_cannot_leave_the_slots_cpus_or_outlast_its_transfer(pool):
    pool.start_agent()
    seen = pool.new_folder() / "seen"
    job = submit_with_plugin(
        pool,
        f"taskset -pc 0-1023 $$ >/dev/null; {SHOW_CPUS} >>{seen}; setsid sleep 6002 <&- >&- 2>&- &",
        script="echo $AGENT_CPU_LIST; ! pgrep -fx 'sleep 6002' && touch made",
        transfer_output_remaps='"made = note://x/made"',
    )
    own = job.succeeds().strip()
    assert len(cpu_list(own)) == 1
    assert seen.read_text().split() == [own, own]
    wait_until(lambda: subprocess.run(["pgrep", "-fx", "sleep 6002"]).returncode == 1, "the leftover to end")


def test_one_that_takes_more_than_the_slots_memory_holds_its_job(pool):
    pool.start_agent()
    job = submit_with_plugin(pool, "exec dd if=/dev/zero of=/dev/null bs=400M count=1", request_memory=128)
    end = job.wait()
    assert end["HoldReasonCode"] == 13
    assert "signal 9" in end["HoldReason"]
