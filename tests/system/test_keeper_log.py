"""What the keeper and its helpers have to say is in the daemon's log."""

import re

from tests.support import wait_until
from tests.system.local_daemon import serving


def test_a_line_of_the_sweeper_is_in_the_log(runner):
    # The record of a dead job, whose cgroup is a folder that cannot be removed.
    group = runner.folder / "startd-job-stuck"
    (group / "in-the-way").mkdir(parents=True)
    jobs = runner.folder / "run/jobs"
    jobs.mkdir(parents=True)
    (jobs / "stuck.job").write_text(f"cgroup {len(str(group))}\n{group}\nversion 1\n1\n")
    log = runner.folder / "log/AgentLog"
    with serving(runner):
        line = r"(?m)^[-\d]+ [:\d]+ warning: cannot clean up after job stuck"
        wait_until(lambda: re.search(line, log.read_text()), "the sweeper's line")
