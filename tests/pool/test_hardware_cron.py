"""`agent cron` under HTCondor's own startd, with the packaged lines."""

import re
import shutil
import subprocess

from tests.pool import condor
from tests.support import BINARY, ROOT, wait_until

# The newer one has the lower model number.
PROCESSORS = {"OLD": ("GenuineIntel", 6, 79, 2014), "NEW": ("AuthenticAMD", 25, 17, 2022)}


def install_for_htcondor(folder):
    """HTCondor's daemons see another system, so the program brings its loader and libraries."""
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", BINARY], text=True))
    for library in [*libraries, BINARY]:
        shutil.copy(library, folder)
    (loader,) = folder.glob("ld-*")
    return f"{loader} --library-path {folder} {folder / BINARY.name}"


def test_a_job_ranks_two_of_htcondors_startds_by_year(pool):
    program = install_for_htcondor(pool.new_folder())
    packaged = (ROOT / "packaging/50-hardware.conf.in").read_text()
    before = condor.read_configuration()
    # The lines name one path, so there the program is told which of the two machines it is on.
    folder = pool.new_folder({"agent": f'#!/bin/sh\nexec {program} "$@" --cpuinfo "${{0%/*}}/$MACHINE"\n'})
    try:
        condor.write_configuration(
            f"{before}\nNEGOTIATOR_PRE_JOB_RANK = 0\n{packaged.replace('@bindir@', str(folder))}"
        )
        for name, (vendor, family, model, _) in PROCESSORS.items():
            (folder / name).write_text(
                f"processor: 0\nvendor_id: {vendor}\ncpu family: {family}\nmodel: {model}\n"
            )
            own = pool.new_folder({"execute/": ""}, user="root")
            shutil.chown(own / "execute", (condor.pool_folder() / "log").stat().st_uid)
            condor.add_daemon(name, f"""
                {name} = $(STARTD)
                {name}_ARGS = -local-name {name}
                DC_DAEMON_LIST = + {" ".join(PROCESSORS)}
                {name}.STARTD_NAME = {name}
                {name}.STARTD_LOG = $(LOG)/{name}Log
                {name}.STARTD_ADDRESS_FILE = $(LOG)/.{name}_address
                {name}.EXECUTE = {own}/execute
                {name}.STARTD_CRON_AGENT_HARDWARE_ENV = MACHINE={name}
                {name}.TestName = "{pool.name}"
                {name}.TestNode = "{name}"
                {name}.STARTD_ATTRS = TestName TestNode
            """)  # fmt: skip
        ours = f'TestName == "{pool.name}"'
        ranked = lambda: pool.status("-constraint", f"{ours} && CpuGenerationYear > 0")  # noqa: E731
        wait_until(lambda: len(ranked()) == 2, "both startds with their years", timeout=120, interval=0.5)
        assert {ad["TestNode"]: ad["CpuGenerationYear"] for ad in ranked()} == {
            name: facts[-1] for name, facts in PROCESSORS.items()
        }
        for rank, best in (("CpuGenerationYear ?: 0", "NEW"), ("-CpuGenerationYear", "OLD")):
            job = pool.submit(script="true", rank=rank)
            job.succeeds()
            assert f"@{best}@" in job.history()["LastRemoteHost"]
            wait_until(
                lambda: not pool.status("-constraint", f"{ours} && DynamicSlot"),
                "the claim's end",
                interval=0.5,
            )
    finally:
        condor.write_configuration(before)
        pool.tool("condor_reconfig", "-master")


def test_nothing_clashes_with_the_startds_own_attributes(pool):
    (own, *_) = pool.status("-constraint", f'TestNode == "{pool.start_htcondor()}"')
    printed = subprocess.check_output([BINARY, "cron"], text=True)
    names = {name.lower() for name in re.findall(r"(?m)^(\w+) = ", printed)}
    assert "detectedsockets" in names
    assert not names & {name.lower() for name in own}
