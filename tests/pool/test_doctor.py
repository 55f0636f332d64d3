"""`agent doctor` and `agent status` with a real collector."""

import re

from tests.support import wait_until


def test_doctor_tells_whether_the_collector_takes_the_token(pool):
    node = pool.add_agent()
    assert re.search(r"^ok +collector .*connected as condor@", node("doctor").stdout, re.M)
    assert not node.slots()
    (node.tokens / "startd").unlink()
    assert re.search(r"^FAIL +collector .*condor_token_create", node("doctor", status=1).stdout, re.M)


def test_status_and_history_show_a_pool_job(pool):
    node = pool.start_agent()
    job = pool.submit(script=f"until [ -e {pool.folder}/go ]; do sleep 0.1; done")
    row = re.compile(r"^A slot1_1 +Busy +\S+ +(\d+\.0) +\d+ .* \d\.\d/1 .*\d+M/", re.M)
    found = wait_until(lambda: row.search(node("status").stdout), "the job", interval=0.3)
    assert re.search(r"^collector .*connected as", found.string, re.M)
    (pool.folder / "go").touch()
    job.succeeds()
    wait_until(lambda: f" {found[1]} " in node("history").stdout, "the entry")
