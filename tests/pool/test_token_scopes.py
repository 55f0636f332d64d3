"""The token that docs/admin/pool.md tells a site to make."""

from tests.support import wait_until


def test_the_advertise_scopes_suffice_behind_a_broker(pool):
    node = pool.add_agent(
        CCB_ADDRESS="$(COLLECTOR_HOST)", PRIVATE_NETWORK_NAME="behind-nat", TCP_FORWARDING_HOST="127.0.0.99"
    )
    scopes = ["-authz", "ADVERTISE_STARTD", "-authz", "ADVERTISE_MASTER"]
    token = pool.tool("condor_token_create", "-identity", "condor@localhost", *scopes).stdout
    (node.tokens / "startd").write_text(token)
    node.serve()
    wait_until(lambda: any("CCBID=" in slot["MyAddress"] for slot in node.slots()), "the broker's id")
    assert pool.submit(script="echo ok").succeeds() == "ok\n"
