# shellcheck shell=bash
# For shell scripts that run under `condor-pool run`, where the Python harness cannot be used.

# start_node AGENT [KNOB=VALUE...]: starts the daemon, whose jobs run as nobody, and enters the submit folder.
start_node() {
  node_program=$1
  mkdir "$POOL_DIR/node"
  printf '%s\n' CONDOR_HOST=127.0.0.1 CONDOR_IDS=64123.64123 RUNBENCHMARKS=false MOUNT_UNDER_SCRATCH=/tmp \
    "SEC_TOKEN_SYSTEM_DIRECTORY=$POOL_DIR/tokens.d" UID_DOMAIN=elsewhere.example \
    "EXECUTE=$POOL_DIR/node/execute" "LOG=$POOL_DIR/node/log" "SPOOL=$POOL_DIR/node/spool" "RUN=$POOL_DIR/node/run" \
    SINGULARITY= DOCKER= SHARED_PORT_PORT=9700 "${@:2}" >"$POOL_DIR/node/agent.conf"
  cd "$POOL_DIR/work" || return
  node serve >&2 &
}

# node COMMAND [ARG...]: runs a command of the agent with that configuration.
node() { env -u _CONDOR_RUN "$node_program" "$1" --config "$POOL_DIR/node/agent.conf" "${@:2}"; }

# submit COUNT [COMMAND=VALUE...]: submits the script on standard input. Its outputs go to out.N.
submit() {
  { echo '#!/bin/sh'; cat; } >job.sh
  chmod 755 job.sh
  # shellcheck disable=SC2016 # condor_submit expands it
  printf '%s\n' executable=job.sh 'output=out.$(Process)' log=log should_transfer_files=YES request_memory=64 \
    request_disk=1024 "${@:2}" "queue $1" >job.sub
  as-submitter condor_submit job.sub >&2
}

wait_for_jobs() { as-submitter condor_wait -wait 400 "$POOL_DIR/work/log" >&2; }
