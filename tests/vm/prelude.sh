# shellcheck shell=bash
# Functions for the scripts of the VM tests.
unset BASH_ENV
export CGROUPS=/sys/fs/cgroup ONLINE=/sys/devices/system/cpu/online
set -E
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
trap 'end_jobs' EXIT

# Ends this script's background jobs and waits for them.
end_jobs() {
  local pid
  for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
  wait
}

# Repeats a command until it succeeds, pausing for PAUSE seconds.
eventually() {
  local deadline=$((SECONDS + 300))
  until "$@"; do
    ((SECONDS < deadline)) || { echo "gave up waiting for: $*" >&2 && return 1; }
    read -rt "${PAUSE:-0.1}" <>/run/tests/never || true
  done
}

# start_job NAME SCRIPT [FLAG...]: starts `agent run` in the background and waits until its job runs.
# The job's process id is in NAME.pid and its output in NAME.out.
start_job() {
  agent run "${@:3}" -- sh -c "echo \$\$ >$1.pid; $2" >"$1.out" &
  eventually test -s "$1.pid"
}

# The CPUs of each thread of a job's main process, without repeats.
cpus_of() { sed -n 's/^Cpus_allowed_list:\t//p' /proc/"$(<"$1.pid")"/task/*/status | sort -u; }

# Succeeds if no cgroup of the agent's exists.
no_agent_cgroups() { [[ -z $(find $CGROUPS -type d -name 'startd-*') ]]; }
