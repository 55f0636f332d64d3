#!/bin/bash
# In the guest: runs /exchange/1.sh, 2.sh and so on as they appear. See harness.py.
mkdir -p /run/tests/bin
export PATH=/run/tests/bin:/usr/sbin:/usr/bin:/sbin:/bin
# Waiting on this takes no new process, which is slow under emulation.
mkfifo /run/tests/never

for ((n = 1; ; n++)); do
  until [[ -e /exchange/$n.sh ]]; do read -rt 0.1 <>/run/tests/never; done
  cp -u /exchange/bin/* /run/tests/bin
  folder=/run/tests/$n
  mkdir -m 777 "$folder"
  : >"$folder/agent.conf"
  (
    cd "$folder" || exit
    CONDOR_CONFIG=$folder/agent.conf _CONDOR_RUN=$folder/run BASH_ENV=/exchange/prelude.sh \
      timeout -k 5 500 bash -euo pipefail "/exchange/$n.sh"
  ) >"$folder.out" 2>"$folder.err"
  echo $? >"/exchange/$n.done"
  cp "$folder.out" "$folder.err" /exchange
  mv "/exchange/$n.done" "/exchange/$n.status"
done
