"""Records HTCondor's answers for test_config.py. Usage: record.py PATH_TO_CONDOR_CONFIG_VAL"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
POLICY = """START IS_OWNER WANT_SUSPEND SUSPEND CONTINUE PREEMPT WANT_VACATE KILL WANT_HOLD WANT_HOLD_REASON
    WANT_HOLD_SUBCODE MAXJOBRETIREMENTTIME CLAIM_WORKLIFE CpuBusy STARTD_LATCH_EXPRS
    SLOTS_CONNECTED_TO_KEYBOARD SLOTS_CONNECTED_TO_CONSOLE"""
SECURITY = """ALLOW_READ ALLOW_WRITE ALLOW_DAEMON ALLOW_NEGOTIATOR ALLOW_ADMINISTRATOR SEC_DEFAULT_ENCRYPTION
    SEC_DEFAULT_AUTHENTICATION SEC_READ_AUTHENTICATION SEC_CLIENT_AUTHENTICATION_METHODS"""
SLOTS = "SLOT_TYPE_2 NUM_SLOTS_TYPE_2 SLOT_TYPE_2_PARTITIONABLE"
CRON = "STARTD_CRON_JOBLIST " + " ".join(
    f"STARTD_CRON_j_{part}" for part in ["MODE", "PERIOD", "EXECUTABLE", "ARGS", "KILL", "RECONFIG_RERUN"]
)
TEMPLATES = {
    "POLICY : Always_Run_Jobs": POLICY,
    "POLICY : Desktop": POLICY,
    "POLICY : UWCS_Desktop": POLICY,
    "POLICY : Desktop_Idle": POLICY,
    "POLICY : Desktop_Idle(7.5, 18)": POLICY,
    "POLICY : Desktop_Hours": POLICY,
    "POLICY : Desktop_Hours(9, 17, 1, 6)": POLICY,
    "POLICY : Always_Run_Jobs, Limit_Job_Runtimes(3600)": POLICY,
    "POLICY : Preempt_If_Runtime_Exceeds": POLICY,
    "POLICY : Hold_If_Runtime_Exceeds(60) Hold_If_Memory_Exceeded Hold_If_Disk_Exceeded": POLICY,
    "POLICY : Preempt_If_Memory_Exceeded Preempt_If_Disk_Exceeded": POLICY,
    "POLICY : Want_Hold_If(IsVanilla, 7, too hot, sorry)": POLICY,
    "SECURITY : Recommended": SECURITY,
    "SECURITY : Recommended_v9_0(svc, ann@*, bob@*)": SECURITY,
    "ROLE : get_htcondor_execute": SECURITY + " DAEMON_LIST",
    "ROLE : Personal": "CONDOR_HOST COLLECTOR_HOST RUNBENCHMARKS",
    "FEATURE : PartitionableSlot(2, cpus=4, memory=50%)": SLOTS,
    "FEATURE : StaticSlots(2, 3, 1/4)": SLOTS,
    "FEATURE : StartdCronOneShot(j, /bin/x, -a -b)": CRON,
    "FEATURE : StartdCronPeriodic(j, 5m, /bin/x)": CRON,
    "FEATURE : StartdCronContinuous(j, /bin/x, -f)": CRON,
}


def answers(config, names):
    """The names that have a value."""
    found = {}
    for name in names:
        command = [sys.argv[1], "-subsystem", "STARTD", name]
        env = {"CONDOR_CONFIG": str(config), "RECORDED": "variable"}
        result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            found[name] = result.stdout.removesuffix("\n")
    return found


def main():
    language = HERE / "language.conf"
    names = {*re.findall(r"\bT_[A-Z_]+\b(?!\$)", language.read_text()), "T_NAME_A"}
    (HERE / "language.json").write_text(json.dumps(answers(language, sorted(names)), indent=1) + "\n")
    recorded = {}
    with tempfile.NamedTemporaryFile("w") as config:
        for use, knobs in TEMPLATES.items():
            Path(config.name).write_text(f"use {use}\n")
            recorded[use] = answers(config.name, knobs.split())
    (HERE / "templates.json").write_text(json.dumps(recorded, indent=1) + "\n")


main()
