"""The guard around a local job, with what this host can enforce. tests/vm adds cgroup v2, SMT and NUMA."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import wait_until
from tests.system.local_jobs import CPUS, NOBODY, is_alive, job_cgroups, needs_two_cpus

AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
NO_THREAD_VARIABLES = ["-D", "STARTER_NUM_THREADS_ENV_VARS=UNUSED"]
LENDING = ["-D", "LEND_IDLE_CPUS=true"]

needs_mounts = pytest.mark.skipif(
    os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0,
    reason="needs root and mount namespaces",
)


@needs_two_cpus
def test_a_job_cannot_widen_or_leave_its_cpuset(runner):
    if not runner.has_cgroups():
        pytest.skip("needs root and cgroups")
    script = f"""
        for procs in /sys/fs/cgroup/cgroup.procs /sys/fs/cgroup/cpuset/cgroup.procs; do echo $$ >$procs; done
        taskset -c {",".join(map(str, CPUS))} nproc
    """
    flags = ["-D", "REBALANCE_CPUS=false", *NO_THREAD_VARIABLES]
    assert runner.run(*flags, "--", *AS_NOBODY, "sh", "-c", script).stdout == "1\n"


@needs_two_cpus
def test_a_job_binds_within_its_slot_and_not_to_a_cpu_that_does_not_exist(any_runner):
    bind = f"import os; os.sched_setaffinity(0, {{{min(CPUS)}}}); print(len(os.sched_getaffinity(0)))"
    assert any_runner.run("--cpus", 2, sys.executable, "-c", bind).stdout == "1\n"
    absent = any_runner.run(sys.executable, "-c", "import os; os.sched_setaffinity(0, {9999})", status=1)
    assert "Invalid argument" in absent.stderr


@needs_two_cpus
def test_lent_cpus_are_taken_back_without_harm(any_runner, workload):
    job = any_runner.hold(*LENDING, script=f"OMP_PROC_BIND=true OMP_THREAD_LIMIT=4 exec {workload} openmp go")
    assert job.run.stdout.readline() == "ready\n"
    assert job.cpus() == CPUS
    other = any_runner.hold("--cpus", len(CPUS) - 1)
    assert job.cpus() == CPUS - other.cpus()
    (any_runner.folder / "go").touch()
    assert job.run.stdout.readline() == "4 threads ran\n"
    assert job.end() == 0


@needs_two_cpus
def test_every_thread_gives_back_and_regains_lent_cpus(any_runner, workload):
    job = any_runner.hold(*LENDING, script=f"exec {workload} rest 3 600")
    threads = wait_until(
        lambda: len(found := os.listdir(f"/proc/{job.pid}/task")) == 4 and found, "its threads"
    )

    def cpus_of_threads():
        return [os.sched_getaffinity(int(thread)) for thread in threads]

    other = any_runner.hold()
    assert cpus_of_threads() == [CPUS - other.cpus()] * 4
    other.end()
    wait_until(lambda: cpus_of_threads() == [CPUS] * 4, "the CPU to be lent again")


@needs_mounts
@needs_two_cpus
def test_programs_count_only_the_jobs_cpus(runner, workload):
    script = f"""
        {workload} counts; {sys.executable} -c 'import os; print(os.cpu_count())'
        grep -c ^processor /proc/cpuinfo; cat /sys/devices/system/cpu/possible
    """
    possible = subprocess.check_output(["cat", "/sys/devices/system/cpu/possible"], text=True)
    seen = runner.run(*NO_THREAD_VARIABLES, "sh", "-c", script).stdout
    assert seen == f"sysconf=1 hardware_concurrency=1 openmp=1\n1\n1\n{possible}"
    unhidden = runner.run("-D", "HIDE_OTHER_CPUS=false", "grep", "-c", "^processor", "/proc/cpuinfo")
    assert int(unhidden.stdout) == os.cpu_count()


@needs_two_cpus
def test_openblas_sizes_itself_to_the_slot(runner):
    count = "import ctypes; print(ctypes.CDLL('libopenblas.so.0').openblas_get_num_threads())"
    if subprocess.run([sys.executable, "-c", count], capture_output=True).returncode != 0:
        pytest.skip("OpenBLAS is not installed")
    assert runner.run(*NO_THREAD_VARIABLES, sys.executable, "-c", count).stdout == "1\n"


@needs_two_cpus
@pytest.mark.skipif(not shutil.which("javac"), reason="no Java compiler is installed")
def test_java_sizes_itself_to_the_slot(runner):
    (runner.folder / "Count.java").write_text("""
        class Count {
          public static void main(String[] arguments) {
            System.out.println(Runtime.getRuntime().availableProcessors());
          }
        }
    """)
    assert runner.run("java", "Count.java").stdout == "1\n"


def test_busy_threads_across_processes_are_reported_with_advice(any_runner, workload):
    ad = any_runner.report("sh", "-c", f"{workload} spin 4 5 & {workload} spin 4 5; wait")
    assert ad["Oversubscribed"] is True
    assert 4 < ad["ThreadsUsage"] < 10
    assert ad["CpusUsage"] <= 1.05
    assert ad["stderr"] == "agent: the job ran 8 busy threads on 1 CPU; request 8\n"


def test_sleeping_threads_do_not_count(runner, workload):
    ad = runner.report(workload, "rest", 16, 1)
    assert (ad["Oversubscribed"], ad["stderr"]) == (False, "")
    assert ad["ThreadsUsage"] < 2


def test_the_hold_policy_ends_an_oversubscribed_job(runner, workload):
    policy = ["-D", "OVERSUBSCRIPTION_POLICY=hold", "-D", "OVERSUBSCRIPTION_GRACE=1"]
    policy += ["-D", "OVERSUBSCRIPTION_FACTOR=4"]  # or a slow start could use up the grace with fewer threads
    ad = runner.report(*policy, workload, "spin", 5, 100, status=137)
    assert ad["HoldReason"] == "the job was ended because it ran 5 busy threads on 1 CPU; request 5"


def test_a_memory_overrun_ends_the_whole_job(any_runner, workload):
    ad = any_runner.report("--memory", "40M", "sh", "-c", f"{workload} touch 100 100; sleep 100", status=137)
    assert ad["HoldReasonCode"] == 34
    assert 40 <= ad["MemoryUsage"] <= 110
    assert "memory limit of 40 MiB" in ad["stderr"]


def test_the_peak_of_a_short_job_is_known(any_runner, workload):
    assert 58 <= any_runner.report(workload, "touch", 60, 0)["MemoryUsage"] <= 70


def test_file_cache_is_not_memory_use(any_runner):
    if subprocess.check_output(["stat", "-f", "-c", "%T", any_runner.folder], text=True) == "tmpfs\n":
        pytest.skip("files in the temporary folder are memory")
    ad = any_runner.report(
        "--memory", "60M", "dd", "if=/dev/zero", "of=big", "bs=1M", "count=100", "conv=fsync"
    )
    assert ad["MemoryUsage"] < 30


def test_without_a_hard_policy_memory_is_not_limited(runner, workload):
    runner.run("-D", "CGROUP_MEMORY_LIMIT_POLICY=none", "--memory", "10M", workload, "touch", 40, 0.2)


def test_nothing_survives_the_job(any_runner):
    job = any_runner.hold(script="(setsid env -i sh -c 'echo $$; exec sleep 600' &); exec cat")
    escaped, groups = int(job.run.stdout.readline()), job_cgroups(job.pid)
    assert all(group.exists() for group in groups)
    assert job.end() == 0
    assert not is_alive(escaped)
    assert not any(group.exists() for group in groups)
