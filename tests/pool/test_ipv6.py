"""A pool that has no IPv4."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support import BINARY

HERE = Path(__file__).parent
SCRIPT = """
source "$0"
start_node "$1" 'CONDOR_HOST=[::1]' NETWORK_INTERFACE=::1
echo 'echo over IPv6' | submit 1
wait_for_jobs
cat out.0
condor_status -af MyAddress | head -n 1
node stop
"""


@pytest.mark.usefixtures("pool")
def test_a_job_runs_over_ipv6(tmp_path):
    if not os.path.exists("/proc/net/if_inet6"):
        pytest.skip("this kernel has no IPv6")
    config = tmp_path / "ipv6.conf"
    config.write_text(
        "ENABLE_IPV6 = true\nENABLE_IPV4 = false\nNETWORK_INTERFACE = ::1\nCONDOR_HOST = [::1]\n"
    )
    pool = [HERE / "condor-pool", "run", "--config", config, "--"]
    result = subprocess.run(
        [*pool, "bash", "-ec", SCRIPT, HERE / "node.sh", BINARY], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("over IPv6\n<[::1]:9700?")
