"""How concurrent `agent run` commands share the machine without a daemon."""

import os
import signal

import pytest

from tests.support import BINARY, wait_until
from tests.system.local_jobs import CPUS, is_alive, job_cgroups, needs_two_cpus, parent_of

pytestmark = needs_two_cpus


@pytest.fixture(autouse=True)
def two_cpus():
    """Makes every machine a small one."""
    os.sched_setaffinity(0, sorted(CPUS)[:2])
    yield
    os.sched_setaffinity(0, CPUS)


def queue(runner, *args):
    run = runner.spawn(*args)
    assert "waiting" in run.stderr.readline()
    return run


def test_two_jobs_get_different_cpus_and_a_third_is_refused(any_runner):
    first, second = any_runner.hold(), any_runner.hold()
    assert first.cpus().isdisjoint(second.cpus())
    assert "needs 1 CPU, 0 are free" in any_runner.run("--no-wait", "true", status=125).stderr
    first.end()
    assert any_runner.allowed_cpus("--no-wait").isdisjoint(second.cpus())


def test_a_crowd_never_shares_a_cpu(runner):
    script = "mkdir cpu$AGENT_CPU_LIST && sleep 0.02 && rmdir cpu$AGENT_CPU_LIST"
    runs = [runner.spawn("-D", "REBALANCE_CPUS=false", "sh", "-c", script) for _ in range(24)]
    assert [run.wait(120) for run in runs] == [0] * len(runs)
    assert sorted(path.name for path in runner.folder.glob("run/*/*")) == ["ledger", "lock"]


def test_runs_start_in_order_and_a_small_one_does_not_overtake(runner):
    holder = runner.hold()
    runs = [queue(runner, "--cpus", n, "sh", "-c", f"echo {i} >>order") for i, n in enumerate([2, 1, 2, 2])]
    assert "earlier run" in runner.run("--no-wait", "true", status=125).stderr
    holder.end()
    assert [run.wait(60) for run in runs] == [0] * 4
    assert (runner.folder / "order").read_text().split() == ["0", "1", "2", "3"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_waiter_that_is_ended_lets_the_next_one_pass(runner, number, status):
    runner.hold()
    wide, narrow = queue(runner, "--cpus", 2, "true"), queue(runner, "true")
    wide.send_signal(number)
    assert (wide.wait(60), narrow.wait(60)) == (status, 0)


@pytest.mark.parametrize("victims", ["run", "watcher", "both", "group"])
def test_sigkill_leaves_no_process_cgroup_or_reservation(any_runner, victims):
    job = any_runner.hold(
        "--cpus", 2, script="setsid sh -c 'echo $$; exec sleep 600' & exec cat", start_new_session=True
    )
    escaped, groups, watcher = int(job.run.stdout.readline()), job_cgroups(job.pid), parent_of(job.pid)
    # A killed process loses its memory before its state shows that it has ended.
    waiter = queue(any_runner, "--cpus", 2, "sh", "-c", f"! grep -qs ^VmSize /proc/{escaped}/status")
    if victims == "both":
        os.kill(watcher, signal.SIGSTOP)
    targets = {
        "run": [job.run.pid],
        "watcher": [watcher],
        "both": [job.run.pid, watcher],
        "group": [-job.run.pid],
    }
    for pid in targets[victims]:
        os.kill(pid, signal.SIGKILL)
    assert waiter.wait(60) == 0
    assert job.run.wait(60) == (125 if victims == "watcher" else -9)
    wait_until(lambda: not is_alive(job.pid) and not is_alive(escaped), "the job to be gone")
    assert not any(group.exists() for group in groups)


def test_a_stopped_run_keeps_its_cpus_only_while_its_job_lives(runner):
    job = runner.hold("--cpus", 2)
    job.run.send_signal(signal.SIGSTOP)
    waiter = queue(runner, "true")
    job.run.stdin.close()
    assert waiter.wait(60) == 0


def test_memory_is_reserved_too(runner):
    runner.config.write_text("MEMORY = 1000\n")
    holder = runner.hold("--memory", "800M")
    runner.run("--no-wait", "true")
    waiter = queue(runner, "--memory", "300M", "true")
    holder.end()
    assert waiter.wait(60) == 0


def test_runs_with_different_affinities_respect_each_other(any_runner):
    low, high = sorted(CPUS)[:2]

    def on(cpu):
        return {"preexec_fn": lambda: os.sched_setaffinity(0, {cpu})}

    assert any_runner.hold(**on(low)).cpus() == {low}
    any_runner.run("--no-wait", "true", status=125, **on(low))
    assert any_runner.allowed_cpus("--no-wait", **on(high)) == {high}
    assert any_runner.hold().cpus() == {high}
    any_runner.run("--no-wait", "true", status=125, **on(high))


def test_only_num_cpus_above_the_hardware_shares_and_then_evenly(runner):
    runner.config.write_text("NUM_CPUS = 4\n")
    jobs = [runner.hold() for _ in range(4)]
    assert sorted(cpu for job in jobs for cpu in job.cpus()) == sorted(sorted(CPUS)[:2] * 2)


def test_a_run_inside_a_job_divides_that_jobs_cpus(any_runner):
    show = f"{BINARY} run --no-wait -- grep Cpus_allowed_list /proc/self/status"
    inner = f"{BINARY} run --no-wait -- sh -c 'grep Cpus_allowed_list /proc/self/status; exec cat'"
    job = any_runner.hold("--cpus", 2, script=f"mkfifo hold; {inner} <hold & exec 3>hold; read _; {show}")
    first = job.run.stdout.readline().split()[1]
    job.end()
    assert {first, job.run.stdout.readline().split()[1]} == set(map(str, sorted(CPUS)[:2]))
    nested = any_runner.run("sh", "-c", f"{show}; {BINARY} run --cpus 2 true", status=125)
    assert "needs 2 CPUs" in nested.stderr
    assert nested.stdout.startswith("Cpus_allowed_list")


def test_a_damaged_ledger_is_refused_only_while_jobs_run(runner):
    job = runner.hold()
    (ledger,) = runner.folder.glob("run/*/ledger")
    ledger.write_text("garbage")
    assert str(ledger) in runner.run("true", status=125).stderr
    job.end()
    runner.run("--cpus", 2, "--no-wait", "true")
