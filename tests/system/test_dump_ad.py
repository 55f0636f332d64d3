"""`agent --dump-ad`: its forms and options, and this host's ad."""

import os

MACHINE = ("--topology", "pack:2 numa:1 l3:2 core:4 pu:2")


def test_this_host_offers_the_cpus_it_was_given(agent):
    cpu = min(os.sched_getaffinity(0))
    (ad,) = agent.ads(preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))
    assert (ad["Cpus"], ad["SlotCpuList"]) == (1, str(cpu))
    assert ad["Name"] == "slot1@" + ad["Machine"]
    assert ad["UtsnameRelease"] == os.uname().release
    assert ad["Arch"].lower() == os.uname().machine
    assert ad["Memory"] == ad["DetectedMemory"] > 0
    assert ad["CpuEnforcement"] in ("cgroup2", "cgroup1", "affinity")
    assert (ad["State"], ad["Activity"]) == ("Unclaimed", "Idle")


def test_a_described_machine_has_its_own_shape_and_no_identity(agent):
    (ad,) = agent.ads(*MACHINE)
    shape = ["Sockets", "NumaNodes", "L3Groups", "PhysicalCpus", "HardwareThreads", "CpuKinds"]
    assert [ad["Detected" + name] for name in shape] == [2, 2, 4, 16, 32, 1]
    assert ad["HasHyperthreading"] is True
    assert not [name for name in ad if name.startswith(("has_", "CpuModel", "CpuVendor", "Microarch"))]
    assert "UtsnameMachine" not in ad


def test_only_abilities_that_the_agent_has_are_published(agent):
    (ad,) = agent.ads(
        *MACHINE,
        "-D",
        "ENABLE_URL_TRANSFERS=false",
        "-D",
        "SSH_TO_JOB_SSHD=/no/such",
        "-D",
        "DISABLE_EXECUTE_DIRECTORY_ENCRYPTION=true",
    )
    assert {name for name in ad if name.startswith("Has")} == {
        "HasCommonFilesTransfer",
        "HasFileTransfer",
        "HasHyperthreading",
        "HasIOProxy",
        "HasJobDeferral",
        "HasJobNetworking",
        "HasJobTransferPlugins",
        "HasPerFileEncryption",
        "HasReconnect",
        "HasSelfCheckpointTransfers",
        "HasTransferInputRemaps",
    }


def test_attributes_are_chosen_in_any_letter_case(agent):
    options = ["--dump-ad", *MACHINE, "-D", "NUM_SLOTS=2", "--attributes", "slotid, CPUS,Absent"]
    assert agent(*options).stdout == "Cpus = 16\nSlotID = 1\n\nCpus = 16\nSlotID = 2\n\n"
    assert agent("--dump-ad", "--attributes", ",", status=2).stdout == ""


def test_the_libraries_of_the_daemon_are_not_loaded(agent):
    loaded = agent("--dump-ad", env={"LD_DEBUG": "files"}).stderr
    assert "file=libhwloc" in loaded
    assert "file=libcrypto" not in loaded and "file=libsystemd" not in loaded
