"""What the tests of running jobs share: Chirp's clients, OpenSSH, a site's hooks, and jobs that wait."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.pool import condor
from tests.support import wait_until

# conda-forge's OpenSSH, which runs both here and in HTCondor's root.
PROGRAMS = Path("/var/cache/pool-openssh")
CHECKPOINTING = {"checkpoint_exit_code": 85}

HOOKS = {
    "BEFORE": '#!/bin/sh\n[ -e job.sh ] || echo "Early = \\"early\\""\n',
    "PREPARE": r"""#!/bin/sh
ad=$(cat)
value() { echo "$ad" | sed -n "s/^$1 = \"\(.*\)\"/\1/p"; }
case $(value Wish) in
  hold) echo 'HookStatusCode = 17'; echo 'HookStatusMessage = "no way"' ;;
  fail) exit 3 ;;
  requeue) echo 'HookStatusCode = 300' ;;
  hang) sleep 600 ;;
  rubbish) head -c 2000 /dev/urandom | tr -d =; printf '\nArguments = "despite rubbish"\n' ;;
  flood) yes ;;
  score) echo "Arguments = \"$(cat /proc/self/oom_score_adj)\"" ;;
  serve) setsid sh -c 'echo $$ >server; exec sleep 600' >/dev/null &
    until [ -s server ]; do sleep 0.1; done ;;
  *) echo "Arguments = \"$(value Early) $1 $(id -un)\"" ;;
esac
""",
    "UPDATE": r"""#!/bin/sh
folder=$(sed -n 's/^Shared = "\(.*\)"/\1/p')
[ -z "$folder" ] || echo "$_CONDOR_JOB_PIDS" >>"$folder/updates"
""",
    "EXIT": r"""#!/bin/sh
ad=$(cat); folder=$(echo "$ad" | sed -n 's/^Shared = "\(.*\)"/\1/p')
[ -z "$folder" ] || env >"$folder/exit-variables"
[ -z "$folder" ] || echo "$1 $(echo "$ad" | grep '^ExitCode')" >>"$folder/exits"
if echo "$ad" | grep -q '^Wish = "linger"'; then
  until [ -e "$folder/last" ]; do sleep 0.1; done; ls job.sh >>"$folder/exits"
fi
""",
}


def hook_knobs(pool):
    folder = pool.new_folder(HOOKS, user="root")
    return {
        "SITE_HOOK_PREPARE_JOB_BEFORE_TRANSFER": folder / "BEFORE",
        "SITE_HOOK_PREPARE_JOB": folder / "PREPARE",
        "SITE_HOOK_PREPARE_JOB_ARGS": "given",
        "SITE_HOOK_UPDATE_JOB_INFO": folder / "UPDATE",
        "SITE_HOOK_JOB_EXIT": folder / "EXIT",
        "SLOW_HOOK_PREPARE_JOB": folder / "PREPARE",
        "SLOW_HOOK_PREPARE_JOB_TIMEOUT": 1,
    }


def ssh_command(flags=""):
    keys = "-oIdentityFile=%i -oStrictHostKeyChecking=yes -oUserKnownHostsFile=%k"
    return f'"{PROGRAMS}/bin/ssh {flags} -oUser=%u {keys} -oProxyCommand=%x condor-job.%h"'


def ssh_knobs():
    """For an execute point. Also gives HTCondor's tools an ssh."""
    if not (PROGRAMS / "bin/sshd").exists():
        pytest.skip("needs OpenSSH: run tests/pool/install-openssh")
    inside = Path(f"{os.environ['POOL_ROOT']}{PROGRAMS}")
    if not (inside / "bin").exists():
        inside.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "--bind", PROGRAMS, inside], check=True)
        configure_htcondor(SSH_TO_JOB_SSH_CMD=ssh_command())
        # As on any installed system, but not in every container. This is the pool's own mount namespace.
        subprocess.run(
            ["mount", "-t", "devpts", "-o", "newinstance,gid=5,mode=620", "pts", "/dev/pts"], check=True
        )
    return {"SSH_TO_JOB_SSHD": PROGRAMS / "bin/sshd", "SSH_TO_JOB_SSH_KEYGEN": PROGRAMS / "bin/ssh-keygen"}


def visit_knobs():
    """The schedd of 25.14 asks for an owner's session without the claim's, and has to authenticate."""
    return {"SEC_TOKEN_POOL_SIGNING_KEY_FILE": os.environ["POOL_SIGNING_KEY"], "TRUST_DOMAIN": "localhost"}


def ssh(job, *command, user="submitter", **options):
    def attempt():
        result = condor.tool("condor_ssh_to_job", job.id, *command, user=user, check=False, **options)
        return "-auto-retry" not in result.stderr and result

    return wait_until(attempt, "the job to be ready for visitors", interval=0.5)


def interact(pool, on, commands, typed):
    """Gives the output of an interactive job, once that has ended with its shell."""
    place = f'requirements = TestNode == "{getattr(on, "name", on)}"\nMy.SubmittedBy = "{pool.name}"'
    folder = pool.new_folder({"job.sub": f"executable = /bin/true\n{commands}\n{place}\nqueue\n"})
    session = pool.tool("condor_submit", "-i", "job.sub", user="submitter", cwd=folder, input=typed)
    cluster = re.search(r"to cluster (\d+)", session.stdout)[1]
    wait_until(lambda: not pool.schedd.queue(cluster), "the job to end with its shell", interval=0.5)
    return session.stdout


def configure_htcondor(**knobs):
    lines = "".join(f"{name} = {value}\n" for name, value in knobs.items())
    condor.write_configuration(f"{condor.read_configuration()}\n{lines}")


def chirp_files():
    """Inputs for a job: ./chirp is HTCondor's own condor_chirp, on either side, beside htchirp.py."""
    root = Path(os.environ["POOL_ROOT"])
    loader = next(root.glob("usr/lib/*/ld-linux*.so.*"))
    program = "/usr/libexec/condor/condor_chirp"
    return {
        "chirp": f"""#!/bin/sh
[ -e {loader} ] || exec {program} "$@"
exec {loader} --library-path {loader.parent}:{root}/usr/lib:{root}/usr/lib/condor {root}{program} "$@"
""",
        "htchirp.py": next(root.glob("usr/lib/python3/**/htchirp.py")).read_text(),
    }


class Gates:
    """A folder through which a job and its test wait for each other."""

    def __init__(self, pool, folder=None, seen_as=None):
        self.folder = folder or pool.new_folder()
        self.folder.chmod(0o777)
        path = seen_as or self.folder
        self.prologue = f"gate() {{ : >{path}/at-$1; until [ -e {path}/$1 ]; do sleep 0.1; done; }}\n"

    def reached(self, name):
        wait_until((self.folder / f"at-{name}").exists, f"a job at the gate {name}", 120)

    def open(self, name):
        (self.folder / name).touch()

    def read(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else ""


def wait_for_text(job, name, text):
    wait_until(lambda: (job.folder / name).exists() and job.read(name) == text, f"{text[:40]!r} in {name}")


def hold_of(job):
    event = job.wait(timeout=120)
    return event.get("HoldReasonCode"), event.get("HoldReasonSubCode")


def run_at_once(request, calls):
    """Starts those of the calls whose key a selected test of the module has as its `case`. Gives futures."""
    items = [
        item for item in request.session.items if item.module is request.module and hasattr(item, "callspec")
    ]
    wanted = [item.callspec.params["case"] for item in items if "case" in item.callspec.params]
    threads = ThreadPoolExecutor(max(len(wanted), 1))
    request.addfinalizer(threads.shutdown)
    return {key: threads.submit(calls[key]) for key in wanted}
