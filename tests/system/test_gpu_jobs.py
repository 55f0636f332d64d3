"""Jobs on a node with stand-in GPUs: what they can open, what is measured, and GPUs that fail under them."""

import json
import signal
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest

from tests.support import BINARY, wait_until
from tests.system.gpu_rig import IDS, INSTANCES, NODE_OF, NODES, UUIDS, GpuRig, patience_with
from tests.system.local_daemon import serving, use_own_folders
from tests.system.local_jobs import NOBODY, is_alive, job_cgroups, parent_of

ROOMY = "NUM_CPUS = 8\n"
AMD_UUID = "GPU-b0c0cb9338716a18"
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
OTHER_DRIVERS = {name for name in NODES if name not in NODE_OF.values()}


@pytest.fixture
def rig(runner):
    return GpuRig(runner.folder).attach(runner)


@pytest.fixture
def guarded(runner):
    if not runner.has_cgroups():
        pytest.skip("needs root and cgroups")
    runner.config.write_text(ROOMY)


def hold_gpus(runner, count, script, **options):
    """Returns its GPUs, and the words of the line that the script prints."""
    job = runner.hold("--gpus", count, script=f"echo $_CONDOR_AssignedGPUs; {script}; exec cat", **options)
    return job.run.stdout.readline().strip(), job.run.stdout.readline().split()


def has_resting_meter(run):
    for child in Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split():
        with suppress(FileNotFoundError, ProcessLookupError):
            if "(startd-gpus) S" in Path(f"/proc/{child}/stat").read_text():
                return True
    return False


def slots(runner):
    return json.loads(runner("status", "--json").stdout)


def job_when(runner, attribute, condition=lambda value: True):
    def found():
        return [ad for ad in slots(runner) if attribute in ad and condition(ad[attribute])]

    return wait_until(found, attribute, interval=0.3)[0]


def test_a_job_can_open_only_its_own_gpus(runner, rig, guarded):
    script = "export CUDA_VISIBLE_DEVICES=0,1,2; " + rig.make_nodes()
    for count in 1, 2, 0:
        own, openable = hold_gpus(runner, count, script)
        assert set(openable) == {NODE_OF[gpu] for gpu in own.split(",") if count} | OTHER_DRIVERS
    open_to_all = runner.run("-D", "STARTER_HIDE_GPU_DEVICES=false", "sh", "-c", script)
    assert set(open_to_all.stdout.split()) == set(NODES)


def test_so_can_a_users_job_under_the_daemon(runner, rig, guarded):
    script = rig.make_nodes()
    with serving(runner, ROOMY):
        own, openable = hold_gpus(runner, 1, script, **AS_NOBODY)
        assert set(openable) == {NODE_OF[own]} | OTHER_DRIVERS


def test_a_job_can_open_only_its_own_mig_instance(runner, rig, guarded):
    rig.set("2.divided")
    rig.add_nvidia_files()
    rig.enclose(runner)
    script = rig.make_nodes()
    seen = dict(hold_gpus(runner, 1, script) for _ in range(4))
    shared = {"nvidiactl", "renderD128", "renderD129"}
    assert {gpu: set(nodes) - shared for gpu, nodes in seen.items()} == {
        IDS[0]: {"nvidia1"},
        IDS[1]: {"nvidia2"},
        INSTANCES[0]: {"nvidia0", "cap12", "cap13"},
        INSTANCES[1]: {"nvidia0", "cap21", "cap22"},
    }


def test_gpus_that_a_script_lists_are_guarded_without_nvidias_libraries(runner, guarded):
    rig = GpuRig(runner.folder, nvidia=False).attach(runner)
    rig.add_nvidia_files()
    rig.enclose(runner)
    rig.set(
        "inventory",
        f'DetectedGPUs = "a"\na = [ id = "a"; DeviceUuid = "{IDS[2][4:]}-1111-2222-3333-444444444444" ]',
    )
    runner.config.write_text(f"MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat {rig.folder}/inventory\n")
    assert set(hold_gpus(runner, 1, rig.make_nodes())[1]) == {"nvidia0"} | OTHER_DRIVERS


def test_a_job_gets_its_own_amd_gpu_by_the_number_that_it_has_there(runner, guarded):
    rig = GpuRig(runner.folder, nvidia=False).attach(runner)
    rig.add_amd_files()
    rig.enclose(runner)
    script = f"echo $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES $({rig.make_nodes()} | grep -o 'renderD...')"
    job = runner.hold("--gpus", 2, "--report", "use.json", script="cat; sleep 1")
    wait_until(lambda: has_resting_meter(job.run), "the meter, which starts after the job")
    assert job.end() == 0
    report = json.loads((runner.folder / "use.json").read_text())
    assert (report["GPUsAverageUsage"], report["GPUsMemoryUsage"]) == (0.5, 700)
    assert report["GPUsEnergyUsage"] > 0
    unguarded = runner.run("-D", "BASE_CGROUP=", "--gpus", 2, "sh", "-c", script).stdout.split()
    assert unguarded[:2] == [f"{AMD_UUID},1", "0,1"]
    seen = dict(hold_gpus(runner, 1, script) for _ in range(2))
    assert seen == {"GPU0": [AMD_UUID, "0", "renderD128"], "GPU1": ["0", "0", "renderD129"]}


@pytest.mark.parametrize("hides", [True, False])
@pytest.mark.parametrize("served", [True, False])
def test_amd_gpus_are_renumbered_only_if_the_others_really_are_hidden(runner, guarded, served, hides):
    rig = GpuRig(runner.folder, nvidia=False).attach(runner)
    rig.add_amd_files()
    # Without the controller on cgroup v1, and without the right to load a filter on v2.
    unable = 'umount /sys/fs/cgroup/devices || set -- setpriv --bounding-set -bpf,-sys_admin "$@"; '
    rig.enclose(runner, "" if hides else unable)
    script = f"echo $ROCR_VISIBLE_DEVICES $({rig.make_nodes()} | grep -o 'renderD...')"
    with serving(runner, ROOMY) if served else nullcontext():
        if served:
            runner.binary, runner.caller = BINARY, runner.caller | AS_NOBODY
        seen = dict(hold_gpus(runner, 1, script) for _ in range(2))
    assert seen["GPU0"][0] == AMD_UUID
    assert seen["GPU1"] == (["0", "renderD129"] if hides else ["1", "renderD128", "renderD129"])


def test_gpus_that_are_not_looked_for_are_hidden_all_the_same(runner, rig, guarded):
    rig.add_nvidia_files()
    rig.enclose(runner)
    rig.set("driver.hangs")
    script = rig.make_nodes()
    runner.config.write_text("STARTD_DETECT_GPUS = false\n")
    assert set(runner.run("sh", "-c", script).stdout.split()) == OTHER_DRIVERS
    assert not [name for name in runner.ads()[0] if "GPU" in name]
    open_to_all = runner.run("-D", "STARTER_HIDE_GPU_DEVICES=false", "sh", "-c", script)
    assert set(open_to_all.stdout.split()) == set(NODES)


def test_a_job_with_nothing_to_hide_has_no_devices_group_to_clean_up(runner, guarded):
    job = runner.hold()
    files = [path for path in (runner.folder / "run").rglob("*") if path.is_file()]
    [record] = [text for path in files if str(job_cgroups(job.pid)[0].name) in (text := path.read_text())]
    assert "/devices/" not in record


def test_a_run_without_gpus_does_not_start_cuda(runner, rig):
    rig.set("driver.cuda_starts")
    rig.set("condor_gpu_discovery", f"#!/bin/sh\necho $$ >>{rig.folder}/driver.cuda_starts")
    (rig.folder / "condor_gpu_discovery").chmod(0o755)
    runner.config.write_text(f"LIBEXEC = {rig.folder}\nSLOT_TYPE_1 = cpus=1, GPUs=3\nNUM_SLOTS_TYPE_1 = 1\n")
    assert runner.run("printenv", "CUDA_VISIBLE_DEVICES").stdout == "10000\n"
    assert rig.signers("driver.cuda_starts") == []
    runner.run("--gpus", 1, "true")
    assert len(rig.signers("driver.cuda_starts")) == 2


@pytest.mark.parametrize("served", [True, False])
@pytest.mark.parametrize(("before", "after"), [("", "-uuid"), ("", "-by-index"), ("-by-index", "")])
def test_a_held_gpu_is_not_given_again_under_another_id(runner, rig, served, before, after):
    def take(options):
        runner.config.write_text(f"{knobs}GPU_DISCOVERY_EXTRA = {options}\n")
        if served:
            runner("reconfig")
        return hold_gpus(runner, 1, "echo $CUDA_VISIBLE_DEVICES")[1][0]

    use_own_folders(runner, ROOMY)
    with serving(runner, ROOMY) if served else nullcontext():
        knobs = runner.config.read_text()
        first = take(before)
        runner.run("true")
        assert sorted([first, take(after), take(after)]) == UUIDS


def test_use_is_measured_across_a_restart_and_an_idle_gpu_is_pointed_out(runner, rig, guarded):
    for name, value in {
        "1.busy": 60,
        "1.memory": 2000,
        "2.memory": 5,
        "0.busy": 99,
        "0.memory": 9999,
    }.items():
        rig.set(name, value)
    knobs = ROOMY + "use FEATURE : GPUs\n"
    with serving(runner, knobs) as first:
        job = runner.hold("--gpus", 2, "--report", "use.json", **AS_NOBODY)
        ad = job_when(runner, "AssignedGPUsIdle", lambda idle: idle == 1)
        assert (ad["GPUsAverageUsage"], ad["GPUsMemoryUsage"]) == (0.6, 2000)
        assert ad["GPUsEnergyUsage"] >= 1900
        status, metrics = runner("status").stdout, runner("metrics").stdout
        assert "2 of 3 GPUs claimed; 0.6 in use" in status and "1 job with an idle GPU" in status
        assert (
            'startd_agent_slot_used_gpus{slot="slot1_1"' in metrics and "gpu_energy_joules_total" in metrics
        )
        rig.set("1.memory", 100)
        first.send_signal(signal.SIGTERM)
        first.wait()
    with serving(runner, knobs):
        assert job_when(runner, "GPUsMemoryUsage")["GPUsMemoryUsage"] == 2000
        job.run.stdin.close()
        assert "left 1 of its 2 GPUs idle; request 1" in job.run.stderr.read()
        [entry] = wait_until(lambda: json.loads(runner("history", "--json").stdout), "the history")
    for ad in entry, json.loads((runner.folder / "use.json").read_text()):
        assert (ad["GPUsAverageUsage"], ad["GPUsMemoryUsage"], ad["AssignedGPUsIdle"]) == (0.6, 2000, 1)


@pytest.mark.parametrize("trouble", ["lost", "hangs"])
def test_a_gpu_that_fails_under_a_job_goes_off_offer_and_its_neighbour_is_still_measured(
    runner, rig, trouble
):
    with serving(runner, ROOMY + patience_with(trouble)):
        assert [hold_gpus(runner, 1, "echo")[0] for _ in range(2)] == IDS[1:]
        rig.set(f"1.{trouble}")
        assert job_when(runner, "OfflineGPUs")["OfflineGPUs"] == IDS[1]
        status = runner("status").stdout
        assert f"OFFLINE: {IDS[1]}: " in status and "2 of 3 GPUs claimed, 1 offline" in status
        rig.set("2.memory", 77)
        assert job_when(runner, "GPUsMemoryUsage", lambda mib: mib == 77)["AssignedGPUs"] == IDS[2]


def test_idle_gpus_are_checked_and_come_back(runner, rig):
    rig.set("0.lost")
    with serving(runner, "GPU_CHECK_INTERVAL = 1\n"):
        rig.set("1.fails_cuda")
        assert "CUDA cannot start" in job_when(runner, "GPUs", lambda count: count == 1)["GPUsOfflineReason"]
        assert runner.report("--gpus", 1, "true")["AssignedGPUs"] == IDS[2]
        rig.clear("1.fails_cuda")
        job_when(runner, "GPUs", lambda count: count == 2)
        rig.clear("0.lost")
        assert IDS[0] in job_when(runner, "GPUs", lambda count: count == 3)["AssignedGPUs"]


@pytest.mark.parametrize(("trouble", "processes"), [("sticks", 1), ("sticks_cuda", 2)])
def test_a_gpu_is_not_asked_again_while_a_call_is_stuck(runner, rig, trouble, processes):
    with serving(runner, "GPU_CHECK_INTERVAL = 1\nGPU_DRIVER_TIMEOUT = 3\n"):
        rig.set(f"1.{trouble}")
        ad = job_when(runner, "GPUsOfflineReason", lambda reason: "stuck" in reason)
        assert ad["OfflineGPUs"] == IDS[1] and len(rig.signers(f"1.{trouble}")) == processes
        rig.clear(f"1.{trouble}")
        job_when(runner, "GPUs", lambda count: count == 3)


def test_a_sites_mps_server_is_not_asked(runner, rig):
    rig.set("driver.mps")
    assert runner.ads()[0]["GPUs"] == 3


def test_a_gpu_whose_memory_its_job_has_filled_has_no_fault(runner, rig):
    with serving(runner, ROOMY + "GPU_CHECK_INTERVAL = 1\n"):
        assert hold_gpus(runner, 1, "echo")[0] == IDS[1]
        rig.set("1.full")
        rig.set("2.full")
        assert (
            job_when(runner, "OfflineGPUs")["GPUsOfflineReason"]
            == f"{IDS[2]}: CUDA cannot start: out of memory"
        )
        runner("reconfig")
        assert job_when(runner, "OfflineGPUs")["OfflineGPUs"] == IDS[2]


def test_a_failed_sample_ends_the_meter_and_a_new_one_measures(runner, rig):
    def daemons_meters():
        return set(rig.signers("1.meters")) - {runs_meter}

    rig.set("1.meters")
    with serving(runner, ROOMY):
        assert [hold_gpus(runner, 1, "echo")[0] for _ in range(2)] == IDS[1:]
        wait_until(lambda: len(rig.signers("1.meters")) == 2, "the meters")
        [runs_meter] = [pid for pid in rig.signers("1.meters") if parent_of(pid) == runner.started[0].pid]
        rig.set("1.stale")
        # The first failure brings a check, which finds nothing wrong, and so a second try.
        wait_until(lambda: len(daemons_meters()) == 2, "a second meter")
        wait_until(lambda: not any(map(is_alive, daemons_meters())), "the GPU to be let go")
        rig.clear("1.stale")
        rig.set("2.memory", 77)
        job_when(runner, "GPUsMemoryUsage", lambda mib: mib == 77)
        assert len(daemons_meters()) == 2
        runner("reconfig")
        rig.set("1.busy", 50)
        assert job_when(runner, "GPUsAverageUsage", lambda use: use > 0)["AssignedGPUs"] == IDS[1]


def test_gpus_that_are_slow_to_wake_do_not_close_a_restarted_node(runner, rig):
    with serving(runner, ROOMY) as first:
        hold_gpus(runner, 1, "echo")
        first.send_signal(signal.SIGTERM)
        first.wait()
    rig.set("driver.cold")
    with serving(runner, ROOMY):
        ad = slots(runner)[0]
        assert "NodeFault" not in ad and ad["GPUs"] == 2


def test_a_bad_metric_is_named(runner):
    use_own_folders(runner, "use FEATURE : Monitor(Cards, Periodic, 5, /bin/true, SUM:Cards, MEAN:Cards)\n")
    assert "'MEAN:Cards' is not SUM" in runner("config", "--check", status=None).stdout
